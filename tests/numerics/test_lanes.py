"""Each vector operation against NumPy, compiled and in Python."""

import numpy as np
import pytest

from subsetopt.numerics.compiled import kernel
from subsetopt.numerics.jit.kernel import Policy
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
    strides,
    total,
)

A, B = np.random.default_rng(0).standard_normal((2, 3 * WIDTH))


def elementwise(a, b, start, result):
    x, y = load(a, start), load(b, start)
    store(result[0], 1, (x + y) * 3.0 - x / y)
    store(result[1], 1, 2.0 / x - spread(0.5) * y)
    store(result[2], 1, if_above(x, y, x, -7.0))
    store(result[3], 1, higher(x, 0.0) + lower(x, y))
    store(result[4], 1, magnitude(x))


def reductions(a, b, start):
    return total(load(a, start)), peak(load(a, start)), not_above(load(a, start), load(b, start))


def sum_of_strides(a, first, last):
    lanes = spread(0.0)
    for start in strides(first, last):
        lanes += load(a, start)
    return total(lanes)


@pytest.fixture(params=["always", "never"])
def run(request, monkeypatch):
    monkeypatch.setattr(Policy, "mode", request.param)
    return kernel


@pytest.mark.parametrize(("first", "last", "end"), [(0, 0, 0), (0, 1, 8), (3, 11, 11), (3, 12, 19), (5, 4, 0)])
def test_strides_cover_whole_groups_of_lanes(run, first, last, end):
    assert run(sum_of_strides)(A, first, last) == pytest.approx(A[first:end].sum())


@pytest.mark.parametrize("start", [0, 3, 2 * WIDTH])
def test_operations_act_on_eight_entries_wherever_they_start(run, start):
    x, y, result = A[start : start + WIDTH], B[start : start + WIDTH], np.full((5, WIDTH + 2), 9.0)
    run(elementwise)(A, B, start, result)
    expected = [(x + y) * 3 - x / y, 2 / x - y / 2, np.where(x > y, x, -7), np.maximum(x, 0) + np.minimum(x, y), abs(x)]
    assert result[:, 1:-1] == pytest.approx(np.array(expected), rel=1e-14) and (result[:, [0, -1]] == 9).all()
    assert run(reductions)(A, B, start) == (pytest.approx(x.sum()), x.max(), (x <= y).any())


def test_a_comparison_with_nan_never_counts_as_above(run):
    a = np.ones(WIDTH)
    assert not run(reductions)(a, np.zeros(WIDTH), 0)[2]
    a[2] = np.nan
    assert run(reductions)(a, np.zeros(WIDTH), 0)[2]


def test_padding():
    assert [padded(length) for length in (0, 1, WIDTH, WIDTH + 1)] == [WIDTH, WIDTH, WIDTH, 2 * WIDTH]
