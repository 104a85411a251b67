"""Losses other than least squares, each with its dual.

Every one is loss(y, f) = max over a in [low, high] of gain(a, y) - a * f. Class labels are -1 and 1.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import entr, expit, xlog1py

from subsetopt.errors import check_number
from subsetopt.numerics.arrays import Floats

CLASSIFICATION = ("logistic", "hinge")
ROBUST = ("absolute", "quantile")


@dataclass(frozen=True)
class Loss:
    """A piecewise linear loss: "hinge", "absolute", or "quantile" (the pinball loss)."""

    name: str
    quantile: float = 0.5

    @property
    def classifies(self) -> bool:
        return self.name in CLASSIFICATION

    def box(self, y: Floats) -> tuple[Floats, Floats]:
        if self.classifies:
            return np.minimum(y, 0.0), np.maximum(y, 0.0)
        low, high = (-1.0, 1.0) if self.name == "absolute" else (self.quantile - 1, self.quantile)
        return np.full(y.shape, low), np.full(y.shape, high)

    def values(self, y: Floats, fitted: Floats) -> Floats:
        low, high = self.box(y)
        return np.maximum(low * (y - fitted), high * (y - fitted))

    def gains(self, y: Floats, dual: Floats) -> Floats:
        return dual * y

    def dual_step(self, y: Floats, fitted: Floats, dual: Floats, size: float) -> Floats:
        """The a that maximises gain(a) - a * fitted - (a - dual)^2 / (2 size)."""
        return np.clip(dual + size * (y - fitted), *self.box(y))


@dataclass(frozen=True)
class Logistic(Loss):
    def values(self, y: Floats, fitted: Floats) -> Floats:
        return np.logaddexp(0.0, -y * fitted)

    def gains(self, y: Floats, dual: Floats) -> Floats:
        share = np.abs(dual)
        return entr(share) - xlog1py(1 - share, -share)

    def dual_step(self, y: Floats, fitted: Floats, dual: Floats, size: float) -> Floats:
        share = y * dual
        for _ in range(4):  # a contraction for size >= 1/4, and any point of the box is safe
            new = expit(-y * fitted - (share - y * dual) / size)
            share += (new - share) / (1 + new * (1 - new) / size)
        return y * np.clip(share, 0.0, 1.0)


def named_loss(name: str, quantile: float = 0.5) -> Loss | None:
    """None stands for least squares."""
    if name == "quantile":
        check_number("quantile", quantile, 0, 1 - 1e-9, strict=True)
    return Logistic(name) if name == "logistic" else Loss(name, quantile) if name in (*ROBUST, "hinge") else None
