"""HiGHS as a persistent MILP master."""

from __future__ import annotations

from typing import Any

import highspy
import numpy as np
import pyomo.environ as pyo

from subsetopt.core.clock import Clock
from subsetopt.errors import InputError
from subsetopt.mio.backend import Answer, Backend, Options, Stated
from subsetopt.mio.parameters import own_parameters

DROPPED = 1e-12  # HiGHS ignores smaller coefficients
STATUS = highspy.HighsModelStatus
WITH_BOUND = (STATUS.kOptimal, STATUS.kTimeLimit, STATUS.kInterrupt, STATUS.kSolutionLimit)


def _check(status: Any, action: str) -> None:
    if status == highspy.HighsStatus.kError:
        raise RuntimeError(f"HiGHS could not {action}.")


class Highs(Backend):
    def __init__(self, formulation: Stated, options: Options, clock: Clock) -> None:
        super().__init__(formulation, options, clock)
        if any(True for _ in formulation.model.component_data_objects(pyo.SOSConstraint, active=True)):
            raise InputError("HiGHS has no SOS constraints, and the model was given one. Use backend='scip'.")
        self.highs = highs = highspy.Highs()
        settings = {
            "output_flag": options.log,
            "mip_rel_gap": options.gap,
            "mip_abs_gap": 1e-6,
            "mip_feasibility_tolerance": 1e-7,  # at 1e-8, HiGHS 1.16 proved a wrong optimum of a big-M model
            "small_matrix_value": DROPPED,
            "mip_improving_solution_save": True,
            "mip_heuristic_effort": 0.0 if options.cold else 0.05,
            # Each master is solved many times from a good start, so its own searches for one are wasted.
            **{
                f"mip_heuristic_run_{name}": False for name in ("feasibility_jump", "rins", "rens", "root_reduced_cost")
            },
        }
        for name, value in {**settings, **options.user_options}.items():
            _check(highs.setOptionValue(name, value), f"set {name}")
        count = len(self.variables)
        every = np.arange(len(self.variables), dtype=np.int32)
        self.limits = np.array([self.box(variable) for variable in self.variables]).T
        _check(highs.addVars(count, *self.limits), "add the variables")
        whole = np.array([variable.is_integer() for variable in self.variables], dtype=np.uint8)
        _check(highs.changeColsIntegrality(count, every, whole), "mark the binary variables")
        objective = self.terms(formulation.model.objective.expr, "The objective", False)
        costs = np.zeros(count)
        costs[[self.position[id(variable)] for variable in objective.linear_vars]] = objective.linear_coefs
        highs.changeColsCost(count, every, costs)
        highs.changeObjectiveOffset(float(objective.constant))
        self.add(self.constraints())
        self.root = -np.inf
        highs.cbMipInterrupt.subscribe(self._poll)
        highs.cbMipImprovingSolution.subscribe(self._note)

    def _note(self, event: Any) -> None:
        self.latest = [list(event.data_out.mip_solution)]

    def _poll(self, event: Any) -> None:
        state = event.data_out
        if not self.abandoned:
            self.options.on_progress(state.mip_primal_bound, state.mip_dual_bound)
            self.satisfied = self.options.enough(state.mip_primal_bound)
            if state.mip_node_count == 0:
                self.root = state.mip_dual_bound
        event.data_in.user_interrupt = self.clock.expired or self.satisfied

    def add(self, constraints: Any) -> None:
        for constraint in constraints:
            terms = self.terms(constraint.body, constraint.name, False)
            where = np.array([self.position[id(variable)] for variable in terms.linear_vars], dtype=np.int32)
            weights = np.array(terms.linear_coefs, dtype=float)
            low = -np.inf if constraint.lb is None else constraint.lb - terms.constant
            high = np.inf if constraint.ub is None else constraint.ub - terms.constant
            _check(self.highs.addRow(low, high, len(where), where, weights), f"add {constraint.name}")

    def solve(self, warm: bool) -> Answer:
        highs = self.highs
        answer = Answer()
        highs.clearSolver()
        highs.setOptionValue("time_limit", self.clock.remaining)
        self.root = -np.inf
        self.satisfied = False
        for name, value in own_parameters("highs", self.options.seed, self.node_limit).items():
            _check(highs.setOptionValue(name, value), f"set {name}")
        if warm:  # after the last new row, which would discard it
            start = highspy.HighsSolution()
            start.col_value = self.start()
            highs.setSolution(start)
        _check(self.run(highs.run), "solve the model")
        if self.abandoned:
            return Answer(solutions=self.latest, root=self.root)
        status, info = highs.getModelStatus(), highs.getInfo()
        answer.finished = status in (STATUS.kOptimal, STATUS.kInfeasible) or self.satisfied
        answer.nodes = max(info.mip_node_count, 0)
        if status == STATUS.kInfeasible:
            answer.bound = np.inf
        elif status in WITH_BOUND and info.mip_node_count >= 0:
            answer.bound = info.mip_dual_bound
        answer.root = answer.bound if answer.nodes <= 1 else min(self.root, answer.bound)
        saved = [list(solution.col_value) for solution in highs.getSavedMipSolutions()]
        if info.primal_solution_status == highspy.kSolutionStatusFeasible:
            answer.solutions = [list(highs.getSolution().col_value), *saved[-2::-1][:5]]
        first = [*saved, *answer.solutions][:1]
        if warm and any(np.allclose(values, self.start(), atol=1e-5) for values in first):
            answer.start_accepted = True
        elif answer.finished and not answer.solutions:
            answer.start_accepted = False
        return answer
