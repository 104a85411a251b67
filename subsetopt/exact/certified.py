"""From a solver's subset and bound to a refitted model with its certificate."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from subsetopt.core.certificate import Outcome, award
from subsetopt.core.levels import leveled
from subsetopt.core.problem import Problem, Refit
from subsetopt.core.solution import Solution
from subsetopt.data.sample import Sample
from subsetopt.errors import SeparationError, listing
from subsetopt.losses.base import SMOOTH
from subsetopt.numerics.arrays import Support


def compressed(sample: Sample) -> Problem:
    return sample.problem.compressed(sample.clock)


def for_search(sample: Sample) -> Problem:
    """The problem in the form that the native search is quickest on."""
    problem = leveled(sample.problem) if sample.problem.loss.quadratic else None
    return problem or compressed(sample)


def coverage(sample: Sample, subsets: str, constrained: bool = False) -> str:
    """These subsets in words, with what else limits them."""
    problem, limits = sample.problem, []
    if problem.include:
        limits.append("hold the included features")
    if not problem.allowed.all():
        limits.append("hold no excluded feature")
    if constrained:
        limits.append("meet the constraints")
    return f"all {subsets} that {' and '.join(limits)}" if limits else f"all {subsets}"


def certified(
    sample: Sample, problem: Problem, outcome: Outcome, gap_tol: float, setting: dict[str, Any], price: float = 0.0
) -> Solution:
    """Refit a solver's subset and its runners-up. `price` is charged for each feature that is not included."""
    subsets = f"subsets of size {setting['k']} or less" if "k" in setting else "subsets of any size"
    covers = coverage(sample, subsets, outcome.constrained)

    def solution(support: Support, fit: Refit | None, proof: Outcome, others: tuple[Solution, ...] = ()) -> Solution:
        fit = fit or problem.refined(problem.refit(support))
        charged = replace(fit, value=fit.value + price * (len(support) - len(problem.include))) if price else fit
        seconds, names = sample.clock.elapsed, sample.design.names(support)
        certificate = award(charged, proof, problem.unit, gap_tol, seconds, names, covers)
        return Solution.of_refit(problem, fit, setting, certificate=certificate, runners_up=others)

    others = tuple(
        solution(f.support, f, Outcome(f.support, outcome.bound, solver=outcome.solver)) for f in outcome.runners_up
    )
    return solution(outcome.support, outcome.fit, outcome, others)


def refuse_separation(sample: Sample, solution: Solution) -> None:
    """With no ridge, a smooth loss has no minimum on features that split off rows whose loss can fall to zero."""
    problem = sample.problem
    if problem.loss.family != SMOOTH or problem.ridge > 0:
        return
    if not problem.diverges(fit := problem.refit(solution.support)):
        return
    needed = solution.support
    for feature in reversed(solution.support):
        others = tuple(other for other in needed if other != feature)
        if problem.diverges(replace(fit, columns=problem.columns_of(others))):
            needed = others
    names, advice = listing(sample.design.names(needed)), "Use a ridge, such as 0.01."
    if solution.loss == 0 and problem.loss.classifies:
        raise SeparationError(
            f"Perfect separation: {names} can split the classes, so with no ridge the best model of "
            f"{len(solution.support)} features has no finite coefficients. {advice}"
        )
    message = f"Partial separation: {names} can split off {problem.loss.extreme_rows}"
    warnings.warn(f"{message}, so some coefficients are unbounded. {advice}", ConvergenceWarning, stacklevel=7)
