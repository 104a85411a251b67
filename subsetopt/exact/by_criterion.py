"""Minimising a criterion over all subsets, with a bound on the score of every one that is allowed."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

import numpy as np

from subsetopt.constraints.refit import constrained_refit
from subsetopt.core.certificate import CriterionCertificate, Outcome, status_of
from subsetopt.core.problem import Problem, Refit
from subsetopt.core.size_penalty import BARRED, SizePenalty
from subsetopt.core.solution import Solution
from subsetopt.data.sample import Sample
from subsetopt.errors import GapWarning, SeparationError
from subsetopt.exact.certified import (
    certified,
    checked_bound,
    coverage,
    for_search,
    refuse_separation,
    until_separation,
    with_separation,
)
from subsetopt.exact.criteria import QUASI, Criterion
from subsetopt.exact.feasible import feasible_sizes
from subsetopt.exact.rivals import Rivals, RivalSearch, Scale
from subsetopt.exact.solve import Answer, BySize
from subsetopt.heuristics.local_search import LocalSearch
from subsetopt.numerics.arrays import Support
from subsetopt.numerics.tolerances import TIED_INCUMBENT
from subsetopt.search.driver import search
from subsetopt.search.primal import KNOWN, SURVEY_SCANS, out_of_reach
from subsetopt.search.settings import Settings
from subsetopt.search.task import Goal

ROW_EFFORT = 0.25  # of one task, for the best subset of every size: enough for tables of twenty features or so


@dataclass(frozen=True)
class ByCriterion:
    """The subset with the best criterion, among those of these sizes or, if `unlimited`, of any size.

    The answer has a row for each of the sizes, which run on without a hole from that of the included features.
    """

    criterion: Criterion
    sizes: Sequence[int]
    unlimited: bool

    def answer(self, sample: Sample, settings: Settings) -> Answer:
        return _CriterionProof(self, sample, settings).run()


class _CriterionProof:
    """One search for the best score. The best subsets of each size are looked for afterwards, and briefly."""

    def __init__(self, question: ByCriterion, sample: Sample, settings: Settings) -> None:
        self.sample = sample
        self.problem = for_search(sample, settings)
        self.criterion = question.criterion
        criterion = question.criterion
        self.sizes = question.sizes
        self.unlimited = question.unlimited
        fingerprint = f"{settings.fingerprint} {criterion.name} {criterion.price:.12g} {criterion.rows:.12g}"
        fingerprint += f" {criterion.overdispersion:.12g}" if criterion.name in QUASI else ""
        self.settings = replace(settings, fingerprint=fingerprint)
        self.size_penalty = criterion.size_penalty
        self.constraints = settings.constraints
        self.largest = int(self.problem.allowed.sum()) if self.unlimited else self.sizes[-1]
        self.lists = settings.within is not None or settings.n_best > 1
        self.reach, self.beyond = self.largest, np.inf  # the largest size that is searched, and a bound on the rest
        self.has_factors = self.problem.widths[self.problem.candidates].max(initial=0) > self.problem.outputs
        self.included_rank = self.problem.refit(self.problem.include).rank

    def _score(self, row: Solution) -> float:
        return float(self.size_penalty.score(row.loss, len(row.support), row.parameters))

    def _row(self, outcome: Outcome) -> Solution:
        outcome = replace(outcome, constrained=self.constraints is not None)
        return certified(self.sample, self.problem, outcome, self.settings.gap_tol, {"k": len(outcome.support)})

    def _search(self) -> Outcome:
        """Search for the best subset by the criterion. If it separates the classes, retry with smaller sizes."""
        problem = self.problem
        base = len(self.problem.include)
        share = 0.95 if self.settings.solver == "native" else 0.3
        clock = self.sample.clock.share(min(share, 0.5) if self.lists else share)
        while True:
            reach = base
            while reach < self.largest and not (self.unlimited and out_of_reach(problem, reach + 1, SURVEY_SCANS)):
                reach += 1
            _, feasible = feasible_sizes(problem, [self.largest], self.settings, clock)
            reach = max(reach, len(feasible))
            goal = Goal((reach,), self.settings.keep, size_penalty=self.size_penalty)
            (outcome,) = search(
                problem, [goal], self.settings, clock, [feasible], describe=self.criterion.progress_line
            )
            try:
                refuse_separation(self.sample, self._row(outcome))
            except SeparationError as error:
                if len(outcome.support) == base:
                    raise
                self.largest = len(outcome.support) - 1
                self.unlimited = False
                warnings.warn(f"Sizes from {self.largest + 1} on are left out. {error}", GapWarning, stacklevel=5)
                continue
            self.reach = reach
            if reach < self.largest:
                redundant = 0 if self.constraints is None else int(self.constraints.may_need_redundant.sum())
                rank = self.included_rank + max(reach + 1 - base - redundant, 0)
                self.beyond = float(self.size_penalty.score(0.0, reach + 1, rank))
            return replace(outcome, bound=min(outcome.bound, self.beyond))

    def _rows(self, winner: Outcome) -> dict[int, Solution]:
        """The best subset of each size by the criterion. With no factors, that is the one of least loss."""
        sizes = range(self.sizes[0], min(max(self.sizes[-1], len(winner.support)), self.largest) + 1)
        brief = replace(self.settings, max_tasks=1, effort=ROW_EFFORT, checkpoint=None, verbose=False)
        brief = replace(brief, n_best=1, proof_log=None)
        if self.problem.nuisance is not None:
            return self._rows_by_score(self._at_position_of(winner, sizes, brief), winner)
        rows = []
        if not self.has_factors or brief.solver != "native" or self.constraints is not None:
            rows = BySize(sizes).answer(self.sample, brief).solutions
        if not self.has_factors:
            return {row.setting["k"]: row for row in rows}
        known = [winner.support, *(row.support for row in rows)]
        return self._rows_by_score(
            self._best_of_each_size(self.problem, self.size_penalty, sizes, known, brief), winner
        )

    def _rows_by_score(self, outcomes: Iterable[Outcome], winner: Outcome) -> dict[int, Solution]:
        bounded = (replace(outcome, bound=max(outcome.bound, winner.bound)) for outcome in outcomes)
        return {row.setting["k"]: row for row in until_separation(self.sample, map(self._row_by_score, bounded))}

    def _best_of_each_size(
        self, problem: Problem, penalty: SizePenalty, sizes: range, known: list[Support], settings: Settings
    ) -> list[Outcome]:
        """Return an outcome for each size of which a subset is found. Its bound is on the score."""
        clock = self.sample.clock
        forward = LocalSearch(problem, clock, penalty).walk(problem.include, add=True)
        steps = takewhile(lambda step: len(step.support) <= sizes[-1] and not clock.overdue, forward)
        goals = [Goal((k,), settings.keep, exact_size=True, size_penalty=penalty) for k in sizes]
        starts = [*known, *(step.support for step in steps)]
        outcomes = search(problem, goals, replace(settings, start=KNOWN), clock, starts)
        return [outcome for outcome in outcomes if outcome.score < BARRED]

    def _at_position_of(self, winner: Outcome, sizes: range, settings: Settings) -> Iterator[Outcome]:
        """Yield the best subset of each size at the winner's nuisance parameter, refitted with its own.

        A proof for each size would cost many times the winner's.
        """
        assert winner.fit is not None
        clock = self.sample.clock
        problem, scale = self.problem.surrogate(winner.fit)
        allowed, feasible = feasible_sizes(problem, sizes, settings, clock)
        outcomes = search(problem, [Goal(tuple(allowed), settings.keep)], settings, clock, [feasible])
        if self.has_factors:
            known = [winner.support, *(outcome.support for outcome in outcomes)]
            outcomes = self._best_of_each_size(problem, self.size_penalty.of_scaled(scale), sizes, known, settings)
        for outcome in outcomes:
            yield Outcome(outcome.support, 0.0, fit=self.problem.refit(outcome.support))

    def _row_by_score(self, outcome: Outcome) -> Solution:
        """Certify a subset from a lower bound on the scores of all subsets of its size.

        That bounds the loss of those with as few parameters, since a lower loss would give a lower score.
        """
        assert outcome.fit is not None
        size = len(outcome.support)
        rank = outcome.fit.rank
        row = self._row(replace(outcome, bound=float(self.size_penalty.limit(outcome.bound, size, rank))))
        assert row.certificate is not None
        subsets = f"subsets of size {size} with at most {rank // self.problem.outputs} independent columns"
        covers = coverage(self.sample, subsets, self.constraints is not None)
        return replace(row, certificate=replace(row.certificate, covers=covers))

    def _recertified(self, row: Solution, bound: float, nodes: int) -> Solution:
        """The winner's row, with the criterion's bound if that leaves it a smaller gap."""
        assert row.certificate is not None
        if row.certificate.proved:
            return row
        fit = constrained_refit(self.problem, self.constraints, row.support)
        other = self._row_by_score(Outcome(row.support, bound, nodes=nodes, fit=fit))
        assert other.certificate is not None
        return other if other.certificate.gap < row.certificate.gap else row

    def _row_among(self, rows: dict[int, Solution], support: Support, fit: Refit | None = None) -> Solution:
        """Certify a subset with the lower bound that `rows` has for its size, crediting the solver that proved it."""
        known = rows[len(support)].certificate if len(support) in rows else None
        fit = fit or constrained_refit(self.problem, self.constraints, support)
        if known is None:
            return self._row(Outcome(support, 0.0, fit=fit))
        if self.has_factors or self.problem.nuisance is not None:
            row = rows[len(support)]
            bound = self.size_penalty.score(known.lower_bound / self.problem.unit, len(support), row.parameters)
            return self._row_by_score(Outcome(support, float(bound) if known.lower_bound else 0.0, fit=fit))
        return self._row(Outcome(support, known.lower_bound / self.problem.unit, solver=known.solver, fit=fit))

    def _rivals(self, winner: Support, proof: CriterionCertificate) -> Rivals:
        criterion = self.criterion
        settings = replace(self.settings, proof_log=None)
        goal = Goal((max(self.reach, len(winner)),), settings.keep, size_penalty=self.size_penalty)
        scale = Scale(criterion.name, criterion.distance, criterion.widened)
        rivals = RivalSearch(self.sample, self.problem, goal, scale, settings, self.largest, self.beyond)
        return rivals.rivals(rivals.listing(winner, proof.proved), winner, proof.covers)

    def run(self) -> Answer:
        sample, criterion, constraints = self.sample, self.criterion, self.constraints
        found = self._search()
        size = len(found.support)
        bound = found.bound
        rows = self._rows(found)
        row = self._row_among(rows, found.support, found.fit)
        rows[size] = min(rows.get(size, row), row, key=self._score)
        least = min(map(self._score, rows.values()))
        size = min(k for k in rows if self._score(rows[k]) <= least * (1 + TIED_INCUMBENT))
        best = self._score(rows[size])
        bound = checked_bound(sample, self.reach, min(bound, best))
        status = status_of(1 - bound / best if best > 0 else 0.0, self.settings.gap_tol, found.reason)
        if status == "optimal":
            rows[size] = self._recertified(rows[size], bound, found.nodes)
        subsets = criterion.subsets(None if self.unlimited else self.largest)
        proof = CriterionCertificate(
            criterion=criterion.name,
            score=criterion(rows[size]),
            bound=criterion.of_price(bound),
            status=status,
            covers=coverage(sample, subsets, constraints is not None),
            seconds=sample.clock.elapsed,
            nodes=found.nodes,
        )
        rivals = self._rivals(rows[size].support, proof) if self.lists and not np.isnan(proof.score) else None
        if rivals is not None and (leader := rivals.members[0]).support != rows[size].support:
            size = len(leader.support)
            rows[size] = self._row_among(rows, leader.support)
            proof = replace(proof, score=criterion(rows[size]))
        if rivals is not None:
            others = tuple(self._row_among(rows, member.support) for member in rivals.members[1 : self.settings.n_best])
            rows[size] = replace(rows[size], runners_up=others)
        rows[size] = with_separation(sample, rows[size])
        return Answer([rows[k] for k in sorted(rows)], proof, rivals)
