"""What `BestSubset` and its classifier share: from their parameters to a question for the exact solve."""

from __future__ import annotations

import os
import pathlib
from collections.abc import Mapping
from copy import copy
from dataclasses import field, replace
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator, clone

from subsetopt.constraints.kinds import compile_constraints
from subsetopt.core.solution import Solution
from subsetopt.data.design import Design
from subsetopt.data.sample import Sample
from subsetopt.errors import InputError, check_choice, check_count, check_number
from subsetopt.estimators.base import Grid, is_method
from subsetopt.estimators.declaring import parameters
from subsetopt.estimators.path import Path
from subsetopt.estimators.rivalry import with_rivals
from subsetopt.estimators.sized import DEFAULT_K, SizedModel
from subsetopt.estimators.solving import Searching
from subsetopt.exact.by_criterion import ByCriterion
from subsetopt.exact.by_margin import ByMargin
from subsetopt.exact.criteria import Criterion
from subsetopt.exact.fingerprint import fingerprint
from subsetopt.exact.proving import Proving
from subsetopt.exact.routes import choose_route, explicit_solver
from subsetopt.exact.solve import BySize, Question, solve
from subsetopt.heuristics.starts import STARTS, Guess, ranking
from subsetopt.numerics.arrays import Table
from subsetopt.numerics.compiled import working_time
from subsetopt.search.cluster import address_of
from subsetopt.search.settings import Settings


