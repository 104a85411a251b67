"""Best-subset regression and classification, with a certificate."""

from __future__ import annotations

from dataclasses import field
from typing import Any, ClassVar

import numpy as np
from joblib import effective_n_jobs

from subsetopt.core.certificate import warn_if_stopped
from subsetopt.core.pricing import Pricing
from subsetopt.core.problem import Problem
from subsetopt.core.solution import Solution
from subsetopt.errors import check_number
from subsetopt.estimators.base import Classifier, Regressor, Sample, parameters
from subsetopt.estimators.penalized import check_alphas
from subsetopt.estimators.subset import ExactSubset, certified, for_search
from subsetopt.heuristics.stepwise import resize
from subsetopt.search.priced import solve_priced
from subsetopt.search.settings import Settings


@parameters
class BestSubset(Regressor, ExactSubset):
    """The best model of at most k features, with a proof of how far from optimal it can be.

    Minimises RSS / (2n) + (ridge / 2) * |s * b|^2, where s holds the columns' standard deviations.

    Parameters
    ----------
    k : int or None
        Included features count towards it. See `SizedModel` for the default.
    ridge : float
    loss : {"squared", "absolute", "quantile"}
        The last two put the mean absolute or pinball loss in place of RSS / (2n).
    quantile : float
        For loss="quantile".
    n_best : int
        Also find the next best subsets of the same size; they are fitted estimators in `runners_up_`.
    solver : {"auto", "native", "big_m", "sos1", "perspective", "cutting_plane"}
    backend : {"auto", "highs", "scip"} or another Pyomo solver's name
    start : {"auto", "none", "lasso", "relaxed_lasso", "forward", "first_order"}, estimator or features
    constraints : list of `subsetopt.constraints`
    presolve : bool
        For the MIP solvers: fix features by bounds before the model is built.
    solver_heuristics : bool
        False switches off a MIP solver's own primal heuristics, so that start="none" is really cold.
    time_limit : float or None
        Seconds for the whole call.
    gap_tol : float or None
        By default 1e-9 for the native search and 1e-6 for MIP solvers.
    checkpoint : path or None
        The native search saves its open nodes there, and resumes from them.
    n_jobs : int or None
        Threads for the native search; -1 is every core. The answer does not depend on it.
    verbose : bool, int or None
        None shows progress on a terminal only; 2 adds a MIP solver's log.
    include, exclude, groups, fit_intercept, standardize
        See `LinearModel`, which also lists the other fitted attributes.

    Attributes
    ----------
    certificate_ : Certificate
    runners_up_ : list of BestSubset

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = BestSubset(k=3).fit(X, y)
    >>> model.selected_, model.certificate_.status
    (['bmi', 'bp', 's5'], 'optimal')
    """

    loss: str = "squared"
    quantile: float = 0.5

    _losses: ClassVar[tuple[str, ...]] = ("squared", "absolute", "quantile")


@parameters
class BestSubsetClassifier(Classifier, ExactSubset):
    """The best two-class model of at most k features, with a certificate.

    Minimises the mean logistic or hinge loss + (ridge / 2) * |s * b|^2. It takes `loss` ("logistic" or
    "hinge"), `class_weight`, and the parameters of `BestSubset`.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    >>> BestSubsetClassifier(k=1).fit(X, y).selected_
    ['worst perimeter']
    """


@parameters
class PenalizedSubset(Regressor):
    """Minimises RSS / (2n) + (ridge / 2) * |s * b|^2 + alpha * (number of features), with a certificate.

    Included features are not charged. With alpha=None, alpha is 5% of the largest gain of one feature.
    `time_limit`, `gap_tol`, `n_jobs` and `verbose` are as in `BestSubset`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> PenalizedSubset(alpha=100).fit(X, y).selected_
    ['bmi', 's5']
    """

    alpha: float | None = field(default=None, kw_only=False)
    ridge: float = field(default=0.0, kw_only=False)
    time_limit: float | None = 60.0
    gap_tol: float = 1e-9
    n_jobs: int | None = None
    verbose: bool | int | None = None

    def _largest_gain(self, problem: Problem) -> float:
        first = resize(problem, problem.include, len(problem.include) + 1)
        return max(problem.refit(problem.include).value - problem.refit(first).value, 1e-12) * problem.unit

    def _solve(self, sample: Sample) -> Solution:
        return self._solve_path(sample, [self.alpha])[0]

    def _solve_path(self, sample: Sample, values: Any) -> list[Solution]:
        problem = for_search(sample)
        if values is None:
            least = 1e-4 if problem.X.count <= min(50, len(problem.root_weights) - 2) else 0.1
            values = self._largest_gain(problem) * np.geomspace(1.001, least, 40)
        values = [0.05 * self._largest_gain(problem) if alpha is None else alpha for alpha in np.ravel(values)]
        alphas, gap_tol = check_alphas(values), check_number("gap_tol", self.gap_tol, 0, 0.999)
        settings = Settings(gap_tol, threads=effective_n_jobs(self.n_jobs or 1), verbose=self.verbose)
        pricings = [Pricing.per_feature(problem, alpha / problem.unit) for alpha in alphas]
        outcomes = solve_priced(problem, pricings, int(problem.allowed.sum()), settings, sample.clock)
        solutions = [
            certified(sample, problem, outcome, gap_tol, {"alpha": float(alpha)}, alpha / problem.unit)
            for alpha, outcome in zip(alphas, outcomes, strict=True)
        ]
        warn_if_stopped({f"alpha={s.setting['alpha']:.4g}": s.certificate for s in solutions if s.certificate})
        return solutions
