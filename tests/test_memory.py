"""A call frees its copies of the data when it returns, without waiting for the garbage collector."""

import gc

import numpy as np
import pandas as pd
import pytest

import subsetopt as so
from subsetopt.checker.columns import Columns
from subsetopt.core.problem import Problem
from subsetopt.data.encoding import Encoded

random = np.random.default_rng(0)
X = pd.DataFrame(random.integers(0, 3, (120, 5))).add_prefix("x")
y = X.x1 + random.normal(size=120)


def prove_and_verify(folder):
    so.BestSubset(2, proof=folder / "proof").fit(X, y)
    so.verify(folder / "proof", X, y)


CALLS = {
    "one size": lambda _: so.BestSubset(2).fit(X, y),
    "threads": lambda _: so.BestSubset(2, n_jobs=2).fit(X, y),
    "folds": lambda _: so.Tuned(so.BestSubset(), cv=2).fit(X, y),
    "rivals": lambda _: so.Tuned(so.BestSubset(), by="bic", within=4).fit(X, y),
    "classes": lambda _: so.BestSubsetClassifier(2).fit(X, np.digitize(y, [0.5, 1.5])),
    "clusters": lambda _: so.Tuned(so.BestSubset(), by="bic").fit(X, y, clusters=np.arange(120) % 10),
    "lasso": lambda _: so.Lasso(0.1).fit(X, y),
    "proof": prove_and_verify,
}


def holders_of_data():
    return sum(issubclass(type(thing), Problem | Encoded | Columns) for thing in gc.get_objects())


@pytest.mark.parametrize("name", CALLS)
def test_no_reference_cycle_holds_the_data(name, tmp_path):
    CALLS[name](tmp_path)  # the compiler's own cycles hold the frames of a first call
    gc.collect()
    gc.disable()
    try:
        before = holders_of_data()
        CALLS[name](tmp_path)
        assert holders_of_data() == before
    finally:
        gc.enable()
