"""Splines and polynomials, with the columns that R's bs, ns and poly give.

Each has one function that learns some numbers from the training rows, and one that applies them to any rows.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from subsetopt.numerics.arrays import Floats

MOST_DF, MOST_DEGREE = 200, 20
Options = Mapping[str, Any]


def _whole(options: Options, name: str, default: int, low: int, high: int) -> int:
    value = options.get(name, default)
    if value not in range(low, high + 1):
        raise ValueError(f"{name} must be a whole number from {low} to {high}")
    return int(value)


def _degree(options: Options, default: int) -> int:
    return _whole(options, "degree", default, 1, MOST_DEGREE)


def _knots(x: Floats, options: Options, least_df: int) -> Floats:
    """Return the two boundary knots with the interior knots between them."""
    ends = np.array(options.get("Boundary.knots", (x.min(), x.max())), dtype=float)
    if ends.shape != (2,) or not ends[0] < ends[1]:
        raise ValueError("a spline needs two different ends")
    if "knots" in options:
        if "df" in options:
            raise ValueError("give df or knots, not both")
        inner = np.sort(np.ravel(options["knots"]).astype(float))
    else:
        count = _whole(options, "df", least_df, least_df, MOST_DF) - least_df
        inside = x[(x >= ends[0]) & (x <= ends[1])]
        steps = np.linspace(0, 1, count + 2)[1:-1]
        if not len(inside):
            raise ValueError("no row lies between the ends")
        inner = np.quantile(inside, steps)
        if not np.diff([ends[0], *inner, ends[1]]).all():  # ties have made knots coincide
            inner = np.quantile(np.union1d(inside, ends), steps)
    if not ((inner > ends[0]) & (inner < ends[1])).all():
        raise ValueError(f"the knots must lie between the ends, {ends[0]:g} and {ends[1]:g}")
    return np.array([ends[0], *inner, ends[1]])


def _has_intercept(options: Options) -> bool:
    return bool(options.get("intercept", False))


def _splines(knots: Floats, degree: int, options: Options) -> Any:
    """Return the B-splines on these knots, less the first unless the basis is to include an intercept."""
    from scipy.interpolate import BSpline  # slow to load, and most models have no spline

    padded = np.pad(knots, degree, mode="edge")
    first = 0 if _has_intercept(options) else 1
    return BSpline(padded, np.eye(len(padded) - degree - 1)[:, first:], degree)


def learn_bs(x: Floats, options: Options) -> Floats:
    return _knots(x, options, _degree(options, 3) + _has_intercept(options))


def bs(x: Floats, options: Options, knots: Floats) -> Floats:
    """Evaluate the B-spline basis, extrapolating its outer polynomials beyond the boundary knots."""
    return np.asarray(_splines(knots, _degree(options, 3), options)(x))


def learn_ns(x: Floats, options: Options) -> Floats:
    return _knots(x, options, 1 + _has_intercept(options))


def ns(x: Floats, options: Options, knots: Floats) -> Floats:
    """Evaluate the natural cubic spline basis, which is linear beyond the boundary knots."""
    splines = _splines(knots, 3, options)
    inside = np.clip(x, knots[0], knots[-1])
    straight = np.linalg.qr(splines(knots[[0, -1]], nu=2).T, mode="complete").Q[:, 2:]
    return np.asarray((splines(inside) + (x - inside)[:, None] * splines(inside, nu=1)) @ straight)


def learn_poly(x: Floats, options: Options) -> Floats:
    """The centres, and then the squared lengths, of the three-term recurrence of orthogonal polynomials."""
    degree = _degree(options, 1)
    if options.get("raw"):
        return np.empty(0)
    if (distinct := len(np.unique(x))) <= degree:
        raise ValueError(f"the degree must be below the number of different values, {distinct}")
    previous, current = np.zeros(len(x)), np.ones(len(x))
    centres = []
    lengths = [1.0, float(len(x))]
    for _ in range(degree):
        centres.append(x @ current**2 / lengths[-1])
        previous, current = current, (x - centres[-1]) * current - lengths[-1] / lengths[-2] * previous
        lengths.append(float(current @ current))
    return np.array([*centres, *lengths])


def poly(x: Floats, options: Options, learnt: Floats) -> Floats:
    degree = _degree(options, 1)
    if options.get("raw"):
        return x[:, None] ** np.arange(1, degree + 1)
    centres, lengths = learnt[:degree], learnt[degree:]
    columns = [np.zeros(len(x)), np.ones(len(x))]
    for power in range(degree):
        columns.append((x - centres[power]) * columns[-1] - lengths[power + 1] / lengths[power] * columns[-2])
    return np.column_stack(columns[2:]) / np.sqrt(lengths[2:])
