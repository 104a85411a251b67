"""Local search at the speed that the exact solvers need, choosing its route by the data's shape."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from subsetopt.core.clock import Clock
from subsetopt.core.pricing import Pricing
from subsetopt.core.problem import Problem, Refit
from subsetopt.heuristics import moves, newton_moves, stepwise
from subsetopt.heuristics.sweep_moves import SweepMoves
from subsetopt.heuristics.tableau import climb
from subsetopt.numerics.arrays import Ints, Support, as_support, indices, largest

GRAM_LIMIT = 2500  # columns; wider data are searched on a working set
SMOOTH_BATCH = 40
BATCH = 200  # features that one pass over wide data adds to the working set

# From a least-squares problem, the loss that its value of 1 stands for, and a start, to a subset.
SquaresSearch = Callable[[Problem, float, Support], Support]


def _is_too_late(problem: Problem, start: Support, clock: Clock) -> bool:
    """With slow refits, only a first model is worth looking for once the clock is overdue, and none after Ctrl-C."""
    return problem.has_slow_refits and (clock.interrupted or (clock.overdue and start != problem.include))


def by_working_response(
    problem: Problem, pricing: Pricing, start: Support, search: SquaresSearch, clock: Clock
) -> Support:
    """Search least squares on the loss's working response, for as long as a refit confirms a lower score."""
    if _is_too_late(problem, start, clock):
        return start

    def score(fit: Refit) -> float:
        return float(pricing.score(fit.value, len(fit.support), fit.rank))

    fit = problem.refit_until(start, clock)
    for _ in range(10):
        response = problem.X.combine(fit.columns, fit.coefficients) + problem.residual(fit) / problem.stiffness
        length = float(np.linalg.norm(response)) or 1.0
        squares = replace(problem.squares, y=response / length)
        trial = problem.refit_until(search(squares, problem.stiffness * length**2 / 2, fit.support), clock)
        if score(trial) >= score(fit):
            break
        fit = trial
        if fit.value == 0 or clock.expired:
            break
    return fit.support


class LocalSearch:
    """Improves subsets of one problem by additions, removals and swaps."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.wide = problem.X.count > GRAM_LIMIT and problem.features > 4 * BATCH
        if problem.loss.smooth:
            self.wide = not newton_moves.takes(problem) and problem.features > 2 * SMOOTH_BATCH
        self.batch = SMOOTH_BATCH if problem.loss.smooth else BATCH
        self._lock = threading.Lock()  # tasks on several threads share `_moves`

    @cached_property
    def _moves(self) -> moves.Moves:
        problem, pricing = self.problem, Pricing.free(self.problem)
        if problem.loss.smooth:
            return newton_moves.NewtonMoves(problem, pricing, Clock(), thorough=False)
        return SweepMoves(problem, pricing)

    def _climb(self, start: Support, k: int) -> tuple[list[int], float]:
        problem, include = self.problem, self.problem.include
        ordered = [*include, *(feature for feature in start if feature not in include)] if include else [*start]
        return climb(problem.gram, problem.correlations, problem.candidates, ordered, len(include), k)

    def _promising(self, support: Support, count: int) -> Ints:
        problem = self.problem
        scores = problem.per_feature(problem.X.correlate(problem.residual(problem.refit(support))) ** 2)
        best = largest(np.where(problem.candidates, scores, -1.0), count)
        return np.union1d(best, indices(support))

    def improve(self, start: Support, k: int, clock: Clock) -> Support:
        """A local optimum of at most k features, reached from `start`, which holds the included ones."""
        problem = self.problem
        k = min(k, problem.features)
        if newton_moves.takes(problem) and not problem.has_slow_refits:
            with self._lock:
                return moves.climb(self._moves, start, k, clock)
        if not problem.loss.quadratic and not (problem.loss.smooth and self.wide):
            return self._improve_loss(problem, start, k, clock)
        if problem.sides:
            return stepwise.best_of_sides(problem, start, k, lambda side, own: LocalSearch(side).improve(own, k, clock))
        if self.wide:
            return self._improve_wide(start, k, clock)
        if problem.grouped and problem.X.count <= GRAM_LIMIT:
            with self._lock:
                return moves.climb(self._moves, start, k, clock)
        if problem.grouped:
            return stepwise.swap(problem, stepwise.resize(problem, start, k, clock), clock)
        return tuple(self._climb(start, k)[0])

    def _improve_loss(self, problem: Problem, start: Support, k: int, clock: Clock) -> Support:
        def search(squares: Problem, _: float, support: Support) -> Support:
            return LocalSearch(squares).improve(support, k, clock)

        start = start if len(start) <= k else problem.include
        return by_working_response(problem, Pricing.free(problem), start, search, clock)

    def _within(self, features: Ints) -> LocalSearch:
        search = LocalSearch(self.problem.restricted(features))
        search.wide = False
        return search

    def _improve_wide(self, support: Support, k: int, clock: Clock) -> Support:
        """Search a working set, and renew it from the residual until the answer stays the same."""
        if _is_too_late(self.problem, support, clock) and len(support) <= k:
            return support
        working = indices(support)
        for _ in range(8):
            kept = working if len(working) < 3 * (self.batch + k) else indices(support)
            working = np.union1d(kept, self._promising(support, self.batch + k))
            inside = as_support(np.searchsorted(working, support))
            before, support = (support, as_support(working[list(self._within(working).improve(inside, k, clock))]))
            if support == before or clock.expired:
                break
        return support

    def explore(self, support: Support, k: int, seed: int, work: float, clock: Clock) -> Support:
        """Iterated local search: replace some features at random, climb again, and keep what is good."""
        problem, random = self.problem, np.random.default_rng(seed)
        if not problem.loss.quadratic:
            kept = random.permutation(np.setdiff1d(support, problem.include))[: len(support) // 2]
            return self.improve(as_support([*problem.include, *kept]), k, clock)
        if problem.sides:
            return stepwise.best_of_sides(
                problem,
                support,
                k,
                lambda side, own: LocalSearch(side).explore(stepwise.resize(side, own, k), k, seed, work, clock),
            )
        if self.wide:
            working = self._promising(support, 2 * BATCH + 2 * k)
            working = np.union1d(working, largest(problem.per_feature(problem.correlations**2), BATCH))
            inside = as_support(np.searchsorted(working, support))
            found = self._within(working).explore(inside, k, seed, work, clock)
            return self._improve_wide(as_support(working[list(found)]), k, clock)
        candidates, best = np.flatnonzero(problem.candidates), (np.inf, support)
        current = best
        cost = 3e5 + 20.0 * k * k * problem.X.count + 2e6 * k * problem.grouped
        for _ in range(max(1, int(work / cost))):
            free = [feature for feature in current[1] if feature not in problem.include]
            if not free or clock.expired:
                break
            count = int(random.integers(1, min(len(free), 12) + 1))
            kept = random.permutation(free)[count:]
            start = as_support([*problem.include, *kept, *random.choice(candidates, (count + 1) // 2)])
            if problem.grouped:
                found = self.improve(start, k, clock)
                trial = (problem.refit(found).value, found)
            else:
                columns, value = self._climb(start, k)
                trial = (value, tuple(columns))
            best = min(best, trial)
            if trial[0] < current[0] * (1 + 0.1 * random.exponential() / max(k, 5)):
                current = trial
        return best[1]
