"""Copies of a column, beside a third that is nearly the same."""

import numpy as np
import pytest
from oracle import exact_objectives

from subsetopt import BestSubset


@pytest.mark.filterwarnings("ignore::subsetopt.GapWarning")
@pytest.mark.parametrize("solver", ["native", "sos1"])
@pytest.mark.parametrize("seed", range(6))
def test_differences_near_rounding_never_give_a_false_bound(seed, solver):
    random = np.random.default_rng(seed)
    X, (hidden, slight) = random.standard_normal((20, 5)), random.standard_normal((2, 20))
    X[:, 1] = X[:, 0] + (5e-11 if solver == "native" else 1.5e-13) * hidden
    X[:, 2] = X[:, 1] + 1.5e-14 * slight if solver == "native" else X[:, 2]
    y = hidden + 0.3 * slight + 0.1 * random.standard_normal(20)
    proof = BestSubset(2, solver=solver, start="none").fit(X, y).certificate_
    values = exact_objectives(X, y, 2)
    del values[1, 2]  # these two are the same to rounding
    assert proof.lower_bound <= min(values.values()) * (1 + 1e-7)
