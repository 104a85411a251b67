"""Turning a solver's subset and bound into a refitted model with its certificate."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from subsetopt.core.absorbed_factor import absorb_factor
from subsetopt.core.certificate import SHARE_OF_OBJECTIVE, Outcome, RivalsCertificate, award, status_of
from subsetopt.core.problem import Model, Problem, Refit
from subsetopt.core.size_penalty import BARRED
from subsetopt.core.solution import Solution
from subsetopt.data.sample import Sample
from subsetopt.errors import GapWarning, SeparationError, listing
from subsetopt.losses.base import Loss
from subsetopt.nuisance.profiled import profiled
from subsetopt.numerics.arrays import Support, as_support
from subsetopt.search.settings import Settings

ADVICE = "Use a ridge, such as 0.01."
UNEVEN = (
    "The weights are so uneven that rounding may hide what sets {} apart from the other columns, so nothing is proved. "
    "Bring the weights closer in size, exclude what is named, or use a small ridge, such as 1e-8."
)
FAKED = (
    "The weights are so uneven that the errors on the light rows are lost in rounding. The model only seems to fit "
    "exactly, and is not proved the best. Bring the weights closer in size."
)
NOT_TRIED = "Some features were not tried, so nothing is proved."
LEAST_VALUE = 1e-100  # of a fit that is known not to be exact


def may_absorb_factor(sample: Sample, settings: Settings) -> bool:
    """May the native search absorb a factor of very many levels, by centring the columns within its levels?"""
    problem = sample.problem
    plain = problem.model is Model.SQUARES and problem.outputs == 1 and sample.clusters is None
    on_coefficients = settings.constraints is not None and len(settings.constraints.coefficients) > 0
    return plain and problem.grouped and not on_coefficients and settings.proof_log is None


def for_search(sample: Sample, settings: Settings) -> Problem:
    """The problem in the form that the native search is quickest on."""
    problem = (
        absorb_factor(sample.problem) if may_absorb_factor(sample, settings) else profiled(sample, settings.constraints)
    )
    return problem or sample.problem.compressed(sample.clock)


def out_of_time(sample: Sample) -> str:
    names = listing(sample.design.names(tuple(sample.too_slow)))
    seconds = max(sample.too_slow.values())
    return (
        f"The time left is too short for {names}: with so many columns, one model takes about {seconds:.0f} s. "
        "Raise the time limit to several times that, or pool rare levels."
    )


def why_unproved(sample: Sample, k: int) -> str:
    """Why a solver's bound may not cover all subsets of up to k features. Empty if it does."""
    assert sample.weight_guard is not None
    if sample.too_slow:
        return f"{NOT_TRIED} {out_of_time(sample)}"
    hidden = sample.weight_guard.hidden
    return UNEVEN.format(listing(sample.design.names(hidden))) if hidden and k > 0 else ""


def checked_bound(sample: Sample, k: int, bound: float) -> float:
    """Return a solver's bound on the subsets of up to k features, or 0 with a warning if it may not cover them all."""
    if (bound > 0 or sample.too_slow) and (reason := why_unproved(sample, k)):
        warnings.warn(reason, GapWarning, stacklevel=3)
        return 0.0
    return bound


def _unless_faked(sample: Sample, problem: Problem, fit: Refit) -> Refit:
    """Return the fit, but with a warning and a positive value if only uneven weights make it look exact.

    A value of 0 would count as a proof of optimality.
    """
    assert sample.weight_guard is not None
    if fit.value > 0 or not sample.weight_guard.fakes_exact_fit(fit.support):
        return fit
    warnings.warn(FAKED, GapWarning, stacklevel=4)
    return replace(fit, value=max(problem.loss_at(fit.columns, fit.coefficients, fit.intercept), LEAST_VALUE))


def coverage(sample: Sample, subsets: str, constrained: bool = False) -> str:
    """Describe in words the subsets that a bound covers, with every restriction on them."""
    problem = sample.problem
    limits = []
    if problem.include:
        limits.append("hold the included features")
    if (~problem.allowed).sum() > len(sample.too_slow):
        limits.append("hold no excluded feature")
    if constrained:
        limits.append("meet the constraints")
    covered = f"all {subsets} that {' and '.join(limits)}" if limits else f"all {subsets}"
    if (reduction := problem.source.reduction) and reduction.as_given:
        return f"{covered}, for the covariance matrix as given"
    if sample.clusters is not None:
        return f"{covered}, at every ratio of the two variances"
    if sample.profiles_dispersion:
        return f"{covered}, at every dispersion"
    is_estimated = getattr(problem.loss, "estimated", False)
    return f"{covered}, at one estimated dispersion for all" if is_estimated else covered


