"""The problem under any other loss, whose refits go through every row."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import linprog

from subsetopt.core.loss_refit import LossRefit
from subsetopt.core.problem import Problem, Refit
from subsetopt.core.squares import Squares
from subsetopt.losses.squared import Squared
from subsetopt.numerics.arrays import Floats, Ints, Support

FAR_OUT = 1e-5  # a dual this near an end at zero belongs to a row that may be running off to infinity


@dataclass(frozen=True, kw_only=True)
class Rowwise(Problem):
    """The value is the weighted mean of loss(target, intercept + X b), plus the ridge."""

    @property
    def unit(self) -> float:
        return self.length

    @cached_property
    def squares(self) -> Problem:
        stiffness = self.loss.stiffness(self.target, self.weights)
        return self.as_kind(Squares, loss=Squared(), ridge=self.ridge * self.length / stiffness)

    def loss_at(self, columns: Ints, coefficients: Floats, intercept: float = 0.0) -> float:
        fitted = intercept + self.X.combine(columns, coefficients) / self.root_weights
        return float(self.weights @ self.loss.values(self.target, fitted))

    def refit(self, support: Support, columns: Ints | None = None) -> Refit:
        """Fit the independent columns, from the stored numbers."""
        plain = self.squares.refit(support, columns)
        used, coefficients = plain.columns[plain.independent], np.zeros(len(plain.columns))
        stored = self.source.take(used, self.ridges[used], self.centred)
        fit = LossRefit(self.loss, self.source, stored, self.weights).solve()
        coefficients[plain.independent], intercept = self.source.to_standard(used, fit.point, self.centred)
        return Refit(support, plain.columns, coefficients, fit.value, plain.independent, intercept, fit.dual, fit.floor)

    def residual(self, fit: Refit) -> Floats:
        assert fit.dual is not None
        return fit.dual * self.root_weights

    def _balanced(self, dual: Floats) -> Floats:
        """A point of the box near `dual` whose weighted sum is zero, as the free intercept demands."""
        dual = np.clip(dual, *self.loss.box(self.target))
        positive, negative = self.weights @ np.maximum(dual, 0), self.weights @ np.maximum(-dual, 0)
        if not self.centred or positive == negative:
            return dual
        return dual * np.where(
            (dual > 0) == (positive > negative), min(positive, negative) / max(positive, negative), 1
        )

    def dual_terms(self, residual: Floats) -> tuple[float, Floats]:
        dual = self._balanced(residual / self.root_weights)
        return float(self.weights @ self.loss.gains(self.target, dual)), dual * self.root_weights / 2

    def diverges(self, fit: Refit) -> bool:
        """It can if some direction moves no row towards a higher loss, and some towards a lower."""
        sides = self.loss.sides(self.target)
        assert fit.dual is not None
        if not (np.abs(fit.dual[sides != 0]) < FAR_OUT).any() or not len(fit.columns) + self.centred:
            return False
        moves = self.unweighted(fit.columns).T
        margins, fixed = (moves * sides[:, None])[sides != 0], moves[sides == 0]
        zeros = np.zeros(len(moves))
        result = linprog(-margins.mean(axis=0), -margins, zeros[: len(margins)], fixed, zeros[: len(fixed)], (-1, 1))
        if not result.success:
            return False
        reached, strays = margins @ result.x, np.abs(fixed @ result.x).max(initial=0)
        return bool(reached.max() > 1e-7 and max(-reached.min(), strays) < 1e-9 * reached.max())
