"""The standardised design matrix: weighted, centred columns of unit length.

Blocks of it are handed out with one design column per row, the layout that kernels read.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from subsetopt.numerics.arrays import EPS, Floats, Ints
from subsetopt.numerics.compiled import kernel
from subsetopt.numerics.threads import FEW_COLUMNS
from subsetopt.numerics.vectors import add_multiple, dot

BLOCK = 1 << 18  # numbers in a block that stays in the processor's cache
COPY_LIMIT = 1 << 22  # above this many numbers, float32 and memory-mapped data are not copied


def _blocks(count: int, length: int) -> Iterator[slice]:
    step = max(8, BLOCK // max(length, 1))
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


@kernel
def _correlate_few(data: Floats, vectors: Floats, result: Floats) -> None:
    """Multiply X' by a few vectors. BLAS would copy X, which takes longer than the arithmetic."""
    last = len(vectors) - 1
    for j in range(len(data)):
        for t in range(0, len(vectors), 4):
            u, v, w = min(t + 1, last), min(t + 2, last), min(t + 3, last)
            first = second = third = fourth = 0.0
            for i in range(data.shape[1]):
                first += data[j, i] * vectors[t, i]
                second += data[j, i] * vectors[u, i]
                third += data[j, i] * vectors[v, i]
                fourth += data[j, i] * vectors[w, i]
            result[t, j], result[u, j], result[v, j], result[w, j] = first, second, third, fourth


@kernel
def _correlate_some(data: Floats, columns: Ints, vector: Floats, result: Floats) -> None:
    for j in range(len(columns)):
        result[j] = dot(data[columns[j]], vector)


@kernel
def _combine(data: Floats, columns: Ints, coefficients: Floats, result: Floats) -> None:
    for j in range(len(columns)):
        add_multiple(result, coefficients[j], data[columns[j]])


@dataclass(frozen=True)
class Scaling:
    """Standardised column = (raw - centre - drift) * root_weights / length, or 0 if it is constant."""

    centre: Floats
    drift: Floats  # what rounding left of the mean, which matters with offsets such as 1e9
    length: Floats  # 0 for a column that carries nothing
    deviation: Floats  # about the mean, with or without an intercept
    errors: Floats | float = 0.0  # what rounding had done to the raw columns already, in their units

    @cached_property
    def inverse(self) -> Floats:
        return np.divide(1.0, self.length, out=np.zeros_like(self.length), where=self.length > 0)

    @cached_property
    def resolution(self) -> Floats:
        """The share of a standardised column that may be rounding, in storage or in arithmetic."""
        return EPS * (64 + np.abs(self.centre) * self.inverse) + self.errors * self.inverse


def _scaling(mean: Floats, drift: Floats, variance: Floats, centred: bool) -> Scaling:
    deviation = np.sqrt(variance)
    deviation[deviation <= 2 * EPS * np.abs(mean)] = 0.0
    if centred:
        return Scaling(mean, drift, deviation, deviation)
    return Scaling(0 * mean, 0 * mean, np.hypot(deviation, mean), deviation)


