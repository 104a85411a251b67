"""Scoring least-squares moves on a swept Gram matrix, and tabu search there."""

from __future__ import annotations

import numpy as np

from subsetopt.core.problem import Problem
from subsetopt.core.size_penalty import SizePenalty
from subsetopt.heuristics.moves import Moves, MoveScorer
from subsetopt.heuristics.sweeps import BARRED, CHOSEN, HELD, OUTSIDE, Tableau, list_moves, settle
from subsetopt.heuristics.tabu import tabu_search
from subsetopt.numerics.arrays import Floats, Support, as_support
from subsetopt.numerics.tolerances import NEGLIGIBLE_VALUE

TABU_STEPS = 300  # from one start; more would gather too much rounding


class Sweeps:
    """A Gram matrix of a problem's columns in `order`, and then y, with a subset swept."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.order = np.argsort(problem.owner, kind="stable")
        size = problem.X.count + 1
        self._tableau = Tableau(
            matrix=np.empty((size, size)),
            starts=np.append(0, np.cumsum(problem.widths)),
            roles=np.empty(problem.features, dtype=np.int64),
            swept=np.empty(size, dtype=bool),
            listed=np.empty(size, dtype=np.int64),
            work=np.empty((size, size)),
        )

    def load(self, gram: Floats, support: Support) -> None:
        self.gram = gram
        self._tableau.matrix[:] = gram
        self._tableau.swept[:] = False
        self.take(support)

    def take(self, support: Support) -> None:
        tableau = self._tableau
        tableau.roles[:] = np.where(self.problem.candidates, OUTSIDE, BARRED)
        tableau.roles[list(support)] = CHOSEN
        tableau.roles[list(self.problem.include)] = HELD
        settle(tableau)
        self.size = len(support)
        self.rank = int(np.count_nonzero(tableau.swept))
        value = tableau.matrix[-1, -1]
        self.value = value if value > NEGLIGIBLE_VALUE else 0.0

    def moves(self, add: bool, drop: bool, swap: bool) -> Moves:
        room = (self.size + 1) * (self.problem.features + 1) if swap else self.problem.features + 1
        moves = np.empty((3, room), dtype=np.int64)
        values = np.empty(room)
        count = list_moves(self._tableau, add, drop, swap, moves, values)
        leaving, entering, change = moves[:, :count]
        return Moves(leaving, entering, values[:count], self.rank + change)

    def tabu(self, start: Support, k: int, penalty: SizePenalty, random: np.random.Generator) -> Support:
        """Return the best subset that a tabu search finds on the latest matrix. It leaves another subset swept."""
        self.load(self.gram, start)
        features = self.problem.features
        tenures = random.integers(2, 4 + features // 8, TABU_STEPS)
        table = np.array([penalty.size_factors, penalty.size_charges, penalty.rank_factors, penalty.rank_charges])
        roles = self._tableau.roles.copy()
        tabu_search(self._tableau, table, k, tenures, np.zeros(features, dtype=np.int64), roles)
        return as_support(np.flatnonzero((roles == CHOSEN) | (roles == HELD)))


class GramScorer(MoveScorer):
    """Scores the moves of a least-squares problem whose Gram matrix fits in memory."""

    def __init__(self, problem: Problem) -> None:
        self.sweeps = Sweeps(problem)
        order = self.sweeps.order
        self._gram = np.empty((problem.X.count + 1,) * 2)
        self._gram[:-1, :-1] = problem.gram[np.ix_(order, order)]
        self._gram[-1, :-1] = self._gram[:-1, -1] = problem.correlations[order]
        self._gram[-1, -1] = problem.y @ problem.y
        self._support: Support | None = None

    def move_to(self, support: Support) -> tuple[float, int]:
        """Sweep to this subset. One more than a move away is swept afresh, so that rounding does not pile up."""
        if self._support is None or len(set(support) ^ set(self._support)) > 2:
            self.sweeps.load(self._gram, support)
        elif support != self._support:
            self.sweeps.take(support)
        self._support = support
        return self.sweeps.value, self.sweeps.rank

    def moves(self, add: bool, drop: bool, swap: bool) -> Moves:
        return self.sweeps.moves(add, drop, swap)

    def tabu(self, start: Support, k: int, penalty: SizePenalty, random: np.random.Generator) -> Support:
        self.move_to(start)
        self._support = None
        return self.sweeps.tabu(start, k, penalty, random)
