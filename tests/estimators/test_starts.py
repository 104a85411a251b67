"""Coefficients and functions as warm starts."""

import numpy as np
import pandas as pd
import pytest
from oracle import objective, simulate

import subsetopt as so

X, Y = simulate(50, 6, 3, 0.5, 2)
X = pd.DataFrame(X / X.std(axis=0) * [1, 1, 1, 1, 100, 1], columns=list("abcdef"))
VECTOR = [0.0, 0.0, 0.0, -2.0, 0.5, 0.0]


@pytest.mark.parametrize(
    "start",
    [VECTOR, np.array(VECTOR), pd.Series({"e": 0.5, "d": -2.0}), lambda X, y, k: VECTOR, lambda X, y, k: [4, 3][:k]],
)
def test_the_start_is_the_refit_of_its_features(start):
    proof = so.BestSubset(2, start=start).fit(X, Y).certificate_
    assert proof.proved and proof.start.objective == pytest.approx(objective(X.to_numpy(), Y, [3, 4]))


def test_a_function_gets_the_design_matrix_and_the_largest_size():
    table = X.assign(a=pd.cut(X["a"], 3, labels=list("xyz")))
    seen = []

    def last_column(X, y, k):
        seen.append((X.shape, k))
        return [X.shape[1] - 1]

    first = so.BestSubset(3, start=last_column).path(table, Y)[1].certificate_.start
    assert seen == [((50, 7), 3)] and first.name == "last_column"
    assert so.BestSubset(1, start=last_column).fit(table, Y).certificate_.start.objective == pytest.approx(
        objective(X.to_numpy(), Y, [5])
    )


@pytest.mark.parametrize(
    ("start", "words"),
    [
        ([0.5, 1.5], "2 coefficients, but X has 6 columns"),
        ([np.nan] * 6, "not finite"),
        (pd.Series({"z": 1.0}), "'z', which is no column"),
        (lambda X, y, k: None, "returned None"),
    ],
)
def test_a_bad_start_is_named(start, words):
    with pytest.raises(so.InputError, match=words):
        so.BestSubset(2, start=start).fit(X, Y)