class Columns:
    """Standardised columns held as one dense array."""

    outputs = 1  # the columns here for each design column; see `StackedColumns`

    def __init__(self, data: Floats) -> None:
        self.data = np.ascontiguousarray(data)
        self.count, self.rows = data.shape
        self.entries = data.size

    @property
    def plain(self) -> Columns:
        """The design columns, each once."""
        return self

    def plain_indices(self, columns: Ints) -> Ints:
        """The design columns behind these columns, which must hold all outputs of each in turn."""
        return columns

    def split(self, vector: Floats) -> Floats:
        """Express a vector in the span of the outputs as one row for each, which `plain` can be set against."""
        return vector[None]

    def with_plain(self, plain: Columns) -> Columns:
        """Return other design columns, stacked in the same way as these."""
        return plain

    def take(self, columns: Ints | slice, rows: slice = slice(None)) -> Floats:
        return self.data[columns, rows]

    def correlate(self, vectors: Floats) -> Floats:
        """X' times a vector, or times each row of a matrix: one pass over the data."""
        if vectors.ndim == 2 and 1 < len(vectors) <= 8 and self.entries > COPY_LIMIT:
            result = np.empty((len(vectors), self.count))
            _correlate_few(self.data, np.ascontiguousarray(vectors), result)
            return result
        return vectors @ self.data.T

    def squares(self, weights: Floats) -> Floats:
        """Each column's weighted sum of squares."""
        return np.concatenate([self.take(part) ** 2 @ weights for part in _blocks(self.count, self.rows)])

    def _in_place(self, columns: Ints) -> bool:
        """Are these columns held, and so many that copying them out would cost more than using them?"""
        return hasattr(self, "data") and len(columns) * self.rows > BLOCK // 4

    def correlate_some(self, columns: Ints, vector: Floats) -> Floats:
        if not self._in_place(columns):
            return self.take(columns) @ vector
        result = np.empty(len(columns))
        _correlate_some(self.data, np.ascontiguousarray(columns), np.ascontiguousarray(vector), result)
        return result

    def combine(self, columns: Ints, coefficients: Floats) -> Floats:
        """X[:, columns] times a vector, or times each row of a matrix."""
        result = np.zeros((*coefficients.shape[:-1], self.rows))
        if coefficients.ndim == 1 and self._in_place(columns):
            _combine(self.data, np.ascontiguousarray(columns), np.ascontiguousarray(coefficients), result)
            return result
        for part in _blocks(len(columns), self.rows):
            result += coefficients[..., part] @ self.take(columns[part])
        return result

    def gram(self, left: Ints, right: Ints, weights: Floats | None = None) -> Floats:
        """X[:, left]' diag(weights) X[:, right]."""
        result = np.zeros((len(left), len(right)))
        step = max(256, 16 * BLOCK // max(len(left), len(right), 1))
        for start in range(0, self.rows, step):
            rows = slice(start, start + step)
            block = self.take(left, rows)
            other = block if right is left else self.take(right, rows)
            result += (block if weights is None else block * weights[rows]) @ other.T
        return result


class ViewedColumns(Columns):
    """Columns that are standardised on the fly from the caller's array, which is neither copied nor changed."""

    def __init__(self, raw: Any, scaling: Scaling, root_weights: Floats) -> None:
        self.raw = raw
        self.scaling = scaling
        self.root_weights = root_weights
        self.inverse = scaling.inverse
        self.rows, self.count = raw.shape
        self.entries = raw.size

    def _raw(self, columns: Ints | slice, rows: slice) -> Floats:
        return np.array(self.raw[rows, columns].T, dtype=np.float64, order="C")

    def take(self, columns: Ints | slice, rows: slice = slice(None)) -> Floats:
        block = self._raw(columns, rows)
        block -= self.scaling.centre[columns, None]
        block -= self.scaling.drift[columns, None]
        block *= self.inverse[columns, None]
        block *= self.root_weights[rows]
        return block

    def correlate(self, vectors: Floats) -> Floats:
        weighted = vectors * self.root_weights
        result = np.zeros((*vectors.shape[:-1], self.count))
        if self.rows > self.count:
            for rows in _blocks(self.rows, self.count):
                result += weighted[..., rows] @ (self.raw[rows] - self.scaling.centre)
        else:
            for part in _blocks(self.count, self.rows):
                result[..., part] = weighted @ (self.raw[:, part] - self.scaling.centre[part])
        return (result - weighted.sum(axis=-1, keepdims=True) * self.scaling.drift) * self.inverse


class SparseColumns(ViewedColumns):
    """Compressed sparse columns, centred implicitly.

    A column with no zeros may have a large offset, so it is stored centred; that adds no entry.
    """

    def __init__(self, raw: Any, scaling: Scaling, root_weights: Floats) -> None:
        super().__init__(raw, scaling, root_weights)
        counts = np.diff(raw.indptr)
        stored = np.where(counts == self.rows, scaling.centre, 0.0)
        raw.data -= np.repeat(stored, counts)
        raw.data *= np.repeat(self.inverse, counts)
        raw.data *= root_weights[raw.indices]
        self.shift = (scaling.centre - stored + scaling.drift) * self.inverse

    def take(self, columns: Ints | slice, rows: slice = slice(None)) -> Floats:
        block = self.raw[:, columns]
        block = block if rows == slice(None) else block[rows]
        return block.T.toarray(order="C") - np.outer(self.shift[columns], self.root_weights[rows])

    def correlate(self, vectors: Floats) -> Floats:
        return (self.raw.T @ vectors.T).T - np.multiply.outer(vectors @ self.root_weights, self.shift)

    def squares(self, weights: Floats) -> Floats:
        constant = weights * self.root_weights
        linear = self.shift * (constant @ self.root_weights) - 2 * (constant @ self.raw)
        return weights @ self.raw.power(2) + self.shift * linear

    def correlate_some(self, columns: Ints, vector: Floats) -> Floats:
        return vector @ self.raw[:, columns] - (vector @ self.root_weights) * self.shift[columns]

    def combine(self, columns: Ints, coefficients: Floats) -> Floats:
        shifted = np.multiply.outer(coefficients @ self.shift[columns], self.root_weights)
        return (self.raw[:, columns] @ coefficients.T).T - shifted

    def gram(self, left: Ints, right: Ints, weights: Floats | None = None) -> Floats:
        weights = np.ones(self.rows) if weights is None else weights
        one = self.raw[:, left]
        other = self.raw[:, right]
        constant = weights * self.root_weights
        product = (one.T @ (sparse.diags_array(weights) @ other)).toarray()
        product -= np.outer(constant @ one - (constant @ self.root_weights) * self.shift[left], self.shift[right])
        return product - np.outer(self.shift[left], constant @ other)


def _standardize_sparse(raw: Any, weights: Floats, centred: bool) -> tuple[Columns, Scaling]:
    raw = sparse.csc_array(raw, dtype=np.float64, copy=True)
    raw.sum_duplicates()
    counts = np.diff(raw.indptr)
    entry_weights = weights[raw.indices]

    def sums(values: Floats) -> Floats:
        return sparse.csc_array((values, raw.indices, raw.indptr), shape=raw.shape).sum(axis=0)

    absent = np.where(counts == raw.shape[0], 0.0, 1 - sums(entry_weights))  # the weight of a column's zeros
    for column in np.flatnonzero((absent < 1e-3) & (counts < raw.shape[0])):  # the subtraction has lost its digits
        absent[column] = np.delete(weights, raw.indices[raw.indptr[column] : raw.indptr[column + 1]]).sum()
    mean = sums(entry_weights * raw.data)
    spread = raw.data - np.repeat(mean, counts)
    drift = sums(entry_weights * spread) - absent * mean
    spread -= np.repeat(drift, counts)
    scaling = _scaling(mean, drift, sums(entry_weights * spread**2) + absent * mean**2, centred)
    return SparseColumns(raw, scaling, np.sqrt(weights)), scaling


def standardize(raw: Any, weights: Floats, centred: bool) -> tuple[Columns, Scaling]:
    """Standardise a matrix under weights that sum to one, with at most one copy of it."""
    if sparse.issparse(raw):
        return _standardize_sparse(raw, weights, centred)
    rows, count = raw.shape
    root_weights = np.sqrt(weights)
    viewed = raw.size > COPY_LIMIT and (raw.dtype != np.float64 or _is_mapped(raw))
    data = np.empty((0 if viewed else count, rows))
    mean, drift, variance = np.empty((3, count))
    parts = list(_blocks(count, rows))
    for part in parts:
        block = np.empty((part.stop - part.start, rows)) if viewed else data[part]
        block[:] = raw[:, part].T
        for centre in (mean, drift):
            centre[part] = block @ weights
            block -= centre[part, None]
        block *= root_weights
        variance[part] = np.einsum("ij,ij->i", block, block)
        scaling = _scaling(mean[part], drift[part], variance[part], centred)
        if not viewed:
            if not centred:
                np.multiply(raw[:, part].T, root_weights, out=block)
            block *= scaling.inverse[:, None]
    if len(parts) != 1:
        scaling = _scaling(mean, drift, variance, centred)
    return (ViewedColumns(raw, scaling, root_weights) if viewed else Columns(data)), scaling


def is_very_tall(shape: tuple[int, int]) -> bool:
    """Is least squares on a table of this shape best served by one pass, to its triangular factor?"""
    return shape[0] * shape[1] > 4 * COPY_LIMIT and shape[1] < FEW_COLUMNS


def standardize_in_place(raw: Any, weights: Floats, centred: bool) -> tuple[Columns, Scaling]:
    """Standardise a tall dense matrix as a view, in passes over blocks of its rows."""
    parts = list(_blocks(*raw.shape))
    mean = np.sum([weights[rows] @ raw[rows] for rows in parts], axis=0)
    drift, squares = np.zeros((2, raw.shape[1]))
    for rows in parts:
        spread = raw[rows] - mean
        drift += weights[rows] @ spread
        squares += weights[rows] @ np.square(spread, out=spread)
    scaling = _scaling(mean, drift, np.maximum(squares - drift**2, 0.0), centred)
    return ViewedColumns(raw, scaling, np.sqrt(weights)), scaling


def standardize_about(deviations: Floats, origin: Floats, errors: Floats, centred: bool) -> tuple[Columns, Scaling]:
    """Standardise `deviations + origin` under equal weights, without the rounding of that sum."""
    weights = np.full(len(deviations), 1 / len(deviations))
    if not centred:
        columns, scaling = standardize(deviations + origin, weights, False)
        return columns, replace(scaling, errors=errors)
    columns, scaling = standardize(deviations, weights, True)
    return columns, replace(scaling, centre=origin, drift=scaling.centre + scaling.drift, errors=errors)


def _is_mapped(array: Any) -> bool:
    return isinstance(array, np.memmap) or (isinstance(array, np.ndarray) and _is_mapped(array.base))
