"""Branch-and-bound for the logistic loss. Every bound is the value of a dual-feasible point."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from subsetopt.core.loss_problem import LossProblem
from subsetopt.numerics.arrays import Floats, Ints, Support
from subsetopt.search.bounds.relaxation import worths
from subsetopt.search.bounds.smooth import MARGIN, POINT, bound_additions, bound_fit
from subsetopt.search.dive import Dive
from subsetopt.search.task import Node

FULL_LIMIT = 100  # columns, past which a fit of them all costs more than it prunes


class Block:
    """Some features' signed columns in the form that the kernels take, and one warm-started fit on them."""

    def __init__(self, problem: LossProblem, features: Ints) -> None:
        self.problem, first = problem, int(problem.centred)
        columns, widths = problem.columns_of(features), problem.widths[features]
        self.rows = np.vstack([problem.unweighted(columns) * problem.target, problem.weights])
        self.ridges = np.append(np.zeros(first), problem.ridges[columns])
        self.spans = np.zeros((problem.features, 2), dtype=np.int64)
        self.spans[features] = np.column_stack([first + np.cumsum(widths) - widths, widths])
        self.vectors = np.empty((6, problem.X.rows))

    def _rows_of(self, features: Support) -> Ints:
        own = (row for start, width in self.spans[list(features)].tolist() for row in range(start, start + width))
        return np.array([*range(self.problem.centred), *own], dtype=np.int64)

    def fit(self, features: Support, cutoff: float, guess: Floats, room: int = 0) -> float:
        """A bound on the fit of these features. `guess` has a coefficient per row, and is updated."""
        self.columns = self._rows_of(features)
        if (bound := self._run(cutoff, guess, room)) < 0:  # a dependent column changes nothing, so leave those out
            independent = self.problem.squares.refit(features).independent
            self.columns = self.columns[np.append(np.ones(int(self.problem.centred), dtype=bool), independent)]
            bound = self._run(cutoff, 0 * guess, room)
        guess[:] = 0.0
        guess[self.columns] = self.small[POINT, : len(self.columns)]
        return bound

    def _run(self, cutoff: float, guess: Floats, room: int) -> float:
        size, start = len(self.columns) + room, guess[self.columns]
        self.small, self.factor = np.zeros((5, size)), np.empty((size, size))
        margins = start @ self.rows[self.columns]
        warm = self.rows[-1] @ np.maximum(-margins, 0) < 0.05  # else zero is the better start
        self.small[POINT, : len(start)], self.vectors[MARGIN] = start * warm, margins * warm
        return bound_fit(self.rows, self.ridges, self.columns, cutoff, self.vectors, self.small, self.factor)

    def additions(self, candidates: Ints, cutoff: float) -> Floats:
        """A bound on the last fit with each candidate added."""
        bounds, held = np.empty(len(candidates)), len(self.columns)
        columns = np.resize(np.append(self.columns, 0), len(self.factor))
        work = (self.vectors, self.small, self.factor)
        bound_additions(self.rows, self.ridges, columns, held, self.spans[candidates], cutoff, *work, bounds)
        return bounds


class LogisticDive(Dive):
    problem: LossProblem
    budget = 1.5e9
    _last_whole: set[int] | None = None  # including a feature leaves the full model, and so its bound, as it was

    def _relaxes(self) -> bool:
        """On few columns a small ridge gives a weaker bound than the full model, at a higher cost."""
        problem = self.problem
        return problem.ridge > 0 and (problem.X.count > FULL_LIMIT or problem.ridges.mean() >= 2e-3)

    def _hands_over(self, node: Node) -> bool:
        return False

    @cached_property
    def _block(self) -> Block:
        return Block(self.problem, np.flatnonzero(self.problem.allowed))

    @cached_property
    def _guesses(self) -> Floats:
        """The last fits of a full model and of an included set."""
        return np.zeros((2, len(self._block.ridges)))

    def _unrelaxed(self, included: Support, free: Ints) -> tuple[float, int]:
        problem, block, bound = self.problem, self._block, 0.0
        whole = {*included, *free.tolist()}
        if whole != self._last_whole and (count := int(problem.widths[free].sum())) <= FULL_LIMIT:
            self._last_whole = whole
            self.work += 20.0 * problem.X.rows * (count + 10) ** 2
            bound = block.fit((*included, *free), self.cutoff, self._guesses[0])
            if bound >= self.cutoff:
                return bound, free[0]
        block.fit(included, np.inf, self._guesses[1])
        wrong = np.exp(-np.logaddexp(0, block.vectors[MARGIN]))
        rows, curvature = block.rows[:-1], problem.weights * wrong * (1 - wrong)
        held = rows[block.columns] * curvature
        links = held @ rows.T
        left = rows**2 @ curvature - (links * np.linalg.lstsq(links[:, block.columns], links)[0]).sum(axis=0)
        scores = (rows @ (problem.weights * wrong)) ** 2 / (np.abs(left) + 1e-12)
        running = np.append(0, np.cumsum(scores))
        self.work += 30.0 * rows.size
        return bound, free[np.argmax(running[block.spans[free].sum(axis=1)] - running[block.spans[free, 0]])]

    def _last_pick(self, included: Support, free: Ints) -> Ints:
        problem = self.problem
        if self.relaxation is None:
            block, guess = self._block, self._guesses[1]
        else:
            constant, worth = worths(problem, problem.residual(problem.refit(included)))
            worth = problem.per_feature(worth)
            free = free[constant - worth[list(included)].sum() - worth[free] < self.cutoff]
            block = Block(problem, np.append(np.array(included, dtype=np.int64), free))
            guess = np.zeros(len(block.ridges))
        block.fit(included, np.inf, guess, room=int(problem.widths[free].max(initial=0)))
        bounds = block.additions(free, min(self.cutoff, 1e3))
        self.work += 500.0 * problem.X.rows * (len(free) + 1)
        return self._refit_suspects(included, free, bounds)
