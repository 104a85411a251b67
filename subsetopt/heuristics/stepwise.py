"""Stepwise selection: the sequences of subsets that a thorough local search goes through."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from subsetopt.core.problem import Problem
from subsetopt.errors import InfeasibleError, InputError
from subsetopt.heuristics.local_search import LocalSearch, Scored
from subsetopt.heuristics.projection import Projection
from subsetopt.numerics.arrays import Support, as_support
from subsetopt.numerics.tolerances import IMPROVEMENT, TIED_CHANGE

DIRECTIONS = ("forward", "backward", "both")


def all_features(problem: Problem) -> Support:
    return as_support([*problem.include, *np.flatnonzero(problem.candidates)])


def is_tall(problem: Problem) -> bool:
    """Does the model of all features leave some residual degrees of freedom?"""
    return int(problem.allowed[problem.owner].sum()) < problem.capacity - 1


def _smallest_allowed(search: LocalSearch, k: int) -> Scored:
    start = search.first_allowed(search.problem.include, k)
    if start.score == np.inf:
        raise InfeasibleError(f"Forward steps find no model of up to {k} features that meets the constraints.")
    return start


def _backward(search: LocalSearch) -> Iterator[Scored]:
    problem = search.problem
    full = all_features(problem)
    columns = len(problem.columns_of(full))
    if problem.ridge == 0 and columns > problem.row_count:
        raise InputError(
            f"Backward selection starts from all {columns} columns, which {problem.row_count} "
            "rows cannot fit. Use direction='forward', or a ridge."
        )
    if search.constraints is not None and not search.constraints.allows(full):
        raise InputError("Backward selection starts from all features, which the constraints forbid. Step forward.")
    return search.walk(full, add=False)


def steps_by_value(search: LocalSearch, direction: str, k: int) -> list[Support]:
    """Return a subset for each size that the steps reach.

    "both" is floating selection: it steps back whenever that beats the best smaller subset so far.
    """
    if direction == "backward":
        return [step.support for step in _backward(search)]
    current = _smallest_allowed(search, k)
    best = {len(current.support): current}
    while len(current.support) < k and current.score > 0:
        larger = search.best_move(current, np.inf if search.scorer.exact else current.score, add=True)
        if larger is None:
            break
        size = len(larger.support)
        current = best[size] = min(best.get(size, larger), larger)
        while direction == "both" and size - 1 in best:
            smaller = search.best_move(current, best[size - 1].score * (1 - IMPROVEMENT), drop=True)
            if smaller is None:
                break
            size -= 1
            current = best[size] = smaller
    return [step.support for step in best.values()]


def _local_optimum(search: LocalSearch, current: Scored, k: int) -> Scored:
    """Add and drop features while that lowers the score, as R's `step` does. Then drop any beyond k."""
    for _ in range(20 * (search.problem.features + 5)):
        is_too_large = len(current.support) > k
        below = np.inf if is_too_large else current.score * (1 - IMPROVEMENT)
        better = search.best_move(current, below, add=len(current.support) < k, drop=True)
        if better is None:
            break
        current = better
    return current


def steps_by_score(search: LocalSearch, direction: str, shown: int, k: int) -> list[Support]:
    """Return the best subset of each size up to k that steps on the search's size penalty meet.

    Forward steps go on to the size `shown`, and past it while they lower the score. "both" also steps either way from
    the smallest model and from the largest.
    """
    problem = search.problem
    met: list[Scored] = []
    if direction == "backward":
        met += _backward(search)
    else:
        for step in search.walk(_smallest_allowed(search, k).support, add=True):
            if len(step.support) > k or (met and len(step.support) > shown and step.score >= met[-1].score):
                break
            met.append(step)
    if direction == "both":
        starts = [met[0], search.scored(all_features(problem))] if is_tall(problem) else [met[0]]
        met += [_local_optimum(search, start, k) for start in starts if start.score < np.inf]
    best = {len(support): support for _, support in sorted(met, reverse=True) if len(support) <= k}
    return [best[size] for size in sorted(best)]


def orthogonal_greedy(problem: Problem) -> Iterator[Support]:
    """Yield the included features, and then add each time the one that is most correlated with the residual."""
    model = Projection(problem, problem.include)
    while True:
        yield model.support
        useful = model.useful_gains() > 0
        if not useful.any():
            return
        correlations = np.where(useful, problem.per_feature(model.correlations() ** 2), -1.0)
        model.add(int(np.argmax(correlations >= correlations.max() * (1 - TIED_CHANGE))))
