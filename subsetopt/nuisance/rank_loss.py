"""Differences between columns that a large variance ratio hides in rounding.

Positive weights change no dependency. But they shrink what lies between the clusters, while the rounding within them
stays. A search then takes a real difference for a dependency, and its bound is that of a smaller model. So the bases
at the ratio 0 must keep a safe risk; see `core.bases`.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from subsetopt.core.bases import SAFE, TOLERATED, Bases, Basis, nearness
from subsetopt.core.clock import Clock
from subsetopt.core.interval import Interval
from subsetopt.numerics.arrays import Ints

BRIEF_WORK = 1e9  # for one size, where little can be hidden; see `Basis.work`
MOST_WORK = 2e10  # where much can


class _Survey:
    """The bases for one size, as far as they have been gone through, with their risks at the ratio 0."""

    def __init__(self, bases: Iterator[Basis]) -> None:
        self.waiting = bases
        self.next = next(bases, None)
        self.risks: list[tuple[float, Basis]] = []
        self.work = 0.0

    def record(self, risk: float, basis: Basis) -> None:
        self.risks.append((risk, basis))
        self.work += basis.work
        self.next = next(self.waiting, None)


def _ridge_suffices(family: Any) -> bool:
    """Does it alone keep the columns apart?"""
    problem = family.problem
    columns = np.flatnonzero(problem.allowed[problem.owner] & (problem.norms > 0))
    rounding = family.split.resolution[columns] * len(columns)
    return bool((rounding < SAFE * np.sqrt(problem.ridges[columns])).all())


def _risk(family: Any, columns: Ints, position: float) -> float:
    point = Interval(position, position)
    block = np.hstack([family.split.within[columns], family.whitened_between(columns, point)])
    return float(family.resolution(point)[columns] @ nearness(block))


class RankLoss:
    """Says in which intervals of one `VarianceRatio` a search may pass over a subset. Threads may share it."""

    def __init__(self) -> None:
        self._bases: Bases | None = None
        self._surveys: dict[int, _Survey] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return RankLoss, ()

    def _survey(self, family: Any, k: int) -> _Survey:
        if self._bases is None:
            self._bases = Bases(replace(family.at(0.0).problem, resolution=family.problem.resolution))
        k = self._bases.alike(k)
        if k not in self._surveys:
            self._surveys[k] = _Survey(self._bases.up_to(k))
        return self._surveys[k]

    def is_possible(self, family: Any, k: int, interval: Interval, clock: Clock) -> bool | None:
        """Among subsets of up to k features. None if the time ran out first; the next call goes on from there."""
        if _ridge_suffices(family):
            return False
        end = Interval(interval.high, interval.high)
        least_root = float(family.root_weights(end).min())  # no distance shrinks by more
        is_mild = least_root * TOLERATED >= 1
        with self._lock:
            survey = self._survey(family, k)
            while survey.next is not None and survey.work < (BRIEF_WORK if is_mild else MOST_WORK):
                if survey.work and clock.expired:
                    return None
                survey.record(_risk(family, survey.next.columns, 0.0), survey.next)
            if survey.next is not None and not is_mild:
                return True
            suspects = [basis for risk, basis in survey.risks if not risk < basis.safe * least_root]
        for done, basis in enumerate(suspects):
            if done and clock.expired:
                return None
            if not _risk(family, basis.columns, interval.high) < basis.safe:
                return True
        return False
