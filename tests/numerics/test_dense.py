"""The kernels' own factorisations, against LAPACK."""

import numpy as np
import pytest

from subsetopt.numerics.compiled import kernel
from subsetopt.numerics.dense import SPARE, cholesky, invert


@kernel
def factorise(matrices, size):
    log_determinant = cholesky(matrices[0], size, size + 1)
    invert(matrices[0], size, matrices[1], matrices[2])
    return log_determinant


@pytest.mark.parametrize("size", [1, 2, 4, 7, 8, 9, 30])
def test_the_factor_and_the_inverse_whatever_lies_beyond_them(size):
    block = np.random.default_rng(size).standard_normal((size + 1, 50))
    gram = block @ block.T
    matrices = np.full((3, size + SPARE, size + SPARE), np.nan)
    matrices[0, :size, : size + 1] = np.where(np.tri(size, size + 1, -1), np.nan, gram[:size])
    assert factorise(matrices, size) == pytest.approx(np.linalg.slogdet(gram[:size, :size])[1])
    assert np.triu(matrices[0, :size, : size + 1]) == pytest.approx(np.linalg.cholesky(gram).T[:size])
    assert matrices[2, :size, :size] == pytest.approx(np.linalg.inv(gram[:size, :size]))


def test_an_indefinite_matrix_fails():
    matrices = np.zeros((3, 2 + SPARE, 2 + SPARE))
    matrices[0, :2, :2] = [[1.0, 1.0 + 1e-9], [0.0, 1.0]]
    assert factorise(matrices, 2) == -np.inf
