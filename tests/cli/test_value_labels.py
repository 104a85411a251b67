"""A saved model lends the value labels of its Stata or SPSS file to new rows that have none."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame({name: RANDOM.integers(1, top, 80) for name, top in {"educ": 4, "sat": 6, "hours": 40}.items()})
TABLE["y"] = 10 * (TABLE.educ == 2) + 2 * TABLE.sat + 0.5 * TABLE.hours
TABLE.loc[0, "educ"] = TABLE.loc[1, "sat"] = 9
TABLE.loc[2, "hours"] = 99
LABELS = {
    "educ": {1: "Low", 2: "Mid", 3: "High", 9: "Refused"},
    "sat": {1: "Very low", 5: "Very high", 9: "Refused"},
    "hours": {99: "Refused"},
}
FIT = ("fit", "train.sav", "--k", 3, "--save", "model.json")


def fit(run, *options, labels=LABELS):
    pyreadstat.write_sav(TABLE, "train.sav", variable_value_labels=labels)
    return run(*FIT, *(options or ("--target", "y", "--na", "Refused")), "--json")


def predict(run, *rows):
    Path("new.csv").write_text("\n".join(["educ,sat,hours", *rows, ""]))
    return run("predict", "model.json", "new.csv", "--json")["prediction"]


@pytest.mark.parametrize("terms", [("--target", "y"), ("--formula", "y ~ educ + factor(sat) + hours")])
def test_new_rows_may_hold_codes_or_labels(terms, run):
    fit(run, *terms, "--na", "Refused")
    assert predict(run, "2,5,9", "3,3,2") == pytest.approx([24.5, 7])
    assert predict(run, "Mid,Very high,9", "3.00,3,2.5") == pytest.approx([24.5, 7.25])
    missing = ["9,3,2", "2,9,2", "2,3,99", "Refused,3,2", "2,3,Refused", "7,3,2", "Other,3,2"]
    assert predict(run, *missing) == [None] * len(missing)


@pytest.mark.parametrize("file", ["new.parquet", "new.xlsx", "new.dta"])
def test_typed_files_borrow_labels_too(file, run):
    fit(run)
    rows = pd.DataFrame({"EDUC": [2, 2], "sat": ["Very high", "3"], "hours": [9, 99]})
    writers = {"new.parquet": rows.to_parquet, "new.xlsx": rows.to_excel, "new.dta": rows.to_stata}
    writers[file](file)
    result = run("predict", "model.json", file, "--keep", "EDUC", "--json")
    assert result == {"EDUC": ["2", "2"], "prediction": [pytest.approx(24.5), None]}


def test_a_files_own_labels_come_first(run):
    fit(run)
    pyreadstat.write_sav(
        TABLE[3:4].assign(educ=1, sat=3, hours=2), "new.sav", variable_value_labels={"educ": {1: "Mid"}}
    )
    assert run("predict", "model.json", "new.sav", "--json")["prediction"] == pytest.approx([17])


def test_labels_that_are_numbers_are_not_taken_for_codes(run):
    fit(run, labels=LABELS | {"educ": {1: "0", 2: "1", 3: "2+", 9: "Refused"}})
    for cells in (["0", "1", "2+"], ["1", "2", "3"]):
        assert predict(run, *(f"{cell},3,2" for cell in cells)) == pytest.approx([7, 17, 7])


def test_a_stray_word_is_named_and_not_a_label(run):
    fit(run)
    Path("new.csv").write_text("educ,sat,hours\n2,5,1\n2,soso,1\n")
    assert "'soso'" in run("predict", "model.json", "new.csv", fails=True)


def test_certify_and_validation_borrow_labels(run):
    fit(run)
    TABLE.to_csv("codes.csv", index=False)
    proof = run("certify", "codes.csv", "--target", "y", "--model", "model.json", "--json")
    assert proof["rows_used"] == 77 and proof["objective"] == pytest.approx(0, abs=1e-9)
    tuned = run("tune", "train.sav", "--target", "y", "--na", "Refused", "--validation", "codes.csv", "--json")
    assert tuned["table"][3]["score"] == pytest.approx(0, abs=1e-9)


def test_a_label_with_a_comma_can_be_declared_missing(run):
    labels = {"hours": {99: "Refused, or not asked"}}
    assert fit(run, "--target", "y", "--na", "Refused, or not asked", labels=labels)["rows_used"] == 79


@pytest.mark.parametrize(
    "labels", [[], {"sat": ["a"]}, {"sat": {"one": "a"}}, {"sat": {"nan": "a"}}, {"sat": {"1": 2}}]
)
def test_damaged_labels_are_refused(labels, run):
    fit(run)
    file = Path("model.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"value_labels": labels}))
    assert "damaged" in run("predict", "model.json", "train.sav", fails=True)
