"""Least squares."""

import numpy as np

from subsetopt.losses.base import QUADRATIC, SQUARE_ROOT, Likelihood, Loss, Response, Values
from subsetopt.numerics.arrays import Floats


class Squared(Loss):
    """(y - f)^2 / 2, summed over the targets if there are several."""

    name = "squared"
    family = QUADRATIC
    scores = ("mse", "mae", "pinball")
    in_units_of_y = True

    def target(self, y: Floats) -> Floats:
        return y

    def contrasts(self, y: Floats) -> Floats:
        return np.eye(y.shape[1] if y.ndim > 1 else 1)

    def values(self, y: Values, fitted: Values) -> Values:
        return (y - fitted) ** 2 / 2

    def likelihood(self, response: Response, observations: float) -> Likelihood:
        """Return the Gaussian likelihood. Several targets are independent, and share one variance."""
        count = response.y.size // len(response.weights)
        return Likelihood(count * (1 + np.log(4 * np.pi / count)), count, logarithmic=True, extra_parameters=1)


class SquareRoot(Squared):
    """Least squares whose penalty's level is multiplied by the fit's own sqrt(RSS / n)."""

    name = "sqrt"
    family = SQUARE_ROOT

    def target(self, y: Floats) -> Floats:
        return Loss.target(self, y)
