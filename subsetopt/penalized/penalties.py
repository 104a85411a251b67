"""Penalties on t = |standardised coefficient|, at a level alpha.

Most are piecewise quadratic, and are given as a table. Each row is a piece,

    (start, constant, linear, quadratic):  from t = start * alpha on,
    the penalty is constant * alpha^2 + linear * alpha * t + quadratic * t^2 / 2.

The three that are not have a formula in `scalar.py`, and their table holds its parameters.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from subsetopt.errors import check_number
from subsetopt.numerics.arrays import Floats
from subsetopt.penalized.runs import Runs
from subsetopt.penalized.scalar import BRIDGE, PIECES, SICA, SPIKE_SLAB, describe, solve_each

STEEPEST = 1e100  # stands for an infinite slope, such as a root has at zero


@dataclass(frozen=True)
class Penalty:
    kind: int
    table: Floats
    convex: bool = False
    sparse: bool = True  # does it set coefficients to zero?

    @property
    def is_elastic_net(self) -> bool:
        return self.kind == PIECES and len(self.table) == 1

    @property
    def power(self) -> float:
        """The exponent q of a bridge penalty with q > 1, and 1 for any other, which is l1 or approximated by it."""
        return float(self.table[0, 0]) if self.kind == BRIDGE and self.convex else 1.0

    def at(self, sizes: Floats, levels: Floats) -> Floats:
        """Return the penalty's value, slope and curvature as three rows. At zero, derivatives are from the right."""
        result = np.empty((3, len(sizes)))
        describe(self.kind, self.table, sizes, levels, result)
        return result

    def linearised(self, values: Floats, levels: Floats, runs: Runs, method: str) -> tuple[Floats, Floats]:
        """Return the weights and tilts of the local lasso approximation, weight * |v| - tilt * v, at these s * b."""
        slopes = np.minimum(self.at(runs.norms(values), levels)[1], STEEPEST)
        if method != "dca":
            return slopes, np.zeros(len(values))
        at_zero = self.at(np.zeros(len(values)), levels)[1]
        return at_zero, (at_zero - slopes) * runs.directions(values)

    def minimisers(self, targets: Floats, curvatures: Floats, levels: Floats) -> Floats:
        """For each target u >= 0, the t >= 0 that minimises curvature * (t - u)^2 / 2 + penalty(t)."""
        result = np.empty(len(targets))
        solve_each(self.kind, self.table, targets, curvatures, levels, result)
        return result


def _pieces(*rows: tuple[float, float, float, float], convex: bool = False) -> Penalty:
    return Penalty(PIECES, np.array(rows, dtype=float), convex)


def lasso() -> Penalty:
    return _pieces((0, 0, 1, 0), convex=True)


def mcp(concavity: float) -> Penalty:
    a = check_number("concavity", concavity, 1, strict=True)
    return _pieces((0, 0, 1, -1 / a), (a, a / 2, 0, 0))


def scad(concavity: float) -> Penalty:
    a = check_number("concavity", concavity, 2, strict=True)
    return _pieces((0, 0, 1, 0), (1, -0.5 / (a - 1), a / (a - 1), -1 / (a - 1)), (a, (a + 1) / 2, 0, 0))


def capped_l1(concavity: float, l1_ratio: float) -> Penalty:
    a = check_number("concavity", concavity, strict=True)
    rest = check_number("l1_ratio", l1_ratio, 0, 1)
    return _pieces((0, 0, 1, 0), (a, (1 - rest) * a, rest, 0))


def hard(ridge: float) -> Penalty:
    """Return the l0 penalty, scaled so that the hard threshold is alpha whatever the ridge."""
    return _pieces((0, 0.5 / (1 + ridge), 0, 0), (1, 0.5 / (1 + ridge), 0, 0))


def bridge(exponent: float) -> Penalty:
    q = check_number("exponent", exponent, 0, 2, strict=True)
    return lasso() if q == 1 else Penalty(BRIDGE, np.array([[q]]), convex=q > 1, sparse=q < 1)


def sica(concavity: float) -> Penalty:
    return Penalty(SICA, np.array([[check_number("concavity", concavity, strict=True)]]))


def spike_slab(slab: float, mixing: float, precision: float) -> Penalty:
    """Return the spike-and-slab lasso penalty. alpha is the spike's level, and `precision` is n / noise variance."""
    return Penalty(SPIKE_SLAB, np.array([[slab, mixing, precision]], dtype=float))


def l0_l1(price: float, slope: float) -> Penalty:
    """Return price for each nonzero plus slope * t, at a level of 1."""
    return _pieces((0, price, slope, 0))
