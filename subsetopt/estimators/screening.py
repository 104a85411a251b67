"""Screening for very wide data. Each of these works as a pipeline step, and as a model by itself."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from subsetopt.core.problem import Problem
from subsetopt.core.solution import Solution
from subsetopt.data.cross_products import needs_rows
from subsetopt.data.sample import Sample
from subsetopt.errors import InputError, check_count, check_number
from subsetopt.estimators.greedy import Heuristic
from subsetopt.estimators.parameters import parameters
from subsetopt.estimators.penalized import DEFAULT_SHARE, AlphaModel, PenalizedModel
from subsetopt.estimators.sized import SizedModel
from subsetopt.estimators.targets import Classifier, Regressor
from subsetopt.heuristics import screening
from subsetopt.numerics.arrays import Floats, Support, as_support


def _usual_size(sample: Sample) -> int:
    """Return the default number of features, n / log(n), where n depends on the kind of the weights."""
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
        return self._solve_sizes(sample, [self._limit(sample, _usual_size(sample) if self.k is None else 0)])[0]

    def _supports(self, sample: Sample, problem: Problem, sizes: list[int]) -> dict[int, Support]:
        return {k: screening.sure_screening(problem, k, check_count("rounds", self.rounds, 1)) for k in sizes}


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
        return self._solve_sizes(sample, [self._limit(sample, _usual_size(sample) if self.k is None else 0)])[0]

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


def _level_that_keeps(levels: Floats, count: int) -> float:
    """Return the alpha just above the entry level of feature `count` + 1, or 0 if there is no such feature."""
    return float(np.sort(levels)[-count - 1]) * (1 + 1e-9) if count < len(levels) else 0.0


@parameters
class MarginalBridge(Regressor, AlphaModel):
    """Keep the features that a bridge penalty leaves in a model of their own, and refit them by least squares.

    Each column minimises RSS / (2n) + alpha * |s * b|^exponent by itself (Huang, Horowitz and Ma, 2008). The alpha
    below which each feature is kept ends as `levels_`.

    Parameters
    ----------
    alpha : float or None
        With None, `fit` takes 5% of the alpha at which nothing is kept, or more if that keeps over n / log(n) features.
    exponent : float
        In (0, 1].
    ridge : float
        For the refit.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> MarginalBridge(alpha=105).fit(X, y).selected_
    ['bmi', 'bp', 's5']
    """

    exponent: float = 0.5
    ridge: float = 0.0

    def _solve_path(self, sample: Sample, values: Any) -> list[Solution]:
        problem = sample.problem
        solutions = []
        levels = screening.bridge_levels(problem, check_number("exponent", self.exponent, 0, 1, strict=True))
        finite = levels[np.isfinite(levels)]
        largest = _level_that_keeps(finite, 0) or 1.0
        if values is not None and None in np.ravel(values):
            usual = max(DEFAULT_SHARE * largest, _level_that_keeps(finite, _usual_size(sample)))
            values = [usual if alpha is None else alpha for alpha in np.ravel(values)]
        least_ratio = max(1e-3, _level_that_keeps(finite, problem.capacity // 2) / largest)  # short of an exact fit
        attributes = {"levels_": np.where(sample.design.mask(problem.include), np.inf, levels[sample.design.group_of])}
        fit = problem.refit(problem.include)
        for alpha in self._levels(sample, values, largest, (1e-3, least_ratio)).tolist():
            support = as_support([*problem.include, *np.flatnonzero(levels > alpha)])
            fit = fit if support == fit.support else problem.refit(support)
            solutions.append(Solution.of_refit(problem, fit, {"alpha": alpha}, attributes=attributes))
        return solutions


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

    _minimises_its_penalty: ClassVar[bool] = False

    def _solve_path(self, sample: Sample, values: Any) -> list[Solution]:
        problem = sample.problem
        if sample.rows.reduction:
            raise needs_rows("RetentionLasso, which shuffles y,")
        kept = screening.retained(problem, self.random_state)
        solutions = super()._solve_path(replace(sample, problem=replace(problem, include=kept)), values)
        for position, first in enumerate(solutions if self.prune else ()):
            added = tuple(sorted({*first.support} - {*kept} | {*problem.include}))
            second = replace(problem, include=added, allowed=np.isin(np.arange(problem.features), first.support))
            solutions[position] = super()._solve_path(replace(sample, problem=second), [first.setting["alpha"]])[0]
        mask = sample.design.mask(kept)
        return [replace(solution, attributes=solution.attributes | {"retained_": mask}) for solution in solutions]
