"""The penalties that take clusters, and their random slopes."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from subsetopt.core.clustered import RowWise
from subsetopt.core.solution import Solution
from subsetopt.data.sample import Sample
from subsetopt.errors import InputError, check_number
from subsetopt.estimators.parameters import parameters
from subsetopt.estimators.penalized import PenalizedModel
from subsetopt.mixed.penalized import PenalizedProfile
from subsetopt.mixed.slopes import choose_slopes
from subsetopt.numerics.arrays import Ints, as_support, indices
from subsetopt.penalized.engine import Recipe


def _obstacle(sample: Sample, feature: int) -> str | None:
    """Return the reason why this feature cannot have a random slope, or None if it can."""
    problem = sample.problem
    encoding = sample.design.encoding
    if not problem.allowed[sample.design.group_of[feature]]:
        return "is excluded"
    if (width := np.count_nonzero(encoding.feature_of == feature)) != 1:
        return f"has {width} columns, and a slope is of one"
    column = encoding.first_column(feature)
    if np.linalg.norm(sample.split.within[column]) <= sample.split.resolution[column]:
        return "does not vary within any cluster"
    return None


def _candidates(sample: Sample, wanted: Any) -> Ints:
    """The design columns that may get a random slope."""
    encoding = sample.design.encoding
    if isinstance(wanted, bool | np.bool_):
        features = [feature for feature in range(encoding.count) if wanted and not _obstacle(sample, feature)]
    else:
        features = sorted(encoding.locate(wanted, "random_slopes").tolist())
    for feature in features:
        if obstacle := _obstacle(sample, feature):
            raise InputError(f"{encoding.name(feature)!r} can have no random slope: it {obstacle}.")
    return indices([encoding.first_column(feature) for feature in features])


@parameters
class ClusteredPenalty(PenalizedModel):
    """A penalty that can be put on the profile likelihood of a mixed model.

    Parameters
    ----------
    random_slopes : features, True for all that can have one, or None
        With `clusters`: the candidates for a random slope, among which the same penalty chooses. A feature that gets
        one is in the model, and not penalised. See docs/clusters.md.
    slope_alpha : float or None
        The level of that penalty. 0 keeps every candidate, and None chooses by BIC.
    """

    random_slopes: Any = None
    slope_alpha: float | None = None

    takes_clusters: ClassVar[bool] = True

    def _slopes(self, sample: Sample) -> Ints:
        assert sample.clusters is not None
        level = None if self.slope_alpha is None else check_number("slope_alpha", self.slope_alpha)
        candidates = _candidates(sample, self.random_slopes)
        if level == 0 or not len(candidates):
            return candidates
        problem = replace(sample.problem, ridge=0.0)
        return choose_slopes(problem, sample.clusters, candidates, self._recipe(sample)["penalty"], level)

    def _solve_path(self, sample: Sample, values: Any) -> list[Solution]:
        if self.slope_alpha is not None and self.random_slopes is None:
            raise InputError("slope_alpha is the penalty on random_slopes, but none are named.")
        if sample.clusters is None:
            if self.random_slopes is not None and self.random_slopes is not False:
                raise InputError("Random slopes need clusters.", "Give clusters to fit.", "Give --clusters.")
            return super()._solve_path(sample, values)
        slopes = self._slopes(sample)
        plain = sample.problem
        problem = plain.as_kind(RowWise, include=as_support([*plain.include, *plain.owner[slopes]]))
        sample = replace(sample, problem=problem, clusters=sample.clusters.with_slopes(problem, slopes))
        return super()._solve_path(sample, values)

    def _engine_path(self, sample: Sample, recipe: Recipe, values: Any) -> list[Solution]:
        if sample.clusters is None:
            return super()._engine_path(sample, recipe, values)
        profile = PenalizedProfile(sample.split, recipe)
        alphas = self._alphas(sample, profile.engine, values)
        order = np.argsort(-alphas, kind="stable")
        falling = alphas[order]
        points = profile.descend(falling) if recipe.method == "cd" else profile.restart(falling, self._points)
        solutions = []
        for alpha, point in zip(falling.tolist(), points, strict=True):
            solutions.append(profile.covariance.completed(self._solution(profile.engine, alpha, point)))
        self._warn_unless_converged(solutions, "The variances may have no maximum there: raise alpha, or max_sweeps.")
        return [solutions[position] for position in np.argsort(order)]
