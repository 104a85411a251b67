"""The subsets that come close to the best, and what they say about each feature."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from subsetopt.constraints.refit import constrained_refit
from subsetopt.core.certificate import SHARE_OF_OBJECTIVE, Outcome, RivalsCertificate, status_of
from subsetopt.core.clock import Clock
from subsetopt.core.problem import Problem, Refit
from subsetopt.core.size_penalty import BARRED
from subsetopt.data.sample import Sample
from subsetopt.errors import GapWarning
from subsetopt.exact.certified import checked_bound
from subsetopt.numerics.arrays import Bools, Floats, Support, as_support
from subsetopt.numerics.tolerances import RIVALS_PADDING, TIED_RIVALS
from subsetopt.search.driver import search
from subsetopt.search.frontier import Frontier
from subsetopt.search.pool import Rival, Wanted
from subsetopt.search.primal import KNOWN
from subsetopt.search.settings import Settings
from subsetopt.search.task import Goal

MOST_RIVALS = 100_000
MOST_FORCED = 1000  # features; of more, none is forced in by a search of its own
NEAR = 5  # listed subsets from which the search for the best with or without a feature starts
SECONDS_FOR_EACH = 1e-4  # kept back from the search, to turn a listed subset into a row or an estimator


def _unless_barred(score: float) -> float:
    return float(score) if score < BARRED / 2 else np.inf


def _list(problem: Problem, goal: Goal, best: Support, wanted: Wanted, settings: Settings, clock: Clock) -> Outcome:
    clock = clock.share(1.0, clock.remaining - min(SECONDS_FOR_EACH * goal.count, clock.remaining / 5))
    return search(problem, [goal], settings, clock, [best], wanted)[0]


def with_runners_up(problem: Problem, outcomes: list[Outcome], settings: Settings, clock: Clock) -> list[Outcome]:
    """Search again for the next best subsets with as many features as each winner."""
    winners = {len(outcome.support): outcome.support for outcome in outcomes}
    pool_outcomes: dict[int, Outcome] = {}
    for size, support in winners.items():
        goal = Goal((size,), settings.keep, settings.n_best, exact_size=True)
        share = clock.share(min(0.7, 1.4 / (len(winners) - len(pool_outcomes))))  # the rest is for the refits below
        pool_outcomes[size] = _list(problem, goal, support, Wanted(lambda _: np.inf, size), settings, share)
    if not all(outcome.finished for outcome in pool_outcomes.values()):
        message = "The search stopped early, so the runners-up are the best found, not proved the next best."
        warnings.warn(message, GapWarning, stacklevel=2)

    def runners_up(winner: Support) -> tuple[Refit, ...]:
        others = [member.support for member in pool_outcomes[len(winner)].pool if member.support != winner]
        fits = (constrained_refit(problem, settings.constraints, support) for support in others[: settings.n_best - 1])
        return tuple(filter(None, fits))

    def unlisted(winner: Support) -> Outcome:
        found = pool_outcomes[len(winner)]
        reason = "open" if found.finished else "interrupted" if clock.interrupted else "time_limit"
        return replace(found, reason=reason, k=settings.n_best)

    return [replace(best, runners_up=runners_up(best.support), unlisted=unlisted(best.support)) for best in outcomes]


@dataclass(frozen=True)
class Scale:
    """How a distance from the best is measured."""

    name: str
    distance: Callable[[Any, float], Any]  # of some scores from the best score
    widened: Callable[[float, float], float]  # the score at a distance from this one


def _share_above(scores: Any, best: float) -> Any:
    return scores / best - 1 if best > 0 else np.where(scores > 0, np.inf, scores)


SHARE = Scale(SHARE_OF_OBJECTIVE, _share_above, lambda score, share: score * (1 + share) + 1e-300)


@dataclass(frozen=True)
class Rivals:
    """A list of subsets, the best first, with each one's distance from the best."""

    members: list[Rival]
    distances: Floats
    without: Floats  # for each feature, the distance of the best subset that lacks it
    forced: Floats  # and that holds it
    proved: Bools  # for each feature: those two are exact
    certificate: RivalsCertificate


