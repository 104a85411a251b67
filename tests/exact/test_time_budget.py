"""Features that would take more than the time left."""

import numpy as np
import pandas as pd
import pytest

import subsetopt as so
from subsetopt import constraints as c
from subsetopt.exact import time_budget

RANDOM = np.random.default_rng(0)
CODES = np.arange(60) % 6
X = pd.DataFrame({"a": RANDOM.normal(size=60), "b": RANDOM.normal(size=60), "f": pd.Categorical(CODES)})
y = X["a"] + 3 * RANDOM.normal(size=6)[CODES] + RANDOM.normal(size=60)
pytestmark = pytest.mark.filterwarnings("ignore::subsetopt.GapWarning")


@pytest.fixture(autouse=True)
def five_columns_take_hours(monkeypatch):
    monkeypatch.setattr(time_budget, "MANY_LEVELS", 5)
    monkeypatch.setattr(time_budget, "QUICK_WORK", 0)
    monkeypatch.setattr(time_budget, "_work_per_second", lambda: 0.2)


def not_tried():
    return pytest.warns(so.GapWarning, match="not tried.*too short for 'f'")


@pytest.mark.parametrize(
    "model",
    [
        so.BestSubset(3),
        so.BestSubset(2, loss="absolute"),
        so.BestSubset(2, solver="cutting_plane"),
        so.BestSubset(1, include="a"),
        so.BestSubset(2, constraints=[c.Sign("a", 1), c.AtMost(1, ["b", "f"])]),
        so.PenalizedSubset(0.01),
    ],
)
def test_the_model_lacks_it_and_has_no_bound(model):
    with not_tried():
        model.fit(X, y)
    assert "a" in model.selected_ and "f" not in model.selected_
    assert model.certificate_.lower_bound == 0 and not model.certificate_.proved


@pytest.mark.parametrize("clusters", [None, np.arange(60) // 12])
@pytest.mark.parametrize("include", [None, ["a", "b"]])
def test_nor_is_a_criterion_proved(include, clusters):
    with not_tried():
        tuned = so.Tuned(so.BestSubset(include=include), by="bic").fit(X, y, clusters=clusters)
    assert not tuned.proved_ and "f" not in tuned.selected_


def test_nor_a_list_complete():
    with not_tried():
        assert not so.BestSubset(1, within=0.5).fit(X, y).rivals_certificate_.proved


@pytest.mark.parametrize(
    "options",
    [
        {"time_limit": None},
        {"include": "f"},
        {"constraints": [c.AtLeast(1, ["f"])]},
        {"constraints": [c.Bounds("f=1", -100, -50)]},
    ],
)
def test_it_is_tried_if_there_is_time_or_a_model_may_need_it(options):
    model = so.BestSubset(2, **options).fit(X, y)
    assert model.certificate_.proved and "f" in model.selected_


def test_it_leaves_no_checkpoint_that_a_longer_search_would_trust(tmp_path):
    model = so.BestSubset(2, checkpoint=tmp_path / "search")
    model.fit(X, y)
    assert not list(tmp_path.iterdir())
    assert model.set_params(time_limit=None).fit(X, y).selected_ == ["a", "f"]


def test_a_proof_file_is_refused(tmp_path):
    with pytest.raises(so.InputError, match=r"No proof file.*too short for 'f'"):
        so.BestSubset(2, proof=tmp_path / "proof").fit(X, y)
    assert not list(tmp_path.iterdir())


def test_an_exact_fit_claims_nothing_about_it():
    row = so.BestSubset(2, within=1).fit(X, X["a"] + X["b"]).importance_.loc["f"]
    assert np.isnan(row["forced_in"]) and not row["proved"]


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_rivals_go_without_cp():
    assert "cp" not in so.BestSubset(3, within=1).fit(X, y).rivals_
    assert "cp" in so.BestSubset(3, within=1, time_limit=None).fit(X, y).rivals_


def test_compare_says_so():
    with not_tried():
        so.compare(X, y, [so.BestSubset(2)], cv=2)
