"""Logistic regression."""

from typing import Any

import numpy as np

from subsetopt.losses.base import Likelihood, Loss, Response, Values
from subsetopt.losses.multinomial import Multinomial
from subsetopt.losses.smooth import RowLoss


class Logistic(RowLoss):
    """log(1 + exp(-y f))."""

    name = "logistic"
    scores = ("deviance", "auc", "error_rate")
    ratio = "odds ratio"
    classifies, most_curvature = True, 0.25

    def row(self, y: float, fitted: float, parameter: float) -> tuple[float, float, float, float]:
        margin = y * fitted
        odds = self.exp(-min(abs(margin), 700.0))
        likelier = 1 / (1 + odds)
        wrong = odds * likelier if margin > 0 else likelier
        rise = odds * likelier if fitted > 0 else likelier
        return self.log1p(odds) + max(-margin, 0.0), y * wrong, odds * likelier * likelier, rise

    def for_classes(self, classes: Any) -> Loss:
        return Multinomial() if len(classes) > 2 else Logistic()

    def mean(self, fitted: Values) -> Values:
        return np.exp(-np.logaddexp(0.0, -fitted))

    def likelihood(self, response: Response, observations: float) -> Likelihood:
        return Likelihood(0.0)
