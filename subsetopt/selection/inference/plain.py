"""The fit of given columns with no penalty, on a basis in which nothing is dependent."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from subsetopt.data.design import prepare
from subsetopt.data.weights import repeat_counts
from subsetopt.losses.base import Loss
from subsetopt.numerics.arrays import EPS, Bools, Floats, Ints
from subsetopt.numerics.tolerances import INFERENCE_RANK

INVOLVED = 1e-5  # a coefficient with a larger share in a direction that the rows leave free is not determined


class OrthonormalDesign(NamedTuple):
    """Uncorrelated columns that span a model's. With an intercept, the first is all ones."""

    columns: Floats
    back: Floats  # turns their coefficients into the intercept, if there is one, and the original columns'
    determined: Bools  # for each of those


def _centred(matrix: Floats, shares: Floats, strata: Ints) -> Floats:
    matrix = matrix.copy()
    for stratum in np.unique(strata):
        members = strata == stratum
        for _ in range(2):  # the second pass takes out the rounding of the first
            matrix[members] -= np.average(matrix[members], axis=0, weights=shares[members])
    return matrix


def basis_of(matrix: Floats, shares: Floats, intercept: bool, strata: Ints | None) -> OrthonormalDesign:
    """Orthonormalise columns with weights `shares`, which sum to 1. With no intercept, centre within any `strata`."""
    levels = np.zeros(len(matrix), dtype=np.int64) if intercept else strata
    centred = matrix if levels is None else _centred(matrix, shares, levels)
    lengths = np.sqrt(shares @ centred**2)
    varies = lengths > 4 * EPS * np.abs(matrix).max(axis=0)
    lengths = np.where(varies, lengths, 1.0)
    standard = centred / lengths * varies
    _, sizes, directions = np.linalg.svd(standard * np.sqrt(shares)[:, None], full_matrices=False)
    sizes, directions = sizes[sizes > INFERENCE_RANK], directions[sizes > INFERENCE_RANK]
    mix = directions.T / sizes
    free = np.eye(len(lengths)) - directions.T @ directions
    columns = standard @ mix
    back = mix / lengths[:, None]
    determined = np.linalg.norm(free, axis=1) < INVOLVED
    if not intercept:
        return OrthonormalDesign(columns, back, determined)
    means = shares @ matrix
    origin = means / lengths  # the intercept is the fit this far from the centre, against each standardised column
    has_level = np.linalg.norm(origin @ free) <= INVOLVED * np.abs(origin[~determined]).max(initial=1.0)
    back = np.block([[np.ones((1, 1)), -(means @ back)[None]], [np.zeros((len(back), 1)), back]])
    return OrthonormalDesign(np.column_stack([np.ones(len(matrix)), columns]), back, np.append(has_level, determined))


class Fit(NamedTuple):
    coefficients: Floats  # of the basis: a row for each target, or for each class after the first, against the first
    diverges: bool


@dataclass(frozen=True, kw_only=True)
class Plain:
    """An unpenalised regression on given columns, over rows that all have positive weight."""

    loss: Loss
    matrix: Floats
    target: Floats  # as the loss codes it
    weights: Floats  # they sum to n
    counted: bool  # whether they repeat rows
    offset: Floats
    strata: Ints
    groups: Ints | None
    intercept: bool

    @property
    def observations(self) -> float:
        return float(self.weights.sum())

    @property
    def weighting(self) -> str:
        return "counts" if self.counted else "relative"

    @property
    def counts(self) -> Ints | None:
        return repeat_counts(self.weights, self.weighting)

    @cached_property
    def basis(self) -> OrthonormalDesign:
        strata = None if self.loss.has_intercept else self.strata
        return basis_of(self.matrix, self.weights / self.observations, self.intercept, strata)

    @property
    def spare(self) -> float:
        """The residual degrees of freedom."""
        return self.observations - self.basis.columns.shape[1]

    def fit(self, weights: Floats | None = None) -> Fit:
        slopes = self.basis.columns[:, int(self.intercept) :]
        design, problem = prepare(
            np.column_stack([slopes, np.zeros(len(slopes))]),  # a table needs a column, even for the empty model
            self.target,
            self.weights if weights is None else weights,
            fit_intercept=self.intercept,
            loss=self.loss,
            weighting=self.weighting,
            offset=self.offset,
            strata=self.strata if self.loss.survival else None,
        )
        refit = problem.refined(problem.refit(tuple(range(slopes.shape[1]))))
        found, level = design.unscale(refit.columns, refit.coefficients, refit.intercept)
        coefficients = np.atleast_2d(found)[:, :-1]
        if self.intercept:
            coefficients = np.column_stack([np.atleast_1d(level), coefficients])
        if self.loss.classifies and len(coefficients) > 1:
            coefficients = coefficients[1:] - coefficients[0]
        return Fit(coefficients, problem.diverges(refit))

    def linear(self, fit: Fit) -> Floats:
        """Return the linear predictors, offset included, with a column for each row of the coefficients."""
        return self.basis.columns @ fit.coefficients.T + self.offset[:, None]

    def with_estimates(self) -> Plain:
        """Return a copy whose loss has its unspecified parameters, such as a dispersion, estimated from this fit."""
        if not self.loss.needs_estimates:
            return self

        def fitted(loss: Loss) -> Floats:
            return self.linear(replace(self, loss=loss).fit())[:, 0]

        estimates = self.loss.estimates(self.target, self.weights / self.observations, fitted)
        return replace(self, loss=replace(self.loss, **estimates))
