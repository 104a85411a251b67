"""The support vector machine."""

import numpy as np
from scipy.linalg import helmert

from subsetopt.losses.base import Loss, Values
from subsetopt.losses.piecewise import PiecewiseLoss
from subsetopt.numerics.arrays import Floats, Ints

MULTICATEGORY = "multicategory"  # a family of its own, since no subset solver takes it


class Hinge(PiecewiseLoss):
    """max(0, 1 - y f)."""

    name = "hinge"
    scores = ("error_rate", "deviance", "auc")
    classifies = True
    stiffness = 0.25

    def box(self, y: Values) -> tuple[Values, Values]:
        return np.minimum(y, 0.0), np.maximum(y, 0.0)

    def for_classes(self, classes: Values) -> Loss:
        return Multicategory() if len(classes) > 2 else Hinge()


class Multicategory(Hinge):
    """The sum of max(0, 1 + score) over the classes that are not a row's own (Lee, Lin and Wahba, 2004).

    The scores sum to zero. y has a column for each class, with 0 for the row's own and -1 for the others.
    """

    family = MULTICATEGORY

    def encode(self, codes: Ints, count: int) -> Floats:
        return np.eye(count)[codes] - 1

    def contrasts(self, y: Floats) -> Floats:
        return np.asarray(helmert(y.shape[1]).T)
