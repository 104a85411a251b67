"""The native search when it is cut into tiny tasks, stopped, threaded, resumed, or sent down the wide route."""

import itertools
import warnings

import numpy as np
import pandas as pd
import pytest
from oracle import KINDS, awkward, dataset, objective, optimum, reference, simulate, subsets, tolerance
from scipy import sparse

from subsetopt import BestSubset, BooleanRelaxation, GapWarning, InputError, PenalizedSubset
from subsetopt.data import encoding
from subsetopt.heuristics import scorers
from subsetopt.numerics import columns
from subsetopt.search import driver, frontier, launcher
from subsetopt.search.node_solvers import compiled


@pytest.fixture
def tiny_tasks(monkeypatch):
    monkeypatch.setattr(launcher, "BUDGET", 1.0)


def stop_after(monkeypatch, tasks):
    """Press Ctrl-C as the search takes in its next result."""
    settle, count = frontier.Frontier.settle, itertools.count()

    def interrupted(self, task, result):
        if next(count) == tasks:
            raise KeyboardInterrupt
        return settle(self, task, result)

    monkeypatch.setattr(frontier.Frontier, "settle", interrupted)


def r_names(model):
    return sorted(name.replace("=", "") for name, value in zip(model.column_names_, model.coef_, strict=True) if value)


def test_hitters_matches_leaps():
    X, y = dataset("Hitters", "Salary")
    known, weights = reference("hitters"), 1 + np.arange(1, len(y) + 1) % 3
    path, weighted = BestSubset(k=19, n_best=3).path(X, y), BestSubset(k=8).path(X, y, sample_weight=weights)
    triples = [model for best in path[1:7] for model in (best, *best.runners_up_)]
    for models, rows in (
        (path[1:], known["best"]),
        (triples, known["three_best"]),
        (weighted[1:], known["weighted"]["models"]),
    ):
        for model, row in zip(models, rows, strict=True):
            assert r_names(model) == sorted(row["columns"])
            assert model.rss_ == pytest.approx(row["rss"], rel=1e-10)
    assert set(path.to_frame()["status"]) == {"optimal"}


@pytest.mark.parametrize("ridge", [0.0, 0.02])
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "single"])
def test_deeper_trees_agree_with_enumeration(kind, ridge, monkeypatch):
    X, y = awkward(kind, 1, n=30, p=11)
    best = [optimum(X, y, k, ridge) for k in range(8)]
    for budget in (launcher.BUDGET, 1.0):
        monkeypatch.setattr(launcher, "BUDGET", budget)
        for model, value in zip(BestSubset(7, ridge, start="none").path(X, y), best, strict=True):
            assert model.certificate_.status == "optimal"
            assert model.certificate_.objective == pytest.approx(value, abs=tolerance(y, value))


@pytest.mark.parametrize("seed", range(6))
def test_sparse_leaf_scan_finds_a_triple_that_no_pair_hints_at(seed):
    random = np.random.default_rng(seed)
    X = random.standard_normal((60, 80))
    a, b, c = random.choice(80, 3, replace=False)
    y = random.standard_normal(60)
    X[:, c] = -X[:, a] - X[:, b] + 0.05 * y
    y += 0.3 * random.standard_normal(60)
    model = BestSubset(3).fit(X, y)
    assert set(np.flatnonzero(model.support_)) == {a, b, c} and model.certificate_.status == "optimal"


@pytest.mark.filterwarnings("ignore::subsetopt.GapWarning")
@pytest.mark.usefixtures("tiny_tasks")
@pytest.mark.parametrize(
    ("kind", "ridge"), [("correlated", 0), ("dependent", 0), ("collinear", 0), ("plain", 0.01), ("wide", 0.1)]
)
def test_bound_is_valid_and_rises_wherever_the_search_is_stopped(kind, ridge, monkeypatch):
    X, y = awkward(kind, 2, n=18, p=13)
    best, bounds = optimum(X, y, 5, ridge), []
    for tasks in range(200):
        with monkeypatch.context() as patch:
            stop_after(patch, tasks)
            proof = BestSubset(5, ridge, start="none").fit(X, y).certificate_
        assert proof.lower_bound <= best + tolerance(y, best) and proof.objective >= best - tolerance(y, best)
        bounds.append(proof.lower_bound)
        if proof.status == "optimal":
            break
        assert proof.status == "interrupted"
    assert proof.status == "optimal" and len(bounds) > 2 and bounds == sorted(bounds)


