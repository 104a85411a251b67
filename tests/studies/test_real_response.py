"""Studies on a table's real response, a start of one's own, and folders that were begun with assisted solvers."""

import numpy as np
import pandas as pd
import pytest
from oracle import ROOT, objective, optimum, simulate
from sklearn.base import BaseEstimator

from subsetopt import BestSubset, BestSubsetClassifier, InputError, Lasso
from subsetopt.cli.main import main
from subsetopt.studies import Method, Setting, Study, load_study, observed, run_study

X, y = simulate(60, 6, 3, 0.5, 2)
FILE = ROOT / "examples" / "diabetes.csv"
REAL = f"repetitions = 1\n[design]\nfile = '{FILE}'\ntarget = 'progression'\ns = [2, 3]\n"
WARM = "[warm_starts]\nstarts = ['none', 'forward']\nsolvers = ['native', 'cutting_plane/scip']\n"


class MostCorrelated(BaseEstimator):
    def __init__(self, count=2):
        self.count = count

    def fit(self, X, y):
        self.support_ = np.argsort(-np.abs(np.corrcoef(X.T, y)[-1, :-1]))[: self.count]
        return self

    def get_support(self):
        return self.support_


def test_the_error_is_that_of_rows_held_out(tmp_path):
    setting = Setting(n=30, p=6, s=2, X=X, y=y + 100)
    study = Study("real", [setting], {"known": Method(BestSubset(), "known"), "lasso": Lasso()}, repetitions=2)
    results = run_study(study, tmp_path, n_jobs=1)
    train, validation, test = observed.split(setting, 0, 0)
    assert len(np.unique(np.concatenate([train[1], validation[1], test[1]]))) == 60
    error = np.mean((BestSubset(2).fit(*train).predict(test[0]) - test[1]) ** 2)
    assert results["test_error"][0] == pytest.approx(error) and results["test_error"].nunique() == 4
    assert (tmp_path / "test_error.png").exists() and "accuracy" not in results
    with pytest.raises(InputError, match="different study"):
        run_study(Study("real", [Setting(n=30, p=6, s=2, X=X, y=-y)], study.methods, repetitions=2), tmp_path)


def test_classes_may_have_any_two_labels(tmp_path):
    setting = Setting(n=30, p=6, s=2, X=X, y=np.where(y > 0, "up", "down"), task="classification")
    study = Study("real", [setting], {"best": Method(BestSubsetClassifier(ridge=0.1), "known")}, repetitions=1)
    assert run_study(study, tmp_path, n_jobs=1, report=False)["auc"][0] > 0.7


def test_a_heuristic_of_ones_own_is_a_start(tmp_path):
    model = BestSubset(solver="big_m", raw=True, start=MostCorrelated())
    methods = {"mine": Method(model, "known", labels={"solver": "big_m", "start": "mine"}), "tuned": Lasso()}
    study = Study("starts", [Setting(n=60, p=6, s=2, X=X, y=y)], methods, repetitions=1)
    mine, tuned = run_study(study, tmp_path, n_jobs=1, report=False).to_dict("records")
    assert mine["start_objective"] == pytest.approx(objective(X, y, MostCorrelated().fit(X, y).support_))
    assert mine["start_accepted"] and mine["solver_bound"] == pytest.approx(optimum(X, y, 2))
    assert "No rows are left to tune on" in tuned["error"]


def test_warm_starts_on_a_whole_table_at_the_command_line(tmp_path):
    (tmp_path / "real.toml").write_text(REAL + WARM)
    assert main(["study", str(tmp_path / "real.toml"), "--out", str(tmp_path / "out"), "--jobs", "1"]) == 0
    results, table = pd.read_csv(tmp_path / "out" / "results.csv"), pd.read_csv(FILE).to_numpy()
    assert results["objective"].tolist() == pytest.approx(
        [optimum(table[:, :-1], table[:, -1], s) for s in results["s"]]
    )
    assert results["relaxation_bound"].isna().all() and results["solver_bound"].notna().sum() == 4
    assert run_study(tmp_path / "real.toml", tmp_path / "out", report=False)["nodes"].equals(results["nodes"])


def test_a_folder_of_assisted_runs_goes_on_as_it_began(tmp_path):
    (tmp_path / "raw.toml").write_text(REAL + WARM)
    (tmp_path / "assisted.toml").write_text(REAL + WARM + "raw = false\n")
    first = run_study(tmp_path / "assisted.toml", tmp_path / "out", n_jobs=1, report=False)
    next((tmp_path / "out" / "cells").iterdir()).unlink()
    with pytest.warns(UserWarning, match="raw = false"):
        again = run_study(tmp_path / "raw.toml", tmp_path / "out", n_jobs=1, report=False)
    assert again["relaxation_bound"].equals(first["relaxation_bound"]) and first["relaxation_bound"].notna().sum() == 4


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (REAL.replace("'progression'", "'progresion'"), "Did you mean"),
        (REAL + "snr = 2\n", "nothing is simulated"),
        (REAL + "n = 500\n", "at least n=500 rows"),
        (REAL + "task = 'classification'\n", "two classes"),
        ("metrics = ['f1']\n" + REAL, "With a real response"),
    ],
)
def test_what_does_not_suit_a_real_response_is_refused(text, message, tmp_path):
    (tmp_path / "real.toml").write_text(text + WARM)
    with pytest.raises(InputError, match=message):
        load_study(tmp_path / "real.toml")
