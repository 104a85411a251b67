"""A fitted linear model with nothing but what predicting takes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from subsetopt.data.encoding import Encoding
from subsetopt.losses.base import Loss
from subsetopt.numerics.arrays import Bools, Floats, Table


@dataclass(frozen=True)
class Predictor:
    method: str  # the estimator's class
    loss: Loss
    encoding: Encoding
    support: Bools
    coefficients: Floats
    intercept: float
    classes: Any = None

    @property
    def selected(self) -> list[str]:
        return [self.encoding.name(feature) for feature in np.flatnonzero(self.support).tolist()]

    def linear(self, X: Table) -> Floats:
        matrix, used = self.encoding.matrix(X, self.method), np.flatnonzero(self.coefficients)
        return np.asarray(matrix[:, used] @ self.coefficients[used]) + self.intercept

    def predict(self, X: Table) -> Any:
        """The likelier class, or the target's mean."""
        linear = self.linear(X)
        return self.loss.mean(linear) if self.classes is None else self.classes[(linear > 0).astype(int)]

    def probabilities(self, X: Table) -> Floats:
        """A column for each class."""
        linear = self.linear(X)
        return np.column_stack([self.loss.mean(-linear), self.loss.mean(linear)])

    def reduced(self) -> Predictor:
        """Cut down to its selected features, so that it asks for no other columns."""
        whole, kept = self.encoding, np.flatnonzero(self.support).tolist()
        levels = {place: whole.levels[feature] for place, feature in enumerate(kept) if feature in whole.levels}
        fills = {place: whole.fills[feature] for place, feature in enumerate(kept) if feature in whole.fills}
        return replace(
            self,
            encoding=Encoding(len(kept), tuple(self.selected), levels, whole.drop_first, fills),
            support=np.ones(len(kept), dtype=bool),
            coefficients=self.coefficients[self.support[whole.feature_of]],
        )
