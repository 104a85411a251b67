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
from subsetopt.numerics.tolerances import ARITHMETIC, IN_SPAN

HIGH_LEVERAGE = 0.99  # beyond which 1 - h would lose digits, and is taken from the row's distance to the span


class Smoother(NamedTuple):
    """A least-squares fit, row by row."""

    basis: Floats  # orthonormal columns that span the model's and the intercept's
    residual: Floats
    complement: Floats  # 1 less each row's leverage, which is the squared distance of its indicator from the span
    error: float  # bounds how far rounding has turned the span, and so moved each such distance

    @property
    def spans_a_row(self) -> bool:
        """Whether some row has a leverage of 1, as far as double precision can tell."""
        return bool(np.sqrt(self.complement.min()) <= min(4 * self.error, IN_SPAN))


def smoother(problem: Problem, fit: Refit) -> Smoother:
    used = fit.columns[fit.independent]
    block = np.vstack([problem.root_weights[None][: problem.intercepts], problem.X.take(used)])
    basis, upper = qr(block.T, mode="economic", check_finite=False)
    reach = np.linalg.norm(solve_triangular(upper, np.eye(len(upper))), axis=1) if len(upper) else np.empty(0)
    error = ARITHMETIC * problem.resolution[used] @ reach[problem.intercepts :] + 4 * EPS
    residual, complement = problem.y - basis @ (problem.y @ basis), 1 - np.einsum("ij,ij->i", basis, basis)
    high = np.flatnonzero(complement < 1 - HIGH_LEVERAGE)
    outside = -basis[high] @ basis.T
    outside[np.arange(len(high)), high] += 1
    residual[high], complement[high] = outside @ residual, np.einsum("ij,ij->i", outside, outside)
    return Smoother(basis, residual, complement, float(error))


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
        rows = smoother(self, fit)
        if rows.spans_a_row:
            return replace(fit, value=BARRED, lower_bound=BARRED)
        distances, high = np.sqrt(rows.complement), rows.complement < 1 - HIGH_LEVERAGE
        is_known = distances.min() > 4 * rows.error
        if fit.value == 0:
            return fit if is_known else replace(fit, value=BARRED)
        moved = np.sqrt(fit.value) - np.sqrt(fit.lower_bound) + 4 * EPS  # the residual, in norm
        farthest = distances + rows.error
        others = np.linalg.norm((rows.residual / farthest**2)[~high]) - moved / rows.complement[~high].min(initial=1.0)
        of_high = np.abs(rows.residual[high]) - rows.error * np.sqrt(fit.value) - farthest[high] * moved
        least = max(others, 0.0) ** 2 + ((np.maximum(of_high, 0.0) / farthest[high] ** 2) ** 2).sum()
        value = float(((rows.residual / rows.complement) ** 2).sum()) if is_known else BARRED
        return replace(fit, value=value, lower_bound=min(float(least), value))

    def refined(self, fit: Refit, cutoff: float = np.inf) -> Refit:
        return fit

    def compressed(self, clock: object = None) -> Problem:
        return self
