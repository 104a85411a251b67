"""What the exact estimators share: settings, the choice of solver, and certified solutions."""

from __future__ import annotations

import hashlib
import os
import pathlib
import warnings
from dataclasses import field, replace
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from subsetopt.constraints.kinds import compile_constraints
from subsetopt.core.certificate import Outcome, award, warn_if_stopped
from subsetopt.core.levels import leveled
from subsetopt.core.loss_problem import LossProblem
from subsetopt.core.problem import Problem, Refit
from subsetopt.core.solution import Solution
from subsetopt.errors import GapWarning, InputError, SeparationError, check_choice, check_count, check_number, listing
from subsetopt.estimators.base import LinearModel, Sample, parameters
from subsetopt.estimators.sized import SizedModel
from subsetopt.exact.routes import SOLVERS, choose_route, explicit_solver
from subsetopt.heuristics.starts import STARTS, Guess, ranking
from subsetopt.numerics.arrays import Support, Table
from subsetopt.numerics.compiled import working_time
from subsetopt.search import native
from subsetopt.search.settings import Settings


def compressed(sample: Sample) -> Problem:
    problem = sample.problem
    with sample.clock.interruptible():
        problem = problem.compressed(sample.clock)
    return problem


def for_search(sample: Sample) -> Problem:
    """The problem in the form that the native search is quickest on."""
    problem = None if isinstance(sample.problem, LossProblem) else leveled(sample.problem)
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
    """With no ridge, the logistic loss has no minimum on features that separate the classes."""
    problem = sample.problem
    if not isinstance(problem, LossProblem) or problem.loss.name != "logistic" or problem.ridge > 0:
        return
    margins = problem.target * problem.fitted(solution.columns, solution.coefficients, solution.intercept)
    if margins.max() > 12 and problem.separates(solution.columns):
        needed = list(solution.support)
        for feature in reversed(solution.support):
            if problem.separates(problem.columns_of([other for other in needed if other != feature])):
                needed.remove(feature)
        names, advice = listing(sample.design.names(tuple(needed))), "Use a ridge, such as ridge=0.01."
        if solution.loss == 0:
            raise SeparationError(
                f"Perfect separation: {names} can split the classes, so with no ridge the best model of "
                f"{len(solution.support)} features has no finite coefficients. {advice}"
            )
        message = f"Partial separation: {names} can split off rows of one class, so some coefficients are unbounded."
        warnings.warn(f"{message} {advice}", ConvergenceWarning, stacklevel=5)


