"""The problem under a smooth loss, whose refits are by Newton's method."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np

from subsetopt.core.clock import Clock
from subsetopt.core.newton.fit import LOWEST
from subsetopt.core.newton.losses import Evaluation
from subsetopt.core.newton.refit import fit_all, is_exact, precise_fit
from subsetopt.core.newton.state import INDEPENDENT, POINT, STATUS, Directions, Fitting
from subsetopt.core.problem import Model, Problem, Refit
from subsetopt.core.squares import Squares
from subsetopt.losses.smooth import DUAL
from subsetopt.losses.squared import Squared
from subsetopt.numerics.arrays import EPS, Floats, Ints, Support
from subsetopt.numerics.caching import Recent
from subsetopt.numerics.stacked import stacked_products
from subsetopt.numerics.tolerances import NEGLIGIBLE_VALUE, SETTLED_REFIT, VANISHED_RATE

MANY_CELLS = 200_000  # from which a refit takes tenths of a second or more
REMEMBERED = 8  # results of each kind, since heuristics, the search and the certificate ask for the same ones


@dataclass(frozen=True, kw_only=True)
class Smooth(Problem):
    """A problem whose value is the mean smooth loss of offset + intercept + X b, plus the ridge.

    Its dual points are made from fitted values.
    """

    model: ClassVar[Model] = Model.SMOOTH
    refit_passes: ClassVar[float] = 10.0

    offset: Floats  # for each cell
    rate: float = 1.0  # the unit of the response; see `Loss.normalised`
    _refits: Recent = field(default_factory=partial(Recent, REMEMBERED), init=False, repr=False)
    _baselines: Recent = field(default_factory=partial(Recent, REMEMBERED), init=False, repr=False)
    _divergences: Recent = field(default_factory=partial(Recent, REMEMBERED), init=False, repr=False)

    @property
    def unit(self) -> float:
        return self.rate

    def in_original_units(self) -> Smooth:
        """Return this problem with a unit of 1, so that its values are objectives."""
        if self.rate == 1:
            return self
        problem = replace(self, response=self.response._replace(weights=self.rate * self.response.weights), rate=1.0)
        vars(problem)["null"] = self.null
        return problem

    def with_parameter(self, parameter: float) -> Smooth:
        """Return this problem at another value of its loss's parameter. Fits start from the same intercepts."""
        problem = replace(self, response=self.response._replace(parameter=parameter))
        vars(problem).update(null=self.null, ones=self.ones, constants=self.constants, weights=self.weights)
        return problem

    @property
    def has_slow_refits(self) -> bool:
        return len(self.offset) >= MANY_CELLS

    def evaluate(self, fitted: Floats, least: float = 0.0) -> Evaluation:
        """The loss at these fitted values, to which the offset is added."""
        return Evaluation(self.loss, self.response, self.offset + fitted, least)

    def _best_constants(self, fitted: Floats) -> Floats:
        """Return the intercepts that minimise the loss when they are added to these fitted values."""
        if not self.intercepts:
            return np.empty(0)
        directions = Directions.of(self.ones, np.empty((1, 0)), self.contrasts)
        guess = np.full(len(self.constants), self.loss.level(self.response, self.offset + fitted))
        return guess + fit_all(self, directions, self.offset + fitted + guess @ self.constants, Clock()).vectors[POINT]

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
        """Return this problem with the null model's normalised residual as y."""
        residual = self.at_null.dual / self.root_weights
        problem = replace(self, y=residual / (np.linalg.norm(residual) or 1.0))
        vars(problem).update(null=self.null, at_null=self.at_null)  # these cached properties do not depend on y
        return problem

    @cached_property
    def squares(self) -> Problem:
        return self.as_kind(Squares, loss=Squared(), ridge=self.ridge / (self.unit * self.stiffness))

    def fitted(self, columns: Ints, coefficients: Floats, intercept: Any = 0.0) -> Floats:
        """Return the linear predictor, without the offset."""
        level = np.resize(intercept, len(self.constants)) @ self.constants
        return np.asarray(level + self.X.combine(columns, coefficients) / self.root_weights)

    def as_intercept(self, constants: Floats) -> Any:
        return constants if len(constants) > 1 else float(constants.sum())

    def loss_at(self, columns: Ints, coefficients: Floats, intercept: Any = 0.0) -> float:
        return self.evaluate(self.fitted(columns, coefficients, intercept)).value

    def refit(self, support: Support, columns: Ints | None = None) -> Refit:
        if columns is None:
            return self.refit_until(support, Clock())
        return self._solve(support, columns, Clock())

    def refit_until(self, support: Support, clock: Clock) -> Refit:
        support = tuple(support)
        known: Refit | None = self._refits.find(support)
        if known is not None and (known.converged or clock.overdue):
            return known
        return self._refits.keep(support, self._solve(support, self.columns_of(support), clock))

    def refit_near(self, fit: Refit, clock: Clock) -> Refit:
        start = np.append(np.resize(fit.intercept, self.intercepts) - self.null, fit.coefficients)
        return self._quick_refit(fit.support, fit.columns, clock, start) or self.refit_until(fit.support, clock)

    def _solve(self, support: Support, columns: Ints, clock: Clock) -> Refit:
        return self._quick_refit(support, columns, clock) or self._precise_refit(support, columns, clock)

    def _stopped_refit(self, support: Support, columns: Ints, fitting: Fitting) -> Refit:
        """The point that a stopped fit has reached, with the value that it attains on the data."""
        point = fitting.vectors[POINT]
        coefficients = point[self.intercepts :]
        intercept = self.as_intercept(self.null + point[: self.intercepts])
        now = self.evaluate(self.fitted(columns, coefficients, intercept))
        value = float(now.value + self.ridges[columns] @ coefficients**2)
        lower_bound = min(float(fitting.progress["lower_bound"]), value)
        independent = self.squares.refit(support, columns).independent
        dual = now.dual / self.weights
        return Refit(support, columns, coefficients, value, independent, intercept, dual, lower_bound, converged=False)

    def _quick_refit(self, support: Support, columns: Ints, clock: Clock, start: Floats | float = 0.0) -> Refit | None:
        """Refit by Newton's method on the standardised columns.

        Returns None if they are not clearly independent, or if rounding keeps the lower bound from meeting the value.
        """
        first = self.intercepts
        unpenalised = np.zeros(len(self.ones))
        roots = np.append(unpenalised, np.sqrt(self.ridges[columns[:: self.outputs]]))
        bound_error = np.append(unpenalised, self.resolution[columns[:: self.outputs]] / 64)
        directions = Directions.of(
            self.unweighted(columns), np.diag(roots)[:, roots > 0], self.contrasts, bound_error=bound_error
        )
        fitting = fit_all(self, directions, self.offset + self.null @ self.constants, clock, start=start)
        if fitting.progress["stopped"]:
            return self._stopped_refit(support, columns, fitting)
        value = fitting.progress["value"]
        lower_bound = fitting.progress["lower_bound"]
        point = fitting.vectors[POINT]
        if (
            not lower_bound >= value * (1 - SETTLED_REFIT) > NEGLIGIBLE_VALUE
            or (fitting.vectors[STATUS] != INDEPENDENT).any()
        ):
            return None
        independent = np.ones(len(columns), dtype=bool)
        intercept = self.as_intercept(self.null + point[:first])
        dual = fitting.work[DUAL, : len(self.offset)] / self.weights
        return Refit(support, columns, point[first:], float(value), independent, intercept, dual, float(lower_bound))

    def _precise_refit(self, support: Support, columns: Ints, clock: Clock) -> Refit:
        outputs = self.outputs
        independent = np.repeat(self.squares.refit(support, columns).independent[::outputs], outputs)
        used = columns[independent][::outputs]
        stored = self.source.take(used // outputs, self.ridges[used], self.centred)
        best, lower_bound, stopped = precise_fit(self, stored, clock)
        standard = [self.source.to_standard(used // outputs, point, self.centred) for point in best.point.T]
        coefficients = np.zeros(len(columns))
        coefficients[independent] = np.transpose([slopes for slopes, _ in standard]).ravel()
        intercept = self.as_intercept(np.array([level for _, level in standard])[: self.intercepts])
        value = 0.0 if is_exact(self, stored, best) else best.value
        dual = best.loss.dual / self.weights
        lower_bound = min(lower_bound, value)
        return Refit(
            support, columns, coefficients, value, independent, intercept, dual, lower_bound, converged=not stopped
        )

    def baseline(self, columns: Ints, coefficients: Floats) -> Any:
        if self.loss.has_intercept:
            return None
        key = (columns.tobytes(), coefficients.tobytes())
        return self._baselines.get(key, partial(self._baseline, columns, coefficients))

    def _baseline(self, columns: Ints, coefficients: Floats) -> Any:
        now = self.evaluate(self.fitted(columns, coefficients))
        return now.loss.baseline(self.response, now.work, now.fitted, self.source.target)

    def overdispersion(self, columns: Ints, coefficients: Floats, intercept: Any, rank: int) -> tuple[float, float]:
        freedom = (self.sample_size or 0.0) - rank - self.intercepts
        if not self.loss.fixes_variance or freedom < 1:
            return super().overdispersion(columns, coefficients, intercept, rank)
        now = self.evaluate(self.fitted(columns, coefficients, intercept))
        counted = now.mass > 0
        pearson = (now.dual[counted] ** 2 / now.mass[counted]).sum() * self.unit * self.observations
        return float(pearson / freedom), freedom

    def residual(self, fit: Refit) -> Floats:
        assert fit.dual is not None
        return fit.dual * self.root_weights

    def dual_source(self, fit: Refit) -> Floats:
        return self.fitted(fit.columns, fit.coefficients, fit.intercept)

    def dual_terms(self, source: Floats) -> tuple[float, Floats]:
        """Return the dual terms from the gradient at these fitted values, with the intercepts optimised."""
        source = source + self._best_constants(source) @ self.constants
        now = self.evaluate(source)
        hessian = stacked_products(now.curve, self.ones, self.ones, self.contrasts)
        change = np.linalg.lstsq(hessian, self.constants @ now.dual)[0] @ self.constants
        spent, lowest = now.divergence(change)
        if not lowest > LOWEST:
            return 0.0, np.zeros(len(source))
        dual = now.dual - now.curve(change[None])[0]
        rounding = 32 * EPS * (now.value + np.abs(dual) @ (1 + np.abs(source) + np.abs(self.offset)))
        return float(now.value + dual @ source - spent - rounding), dual / self.root_weights / 2

    def dual_step(self, source: Floats, fitted: Floats, size: float) -> Floats:
        return source + size / (size + self.stiffness) * (fitted - source)

    def diverges(self, fit: Refit) -> bool:
        key = (fit.columns.tobytes(), fit.coefficients.tobytes())
        return fit.converged and self._divergences.get(key, partial(self._diverges, fit))

    def _diverges(self, fit: Refit) -> bool:
        """Detect separation: without the negligible rates, the Hessian has lower rank than at the null model."""
        assert fit.dual is not None
        if self.ridge > 0 or (self.loss.has_intercept and not (np.abs(fit.dual) < VANISHED_RATE).any()):
            return False
        if fit.value == 0:
            return self.loss.has_extreme_rows(self.response)
        fitted = self.dual_source(fit)
        rows = self.unweighted(fit.columns[fit.independent])
        whole = self.evaluate(fitted)
        rest = self.evaluate(fitted, VANISHED_RATE)
        if np.array_equal(whole.mass, rest.mass):
            return False
        root_weights = self.root_weights[: rows.shape[1]]
        basis = np.linalg.qr((rows * root_weights).T)[0].T / root_weights
        hessians = [
            stacked_products(evaluation.curve, basis, basis, self.contrasts) for evaluation in (self.at_null, rest)
        ]
        curvatures = [np.linalg.eigvalsh(hessian) / self.stiffness for hessian in hessians]
        return bool((curvatures[1] < 1e-13).sum() > (curvatures[0] < 1e-13).sum())
