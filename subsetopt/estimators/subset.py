"""What `BestSubset` and its classifier share: from their parameters to a question for the exact solve."""

from __future__ import annotations

import os
import pathlib
from dataclasses import field, replace
from typing import Any

from subsetopt.constraints.kinds import compile_constraints
from subsetopt.core.solution import Solution
from subsetopt.data.sample import Sample
from subsetopt.errors import InputError
from subsetopt.estimators.base import Grid
from subsetopt.estimators.exact_parameters import Exact
from subsetopt.estimators.model_averaging import with_rivals
from subsetopt.estimators.parameters import parameters
from subsetopt.estimators.path import Path
from subsetopt.estimators.sized import DEFAULT_K, SizedModel
from subsetopt.exact.by_criterion import ByCriterion
from subsetopt.exact.by_margin import ByMargin
from subsetopt.exact.by_press import ByPress
from subsetopt.exact.criteria import Criterion
from subsetopt.exact.proof_writer import ProofWriter
from subsetopt.exact.routes import explicit_solver
from subsetopt.exact.solve import BySize, Question, solve
from subsetopt.numerics.arrays import Table
from subsetopt.search.settings import Settings


@parameters
class ExactSubset(SizedModel, Exact):
    """The best subset of a size.

    Parameters
    ----------
    ridge : float
        The weight of the penalty on the squared coefficients.
    proof : path or None
        Write a file from which `verify` confirms the certificate without the solver; see docs/proofs.md.
    """

    ridge: float = field(default=0.0, kw_only=False)
    proof: str | os.PathLike[str] | None = None

    def _recorded(self, question: Question, largest: int | None, criterion: Criterion | None = None) -> Question:
        if self.proof is None:
            return question
        return ProofWriter(question, pathlib.Path(self.proof), largest, bool(self.standardize), criterion)

    def _solve(self, sample: Sample) -> Solution:
        k = self._limit(sample, DEFAULT_K)
        question: Question = BySize([k]) if self.within is None else ByMargin(k)
        answer = solve(sample, self._recorded(question, k), self.settings(sample, [k]))
        (best,) = answer.solutions
        return best if answer.rivals is None else with_rivals(best, sample, answer.rivals, None)

    def _refuse_what_needs_one_search(self) -> None:
        if self.within is not None or self.proof is not None:
            name = "proof" if self.within is None else "within"
            but = " other than PRESS" if name == "proof" else ""
            cause = f"{name} needs one search: of one size, or by a criterion{but} and with no ridge."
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

    def _can_minimise_press(self, sample: Sample, criterion: Criterion) -> bool:
        """Is a subset's fit plain least squares, so that its leverages grow with it, and is there a full model?"""
        problem = sample.problem
        constraints = compile_constraints(self.constraints, sample.design, problem)
        is_plain = problem.ridge == 0 and problem.outputs == 1 and not (constraints and len(constraints.coefficients))
        return is_plain and not criterion.wide and self.proof is None

    def criterion_path(self, sample: Sample, grid: Grid, criterion: Criterion) -> Path:
        by_press = criterion.name == "press" and self._can_minimise_press(sample, criterion)
        if (sizes := self._criterion_sizes(sample, grid, criterion.is_size_penalty or by_press)) is None:
            return self.tuning_path(sample, grid)
        question = (ByPress if by_press else ByCriterion)(criterion, sizes, self.k is None and "k" not in grid)
        recorded = self._recorded(question, None if question.unlimited else sizes[-1], criterion)
        answer = solve(sample, recorded, self._tuning_settings(sample, sizes))
        solutions = answer.solutions
        if answer.rivals is not None:
            place = [solution.support for solution in solutions].index(answer.rivals.members[0].support)
            solutions[place] = with_rivals(solutions[place], sample, answer.rivals, criterion)
        method = self.with_params(within=None)  # on a model of one size it would mean a share of the objective
        return method._path(sample, solutions, criterion_certificate=answer.criterion)

    def formulation(self, X: Table, y: Any, sample_weight: Any = None) -> Any:
        """The Pyomo model of this problem, as a `SubsetModel`. With solver="auto" it is big_m or else sos1."""
        from subsetopt.estimators.formulation import SubsetModel  # Pyomo takes a second to load

        sample = self.with_params(solver="cutting_plane")._sample(X, y, sample_weight)  # as any MIP has it
        if self.solver == "native":
            raise InputError("The native search has no Pyomo model. Choose a MIP solver, or leave solver='auto'.")
        constraints = compile_constraints(self.constraints, sample.design, sample.problem)
        traits = self._traits(sample, constraints)
        solver = explicit_solver(sample.problem, traits, constraints) if self.solver == "auto" else self.solver
        return SubsetModel(self.with_params(solver=solver), sample, self._limit(sample, DEFAULT_K))

    def write_formulation(self, path: str | os.PathLike[str], X: Table, y: Any, sample_weight: Any = None) -> float:
        """`formulation(X, y).write(path)`, whichever solver and backend this estimator itself is to run on."""
        solver = "auto" if self.solver == "native" else self.solver
        writer = self.with_params(solver=solver, backend="scip", checkpoint=None, scheduler=None)
        return float(writer.formulation(X, y, sample_weight).write(path))
