"""The problem under least squares, whose refits are QR factorisations."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from subsetopt.core.clock import Clock
from subsetopt.core.problem import Problem, Refit
from subsetopt.numerics.arrays import Floats, Ints, Support
from subsetopt.numerics.columns import BLOCK, Columns
from subsetopt.numerics.precise import NOISE
from subsetopt.numerics.qr import BLURRED, solve_block, triangle

COMPRESS_LIMIT = 3000  # columns, past which the triangular factor costs more than it saves
REFINE_LIMIT = 2e9  # rows times columns squared, past which a second look at the stored numbers takes too long


@dataclass(frozen=True, kw_only=True)
class Squares(Problem):
    """The value is |y - X b|^2 + ridge * |scale * b|^2, which is 1 for the empty model."""

    @property
    def unit(self) -> float:
        return self.length**2 / 2

    @property
    def squares(self) -> Problem:
        return self

    def refit(self, support: Support, columns: Ints | None = None) -> Refit:
        columns = self.columns_of(support) if columns is None else columns
        fit = solve_block(*self.with_target(columns))
        return Refit(
            support, columns, fit.coefficients, fit.value, fit.independent, floor=max(fit.value - fit.error, 0)
        )

    def refined(self, fit: Refit) -> Refit:
        """The second refit is from the stored numbers."""
        used, source = fit.columns[fit.independent], self.source
        affordable = self.outputs == 1 and len(source.target) * len(used) ** 2 <= REFINE_LIMIT
        if fit.floor >= fit.value * (1 - BLURRED) or not affordable:
            return fit
        stored, root = source.take(used, self.ridges[used], self.centred), self.root_weights
        point, basis = source.to_stored(used, fit.coefficients[fit.independent], self.centred), stored.basis(root**2)
        if len(basis.rows) < len(point):
            return fit
        directions = np.hstack([basis.rows * root, basis.penalties])
        start = np.append(source.residual(stored, point) * root, -stored.roots * point / source.target_length)
        step = np.linalg.lstsq(directions.T, start)[0]
        length = float(np.linalg.norm(start - step @ directions))
        error = NOISE * float(np.linalg.norm(np.abs(start) + np.abs(step) @ np.abs(directions)))
        coefficients = np.zeros(len(fit.columns))
        point = point + source.target_length * step @ basis.mix
        coefficients[fit.independent] = source.to_standard(used, point, self.centred)[0]
        return replace(fit, coefficients=coefficients, value=length**2, floor=max(length - error, 0.0) ** 2)

    def residual(self, fit: Refit) -> Floats:
        return self.y - self.X.combine(fit.columns, fit.coefficients)

    def dual_terms(self, source: Floats) -> tuple[float, Floats]:
        return float((2 * self.y - source) @ source), source

    def loss_at(self, columns: Ints, coefficients: Floats, intercept: float = 0.0) -> float:
        residual = self.y - self.X.combine(columns, coefficients)
        return float(residual @ residual)

    def compressed(self, clock: Clock | None = None) -> Problem:
        """The same problem on the triangular factor of [X y], so that nothing later depends on n.

        The problem comes back as it is if it is not tall, or if the time runs out first.
        """
        count, rows = self.X.count, self.X.rows
        if rows <= count + 1 or count > COMPRESS_LIMIT:
            return self
        step = max(4 * count if count < 1000 else count + 1, 4 * BLOCK // (count + 1))
        factor = np.empty((count + 1, 0))
        for start in range(0, rows, step):
            if start and clock and clock.expired:
                return self
            part, kept = slice(start, start + step), factor.shape[1]
            block = np.empty((count + 1, kept + len(self.y[part])))
            block[:, :kept] = factor
            block[:-1, kept:], block[-1, kept:] = self.X.take(slice(None), part), self.y[part]
            factor = triangle(block)
        return replace(self, X=Columns(factor[:-1]), y=factor[-1])
