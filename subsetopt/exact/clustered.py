"""The best subset beside a random intercept for each size, with a bound that holds for every ratio."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import islice

import numpy as np

from subsetopt.constraints.refit import constrained_refit, without_unneeded
from subsetopt.constraints.rows import Constraints
from subsetopt.core.certificate import Event, Outcome, Start
from subsetopt.core.clock import Clock
from subsetopt.core.pricing import Pricing
from subsetopt.core.problem import Problem, Refit
from subsetopt.core.progress import Describe, Progress, objective_line
from subsetopt.core.solution import Solution
from subsetopt.core.twins import without_idle
from subsetopt.data.sample import Sample
from subsetopt.errors import GapWarning
from subsetopt.exact.certified import certified
from subsetopt.exact.feasible import feasible_sizes
from subsetopt.heuristics.moves import walk
from subsetopt.heuristics.stepwise import forward
from subsetopt.mixed.contest import MOST_LISTED, Contest, Listed
from subsetopt.mixed.faint import Faintness
from subsetopt.mixed.profiles import NoMaximumError, Profile, Profiles
from subsetopt.mixed.ratios import Cell, Ratios
from subsetopt.mixed.steps import ProfiledMoves
from subsetopt.mixed.ties import idle_features, outside
from subsetopt.numerics.arrays import Support, as_support
from subsetopt.numerics.compiled import working_time
from subsetopt.numerics.threads import single_blas_thread
from subsetopt.search import native
from subsetopt.search.gathering import Wanted
from subsetopt.search.guesses import out_of_reach
from subsetopt.search.listing import list_subsets
from subsetopt.search.searcher import keep_fraction
from subsetopt.search.settings import Settings
from subsetopt.search.task import Goal

START_TASKS = 20  # of the search at one ratio, which gives the proof a subset to beat
START_SHARE, HOPELESS_SHARE = 0.25, 0.8  # of the time, for that search; the second is where no proof is in reach
HURRIED_SECONDS = 0.2  # past the grace, for the sizes that have no model yet
ROUNDING = 1e-9  # a gap that settling a subset may leave
WIDEST_FULL_MODEL = 200  # columns, up to which it is fitted for a bound that a stopped search may not have reached
BLURRED = (
    "Rounding blurs the fit of some subsets, or their likelihood is all but flat in the ratio of the variances, which "
    "leaves a gap. Centre columns that are far from 0, or use a small ridge."
)
HIDDEN = (
    "Some columns may differ so little, and only between clusters, that a large variance of the clusters hides the "
    "difference in rounding. That leaves a gap. Replace one of them by the difference, or use a small ridge."
)


def profiled_refit(sample: Sample, constraints: Constraints | None, support: Support) -> Refit | None:
    """`constrained_refit` at the subset's own best ratio."""
    profile = Profiles(Ratios(sample.split), constraints, Clock()).of(support)
    return profile and profile.fit


@dataclass
class Entry:
    """One goal, and how its search has gone."""

    goal: Goal
    contest: Contest
    nodes: int = 0
    start: Start | None = None
    history: list[Event] = field(default_factory=list)
    ruled_out: list[Support] = field(default_factory=list)  # each with all its subsets


