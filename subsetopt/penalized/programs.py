"""Convex programs that do not separate by coordinate, stated in CVXPY.

They are solved in the problem's own scale, where y has unit length. Each takes levels in the units of
y and returns, per level, a coefficient for every column and an intercept.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from subsetopt.core.problem import Problem
from subsetopt.errors import InputError
from subsetopt.numerics.arrays import Floats

MAX_CELLS = 50_000_000
ZERO = 1e-7  # an interior-point solver's zero, relative to the length of y
TOLERANCES = (1e-11, 1e-8)  # Clarabel's: the one wanted, and the loosest that counts as converged

Fit = tuple[Floats, float]


class Program:
    """The variables that the programs share. Only allowed, non-constant columns get a coefficient."""

    def __init__(self, problem: Problem) -> None:
        import cvxpy

        self.cp: Any = cvxpy
        self.problem = problem = problem.compressed()
        self.columns = np.flatnonzero(problem.allowed[problem.owner] & (problem.norms > 0))
        if len(self.columns) * problem.X.rows > MAX_CELLS:
            raise InputError(f"This method takes at most {MAX_CELLS:,} cells. Screen the features first.")
        self.length = problem.length
        self.X = np.vstack([problem.X.take(self.columns), np.zeros((int(not len(self.columns)), problem.X.rows))]).T
        self.scale = np.zeros(self.X.shape[1])
        self.scale[: len(self.columns)] = (problem.scale * problem.candidates[problem.owner])[self.columns]
        self.b = cvxpy.Variable(self.X.shape[1])
        self.sizes = cvxpy.multiply(self.scale, self.b)

    def least_squares(self) -> tuple[Any, list[Any]]:
        """RSS / 2 and the ridge. The residual is a variable, so that no p-by-p matrix is formed."""
        residual = self.cp.Variable(self.problem.X.rows)
        loss = self.cp.sum_squares(residual) / 2
        if self.problem.ridge:
            loss += self.problem.ridge * self.cp.sum_squares(self.sizes) / 2
        return loss, [residual == self.problem.y - self.X @ self.b]

    def null_pull(self) -> Floats:
        """The columns' correlations with what the unpenalised ones leave of y."""
        fit = self.problem.refit((), self.columns[self.scale[: len(self.columns)] == 0])
        return self.problem.residual(fit) @ self.X

    def largest_alpha(self) -> float:
        """That of the lasso."""
        penalised = self.scale > 0
        return float((np.abs(self.null_pull()[penalised]) / self.scale[penalised]).max(initial=0)) * self.length

    def _attempt(self, program: Any, options: dict[str, Any]) -> str:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # the status says the same
            try:
                program.solve(ignore_dpp=self.X.size > 100_000, **options)
            except self.cp.SolverError:
                return "solver_error"
        return str(program.status)

    def solve(self, program: Any, alpha: float, linear: bool = False) -> Floats:
        """Try each solver's setting until one converges. Failing that, warn and return an inaccurate point."""
        attempts: list[dict[str, Any]] = [{"solver": "HIGHS"}] if linear else []
        for tolerance in TOLERANCES:
            attempts.append(
                {"solver": "CLARABEL"} | dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), tolerance)
            )
        rough = None
        for options in attempts:
            status = self._attempt(program, options)
            if status == "optimal":
                return np.array(self.b.value)
            if rough is None and status in ("optimal_inaccurate", "user_limit") and self.b.value is not None:
                rough = [(variable, variable.value) for variable in program.variables()]
        if rough is None:
            raise RuntimeError(f"The convex solver ended as {status!r} at alpha={alpha:.6g}.")
        for variable, value in rough:
            variable.save_value(value)
        warnings.warn(f"The fit has not converged at alpha={alpha:.6g}.", ConvergenceWarning, stacklevel=2)
        return np.array(self.b.value)

    def spread(self, values: Floats, intercept: float = 0.0) -> Fit:
        full = np.zeros(self.problem.X.count)
        full[self.columns] = np.where((np.abs(values) > ZERO) | (self.scale == 0), values, 0.0)[: len(self.columns)]
        return full, intercept


