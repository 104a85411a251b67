"""A problem's link back to the stored numbers."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from subsetopt.numerics.arrays import Floats, Ints
from subsetopt.numerics.columns import Scaling
from subsetopt.numerics.precise import Stored, exact_product


@dataclass(frozen=True, kw_only=True)
class Reduction:
    """What is known of a table whose place is taken by a few made-up rows with the same means and covariances.

    The arrays have the design columns, and then the targets.
    """

    deviations: Floats  # the made-up rows less the origin, which costs them no digits
    origin: Floats
    errors: Floats  # what the rounding in the sums adds to each column's resolution, in its own units
    unweighted: Floats  # made-up rows for the table under equal weights
    rows: int
    total: float  # the rows' weight
    weights: Floats  # a few of the same kind as the rows', with the least and the greatest
    log_weight: float  # the mean of their logarithms
    as_given: bool  # the sums are a user's covariance matrix


@dataclass(frozen=True)
class Source:
    """The numbers as the user gave them, which a problem's standardised arrays only approximate."""

    matrix: Any
    columns: Ints  # the problem's columns in the matrix
    scaling: Scaling  # of the matrix's columns
    target: Floats
    target_centre: Any  # an array if there are several targets
    target_length: float
    reduction: Reduction | None = None  # if the rows are made up

    def restricted(self, columns: Ints) -> Source:
        return replace(self, matrix=self._by_column, columns=self.columns[columns])

    @cached_property
    def _by_column(self) -> Any:
        return self.matrix.tocsc() if sparse.issparse(self.matrix) else self.matrix

    def take(self, columns: Ints, ridges: Floats, centred: bool) -> Stored:
        """Return these columns as they are stored, given the ridge weights of their standardised coefficients."""
        in_matrix = self.columns[columns]
        first = int(centred)
        block = self._by_column[:, in_matrix].T
        rows = np.ones((first + len(in_matrix), len(self.target)))
        rows[first:] = block.toarray() if sparse.issparse(block) else block
        return Stored(rows, np.append(np.zeros(first), np.sqrt(ridges) * self.scaling.length[in_matrix]), centred)

    def residual(self, stored: Stored, point: Floats) -> Floats:
        """Return the residual of y at these coefficients of the stored columns, in units of y's length."""
        mix = np.append(-point, 1.0)[None]
        return exact_product(mix, np.vstack([stored.rows, self.target]))[0] / self.target_length

    def to_stored(self, columns: Ints, coefficients: Floats, centred: bool) -> Floats:
        """Convert standardised coefficients, with no further intercept, to those of the stored columns."""
        in_matrix = self.columns[columns]
        slopes = coefficients * self.target_length / self.scaling.length[in_matrix]
        return np.append(self.target_centre - slopes @ self.scaling.centre[in_matrix], slopes) if centred else slopes

    def to_standard(self, columns: Ints, point: Floats, centred: bool) -> tuple[Floats, float]:
        """Convert coefficients of the stored columns to standardised coefficients and an intercept."""
        in_matrix = self.columns[columns]
        slopes = point[int(centred) :]
        means = self.scaling.centre[in_matrix] + self.scaling.drift[in_matrix]
        intercept = point[0] + slopes @ means - self.target_centre if centred else 0.0
        return slopes * self.scaling.length[in_matrix] / self.target_length, float(intercept / self.target_length)
