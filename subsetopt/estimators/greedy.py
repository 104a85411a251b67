"""Subset heuristics. Each refits its features, and none comes with a proof."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice
from typing import ClassVar

from subsetopt.core.pricing import Pricing
from subsetopt.core.problem import Problem
from subsetopt.core.solution import Solution
from subsetopt.data.sample import Sample
from subsetopt.errors import check_choice, check_count
from subsetopt.estimators.base import Grid
from subsetopt.estimators.declaring import parameters
from subsetopt.estimators.path import Path
from subsetopt.estimators.sized import SizedModel
from subsetopt.estimators.targets import Classifier, Regressor, SmoothRegressor
from subsetopt.exact.certified import until_separation
from subsetopt.exact.criteria import Criterion
from subsetopt.heuristics import stepwise
from subsetopt.heuristics.first_order import first_order
from subsetopt.heuristics.local import LocalSearch
from subsetopt.heuristics.priced import moves_for, priced_steps, steps_by_refits
from subsetopt.losses.base import SMOOTH
from subsetopt.mixed.steps import ProfiledMoves
from subsetopt.numerics.arrays import Support

DIRECTIONS = ("forward", "backward", "both")


def _by_size(supports: Iterable[Support], sizes: list[int]) -> list[Support]:
    """For each size, the largest of these nested or growing models that fits in it."""
    ordered = sorted(supports, key=len, reverse=True)
    return [next(support for support in ordered if len(support) <= k) for k in sizes]


@parameters
class Heuristic(SizedModel):
    """A subset that is found without a proof, and refitted.

    Parameters
    ----------
    ridge : float
    """

    ridge: float = 0.0

    def _supports(self, sample: Sample, problem: Problem, sizes: list[int]) -> list[Support]:
        raise NotImplementedError

    def _problem(self, sample: Sample) -> Problem:
        return sample.problem.compressed() if sample.problem.X.plain.count <= 500 else sample.problem

    def _solve_sizes(self, sample: Sample, sizes: list[int]) -> list[Solution]:
        problem = self._problem(sample)
        supports = self._supports(sample, problem, sizes)
        fits = zip(map(problem.refit, supports), sizes, strict=True)
        return list(until_separation(sample, (Solution.of_refit(problem, fit, {"k": k}) for fit, k in fits)))

    def _notes(self) -> list[str]:
        return ["a heuristic's subset: certify() shows how far it is from the best"]


@parameters
class _Stepwise(Heuristic):
    """One feature at a time.

    Parameters
    ----------
    direction : {"forward", "backward", "both"}
        "both" is forward, with a step back whenever that beats the best smaller model so far.
    """

    direction: str = "forward"

    def _supports(self, sample: Sample, problem: Problem, sizes: list[int]) -> list[Support]:
        direction = check_choice("direction", self.direction, DIRECTIONS)
        if problem.loss.smooth:
            return _by_size(
                steps_by_refits(moves_for(problem, Pricing.free(problem), sample.clock), direction, sizes[-1]), sizes
            )
        if direction == "forward":
            return _by_size(islice(stepwise.forward(problem), sizes[-1] - len(problem.include) + 1), sizes)
        return _by_size(
            stepwise.floating(problem, sizes[-1]) if direction == "both" else stepwise.backward(problem), sizes
        )

    def _solve_sizes(self, sample: Sample, sizes: list[int]) -> list[Solution]:
        if sample.clusters is None:
            return super()._solve_sizes(sample, sizes)
        direction = check_choice("direction", self.direction, DIRECTIONS)
        moves = ProfiledMoves.of(sample.split, Pricing.free(sample.problem), sample.clock)
        return moves.solutions(_by_size(steps_by_refits(moves, direction, sizes[-1]), sizes), sizes)

    def criterion_path(self, sample: Sample, grid: Grid, criterion: Criterion) -> Path:
        if (sizes := self._criterion_sizes(sample, grid, criterion)) is None:
            return self.tuning_path(sample, grid)
        direction = check_choice("direction", self.direction, DIRECTIONS)
        largest = sample.problem.features if self.k is None and "k" not in grid else sizes[-1]
        if sample.clusters is not None:
            profiled = ProfiledMoves.of(sample.split, criterion.pricing, sample.clock)
            supports = priced_steps(profiled, direction, sizes[-1], largest, sample.clock)
            return self._path(sample, profiled.solutions(supports, list(map(len, supports))))
        problem = self._problem(sample)
        moves = moves_for(problem, criterion.pricing, sample.clock)
        supports = priced_steps(moves, direction, sizes[-1], largest, sample.clock)
        solutions = (Solution.of_refit(problem, problem.refit(support), {"k": len(support)}) for support in supports)
        return self._path(sample, list(until_separation(sample, solutions)))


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

    def _supports(self, sample: Sample, problem: Problem, sizes: list[int]) -> list[Support]:
        steps = stepwise.forward(problem, by_correlation=True)
        return _by_size(islice(steps, sizes[-1] - len(problem.include) + 1), sizes)


@parameters
class FirstOrder(Regressor, Heuristic):
    """Gradient steps on RSS / (2n) that keep the k largest features (Bertsimas, King and Mazumder, 2016).

    Parameters
    ----------
    restarts : int
        It runs from zero and from this many random points, and keeps the best.
    random_state : int or None

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> FirstOrder(k=3).fit(X, y).selected_
    ['bmi', 'bp', 's5']
    """

    restarts: int = 10
    random_state: int | None = 0

    def _supports(self, sample: Sample, problem: Problem, sizes: list[int]) -> list[Support]:
        restarts = check_count("restarts", self.restarts)
        return [first_order(problem, k, restarts, self.random_state, sample.clock) for k in sizes]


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

    def _supports(self, sample: Sample, problem: Problem, sizes: list[int]) -> list[Support]:
        local, clock = LocalSearch(problem), sample.clock
        return [stepwise.swap(problem, local.improve(problem.include, k, clock), clock) for k in sizes]
