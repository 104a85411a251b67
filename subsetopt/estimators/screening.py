"""Screening for very wide data. Each of these works as a pipeline step, and as a model by itself."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from subsetopt.core.problem import Problem
from subsetopt.core.solution import Solution
from subsetopt.data.sample import Sample
from subsetopt.errors import InputError, check_count
from subsetopt.estimators.declaring import parameters
from subsetopt.estimators.greedy import Heuristic
from subsetopt.estimators.penalized import PenalizedModel
from subsetopt.estimators.sized import SizedModel
from subsetopt.estimators.targets import Classifier, Regressor
from subsetopt.heuristics import screening
from subsetopt.numerics.arrays import Support


def _usual_size(sample: Sample) -> int:
    rows = sample.problem.observations
    return max(1, int(rows / np.log(max(rows, 3))))


@parameters
class SureScreening(Regressor, Heuristic):
    """Keep the k features most correlated with y (Fan and Lv, 2008), and refit them by least squares.

    Parameters
    ----------
    k : int or None
        By default n / log(n).
    rounds : int
        The features are taken in this many batches, each screened on the residuals of those before.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> SureScreening(k=3).fit(X, y).selected_
    ['bmi', 'bp', 's5']
    """

    rounds: int = 1

    needs_size: ClassVar[bool] = False

    def _solve(self, sample: Sample) -> Solution:
        return self._solve_sizes(sample, [self._limit(sample, _usual_size(sample))])[0]

    def _supports(self, sample: Sample, problem: Problem, sizes: list[int]) -> list[Support]:
        return [screening.sure_screening(problem, k, check_count("rounds", self.rounds, 1)) for k in sizes]


@parameters
class TScreening(Classifier, SizedModel):
    """Keep the k features with the largest two-sample t statistics, which end as `statistics_`, and refit them.

    Parameters
    ----------
    k : int or None
        By default n / log(n).
    ridge : float
        Small by default, since so many features often split the classes.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    >>> TScreening(k=2).fit(X, y).selected_
    ['worst perimeter', 'worst concave points']
    """

    ridge: float = 0.01

    needs_size: ClassVar[bool] = False

    def _solve(self, sample: Sample) -> Solution:
        return self._solve_sizes(sample, [self._limit(sample, _usual_size(sample))])[0]

    def _solve_sizes(self, sample: Sample, sizes: list[int]) -> list[Solution]:
        problem = sample.problem
        if len(sample.classes) > 2:
            raise InputError(
                f"Only binary classification is supported by t statistics, but y has {len(sample.classes)} classes."
            )
        statistics = screening.t_statistics(problem, problem.target)
        fits = [problem.refit(screening.strongest(problem, statistics, problem.include, k)) for k in sizes]
        rest = {"attributes": {"statistics_": statistics}}
        return [Solution.of_refit(problem, fit, {"k": k}, **rest) for fit, k in zip(fits, sizes, strict=True)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


@parameters
class RetentionLasso(Regressor, PenalizedModel):
    """Regularisation after retention (Weng, Feng and Qiao): a lasso that leaves strong features unpenalised.

    A feature is retained if it is more correlated with y than any is with a shuffled y; they end as `retained_`.

    Parameters
    ----------
    prune : bool
        A second lasso on the model's features penalises only the retained ones, which removes those retained in error.
    random_state : int or None
        Of the shuffle.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> RetentionLasso(alpha=20, prune=True).fit(X, y).selected_
    ['bmi', 'bp', 's5']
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
