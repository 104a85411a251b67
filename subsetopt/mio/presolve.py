"""What is proved about a problem before any model is built: bounds, a diagonal, and fixed features.

None of this branches. The MIP solver's search is its own.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import LinAlgError, cholesky, solve_triangular

from subsetopt.core.clock import Clock
from subsetopt.core.problem import Problem
from subsetopt.heuristics.local_search import LocalSearch
from subsetopt.mio import semidefinite
from subsetopt.numerics.arrays import Floats, Ints, Support, as_support, indices
from subsetopt.numerics.columns import Columns
from subsetopt.search.bounds import diagonal
from subsetopt.search.bounds.loss_relaxation import relaxation_of
from subsetopt.search.subproblem import Subproblem

FULL_LIMIT = 600  # columns, up to which the model of all of them is fitted
PROBE_LIMIT = 200  # free features, up to which each is tried in the model
MANY_SUBSETS = 1e4  # fewer are searched in less time than the best diagonal takes to find
TUNING_SECONDS = 1.0  # that it takes at the least, with loading CVXPY
TUNED_SHARE = 0.9  # of the diagonal that is best at the root; the even rest serves deeper in the tree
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
    """A presolved problem: every model within `threshold` has `included`, and otherwise only `free` features."""

    problem: Problem
    k: int
    included: Support
    free: Ints
    threshold: float
    typical: float  # about the optimum; it sets the model's scale and proves nothing
    lower_bound: float = 0.0  # no model is below this
    lifted: Lifted | None = None
    seeds: tuple[Floats, ...] = ()  # residuals of `lifted` at which the relaxation was solved
    relaxed: float = 0.0  # the lower bound as it stood before any feature was fixed
    fixed: int = 0  # features that were fixed in or out

    @property
    def features(self) -> Support:
        return as_support([*self.included, *self.free])

    @property
    def picks(self) -> int:
        return self.k - len(self.included)

    def with_lower_bound(self, lower_bound: float) -> Reduction:
        lower_bound = max(self.lower_bound, lower_bound)
        return replace(self, lower_bound=lower_bound, relaxed=self.relaxed if self.fixed else lower_bound)

    def narrowed(self, included: Support, free: Ints) -> Reduction:
        return replace(self, included=included, free=free, fixed=self.fixed + len(self.free) - len(free))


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
    count = whole.count
    lengths = whole.lengths[:-1]
    gram = whole.gram[:count, :count]
    taken = diagonal.from_inverse(gram, whole.full.inverse, whole.rows)
    if taken is None or taken.min() < 1e-7 or (taken * lengths**2).mean() < 1.5 * problem.ridges[whole.columns].mean():
        return plain
    return _with_diagonal(problem, whole, taken) or plain


def _with_diagonal(problem: Problem, whole: Subproblem, taken: Floats) -> Lifted | None:
    """Move nearly this diagonal from the Gram matrix to the ridge. Return None if the remainder is degenerate."""
    count = whole.count
    lengths = whole.lengths[:-1]
    taken = 0.98 * taken
    try:
        root = cholesky((whole.gram[:count, :count] - np.diag(taken)) * np.outer(lengths, lengths), lower=True)
    except LinAlgError:
        return None
    target = solve_triangular(root, problem.correlations[whole.columns], lower=True)
    factor = float(target @ target)
    data = np.zeros((problem.X.count, count))
    scale = np.ones(problem.X.count)
    if factor < 1e-12:
        return None
    data[whole.columns], scale[whole.columns] = root, np.sqrt(taken) * lengths
    changes = {"X": Columns(data), "y": target / np.sqrt(factor), "norms": (data**2).sum(axis=1), "scale": scale}
    return Lifted(replace(problem, **changes, ridge=1.0), 1 - factor - 1e-14 * factor / taken.min(), factor)


def _tuned_lift(reduction: Reduction, clock: Clock) -> Lifted | None:
    """Lift by the optimal perspective diagonal of the remaining features. Return None if that fails or won't pay."""
    problem = reduction.problem
    free = len(reduction.free)
    picks = reduction.picks
    if problem.outputs > 1 or len(problem.columns_of(reduction.features)) > semidefinite.MOST_COLUMNS:
        return None
    if picks <= 0 or math.comb(free, picks) < MANY_SUBSETS or clock.remaining < TUNING_SECONDS:
        return None
    whole = whole_model(problem, reduction.features)
    if whole is None or whole.full is None or not whole.full.regular:
        return None
    quadratic = semidefinite.Quadratic.of(whole, reduction.included, reduction.k)
    even = diagonal.from_inverse(quadratic.gram, whole.full.inverse, whole.rows)
    if even is None or (best := semidefinite.best_diagonal(quadratic, clock)) is None:
        return None
    taken = TUNED_SHARE * best + (1 - TUNED_SHARE) * even
    return _with_diagonal(problem, whole, taken) if taken.min() >= 1e-7 else None


