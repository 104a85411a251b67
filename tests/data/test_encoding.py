"""Frames whose columns are neither plain floats nor small factors."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

from subsetopt import BestSubset, InputError, Lasso, QuadraticTerms, Tuned
from subsetopt.data import encoding
from subsetopt.data.encoding import encode

HALVES = [Decimal(value % 4) / 2 for value in range(40)]


def with_factor(rows, levels):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"a": random.normal(size=rows) + 1e6, "b": random.integers(0, 3, rows)})
    return frame.assign(shop=[f"s{row % levels}" for row in range(rows)])


@pytest.mark.parametrize(
    "column", [HALVES, [0, 0.5, *HALVES[2:]], pd.array(HALVES, dtype=pd.ArrowDtype(pa.decimal128(5, 2)))]
)
def test_decimals_are_numbers(column):
    frame = pd.DataFrame({"d": column})
    given, target = frame.copy(), 3 * np.array(HALVES, dtype=float)
    model = BestSubset(1).fit(frame, target)
    assert model.coef_ == pytest.approx([3]) and model.predict(frame) == pytest.approx(target)
    pd.testing.assert_frame_equal(frame, given)


def test_only_a_large_matrix_of_mostly_zeros_is_sparse():
    frame = with_factor(5000, 1000)
    matrix = encode(frame).matrix
    assert matrix.format == "csc" and matrix.nnz <= 3 * 5000
    assert np.array_equal(matrix.toarray(), pd.get_dummies(frame, drop_first=True).to_numpy(float))
    assert isinstance(encode(with_factor(1000, 200)).matrix, np.ndarray)


def test_sparse_columns_stay_sparse():
    matrix = sparse.random(50_000, 100, density=0.001, format="csc", random_state=np.random.default_rng(0))
    frame = pd.DataFrame({j: pd.arrays.SparseArray(matrix[:, [j]].toarray().ravel(), fill_value=0) for j in range(100)})
    assert (encode(frame).matrix != matrix).nnz == 0


@pytest.mark.parametrize("model", [BestSubset(3), Lasso(0.05), Tuned(BestSubset(2), cv=3)])
def test_the_sparse_encoding_gives_the_dense_fit(model, monkeypatch):
    frame = with_factor(300, 50)
    target = frame["a"] + frame["shop"].str.len() * 4 + np.sin(np.arange(300))
    expanded = QuadraticTerms().fit_transform(frame)
    expected = model.fit(expanded, target).predict(expanded)
    monkeypatch.setattr(encoding, "SMALL_CELLS", 0)
    monkeypatch.setattr(encoding, "SPARSE_SHARE", 0.5)
    assert sparse.issparse(encode(expanded).matrix)
    pd.testing.assert_frame_equal(QuadraticTerms().fit_transform(frame), expanded)
    assert model.fit(expanded, target).predict(expanded) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("dtype", [object, "category"])
def test_a_factor_past_the_limit_is_refused_unless_excluded(dtype):
    frame = with_factor(15_003, 5001).astype({"shop": dtype})
    with pytest.raises(InputError, match="'shop' has 5,001 levels, past the limit of 5,000"):
        BestSubset(1).fit(frame, frame["b"])
    assert BestSubset(1, exclude="shop").fit(frame, frame["b"]).selected_ == ["b"]
