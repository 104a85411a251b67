"""The global minimum under a penalty of quadratic pieces, against the best of all stationary points."""

import numpy as np
import pytest
from oracle import simulate
from stationary_oracle import PENALTIES, correlated, global_minimum

import subsetopt as so
from subsetopt import constraints as c
from subsetopt.estimators.nonconvex import NonconvexModel
from subsetopt.penalized.working import Point
from subsetopt.search.node_solvers import pieces

ROUTES = [{}, {"backend": "highs"}, {"backend": "scip"}]


@pytest.fixture
def cold(monkeypatch):
    """With no warm start, the search itself must find the minimum."""
    monkeypatch.setattr(
        NonconvexModel, "_warm_starts", lambda self, engine, alphas: [[Point(np.empty(0))] * len(alphas)]
    )


def check(model, least, coefficients=None):
    proof = model.certificate_
    assert proof.proved and proof.lower_bound <= least * (1 + 1e-11)
    assert model.objective_ == proof.objective == pytest.approx(least, rel=1e-8 if proof.solver == "native" else 2e-6)
    assert coefficients is None or model.coef_ == pytest.approx(coefficients, rel=1e-4, abs=1e-7)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", PENALTIES)
def test_each_penalty_along_a_path(name, route, cold):
    kind, options, penalty, knots = PENALTIES[name]
    for seed in range(2 if route else 4):
        X, y = correlated(seed, (6 if name == "scad" else 7) if seed == 0 else 5)
        for model in kind(method="exact", **options, **route).path(
            X, y, [0.6, 0.2, 0.05][seed == 0 :: 1 + (seed == 0)]
        ):
            check(model, *global_minimum(X, y, penalty, knots, model.alpha_))


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", ["mcp", "scad", "capped and l1"])
@pytest.mark.parametrize("seed", range(3))
def test_with_a_ridge_weights_factors_signs_and_bounds(seed, name, route):
    kind, options, penalty, knots = PENALTIES[name]
    X, y = correlated(10 + seed)
    random = np.random.default_rng(seed)
    weights, factors = random.uniform(0.2, 3, len(y)), np.array([1, 0.5, 2, 1, seed % 2])
    bounds = np.array([[0, -np.inf, -0.2, 0.05, -np.inf], [np.inf, 0, 0.4, 3, np.inf]]) / X.std(axis=0)
    rules = [c.Sign([0], 1), c.Sign([1], -1), *(c.Bounds([j], *bounds[:, j].tolist()) for j in (2, 3))]
    model = kind(0.2, method="exact", ridge=0.02 * seed, penalty_factor=factors, constraints=rules, **options, **route)
    check(model.fit(X, y, weights), *global_minimum(X, y, penalty, knots, 0.2 * factors, 0.02 * seed, weights, bounds))


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("seed", range(3))
def test_a_price_with_an_l1_term(seed, route):
    X, y = correlated(20 + seed, 7)
    included = np.arange(7) == 2
    model = so.PenalizedSubset(0.03, ridge=0.01 * seed, l1=0.05, include=[2], **route).fit(X, y)
    levels = 1.0 - included
    check(model, *global_minimum(X, y, lambda t, a: a * (0.03 * (t > 0) + 0.05 * t), [], levels, 0.01 * seed))


@pytest.mark.parametrize("name", PENALTIES)
@pytest.mark.parametrize("shape", ["copy", "sum", "wide"])
def test_dependent_columns(shape, name, cold):
    kind, options, penalty, knots = PENALTIES[name]
    for seed in range(3):
        X, y = correlated(30 + seed, rows=4 if shape == "wide" else 25)
        X = np.round(8 * X / X.std(axis=0))
        X[:, 4] = X[:, 4] if shape == "wide" else X[:, 0] + (shape == "sum") * X[:, 1]
        check(kind(0.15, method="exact", **options).fit(X, y), global_minimum(X, y, penalty, knots, 0.15)[0])


@pytest.mark.parametrize("ridge", [0.0, 0.3, 2.0])
def test_a_node_with_too_many_columns_keeps_a_valid_bound(ridge, monkeypatch):
    monkeypatch.setattr(pieces, "MOST_COLUMNS", 4)
    X, y = correlated(3, 7)
    least = global_minimum(X, y, *PENALTIES["mcp"][2:], 0.3, ridge)[0]
    proof = so.MCP(0.3, ridge=ridge, method="exact").fit(X, y).certificate_
    assert proof.lower_bound <= least * (1 + 1e-11) and least <= proof.objective * (1 + 1e-11)
    assert proof.proved == (ridge > 1) and (proof.gap < 0.01 or not ridge)


