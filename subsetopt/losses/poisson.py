"""Poisson regression, for counts."""

import numpy as np
from scipy.special import gammaln, xlogy

from subsetopt.errors import InputError
from subsetopt.losses.base import Likelihood, SmoothLoss, Values


class Poisson(SmoothLoss):
    """Half the deviance of a count y whose mean is exp(f). The dual a is y less that mean."""

    name, scores, extreme_rows = "poisson", ("deviance", "mse", "mae"), "rows whose counts are all 0"

    def values(self, y: Values, fitted: Values) -> Values:
        excess = np.minimum(fitted - np.log(y + (y == 0)), 300.0)
        return np.where(y > 0, y * (np.expm1(excess) - excess), np.exp(excess))

    def duals(self, y: Values, fitted: Values) -> Values:
        return y - np.exp(np.minimum(fitted, 300.0))

    def box(self, y: Values) -> tuple[Values, Values]:
        return 0 * y - np.inf, y

    def gains(self, y: Values, dual: Values) -> Values:
        base = y + (y == 0)  # any positive number will do, and y keeps the digits
        return dual * (np.log(base) - 1) - (y - dual) * np.log1p(np.maximum((y - base - dual) / base, 1e-16 - 1))

    def room(self, y: Values, dual: Values) -> Values:
        return y - dual

    def stiffness(self, y: Values, weights: Values) -> float:
        return float(weights @ y)

    def mean(self, fitted: Values) -> Values:
        return np.exp(fitted)

    def likelihood(self, y: Values, weights: Values) -> Likelihood:
        return Likelihood(2 * float(weights @ (y - xlogy(y, y) + gammaln(y + 1))), 2.0, fits_scale=False)

    def check(self, y: Values) -> None:
        if (y < 0).any():
            raise InputError(f"The Poisson loss needs counts, but y has {y.min():g}. Use another loss.")
        if not y.any():
            raise InputError("Every count in y is 0, so the Poisson loss has no minimum.")
