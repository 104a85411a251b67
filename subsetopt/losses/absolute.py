"""Median regression."""

import numpy as np

from subsetopt.losses.base import Likelihood, PiecewiseLoss, Values


class Absolute(PiecewiseLoss):
    """|y - f|, whose likelihood is Laplace's."""

    name, scores, in_units_of_y = "absolute", ("mae", "mse", "pinball"), True

    def box(self, y: Values) -> tuple[Values, Values]:
        return np.full(y.shape, -1.0), np.full(y.shape, 1.0)

    def likelihood(self, y: Values, weights: Values) -> Likelihood:
        return Likelihood(2 + 2 * np.log(2), 2.0, fits_scale=True)
