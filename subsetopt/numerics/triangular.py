"""Products with a lower triangle in the top left corner of an array, for kernels. The vector sets the corner's size."""

import numpy as np
from scipy.linalg import blas

from subsetopt.numerics.arrays import Floats
from subsetopt.numerics.compiled import same_as
from subsetopt.numerics.vectors import add_multiple, dot


def _by_matmul(lower: Floats, vector: Floats, result: Floats) -> float:
    corner = lower[: len(vector), : len(vector)]
    parts = corner @ vector
    result[: len(vector)] = parts @ corner
    return parts.dot(parts)


@same_as(_by_matmul)
def multiply_gram(lower: Floats, vector: Floats, result: Floats) -> float:
    """Write L'L times the vector to the result, and return the product of the two. L has zeros above its diagonal."""
    square = 0.0
    for j in range(len(vector)):
        result[j] = 0.0
    for j in range(len(vector)):
        part = dot(lower[j][: j + 1], vector[: j + 1])
        add_multiple(result[: j + 1], part, lower[j][: j + 1])
        square += part * part
    return square


@same_as(lambda lower, result: np.hypot.reduce(lower[: len(result), : len(result)], out=result, initial=0.0))
def column_norms(lower: Floats, result: Floats) -> None:
    """Write the norms of the columns of L, which has zeros above its diagonal."""
    for j in range(len(result)):
        square = 0.0
        for t in range(j, len(result)):
            square += lower[t, j] ** 2
        result[j] = np.sqrt(square)


def _by_dsymv(target: Floats, lower: Floats, vector: Floats, result: Floats) -> None:
    if size := len(vector):
        result[:size] = target[:size] - blas.dsymv(1.0, lower[:size, :size].T, vector)


@same_as(_by_dsymv)
def symmetric_residual(target: Floats, lower: Floats, vector: Floats, result: Floats) -> None:
    """Write the target less A times the vector, given the lower triangle of the symmetric A."""
    for j in range(len(vector)):
        result[j] = target[j] - dot(lower[j][: j + 1], vector[: j + 1])
        add_multiple(result[:j], -vector[j], lower[j][:j])
