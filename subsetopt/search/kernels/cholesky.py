"""Including and dropping columns. Both are one step of a Cholesky factorisation.

Including column j eliminates it from the Gram matrix; dropping it eliminates it from the inverse.
A Cholesky factor computed in floating point is the exact factor of a matrix within a known distance.
The Gram matrix has more than that distance taken off its diagonal, and the inverse has it added, so
on both sides every computed value errs downwards, however ill-conditioned the columns are.
"""

import numpy as np

from subsetopt.numerics.arrays import Floats, Ints
from subsetopt.numerics.compiled import inlined, kernel
from subsetopt.numerics.lanes import WIDTH, higher, if_above, load, not_above, peak, spread, store, strides
from subsetopt.numerics.vectors import add_multiple, dot
from subsetopt.search.kernels.state import BLOCK_OF, WIDTH_OF

UNRESOLVED = 1e300  # the gain of a column whose pivot is lost in rounding


@kernel
def eliminate(
    source: Floats, rows: Floats, weights: Floats, count: int, j: int, vector: Floats, diagonal: Floats
) -> float:
    """Write row `count` of the Cholesky factor, with pivot j; return the step, whose square moves the quadratic form.

    `source` is the matrix's row j, and `weights` holds the earlier rows' entries j, times their signs.
    """
    scale = 1.0 / np.sqrt(diagonal[j])
    step = vector[j] * scale
    new = rows[count]
    for start in strides(0, len(new)):
        even = load(source, start)
        odd = spread(0.0)
        for t in range(0, count - 1, 2):
            even -= weights[t] * load(rows[t], start)
            odd -= weights[t + 1] * load(rows[t + 1], start)
        if count & 1:
            odd -= weights[count - 1] * load(rows[count - 1], start)
        entry = (even + odd) * scale
        store(new, start, entry)
        store(vector, start, load(vector, start) - step * entry)
        store(diagonal, start, load(diagonal, start) - entry * entry)
    return step


@kernel
def update_blocks(blocks: Floats, shape: Ints, state: Floats, row: Floats, sign: float) -> int:
    """Take a new row's part out of the blocks of the free features. Returns the number of entries."""
    entries = 0
    for j in range(len(state)):
        width = shape[WIDTH_OF, j]
        if width > 1 and state[j] > 0:
            offset = shape[BLOCK_OF, j]
            for i in range(1, width):
                add_multiple(blocks[offset : offset + i], -sign * row[j + i], row[j : j + i])
                offset += i
            entries += offset - shape[BLOCK_OF, j] + 8 * width
    return entries


@inlined
def column_gains(state: Floats, vector: Floats, diagonal: Floats, gains: Floats) -> float:
    """The squared step that eliminating each free column would take, -1 for the others, and the largest."""
    top = spread(-1.0)
    for start in strides(0, len(gains)):
        value, pivot = load(vector, start), load(diagonal, start)
        gain = if_above(pivot, 0.0, value * value / pivot, UNRESOLVED)
        gain = if_above(load(state, start), 0.0, gain, -1.0)
        store(gains, start, gain)
        top = higher(top, gain)
    return peak(top)


@kernel
def block_gain(vector: Floats, diagonal: Floats, below: Floats, usable: Floats, work: Floats) -> tuple[float, int]:
    """Return the gain from eliminating all columns of one feature, by a Cholesky factorisation of their block.

    Only columns whose `usable` entry is positive take part. Also returns how many of them have a positive pivot.
    """
    gain = 0.0
    offset = 0
    rank = 0
    steps = work[len(vector)]
    for i in range(len(vector)):
        row = work[i]
        pivot = 0.0
        if usable[i] > 0:
            for j in range(i):
                row[j] = (below[offset + j] - dot(row[:j], work[j][:j])) * work[j, j]
            pivot = diagonal[i] - dot(row[:i], row[:i])
        if pivot > 0:
            row[i] = 1.0 / np.sqrt(pivot)
            steps[i] = (vector[i] - dot(row[:i], steps[:i])) * row[i]
            gain += steps[i] ** 2
            rank += 1
        else:
            for j in range(i + 1):
                row[j] = 0.0
            steps[i] = 0.0
        offset += i
    return gain, rank


@inlined
def largest_of(values: Floats) -> float:
    top = spread(-1.0)
    for start in strides(0, len(values)):
        top = higher(top, load(values, start))
    return peak(top)


@inlined
def position_of(values: Floats, top: float) -> int:
    """The first position whose value reaches `top`."""
    for start in range(0, len(values), WIDTH):
        if not_above(top, load(values, start)):
            for j in range(start, start + WIDTH):
                if not top > values[j]:
                    return j
    return 0
