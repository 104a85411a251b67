"""A first model that meets the side constraints, so that the native search always has one to return."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from subsetopt.core.clock import Clock
from subsetopt.core.interval import Interval
from subsetopt.core.problem import Problem
from subsetopt.errors import InfeasibleError
from subsetopt.heuristics.local_search import LocalSearch
from subsetopt.numerics.arrays import Support
from subsetopt.search.settings import Settings


def _model_within(problem: Problem, k: int, settings: Settings, clock: Clock) -> Support:
    """Find a feasible support of at most k features, by greedy steps or else by a MIP solver.

    The MIP solver is also quicker to prove that there is none.
    """
    if settings.constraints is None:
        return problem.include
    if problem.nuisance is not None:  # it has no bearing on what is feasible
        problem = problem.minorant(Interval(0.0, 0.0)).problem
    allowed = LocalSearch(problem, clock, constraints=settings.constraints).first_allowed(problem.include, k)
    if allowed.score < np.inf:
        return allowed.support
    from subsetopt.mio.session import Session  # Pyomo takes a second to load
    from subsetopt.mio.solve import candidates, first_model

    session = Session(problem, k, Settings(constraints=settings.constraints), clock)
    first_model(session, candidates(problem, settings.constraints), clock)
    assert session.best is not None
    return session.best.support


def feasible_sizes(
    problem: Problem, sizes: Sequence[int], settings: Settings, clock: Clock
) -> tuple[Sequence[int], Support]:
    """Return these rising sizes from the first feasible one on, and a feasible support of that size or less.

    An `InfeasibleError` from here is a proof that there is none.
    """
    for position, k in enumerate(sizes[:-1]):
        try:
            return sizes[position:], _model_within(problem, k, settings, clock)
        except InfeasibleError:
            continue
    return sizes[-1:], _model_within(problem, sizes[-1], settings, clock)
