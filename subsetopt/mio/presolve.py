"""What is proved about a problem before any model is built: bounds, a diagonal, and fixed features.

None of this branches. The MIP solver's search is its own.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from subsetopt.core.clock import Clock
from subsetopt.core.problem import Problem
from subsetopt.heuristics.local import LocalSearch
from subsetopt.numerics.arrays import Floats, Ints, Support, as_support, indices
from subsetopt.numerics.columns import Columns
from subsetopt.search.bounds import diagonal
from subsetopt.search.bounds.loss_relaxation import relaxation_of
from subsetopt.search.subproblem import Subproblem

FULL_LIMIT = 600  # columns, up to which the model of all of them is fitted
PROBE_LIMIT = 200  # free features, up to which each is tried in the model
LEAST_TYPICAL = 1e-4  # a model is never scaled up by more than this allows
SPREAD = 10.0  # the most that a constrained incumbent may be above the value that sets the model's scale


@dataclass(frozen=True)
class Lifted:
    """A ridge problem with the same optimal subsets: the original value is offset + factor * its value."""

    problem: Problem
    offset: float = 0.0
    factor: float = 1.0


@dataclass(frozen=True)
class Reduction:
    """Every model whose value is at most `ceiling` holds `included`, and otherwise only `free` features."""

    problem: Problem
    k: int
    included: Support
    free: Ints
    ceiling: float
    typical: float  # about the optimum; it sets the model's scale and proves nothing
    floor: float = 0.0  # no model is below this
    lifted: Lifted | None = None
    seeds: tuple[Floats, ...] = ()  # residuals of `lifted` at which the relaxation was solved

    @property
    def features(self) -> Support:
        return as_support([*self.included, *self.free])

    @property
    def picks(self) -> int:
        return self.k - len(self.included)


def whole_model(problem: Problem, features: Support) -> Subproblem | None:
    """The least-squares fit of all these features, where that is affordable."""
    if not problem.loss.quadratic or not 0 < len(problem.columns_of(features)) <= FULL_LIMIT:
        return None
    sub = Subproblem(problem, (), indices(features))
    return sub if sub.full and sub.scale > 1e-100 else None


def lift(problem: Problem, whole: Subproblem | None) -> Lifted | None:
    """Move a diagonal D out of the Gram matrix into the ridge, or keep the ridge if that is as much."""
    plain = Lifted(problem) if problem.ridge > 0 else None
    if whole is None or whole.full is None or not whole.full.regular:
        return plain
    count, lengths = whole.count, whole.lengths[:-1]
    gram = whole.gram[:count, :count]
    taken = diagonal.from_inverse(gram, whole.full.inverse, whole.rows)
    if taken is None or taken.min() < 1e-7 or (taken * lengths**2).mean() < 1.5 * problem.ridges[whole.columns].mean():
        return plain
    taken = 0.98 * taken
    root = cholesky((gram - np.diag(taken)) * np.outer(lengths, lengths), lower=True)
    target = solve_triangular(root, problem.correlations[whole.columns], lower=True)
    factor, data, scale = float(target @ target), np.zeros((problem.X.count, count)), np.ones(problem.X.count)
    if factor < 1e-12:
        return plain
    data[whole.columns], scale[whole.columns] = root, np.sqrt(taken) * lengths
    changes = {"X": Columns(data), "y": target / np.sqrt(factor), "norms": (data**2).sum(axis=1), "scale": scale}
    return Lifted(replace(problem, **changes, ridge=1.0), 1 - factor - 1e-14 * factor / taken.min(), factor)


def _by_dropping(reduction: Reduction, whole: Subproblem | None, fix: bool) -> Reduction:
    if whole is None or whole.full is None:
        return reduction
    full = whole.full
    costs = np.maximum.reduceat(full.costs, whole.firsts)
    needed = whole.features[((full.value + costs) * whole.scale > reduction.ceiling) & fix]
    included = as_support([*reduction.included, *needed])
    floor = max(full.value * whole.scale, 0.0)
    return replace(reduction, included=included, free=np.setdiff1d(reduction.free, needed), floor=floor)


def _by_relaxing(reduction: Reduction, start: Support, fix: bool, clock: Clock) -> Reduction:
    """Solve the relaxation, fix by its bound, then probe: bound the models without, or with, one feature."""
    lifted = reduction.lifted
    if lifted is None or not 0 < reduction.picks < len(reduction.free):
        return reduction
    cutoff = (reduction.ceiling - lifted.offset) / lifted.factor
    relaxation, seeds = relaxation_of(lifted.problem, indices(start)), []
    included, free, floor = reduction.included, reduction.free, reduction.floor

    def reaches(held: Support, rest: Ints) -> bool:
        picks = reduction.k - len(held)
        if picks == 0 or len(rest) <= picks:
            return lifted.problem.refit(as_support([*held, *rest[:picks]])).floor > cutoff
        dual = relaxation.solve(held, rest, picks, clock, cutoff, thorough=False)
        return dual is not None and dual.bound > cutoff

    while 0 < (picks := reduction.k - len(included)) < len(free):
        dual = relaxation.solve(included, free, picks, clock, tolerance=1e-4)
        assert dual is not None
        seeds.append(dual.vector)
        floor, before = (max(floor, min(lifted.offset + lifted.factor * dual.bound, reduction.ceiling)), len(free))
        if not fix or dual.bound >= cutoff:
            break
        forced, free = dual.fix(free, cutoff)
        included = as_support([*included, *forced])
        for feature in [f for f in relaxation.ranked(free) if f in start] + [
            f for f in free[: PROBE_LIMIT + 1] if f not in start
        ]:
            if clock.expired or len(included) == reduction.k or (feature not in start and len(free) > PROBE_LIMIT):
                break
            rest, held = free[free != feature], as_support([*included, feature])
            if reaches(included if feature in start else held, rest):
                included, free = held if feature in start else included, rest
        if len(free) == before or clock.expired:
            break
    return replace(reduction, included=included, free=free, floor=floor, seeds=tuple(seeds))


def reduce(
    problem: Problem,
    k: int,
    candidates: Ints,
    ceiling: float,
    start: Support,
    fix: bool,
    clock: Clock,
    constrained: float = 0.0,
) -> Reduction:
    """Bound the problem, and with `fix` also fix features. A start whose value is within the ceiling survives.

    `constrained` is the incumbent's value where there are constraints, which may hold the optimum up near it.
    """
    guess = LocalSearch(problem).improve(start or problem.include, k, clock)
    typical = max(min(ceiling, problem.refit(guess).value), constrained / SPREAD, LEAST_TYPICAL)
    reduction = Reduction(problem, k, problem.include, candidates, ceiling * (1 + 1e-8), typical)
    whole = whole_model(problem, reduction.features)
    reduction = _by_dropping(replace(reduction, lifted=lift(problem, whole)), whole, fix)
    reduction = _by_relaxing(reduction, start, fix, clock)
    return replace(reduction, free=reduction.free[:0]) if reduction.picks <= 0 and fix else reduction
