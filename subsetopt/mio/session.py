"""One size of one problem on a MIP solver: the incumbent, the proved bound, and the loop between them.

The solver only proposes selections and bounds. Each selection is refitted here, and each bound is
held against those refits.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from subsetopt.constraints.refit import constrained_refit
from subsetopt.core.certificate import Event, Outcome, Sources, Start
from subsetopt.core.clock import Clock
from subsetopt.core.problem import Problem, Refit
from subsetopt.core.progress import Progress, objective_line
from subsetopt.errors import GapWarning, InputError
from subsetopt.heuristics.local_search import LocalSearch
from subsetopt.mio.additions import Additions
from subsetopt.mio.backend import Answer, Backend, Options, PyomoBackend, Stated
from subsetopt.mio.cut_separation import separate_cuts
from subsetopt.mio.cuts import Cutter
from subsetopt.mio.formulations import Formulation, Master, OutOfTime, Regression
from subsetopt.mio.presolve import Reduction, reduce
from subsetopt.numerics.arrays import Ints, Support
from subsetopt.numerics.jit.waiting import working_time
from subsetopt.numerics.tolerances import MIP_COEFFICIENT, MIP_FEASIBILITY, MIP_LEAST_BOUND, MIP_SLACK
from subsetopt.search.settings import Settings

DISTRUSTED_NODES = 1000  # for a solver whose bound will not be used, and which only looks for a better model


def _less_slack(bound: float) -> float:
    """Lower a solver's bound by its tolerance, which is absolute up to the usual scale of 100 and relative beyond."""
    return min(bound - MIP_SLACK, bound * (1 - MIP_SLACK / 100))


def backend_for(formulation: Stated, options: Options, clock: Clock, name: str) -> Backend:
    if name == "highs":
        from subsetopt.mio.highs import Highs

        return Highs(formulation, options, clock)
    if name == "scip":
        from subsetopt.mio.scip import Scip

        return Scip(formulation, options, clock)
    return PyomoBackend(formulation, options, clock, name)


