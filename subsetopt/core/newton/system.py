"""The Newton system at the current point: the gradient, the Hessian and its factor, a direction at a time."""

import numpy as np

from subsetopt.core.newton.losses import call_curve, call_divergence
from subsetopt.core.newton.state import (
    DEPENDENT,
    FAINT,
    INDEPENDENT,
    LINKS,
    MOVE,
    PEAK,
    PULL,
    SHARES,
    SIZE,
    SPARE,
    STATUS,
    TANGLED,
    TRIAL,
    Fitting,
)
from subsetopt.losses.smooth import DUAL, MASS
from subsetopt.numerics.arrays import EPS, Floats
from subsetopt.numerics.compiled import index, inlined, inner, merged
from subsetopt.numerics.lanes import WIDTH, higher, if_above, load, magnitude, peak, spread, store, total
from subsetopt.numerics.qr import add_multiple, dot

CLEAR = 1e-12  # a pivot must be this share of the square of the sizes that went into it
SLIGHT = (1e-9, 1e-12, 1e-15)  # a smaller share in a dependency is taken for rounding; the later ones are for retries
MOST_AMPLIFIED = 1e3  # times a direction's own rounding is all that large shares can excuse


@inner
def combine(fitting: Fitting, coefficients: Floats, result: Floats) -> None:
    """Add these multiples of the first listed directions to the result."""
    rows, listed, last = fitting.directions.rows, fitting.listed, len(coefficients) - 1
    for j in range(0, last + 1, 2):
        one, other = coefficients[j], coefficients[j + 1] if j < last else 0.0
        if one != 0 or other != 0:
            first, second = rows[listed[j]], rows[listed[min(j + 1, last)]]
            for start in range(0, len(result), WIDTH):
                store(result, start, load(result, start) + one * load(first, start) + other * load(second, start))
            fitting.progress.work += 3.0 * len(result)


@inner
def assign(target: Floats, factor: float, source: Floats) -> None:
    for i in range(len(target)):
        target[i] = factor * source[i]


@inner
def curve(fitting: Fitting, change: Floats, result: Floats) -> None:
    call_curve(fitting.loss.curve, fitting.response, fitting.work, change, result)
    for cell in range(len(fitting.response.y), len(change)):
        result[cell] = 2.0 * change[cell]


@inner
def divergence(fitting: Fitting, change: Floats) -> tuple[float, float]:
    own, lowest = call_divergence(fitting.loss.divergence, fitting.response, fitting.work, change)
    ridge = change[len(fitting.response.y) :]
    fitting.progress.work += 20.0 * len(change)
    return own + dot(ridge, ridge), lowest


@inlined
def _describe(fitting: Fitting, j: int) -> None:
    row, dual, mass = fitting.directions.rows[fitting.listed[j]], fitting.work[DUAL], fitting.work[MASS]
    pull, square, top = spread(0.0), spread(0.0), spread(0.0)
    for start in range(0, len(row), WIDTH):
        entry, weight = load(row, start), load(mass, start)
        pull += entry * load(dual, start)
        square += entry * entry * weight
        top = higher(top, if_above(weight, 0.0, magnitude(entry), 0.0))
    fitting.vectors[PULL, j], fitting.vectors[SIZE, j], fitting.vectors[PEAK, j] = (
        total(pull),
        np.sqrt(total(square)),
        peak(top),
    )


@inlined
def _hessian_rows(fitting: Fitting, upper: int, lower: int) -> None:
    """Two rows at once, from `curved`, and two columns at a time: the innermost loop."""
    rows, listed, hessian = fitting.directions.rows, fitting.listed, fitting.hessian
    for left in range(0, lower + 1, 2):
        right = min(left + 1, lower)
        one, other = rows[listed[left]], rows[listed[right]]
        a, b, c, d = spread(0.0), spread(0.0), spread(0.0), spread(0.0)
        for start in range(0, len(one), WIDTH):
            x, y = load(one, start), load(other, start)
            top, bottom = load(fitting.curved[0], start), load(fitting.curved[1], start)
            a, b, c, d = a + top * x, b + top * y, c + bottom * x, d + bottom * y
        hessian[lower, left], hessian[lower, right] = total(c), total(d)
        hessian[upper, left], hessian[upper, right] = total(a), total(b)
    fitting.progress.work += (2.0 * lower + 16) * rows.shape[1]


