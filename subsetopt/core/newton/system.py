"""The Newton system at the current point: the factor of its Hessian, a direction at a time."""

import numpy as np

from subsetopt.core.newton.products import combine, correlate, curve, differentiate, divergence, must_stop
from subsetopt.core.newton.state import (
    AMBIGUOUS,
    ANCHOR,
    COLLINEAR,
    DEPENDENT,
    INDEPENDENT,
    LINKS,
    MOVE,
    PEAK,
    SHARES,
    SIZE,
    SPARE,
    STATUS,
    TRIAL,
    Fitting,
)
from subsetopt.numerics.arrays import EPS
from subsetopt.numerics.compiled import index, inlined, kernel
from subsetopt.numerics.tolerances import CLEAR_PIVOT, HESSIAN_SHARES
from subsetopt.numerics.triangular import multiply_gram
from subsetopt.numerics.vectors import add_multiple, assign, dot, dot_of_sizes

MOST_AMPLIFIED = 1e3  # times a direction's own rounding is all that large shares can excuse


@inlined
def _is_dependent(fitting: Fitting, j: int) -> bool:
    """Test whether direction j is, to rounding, the combination SHARES of earlier ones, refining SHARES if need be.

    Only the cells that are not left out count.
    """
    vectors = fitting.vectors
    listed = fitting.listed
    rest = fitting.cells[TRIAL]
    shares = vectors[SHARES][:j]
    rounding_error = fitting.directions.rounding_error
    for slight in HESSIAN_SHARES:
        unamplified = allowed = 16 * EPS * vectors[PEAK, j] + rounding_error[listed[j]]
        for t in range(j):
            shares[t] = shares[t] if abs(shares[t]) * vectors[SIZE, t] > slight * vectors[SIZE, j] else 0.0
            allowed += abs(shares[t]) * (16 * EPS * vectors[PEAK, t] + rounding_error[listed[t]])
        allowed = min(allowed, MOST_AMPLIFIED * unamplified)
        largest = 0.0
        vectors[SHARES, j] = -1.0
        assign(rest, 0.0, fitting.cells[ANCHOR])
        combine(fitting, vectors[SHARES][: j + 1], rest)
        for _ in range(2):
            largest = max(largest, -divergence(fitting, rest)[1])
            assign(rest, -1.0, rest)
        ridge = rest[len(fitting.response.y) :]
        if largest <= allowed and dot(ridge, ridge) <= allowed**2:
            return True
        curve(fitting, rest, fitting.cells[SPARE])
        for t in range(j):
            vectors[LINKS, t] = correlate(fitting, index(t), fitting.cells[SPARE])
        multiply_gram(fitting.root, vectors[LINKS][:j], vectors[MOVE])
        add_multiple(shares, -1.0, vectors[MOVE][:j])
    return False


@inlined
def _factor_row(fitting: Fitting, j: int) -> None:
    vectors = fitting.vectors
    root = fitting.root[j]
    shares = fitting.vectors[SHARES]
    pivot = fitting.hessian[j, j] - multiply_gram(fitting.root, fitting.hessian[j][:j], shares)
    sizes = vectors[SIZE, j] + dot_of_sizes(shares[:j], vectors[SIZE])
    clear = pivot > CLEAR_PIVOT * sizes * sizes + 1e-280
    root[j] = 1 / np.sqrt(pivot) if clear else 0.0
    assign(root[:j], -root[j], shares)
    vectors[STATUS, j] = INDEPENDENT
    vectors[COLLINEAR, j] = 0.0
    if not clear:
        dependent = vectors[PEAK, j] == 0 or _is_dependent(fitting, j)
        vectors[STATUS, j] = DEPENDENT if dependent else AMBIGUOUS
        vectors[COLLINEAR, j] = 1.0
        for t in range(j):
            vectors[COLLINEAR, t] += shares[t] != 0


@kernel
def measure(fitting: Fitting, first: int) -> None:
    """Set up the system for the listed directions from `first` on. That of those before must be in place.

    It is left incomplete if the fit is stopped meanwhile.
    """
    count = fitting.progress.count
    differentiate(fitting, first)
    for j in range(first, count):
        if must_stop(fitting):
            return
        _factor_row(fitting, index(j))
    fitting.progress.work += 2.0 * (count - first) * count * (count + 50)