@dataclass(frozen=True)
class RivalSearch:
    """The search for the subsets that score close to the best, and for the best with and without each feature.

    `goal` says what is scored. Subsets of up to `largest` features are covered. Those that the goal's size leaves out
    score at least `beyond`, unless they have redundant features.
    """

    sample: Sample
    problem: Problem
    goal: Goal
    scale: Scale
    settings: Settings
    largest: int
    beyond: float = np.inf

    def _edge(self, best: float, padding: float) -> float:
        within = self.settings.within
        return np.inf if within is None else self.scale.widened(best, within) * (1 + padding)

    def listing(self, best: Support, hopeful: bool) -> Outcome:
        """Search for the solution pool, with one subset more than is wanted, which shows whether it was truncated."""
        goal = replace(self.goal, count=self._most + 1, keep=1 - TIED_RIVALS / 10)
        clock = self.sample.clock.share(0.7)
        wanted = Wanted(lambda score: self._edge(score, RIVALS_PADDING), self.largest, hopeful)
        return _list(self.problem, goal, best, wanted, self.settings, clock)

    @property
    def _most(self) -> int:
        return self.settings.n_best if self.settings.n_best > 1 else MOST_RIVALS

    def _lower_bound(self, outcome: Outcome) -> float:
        return checked_bound(self.sample, self.goal.k, min(_unless_barred(outcome.bound), self.beyond))

    def _certificate(self, outcome: Outcome, members: list[Rival], covers: str) -> RivalsCertificate:
        best = members[0].score
        within = self.settings.within
        listed = {member.support for member in members}
        left_out = min((rival.score for rival in outcome.pool if rival.support not in listed), default=np.inf)
        cut = left_out < np.inf and left_out <= self._edge(best, TIED_RIVALS)
        lower_bound = self._lower_bound(outcome)
        wanted = members[-1].score if cut else self._edge(best, 0.0)
        gap = 1 - lower_bound / wanted if lower_bound < wanted else 0.0
        reason = "open" if outcome.finished else "interrupted" if self.sample.clock.interrupted else "time_limit"
        status = status_of(gap, TIED_RIVALS, reason)
        reached = min(lower_bound, left_out, wanted) if status != "optimal" else wanted
        distance = max(float(self.scale.distance(np.array(reached), best)), 0.0)
        return RivalsCertificate(
            count=len(members),
            measure=self.scale.name,
            within=within,
            complete_to=within if within is not None and status == "optimal" and not cut else distance,
            cut=bool(cut and within is not None),
            status=status,
            covers=covers,
            nodes=outcome.nodes,
        )

    def _best_where(self, feature: int, held: bool, members: list[Rival], clock: Clock) -> tuple[float, bool]:
        """The best score with the feature or without it, by a search of its own, and whether that is proved."""
        problem = self.problem
        goal = self.goal
        near = []
        if held:  # it may be redundant
            goal = replace(goal, sizes=(min(goal.k + 1, self.largest),))
            problem = replace(problem, include=as_support((*problem.include, feature)))
        else:
            problem = replace(problem, allowed=problem.allowed & (np.arange(problem.features) != feature))
        for support in (member.support for member in members[:NEAR]):
            changed = as_support({*support, feature} if held else set(support) - {feature})
            near.append(changed)
            if len(changed) > goal.k:
                near += [as_support(set(changed) - {other}) for other in support if other not in problem.include]
        near += [next((member.support for member in members if (feature in member.support) == held), near[0])]
        if clock.expired:  # one refit still gives a figure that the true one is not above
            pool = Frontier(self.problem, replace(goal, constraints=self.settings.constraints), [])
            pool.offer(near[0])
            return _unless_barred(pool.scores[0]), False
        if len(problem.include) > goal.k:
            return np.inf, True
        start = KNOWN if self.settings.start == "auto" else "none"
        settings = replace(self.settings, checkpoint=None, verbose=False, start=start)
        (outcome,) = search(problem, [goal], settings, clock, near)
        score = _unless_barred(outcome.score)
        bound = _unless_barred(outcome.bound)
        return score, bool(
            checked_bound(self.sample, goal.k, min(bound, self.beyond)) >= score * (1 - settings.gap_tol)
        )

    def _features(self, members: list[Rival], lower_bound: float) -> tuple[Floats, Bools]:
        """The best scores without and with each feature. Those that the list does not settle take a search each."""
        problem = self.problem
        scores = np.full((2, problem.features), np.inf)
        proved = np.ones(problem.features, dtype=bool)
        for member in reversed(members):
            holds = np.zeros(problem.features, dtype=np.int64)
            holds[list(member.support)] = 1
            scores[holds, np.arange(problem.features)] = member.score
        scores[:, ~problem.candidates] = np.nan
        proved[list(self.sample.too_slow)] = False
        unsettled = np.isinf(scores) | (scores * (1 - self.settings.gap_tol) > lower_bound)
        if problem.features > MOST_FORCED:
            proved &= ~unsettled[1]
            scores[1, np.isinf(scores[1])] = np.nan
            unsettled[1] = False
        waiting = np.argwhere(unsettled).tolist()
        for done, (held, feature) in enumerate(waiting):
            score = np.inf
            settled = False
            if not self.sample.clock.overdue:
                clock = self.sample.clock.share(min(1.0, 3 / (len(waiting) - done)))
                score, settled = self._best_where(feature, bool(held), members, clock)
            score = min(score, scores[held, feature])
            scores[held, feature] = score if settled or score < np.inf else np.nan
            proved[feature] &= settled
        best_is_known = lower_bound >= members[0].score * (1 - TIED_RIVALS)  # which distances need
        return scores, proved & best_is_known

    def rivals(self, outcome: Outcome, winner: Support, covers: str) -> Rivals:
        """Rank and certify the solution pool. Of subsets that tie, the winner comes first, then the smaller ones."""
        best = outcome.pool[0].score
        inside = [rival for rival in outcome.pool if rival.score <= self._edge(best, TIED_RIVALS)]
        steps = np.diff([rival.score for rival in inside], prepend=best) > TIED_RIVALS * best
        keys = zip(np.cumsum(steps).tolist(), inside, strict=True)
        ordered = sorted(keys, key=lambda tie: (tie[0], tie[1].support != winner, len(tie[1].support), tie[1].support))
        members = [rival for _, rival in ordered[: self._most]]
        certificate = self._certificate(outcome, members, covers)
        if certificate.cut or not certificate.proved:
            warnings.warn(str(certificate).splitlines()[0], GapWarning, stacklevel=2)
        if separated := sum(member.diverges for member in members):
            message = f"{separated} of the rivals are separated, so their coefficients, and the average, are unbounded."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        scores, proved = self._features(members, self._lower_bound(outcome))
        without, forced = np.maximum(self.scale.distance(scores, members[0].score), 0.0)
        distances = self.scale.distance(np.array([member.score for member in members]), members[0].score)
        return Rivals(members, np.maximum(distances, 0.0), without, forced, proved, certificate)
