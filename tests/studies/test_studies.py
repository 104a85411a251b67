"""Simulated designs, and a runner whose results depend on nothing but the study."""

import itertools
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace

import joblib
import numpy as np
import pandas as pd
import pytest
from dask.distributed import Client, LocalCluster, default_client
from matplotlib.figure import Figure
from oracle import ROOT, reference, simulate
from sklearn.linear_model import LinearRegression

from subsetopt import BestSubset, InputError, Lasso, Tuned, compare
from subsetopt.cli.main import main
from subsetopt.studies import Method, Setting, Study, load_study, metrics, plot_profile, presets, run_study
from subsetopt.studies.folder import Folder
from subsetopt.studies.simulation import Simulation

TOML = """
repetitions = 60
[design]
n = 40
p = 8
s = 3
snr = [0.5, 4]
[methods.best_subset]
[methods.lasso]
n_alphas = 30
"""


def comparable(results):
    timed = ("seconds", "relative_time", "integral", "history")
    return results.drop(columns=[name for name in results if any(word in name for word in timed)])


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    (folder / "small.toml").write_text(TOML)
    run_study(folder / "small.toml", folder / "out", n_jobs=1, report=False)
    return folder / "small.toml", comparable(pd.read_csv(folder / "out" / "results.csv"))


def wait_for_cells(folder, count):
    deadline = time.monotonic() + 300
    while len(list(folder.glob("cells/[!.]*.json"))) < count and time.monotonic() < deadline:
        time.sleep(0.005)


def test_a_killed_study_resumes(undisturbed, tmp_path):
    command = [sys.executable, "-m", "subsetopt", "study", undisturbed[0], "--out", tmp_path, "--jobs", "2"]
    with subprocess.Popen(command, start_new_session=True) as process:
        wait_for_cells(tmp_path, 5)
        os.killpg(process.pid, signal.SIGKILL)
    saved = {path: path.stat().st_mtime_ns for path in tmp_path.glob("cells/[!.]*.json")}
    assert 5 <= len(saved) < 120
    assert main(["study", str(undisturbed[0]), "--out", str(tmp_path), "--jobs", "1"]) == 0
    pd.testing.assert_frame_equal(comparable(pd.read_csv(tmp_path / "results.csv")), undisturbed[1])
    assert all(path.stat().st_mtime_ns == written for path, written in saved.items())
    assert "1,080 of 1,080 subsets (100%) were proved" in (tmp_path / "report.html").read_text()


def test_dask_survives_a_killed_worker_and_runs_folds(undisturbed, tmp_path, monkeypatch):
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        victim = next(iter(client.run(os.getpid).values()))
        write = Folder.write
        count = itertools.count(1)

        def write_and_kill(self, name, rows):
            write(self, name, rows)
            if next(count) == 5:
                os.kill(victim, signal.SIGKILL)

        monkeypatch.setattr(Folder, "write", write_and_kill)
        run_study(undisturbed[0], tmp_path, scheduler=cluster.scheduler_address, report=False)
        pd.testing.assert_frame_equal(comparable(pd.read_csv(tmp_path / "results.csv")), undisturbed[1])

        def scores():
            X, y = simulate(50, 6, 2, 0.3, 2)
            tuned, table = Tuned(BestSubset(), cv=3, n_jobs=2).fit(X, y), compare(X, y, [Lasso(0.1)], cv=2, n_jobs=2)
            return [*tuned.table_["score"], *table["error"]]

        client.wait_for_workers(2)
        assert victim not in client.run(os.getpid).values()
        before = cluster.scheduler.n_tasks
        with joblib.parallel_config(backend="dask"):
            remote = scores()
        with joblib.parallel_config(backend="sequential"):
            assert remote == pytest.approx(scores()) and cluster.scheduler.n_tasks >= before + 6


