"""Branch-and-bound for a smooth loss. Every bound is the value of a dual-feasible point."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from subsetopt.core.problem import Problem
from subsetopt.numerics.arrays import Floats, Ints, Support
from subsetopt.search.bounds.relaxation import worths
from subsetopt.search.bounds.smooth import FITTED, POINT, START, Fitting, bound_additions, bound_fit
from subsetopt.search.dive import Dive
from subsetopt.search.task import Node

FULL_LIMIT = 100  # columns, past which a fit of them all costs more than it prunes


class Block:
    """Some features' columns in the form that the kernels take, and one warm-started fit on them."""

    def __init__(self, problem: Problem, features: Ints) -> None:
        self.problem, first = problem, int(problem.centred)
        self.loss: Any = problem.loss
        columns, widths = problem.columns_of(features), problem.widths[features]
        self.rows, self.ridges = problem.unweighted(columns), np.append(np.zeros(first), problem.ridges[columns])
        self.spans = np.zeros((problem.features, 2), dtype=np.int64)
        self.spans[features] = np.column_stack([first + np.cumsum(widths) - widths, widths])
        self.by_row = np.empty((START + 1, problem.X.rows))
        self.cold_value = problem.weights @ problem.loss.values(problem.target, 0.0)

    def _rows_of(self, features: Support) -> Ints:
        own = (row for start, width in self.spans[list(features)].tolist() for row in range(start, start + width))
        return np.array([*range(self.problem.centred), *own], dtype=np.int64)

    def fit(self, features: Support, cutoff: float, guess: Floats, room: int = 0) -> float:
        """A bound on every subset of these features. `guess` has a coefficient per row, and is updated."""
        self.columns = self._rows_of(features)
        if (bound := self._run(cutoff, guess, room)) < 0:  # a dependent column changes nothing, so leave those out
            plain = self.problem.squares.refit(features)
            self.columns = self.columns[np.append(np.ones(int(self.problem.centred), dtype=bool), plain.independent)]
            bound = self._run(cutoff, 0 * guess, room)
            bound = bound if bound > 0 and self.problem.covers_subsets(plain) else 0.0
        guess[:] = 0.0
        guess[self.columns] = self.fitting.by_column[POINT, : len(self.columns)]
        return bound

    def _run(self, cutoff: float, guess: Floats, room: int) -> float:
        problem, size, start = self.problem, len(self.columns) + room, guess[self.columns]
        self.fitting = Fitting(
            rows=self.rows,
            y=problem.target,
            weights=problem.weights,
            ridges=self.ridges,
            by_row=self.by_row,
            by_column=np.zeros((5, size)),
            factor=np.empty((size, size)),
        )
        fitted = start @ self.rows[self.columns]
        warm = problem.weights @ problem.loss.values(problem.target, fitted) < self.cold_value
        self.fitting.by_column[POINT, : len(start)], self.by_row[FITTED] = start * warm, fitted * warm
        return bound_fit(self.loss, self.fitting, self.columns, cutoff)

    def additions(self, candidates: Ints, cutoff: float) -> Floats:
        """A bound on the last fit with each candidate added."""
        bounds, columns = np.empty(len(candidates)), np.resize(np.append(self.columns, 0), len(self.fitting.factor))
        bound_additions(self.loss, self.fitting, columns, len(self.columns), self.spans[candidates], cutoff, bounds)
        return bounds


class SmoothDive(Dive):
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
        dual = block.loss.duals(problem.target, block.by_row[FITTED])
        rows, curvature = block.rows, problem.weights * block.loss.room(problem.target, dual)
        held = rows[block.columns] * curvature
        links = held @ rows.T
        left = rows**2 @ curvature - (links * np.linalg.lstsq(links[:, block.columns], links)[0]).sum(axis=0)
        scores = (rows @ (problem.weights * dual)) ** 2 / (np.abs(left) + 1e-12)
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
        bounds = block.additions(free, min(self.cutoff, 1e100))
        self.work += 500.0 * problem.X.rows * (len(free) + 1)
        return self._refit_suspects(included, free, bounds)
