"""Each vector operation against NumPy."""

import numpy as np
import pytest
from numba import njit

from subsetopt.numerics.lanes import (
    WIDTH,
    higher,
    if_above,
    load,
    lower,
    magnitude,
    not_above,
    padded,
    peak,
    spread,
    store,
    total,
)

A, B = np.random.default_rng(0).standard_normal((2, 3 * WIDTH))


@njit
def elementwise(a, b, start, result):
    x, y = load(a, start), load(b, start)
    store(result[0], 1, (x + y) * 3.0 - x / y)
    store(result[1], 1, 2.0 / x - spread(0.5) * y)
    store(result[2], 1, if_above(x, y, x, -7.0))
    store(result[3], 1, higher(x, 0.0) + lower(x, y))
    store(result[4], 1, magnitude(x))


@njit
def reductions(a, b, start):
    return total(load(a, start)), peak(load(a, start)), not_above(load(a, start), load(b, start))


@pytest.mark.parametrize("start", [0, 3, 2 * WIDTH])
def test_operations_act_on_eight_entries_wherever_they_start(start):
    x, y, result = A[start : start + WIDTH], B[start : start + WIDTH], np.full((5, WIDTH + 2), 9.0)
    elementwise(A, B, start, result)
    expected = [(x + y) * 3 - x / y, 2 / x - y / 2, np.where(x > y, x, -7), np.maximum(x, 0) + np.minimum(x, y), abs(x)]
    assert result[:, 1:-1] == pytest.approx(np.array(expected), rel=1e-14) and (result[:, [0, -1]] == 9).all()
    assert reductions(A, B, start) == (pytest.approx(x.sum()), x.max(), (x <= y) @ 2 ** np.arange(WIDTH))


def test_a_comparison_with_nan_never_counts_as_above():
    a = np.ones(WIDTH)
    a[2] = np.nan
    assert reductions(a, np.zeros(WIDTH), 0)[2] == 0b100


def test_padding():
    assert [padded(length) for length in (0, 1, WIDTH, WIDTH + 1)] == [WIDTH, WIDTH, WIDTH, 2 * WIDTH]