def certified(
    sample: Sample, problem: Problem, outcome: Outcome, gap_tol: float, setting: dict[str, Any], price: float = 0.0
) -> Solution:
    """Refit a solver's subset and its runners-up. `price` is charged for each feature that is not included."""
    sample.clock.note_solve()
    subsets = f"subsets of size {setting['k']} or less" if "k" in setting else "subsets of any size"
    covers = coverage(sample, subsets, outcome.constrained)
    largest = setting.get("k", problem.features)
    if price:  # a subset that is charged more than the bound is covered whatever its loss
        largest = int(min(largest, len(problem.include) + outcome.bound / price))
    outcome = replace(outcome, bound=checked_bound(sample, largest, outcome.bound))
    if outcome.headway and why_unproved(sample, largest):
        outcome = replace(outcome, headway=None)

    def solution(support: Support, fit: Refit | None, proof: Outcome, others: tuple[Solution, ...] = ()) -> Solution:
        fit = _unless_faked(sample, problem, fit or problem.refined(problem.refit(support)))
        charged = replace(fit, value=fit.value + price * (len(support) - len(problem.include))) if price else fit
        certificate = award(charged, proof, problem.unit, gap_tol, sample.clock, sample.design.names(support), covers)
        return Solution.of_refit(problem, fit, setting, certificate=certificate, runners_up=others)

    others = tuple(
        solution(f.support, f, Outcome(f.support, outcome.bound, solver=outcome.solver)) for f in outcome.runners_up
    )
    best = solution(outcome.support, outcome.fit, outcome, others)
    if outcome.unlisted is None:
        return best
    proof = _completeness(sample, [best, *others], outcome.unlisted, gap_tol, outcome.constrained)
    return replace(best, attributes=best.attributes | {"rivals_certificate_": proof})


def _completeness(
    sample: Sample, listed: list[Solution], unlisted: Outcome, gap_tol: float, constrained: bool
) -> RivalsCertificate:
    """Certify that no other subset of their size beats one of these. `unlisted.k` is how many were asked for."""
    objectives = [solution.certificate.objective for solution in listed if solution.certificate]
    size = len(listed[0].support)
    bound = 0.0 if size and why_unproved(sample, size) else max(unlisted.bound, 0.0)
    bound = bound * sample.problem.unit if bound < BARRED / 2 else math.inf
    wanted = max(objectives) if len(listed) >= unlisted.k else math.inf
    status = status_of(1 - bound / wanted if bound < wanted else 0.0, gap_tol, unlisted.reason)
    reached = wanted if status == "optimal" else bound
    return RivalsCertificate(
        count=len(listed),
        measure=SHARE_OF_OBJECTIVE,
        within=None,
        complete_to=max(reached / objectives[0] - 1, 0.0) if objectives[0] else math.inf if reached else 0.0,
        cut=False,
        status=status,
        covers=coverage(sample, f"subsets of size {size}", constrained),
        nodes=unlisted.nodes,
    )


def _culprits(sample: Sample, fit: Refit) -> str:
    """Name features that cause a fit's separation, none of which can be spared.

    Coefficients that diverge are large. So backward elimination starts from a few of the largest that suffice.
    """
    problem = sample.problem

    def separate(features: Sequence[int]) -> bool:
        smaller = problem.refit(as_support(features))
        return problem.diverges(smaller) and (smaller.value == 0) == (fit.value == 0)

    by_size = fit.columns[np.argsort(-np.abs(fit.coefficients), kind="stable")]
    needed = list(dict.fromkeys([*problem.owner[by_size].tolist(), *fit.support]))
    count = 4
    while count < len(needed) and (sample.clock.overdue or not separate(needed[:count])):
        count *= 2
    needed = needed[:count]
    for feature in sorted(needed, reverse=True):
        others = [other for other in needed if other != feature]
        if not sample.clock.overdue and separate(others):
            needed = others
    return listing(sample.design.names(as_support(needed)))


def refuse_separation(sample: Sample, solution: Solution) -> None:
    """Raise `SeparationError` if the likelihood has no maximum: the model separates perfectly, or leaves no noise."""
    loss = sample.problem.loss
    if solution.diverges and sample.clusters is not None:
        raise SeparationError(
            f"A model of {len(solution.support)} features fits y exactly within every cluster, so the likelihood has "
            "no maximum. Use a smaller k, or a ridge."
        )
    if solution.diverges and solution.loss == 0 and (loss.classifies or loss.survival):
        names = _culprits(sample, sample.problem.refit(solution.support))
        raise SeparationError(
            f"Perfect separation: {names} can {'split the classes' if loss.classifies else 'put all events in order'}, "
            f"so with no ridge the best model of {len(solution.support)} features has no finite coefficients. {ADVICE}"
        )


def until_separation(sample: Sample, solutions: Iterable[Solution]) -> Iterator[Solution]:
    """The models of rising sizes, up to the first perfect separation. The first partial one is warned of."""
    warned = False
    for position, solution in enumerate(solutions):
        try:
            refuse_separation(sample, solution)
        except SeparationError as error:
            if position == 0:
                raise
            warnings.warn(f"The path ends before k={solution.setting['k']}. {error}", GapWarning, stacklevel=7)
            return
        if solution.diverges and not warned:
            solution = with_separation(sample, solution)
            warned = True
        yield solution


def with_separation(sample: Sample, solution: Solution) -> Solution:
    """Warn of a partly separated model, and give it the same words as `separation_`."""
    if not solution.diverges or "separation_" in solution.attributes:
        return solution
    names = _culprits(sample, sample.problem.refit(solution.support))
    message = separation_note(sample.problem.loss, names, len(solution.support))
    warnings.warn(message, ConvergenceWarning, stacklevel=8)
    return replace(solution, attributes=solution.attributes | {"separation_": message})


def separation_note(loss: Loss, names: str, size: int) -> str:
    return (
        f"Partial separation: {names} can split off {loss.extreme_rows}, so some coefficients of the model of {size} "
        f"feature{'s' * (size != 1)} are unbounded. {ADVICE}"
    )
