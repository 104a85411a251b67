"""Sign limits under penalties and weights of groups, against CVXPY; and constraints in saved models."""

import json

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from oracle import simulate
from scipy.optimize import nnls

import subsetopt as so
from subsetopt import constraints as c

X, y = simulate(50, 6, 3, 0.5, 3)
X[:, 4] = -X[:, 0]
SCALED = (X - X.mean(axis=0)) / X.std(axis=0)
LIMITS, SIGNS = [c.Sign([0, 4, 5], -1), c.Sign(1, 1)], np.array([-1, 1, 0, 0, -1, -1])
TARGETS = {"logistic": y > 0, "poisson": np.round(np.exp(y / 2))}


def mean_loss(loss, fitted):
    if loss == "logistic":
        return cp.sum(cp.logistic(-cp.multiply(2 * TARGETS[loss] - 1, fitted))) / 50
    if loss == "poisson":
        return cp.sum(cp.exp(fitted) - cp.multiply(TARGETS[loss], fitted)) / 50
    return cp.norm1(y - fitted) / 50 if loss == "absolute" else cp.sum_squares(y - fitted) / 100


@pytest.mark.parametrize("include", [None, [5]])
@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson", "absolute"])
def test_the_lasso_within_signs(loss, include):
    kind = so.LassoClassifier if loss == "logistic" else so.Lasso
    model = kind(0.02, loss=loss, constraints=LIMITS, include=include).fit(X, TARGETS.get(loss, y))
    b, level = cp.Variable(6), cp.Variable()
    total = mean_loss(loss, SCALED @ b + level) + 0.02 * cp.norm1(b[:5] if include else b)
    best = cp.Problem(cp.Minimize(total), [cp.multiply(SIGNS, b) >= 0]).solve(solver="CLARABEL")
    b.value, level.value = (
        np.ravel(model.coef_) * X.std(axis=0),
        np.ravel(model.intercept_ + model.coef_ @ X.mean(axis=0))[0],
    )
    assert (SIGNS * b.value >= 0).all() and total.value == pytest.approx(best, abs=1e-6)


@pytest.mark.parametrize(
    "kind",
    [so.ElasticNet, so.Ridge, so.MCP, so.SCAD, so.RelaxedLasso, so.AdaptiveLasso, so.NonNegativeGarrote, so.SqrtLasso],
)
def test_every_path_keeps_its_signs(kind):
    assert any((SIGNS * model.coef_ < 0).any() for model in kind(n_alphas=8).path(X, y))
    assert all((SIGNS * model.coef_ >= 0).all() for model in kind(n_alphas=8, constraints=LIMITS).path(X, y))


def test_no_penalty_is_nonnegative_least_squares():
    A, target = simulate(40, 8, 2, 0.8, 1)
    expected = nnls(A - A.mean(axis=0), target - target.mean())[0]
    limits = [c.Sign(list(range(8)))]
    assert so.Lasso(0, constraints=limits).fit(A, target).coef_ == pytest.approx(expected, abs=1e-7)
    assert so.RelaxedLasso(1e-9, relax=0, constraints=limits).fit(A, target).coef_ == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (so.Lasso(constraints=[c.AtMost(1, [0, 1])]), "For AtMost use BestSubset"),
        (so.MCP(constraints=[c.Sign(0), c.Sign(0, -1)]), "'x0' is given both signs"),
        (so.GroupLasso(groups=[[0, 1]], group_weights={0: 1, 1: 2}), "two different weights"),
        (so.GroupLasso(group_weights={0: 0}), "group weight of 0"),
        (so.GroupLasso(group_weights=[1, 2]), "must be a dict"),
    ],
)
def test_what_cannot_work_is_refused(model, message):
    with pytest.raises(so.InputError, match=message):
        model.fit(X, y)


def test_weights_of_groups():
    model = so.GroupLasso(0.1, groups=[[0, 1], [2, 3]], group_weights={"x1": 0.3, 5: 4}).fit(X, y)
    b = cp.Variable(6)
    penalty = 0.3 * cp.norm(b[:2]) + np.sqrt(2) * cp.norm(b[2:4]) + cp.abs(b[4]) + 4 * cp.abs(b[5])
    cp.Problem(cp.Minimize(mean_loss("squared", SCALED @ b + y.mean()) + 0.1 * penalty)).solve(solver="CLARABEL")
    assert model.coef_ * X.std(axis=0) == pytest.approx(b.value, abs=1e-4)


def test_a_saved_model_keeps_its_constraints(tmp_path):
    frame = pd.DataFrame(X, columns=["a", "b", "a:b", "0", "e", "f"])
    given = [
        c.Hierarchy(),
        c.AtMost(np.int64(1), frame.columns[4:]),
        c.Budget({0: 3, "0": 1, np.int64(5): 2.5}, 4),
        c.LinearSelection(np.arange(6.0), high=np.inf),
        c.LinearCoefficients(pd.Series({"a": 1.0, "f": 1.0}), high=0.5),
        c.Bounds(range(2), -3, 3),
        c.Requires("e", {"b"}),
        c.MaxCorrelation(0.9),
    ]
    model = so.BestSubset(3, constraints=given).fit(frame, y)
    model.save(tmp_path / "model.json")
    stored = json.loads((tmp_path / "model.json").read_text())["parameters"]["constraints"]
    assert stored[1] == {"kind": "AtMost", "count": 1, "features": ["e", "f"]}
    loaded = so.load(tmp_path / "model.json")
    assert loaded.constraints[2] == c.Budget({0: 3, "0": 1, 5: 2.5}, 4)
    proof = so.certify(frame, y, loaded)
    assert proof.proved and proof.objective == pytest.approx(model.certificate_.objective)
    assert loaded.fit(frame, y).coef_ == pytest.approx(model.coef_)
