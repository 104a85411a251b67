"""Fits that do not lose digits to collinearity, offsets or huge cells.

A QR factorisation of nearly dependent columns is inaccurate, but its inverse is still a good change of basis. Applied
to the stored numbers in twice the working precision, it gives well-conditioned vectors with the same span as the
columns, each entry correct to its last digits. Ordinary arithmetic on those is accurate.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic
from scipy import sparse
from scipy.linalg import lapack

from subsetopt.numerics.arrays import EPS, Floats, Ints
from subsetopt.numerics.columns import Scaling
from subsetopt.numerics.compiled import strict_kernel
from subsetopt.numerics.qr import solve_block, triangle

NOISE = 16 * EPS  # the relative error allowed for a few operations on well-conditioned numbers


@intrinsic
def _fused(typing: Any, left: Any, right: Any, addend: Any) -> Any:
    """left * right + addend, rounded once."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.fma(*values)

    return types.float64(types.float64, types.float64, types.float64), generate


@strict_kernel
def _accumulate(mix: Floats, rows: Floats, result: Floats, lost: Floats) -> None:
    """Sum the products, and beside them what each product and each sum lost to rounding (Ogita, Rump and Oishi)."""
    for target in range(len(mix)):
        total = result[target]
        for source in range(len(rows)):
            factor, row = mix[target, source], rows[source]
            if factor == 0:
                continue
            for i in range(len(row)):
                product = factor * row[i]
                new = total[i] + product
                taken = new - total[i]
                lost[i] += _fused(factor, row[i], -product) + ((total[i] - (new - taken)) + (product - taken))
                total[i] = new
        for i in range(len(total)):
            total[i] += lost[i]
            lost[i] = 0.0


def exact_product(mix: Floats, rows: Floats) -> Floats:
    """mix @ rows, as if computed in twice the precision and then rounded."""
    result = np.zeros((len(mix), rows.shape[1]))
    _accumulate(np.ascontiguousarray(mix), np.ascontiguousarray(rows), result, np.zeros(rows.shape[1]))
    return result


@dataclass(frozen=True)
class Basis:
    """Directions in which a model can move, one per row."""

    mix: Floats  # the change of the stored columns' coefficients
    rows: Floats  # the change of the fitted values
    penalties: Floats  # the change of the terms whose squares the ridge sums


@dataclass(frozen=True)
class Stored:
    """One model's columns as they are stored, one per row, after a row of ones if there is an intercept."""

    rows: Floats
    roots: Floats  # the ridge term is the sum of (root * coefficient)^2
    centred: bool

    def basis(self, emphasis: Floats) -> Basis:
        """Directions that are near orthonormal under these row weights and the ridge.

        A column that those weights leave dependent on the others gives no direction. The test is eight times
        stricter than a refit's, so that equal emphasis keeps every column that a refit found independent.
        """
        count, centre = len(self.rows), np.zeros(len(self.rows))
        if self.centred and emphasis.any():
            centre[1:] = self.rows[1:] @ (emphasis / emphasis.sum())
        block = np.hstack([(self.rows - centre[:, None]) * np.sqrt(emphasis), np.diag(self.roots)])
        lengths = np.sqrt(np.einsum("ij,ij->i", block, block))
        inverse = np.divide(1, lengths, out=np.zeros(count), where=lengths > 1e-150)
        block *= inverse[:, None]
        resolution = EPS / 8 * (64 + np.abs(centre) * inverse * np.sqrt(emphasis.sum()))
        with_target = np.vstack([block, np.zeros(block.shape[1])])
        kept = solve_block(with_target, np.zeros(count + 1), np.append(resolution, 0)).independent
        mix = np.zeros((int(kept.sum()), count))
        if kept.any():
            mix[:, kept] = lapack.dtrtri(triangle(block[kept]), lower=True)[0] * inverse[kept]
            mix[:, 0] -= mix @ centre
        return Basis(mix, exact_product(mix, self.rows), mix * self.roots)


@dataclass(frozen=True)
class Source:
    """The numbers as the user gave them, which a problem's standardised arrays only approximate."""

    matrix: Any
    columns: Ints  # the problem's columns in the matrix
    scaling: Scaling  # of the matrix's columns
    target: Floats
    target_centre: float
    target_length: float

    def restricted(self, columns: Ints) -> Source:
        return replace(self, matrix=self._by_column, columns=self.columns[columns])

    @cached_property
    def _by_column(self) -> Any:
        return self.matrix.tocsc() if sparse.issparse(self.matrix) else self.matrix

    def take(self, columns: Ints, ridges: Floats, centred: bool) -> Stored:
        """These columns, whose standardised coefficients have these ridges."""
        own, first = self.columns[columns], int(centred)
        block = self._by_column[:, own].T
        rows = np.ones((first + len(own), len(self.target)))
        rows[first:] = block.toarray() if sparse.issparse(block) else block
        return Stored(rows, np.append(np.zeros(first), np.sqrt(ridges) * self.scaling.length[own]), centred)

    def residual(self, stored: Stored, point: Floats) -> Floats:
        """What the model with these coefficients of the stored columns leaves of y, in units of y's length."""
        mix = np.append(-point, 1.0)[None]
        return exact_product(mix, np.vstack([stored.rows, self.target]))[0] / self.target_length

    def to_stored(self, columns: Ints, coefficients: Floats, centred: bool) -> Floats:
        """The coefficients of the stored columns, for standardised ones and no further intercept."""
        own = self.columns[columns]
        slopes = coefficients * self.target_length / self.scaling.length[own]
        return np.append(self.target_centre - slopes @ self.scaling.centre[own], slopes) if centred else slopes

    def to_standard(self, columns: Ints, point: Floats, centred: bool) -> tuple[Floats, float]:
        """The standardised coefficients and intercept, for those of the stored columns."""
        own, slopes = self.columns[columns], point[int(centred) :]
        means = self.scaling.centre[own] + self.scaling.drift[own]
        intercept = point[0] + slopes @ means - self.target_centre if centred else 0.0
        return slopes * self.scaling.length[own] / self.target_length, float(intercept / self.target_length)