def _fingerprint(sample: Sample, *settings: Any) -> str:
    """A digest of the data as given, whatever its layout in memory, and of what defines the search."""
    matrix, problem = sample.table.matrix, sample.problem
    digest = hashlib.sha256(repr((matrix.shape, problem.include, problem.centred, *settings)).encode())
    if sparse.issparse(matrix):
        matrix = sparse.csr_array(matrix).sorted_indices()
    if sample.table.given_sparse:
        parts: Any = (matrix.indptr, matrix.indices, matrix.data)
    else:
        step = max(1, 2**20 // matrix.shape[1])
        parts = (matrix[start : start + step] for start in range(0, matrix.shape[0], step))
        parts = (part.toarray() if sparse.issparse(part) else part for part in parts)
    target = np.asarray(sample.y).ravel() if sample.classes is None else np.asarray(sample.y) == sample.classes[1]
    weight = 1.0 if sample.weight is None else sample.weight
    for group in (parts, (target, weight, problem.owner, problem.allowed)):
        for part in group:
            digest.update(np.ascontiguousarray(part, dtype="<f8").data)
    return digest.hexdigest()


@parameters
class ExactSubset(SizedModel):
    """The parameters and the fit of `BestSubset` and `BestSubsetClassifier`."""

    ridge: float = field(default=0.0, kw_only=False)
    n_best: int = 1
    solver: str = "auto"
    backend: str = "auto"
    start: Any = "auto"
    constraints: Any = None
    presolve: bool = True
    solver_heuristics: bool = True
    time_limit: float | None = 60.0
    gap_tol: float | None = None
    checkpoint: str | os.PathLike[str] | None = None
    n_jobs: int | None = None
    verbose: bool | int | None = None

    def _guess(self, sample: Sample) -> str | Guess:
        start, design, problem = self.start, sample.design, sample.problem
        if start is None or isinstance(start, str):
            return check_choice("start", "none" if start is None else start, STARTS)
        if not hasattr(start, "fit"):
            features = design.group_of[design.encoding.locate(start, "start")]
            return Guess("given", tuple(dict.fromkeys(features.tolist())))
        began, name = working_time(), type(start).__name__
        if not any(hasattr(start, fitted) for fitted in ("coef_", "support_")):
            start, ours = clone(start), isinstance(getattr(start, "estimator", start), LinearModel)
            if isinstance(start, SizedModel) and start.k is None:
                start.k = self.k
            weights = {} if sample.weight is None else {"sample_weight": sample.weight}
            start.fit(sample.table if ours else sample.table.matrix, sample.y, **weights)
        if not hasattr(start, "coef_"):
            ranked = design.locate(start.get_support(), "start")
        elif len(coefficients := np.ravel(start.coef_)) == problem.X.count:
            ranked = ranking(problem, np.arange(problem.X.count), coefficients * design.scaling.length)
        else:
            raise InputError(f"start has {len(coefficients)} coefficients, but X has {problem.X.count} columns.")
        return Guess(name, ranked, working_time() - began)

    def _settings(self, sample: Sample, sizes: list[int]) -> Settings:
        constraints = compile_constraints(self.constraints, sample.design, sample.problem)
        solver, backend = choose_route(
            sample.problem, check_choice("solver", self.solver, SOLVERS), self.backend, constraints
        )
        default = 1e-9 if solver == "native" else 1e-6
        settings = Settings(
            gap_tol=default if self.gap_tol is None else check_number("gap_tol", self.gap_tol, 0, 0.999),
            start=self._guess(sample),
            n_best=check_count("n_best", self.n_best, 1),
            threads=1 if self.n_jobs in (None, 1) else effective_n_jobs(self.n_jobs),
            verbose=self.verbose,
            backend=backend,
            presolve=bool(self.presolve),
            cold=not self.solver_heuristics,
            solver=solver,
            constraints=constraints,
        )
        if self.checkpoint is None:
            return settings
        if solver != "native":
            raise InputError(f"checkpoint needs the native search, but the solver is {solver!r}.")
        loss = [str(getattr(self, name, None)) for name in ("loss", "quantile", "class_weight")]
        defining = (sizes, float(self.ridge), bool(self.standardize), settings.gap_tol, settings.n_best, loss)
        return replace(settings, checkpoint=pathlib.Path(self.checkpoint), fingerprint=_fingerprint(sample, *defining))

    def _solve_sizes(self, sample: Sample, sizes: list[int], **changes: Any) -> list[Solution]:
        settings = replace(self._settings(sample, sizes), **changes)
        solve = native.solve
        if settings.solver != "native":
            from subsetopt.mio.solve import solve
        problem = for_search(sample) if settings.solver == "native" else compressed(sample)
        outcomes = solve(problem, sizes, settings, sample.clock)
        outcomes = [replace(outcome, constrained=settings.constraints is not None) for outcome in outcomes]
        solutions = [certified(sample, problem, o, settings.gap_tol, {"k": o.k}) for o in outcomes]
        for position, solution in enumerate(solutions):
            try:
                refuse_separation(sample, solution)
            except SeparationError as error:
                if position == 0:
                    raise
                warnings.warn(f"The path ends before k={solution.setting['k']}. {error}", GapWarning, stacklevel=4)
                solutions = solutions[:position]
                break
        warn_if_stopped({f"k={s.setting['k']}": s.certificate for s in solutions if s.certificate})
        return solutions

    def formulation(self, X: Table, y: Any, sample_weight: Any = None) -> Any:
        """The Pyomo model of this problem, as a `SubsetModel`. With solver="auto" it is big_m or else sos1."""
        from subsetopt.estimators.formulation import SubsetModel

        sample = self._sample(X, y, sample_weight)
        if self.solver == "native":
            raise InputError("The native search has no Pyomo model. Choose a MIP solver, or leave solver='auto'.")
        solver = explicit_solver(sample.problem, self.backend) if self.solver == "auto" else self.solver
        return SubsetModel(self._with(solver=solver), sample)
