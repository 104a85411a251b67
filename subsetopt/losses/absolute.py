"""Median regression."""

import numpy as np

from subsetopt.losses.base import Likelihood, Response, Values
from subsetopt.losses.piecewise import PiecewiseLoss


class Absolute(PiecewiseLoss):
    """|y - f|, whose likelihood is Laplace's."""

    name = "absolute"
    scores = ("mae", "mse", "pinball")
    in_units_of_y = True

    def box(self, y: Values) -> tuple[Values, Values]:
        return np.full(y.shape, -1.0), np.full(y.shape, 1.0)

    def likelihood(self, response: Response, observations: float) -> Likelihood:
        return Likelihood(2 + 2 * np.log(2), 2.0, logarithmic=True, extra_parameters=1)
