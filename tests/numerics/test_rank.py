"""The analysis of dependencies and the guard that reads it, against exact ranks and enumeration."""

from itertools import combinations

import numpy as np
import pytest
from flint import fmpz_mat

from subsetopt.core.rank_guard import RankGuard
from subsetopt.data.design import prepare


def rank(X, columns):
    """With the intercept."""
    return fmpz_mat(np.c_[np.ones(len(X), dtype=int), X[:, sorted(columns)]].tolist()).rank() - 1


def with_combinations(seed, count):
    random = np.random.default_rng(seed)
    X = random.integers(-9, 10, (30, 9))
    for column in random.choice(9, count, replace=False):
        parts = random.choice(9, random.integers(1, 4), replace=False)
        X[:, column] = X[:, parts] @ random.integers(1, 3, len(parts))
    return X


@pytest.mark.parametrize("seed", range(20))
def test_the_basis_the_null_space_and_the_collinear_columns_are_exact(seed):
    X = with_combinations(seed, 3)
    problem = prepare(X + 1e6 * (np.arange(9) == 4), np.arange(30.0))[1]
    analysis = problem.rank_analysis
    whole = rank(X, range(9))
    assert analysis.is_clear and len(analysis.basis) == rank(X, analysis.basis) == whole
    assert np.abs(analysis.nulls @ problem.X.take(np.arange(9))).max(initial=0) < 1e-9
    assert analysis.collinear.tolist() == [rank(X, set(range(9)) - {column}) == whole for column in range(9)]


@pytest.mark.parametrize("seed", range(20))
def test_the_guard_passes_no_table_with_an_independent_subset_at_risk(seed):
    X = with_combinations(seed, 2)
    problem = prepare(X * 1.0, np.arange(30.0))[1]
    guard = RankGuard(problem)
    subsets = [list(subset) for subset in combinations(range(9), 4) if rank(X, subset) == 4]
    verdicts = []
    for light in 10.0 ** -np.arange(1, 17):
        block = problem.X.take(np.arange(9)) * np.where(np.arange(30) < 3, 1.0, light)
        hidden = guard.hidden(light, lambda columns, block=block: (block[columns], problem.resolution[columns]))
        inverses = [np.linalg.inv(np.linalg.qr(block[subset].T, mode="r")) for subset in subsets]
        worst = max(np.linalg.norm(inverse, axis=1).sum() for inverse in inverses) * problem.resolution[:-1].min()
        assert len(hidden) or worst < 1
        verdicts.append(len(hidden) > 0)
    assert not verdicts[0] and verdicts[-1]
