"""The design of a model with several fitted values for each row: one for each class, or for each target.

Each column becomes one for each contrast, and the rows are repeated for each class in turn. That matrix is the
Kronecker product of the design and the contrasts. It is far larger than the data, so products use its factors.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from subsetopt.numerics.arrays import Floats, Ints
from subsetopt.numerics.columns import Columns


class _StackedBlock:
    """The stacked form of a block, which `@` multiplies by a vector on either side."""

    __array_ufunc__ = None  # so that NumPy leaves `vector @ block` to this class

    def __init__(self, block: Floats, contrasts: Floats) -> None:
        self.block = block
        self.contrasts = contrasts
        self.size = block.size * contrasts.size

    def __len__(self) -> int:
        return len(self.block) * self.contrasts.shape[1]

    def __matmul__(self, cells: Floats) -> Floats:
        by_class = self.block @ cells.reshape(len(self.contrasts), -1).T
        return (by_class @ self.contrasts).ravel()

    def __rmatmul__(self, coefficients: Floats) -> Floats:
        by_class = self.contrasts @ coefficients.reshape(-1, self.contrasts.shape[1]).T
        return (by_class @ self.block).ravel()


def stacked(block: Floats, contrasts: Floats) -> Any:
    """Stack a block that has a design column in each row. With several outputs the result only multiplies vectors."""
    return block if contrasts.size == 1 else _StackedBlock(block, contrasts)


def stacked_products(curve: Callable[[Floats], Floats], left: Floats, right: Floats, contrasts: Floats) -> Floats:
    """Return L H R' for the stacked forms of two blocks, where `curve` multiplies each row of a matrix by H.

    With several outputs, H must link only the cells of one row of data. Each pair of outputs then has a weight for each
    row, and its part of the result is a weighted product of the plain blocks.
    """
    if contrasts.size == 1:
        return curve(left) @ right.T
    classes, outputs = contrasts.shape
    result = np.empty((len(left), outputs, len(right), outputs))
    for one in range(outputs):
        curved = curve(np.repeat(contrasts[:, one], left.shape[1])[None]).reshape(classes, -1)
        for other, weights in enumerate(contrasts[:, : one + 1].T @ curved):
            result[:, one, :, other] = result[:, other, :, one] = (left * weights) @ right.T
    return result.reshape(len(left) * outputs, len(right) * outputs)


class StackedColumns(Columns):
    """The Kronecker product of the design columns and the contrasts, of which parts are formed on demand."""

    def __init__(self, plain: Columns, contrasts: Floats) -> None:
        self._plain = plain
        self.contrasts = contrasts
        self.outputs = contrasts.shape[1]
        self.count = plain.count * self.outputs
        self.rows = plain.rows * len(contrasts)
        self.entries = plain.entries * self.outputs

    @property
    def plain(self) -> Columns:
        return self._plain

    def plain_indices(self, columns: Ints) -> Ints:
        return columns[:: self.outputs] // self.outputs

    def split(self, vector: Floats) -> Floats:
        return self.contrasts.T @ vector.reshape(len(self.contrasts), -1)

    def with_plain(self, plain: Columns) -> Columns:
        return StackedColumns(plain, self.contrasts)

    def take(self, columns: Ints | slice, rows: slice = slice(None)) -> Floats:
        design_columns, output = np.divmod(np.arange(self.count)[columns], self.outputs)
        classes, places = np.divmod(np.arange(self.rows)[rows], self.plain.rows)
        return np.ascontiguousarray(self.plain.take(design_columns)[:, places] * self.contrasts.T[output][:, classes])

    def gram(self, left: Ints, right: Ints, weights: Floats | None = None) -> Floats:
        """Return a block of the Gram matrix. Without weights, columns of different outputs are orthogonal."""
        if weights is not None:
            return super().gram(left, right, weights)
        left_plain, left_places = np.unique(left // self.outputs, return_inverse=True)
        right_plain, right_places = np.unique(right // self.outputs, return_inverse=True)
        products = self.plain.gram(left_plain, right_plain)[np.ix_(left_places, right_places)]
        products *= np.equal.outer(left % self.outputs, right % self.outputs)
        return products

    def combine(self, columns: Ints, coefficients: Floats) -> Floats:
        if coefficients.ndim > 1:
            return np.array([self.combine(columns, row) for row in coefficients]).reshape(-1, self.rows)
        design_columns, output = np.divmod(columns, self.outputs)
        parts = [
            self.plain.combine(design_columns[output == t], coefficients[output == t]) for t in range(self.outputs)
        ]
        return (self.contrasts @ np.array(parts)).ravel()

    def correlate_some(self, columns: Ints, vector: Floats) -> Floats:
        (design_columns, output) = np.divmod(columns, self.outputs)
        result = np.empty(len(columns))
        for t, part in enumerate(self.split(vector)):
            result[output == t] = self.plain.correlate_some(design_columns[output == t], part)
        return result

    def correlate(self, vectors: Floats) -> Floats:
        by_output = self.contrasts.T @ vectors.reshape(-1, len(self.contrasts), self.plain.rows)
        products = self.plain.correlate(by_output.reshape(-1, self.plain.rows))
        products = products.reshape(-1, self.outputs, self.plain.count).transpose(0, 2, 1)
        return products.reshape(*vectors.shape[:-1], self.count)
