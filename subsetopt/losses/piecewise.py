"""What the piecewise linear losses share."""

import numpy as np

from subsetopt.losses.base import PIECEWISE_LINEAR, Loss, Values


class PiecewiseLoss(Loss):
    """The largest of a * (y - f) over the a in a box that holds 0. Any such a gives a lower bound."""

    family = PIECEWISE_LINEAR
    stiffness = 1.0  # the second derivative of the quadratic that stands in for it in heuristics

    def values(self, y: Values, fitted: Values) -> Values:
        low, high = self.box(y)
        return np.maximum(low * (y - fitted), high * (y - fitted))
