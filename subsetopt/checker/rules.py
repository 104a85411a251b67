"""Constraints: in every row, the weights of a subset's features must not sum to more than the limit."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from subsetopt.checker.columns import U
from subsetopt.numerics.arrays import Bools, Floats


class Rules:
    """Linear constraints on the selection. Each row is a list of distinct features, their weights, and a limit."""

    def __init__(self, rows: Sequence[Any], features: int) -> None:
        self.features = features
        self.limits = np.array([limit for _, _, limit in rows], float)
        self.row = np.repeat(np.arange(len(rows)), [len(members) for members, _, _ in rows])
        self.member = np.array([member for members, _, _ in rows for member in members], np.int64)
        self.weight = np.array([weight for _, weights, _ in rows for weight in weights], float)
        self.needed = np.zeros(features, dtype=bool)  # any other feature can leave an allowed subset
        self.needed[self.member[self.weight < 0]] = True

    def _by_row(self, values: Floats) -> Floats:
        return np.bincount(self.row, values, len(self.limits))

    def allow(self, held: Bools) -> bool:
        """Decide exactly whether a subset meets every constraint: a correctly rounded sum keeps its sign."""
        terms = self.weight * held[self.member]
        close = self._by_row(terms) + self._rounding(terms) > self.limits
        return all(math.fsum([*terms[self.row == row], -self.limits[row]]) <= 0 for row in np.flatnonzero(close))

    def _rounding(self, terms: Floats) -> Floats:
        return 2 * U * (self._by_row(terms != 0) + 8) * (self._by_row(np.abs(terms)) + np.abs(self.limits))

    def deduce(self, held: Bools, free: Bools, picks: int) -> tuple[Bools, Bools] | None:
        """Propagate: return the free features that all allowed subsets of at most `picks` more hold, and none does.

        None if there is no such subset.
        """
        row = self.row
        member = self.member
        weight = self.weight
        is_free = free[self.member]
        terms = weight * held[member]
        ease = np.minimum(weight, 0.0) * is_free
        room = self.limits - self._by_row(terms) + self._rounding(terms + ease)
        relief = self._by_row(ease)
        best = np.zeros(len(room))
        np.minimum.at(best, row, ease)
        if (np.maximum(relief, picks * best) > room).any():
            return None
        others = relief[row] - ease
        left = room[row]
        forced, barred = np.zeros((2, self.features), dtype=bool)
        forced[member[is_free & (others > left)]] = True
        barred[
            member[is_free & (weight + np.maximum(others, (picks - 1) * best[row]) > left + 4 * U * np.abs(weight))]
        ] = True
        for tight in np.flatnonzero((picks - 1) * best > room):  # every pick must go to a member
            barred |= free & ~np.isin(np.arange(self.features), member[row == tight])
        easing = self._by_row(ease < 0)
        parent = self._by_row((ease < 0) * member).astype(np.int64)[row]  # where a row has one such feature
        needs = is_free & (weight > 0) & (weight > left) & (easing[row] == 1)
        children = np.unique(member[needs] * self.features + parent[needs]) // self.features
        return forced, barred | (free & (np.bincount(children, minlength=self.features) >= picks))
