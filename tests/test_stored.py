"""Files written by a release must open in every later one. Add files to tests/stored; never rewrite them."""

import shutil

import numpy as np
import pandas as pd
import pytest
from oracle import ROOT, optimum

import subsetopt
from subsetopt.estimators.storage import read_saved
from subsetopt.studies import run_study, runner

STORED, TABLE = ROOT / "tests" / "stored", pd.read_csv(ROOT / "examples" / "diabetes.csv")
X, y = TABLE.drop(columns="progression"), TABLE["progression"]


def test_model_of_version_1():
    pipeline = subsetopt.load(STORED / "model-1.json")
    model = pipeline[-1]
    assert np.sum((y - pipeline.predict(X)) ** 2) == pytest.approx(model.rss_)
    assert model.selected_ == ["sex", "bmi", "s5", "age:sex"] and model.certificate_.status == "optimal"


def test_checkpoint_of_version_1(tmp_path):
    file = shutil.copy(STORED / "checkpoint-1.gz", tmp_path)
    proof = subsetopt.BestSubset(6, start="none", checkpoint=file).fit(X, y).certificate_
    assert proof.status == "optimal" and proof.objective == pytest.approx(optimum(X.to_numpy(), y, 6))


def test_study_folder_of_version_1(tmp_path, monkeypatch):
    folder = shutil.copytree(STORED / "study-1", tmp_path / "study")
    monkeypatch.setattr(runner, "run_cell", None)  # every cell is there already
    assert list(run_study(STORED / "study-1.toml", folder, report=False)["method"]) == ["best_subset", "lasso"]


def test_model_of_version_2():
    """It was fitted with --degree 2 --missing impute --na -999, with every fifth bmi and every third sex missing."""
    pipeline, na = read_saved(STORED / "model-2.json")
    sex = X["sex"].map({1: "one", 2: "two"}).mask(X.index % 3 == 0)
    gappy = X.assign(bmi=X["bmi"].mask(X.index % 5 == 0), sex=sex)
    assert np.sum((y - pipeline.predict(gappy)) ** 2) == pytest.approx(pipeline[-1].rss_)
    assert pipeline[-1].selected_ == ["sex", "bmi", "s5", "bmi^2"] and na == ["-999"]
