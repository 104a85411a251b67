"""Penalties that take a factor or a group in or out whole."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from subsetopt.data.sample import Sample
from subsetopt.errors import InputError, check_number, listing
from subsetopt.estimators.clustered import ClusteredPenalty
from subsetopt.estimators.parameters import parameters
from subsetopt.estimators.penalized import PenalizedModel, check_flag
from subsetopt.estimators.targets import Classifier, RobustRegressor
from subsetopt.losses.base import PIECEWISE_LINEAR, QUADRATIC, SMOOTH, SQUARE_ROOT
from subsetopt.penalized.engine import Recipe
from subsetopt.penalized.rotation import Rotation


def rotation_of(sample: Sample, recipe: Recipe, orthonormal: bool, weights: Mapping[int, float]) -> Rotation:
    """Build the `Rotation` for a group penalty, rejecting signs or unequal penalty factors within a group."""
    problem = sample.problem
    assert recipe.factors is not None
    for feature in np.flatnonzero(problem.widths > problem.outputs).tolist():
        columns = problem.columns_of([feature])
        names = listing(sample.design.names((feature,)))
        if len(np.unique(recipe.factors[columns])) > 1:
            raise InputError(f"penalty_factor must be the same throughout a group, but differs among {names}.")
        if recipe.signs is not None and recipe.signs[columns].any():
            raise InputError(f"A group penalty takes no sign within a factor or group, but there is one in {names}.")
    return Rotation(problem, recipe, orthonormal, weights)


@parameters
class _GroupLasso(PenalizedModel):
    """A lasso on the norm of each factor or group.

    Parameters
    ----------
    group_weights : dict or None
        Positive weights, each by the name or index of a feature in its group. The others are sqrt(their columns).
    orthonormalize : bool
        Penalise the root mean square of a group's fitted values, and weigh it by sqrt(its rank), as grpreg does. A
        factor's reference level then has no effect. It needs `standardize`.
    """

    group_weights: Any = None
    orthonormalize: bool = False

    def _weights(self, sample: Sample) -> dict[int, float]:
        if not (self.group_weights is None or hasattr(self.group_weights, "items")):
            raise InputError(f"group_weights must be a dict by feature; got {self.group_weights!r}.")
        weights: dict[int, float] = {}
        for name, given in () if self.group_weights is None else self.group_weights.items():
            weight = check_number(f"The group weight of {name!r}", given, strict=True)
            for group in sample.design.locate(name, "group_weights"):
                if weights.setdefault(group, weight) != weight:
                    raise InputError(f"group_weights gives the group of {name!r} two different weights.")
        return weights

    def _rotation(self, sample: Sample, recipe: Recipe) -> Rotation:
        if check_flag("orthonormalize", self.orthonormalize) and not self.standardize:
            raise InputError("orthonormalize=True standardises each group, so it cannot go with standardize=False.")
        return rotation_of(sample, recipe, self.orthonormalize, self._weights(sample))


@parameters
class GroupLasso(RobustRegressor, _GroupLasso, ClusteredPenalty):
    """Minimises RSS / (2n) + alpha * the sum over factors and `groups` of weight * |s * b|_2.

    Parameters
    ----------
    loss : {"squared", "sqrt", "poisson", "negative_binomial", "gamma", "cox", "absolute", "quantile"}
        "sqrt" is the group square-root lasso: sqrt(RSS / n) replaces RSS / (2n), and the default alpha is one that
        noise alone stays below, as in `SqrtLasso`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> GroupLasso(alpha=20, groups=[["bmi", "bp"]]).fit(X, y).selected_
    ['bmi', 'bp', 's5']
    """

    families: ClassVar[tuple[str, ...]] = (QUADRATIC, SQUARE_ROOT, SMOOTH, PIECEWISE_LINEAR)


@parameters
class GroupLassoClassifier(Classifier, _GroupLasso):
    """The mean logistic or hinge loss + the penalty of `GroupLasso`.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    >>> GroupLassoClassifier(alpha=0.3, groups=[["worst radius", "worst perimeter"]]).fit(X, y).selected_
    ['worst radius', 'worst perimeter', 'worst concave points']
    """
