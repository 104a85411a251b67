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


@pytest.mark.parametrize("option", ["--k=2.6", "--seed=1e-1", "--degree=1.6", "--jobs=1.5", "--min-level-rows=2.5"])
@pytest.mark.parametrize("command", ["fit", "tune"])
def test_an_integer_option_takes_no_fraction(command, option, run):
    assert f"{option.partition('=')[0]} takes a whole number" in run(command, "table", "--target=y", option, fails=True)


def test_a_whole_number_may_be_written_with_an_exponent(run):
    assert run(*FIT[:-1], "1e0", "--json")["selected"] == ["x"]


def with_x(cells, **options):
    frame = pd.read_csv("table").assign(x=cells).drop(columns="sex")
    frame.to_csv("table", index=False, **options)


@pytest.mark.parametrize("flagged", [1, 29])
@pytest.mark.parametrize("flag", [" b", "*", " (e)"])
def test_a_flagged_number_is_quoted(flagged, flag, run):
    with_x([f"{100 + 7 * row}{flag if row >= 30 - flagged else ''}" for row in range(30)])
    error = run(*FIT, fails=True)
    assert f"row {32 - flagged} has '{310 - 7 * flagged}{flag}'" in error and "flags" in error


@pytest.mark.parametrize("gaps", [1, 22])
def test_a_sign_for_missing_is_quoted_with_its_way_out(gaps, run):
    with_x([f"{row * row},5" for row in range(30 - gaps)] + [":"] * gaps, sep=";", decimal=",")
    error = run(*FIT, fails=True)
    assert f"row {32 - gaps} has ':'" in error and "--na=':'" in error
    assert run(*FIT, "--na", ":", "--missing", "drop", "--json")["rows_used"] == 30 - gaps


def test_a_word_among_decimal_commas_is_blamed_in_every_role(run):
    run(*FIT, "--save", "model.json")
    Path("new").write_text("x;sex;y\n1,5;f;2,5\n2,5;m;1,5\nabout 3;f;4,5\n4,5;m;0,5\n")
    blame = "row 4 has 'about 3'"
    assert blame in run("predict", "model.json", "new", fails=True)
    assert blame in run("tune", "table", "--target", "y", "--validation", "new", fails=True)
    assert blame in run("fit", "new", "--target", "x", "--k", 1, fails=True)


def test_counters_share_one_notice(run, capsys):
    pd.read_csv("table").assign(case=range(30), visit_id=np.arange(30) // 2).to_csv("table", index=False)
    assert main(FIT) == 0
    notices = capsys.readouterr().err
    assert notices.count("looks like a counter") == 1 and "1 more: 'visit_id'" in notices
