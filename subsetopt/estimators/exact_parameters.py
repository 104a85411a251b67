"""The parameters of the exact solves, and their translation into a solver's settings."""

from __future__ import annotations

import os
import pathlib
from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import Any, Self

from joblib import effective_n_jobs
from sklearn.base import BaseEstimator

from subsetopt.constraints.kinds import compile_constraints
from subsetopt.constraints.rows import Constraints
from subsetopt.core.solution import Solution
from subsetopt.data.design import Design
from subsetopt.data.sample import Sample
from subsetopt.errors import InputError, check_count, check_number
from subsetopt.estimators.base import LinearModel
from subsetopt.estimators.guess import guess_of
from subsetopt.estimators.parameters import parameters
from subsetopt.exact.capabilities import Trait, traits_of
from subsetopt.exact.fingerprint import fingerprint
from subsetopt.exact.routes import choose_solver
from subsetopt.search.cluster import address_of
from subsetopt.search.settings import Settings


def _check_backend(backend: Any) -> str:
    if not isinstance(backend, str):
        raise InputError(f"backend must be 'auto', 'highs', 'scip' or a Pyomo solver's name; got {backend!r}.")
    return backend


def _routed(
    sample: Sample, traits: set[Trait], constraints: Constraints | None, solver: str, backend: str, gap_tol: Any
) -> Settings:
    """Choose the solver, and return the settings that follow from it."""
    solver = choose_solver(sample.problem, solver, traits, constraints)
    default = 1e-9 if solver == "native" else 1e-6
    return Settings(
        gap_tol=default if gap_tol is None else check_number("gap_tol", gap_tol, 0, 0.999),
        backend="scip" if backend == "auto" and solver != "native" else backend,
        solver=solver,
        constraints=constraints,
    )


def penalty_settings(
    sample: Sample, constraints: Any, solver: str = "auto", backend: str = "auto", gap_tol: float | None = None
) -> Settings:
    """Return the settings of the search for a penalty's global minimum."""
    problem = sample.problem
    has_clusters = sample.clusters is not None
    traits = traits_of(problem.loss, problem.outputs, _check_backend(backend), penalty=True, clusters=has_clusters)
    return _routed(sample, traits, compile_constraints(constraints, sample.design, problem), solver, backend, gap_tol)


@parameters
class Certifying(LinearModel):
    """A method whose fits come with a certificate.

    Parameters
    ----------
    time_limit : float or None
        Seconds for the whole call.
    """

    time_limit: float | None = 60.0

    @property
    def certifies(self) -> bool:
        return True


