"""Notices and errors say what happened, and why."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from subsetopt.cli.main import main

FIT = ("fit", "table", "--target", "y", "--k", "1")


@pytest.fixture(autouse=True)
def table(run):
    x, y = np.random.default_rng(0).normal(size=(2, 30))
    pd.DataFrame({"x": x, "sex": ["f", "m", "NA"] * 10, "y": y + 5 * x}).to_csv("table", index=False)


@pytest.mark.parametrize("term", ["x:sex", "sex:x"])
def test_a_product_is_found_in_either_order_or_its_absence_explained(term, run):
    assert run(*FIT, "--degree", 2, "--include", term, "--json")["selected"] == ["x:sex"]
    error = run(*FIT, "--degree", 2, "--include", term, "--missing", "impute", fails=True)
    assert "'sex' has 3 levels" in error and "The third is (missing)" in error
    assert "only with --degree 2" in run(*FIT, "--include", term, fails=True)


def test_the_way_out_for_a_level_that_looks_missing(run, capsys):
    assert main([*FIT, "--na", "-999"]) == 0
    assert "add --na='NA'" in capsys.readouterr().err
    assert run(*FIT, "--na", "-999", "--na=NA", "--json")["rows_used"] == 20


def test_predict_tells_blank_rows_and_notes_from_missing_values(run, capsys):
    run(*FIT, "--save", "model.json")
    Path("new").write_text("x,z\n1,2\n\n,3\n2,5\nSource: a survey\n")
    assert main(["predict", "model.json", "new"]) == 0
    notices = " ".join(capsys.readouterr().err.split())
    assert "1 of 5 rows, which are blank; the first is row 3" in notices
    assert "1 of 5 rows, which lack a value that the model needs; the first is row 4" in notices
    assert "is a note, not data, and gets an empty prediction" in notices