@inner
def solve(fitting: Fitting, vector: Floats, result: Floats) -> float:
    """Apply the inverse Hessian of the first directions. Returns the vector times the result."""
    square = 0.0
    for j in range(len(vector)):
        result[j] = 0.0
    for j in range(len(vector)):
        part = dot(fitting.root[j][: j + 1], vector[: j + 1])
        add_multiple(result[: j + 1], part, fitting.root[j][: j + 1])
        square += part * part
    return square


@merged
def _is_dependent(fitting: Fitting, j: int) -> bool:
    """Do the shares leave only rounding of direction j, in the cells that count? They are refined if need be."""
    vectors, listed, rest = fitting.vectors, fitting.listed, fitting.cells[TRIAL]
    shares, blur, rows = vectors[SHARES][:j], fitting.directions.blur, fitting.directions.rows
    for slight in SLIGHT:
        own = allowed = 16 * EPS * vectors[PEAK, j] + blur[listed[j]]
        for t in range(j):
            shares[t] = shares[t] if abs(shares[t]) * vectors[SIZE, t] > slight * vectors[SIZE, j] else 0.0
            allowed += abs(shares[t]) * (16 * EPS * vectors[PEAK, t] + blur[listed[t]])
        allowed, largest = min(allowed, MOST_AMPLIFIED * own), 0.0
        assign(rest, -1.0, rows[listed[j]])
        combine(fitting, shares, rest)
        for _ in range(2):
            largest = max(largest, -divergence(fitting, rest)[1])
            assign(rest, -1.0, rest)
        ridge = rest[len(fitting.response.y) :]
        if largest <= allowed and dot(ridge, ridge) <= allowed**2:
            return True
        curve(fitting, rest, fitting.cells[SPARE])
        for t in range(j):
            vectors[LINKS, t] = dot(rows[listed[t]], fitting.cells[SPARE])
        solve(fitting, vectors[LINKS][:j], vectors[MOVE])
        add_multiple(shares, -1.0, vectors[MOVE][:j])
    return False


@merged
def _factor_row(fitting: Fitting, j: int) -> None:
    vectors, root, shares = fitting.vectors, fitting.root[j], fitting.vectors[SHARES]
    pivot, sizes = fitting.hessian[j, j] - solve(fitting, fitting.hessian[j][:j], shares), vectors[SIZE, j]
    for t in range(j):
        sizes += abs(shares[t]) * vectors[SIZE, t]
    clear = pivot > CLEAR * sizes * sizes + 1e-280
    root[j] = 1 / np.sqrt(pivot) if clear else 0.0
    assign(root[:j], -root[j], shares)
    vectors[STATUS, j], vectors[TANGLED, j] = INDEPENDENT, 0.0
    if not clear:
        dependent = vectors[PEAK, j] == 0 or _is_dependent(fitting, j)
        vectors[STATUS, j], vectors[TANGLED, j] = DEPENDENT if dependent else FAINT, 1.0
        for t in range(j):
            vectors[TANGLED, t] += shares[t] != 0


@inner
def measure(fitting: Fitting, first: int) -> None:
    """Set up the system for the listed directions from `first` on. That of those before must be in place."""
    rows, count = fitting.directions.rows, fitting.progress.count
    for j in range(first, count, 2):
        for offset in range(min(2, count - j)):
            _describe(fitting, j + offset)
            curve(fitting, rows[fitting.listed[j + offset]], fitting.curved[offset])
        _hessian_rows(fitting, index(j), index(min(j + 1, count - 1)))
    for j in range(first, count):
        _factor_row(fitting, index(j))
    fitting.progress.work += 2.0 * (count - first) * count * (count + 50)
