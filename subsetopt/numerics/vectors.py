"""Operations on whole vectors, for kernels. The first argument sets the length."""

import numpy as np

from subsetopt.numerics.arrays import Floats
from subsetopt.numerics.compiled import same_as
from subsetopt.numerics.lanes import WIDTH, load, store


@same_as(lambda left, right: left.dot(right[: len(left)]))
def dot(left: Floats, right: Floats) -> float:
    result = 0.0
    for i in range(len(left)):
        result += left[i] * right[i]
    return result


@same_as(lambda target, factor, source: np.add(target, factor * source[: len(target)], out=target))
def add_multiple(target: Floats, factor: float, source: Floats) -> None:
    """Add a multiple of the source to the target. Both are contiguous, and they do not overlap.

    The compiler's own vectoriser gives up where a caller loops over the rows of the matrix that holds the source.
    """
    whole = len(target) - len(target) % WIDTH
    for start in range(0, whole, WIDTH):
        store(target, start, load(target, start) + factor * load(source, start))
    for i in range(np.uintp(whole), np.uintp(len(target))):
        target[i] += factor * source[i]


@same_as(lambda target, factor, source: np.multiply(factor, source[: len(target)], out=target))
def assign(target: Floats, factor: float, source: Floats) -> None:
    for i in range(len(target)):
        target[i] = factor * source[i]


@same_as(lambda left, right: np.abs(left).dot(right[: len(left)]))
def dot_of_sizes(left: Floats, right: Floats) -> float:
    """Return |left|' right."""
    result = 0.0
    for i in range(len(left)):
        result += abs(left[i]) * right[i]
    return result


@same_as(lambda values: np.abs(values).sum())
def sum_of_sizes(values: Floats) -> float:
    result = 0.0
    for value in values:
        result += abs(value)
    return result
