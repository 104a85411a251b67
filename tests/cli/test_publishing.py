"""Stability, intervals, groups of rows and the report, at the command line."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

import subsetopt as so
from subsetopt.report import analysis
from subsetopt.selection import runs

N, RANDOM = 80, np.random.default_rng(3)
X = pd.DataFrame(RANDOM.normal(size=(N, 3)), columns=list("abc")).assign(site=RANDOM.choice(["north", "south"], N))
y, PATIENT = (X["a"] + RANDOM.normal(size=N)).to_numpy(), np.arange(N) // 4
TABLE = ("table.csv", "--target", "y", "--row-groups", "patient")


@pytest.fixture(autouse=True)
def table(run):
    X.assign(y=y, patient=[f"p{own}" for own in PATIENT]).to_csv("table.csv", index=False)


@pytest.mark.parametrize(
    ("options", "method"), [(("--k", 2), so.BestSubset(2)), (("--by", "bic"), so.Tuned(so.BestSubset(), by="bic"))]
)
def test_stability_is_that_of_python(options, method, run):
    options = (*TABLE, *options, "--resamples", 6, "--subsample", 0.5, "--seed", 2, "--json")
    found = run("stability", *options, "--output", "shares.csv")["stability"]
    expected = so.stability(method, X, y, 6, subsample=0.5, row_groups=PATIENT, random_state=2)
    assert [tuple(own["features"]) for own in found["runs"]] == list(expected.runs["features"])
    assert list(pd.read_csv("shares.csv")["count"]) == list(expected.features["count"])
    assert found["scheme"] == "subsamples of 50% of the 20 groups" and found["proved"] == 6
    assert run("tune" if "--by" in options else "fit", *options)["stability"] == found


def test_holdout_is_that_of_python_and_resamples_leave_it_alone(run):
    options = ("--by", "aic", "--holdout", 0.4, "--level", 0.9, "--seed", 1, "--resamples", 2, "--json")
    found = run("tune", *TABLE, *options, "--output", "terms.csv", "--save", "model.json")
    expected = so.intervals(
        so.Tuned(so.BestSubset(), by="aic"), X, y, 0.4, level=0.9, row_groups=PATIENT, random_state=1
    )
    for terms in (pd.DataFrame(found["intervals"]["terms"]), pd.read_csv("terms.csv")):
        pd.testing.assert_frame_equal(terms, expected.table, check_dtype=False)
    assert so.load("model.json").coef_ == pytest.approx(expected.model.coef_)
    assert found["intervals"]["errors"] == "cluster-robust (CR3)" and found["stability"]["scheme"].endswith(
        "the 12 groups"
    )


@pytest.mark.parametrize(
    "command",
    [("tune", "--k", 1), ("compare", "--method", "forward", "--folds", 2), ("certify", "--method", "forward")],
)
def test_every_inner_fold_keeps_groups_whole(command, run, monkeypatch):
    patient_of, sides, by_folds = dict(zip(y.round(9), PATIENT, strict=True)), [], runs.by_folds

    def watched(sweeps, rows, splits, *rest):
        sides.extend([{patient_of[value] for value in rows.y[part].round(9)} for part in split] for split in splits)
        return by_folds(sweeps, rows, splits, *rest)

    monkeypatch.setattr(runs, "by_folds", watched)
    run(command[0], *TABLE, *command[1:])
    assert sides and not any(train & test for train, test in sides)


def test_the_report_says_what_was_done_and_names_stay_text(run):
    odd = r"<b>$\frac$"
    X.assign(y=np.append(y[1:], np.nan), site=X["site"].replace("south", odd)).rename(columns={"a": odd}).to_csv(
        "odd.csv"
    )
    options = ("--k", 2, "--include", "site", "--exclude", "c", "--holdout", 0.5, "--resamples", 2)
    run("fit", "odd.csv", "--target", "y", *options, "--report", "page.html")
    page = BeautifulSoup(Path("page.html").read_text(encoding="utf-8"), "html.parser")
    facts = dict([cell.text for cell in row] for row in page.table)
    assert facts["call"] == f"subsetopt fit odd.csv --target y {' '.join(map(str, options))} --report page.html"
    assert (facts["forced in"], facts["excluded"], facts["version"]) == ("site", "c", f"subsetopt {so.__version__}")
    assert facts["rows used"].startswith("79, after 1") and f"reference levels: site={odd}" in page.text
    captions = ["95% intervals", "Contribution", "Effects on y", "Residuals (on the held-out rows)", "How often"]
    assert all(image["alt"].startswith(own) for image, own in zip(page("img"), captions, strict=True))


@pytest.mark.parametrize(
    ("options", "caption"),
    [
        (("--target", "site", "--loss", "logistic"), "Calibration"),
        (("--target", "time,event", "--loss", "cox", "--strata", "site"), "Survival by predicted risk"),
        (("--target", "a,b"), "Residuals"),
    ],
)
def test_each_outcome_has_its_picture_after_the_model(options, caption, run, monkeypatch):
    titles = []
    monkeypatch.setattr(
        analysis,
        "write_page",
        lambda *page: titles.extend(f.get_suptitle() or f.axes[0].get_title("left") for f in page[-1]),
    )
    X.assign(time=np.exp(y), event=np.arange(N) % 3 > 0).to_csv("table.csv", index=False)
    run("fit", "table.csv", "--k", 1, *options, "--report", "page.html")
    plt.close("all")
    effects = f"Effects on {options[1].replace(',', ', ')}, others at typical values"
    assert titles == ["Contribution of each feature", effects, f"{caption} (apparent: on the training rows)"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--level", 0.9), "--level goes with --holdout"),
        (("--subsample", 0.5), "--subsample goes with --resamples"),
        (("--holdout", 1), "between 0 and 1"),
        (("--resamples", 0), "at least 1"),
        (("--validate", 0), "--validate"),
        (("--holdout", 0.5, "--export", "model.lp"), "no --holdout"),
    ],
)
def test_bad_options_are_explained(options, message, run):
    assert message in run("fit", *TABLE, "--k", 1, *options, fails=True)


@pytest.mark.parametrize(
    ("options", "method"),
    [(("fit", "--k", 2), so.BestSubset(2)), (("tune", "--by", "bic"), so.Tuned(so.BestSubset(), by="bic"))],
)
def test_validation_is_that_of_python(options, method, run):
    options = (options[0], *TABLE, *options[1:], "--validate", 4, "--seed", 2)
    expected = so.validate(method, X, y, 4, row_groups=PATIENT, random_state=2)
    found = run(*options, "--json")["validation"]
    assert found["scores"]["r2"] == pytest.approx(expected.scores.loc["r2"].to_dict()) and found["made"] == 4
    assert expected.summary() in run(*options, "--report", "page.html")
    assert expected.summary().html in Path("page.html").read_text(encoding="utf-8")
