"""The Hessian of a smooth loss on a growing set of columns, for solvers that keep it over many steps."""

from __future__ import annotations

from typing import Any

import numpy as np

from subsetopt.core.newton.losses import Evaluation
from subsetopt.numerics.arrays import Floats, Ints, indices
from subsetopt.numerics.stacked import stacked, stacked_products

STRIP = 96  # design columns that are added at once, so that little more than one triangle is computed
LEAST_CURVATURE = 1e-12  # of any row, so that the matrix is definite where rows are split off


class Hessian:
    """The Hessian at one evaluation, with the intercepts eliminated, moved `damping` of the way to the stiffness.

    Attributes
    ----------
    gram, links
        For the columns in the order of their adding: the matrix, which has spare rows past `count`, and how far the
        intercepts fall when each coefficient rises.
    """

    def __init__(self, problem: Any, at: Evaluation, stiffness: float = 0.0, damping: float = 0.0) -> None:
        self.problem = problem
        self.at = at
        self.undamped_share = max(1 - damping, 0.0)
        self.added = damping * stiffness * problem.weights + LEAST_CURVATURE * problem.response.weights
        self.inverse = np.linalg.inv(stacked_products(self._curve, problem.ones, problem.ones, problem.contrasts))
        self.places = np.full(problem.X.count, -1)
        self.count = 0
        self.gram = np.empty((0, 0))
        self.links = np.empty((problem.intercepts, 0))
        self._rows = problem.ones  # the unweighted design columns after the intercept's, and then spare rows

    def _end(self, count: int) -> int:
        """The rows that hold the intercept and this many columns."""
        return int(len(self.problem.ones) + count // self.problem.outputs)

    @property
    def block(self) -> Any:
        """The unweighted columns in the order of their adding; see `stacked`."""
        return stacked(self._rows[self._end(0) : self._end(self.count)], self.problem.contrasts)

    def _curve(self, block: Floats) -> Floats:
        curved = self.at.curve(block)
        if self.undamped_share < 1:
            curved *= self.undamped_share
        curved += block * self.added
        return curved

    def _make_room(self, count: int) -> None:
        old = self.count
        room = count + count // 4
        rows = np.empty((self._end(room), self._rows.shape[1]))
        rows[: self._end(old)] = self._rows[: self._end(old)]
        gram = np.empty((room, room))
        gram[:old, :old] = self.gram[:old, :old]
        self._rows = rows
        self.gram = gram

    def _append(self, new: Ints) -> None:
        """Extend the Hessian by all outputs of these design columns."""
        problem = self.problem
        old = self.count
        self.count = count = old + len(new) * problem.outputs
        self.places.reshape(-1, problem.outputs)[new] = np.arange(old, count).reshape(len(new), -1)
        block = self._rows[self._end(old) : self._end(count)]
        np.divide(problem.X.plain.take(new), problem.root_weights[: block.shape[1]], out=block)
        products = stacked_products(self._curve, block, self._rows[: self._end(count)], problem.contrasts)
        links = products[:, : problem.intercepts]
        self.links = np.hstack([self.links, self.inverse @ links.T])
        self.gram[old:count, :count] = products[:, problem.intercepts :] - links @ self.links
        self.gram[:old, old:count] = self.gram[old:count, :old].T

    def add(self, columns: Ints) -> Ints:
        """Extend the Hessian by any of these columns that are new, and return the positions of all of them."""
        outputs = self.problem.outputs
        new = columns[self.places[columns] < 0]
        if outputs > 1:
            new = indices(list(dict.fromkeys((new // outputs).tolist())))
        if self.count + len(new) * outputs > len(self.gram):
            self._make_room(self.count + len(new) * outputs)
        for start in range(0, len(new), STRIP):
            self._append(new[start : start + STRIP])
        return np.asarray(self.places[columns])
