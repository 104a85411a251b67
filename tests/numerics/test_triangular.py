"""Products with a triangle, by the kernels and by the library calls that stand in for them."""

import numpy as np
import pytest

from subsetopt.numerics.compiled import kernel
from subsetopt.numerics.jit.kernel import Policy
from subsetopt.numerics.triangular import column_norms, multiply_gram, symmetric_residual


@pytest.mark.parametrize("mode", ["never", "always"])
@pytest.mark.parametrize("size", [0, 1, 2, 9])
def test_whatever_lies_beyond_the_triangle(mode, size, monkeypatch):
    monkeypatch.setattr(Policy, "mode", mode)

    @kernel
    def products(lower, symmetric, vector, results):
        column_norms(lower, results[0][: len(vector)])
        symmetric_residual(results[0], symmetric, vector, results[1])
        return multiply_gram(lower, vector, results[2])

    random = np.random.default_rng(size)
    triangle, vector = np.tril(random.standard_normal((size, size))), random.standard_normal(size)
    gram, norms = triangle.T @ triangle, np.linalg.norm(triangle, axis=0)
    lower, symmetric, results = np.full((3, 12, 12), np.nan)
    lower[:size, :size] = triangle
    symmetric[:size, :size] = np.where(np.tri(size), gram, np.nan)
    assert products(lower, symmetric, vector, results) == pytest.approx(vector @ gram @ vector)
    assert results[:3, :size] == pytest.approx(np.array([norms, norms - gram @ vector, gram @ vector]))
    assert np.isnan(results[:, size:]).all()
