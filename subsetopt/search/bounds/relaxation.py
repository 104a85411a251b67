"""The Boolean relaxation of a ridge problem with any number of columns.

For any vector a, a model on the features S has a value of at least

    2 y'a - a'a - sum over S of worth_j,     worth_j = |X_j'a|^2 / ridge_j,

by weak duality. A good a is found on a working set, and one pass over X then prices every column,
so the bound covers them all.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from subsetopt.constraints.propagation import FREE, IN
from subsetopt.core.clock import Clock
from subsetopt.core.problem import Problem
from subsetopt.numerics.arrays import EPS, Floats, Ints, Support, indices, largest
from subsetopt.numerics.lanes import padded
from subsetopt.search.bounds import perspective
from subsetopt.search.kernels import state

WORKING_LIMIT = 4000  # columns
FIRST_ACCURACY = 0.05  # on a working set that may yet grow, where there is no cutoff to reach
KernelArguments = tuple[Floats, Floats, Floats, Floats, Ints, bool, Floats, Any]


@dataclass(frozen=True)
class Dual:
    """The bound that one dual vector gives, with the worth of each free feature."""

    vector: Floats
    bound: float
    worth: Floats
    last_in: float  # the least worth among the top picks
    first_out: float  # the greatest among the rest
    point: tuple[Ints, Floats] = (indices([]), np.empty(0))  # the columns and coefficients that the vector came from

    def fix(self, free: Ints, cutoff: float) -> tuple[Ints, Ints]:
        """The features that any subset below the cutoff must hold, and those that stay free."""
        room = cutoff - self.bound
        if not np.isfinite(room):
            return free[:0], free
        forced = self.worth - self.first_out >= room
        return free[forced], free[~forced & (self.last_in - self.worth < room)]


def worths(problem: Problem, source: Floats, included: Support = ()) -> tuple[float, Floats]:
    """The constant of the bound above and each column's worth, both rounded to the safe side."""
    fixed = problem.columns_of(included)
    unpenalised = fixed[(problem.ridges[fixed] == 0) & (problem.norms[fixed] > 0)]
    if not problem.loss.quadratic:
        unpenalised = unpenalised[:0]
    elif len(unpenalised):  # such a column is worth nothing once the vector is orthogonal to it
        basis = np.linalg.qr(problem.X.take(unpenalised).T)[0]
        source = source - basis @ (source @ basis)
    constant, vector = problem.dual_terms(source)
    rounding = 4 * EPS * np.sqrt(problem.X.rows * (vector @ vector))
    squares = (np.abs(problem.X.correlate(vector)) + rounding) ** 2 * (problem.norms > 0)
    squares[unpenalised] = 0.0
    endless = np.where(squares > 0, np.inf, 0.0)
    return constant - 4 * rounding, np.divide(squares, problem.ridges, out=endless, where=problem.ridges > 0)


def dual_bound(problem: Problem, vector: Floats, included: Support, free: Ints, picks: int) -> Dual:
    constant, by_column = worths(problem, vector, included)
    worth = problem.per_feature(by_column)[free]
    top = np.append(worth[largest(worth, picks + 1)], np.zeros(picks + 1))
    spent = by_column[problem.columns_of(included)].sum() + top[:picks].sum()
    bound = constant - spent * (1 + 1e-14)
    return Dual(vector, float(bound), worth, top[picks - 1] if picks else np.inf, top[picks])


def shares(sizes: Floats, picks: int) -> Floats:
    """The z in [0, 1], summing to at most `picks`, that minimises sum(sizes^2 / z)."""
    if np.count_nonzero(sizes) <= picks or picks == 0:
        return (sizes > 0) * float(picks > 0)
    ordered = np.sort(sizes)[::-1]
    levels = np.cumsum(ordered[::-1])[::-1][:picks] / np.arange(picks, 0, -1)
    return np.minimum(sizes / levels[np.argmax(ordered[:picks] <= levels)], 1.0)


