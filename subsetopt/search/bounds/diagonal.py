"""Choosing the diagonal D that the perspective bound takes out of a Gram matrix G.

However D is found, it is used only after G - D has passed a Cholesky test with a margin.
"""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack

from subsetopt.numerics.arrays import EPS, Floats


def margin(size: int, rows: int) -> float:
    """How far rounding can move an eigenvalue of a unit-diagonal Gram matrix and its factorisation."""
    return EPS * size * (size + rows**0.5)


def _factor(gram: Floats, diagonal: Floats) -> Floats | None:
    shifted = gram.copy()
    shifted.flat[:: len(gram) + 1] -= diagonal
    factor, failed = lapack.dpotrf(shifted.T, lower=True, overwrite_a=True)
    return None if failed else factor


def _with_margin(diagonal: Floats, rows: int) -> Floats | None:
    safety = margin(len(diagonal), rows)
    return diagonal - safety if diagonal.min() > 10 * safety else None


def from_ridge(ridges: Floats, rows: int) -> Floats | None:
    """Return the ridge less a rounding margin as D, or None if it is too small. It needs no Cholesky test."""
    return _with_margin(ridges, rows)


def from_inverse(gram: Floats, inverse: Floats, rows: int, worthwhile: float = 0.0) -> Floats | None:
    """Return a near-largest valid D that is proportional to each column's squared distance from the others, or None."""
    distances = 1 / inverse.diagonal()
    root = np.sqrt(distances)
    vector = np.sin(np.arange(1.0, len(gram) + 1) ** 2)
    for _ in range(12):
        vector = root * (inverse @ (root * vector / np.sqrt(vector @ vector)))
    diagonal = distances / np.sqrt(vector @ vector)
    for shrink in (0.95, 0.87, 0.7):
        if shrink * diagonal.mean() <= worthwhile:
            break
        if _factor(gram, shrink * diagonal) is not None:
            return _with_margin(shrink * diagonal, rows)
    return None


def tuned(gram: Floats, start: Floats, usage: Floats, rows: int) -> Floats | None:
    """Give more of D to the columns where it raises the bound most.

    `usage` is the bound's derivative in D, summed over earlier nodes. Damped Newton steps maximise
    sum(weight * log D) + log det(G - D), with weights that follow the usage and grow at each step.
    """
    diagonal = 0.7 * start
    weights = usage * start
    weights = weights / weights.mean() + 0.4
    factor = _factor(gram, diagonal)
    for _ in range(7):
        if factor is None:
            return None
        inverse = lapack.dpotri(factor, lower=True)[0]  # only its lower triangle is used
        curvature = inverse**2
        curvature.flat[:: len(gram) + 1] += weights / diagonal**2
        step = lapack.dposv(curvature, weights / diagonal - inverse.diagonal(), lower=True)[1]
        for length in (1.0, 0.5, 0.2, 0.0):
            trial = np.maximum(diagonal + length * step, 0.2 * diagonal)
            if length == 0 or _factor(gram, diagonal + 1.25 * (trial - diagonal)) is not None:
                break
        diagonal = trial
        factor = _factor(gram, trial)
        weights = weights * (2 if length == 1 else 1)
    return None if factor is None else _with_margin(diagonal, rows)
