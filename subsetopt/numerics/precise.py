"""Fits that do not lose digits to collinearity, offsets or huge cells.

A QR factorisation of nearly dependent columns is inaccurate, but its inverse is still a good change of basis. Applied
to the stored numbers in twice the working precision, it gives well-conditioned vectors with the same span as the
columns, each entry correct to its last digits. Ordinary arithmetic on those is accurate.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic
from scipy.linalg import lapack

from subsetopt.numerics.arrays import EPS, Floats
from subsetopt.numerics.compiled import strict
from subsetopt.numerics.qr import solve_block, triangle
from subsetopt.numerics.tolerances import EXACT_RESIDUAL


@intrinsic
def fused(typing: Any, left: Any, right: Any, addend: Any) -> Any:
    """left * right + addend, rounded once."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.fma(*values)

    return types.float64(types.float64, types.float64, types.float64), generate


@strict
def _accumulate(mix: Floats, rows: Floats, result: Floats, lost: Floats) -> None:
    """Sum the products, and beside them what each product and each sum lost to rounding (Ogita, Rump and Oishi)."""
    for target in range(len(mix)):
        total = result[target]
        for source in range(len(rows)):
            factor = mix[target, source]
            row = rows[source]
            if factor == 0:
                continue
            for i in range(len(row)):
                product = factor * row[i]
                new = total[i] + product
                taken = new - total[i]
                lost[i] += fused(factor, row[i], -product) + ((total[i] - (new - taken)) + (product - taken))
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

    def resolution(self, point: Floats) -> Floats:
        """The most that rounding explains of each row's residual at these coefficients, or of a typical row's.

        A column's offset counts only for what storing it loses. Medians keep a huge row from excusing the others.
        """
        spread = np.abs(self.rows - np.median(self.rows, axis=1, keepdims=True))
        rounding = np.abs(point) @ (EXACT_RESIDUAL * spread + 2 * EPS * np.abs(self.rows))
        return np.maximum(rounding, np.median(rounding))

    def basis(self, emphasis: Floats) -> Basis:
        """Directions that are near orthonormal under these row weights and the ridge.

        A column that those weights leave dependent on the others gives no direction. The test is eight times
        stricter than a refit's, so that equal emphasis keeps every column that a refit found independent.
        """
        count = len(self.rows)
        centre = np.zeros(len(self.rows))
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
