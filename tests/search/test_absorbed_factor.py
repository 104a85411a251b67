"""A factor of many levels, which the search absorbs, against enumeration on its indicator columns."""

import numpy as np
import pandas as pd
import pytest
from oracle import objective, subsets
from sklearn.base import clone

import subsetopt as so
from subsetopt import constraints as c
from subsetopt.core import absorbed_factor
from subsetopt.search import launcher


def table(seed, n=70, count=9):
    random = np.random.default_rng(seed)
    codes, numbers = np.arange(n) % count, random.standard_normal((n, 5))
    numbers[:, 3] = random.standard_normal(count)[codes]  # the factor explains this column
    y = numbers @ random.standard_normal(5) + 1.5 * random.standard_normal(count)[codes] + random.standard_normal(n)
    return numbers, codes, y


@pytest.fixture(autouse=True)
def few_levels_are_many(monkeypatch):
    monkeypatch.setattr(absorbed_factor, "MANY_LEVELS", 5)
    monkeypatch.setattr(launcher, "BUDGET", 1.0)


@pytest.mark.parametrize("ridge", [0.0, 0.2])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("first_level", [0, 1])
@pytest.mark.parametrize("include", [(), (2,), (5,)])
def test_every_size_agrees_with_enumeration(ridge, fit_intercept, first_level, include):
    numbers, codes, y = table(len(include) + first_level)
    X = np.column_stack([numbers, np.eye(10)[codes][:, first_level:]])  # the last level has no row
    groups, weights = [[0], [1], [2], [3], [4], list(range(5, X.shape[1]))], 1.0 + np.arange(70) % 4
    options = {"ridge": ridge, "fit_intercept": fit_intercept}
    values = {
        subset: objective(X, y, [j for group in subset for j in groups[group]], weights=weights, **options)
        for subset in subsets(6, 6, include)
    }
    path = so.BestSubset(6, groups=groups, include=list(include), start="none", **options).path(
        X, y, sample_weight=weights
    )
    for model in path:
        best = min(value for subset, value in values.items() if len(subset) <= model.k)
        deviations = np.sqrt(np.cov(X.T, aweights=weights, ddof=0).diagonal())
        attained = (
            np.average((y - model.predict(X)) ** 2, weights=weights) + ridge * ((deviations * model.coef_) ** 2).sum()
        )
        assert model.certificate_.proved
        assert (model.certificate_.objective, attained / 2) == pytest.approx((best, best), rel=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_criteria_prices_and_runners_up_are_those_of_the_plain_search(seed, monkeypatch):
    numbers, codes, y = table(seed)
    X = pd.DataFrame(numbers).add_prefix("x").assign(f=pd.Categorical(codes))

    def results():
        tuned, ranked = so.Tuned(so.BestSubset(), by="bic").fit(X, y), so.BestSubset(3, n_best=4).fit(X, y)
        models = [so.PenalizedSubset().fit(X, y), *ranked.runners_up_]
        return [tuned.best_score_, tuned.proved_, *(model.certificate_.objective for model in models)]

    absorbed = results()
    monkeypatch.setattr(absorbed_factor, "MANY_LEVELS", 100)
    assert absorbed == pytest.approx(results(), rel=1e-9)


RULES = [
    [c.AtMost(1, ["x0", "f"])],
    [c.AtLeast(2, ["x3", "x4", "f"])],
    [c.Exactly(2, ["x3", "f"]), c.AtMost(1, ["x1", "x2"])],
    [c.Requires("f", ["x3"]), c.Budget({"f": 3, "x0": 2, "x1": 2}, 5)],
    [c.AtMost(0, ["f"])],
]


@pytest.mark.parametrize("ridge", [0.0, 0.2])
@pytest.mark.parametrize("seed", range(len(RULES)))
def test_constraints_on_the_selection_give_the_results_of_the_plain_search(seed, ridge, monkeypatch):
    numbers, codes, y = table(seed)
    X = pd.DataFrame(numbers).add_prefix("x").assign(f=pd.Categorical(codes))
    model = so.BestSubset(4, ridge, constraints=RULES[seed])

    def results():
        models = [*model.path(X, y), *clone(model).set_params(n_best=3).fit(X, y).runners_up_]
        values = [own.certificate_.objective for own in models] + [own.certificate_.proved for own in models]
        if ridge:
            return values
        tuned = so.Tuned(clone(model).set_params(k=None), by="bic").fit(X, y)
        return [*values, tuned.best_score_, tuned.proved_]

    absorbed = results()
    monkeypatch.setattr(absorbed_factor, "MANY_LEVELS", 100)
    assert absorbed == pytest.approx(results(), rel=1e-9)


@pytest.mark.parametrize("rules", [None, [c.AtLeast(1, ["f"])]])
def test_thousands_of_levels(rules):
    numbers, codes, y = table(0, n=30_000, count=3000)
    X = pd.DataFrame({"a": numbers[:, 0], "f": pd.Categorical(codes)})
    model = so.BestSubset(2, time_limit=None, constraints=rules).fit(X, y)
    x_left, y_left = (v - pd.Series(v).groupby(codes).transform("mean") for v in (numbers[:, 0], y))
    assert model.certificate_.proved and model.coef_[0] == pytest.approx(x_left @ y_left / (x_left @ x_left))


@pytest.mark.parametrize("seed", range(3))
def test_cp_is_that_of_the_plain_search(seed, monkeypatch):
    numbers, codes, y = table(seed)
    X = pd.DataFrame(numbers).add_prefix("x").assign(f=pd.Categorical(codes))
    absorbed = so.Tuned(so.BestSubset(), by="cp").fit(X, y).best_score_
    monkeypatch.setattr(absorbed_factor, "MANY_LEVELS", 100)
    assert absorbed == pytest.approx(so.Tuned(so.BestSubset(), by="cp").fit(X, y).best_score_, rel=1e-9)
