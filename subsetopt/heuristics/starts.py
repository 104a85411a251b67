"""Warm starts for the exact solvers."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace

import numpy as np

from subsetopt.core.certificate import Start
from subsetopt.core.clock import Clock
from subsetopt.core.problem import Problem
from subsetopt.heuristics.first_order import first_order
from subsetopt.heuristics.local_search import LocalSearch
from subsetopt.numerics.arrays import Floats, Ints, Support, as_support, largest
from subsetopt.numerics.jit.waiting import working_time
from subsetopt.penalized.engine import Engine, Recipe
from subsetopt.penalized.penalties import lasso

STARTS = ("auto", "none", "lasso", "relaxed_lasso", "forward", "first_order")


@dataclass(frozen=True)
class Guess:
    """A start that the user supplied: features, the most promising first, and what they cost."""

    name: str
    ranking: tuple[int, ...]
    seconds: float = 0.0


def ranking(problem: Problem, columns: Ints, coefficients: Floats) -> tuple[int, ...]:
    """The features with a nonzero coefficient, largest first."""
    sizes = np.bincount(problem.owner[columns], coefficients**2, problem.features)
    return tuple(largest(sizes, int(np.count_nonzero(sizes))).tolist())


def _top(problem: Problem, ranked: tuple[int, ...], k: int) -> Support:
    free = [feature for feature in ranked if problem.candidates[feature]]
    return as_support([*problem.include, *free[: k - len(problem.include)]])


def cut(problem: Problem, ranked: tuple[int, ...], k: int, clock: Clock) -> Support:
    """Reduce a ranking to at most k features: the better of its first k, and backward elimination from a few more."""
    first = _top(problem, ranked, k)
    more = _top(problem, ranked, 2 * k + 10)
    if len(more) <= k:
        return more
    reduced = LocalSearch(problem.squares, clock, thorough=True).resize(more, k)
    return min(first, reduced, key=lambda support: problem.refit_until(support, clock).value)


def lasso_starts(problem: Problem, k: int, clock: Clock) -> dict[str, Support]:
    """Follow the lasso's path until it has well over k features.

    "lasso" is the k largest coefficients of its first model with k features. "relaxed_lasso" ranks
    the features of each model by their least-squares refit instead, and is the best of those subsets.
    """
    engine = Engine(replace(problem.squares, length=1.0), Recipe(lasso(), tol=1e-4, max_sweeps=2000))
    plain = problem.include
    relaxed = problem.refit(problem.include)
    seen = set()
    point = None
    for alphas in engine.largest_alpha * np.geomspace(0.95, 1e-4, 120).reshape(-1, 4):
        for point in engine.path(alphas, point):  # noqa: B020
            ranked = ranking(problem, *engine.coefficients(point))
            if len(plain) < k:
                plain = _top(problem, ranked, k)
            if (support := _top(problem, ranked, 2 * k + 10)) not in seen:
                seen.add(support)
                fit = problem.refit_until(support, clock)
                fit = problem.refit_until(_top(problem, ranking(problem, fit.columns, fit.coefficients), k), clock)
                relaxed = fit if fit.value < relaxed.value else relaxed
            if problem.has_slow_refits and clock.overdue:
                break
        if len(support) >= min(2 * k + 5, problem.features) or clock.expired:
            break
    return {"lasso": plain, "relaxed_lasso": relaxed.support}


def repaired(name: str, start: str | Guess, k: int) -> str:
    """The name of the model that replaces a start which breaks a constraint. A user's own start is warned of."""
    if isinstance(start, Guess):
        message = f"The start breaks a constraint at k={k}, so the solver begins from another model."
        warnings.warn(message, UserWarning, stacklevel=2)
    return f"{name}+repair"


def first_start(local: LocalSearch, k: int, start: str | Guess, smaller: Support) -> tuple[Support, Start | None]:
    """The subset that a solve begins with, and its record, whose objective the caller fills in.

    `smaller` is the start of the size before, on a path. For "auto" this is the quick part, forward
    selection with swaps; each solver tries the lasso starts once they are a small share of its time.
    """
    problem = local.problem
    clock = local.clock
    began = working_time()
    if start == "none":
        return problem.include, None
    if isinstance(start, Guess):
        return cut(problem, start.ranking, k, clock), Start(start.name, np.nan, start.seconds + working_time() - began)
    if k == len(problem.include) or (clock.overdue and smaller != problem.include):
        support = smaller
    elif start == "auto":
        support = local.descend(smaller, k).support
        start = "forward+swaps"
    elif start == "forward":
        support = LocalSearch(problem.squares, clock, thorough=True).resize(smaller, k)
    elif start == "first_order":
        support = first_order(problem.squares, k, 10, 0, clock.share(0.2))
    else:
        support = lasso_starts(problem, k, clock)[start]
    return support, Start(start, np.nan, working_time() - began)
