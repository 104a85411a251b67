"""Subset heuristics. Each refits its features, and none comes with a proof."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice
from typing import Any, ClassVar

from subsetopt.constraints.kinds import compile_constraints
from subsetopt.core.problem import Problem
from subsetopt.core.size_penalty import SizePenalty
from subsetopt.core.solution import Solution
from subsetopt.data.sample import Sample
from subsetopt.errors import InfeasibleError, InputError, check_choice, check_count
from subsetopt.estimators.base import Grid
from subsetopt.estimators.parameters import parameters
from subsetopt.estimators.path import Path
from subsetopt.estimators.sized import SizedModel
from subsetopt.estimators.targets import Classifier, Regressor, SmoothRegressor
from subsetopt.exact.certified import until_separation
from subsetopt.exact.criteria import Criterion
from subsetopt.heuristics.first_order import first_order
from subsetopt.heuristics.local_search import LocalSearch
from subsetopt.heuristics.stepwise import DIRECTIONS, orthogonal_greedy, steps_by_score, steps_by_value
from subsetopt.losses.base import SMOOTH
from subsetopt.nuisance.profiled import profiled
from subsetopt.numerics.arrays import Support


def _by_size(supports: Iterable[Support], sizes: list[int]) -> dict[int, Support]:
    """Map each size k to the largest of these supports with at most k features, omitting sizes that have none."""
    ordered = sorted(supports, key=len, reverse=True)
    if len(ordered[-1]) > sizes[-1]:
        raise InfeasibleError(f"The steps reach no model of up to {sizes[-1]} features that meets the constraints.")
    return {k: next(support for support in ordered if len(support) <= k) for k in sizes if k >= len(ordered[-1])}


def _solutions(sample: Sample, problem: Problem, supports: dict[int, Support]) -> list[Solution]:
    solutions = (Solution.of_refit(problem, problem.refit(support), {"k": k}) for k, support in supports.items())
    return list(until_separation(sample, solutions))


@parameters
class Heuristic(SizedModel):
    """A subset that is found without a proof, and refitted.

    Parameters
    ----------
    ridge : float
        The weight of the penalty on the squared coefficients.
    """

    ridge: float = 0.0

    def _supports(self, sample: Sample, problem: Problem, sizes: list[int]) -> dict[int, Support]:
        raise NotImplementedError

    def _problem(self, sample: Sample) -> Problem:
        problem = sample.problem
        return profiled(sample) or (problem.compressed() if problem.X.plain.count <= 500 else problem)

    def _solve_sizes(self, sample: Sample, sizes: list[int]) -> list[Solution]:
        problem = self._problem(sample)
        return _solutions(sample, problem, self._supports(sample, problem, sizes))

    def _notes(self) -> list[str]:
        return ["a heuristic's subset: certify() shows how far it is from the best"]


@parameters
class _Stepwise(Heuristic):
    """One feature at a time.

    Parameters
    ----------
    direction : {"forward", "backward", "both"}
        "both" is forward, with a step back whenever that beats the best smaller model so far.
    constraints : list of `subsetopt.constraints`
        On the selection. A step that would break one is not taken, so `Hierarchy` keeps to marginality as R's `step`
        does. Features that can only enter together belong in `groups`.
    """

    direction: str = "forward"
    constraints: Any = None

    def profiles_dispersion(self) -> bool:
        return True

    def _local_search(self, sample: Sample, problem: Problem, size_penalty: SizePenalty | None = None) -> LocalSearch:
        check_choice("direction", self.direction, DIRECTIONS)
        constraints = compile_constraints(self.constraints, sample.design, sample.problem)
        if constraints is not None and len(constraints.coefficients):
            raise InputError("Stepwise selection takes constraints on the selection only. Best subset takes all.")
        return LocalSearch(problem, sample.clock, size_penalty, constraints, thorough=True)

    def _supports(self, sample: Sample, problem: Problem, sizes: list[int]) -> dict[int, Support]:
        return _by_size(steps_by_value(self._local_search(sample, problem), self.direction, sizes[-1]), sizes)

    def criterion_path(self, sample: Sample, grid: Grid, criterion: Criterion) -> Path:
        if (sizes := self._criterion_sizes(sample, grid, criterion.is_size_penalty)) is None:
            return self.tuning_path(sample, grid)
        largest = sample.problem.features if self.k is None and "k" not in grid else sizes[-1]
        problem = self._problem(sample)
        local = self._local_search(sample, problem, criterion.size_penalty)
        supports = steps_by_score(local, self.direction, sizes[-1], largest)
        return self._path(sample, _solutions(sample, problem, {len(support): support for support in supports}))


@parameters
class Stepwise(SmoothRegressor, _Stepwise):
    """Add the feature that lowers the objective of `BestSubset` most, or remove the one that raises it least.

    When `Tuned` chooses by a criterion, the steps are on that criterion, as in R's `step`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> Stepwise(k=3).fit(X, y).selected_
    ['bmi', 'bp', 's5']
    """

    takes_clusters: ClassVar[bool] = True


@parameters
class StepwiseClassifier(Classifier, _Stepwise):
    """`Stepwise` on the objective of `BestSubsetClassifier`.

    Parameters
    ----------
    loss : {"logistic"}
        With three classes or more it is multinomial.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    >>> StepwiseClassifier(k=2).fit(X, y).selected_
    ['worst perimeter', 'worst smoothness']
    """

    families: ClassVar[tuple[str, ...]] = (SMOOTH,)


@parameters
class OrthogonalGreedy(Regressor, Heuristic):
    """Add the feature most correlated with the residual, and refit by least squares: orthogonal matching pursuit.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> OrthogonalGreedy(k=3).fit(X, y).selected_
    ['bmi', 'bp', 's5']
    """

    def _supports(self, sample: Sample, problem: Problem, sizes: list[int]) -> dict[int, Support]:
        steps = orthogonal_greedy(problem)
        return _by_size(islice(steps, sizes[-1] - len(problem.include) + 1), sizes)


@parameters
class FirstOrder(Regressor, Heuristic):
    """Gradient steps on RSS / (2n) that keep the k largest features (Bertsimas, King and Mazumder, 2016).

    Parameters
    ----------
    restarts : int
        It runs from zero and from this many random points, and keeps the best.
    random_state : int or None
        The seed of the random draws.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> FirstOrder(k=3).fit(X, y).selected_
    ['bmi', 'bp', 's5']
    """

    restarts: int = 10
    random_state: int | None = 0

    def _supports(self, sample: Sample, problem: Problem, sizes: list[int]) -> dict[int, Support]:
        restarts = check_count("restarts", self.restarts)
        return {k: first_order(problem, k, restarts, self.random_state, sample.clock) for k in sizes}


@parameters
class LocalSwaps(Regressor, Heuristic):
    """Forward selection, then exchanges of one feature for another until none lowers the objective of `BestSubset`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> LocalSwaps(k=3).fit(X, y).selected_
    ['bmi', 'bp', 's5']
    """

    def _supports(self, sample: Sample, problem: Problem, sizes: list[int]) -> dict[int, Support]:
        quick = LocalSearch(problem, sample.clock)
        thorough = LocalSearch(problem, sample.clock, thorough=True)
        return {k: thorough.descend(quick.descend(problem.include, k).support, k).support for k in sizes}
