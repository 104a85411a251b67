"""Minimising a criterion over all subsets, with a bound on the score of every one that is allowed.

A subset beats the best score only if its loss is below a threshold, which depends on its size and its number of
parameters. Everything here bounds the *ratio* of a subset's loss to its threshold: the proof is complete when no
ratio can be below 1.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from subsetopt.core.arrays import Support, as_support
from subsetopt.core.certificate import CriterionCertificate, Outcome, status_of
from subsetopt.core.errors import SeparationError
from subsetopt.core.problem import COMPRESS_LIMIT, Refit
from subsetopt.core.solution import Solution
from subsetopt.estimators.base import Sample
from subsetopt.estimators.exact import ExactSubset, certified, coverage, for_search
from subsetopt.estimators.path import Path
from subsetopt.search.native import SURVEY_SCANS, out_of_reach
from subsetopt.search.sizes import beat_thresholds
from subsetopt.selection.criteria import Criterion
from subsetopt.selection.sweeps import Sweep, fit_path

LEAST_TOLERANCE = 1e-8  # the search for subsets below a threshold stops a little short of it


class CriterionProof:
    """A quick path first. Then each size is searched only for subsets that would beat the best score."""

    def __init__(self, sweep: Sweep, sample: Sample, criterion: Criterion) -> None:
        assert isinstance(sweep.estimator, ExactSubset)
        self.sweep, self.sample, self.criterion, self.estimator = sweep, sample, criterion, sweep.estimator
        self.problem, self.settings = for_search(sample), sweep.estimator._settings(sample, [])
        self.tolerance = max(self.settings.gap_tol, LEAST_TOLERANCE)
        self.included_rank = self.problem.refit(self.problem.include).rank
        self.rows: dict[int, Solution] = {}
        self.nodes = 0

    @property
    def best(self) -> float:
        """The best score so far, times the criterion's sign."""
        return float(np.nanmin([np.inf, *(self.criterion.sign * self.criterion(row) for row in self.rows.values())]))

    @cached_property
    def full(self) -> Refit | None:
        """The model of all features, where it says something and is quick to fit."""
        problem = self.problem
        if self.criterion.wide or problem.X.count > COMPRESS_LIMIT:
            return None
        return problem.refit(as_support([*problem.include, *np.flatnonzero(problem.candidates)]))

    def _fit_sizes(self, sizes: list[int], share: float, tasks: int) -> bool:
        """Add these sizes' rows. False if separation ended the path before the last."""
        share = share if self.settings.solver == "native" else 0.9
        sample = replace(self.sample, clock=self.sample.clock.share(share))
        try:
            solutions = fit_path(self.sweep._replace(values=sizes), sample, max_tasks=tasks).solutions
        except SeparationError:
            if not self.rows:
                raise
            return False
        self.rows |= {solution.setting["k"]: solution for solution in solutions}
        self.nodes += sum(solution.certificate.nodes for solution in solutions if solution.certificate)
        return sizes[-1] in self.rows

    def _survey(self) -> tuple[list[int], str]:
        """Fit a row for each size that could win. Returns the sizes that the proof is about, and their description."""
        problem, sizes = self.problem, self.estimator._path_sizes(self.sample, self.sweep.values)
        complete = self._fit_sizes(sizes, 0.5, 3)
        if complete and self.estimator.k is None and self.sweep.values is None:
            beyond = range(sizes[-1] + 1, int(problem.allowed.sum()) + 1)
            if self.settings.constraints is None:  # then a feature that adds no parameter is of no use
                beyond = beyond[: int(min(self.criterion.most_parameters, len(beyond)))]
            best = self.best
            hopeful = [k for k in beyond if not out_of_reach(problem, k, SURVEY_SCANS) and self._ratio(best, k) < 1]
            if not hopeful or self._fit_sizes(hopeful, 0.3, 1):
                return [*sizes, *beyond], "subsets of any size"
            sizes, complete = [*sizes, *beyond], False
        sizes = sizes if complete else [k for k in sizes if k <= max(self.rows)]
        if sizes == list(range(len(problem.include), sizes[-1] + 1)):
            return sizes, f"subsets of size {sizes[-1]} or less"
        return sizes, f"subsets of size {' or '.join(map(str, sizes))} with no idle feature"

    def _least_rank(self, size: int) -> int:
        """Under constraints a feature may be chosen although it adds nothing, unless no columns are dependent."""
        picks = size - len(self.problem.include)
        if self.settings.constraints is not None:
            picks -= picks if self.full is None else len(self.full.columns) - self.full.rank
            picks -= int(self.problem.allowed.sum() - self.problem.candidates.sum()) - len(self.problem.include)
        return self.included_rank + max(picks, 0)

    def _ratio(self, best: float, size: int) -> float:
        """The bound on this size's ratios that comes from its row, or from the model of all features."""
        thresholds = self.criterion.threshold(best, size)
        threshold = thresholds[min(self._least_rank(size), len(thresholds) - 1)]
        if threshold == 0:
            return np.inf
        row = self.rows.get(size)
        if row is not None and row.certificate is not None and row.certificate.lower_bound > 0:
            return float(row.certificate.lower_bound / self.problem.unit / threshold)
        return float(self.full.floor / threshold) if self.full else 0.0

    def _adopt(self, support: Support) -> None:
        """Put a subset that beats the best score in the place of its size's row, if the constraints allow it."""
        constraints, size = self.settings.constraints, len(support)
        if constraints is not None and (len(constraints.coefficients) or not constraints.allows(support)):
            return
        old = self.rows[size].certificate if size in self.rows else None
        bound = old.lower_bound / self.problem.unit if old else 0.0
        outcome = Outcome(support, bound, solver=self.settings.solver, constrained=constraints is not None)
        setting = {"k": size} | self.sweep.setting
        self.rows[size] = certified(self.sample, self.problem, outcome, self.settings.gap_tol, setting)

    def _ratios(self, best: float, sizes: list[int]) -> dict[int, float]:
        """Bound every size's ratios, searching where that is needed. Better subsets that turn up become rows."""
        problem, constrained = self.problem, self.settings.constraints is not None
        ratios = {size: self._ratio(best, size) for size in sizes}
        unsettled = [size for size in sizes if ratios[size] < 1 - self.tolerance]
        if not unsettled:
            return ratios
        # The search knows no constraints, and passes over a subset that has an equal of a smaller size. So under
        # constraints it must take all sizes, and its bounds cannot be mixed with those of the rows.
        searched = [
            size
            for size in (sizes if constrained else unsettled)
            if self.estimator.k is not None or not out_of_reach(problem, size, SURVEY_SCANS)
        ]
        threshold = partial(self.criterion.threshold, best)
        frontiers = beat_thresholds(problem, searched, threshold, self.settings, self.sample.clock)
        self.nodes += sum(frontier.nodes for frontier in frontiers)
        for frontier in frontiers:
            if frontier.best:
                self._adopt(frontier.best[0][1])
        found = {frontier.goal.k: frontier.proved for frontier in frontiers}
        if not constrained:
            return {size: max(ratios[size], found.get(size, 0.0)) for size in sizes}
        if searched == list(range(len(problem.include), sizes[-1] + 1)) and min(found.values()) > min(ratios.values()):
            return found
        return ratios

    def _bound(self, best: float, ratios: dict[int, float]) -> float:
        """The score that no subset is below."""
        bound = best
        for size, ratio in ratios.items():
            if ratio < 1:
                thresholds = self.criterion.threshold(best, size)
                ranks = np.flatnonzero(thresholds)
                scores = self.criterion.scores(max(ratio, 0.0) * thresholds[ranks], ranks * 1.0, size)
                bound = min(bound, float(scores.min(initial=np.inf)))
        return bound

    def _recertify_winner(self, best: float, ratio: float) -> None:
        """A winner with factors need not have the least loss of its size. But no subset with less has as few
        parameters, or that would have won.
        """
        size, row = next(item for item in self.rows.items() if self.criterion.sign * self.criterion(item[1]) == best)
        old = row.certificate
        if old is not None and not old.proved:
            outcome = Outcome(row.support, min(ratio, 1.0) * row.loss, nodes=self.nodes, solver=old.solver)
            proof = certified(self.sample, self.problem, outcome, self.tolerance, row.setting).certificate
            subsets = f"subsets of size {len(row.support)} with at most {row.parameters} independent columns"
            if proof is not None and proof.proved:
                covers = coverage(self.sample, subsets, self.settings.constraints is not None)
                self.rows[size] = replace(row, certificate=replace(proof, covers=covers))

    def run(self) -> tuple[Path, CriterionCertificate]:
        sample, criterion = self.sample, self.criterion
        sizes, subsets = self._survey()
        best = np.nan
        while best != self.best:
            best = self.best
            ratios = self._ratios(best, sizes)
        least = min(ratios.values())
        status = status_of(1 - least, self.tolerance, sample.clock.reason)
        if status == "optimal" and best < np.inf:
            self._recertify_winner(best, least)
        if criterion.wide:
            subsets += f" with at most {int(criterion.most_parameters)} independent columns"
        proof = CriterionCertificate(
            criterion=criterion.name,
            score=criterion.sign * best,
            bound=criterion.sign * self._bound(best, ratios),
            status=status,
            covers=coverage(sample, subsets, self.settings.constraints is not None),
            seconds=sample.clock.elapsed,
            nodes=self.nodes,
        )
        rows = [self.rows[size] for size in sorted(self.rows)]
        return Path(self.estimator._with(), sample.design, sample.classes, rows), proof
