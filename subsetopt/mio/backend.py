"""What a MIP solver is asked for and gives back, and the route to any solver that Pyomo knows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import pyomo.environ as pyo
from pyomo.contrib.solver.common.factory import SolverFactory
from pyomo.repn import generate_standard_repn

from subsetopt.core.clock import Clock
from subsetopt.errors import InputError
from subsetopt.mio.formulations import OutOfTime
from subsetopt.mio.parameters import family, own_parameters, without_heuristics

PATIENCE = 0.5  # seconds that a solver is given to stop, once the time is up
WITH_BOUND = ("convergenceCriteriaSatisfied", "maxTimeLimit", "iterationLimit", "interrupted")  # endings in Pyomo
NODE_COUNTS = ("NNodes", "NodeCount")  # as SCIP and Gurobi report theirs
SCIP_SETTINGS = {
    "limits/absgap": 1e-6,
    "numerics/feastol": 1e-7,
    # The NLP solver's heuristics cannot be interrupted, and a refit does their work better.
    "nlp/disable": True,
    "constraints/nonlinear/tightenlpfeastol": False,
    # With the SOS1 handler's own cuts, SCIP 10 called a wrong subset optimal on one small problem in
    # seven. Presolving is off to keep the model as it was tested; ours has done the useful part.
    "presolving/maxrounds": 0,
    "presolving/maxrestarts": 0,
    "constraints/SOS1/sepafreq": -1,
    "constraints/SOS1/implprop": False,
    "constraints/SOS1/conflictprop": False,
    "constraints/SOS1/sosconsprop": True,
    # These reason from the rows that SCIP can see, which with lazy cuts are not all.
    "misc/usesymmetry": 0,
    "constraints/components/propfreq": -1,
    "misc/allowstrongdualreds": False,
}


class Stated(Protocol):
    """A Pyomo model, whose objective is `scale` times the problem's value."""

    model: Any
    scale: float


@dataclass
class Answer:
    """The result of one MIP solve. `bound` is in the model's scale: -inf if none was proved, inf if infeasible."""

    bound: float = -np.inf
    solutions: list[list[float]] = field(default_factory=list)  # values of `Backend.variables`, best first
    nodes: int = 0
    finished: bool = False  # by itself, or because `Options.enough` said so
    start_accepted: bool | None = None  # None if the solver does not tell
    root: float = -np.inf  # the bound before any branching


@dataclass(frozen=True)
class Options:
    gap: float
    log: bool = False
    cold: bool = False  # no primal heuristics, for studies of warm starts
    on_progress: Callable[[float, float], None] = lambda best, bound: None
    enough: Callable[[float], bool] = lambda best: False  # may the solver stop, now that it has this objective?
    seed: int | None = None
    threads: int = 1
    user_options: Mapping[str, Any] = field(default_factory=dict)  # the user's, under the solver's names