@pytest.mark.parametrize("gap_tol", [1e-9, 0.05])
def test_threads_change_nothing(gap_tol, monkeypatch):
    monkeypatch.setattr(launcher, "BUDGET", 2e4)
    X, y = simulate(40, 26, 8, 0.8, 0.5)
    one, three = (BestSubset(9, n_jobs=jobs, gap_tol=gap_tol, start="none").fit(X, y).certificate_ for jobs in (1, 3))
    assert (one.features, one.nodes, one.lower_bound) == (three.features, three.nodes, three.lower_bound)
    assert (
        one.lower_bound
        <= BestSubset(9).fit(X, y).certificate_.objective
        <= one.objective
        <= one.lower_bound / (1 - gap_tol)
    )


@pytest.mark.usefixtures("tiny_tasks")
def test_a_full_queue_overflows_to_a_small_stack(monkeypatch):
    X, y = simulate(40, 26, 8, 0.8, 0.5)
    expected, sizes, push = BestSubset(9).fit(X, y), [], frontier.Frontier._push

    def cramped(self, node):
        self.capacity = 3
        push(self, node)
        sizes.append(len(self.queue))

    monkeypatch.setattr(frontier.Frontier, "_push", cramped)
    assert BestSubset(9, start="none").fit(X, y).selected_ == expected.selected_
    assert max(sizes) == 3


@pytest.mark.parametrize("layout", ["dense", "float32", "sparse", "mapped"])
@pytest.mark.parametrize("ridge", [0.0, 0.01, 0.5])
def test_wide_route_agrees_with_enumeration(layout, ridge, monkeypatch, tmp_path):
    monkeypatch.setattr(columns, "COPY_LIMIT", 0)
    monkeypatch.setattr(compiled, "fits_dense", lambda space, free, strict: len(free) <= 4)
    for seed, kind in enumerate(("wide", "correlated", "duplicate", "constant", "offset", "dummies")):
        X, y = awkward(kind, seed, p=10)
        X = X.astype(np.float32) if layout == "float32" and kind not in ("offset", "duplicate") else X
        np.save(tmp_path / f"{seed}.npy", X)
        given = {"sparse": sparse.csr_array(X), "mapped": np.load(tmp_path / f"{seed}.npy", mmap_mode="r")}.get(
            layout, X
        )
        options = (
            {"groups": [[j] for j in range(X.shape[1] - 2)] + [[X.shape[1] - 2, X.shape[1] - 1]]} if seed % 2 else {}
        )
        options |= {"fit_intercept": kind != "constant", "include": [2] * (seed == 0)}
        proof = BestSubset(3, ridge, start="none", **options).fit(given, y).certificate_
        best = optimum(X, y, 3, ridge, **options)
        assert proof.status == "optimal" and proof.objective == pytest.approx(best, abs=tolerance(y, best))


def test_very_wide_certificate_covers_a_column_that_screening_misses():
    random = np.random.default_rng(0)
    X, hidden = random.standard_normal((300, 7000)), random.standard_normal(300)
    X[:, 5] = X[:, 6999] + 0.5 * hidden
    y = hidden + 0.1 * random.standard_normal(300)
    X[:, 6999] -= y * (X[:, 6999] @ y) / (y @ y)
    assert X.shape[1] > scorers.GRAM_LIMIT
    model = BestSubset(2, ridge=0.05, start="none").fit(X, y)
    assert model.selected_ == ["x5", "x6999"] and model.certificate_.status == "optimal"


def test_wide_data_without_a_ridge_says_what_would_help():
    X, y = simulate(40, 400, 3, 0.2, 50)
    with pytest.warns(GapWarning) as caught:
        model = BestSubset(9, time_limit=0.2).fit(X, y)
    assert "ridge" in str(caught[0].message) and "certifiable" in str(caught[0].message)
    assert model.support_[[0, 199, 399]].all() and model.certificate_.status == "time_limit"


