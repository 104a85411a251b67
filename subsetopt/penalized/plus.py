"""The PLUS path of Zhang (2010): the stationary points of least squares with a piecewise quadratic penalty.

While each coefficient keeps its sign and its piece of the penalty, stationarity is a linear system in the
coefficients and the level, with one unknown to spare. Its solutions form a segment, which ends at a *wall*: a
coefficient meets the end of its piece, or a zero one's correlation meets the level. The path goes through the wall
and on. Where the objective is not convex the level may rise for a while, so the fit at a level is the first met there.

A column's *state* is 0 if its coefficient is zero, and else its sign times the number of its piece, from 1.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from scipy.linalg import lapack

from subsetopt.numerics.arrays import Floats, Ints
from subsetopt.penalized.engine import Engine
from subsetopt.penalized.scalar import LEVEL, RIDGE, SCALE, SIGN
from subsetopt.penalized.working import Point

JITTER = 1e-8  # each column's level is raised by up to this share, so that walls are met one at a time
ROUNDING = 1e-13  # a wall that nears more slowly than this, relative to the largest motion, stands still
ASTRAY = 1e-7  # relative to y: a segment that starts this far behind a wall has been lost to rounding
LOWER, UPPER = 0, 1  # a column's two walls, past which its state falls or rises by one


@dataclass(frozen=True)
class _Segment:
    """The points start + s * direction for s up to `length`. Each holds the columns' coefficients, then the level."""

    columns: Ints
    start: Floats
    direction: Floats
    length: float

    def at(self, level: float) -> Floats | None:
        """Return the coefficients where the segment descends to this level, or None if it does not."""
        if not self.direction[-1] < 0:
            return None
        distance = max((level - self.start[-1]) / self.direction[-1], 0.0)
        return (self.start + distance * self.direction)[:-1] if distance <= self.length * (1 + 1e-11) else None


