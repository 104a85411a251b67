"""Tables, factors, units and the award of a certificate."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from oracle import objective, optimum, simulate

from subsetopt import BestSubset, InputError, Lasso, QuadraticTerms
from subsetopt.core import squares
from subsetopt.core.certificate import Event, Outcome, award
from subsetopt.core.clock import Clock
from subsetopt.core.problem import Refit
from subsetopt.data.files import replacing

X, y = simulate(60, 4, 2, 0.3, 3)
FRAME = pd.DataFrame(X, columns=list("abcd")).assign(g=np.resize(["None", "v", "w", "x"], 60), flag=X[:, 0] > 1)
TARGET = y + 3 * (FRAME["g"] == "w") - 3 * (FRAME["g"] == "v")


@pytest.mark.parametrize(
    "convert",
    [
        lambda f: f,
        pl.from_pandas,
        lambda f: f.convert_dtypes(),
        lambda f: f.astype({"g": "category"}),
        lambda f: f.astype(object),
    ],
)
def test_a_factor_counts_once_in_any_kind_of_frame(convert):
    model = BestSubset(3).fit(convert(FRAME), pl.Series(TARGET))
    dummies = pd.get_dummies(FRAME, dtype=float).to_numpy(float)
    assert model.selected_ == ["a", "d", "g"] and model.column_names_[4:7] == ["g=v", "g=w", "g=x"]
    assert model.certificate_.objective == pytest.approx(
        optimum(dummies, TARGET, 3, groups=[[0], [1], [2], [3], [4], [5, 6, 7, 8]])
    )
    shuffled = convert(FRAME[::-1][FRAME.columns[::-1]].assign(extra="unused"))
    assert np.sum((TARGET - model.predict(shuffled)[::-1]) ** 2) == pytest.approx(model.rss_)
    assert (
        type(model.transform(shuffled)) is type(shuffled) and list(model.transform(shuffled).columns) == model.selected_
    )
    assert "g" in Lasso(0.3).fit(convert(FRAME), TARGET).selected_


@pytest.mark.parametrize("groups", [[["a", "c"]], {"pair": [0, 2]}, list("pqprst")])
def test_three_ways_to_declare_a_group(groups):
    assert BestSubset(3, groups=groups).fit(FRAME, TARGET).selected_ == ["a", "c", "d", "g"]


@pytest.mark.parametrize(
    ("new", "message"),
    [
        (FRAME.drop(columns="d"), "lacks the column 'd'"),
        (FRAME.replace({"g": {"x": "y"}}), "'g' has the level 'y' in row 3"),
        (FRAME.assign(a=["1"] * 59 + ["high"]), "row 59 has 'high'"),
    ],
)
def test_prediction_names_what_is_wrong(new, message):
    with pytest.raises(InputError, match=message):
        BestSubset(3).fit(FRAME, TARGET).predict(new)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([f"P{i}" for i in range(60)], "'e' looks like an identifier"),
        (pd.date_range("2020", periods=60), "'e' holds dates"),
        ([*map(str, range(59)), "many"], "row 59 has 'many'"),
        (["u", None] * 30, "missing value.*'e', row 1"),
    ],
)
def test_a_column_that_should_not_be_a_factor_is_named_and_can_be_excluded(column, message):
    with pytest.raises(InputError, match=message):
        BestSubset(3).fit(FRAME.assign(e=column), TARGET)
    assert BestSubset(3, exclude="e").fit(FRAME.assign(e=column), TARGET).predict(FRAME).shape == (60,)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_values_that_cannot_be_squared_are_refused(unit):
    with pytest.raises(InputError, match="'x1' is too large or too small"):
        BestSubset(2).fit(X * [1, unit, 1, 1], y)


def test_many_rows_are_compressed_in_blocks(monkeypatch):
    monkeypatch.setattr(squares, "BLOCK", 1)
    model = BestSubset(2).fit(X, y)
    assert model.certificate_.objective == pytest.approx(objective(X, y, [0, 3]), rel=1e-12)


def test_an_exact_fit_has_no_gap_and_no_idle_features():
    model = BestSubset(4).fit(X, 2 * X[:, 1] + 7)
    assert (model.selected_, model.certificate_.gap, model.rss_) == (["x1"], 0, 0)
    assert BestSubset(2).fit(X, np.full(60, 0.1)).selected_ == []


@pytest.mark.parametrize(
    ("bound", "kept", "status"),
    [
        (0.5, 0.5, "optimal"),
        (0.4, 0.4, "time_limit"),
        (0.6, 0, "time_limit"),
        (np.nan, 0, "time_limit"),
        (-np.inf, 0, "time_limit"),
    ],
)
def test_status_comes_from_the_gap_and_a_refuted_bound_is_dropped(bound, kept, status):
    fit = Refit((), np.zeros(0), np.zeros(0), 0.5, np.zeros(0))
    proof = award(fit, Outcome((), bound, "time_limit", history=(Event(0, 0.9, bound),)), 10.0, 1e-9, Clock(), ())
    assert (proof.objective, proof.lower_bound, proof.status) == (5.0, 10 * kept, status)
    assert proof.history[0].bound == 10 * kept


def test_quadratic_terms_ignore_a_shift_of_units():
    terms, shifted = (QuadraticTerms().fit_transform(table) for table in (FRAME, FRAME.assign(a=FRAME["a"] + 273)))
    assert terms.shape[1] == 6 + 4 + 10 and "flag^2" not in terms and "a:flag" in terms
    assert terms.iloc[:, 6:].to_numpy() == pytest.approx(shifted.iloc[:, 6:].to_numpy())
    with pytest.raises(InputError, match="past the limit"):
        QuadraticTerms().fit(np.random.default_rng(0).random((5, 1500)))


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (file := tmp_path / "model.json").write_text("old")
    with pytest.raises(ZeroDivisionError), replacing(file) as scratch:
        scratch.write_text(str(1 / 0))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("labels", [[0, 1, 2, 3], [2020, 3, 0, 1], [3, 2, 1, 0]])
def test_integer_labels_are_matched_too(labels):
    frame = pd.DataFrame(X, columns=labels)
    model, backwards = BestSubset(2).fit(frame, y), frame[labels[::-1]]
    assert np.array_equal(model.predict(backwards), model.predict(X))
    assert list(model.transform(backwards)) == [labels[0], labels[3]]
