"""Minimising PRESS over all subsets, with a bound on that of every one that is allowed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from subsetopt.core.certificate import CriterionCertificate, Outcome, status_of
from subsetopt.core.leave_one_out import LeaveOneOut
from subsetopt.core.size_penalty import BARRED, SizePenalty
from subsetopt.core.solution import Solution
from subsetopt.data.sample import Sample
from subsetopt.errors import InputError
from subsetopt.exact.by_criterion import ROW_EFFORT
from subsetopt.exact.certified import certified, checked_bound, coverage
from subsetopt.exact.criteria import Criterion
from subsetopt.exact.rivals import Rivals, RivalSearch, Scale
from subsetopt.exact.solve import Answer, BySize
from subsetopt.numerics.arrays import Support
from subsetopt.search.driver import search
from subsetopt.search.settings import Settings
from subsetopt.search.task import Goal


@dataclass(frozen=True)
class ByPress:
    """The subset of least PRESS, among those of these sizes or, if `unlimited`, of any size.

    The answer has a row for each of the sizes. That is its subset of least RSS, except at the winner's size.
    """

    criterion: Criterion
    sizes: Sequence[int]
    unlimited: bool

    def answer(self, sample: Sample, settings: Settings) -> Answer:
        criterion = self.criterion
        problem = sample.problem.as_kind(LeaveOneOut)
        largest = int(problem.allowed.sum()) if self.unlimited else self.sizes[-1]
        brief = replace(settings, max_tasks=1, effort=ROW_EFFORT, checkpoint=None, verbose=False, n_best=1)
        rows = {row.setting["k"]: row for row in BySize(self.sizes).answer(sample, brief).solutions}
        settings = replace(settings, fingerprint=f"{settings.fingerprint} press")
        goal = Goal((largest,), settings.keep, size_penalty=SizePenalty.free(problem))
        known = [row.support for row in rows.values()]
        (found,) = search(problem, [goal], settings, sample.clock, known, describe=criterion.progress_line)
        if found.fit is None or found.score >= BARRED / 2:
            raise InputError("press is undefined for every model found, since each fits some row exactly.")
        best = found.fit.value
        bound = checked_bound(sample, largest, min(found.bound, best))
        covers = coverage(sample, criterion.subsets(None if self.unlimited else largest), bool(settings.constraints))
        status = status_of(1 - bound / best if best > 0 else 0.0, settings.gap_tol, found.reason)

        def row_of(support: Support) -> Solution:
            other = rows[len(support)].certificate if len(support) in rows else None
            outcome = Outcome(support, other.lower_bound / problem.unit if other else 0.0)
            outcome = replace(outcome, constrained=settings.constraints is not None)
            return certified(sample, sample.problem, outcome, settings.gap_tol, {"k": len(support)})

        winner = row_of(found.support)
        rivals = None
        if settings.within is not None or settings.n_best > 1:
            scale = Scale(criterion.name, criterion.distance, criterion.widened)
            listing = RivalSearch(sample, problem, goal, scale, settings, largest)
            rivals = listing.rivals(listing.listing(found.support, status == "optimal"), found.support, covers)
            winner, *others = (row_of(member.support) for member in rivals.members[: settings.n_best])
            winner = replace(winner, runners_up=tuple(others))
            rivals = _with_losses(sample, rivals)
        rows[len(winner.support)] = winner
        score, seconds = criterion(winner), sample.clock.elapsed
        proof = CriterionCertificate("press", score, criterion.of_price(bound), status, covers, seconds, found.nodes)
        return Answer([rows[k] for k in sorted(rows)], proof, rivals)


def _with_losses(sample: Sample, rivals: Rivals) -> Rivals:
    """Give each rival its RSS as its value, from which the other criteria follow. Its score stays PRESS."""
    squares: Any = sample.problem.compressed()
    return replace(rivals, members=[one._replace(value=squares.refit(one.support).value) for one in rivals.members])
