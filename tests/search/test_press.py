"""The least PRESS over all subsets, against leaving each row out in turn."""

import warnings

import numpy as np
import pandas as pd
import pytest
from oracle import subsets

import subsetopt as so
from subsetopt.constraints import AtMost
from subsetopt.search.node_solvers import leave_one_out


def press(A, y, weights):
    """Infinite if some row cannot be predicted from the others."""
    total = 0.0
    root = np.sqrt(weights)
    for row in range(len(y)):
        others = np.arange(len(y)) != row
        slopes, _, rank, _ = np.linalg.lstsq((A * root[:, None])[others], (y * root)[others], rcond=1e-10)
        if rank < np.linalg.matrix_rank(A, tol=1e-9) if A.size else False:
            return np.inf
        total += weights[row] * (y[row] - A[row] @ slopes) ** 2
    return total


def table(kind, seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.standard_t(2, (22, 6)), columns=list("abcdef"))
    y = (frame.a - frame.b / 2 + random.standard_t(2, 22)).to_numpy()
    if kind == "dependent":
        frame = frame.round().assign(e=lambda known: known.a - known.c, f=lambda known: 2 * known.b)
    elif kind == "factors":
        frame = frame.assign(e=np.resize(list("xyz"), 22), f=["rare", *np.resize(list("uv"), 21)])
    return frame, y, random.uniform(0.2, 2, 22) if kind == "weights" else np.ones(22)


def enumerated(frame, y, weights, intercept=True):
    def design(subset):
        parts = (pd.get_dummies(frame.iloc[:, [j]], dtype=float) for j in subset)
        return np.column_stack([np.ones((len(y), int(intercept))), *parts])

    return {tuple(frame.columns[list(s)]): press(design(s), y, weights) for s in subsets(6, 6)}


@pytest.mark.parametrize("leaf", [0, 3, 12])
@pytest.mark.parametrize("kind", ["plain", "dependent", "factors", "weights", "origin"])
@pytest.mark.parametrize("seed", range(2))
def test_the_best_and_its_rivals(seed, kind, leaf, monkeypatch):
    monkeypatch.setattr(leave_one_out, "LEAF_CELLS", 1)
    monkeypatch.setattr(leave_one_out, "FEWEST_IN_LEAF", leaf)
    frame, y, weights = table(kind, seed)
    values = enumerated(frame, y, weights, kind != "origin")
    best = min(values.values())
    model = so.BestSubset(fit_intercept=kind != "origin", start="none")
    tuned = so.Tuned(model, "press").fit(frame, y, weights)
    assert tuned.criterion_certificate_.proved and tuned.best_score_ == pytest.approx(best)
    assert tuned.criterion_certificate_.bound <= best * (1 + 1e-12)
    listed = so.Tuned(model, "press", within=best / 3).fit(frame, y, weights)
    assert listed.rivals_certificate_.proved
    expected = {names: value for names, value in values.items() if value <= best * 4 / 3}
    assert dict(zip(listed.rivals_.features, listed.rivals_.score, strict=True)) == pytest.approx(expected)


def test_a_largest_size_and_constraints():
    frame, y, weights = table("plain", 3)
    values = enumerated(frame, y, weights)
    model = so.BestSubset(3, include="f", constraints=[AtMost(1, ["a", "b"])])
    tuned = so.Tuned(model, "press").fit(frame, y)
    allowed = [v for names, v in values.items() if "f" in names and len(names) <= 3 and not {"a", "b"} <= set(names)]
    assert tuned.proved_ and tuned.best_score_ == pytest.approx(min(allowed))


def test_it_beats_the_subsets_of_least_rss():
    gains = []
    for seed in range(6):
        frame, y, weights = table("plain", seed)
        values = enumerated(frame, y, weights)
        of_path = min(values[tuple(model.selected_)] for model in so.BestSubset().path(frame, y))
        gains.append(of_path / so.Tuned(so.BestSubset(), "press").fit(frame, y).best_score_)
    assert min(gains) > 1 - 1e-9 and max(gains) > 1.01


@pytest.mark.parametrize("outlier", [1e2, 1e4, 2e5, 1e6, 1e9])
def test_a_leverage_near_one_is_not_one(outlier):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.standard_normal((30, 6)), columns=list("abcdef"))
    frame.loc[0, "a"] = outlier
    y = (2 * frame.a + frame.b + random.standard_normal(30)).to_numpy()
    values = {}
    for subset in subsets(6, 6):
        A = np.column_stack([np.ones(30), frame.to_numpy()[:, subset]])
        fits = [np.linalg.lstsq(np.delete(A, row, 0), np.delete(y, row))[0] for row in range(30)]
        values[tuple(frame.columns[list(subset)])] = ((y - (A * fits).sum(axis=1)) ** 2).sum()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", so.GapWarning)
        tuned = so.Tuned(so.BestSubset(), "press").fit(frame, y)
    best = min(values, key=values.get)
    assert tuple(tuned.selected_) == best and tuned.best_score_ == pytest.approx(values[best], rel=1e-3)
    assert 0.9 * values[best] < tuned.criterion_certificate_.bound <= values[best] * (1 + 1e-9)
