"""The columns that coordinate descent works on, and how it fits least squares to them."""

from __future__ import annotations

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from subsetopt.core.problem import Problem
from subsetopt.numerics.arrays import Floats, Ints, indices
from subsetopt.penalized.descent import Terms, minimise

GRAM_LIMIT = 4000  # working columns; more are taken in blocks
BLOCK = 256  # columns, rounded to whole runs


class Point(NamedTuple):
    """Coefficients of the first working columns, in the units of y."""

    values: Floats
    intercept: Any = 0.0
    converged: bool = True


class WorkingSet:
    """A growing set of columns. Subclasses fit other losses."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.length = problem.length  # of y in its own units
        self.target = problem.y * self.length
        self.columns = indices([])
        self.member = np.zeros(problem.X.count, dtype=bool)
        self._gram = np.empty((0, 0))
        self._formed = 0
        self._blocks: dict[tuple[int, int], Floats] = {}

    @property
    def curvatures(self) -> Floats:
        """Each column's second derivative, or a bound on it."""
        return self.problem.norms

    def add(self, columns: Ints) -> None:
        self.columns = np.concatenate([self.columns, columns[~self.member[columns]]])
        self.member[columns] = True

    def origin(self) -> Point:
        return Point(np.zeros(len(self.columns)))

    def padded(self, point: Point) -> Floats:
        values = np.zeros(len(self.columns))
        values[: len(point.values)] = point.values
        return values

    def fitted(self, points: list[Point]) -> Floats:
        values = np.array([self.padded(point) for point in points])
        used = np.flatnonzero(values.any(axis=0))
        return self.problem.X.combine(self.columns[used], values[:, used])

    def residuals(self, points: list[Point]) -> Floats:
        """Return a row of residuals per point. Its product with a column is the negative gradient there."""
        return self.target - self.fitted(points)

    def _whole_gram(self) -> Floats:
        old = self._formed
        count = len(self.columns)
        if count > len(self._gram):
            larger = np.empty((min(2 * count, self.problem.X.count, GRAM_LIMIT),) * 2)
            larger[:old, :old] = self._gram[:old, :old]
            self._gram = larger
        if count > old:
            self._gram[old:count, :count] = self.problem.X.gram(self.columns[old:], self.columns)
            self._gram[:old, old:count] = self._gram[old:count, :old].T
            self._formed = count
        return self._gram[:count, :count]

    def fit(self, terms: Terms, start: Point, tolerance: float, most: int) -> Point:
        """Minimise over the working columns. `tolerance` is relative to the length of y."""
        values = self.padded(start)
        tolerance = tolerance * self.length
        if len(values) > GRAM_LIMIT:
            return self._fit_in_blocks(terms, values, tolerance, most)
        linear = self.problem.correlations[self.columns] * self.length
        return Point(values, 0.0, minimise(self._whole_gram(), linear, terms, values, tolerance, most))

    def _fit_in_blocks(self, terms: Terms, values: Floats, tolerance: float, most: int) -> Point:
        X = self.problem.X
        residual = self.residuals([Point(values)])[0]
        firsts = terms.runs.firsts(np.arange(len(values)))
        edges = [*firsts[np.diff(firsts // BLOCK, prepend=-1) > 0].tolist(), len(values)]
        for _ in range(most):
            largest = 0.0
            for start, end in pairwise(edges):
                part = np.arange(start, end)
                columns = self.columns[part]
                new = values[part]
                if (start, len(part)) not in self._blocks:
                    self._blocks[start, len(part)] = X.gram(columns, columns)
                gram = self._blocks[start, len(part)]
                minimise(gram, X.correlate_some(columns, residual) + gram @ new, terms[part], new, tolerance, 8)
                residual -= X.combine(columns, new - values[part])
                largest = max(largest, np.abs(new - values[part]).max())
                values[part] = new
            if largest <= tolerance:
                return Point(values)
        return Point(values, 0.0, False)

    def _dual_scale(self, terms: Terms, values: Floats, pull: Floats) -> tuple[float, float]:
        """The factor that makes the residual dual feasible, and sum(ridge * b^2)."""
        level, scale, ridge, sign, _ = terms.rows
        slope = pull.copy()
        limit = level * scale
        slope[self.columns] -= ridge[self.columns] * values
        sizes = np.where(slope * sign < 0, 0.0, terms.runs.norms(slope))
        return 1 / (sizes[limit > 0] / limit[limit > 0]).max(initial=1.0), float(ridge[self.columns] @ values**2)

    def duality_gap(self, terms: Terms, point: Point, residual: Floats, pull: Floats) -> float:
        """Return the elastic net's duality gap over the empty model's objective. `terms` covers all columns."""
        values = self.padded(point)
        shrink, square = self._dual_scale(terms, values, pull)
        primal = residual @ residual / 2 + terms[self.columns].at(values)[0]
        dual = shrink * residual @ self.target - shrink**2 * (residual @ residual + square) / 2
        return float((primal - dual) / self.problem.unit)
