"""The exact path of the lasso and of least-angle regression.

Between two knots the coefficients and the correlations are linear in the level. Each segment is solved
afresh from its active columns and their signs, so no error is carried along the path.

Where several columns are due to enter or leave at one level, the lasso's next active set is the solution
of a complementarity problem. Exchanging one column at a time, always the first, finds it (Murty's rule).
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import qr_delete, solve_triangular

from subsetopt.numerics.arrays import Floats, Ints, indices
from subsetopt.numerics.tolerances import FEW_OPERATIONS

TIE = 1e-11  # levels that are this close, relatively, are one knot


@dataclass(frozen=True)
class Knot:
    level: float
    columns: Ints
    coefficients: Floats


@dataclass(frozen=True)
class _Segment:
    """A linear piece of the path: at level t, coefficients fit - t * direction and correlations left + t * rates."""

    fit: Floats
    direction: Floats
    left: Floats
    rates: Floats


class _ActiveSet:
    """Independent columns, the sign of each, and their QR factorisation."""

    def __init__(self, X: Floats, y: Floats, penalties: Floats, resolution: Floats) -> None:
        self.X = X
        self.y = y
        self.penalties = penalties
        self.resolution = resolution
        self.columns = indices([])
        self.signs = np.zeros(len(X))
        self.basis = np.empty((len(y), 0))
        self.triangle = np.empty((0, 0))

    def _solve(self, vector: Floats, trans: str = "N") -> Floats:
        return solve_triangular(self.triangle, vector, trans=trans, check_finite=False) if len(vector) else vector

    def _split(self, vector: Floats, rounding: float) -> tuple[Floats, Floats]:
        """Return a vector's coordinates in the basis and its orthogonal remainder, zeroed if within rounding."""
        inside = vector @ self.basis
        rest = vector - self.basis @ inside
        again = rest @ self.basis
        inside = inside + again
        rest = rest - self.basis @ again
        rounding += np.abs(self._solve(inside)) @ self.resolution[self.columns]
        return inside, rest if np.linalg.norm(rest) > rounding else np.zeros(len(rest))

    def add(self, column: int, sign: float) -> bool:
        """Add a column to the active set. Return False, changing nothing, if it depends on the active ones."""
        inside, rest = self._split(self.X[column], self.resolution[column])
        length = np.linalg.norm(rest)
        if length == 0:
            return False
        self.basis = np.column_stack([self.basis, rest / length])
        self.triangle = np.block([[self.triangle, inside[:, None]], [np.zeros(len(inside)), length]])
        self.columns = np.append(self.columns, column)
        self.signs[column] = sign
        return True

    def remove(self, column: int) -> None:
        kept = self.columns != column
        basis, triangle = qr_delete(self.basis, self.triangle, int(kept.argmin()), which="col", check_finite=False)
        self.columns = self.columns[kept]
        self.signs[column] = 0.0
        self.basis, self.triangle = basis[:, : len(self.columns)], triangle[: len(self.columns)]

    def segment(self) -> _Segment:
        inside, residual = self._split(self.y, self.resolution[-1])
        pull = self._solve((self.signs * self.penalties)[self.columns], "T")
        return _Segment(self._solve(inside), self._solve(pull), self.X @ residual, self.X @ (self.basis @ pull))

    def due_levels(self, segment: _Segment, level: float, leaving: bool) -> Floats:
        """The level at which each column enters or leaves, at most the present one; 0 for never.

        A condition that is linear in the level fails on the way down only if it fails at level 0.
        """
        due = np.zeros(len(self.X))
        entering = (np.abs(segment.left) > FEW_OPERATIONS) & (self.penalties > 0)
        closing = (self.penalties - np.sign(segment.left) * segment.rates)[entering]
        due[entering] = _crossing(np.abs(segment.left[entering]), closing, level)
        due[self.columns] = 0.0
        if leaving:
            signs = self.signs[self.columns]
            wrong = signs * segment.fit < -FEW_OPERATIONS * np.abs(segment.fit).sum()
            due[self.columns[wrong]] = _crossing(np.abs(segment.fit[wrong]), -(signs * segment.direction)[wrong], level)
        return due


def _crossing(distances: Floats, speeds: Floats, level: float) -> Floats:
    return np.minimum(np.divide(distances, speeds, out=np.full(len(speeds), level), where=speeds > 0), level)


def _exchange(active: _ActiveSet, segment: _Segment, level: float, leaving: bool) -> tuple[_Segment, Floats]:
    """Exchange columns until none is due at this level. Returns the segment below it, and the levels due there."""
    visited = {active.signs.tobytes()}
    while True:
        due = active.due_levels(segment, level, leaving)
        for column in np.flatnonzero(due >= level * (1 - TIE)).tolist():
            signs = active.signs.copy()
            signs[column] = 0.0 if signs[column] else np.sign(segment.left[column])
            due[column] = 0.0
            if signs.tobytes() in visited:  # only rounding can lead back
                continue
            if signs[column] == 0:
                active.remove(column)
            elif not active.add(column, signs[column]):
                continue
            visited.add(signs.tobytes())
            segment = active.segment()
            break
        else:
            return segment, due


def knots(X: Floats, y: Floats, penalties: Floats, resolution: Floats, lasso: bool) -> Iterator[Knot]:
    """The knots of |y - X'b|^2 / 2 + level * sum(penalties * |b|), from the empty model down to level 0.

    X holds one column of unit length per row. `resolution` is the rounding in each, and last in y.
    Unless `lasso`, no column ever leaves and tied ones enter together, which is least-angle regression.
    """
    active = _ActiveSet(X, y, penalties, resolution)
    penalised = penalties > 0
    for column in np.flatnonzero(~penalised).tolist():
        active.add(column, 0.0)
    segment = active.segment()
    due = active.due_levels(segment, np.inf, leaving=False)
    while (level := float(due.max(initial=0))) > 0:
        leavers = active.columns[due[active.columns] >= level * (1 - TIE)]
        for column in leavers.tolist():
            active.remove(column)
        if len(leavers):
            segment = active.segment()
        yield Knot(level, active.columns, segment.fit - level * segment.direction)
        if not lasso:
            correlations = segment.left + level * segment.rates
            tied = penalised & (active.signs == 0) & (np.abs(correlations) >= level * penalties * (1 - TIE))
            for column in np.flatnonzero(tied).tolist():
                active.add(column, np.sign(correlations[column]))
            segment = active.segment()
        segment, due = _exchange(active, segment, level, leaving=lasso)
    yield Knot(0.0, active.columns, segment.fit)


def coefficients_at(path: list[Knot], level: float, count: int) -> Floats:
    """All `count` coefficients at a level that is not below the last knot's."""
    position = next(position for position, knot in enumerate(path) if knot.level <= level)
    above = path[max(position - 1, 0)]
    below = path[position]
    share = (level - below.level) / (above.level - below.level) if position else 0.0
    coefficients = np.zeros(count)
    coefficients[below.columns] = (1 - share) * below.coefficients
    coefficients[above.columns] += share * above.coefficients
    coefficients[np.abs(coefficients) < 4 * FEW_OPERATIONS * np.abs(coefficients).max(initial=0)] = 0.0
    return coefficients
