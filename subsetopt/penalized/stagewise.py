"""Least squares by small steps in one coefficient at a time: forward stagewise, and the stagewise lasso.

A step changes one s * b by a fixed amount. Its *rate* is the fall in the objective over that amount, which for a
vanishing step is the column's correlation with the residual. So rates are on the scale of the lasso's alpha.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from subsetopt.core.problem import Problem
from subsetopt.numerics.arrays import Floats

MARGIN = 1e-6  # Zhao and Yu's xi over the step squared: every step must gain this much, so that none is undone at once
TIE = 1e-12  # of equal rates the first column's is taken, whatever the rounding


class Walk:
    """The stagewise path from the empty model. Unpenalised columns are projected out, so each step refits them.

    `step` is the most by which one step moves the fitted values, as a share of the length of y.
    """

    def __init__(self, problem: Problem, step: float, backward: bool) -> None:
        usable = problem.allowed[problem.owner] & (problem.norms > 0)
        moving = usable & problem.candidates[problem.owner] & (problem.scale > 0)
        self.problem = problem
        self.backward = backward
        self.columns = np.flatnonzero(moving)
        self.held = np.flatnonzero(usable & ~moving)
        self.scale = problem.scale[self.columns]
        self.size = step * self.scale.min(initial=np.inf)
        self.margin = MARGIN * step / self.scale.max(initial=1e-300)
        directions, sizes, _ = np.linalg.svd(problem.X.take(self.held).T, full_matrices=False)
        self.basis = directions[:, sizes > problem.resolution[self.held].sum()].T
        left = problem.norms - (problem.X.correlate(self.basis) ** 2).sum(axis=0)
        self.costs = (left[self.columns] / self.scale**2 + problem.ridge) * self.size / 2  # of a step's own square
        self.pull = self._products(problem.y)  # the negative gradient in s * b
        self.counts = np.zeros(len(self.columns), dtype=np.int64)
        self._effects: dict[int, Floats] = {}

    def _products(self, vector: Floats) -> Floats:
        return self.problem.X.correlate(vector - (self.basis @ vector) @ self.basis)[self.columns] / self.scale

    def largest_alpha(self) -> float:
        """Return the least alpha at which the lasso is empty. It is valid only before the first step."""
        largest = float(np.abs(self.pull).max(initial=0))
        return largest * self.problem.length if largest > self.margin else 0.0

    def _move(self, position: int, sign: int) -> None:
        if position not in self._effects:
            effect = self._products(self.problem.X.take(self.columns[[position]])[0]) / self.scale[position]
            effect[position] += self.problem.ridge
            self._effects[position] = self.size * effect
        self.counts[position] += sign
        self.pull -= sign * self._effects[position]

    def _step_back(self, level: float) -> bool:
        """Shrink the coefficient that costs least to, if that lowers the lasso's objective at this level."""
        active = np.flatnonzero(self.counts)
        signs = np.sign(self.counts[active])
        costs = signs * self.pull[active] + self.costs[active]
        if not costs.min(initial=np.inf) < level - self.margin:
            return False
        cheapest = int(costs.argmin())
        self._move(int(active[cheapest]), -int(signs[cheapest]))
        return True

    def _best_forward(self) -> tuple[int, float]:
        """Return the position of the best forward step, and its rate less the margin."""
        if not len(self.columns):
            return 0, 0.0
        rates = np.abs(self.pull) - self.costs
        best = float(rates.max())
        return int((rates >= best - TIE * abs(best)).argmax()), best - self.margin

    def _coefficients(self) -> Floats:
        problem = self.problem
        values = np.zeros(self.problem.X.count)
        active = np.flatnonzero(self.counts)
        columns = self.columns[active]
        values[columns] = self.counts[active] * self.size / self.scale[active]
        if len(self.held):
            residual = problem.y - problem.X.combine(columns, values[columns])
            rounding = problem.resolution[self.held].sum()
            values[self.held] = np.linalg.lstsq(problem.X.take(self.held).T, residual, rcond=rounding)[0]
        return values

    def path(self, alphas: Floats, most: int) -> Iterator[tuple[Floats, bool]]:
        """For each of these falling levels, the first model with no rate above it, and whether `most` steps sufficed.

        The lasso's level, which backward steps go by, is the least rate of any forward step so far.
        """
        level = np.inf
        steps = 0
        for alpha in alphas / self.problem.length:
            while steps < most:
                if not (self.backward and self._step_back(level)):
                    position, rate = self._best_forward()
                    if rate <= alpha:
                        break
                    level = min(level, rate)
                    self._move(position, 1 if self.pull[position] > 0 else -1)
                steps += 1
            yield self._coefficients(), steps < most
