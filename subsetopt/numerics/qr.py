"""Least squares by Householder reflections: the arbiter of every subset's value."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from subsetopt.numerics.arrays import Bools, Floats, Ints
from subsetopt.numerics.compiled import kernel
from subsetopt.numerics.tolerances import ARITHMETIC, EXACT_LENGTH, NEVER_ROUNDING
from subsetopt.numerics.vectors import add_multiple, assign, dot

CACHED = 1 << 17  # numbers in a block that can be gone through again and again at full speed


def triangle(block: Floats) -> Floats:
    """R' of the QR factorisation of the columns held in the rows of `block`, which is overwritten."""
    size = min(block.shape)
    if size <= 64 and block.size <= CACHED:  # column by column is then the quicker
        factored = lapack.dgeqrf(block.T, overwrite_a=True)[0]
    else:
        factored = lapack.dgeqrt(min(size, 16 if size < 200 else 48), block.T, overwrite_a=True)[0]
    return np.tril(factored.T[:, :size])


def updated(factor: Floats, block: Floats) -> Floats:
    """Return the `triangle` of two blocks side by side. It is quicker if the first is one, and both are overwritten."""
    size = len(factor)
    if factor.shape[1] != size or np.triu(factor, 1).any():
        return triangle(np.hstack([factor, block]))
    return np.asarray(lapack.dtpqrt(0, min(size, 32), factor.T, block.T, overwrite_a=True, overwrite_b=True)[0].T)


@kernel
def _explain(work: Floats, column: Floats, count: int, thresholds: Floats, weights: Floats) -> float:
    """Regress a reflected column on the first `count`; return the rounding that the fit carries over."""
    rank = 0
    for i in range(count):
        rank += thresholds[i] > 0
    carried = 0.0
    for i in range(count - 1, -1, -1):
        weights[i] = 0.0
        if thresholds[i] > 0:
            rank -= 1
            rest = column[rank]
            for later in range(i + 1, count):
                rest -= work[later, rank] * weights[later]
            weights[i] = rest / work[i, rank]
            carried += abs(weights[i]) * thresholds[i]
    return carried


@kernel
def least_squares(
    data: Floats, ridge: Floats, resolution: Floats, chosen: Ints, work: Floats, notes: Floats
) -> tuple[float, float, int]:
    """Regress the last of the `chosen` rows of `data` on the others; return the minimum, its error and the rank.

    The result is exact for columns that are moved by a share of their resolution. That moves the residual by as much
    times the coefficients, which gives the error.

    A column whose residual on the earlier ones is within their resolution is dependent, and is left
    out. By the same rule the minimum of an exact fit is 0. Afterwards `notes[0]` holds the
    coefficients, `notes[1]` is 0 at dependent columns, and `notes[2]` expresses the last dependent
    column in the earlier ones. `work` needs a row per chosen column and as many spare entries in each.
    """
    count = len(chosen) - 1
    rows = data.shape[1]
    thresholds = notes[1]
    for i in range(count + 1):
        assign(work[i][:rows], 1.0, data[chosen[i]])
        for row in range(rows, rows + count + 1):
            work[i, row] = 0.0
    rank = 0
    end = rows
    for i in range(count):
        if ridge[chosen[i]] > 0:
            work[i, end] = np.sqrt(ridge[chosen[i]])
            end += 1
        last = end  # trailing zeros need no work, which makes a triangular factor quick to go through
        while last > rank + 1 and work[i, last - 1] == 0:
            last -= 1
        mirror = work[i][rank:last]
        length = np.sqrt(dot(mirror, mirror))
        thresholds[i] = resolution[chosen[i]]
        if length < NEVER_ROUNDING and length <= thresholds[i] + _explain(work, work[i], i, thresholds, notes[0]):
            thresholds[i] = 0.0
            for earlier in range(i):
                notes[2, earlier] = notes[0, earlier]
            continue
        diagonal = -length if mirror[0] > 0 else length
        mirror[0] -= diagonal
        scale = 1.0 / (diagonal * mirror[0])
        for later in range(i + 1, count + 1):
            other = work[later][rank:last]
            add_multiple(other, scale * dot(mirror, other), mirror)
        mirror[0] = diagonal
        rank += 1
    residual = work[count][rank:end]
    value = dot(residual, residual)
    rounding = resolution[chosen[count]] + _explain(work, work[count], count, thresholds, notes[0])
    if value <= min(rounding, EXACT_LENGTH) ** 2:
        return 0.0, 0.0, rank
    moved = ARITHMETIC * rounding
    return value, moved * (2 * np.sqrt(value) + moved), rank


class BlockFit(NamedTuple):
    coefficients: Floats
    independent: Bools
    value: float
    error: float


def solve_block(block: Floats, ridges: Floats, resolution: Floats) -> BlockFit:
    """Regress the last row of `block`, which may be overwritten, on the others."""
    size = len(block)
    if block.size * size > 1e7:  # LAPACK's blocked factorisation is then the faster
        if ridges.any():
            block = np.hstack([block, np.diag(np.sqrt(ridges))])
            ridges = np.zeros(size)
        block = triangle(block)
    work = np.empty((size, block.shape[1] + size))
    notes = np.empty((3, size))
    value, error, _ = least_squares(block, ridges, resolution, np.arange(size), work, notes)
    return BlockFit(notes[0, :-1], notes[1, :-1] > 0, value, error)
