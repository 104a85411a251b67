"""Each command from end to end."""

import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from oracle import ROOT, dataset, objective, optimum

import subsetopt

FILE = ROOT / "examples" / "diabetes.csv"
DIABETES, TABLE = (FILE, "--target", "progression"), pd.read_csv(FILE)
X, y = TABLE.iloc[:, :10].to_numpy(), TABLE["progression"].to_numpy()


def test_the_readme_fit_as_a_process():
    command = [sys.executable, "-m", "subsetopt", "fit", *DIABETES, "--k", "10", "--degree", "2", "--json"]
    result = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    # lmSubsets proves this share of the total sum of squares on the 64 terms of the R package lars,
    # whose copy of s5 is rounded a little differently.
    assert result["rss"] / (442 * y.var()) == pytest.approx(0.44936232728477005, rel=1e-5)
    assert (result["status"], result["rows_used"], len(result["selected"])) == ("optimal", 442, 10)


def test_path_tune_and_certify(run):
    models = run("path", *DIABETES, "--k", 4, "--ridge", 0.1, "--json")["models"]
    assert [model["objective"] for model in models] == pytest.approx([optimum(X, y, k, 0.1) for k in range(5)])
    assert run("tune", *DIABETES, "--by", "bic", "--json")["selected"] == ["sex", "bmi", "bp", "s3", "s5"]
    assert run("tune", *DIABETES, "--k", 3, "--grid", "ridge=0,5", "--validation", FILE, "--json")["chosen"] == {
        "k": 3,
        "ridge": 0,
    }
    proof = run("certify", *DIABETES, "--features", "age,bmi", "--json")
    assert proof["gap"] == pytest.approx(1 - optimum(X, y, 2) / objective(X, y, [0, 2])) and proof["better"] == [
        "bmi",
        "s5",
    ]
    assert run("certify", *DIABETES, "--method", "lasso", "--alpha", 20, "--json")["status"] == "optimal"
    lasso = run("fit", *DIABETES, "--method", "mcp", "--alpha", 9, "--set", "concavity=8", "--json")
    assert list(lasso["coefficients"].values()) == pytest.approx(
        [c for c in subsetopt.MCP(9, concavity=8).fit(X, y).coef_ if c]
    )
    assert (lasso["status"], lasso["lower_bound"]) == ("uncertified", None)


def test_constraints_and_export(run):
    Path("rules.toml").write_text('[[AtMost]]\ncount = 1\nfeatures = ["bmi", "s5"]\n')
    result = run(
        "fit", *DIABETES, "--k", 2, "--constraints", "rules.toml", "--positive", "s3", "--export", "model.lp", "--json"
    )
    assert result["selected"] == ["bmi", "bp"] or result["selected"] == ["bmi", "s4"]
    assert (
        result["objective"] == pytest.approx(min(objective(X, y, [2, 3]), objective(X, y, [2, 7])))
        and "binary" in Path("model.lp").read_text()
    )


@pytest.mark.parametrize("loss", ["squared", "logistic", "quantile"])
def test_save_and_predict_give_a_row_for_each_row(loss, run):
    table = pd.concat(dataset("Credit", "Balance"), axis=1)[["Income", "Limit", "Student", "Ethnicity", "Balance"]]
    table["Balance"] = (
        np.where(table["Balance"] + 300 * np.sin(np.arange(400)) > 500, "high", "low")
        if loss == "logistic"
        else table["Balance"]
    )
    table.to_csv("train.csv", index=False)
    run(
        "fit",
        "train.csv",
        "--target",
        "Balance",
        "--k",
        3,
        "--degree",
        2,
        "--include",
        "Income:Student,Ethnicity",
        "--loss",
        loss,
        "--save",
        "model.json",
    )
    expected, new = (
        subsetopt.load("model.json").predict(table[:5].drop(columns="Balance")),
        table[:5].iloc[:, 3::-1].assign(name=list("abcde")),
    )
    new.assign(Income=new["Income"].mask(new["name"] == "c")).to_csv("new.csv", sep=";", decimal=",", index=False)
    result = pd.read_csv(io.StringIO(run("predict", "model.json", "new.csv", "--keep", "name")))
    assert list(result["name"]) == list("abcde") and list(result["prediction"].isna()) == [
        False,
        False,
        True,
        False,
        False,
    ]
    assert list(result["prediction"].dropna()) == pytest.approx(list(np.delete(expected, 2)))
    new.assign(Ethnicity="Martian").to_csv("new.csv", index=False)
    assert run("predict", "model.json", "new.csv", "--json")["prediction"] == [None] * 5
    new.drop(columns="Income").to_csv("new.csv", index=False)
    assert "'Income'" in run("predict", "model.json", "new.csv", fails=True)


