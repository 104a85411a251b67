"""A problem whose loss is not least squares."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
from scipy.optimize import linprog

from subsetopt.core.clock import Clock
from subsetopt.core.loss_refit import LossRefit
from subsetopt.core.losses import Loss
from subsetopt.core.problem import Problem, Refit
from subsetopt.numerics.arrays import Floats, Ints, Support


@dataclass(frozen=True, kw_only=True)
class LossProblem(Problem):
    """Minimise the weighted mean of loss(target, intercept + X b) + ridge * |scale * b|^2.

    The inherited `y` is the target as least squares would see it, which heuristics may use.
    """

    loss: Loss
    target: Floats

    @cached_property
    def weights(self) -> Floats:
        return self.root_weights**2

    @cached_property
    def squares(self) -> Problem:
        """Least squares on the same columns, with the ridge that a curvature of 1/4 would give."""
        shared = {field.name: getattr(self, field.name) for field in fields(Problem)}
        return replace(Problem(**shared), ridge=8 * self.ridge)

    def unweighted(self, columns: Ints) -> Floats:
        """These columns without the row weights, after a column of ones if there is an intercept."""
        return np.vstack([np.ones((int(self.centred), self.X.rows)), self.X.take(columns) / self.root_weights])

    def fitted(self, columns: Ints, coefficients: Floats, intercept: float = 0.0) -> Floats:
        return intercept + self.X.combine(columns, coefficients) / self.root_weights

    def loss_at(self, columns: Ints, coefficients: Floats, intercept: float = 0.0) -> float:
        return float(self.weights @ self.loss.values(self.target, self.fitted(columns, coefficients, intercept)))

    def refit(self, support: Support, columns: Ints | None = None) -> Refit:
        """Fit the independent columns, from the stored numbers."""
        plain = self.squares.refit(support, columns)
        used, coefficients = plain.columns[plain.independent], np.zeros(len(plain.columns))
        stored = self.source.take(used, self.ridges[used], self.centred)
        fit = LossRefit(self.loss, self.source, stored, self.weights).solve()
        coefficients[plain.independent], intercept = self.source.to_standard(used, fit.point, self.centred)
        return Refit(support, plain.columns, coefficients, fit.value, plain.independent, intercept, fit.dual, fit.floor)

    def refined(self, fit: Refit) -> Refit:
        return fit

    def residual(self, fit: Refit) -> Floats:
        """The vector whose correlation with a column is the loss's negative gradient."""
        assert fit.dual is not None
        return fit.dual * self.root_weights

    def compressed(self, clock: Clock | None = None) -> Problem:
        return self

    def balanced(self, dual: Floats) -> Floats:
        """A point of the box near `dual` whose weighted sum is zero, as the free intercept demands."""
        dual = np.clip(dual, *self.loss.box(self.target))
        positive, negative = self.weights @ np.maximum(dual, 0), self.weights @ np.maximum(-dual, 0)
        if not self.centred or positive == negative:
            return dual
        return dual * np.where(
            (dual > 0) == (positive > negative), min(positive, negative) / max(positive, negative), 1
        )

    def dual_terms(self, residual: Floats) -> tuple[float, Floats]:
        dual = self.balanced(residual / self.root_weights)
        return float(self.weights @ self.loss.gains(self.target, dual)), dual * self.root_weights / 2

    def separates(self, columns: Ints) -> bool:
        """Is there a direction in these columns that puts no row on the wrong side, and some on the right?"""
        margins = (self.unweighted(columns) * self.target).T
        if not margins.size:
            return False
        result = linprog(-margins.mean(axis=0), -margins, np.zeros(len(margins)), bounds=(-1, 1))
        reached = margins @ result.x if result.success else np.zeros(1)
        return bool(reached.max() > 1e-7 and reached.min() > -1e-9 * reached.max())
