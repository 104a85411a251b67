"""The fused lasso, by an interior-point method.

Its penalty is an absolute loss on sparse rows, so Newton's matrix is X'X plus a sparse one. On wide data
that is solved through an n-by-n system; a general conic solver takes minutes over the same equations.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lu_factor, lu_solve
from scipy.sparse.linalg import splu
from sklearn.exceptions import ConvergenceWarning

from subsetopt.core.problem import Problem
from subsetopt.core.solution import Solution
from subsetopt.numerics.arrays import Floats, Ints
from subsetopt.numerics.interior_point import Smooth, interior_point
from subsetopt.penalized.programs import Fit, Program

DIRECT_LIMIT = 100  # columns beyond the rows, up to which the p-by-p system is solved as it is
NEGLIGIBLE = 1e-16  # a smaller penalty is lost in rounding, and leaves the interior-point method no gap to close


class _Squares(Smooth):
    """The smooth part of the objective: |y - X b|^2 / 2 + sum(ridges * b^2)."""

    def __init__(self, X: Floats, y: Floats, ridges: Floats) -> None:
        super().__init__(ridges)
        self.X = X
        self.y = y

    def at(self, point: Floats) -> tuple[float, Floats]:
        residual = self.y - self.X @ point
        (value, gradient) = super().at(point)
        return value + residual @ residual / 2, gradient - residual @ self.X

    def solver(self, rows: Any, softness: Floats) -> Callable[[Floats], Floats]:
        X = self.X
        rest = rows @ sparse.diags_array(softness) @ rows.T
        direct = X.shape[1] <= X.shape[0] + DIRECT_LIMIT
        # A little damping keeps the matrix invertible; it shortens the steps and does not move the optimum.
        rest += sparse.diags_array(2 * self.ridges + 1e-14 * rest.diagonal() + (1e-13 if direct else 1e-8))
        if direct:
            whole = lu_factor(X.T @ X + rest.toarray())
            return lambda vector: lu_solve(whole, vector)
        factor = splu(sparse.csc_array(rest), diag_pivot_thresh=0, permc_spec="MMD_AT_PLUS_A")
        spread = factor.solve(X.T)
        small = lu_factor(np.eye(len(X)) + X @ spread)

        def solve(vector: Floats) -> Floats:
            step = np.zeros(len(vector))
            for _ in range(3):  # Woodbury's identity loses digits, which refinement wins back
                part = factor.solve(vector - rest @ step - (X @ step) @ X)
                step += part - spread @ lu_solve(small, X @ part)
            return step

        return solve


class FusedProgram(Program):
    """Least squares with the penalty alpha * |s * b|_1 + fusion * sum over neighbours |s_i b_i - sign * s_j b_j|."""

    def __init__(self, problem: Problem, pairs: Ints, signs: Floats, fusion: float | None) -> None:
        super().__init__(problem)
        count = len(self.scale)
        position = np.full(problem.X.count, -1)
        position[self.columns] = np.where(self.scale[: len(self.columns)] > 0, np.arange(len(self.columns)), -1)
        kept = (position[pairs] >= 0).all(axis=1)
        entries = np.column_stack([np.ones(len(signs)), -signs])[kept].ravel()
        edges = int(kept.sum())
        where = position[pairs[kept]].ravel(), np.repeat(np.arange(edges), 2)
        terms = sparse.hstack([sparse.eye_array(count), sparse.csr_array((entries, where), shape=(count, edges))])
        self.terms = sparse.csc_array(sparse.diags_array(self.scale) @ terms)
        self.fusion = fusion

    def _unpenalised(self) -> Fit:
        """Least squares with the ridge, which like the other penalties spares the included features."""
        problem = self.problem
        fit = replace(problem, scale=problem.scale * problem.candidates[problem.owner]).refit((), self.columns)
        coefficients = np.zeros(problem.X.count)
        coefficients[self.columns] = fit.coefficients
        return coefficients, 0.0

    def path(self, alphas: Floats) -> Iterator[Fit]:
        problem = self.problem
        count = self.terms.shape[1]
        smooth = _Squares(self.X, problem.y, problem.ridge * self.scale**2 / 2)
        for alpha in alphas:
            levels = np.where(np.arange(count) < len(self.scale), alpha, alpha if self.fusion is None else self.fusion)
            rows = self.terms @ sparse.diags_array(levels / self.length)
            sizes = abs(rows).max(axis=0).toarray().ravel()
            if sizes.max() < NEGLIGIBLE:
                yield self._unpenalised()
                continue
            rows = rows @ sparse.diags_array(1 / np.where(sizes > 0, sizes, 1))
            box = (-np.ones(count), np.ones(count))
            point, _, converged = interior_point(box, rows, np.zeros(count), sizes + 1e-30, smooth, 1e-11)
            if not converged:
                warnings.warn(f"The fit has not converged at alpha={alpha:.6g}.", ConvergenceWarning, stacklevel=2)
            yield self.spread(point)

    def objective(self, solution: Solution) -> float | None:
        problem = self.problem
        alpha = solution.setting["alpha"]
        point = np.zeros(len(self.scale))
        point[np.searchsorted(self.columns, solution.columns)] = solution.coefficients * self.length
        fused = np.abs(point @ self.terms)[len(self.scale) :].sum() * (alpha if self.fusion is None else self.fusion)
        return float(fused) + (solution.with_elastic_net(problem, alpha, problem.ridge).objective or 0.0)
