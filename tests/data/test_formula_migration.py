"""Models that release 0.2.0 saved, under its reading of formulas, against the predictions that it made with them."""

import json

import numpy as np
import pandas as pd
import pytest
from oracle import ROOT
from sklearn.base import clone

import subsetopt

STORED = ROOT / "tests" / "stored"
SAMPLES = json.loads((STORED / "formulas-4.json").read_text())  # fitted to the table below, predicting its first rows
TABLE = pd.DataFrame(json.loads((STORED / "model_matrix.json").read_text())["table"])


def loaded(content, folder):
    (folder / "old.json").write_text(json.dumps(content))
    return subsetopt.load(folder / "old.json")


@pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)
def test_an_old_model_predicts_what_it_did_also_when_saved_again(sample, tmp_path):
    rows = TABLE[: len(sample["predictions"])]
    model = loaded(sample["file"], tmp_path)
    assert model.predict(rows) == pytest.approx(sample["predictions"], rel=1e-12)

    model.save(tmp_path / "new.json")
    assert json.loads((tmp_path / "new.json").read_text())["version"] > 4
    again = subsetopt.load(tmp_path / "new.json")
    assert np.array_equal(again.predict(rows), model.predict(rows))
    assert again.column_names_ == model.column_names_


def test_a_term_is_renamed_to_say_what_it_computes(tmp_path):
    model = loaded(SAMPLES["precedence"]["file"], tmp_path)
    assert model.transform(TABLE)["I((10 * age) %/% 10)"].tolist() == TABLE["age"].tolist()


def test_a_formula_is_rewritten_only_if_its_meaning_has_changed(tmp_path):
    unchanged = SAMPLES["unchanged"]["file"]
    assert loaded(unchanged, tmp_path).encoding_.formula.text == unchanged["parameters"]["formula"]
    assert loaded(SAMPLES["algebra"]["file"], tmp_path).encoding_.formula.text == "y ~ a + b + a:b"


@pytest.mark.parametrize("name", ["precedence", "positions", "algebra", "unchanged"])
def test_a_clone_is_fitted_to_the_same_model(name, tmp_path):
    sample = SAMPLES[name]
    model = loaded(sample["file"], tmp_path)
    refitted = clone(model).fit(TABLE)
    assert refitted.predict(TABLE[: len(sample["predictions"])]) == pytest.approx(sample["predictions"])
    assert refitted.selected_ == model.selected_ == list(model.certificate_.features)
