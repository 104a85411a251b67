"""The support vector machine."""

import numpy as np

from subsetopt.losses.base import Values
from subsetopt.losses.piecewise import PiecewiseLoss


class Hinge(PiecewiseLoss):
    """max(0, 1 - y f)."""

    name, scores, classifies = "hinge", ("error_rate", "deviance", "auc"), True
    stiffness = 0.25

    def box(self, y: Values) -> tuple[Values, Values]:
        return np.minimum(y, 0.0), np.maximum(y, 0.0)