def test_a_wide_table_with_a_ridge_is_proved():
    X, y = simulate(200, 2000, 5, 0.3, 5)
    assert so.MCP(0.3, ridge=0.5, method="exact").fit(X, y).certificate_.proved


def test_a_stopped_search_is_no_worse_than_coordinate_descent_and_its_bound_holds():
    X, y = simulate(60, 30, 8, 0.8, 1)
    best = so.MCP(0.15, method="exact").fit(X, y)
    with pytest.warns(so.GapWarning, match="time limit"):
        stopped = so.MCP(0.15, method="exact", time_limit=0).fit(X, y)
    assert stopped.certificate_.status == "time_limit" and stopped.certificate_.lower_bound <= best.objective_
    assert best.objective_ <= stopped.objective_ <= so.MCP(0.15).fit(X, y).objective_ * (1 + 1e-9)


def test_an_l1_term_takes_threads_and_a_checkpoint(tmp_path):
    X, y = simulate(60, 30, 8, 0.8, 1)
    plain = so.PenalizedSubset(0.03, l1=0.01).fit(X, y)
    for _ in range(2):
        other = so.PenalizedSubset(0.03, l1=0.01, n_jobs=2, checkpoint=tmp_path / "search.gz").fit(X, y)
        assert other.certificate_.proved and other.coef_ == pytest.approx(plain.coef_)


@pytest.mark.parametrize(
    ("method", "words"),
    [
        (so.MCP(method="exact", loss="poisson"), "must be the squared loss"),
        (so.MCP(method="exact", grouped=True), "group penalty"),
        (so.SICA(method="exact"), "quadratic pieces"),
        (so.MCP(method="exact", solver="sos1"), "sos1 does not take"),
        (so.MCP(time_limit=5), "is for method='exact'"),
        (so.MCP(method="exact", constraints=[c.AtMost(1, [0, 1])]), "only constraints are Sign and Bounds"),
        (so.MCP(method="exact", exclude=[0], constraints=[c.Bounds([0], 1, 2)]), "'x0' cannot be met"),
        (so.PenalizedSubset(l1=0.1, groups=[[0, 1]]), "features of one column"),
        (so.PenalizedSubset(l1=0.1, within=0.1), "within is not used with an l1 term"),
        (so.PenalizedSubset(l1=-1), "l1"),
        (so.MCP(1e200, method="exact"), "too large"),
    ],
)
def test_refusals(method, words):
    X, y = correlated(0)
    with pytest.raises(so.InputError, match=words):
        method.fit(X, np.abs(y).round())


@pytest.mark.parametrize("backend", ["highs", "scip"])
@pytest.mark.parametrize("name", ["mcp", "scad", "capped"])
def test_a_tiny_column_that_is_not_standardised(name, backend, cold):
    """Its pieces are steep and very short, which a solver's tolerances once turned into a false proof."""
    kind, options, penalty, _ = PENALTIES[name]
    for seed in range(4):
        X, y = correlated(40 + seed, 4, 12)
        X = X / X.std(axis=0) * [1, 1e-5, 1, 1]
        native = kind(0.3, method="exact", standardize=False, **options).fit(X, y)
        assert native.objective_ == pytest.approx(native.loss_ + penalty(np.abs(native.coef_), 0.3).sum())
        check(kind(0.3, method="exact", standardize=False, backend=backend, **options).fit(X, y), native.objective_)


def test_a_constant_column_has_its_price_beside_an_l1_term():
    X, y = correlated(1)
    X[:, 0] = 1.0
    plain = so.PenalizedSubset(0.2, fit_intercept=False).fit(X, y + 50)
    assert "x0" in plain.selected_
    check(so.PenalizedSubset(0.2, l1=1e-13, fit_intercept=False).fit(X, y + 50), plain.objective_)


def test_a_copy_under_a_slight_l1_term_and_far_bounds():
    X, y = correlated(2, 4)
    X[:, 3] = X[:, 0]
    least = global_minimum(X, y, lambda t, a: 0.02 * (t > 0) + 1e-5 * t, [], 1.0)[0]
    for rules in (None, [c.Bounds([0, 3], -1e300, 1e300)], [c.Bounds([0, 3], -1e7, 1e7)]):
        check(so.PenalizedSubset(0.02, l1=1e-5, constraints=rules).fit(X, y), least)
