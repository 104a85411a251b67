"""Least squares beside a factor of very many levels, at a cost that does not grow with their square.

Given the other coefficients, each level's effect is the (shrunken) mean of its rows' residuals. So a model with the
factor is a model without it on columns from which those means are taken out, and the problem falls into two small ones.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple, cast

import numpy as np
from scipy import sparse

from subsetopt.core.problem import Model, Problem, Refit
from subsetopt.core.squares import Squares
from subsetopt.numerics.arrays import Floats, Ints, Support, as_support
from subsetopt.numerics.columns import Columns

MANY_LEVELS = 300  # below this, a factor's own columns are quick enough
MOST_OTHERS = 1000  # columns beside it
MOST_CELLS = 1e8  # of those, which are held densely


class FactorCases(NamedTuple):
    """The models without one feature and those with it, as problems in which it has no columns."""

    feature: int
    without: Problem
    within: Problem  # its fits cannot be refined
    rank: int  # that the feature's columns have


@dataclass(frozen=True, kw_only=True)
class AbsorbedFactor(Squares):
    """A problem whose feature `factor` is a set of indicators, of which each row has at most one."""

    model: ClassVar[Model] = Model.ABSORBED_FACTOR

    factor: int
    codes: Ints  # each row's indicator, counted from 1; 0 is for the rows that have none

    @cached_property
    def _factor_columns(self) -> Ints:
        return self.columns_of([self.factor])

    @cached_property
    def _others(self) -> Ints:
        return np.flatnonzero(self.owner != self.factor)

    @cached_property
    def _lengths(self) -> Floats:
        return self.source.scaling.length[self.source.columns[self._factor_columns]]

    @cached_property
    def _totals(self) -> Floats:
        """The weight of each level's rows."""
        return np.bincount(self.codes, self.root_weights**2, len(self._factor_columns) + 1)

    @cached_property
    def _kept(self) -> Floats:
        """The share of each level's mean residual that is left after its effect is fitted. It is 0 without a ridge."""
        ridges = self.ridges[self._factor_columns] * self._lengths**2
        return np.append(1.0, ridges / np.maximum(self._totals[1:] + ridges, 1e-300))

    @cached_property
    def _block(self) -> Floats:
        """The other columns, then y, then the intercept's column."""
        return np.vstack([self.X.take(self._others), self.y, self.root_weights])

    @cached_property
    def _means(self) -> Floats:
        """The weighted mean of each row of the block within each level."""
        sums = [np.bincount(self.codes, row * self.root_weights, len(self._totals)) for row in self._block]
        return np.array(sums) / np.maximum(self._totals, 1e-300)

    @cached_property
    def _intercept_is_free(self) -> bool:
        """Whether there is an intercept, and it is not collinear with the indicators."""
        return self.centred and bool((self._totals * self._kept).any())

    def _case_problem(self, block: Floats, holds_factor: bool) -> Problem:
        """The problem on the other columns, in which the factor has no column and is either included or excluded."""
        others = self._others
        allowed = self.allowed.copy()
        allowed[self.factor] = holds_factor
        case = self.as_kind(
            Squares,
            X=Columns(block[:-1]),
            y=block[-1],
            owner=self.owner[others],
            norms=np.einsum("ij,ij->i", block[:-1], block[:-1]),
            scale=self.scale[others],
            resolution=self.resolution[np.append(others, -1)],
            allowed=allowed,
            source=self.source.restricted(others),
            include=as_support([*self.include, self.factor]) if holds_factor else self.include,
        )
        return case.compressed()

    @cached_property
    def factor_cases(self) -> FactorCases:
        spreads = self._block - self._means[:, self.codes] * self.root_weights
        block = np.hstack([spreads, self._means * np.sqrt(self._totals * self._kept)])
        if self._intercept_is_free:
            block[-1, : len(self.codes)] = 0.0
            direction = block[-1] / np.linalg.norm(block[-1])
            block -= np.outer(block @ direction, direction)
        without = self._case_problem(self._block[:-1], holds_factor=False)
        within = self._case_problem(block[:-1], holds_factor=True)
        return FactorCases(self.factor, without, within, int(self._independent.sum()))

    @cached_property
    def _independent(self) -> Floats:
        """Which indicators add to the span of the intercept and of those before them."""
        independent = (self._lengths > 0) & (self._totals[1:] > 0)
        if self.centred and not self._intercept_is_free:
            independent[np.flatnonzero(independent)[-1]] = False
        return independent

    def _effects(self, fit: Refit) -> Floats:
        """The indicators' coefficients that go with a fit of the `within` problem."""
        residuals = self._means[-2] - fit.coefficients @ self._means[fit.columns]
        left = self._totals * self._kept
        if self._intercept_is_free:
            residuals -= left @ residuals / left.sum()
        elif self.centred:
            residuals -= residuals[1:][~self._independent & (self._totals[1:] > 0)].sum()
        return (residuals * (1 - self._kept))[1:] * self._lengths * self._independent

    def refit(self, support: Support, columns: Ints | None = None) -> Refit:
        if columns is not None:
            return super().refit(support, columns)
        if self.factor not in support:
            fit = self.factor_cases.without.refit(support)
            return replace(fit, columns=self._others[fit.columns])
        fit = self.factor_cases.within.refit(support)
        return replace(
            fit,
            columns=np.append(self._factor_columns, self._others[fit.columns]),
            coefficients=np.append(self._effects(fit), fit.coefficients),
            independent=np.append(self._independent, fit.independent),
        )


def absorb_factor(problem: Problem) -> AbsorbedFactor | None:
    """Return this uncompressed problem with its widest feature absorbed.

    Returns None unless it is least squares and that feature is a factor of very many levels.
    """
    factor = int(problem.widths.argmax())
    source = problem.source
    columns = problem.columns_of([factor])
    others = problem.X.count - len(columns)
    if len(columns) < MANY_LEVELS or not problem.allowed[factor] or not problem.norms[columns].any():
        return None
    if source.reduction:
        return None
    if problem.model is not Model.SQUARES or others > MOST_OTHERS or others * problem.X.rows > MOST_CELLS:
        return None
    entries = sparse.coo_array(source.matrix[:, source.columns[columns]])
    entries.eliminate_zeros()
    if (entries.data != 1).any() or np.bincount(entries.row).max() > 1:
        return None
    codes = np.zeros(problem.X.rows, dtype=np.int64)
    codes[entries.row] = entries.col + 1
    return problem.as_kind(AbsorbedFactor, factor=factor, codes=codes)


def cases_of(problem: Problem) -> FactorCases:
    """Return the two cases of a problem whose model is an absorbed factor."""
    return cast(AbsorbedFactor, problem).factor_cases
