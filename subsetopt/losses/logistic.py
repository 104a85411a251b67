"""Logistic regression."""

import numpy as np

from subsetopt.losses.base import Likelihood, SmoothLoss, Values


class Logistic(SmoothLoss):
    """log(1 + exp(-y f)). The size of a is the probability that the model gives to the wrong class."""

    name, scores = "logistic", ("deviance", "auc", "error_rate")
    classifies = stiffness_is_a_bound = True

    def values(self, y: Values, fitted: Values) -> Values:
        return np.logaddexp(0.0, -y * fitted)

    def duals(self, y: Values, fitted: Values) -> Values:
        return y / (1 + np.exp(np.minimum(y * fitted, 700.0)))

    def box(self, y: Values) -> tuple[Values, Values]:
        return np.minimum(y, 0.0), np.maximum(y, 0.0)

    def gains(self, y: Values, dual: Values) -> Values:
        wrong = np.abs(dual)
        return -wrong * np.log(np.maximum(wrong, 1e-300)) - (1 - wrong) * np.log1p(-np.minimum(wrong, 1 - 1e-16))

    def room(self, y: Values, dual: Values) -> Values:
        return dual * (y - dual)

    def stiffness(self, y: Values, weights: Values) -> float:
        return 0.25

    def mean(self, fitted: Values) -> Values:
        return np.exp(-np.logaddexp(0.0, -fitted))

    def likelihood(self, y: Values, weights: Values) -> Likelihood:
        return Likelihood(0.0, 2.0, fits_scale=False)
