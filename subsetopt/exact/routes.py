"""Which solver and backend can take a problem."""

from __future__ import annotations

import numpy as np

from subsetopt.constraints.rows import Constraints
from subsetopt.core.loss_problem import LossProblem
from subsetopt.core.problem import Problem
from subsetopt.errors import InputError
from subsetopt.mio.trust import well_conditioned

SOLVERS = ("auto", "native", "big_m", "sos1", "perspective", "cutting_plane")
PAIRS = "big_m and cutting_plane run on 'highs' and 'scip'; sos1 and perspective run on 'scip'."


def _bounded(problem: Problem) -> bool:
    """Is there a ridge, or a well-conditioned design, from which to prove a big-M?"""
    columns = np.flatnonzero(problem.allowed[problem.owner] & (problem.norms > 0))
    if problem.ridges[columns].min(initial=1) > 1e-7:
        return True
    if problem.ridge > 0 and isinstance(problem, LossProblem):
        return False
    if len(columns) >= min(problem.X.rows, 500) or (isinstance(problem, LossProblem) and problem.loss.classifies):
        return False
    return bool(np.linalg.eigvalsh(problem.X.gram(columns, columns)).min(initial=1) > 1e-6)


def explicit_solver(problem: Problem, backend: str) -> str:
    """The formulation with coefficients that suits the problem, or cutting planes where there is none."""
    if isinstance(problem, LossProblem) and problem.loss.name == "logistic":
        return "cutting_plane"
    return "big_m" if _bounded(problem) else "cutting_plane" if backend == "highs" else "sos1"


def choose_route(problem: Problem, solver: str, backend: str, constraints: Constraints | None) -> tuple[str, str]:
    """Resolve "auto", and refuse a pair that cannot work."""
    loss = problem.loss.name if isinstance(problem, LossProblem) else "squared"
    on_coefficients = constraints is not None and len(constraints.coefficients) > 0
    if not isinstance(backend, str):
        raise InputError(f"backend must be 'auto', 'highs', 'scip' or a Pyomo solver's name; got {backend!r}.")
    if on_coefficients and loss != "squared":
        raise InputError("Constraints on coefficients need the squared loss. Those on the selection take any.")
    if solver == "auto":
        if constraints is None and backend == "auto" and loss in ("squared", "logistic"):
            solver = "native"
        elif loss == "logistic" or (not on_coefficients and (problem.ridge > 0 or loss == "squared")):
            solver = "cutting_plane"
        else:
            solver = explicit_solver(problem, backend)
            if solver == "sos1" and not well_conditioned(problem, problem.features):  # it could prove nothing
                solver = "cutting_plane"
    if solver == "native":
        if constraints is not None or loss not in ("squared", "logistic"):
            cause = "side constraints" if constraints is not None else f"the {loss} loss"
            raise InputError(f"The native search does not take {cause}. Use solver='auto' or a MIP solver: {PAIRS}")
        return solver, "auto"
    if backend == "highs" and solver in ("sos1", "perspective"):
        raise InputError(f"HiGHS has no SOS or cone constraints, so it cannot run {solver}. {PAIRS}")
    if loss == "logistic" and solver != "cutting_plane":
        raise InputError(f"{solver} cannot state the logistic loss. Use solver='native' or 'cutting_plane'.")
    return solver, "scip" if backend == "auto" else backend
