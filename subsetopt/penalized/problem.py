"""Least squares under a piecewise quadratic penalty, in the form that the branch and bound takes."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from subsetopt.core.problem import Model, Problem, Refit
from subsetopt.core.squares import Squares
from subsetopt.numerics.arrays import Bools, Floats, Ints, Support, indices
from subsetopt.penalized.pieces import HIGH, LINEAR, LOW, QUADRATIC, Pieces, descend

ROUNDS = 20  # of a refit, each a linear solve and some sweeps


@dataclass(frozen=True, kw_only=True)
class PenalizedSquares(Squares):
    """Minimise the value of least squares plus each coefficient's penalty.

    The search chooses a piece for each column, so its *features* are the pieces. A support lists those of the
    coefficients that are not at their origin, and a node's free features are the pieces that it allows.
    """

    model: ClassVar[Model] = Model.PENALIZED

    pieces: Pieces
    plain: Problem  # without the penalty, and with a feature for each column

    @staticmethod
    def of(problem: Problem, pieces: Pieces) -> PenalizedSquares:
        count = problem.X.count
        plain = replace(problem, owner=np.arange(count), allowed=np.ones(count, dtype=bool), include=())
        moved = np.flatnonzero(pieces.origin)
        at_origin = plain.loss_at(moved, pieces.origin[moved]) + plain.ridges @ pieces.origin**2
        pieces = pieces.up_to(at_origin + pieces.total(pieces.origin))
        return plain.as_kind(PenalizedSquares, allowed=np.ones(len(pieces.table), bool), pieces=pieces, plain=plain)

    @property
    def squares(self) -> Problem:
        return self.plain

    @cached_property
    def candidates(self) -> Bools:
        return self.allowed

    def support_of(self, point: Floats) -> Support:
        point = self.pieces.clipped(point)
        return tuple(self.pieces.holding(point)[point != self.pieces.origin].tolist())

    def point_of(self, fit: Refit) -> Floats:
        point = np.zeros(self.X.count)
        point[fit.columns] = fit.coefficients
        return point

    def residual_at(self, point: Floats) -> Floats:
        used = np.flatnonzero(point)
        return self.y - self.X.combine(used, point[used])

    def value_at(self, point: Floats) -> float:
        residual = self.residual_at(point)
        return float(residual @ residual + self.ridges @ point**2) + self.pieces.total(point)

    def _stationary(self, block: Floats, gram: Floats, columns: Ints, chosen: Ints, start: Floats) -> Floats:
        """Return the stationary point of the quadratic on these pieces, each coefficient moved into its piece."""
        table = self.pieces.table[chosen]
        free = np.flatnonzero(~self.pieces.is_point[chosen])
        hessian = gram[np.ix_(free, free)] + np.diag(table[free, QUADRATIC])
        point = start.copy()
        for _ in range(2 if len(free) else 0):  # the second is iterative refinement
            pull = block @ (self.y - point @ block) - (self.ridges[columns] + table[:, QUADRATIC]) * point
            point[free] += np.linalg.lstsq(hessian, (pull - table[:, LINEAR] / 2)[free], rcond=1e-15)[0]
        return np.clip(point, table[:, LOW], table[:, HIGH])

    def refit(self, support: Support, columns: Ints | None = None) -> Refit:
        """Descend from these pieces to a local minimum over their columns. It need not be the least on the pieces."""
        pieces = self.pieces
        best = pieces.origin.copy()
        chosen = pieces.holding(best)
        chosen[pieces.column[list(support)]] = support
        used = np.union1d(pieces.column[indices(support)], np.flatnonzero(best))
        block = self.X.take(used)
        gram = block @ block.T + np.diag(self.ridges[used])
        least = self.value_at(best)
        point = pieces.nearest[chosen]
        for _ in range(ROUNDS):
            point[used] = self._stationary(block, gram, used, chosen[used], point[used])
            if (value := self.value_at(point)) < least:
                best = point.copy()
                least = value
            part = point[used]
            descend(pieces.table, pieces.starts, gram, used, part, block @ self.y - gram @ part)
            point[used] = part
            before, chosen = chosen, pieces.holding(point)
            if (before == chosen).all():
                break
        if (value := self.value_at(point)) < least * (1 - 1e-13):
            best = point
            least = value
        used = np.flatnonzero(best)
        return Refit(support, used, best[used], least, np.ones(len(used), dtype=bool), lower_bound=least)

    def refined(self, fit: Refit, cutoff: float = math.inf) -> Refit:
        return fit
