"""What a loss provides.

Every loss is convex in the fitted value f, and so is the largest of the lines gain(y, a) - a * f over the a in a box.
Any such a gives a lower bound, and that is what proofs rest on. The box always holds 0. Class labels are -1 and 1.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

# The families. A solver or an estimator lists those that it takes.
QUADRATIC, SMOOTH, PIECEWISE_LINEAR, SQUARE_ROOT = "quadratic", "smooth", "piecewise linear", "square root"

Values = Any  # an array with an entry for each row; for a smooth loss also one number, in compiled code


class Likelihood(NamedTuple):
    """Minus twice the log likelihood, per row, as constant + slope * the mean loss, or its logarithm."""

    constant: float
    slope: float
    fits_scale: bool  # the noise's scale is fitted too, which brings in the logarithm


@dataclass(frozen=True)
class Loss:
    """A loss, which is never negative. Its fields are the estimator's parameters of the same names."""

    name: ClassVar[str]
    family: ClassVar[str]
    classifies: ClassVar[bool] = False
    in_units_of_y: ClassVar[bool] = False  # it depends on y - f alone, so y may be centred and scaled
    extreme_rows: ClassVar[str] = "rows of one class"  # those that a coefficient can run off to infinity for
    scores: ClassVar[tuple[str, ...]]  # that suit its held-out rows, the default first

    @property
    def quadratic(self) -> bool:
        return self.family in (QUADRATIC, SQUARE_ROOT)

    @property
    def piecewise_linear(self) -> bool:
        return self.family == PIECEWISE_LINEAR

    @property
    def gives_probabilities(self) -> bool:
        return self.classifies and not self.piecewise_linear

    def values(self, y: Values, fitted: Values) -> Values:
        raise NotImplementedError

    def box(self, y: Values) -> tuple[Values, Values]:
        raise NotImplementedError

    def gains(self, y: Values, dual: Values) -> Values:
        raise NotImplementedError

    def room(self, y: Values, dual: Values) -> Values:
        """About how far a is from the ends of its box. For a smooth loss, the second derivative where a is attained."""
        raise NotImplementedError

    def dual_step(self, y: Values, fitted: Values, dual: Values, size: float) -> Values:
        """A point of the box at or near the maximum of gain(a) - a * fitted - (a - dual)^2 / (2 size)."""
        raise NotImplementedError

    def stiffness(self, y: Values, weights: Values) -> float:
        """The second derivative of the quadratic that stands in for it in heuristics."""
        return 1.0

    def mean(self, fitted: Values) -> Values:
        """The prediction that a fitted value stands for; for two classes, the second one's probability."""
        return fitted

    def likelihood(self, y: Values, weights: Values) -> Likelihood | None:
        """None if it is no model's, so that criteria are undefined. The weights sum to one."""
        return None

    def check(self, y: Values) -> None:
        """Raise `InputError` for a target that it cannot fit."""

    def sides(self, y: Values) -> Values:
        """1 or -1 in the rows whose loss never rises as the fitted value goes that way, and 0 in the others."""
        low, high = self.box(y)
        return (low == 0) * 1.0 - (high == 0)


class SmoothLoss(Loss):
    """A loss with a second derivative. `duals`, `room`, `gains` and `box` are compiled too, so they may use
    NumPy's elementwise functions and arithmetic, and nothing else.
    """

    family = SMOOTH
    stiffness_is_a_bound: ClassVar[bool] = False  # on the second derivative everywhere

    def duals(self, y: Values, fitted: Values) -> Values:
        """Minus the derivative."""
        raise NotImplementedError

    def dual_step(self, y: Values, fitted: Values, dual: Values, size: float) -> Values:
        point = fitted
        for _ in range(3):  # Newton's steps towards the fitted value at which the answer is attained
            own = self.duals(y, point)
            point = point + np.clip((own - dual - size * (point - fitted)) / (size + self.room(y, own)), -2.0, 2.0)
        return self.duals(y, point)


class PiecewiseLoss(Loss):
    """y - f times one end of the box or the other."""

    family = PIECEWISE_LINEAR

    def values(self, y: Values, fitted: Values) -> Values:
        low, high = self.box(y)
        return np.maximum(low * (y - fitted), high * (y - fitted))

    def gains(self, y: Values, dual: Values) -> Values:
        return dual * y

    def room(self, y: Values, dual: Values) -> Values:
        low, high = self.box(y)
        return (dual - low) * (high - dual) / (high - low)

    def dual_step(self, y: Values, fitted: Values, dual: Values, size: float) -> Values:
        return np.clip(dual + size * (y - fitted), *self.box(y))
