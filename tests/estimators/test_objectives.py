"""`objective_` against each method's formula, and how far `certify` finds a fit from its own global minimum."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import xlogy
from stationary_oracle import PENALTIES, correlated, global_minimum

import subsetopt as so
from subsetopt.cli.main import main

X, Y = correlated(4, 6, 60)
COUNTS = np.random.default_rng(0).poisson(np.exp((Y - Y.mean()) / Y.std() / 2 + 2))
MCP, SCAD = PENALTIES["mcp"][2], PENALTIES["scad"][2]


def sizes(model):
    return np.abs(model.coef_ * X.std(axis=0))


@pytest.mark.parametrize(
    ("method", "penalty"),
    [
        (so.Lasso(0.1), lambda t: 0.1 * t.sum()),
        (so.Lasso(0.1, ridge=0.2, include=[0]), lambda t: 0.1 * t[1:].sum() + 0.1 * t[1:] @ t[1:]),
        (so.Lars(0.1), lambda t: 0.1 * t.sum()),
        (so.Stagewise(0.1), lambda t: 0.1 * t.sum()),
        (so.Ridge(0.3), lambda t: 0.15 * t @ t),
        (so.ElasticNet(0.2, l1_ratio=0.25), lambda t: 0.05 * t.sum() + 0.075 * t @ t),
        (so.RelaxedLasso(0.2, relax=0.25), lambda t: 0.05 * t.sum()),
        (so.GroupLasso(0.1, groups=[[0, 1]]), lambda t: 0.1 * (np.sqrt(2) * np.hypot(*t[:2]) + t[2:].sum())),
        (so.MCP(0.2), lambda t: MCP(t, 0.2).sum()),
        (so.SCAD(0.2, method="plus"), lambda t: SCAD(t, 0.2).sum()),
        (so.Bridge(0.1), lambda t: 0.1 * np.sqrt(t).sum()),
        (so.HardRidge(0.2, ridge=0.1), lambda t: 0.04 / 2.2 * np.count_nonzero(t) + 0.05 * t @ t),
        (so.PenalizedSubset(0.05, ridge=0.1), lambda t: 0.05 * np.count_nonzero(t) + 0.05 * t @ t),
    ],
)
def test_under_least_squares(method, penalty):
    method.fit(X, Y)
    assert method.objective_ == pytest.approx(np.mean((Y - method.predict(X)) ** 2) / 2 + penalty(sizes(method)))


def test_under_other_losses():
    model = so.MCP(0.3, loss="poisson").fit(X, COUNTS)
    means = model.predict(X)
    deviance = np.mean(xlogy(COUNTS, COUNTS / means) - COUNTS + means)
    assert model.objective_ == pytest.approx(deviance + MCP(sizes(model), 0.3).sum())
    model = so.Lasso(0.05, loss="absolute", ridge=0.1).fit(X, Y)
    t = sizes(model)
    assert model.objective_ == pytest.approx(model.loss_ + 0.05 * t.sum() + 0.05 * t @ t)
    model = so.SqrtLasso(0.1).fit(X, Y)
    assert model.objective_ == pytest.approx(np.sqrt(model.rss_ / len(Y)) + 0.1 * sizes(model).sum())
    for model in (so.LassoClassifier(0.02), so.LassoClassifier(0.02, loss="hinge"), so.SupNormClassifier(0.02)):
        model.fit(X, np.median(Y) < Y)
        assert model.objective_ == pytest.approx(model.loss_ + 0.02 * sizes(model).sum())


def test_of_the_programs():
    model = so.FusedLasso(0.1, fusion=0.05).fit(X, Y)
    signed = model.coef_ * X.std(axis=0)
    assert model.objective_ == pytest.approx(
        model.loss_ + 0.1 * np.abs(signed).sum() + 0.05 * np.abs(np.diff(signed)).sum()
    )
    model = so.DantzigSelector(0.1).fit(X, Y)
    assert model.objective_ == pytest.approx(sizes(model).sum())


def test_certify_gives_each_local_method_its_true_distance():
    beaten = 0
    for seed in range(6):
        X, y = correlated(seed)
        least = global_minimum(X, y, *PENALTIES["mcp"][2:], 0.2)[0]
        for method in ("cd", "lla", "dca", "plus"):
            model = so.MCP(0.2, method=method).fit(X, y)
            proof = so.certify(X, y, model, objective="own")
            assert proof.objective == pytest.approx(model.objective_, rel=1e-12) and not proof.refitted
            assert proof.gap == pytest.approx(1 - least / model.objective_, abs=1e-9)
            assert proof.proved or proof.better_objective == pytest.approx(least)
            beaten += not proof.proved
    assert 0 < beaten < 24


@pytest.mark.parametrize(
    "method", [so.Lasso(0.1), so.ElasticNet(0.1), so.NonNegativeGarrote(0.1), so.PenalizedSubset(0.1)]
)
def test_a_convex_or_exact_fit_is_at_its_minimum(method):
    assert so.certify(X, Y, method, objective="own").proved


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        ([0, 1], {}, "not for a list of features"),
        (so.Stepwise(2), {}, "not for Stepwise"),
        (so.RelaxedLasso(0.1), {}, "RelaxedLasso is not least squares with a penalty of quadratic pieces"),
        (so.MCP(0.1), {"ridge": 1.0}, "takes no 'ridge'"),
        (so.MCP(0.1).fit(X[:, :3], Y), {}, "not those of this table"),
    ],
)
def test_what_has_no_such_objective_is_refused(model, options, words):
    with pytest.raises(so.InputError, match=words):
        so.certify(X, Y, model, objective="own", **options)


def test_compare_shows_both_gaps():
    methods = {"local": so.MCP(0.2), "exact": so.MCP(0.2, method="exact"), "steps": so.Stepwise(2)}
    table = so.compare(X, Y, methods, cv=2, objective="own").set_index("method")
    assert table["own_gap"]["local"] == pytest.approx(so.certify(X, Y, methods["local"], objective="own").gap)
    assert table["own_status"].tolist()[1:] == ["optimal", "not certified"] and table["gap"].notna().all()


def test_at_the_command_line_and_from_a_saved_model(tmp_path, capsys):
    file, saved = str(tmp_path / "table.csv"), str(tmp_path / "model.json")
    pd.DataFrame(X).add_prefix("x").assign(y=Y).to_csv(file, index=False)
    least = global_minimum(X, Y, *PENALTIES["mcp"][2:], 0.2)[0]
    method = ["--target", "y", "--method", "mcp", "--alpha", "0.2"]
    assert main(["fit", file, *method, "--set", "method=exact", "--save", saved]) == 0
    assert "proved optimal" in capsys.readouterr().out and so.load(saved).objective_ == pytest.approx(least)
    for given in (method, ["--target", "y", "--model", saved]):
        assert main(["certify", file, *given, "--objective", "own", "--json"]) == 0
        assert json.loads(capsys.readouterr().out)["lower_bound"] == pytest.approx(least)
    assert (
        main(["compare", file, "--target", "y", "--methods", "mcp,forward", "--folds", "2", "--objective", "own"]) == 0
    )
    assert "own gap" in capsys.readouterr().out
