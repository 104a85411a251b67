"""Subset heuristics. Each refits its features by least squares, and none comes with a proof."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice

from subsetopt.core.problem import Problem
from subsetopt.core.solution import Solution
from subsetopt.errors import check_choice, check_count
from subsetopt.estimators.base import Regressor, Sample, parameters
from subsetopt.estimators.sized import SizedModel
from subsetopt.heuristics import stepwise
from subsetopt.heuristics.first_order import first_order
from subsetopt.heuristics.local import LocalSearch
from subsetopt.numerics.arrays import Support


def _by_size(supports: Iterable[Support], sizes: list[int]) -> list[Support]:
    """For each size, the largest of these nested or growing models that fits in it."""
    ordered = sorted(supports, key=len, reverse=True)
    return [next(support for support in ordered if len(support) <= k) for k in sizes]


@parameters
class Heuristic(Regressor, SizedModel):
    ridge: float = 0.0

    def _supports(self, sample: Sample, problem: Problem, sizes: list[int]) -> list[Support]:
        raise NotImplementedError

    def _solve_sizes(self, sample: Sample, sizes: list[int]) -> list[Solution]:
        problem = sample.problem.compressed() if sample.problem.X.count <= 500 else sample.problem
        supports = self._supports(sample, problem, sizes)
        return [Solution.of_refit(problem, problem.refit(s), {"k": k}) for s, k in zip(supports, sizes, strict=True)]

    def _notes(self) -> list[str]:
        return ["a heuristic's subset: certify() shows how far it is from the best"]


@parameters
class Stepwise(Heuristic):
    """Add the feature that lowers the objective most, or remove the one that raises it least.

    `direction` is "forward", "backward", or "both": forward, with a step back whenever that beats
    the best smaller model so far.
    """

    direction: str = "forward"

    def _supports(self, sample: Sample, problem: Problem, sizes: list[int]) -> list[Support]:
        direction = check_choice("direction", self.direction, ("forward", "backward", "both"))
        if direction == "forward":
            return _by_size(islice(stepwise.forward(problem), sizes[-1] - len(problem.include) + 1), sizes)
        return _by_size(
            stepwise.floating(problem, sizes[-1]) if direction == "both" else stepwise.backward(problem), sizes
        )


@parameters
class OrthogonalGreedy(Heuristic):
    """Add the feature most correlated with the residual, and refit: orthogonal matching pursuit."""

    def _supports(self, sample: Sample, problem: Problem, sizes: list[int]) -> list[Support]:
        steps = stepwise.forward(problem, by_correlation=True)
        return _by_size(islice(steps, sizes[-1] - len(problem.include) + 1), sizes)


@parameters
class FirstOrder(Heuristic):
    """Gradient steps that keep the k largest features (Bertsimas, King and Mazumder, 2016).

    It runs from zero and from `restarts` random points, and keeps the best.
    """

    restarts: int = 10
    random_state: int | None = 0

    def _supports(self, sample: Sample, problem: Problem, sizes: list[int]) -> list[Support]:
        restarts = check_count("restarts", self.restarts)
        return [first_order(problem, k, restarts, self.random_state, sample.clock) for k in sizes]


@parameters
class LocalSwaps(Heuristic):
    """Forward selection, then exchanges of one feature for another until none helps."""

    def _supports(self, sample: Sample, problem: Problem, sizes: list[int]) -> list[Support]:
        local, clock = LocalSearch(problem), sample.clock
        return [stepwise.swap(problem, local.improve(problem.include, k, clock), clock) for k in sizes]
