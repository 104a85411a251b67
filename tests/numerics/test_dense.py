"""The kernels' own factorisations, against LAPACK."""

import numpy as np
import pytest

from subsetopt.numerics.compiled import kernel
from subsetopt.numerics.dense import SPARE, cholesky, invert
from subsetopt.numerics.jit.kernel import Policy


@pytest.fixture(params=["never", "always"])
def factorise(request, monkeypatch):
    """By LAPACK, which stands in until they are compiled, and by the kernels."""
    monkeypatch.setattr(Policy, "mode", request.param)

    @kernel
    def factorise(matrices, size):
        log_determinant = cholesky(matrices[0], size, size + 1)
        invert(matrices[0], size, matrices[1], matrices[2])
        return log_determinant

    return factorise


@pytest.mark.parametrize("size", [1, 2, 4, 7, 8, 9, 30])
def test_the_factor_and_the_inverse_whatever_lies_beyond_them(factorise, size):
    block = np.random.default_rng(size).standard_normal((size + 1, 50))
    gram = block @ block.T
    matrices = np.full((3, size + SPARE, size + SPARE), np.nan)
    matrices[0, :size, : size + 1] = np.where(np.tri(size, size + 1, -1), np.nan, gram[:size])
    assert factorise(matrices, size) == pytest.approx(np.linalg.slogdet(gram[:size, :size])[1])
    assert np.triu(matrices[0, :size, : size + 1]) == pytest.approx(np.linalg.cholesky(gram).T[:size])
    assert matrices[2, :size, :size] == pytest.approx(np.linalg.inv(gram[:size, :size]))


@pytest.mark.parametrize("link", [1.0 + 1e-9, np.nan])
def test_an_indefinite_matrix_fails(factorise, link):
    matrices = np.zeros((3, 2 + SPARE, 2 + SPARE))
    matrices[0, :2, :2] = [[1.0, link], [0.0, 1.0]]
    assert factorise(matrices, 2) == -np.inf