@parameters
class Exact(Certifying):
    """An estimator that finds the best subset by branch and bound, natively or in a MIP solver.

    Parameters
    ----------
    n_best : int
        Also find the next best subsets; they are fitted estimators in `runners_up_`. They have the winner's size, or
        any size if a criterion or a price chooses it. `rivals_certificate_` says whether any is missing.
    within : float or None
        List in `rivals_` every such subset whose objective is at most this share above the best. The list is cut to
        the best 100,000, or to `n_best`.
    solver : {"auto", "native", "big_m", "sos1", "perspective", "cutting_plane"}
        The native branch and bound, or a mixed-integer formulation; see docs/solvers.md.
    backend : {"auto", "highs", "scip"} or another Pyomo solver's name
        The MIP solver that runs the formulation.
    start : {"auto", "none", "lasso", "relaxed_lasso", "forward", "first_order"}, estimator, function, or list
        The warm start. A list has features, or a coefficient for each column as floats. A function of (X, y, k)
        returns such a list.
    constraints : list of `subsetopt.constraints`
        Side constraints on the selection or on the coefficients; see docs/constraints.md.
    presolve : bool
        Reduce the problem first: the MIP routes fix features by bounds, and the native search drops copies.
    solver_heuristics : bool
        False switches off the solver's own primal heuristics, so that start="none" is really cold.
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
    n_jobs : int or None
        Threads for the native search, whose answer does not depend on them, or for a solver that is reached through
        Pyomo; -1 is every core.
    verbose : bool, int or None
        None shows progress on a terminal only; 2 adds a MIP solver's log.
    """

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
    n_jobs: int | None = None
    verbose: bool | int | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Return the state to pickle, with the Dask client, which cannot be pickled, replaced by its address."""
        return {**super().__getstate__(), "scheduler": address_of(self.scheduler)}

    def __sklearn_clone__(self) -> Self:
        """Return a clone that shares the Dask client."""
        cloned: Self = BaseEstimator.__sklearn_clone__(copy(self))
        cloned.scheduler = self.scheduler
        return cloned

    def _size_of_start(self, sample: Sample, sizes: list[Any]) -> int | None:
        """Return the k that a start is made for, which is the largest of a path. It is None under a price."""
        return getattr(self, "k", None) or (int(sizes[-1]) if self.along == "k" else None)

    def _with_mip_controls(self, settings: Settings) -> Settings:
        options, seed, nodes = self.solver_options, self.solver_seed, self.node_limit
        if options is not None and not (isinstance(options, Mapping) and all(isinstance(n, str) for n in options)):
            raise InputError(f"solver_options must be a dict from the solver's names to values; got {options!r}.")
        return replace(
            settings,
            raw=bool(self.raw),
            presolve=settings.presolve and not self.raw,
            solver_options=dict(options or {}),
            seed=None if seed is None else check_count("solver_seed", seed),
            node_limit=None if nodes is None else check_count("node_limit", nodes, 1),
        )

    def profiles_dispersion(self) -> bool:
        return self.solver in ("auto", "native") and self.backend == "auto"

    def _traits(self, sample: Sample, constraints: Constraints | None) -> set[Trait]:
        is_limited = constraints is not None and len(constraints.coefficients) > 0
        is_boxed = is_limited and sample.problem.loss.smooth and sample.problem.outputs == 1
        is_boxed = is_boxed and constraints is not None and constraints.coefficients.are_bounds
        return traits_of(
            sample.problem.loss,
            sample.problem.outputs,
            _check_backend(self.backend),
            clusters=sample.clusters is not None,
            coefficient_constraints=is_limited and not is_boxed,
            smooth_bounds=is_boxed,
            own_dispersions=sample.profiles_dispersion,
            checkpoint=self.checkpoint is not None,
            scheduler=self.scheduler is not None,
            proof=getattr(self, "proof", None) is not None,
            penalty=bool(getattr(self, "l1", 0.0)),
            mip_controls=self.raw or self.solver_options or self.solver_seed is not None or self.node_limit is not None,
        )

    def settings(self, sample: Sample, sizes: list[Any]) -> Settings:
        """Choose the solver and translate the parameters into `Settings`. `sizes` may also be size penalties."""
        constraints = compile_constraints(self.constraints, sample.design, sample.problem)
        traits = self._traits(sample, constraints)
        settings = replace(
            _routed(sample, traits, constraints, self.solver, self.backend, self.gap_tol),
            start=guess_of(self.start, sample, self._size_of_start(sample, sizes)),
            n_best=check_count("n_best", self.n_best, 1),
            within=None if self.within is None else check_number("within", self.within),
            threads=1 if self.n_jobs in (None, 1) else effective_n_jobs(self.n_jobs),
            scheduler=self.scheduler,
            verbose=self.verbose,
            presolve=bool(self.presolve),
            cold=not self.solver_heuristics,
        )
        settings = self._with_mip_controls(settings)
        if self.checkpoint is None:
            return settings
        loss = [str(getattr(self, name, None)) for name in ("loss", "quantile", "class_weight")]
        defining: tuple[Any, ...] = (
            sizes,
            float(sample.problem.ridge),
            bool(self.standardize),
            settings.gap_tol,
            settings.n_best,
            loss,
        )
        if settings.within is not None:
            defining += (settings.within,)
        if getattr(self, "proof", None) is not None:
            defining += ("proof",)
        if l1 := getattr(self, "l1", 0.0):
            defining += ("l1", l1)
        return replace(
            settings, checkpoint=pathlib.Path(self.checkpoint), fingerprint=fingerprint(sample, constraints, *defining)
        )

    def _adopt(self, design: Design, classes: Any, solution: Solution) -> Self:
        super()._adopt(design, classes, solution)
        if solution.averaged is not None:
            changes = {"within": None, "n_best": 1, "proof": None, "checkpoint": None} | solution.averaged.setting
            plain = self.with_params(**{name: value for name, value in changes.items() if hasattr(self, name)})
            self.averaged_ = plain._adopt(design, classes, solution.averaged)
        return self
