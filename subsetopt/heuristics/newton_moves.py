"""Moves of whole features under a smooth loss. Its quadratic model ranks them, and fits have the last word."""

from __future__ import annotations

from typing import Any

import numpy as np

from subsetopt.core.clock import Clock
from subsetopt.core.newton.block import Block
from subsetopt.core.newton.fit import fit_listed
from subsetopt.core.newton.losses import Evaluation
from subsetopt.core.newton.state import POINT
from subsetopt.core.pricing import Pricing
from subsetopt.heuristics.sweep_moves import Sweeps
from subsetopt.numerics.arrays import Floats, Support, as_support
from subsetopt.numerics.stacked import stacked, stacked_products

DAMPING = 1e-4  # of the usual curvature is added everywhere, so that rows which are split off still count for rank
MOST_WORK = 3e8
FEW = 3  # moves that are fitted at each step, if not all are
SMALL = 40  # directions in a model, up to which every addition and removal is fitted
PRECISION = 1e-9  # of a fit, relative to the empty model's value


def takes(problem: Any) -> bool:
    """Is it smooth, with a Hessian of all its columns that is quick to form?"""
    return bool(problem.loss.smooth and problem.X.count**2 * problem.X.rows <= MOST_WORK + 3600 * problem.X.rows)


class NewtonMoves:
    """The `Moves` of a smooth problem whose columns fit in a block. Unless `thorough`, a step fits only a few."""

    def __init__(self, problem: Any, pricing: Pricing, clock: Clock, thorough: bool = True) -> None:
        self.problem, self.pricing, self.clock, self.thorough = problem, pricing, clock, thorough
        self.block, self.sweeps = Block(problem, np.arange(problem.features)), Sweeps(problem)
        self.rows = self.block.directions.rows[:, : problem.ones.shape[1]]
        self.stacked = stacked(self.rows, problem.contrasts)
        self.fitting = self.block.fitting(len(self.stacked))
        self.point = np.zeros(len(self.stacked))
        self.ridges = np.append(np.zeros(problem.intercepts), problem.ridges[self.sweeps.order])
        self.empty = problem.at_null.value
        self._added = DAMPING * self._hessian(problem.at_null) / 2 + np.diag(self.ridges)
        self._modelled: Support | None = None
        self.support = problem.include
        self.reset(problem.include)

    def _hessian(self, at: Evaluation) -> Floats:
        return stacked_products(at.curve, self.rows, self.rows, self.problem.contrasts)

    def _fit(self, support: Support, cutoff: float) -> tuple[float, Floats]:
        """From the current point. It stops early if it proves the value to be above the cutoff."""
        fitting, listed, point = self.fitting, self.block.rows_of(support), np.zeros(len(self.point))
        fitting.listed[: len(listed)], fitting.vectors[POINT, : len(listed)] = listed, self.point[listed]
        fitting.progress["count"] = len(listed)
        fit_listed(fitting, self.empty, cutoff, 0.0, PRECISION * self.empty)
        point[listed] = fitting.vectors[POINT, : len(listed)]
        return float(fitting.progress["value"]), point

    def _model(self) -> None:
        """Sweep the quadratic model at the current point, with the intercepts solved for."""
        problem, first = self.problem, self.problem.intercepts
        now = problem.evaluate(problem.null @ problem.constants + self.point @ self.stacked)
        whole = np.empty((len(self.point) + 1,) * 2)
        whole[:-1, :-1] = self._hessian(now) / 2 + self._added
        descent = self.stacked @ now.dual / 2 - self.ridges * self.point
        whole[-1, :-1] = whole[:-1, -1] = descent + whole[:-1, :-1] @ self.point
        whole[-1, -1] = self.value + (descent + whole[-1, :-1]) @ self.point
        whole = whole[first:, first:] - whole[first:, :first] @ np.linalg.solve(
            whole[:first, :first], whole[:first, first:]
        )
        scale = np.append(1 / np.sqrt(np.maximum(whole.diagonal()[:-1], 1e-9 * DAMPING * problem.stiffness)), 1.0)
        self.sweeps.load(whole * np.outer(scale, scale), self.support)
        self._modelled = self.support

    def reset(self, support: Support) -> None:
        if not support == self.support == self._modelled:
            self.point[:], self.support = 0.0, support
            self.value, self.point = self._fit(support, np.inf)
            self._model()
            self.score = float(self.pricing.score(self.value, len(support), self.sweeps.rank))

    def step(self, add: bool, drop: bool, swap: bool, below: float) -> bool:
        if self._modelled != self.support:
            self._model()
        moves, best = self.sweeps.moves(add, drop, swap), None
        guesses = self.pricing.score(moves.values, moves.sizes, moves.ranks)
        small = len(self.block.rows_of(self.support)) <= SMALL
        for tried, move in enumerate(np.argsort(guesses, kind="stable").tolist()):
            every = self.thorough and not swap and (small or (best is None and tried < 3 * FEW))
            may_end = best is not None or (tried > 0 and self.problem.has_slow_refits)
            if (tried >= FEW and not every) or (may_end and self.clock.overdue):
                break
            support = as_support({*self.support, moves.entering[move]} - {moves.leaving[move], -1})
            size, rank = moves.sizes[move], moves.ranks[move]
            value, point = self._fit(support, float(self.pricing.limit(below, size, rank)))
            if (score := float(self.pricing.score(value, size, rank))) < below * (1 - 100 * PRECISION):
                best, below = (support, value, point), score
        if best is not None:
            (self.support, self.value, self.point), self.score = best, below
        return best is not None
