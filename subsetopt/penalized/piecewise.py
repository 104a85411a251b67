"""Penalties under the hinge, absolute and pinball losses.

A convex penalty takes one program for each level, and a concave one a sequence of weighted l1 programs. alpha has no
unit under these losses, so a penalty measures its coefficients in standard deviations of y.
"""

from __future__ import annotations

import warnings
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from subsetopt.core.problem import Problem
from subsetopt.numerics.arrays import Bools, Floats
from subsetopt.penalized.engine import Recipe
from subsetopt.penalized.penalties import STEEPEST
from subsetopt.penalized.programs import TOLERANCES, ZERO, Fit, Program
from subsetopt.penalized.runs import Runs
from subsetopt.penalized.simplex import DualProgram

MOST_STEPS = 50
RIDGE_REACH = 30  # times the lasso's largest level, where a squared penalty has shrunk the fit to little


class PiecewiseProgram(Program):
    """The loss + levels * |s * b|^power - tilts * s * b + ridges * (s * b)^2 / 2, where |.| is a run's norm."""

    def __init__(self, problem: Problem, recipe: Recipe) -> None:
        super().__init__(problem)
        self.recipe = recipe
        self.runs = recipe.runs or Runs()
        self.factors = np.ones(problem.X.count) if recipe.factors is None else recipe.factors
        self.signs = self._per_variable(np.zeros(problem.X.count) if recipe.signs is None else recipe.signs)
        self.variable_runs = self.runs[self.columns] if len(self.columns) else Runs()
        self.power = recipe.penalty.power

    def _per_variable(self, values: Floats) -> Floats:
        """Map an array over the problem's columns to one over this program's variables."""
        return np.resize(np.append(values[self.columns], 0), len(self.scale))

    def largest_alpha(self) -> float:
        """Return an alpha at which the model is empty or, under a power above 1, heavily shrunk."""
        limits = self.scale * self._per_variable(self.factors)
        pull = self.variable_runs.norms(self.null_pull())
        level = float((pull[limits > 0] / limits[limits > 0]).max(initial=0)) * (1 + 1e-3)
        return float(level * RIDGE_REACH ** (self.power - 1) / max(self.recipe.l1_ratio, 1e-3))

    def _penalty(self, levels: Any) -> Any:
        cp, runs = self.cp, self.variable_runs
        if runs.single:
            return levels @ (cp.abs(self.sizes) if self.power == 1 else cp.power(cp.abs(self.sizes), self.power))
        total = 0
        for width in np.unique(runs.widths):  # the runs of one width form one cone constraint
            members = runs.edges[:-1][runs.widths == width, None] + np.arange(width)
            sizes = cp.reshape(self.sizes[members.ravel()], members.shape, "C")
            total += levels[members[:, 0]] @ cp.norm(sizes, axis=1)
        return total

    @cached_property
    def _stated(self) -> tuple[Any, ...]:
        """The program, the same with a ridge, and their parameters: stated once, since that is the slow part."""
        cp, problem = self.cp, self.problem
        levels, roots, barred = (cp.Parameter(len(self.scale), nonneg=True) for _ in range(3))
        tilts = cp.Parameter(len(self.scale))
        intercept = cp.Variable()
        (above, below) = cp.Variable((2, problem.X.rows), nonneg=True)
        fitted = (self.X / problem.root_weights[:, None]) @ self.b + intercept
        low, high = problem.loss.box(problem.target)
        loss = (problem.weights * high) @ above - (problem.weights * low) @ below
        objective = loss + self._penalty(levels) - tilts @ self.sizes
        ridge = self.length / 2 * cp.sum_squares(cp.multiply(roots, self.sizes))
        rows = [above - below == problem.target - fitted, cp.multiply(barred, self.b) == 0]
        if self.signs.any():
            rows.append(cp.multiply(self.signs, self.b) >= 0)
        if not problem.centred:
            rows.append(intercept == 0)
        programs = [cp.Problem(cp.Minimize(total), rows) for total in (objective, objective + ridge)]
        return programs, intercept, levels, roots, barred, tilts

    def _by_cvxpy(self, levels: Floats, ridges: Floats, tilts: Floats, barred: Bools, alpha: float) -> Fit:
        programs, intercept, *parameters = self._stated
        for parameter, value in zip(parameters, (levels, np.sqrt(ridges), 1.0 * barred, tilts), strict=True):
            parameter.value = value
        tolerances = TOLERANCES if self.power == 1 else TOLERANCES[-1:]  # a power has no zeros to resolve
        return self.solve(programs[bool(ridges.any())], alpha, tolerances=tolerances), float(intercept.value)

    @cached_property
    def _dual(self) -> DualProgram:
        """The dual LP, with a row per column and then the intercept's, scaled by n to keep entries near 1."""
        problem = self.problem
        weights = problem.weights * problem.X.rows
        (low, high) = problem.loss.box(problem.target)
        dual = DualProgram(problem.target, weights * low, weights * high)
        dual.add_rows(np.vstack([self.X.T / problem.root_weights, problem.constants]))
        return dual

    def _by_simplex(self, levels: Floats, tilts: Floats, barred: Bools) -> Fit | None:
        unit = self.scale * self.problem.X.rows
        low = np.where(barred | (self.signs > 0), -np.inf, (-levels - tilts) * unit)
        high = np.where(barred | (self.signs < 0), np.inf, (levels - tilts) * unit)
        self._dual.bound(np.arange(len(unit)), low, high)
        if (solved := self._dual.solve()) is None:
            return None
        return solved[1][: len(unit)], float(solved[1][len(unit) :].sum())

    def _minimise(self, levels: Floats, ridges: Floats, tilts: Floats, alpha: float) -> Fit:
        """Solve one convex subproblem with per-column penalties. A level of `STEEPEST` keeps a column out."""
        levels, ridges, tilts = map(self._per_variable, (levels, ridges, tilts))
        barred = (levels >= STEEPEST) & (self.scale > 0)
        levels = np.where(levels >= STEEPEST, 0.0, levels)
        linear = not ridges.any() and self.power == 1 and self.variable_runs.single
        fit = self._by_simplex(levels, tilts, barred) if linear else None
        solved, intercept = fit or self._by_cvxpy(levels, ridges, tilts, barred, alpha)
        out = barred | (solved * self.signs < 0)
        if not self.variable_runs.single:  # a cone's tip is met less closely than a vertex
            out |= (self.variable_runs.norms(solved) < 10 * ZERO) & (self.scale > 0)
        return self.spread(np.where(out, 0.0, solved), intercept)

    def penalty_at(self, alpha: float, coefficients: Floats) -> float:
        """Return what the penalty and the ridge add to the objective."""
        problem = self.problem
        recipe = self.recipe
        sizes = coefficients * problem.scale * problem.candidates[problem.owner]
        levels = alpha * np.where(np.isinf(self.factors), 0.0, self.factors)
        ridges = problem.ridge * recipe.ridge_factors + (1 - recipe.l1_ratio) * levels
        values = recipe.penalty.at(self.runs.norms(sizes), recipe.l1_ratio * levels)[0]
        return float(self.length * self.runs.firsts(values).sum() + self.length**2 * (ridges @ sizes**2) / 2)

    def fit(self, alpha: float) -> Fit:
        """Fit at alpha. A concave penalty starts from the lasso and is linearised as `majorise.py` describes."""
        recipe = self.recipe
        barred = np.isinf(self.factors)
        whole = alpha * np.where(barred, 0.0, self.factors)
        ridges = self.problem.ridge * recipe.ridge_factors + (1 - recipe.l1_ratio) * whole
        levels = np.where(barred, STEEPEST, recipe.l1_ratio * whole)
        tilts = np.zeros(len(whole))
        fit = self._minimise(levels, ridges, tilts, alpha)
        if recipe.penalty.convex:
            return fit
        for _ in range(MOST_STEPS):
            before = np.append(levels, tilts)
            levels, tilts = recipe.penalty.linearised(fit[0] * self.problem.scale, whole, self.runs, recipe.method)
            levels[barred] = STEEPEST
            if np.allclose(np.append(levels, tilts), before, rtol=0, atol=1e-7 * alpha):
                return fit
            fit = self._minimise(levels, ridges, tilts, alpha)
            if recipe.method == "one_step":
                return fit
        warnings.warn(f"The fit has not converged at alpha={alpha:.6g}.", ConvergenceWarning, stacklevel=5)
        return fit
