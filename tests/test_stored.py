"""Files written by a release must open in every later one. Add files to tests/stored; never rewrite them."""

import gzip
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from mixed_oracle import Dense
from oracle import ROOT, dataset, optimum

import subsetopt
from subsetopt.cli.main import main
from subsetopt.saved import read_saved
from subsetopt.search import driver
from subsetopt.studies import run_study, runner

STORED, TABLE = ROOT / "tests" / "stored", pd.read_csv(ROOT / "examples" / "diabetes.csv")
X, y = TABLE.drop(columns="progression"), TABLE["progression"]


def test_model_of_version_1():
    pipeline = subsetopt.load(STORED / "model-1.json")
    model = pipeline[-1]
    assert np.sum((y - pipeline.predict(X)) ** 2) == pytest.approx(model.rss_)
    assert model.selected_ == ["sex", "bmi", "s5", "age:sex"] and model.certificate_.status == "optimal"


def first_tasks(monkeypatch):
    """A list that gathers the included features of the nodes that the search takes up."""
    taken, expand = [], driver.run_task

    def recording(space, heuristics, clock, task):
        taken.append(task.node.included)
        return expand(space, heuristics, clock, task)

    monkeypatch.setattr(driver, "run_task", recording)
    return taken


def saved_nodes(file):
    frontiers = json.loads(gzip.decompress(file.read_bytes()))["frontiers"]
    return {tuple(node[0]) for frontier in frontiers.values() for node in frontier["open"]}


def test_checkpoint_of_version_1(tmp_path, monkeypatch):
    file, taken = shutil.copy(STORED / "checkpoint-1.gz", tmp_path), first_tasks(monkeypatch)
    proof = subsetopt.BestSubset(6, start="none", checkpoint=file).fit(X, y).certificate_
    assert proof.status == "optimal" and proof.objective == pytest.approx(optimum(X.to_numpy(), y, 6))
    assert taken[0] in saved_nodes(STORED / "checkpoint-1.gz") and () not in taken


def test_checkpoint_of_version_2(tmp_path, monkeypatch):
    """It is of a search by a criterion."""
    file, taken = shutil.copy(STORED / "checkpoint-2.gz", tmp_path), first_tasks(monkeypatch)
    tuned = subsetopt.Tuned(subsetopt.BestSubset(start="none", checkpoint=file), by="bic").fit(X, y)
    assert tuned.proved_ and tuned.selected_ == ["sex", "bmi", "bp", "s3", "s5"]
    assert taken[0] != () and taken[0] in saved_nodes(STORED / "checkpoint-2.gz")


def test_checkpoint_of_version_3(tmp_path, monkeypatch):
    """It is of a search with clusters, whose nodes have intervals of the variance ratio."""
    file, taken = shutil.copy(STORED / "checkpoint-3.gz", tmp_path), first_tasks(monkeypatch)
    resumed = subsetopt.BestSubset(4, start="none", checkpoint=file).fit(X, y, clusters=X["s3"] // 15).certificate_
    assert resumed.proved and resumed.objective == pytest.approx(1496.9388) and len(taken) > 1
    assert Dense(X.to_numpy(), y.to_numpy(), (X["s3"] // 15).to_numpy()).objective([1, 2, 3, 8]) >= resumed.lower_bound


def test_study_folder_of_version_1(tmp_path, monkeypatch):
    folder = shutil.copytree(STORED / "study-1", tmp_path / "study")
    monkeypatch.setattr(runner, "run_cell", None)  # every cell is there already
    assert list(run_study(STORED / "study-1.toml", folder, report=False)["method"]) == ["best_subset", "lasso"]


def test_model_of_version_2():
    """It was fitted with --degree 2 --missing impute --na -999, with every fifth bmi and every third sex missing."""
    pipeline, na = subsetopt.load(STORED / "model-2.json"), read_saved(STORED / "model-2.json").table.na
    sex = X["sex"].map({1: "one", 2: "two"}).mask(X.index % 3 == 0)
    gappy = X.assign(bmi=X["bmi"].mask(X.index % 5 == 0), sex=sex)
    assert np.sum((y - pipeline.predict(gappy)) ** 2) == pytest.approx(pipeline[-1].rss_)
    assert pipeline[-1].selected_ == ["sex", "bmi", "s5", "bmi^2"] and na == ["-999"]


def test_model_of_version_3():
    """A Cox model of survival's veteran table, in strata of celltype."""
    model, rows = (
        subsetopt.load(STORED / "model-3.json"),
        pd.DataFrame({"karno": [60, 30], "age": 60, "trt": 1, "diagtime": 5, "prior": 0}),
    )
    fresh = subsetopt.BestSubset(2, loss="cox")
    X, time = dataset("veteran", "time", "survival")
    fresh.fit(X.drop(columns=["status", "celltype"]), np.c_[time, X["status"]], strata=X["celltype"])
    curves = [own.predict_survival(rows, [50], strata=["large", "adeno"]).to_numpy() for own in (model, fresh)]
    assert curves[0] == pytest.approx(curves[1]) and read_saved(STORED / "model-3.json").table.strata == "celltype"


def test_model_of_version_4():
    """It was fitted with --formula, --missing impute, --min-level-rows 20 and --new-levels average."""
    model = subsetopt.load(STORED / "model-4.json")
    rows = X.assign(band=(X["age"] // 10).astype(int).map("d{}".format), bmi=X["bmi"].mask(X.index % 5 == 0))
    assert model.selected_ == ["ns(bmi, 3)", "poly(s5, 2)", "band", "factor(sex):scale(bp)"]
    assert np.sum((np.log(y) - model.predict(rows)) ** 2) == pytest.approx(model.rss_)
    assert model.predict(rows.assign(band="new")).mean() == pytest.approx(np.log(y).mean())
    assert "band=(other)" in model.column_names_


def test_model_of_version_4_with_clusters():
    """It was fitted by SCAD with --clusters band, which is s3 // 15, and a random slope of bmi."""
    file, bands = STORED / "model-4-clusters.json", X["s3"] // 15
    model, target = subsetopt.load(file), y + 4 * (bands % 2) * X["bmi"]
    assert np.sum((target - model.predict(X, clusters=bands)) ** 2) == pytest.approx(model.rss_)
    assert np.sum((target - model.predict(X)) ** 2) > 1.01 * model.rss_ and read_saved(file).table.clusters == "band"
    assert model.cluster_variance_ > 0 and model.slope_variances_["bmi"] > 0


def test_model_of_version_5(tmp_path, capsys):
    """A Poisson model of a made-up SPSS file with value labels, fitted with --offset log_years --na Refused.

    Every count of the level High is zero, so the fit is partly separated.
    """
    file, new = STORED / "model-5.json", tmp_path / "new.csv"
    stored = json.loads(file.read_text())
    mid, high, slope = (stored["coefficients"][column] for column in "012")
    expected = np.exp(stored["intercept"] + np.array([5 * slope, mid + 2 * slope + 0.5, high + 3 * slope - 1]))
    rows = pd.DataFrame({"educ": ["Low", "Mid", "High"], "sat": [5, 2, 3], "log_years": [0, 0.5, -1]})
    model = subsetopt.load(file)
    assert model.predict(rows) == pytest.approx(expected)
    assert model.separation_ == stored["figures"]["separation"]
    new.write_text("educ,sat,log_years\n1,Very high,0\n2,2,0.5\nHigh,3,-1\n1,9,0\n")
    assert main(["predict", str(file), str(new), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["prediction"] == [*map(pytest.approx, expected), None]
