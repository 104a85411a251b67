"""Least squares."""

import numpy as np

from subsetopt.losses.base import QUADRATIC, SQUARE_ROOT, Likelihood, SmoothLoss, Values


class Squared(SmoothLoss):
    """(y - f)^2 / 2."""

    name, family, scores = "squared", QUADRATIC, ("mse", "mae", "pinball")
    in_units_of_y = stiffness_is_a_bound = True

    def values(self, y: Values, fitted: Values) -> Values:
        return (y - fitted) ** 2 / 2

    def duals(self, y: Values, fitted: Values) -> Values:
        return y - fitted

    def box(self, y: Values) -> tuple[Values, Values]:
        return 0 * y - np.inf, 0 * y + np.inf

    def gains(self, y: Values, dual: Values) -> Values:
        return dual * (y - dual / 2)

    def room(self, y: Values, dual: Values) -> Values:
        return 0 * y + 1.0

    def likelihood(self, y: Values, weights: Values) -> Likelihood:
        return Likelihood(1 + np.log(4 * np.pi), 1.0, fits_scale=True)


class SquareRoot(Squared):
    """Least squares whose penalty's level is multiplied by the fit's own sqrt(RSS / n)."""

    name, family = "sqrt", SQUARE_ROOT
