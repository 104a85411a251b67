"""The router: which solver takes a problem, and running it."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np

from subsetopt.constraints.rows import Constraints
from subsetopt.core.certificate import Outcome
from subsetopt.core.problem import Problem
from subsetopt.data.sample import Sample
from subsetopt.errors import check_choice
from subsetopt.exact.capabilities import SOLVERS, Trait, able_solvers, check_combination, check_solver
from subsetopt.exact.certified import for_search
from subsetopt.exact.feasible import feasible_sizes
from subsetopt.exact.rivals import with_runners_up
from subsetopt.mio.big_m import kept_modest
from subsetopt.mio.trust import well_conditioned
from subsetopt.numerics.tolerances import BIG_M_DIRECTION, BIG_M_RIDGE
from subsetopt.search.driver import search
from subsetopt.search.settings import Settings
from subsetopt.search.task import Goal


def _bounded(problem: Problem) -> bool:
    """Is there a ridge, or a well-conditioned design, from which to prove a big-M?"""
    columns = np.flatnonzero(problem.allowed[problem.owner] & (problem.norms > 0))
    if problem.ridges[columns].min(initial=1) > BIG_M_RIDGE:
        return True
    if problem.ridge > 0 and not problem.loss.quadratic:
        return False
    if len(columns) >= min(problem.X.rows, 500) or problem.loss.classifies:
        return False
    analysis = problem.squares.compressed().rank_analysis
    return not len(analysis.spare) and analysis.least_singular_value > BIG_M_DIRECTION


def explicit_solver(problem: Problem, traits: Collection[Trait], constraints: Constraints | None) -> str:
    """Return the formulation with coefficients that suits the problem, or cutting planes where there is none."""
    suitable = ("big_m", "sos1") if _bounded(problem) or kept_modest(problem, constraints) else ("sos1",)
    return next((solver for solver in suitable if solver in able_solvers(traits)), "cutting_plane")


def _best_solver(problem: Problem, traits: Collection[Trait], constraints: Constraints | None) -> str:
    able = able_solvers(traits)
    if Trait.PIECEWISE_LOSS in traits and problem.ridge > 0 and "cutting_plane" in able:
        return "cutting_plane"  # the native bound under such a loss makes no use of the ridge
    if "native" in able:
        return "native"
    if Trait.PENALTY in traits:
        return "big_m"
    if Trait.COEFFICIENT_CONSTRAINTS not in traits and (problem.ridge > 0 or problem.loss.quadratic):
        return "cutting_plane"
    solver = explicit_solver(problem, traits, constraints)
    proves_nothing = solver == "sos1" and not well_conditioned(problem, problem.features, constraints)
    return "cutting_plane" if proves_nothing else solver


def choose_solver(problem: Problem, solver: str, traits: Collection[Trait], constraints: Constraints | None) -> str:
    """Resolve "auto", and refuse what cannot work."""
    ways_out = ("Leave proof unset.", "Leave out --proof.") if Trait.PROOF in traits else ()
    check_combination(traits, problem.loss, *ways_out)
    if check_choice("solver", solver, ("auto", *SOLVERS)) == "auto":
        solver = _best_solver(problem, traits, constraints)
    check_solver(solver, traits, problem.loss)
    return solver


def run_solver(sample: Sample, sizes: Sequence[int], settings: Settings) -> tuple[Problem, list[Outcome]]:
    """The chosen solver's outcome for each size, and the form of the problem that it was given."""
    if settings.solver == "native":
        problem = for_search(sample, settings)
        sizes, feasible = feasible_sizes(problem, sizes, settings, sample.clock)
        clock = sample.clock if settings.n_best == 1 else sample.clock.cut_to(0.9)  # so that a list is never empty
        outcomes = search(problem, [Goal(tuple(sizes), settings.keep)], settings, clock, [feasible])
        return problem, with_runners_up(problem, outcomes, settings, sample.clock) if settings.n_best > 1 else outcomes
    from subsetopt.mio.solve import solve  # Pyomo takes a second to load

    problem = sample.problem.compressed(sample.clock)
    return problem, solve(problem, sizes, settings, sample.clock)
