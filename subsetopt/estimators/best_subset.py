"""Best-subset regression and classification, with a certificate."""

from __future__ import annotations

from dataclasses import field, replace
from typing import Any, ClassVar

import numpy as np

from subsetopt.constraints.rows import Constraints
from subsetopt.core.clock import Clock
from subsetopt.core.solution import Solution
from subsetopt.data.sample import Sample
from subsetopt.errors import InputError, check_number, listing
from subsetopt.estimators.exact_parameters import Exact
from subsetopt.estimators.model_averaging import with_rivals
from subsetopt.estimators.parameters import parameters
from subsetopt.estimators.penalized import DEFAULT_SHARE, check_alphas
from subsetopt.estimators.subset import ExactSubset
from subsetopt.estimators.targets import Classifier, RobustRegressor, SmoothRegressor
from subsetopt.exact.by_penalty import ByPenalty, Objective, box_of
from subsetopt.exact.by_price import ByPrice
from subsetopt.exact.solve import solve
from subsetopt.heuristics.local_search import LocalSearch
from subsetopt.penalized import penalties
from subsetopt.penalized.engine import Engine, Recipe
from subsetopt.penalized.scalar import LEVEL, RIDGE


@parameters
class BestSubset(RobustRegressor, ExactSubset):
    """The best model of at most k features, with a proof of how far from optimal it can be.

    Minimises RSS / (2n) + (ridge / 2) * |s * b|^2, where s holds the columns' standard deviations. With
    `clusters` it maximises the likelihood of a mixed model, and the proof covers the ratio of its variances too.

    Attributes
    ----------
    certificate_ : Certificate
    runners_up_ : list of BestSubset
        `LinearModel` lists the others.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = BestSubset(k=3).fit(X, y)
    >>> model.selected_, model.certificate_.status
    (['bmi', 'bp', 's5'], 'optimal')
    """

    takes_clusters: ClassVar[bool] = True


@parameters
class BestSubsetClassifier(Classifier, ExactSubset):
    """The best classifier of at most k features, with a certificate.

    Minimises the mean logistic, multinomial or hinge loss + (ridge / 2) * |s * b|^2.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    >>> BestSubsetClassifier(k=1).fit(X, y).selected_
    ['worst perimeter']
    """


@parameters
class PenalizedSubset(SmoothRegressor, Exact):
    """Minimises RSS / (2n) + (ridge / 2) * |s * b|^2 + alpha * (number of features) + l1 * |s * b|_1, with a proof.

    Parameters
    ----------
    alpha : float or None
        Included features are not charged. By default 5% of the largest gain of one feature.
    ridge : float
        The weight of the penalty on the squared coefficients.
    l1 : float
        The weight of the penalty on their sizes, as in L0Learn; included features are spared. It needs least squares
        and features of one column, and takes no list of rivals and no constraints but `Sign` and `Bounds`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> PenalizedSubset(alpha=100).fit(X, y).selected_
    ['bmi', 's5']
    """

    alpha: float | None = field(default=None, kw_only=False)
    ridge: float = field(default=0.0, kw_only=False)
    l1: float = 0.0

    def _largest_gain(self, sample: Sample) -> float:
        problem = sample.problem
        first = LocalSearch(problem.squares, Clock(), thorough=True).resize(problem.include, len(problem.include) + 1)
        return max(problem.refit(problem.include).value - problem.refit(first).value, 1e-12) * problem.unit

    def _solve(self, sample: Sample) -> Solution:
        return self._solve_path(sample, [self.alpha])[0]

    def why_no_global_minimum(self, sample: Sample) -> str:
        """Return why the search over the pieces of a penalty does not take this objective. Empty if it does."""
        problem = sample.problem
        if not len(wide := np.flatnonzero(problem.candidates & (problem.widths > 1))):
            return ""
        names = listing(sample.design.names(tuple(wide.tolist())))
        return f"An l1 term needs features of one column, but there are several in {names}. Give them as separate ones."

    def objectives(self, sample: Sample, values: Any, constraints: Constraints | None) -> list[Objective]:
        """Return the objective at these alphas, for the search over the pieces of a penalty."""
        if reason := self.why_no_global_minimum(sample):
            raise InputError(reason)
        problem = sample.problem
        engine = Engine(problem, Recipe(penalties.lasso()))
        box = box_of(sample, constraints, engine.allowed)
        l1 = check_number("l1", self.l1)
        start = np.zeros(problem.X.count)
        columns, coefficients = engine.coefficients(engine.solve(np.array([l1]))[0])
        start[columns] = coefficients
        terms = engine.terms(1.0)
        terms.rows[LEVEL] = problem.candidates[problem.owner]  # a constant column has no l1 term, yet has the price
        terms.rows[RIDGE] = problem.ridge * problem.scale**2  # as with no l1, included features have the ridge
        return [Objective(alpha, replace(terms, penalty=penalties.l0_l1(alpha, l1)), box, [start]) for alpha in values]

    def _solve_path(self, sample: Sample, values: Any) -> list[Solution]:
        problem = sample.problem
        if values is None:
            least = 1e-4 if problem.X.count <= min(50, problem.row_count - 2) else 0.1
            values = self._largest_gain(sample) * np.geomspace(1.001, least, 40)
        values = [DEFAULT_SHARE * self._largest_gain(sample) if alpha is None else alpha for alpha in np.ravel(values)]
        alphas = check_alphas(values).tolist()
        if check_number("l1", self.l1):
            self._refuse(("within", "n_best", "start", "presolve", "solver_heuristics"), "is not used with an l1 term")
            settings = self.settings(sample, alphas)
            return solve(sample, ByPenalty(self.objectives(sample, alphas, settings.constraints)), settings).solutions
        if len(alphas) > 1 and (self.within is not None or self.n_best != 1):
            raise InputError("within and n_best need one search, at one alpha. Use fit.")
        answer = solve(sample, ByPrice(alphas), self.settings(sample, alphas))
        if answer.rivals is None:
            return answer.solutions
        return [with_rivals(answer.solutions[0], sample, answer.rivals, None)]
