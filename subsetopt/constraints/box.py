"""A smooth loss on one support under signs and bounds, by an active-set method.

Each *face* holds some coefficients at a bound, and is an ordinary refit of the others with an offset. Its lower bound
holds for the whole box if its dual point presses every held coefficient against that bound.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from subsetopt.constraints.rows import Rows
from subsetopt.core.problem import Refit
from subsetopt.numerics.arrays import EPS, Bools, Floats


class _Faces:
    def __init__(self, problem: Any, fit: Refit, low: Floats, high: Floats) -> None:
        self.problem = problem
        self.unlimited = fit
        self.low = low
        self.high = high
        self.rows = problem.X.take(fit.columns) / problem.root_weights

    def fit(self, point: Floats, held: Bools) -> Refit:
        """Refit the coefficients that are not held at their values in the point."""
        problem = self.problem
        columns = self.unlimited.columns
        fixed = point * held
        face = replace(problem, offset=problem.offset + fixed @ self.rows) if fixed.any() else problem
        rest = face.refit(self.unlimited.support, columns[~held])
        fixed[~held] = rest.coefficients
        penalty = float(problem.ridges[columns[held]] @ point[held] ** 2)
        entry_errors = 8 * EPS * np.abs(self.rows[held]).max(axis=1) + problem.resolution[columns[held]] / 64
        rounding = float(np.abs(rest.dual * problem.weights).sum() * (entry_errors @ np.abs(point[held])))
        return replace(
            self.unlimited,
            coefficients=fixed,
            intercept=rest.intercept,
            dual=rest.dual,
            value=rest.value + penalty,
            lower_bound=max(rest.lower_bound + penalty - rounding, 0.0),
            converged=rest.converged,
        )

    def pressures(self, fit: Refit) -> Floats:
        """Return how hard each coefficient is pressed against the bound that it is at, over the doubt about that.

        The dual point behind the lower bound is within the fit's gap of its gradient, as a Kullback-Leibler divergence.
        """
        problem = self.problem
        point = fit.coefficients
        at = problem.evaluate(problem.dual_source(fit))
        pulls = self.rows @ at.dual - 2 * problem.ridges[fit.columns] * point
        gap = max(fit.value - fit.lower_bound, 64 * EPS * fit.value)
        peaks = np.abs(self.rows).max(axis=1)
        doubts = 4 * np.sqrt(gap * (self.rows**2 @ at.mass)) + peaks * (8 * gap + 64 * EPS * np.abs(at.dual).sum())
        outward = np.where(self.low == self.high, np.inf, np.where(point >= self.high, pulls, -pulls))
        return np.asarray(outward / (doubts + 1e-300))

    def descend(self) -> tuple[Refit, Bools]:
        """Return the best fit in the box, and which coefficients it holds."""
        point = np.clip(self.unlimited.coefficients, self.low, self.high)
        held = point != self.unlimited.coefficients
        problem = self.problem
        if not problem.loss_at(self.unlimited.columns, point, self.unlimited.intercept) < problem.at_null.value:
            point = np.clip(0.0, self.low, self.high)  # under separation, what is left of a clipped fit is far out
            held = (point == self.low) | (point == self.high)
        releases = 3 * len(point) + 10  # rounding could lead round in a circle
        while True:
            fit = self.fit(point, held)
            inside = np.clip(fit.coefficients, self.low, self.high)
            if (is_outside := inside != fit.coefficients).any():  # go as far towards it as the box allows
                shares = np.divide(inside - point, fit.coefficients - point, out=np.ones(len(point)), where=is_outside)
                stopped = is_outside & (shares <= shares.min())
                point = np.clip(point + shares.min() * (fit.coefficients - point), self.low, self.high)
                point[stopped] = inside[stopped]
                held |= stopped
                continue
            point = fit.coefficients
            pressures = np.where(held, self.pressures(fit), np.inf)
            if releases == 0 or not pressures.min() < -0.01:
                return fit, held
            held[pressures.argmin()] = False
            releases -= 1

    def lower_bound(self, fit: Refit, held: Bools) -> float:
        """Free the coefficients that are not clearly pressed, until those that are still held all are."""
        while (doubtful := held & ~(self.pressures(fit) > 1)).any():
            held = held & ~doubtful
            fit = self.fit(fit.coefficients, held)
        return max(fit.lower_bound, self.unlimited.lower_bound)


def within_box(problem: Any, rows: Rows, fit: Refit) -> Refit | None:
    """Turn a refit into the best one that meets these rows of its own columns, which each limit one coefficient."""
    if (box := rows.box()) is None:
        return None
    faces = _Faces(problem, fit, *box)
    best, held = faces.descend()
    return replace(best, lower_bound=min(faces.lower_bound(best, held), best.value))