class Relaxation:
    """Solves the relaxation at one node after another, keeping its working set and its last point."""

    stiffness = 1.0  # the ridge of the least-squares steps, over the problem's

    def __init__(self, problem: Problem, features: Ints) -> None:
        self.problem, self.price, self.ridges = problem, 1e-3, problem.ridges * self.stiffness
        self.features = indices([])
        self.columns = indices([])
        self.firsts = indices([])
        self.gram = np.empty((0, 0))
        self.point = np.empty(0)
        self.work = 0.0
        self.extend(features)

    def extend(self, features: Ints) -> None:
        problem = self.problem
        old = len(self.columns)
        features = np.setdiff1d(features, self.features)
        features = features[problem.widths[features] > 0]
        if not len(features) and len(self.gram):
            return
        new = problem.columns_of(features)
        self.features, self.columns = np.append(self.features, features), np.append(self.columns, new)
        self.firsts, count = (
            np.cumsum(problem.widths[self.features]) - problem.widths[self.features],
            len(self.columns),
        )
        gram = np.zeros((padded(count), padded(count)))
        gram[:old, :old] = self.gram[:old, :old]
        gram[old:count, :count] = self._links(new)
        gram[:old, old:count] = gram[old:count, :old].T
        gram[np.arange(old, count), np.arange(old, count)] = (
            np.maximum(gram.diagonal()[old:count], 1e-12) + self.ridges[new]
        )
        self.gram, self.point = gram, np.append(self.point, np.zeros(len(new)))
        self.work += 0.5 * len(new) * count * problem.X.rows

    def _links(self, new: Ints) -> Floats:
        """The Gram matrix's rows for the columns that were just added."""
        return self.problem.X.gram(new, new if len(new) == len(self.columns) else self.columns)

    def sizes(self) -> Floats:
        """Return the square root of each working feature's ridge term, by which the features are ranked."""
        return np.sqrt(np.add.reduceat(self.problem.ridges[self.columns] * self.point**2, self.firsts))

    def ranked(self, free: Ints) -> Ints:
        """The free features of the working set, largest first."""
        ranked = self.features[largest(self.sizes(), len(self.features))]
        return ranked[np.isin(ranked, free)]

    def _kernel_arguments(self, status: Floats, picks: int, correlations: Floats) -> KernelArguments:
        """Set up coordinate descent from the current point, which it will then move in place."""
        problem = self.problem
        count = len(self.columns)
        size = len(self.gram)
        widths = np.zeros(size, dtype=np.int64)
        start = np.zeros(size)
        widths[self.firsts] = problem.widths[self.features]
        start[:count] = correlations
        ridges = np.maximum(self.ridges[self.columns], 1e-13)
        level = np.zeros((state.LEVEL_ROWS, size))
        level[state.STATE, :count], level[state.POINT, :count] = (status[problem.owner[self.columns]], self.point)
        self.point = level[state.POINT, :count]
        level[state.SLOPE] = start - self.gram @ level[state.POINT]
        level[state.SLOPE, :count] += ridges * self.point
        self.node = np.zeros(1, state.NODE)
        self.node["picks"], self.node["price"] = picks, self.price
        fixed = perspective.constants(self.gram, ridges, widths)
        return self.gram, start, level, fixed, widths, problem.grouped, np.zeros((state.BLOCK, size)), self.node

    def _penalty(self, status: Floats, picks: int) -> float:
        """Return the perspective relaxation of the ridge term at the current point."""
        sizes = self.sizes()
        is_free = status[self.features] > 0
        fractions = np.ones(len(sizes))
        fractions[is_free] = shares(sizes[is_free], picks)
        return float((sizes**2 / np.maximum(fractions, 1e-300)).sum())

    def _steps(self, status: Floats, picks: int, target: float) -> Iterator[tuple[float, float]]:
        """Improve the point, yielding a value and a bound for the relaxation on the working set."""
        arguments = self._kernel_arguments(status, picks, self.problem.correlations[self.columns])
        correlations, level = arguments[1:3]
        for _ in range(300):
            bound = perspective.relax_for(*arguments, target, 4)
            yield (1 - level[state.POINT] @ (correlations + level[state.SLOPE]) + self._penalty(status, picks), bound)

    def _source(self) -> Floats:
        """Return the vector from which `dual_terms` makes the dual point for the current coefficients."""
        active = np.flatnonzero(self.point)
        return self.problem.y - self.problem.X.combine(self.columns[active], self.point[active])

    def _descend(
        self, included: Support, free: Ints, picks: int, target: float, tolerance: float, clock: Clock
    ) -> float:
        """Work until the bound reaches the target, plainly cannot, or is near the value, which is returned."""
        status = np.zeros(self.problem.features)
        status[free], status[list(included)] = FREE, IN
        for value, bound in self._steps(status, picks, target):
            hopeless = value < target < np.inf and value - bound < target - value
            if bound >= target or hopeless or value - bound <= tolerance * value or clock.expired:
                break
        self.price = float(self.node["price"][0])
        self.work += 2.0 * len(self.gram) * self.node["updates"][0]
        return float(value)

    def solve(
        self,
        included: Support,
        free: Ints,
        picks: int,
        clock: Clock,
        cutoff: float = np.inf,
        tolerance: float = 1e-3,
        thorough: bool = True,
    ) -> Dual | None:
        """Return the best dual bound found. Unless `thorough`, stop, perhaps with None, if the cutoff is too high."""
        problem = self.problem
        best = None
        target = cutoff * 1.02
        accuracy = max(tolerance, FIRST_ACCURACY) if cutoff == np.inf else tolerance
        self.extend(np.append(indices(included), free[: picks * (np.isin(self.features, free).sum() < picks)]))
        while True:
            value = self._descend(included, free, picks, np.inf if thorough else target, accuracy, clock)
            if value < cutoff and not thorough:
                return best
            dual = dual_bound(problem, self._source(), included, free, picks)
            active = np.flatnonzero(self.point)
            dual = replace(dual, point=(self.columns[active], self.point[active]))
            self.work += 4.0 * problem.X.entries
            best = dual if best is None or dual.bound > best.bound else best
            if best.bound >= cutoff or value - best.bound <= 2 * tolerance * value or clock.expired:
                return best
            inside = np.isin(free, self.features)
            outside = ~inside & (dual.worth > np.sort(dual.worth[inside])[-picks:][0] * 0.9)
            room = min(max(100, len(self.features) // 2), WORKING_LIMIT - len(self.columns))
            if room > 0 and outside.any():
                self.extend(free[outside][largest(dual.worth[outside], room)])
                accuracy = max(tolerance, min(accuracy, (1 - best.bound / value) / 10))
            elif accuracy > tolerance:
                accuracy = tolerance
            elif thorough or target == np.inf:
                return best
            else:
                target = np.inf
                thorough = True
