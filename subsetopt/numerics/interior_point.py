"""Minimising a weighted sum of piecewise linear terms plus a smooth one, over the coefficients of a few columns."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import lapack

from subsetopt.numerics.arrays import Floats
from subsetopt.numerics.qr import triangle


class Smooth:
    """The smooth part of an objective, here sum(ridges * b^2), and how to solve Newton's equations with it."""

    def __init__(self, ridges: Floats) -> None:
        self.ridges = ridges

    def at(self, point: Floats) -> tuple[float, Floats]:
        """The value and the gradient."""
        return float(self.ridges @ point**2), 2 * self.ridges * point

    def solver(self, rows: Any, softness: Floats) -> Callable[[Floats], Floats]:
        """Return a function that solves linear systems in the Hessian plus rows diag(softness) rows'."""
        raise NotImplementedError


class Ridge(Smooth):
    """The ridge term |start + b @ penalties|^2."""

    def __init__(self, penalties: Floats, start: Floats) -> None:
        self.penalties = penalties
        self.start = start

    def at(self, point: Floats) -> tuple[float, Floats]:
        terms = self.start + point @ self.penalties
        return float(terms @ terms), 2 * self.penalties @ terms

    def solver(self, rows: Any, softness: Floats) -> Callable[[Floats], Floats]:
        """Return a solver by QR, since `softness` spans so many digits that the matrix is numerically singular."""
        if not len(rows):
            return lambda vector: vector
        block = np.hstack([rows * np.sqrt(softness), np.sqrt(2) * self.penalties])
        least = 1e-15 * np.abs(block).max(axis=1) + 1e-140
        factor = triangle(block)
        factor.flat[:: len(factor) + 1] += np.copysign(least, factor.diagonal()) * (np.abs(factor.diagonal()) < least)
        return lambda vector: lapack.dpotrs(factor.T, vector)[0]


def interior_point(
    box: tuple[Floats, Floats], rows: Any, y: Floats, weights: Floats, smooth: Smooth, tolerance: float = 1e-13
) -> tuple[Floats, Floats, bool]:
    """A primal-dual method with Mehrotra's corrector. A term is its residual times either end of its box.

    The residual y - point @ rows is split as above - below, with above * (high - a) = below * (a - low) = 0 at the
    optimum. Returns the best point that was met, a dual point a inside the box, and whether it converged.
    """
    low, high = box
    point = np.zeros(rows.shape[0])
    to_low = (high - low) / 2
    to_high = (high - low) / 2
    leeway = weights.mean() / np.maximum(weights, 1e-16 * weights.mean())  # on the central path a light row has more
    above = np.maximum(y, 0) + leeway
    below = np.maximum(-y, 0) + leeway
    best = point
    least = np.inf
    for _ in range(100):
        residual = y - point @ rows
        (value, gradient) = smooth.at(point)
        dual = np.where(to_low < to_high, low + to_low, high - to_high)  # the nearer end has the digits
        imbalance = rows @ (weights * dual) - gradient
        gap = weights @ (above * to_high + below * to_low)
        value += weights @ np.maximum(low * residual, high * residual)
        if value <= least:
            best, least = point, value
        balanced = np.abs(imbalance).max(initial=0) < 100 * tolerance or gap < 1e-20
        if value == 0 or (gap <= tolerance * value + 1e-22 and balanced):
            break
        softness = 1 / (above / to_high + below / to_low)
        solve = smooth.solver(rows, weights * softness)
        aim_high, aim_low = np.zeros((2, len(y)))
        for corrector in (False, True):
            push = residual - aim_high / to_high + aim_low / to_low
            step = solve(imbalance + rows @ (weights * softness * push))
            move = softness * (push - step @ rows)
            up, down = (aim_high + above * move) / to_high - above, (aim_low - below * move) / to_low - below
            speed = max((move / to_high).max(), (-move / to_low).max(), (-up / above).max(), (-down / below).max())
            length = min(1.0, 0.995 / max(speed, 1e-300))
            if not corrector:
                centre = leeway * gap / (2 * weights @ leeway) * max(1 - length, 0.05) ** 3
                aim_high, aim_low = centre + length * move * up, centre - length * move * down
        if not np.isfinite(speed):
            break
        point, above, below = point + length * step, above + length * up, below + length * down
        to_low, to_high = to_low + length * move, to_high - length * move
    converged = value == 0 or max(gap, np.abs(imbalance).max(initial=0)) < 1e-6
    return best, np.clip(dual, low, high), bool(converged)
