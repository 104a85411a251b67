"""What a search returns when it is stopped: a local optimum, and mostly the best subset."""

from functools import partial

import numpy as np
import pytest
from oracle import objective, simulate
from priced_oracle import stopped_after

import subsetopt as so
from subsetopt import constraints as c
from subsetopt.heuristics import local_search
from subsetopt.search import primal

pytestmark = pytest.mark.filterwarnings("ignore::subsetopt.GapWarning")


@pytest.fixture(autouse=True)
def ample_grace(monkeypatch):
    """So that a slow machine finishes the last descent too."""
    monkeypatch.setattr(primal, "POLISHING_GRACE", 600.0)


def neighbours(support, features, resized):
    """Yield each swap, and if `resized` each addition and removal."""
    outside = sorted(set(range(features)) - set(support))
    for leaving in [*support, *[None] * resized]:
        for entering in [*outside, *[None] * resized]:
            yield sorted({*support, entering} - {leaving, None})


@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize("ridge", [0.0, 0.01])
def test_no_swap_improves_a_fit_that_had_no_time(wide, ridge, monkeypatch):
    if wide:
        monkeypatch.setattr(local_search, "GRAM_LIMIT", 10)
        monkeypatch.setattr(local_search, "WORKING_SET", 3)
        monkeypatch.setattr("subsetopt.heuristics.scorers.GRAM_LIMIT", 10)
    for seed in range(4):
        X, y = simulate(30, 60, 8, 0.9, 1, seed=seed)
        model = so.BestSubset(5, ridge, time_limit=0).fit(X, y)
        support = model.get_support(True).tolist()
        least = min(objective(X, y, other, ridge) for other in neighbours(support, 60, resized=False))
        assert least >= model.certificate_.objective * (1 - 1e-8)


@pytest.mark.parametrize("loss", ["squared", "poisson"])
@pytest.mark.parametrize("rules", [[], [c.AtMost(1, range(6)), c.Requires(7, [8])]])
def test_no_move_improves_the_criterion_of_a_search_that_had_no_time(loss, rules):
    X, y = simulate(80, 14, 7, 0.9, 2)
    y = y if loss == "squared" else np.random.default_rng(0).poisson(np.exp(1 + 0.5 * y / y.std()))
    model = so.Tuned(so.BestSubset(loss=loss, constraints=rules, time_limit=0), by="aic").fit(X, y)
    for other in neighbours([int(name[1:]) for name in model.selected_], 14, resized=True):
        if not rules or (sum(feature < 6 for feature in other) <= 1 and (7 not in other or 8 in other)):
            fixed = so.BestSubset(len(other), loss=loss, include=[f"x{feature}" for feature in other])
            assert so.Tuned(fixed, by="aic").fit(X, y).best_score_ >= model.best_score_ - 1e-6


def test_the_heuristics_find_what_the_start_misses(monkeypatch):
    """The tree does next to nothing here, and each task has a grant of work for them."""
    tables = [simulate(30, 26, 9, 0.9, 1, seed=seed) for seed in range(8)]
    optima = np.array([so.BestSubset(7).fit(X, y).certificate_.lower_bound for X, y in tables])
    missed = []
    for share in (0.0, 100.0):
        monkeypatch.setattr(primal, "USUAL_SHARE", share)
        stopped = [stopped_after(2, monkeypatch, partial(so.BestSubset(7).fit, X, y)) for X, y in tables]
        missed.append(np.count_nonzero([model.certificate_.objective for model in stopped] > optima * (1 + 1e-5)))
    assert missed[0] > missed[1] == 0
