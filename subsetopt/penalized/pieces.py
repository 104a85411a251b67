"""Each coefficient's penalty as quadratic pieces on intervals, for the search for its global minimum.

The pieces of a column partition the values that its coefficient may take. Zero and the ends of its bounds are pieces of
one point. Every other piece holds its breakpoints unless it is concave. The penalty must be concave in |b|, so that
near any of its values it is at most the quadratic of that value's piece, unless the piece is a point.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from subsetopt.numerics.arrays import Bools, Floats, Ints
from subsetopt.numerics.compiled import kernel
from subsetopt.numerics.vectors import add_multiple

# Columns of `Pieces.table`. From LOW to HIGH the penalty is QUADRATIC b^2 + LINEAR b + CONSTANT.
LOW, HIGH, QUADRATIC, LINEAR, CONSTANT = range(5)
LONG = 1e3  # for a coefficient, on columns and y of unit length
SWEEPS = 30
SETTLED = 1e-13  # a sweep that moves no coefficient further is the last

Piece = tuple[float, float, float, float, float]


@kernel
def least_on(piece: Floats, centre: float, slope: float, curvature: float) -> tuple[float, float]:
    """Minimise the penalty + slope (b - centre) + curvature (b - centre)^2 on a piece. Returns the minimum and b."""
    curvature += piece[QUADRATIC]
    slope += 2 * piece[QUADRATIC] * centre + piece[LINEAR]
    low = piece[LOW] - centre
    high = piece[HIGH] - centre
    if curvature > 0:
        step = min(max(-slope / (2 * curvature), low), high)
    elif high - low < np.inf:
        step = low if slope + curvature * (low + high) >= 0 else high
    else:
        step, outward = (low, slope) if high == np.inf else (high, -slope)
        if not (curvature == 0 and outward >= 0):
            return -np.inf, centre
    at_centre = (piece[QUADRATIC] * centre + piece[LINEAR]) * centre + piece[CONSTANT]
    point = piece[LOW] if step == low else piece[HIGH] if step == high else centre + step
    return at_centre + step * (slope + curvature * step), point


@kernel
def descend(table: Floats, starts: Ints, gram: Floats, columns: Ints, point: Floats, pull: Floats) -> None:
    """Sweep coordinate descent over the columns of this Gram matrix. `pull` is X'(y - X point), and is kept so."""
    for _ in range(SWEEPS):
        largest = 0.0
        for j in range(len(point)):
            least = np.inf
            best = point[j]
            for k in range(starts[columns[j]], starts[columns[j] + 1]):
                value, there = least_on(table[k], point[j], -2 * pull[j], gram[j, j])
                if value < least:
                    least = value
                    best = there
            if best != point[j]:
                add_multiple(pull, point[j] - best, gram[j])
                largest = max(largest, abs(best - point[j]))
                point[j] = best
        if largest <= SETTLED:
            return


def _within(halves: Floats, low: float, high: float) -> Iterator[Piece]:
    """Yield the pieces of one column, given those for positive values. The points come first."""
    sides = [(start, end, a, b, c) for start, end, a, b, c in halves.tolist()]
    sides += [(-end, -start, a, -b, c) for start, end, a, b, c in sides]
    if low <= 0 <= high:
        yield 0.0, 0.0, 0.0, 0.0, 0.0
    for bound in {low, high} - {0.0, -np.inf, np.inf}:
        yield next((bound, bound, a, b, c) for start, end, a, b, c in sides if start <= bound <= end)
    for start, end, a, b, c in sides:
        if max(start, low) < min(end, high):
            yield max(start, low), min(end, high), a, b, c


@dataclass(frozen=True)
class Pieces:
    """The pieces of all columns, a column's in a run.

    Attributes
    ----------
    starts
        Where each column's begin, and where the last one's end.
    """

    table: Floats
    starts: Ints

    @staticmethod
    def of(shape: Floats, levels: Floats, scales: Floats, unit: float, lows: Floats, highs: Floats) -> Pieces:
        """Tabulate shape(scale |b|; level) / unit between the bounds. `shape` is a table of `penalties.py`."""
        made: dict[tuple[float, ...], list[Piece]] = {}
        runs = []
        for key in zip(levels.tolist(), scales.tolist(), lows.tolist(), highs.tolist(), strict=True):
            if key not in made:
                level, scale, low, high = key
                halves = np.array([[0.0, np.inf, 0.0, 0.0, 0.0]])
                if level > 0:
                    start, constant, linear, quadratic = shape[: None if scale else 1].T
                    edges = np.append(start * level / (scale or 1.0), np.inf)
                    terms = (
                        np.array([quadratic * scale**2 / 2, linear * level * scale, constant * level * level]) / unit
                    )
                    halves = np.column_stack([edges[:-1], edges[1:], *terms])
                made[key] = list(_within(halves, low, high))
            runs.append(made[key])
        return Pieces(np.array([piece for run in runs for piece in run]), np.cumsum([0, *map(len, runs)]))

    @cached_property
    def column(self) -> Ints:
        """The column of each piece."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    @cached_property
    def is_point(self) -> Bools:
        return np.asarray(self.table[:, LOW] == self.table[:, HIGH])

    @cached_property
    def is_unbounded(self) -> Bools:
        """Whether each piece is endless, or so long that its far end is of no use to a bound."""
        return np.asarray(self.table[:, HIGH] - self.table[:, LOW] > LONG)

    @cached_property
    def nearest(self) -> Floats:
        """The value of each piece that is nearest to 0."""
        return np.clip(0.0, self.table[:, LOW], self.table[:, HIGH])

    @cached_property
    def cheapest(self) -> Floats:
        """The least penalty on each piece."""
        return self.penalties(np.arange(len(self.table)), self.nearest)

    @cached_property
    def origin(self) -> Floats:
        """The allowed coefficients that are nearest to 0."""
        return self.clipped(np.zeros(len(self.starts) - 1))

    def clipped(self, point: Floats) -> Floats:
        firsts = self.starts[:-1]
        lows = np.minimum.reduceat(self.table[:, LOW], firsts)
        return np.clip(point, lows, np.maximum.reduceat(self.table[:, HIGH], firsts))

    def penalties(self, pieces: Ints, values: Floats) -> Floats:
        rows = self.table[pieces]
        return (rows[:, QUADRATIC] * values + rows[:, LINEAR]) * values + rows[:, CONSTANT]

    def holding(self, point: Floats) -> Ints:
        """Return for each column the first piece that holds its coefficient, which must be allowed."""
        values = point[self.column]
        inside = np.flatnonzero((self.table[:, LOW] <= values) & (values <= self.table[:, HIGH]))
        return inside[np.searchsorted(inside, self.starts[:-1])]

    def total(self, point: Floats) -> float:
        return float(self.penalties(self.holding(point), point).sum())

    def up_to(self, value: float) -> Pieces:
        """End each piece that rises for ever where its penalty alone is twice this value, which no minimum reaches."""
        table = self.table.copy()
        rising = table[:, LINEAR] != 0
        with np.errstate(divide="ignore", invalid="ignore"):
            ends = self.nearest + 2 * value / table[:, LINEAR]
        for side in (LOW, HIGH):
            table[:, side] = np.where(rising & np.isinf(table[:, side]) & (np.abs(ends) < LONG), ends, table[:, side])
        return Pieces(table, self.starts)
