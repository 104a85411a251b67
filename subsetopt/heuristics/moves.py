"""The protocol by which a model scores the additions, removals and swaps of its features."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from subsetopt.core.size_penalty import SizePenalty
from subsetopt.numerics.arrays import Floats, Ints, Support, as_support, indices

NO_FEATURE = -1


class Moves(NamedTuple):
    """Some moves from one subset, with the value and the rank of the subset that each leads to."""

    leaving: Ints
    entering: Ints
    values: Floats
    ranks: Ints

    @staticmethod
    def of(leaving: Ints | int, entering: Ints | int, values: Floats, ranks: Ints | int) -> Moves:
        """Make moves from arrays, of which all but the values may be one number for all."""
        leaving, entering, ranks = (np.broadcast_to(part, len(values)) for part in (leaving, entering, ranks))
        return Moves(leaving, entering, values, ranks)

    @staticmethod
    def joined(parts: list[Moves]) -> Moves:
        nothing = Moves(indices([]), indices([]), np.empty(0), indices([]))
        return Moves(*map(np.concatenate, zip(nothing, *parts, strict=True)))

    def sizes(self, support: Support) -> Ints:
        return len(support) + (self.entering != NO_FEATURE).astype(np.int64) - (self.leaving != NO_FEATURE)

    def applied(self, move: int, support: Support) -> Support:
        return as_support({*support, self.entering[move]} - {self.leaving[move], NO_FEATURE})


class MoveScorer(ABC):
    """Scores the moves from a current subset. No result rests on its values, since a refit has the last word.

    Attributes
    ----------
    exact
        Whether the values of `moves` are those of the refits, to rounding. If not, they only rank the moves, and
        the search asks `value_of` for the most promising.
    bounds_values
        Whether they are at least no higher than those of the refits.
    """

    exact = True

    @property
    def bounds_values(self) -> bool:
        return self.exact

    @abstractmethod
    def move_to(self, support: Support) -> tuple[float, int]:
        """Make this the current subset, and return its value and its rank."""

    @abstractmethod
    def moves(self, add: bool, drop: bool, swap: bool) -> Moves:
        """List the moves of these kinds. An addition that would not raise the rank is left out."""

    def value_of(self, support: Support, cutoff: float) -> float:
        """Fit a neighbour of the current subset. The fit may stop once its value is proved to be above the cutoff."""
        raise NotImplementedError

    def tabu(self, start: Support, k: int, penalty: SizePenalty, random: np.random.Generator) -> Support:
        """Return a promising subset of at most k features from a tabu search, or the start if there is no quick one."""
        return start

    def affordable_fits(self) -> float:
        """How many neighbours a thorough search fits at one step."""
        return math.inf
