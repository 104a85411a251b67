"""Copies of a column, beside a third that is nearly the same."""

import numpy as np
import pytest
from oracle import exact_objectives, objective, subsets

from subsetopt import BestSubset
from subsetopt.constraints import AtMost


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


@pytest.mark.parametrize("seed", [5, 20, 71, 323])
def test_under_constraints_a_node_that_ends_in_a_known_copy_is_still_searched(seed):
    """Its whole model is passed over as redundant, and so says nothing of its parts."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(20, 7))
    X[:, 6], X[:, 4] = X[:, 5], X[:, 4 - seed % 2]
    y, k = X @ random.normal(size=7) + random.normal(size=20), int(random.integers(4, 8))
    rivals = random.choice(7, 3, replace=False).tolist()
    best = min(objective(X, y, subset) for subset in subsets(7, k) if len(set(subset) & set(rivals)) <= 1)
    proof = BestSubset(k, start="none", constraints=[AtMost(1, rivals)]).fit(X, y).certificate_
    assert proof.proved and proof.objective == pytest.approx(best)


@pytest.mark.parametrize("loss", ["squared", "poisson"])
@pytest.mark.parametrize("start", [[0, 1], [0, 3], [1, 3]])
def test_of_features_with_the_same_span_the_earliest_are_chosen(loss, start):
    random = np.random.default_rng(0)
    X = random.integers(0, 9, (80, 4)).astype(float)
    X[:, 3] = X[:, 0] + X[:, 1]
    y = random.poisson(np.exp(1 + 0.3 * X[:, 0] - 0.2 * X[:, 1]))
    assert BestSubset(2, loss=loss, start=start).fit(X, y).selected_ == ["x0", "x1"]