def _by_dropping(reduction: Reduction, whole: Subproblem | None) -> Reduction:
    """Fix in each feature whose removal from the full model raises the objective above the threshold."""
    if whole is None or whole.full is None:
        return reduction
    full = whole.full
    costs = np.maximum.reduceat(full.costs, whole.firsts)
    needed = whole.features[(full.value + costs) * whole.scale > reduction.threshold]
    return reduction.narrowed(as_support([*reduction.included, *needed]), np.setdiff1d(reduction.free, needed))


def _by_relaxing(reduction: Reduction, start: Support, fix: bool, clock: Clock) -> Reduction:
    """Solve the relaxation, fix by its bound, then probe: bound the models without, or with, one feature."""
    lifted = reduction.lifted
    if lifted is None or not 0 < reduction.picks < len(reduction.free):
        return reduction
    cutoff = (reduction.threshold - lifted.offset) / lifted.factor
    relaxation = relaxation_of(lifted.problem, indices(start))
    seeds = []
    included, free = reduction.included, reduction.free

    def reaches(held: Support, rest: Ints) -> bool:
        picks = reduction.k - len(held)
        if picks == 0 or len(rest) <= picks:
            return lifted.problem.refit(as_support([*held, *rest[:picks]])).lower_bound > cutoff
        dual = relaxation.solve(held, rest, picks, clock, cutoff, thorough=False)
        return dual is not None and dual.bound > cutoff

    while 0 < (picks := reduction.k - len(included)) < len(free):
        dual = relaxation.solve(included, free, picks, clock, tolerance=1e-4)
        assert dual is not None
        seeds.append(dual.vector)
        reduction = reduction.with_lower_bound(min(lifted.offset + lifted.factor * dual.bound, reduction.threshold))
        before = len(free)
        if not fix or dual.bound >= cutoff:
            break
        forced, free = dual.fix(free, cutoff)
        included = as_support([*included, *forced])
        for feature in [f for f in relaxation.ranked(free) if f in start] + [
            f for f in free[: PROBE_LIMIT + 1] if f not in start
        ]:
            if clock.expired or len(included) == reduction.k or (feature not in start and len(free) > PROBE_LIMIT):
                break
            rest = free[free != feature]
            held = as_support([*included, feature])
            if reaches(included if feature in start else held, rest):
                included = held if feature in start else included
                free = rest
        reduction = reduction.narrowed(included, free)
        if len(free) == before or clock.expired:
            break
    return replace(reduction, seeds=tuple(seeds))


def _bounded(reduction: Reduction, whole: Subproblem | None, start: Support, fix: bool, clock: Clock) -> Reduction:
    if whole and whole.full:
        reduction = reduction.with_lower_bound(whole.full.value * whole.scale)
    if fix and (dropped := _by_dropping(reduction, whole)).fixed:
        reduction = _by_relaxing(reduction, start, False, clock).narrowed(dropped.included, dropped.free)
    return _by_relaxing(reduction, start, fix, clock)


def reduce(
    problem: Problem,
    k: int,
    candidates: Ints,
    threshold: float,
    start: Support,
    fix: bool,
    clock: Clock,
    constrained: float = 0.0,
    *,
    bound: bool = True,
    tune: bool = False,
) -> Reduction:
    """Bound the problem, and with `fix` also fix features. A start whose value is within the threshold survives.

    `constrained` is the incumbent's value where there are constraints, which may hold the optimum up near it.
    Without `bound`, nothing is bounded or fixed: there is only the scale and the diagonal that a model is stated with.
    With `tune`, a hard problem gets the optimal perspective diagonal.
    """
    guess = LocalSearch(problem, clock).descend(start or problem.include, k).support
    typical = max(min(threshold, problem.refit(guess).value), constrained / SPREAD, LEAST_TYPICAL)
    reduction = Reduction(problem, k, problem.include, candidates, threshold * (1 + 1e-8), typical)
    whole = whole_model(problem, reduction.features)
    reduction = replace(reduction, lifted=lift(problem, whole))
    if bound:
        reduction = _bounded(reduction, whole, start, fix, clock)
    is_open = reduction.lower_bound < threshold * (1 - 1e-6)
    if tune and is_open and (tuned := _tuned_lift(reduction, clock)):
        reduction = replace(reduction, lifted=tuned, seeds=())
        if bound:
            reduction = _by_relaxing(reduction, start, fix, clock)
    if reduction.picks <= 0 and fix and bound:
        return reduction.narrowed(reduction.included, reduction.free[:0])
    return reduction