class Session:
    def __init__(
        self, problem: Problem, k: int, settings: Settings, clock: Clock, additions: Additions | None = None
    ) -> None:
        self.problem = problem
        self.k = k
        self.settings = settings
        self.clock = clock
        self.additions = additions
        self.best: Refit | None = None
        self.start: Start | None = None
        self.lower_bound = 0.0  # proved here, without the solver
        self.claimed = 0.0  # proved by the solver
        self.root = 0.0  # the same, before it branched
        self.relaxed = 0.0  # the part of `lower_bound` that needed no feature fixed
        self.nodes = 0
        self.solves = 0
        self.fixed = 0
        self.node_limit = settings.node_limit
        self.start_support: Support | None = None
        self.history: list[Event] = []
        self.fits: dict[Support, Refit | None] = {}
        self.progress = Progress(clock, self.settings.verbose)

    @property
    def value(self) -> float:
        return self.best.value if self.best else np.inf

    @property
    def constrained_value(self) -> float:
        """The incumbent's value if anything constrains it, and otherwise 0."""
        return self.value if self.settings.constraints or self.additions else 0.0

    @property
    def refuted(self) -> bool:
        """Whether the solver's lower bound exceeds the incumbent's value, and so is invalid."""
        return self.claimed > self.value * (1 + 1e-6)

    @property
    def out_of_nodes(self) -> bool:
        return self.node_limit is not None and self.nodes >= self.node_limit

    @property
    def bound(self) -> float:
        """The best lower bound, which includes the solver's unless the incumbent refutes that."""
        claimed = 0.0 if self.refuted else self.claimed
        return min(max(self.lower_bound, claimed), self.value)

    @property
    def closed(self) -> bool:
        return self.best is not None and self.value - self.bound <= self.settings.gap_tol * self.value

    def record(self, best: float = np.inf) -> None:
        event = Event(working_time(), min(best, self.value), self.bound)
        last = self.history[-1] if self.history else None
        is_due = last is not None and event.seconds - last.seconds > 0.005 * self.clock.elapsed
        if last is None or event.best < last.best or (event.bound > last.bound and is_due):
            self.history.append(event)
        self.progress.show(objective_line(self.problem.unit)(self.k, event.best, event.bound))

    def refit(self, support: Support) -> Refit | None:
        if support not in self.fits:
            if len(self.fits) > 20_000:
                self.fits.clear()
            fit = constrained_refit(self.problem, self.settings.constraints, support)
            self.fits[support] = fit and self._checked(fit)
        return self.fits[support]

    def _checked(self, fit: Refit) -> Refit:
        """Zero the fit's lower bound unless it holds for every subset of its support, as the cuts assume."""
        return fit if self.problem.covers_subsets(fit) else replace(fit, lower_bound=0.0)

    def permits(self, support: Support) -> bool:
        """Return whether a support satisfies k, include, exclude and the selection constraints."""
        problem = self.problem
        constraints = self.settings.constraints
        legal = len(support) <= self.k and set(problem.include) <= set(support) and problem.allowed[list(support)].all()
        return bool(legal) and (constraints is None or constraints.allows(support))

    def lower_bound_of(self, support: Support) -> float:
        """Return a lower bound on the feasible models with exactly this support, or inf if there are none."""
        fit = self.refit(support) if self.permits(support) else None
        return fit.lower_bound if fit else np.inf

    def _vetted(self, fit: Refit, additions: Additions, solved: Formulation | None) -> Refit | None:
        """Return the refit if it meets the user's added constraints, else the solver's fit if it does, else None."""
        if solved is None and additions.variables:  # only a solver gives these values
            return None
        if additions.hold(fit):
            return fit
        if solved is None or not solved.b:
            return None
        solver_fit = solved.as_solved(fit)
        constraints = self.settings.constraints
        point = np.zeros(self.problem.X.count)
        point[solver_fit.columns] = solver_fit.coefficients
        allowed = constraints is None or constraints.coefficients.hold(
            point, MIP_FEASIBILITY, MIP_FEASIBILITY / solved.units.max()
        )
        return solver_fit if allowed and additions.hold(solver_fit) else None

    def offer(self, support: Support, solved: Formulation | None = None) -> Refit | None:
        """Refit a selection, and keep it if it is feasible and the best so far.

        `solved` is the formulation whose variables hold a solver's values for this selection.
        """
        fit = self.refit(support)
        if fit is None or not self.permits(support):
            return fit
        if self.additions and fit.value < np.inf:
            fit = self._vetted(fit, self.additions, solved)
        if fit and fit.value < self.value * (1 - 1e-13):
            self.best = fit
            if self.additions:
                self.additions.keep()
            self.record()
        return fit

    def adopt(self, fit: Refit) -> None:
        """Cache an existing refit and offer its support as a candidate incumbent."""
        self.fits[fit.support] = self._checked(fit)
        self.offer(fit.support)

    def reduce(self, free: Ints, threshold: float, start: Support, clock: Clock) -> Reduction:
        """Presolve as the settings allow, optimising the diagonal only if the formulation or presolve uses it."""
        settings = self.settings
        tune = settings.solver in ("perspective", "cutting_plane") or settings.presolve
        return reduce(
            self.problem,
            self.k,
            free,
            threshold,
            start,
            settings.presolve,
            clock,
            self.constrained_value,
            bound=not settings.raw,
            tune=tune,
        )

    def credit(self, reduction: Reduction) -> None:
        """Record the lower bounds and the number of fixed features from presolve."""
        self.lower_bound, self.relaxed = (
            max(self.lower_bound, reduction.lower_bound),
            max(self.relaxed, reduction.relaxed),
        )
        self.fixed = max(self.fixed, reduction.fixed)

    def formulate(self, reduction: Reduction) -> Formulation:
        settings = self.settings

        def lower_bound(support: Support) -> float:
            self.offer(support)
            fit = self.refit(support)
            return fit.lower_bound if fit else np.inf

        built: Formulation
        if settings.solver == "cutting_plane":
            built = Master(
                reduction, settings.constraints, self.clock, Cutter(reduction, lower_bound, lambda: self.value)
            )
        else:
            built = Regression(
                reduction, settings.constraints, self.clock, settings.solver, settings.backend == "highs"
            )
        if self.additions:
            self.additions.add_to(built)
        return built

    def _backend(self, formulation: Formulation, claim: Callable[[float], None]) -> Backend:
        settings, scale = self.settings, formulation.scale
        exact = settings.backend == "scip" and isinstance(formulation, Regression)

        def on_progress(best: float, bound: float) -> None:
            if abs(bound) < 1e19 and bound <= best:
                claim(bound)
            self.record(best / scale * (1 + 1e-5) if exact and abs(best) < 1e19 else np.inf)

        def enough(best: float) -> bool:
            return self.closed or self.refuted or best / scale * (1 - settings.gap_tol / 3) <= self.bound

        options = Options(
            gap=settings.gap_tol / 3,
            log=int(settings.verbose or 0) >= 2,
            cold=settings.cold,
            on_progress=on_progress,
            enough=enough,
            seed=settings.seed,
            threads=settings.threads,
            user_options=settings.solver_options,
        )
        return backend_for(formulation, options, self.clock, settings.backend)

    def _take(self, formulation: Formulation, backend: Backend, answer: Answer, refined: set[Support]) -> bool:
        """Refit the solver's selections and add cuts at each. Return whether its best one was tightened."""
        rows: list[Any] = []
        progress = False
        for position, solution in enumerate(answer.solutions):
            backend.load(solution)
            fit = self.offer(support := formulation.support(), formulation)
            if self.additions and position == 0 and isinstance(formulation, Regression):
                # Under the user's rows the optimum is not the refit, so cut at the solver's point.
                rows += formulation.refine(support, None)
                progress = bool(rows) and fit is not None and answer.bound < (1 - 1e-7) * fit.value * formulation.scale
            if self.clock.expired:  # no further solve would use the rows
                break
            if support not in refined:
                refined.add(support)
                rows += formulation.refine(support, fit)
                progress |= position == 0 and bool(rows)
        if not self.clock.expired:
            backend.add(rows)
        return progress

    def _separate_cuts(self, formulation: Formulation, backend: Backend) -> None:
        """Add a round of cuts to the master between solves. SCIP needs none, as it separates inside its tree."""
        settings = self.settings
        if isinstance(formulation, Master) and settings.backend != "scip" and not (settings.raw or settings.cold):
            cuts = list(separate_cuts(formulation.cutter, formulation.cuts, self.permits, self.clock.share(0.2)))
            backend.add([formulation.add(cut) for cut in cuts])

    def _solve(self, formulation: Formulation, backend: Backend, warm: bool) -> Answer:
        """Run the solver once, recording on the first run whether it accepted the warm start."""
        if self.best and warm:
            formulation.load(self.best)
            if self.additions:
                self.additions.restore()
        handed_start = self.solves == 0 and warm and self.best is not None and self.best.support == self.start_support
        if self.start and handed_start:
            self.start = self.start._replace(accepted=None)  # as it stays if the solver fails
        backend.node_limit = None if self.node_limit is None else self.node_limit - self.nodes
        self.solves += 1
        answer = backend.solve(warm)
        if self.start and handed_start:
            self.start = self.start._replace(accepted=answer.start_accepted)
        self.nodes += answer.nodes
        return answer

    def _iterate(self, formulation: Formulation, trusted: bool) -> None:
        """Solve, refit what comes back, tighten the model there, and solve again."""
        threshold = formulation.reduction.threshold
        scale = formulation.scale
        forbidden = np.inf
        refined: set[Support] = set()

        def claim(bound: float) -> None:
            # Models above the threshold, and those ruled out one by one, are not in the solver's model.
            value = min(_less_slack(bound) / scale, threshold, forbidden)
            if trusted and value >= MIP_LEAST_BOUND:
                self.claimed = max(self.claimed, value)

        if formulation.contradictory:
            return claim(np.inf)
        if self.best and self.start and not self.clock.expired:
            formulation.refine(self.best.support, self.best)
            refined.add(self.best.support)
        backend = self._backend(formulation, claim)
        first = True
        while not (self.clock.expired or self.out_of_nodes):
            self._separate_cuts(formulation, backend)
            answer = self._solve(
                formulation, backend, (self.start is not None or not first) and self.value <= threshold
            )
            first = False
            tightened = self._take(formulation, backend, answer, refined)
            claim(answer.bound)
            self.root = max(self.root, min(_less_slack(answer.root) / scale, self.claimed))
            self.record()
            at_its_limit = answer.bound >= min(threshold * scale, _less_slack(_less_slack(self.value * scale)))
            can_go_on = answer.finished and answer.solutions and (trusted or tightened)
            if self.closed or self.refuted or at_its_limit or not can_go_on:
                break
            if not tightened and not self.clock.expired:
                # Only tolerances let this selection through, so rule it out and remember its lower bound.
                backend.load(answer.solutions[0])
                forbidden = min(forbidden, self.lower_bound_of(support := formulation.support()))
                backend.add([formulation.forbid(support)])

    def run(self, formulation: Callable[[], Formulation], trusted: bool = True) -> None:
        """Build and solve. A failure of the solver leaves the incumbent, and the bound proved without it."""
        if not trusted and self.node_limit is None and not self.settings.solver_options:
            self.node_limit = DISTRUSTED_NODES
        try:
            with self.clock.trapping():
                self._iterate(formulation(), trusted)
        except OutOfTime:
            pass
        except KeyboardInterrupt:
            self.clock.interrupt()
        except InputError:
            raise
        except Exception as error:
            self.claimed = 0.0
            warnings.warn(
                f"The {self.settings.backend} solver failed ({error}), so its bound is not used.",
                GapWarning,
                stacklevel=2,
            )
        finally:
            self.progress.clear()

    @property
    def _is_beyond_tolerances(self) -> bool:
        """A bound's error is the solver's tolerance times the coefficients, which near separation lets grow freely."""
        if self.best is None or self.settings.solver == "cutting_plane" or not self.problem.loss.classifies:
            return False
        return self.best.value > 0 and bool(np.abs(self.best.coefficients).max(initial=0.0) > MIP_COEFFICIENT)

    def challenge(self) -> None:
        """Try to refute the solver's bound by local search. The incumbent changes only if that succeeds."""
        if self.best and self.claimed > self.lower_bound and not self.clock.interrupted:
            rival = LocalSearch(self.problem, Clock(0.3)).descend(self.best.support, self.k).support
            if (fit := self.refit(rival)) and fit.value * (1 + 1e-6) < self.claimed:
                self.offer(rival)
        if self.refuted:
            doubt = "is above a feasible model"
        elif self.claimed > self.lower_bound and self._is_beyond_tolerances:
            doubt = "is not reliable with such huge coefficients"
            self.claimed = 0.0
        else:
            return
        message = f"The {self.settings.backend} solver's bound {doubt}, so it is not used."
        warnings.warn(message, GapWarning, stacklevel=2)
        self.history = [event._replace(bound=min(event.bound, self.lower_bound)) for event in self.history]

    def _sources(self) -> Sources:
        stands = self.claimed > 0 and not self.refuted
        return Sources(
            solver=self.claimed if stands else None,
            root=self.root if stands and self.root > 0 else None,
            relaxation=self.relaxed or None,
            presolve=self.lower_bound if self.fixed or self.lower_bound > self.relaxed else None,
            nodes=self.nodes,
            solves=self.solves,
            fixed=self.fixed,
        )

    def outcome(self) -> Outcome:
        assert self.best is not None
        at_node_limit = self.settings.node_limit is not None and self.out_of_nodes and not self.clock.expired
        return Outcome(
            support=self.best.support,
            bound=self.bound,
            reason="node_limit" if at_node_limit else self.clock.reason,
            nodes=self.nodes,
            history=tuple(self.history),
            start=self.start,
            solver=f"{self.settings.solver}/{self.settings.backend}",
            k=self.k,
            fit=self.best,
            sources=self._sources(),
        )
