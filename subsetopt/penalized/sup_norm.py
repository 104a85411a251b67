"""The support vector machine whose penalty is each feature's largest coefficient, over its columns and the classes.

The loss is `Multicategory`'s, which for two classes is the usual hinge. Each program holds a working set of features,
and its dual solution shows which of the others would enter.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from subsetopt.core.problem import Problem
from subsetopt.numerics.arrays import Bools, Floats, Ints, indices, largest
from subsetopt.penalized.programs import ZERO, check_cells, solve_program
from subsetopt.penalized.rotation import design_columns, penalised_columns
from subsetopt.penalized.simplex import DualProgram

BATCH = 30  # features that join the working set at once, or half as many as it holds
NEAR = 0.9  # a feature with this share of the strength to enter joins the working set ahead of time
TWO_CLASSES = np.array([[-1.0], [1.0]])  # their scores, for a fitted value of 1


class Machine(NamedTuple):
    coefficients: Floats  # a row for each column of the design, and a column for each output
    intercept: Floats
    dual: Floats  # the loss's slope in each row's fitted values


class SupNormProgram:
    """The mean loss + the ridge + alpha * the sum over features of max |s * b| / room, with b a class's coefficient.

    Attributes
    ----------
    room : a row for each column of the design, and a column for each class
        The inverse of an adaptive weight; 1 unless it is set. Zero keeps that coefficient at zero.
    """

    def __init__(self, problem: Problem) -> None:
        outputs = problem.outputs
        target = problem.source.target
        self.problem = problem
        self.owner = problem.owner[::outputs]
        self.scale = problem.scale[::outputs]
        check_cells(problem.X.count * len(target))
        self.weights = problem.weights[: len(target)]
        self.X = (design_columns(problem, np.arange(len(self.owner))) / np.sqrt(self.weights)).T
        self.scores = TWO_CLASSES if target.ndim == 1 else problem.contrasts
        self.wrong = np.column_stack([target > 0, target < 0]) if target.ndim == 1 else target < 0  # not the row's own
        self.penalised = penalised_columns(problem)
        self.free = problem.allowed[self.owner] & (problem.norms[::outputs] > 0) & ~self.penalised
        self.room = np.ones((len(self.owner), len(self.scores)))

    def _by_cvxpy(self, chosen: Bools, alpha: float, ridge: float) -> Machine:
        import cvxpy

        cp: Any = cvxpy
        outputs = self.problem.outputs
        (rows, classes) = np.nonzero(self.wrong)
        fitted = cp.Variable((len(self.X), outputs))
        intercept = cp.Variable((1, outputs))
        losses = cp.Variable(len(rows), nonneg=True)
        objective = self.weights[rows] @ losses
        limits = [losses >= 1 + (fitted @ self.scores.T)[rows, classes]]
        if not self.problem.centred:
            limits.append(intercept == 0)
        linear = np.ones((len(self.X), 1)) @ intercept
        blocks = [(mask, cp.Variable((mask.sum(), outputs))) for mask in (self.free, chosen) if mask.any()]
        for mask, block in blocks:
            linear += self.X[:, mask] @ block
        if chosen.any():
            sizes = cp.multiply(self.scale[chosen, None], blocks[-1][1])
            if ridge:
                objective += ridge / 2 * cp.sum_squares(sizes)
            by_class = sizes @ self.scores.T
            room = self.room[chosen]
            if alpha or not room.all():
                features, members = np.unique(self.owner[chosen], return_inverse=True)
                tops = cp.Variable((len(features), 1), nonneg=True)
                allowed = cp.multiply(room, tops[members] @ np.ones((1, len(self.scores))))
                limits += [by_class <= allowed, -by_class <= allowed]
                objective += alpha * cp.sum(tops)
        link = linear == fitted
        solve_program(cp.Problem(cp.Minimize(objective), [link, *limits]), alpha, linear=False)
        coefficients = np.zeros((len(self.owner), outputs))
        for mask, block in blocks:
            coefficients[mask] = block.value
        return Machine(coefficients, intercept.value[0], np.reshape(link.dual_value, (-1, outputs)))

    def _solve(self, chosen: Bools, alpha: float, ridge: float, simplex: _Simplex | None = None) -> Machine:
        """Fit the SVM on the chosen penalised columns and all unpenalised ones."""
        machine = (simplex and simplex.solve(chosen, alpha)) or self._by_cvxpy(chosen, alpha, ridge)
        machine.coefficients[self.penalised & (np.abs(machine.coefficients).max(axis=1) < ZERO)] = 0.0
        return machine

    def _strengths(self, dual: Floats) -> Floats:
        """Return the dual norm of each feature's gradient. The feature may stay out at any alpha at least as large.

        A column's coefficients sum to zero over the classes, so any one number may be taken off its gradient in all of
        them. The best such number is one of the entries, as a weighted median is.
        """
        gradient = self.X.T @ dual @ np.linalg.pinv(self.scores)
        norms = np.min([(self.room * np.abs(gradient - shift[:, None])).sum(axis=1) for shift in gradient.T], axis=0)
        by_column = np.divide(norms, self.scale, out=np.zeros(len(norms)), where=self.penalised)
        return np.bincount(self.owner, by_column, self.problem.features)

    def _null_dual(self) -> Floats:
        """Return a dual solution of the model with no penalised column. For intercepts alone, it treats rows alike."""
        if self.free.any():
            return self._solve(np.zeros(len(self.owner), dtype=bool), 0.0, 0.0).dual
        totals = self.weights @ self.wrong
        shares = totals.min() / totals if self.problem.centred else 1.0
        return np.asarray((self.weights[:, None] * self.wrong * shares) @ self.scores)

    def largest_alpha(self) -> float:
        """A level at which no penalised column enters."""
        return float(self._strengths(self._null_dual()).max()) * (1 + 1e-3)

    def ridge_coefficients(self, ridge: float) -> Floats:
        """Return the coefficients of the SVM with this ridge and no other penalty, with a column per class."""
        return np.asarray(self._solve(self.penalised, 0.0, ridge).coefficients @ self.scores.T)

    def path(self, alphas: Floats) -> list[Machine]:
        """Fit the SVM at each alpha. Decreasing order is fastest."""
        strengths = self._strengths(self._null_dual())
        machines = []
        working = np.zeros(len(strengths), dtype=bool)
        simplex = None if self.problem.ridge else _Simplex(self)
        for alpha in alphas.tolist():
            entering = ~working & (strengths > NEAR * alpha)
            while True:
                strongest = largest(strengths * entering, max(BATCH, int(working.sum()) // 2))
                working[strongest] |= entering[strongest]
                machine = self._solve(self.penalised & working[self.owner], alpha, self.problem.ridge, simplex)
                strengths = self._strengths(machine.dual)
                entering = ~working & (strengths > alpha * (1 + 1e-7))
                if not entering.any():
                    break
            machines.append(machine)
        return machines

    def penalty(self, machine: Machine, alpha: float) -> float:
        """Return what the penalty and the ridge add to the objective."""
        sizes = machine.coefficients * (self.scale * self.penalised)[:, None]
        by_class = np.abs(sizes @ self.scores.T) / np.where(self.room > 0, self.room, np.inf)
        tops = np.zeros(self.problem.features)
        np.maximum.at(tops, self.owner, by_class.max(axis=1))
        return float(alpha * tops.sum() + self.problem.ridge / 2 * np.square(sizes).sum())

    def loss(self, machine: Machine) -> float:
        scores = (machine.intercept + self.X @ machine.coefficients) @ self.scores.T
        return float(self.weights @ (np.maximum(1 + scores, 0) * self.wrong).sum(axis=1))


class _Simplex:
    """The dual of the program with no ridge, on a growing set of columns.

    It has a slope for each row and wrong class. Each column's gradient in them must be cancelled by a difference of
    two multipliers for each class, and those of one feature, times their room, may add up to alpha. All is times the
    number of rows, to be near 1.
    """

    def __init__(self, program: SupNormProgram) -> None:
        self.program = program
        self.count = len(program.X)
        self.rows, classes = np.nonzero(program.wrong)
        self.scores = program.scores[classes]  # how each slope's score moves with its row's fitted values
        ones = np.ones(len(self.rows))
        self.dual = DualProgram(ones, 0 * ones, self.count * program.weights[self.rows])
        self.intercepts = self.dual.add_rows(-self.scores.T[: program.problem.intercepts])
        self.places = np.full((len(program.owner), self.scores.shape[1]), -1)  # of each coefficient's row
        self.budgets = indices([])
        free = np.flatnonzero(program.free)
        self.places[free] = self.dual.add_rows(self._pulls(free)).reshape(-1, self.scores.shape[1])

    def _pulls(self, columns: Ints) -> Floats:
        """The negative gradient in each coefficient of these columns, as a row over the slopes."""
        values = self.program.X[:, columns][self.rows].T
        return -(values[:, None, :] * self.scores.T).reshape(-1, len(self.rows))

    def _add(self, columns: Ints) -> None:
        program = self.program
        both_signs = np.hstack([self.program.scores.T, -self.program.scores.T])
        width = both_signs.shape[1]
        first = self.dual.add_variables(len(columns) * width)
        cancelling = sparse.kron(sparse.diags_array(program.scale[columns]), both_signs)
        earlier = sparse.csr_array((cancelling.shape[0], first - len(self.rows)))
        balances = sparse.hstack([sparse.csr_array(self._pulls(columns)), earlier, cancelling])
        self.places[columns] = self.dual.add_rows(balances).reshape(len(columns), -1)
        members = np.unique(program.owner[columns], return_inverse=True)[1].repeat(width)
        entries = np.tile(program.room[columns], 2).ravel(), (members, first + np.arange(len(members)))
        self.budgets = np.append(self.budgets, self.dual.add_rows(sparse.coo_array(entries)))

    def solve(self, chosen: Bools, alpha: float) -> Machine | None:
        if len(new := np.flatnonzero(chosen & (self.places[:, 0] < 0))):
            self._add(new)
        budget = np.full(len(self.budgets), alpha * self.count)
        self.dual.bound(self.budgets, np.full(len(budget), -np.inf), budget)
        if (solved := self.dual.solve()) is None:
            return None
        slopes, multipliers = np.zeros(self.program.wrong.shape), np.append(solved[1], 0.0)  # a last one for place -1
        slopes[self.program.wrong] = solved[0][: len(self.rows)] / self.count
        intercept = multipliers[self.intercepts] if len(self.intercepts) else np.zeros(self.scores.shape[1])
        return Machine(multipliers[self.places], intercept, slopes @ self.program.scores)
