"""The problem under a smooth loss, whose refits are by Newton's method."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from subsetopt.core.newton.fit import LOWEST
from subsetopt.core.newton.losses import Evaluation
from subsetopt.core.newton.refit import NEGLIGIBLE, SETTLED, fit_all, is_exact, precise_fit
from subsetopt.core.newton.state import INDEPENDENT, POINT, STATUS, Directions
from subsetopt.core.problem import Problem, Refit
from subsetopt.core.squares import Squares
from subsetopt.losses.smooth import DUAL
from subsetopt.losses.squared import Squared
from subsetopt.numerics.arrays import EPS, Floats, Ints, Support

FAR_OUT = 1e-7  # a rate below this may be running off to zero


@dataclass(frozen=True, kw_only=True)
class Smooth(Problem):
    """The value is the mean loss of offset + intercept + X b, plus the ridge. Fitted values give a dual point."""

    offset: Floats  # for each cell
    rate: float = 1.0  # the unit of the response; see `Loss.normalised`

    @property
    def unit(self) -> float:
        return self.rate

    def in_original_units(self) -> Smooth:
        """The same problem with a unit of 1, so that its values are objectives."""
        if self.rate == 1:
            return self
        problem = replace(self, response=self.response._replace(weights=self.rate * self.response.weights), rate=1.0)
        vars(problem)["null"] = self.null
        return problem

    def evaluate(self, fitted: Floats, least: float = 0.0) -> Evaluation:
        """The loss at these fitted values, to which the offset is added."""
        return Evaluation(self.loss, self.response, self.offset + fitted, least)

    def _best_constants(self, fitted: Floats) -> Floats:
        """The intercepts to add to these fitted values."""
        directions = Directions.of(self.constants, np.empty((len(self.constants), 0)))
        guess = np.full(len(self.constants), self.loss.level(self.response, self.offset + fitted))
        return guess + fit_all(self, directions, self.offset + fitted + guess @ self.constants).vectors[POINT]

    @cached_property
    def null(self) -> Floats:
        """The intercepts of the empty model."""
        return self._best_constants(np.zeros(len(self.offset)))

    @cached_property
    def at_null(self) -> Evaluation:
        return self.evaluate(self.null @ self.constants)

    @cached_property
    def stiffness(self) -> float:
        return max(float(self.at_null.mass.sum()) / len(self.contrasts), 1e-100)

    def with_working_target(self) -> Smooth:
        """With the empty model's residual as y."""
        residual = self.at_null.dual / self.root_weights
        return replace(self, y=residual / (np.linalg.norm(residual) or 1.0))

    @cached_property
    def squares(self) -> Problem:
        return self.as_kind(Squares, loss=Squared(), ridge=self.ridge / (self.unit * self.stiffness))

    def fitted(self, columns: Ints, coefficients: Floats, intercept: Any = 0.0) -> Floats:
        """Without the offset."""
        level = np.resize(intercept, len(self.constants)) @ self.constants
        return np.asarray(level + self.X.combine(columns, coefficients) / self.root_weights)

    def as_intercept(self, constants: Floats) -> Any:
        return constants if len(constants) > 1 else float(constants.sum())

    def loss_at(self, columns: Ints, coefficients: Floats, intercept: Any = 0.0) -> float:
        return self.evaluate(self.fitted(columns, coefficients, intercept)).value

    def refit(self, support: Support, columns: Ints | None = None) -> Refit:
        columns = self.columns_of(support) if columns is None else columns
        return self._quick_refit(support, columns) or self._precise_refit(support, columns)

    def _quick_refit(self, support: Support, columns: Ints) -> Refit | None:
        """On the standardised columns. None unless all are clearly independent and rounding is of no account."""
        first, rows = len(self.constants), self.unweighted(columns)
        roots = np.append(np.zeros(first), np.sqrt(self.ridges[columns]))
        doubt = np.append(np.zeros(first), self.resolution[columns] / 64)
        directions = Directions.of(rows, np.diag(roots)[:, roots > 0], doubt=doubt)
        fitting = fit_all(self, directions, self.offset + self.null @ self.constants)
        value, floor, point = fitting.progress["value"], fitting.progress["floor"], fitting.vectors[POINT]
        if not floor >= value * (1 - SETTLED) > NEGLIGIBLE or (fitting.vectors[STATUS] != INDEPENDENT).any():
            return None
        independent, intercept = np.ones(len(columns), dtype=bool), self.as_intercept(self.null + point[:first])
        dual = fitting.work[DUAL, : len(self.offset)] / self.weights
        return Refit(support, columns, point[first:], float(value), independent, intercept, dual, float(floor))

    def _precise_refit(self, support: Support, columns: Ints) -> Refit:
        outputs = self.outputs
        independent = np.repeat(self.squares.refit(support, columns).independent[::outputs], outputs)
        used = columns[independent][::outputs]
        best, floor = precise_fit(self, self.source.take(used // outputs, self.ridges[used], self.centred))
        standard = [self.source.to_standard(used // outputs, own, self.centred) for own in best.point.T]
        coefficients = np.zeros(len(columns))
        coefficients[independent] = np.transpose([slopes for slopes, _ in standard]).ravel()
        intercept = self.as_intercept(np.array([level for _, level in standard])[: self.intercepts])
        value = 0.0 if is_exact(self, best) else best.value
        dual = best.loss.dual / self.weights
        return Refit(support, columns, coefficients, value, independent, intercept, dual, min(floor, value))

    def baseline(self, columns: Ints, coefficients: Floats) -> Any:
        if not self.loss.survival:
            return None
        now = self.evaluate(self.fitted(columns, coefficients))
        return now.loss.baseline(self.response, now.work, now.fitted, self.source.target[:, 0])

    def residual(self, fit: Refit) -> Floats:
        assert fit.dual is not None
        return fit.dual * self.root_weights

    def dual_source(self, fit: Refit) -> Floats:
        return self.fitted(fit.columns, fit.coefficients, fit.intercept)

    def dual_terms(self, source: Floats) -> tuple[float, Floats]:
        """From the gradient at these fitted values, with the intercepts at their best."""
        source = source + self._best_constants(source) @ self.constants
        now = self.evaluate(source)
        curved = now.curve(self.constants)
        step = np.linalg.lstsq(curved @ self.constants.T, self.constants @ now.dual)[0]
        spent, lowest = now.divergence(step @ self.constants)
        if not lowest > LOWEST:
            return 0.0, np.zeros(len(source))
        dual = now.dual - step @ curved
        rounding = 32 * EPS * (now.value + np.abs(dual) @ (1 + np.abs(source) + np.abs(self.offset)))
        return float(now.value + dual @ source - spent - rounding), dual / self.root_weights / 2

    def dual_step(self, source: Floats, fitted: Floats, size: float) -> Floats:
        return source + size / (size + self.stiffness) * (fitted - source)

    def diverges(self, fit: Refit) -> bool:
        """It does if, once its tiny rates are left out, the rest no longer pin down every direction."""
        assert fit.dual is not None
        if self.ridge > 0 or not (self.loss.survival or (np.abs(fit.dual) < FAR_OUT).any()):
            return False
        if fit.value == 0:
            return self.loss.classifies or self.loss.survival or not self.response.y.all()
        fitted, rows = self.dual_source(fit), self.unweighted(fit.columns[fit.independent])
        whole, rest = self.evaluate(fitted), self.evaluate(fitted, FAR_OUT)
        if np.array_equal(whole.mass, rest.mass):
            return False
        basis = np.linalg.qr((rows * self.root_weights).T)[0].T / self.root_weights
        curvatures = [np.linalg.eigvalsh(own.curve(basis) @ basis.T) / self.stiffness for own in (self.at_null, rest)]
        return bool((curvatures[1] < 1e-13).sum() > (curvatures[0] < 1e-13).sum())