class Search:
    """What the goals of one call share."""

    def __init__(self, sample: Sample, settings: Settings) -> None:
        self.sample, self.problem, self.clock = sample, sample.problem, sample.clock
        self.settings, self.quiet = settings, replace(settings, verbose=False)
        self.ratios = Ratios(sample.split)
        self.profiles = Profiles(self.ratios, settings.constraints, sample.clock)
        self.free = Pricing.free(self.problem)
        self._stepwise: list[Support] = []
        self._steps = self._forward(self.problem, self.profiles, settings, self.clock)
        self._tidied: dict[Support, Profile] = {}
        self._greedy: Iterator[Support] | None = None
        self._faintness = Faintness(self.ratios)

    def problem_at(self, place: float) -> Problem:
        return self.ratios.problem(Cell(place, place))

    @staticmethod
    def _forward(problem: Problem, profiles: Profiles, settings: Settings, whole_clock: Clock) -> Iterator[Support]:
        """Yield the models of forward selection. The search holds this generator, which must not hold the search."""
        if settings.start == "auto" and settings.constraints is None:
            clock = whole_clock.share(1.0)
            if profiles.is_late():
                return
            for support in walk(ProfiledMoves(profiles, Pricing.free(problem), clock), problem.include, add=True):
                yield support
                if clock.overdue:
                    break

    def stepwise_model(self, k: int) -> Support:
        """Of at most k features. Only an answer that may stay unproved needs it."""
        count = k - len(self.problem.include) + 1
        self._stepwise += islice(self._steps, max(count - len(self._stepwise), 0))
        return self._stepwise[:count][-1] if self._stepwise else self.problem.include

    @cached_property
    def _hurry(self) -> Clock:
        """It starts when it is first asked for."""
        return Clock(HURRIED_SECONDS)

    def _hurried(self, contest: Contest, k: int) -> None:
        """Once the time is up, all sizes share one brief forward selection at a fixed ratio."""
        if self.settings.constraints is not None:
            return
        if not self.clock.overdue:
            contest.offer(self.stepwise_model(k))
        elif self._hurry.expired:
            return
        self._greedy = self._greedy or forward(self.problem_at(contest.place))
        enough = (own for own in self._greedy if len(own) >= k or (self.clock.overdue and self._hurry.expired))
        support = next(enough, None)
        if support is None or len(support) > k:
            return
        if self.clock.overdue:
            contest.take(self.profiles.glance(support, contest.place))
        else:
            contest.offer(support)

    def _goal(self, k: int) -> Goal:
        """With no constraints another feature does no harm, so only the largest size needs a look."""
        keep = keep_fraction(self.settings.gap_tol / 2)
        if self.settings.constraints is not None:
            return Goal((k,), keep, MOST_LISTED, pricing=self.free)
        size = min(k, len(self.problem.include) + int(self.problem.candidates.sum()))
        return Goal((size,), keep, MOST_LISTED, exact_size=True)

    def start(self, k: int, smaller: Profile | None, feasible: Support, settings: Settings, clock: Clock) -> Entry:
        """From the native search at the ratio of the size before, and if that is hard from stepwise selection too."""
        contest = Contest(self.profiles, self.free, settings.gap_tol, smaller.place if smaller else 0.0)
        is_over = self.clock.expired if self.settings.constraints is None else self.clock.overdue
        if smaller and is_over:
            contest.take(smaller)
            self._hurried(contest, k)
            return Entry(self._goal(k), contest)
        contest.offer(smaller.fit.support if smaller else feasible)
        place = contest.place
        (outcome,) = native.solve(self.problem_at(place), [k], settings, clock, feasible)
        contest.offer(outcome.support)
        if outcome.fit is None or outcome.bound < outcome.fit.value * (1 - settings.gap_tol):
            contest.offer(self.stepwise_model(k))
        inflation = self.ratios.inflation(Cell(place, place))
        start = outcome.start and outcome.start._replace(objective=outcome.start.objective * inflation)
        return Entry(self._goal(k), contest, outcome.nodes, start)

    def _rule_out_ties(self, entry: Entry, problem: Problem, support: Support, clock: Clock) -> bool:
        """Limits hold some coefficients at 0, so a subset ties with its supersets. One fit can settle them all."""
        constraints = self.settings.constraints
        if constraints is None or not len(constraints.coefficients) or entry.goal.pricing is not self.free:
            return False
        features = idle_features(problem, constraints, support, entry.goal.k, clock)
        if not features or features in entry.ruled_out or not self._covers_subsets(features):
            return False
        if settled := entry.contest.rules_out(features, max(self.settings.gap_tol / 2, ROUNDING)):
            entry.ruled_out.append(features)
        return settled

    def _list(self, entry: Entry, problem: Problem, ceiling: float, clock: Clock) -> Listed:
        assert entry.contest.best is not None
        support, wanted = entry.contest.best.fit.support, Wanted(lambda _: ceiling, entry.goal.k)
        constraints = self.settings.constraints
        if constraints is not None and entry.ruled_out:
            if any(len(own) == self.problem.allowed.sum() for own in entry.ruled_out):
                return Listed([], math.inf)
            constraints = outside(constraints, entry.ruled_out)
        settings = replace(self.quiet, constraints=constraints)
        listing = list_subsets(problem, entry.goal, support, wanted, settings, clock)
        entry.nodes += listing.nodes
        if len(listing.rivals) >= MOST_LISTED and self._rule_out_ties(entry, problem, listing.rivals[0].support, clock):
            return self._list(entry, problem, ceiling, clock)
        return Listed([(own.score, own.support) for own in listing.rivals], listing.floor, listing.finished)

    def prove(self, entry: Entry, describe: Describe, clock: Clock) -> None:
        contest, progress = entry.contest, Progress(self.clock, describe, self.settings.verbose)

        def report() -> None:
            progress.update(entry.goal.k, contest.score, contest.bound)
            if not entry.history or entry.history[-1][1:] != (contest.score, contest.bound):
                entry.history.append(Event(working_time(), contest.score, contest.bound))

        try:
            if contest.score > 0:
                contest.prove(partial(self._list, entry), clock, report, partial(self._faintness.hides, entry.goal.k))
        finally:
            progress.clear()
        bound = max(contest.bound, self.least)
        if not contest.stopped and bound < contest.score * (1 - max(self.settings.gap_tol, ROUNDING)):
            warnings.warn(HIDDEN if contest.hidden else BLURRED, GapWarning, stacklevel=2)

    def _covers_subsets(self, features: Support) -> bool:
        ends = (self.problem_at(0.0), self.ratios.problem(Cell(0.0, math.inf)))
        return all(problem.covers_subsets(problem.refit(features)) for problem in ends)

    @cached_property
    def least(self) -> float:
        """A value that no subset is below: the floor of the model of all features."""
        everything = as_support([*self.problem.include, *np.flatnonzero(self.problem.candidates)])
        if self.problem.X.count > WIDEST_FULL_MODEL or self.profiles.is_late():
            return 0.0
        if self._covers_subsets(everything):
            with suppress(NoMaximumError):
                profile = self.profiles.unconstrained().of(everything)
                return profile.fit.floor if profile else 0.0
        return 0.0

    def reason(self, contest: Contest) -> str:
        return "interrupted" if self.clock.interrupted else "time_limit" if contest.stopped else "open"

    def tidy(self, contest: Contest) -> Profile:
        """Its best subset, without the features that add nothing."""
        best = contest.best
        assert best is not None
        if best.fit.value > 0 and best.fit.independent.all() and best.fit.coefficients.all():
            return best
        if best.fit.support not in self._tidied:
            self._tidied[best.fit.support] = self._without_idle(best)
        return self._tidied[best.fit.support]

    def _without_idle(self, best: Profile) -> Profile:
        problem, constraints = self.problem_at(best.place), self.settings.constraints
        fit = constrained_refit(problem, constraints, best.fit.support)
        if fit is None:
            return best
        fit = without_idle(problem, fit) if constraints is None else without_unneeded(problem, constraints, fit)
        smaller = self.profiles.of(fit.support, best.place)
        return smaller if smaller and smaller.fit.value <= best.fit.value * (1 + ROUNDING) else best

    def row(self, profile: Profile, k: int, outcome: Outcome, gap_tol: float | None = None) -> Solution:
        outcome = replace(outcome, fit=profile.fit, constrained=self.settings.constraints is not None)
        gap_tol = self.settings.gap_tol if gap_tol is None else gap_tol
        return self.profiles.completed(certified(self.sample, self.problem, outcome, gap_tol, {"k": k}), profile)

    def feasible(self, sizes: Sequence[int]) -> tuple[Sequence[int], Support]:
        return feasible_sizes(self.problem_at(0.0), sizes, self.settings, self.clock)


