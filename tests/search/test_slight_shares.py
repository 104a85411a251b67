"""A difference that a few columns show and all of them together lose in rounding, against rational arithmetic."""

import numpy as np
import pytest
from oracle import exact_objectives

import subsetopt as so
from subsetopt.data.design import prepare

pytestmark = pytest.mark.filterwarnings("ignore::subsetopt.GapWarning")


def table(seed, n, size, outside):
    """x4 is x2 and a little more, of which the other columns explain all but the part `outside`."""
    random = np.random.default_rng(seed)
    X = random.standard_normal((n, 5))
    hidden = X[:, 1] + 0.3 * X[:, 3] + outside * random.standard_normal(n)
    X[:, 4] = X[:, 2] + size * hidden
    return X, 3 * hidden + X[:, 0] + 0.1 * random.standard_normal(n)


@pytest.mark.parametrize(("size", "faint"), [(0.0, False), (2e-13, True), (1e-3, False)])
def test_a_dependency_through_slight_shares_covers_no_subset(size, faint):
    problem = prepare(*table(0, 30, size, 0.1 * faint))[1]
    assert problem.rank_analysis.ambiguous.tolist() == [faint]
    assert problem.covers_subsets(problem.refit((0, 1, 2, 3, 4))) is not faint


@pytest.mark.parametrize("solver", ["native", "cutting_plane"])
@pytest.mark.parametrize("seed", range(4))
def test_no_bound_is_above_the_subset_that_shows_it(seed, solver):
    X, y = table(seed, 30, 2e-13, 0.1)
    X = np.c_[X, np.random.default_rng(99 + seed).standard_normal(30)]
    certificate = so.BestSubset(4, solver=solver).fit(X, y).certificate_
    assert certificate.lower_bound <= exact_objectives(X, y, 4)[0, 2, 4, 5] * (1 + 1e-9)


def test_nor_where_the_rank_of_all_columns_turns_on_their_order():
    for seed in range(150):
        X, y = table(seed, 6, 3e-12, 0.02)
        certificate = so.BestSubset(5, include=[0]).fit(X, y).certificate_
        values = exact_objectives(X, y, 4)
        assert certificate.lower_bound <= min(values[0, 2, 3, 4], values[0, 1, 2, 4]) * (1 + 1e-9)
