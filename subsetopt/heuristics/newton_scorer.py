"""Moves of whole features under a smooth loss. Its quadratic model ranks them, and fits have the last word."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from subsetopt.core.newton.block import Block
from subsetopt.core.newton.fit import fit_listed
from subsetopt.core.newton.losses import Evaluation
from subsetopt.core.newton.state import POINT
from subsetopt.core.size_penalty import SizePenalty
from subsetopt.heuristics.gram_scorer import Sweeps
from subsetopt.heuristics.moves import Moves, MoveScorer
from subsetopt.numerics.arrays import Floats, Support
from subsetopt.numerics.stacked import stacked, stacked_products

DAMPING = 1e-4  # of the usual curvature is added everywhere, so that separated rows still count towards the rank
MOST_WORK = 3e8  # multiplications for one Hessian, beyond those of 60 columns
SMALL_MODEL = 40  # directions, up to which a thorough search fits every neighbour
FITS_OF_LARGE_MODEL = 9
PRECISION = 1e-9  # of a fit, relative to the empty model's value


def has_cheap_hessian(problem: Any) -> bool:
    """Is this a smooth problem whose Hessian in all columns is quick to form?"""
    return bool(problem.X.count**2 * problem.X.rows <= MOST_WORK + 3600 * problem.X.rows)


class NewtonScorer(MoveScorer):
    """Ranks moves on the quadratic model at the current fit, and fits them by Newton's method from there."""

    exact = False

    def __init__(self, problem: Any) -> None:
        self.problem = problem
        self.block = Block(problem, np.arange(problem.features))
        self.sweeps = Sweeps(problem)
        self.rows = self.block.directions.rows[:, : problem.ones.shape[1]]
        self.stacked = stacked(self.rows, problem.contrasts)
        self.fitting = self.block.fitting(len(self.stacked))
        self.point = np.zeros(len(self.stacked))
        self.ridges = np.append(np.zeros(problem.intercepts), problem.ridges[self.sweeps.order])
        self.empty = problem.at_null.value
        self.support: Support | None = None
        self._added = DAMPING * self._hessian(problem.at_null) / 2 + np.diag(self.ridges)
        self._neighbours: dict[Support, tuple[float, Floats]] = {}  # those that were fitted to the end

    def _hessian(self, at: Evaluation) -> Floats:
        return stacked_products(at.curve, self.rows, self.rows, self.problem.contrasts)

    def _fit(self, support: Support, cutoff: float) -> tuple[float, Floats]:
        """Fit a support from the current point. The fit stops early if it proves the value to be above the cutoff."""
        fitting = self.fitting
        listed = self.block.rows_of(support)
        point = np.zeros(len(self.point))
        fitting.listed[: len(listed)], fitting.vectors[POINT, : len(listed)] = listed, self.point[listed]
        fitting.progress["count"] = len(listed)
        fit_listed(fitting, self.empty, cutoff, 0.0, PRECISION * self.empty)
        point[listed] = fitting.vectors[POINT, : len(listed)]
        return float(fitting.progress["value"]), point

    def _model(self) -> None:
        """Sweep the quadratic model at the current point, with the intercepts solved for."""
        problem = self.problem
        first = self.problem.intercepts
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
        assert self.support is not None
        self.sweeps.load(whole * np.outer(scale, scale), self.support)

    def move_to(self, support: Support) -> tuple[float, int]:
        if support != self.support:
            if support not in self._neighbours:
                self.point = np.zeros(len(self.point))
            self.value, self.point = self._neighbours.get(support) or self._fit(support, np.inf)
            self.support = support
            self._neighbours.clear()
            self._model()
        return self.value, self.sweeps.rank

    def moves(self, add: bool, drop: bool, swap: bool) -> Moves:
        return self.sweeps.moves(add, drop, swap)

    def value_of(self, support: Support, cutoff: float) -> float:
        """Fit a neighbour, and return its value raised by the fit's imprecision, so that noise alone causes no move."""
        value, point = self._fit(support, cutoff)
        if value < cutoff:
            self._neighbours[support] = (value, point)
        return value * (1 + 100 * PRECISION)

    def tabu(self, start: Support, k: int, penalty: SizePenalty, random: np.random.Generator) -> Support:
        """Search on the quadratic model at the current subset, which is the latest local optimum if there is one."""
        if self.support is None:
            self.move_to(start)
        current = self.support
        assert current is not None
        found = self.sweeps.tabu(start, k, penalty, random)
        self.sweeps.load(self.sweeps.gram, current)
        return found

    def affordable_fits(self) -> float:
        assert self.support is not None
        return math.inf if len(self.block.rows_of(self.support)) <= SMALL_MODEL else FITS_OF_LARGE_MODEL
