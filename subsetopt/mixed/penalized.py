"""The penalised profile likelihood of Fan and Li (2012), with the variances fitted and not stood in for.

At a fit, the coefficients minimise r' V^-1 r / (2n) + the penalty, and the variances maximise the likelihood of their
residuals. The two are improved in turn.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from subsetopt.core.clustered import Split
from subsetopt.mixed.covariance import MOST_STEPS, Covariance, Residuals
from subsetopt.numerics.arrays import Floats, indices
from subsetopt.penalized.engine import Engine, Recipe
from subsetopt.penalized.working import Point


class PenalizedProfile:
    """A path from the model of the unpenalised columns. `engine` and `covariance` are those of the latest fit."""

    def __init__(self, split: Split, recipe: Recipe) -> None:
        self.split = split
        self.recipe = recipe
        self._columns = indices([])
        self._coefficients = np.empty(0)
        self._move_to(Covariance(split, np.zeros(split.roots.shape[-1])))
        self._alternate(lambda: self.engine.null[0], MOST_STEPS)

    def _move_to(self, covariance: Covariance) -> None:
        self.covariance, self.engine = covariance, Engine(covariance.problem, self.recipe)

    def _alternate(self, fit: Callable[[], Point], steps: int) -> Point:
        for left in range(steps, -1, -1):
            point = fit()
            self._columns, self._coefficients = self.engine.coefficients(point)
            better = self.covariance.improved(Residuals.of(self.split, self._columns, self._coefficients))
            if better is None:
                return point._replace(converged=point.converged and not self.covariance.diverges)
            if left:
                self._move_to(better)
        return point._replace(converged=False)

    def _from_the_last(self, alpha: float) -> Point:
        engine = self.engine
        _ = engine.null  # it is the fit of the working set, and so must come before any column joins that
        engine.working.add(self._columns[engine.usable[self._columns]])
        values = np.zeros(engine.problem.X.count)
        values[self._columns] = self._coefficients * engine.working.length
        return engine.path([alpha], Point(values[engine.working.columns]))[0]

    def descend(self, alphas: Floats) -> Iterator[Point]:
        """Yield the fits at these decreasing alphas by coordinate descent, each warm-started from the last."""
        levels, positions = self.engine.approach(alphas)
        wanted = set(positions.tolist())
        for position, alpha in enumerate(levels.tolist()):
            point = self._alternate(partial(self._from_the_last, alpha), MOST_STEPS if position in wanted else 1)
            if position in wanted:
                yield point

    def restart(self, alphas: Floats, points: Callable[[Engine, Floats], list[Point]]) -> Iterator[Point]:
        """Yield the fits at these alphas, each computed from a cold start by the path algorithm `points`."""

        def afresh(alpha: float) -> Point:
            self._move_to(self.covariance)
            return points(self.engine, np.array([alpha]))[0]

        for alpha in alphas.tolist():
            yield self._alternate(partial(afresh, alpha), MOST_STEPS)