def test_a_study_by_address_needs_no_default_client(undisturbed, tmp_path):
    with pytest.raises(ValueError, match="No clients found"):
        default_client()
    study = load_study(undisturbed[0]).narrowed(2, snr=[4])
    options = {"processes": False, "protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster:
        results = run_study(study, tmp_path, scheduler=cluster.scheduler_address, report=False)
    expected = undisturbed[1].query("snr == 4 and repetition < 2")
    assert list(results["relative_test_error"]) == pytest.approx(list(expected["relative_test_error"]))


def test_narrowing_keeps_each_cells_result(undisturbed, tmp_path):
    results = run_study(load_study(undisturbed[0]).narrowed(3, snr=[4]), tmp_path, n_jobs=1, report=False)
    expected = undisturbed[1].query("snr == 4 and repetition < 3")
    assert list(results["relative_test_error"]) == pytest.approx(list(expected["relative_test_error"]))
    with pytest.raises(InputError, match="different study"):
        run_study(undisturbed[0], tmp_path)


def test_any_estimator_and_a_failing_one(tmp_path):
    methods = {"ols": LinearRegression(fit_intercept=False), "broken": Lasso(include=["nonesuch"])}
    results = run_study(Study("own", [Setting(30, 5, 2, 1.0, 0.5)], methods, repetitions=200), tmp_path, n_jobs=1)
    ols, broken = (results[results["method"] == name] for name in methods)
    assert ols["relative_test_error"].mean() == pytest.approx(
        1 + 5 / (30 - 5 - 1), abs=4 * ols["relative_test_error"].sem()
    )
    assert (
        set(broken["status"]) == {"failed"} and "broken failed in 200 cells" in (tmp_path / "report.html").read_text()
    )


def test_htt_low_agrees_with_r(tmp_path):
    study = load_study("htt-low").narrowed(40, snr=[0.05, 6], rho=[0.35], beta_type=[2])
    errors = run_study(study, tmp_path, n_jobs=1, report=False).groupby(["snr", "method"])["relative_test_error"]
    for row in (row for row in reference("htt_low")["results"] if row["snr"] in (0.05, 6)):
        key = row["snr"], row["method"]
        assert errors.mean()[key] == pytest.approx(
            row["relative_test_error"], abs=3.5 * np.hypot(errors.sem()[key], row["standard_error"])
        )


@pytest.mark.parametrize(
    "options", [{"rho": 0.7, "beta_type": 5}, {"rho": -0.3, "beta_type": "random"}, {"design": "incoherent"}]
)
def test_metrics_match_a_large_test_set(options):
    truth = Simulation(Setting(200_000, 9, 4, 2.0, **options), 0, 0)
    (X, y), guess = truth.sample(), truth.coefficients * 0.7 + 0.2 * np.eye(1, 9, 4)[0]
    found = metrics.regression_metrics(truth, guess, 0.1)
    assert found["test_error"] == pytest.approx(np.mean((y - X @ guess - 0.1) ** 2), rel=0.02)
    assert np.var(X @ truth.coefficients) / np.var(y - X @ truth.coefficients) == pytest.approx(2.0, rel=0.02)
    if "design" in options:
        assert np.abs(np.linalg.lstsq(X[:, :4], X[:, 4])[0]).sum() > 1.2  # the lasso needs less than 1


@pytest.mark.parametrize(
    ("kind", "expected"),
    [(1, [1, 0, 1, 0, 1]), (2, [1, 1, 1, 0, 0]), (3, [10, 5.25, 0.5, 0, 0]), (5, [1, 1, 1, 0.5, 0.25])],
)
def test_coefficient_types(kind, expected):
    assert list(Simulation(Setting(10, 5, 3, 1.0, beta_type=kind), 0, 0).coefficients) == expected


@pytest.mark.parametrize(
    ("old", "new"),
    [("repetitions", "repetition"), ("snr", "snrr"), ("n_alphas", "nalphas"), ("methods.lasso", "methods.laso")],
)
def test_a_mistyped_key_is_named(old, new, tmp_path):
    (tmp_path / "study.toml").write_text(TOML.replace(old, new))
    with pytest.raises(InputError, match=f"{new.split('.')[-1]}'. Did you mean"):
        load_study(tmp_path / "study.toml")


def test_every_preset_runs_when_shrunk(tmp_path):
    assert len(presets()) == 8
    for name in presets():
        study = load_study(name)
        if name in ("bpv-reduced", "warm-starts"):
            settings = [Setting(60, 8, 2, 4.0, 0.2, task=task) for task in {setting.task for setting in study.settings}]
            results = run_study(
                Study(name, settings, study.methods, 1, 0, study.axis, study.metrics), tmp_path / name, n_jobs=1
            )
            assert set(results["method"]) == set(study.methods) and "failed" not in set(results["status"])
    cold = results["start"] == "none"
    assert (
        set(results["status"]) == {"optimal"}
        and results["start_excess"][cold].isna().all()
        and (results["start_excess"][~cold] >= 0).all()
    )


def test_a_real_table_with_a_simulated_response(tmp_path):
    design = f"file = '{ROOT / 'examples' / 'diabetes.csv'}'"
    (tmp_path / "real.toml").write_text(TOML.replace("p = 8", design).replace("60\n[", "2\n["))
    assert (
        main(["study", str(tmp_path / "real.toml"), "--out", str(tmp_path / "out"), "--jobs", "1", "--snr", "100"]) == 0
    )
    results = pd.read_csv(tmp_path / "out" / "results.csv")
    assert set(results["p"]) == {11} and set(results["accuracy"]) == {1}


def test_the_integrals_of_a_history():
    history = [(1.0, 8.0, 0.0), (2.0, 5.0, 3.0), (4.0, 4.0, 4.0)]
    assert metrics.gap_integral(history, 4.0) == pytest.approx(1 + 0.5 + 2 * 0.2)
    assert metrics.gap_integral(history) == pytest.approx(1 + 1 + 2 * 0.4)


def test_a_profile_sets_all_solvers_against_the_best_one():
    times = {"quick": [1.0, 2.0, 1.0], "slow": [40.0, 80.0, None]}
    rows = [
        {"solver": solver, "start": "none", "repetition": number, "seconds_to_proof": seconds}
        for solver in times
        for number, seconds in enumerate(times[solver])
    ]
    ax = Figure().add_subplot()
    assert plot_profile(pd.DataFrame(rows), ax=ax) is ax
    quick, slow = (dict(zip(*line.get_data(), strict=True)) for line in ax.lines)
    assert (quick[1], slow[1], slow[40], max(slow.values())) == (1, 0, 2 / 3, 2 / 3)
    assert len({line.get_linestyle() for line in ax.lines}) == len({line.get_marker() for line in ax.lines}) == 2


def test_a_study_keeps_histories_and_takes_a_function_as_a_start(tmp_path):
    def marginal(X, y, k):
        return np.argsort(-np.abs(X.T @ y))[:k]

    methods = {
        f"{solver} {name}": Method(
            BestSubset(ridge=0.1, solver=solver, start=start, presolve=False),
            size="known",
            labels={"solver": solver, "start": name},
        )
        for solver in ("native", "perspective")
        for name, start in {"mine": marginal, "none": "none"}.items()
    }
    results = run_study(Study("starts", [Setting(n=40, p=8, s=3, snr=1, rho=0.7)], methods, 1), tmp_path, n_jobs=1)
    assert (results["status"] == "optimal").all()
    assert (results["primal_integral"] <= results["primal_dual_integral"] + 1e-6).all()
    last = pd.read_csv(tmp_path / "histories.csv").groupby("method", sort=False).last()
    assert last["best"].tolist() == pytest.approx(results["objective"].tolist())
    assert all((tmp_path / f"profile_solvers_seconds_to_proof.{kind}").exists() for kind in ("png", "svg", "pdf"))


def test_local_minima_are_set_against_the_global_one(tmp_path):
    study = load_study("local-minima")
    study = replace(study, settings=[Setting(n=30, p=8, s=4, snr=2, rho=0.9)], repetitions=3)
    results = run_study(study, tmp_path, n_jobs=1, report=False)
    shares = results.groupby("method")["at_global_minimum"].mean()
    assert shares["exact"] == 1 and shares.min() < 1
    assert ((results["own_gap"] <= 1e-6) == results["at_global_minimum"].astype(bool)).all()