def test_an_empty_model_predicts_the_mean(run):
    run("fit", *DIABETES, "--k", 0, "--save", "model.json")
    assert run("predict", "model.json", FILE, "--json")["prediction"] == pytest.approx([y.mean()] * 442)


def test_names_stay_text_everywhere(run):
    names = {"bmi": "=1+1", "s5": "<script>alert(1)</script>", "bp": r"$\frac$ [bold]_", "s3": "esc\x1b[2J"}
    TABLE.rename(columns=names).to_csv("odd.csv", index=False)
    common = ("odd.csv", "--target", "progression")
    commands = [
        ("fit", "--k", 5),
        ("path", "--k", 5),
        ("tune", "--method", "lasso", "--folds", 3),
        ("compare", "--method", "forward", "--folds", 2),
    ]
    for command, *rest in commands:
        shown = run(command, *common, *rest, "--plot", "plot.svg", "--report", "page.html", "--output", "table.xlsx")
        page = Path("page.html").read_text(encoding="utf-8")
        assert "[bold]_" in shown and "\x1b" not in shown
        assert "<script" not in page and "&lt;script&gt;" in page and "data:image/png" in page and "http" not in page
        cells = [cell for row in openpyxl.load_workbook("table.xlsx").active.iter_rows() for cell in row]
        assert any("=1+1" in str(cell.value) for cell in cells) and all(cell.data_type != "f" for cell in cells)
    run("fit", *common, "--k", 1, "--output", "table.csv")
    assert "\n'=1+1," in Path("table.csv").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--k", 2, "--ridge", -1), "ridge must be"),
        (("--k", 1, "--include", "age,bmi"), "more than k=1"),
        (("--k", 1, "--include", "bmx"), "Did you mean 'bmi'"),
        ((), "--k"),
        (("--k", "two"), "two"),
        (("--method", "laso"), "Did you mean 'lasso'"),
        (("--method", "lasso", "--k", 2), "no parameter 'k'"),
        (("--k", 2, "--save", FILE), "would replace an input"),
        (("--k", 2, "--save", "nowhere/model.json"), "missing or read-only"),
        (("--k", 2, "--plot", "plot.doc"), "must end in"),
        (("--k", 2, "--loss", "logistic"), "classes"),
    ],
)
def test_bad_options_are_explained(arguments, message, run):
    assert message in run("fit", *DIABETES, *arguments, fails=True)


@pytest.mark.parametrize(
    ("content", "message"),
    [("{}", "not a model"), ("a,b", "not a model"), ('{"format": "subsetopt model", "version": 9}', "version 9")],
)
def test_a_file_that_is_no_model_is_refused(content, message, run):
    Path("model.json").write_text(content)
    assert message in run("predict", "model.json", FILE, fails=True)


@pytest.mark.parametrize(
    "options",
    [("--loss", "quantile", "--quantile", 0.9), ("--group", "age,bmi"), ("--degree", 2, "--include", "age:sex")],
)
def test_a_saved_optimum_is_certified_on_its_own_terms(options, run):
    fit = run("fit", *DIABETES, "--k", 2, *options, "--save", "model.json", "--json")
    proof = run("certify", *DIABETES, "--model", "model.json", "--json")
    assert proof["status"] == "optimal" and proof["objective"] == pytest.approx(fit["objective"])


@pytest.mark.parametrize("command", ["tune", "compare"])
def test_a_continuous_target_is_no_class(command, run):
    assert "continuous" in run(command, FILE, "--target", "bmi", "--loss", "logistic", fails=True)
