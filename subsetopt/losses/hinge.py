"""The support vector machine."""

import numpy as np

from subsetopt.losses.base import PiecewiseLoss, Values


class Hinge(PiecewiseLoss):
    """max(0, 1 - y f)."""

    name, scores, classifies = "hinge", ("error_rate", "deviance", "auc"), True

    def box(self, y: Values) -> tuple[Values, Values]:
        return np.minimum(y, 0.0), np.maximum(y, 0.0)

    def stiffness(self, y: Values, weights: Values) -> float:
        return 0.25