def _proved_sizes(search: Search, sizes: Sequence[int]) -> dict[int, Entry]:
    """Up to the first size whose likelihood has no maximum."""
    problem, settings, describe = search.problem, search.quiet, objective_line(search.problem.unit)
    sizes, feasible = search.feasible(sizes)
    entries: dict[int, Entry] = {}
    smaller = None
    for k in sizes:
        clock = search.clock.share(min(1.0, 2 / (len(sizes) - len(entries) + 1)))
        surveyed = settings.survey and out_of_reach(problem, k, native.SURVEY_SCANS)
        hopeless = out_of_reach(problem, k)
        own = replace(settings, max_tasks=None if hopeless else START_TASKS)
        try:
            entry = search.start(k, smaller, feasible, own, clock.share(HOPELESS_SHARE if hopeless else START_SHARE))
            if not surveyed:
                search.prove(entry, describe, clock)
        except NoMaximumError as error:
            if not entries:
                raise
            warnings.warn(f"The path ends before k={k}. {error}", GapWarning, stacklevel=2)
            break
        entries[k], smaller = entry, entry.contest.best
    stopped = [entry for entry in entries.values() if entry.contest.stopped]
    for done, entry in enumerate(stopped):  # in the time that the easy sizes have left
        search.prove(entry, describe, search.clock.share(1 / (len(stopped) - done)))
    return entries


def best_by_size(sample: Sample, sizes: Sequence[int], settings: Settings) -> list[Solution]:
    """As `BySize`. A subset serves every larger size, and a bound every smaller one."""
    with single_blas_thread():
        search, rows = Search(sample, settings), []
        entries = _proved_sizes(search, sizes)
        bounds = np.maximum.accumulate([entry.contest.bound for entry in entries.values()][::-1])[::-1].tolist()
        best = None
        for (k, entry), bound in zip(entries.items(), bounds, strict=True):
            contest = entry.contest
            if best is not None and best.fit.value < contest.score:
                contest.take(best)
            if bound < contest.score * (1 - settings.gap_tol):
                contest.offer(search.stepwise_model(k))
                bound = max(bound, search.least)
            best = search.tidy(contest)
            history = tuple(entry.history)
            outcome = Outcome(best.fit.support, bound, search.reason(contest), entry.nodes, history, entry.start)
            rows.append(search.row(best, k, outcome))
        return rows
