"""A first model that meets side constraints, and the proof that there is none."""

from __future__ import annotations

import numpy as np
import pyomo.environ as pyo
from scipy import sparse

from subsetopt.constraints.rows import Constraints, Rows
from subsetopt.core.clock import Clock
from subsetopt.core.problem import Problem
from subsetopt.errors import InfeasibleError, InputError
from subsetopt.mio.backend import Options
from subsetopt.mio.formulations import Formulation, OutOfTime, linear
from subsetopt.mio.linear_program import good_selection
from subsetopt.mio.presolve import Reduction
from subsetopt.mio.scip import Scip
from subsetopt.mio.session import Session
from subsetopt.numerics.arrays import Ints, Support, as_support

GRACE = 0.5  # seconds past the time limit, or after Ctrl-C, in which a first model may still be found


class UndecidedError(InputError):
    """No model that meets the constraints was found, and none was proved not to exist."""


def nearest_allowed(problem: Problem, constraints: Constraints, k: int, wanted: Support) -> Support | None:
    """Search briefly for a support near `wanted` that satisfies the selection constraints, or return None."""
    selection, rows = constraints.selection, constraints.coefficients
    priority = problem.per_feature(problem.correlations**2) / problem.widths.max() + 1e-6
    priority[list(wanted)] += 1
    priority[problem.owner[rows.matrix[np.flatnonzero(rows.exclude_zero)].indices]] += 10
    least = np.isin(np.arange(problem.features), problem.include) * 1.0
    size = Rows(sparse.csr_array(np.ones((1, problem.features))), np.zeros(1), np.full(1, float(k)))
    chosen = good_selection(selection.joined(size), least, problem.allowed * 1.0, priority, GRACE)
    return None if chosen is None else as_support(np.flatnonzero(chosen > 0.5))


class _Rules(Formulation):
    """A feasibility model of the constraints alone. With no loss and no big-M, it excludes no feasible model."""

    def __init__(self, session: Session, free: Ints, clock: Clock) -> None:
        problem = session.problem
        constraints = session.settings.constraints
        additions = session.additions
        super().__init__(Reduction(problem, session.k, problem.include, free, np.inf, 1.0), constraints, clock)
        self.constrained = np.unique(constraints.coefficients.matrix.indices if constraints else free[:0])
        named = np.union1d(self.constrained, additions.columns if additions else free[:0])
        columns = named[problem.allowed[problem.owner[named]]]
        units = constraints.coefficients.natural_units() if constraints else np.ones(problem.X.count)
        self.add_coefficients(
            columns, 1 / units[columns], np.full((2, len(columns)), [[-np.inf], [np.inf]]), constraints
        )
        self.link_by_sos1(np.unique(problem.owner[columns]))
        self.model.objective = pyo.Objective(expr=0.0)
        if additions:
            additions.add_to(self)

    def require_more(self, support: Support) -> list[object]:
        """Cut off a support with no feasible coefficients by requiring another constrained feature."""
        others = np.isin(self.features, np.setdiff1d(self.problem.owner[self.constrained], support))
        self.contradictory |= not others.any()
        return [self.model.cuts.add(linear(others * 1.0, self.z) >= 1)] if others.any() else []


def _search(session: Session, free: Ints, clock: Clock) -> bool:
    """Search for a feasible selection to give the session. Return True only if infeasibility is proved."""
    rules = _Rules(session, free, clock)
    certain = True
    solver = Scip(rules, Options(gap=0.0), clock)
    while not rules.contradictory:
        try:
            answer = solver.solve(warm=False)
        except Exception as error:  # PySCIPOpt raises no narrower class
            raise UndecidedError(
                f"SCIP failed ({error}) before any model that meets the constraints was found. Loosen them a little, "
                "or bring their weights closer in size."
            ) from error
        if not answer.solutions:
            return certain and answer.bound == np.inf
        solver.load(answer.solutions[0])
        session.offer(support := rules.support(), rules)
        if session.best or clock.expired:
            return False
        if session.refit(support) is None:
            solver.add(rules.require_more(support))
        else:
            certain &= not session.permits(support)
            solver.add([rules.forbid(support)])
    return certain


def find_model(session: Session, free: Ints, clock: Clock) -> None:
    """Find a first feasible model for the session, or raise. `InfeasibleError` means proved infeasible."""
    grace_clock = Clock(GRACE) if clock.interrupted else Clock(clock.remaining + GRACE, clock)
    infeasible = False
    try:
        with clock.trapping():
            infeasible = _search(session, free, grace_clock)
    except OutOfTime:
        pass
    if infeasible:
        raise InfeasibleError(
            f"The constraints are infeasible: no model of at most k={session.k} features meets them, together with "
            "include and exclude. Raise k or loosen them."
        )
    if session.best is None and clock.interrupted:
        raise KeyboardInterrupt
    if session.best is None and grace_clock.expired:
        raise UndecidedError(
            "The time ran out before any model that meets the constraints was found. Raise time_limit."
        )
    if session.best is None:
        raise UndecidedError(
            "The constraints can be met to a solver's tolerance, but no model was found that meets them exactly. "
            "Loosen them a little, or bring their weights closer in size."
        )
