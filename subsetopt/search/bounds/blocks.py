"""The pairs and triples of unit columns that may gain more than `room`, from blocks of their Gram matrix.

With G the Gram matrix of a set and C its correlations with the targets, the gain is trace(G^-1 C C'). So the set falls
short if room * det(G) - trace(adj(G) C C') is positive. That is a polynomial, which needs no division and whose error
is bounded at any rank. Each column has a `tolerance`, and a set is a *suspect* unless it clears the sum of those.
"""

import numpy as np

from subsetopt.numerics.arrays import Floats, Ints
from subsetopt.numerics.compiled import inlined, kernel
from subsetopt.numerics.qr import least_squares
from subsetopt.numerics.vectors import add_multiple, assign, dot

SENSITIVITY = 100.0  # times the errors of a set's columns and of y: bounds that of the polynomial
GAIN, TOLERANCE = 0, 1  # rows of `traits`


@inlined
def _pair_margin(room: float, first: float, second: float, product: float, link: float) -> float:
    return room * (1.0 - product * product) - first - second + 2.0 * product * link


@kernel
def suspect_pairs(
    products: Floats,
    ours: Floats,
    theirs: Floats,
    units: Floats,
    traits: Floats,
    corner: tuple[int, int],
    room: float,
    roughness: float,
    links: Floats,
    suspects: Ints,
) -> int:
    """List the suspects (i, j), i < j, of the block whose first pair is `corner`, and return their count.

    `products` is that block of G in single precision, whose error moves the polynomial by at most `roughness`. A pair
    that this does not clear is tried again in double precision. `ours` is C for the rows, and `theirs` C' for the
    columns. `links` is scratch.
    """
    count = 0
    top, left = corner
    width = products.shape[1]
    gains = traits[GAIN, left : left + width]
    tolerances = traits[TOLERANCE, left : left + width]
    for row in range(len(products)):
        i = top + row
        gain = traits[GAIN, i] + traits[TOLERANCE, i]
        assign(links[:width], ours[row, 0], theirs[0])
        for target in range(1, len(theirs)):
            add_multiple(links[:width], ours[row, target], theirs[target])
        unclear = 0
        for j in range(width):
            if (
                not _pair_margin(room, gain, gains[j] + tolerances[j], np.float64(products[row, j]), links[j])
                > roughness
            ):
                unclear += 1
        for j in range(max(i + 1 - left, 0), width if unclear else 0):
            other = gains[j] + tolerances[j]
            if _pair_margin(room, gain, other, np.float64(products[row, j]), links[j]) > roughness:
                continue
            if not _pair_margin(room, gain, other, dot(units[i], units[left + j]), links[j]) > 0:
                suspects[count, 0], suspects[count, 1] = i, left + j
                count += 1
    return count


@inlined
def _triple_margin(
    g: float, u: float, v: float, n_ii: float, n_jj: float, n_kk: float, n_ij: float, n_ik: float, n_jk: float
) -> float:
    """Return trace(adj(G) N), where g, u and v are G's entries ij, ik and jk, and N is room * G / 3 - C C'."""
    diagonal = n_ii * (1.0 - v * v) + n_jj * (1.0 - u * u) + n_kk * (1.0 - g * g)
    return diagonal + 2.0 * (n_ij * (u * v - g) + n_ik * (g * v - u) + n_jk * (g * u - v))


@kernel
def suspect_triples(
    strip: Floats, block: Floats, traits: Floats, first: int, top: int, left: int, room: float, suspects: Ints
) -> int:
    """List the suspects (i, j, k), i < j < k, and return their count.

    `strip` has the whole rows of G and of N for the i from `first` on. `block` has their entries for the j from `top`
    on and the k from `left` on.
    """
    count = 0
    right = left + block.shape[2]
    for row in range(strip.shape[1]):
        i = first + row
        n_ii = room / 3.0 - traits[GAIN, i]
        for j in range(max(top, i + 1), top + block.shape[1]):
            start = max(left, j + 1)
            g, n_ij = strip[0, row, j], strip[1, row, j]
            n_jj = room / 3.0 - traits[GAIN, j]
            u, n_ik = strip[0, row, start:right], strip[1, row, start:right]
            v, n_jk = block[0, j - top, start - left :], block[1, j - top, start - left :]
            gains, tolerances = traits[GAIN, start:right], traits[TOLERANCE, start:right]
            tolerance = traits[TOLERANCE, i] + traits[TOLERANCE, j]
            unclear = 0
            for k in range(len(u)):
                margin = _triple_margin(g, u[k], v[k], n_ii, n_jj, room / 3.0 - gains[k], n_ij, n_ik[k], n_jk[k])
                if not margin > tolerance + tolerances[k]:
                    unclear += 1
            for k in range(len(u) if unclear else 0):
                margin = _triple_margin(g, u[k], v[k], n_ii, n_jj, room / 3.0 - gains[k], n_ij, n_ik[k], n_jk[k])
                if not margin > tolerance + tolerances[k]:
                    suspects[count, 0], suspects[count, 1], suspects[count, 2] = i, j, start + k
                    count += 1
    return count


@kernel
def refit_each(
    data: Floats, traits: Floats, sets: Ints, chosen: Ints, outputs: int, work: Floats, notes: Floats, results: Floats
) -> None:
    """Fit each set of rows of `data` after the fixed ones that `chosen` starts with, and store its value and error.

    The last rows of `data` are the targets, and `traits` has the ridges and resolutions.
    """
    fixed = len(chosen) - 1 - sets.shape[1]
    for place in range(len(sets)):
        for pick in range(sets.shape[1]):
            chosen[fixed + pick] = sets[place, pick]
        results[0, place] = results[1, place] = 0.0
        for target in range(len(data) - outputs, len(data)):
            chosen[-1] = target
            value, error, _ = least_squares(data, traits[0], traits[1], chosen, work, notes)
            results[0, place] += value
            results[1, place] += error


def single_precision_error(rows: int) -> float:
    """Bound how far the product of two unit columns in single precision moves a pair's polynomial."""
    return 4 * (rows + 4) * float(np.finfo(np.float32).eps)
