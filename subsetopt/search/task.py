"""One unit of the search's work: an open node goes in, better subsets and smaller nodes come out."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from subsetopt.constraints.rows import Constraints
from subsetopt.core.interval import Interval
from subsetopt.core.size_penalty import SizePenalty
from subsetopt.numerics.arrays import Floats, Ints, Support
from subsetopt.search.proof_log import Steps

TASK_WORK = 3e8  # multiplications of the compiled search in one task: some tens of milliseconds

Ranking = tuple[tuple[float, Support], ...]  # the best subset up to some size with its score, or nothing yet


@dataclass(frozen=True, eq=False)
class Node:
    """The subsets that hold `included` and otherwise only free features."""

    included: Support
    packed: bytes  # the free features, a bit each
    bounds: tuple[float, ...]  # for each of the goal's sizes, a score that none of them is below
    size: int | None = None  # if set, only the subsets of just this size
    hint: Any = None  # from the parent; it steers the work and has no bearing on what is proved
    origin: tuple[int, int] = (0, 0)  # for a proof: the record that deferred it, and its place there
    interval: Interval | None = None  # if set, only these positions of the nuisance parameter
    counts: tuple[int, int] | None = None  # if set, other nodes cover all but these counts; see `Goal.counts_rank`

    @property
    def free(self) -> Ints:
        return np.flatnonzero(np.unpackbits(np.frombuffer(self.packed, dtype=np.uint8)))

    def branches(self, feature: int) -> tuple[tuple[Support, bytes], tuple[Support, bytes]]:
        """Return `included` and `packed` for the child without this free feature, and for the child with it."""
        bits = bytearray(self.packed)
        bits[feature // 8] &= ~(0x80 >> feature % 8)
        packed = bytes(bits)
        return (self.included, packed), (tuple(sorted((*self.included, feature))), packed)


@dataclass(frozen=True)
class Goal:
    """For each of the rising `sizes`, the subset of at most that many features that scores lowest.

    With a `threshold` it is a list instead: the `count` best of those that score below that. A goal of several sizes
    has neither that nor a size penalty.
    """

    sizes: tuple[int, ...]
    keep: float  # 1 - tolerance: a subset must score this fraction of the one that it displaces
    count: int = 1
    exact_size: bool = False
    size_penalty: SizePenalty | None = None  # without one, the score is the value
    first_share: float = 1.0  # of the usual work, for the first task: on a long path every size soon needs a bound
    constraints: Constraints | None = None
    threshold: float | None = None
    label: str = ""  # tells it from goals of the same shape in one checkpoint
    semidefinite: bool = False  # whether that bound is used where it applies

    @property
    def is_path(self) -> bool:
        """Does it ask for the least value up to each size? A subset then serves larger sizes, and a bound smaller."""
        return self.size_penalty is None and self.threshold is None and not self.exact_size

    @cached_property
    def counts_rank(self) -> bool:
        """Whether a subset's *count* is its rank, which the score then depends on, or else its size."""
        return self.size_penalty is not None and self.size_penalty.penalizes_rank

    @property
    def k(self) -> int:
        return self.sizes[-1]

    def allows(self, support: Support) -> bool:
        fits = len(support) == self.k if self.exact_size else len(support) <= self.k
        return fits and (self.constraints is None or self.constraints.allows(support))

    def score(self, value: float, size: int, rank: int) -> float:
        return value if self.size_penalty is None else float(self.size_penalty.score(value, size, rank))

    def limit(self, score: float, size: int, rank: int) -> float:
        return score if self.size_penalty is None else float(self.size_penalty.limit(score, size, rank))

    def cutoff(self, ranking: Ranking) -> float:
        """The score that a subset must be below to be worth finding."""
        if self.threshold is not None:
            return self.threshold
        return ranking[0][0] * self.keep if ranking else np.inf


@dataclass(frozen=True)
class Task:
    node: Node
    goal: Goal
    rankings: tuple[Ranking, ...]  # for each size, as they were when the task was handed out
    number: int = 0  # how many tasks of this goal came before it
    growth: float = 1.0  # times the usual work, to hide the latency of Dask
    heuristic_work: float = 0.0  # that it may also spend on primal heuristics

    @property
    def share(self) -> float:
        return self.goal.first_share if self.number == 0 else self.growth


@dataclass(frozen=True)
class Result:
    found: list[Support] = field(default_factory=list)
    children: list[Node] = field(default_factory=list)
    nodes: int = 1
    unresolved: Floats | float = np.inf  # see `Frontier.unresolved`
    steps: Steps = field(default_factory=Steps)  # they defer the children in their order; complete only for a proof
    guess: Support | None = None  # a relaxation rounded, as a start for the primal heuristics
    work: float = 0.0  # that the tree took; see TASK_WORK
    heuristic_work: float = 0.0
