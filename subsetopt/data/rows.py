"""The rows of one call: an encoded table with its target and weights, and the checks of those."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import column_or_1d

from subsetopt.data.encoding import Encoded
from subsetopt.errors import InputError, check_choice
from subsetopt.numerics.arrays import Floats, Ints


@dataclass(frozen=True)
class Rows:
    """A table with its target and weights, which can be cut into folds."""

    table: Encoded
    y: Any
    weight: Floats | None = None

    @staticmethod
    def of(table: Encoded, y: Any, weight: Any = None) -> Rows:
        count = table.shape[0]
        return Rows(table, as_vector(y, count), None if weight is None else check_weights(weight, count))

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def _by_row(self) -> Encoded:
        matrix = self.table.matrix
        return replace(self.table, matrix=matrix.tocsr()) if sparse.issparse(matrix) else self.table

    def take(self, kept: Ints) -> Rows:
        weight = None if self.weight is None else self.weight[kept]
        return Rows(self._by_row.rows(kept, weight), self.y[kept], weight)

    @property
    def weights(self) -> Floats:
        return np.ones(len(self)) if self.weight is None else self.weight


def as_vector(y: Any, rows: int) -> Any:
    if y is None:
        raise InputError("This method requires y to be passed, but the target y is None.")
    values = y if type(y) is np.ndarray and y.ndim == 1 else column_or_1d(np.asarray(y), warn=True)
    if len(values) != rows:
        raise InputError(f"X has {rows} rows but y has {len(values)}: inconsistent numbers of samples.")
    return values


def check_target(y: Any, rows: int) -> Floats:
    values = as_vector(y, rows)
    if values.dtype.kind in "cmM":
        raise InputError(f"y must hold real numbers, not {values.dtype}. Complex data not supported.")
    try:
        target = values.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"y must hold numbers: {error}. For two classes use a classifier, or --loss logistic."
        ) from error
    if not np.isfinite(target).all():
        row = int(np.isfinite(target).argmin())
        kind = "NaN" if np.isnan(target[row]) else "infinity"
        raise InputError(f"y has {kind} in row {row}. Drop or fill in such rows first.")
    return target


def check_weights(sample_weight: Any, rows: int) -> Floats:
    if sample_weight is None:
        return np.ones(rows)
    weights = np.asarray(sample_weight, dtype=np.float64)
    weights = np.full(rows, weights) if weights.ndim == 0 else weights
    if weights.shape != (rows,):
        raise InputError(f"sample_weight has shape {weights.shape}, but X has {rows} rows.")
    if not (usable := np.isfinite(weights) & (weights >= 0)).all():
        row = int(usable.argmin())
        raise InputError(f"sample_weight must be finite and not negative, but row {row} has {weights[row]}.")
    if not weights.any():
        raise InputError("Every sample_weight is zero, so no row is left to fit.")
    return weights


def are_counts(weights: Floats, kind: str = "auto") -> bool:
    """Do these weights stand for repeated rows? Unless the user says, they do if all are whole numbers."""
    if check_choice("weight_kind", kind, ("auto", "counts", "relative")) == "auto":
        return bool((weights == np.round(weights)).all())
    return kind == "counts"
