"""Stepwise selection and swaps, for any design: groups, a ridge, sparse or very wide data."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from subsetopt.core.clock import Clock
from subsetopt.core.problem import Problem
from subsetopt.errors import InputError
from subsetopt.heuristics.projection import Projection, drop_costs
from subsetopt.numerics.arrays import Floats, Support, as_support

TIE = 1e-11  # relative; of features this close, the first is chosen
EXACT = 1e-26


def first_best(scores: Floats) -> int:
    return int(np.argmax(scores >= scores.max() - TIE * abs(scores.max())))


def without(support: Support, feature: int) -> Support:
    return tuple(other for other in support if other != feature)


def forward(problem: Problem, start: Support | None = None, by_correlation: bool = False) -> Iterator[Support]:
    """The start, then a model with one more feature each time, until none helps.

    With `by_correlation` the feature most correlated with the residual enters, which is orthogonal
    greedy selection. Otherwise it is the one that lowers the objective most.
    """
    model = Projection(problem, problem.include if start is None else start)
    while True:
        yield model.support
        if model.value <= EXACT or (model.value < 1e-12 and problem.refit(model.support).value == 0):
            return
        scores = model.gains()
        useful = scores > EXACT
        if not useful.any():
            return
        if by_correlation:
            scores = np.where(useful, problem.per_feature(model.correlations() ** 2), -1.0)
        model.add(first_best(scores))


def cheapest(problem: Problem, support: Support) -> int:
    """The feature, not an included one, that is missed least; of equals, the last."""
    costs = np.where(problem.candidates[list(support)], drop_costs(problem, support), np.inf)
    return support[-1 - first_best(-costs[::-1])]


def check_backward(problem: Problem) -> None:
    columns = len(problem.columns_of([*problem.include, *np.flatnonzero(problem.candidates)]))
    if problem.ridge == 0 and columns > len(problem.root_weights):
        raise InputError(
            f"Backward selection starts from all {columns} columns, which {len(problem.root_weights)} "
            "rows cannot fit. Use direction='forward', or a ridge."
        )


def backward(problem: Problem, start: Support | None = None) -> Iterator[Support]:
    """The start, or the model of all features, then one with a feature less each time."""
    support = start
    if support is None:
        check_backward(problem)
        support = as_support([*problem.include, *np.flatnonzero(problem.candidates)])
    while True:
        yield support
        if len(support) <= len(problem.include):
            return
        fit = problem.refit(support)
        useful = set(problem.owner[fit.columns[fit.independent]].tolist())
        idle = [feature for feature in support if feature not in useful and feature not in problem.include]
        support = without(support, idle[-1] if idle else cheapest(problem, support))


def floating(problem: Problem, k: int) -> list[Support]:
    """Forward selection that steps back whenever that beats the best smaller model. One model per size."""
    best = [(problem.refit(problem.include).value, problem.include)]
    support = problem.include
    while len(support) < k:
        steps = forward(problem, support)
        next(steps)
        if (larger := next(steps, None)) is None:
            break
        support, value = larger, problem.refit(larger).value
        size = len(support) - len(problem.include)
        if size == len(best):
            best.append((value, support))
        value, support = best[size] = min(best[size], (value, support))
        while size > 2:
            smaller = without(support, cheapest(problem, support))
            if (value := problem.refit(smaller).value) >= best[size - 1][0] * (1 - TIE):
                break
            size -= 1
            support, best[size] = smaller, (value, smaller)
    return [support for _, support in best]


def best_of_sides(problem: Problem, start: Support, k: int, search: Callable[[Problem, Support], Support]) -> Support:
    """Run a heuristic for k features on each of a problem's two sides, and return the better result."""
    assert problem.sides is not None
    sides, found = problem.sides, []
    if sides.feature not in problem.include:
        found.append(search(sides.without, without(start, sides.feature)))
    if len(sides.within.include) <= k:
        found.append(search(sides.within, as_support([*start, sides.feature])))
    return min(found, key=lambda support: problem.refit(support).value)


def resize(problem: Problem, support: Support, k: int, clock: Clock | None = None) -> Support:
    """Step backward or forward to k features."""
    if problem.sides:
        return best_of_sides(problem, support, k, lambda side, own: resize(side, own, k, clock))
    shrink = len(support) > k
    for model in backward(problem, support) if shrink else forward(problem, support):
        if len(model) == k or (not shrink and clock and clock.overdue):
            break
    return model


def swap(problem: Problem, support: Support, clock: Clock) -> Support:
    """Exchange one feature for another until no exchange helps, or the time is up."""
    value, waiting = problem.refit(support).value, list(support)
    while waiting and value > 0 and not clock.expired:
        feature = waiting.pop()
        if feature not in problem.include:
            rest = without(support, feature)
            entering = first_best(gains := Projection(problem, rest).gains())
            if entering != feature and gains[entering] > 0:
                other = as_support((*rest, entering))
                if (better := problem.refit(other).value) < value * (1 - TIE):
                    support, value, waiting = other, better, list(rest)
    return support
