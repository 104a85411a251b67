"""One fitted model in a problem's own scale, before a `Design` gives it names and units."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from subsetopt.core.certificate import Certificate
from subsetopt.core.problem import Problem, Refit
from subsetopt.numerics.arrays import Floats, Ints, Support

PLAIN_OVERDISPERSION = 1.5


@dataclass(frozen=True, kw_only=True)
class Variation:
    """The random part of a model of clustered rows. Sums of squares are fractions of the problem's unit."""

    ratios: Floats  # of the variances of the intercept and of any slopes to the residual variance
    slopes: Ints  # the design columns that have those
    effects: Floats  # by cluster, for standardised columns and y
    noise: float  # the residual variance
    squares: float  # of what the coefficients and the effects leave of y
    log_likelihood: float
    parameters: float  # effective coefficients and the slopes' variances, as criteria count them


@dataclass(frozen=True)
class Solution:
    setting: dict[str, Any]  # the parameters that differ along a path, such as k or alpha
    support: Support
    columns: Ints
    coefficients: Floats
    intercept: Any
    loss: float  # without the ridge or any penalty, as a fraction of the problem's unit
    parameters: int  # fitted coefficients, the intercept aside
    ridge: float = 0.0  # in the problem's scale; it shrinks the effective number of parameters
    objective: float | None = None  # of a penalised method, in the user's units
    certificate: Certificate | None = None
    runners_up: tuple[Solution, ...] = ()
    averaged: Solution | None = None  # over a list of rivals
    diverges: bool = False  # see `Problem.diverges`
    baseline: Any = None  # see `Problem.baseline`
    variation: Variation | None = None  # with clusters; the loss is then the one that orders models by likelihood
    position: float | None = None  # of the nuisance parameter, if the model has its own
    dispersion: float | None = None  # if that is the nuisance parameter
    attributes: dict[str, Any] = field(default_factory=dict)  # more fitted attributes, by name

    @property
    def squares(self) -> float:
        """Under least squares, the RSS as a fraction of the total."""
        return self.loss if self.variation is None else self.variation.squares

    def with_penalty(self, problem: Problem, penalty: float) -> Solution:
        """Return it with its objective, which is the mean loss plus this, in the user's units."""
        return replace(self, objective=float(self.loss * problem.unit + penalty))

    def with_overdispersion(self, problem: Problem) -> Solution:
        """Return it with Pearson's ratio, and a note if that is too high for chance, where the loss has one."""
        ratio, freedom = problem.overdispersion(self.columns, self.coefficients, self.intercept, self.parameters)
        if np.isnan(ratio):
            return self
        attributes: dict[str, Any] = {"overdispersion_": ratio}
        if ratio > max(PLAIN_OVERDISPERSION, 1 + 4 * np.sqrt(2 / freedom)):
            attributes["overdispersed_"] = True
        return replace(self, attributes=self.attributes | attributes)

    def sizes(self, problem: Problem) -> Floats:
        """Return s * b for each design column, as a norm over any outputs. It is 0 for the included features."""
        sizes = np.zeros(problem.X.count)
        sizes[self.columns] = self.coefficients
        sizes *= problem.scale * problem.candidates[problem.owner] * problem.length
        return sizes if problem.outputs == 1 else np.linalg.norm(sizes.reshape(-1, problem.outputs), axis=1)

    def with_elastic_net(self, problem: Problem, alpha: float, ridge: float) -> Solution:
        sizes = self.sizes(problem)
        return self.with_penalty(problem, alpha * np.abs(sizes).sum() + ridge * (sizes @ sizes) / 2)

    @staticmethod
    def of_refit(problem: Problem, fit: Refit, setting: dict[str, Any], **rest: Any) -> Solution:
        loss = problem.loss_at(fit.columns, fit.coefficients, fit.intercept) if problem.ridge else fit.value
        rest |= {"baseline": problem.baseline(fit.columns, fit.coefficients), "diverges": problem.diverges(fit)}
        solution = Solution(
            setting, fit.support, fit.columns, fit.coefficients, fit.intercept, loss, fit.rank, problem.ridge, **rest
        )
        return problem.completed(solution.with_overdispersion(problem), fit)  # type: ignore[no-any-return]

    @staticmethod
    def of_coefficients(
        problem: Problem, columns: Ints, values: Floats, setting: dict[str, Any], intercept: Any = 0.0, **rest: Any
    ) -> Solution:
        """Build a solution whose support is the features with a nonzero coefficient, and the included ones."""
        nonzero = np.flatnonzero(values.reshape(-1, problem.outputs).any(axis=1).repeat(problem.outputs))
        columns, values = columns[nonzero], values[nonzero]
        support = tuple(sorted({*problem.owner[columns].tolist(), *problem.include}))
        loss = problem.loss_at(columns, values, intercept)
        rest["baseline"] = problem.baseline(columns, values)
        return Solution(setting, support, columns, values, intercept, loss, len(columns), **rest).with_overdispersion(
            problem
        )
