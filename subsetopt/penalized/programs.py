"""Convex programs that do not separate by coordinate, stated in CVXPY.

They are solved in the problem's own scale, where y has unit length. Each takes levels in the units of
y and returns, per level, a coefficient for every column and an intercept.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from subsetopt.core.problem import Problem
from subsetopt.core.solution import Solution
from subsetopt.errors import InputError
from subsetopt.numerics.arrays import Floats

MAX_CELLS = 50_000_000
ZERO = 1e-7  # an interior-point solver's zero, relative to the length of y
TOLERANCES = (1e-11, 1e-8)  # Clarabel's: the one wanted, and the loosest that counts as converged

Fit = tuple[Floats, float]


def check_cells(cells: int) -> None:
    if cells > MAX_CELLS:
        raise InputError(f"This method takes at most {MAX_CELLS:,} cells. Screen the features first.")


def _attempt(program: Any, options: dict[str, Any]) -> str:
    import cvxpy

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # the status says the same
        try:
            program.solve(**options)
        except cvxpy.SolverError:
            return "solver_error"
    return str(program.status)


def solve_program(
    program: Any, alpha: float, linear: bool, once: bool = True, tolerances: Sequence[float] = TOLERANCES
) -> None:
    """Try each solver's setting until one converges. Failing that, warn and leave an inaccurate point.

    Unless `once`, CVXPY keeps the program's translation for other values of its parameters.
    """
    attempts: list[dict[str, Any]] = [{"solver": "HIGHS"}] if linear else []
    for tolerance in tolerances:
        attempts.append({"solver": "CLARABEL"} | dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), tolerance))
    rough = None
    for options in attempts:
        status = _attempt(program, options | {"ignore_dpp": once})
        if status == "optimal":
            return
        found = [(variable, variable.value) for variable in program.variables()]
        if rough is None and status in ("optimal_inaccurate", "user_limit") and found[0][1] is not None:
            rough = found
    if rough is None:
        raise RuntimeError(f"The convex solver ended as {status!r} at alpha={alpha:.6g}.")
    for variable, value in rough:
        variable.save_value(value)
    warnings.warn(f"The fit has not converged at alpha={alpha:.6g}.", ConvergenceWarning, stacklevel=3)


class Program:
    """The variables that the programs share. Only allowed, non-constant columns get a coefficient."""

    def __init__(self, problem: Problem) -> None:
        import cvxpy

        self.cp: Any = cvxpy
        self.problem = problem = problem.compressed()
        self.columns = np.flatnonzero(problem.allowed[problem.owner] & (problem.norms > 0))
        check_cells(len(self.columns) * problem.X.rows)
        self.length = problem.length
        self.X = np.vstack([problem.X.take(self.columns), np.zeros((int(not len(self.columns)), problem.X.rows))]).T
        self.scale = np.zeros(self.X.shape[1])
        self.scale[: len(self.columns)] = (problem.scale * problem.candidates[problem.owner])[self.columns]
        self.b = cvxpy.Variable(self.X.shape[1])
        self.sizes = cvxpy.multiply(self.scale, self.b)

    def least_squares(self) -> tuple[Any, list[Any]]:
        """Return RSS / 2 plus the ridge, and the constraint on a residual variable, which avoids a p-by-p matrix."""
        residual = self.cp.Variable(self.problem.X.rows)
        loss = self.cp.sum_squares(residual) / 2
        if self.problem.ridge:
            loss += self.problem.ridge * self.cp.sum_squares(self.sizes) / 2
        return loss, [residual == self.problem.y - self.X @ self.b]

    def null_pull(self) -> Floats:
        """Return each column's correlation with the residual of the fit of the unpenalised columns."""
        fit = self.problem.refit((), self.columns[self.scale[: len(self.columns)] == 0])
        return self.problem.residual(fit) @ self.X

    def largest_alpha(self) -> float:
        """Return the least alpha at which the lasso selects no penalised column."""
        penalised = self.scale > 0
        return float((np.abs(self.null_pull()[penalised]) / self.scale[penalised]).max(initial=0)) * self.length

    def solve(
        self, program: Any, alpha: float, linear: bool = False, tolerances: Sequence[float] = TOLERANCES
    ) -> Floats:
        solve_program(program, alpha, linear, self.X.size > 100_000, tolerances)
        return np.array(self.b.value)

    def spread(self, values: Floats, intercept: float = 0.0) -> Fit:
        full = np.zeros(self.problem.X.count)
        full[self.columns] = np.where((np.abs(values) > ZERO) | (self.scale == 0), values, 0.0)[: len(self.columns)]
        return full, intercept


class DantzigProgram(Program):
    """Minimise |s * b|_1 while no column's correlation with the residual exceeds alpha."""

    def path(self, alphas: Floats) -> Iterator[Fit]:
        cp = self.cp
        (_, rows) = self.least_squares()
        pull = self.X.T @ rows[0].args[0]
        for alpha in alphas:
            limit = alpha / self.length * self.scale
            program = cp.Problem(
                cp.Minimize(cp.norm1(self.sizes / (self.scale.max() or 1))), [*rows, pull <= limit, pull >= -limit]
            )
            yield self.spread(self.solve(program, alpha, linear=True))

    def objective(self, solution: Solution) -> float:
        return float(np.abs(solution.sizes(self.problem)).sum())
