"""The scan in blocks, forced onto small tables, against enumeration."""

import math
import warnings
from itertools import combinations

import numpy as np
import pytest
from oracle import KINDS, awkward, objective, subsets

import subsetopt as so
from subsetopt.constraints import AtMost, Sign
from subsetopt.search import block_scan
from subsetopt.search.node_solvers import blocks


@pytest.fixture
def scans(monkeypatch):
    """Have the solver take every node that it can, in tiny blocks. Returns the picks of each scan."""
    for name, value in {"FEWEST_FOR_ONE_TARGET": 2, "FEWEST_FOR_SEVERAL": 2, "MOST_HEAVY_TRIPLES": -1}.items():
        monkeypatch.setattr(blocks, name, value)
    monkeypatch.setattr(blocks, "fits_dense", lambda *_, **__: False)
    monkeypatch.setattr(blocks, "STRIP_WIDTHS", (3, 3))
    monkeypatch.setattr(blocks, "PAIR_BLOCK", (3, 4))
    monkeypatch.setattr(block_scan, "PAIR_BLOCK", (2, 4))
    monkeypatch.setattr(block_scan, "TRIPLE_BLOCK", (2, 3))
    picks, scan = [], blocks.BlockSolver._scan
    monkeypatch.setattr(blocks.BlockSolver, "_scan", lambda *given: picks.append(given[-1]) or scan(*given))
    return picks


def total(X, Y, subset):
    return sum(objective(X, y, subset) for y in Y.reshape(len(X), -1).T)


def wide(seed, targets=1, n=9, p=22):
    random = np.random.default_rng(seed)
    X = random.standard_normal((n, p)) + random.choice([0, 30]) * random.standard_normal((n, 1))
    X[:, 7], X[:, 9] = 2 * X[:, 3], X[:, 0] - X[:, 1]
    return X, random.standard_normal((n, targets)).squeeze()


@pytest.mark.parametrize(("k", "include"), [(2, ()), (3, ()), (3, (1,)), (4, (5,))])
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in ("single", "constant_target")])
def test_awkward_tables(kind, k, include, scans):
    X, y = awkward(kind, k)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", so.GapWarning)
        proof = so.BestSubset(k, include=list(include), start="none").fit(X, y).certificate_
    best = min(objective(X, y, subset) for subset in subsets(X.shape[1], k, include))
    rounding = 1e-22 * objective(X, y, ())
    slack = 1e-5 if kind in ("offset", "collinear", "near_exact") else 1e-9
    assert scans and proof.lower_bound <= best * (1 + slack) + rounding
    assert proof.objective == pytest.approx(best, rel=slack, abs=rounding)


@pytest.mark.parametrize("k", [2, 3, 4])
@pytest.mark.parametrize("targets", [1, 3])
@pytest.mark.parametrize("seed", range(3))
def test_the_best_and_the_next_best(seed, targets, k, scans):
    X, Y = wide(seed, targets, p=22 if k < 4 else 19)
    model = so.BestSubset(k, n_best=12, start="none").fit(X, Y)
    expected = sorted(total(X, Y, subset) for subset in combinations(range(X.shape[1]), k))[:12]
    found = [fit.certificate_.objective for fit in (model, *model.runners_up_)]
    assert found == pytest.approx(expected, rel=1e-8)
    assert model.certificate_.proved and model.rivals_certificate_.proved
    assert scans or (k, targets) == (4, 1)


@pytest.mark.parametrize("targets", [1, 2])
def test_lists_longer_than_a_round_and_criteria(targets, scans):
    X, Y = wide(4, targets, n=14)
    values = {subset: total(X, Y, subset) for subset in subsets(22, 3)}
    triples = sorted(value for subset, value in values.items() if len(subset) == 3)
    model = so.BestSubset(3, within=triples[700] / triples[0] - 1 - 1e-7).fit(X, Y)
    assert model.rivals_.score.tolist() == pytest.approx([v for v in triples if v < triples[700] * (1 - 1e-8)])
    tuned = so.Tuned(so.BestSubset(3), by="gic", penalty=5).fit(X, Y)
    scores = {s: 14 * targets * math.log(value) + 5 * targets * len(s) for s, value in values.items()}
    assert tuned.proved_ and scores[tuple(tuned.best_.get_support(indices=True))] == pytest.approx(min(scores.values()))
    assert scans


def test_constraints(scans):
    X, y = wide(5)
    free = so.BestSubset(3).fit(X, y).get_support(indices=True).tolist()
    model = so.BestSubset(3, constraints=[AtMost(0, free[:2]), Sign(list(range(22)), 1)]).fit(X, y)

    def is_allowed(subset):
        slopes = np.linalg.lstsq(np.column_stack([np.ones(9), X[:, subset]]), y)[0][1:]
        return not set(subset) & set(free[:2]) and (slopes >= 0).all()

    best = min(objective(X, y, subset) for subset in subsets(22, 3) if is_allowed(list(subset)))
    assert scans and model.certificate_.proved and model.certificate_.objective == pytest.approx(best)


def test_single_precision_hides_no_pair_of_near_copies():
    random = np.random.default_rng(6)
    X = random.standard_normal((40, 1600))
    y = random.standard_normal(40)
    X[:, 1500] = X[:, 20] + 1e-5 * (y + 0.1 * random.standard_normal(40))
    model = so.BestSubset(2, start="none").fit(X, y)
    assert model.selected_ == ["x20", "x1500"] and model.certificate_.gap < 1e-6


def test_a_stopped_scan_says_what_share_it_has_ruled_out(scans, monkeypatch, tmp_path):
    X, y = wide(7, p=40)
    X[:, 7], X[:, 9] = np.random.default_rng(0).standard_normal((2, 9))
    scan = blocks.BlockSolver._scan

    def first_ten(self, tree, *rest):
        scan(self, tree, *rest)
        tree.clock.interrupt()
        return 10

    monkeypatch.setattr(blocks.BlockSolver, "_scan", first_ten)
    with pytest.warns(so.GapWarning, match="At k=3, 57.7% of the subsets are ruled out, and at this pace"):
        model = so.BestSubset(3).fit(X, y)
    proof = model.certificate_
    assert proof.headway.ruled_out == pytest.approx(1 - len(subsets(30, 3)) / len(subsets(40, 3)))
    assert proof.lower_bound == 0 and 0 < proof.headway.seconds_left < proof.seconds
    model.save(tmp_path / "model.json")
    assert so.load(tmp_path / "model.json").certificate_.headway == proof.headway


@pytest.mark.parametrize("solver", ["native", "big_m"])
def test_a_list_by_count_has_a_certificate(solver):
    X, y = awkward("plain", 0, p=5)
    values = sorted(objective(X, y, subset) for subset in combinations(range(5), 2))
    proof = so.BestSubset(2, n_best=4, solver=solver).fit(X, y).rivals_certificate_
    assert (proof.count, proof.status, proof.covers) == (4, "optimal", "all subsets of size 2")
    assert proof.complete_to == pytest.approx(values[3] / values[0] - 1)
    everything = so.BestSubset(2, n_best=30, solver=solver).fit(X, y)
    assert everything.rivals_certificate_.count == 10 and "none is missing" in everything.summary()
    with pytest.warns(so.GapWarning):
        stopped = so.BestSubset(2, n_best=4, solver=solver, time_limit=0).fit(X, y).rivals_certificate_
    assert (stopped.status, stopped.complete_to) == ("time_limit", 0)
