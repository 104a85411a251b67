"""The dual subgradient method of Bertsimas, Pauphilet and Van Parys for the Boolean relaxation."""

from __future__ import annotations

import numpy as np

from subsetopt.core.certificate import Event, Outcome
from subsetopt.core.clock import Clock
from subsetopt.core.problem import Problem
from subsetopt.numerics.arrays import Support, as_support, indices, largest
from subsetopt.numerics.jit.waiting import working_time
from subsetopt.search.bounds.loss_relaxation import relaxation_of
from subsetopt.search.bounds.relaxation import Dual, dual_bound


def boolean_relaxation(problem: Problem, k: int, iterations: int, tolerance: float | None, clock: Clock) -> Outcome:
    """Ascend the dual, rounding each iterate to its k worthiest features and keeping the best of those.

    Subgradient steps close in slowly, so unless `tolerance` is None the relaxation is then solved to it,
    on a working set of the features that they met.
    """
    free = np.flatnonzero(problem.candidates)
    picks = k - len(problem.include)
    best = problem.refit(problem.include if len(free) > picks else as_support([*problem.include, *free]))
    if picks == 0 or len(free) <= picks:
        return Outcome(best.support, problem.refined(best).lower_bound, solver="boolean_relaxation", k=k)
    vector = problem.dual_source(best)
    bound = 0.0
    seen = set()
    history = []

    def consider(support: Support) -> None:
        nonlocal best
        if support not in seen:
            seen.add(support)
            best = min(best, problem.refit(support), key=lambda fit: fit.value)

    with clock.interruptible():
        for done in range(iterations):
            dual = dual_bound(problem, vector, problem.include, free, picks)
            consider(support := as_support([*problem.include, *free[largest(dual.worth, picks)]]))
            bound = max(bound, dual.bound)
            history.append(Event(working_time(), best.value, bound))
            if best.value - bound <= 1e-9 * best.value or clock.expired or not np.isfinite(dual.bound):
                break
            columns = problem.columns_of(support)
            pulls = problem.X.correlate_some(columns, problem.dual_terms(vector)[1])
            fitted = problem.X.combine(columns, pulls / np.maximum(problem.ridges[columns], 1e-300))
            if not problem.loss.quadratic:
                size = problem.ridge * problem.length / (1 + len(columns) ** 0.5) / np.sqrt(1 + done)
                vector = problem.dual_step(vector, fitted / problem.root_weights, size)
            else:  # Polyak's step, with the best rounded model standing in for the optimum
                slope = 2 * (problem.y - vector - fitted)
                vector = vector + (best.value - dual.bound) / max(slope @ slope, 1e-300) * slope
        if tolerance is not None and best.value - bound > 1e-9 * best.value:
            relaxation = relaxation_of(problem, indices([feature for support in sorted(seen) for feature in support]))
            solved = relaxation.solve(problem.include, free, picks, clock, tolerance=tolerance)
            bound = max(bound, solved.bound if solved else 0.0)
            consider(as_support([*problem.include, *relaxation.ranked(free)[:picks]]))
    return Outcome(best.support, bound, clock.reason, 0, tuple(history), solver="boolean_relaxation", k=k)


def root_dual(problem: Problem, k: int, clock: Clock) -> Dual | None:
    """Return the Boolean relaxation's dual bound at the root, with the point that proves it, or None."""
    free = np.flatnonzero(problem.candidates)
    picks = k - len(problem.include)
    if not 0 < picks < len(free):
        return None
    with clock.interruptible():
        first = dual_bound(problem, problem.dual_source(problem.refit(problem.include)), problem.include, free, picks)
        relaxation = relaxation_of(problem, free[largest(first.worth, picks)])
        return relaxation.solve(problem.include, free, picks, clock, tolerance=1e-4)
    return None