class _Tracer:
    def __init__(self, engine: Engine) -> None:
        problem, rows = engine.problem, engine.rows
        self.X = problem.X
        self.length = problem.length
        self.table = engine.penalty.table
        self.correlations = problem.correlations * problem.length
        self.scale = rows[SCALE]
        self.ridges = rows[RIDGE]
        self.signs = rows[SIGN]
        self.factors = rows[LEVEL] * (1 + JITTER * np.random.default_rng(0).random(self.X.count))
        self.penalised = engine.usable & (rows[LEVEL] > 0)
        free = problem.refit((), np.flatnonzero(engine.usable & ~self.penalised))
        self.states = np.zeros(self.X.count, dtype=np.int64)
        self.states[free.columns[free.independent]] = len(self.table)  # the last piece is flat
        self._products: dict[int, Floats] = {}

    def _gram(self, columns: Ints) -> Floats:
        """Return the rows of the Gram matrix for these columns, caching each."""
        for column in set(columns.tolist()) - self._products.keys():
            self._products[column] = self.X.correlate(self.X.take(np.array([column]))[0])
        return np.array([self._products[column] for column in columns.tolist()]).reshape(-1, self.X.count)

    def _knees(self, columns: Ints) -> Floats:
        """Return the ends of each active coefficient's penalty piece, per unit of level. NaN marks no end."""
        states = self.states[columns]
        starts = np.append(self.table[:, 0], np.nan)
        inner = starts[np.abs(states) - 1]
        outer = starts[np.abs(states)]
        ends = np.where(states > 0, [inner, outer], [-outer, -inner])
        return ends * self.factors[columns] / np.where(self.penalised[columns], self.scale[columns], np.nan)

    def _room(self, columns: Ints, knees: Floats, point: Floats, pull: Floats) -> Floats:
        """Return each column's slack to its two walls, which is linear in `point` and `pull`. NaN marks no wall."""
        limits = np.where(self.penalised, point[-1] * self.factors * self.scale, np.nan)
        room = np.array([limits + pull, limits - pull])
        room[LOWER, self.signs > 0], room[UPPER, self.signs < 0] = np.nan, np.nan
        room[:, columns] = point[:-1] - knees[LOWER] * point[-1], knees[UPPER] * point[-1] - point[:-1]
        return room

    def _wall(self, columns: Ints, gram: Floats, knees: Floats, side: int, column: int) -> tuple[Floats, float]:
        """Return (row, offset) such that one entry of `_room` equals row @ point - offset."""
        sign = 1.0 if side == LOWER else -1.0
        if self.states[column] == 0:
            limit = self.factors[column] * self.scale[column]
            return np.append(-sign * gram[:, column], limit), -sign * self.correlations[column]
        return sign * np.append(columns == column, -knees[side, np.searchsorted(columns, column)]), 0.0

    def _conditions(self, columns: Ints, gram: Floats) -> Floats:
        """Return the stationarity matrix: times the point, it gives the active columns' correlations with y."""
        states, scale = self.states[columns], self.scale[columns]
        _, _, linear, quadratic = self.table[np.abs(states) - 1].T
        hessian = gram[:, columns] + np.diag(self.ridges[columns] + quadratic * scale**2)
        return np.column_stack([hessian, np.sign(states) * linear * self.factors[columns] * scale])

    def segments(self, top: float) -> Iterator[_Segment]:
        """Yield the path's segments from `top`, where the model is empty. Stop early if rounding loses the path.

        Each is solved afresh: it starts on the wall just crossed, and leaves that at unit speed. This holds even
        where the Hessian is singular, so that the level stands still.
        """
        crossed: tuple[int, int] | None = None
        while True:
            columns = np.flatnonzero(self.states)
            gram, knees = self._gram(columns), self._knees(columns)
            if crossed is None:
                wall = np.append(np.zeros(len(columns)), -1.0)
                offset = -top
            else:
                wall, offset = self._wall(columns, gram, knees, *crossed)
            right_sides = np.zeros((len(columns) + 1, 2))
            right_sides[:-1, 0], right_sides[-1] = self.correlations[columns], (offset, 1.0)
            *_, solved, singular = lapack.dgesv(np.vstack([self._conditions(columns, gram), wall]), right_sides)
            if singular:
                return
            start, direction = solved.T
            room = self._room(columns, knees, start, self.correlations - start[:-1] @ gram)
            rates = self._room(columns, knees, direction, -direction[:-1] @ gram)
            if (room < -ASTRAY * self.length).any():
                return
            closing = rates < -ROUNDING * np.abs(direction[:-1]).max(initial=0)
            distances = np.divide(np.maximum(room, 0), -rates, out=np.full(room.shape, np.inf), where=closing)
            side, column = divmod(int(distances.argmin()), self.X.count)
            yield _Segment(columns, start, direction, float(distances[side, column]))
            if np.isinf(distances[side, column]):
                return
            self.states[column] += 1 if side == UPPER else -1
            crossed = (LOWER if side == UPPER else UPPER), column


def plus_path(engine: Engine, alphas: Floats) -> list[Point]:
    """The fits at these falling levels, from at most `max_sweeps` segments.

    Coordinate descent stands in at any level that they do not reach, and is marked as not converged.
    """
    working = engine.working
    points: list[Point] = []
    segments = _Tracer(engine).segments(2 * max(engine.largest_alpha, alphas[0]))
    for segment in islice(segments, engine.recipe.max_sweeps):
        while (coefficients := segment.at(alphas[len(points)])) is not None:
            values = np.zeros(engine.problem.X.count)
            values[segment.columns] = np.where(np.abs(coefficients) > ROUNDING * working.length, coefficients, 0.0)
            working.add(segment.columns)
            points.append(Point(values[working.columns]))
            if len(points) == len(alphas):
                return points
    return points + [point._replace(converged=False) for point in engine.solve(alphas[len(points) :])]
