"""Side constraints as solvers see them: linear rows over a problem's selection and coefficients."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsqr

from subsetopt.numerics.arrays import Bools, Floats, Ints, Support
from subsetopt.numerics.tolerances import SELECTION_TOLERANCE


@dataclass(frozen=True)
class Rows:
    """low <= matrix @ x <= high, with a sparse matrix."""

    matrix: Any
    low: Floats
    high: Floats

    def __len__(self) -> int:
        return len(self.low)

    def hold(self, point: Floats, tolerance: float = 1e-9, absolute: float = 0.0) -> bool:
        values = self.matrix @ point
        slack = tolerance * (abs(self.matrix) @ np.abs(point)) + absolute
        return bool((values >= self.low - slack).all() and (values <= self.high + slack).all())

    @property
    def exclude_zero(self) -> Bools:
        """The rows that x = 0 does not meet."""
        return (self.low > 0) | (self.high < 0)

    @property
    def are_bounds(self) -> bool:
        """Does each row limit one x at most?"""
        return bool((np.diff(self.matrix.indptr) <= 1).all())

    def box(self) -> Floats | None:
        """Return the least and the most of each x as two rows, or None if there is no x. The rows must be bounds."""
        entries = sparse.coo_array(self.matrix)
        if np.delete(self.exclude_zero, entries.row).any():
            return None
        ends = np.sort(np.array([self.low, self.high])[:, entries.row] / entries.data, axis=0)
        box = np.full((2, self.matrix.shape[1]), [[-np.inf], [np.inf]])
        np.maximum.at(box[0], entries.col, ends[0])
        np.minimum.at(box[1], entries.col, ends[1])
        return None if (box[0] > box[1]).any() else box

    def joined(self, other: Rows) -> Rows:
        matrix = sparse.vstack([self.matrix, other.matrix]).tocsr()
        return Rows(matrix, np.append(self.low, other.low), np.append(self.high, other.high))

    def natural_units(self) -> Floats:
        """A size for each x at which every row's terms and limits are as alike as can be (Curtis and Reid, 1972)."""
        entries = sparse.coo_array(self.matrix)
        (height, width) = self.matrix.shape
        ends = np.abs(np.nan_to_num([self.low, self.high], posinf=0, neginf=0)).max(axis=0, initial=0)
        limited = np.flatnonzero(ends)
        logs = np.log(np.append(np.abs(entries.data), ends[limited]))
        if not entries.nnz:
            return np.ones(width)
        # In logarithms: a row's size - a column's unit = the weight, and a row's size = its limit.
        equations = np.append(np.arange(len(logs)), np.arange(entries.nnz))
        unknowns = np.concatenate([width + entries.row, width + limited, entries.col])
        signs = np.append(np.ones(len(logs)), -np.ones(entries.nnz))
        system = sparse.csr_array((signs, (equations, unknowns)), shape=(len(logs), width + height))
        return np.exp(lsqr(system, logs)[0][:width])


@dataclass(frozen=True, eq=False)
class Constraints:
    selection: Rows  # over the features' 0-1 variables
    coefficients: Rows  # over the standardised coefficients
    owner: Ints  # the feature of each coefficient

    def allows(self, support: Support) -> bool:
        point = np.zeros(self.selection.matrix.shape[1])
        point[list(support)] = 1.0
        return self.selection.hold(point, SELECTION_TOLERANCE)

    @cached_property
    def one_sided(self) -> tuple[Any, Floats]:
        """The constraints as matrix @ selection <= limits, with the tolerance folded into the weights.

        Beside the rows on the selection: a row that zero coefficients do not meet needs one of its features.
        """
        rows = self.selection
        above = np.isfinite(self.selection.high)
        below = np.isfinite(self.selection.low)
        wanted = self._named[np.flatnonzero(self.coefficients.exclude_zero)]
        matrix = sparse.vstack([rows.matrix[above], -rows.matrix[below], -wanted], format="csr")
        limits = np.concatenate([rows.high[above], -rows.low[below], -np.ones(wanted.shape[0])])
        return sparse.csr_array(matrix - SELECTION_TOLERANCE * abs(matrix)), limits

    @cached_property
    def may_need_redundant(self) -> Bools:
        """The features that the best model may hold although the others span their columns.

        This is the one switch of the search's dominance rules. Any other feature can leave such a model at no cost.
        """
        return self.may_force | (len(self.coefficients) > 0)

    @cached_property
    def may_force(self) -> Bools:
        """The features whose removal may make a feasible model infeasible."""
        matrix = self.one_sided[0]
        forced = np.zeros(self.features, dtype=bool)
        forced[matrix.indices[matrix.data < 0]] = True
        if len(self.coefficients):
            forced[self._named.indices] = True
        return forced

    @cached_property
    def _named(self) -> Any:
        """For each row on coefficients, 1 for each feature that it names."""
        entries = sparse.coo_array(self.coefficients.matrix)
        shape = (len(self.coefficients), self.features)
        return sparse.csr_array((np.ones(entries.nnz), (entries.row, self.owner[entries.col])), shape=shape).sign()

    @property
    def features(self) -> int:
        return int(self.selection.matrix.shape[1])

    def joined(self, other: Constraints) -> Constraints:
        selection, coefficients = self.selection.joined(other.selection), self.coefficients.joined(other.coefficients)
        return Constraints(selection, coefficients, self.owner)