@parameters
class ExactSubset(SizedModel, Searching):
    """The best subset of a size.

    Parameters
    ----------
    ridge : float
    n_best : int
        Also find the next best subsets; they are fitted estimators in `runners_up_`. They have the winner's size, or
        any size if `Tuned` chooses by a criterion.
    within : float or None
        List in `rivals_` every subset of the winner's size whose objective is at most this share above the best. The
        list is cut to the best 100,000, or to `n_best`.
    solver : {"auto", "native", "big_m", "sos1", "perspective", "cutting_plane"}
    backend : {"auto", "highs", "scip"} or another Pyomo solver's name
    start : {"auto", "none", "lasso", "relaxed_lasso", "forward", "first_order"}, estimator or features
    constraints : list of `subsetopt.constraints`
    presolve : bool
        For the MIP solvers: fix features by bounds before the model is built.
    solver_heuristics : bool
        False switches off a MIP solver's own primal heuristics, so that start="none" is really cold.
    raw : bool
        Give a MIP solver the formulation and the start alone: no presolve, and no bound or cut from the relaxation.
    solver_options : dict or None
        A MIP solver's own parameters. Its bound is used only if each is known to be harmless; see docs/solvers.md.
    solver_seed : int or None
        A MIP solver's random seed.
    node_limit : int or None
        The most nodes of a MIP solver for one size, over all its solves.
    gap_tol : float or None
        The relative gap that counts as optimal. By default 1e-9 for the native search and 1e-6 for MIP solvers.
    checkpoint : path or None
        The native search saves its open nodes there, and resumes from them.
    scheduler : str, Dask client or None
        Spread the native search over the Dask cluster at this address.
    proof : path or None
        Write a file from which `verify` confirms the certificate without the solver; see docs/proofs.md.
    """

    ridge: float = field(default=0.0, kw_only=False)
    n_best: int = 1
    within: float | None = None
    solver: str = "auto"
    backend: str = "auto"
    start: Any = "auto"
    constraints: Any = None
    presolve: bool = True
    solver_heuristics: bool = True
    raw: bool = False
    solver_options: Mapping[str, Any] | None = None
    solver_seed: int | None = None
    node_limit: int | None = None
    gap_tol: float | None = None
    checkpoint: str | os.PathLike[str] | None = None
    scheduler: Any = None
    proof: str | os.PathLike[str] | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A Dask client cannot be pickled or copied, so its address stands in for it."""
        return {**super().__getstate__(), "scheduler": address_of(self.scheduler)}

    def __sklearn_clone__(self) -> Self:
        """A clone shares the Dask client."""
        cloned: Self = BaseEstimator.__sklearn_clone__(copy(self))
        cloned.scheduler = self.scheduler
        return cloned

    def _guess(self, sample: Sample) -> str | Guess:
        start, design, problem = self.start, sample.design, sample.problem
        if start is None or isinstance(start, str):
            return check_choice("start", "none" if start is None else start, STARTS)
        if not hasattr(start, "fit"):
            features = design.group_of[design.encoding.locate(start, "start")]
            return Guess("given", tuple(dict.fromkeys(features.tolist())))
        began, name = working_time(), type(start).__name__
        if not any(hasattr(start, fitted) for fitted in ("coef_", "support_")):
            start, rows = clone(start), sample.rows
            if getattr(start, "along", None) == "k" and start.k is None:
                start.k = self.k
            per_row = {"sample_weight": rows.weight, "offset": rows.offset, "strata": rows.strata}
            if getattr(getattr(start, "estimator", start), "takes_clusters", False):
                per_row["clusters"] = rows.clusters
            weights = {name: values for name, values in per_row.items() if values is not None}
            start.fit(
                rows.table if is_method(getattr(start, "estimator", start)) else rows.table.matrix, rows.y, **weights
            )
        if not hasattr(start, "coef_"):
            ranked = design.locate(start.get_support(), "start")
        elif (coefficients := np.atleast_2d(start.coef_)).shape[1] == len(design.units):
            sizes = np.linalg.norm(coefficients, axis=0) * design.scaling.length
            ranked = ranking(problem, np.arange(0, problem.X.count, problem.outputs), sizes)
        else:
            raise InputError(f"start has {coefficients.shape[1]} coefficients, but X has {len(design.units)} columns.")
        return Guess(name, ranked, working_time() - began)

    def _with_mip_controls(self, settings: Settings) -> Settings:
        options, seed, nodes = self.solver_options, self.solver_seed, self.node_limit
        if options is not None and not (isinstance(options, Mapping) and all(isinstance(n, str) for n in options)):
            raise InputError(f"solver_options must be a dict from the solver's names to values; got {options!r}.")
        if settings.solver == "native":
            controls = ("raw", "solver_seed", "node_limit", "backend")
            reason = "is for the MIP solvers, such as solver='cutting_plane', and not for the native search"
            self._refuse(controls + (("solver_options",) if options else ()), reason)
        return replace(
            settings,
            raw=bool(self.raw),
            presolve=settings.presolve and not self.raw,
            solver_options=dict(options or {}),
            seed=None if seed is None else check_count("solver_seed", seed),
            node_limit=None if nodes is None else check_count("node_limit", nodes, 1),
        )

    def _refuse_what_clusters_lack(self) -> None:
        if self.solver not in ("auto", "native") or self.backend != "auto":
            raise InputError("Clusters need the native search. Leave the solver and the backend at 'auto'.")
        if self.within is not None or self.n_best != 1:
            raise InputError("With clusters only the best subset is found, so n_best and within cannot be used.")
        for name in ("proof", "checkpoint"):
            if getattr(self, name) is not None:
                raise InputError(f"A {name} file holds one search, but clusters make many. Leave {name} unset.")

    def settings(self, sample: Sample, sizes: list[int]) -> Settings:
        """Its parameters as the exact solve takes them, with the solver chosen."""
        if sample.clusters is not None:
            self._refuse_what_clusters_lack()
        constraints = compile_constraints(self.constraints, sample.design, sample.problem)
        solver, backend = choose_route(sample.problem, self.solver, self.backend, constraints)
        default = 1e-9 if solver == "native" else 1e-6
        settings = Settings(
            gap_tol=default if self.gap_tol is None else check_number("gap_tol", self.gap_tol, 0, 0.999),
            start=self._guess(sample),
            n_best=check_count("n_best", self.n_best, 1),
            within=None if self.within is None else check_number("within", self.within),
            threads=1 if self.n_jobs in (None, 1) else effective_n_jobs(self.n_jobs),
            scheduler=self.scheduler,
            verbose=self.verbose,
            backend=backend,
            presolve=bool(self.presolve),
            cold=not self.solver_heuristics,
            solver=solver,
            constraints=constraints,
        )
        settings = self._with_mip_controls(settings)
        for name in ("checkpoint", "scheduler"):
            if getattr(self, name) is not None and solver != "native":
                raise InputError(f"{name} needs the native search, but the solver is {solver!r}.")
        if self.checkpoint is None:
            return settings
        loss = [str(getattr(self, name, None)) for name in ("loss", "quantile", "class_weight")]
        defining: tuple[Any, ...] = (
            sizes,
            float(self.ridge),
            bool(self.standardize),
            settings.gap_tol,
            settings.n_best,
            loss,
        )
        if settings.within is not None:
            defining += (settings.within,)
        if self.proof is not None:
            defining += ("proof",)
        return replace(
            settings, checkpoint=pathlib.Path(self.checkpoint), fingerprint=fingerprint(sample, constraints, *defining)
        )

    def _adopt(self, design: Design, classes: Any, solution: Solution) -> Self:
        super()._adopt(design, classes, solution)
        if solution.averaged is not None:
            plain = self.with_params(within=None, n_best=1, proof=None, checkpoint=None, **solution.averaged.setting)
            self.averaged_ = plain._adopt(design, classes, solution.averaged)
        return self

    def _recorded(self, question: Question, largest: int | None, criterion: Criterion | None = None) -> Question:
        if self.proof is None:
            return question
        return Proving(question, pathlib.Path(self.proof), largest, bool(self.standardize), criterion)

    def _solve(self, sample: Sample) -> Solution:
        k = self._limit(sample, DEFAULT_K)
        question: Question = BySize([k]) if self.within is None else ByMargin(k)
        answer = solve(sample, self._recorded(question, k), self.settings(sample, [k]))
        (best,) = answer.solutions
        return best if answer.rivals is None else with_rivals(best, sample, answer.rivals, None)

    def _refuse_what_needs_one_search(self) -> None:
        if self.within is not None or self.proof is not None:
            name = "proof" if self.within is None else "within"
            cause = f"{name} needs one search: of one size, or by a criterion other than PRESS and with no ridge."
            raise InputError(
                cause, "Use fit with a k, or Tuned with a criterion such as by='bic'.", "Use fit or --by bic."
            )

    def _solve_sizes(self, sample: Sample, sizes: list[int]) -> list[Solution]:
        self._refuse_what_needs_one_search()
        return solve(sample, BySize(sizes), self.settings(sample, sizes)).solutions

    def _tuning_settings(self, sample: Sample, sizes: list[int]) -> Settings:
        return replace(self.settings(sample, sizes), survey=self.k is None)

    def tuning_path(self, sample: Sample, grid: Grid) -> Path:
        self._refuse_what_needs_one_search()
        sizes = self._path_sizes(sample, grid.get("k"))
        return self._path(sample, solve(sample, BySize(sizes), self._tuning_settings(sample, sizes)).solutions)

    def criterion_path(self, sample: Sample, grid: Grid, criterion: Criterion) -> Path:
        if (sizes := self._criterion_sizes(sample, grid, criterion)) is None:
            return self.tuning_path(sample, grid)
        question = ByCriterion(criterion, sizes, unlimited=self.k is None and "k" not in grid)
        recorded = self._recorded(question, None if question.unlimited else sizes[-1], criterion)
        answer = solve(sample, recorded, self._tuning_settings(sample, sizes))
        solutions = answer.solutions
        if answer.rivals is not None:
            place = [own.support for own in solutions].index(answer.rivals.members[0].support)
            solutions[place] = with_rivals(solutions[place], sample, answer.rivals, criterion)
        method = self.with_params(within=None)  # on a model of one size it would mean a share of the objective
        return method._path(sample, solutions, criterion_certificate=answer.criterion)

    def formulation(self, X: Table, y: Any, sample_weight: Any = None) -> Any:
        """The Pyomo model of this problem, as a `SubsetModel`. With solver="auto" it is big_m or else sos1."""
        from subsetopt.estimators.formulation import SubsetModel  # Pyomo takes a second to load

        sample = self._sample(X, y, sample_weight)
        if sample.clusters is not None:
            raise InputError("A model with clusters has no Pyomo model: its likelihood is not that of a MIP.")
        if self.solver == "native":
            raise InputError("The native search has no Pyomo model. Choose a MIP solver, or leave solver='auto'.")
        constraints = compile_constraints(self.constraints, sample.design, sample.problem)
        solver = explicit_solver(sample.problem, self.backend, constraints) if self.solver == "auto" else self.solver
        return SubsetModel(self.with_params(solver=solver), sample, self._limit(sample, DEFAULT_K))

    def write_formulation(self, path: str | os.PathLike[str], X: Table, y: Any, sample_weight: Any = None) -> float:
        """`formulation(X, y).write(path)`, whichever solver and backend this estimator itself is to run on."""
        solver = "auto" if self.solver == "native" else self.solver
        writer = self.with_params(solver=solver, backend="scip", checkpoint=None, scheduler=None)
        return float(writer.formulation(X, y, sample_weight).write(path))