@pytest.mark.filterwarnings("ignore::subsetopt.GapWarning")
@pytest.mark.usefixtures("tiny_tasks")
def test_checkpoint_resumes_and_refuses_other_problems(tmp_path, monkeypatch):
    X, y = simulate(30, 16, 6, 0.7, 0.5)
    file, model = tmp_path / "search.ckpt", BestSubset(6, start="none", checkpoint=tmp_path / "search.ckpt")
    for rounds in range(1, 500):  # each call gets four tasks, so only the file can carry it to the end
        with monkeypatch.context() as patch:
            stop_after(patch, 4)
            if model.fit(np.asfortranarray(X) if rounds % 2 else X, y).certificate_.status == "optimal":
                break
    assert rounds > 2 and model.certificate_.status == "optimal"
    assert model.certificate_.objective == pytest.approx(optimum(X, y, 6))
    saved = file.read_bytes()
    for changes, target in (({"k": 5}, y), ({"ridge": 0.1}, y), ({"exclude": [0]}, y), ({}, y + np.eye(1, 30)[0])):
        with pytest.raises(InputError, match="other data or settings"):
            BestSubset(**model.get_params() | changes).fit(X, target)
    assert file.read_bytes() == saved
    file.write_bytes(saved[:-20])
    with pytest.raises(InputError, match="damaged"):
        model.fit(X, y)


@pytest.mark.parametrize("kind", ["plain", "correlated", "dependent", "wide", "exact", "scales"])
@pytest.mark.parametrize("ridge", [0.0, 0.1])
def test_penalized_subset_agrees_with_enumeration(kind, ridge):
    X, y = awkward(kind, 4)
    values = {subset: objective(X, y, subset, ridge) for subset in subsets(X.shape[1], X.shape[1], include=(2,))}
    alphas = np.var(y) * np.array([1, 0.1, 0.02, 1e-3, 1e-5])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        path = PenalizedSubset(ridge=ridge, include=[2]).path(X, y, alphas)
        single = PenalizedSubset(alphas[2], ridge, include=[2]).fit(X, y)
    for alpha, model in zip([*alphas, alphas[2]], [*path, single], strict=True):
        best = min(value + alpha * (len(subset) - 1) for subset, value in values.items())
        assert model.certificate_.status == "optimal" and model.certificate_.objective == pytest.approx(best, rel=1e-8)


def test_progress_is_shown_when_asked_for(capsys):
    BestSubset(3, verbose=True).fit(*awkward("plain", 0))
    captured = capsys.readouterr()
    assert captured.out == "" and all(word in captured.err for word in ("best", "bound", "gap", "time"))


def test_a_stopped_search_has_the_bound_of_the_boolean_relaxation(monkeypatch):
    monkeypatch.setattr(driver, "RELAXATION_GRACE", 600.0)
    X, y = simulate(40, 200, 6, 0.9, 1)
    stop_after(monkeypatch, 0)
    with pytest.warns(GapWarning, match="Interrupted"):
        stopped = BestSubset(6, ridge=0.01).fit(X, y).certificate_
    assert stopped.lower_bound == pytest.approx(
        BooleanRelaxation(6, ridge=0.01).fit(X, y).certificate_.lower_bound, rel=1e-3
    )


def test_more_runners_up_are_asked_for_than_there_are_subsets():
    X, y = awkward("plain", 0)
    model = BestSubset(3, n_best=10**12).fit(X, y)
    listed = [other.certificate_.objective for other in (model, *model.runners_up_)]
    assert listed == pytest.approx(sorted(objective(X, y, subset) for subset in subsets(8, 3, exact=True)))


def test_a_checkpoint_does_not_depend_on_how_a_frame_is_encoded(tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    X, y = pd.DataFrame({"a": random.random(200), "f": pd.Categorical(np.arange(200) % 40)}), random.random(200)
    model = BestSubset(1, checkpoint=tmp_path / "search.gz")
    expected = model.fit(X, y).rss_
    monkeypatch.setattr(encoding, "SMALL_CELLS", 0)
    assert sparse.issparse(encoding.encode(X).matrix) and model.fit(X, y).rss_ == pytest.approx(expected)
