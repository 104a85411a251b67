"""Least squares whose subsets are judged by their leave-one-out errors."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.linalg import qr, solve_triangular

from subsetopt.core.problem import Model, Problem, Refit
from subsetopt.core.size_penalty import BARRED
from subsetopt.core.squares import Squares
from subsetopt.numerics.arrays import EPS, Floats, Ints, Support
from subsetopt.numerics.tolerances import ARITHMETIC, WHOLE_LEVERAGE


class Smoother(NamedTuple):
    """A least-squares fit, row by row."""

    basis: Floats  # orthonormal columns that span the model's and the intercept's
    residual: Floats
    spare: Floats  # 1 less each row's leverage
    error: float  # bounds how far rounding has turned the span


def smoother(problem: Problem, fit: Refit) -> Smoother:
    used = fit.columns[fit.independent]
    block = np.vstack([problem.root_weights[None][: problem.intercepts], problem.X.take(used)])
    basis, upper = qr(block.T, mode="economic", check_finite=False)
    reach = np.linalg.norm(solve_triangular(upper, np.eye(len(upper))), axis=1) if len(upper) else np.empty(0)
    error = ARITHMETIC * problem.resolution[used] @ reach[problem.intercepts :] + 4 * EPS
    return Smoother(
        basis, problem.y - basis @ (problem.y @ basis), 1 - np.einsum("ij,ij->i", basis, basis), float(error)
    )


@dataclass(frozen=True, kw_only=True)
class LeaveOneOut(Squares):
    """A problem whose value is PRESS, over the total sum of squares. Another feature may raise it.

    It is undefined, and counts as barred, if a row has a leverage of 1.
    """

    model: ClassVar[Model] = Model.LEAVE_ONE_OUT

    @cached_property
    def squares(self) -> Problem:
        return self.as_kind(Squares)

    def refit(self, support: Support, columns: Ints | None = None) -> Refit:
        fit = self.squares.refit(support, columns)
        _, residual, spare, error = smoother(self, fit)
        if spare.min() <= WHOLE_LEVERAGE:
            return replace(fit, value=BARRED, lower_bound=BARRED)
        if fit.value == 0:
            return fit
        # Turning the span by an angle moves the root of a row's spare by no more.
        least = np.linalg.norm(residual / (np.sqrt(spare) + error) ** 2)
        moved = (np.sqrt(fit.value) - np.sqrt(fit.lower_bound) + 4 * EPS) / spare.min()
        value = float(((residual / spare) ** 2).sum())
        return replace(fit, value=value, lower_bound=min(max(least - moved, 0.0) ** 2, value))

    def refined(self, fit: Refit, cutoff: float = np.inf) -> Refit:
        return fit

    def compressed(self, clock: object = None) -> Problem:
        return self
