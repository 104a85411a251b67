"""The Hessian of a smooth loss on a growing set of columns, for solvers that keep it over many steps."""

from __future__ import annotations

from typing import Any

import numpy as np

from subsetopt.core.newton.losses import Evaluation
from subsetopt.numerics.arrays import Floats, Ints

STRIP = 96  # columns that are added at once, so that little more than one triangle is computed
LEAST_CURVATURE = 1e-12  # of any row, so that the matrix is definite where rows are split off


class Hessian:
    """At one evaluation, with the intercepts solved for. It is `damping` of the way from the truth to the stiffness.

    Attributes
    ----------
    block, gram, links
        For the columns in the order of their adding: themselves unweighted, the matrix, and how far the intercepts
        fall when each coefficient rises. The first two have spare rows past `count`.
    """

    def __init__(self, problem: Any, at: Evaluation, stiffness: float = 0.0, damping: float = 0.0) -> None:
        self.problem, self.at, self.own_share = problem, at, max(1 - damping, 0.0)
        self.added = damping * stiffness * problem.weights + LEAST_CURVATURE * problem.response.weights
        self.curved_constants = self._curve(problem.constants)
        self.inverse = np.linalg.inv(self.curved_constants @ problem.constants.T)
        self.places, self.count = np.full(problem.X.count, -1), 0
        self.block, self.gram, self.links = (
            np.empty((0, problem.X.rows)),
            np.empty((0, 0)),
            np.empty((problem.intercepts, 0)),
        )

    def _curve(self, block: Floats) -> Floats:
        curved = self.at.curve(block)
        if self.own_share < 1:
            curved *= self.own_share
        curved += block * self.added
        return curved

    def _make_room(self, count: int) -> None:
        old, room = self.count, count + count // 4
        block, gram = np.empty((room, self.block.shape[1])), np.empty((room, room))
        block[:old], gram[:old, :old] = self.block[:old], self.gram[:old, :old]
        self.block, self.gram = block, gram

    def _append(self, new: Ints) -> None:
        old, count = self.count, self.count + len(new)
        block = np.divide(self.problem.X.take(new), self.problem.root_weights, out=self.block[old:count])
        links = self.curved_constants @ block.T
        self.places[new], self.count = np.arange(old, count), count
        self.links = np.hstack([self.links, self.inverse @ links])
        self.gram[old:count, :count] = self._curve(block) @ self.block[:count].T - links.T @ self.links
        self.gram[:old, old:count] = self.gram[old:count, :old].T

    def add(self, columns: Ints) -> Ints:
        """Take in those that are new, and return the places of all."""
        new = columns[self.places[columns] < 0]
        if self.count + len(new) > len(self.block):
            self._make_room(self.count + len(new))
        for start in range(0, len(new), STRIP):
            self._append(new[start : start + STRIP])
        return np.asarray(self.places[columns])
