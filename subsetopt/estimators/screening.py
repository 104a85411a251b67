"""Screening for very wide data. Each of these works as a pipeline step, and as a model by itself."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from subsetopt.core.loss_problem import LossProblem
from subsetopt.core.problem import Problem
from subsetopt.core.solution import Solution
from subsetopt.errors import check_count
from subsetopt.estimators.base import Classifier, Regressor, Sample, parameters
from subsetopt.estimators.greedy import Heuristic
from subsetopt.estimators.penalized import PenalizedModel
from subsetopt.estimators.sized import SizedModel
from subsetopt.heuristics import screening
from subsetopt.numerics.arrays import Support


def _usual_size(sample: Sample) -> int:
    rows = sample.problem.observations
    return max(1, int(rows / np.log(max(rows, 3))))


@parameters
class SureScreening(Heuristic):
    """Keep the k features most correlated with y (Fan and Lv, 2008); by default n / log(n) of them.

    With `rounds` above 1 they are taken in that many batches, each screened on the residuals of those before.
    """

    rounds: int = 1

    def _solve(self, sample: Sample) -> Solution:
        return self._solve_sizes(sample, [self._limit(sample, _usual_size(sample))])[0]

    def _supports(self, sample: Sample, problem: Problem, sizes: list[int]) -> list[Support]:
        return [screening.sure_screening(problem, k, check_count("rounds", self.rounds, 1)) for k in sizes]


@parameters
class TScreening(Classifier, SizedModel):
    """Keep the k features with the largest two-sample t statistics, which end as `statistics_`.

    k is n / log(n) by default. The model on them has a small `ridge`, since so many often split the classes.
    """

    ridge: float = 0.01

    def _solve(self, sample: Sample) -> Solution:
        return self._solve_sizes(sample, [self._limit(sample, _usual_size(sample))])[0]

    def _solve_sizes(self, sample: Sample, sizes: list[int]) -> list[Solution]:
        problem = sample.problem
        assert isinstance(problem, LossProblem)
        statistics = screening.t_statistics(problem, problem.target)
        fits = [problem.refit(screening.strongest(problem, statistics, problem.include, k)) for k in sizes]
        rest = {"attributes": {"statistics_": statistics}}
        return [Solution.of_refit(problem, fit, {"k": k}, **rest) for fit, k in zip(fits, sizes, strict=True)]


@parameters
class RetentionLasso(Regressor, PenalizedModel):
    """Regularisation after retention (Weng, Feng and Qiao): a lasso that leaves strong features unpenalised.

    A feature is retained if it is more correlated with y than any is with a shuffled y; they end as
    the mask `retained_`. With `prune`, a second lasso on the model's features penalises only the
    retained ones, which removes those retained in error.
    """

    prune: bool = False
    random_state: int | None = 0

    def _solve_path(self, sample: Sample, values: Any) -> list[Solution]:
        problem = sample.problem
        kept = screening.retained(problem, self.random_state)
        solutions = super()._solve_path(replace(sample, problem=replace(problem, include=kept)), values)
        for position, first in enumerate(solutions if self.prune else ()):
            added = tuple(sorted({*first.support} - {*kept} | {*problem.include}))
            second = replace(problem, include=added, allowed=np.isin(np.arange(problem.features), first.support))
            solutions[position] = super()._solve_path(replace(sample, problem=second), [first.setting["alpha"]])[0]
        mask = sample.design.mask(kept)
        return [replace(solution, attributes=solution.attributes | {"retained_": mask}) for solution in solutions]
