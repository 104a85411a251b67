"""The native search for the best subset of each of some sizes, and for its runners-up."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from subsetopt.constraints.refit import within_limits
from subsetopt.core.certificate import Outcome, Start
from subsetopt.core.clock import Clock
from subsetopt.core.problem import Problem, Refit
from subsetopt.errors import GapWarning
from subsetopt.heuristics.stepwise import resize
from subsetopt.numerics.arrays import Support
from subsetopt.numerics.qr import BLURRED
from subsetopt.numerics.threads import single_blas_thread
from subsetopt.search.checkpoint import Checkpoint
from subsetopt.search.expand import launcher_for
from subsetopt.search.frontier import Frontier
from subsetopt.search.gathering import Wanted
from subsetopt.search.guesses import out_of_reach
from subsetopt.search.launcher import BUDGET
from subsetopt.search.listing import list_subsets
from subsetopt.search.searcher import Searcher, keep_fraction
from subsetopt.search.settings import Settings
from subsetopt.search.starts import offer_starts, offer_starts_within
from subsetopt.search.task import Goal

SURVEY_SCANS = 3e6
SHARED_TASKS = 1  # that all sizes of a path spend in one tree. Then they go on in bands, so that easy ones get proved
BAND = 4  # sizes
TOO_COLLINEAR = (
    "Some subsets are so nearly collinear that rounding blurs their fit, which leaves a gap. "
    "Centre the columns before forming powers or products, or use a small ridge."
)
NEAR_SEPARATION = (
    "Some subsets are so near to separation or to collinearity that rounding blurs their fit, which leaves a gap. "
    "Use a small ridge."
)


def warn_if_blurred(frontiers: list[Frontier]) -> None:
    if any((frontier.proved < frontier.bounds * (1 - 4 * BLURRED)).any() for frontier in frontiers):
        warnings.warn(NEAR_SEPARATION if frontiers[0].problem.loss.smooth else TOO_COLLINEAR, GapWarning, stacklevel=3)


def _warn_if_out_of_reach(problem: Problem, sizes: list[int]) -> None:
    if hard := [k for k in sizes if out_of_reach(problem, k)]:
        warnings.warn(
            f"With {int(problem.candidates.sum())} features, {len(problem.root_weights)} rows and no ridge, no "
            f"proof is within reach from k={hard[0]} on: local search runs until the time limit. "
            "A ridge, such as 0.1, is what makes this problem certifiable.",
            GapWarning,
            stacklevel=2,
        )


def _frontiers(searcher: Searcher, sizes: Sequence[int]) -> list[Frontier]:
    """One for all sizes if the compiled search has a bound that serves them all, and else one for each."""
    whole = Goal(tuple(sizes), searcher.keep)
    if len(sizes) > 1 and not searcher.problem.loss.smooth and not searcher.clock.expired:
        launcher = launcher_for(searcher.space, searcher.space.root(whole))
        if launcher is not None and launcher.takes_several_sizes:
            return [searcher.frontier(whole)]
    return [searcher.frontier(Goal((k,), searcher.keep), len(sizes)) for k in sizes]


def _search(searcher: Searcher, frontiers: list[Frontier], checkpoint: Checkpoint | None) -> list[Frontier]:
    """Run the frontiers, and return them as they stand, since one of many sizes is cut into bands."""
    whole = frontiers[0]
    if len(whole.goal.sizes) > BAND:
        most, whole.max_tasks = whole.max_tasks, min(whole.max_tasks, SHARED_TASKS)
        searcher.run(frontiers, checkpoint)
        if whole.finished or whole.tasks >= most or searcher.clock.expired:
            return frontiers
        firsts = range(0, len(whole.goal.sizes), BAND)
        frontiers = [whole.part(slice(first, first + BAND), searcher.capacity(len(firsts))) for first in firsts]
        for frontier in frontiers:
            frontier.max_tasks = most
    searcher.run(frontiers, checkpoint)
    return frontiers


def _filled(searcher: Searcher, fit: Refit, k: int) -> Refit:
    """Spend the picks that are left on features whose gain is real, though too slight to beat the cutoff."""
    problem = searcher.problem
    if searcher.space.constraints is not None:
        return fit
    if len(fit.support) == k or fit.value == 0 or not problem.loss.quadratic or searcher.clock.expired:
        return fit
    larger = problem.refined(problem.refit(resize(problem, fit.support, k, searcher.clock)))
    return larger if larger.floor <= fit.value and larger.rank > fit.rank else fit


def _outcomes(searcher: Searcher, frontiers: list[Frontier], starts: list[Start | None]) -> list[Outcome]:
    """A subset serves every larger size, and a bound every smaller one."""
    for smaller, larger in pairwise(frontiers):
        if smaller.rankings[-1][0] < larger.rankings[0][0]:
            larger.offer_until(smaller.rankings[-1][0][1], searcher.clock)
    bounds = np.maximum.accumulate(np.concatenate([frontier.proved for frontier in frontiers])[::-1])[::-1]
    places = [(frontier, position) for frontier in frontiers for position in range(len(frontier.goal.sizes))]
    outcomes: list[Outcome] = []
    fit, best = None, searcher.problem.include
    for (frontier, position), bound, start in zip(places, bounds.tolist(), starts, strict=True):
        k, before, best = frontier.goal.sizes[position], best, frontier.rankings[position][0][1]
        if fit is None or best != before:
            fit = searcher.tidy(frontier, best)
        if not outcomes or best != before or len(fit.support) == outcomes[-1].k:  # else nothing could be added before
            fit = _filled(searcher, fit, k)
        events = frontier.events(position)
        outcomes.append(Outcome(fit.support, bound, searcher.clock.reason, frontier.nodes, events, start, k=k, fit=fit))
    return outcomes


def solve(
    problem: Problem, sizes: Sequence[int], settings: Settings, clock: Clock, feasible: Support = ()
) -> list[Outcome]:
    """The best subset of at most k features for each k of `sizes`, which rise.

    Under side constraints, `feasible` is a model of the first size that meets them.
    """
    checkpoint = Checkpoint(settings.checkpoint, settings.fingerprint) if settings.checkpoint else None
    with single_blas_thread():
        searcher = Searcher.for_the_best(problem, settings, clock)
        frontiers = _frontiers(searcher, sizes)
        if settings.constraints is None:
            starts = offer_starts(searcher, frontiers)
        else:
            starts = offer_starts_within(searcher, settings.constraints, frontiers, feasible)
        for frontier in frontiers:
            if checkpoint:
                checkpoint.restore(frontier)
            if settings.survey and out_of_reach(problem, k := frontier.goal.k, SURVEY_SCANS):
                frontier.max_tasks = 0
                explored = searcher.space.local.explore(frontier.rankings[-1][0][1], k, 0, BUDGET / 50, clock)
                frontier.offer_until(explored, clock)
        _warn_if_out_of_reach(problem, [f.goal.k for f in frontiers if f.max_tasks == np.inf and not f.finished])
        frontiers = _search(searcher, frontiers, checkpoint)
        warn_if_blurred(frontiers)
        outcomes = _outcomes(searcher, frontiers, starts)
        return _with_runners_up(problem, outcomes, settings, clock) if settings.n_best > 1 else outcomes


def _with_runners_up(problem: Problem, outcomes: list[Outcome], settings: Settings, clock: Clock) -> list[Outcome]:
    """Search again for the next best subsets with as many features as each winner."""
    winners, finished = {len(outcome.support): outcome.support for outcome in outcomes}, True
    listed: dict[int, list[Support]] = {}
    for size, support in winners.items():
        goal = Goal((size,), keep_fraction(settings.gap_tol), settings.n_best, exact_size=True)
        own = clock.share(min(0.7, 1.4 / (len(winners) - len(listed))))  # the rest is for the refits below
        listing = list_subsets(problem, goal, support, Wanted(lambda _: np.inf, size), settings, own)
        listed[size], finished = [rival.support for rival in listing.rivals], finished and listing.finished
    if not finished:
        message = "The search stopped early, so the runners-up are the best found, not proved the next best."
        warnings.warn(message, GapWarning, stacklevel=2)
    for position, outcome in enumerate(outcomes):
        others = [support for support in listed[len(outcome.support)] if support != outcome.support]
        fits = (problem.refined(problem.refit(support)) for support in others[: settings.n_best - 1])
        allowed = filter(None, (within_limits(problem, settings.constraints, fit) for fit in fits))
        outcomes[position] = replace(outcome, runners_up=tuple(allowed))
    return outcomes
