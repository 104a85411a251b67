"""The means and cross products of some columns, held as a QR factor so that no digits are lost to squaring."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from subsetopt.numerics.arrays import EPS, Floats
from subsetopt.numerics.qr import CACHED, triangle, updated
from subsetopt.numerics.tolerances import ARITHMETIC

UPDATE_ROUNDING = 2 * EPS  # of a column's length: what one more factorisation may move it by


@dataclass(frozen=True)
class Moments:
    """Some weighted rows of a table X, of which only sums of products can be recovered.

    `factor` has a row for each column of [1, X - origin], and the same weighted cross products. The first of these
    rows is zero past its first entry. The origin is near the mean, so that a large offset costs no digits.
    """

    origin: Floats
    factor: Floats
    errors: Floats  # the length by which rounding may have moved each column

    @staticmethod
    def of_rows(columns: Sequence[Any], weights: Floats | None = None) -> Moments:
        """Factorise these columns, in blocks of rows that stay in the processor's cache."""
        rows = len(columns[0])
        width = len(columns) + 1
        if weights is None:
            origin = np.array([np.mean(column, dtype=np.float64) for column in columns])
        else:
            shares = weights / (weights.sum() or 1.0)
            origin = np.array([shares @ column for column in columns])
        step = max(4 * width, CACHED // (2 * width))
        factors = []
        for start in range(0, rows, step):
            part = slice(start, start + step)
            block = np.ones((width, min(step, rows - start)))
            for place, column in enumerate(columns):
                np.subtract(column[part], origin[place], out=block[place + 1], dtype=np.float64)
            if weights is not None:
                block *= np.sqrt(weights[part])
            factors.append(triangle(block))
        factor = triangle(np.hstack(factors)) if len(factors) > 1 else factors[0]
        return Moments(origin, factor, np.zeros(len(origin)))

    @staticmethod
    def of_spread(spread: Floats, errors: Floats, means: Floats, total: float) -> Moments:
        """Take a row for each column, whose products are those of the centred columns."""
        factor = np.zeros((len(spread) + 1, spread.shape[1] + 1))
        factor[0, 0] = np.sqrt(total)
        factor[1:, 1:] = spread
        return Moments(means, factor, errors)

    @property
    def total(self) -> float:
        """The rows' weight."""
        return float(self.factor[0, 0] ** 2)

    def _about(self, origin: Floats) -> Floats:
        factor = self.factor.copy()
        factor[1:, 0] += factor[0, 0] * (self.origin - origin)
        return factor

    def __add__(self, other: Moments) -> Moments:
        """Return the moments of both sets of rows."""
        share = other.total / (self.total + other.total or 1.0)
        origin = self.origin + share * (other.origin - self.origin)
        factor = updated(self._about(origin), other._about(origin))
        rounding = UPDATE_ROUNDING * np.abs(factor[1:]).max(axis=1)
        return Moments(origin, factor, np.hypot(np.hypot(self.errors, other.errors), rounding))

    def mapped(self, mix: Any) -> Moments:
        """Return the moments of other columns, each of which combines these by a row of the sparse matrix `mix`."""
        return Moments(mix @ self.origin, np.vstack([self.factor[:1], mix @ self.factor[1:]]), abs(mix) @ self.errors)

    def deviations(self) -> Floats:
        """Return a few rows of equal weight with the same means and covariances as X - origin.

        They come from reflecting the factor, so that its first row becomes constant. A column is zero if it varies by
        no more than the rounding of its mean.
        """
        count = self.factor.shape[1]
        columns = self.factor[1:] / self.factor[0, 0]
        columns[np.abs(columns[:, 1:]).max(axis=1, initial=0.0) <= 2 * EPS * np.abs(self.origin), 1:] = 0.0
        rest = columns[:, 1:].sum(axis=1, keepdims=True)
        spread = np.hstack([-rest, np.sqrt(count) * columns[:, 1:] - rest / (np.sqrt(count) + 1)])
        return np.asarray(spread + columns[:, :1]).T

    @property
    def coarseness(self) -> Floats:
        """The errors as a resolution, in the units of each column's standard deviation."""
        return np.asarray(self.errors / np.sqrt(self.total) / ARITHMETIC)
