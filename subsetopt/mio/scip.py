"""SCIP, for the quadratic formulations and for cutting planes in a single tree."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pyomo.environ as pyo
import pyscipopt as scip
from pyscipopt import SCIP_EVENTTYPE, SCIP_RESULT

from subsetopt.core.clock import Clock
from subsetopt.mio.backend import SCIP_SETTINGS, Answer, Backend, Options, Stated
from subsetopt.mio.cuts import Cut
from subsetopt.mio.formulations import Master, Regression
from subsetopt.mio.parameters import own_parameters
from subsetopt.numerics.arrays import Support

TRUSTED = ("optimal", "gaplimit", "infeasible", "timelimit", "userinterrupt", "totalnodelimit", "nodelimit")
SETTINGS = {"misc/catchctrlc": False, **SCIP_SETTINGS}
LAZY_SETTINGS = {"misc/allowweakdualreds": False, "separating/maxrounds": 3, "branching/pscost/priority": 100_000}
# The cones' tangents never settle, so rounds of them and strong branching cost more than the nodes that they save.
CONE_SETTINGS = {"separating/maxrounds": 1, "separating/maxroundsroot": 20, "branching/pscost/priority": 100_000}


class _Watcher(scip.Eventhdlr):
    """Reports progress and obeys the clock."""

    EVENTS = (
        SCIP_EVENTTYPE.LPSOLVED,
        SCIP_EVENTTYPE.NODESOLVED,
        SCIP_EVENTTYPE.BESTSOLFOUND,
        SCIP_EVENTTYPE.ROWADDEDLP,
    )

    def __init__(self, backend: Scip) -> None:
        self.backend = backend
        self.due = 0.0

    def eventinit(self) -> None:
        for kind in self.EVENTS:
            self.model.catchEvent(kind, self)

    def eventexec(self, event: Any) -> None:
        model, backend = self.model, self.backend
        improved = event.getType() == SCIP_EVENTTYPE.BESTSOLFOUND
        if (backend.clock.elapsed >= self.due or improved) and model.getStage() == scip.SCIP_STAGE.SOLVING:
            self.due = backend.clock.elapsed + 0.05
            if improved and not backend.lazy:
                backend.latest = [backend.values(model.getBestSol())]
            if not backend.abandoned:
                best = model.getSolObjVal(model.getBestSol()) if model.getNSols() else np.inf
                backend.options.on_progress(best, min(model.getDualbound(), backend.cap()))
                backend.satisfied |= backend.options.enough(best)
            if backend.clock.expired or backend.satisfied:
                model.interruptSolve()


class _LazyCuts(scip.Conshdlr):
    """Holds `value_bound` above the lower bound of every selection, and cuts off fractional points too."""

    def __init__(self, master: Master, z: list[Any], value: Any) -> None:
        self.master = master
        self.z = z
        self.value = value
        self.enforced: set[Support] = set()
        self.ruled_out = np.inf  # the least lower bound of a selection that was removed from the tree outright
        self.failure: BaseException | None = None

    def _point(self, solution: Any) -> tuple[np.ndarray, float]:
        z = np.array([self.model.getSolVal(solution, variable) for variable in self.z])
        return z, self.model.getSolVal(solution, self.value) / self.master.scale

    def _underrated(self, solution: Any) -> Support | None:
        z, value = self._point(solution)
        support = tuple(self.master.features[z > 0.5].tolist())
        threshold = self.master.reduction.threshold
        return (
            support
            if value < min(self.master.cutter.lower_bound(support), 2 * threshold) - 1e-5 / self.master.scale
            else None
        )

    def _add(self, cut: Cut, lasting: bool) -> bool:
        """Add a cut as a constraint if `lasting`, else as an LP row. Return whether the node is then infeasible."""
        model = self.model
        scale = self.master.scale
        used = np.flatnonzero(cut.slopes)
        if lasting:
            body = scip.quicksum(scale * cut.slopes[j] * self.z[j] for j in used)
            model.addCons(body + self.value >= scale * cut.constant, removable=True, dynamic=True)
            return False
        row = model.createEmptyRowUnspec(lhs=scale * cut.constant, rhs=None, local=False, removable=True)
        model.cacheRowExtensions(row)
        for variable, weight in [(self.value, 1.0), *((self.z[j], scale * cut.slopes[j]) for j in used)]:
            model.addVarToRow(row, variable, weight)
        model.flushRowExtensions(row)
        infeasible = model.addCut(row, forcecut=True)
        model.addPoolCut(row)
        model.releaseRow(row)
        return bool(infeasible)

    def _guarded(self, action: Any, otherwise: Any) -> dict[str, Any]:
        """Run a callback, and on an exception store it and stop. SCIP would ignore it, risking a false proof."""
        try:
            return {"result": action()}
        except BaseException as error:
            self.failure = error
            self.model.interruptSolve()
            return {"result": otherwise}

    def _enforce(self) -> Any:
        if (support := self._underrated(None)) is None:
            return SCIP_RESULT.FEASIBLE
        if support in self.enforced:  # its cuts are in, and only the tolerances let it through
            self.ruled_out = min(self.ruled_out, self.master.cutter.lower_bound(support))
            signs = np.where(np.isin(self.master.features, support), 1.0, -1.0)
            self.model.addCons(scip.quicksum(s * z for s, z in zip(signs, self.z, strict=True)) <= len(support) - 1)
        else:
            self.enforced.add(support)
            for cut in self.master.cutter.at_support(support):
                self._add(cut, lasting=True)
        return SCIP_RESULT.CONSADDED

    def _enforce_without_lp(self) -> Any:
        """Enforce at a pseudo solution, where a cut would change nothing: branch, or prune a fully fixed node."""
        if (support := self._underrated(None)) is None:
            return SCIP_RESULT.FEASIBLE
        if self.model.getPseudoBranchCands()[1] > 0:
            return SCIP_RESULT.INFEASIBLE
        self.ruled_out = min(self.ruled_out, self.master.cutter.lower_bound(support))
        return SCIP_RESULT.CUTOFF

    def _separate(self) -> Any:
        z, value = self._point(None)
        cut = self.master.cutter.at_point(np.clip(z, 0, 1))
        if cut is None or cut.constant - cut.slopes @ z < value + (1e-3 if self.model.getDepth() else 1e-5) * value:
            return SCIP_RESULT.DIDNOTFIND
        return SCIP_RESULT.CUTOFF if self._add(cut, lasting=False) else SCIP_RESULT.SEPARATED

    def conscheck(self, constraints: Any, solution: Any, *flags: Any) -> dict[str, Any]:
        def check() -> Any:
            return SCIP_RESULT.FEASIBLE if self._underrated(solution) is None else SCIP_RESULT.INFEASIBLE

        return self._guarded(check, SCIP_RESULT.INFEASIBLE)

    def consenfolp(self, *arguments: Any) -> dict[str, Any]:
        return self._guarded(self._enforce, SCIP_RESULT.CUTOFF)

    def consenfops(self, *arguments: Any) -> dict[str, Any]:
        return self._guarded(self._enforce_without_lp, SCIP_RESULT.CUTOFF)

    def conssepalp(self, *arguments: Any) -> dict[str, Any]:
        return self._guarded(self._separate, SCIP_RESULT.DIDNOTFIND)

    def conslock(self, constraint: Any, kind: Any, positive: int, negative: int) -> None:
        for variable in (*self.z, self.value):
            self.model.addVarLocksType(
                self.model.getTransformedVar(variable) if self.model.getStage() > 1 else variable,
                kind,
                positive + negative,
                positive + negative,
            )


class Scip(Backend):
    def __init__(self, formulation: Stated, options: Options, clock: Clock) -> None:
        super().__init__(formulation, options, clock)
        self.model = model = scip.Model()
        model.hideOutput(not options.log)
        lazy = isinstance(formulation, Master)
        if options.cold or lazy:
            model.setHeuristics(scip.SCIP_PARAMSETTING.OFF)
        model.setSeparating(scip.SCIP_PARAMSETTING.OFF if lazy else scip.SCIP_PARAMSETTING.FAST)
        # After the two presets above, which reset some of these.
        model.setParams({"limits/gap": options.gap, **SETTINGS, **(LAZY_SETTINGS if lazy else {})})
        if isinstance(formulation, Regression) and formulation.link == "perspective":
            model.setParams(CONE_SETTINGS)
        model.setParams(dict(options.user_options))
        self.scip_variables = []
        for variable in self.variables:
            low, high = (end if np.isfinite(end) else None for end in self.box(variable))
            kind = "B" if variable.is_binary() else "I" if variable.is_integer() else "C"
            self.scip_variables.append(model.addVar(vtype=kind, lb=low, ub=high))
        self._set_objective()
        self.add(self.constraints())
        for sos in formulation.model.component_data_objects(pyo.SOSConstraint, active=True):
            members, weights = zip(*sos.get_items(), strict=True)
            (model.addConsSOS1 if sos.level == 1 else model.addConsSOS2)(
                [self._scip_variable(v) for v in members], list(weights)
            )
        model.includeEventhdlr(_Watcher(self), "watcher", "progress and interrupts")
        self.lazy: _LazyCuts | None = None
        if isinstance(formulation, Master):
            self.lazy = _LazyCuts(
                formulation,
                [self._scip_variable(z) for z in formulation.z],
                self._scip_variable(formulation.model.value_bound),
            )
            priorities: Any = {"enfopriority": -2_000_000, "chckpriority": -2_000_000, "sepafreq": 1}
            model.includeConshdlr(self.lazy, "value", "the value of a selection", needscons=False, **priorities)

    def cap(self) -> float:
        """Return the least lower bound of the selections removed outright, which SCIP's dual bound omits."""
        return self.lazy.ruled_out * self.formulation.scale if self.lazy else np.inf

    def values(self, solution: Any) -> list[float]:
        return [self.model.getSolVal(solution, variable) for variable in self.scip_variables]

    def _scip_variable(self, variable: Any) -> Any:
        return self.scip_variables[self.position[id(variable)]]

    def _parts(self, expression: Any, name: str) -> tuple[Any, list[tuple[float, Any, Any]]]:
        terms = self.terms(expression, name, True)
        pairs = zip(terms.linear_coefs, terms.linear_vars, strict=True)
        body = scip.Expr({scip.scip.Term(self._scip_variable(variable)): float(weight) for weight, variable in pairs})
        products = zip(terms.quadratic_coefs, terms.quadratic_vars, strict=True)
        return body + float(terms.constant), [(float(weight), left, right) for weight, (left, right) in products]

    def _set_objective(self) -> None:
        """Set the objective, with an epigraph variable for each square, since SCIP takes only a linear one."""
        body, self.products = self._parts(self.formulation.model.objective.expr, "The objective")
        self.above = [self.model.addVar(lb=0.0) for _ in self.products]
        for above, (weight, left, right) in zip(self.above, self.products, strict=True):
            self.model.addCons(weight * self._scip_variable(left) * self._scip_variable(right) <= above)
        self.model.setObjective(body + scip.quicksum(self.above))

    def add(self, constraints: Any) -> None:
        self.model.freeTransform()
        for constraint in constraints:
            body, products = self._parts(constraint.body, constraint.name)
            for weight, left, right in products:
                body += weight * self._scip_variable(left) * self._scip_variable(right)
            self.model.addCons(scip.ExprCons(body, lhs=constraint.lb, rhs=constraint.ub))

    def solve(self, warm: bool) -> Answer:
        model = self.model
        answer = Answer()
        model.freeTransform()
        if warm:
            start = model.createSol()
            squares = [w * a.value * b.value for w, a, b in self.products]
            for variable, value in zip([*self.scip_variables, *self.above], [*self.start(), *squares], strict=True):
                model.setSolVal(start, variable, value)
            feasible = model.checkSol(start, printreason=False, original=True)
            answer.start_accepted = bool(feasible and model.addSol(start))
        self.satisfied = False
        model.setParams(own_parameters("scip", self.options.seed, self.node_limit))
        model.setParam("limits/time", min(self.clock.remaining, 1e9))
        if self.lazy:  # its callbacks refit and record, which must end with the solve
            model.optimize()
        else:
            self.run(model.optimizeNogil)
        if self.abandoned:
            return replace(answer, solutions=self.latest)
        if self.lazy and self.lazy.failure:
            raise self.lazy.failure
        status = model.getStatus()
        answer.finished = status in TRUSTED[:3] or self.satisfied
        answer.nodes = model.getNTotalNodes()
        if status in TRUSTED:
            bound = model.getDualbound()
            answer.bound = np.inf if status == "infeasible" else bound if abs(bound) < 1e19 else -np.inf
        answer.bound = min(answer.bound, self.cap())
        root = model.getDualboundRoot() if answer.nodes > 1 else answer.bound
        answer.root = min(root, answer.bound)
        answer.solutions = [self.values(solution) for solution in model.getSols()[:5]]
        return answer
