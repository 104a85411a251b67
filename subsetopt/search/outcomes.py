"""Turning the frontiers that a search has left into subsets with their bounds."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from subsetopt.constraints.refit import without_unneeded
from subsetopt.core.certificate import Outcome, Start
from subsetopt.core.clock import Clock
from subsetopt.core.duplicates import with_earliest_basis, without_redundant
from subsetopt.core.problem import Model, Refit
from subsetopt.errors import GapWarning
from subsetopt.heuristics.local_search import LocalSearch
from subsetopt.numerics.tolerances import ROUGH_REFIT
from subsetopt.search.census import headway
from subsetopt.search.frontier import Frontier
from subsetopt.search.space import Space

TOO_COLLINEAR = (
    "Some subsets are so nearly collinear that rounding blurs their fit, which leaves a gap. "
    "Centre the columns before forming powers or products, or use a small ridge."
)
NEAR_SEPARATION = (
    "Some subsets are so near to separation or to collinearity that rounding blurs their fit, which leaves a gap. "
    "Use a small ridge."
)
IMPRECISE_WITH_CLUSTERS = (
    "Rounding blurs the fit of some subsets, which leaves a gap. Either their likelihood is all but flat in the ratio "
    "of the variances, or a large variance of the clusters hides a slight difference between columns. Centre columns "
    "that are far from 0, replace one of two near copies by their difference, or use a small ridge."
)
UNCONVERGED = (
    "The search stopped in the middle of a fit, so a model's coefficients have not converged. Its objective is the one "
    "that they attain. Raise the time limit."
)


def _warn_if_imprecise(space: Space, frontiers: list[Frontier], clock: Clock) -> None:
    problem = space.problem
    if problem.nuisance is not None and clock.overdue:  # a subset may have had no time to be settled
        return
    if any((frontier.proved < frontier.bounds * (1 - 4 * ROUGH_REFIT)).any() for frontier in frontiers):
        squares = TOO_COLLINEAR if problem.nuisance is None else IMPRECISE_WITH_CLUSTERS
        warnings.warn(NEAR_SEPARATION if problem.loss.smooth else squares, GapWarning, stacklevel=3)


def _tidied(space: Space, fit: Refit) -> Refit:
    """Leave out the features that add nothing, and take the first of any copies."""
    problem = space.problem
    if not fit.converged:
        warnings.warn(UNCONVERGED, GapWarning, stacklevel=2)
        return fit
    if problem.model is Model.PENALIZED:
        return fit
    if space.constraints is not None:
        return without_unneeded(problem, space.constraints, fit)
    fit = without_redundant(problem, fit)
    if space.may_have_copies and (first := space.duplicates.prefer_first(fit.support)) != fit.support:
        fit = problem.refit(first)
    return problem.refined(with_earliest_basis(problem, fit))


def _filled(space: Space, fit: Refit, k: int, clock: Clock) -> Refit:
    """Spend the picks that are left on features whose gain is real, though too slight to beat the cutoff."""
    problem = space.problem
    is_plain = problem.loss.quadratic and problem.nuisance is None and space.constraints is None
    if not is_plain or len(fit.support) == k or fit.value == 0 or clock.expired:
        return fit
    larger = problem.refined(problem.refit(LocalSearch(problem, clock, thorough=True).resize(fit.support, k)))
    return larger if larger.lower_bound <= fit.value and larger.rank > fit.rank else fit


def _path_fits(space: Space, frontiers: list[Frontier], clock: Clock) -> Iterator[Refit]:
    """Yield each size's best model. One that does not change is tidied once."""
    fit = None
    best = None
    size = -1
    for frontier in frontiers:
        for k, ranking in zip(frontier.goal.sizes, frontier.rankings, strict=True):
            is_new = ranking[0][1] != best
            best = ranking[0][1]
            if is_new or fit is None:
                fit = _tidied(space, frontier.fits[best])
            if is_new or len(fit.support) == size:  # otherwise nothing could be added at the size before
                fit = _filled(space, fit, k, clock)
            size = k
            yield fit


def _best_fit(space: Space, frontier: Frontier) -> Refit | None:
    """Return the incumbent's refit, or None if there is no incumbent or the goal is a solution pool."""
    if not frontier.rankings[0] or frontier.goal.threshold is not None:
        return None
    fit = frontier.fits[frontier.rankings[0][0][1]]
    if not frontier.goal.exact_size:
        return _tidied(space, fit)
    return with_earliest_basis(space.problem, fit) if space.constraints is None and fit.converged else fit


def outcomes_of(space: Space, frontiers: list[Frontier], starts: list[Start | None], clock: Clock) -> list[Outcome]:
    """Return an outcome for each size of each goal."""
    if frontiers[0].goal.threshold is None:
        _warn_if_imprecise(space, frontiers, clock)
    fits: list[Refit | None]
    if frontiers[0].goal.is_path and frontiers[0].rankings[0]:  # a subset serves every larger size
        for smaller, larger in pairwise(frontiers):
            if smaller.rankings[-1][0] < larger.rankings[0][0]:
                larger.offer_until(smaller.rankings[-1][0][1], clock)
        fits = list(_path_fits(space, frontiers, clock))
    else:
        fits = [_best_fit(space, frontier) for frontier in frontiers]
    bounds = np.concatenate([frontier.proved for frontier in frontiers])
    if frontiers[0].goal.is_path:  # and a bound every smaller one
        bounds = np.maximum.accumulate(bounds[::-1])[::-1]
    places = [(frontier, position) for frontier in frontiers for position in range(len(frontier.goal.sizes))]
    return [
        Outcome(
            support=fit.support if fit else (),
            bound=bound,
            reason=clock.reason,
            nodes=frontier.nodes,
            history=frontier.events(position),
            start=start,
            k=frontier.goal.sizes[position],
            fit=fit,
            score=frontier.scores.item(position),
            pool=frontier.members,
            headway=headway(space, frontier, position),
            finished=frontier.is_complete,
        )
        for (frontier, position), fit, bound, start in zip(places, fits, bounds.tolist(), starts, strict=True)
    ]
