"""The Boolean relaxation as an estimator: a rounded model, and a lower bound that holds for every subset."""

from __future__ import annotations

from subsetopt.core.solution import Solution
from subsetopt.data.sample import Sample
from subsetopt.errors import check_count, check_number
from subsetopt.estimators.exact_parameters import Certifying
from subsetopt.estimators.parameters import parameters
from subsetopt.estimators.sized import SizedModel
from subsetopt.estimators.targets import Classifier, RobustRegressor
from subsetopt.exact.solve import ByRelaxation, solve
from subsetopt.search.settings import Settings


@parameters
class _Relaxed(SizedModel, Certifying):
    """Subgradient steps on the dual, and rounding.

    Parameters
    ----------
    ridge : float
        It must be positive.
    iterations : int
        Subgradient steps.
    tol : float or None
        After the steps, the relaxation is solved to this relative tolerance. None leaves it at the steps.
    gap_tol : float
        The relative gap that counts as optimal.
    """

    ridge: float = 0.1
    iterations: int = 30
    tol: float | None = 1e-7
    gap_tol: float = 1e-6

    def _solve_sizes(self, sample: Sample, sizes: list[int]) -> list[Solution]:
        check_number("ridge", self.ridge, strict=True)
        tolerance = self.tol if self.tol is None else check_number("tol", self.tol, 0, 1)
        question = ByRelaxation(sizes, check_count("iterations", self.iterations, 1), tolerance)
        return solve(sample, question, Settings(check_number("gap_tol", self.gap_tol, 0, 1))).solutions


@parameters
class BooleanRelaxation(RobustRegressor, _Relaxed):
    """Relax each feature's 0-1 choice to [0, 1] in the objective of `BestSubset`, solve the dual, and round.

    `certificate_.lower_bound` holds for every subset. The status is "open" where the relaxation is not tight.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> BooleanRelaxation(k=3).fit(X, y).selected_
    ['bmi', 'bp', 's5']
    """


@parameters
class BooleanRelaxationClassifier(Classifier, _Relaxed):
    """`BooleanRelaxation` for the objective of `BestSubsetClassifier`.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    >>> BooleanRelaxationClassifier(k=2).fit(X, y).selected_
    ['worst radius', 'worst concave points']
    """

    tol: float | None = 1e-5
