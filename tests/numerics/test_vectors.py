import numpy as np
import pytest

from subsetopt.numerics.columns import Columns
from subsetopt.numerics.compiled import always_compiled
from subsetopt.numerics.vectors import add_multiple


@always_compiled
def add_twice(target, source):
    add_multiple(target, 2.0, source)


@pytest.mark.parametrize("length", [0, 1, 7, 8, 9, 16, 21])
def test_a_multiple_is_added_up_to_the_end_of_the_target_and_no_further(length):
    whole = np.zeros(32)
    add_twice(whole[:length], np.arange(1.0, 33.0))
    assert whole.tolist() == [2.0 * (i + 1) if i < length else 0.0 for i in range(32)]


@pytest.mark.parametrize("order", ["C", "F"])
def test_many_columns_are_combined_in_either_layout(order):
    data = np.asarray(np.random.default_rng(0).normal(size=(5, 30_001)), order=order)
    columns, coefficients = np.array([4, 0, 2]), np.array([1.5, -2.0, 0.25])
    np.testing.assert_allclose(Columns(data).combine(columns, coefficients), coefficients @ data[columns], atol=1e-14)
