"""Gamma regression with a log link, for positive amounts whose spread grows with their size."""

import numpy as np
from scipy.special import gammaln, logsumexp

from subsetopt.errors import InputError
from subsetopt.losses.base import Likelihood, Response, Values
from subsetopt.losses.smooth import RowLoss
from subsetopt.numerics.arrays import Floats


def _warp(loss: Values) -> Values:
    """The loss times exp(twice Stirling's error at the shape n / deviance), which is where R's AIC takes it."""
    shape = 0.5 / np.clip(loss, 1e-30, 1e30)
    direct = gammaln(shape) - (shape - 0.5) * np.log(shape) + shape - 0.5 * np.log(2 * np.pi)
    return loss * np.exp(2 * np.where(shape < 200, direct, (1 - 1 / (30 * shape**2)) / (12 * shape)))


class Gamma(RowLoss):
    """Half the deviance of an amount y whose mean is exp(f)."""

    name = "gamma"
    scores = ("deviance", "mse", "mae")
    ratio = "ratio of means"

    @property
    def has_scale(self) -> bool:
        return True

    def row(self, y: float, fitted: float, parameter: float) -> tuple[float, float, float, float]:
        ratio = y * self.exp(min(max(-fitted, -350.0), 350.0))
        beyond = max(fitted - 350.0, 0.0)  # past the range of exp, the loss goes on as a line
        return ratio - 1 - self.log(ratio) + beyond, ratio - 1, ratio, 0.0

    def level(self, response: Response, fitted: Floats) -> float:
        return float(logsumexp(np.log(response.y) - fitted, b=response.weights))

    def target(self, y: Floats) -> Floats:
        if (super().target(y) <= 0).any():
            raise InputError(f"The gamma loss needs a positive y, but row {y.argmin()} has {y.min():g}.")
        return y

    def mean(self, fitted: Values) -> Values:
        return np.exp(fitted)

    def likelihood(self, response: Response, observations: float) -> Likelihood:
        constant = 1 + np.log(4 * np.pi) + 2 * response.weights @ np.log(response.y)
        return Likelihood(float(constant), 1.0, logarithmic=True, extra_parameters=1, warp=_warp)
