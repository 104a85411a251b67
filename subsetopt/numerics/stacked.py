"""The design of a model with several fitted values for each row: one for each class, or for each target.

Each column becomes one for each contrast, and the rows are repeated for each class in turn.
"""

from __future__ import annotations

import numpy as np

from subsetopt.numerics.arrays import Floats, Ints
from subsetopt.numerics.columns import Columns


def stacked(block: Floats, contrasts: Floats) -> Floats:
    """For a block that has a column in each row."""
    if contrasts.size == 1:
        return block
    whole = block[:, None, None, :] * contrasts.T[None, :, :, None]
    return whole.reshape(len(block) * contrasts.shape[1], len(contrasts) * block.shape[1])


class StackedColumns(Columns):
    """Formed from the plain columns as it is needed."""

    def __init__(self, plain: Columns, contrasts: Floats) -> None:
        self.plain, self.contrasts, self.outputs = plain, contrasts, contrasts.shape[1]
        self.count, self.rows = plain.count * self.outputs, plain.rows * len(contrasts)
        self.entries = plain.entries * self.outputs

    def take(self, columns: Ints | slice, rows: slice = slice(None)) -> Floats:
        own, output = np.divmod(np.arange(self.count)[columns], self.outputs)
        classes, places = np.divmod(np.arange(self.rows)[rows], self.plain.rows)
        return np.ascontiguousarray(self.plain.take(own)[:, places] * self.contrasts.T[output][:, classes])

    def combine(self, columns: Ints, coefficients: Floats) -> Floats:
        if coefficients.ndim > 1:
            return np.array([self.combine(columns, own) for own in coefficients]).reshape(-1, self.rows)
        own, output = np.divmod(columns, self.outputs)
        parts = [self.plain.combine(own[output == t], coefficients[output == t]) for t in range(self.outputs)]
        return (self.contrasts @ np.array(parts)).ravel()

    def correlate_some(self, columns: Ints, vector: Floats) -> Floats:
        (own, output), result = np.divmod(columns, self.outputs), np.empty(len(columns))
        for t, part in enumerate(self.contrasts.T @ vector.reshape(len(self.contrasts), -1)):
            result[output == t] = self.plain.correlate_some(own[output == t], part)
        return result

    def correlate(self, vectors: Floats) -> Floats:
        by_output = self.contrasts.T @ vectors.reshape(-1, len(self.contrasts), self.plain.rows)
        products = self.plain.correlate(by_output.reshape(-1, self.plain.rows))
        products = products.reshape(-1, self.outputs, self.plain.count).transpose(0, 2, 1)
        return products.reshape(*vectors.shape[:-1], self.count)
