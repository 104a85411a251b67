"""Cholesky factors and inverses of small dense matrices, for kernels.

On a few dozen columns these are several times quicker than LAPACK's. A matrix is the top left corner of a larger
array, which needs `SPARE` more rows and columns. What lies beyond the corner is overwritten, and is never used.
"""

import numpy as np
from scipy.linalg import lapack

from subsetopt.numerics.arrays import Floats
from subsetopt.numerics.compiled import index, kernel, same_as
from subsetopt.numerics.lanes import WIDTH, load, spread, store

PANEL = 4  # rows that are updated together
SPARE = 2 * WIDTH


def _by_matmul(
    target: Floats, row: int, start: int, stop: int, left: Floats, right: Floats, first: int, last: int, offset: int
) -> None:
    panel = left[first:last, offset + row : offset + row + PANEL]
    target[row : row + PANEL, start:stop] -= panel.T @ right[first:last, offset + start : offset + stop]


@same_as(_by_matmul)
def subtract_products(
    target: Floats, row: int, start: int, stop: int, left: Floats, right: Floats, first: int, last: int, offset: int
) -> None:
    """Take left' right, summed over their rows from `first` to `last`, off one panel of the target's rows.

    Columns from `start` to `stop` are updated. The target's column 0 is column `offset` of the other two.
    """
    for column in range(start, stop, WIDTH):
        sum0 = load(target[row], column)
        sum1 = load(target[row + 1], column)
        sum2 = load(target[row + 2], column)
        sum3 = load(target[row + 3], column)
        place = np.uintp(offset + row)
        for k in range(np.uintp(first), np.uintp(last)):
            entries = load(right[k], offset + column)
            sum0 -= left[k, place] * entries
            sum1 -= left[k, place + np.uintp(1)] * entries
            sum2 -= left[k, place + np.uintp(2)] * entries
            sum3 -= left[k, place + np.uintp(3)] * entries
        store(target[row], column, sum0)
        store(target[row + 1], column, sum1)
        store(target[row + 2], column, sum2)
        store(target[row + 3], column, sum3)


@kernel
def _finish_row(target: Floats, factor: Floats, panel: int, row: int, start: int, stop: int, scale: float) -> None:
    """Eliminate the panel's earlier rows from this one, and scale it."""
    for column in range(start, stop, WIDTH):
        entries = load(target[row], column)
        for k in range(panel, row):
            entries -= factor[k, row] * load(target[k], column)
        store(target[row], column, entries * scale)


def _by_dpotrf(matrix: Floats, size: int, columns: int) -> float:
    if size == 0:
        return np.float64(0.0)
    factor, failed = lapack.dpotrf(matrix[:size, :size])
    if failed or not (factor.diagonal() > 0).all():
        return np.float64(-np.inf)
    matrix[:size, :size] = factor
    matrix[:size, size:columns] = lapack.dtrtrs(factor, matrix[:size, size:columns], trans=1)[0]
    return 2 * np.log(factor.diagonal()).sum()


@same_as(_by_dpotrf)
def cholesky(matrix: Floats, size: int, columns: int) -> float:
    """Overwrite the upper triangle with U, where U'U is the matrix. Returns its log determinant, or -inf on failure.

    Further columns, up to `columns`, are right-hand sides. They are multiplied by the inverse of U'.
    """
    log_determinant = 0.0
    for panel in range(0, size, PANEL):
        subtract_products(matrix, panel, panel, columns, matrix, matrix, index(0), panel, index(0))
        product = 1.0
        for row in range(panel, min(panel + PANEL, size)):
            pivot = matrix[row, row]
            for k in range(panel, row):
                pivot -= matrix[k, row] ** 2
            if not pivot > 0:
                return -np.inf
            product *= pivot
            root = np.sqrt(pivot)
            _finish_row(matrix, matrix, panel, row, panel, columns, 1 / root)
            matrix[row, row] = root
        log_determinant += np.log(product)
    return log_determinant


def _by_dtrtri(factor: Floats, size: int, root: Floats, inverse: Floats) -> None:
    root[:size, : size + WIDTH] = inverse[:size, : size + WIDTH] = 0.0
    if size:
        root[:size, :size] = lapack.dtrtri(np.triu(factor[:size, :size]))[0].T
        inverse[:size, :size] = root[:size, :size].T @ root[:size, :size]


@same_as(_by_dtrtri)
def invert(factor: Floats, size: int, root: Floats, inverse: Floats) -> None:
    """From a Cholesky factor U, compute `root`, the inverse of U', and the whole matrix's inverse, root' root."""
    for panel in range(0, size, PANEL):
        for row in range(panel, panel + PANEL):
            for column in range(0, size + WIDTH, WIDTH):
                store(root[row], column, spread(0.0))
                store(inverse[row], column, spread(0.0))
            root[row, row] = 1.0
        for column in range(0, panel, WIDTH):
            subtract_products(root, panel, column, column + 1, factor, root, column, panel, index(0))
        for row in range(panel, min(panel + PANEL, size)):
            _finish_row(root, factor, panel, row, index(0), row + 1, 1 / factor[row, row])
    for panel in range(0, size, PANEL):
        subtract_products(inverse, panel, index(0), panel + PANEL, root, root, panel, size, index(0))
    for row in range(np.uintp(size)):
        for column in range(row + np.uintp(1)):
            inverse[row, column] = inverse[column, row] = -inverse[row, column]
