"""A fitted linear model with nothing but what predicting takes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from subsetopt.data.baseline import Baseline
from subsetopt.data.clusters import ClusterEffects
from subsetopt.data.encoding import Encoding
from subsetopt.data.rows import new_offset
from subsetopt.errors import InputError
from subsetopt.losses.base import Loss
from subsetopt.losses.ordinal import log_probabilities
from subsetopt.numerics.arrays import Bools, Floats, Table

NO_CLUSTERS = "The model was fitted without clusters, so it has no effects for them."


@dataclass(frozen=True)
class Predictor:
    method: str  # the estimator's class
    loss: Loss
    encoding: Encoding
    support: Bools
    coefficients: Floats  # with several classes or targets, a row for each
    intercept: Any
    classes: Any = None
    targets: tuple[str, ...] = ()  # their names, if there are several
    baseline: Baseline | None = None
    effects: ClusterEffects | None = None  # the features of any slopes are in the support
    thresholds: Floats | None = None  # between the grades of an ordinal outcome

    @property
    def outputs(self) -> list[Any]:
        """The class or target of each row of the coefficients; empty if there is only one row."""
        if self.coefficients.ndim == 1:
            return []
        return list(self.targets) if self.classes is None else self.classes.tolist()

    @property
    def selected(self) -> list[str]:
        return [self.encoding.name(feature) for feature in np.flatnonzero(self.support).tolist()]

    def linear(self, X: Table, offset: Any = None, clusters: Any = None) -> Floats:
        used = np.flatnonzero(np.atleast_2d(self.coefficients).any(axis=0))
        needed = self.support.copy()
        needed[self.encoding.feature_of[used]] = True
        matrix = self.encoding.matrix(X, self.method, needed)
        offset = self.encoding.prediction_offset(X, offset)
        linear = np.asarray(matrix[:, used] @ self.coefficients[..., used].T) + self.intercept
        if (clusters := self.encoding.clusters(X, clusters)) is not None:
            if self.effects is None:
                raise InputError(NO_CLUSTERS)
            linear = linear + self.effects.at(matrix, self.effects.places(clusters, len(linear)))
        return linear if offset is None else (linear.T + new_offset(offset, len(linear))).T

    def scores(self, X: Table, offset: Any = None, clusters: Any = None) -> Floats:
        """Return the linear predictor or, for an ordinal outcome, the logarithm of each grade's probability."""
        linear = self.linear(X, offset, clusters)
        return linear if self.thresholds is None else log_probabilities(self.thresholds, linear)

    def predict(self, X: Table, offset: Any = None, clusters: Any = None) -> Any:
        """Predict the likeliest class, the target's mean, or the relative risk."""
        linear = self.scores(X, offset, clusters)
        if self.classes is None:
            return self.loss.mean(linear)
        return self.classes[linear.argmax(axis=1) if linear.ndim > 1 else (linear > 0).astype(int)]

    def probabilities(self, X: Table, offset: Any = None) -> Floats:
        """Return the predicted probabilities, with a column for each class."""
        linear = self.scores(X, offset)
        if self.thresholds is not None:
            return np.exp(linear)
        return np.asarray(self.loss.mean(linear if linear.ndim > 1 else np.column_stack([-linear, linear])))

    def reduced(self) -> Predictor:
        """Return the model restricted to its selected features' columns. A formula's model needs no change."""
        if self.encoding.formula:
            return self
        whole = self.encoding
        kept = np.flatnonzero(self.support).tolist()
        factors = {place: whole.factors[feature] for place, feature in enumerate(kept) if feature in whole.factors}
        fills = {place: whole.fills[feature] for place, feature in enumerate(kept) if feature in whole.fills}
        return replace(
            self,
            encoding=Encoding(len(kept), tuple(self.selected), factors, whole.drop_first, fills, whole.new_levels),
            support=np.ones(len(kept), dtype=bool),
            coefficients=self.coefficients[..., self.support[whole.feature_of]],
            effects=self.effects and self.effects.among(np.flatnonzero(self.support[whole.feature_of])),
        )
