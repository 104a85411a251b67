"""The data as the checker sees them: a Gram matrix in floating point with a proved error, and the same exactly.

Columns are weighted, centred if there is an intercept, and divided by a number that leaves the Gram matrix, with the
ridge, a diagonal of about 1. y is the last column. A subset's *value* is its objective over that of the empty model.
"""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np
from flint import fmpq, fmpz_mat

from subsetopt.numerics.arrays import Floats, Ints

U = 2.0**-53  # the relative error of one rounding
BLOCK = 256  # rows that are summed together, so that the error of a sum grows slowly with their number
MOST_IN_FULL = 4000  # columns, past which entries of the Gram matrix are computed when they are needed


def _integers(values: Floats) -> tuple[list[int], fmpq]:
    """Write the values exactly as integers times one power of two, and return both."""
    fractions, exponents = np.frexp(values)
    least = int(exponents[values != 0].min(initial=0))
    digits = np.ldexp(fractions, 53).astype(np.int64).tolist()
    shifts = (exponents - least).clip(0).tolist()
    return [digit << shift for digit, shift in zip(digits, shifts, strict=True)], fmpq(2) ** (least - 53)


def rational(value: float) -> fmpq:
    return fmpq(*float(value).as_integer_ratio())


class Columns:
    """The scaled data and their Gram matrix. `raw` has a row per column, and last for y. Weights are positive.

    Attributes
    ----------
    rows : the scaled columns, each within `row_error` of the exact one
    ridges : a lower bound on what the ridge adds to each diagonal entry
    error : a bound on the error of each entry of `gram`
    rounding_error : for each column, the length up to which a change in it may be rounding, in storage or in the solver
    constant : the columns of which no more than that is left
    """

    def __init__(self, raw: Floats, weights: Floats, ridge: float, intercept: bool, standardize: bool) -> None:
        self.raw = raw
        self.weights = weights
        self.ridge = ridge
        self.intercept = intercept
        self.standardize = standardize
        count = raw.shape[1]
        self.y = len(raw) - 1
        root = np.sqrt(weights / math.fsum(weights))
        means = raw @ root**2
        means += (raw - means[:, None]) @ root**2
        centred = (raw - means[:, None]) * root
        centred -= np.outer(centred @ root, root)
        variances = np.einsum("ij,ij->i", centred, centred)
        variances[variances <= (8 * U * means) ** 2] = 0.0
        self.rows = centred if intercept else raw * root
        squares = variances if intercept else np.einsum("ij,ij->i", self.rows, self.rows)
        ridges = ridge * (variances if standardize else np.ones(len(raw)))
        ridges[-1], self.constant = 0.0, squares == 0
        self.lengths = np.where(self.constant, 1.0, np.sqrt(squares + ridges))
        self.rows /= self.lengths[:, None]
        self.row_error = 4 * (count + 16) * U
        self.ridges = ridges / self.lengths**2 * (1 - 2 * self.row_error)
        self.rounding_error = 8 * U * (64 * np.sqrt(squares) + intercept * np.abs(means)) / self.lengths
        depth = BLOCK + count // BLOCK if len(raw) <= MOST_IN_FULL else count
        self.error = 1.01 * (min(depth, count) + 32) * U + self.row_error**2
        self._whole_numbers: dict[int, tuple[fmpz_mat, fmpz_mat, fmpq]] = {}
        self._entries: dict[tuple[int, int], fmpq] = {}

    @cached_property
    def _gram(self) -> Floats:
        gram = np.diag(self.ridges)
        for start in range(0, self.rows.shape[1], BLOCK):
            part = self.rows[:, start : start + BLOCK]
            gram += part @ part.T
        return gram

    def gram(self, left: Ints, right: Ints) -> Floats:
        if len(self.rows) <= MOST_IN_FULL:
            return self._gram[left][:, right]
        return self.rows[left] @ self.rows[right].T + (left[:, None] == right) * self.ridges[right]

    @cached_property
    def diagonal(self) -> Floats:
        if len(self.rows) <= MOST_IN_FULL:
            return self._gram.diagonal()
        return np.einsum("ij,ij->i", self.rows, self.rows) + self.ridges

    def shift(self, columns: Ints, size: int) -> Floats:
        """Return the diagonal shift for a safe Cholesky factorisation of up to `size` of these columns.

        A computed factor is the exact one of a matrix whose entries are off by at most (size + 1) u (Higham, Accuracy
        and Stability of Numerical Algorithms, theorem 10.3), in whatever order its sums are taken. So after the shift
        its product lies below the exact Gram matrix (Rump, 2006). The `rounding_error` term makes it fail on columns
        that are dependent up to rounding.
        """
        return size * (self.error + 2 * (size + 4) * U + self.rounding_error[columns] ** 2)

    def shifted(self, columns: Ints, size: int | None = None) -> Floats:
        matrix = self.gram(columns, columns)
        matrix.flat[:: len(columns) + 1] -= self.shift(columns, size or len(columns))
        return matrix

    @cached_property
    def _whole_weights(self) -> list[int]:
        return _integers(self.weights)[0]

    def _whole(self, column: int) -> tuple[fmpz_mat, fmpz_mat, fmpq]:
        """Return a column as integers: a row, its weighted transpose, and their unit. -1 is a column of ones."""
        if column not in self._whole_numbers:
            values, unit = _integers(self.raw[column] if column >= 0 else np.ones(len(self.weights)))
            weighted = [value * weight for value, weight in zip(values, self._whole_weights, strict=True)]
            self._whole_numbers[column] = fmpz_mat(1, len(values), values), fmpz_mat(len(values), 1, weighted), unit
        return self._whole_numbers[column]

    def _sum(self, one: int, other: int) -> fmpq:
        (row, _, unit), (_, weighted, other_unit) = self._whole(one), self._whole(other)
        return (row * weighted)[0, 0] * unit * other_unit

    def _entry(self, one: int, other: int) -> fmpq:
        if (one, other) not in self._entries:
            total = self._sum(-1, -1)
            moment = self._sum(one, other) / total
            covariance = moment - self._sum(one, -1) * self._sum(other, -1) / total**2
            entry = covariance if self.intercept else moment
            if one == other != self.y:
                entry += rational(self.ridge) * (covariance if self.standardize else 1)
            self._entries[one, other] = entry / rational(self.lengths[one]) / rational(self.lengths[other])
        return self._entries[one, other]

    def exact(self, left: Ints, right: Ints) -> list[list[Any]]:
        """A block of the Gram matrix in rational numbers."""
        others = right.tolist()
        return [[self._entry(min(one, other), max(one, other)) for other in others] for one in left.tolist()]
