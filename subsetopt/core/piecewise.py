"""The problem under a piecewise linear loss, whose refits are linear or quadratic programs."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial
from typing import ClassVar

import numpy as np

from subsetopt.core.piecewise_refit import PiecewiseRefit
from subsetopt.core.problem import Model, Problem, Refit
from subsetopt.core.squares import Squares
from subsetopt.losses.piecewise import PiecewiseLoss
from subsetopt.losses.squared import Squared
from subsetopt.numerics.arrays import Floats, Ints, Support
from subsetopt.numerics.caching import Recent, recent_fits

MANY_ROWS = 20_000  # from which a refit of a few columns takes a tenth of a second


@dataclass(frozen=True, kw_only=True)
class Piecewise(Problem):
    """A problem whose value is the weighted mean of loss(target, intercept + X b), plus the ridge."""

    model: ClassVar[Model] = Model.PIECEWISE
    refit_passes: ClassVar[float] = 40.0

    loss: PiecewiseLoss

    @property
    def stiffness(self) -> float:
        return self.loss.stiffness

    @property
    def has_slow_refits(self) -> bool:
        return self.X.rows >= MANY_ROWS

    @property
    def unit(self) -> float:
        return self.length

    @cached_property
    def squares(self) -> Problem:
        return self.as_kind(Squares, loss=Squared(), ridge=self.ridge * self.length / self.stiffness)

    def loss_at(self, columns: Ints, coefficients: Floats, intercept: float = 0.0) -> float:
        fitted = intercept + self.X.combine(columns, coefficients) / self.root_weights
        return float(self.weights @ self.loss.values(self.target, fitted))

    @cached_property
    def _fits(self) -> Recent:
        return recent_fits(len(self.root_weights))

    def refit(self, support: Support, columns: Ints | None = None) -> Refit:
        if columns is not None:
            return self._refit(support, columns)
        return self._fits.get(support, partial(self._refit, support, None))

    def _refit(self, support: Support, columns: Ints | None) -> Refit:
        """Fit the independent columns, from the stored numbers."""
        plain = self.squares.refit(support, columns)
        used = plain.columns[plain.independent]
        coefficients = np.zeros(len(plain.columns))
        stored = self.source.take(used, self.ridges[used], self.centred)
        fit = PiecewiseRefit(self.loss, self.source, stored, self.weights).solve()
        coefficients[plain.independent], intercept = self.source.to_standard(used, fit.point, self.centred)
        return Refit(
            support, plain.columns, coefficients, fit.value, plain.independent, intercept, fit.dual, fit.lower_bound
        )

    def residual(self, fit: Refit) -> Floats:
        assert fit.dual is not None
        return fit.dual * self.root_weights

    def _balanced(self, dual: Floats) -> Floats:
        """A point of the box near `dual` whose weighted sum is zero, as the free intercept demands."""
        dual = np.clip(dual, *self.loss.box(self.target))
        positive = self.weights @ np.maximum(dual, 0)
        negative = self.weights @ np.maximum(-dual, 0)
        if not self.centred or positive == negative:
            return dual
        return dual * np.where(
            (dual > 0) == (positive > negative), min(positive, negative) / max(positive, negative), 1
        )

    def dual_terms(self, source: Floats) -> tuple[float, Floats]:
        dual = self._balanced(source / self.root_weights)
        return float(self.weights @ (self.target * dual)), dual * self.root_weights / 2

    def dual_step(self, source: Floats, fitted: Floats, size: float) -> Floats:
        return self._balanced(source / self.root_weights + size * (self.target - fitted)) * self.root_weights
