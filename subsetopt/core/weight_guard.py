"""Columns that very uneven weights make look dependent.

Every refit and bound judges rounding against a weighted column's whole length. If some rows are far heavier than the
rest, a real difference on the light ones is then taken for rounding, and the models that use it are never seen.
Positive weights change no dependency, so the bases under equal weights must stay independent under the real ones.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from subsetopt.core.absorbed_factor import absorb_factor
from subsetopt.core.bases import TOLERATED, Bases, nearness
from subsetopt.core.clock import Clock
from subsetopt.core.problem import Problem
from subsetopt.core.squares import COMPRESS_LIMIT, Squares
from subsetopt.losses.squared import Squared
from subsetopt.numerics.arrays import Floats, Ints, Support, as_support
from subsetopt.numerics.columns import standardize
from subsetopt.numerics.qr import triangle

EVEN = TOLERATED**2  # the largest ratio of weights that gets no second look. They shrink a difference by its root
CLEAR = 2.0  # times the resolution, so that a difference at its very edge raises no alarm
DAMPING = 1e-9  # with this ridge, no difference within the resolution moves a value by 1e-9 of itself
MOST_WORK = 1e11  # for one size; see `Basis.work`


def _plain(problem: Problem, weights: Floats, margin: float) -> Squares:
    """The stored columns of a table's own problem under these weights, with no target and no ridge."""
    weights = weights / weights.sum()
    columns, scaling = standardize(problem.source.matrix, weights, problem.centred)
    resolution = margin * scaling.resolution
    return problem.as_kind(
        Squares,
        loss=Squared(),
        X=columns,
        y=np.zeros(columns.rows),
        owner=problem.owner[:: problem.outputs],
        norms=((scaling.length > 0) & (resolution < 1)) * 1.0,
        scale=np.zeros(columns.count),
        resolution=np.append(resolution, 0.0),
        root_weights=np.sqrt(weights),
        source=replace(problem.source, scaling=scaling),
        contrasts=np.ones((1, 1)),
        ridge=0.0,
        length=1.0,
    )


class _Look:
    """At two problems that differ only in their weights."""

    def __init__(self, weighted: Problem, even: Problem) -> None:
        self.weighted = weighted
        self.bases = Bases(even)
        self._verdicts: dict[int, Support | None] = {}

    def _faintest(self, columns: Ints) -> int:
        """The feature of the column that adds least to those before it."""
        added = np.abs(triangle(self.weighted.X.take(columns)).diagonal()) / self.weighted.resolution[columns]
        return int(self.weighted.owner[columns[added.argmin()]])

    def _verdict(self, k: int, clock: Clock) -> Support | None:
        work = 0.0
        for basis in self.bases.up_to(k):
            if work > MOST_WORK or (work and clock.overdue) or len(basis.columns) > COMPRESS_LIMIT:
                return None
            risk = self.weighted.resolution[basis.columns] @ nearness(self.weighted.X.take(basis.columns))
            if not risk < basis.safe:
                return (self._faintest(basis.columns),)
            work += basis.work
        return ()

    def hidden(self, k: int, clock: Clock) -> Support | None:
        k = self.bases.alike(k)
        for size, verdict in self._verdicts.items():
            if size >= k if verdict == () else size <= k:
                return verdict
        self._verdicts[k] = self._verdict(k, clock)
        return self._verdicts[k]


def _looks(weighted: Problem, even: Problem, may_absorb: bool, clock: Clock) -> list[_Look]:
    """In the form that the solver takes."""
    one, other = (absorb_factor(weighted), absorb_factor(even)) if may_absorb else (None, None)
    if one is None or other is None:
        return [_Look(weighted.compressed(clock), even.compressed(clock))]
    return [
        _Look(one.factor_cases.without, other.factor_cases.without),
        _Look(one.factor_cases.within, other.factor_cases.within),
    ]


class WeightGuard:
    """Looks for subsets that a problem's weights hide. `may_absorb` says whether the solver may use `absorb_factor`.

    It is made before the search, which may leave no time for its pass over the rows.
    """

    def __init__(self, problem: Problem, clock: Clock, may_absorb: bool = False) -> None:
        self._constant: Support = ()
        self._looks: list[_Look] = []
        self._even: Problem | None = None
        weights = problem.weights[: len(problem.source.target)]
        if weights.max() <= EVEN * weights.min():
            return
        weighted = _plain(problem, weights, 1.0)
        even = _plain(problem, np.ones(len(weights)), CLEAR)
        self._even = even if problem.loss.in_units_of_y else None
        allowed = problem.allowed[weighted.owner]
        carrying = weighted.norms > 0
        self._constant = as_support(weighted.owner[allowed & ~carrying & (even.norms > 0)])
        if problem.ridges[:: problem.outputs][allowed & carrying].min(initial=np.inf) < DAMPING:
            self._looks = _looks(weighted, even, may_absorb, clock)
        if not clock.expired:
            self.hidden(len(problem.include) + 1, clock)  # with no dependencies, that serves for every size

    def hidden(self, k: int, clock: Clock) -> Support | None:
        """Features that only the weights make constant, a copy or a combination, in a subset of k or fewer.

        A solver's bound holds only if there is none. None if that was too much to settle.
        """
        if self._constant and k > 0:
            return self._constant
        for look in self._looks:
            if (verdict := look.hidden(k, clock)) != ():
                return verdict
        return ()

    def fakes_exact_fit(self, support: Support) -> bool:
        """For a subset whose weighted residual is lost in rounding: does it plainly miss the light rows?"""
        if (even := self._even) is None:
            return False
        rows = even.X.rows
        targets, scaling = standardize(even.source.target.reshape(rows, -1), np.full(rows, 1 / rows), even.centred)
        for target, own in zip(targets.take(slice(None)), scaling.resolution, strict=True):
            problem = replace(even, y=target, resolution=TOLERATED * np.append(even.resolution[:-1] / CLEAR, own))
            if (absorb_factor(problem) or problem).refit(support).value > 0:
                return True
        return False
