"""A file past the limits is read in stretches, and gives what it would give whole."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import subsetopt as so
from subsetopt.cli.main import main
from subsetopt.data.cross_products import CrossProducts, Summing, summed
from subsetopt.data.encoding import encode
from subsetopt.data.reader import limits, stream

ROWS = 600
TUNE = ("--target", "y", "--by", "bic", "--json")


def table():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(ROWS, 4)).round(4), columns=list("abcd"))
    frame["code"] = np.where(np.arange(ROWS) < 400, random.choice([7, 9], ROWS), 3)
    frame["town"] = np.where(np.arange(ROWS) < 450, random.choice(["Ulm", "Köln"], ROWS), "Aachen")
    frame["w"] = random.uniform(0.5, 2, ROWS).round(2)
    effects = frame.a - frame.c + (frame.town == "Ulm") + (frame.code == 7)
    return frame.assign(y=(5 + effects + random.normal(size=ROWS)).round(4))


def with_gaps(frame):
    frame.loc[[130, 380, 590], "a"] = np.nan
    frame.loc[[200, 201, 420], "town"] = None
    frame.loc[500, "y"] = np.nan
    return frame


@pytest.fixture
def shrink(monkeypatch):
    def call():
        monkeypatch.setattr(limits, "MAX_CELLS", 1000)
        monkeypatch.setattr(stream, "STRETCH_BYTES", 3000)
        monkeypatch.setattr(stream, "STRETCH_CELLS", 1)
        monkeypatch.setattr(stream, "LEAST_ROWS", 70)

    return call


def with_total(frame):
    return pd.concat([frame, frame.select_dtypes("number").sum().round(4).to_frame().T])


FORMS = {
    "csv": lambda frame: frame.to_csv(index=False).encode(),
    "parquet": lambda frame: frame.to_parquet(row_group_size=250),
    "categories": lambda frame: frame.astype({"town": pd.CategoricalDtype(["Ulm", "Aachen", "Köln"])}).to_parquet(),
    "booleans": lambda frame: frame.assign(b=(frame.a > 0).astype("boolean").mask(frame.index == 333)).to_parquet(),
    "gzip": lambda frame: gzip.compress(frame.to_csv().encode()),
    "german": lambda frame: frame.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n").encode("cp1252"),
    "utf16": lambda frame: frame.to_csv(index=False, sep="\t").encode("utf-16"),
    "mac": lambda frame: frame.to_csv(index=False, lineterminator="\r").encode(),
    "notes": lambda frame: f"Survey of 2020\n\n{frame.to_csv(index=False)}\nSource: the office\n".encode(),
    "joined": lambda frame: (frame[:300].to_csv(index=False) + "\n" + frame[300:].to_csv(index=False)).encode(),
    "total": lambda frame: with_total(frame).to_csv(index=False).encode(),
    "line breaks": lambda frame: frame.replace("Ulm", "Ulm\nan der\nDonau").to_csv(index=False).encode(),
}


def assert_alike(streamed, whole):
    for name in ("selected", "rows_used", "rows_dropped", "status", "reference_levels"):
        assert streamed.get(name) == whole.get(name)
    assert list(streamed["coefficients"]) == list(whole["coefficients"])
    for name in {"coefficients", "intercept", "score"} & set(whole):
        assert streamed[name] == pytest.approx(whole[name], rel=1e-9)
    for name, fill in whole.get("fills", {}).items():
        assert streamed["fills"][name] == (fill if isinstance(fill, str) else pytest.approx(fill, rel=1e-9))


@pytest.mark.parametrize("missing", ["drop", "level", "impute"])
@pytest.mark.parametrize("form", FORMS)
def test_each_form_and_policy(form, missing, run, shrink):
    Path("table").write_bytes(FORMS[form](with_gaps(table())))
    arguments = ("tune", "table", *TUNE, "--missing", missing, "--weights", "w")
    whole = run(*arguments)
    shrink()
    assert_alike(run(*arguments), whole)


@pytest.mark.parametrize(
    "arguments",
    [
        ("fit", "--k", "3", "--factor", "code", "--include", "b", "--exclude", "d", "--offset", "w"),
        ("fit", "--method", "lasso", "--alpha", "0.05", "--no-intercept", "--skip-rows", "2,100-250,555"),
        ("fit", "--k", "4", "--group", "a,b", "--negative", "a", "--min-level-rows", "230"),
        ("tune", "--method", "forward", "--validation", "other.csv"),
    ],
)
@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_options(form, arguments, run, shrink):
    Path("table").write_bytes(FORMS[form](table()))
    table()[::9].to_csv("other.csv", index=False)
    arguments = (arguments[0], "table", "--target", "y", "--json", *arguments[1:])
    whole = run(*arguments)
    shrink()
    assert_alike(run(*arguments), whole)


def test_every_output_and_command(run, shrink, capsys):
    Path("table.csv").write_bytes(FORMS["csv"](with_gaps(table())))
    with_gaps(table())[195:205].to_csv("new.csv", index=False)
    common = ("table.csv", "--target", "y", "--missing", "impute")
    run("fit", *common, "--k", "3", "--save", "whole.json")
    gap = run("certify", *common, "--features", "a,b", "--json")["gap"]
    shrink()
    assert main(["tune", *common, "--k", "3", "--save", "model.json", "--report", "page.html", "--verbose"]) == 0
    said = capsys.readouterr()
    assert "cross-validation" in said.out and "599 rows used; 1 left out" in said.out
    assert "read in batches" in said.err and "% of the file" in said.err and "('a' 3)" in said.err
    ours, theirs = (pd.DataFrame(run("predict", name, "new.csv", "--json")) for name in ("model.json", "whole.json"))
    pd.testing.assert_frame_equal(ours, theirs, rtol=1e-9)
    assert run("certify", *common, "--features", "a,b", "--json")["gap"] == pytest.approx(gap)
    assert len(run("path", *common, "--json")["models"]) == 8


def test_each_fold_fills_gaps_from_its_own_rows():
    frame = table().drop(columns="town")
    frame["a"] = frame.a.mask(frame.b > 0.5) + 1e6
    fold = np.arange(ROWS) // 200
    parts = [summed([part[:90], part[90:]], Summing(("y",), "w", imputed={"a"})) for _, part in frame.groupby(fold)]
    ours = so.Tuned(so.BestSubset(3)).fit(CrossProducts.of_folds(parts))
    mean = np.average(frame.a.dropna(), weights=frame.w[frame.a.notna()])
    X = encode(frame.drop(columns=["y", "w"]), fills={"a": mean})
    theirs = so.Tuned(so.BestSubset(3), cv=fold).fit(X, frame.y, frame.w)
    np.testing.assert_allclose(ours.table_.score, theirs.table_.score, rtol=1e-8)


@pytest.mark.parametrize(
    ("column", "cell"),
    [("a", "oops"), ("a", "inf"), ("y", "n.d."), ("w", "-1"), ("town", "ulm"), ("a", "1,2"), ("town", '"Ulm')],
)
def test_a_late_bad_cell_gets_the_usual_error(column, cell, run, shrink):
    frame = table().astype(object)
    frame.loc[470, column] = "@"
    Path("table").write_text(frame.to_csv(index=False).replace("@", cell), encoding="utf-8")
    arguments = ("tune", "table", *TUNE, "--weights", "w")
    usual = run(*arguments, fails=True).splitlines()[-1]
    shrink()
    assert run(*arguments, fails=True).splitlines()[-1] == usual
    assert "472" in usual


def test_decimal_marks_must_agree_across_stretches(run, shrink):
    cells = ["1,250"] * 500 + ["1,5"] * 100
    table().assign(d=cells)[["d", "code", "w", "y"]].round().to_csv("table", index=False)
    shrink()
    assert "decimal" in run("tune", "table", *TUNE, fails=True)


def test_losing_most_rows_is_refused(run, shrink):
    table().assign(b=lambda frame: frame.b.where(frame.index < 200)).to_csv("table", index=False)
    shrink()
    assert "only 200 complete rows of 600" in run("tune", "table", *TUNE, fails=True)


@pytest.mark.parametrize(
    "option", [("--loss", "gamma"), ("--degree", "2"), ("--holdout", "0.5"), ("--resamples", "9"), ("--by", "press")]
)
def test_a_job_that_needs_rows_is_refused_at_once(option, run, shrink):
    Path("table").write_bytes(FORMS["csv"](table()))
    shrink()
    error = run("tune", "table", "--target", "y", *option, fails=True)
    assert "past the limit" in error and option[0] in error and "needs the rows" in error