class GroupProgram(Program):
    """alpha * sum over features of weight * |s * b|, the norm being taken over the feature's columns.

    A weight that is not given is the root of their number.
    """

    def __init__(self, problem: Problem, weights: Mapping[int, float]) -> None:
        super().__init__(problem)
        owners = np.resize(problem.owner[self.columns], len(self.scale)) if len(self.columns) else np.zeros(1, int)
        features, self.group, self.widths = np.unique(owners, return_inverse=True, return_counts=True)
        self.weights = np.array(
            [weights.get(own, root) for own, root in zip(features, np.sqrt(self.widths), strict=True)]
        )

    def _strengths(self, pull: Floats) -> Floats:
        scaled = np.divide(pull, self.scale, out=np.zeros(len(pull)), where=self.scale > 0)
        return np.sqrt(np.bincount(self.group, scaled**2)) / self.weights

    def largest_alpha(self) -> float:
        return float(self._strengths(self.null_pull()).max()) * self.length * (1 + 1e-3)

    def path(self, alphas: Floats) -> Iterator[Fit]:
        cp, (loss, rows), order = self.cp, self.least_squares(), np.argsort(self.group, kind="stable")
        penalty: Any = 0
        for width in np.unique(self.widths):  # groups of one width form one cone constraint
            members = order[self.widths[self.group[order]] == width].reshape(-1, width)
            sizes = cp.norm(cp.reshape(self.sizes[members.ravel()], members.shape, "C"), axis=1)
            penalty += self.weights[self.widths == width] @ sizes
        for alpha in alphas:
            level = alpha / self.length
            values = self.solve(cp.Problem(cp.Minimize(loss + level * penalty), rows), alpha)
            slack = self._strengths((self.problem.y - self.X @ values) @ self.X) < level * (1 - 1e-4)
            small = np.bincount(self.group, values**2) < 1e-8
            yield self.spread(np.where((slack & small)[self.group] & (self.scale > 0), 0.0, values))


class DantzigProgram(Program):
    """Minimise |s * b|_1 while no column's correlation with the residual exceeds alpha."""

    def path(self, alphas: Floats) -> Iterator[Fit]:
        cp, (_, rows) = self.cp, self.least_squares()
        pull = self.X.T @ rows[0].args[0]
        for alpha in alphas:
            limit = alpha / self.length * self.scale
            program = cp.Problem(
                cp.Minimize(cp.norm1(self.sizes / (self.scale.max() or 1))), [*rows, pull <= limit, pull >= -limit]
            )
            yield self.spread(self.solve(program, alpha, linear=True))


class PiecewiseProgram(Program):
    """The hinge, absolute or pinball loss with a weighted l1 penalty and a ridge."""

    def __init__(self, problem: Problem, signs: Floats | None = None) -> None:
        super().__init__(problem)
        self.signs = np.zeros(len(self.scale))
        self.signs[: len(self.columns)] = 0.0 if signs is None else signs[self.columns]

    def largest_level(self, factors: Floats) -> float:
        limits = self.scale * np.resize(np.append(factors[self.columns], 0), len(self.scale))
        return float((np.abs(self.null_pull()[limits > 0]) / limits[limits > 0]).max(initial=0)) * (1 + 1e-3)

    @cached_property
    def _stated(self) -> tuple[Any, ...]:
        """The linear program, the same with a ridge, and their parameters: stated once, since that is the slow part."""
        cp, problem = self.cp, self.problem
        levels, roots, barred = (cp.Parameter(len(self.scale), nonneg=True) for _ in range(3))
        intercept, (above, below) = cp.Variable(), cp.Variable((2, problem.X.rows), nonneg=True)
        fitted = (self.X / problem.root_weights[:, None]) @ self.b + intercept
        low, high = problem.loss.box(problem.target)
        objective = (problem.weights * high) @ above - (problem.weights * low) @ below + levels @ cp.abs(self.sizes)
        ridge = self.length / 2 * cp.sum_squares(cp.multiply(roots, self.sizes))
        rows = [above - below == problem.target - fitted, cp.multiply(barred, self.b) == 0]
        rows += [cp.multiply(self.signs, self.b) >= 0] * bool(self.signs.any())
        rows += [intercept == 0] * (not problem.centred)
        programs = [cp.Problem(cp.Minimize(total), rows) for total in (objective, objective + ridge)]
        return programs, intercept, levels, roots, barred

    def fit(self, levels: Floats, ridges: Floats, alpha: float) -> Fit:
        """`levels` and `ridges` are per column, in the user's terms; an infinite level keeps a column out."""
        programs, intercept, *parameters = self._stated
        levels, ridges = (np.resize(np.append(own[self.columns], 0), len(self.scale)) for own in (levels, ridges))
        values = np.where(np.isinf(levels), 0.0, levels), np.sqrt(ridges), 1.0 * (np.isinf(levels) & (self.scale > 0))
        for parameter, value in zip(parameters, values, strict=True):
            parameter.value = value
        linear = not ridges.any()
        solved = self.solve(programs[not linear], alpha, linear)
        return self.spread(np.where(solved * self.signs < 0, 0.0, solved), float(intercept.value))
