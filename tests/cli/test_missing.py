"""Missing values, from the fit to the saved model."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline

import subsetopt
from subsetopt.data import encoding

RANDOM = np.random.default_rng(0)
FULL = pd.DataFrame(
    {"a": RANDOM.lognormal(size=60), "b": RANDOM.normal(5, 1, 60), "pool": ["Ex", "Gd", "No", "No", "No"] * 12}
)
FULL["y"] = 3 * FULL["a"] - FULL["b"] + 4 * (FULL["pool"] == "No") + RANDOM.normal(size=60)
TABLE = FULL.assign(a=FULL["a"].mask(FULL.index % 4 == 0), pool=FULL["pool"].mask(FULL["pool"] == "No"))
FIT, y = ("table.csv", "--target", "y"), FULL["y"]
DESIGN = TABLE[["a", "b"]].assign(good=1.0 * (FULL["pool"] == "Gd"), none=1.0 * (FULL["pool"] == "No"))


@pytest.fixture(autouse=True)
def table(run):
    TABLE.to_csv("table.csv", index=False, na_rep="NA")


def test_losing_most_rows_takes_consent(run):
    message = run("fit", *FIT, "--k", 1, fails=True)
    for part in ("18 complete rows of 60", "'pool' 36, 'a' 15", "--exclude", "--missing level", "--missing impute"):
        assert part in message
    assert run("fit", *FIT, "--k", 1, "--missing", "drop", "--json")["rows_used"] == 18
    assert run("fit", *FIT, "--k", 1, "--exclude", "pool", "--json")["rows_used"] == 45


def test_missing_as_a_level(run):
    fit, known = run("fit", *FIT, "--k", 3, "--missing", "level", "--json"), TABLE["a"].notna()
    assert list(fit["coefficients"]) == ["a", "b", "pool=Gd", "pool=(missing)"] and fit["rows_dropped"] == 15
    assert list(fit["coefficients"].values()) == pytest.approx(LinearRegression().fit(DESIGN[known], y[known]).coef_)


def test_the_saved_model_fills_as_the_fit_did(run):
    fit = run("fit", *FIT, "--k", 3, "--missing", "impute", "--save", "model.json", "--json")
    reference = make_pipeline(SimpleImputer(), LinearRegression()).fit(DESIGN, y)
    assert fit["fills"] == pytest.approx({"a": TABLE["a"].mean(), "b": TABLE["b"].mean(), "pool": "(missing)"})
    new = TABLE[:8].assign(b=[np.nan, 1.0] * 4)
    new.to_csv("new.csv", index=False)
    expected = reference.predict(DESIGN[:8].assign(b=new["b"]))
    assert run("predict", "model.json", "new.csv", "--json")["prediction"] == pytest.approx(expected)
    assert subsetopt.load("model.json").predict(new) == pytest.approx(expected)
    proof = run("certify", *FIT, "--model", "model.json", "--json")
    assert proof["rows_used"] == 60 and proof["objective"] == pytest.approx(fit["objective"])


def test_squares_are_those_of_the_filled_columns(run):
    options = ("--target", "y", "--k", 3, "--degree", 2, "--include", "a^2,a:b", "--missing", "impute", "--json")
    TABLE.fillna({"a": TABLE["a"].mean()}).to_csv("filled.csv", index=False)
    fit = run("fit", "table.csv", *options, "--save", "model.json")
    assert fit["rss"] == pytest.approx(run("fit", "filled.csv", *options)["rss"])
    assert ((y - run("predict", "model.json", "table.csv", "--json")["prediction"]) ** 2).sum() == pytest.approx(
        fit["rss"]
    )


def held_out_error(folds, weights):
    """With the means of each fold's own training rows."""
    errors = np.zeros(60)
    for train, test in KFold(folds, shuffle=True, random_state=0).split(DESIGN):
        known = DESIGN["a"].iloc[train].dropna()
        filled = DESIGN.fillna(np.average(known, weights=weights[known.index]))
        model = LinearRegression().fit(filled.iloc[train], y[train], weights[train])
        errors[test] = (y[test] - model.predict(filled.iloc[test])) ** 2
    return np.average(errors, weights=weights)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("weights", [np.ones(60), 1.0 + np.arange(60) % 3])
def test_each_fold_fills_from_its_own_rows(weights, sparse, run, monkeypatch):
    if sparse:
        monkeypatch.setattr(encoding, "SMALL_CELLS", 0)
        monkeypatch.setattr(encoding, "SPARSE_SHARE", 1)
    TABLE.assign(w=weights).to_csv("table.csv", index=False)
    options = (*FIT, "--missing", "impute", "--weights", "w", "--folds", 4, "--json")
    assert run("tune", *options)["table"][-1]["score"] == pytest.approx(held_out_error(4, weights), rel=1e-9)
    compared = run("compare", *options, "--method", "forward", "--include", "a,b,pool")
    assert compared["methods"][0]["error"] == pytest.approx(held_out_error(4, weights), rel=1e-9)


def test_a_validation_table_gets_the_first_table_s_means(run):
    TABLE[:40].to_csv("table.csv", index=False)
    TABLE[40:].to_csv("held.csv", index=False)
    reference = make_pipeline(SimpleImputer(), LinearRegression()).fit(DESIGN[:40], y[:40])
    tuned = run("tune", *FIT, "--missing", "impute", "--validation", "held.csv", "--json")
    assert tuned["table"][-1]["score"] == pytest.approx(np.mean((y[40:] - reference.predict(DESIGN[40:])) ** 2))


def test_a_column_of_one_value_and_gaps_stays_constant(run):
    FULL.assign(flag=np.where(y > y.median(), 0.1, np.nan), empty=np.nan).to_csv("table.csv", index=False)
    assert run("fit", *FIT, "--k", 5, "--missing", "impute", "--json")["selected"] == ["a", "b", "pool"]


def test_the_model_remembers_its_tokens(run):
    FULL.assign(pool=FULL["pool"].replace("No", "NA"), a=TABLE["a"].fillna(-999)).to_csv("table.csv", index=False)
    fit = run("fit", *FIT, "--k", 3, "--na", "-999", "--save", "model.json", "--json")
    assert fit["rows_used"] == 45 and "pool=NA" in fit["coefficients"]
    assert json.loads(Path("model.json").read_text())["version"] == 5
    predicted = run("predict", "model.json", "table.csv", "--json")["prediction"]
    assert [value is None for value in predicted] == TABLE["a"].isna().tolist()


@pytest.mark.parametrize("policy", ["drop", "level", "impute"])
def test_a_stray_word_is_named_under_each_policy(policy, run):
    Path("table.csv").write_text("x,y\n" + "1,2\n2,4\n3,5\n,1\n" * 5 + "high,\n1,3\n")
    assert "row 22 has 'high'" in run("fit", *FIT, "--k", 1, "--missing", policy, fails=True)