class Backend:
    """A solver that holds one formulation. HiGHS and SCIP are given the model through their own interfaces,
    since Pyomo's pass neither a whole start, nor an interrupt, nor lazy cuts.
    """

    def __init__(self, formulation: Stated, options: Options, clock: Clock) -> None:
        self.formulation = formulation
        self.options = options
        self.clock = clock
        self.abandoned = False  # still running, so that it must be left alone and its reports ignored
        self.node_limit: int | None = None  # for the next solve
        self.satisfied = False  # was the last solve told to stop because it had done enough?
        self.latest: list[list[float]] = []  # the last solution that it reported while running
        self.variables = list(formulation.model.component_data_objects(pyo.Var))
        self.position = {id(variable): position for position, variable in enumerate(self.variables)}

    def constraints(self) -> Iterator[Any]:
        for constraint in self.formulation.model.component_data_objects(pyo.Constraint, active=True):
            if self.clock.expired:
                raise OutOfTime
            yield constraint

    def terms(self, expression: Any, name: str, quadratic: bool) -> Any:
        """The expression as a constant, linear terms and perhaps quadratic ones."""
        terms = generate_standard_repn(expression)
        if terms.nonlinear_expr is not None or (terms.quadratic_vars and not quadratic):
            raise InputError(
                f"{name} is not {'linear or quadratic' if quadratic else 'linear'}, as this backend needs."
            )
        if max(map(abs, terms.linear_coefs), default=0) > 1e12:
            raise InputError(f"{name} has a coefficient above 1e12, which a MIP solver cannot handle. Rescale it.")
        return terms

    def box(self, variable: Any) -> tuple[float, float]:
        low, high = (variable.value, variable.value) if variable.fixed else variable.bounds
        return -np.inf if low is None else low, np.inf if high is None else high

    def start(self) -> list[float]:
        return [variable.value or 0.0 for variable in self.variables]

    def load(self, values: list[float]) -> None:
        for variable, value in zip(self.variables, values, strict=True):
            variable.set_value(value, skip_validation=True)

    def run(self, solve: Callable[[], Any]) -> Any:
        """Run the solver in a thread, and return its result unless it is `abandoned`.

        A solver looks at the time only between linear programs, and one of those can take many seconds. It is not
        waited for, but left to stop by itself.
        """
        pool = ThreadPoolExecutor(1)
        running = pool.submit(solve)
        pool.shutdown(wait=False)
        try:
            while not (running.done() or self.clock.expired):
                wait([running], timeout=0.05)
            wait([running], timeout=PATIENCE)
        finally:
            self.abandoned = not running.done()
        return None if self.abandoned else running.result()

    def add(self, constraints: list[Any]) -> None:
        """Pass the solver the constraints that were added to the Pyomo model."""

    def solve(self, warm: bool) -> Answer:
        """Solve the model. With `warm`, the variables' current values are the warm start."""
        raise NotImplementedError


class PyomoBackend(Backend):
    """A backend for any solver of `pyomo.contrib.solver`, such as "gurobi_persistent"."""

    def __init__(self, formulation: Stated, options: Options, clock: Clock, name: str) -> None:
        super().__init__(formulation, options, clock)
        self.name = name
        self.solver = find_solver(name)
        self.default_options = dict(SCIP_SETTINGS) if family(name) == "scip" else {}
        if options.cold:
            self.default_options |= without_heuristics(name)

    def solve(self, warm: bool) -> Answer:
        options = self.options
        config = {"rel_gap": options.gap, "abs_gap": 0.0, "warmstart_discrete_vars": warm, "threads": options.threads}
        limits = own_parameters(self.name, options.seed, self.node_limit)
        with self.clock.releasing():  # a solver may watch for Ctrl-C only while Python's own handler is in place
            results = self.solver.solve(
                self.formulation.model,
                load_solutions=False,
                raise_exception_on_nonoptimal_result=False,
                time_limit=min(self.clock.remaining, 1e9),
                tee=options.log,
                solver_options={**self.default_options, **limits, **options.user_options},
                **{name: value for name, value in config.items() if name in self.solver.config},
            )
        ending = results.termination_condition.name
        if ending == "interrupted":  # the solver caught Ctrl-C itself
            self.clock.interrupt()
        answer = Answer(finished=ending in ("convergenceCriteriaSatisfied", "provenInfeasible"))
        answer.nodes = int(sum(results.extra_info[name] for name in NODE_COUNTS if name in results.extra_info))
        if "warmstart_discrete_vars" not in self.solver.config:
            answer.start_accepted = False
        if ending == "provenInfeasible":
            answer.bound = np.inf
        elif ending in WITH_BOUND and results.objective_bound is not None:
            answer.bound = results.objective_bound
        if results.solution_status.name in ("feasible", "optimal"):
            results.solution_loader.load_vars()
            answer.solutions.append(self.start())
        return answer


def find_solver(name: str) -> Any:
    solver = SolverFactory(name) if name in SolverFactory else None
    if solver is None or not solver.available():
        known = ", ".join(sorted(set(SolverFactory) - {"highs"}))
        raise InputError(
            f"backend {name!r} is unknown or not installed. Use 'highs', 'scip', or one of Pyomo's: {known}."
        )
    return solver
