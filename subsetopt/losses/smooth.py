"""What a smooth loss provides to the compiled solvers.

Its methods are compiled, so they may use loops, arithmetic, NumPy's scalar functions and each other, and nothing else.

With a the *dual*, minus the gradient at the fitted values f, and H the Hessian there, a change c gives the dual point
a' = a - H c. Each loss here is built from probabilities or rates, which that step multiplies by 1 + u for some u that
are linear in c. If no u is below -1, then for all fitted values g

    loss(g) >= loss(f) - a'(g - f) - D,        D = the sum of each rate times (1 + u) log(1 + u) - u.

Every proof rests on this, whether or not f is near an optimum. A rate that tends to zero, as under separation, would
keep u at -1. So negligible ones are *left out*, which only lowers the loss.

D is about c'H c / 2, and its ratio to that is the *stretch*. A *block* of cells shares no rate with the others.
"""

from __future__ import annotations

import math

from subsetopt.losses.base import SMOOTH, Loss, Response
from subsetopt.numerics.arrays import Floats

# Rows of the work array, which `evaluate` fills for each cell. Those from OWN on are the loss's to use.
DUAL = 0
MASS = 1  # the Hessian's diagonal, or a bound on it; 0 where the cell is left out
OWN, WORK_ROWS = 2, 18


class SmoothLoss(Loss):
    family = SMOOTH
    sums_over_rows = True  # with no negative term, so that leaving out a row only lowers it
    most_curvature: float | None = None  # a bound on the Hessian of one row, if there is one

    def evaluate(self, response: Response, fitted: Floats, least: float, work: Floats) -> float:
        """The weighted mean loss, with rates below `least` left out."""
        raise NotImplementedError

    def curve(self, response: Response, work: Floats, change: Floats, result: Floats) -> None:
        """Write H times the change."""
        raise NotImplementedError

    def divergence(self, response: Response, work: Floats, change: Floats) -> tuple[float, float]:
        """An upper bound on D, and the lowest u."""
        raise NotImplementedError

    def extremes(
        self, response: Response, work: Floats, low: Floats, high: Floats, lowest: Floats, stretches: Floats
    ) -> None:
        """Bound the lowest u and the largest stretch of each cell's block, over all changes from low to high."""
        raise NotImplementedError

    def exp(self, x: float) -> float:
        """Return exp(x). Kernels use quicker forms of this, `log` and `log1p`, whose argument must not overflow."""
        return math.exp(x)

    def log(self, x: float) -> float:
        return math.log(x)

    def log1p(self, x: float) -> float:
        return math.log1p(x)

    def stretch(self, u: float) -> float:
        """Return an upper bound on ((1 + u) log(1 + u) - u) / (u^2 / 2), which is convex and falls from 2 at u = -1.

        It is a Gauss-Radau rule above 0, and below it the series with all later terms taken as quartic.
        """
        return (6 + u) / (6 + 3 * u) if u > 0 else 1.0 - u * (1 / 3 - u * (1 / 6 - u * (0.1 - 0.4 * u)))


class RowLoss(SmoothLoss):
    """A sum over rows. Each has up to two rates: one with u = rise * c, and one with u = (rise - 1) * c."""

    def row(self, y: float, fitted: float, parameter: float) -> tuple[float, float, float, float]:
        """Return the loss, minus its derivative, its second derivative, and `rise`.

        `rise` is 1 if the curvature goes as exp(f), 0 if as exp(-f), and 1 - p if as p (1 - p) for a logistic p. Every
        bound rests on it. A loss with another kind of curvature needs its own `divergence` and `extremes`.
        """
        raise NotImplementedError

    def evaluate(self, response: Response, fitted: Floats, least: float, work: Floats) -> float:
        total = 0.0
        for i in range(len(response.y)):
            value, dual, curvature, rise = self.row(response.y[i], fitted[i], response.parameter)
            weight = 0.0 if value < least and curvature < least else response.weights[i]
            work[DUAL, i], work[MASS, i], work[OWN, i] = weight * dual, weight * curvature, rise
            total += weight * value
        return total

    def curve(self, response: Response, work: Floats, change: Floats, result: Floats) -> None:
        for i in range(len(response.y)):
            result[i] = work[MASS, i] * change[i]

    def divergence(self, response: Response, work: Floats, change: Floats) -> tuple[float, float]:
        total, lowest = 0.0, 0.0
        for i in range(len(response.y)):
            rise = work[OWN, i]
            step = change[i] if work[MASS, i] > 0 else 0.0
            total += work[MASS, i] * step * step * self.row_stretch(rise, step)
            lowest = min(lowest, rise * step, (rise - 1.0) * step)
        return total / 2, lowest

    def row_stretch(self, rise: float, change: float) -> float:
        return rise * self.stretch(rise * change) + (1.0 - rise) * self.stretch((rise - 1.0) * change)

    def extremes(
        self, response: Response, work: Floats, low: Floats, high: Floats, lowest: Floats, stretches: Floats
    ) -> None:
        for i in range(len(response.y)):
            rise = work[OWN, i]
            least = low[i] if work[MASS, i] > 0 else 0.0
            most = high[i] if work[MASS, i] > 0 else 0.0
            lowest[i] = min(rise * least, (rise - 1.0) * most)
            stretches[i] = max(self.row_stretch(rise, least), self.row_stretch(rise, most))
