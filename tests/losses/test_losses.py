"""Classification and robust regression, against enumeration and CVXPY."""

from dataclasses import replace
from functools import cache

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from oracle import awkward, dataset, reference, simulate, subsets
from scipy.special import expit, xlogy
from sklearn.linear_model import LogisticRegression

import subsetopt as so
from subsetopt.exact.solve import BySize, solve
from subsetopt.search import subtree
from subsetopt.search.smooth import launcher

SMOOTH = ("logistic", "poisson")
KINDS = ("correlated", "duplicate", "dummies", "scales", "offset", "dependent", "constant", "plain")


def mean_loss(loss, y, fitted, weights):
    terms = {
        "logistic": lambda: cp.logistic(-cp.multiply(y, fitted)),
        "poisson": lambda: cp.exp(fitted) - cp.multiply(y, fitted) + xlogy(y, y) - y,
        "hinge": lambda: cp.pos(1 - cp.multiply(y, fitted)),
        "absolute": lambda: cp.abs(y - fitted),
        "quantile": lambda: cp.maximum(0.8 * (y - fitted), -0.2 * (y - fitted)),
    }[loss]()
    return weights / weights.sum() @ terms


def as_target(loss, signal):
    if loss == "poisson":
        return np.round(np.exp(np.clip(signal / 4, -3, 3)))
    return np.sign(signal) if loss in ("logistic", "hinge") else signal


def case(loss, seed):
    X, y = awkward(KINDS[seed % 8], seed, n=50)
    y = (y - y.mean()) / y.std() * 3 + 3 * np.random.default_rng(seed).standard_t(3, 50)
    return X[:, :7], as_target(loss, y), 1.0 + np.arange(50) % 2 * (seed % 3)


def standardised(X, weights):
    for _ in range(2):
        X = X - np.average(X, axis=0, weights=weights)
    return X / np.where(np.ptp(X, axis=0) > 0, np.sqrt(np.average(X**2, axis=0, weights=weights)), np.inf)


@cache
def enumerated(loss, seed, ridge, k):
    X, y, weights = case(loss, seed)
    block, b, b0, scaled = cp.Parameter((50, k)), cp.Variable(k), cp.Variable(), standardised(X, weights)
    program, values = (
        cp.Problem(cp.Minimize(mean_loss(loss, y, b0 + block @ b, weights) + ridge / 2 * cp.sum_squares(b))),
        [],
    )
    for subset in subsets(7, k, exact=True):
        block.value = scaled[:, subset]
        values.append(program.solve(solver="CLARABEL"))
    return min(values)


def best_subset(loss, **options):
    cls = so.BestSubsetClassifier if loss in ("logistic", "hinge") else so.BestSubset
    return cls(loss=loss, **options, **({"quantile": 0.8} if loss == "quantile" else {}))


CUTS = [("cutting_plane", "highs"), ("cutting_plane", "scip")]
ROUTES = [(loss, "native", "auto") for loss in SMOOTH] + [
    (loss, *route) for loss in (*SMOOTH, "hinge", "absolute") for route in CUTS
]
ROUTES += [(loss, "auto", "auto") for loss in ("hinge", "absolute", "quantile")] + [
    ("quantile", "big_m", "highs"),
    ("quantile", "sos1", "scip"),
]
# The tables that each route meets at each ridge. Dependent columns are hardest with none.
SEEDS = {
    "native": {0.0: (1, 2, 5, 6), 0.001: (0, 3), 0.1: (4, 7)},
    "big_m": {0.0: (0,), 0.001: (3,), 0.1: (0,)},
    "other": {0.0: (1, 2), 0.001: (0,), 0.1: (1,)},
}


@pytest.mark.parametrize("ridge", [0.0, 0.001, 0.1])
@pytest.mark.parametrize(("loss", "solver", "backend"), ROUTES)
def test_every_loss_and_solver_agrees_with_enumeration(loss, solver, backend, ridge):
    for seed in SEEDS.get(solver, SEEDS["other"])[ridge]:
        (X, y, weights), k = case(loss, seed), 2 + seed % 3
        start, best = "none" if seed % 2 == 0 else "auto", enumerated(loss, seed, ridge, k)
        model = best_subset(loss, k=k, ridge=ridge, solver=solver, backend=backend, start=start).fit(X, y, weights)
        proof, t = model.certificate_, model.coef_ * np.sqrt(np.diag(np.cov(X.T, aweights=weights, bias=True)))
        assert proof.status == "optimal" and proof.objective == pytest.approx(best, rel=3e-6)
        assert mean_loss(loss, y, model.predictor().linear(X), weights).value + ridge / 2 * t @ t == pytest.approx(
            best, rel=3e-6
        )
        with pytest.warns(so.GapWarning):
            stopped = model.set_params(time_limit=0).fit(X, y, weights).certificate_
        assert stopped.lower_bound <= best * (1 + 1e-6) and stopped.objective >= best * (1 - 1e-6)


@pytest.mark.filterwarnings("ignore::subsetopt.GapWarning")
@pytest.mark.parametrize("ridge", [0.0, 0.1])
def test_logistic_bounds_hold_at_every_stop(ridge, monkeypatch):
    monkeypatch.setattr(subtree, "BUDGET", 0)
    monkeypatch.setattr(launcher, "BUDGET", 1.0)
    (X, y, weights), best = case("logistic", 0), enumerated("logistic", 0, ridge, 3)
    model = so.BestSubsetClassifier(3, ridge, start="none")
    sample = model.prepare(model.rows_of(X, y, weights))
    proofs = [
        solve(sample, BySize([3]), replace(model.settings(sample, [3]), max_tasks=tasks)).solutions[0].certificate
        for tasks in (1, 2, 3, 5, 8, 13, 99)
    ]
    assert all(0 < proof.lower_bound <= best * (1 + 1e-7) for proof in proofs)
    assert proofs[0].status == "open" and proofs[-1].status == "optimal"


@pytest.mark.parametrize(
    ("name", "table", "loss"),
    [("pima", ("Pima.te", "type", "MASS"), "logistic"), ("articles", ("bioChemists", "art", "pscl"), "poisson")],
)
def test_subsets_criteria_and_the_lasso_match_r(name, table, loss):
    (X, y), known = dataset(*table), reference(name)
    for model, row in zip(best_subset(loss).path(X, y)[1:], known["best"], strict=True):
        assert model.selected_ == row["features"]
        assert 2 * len(y) * model.loss_ == pytest.approx(row["deviance"], rel=1e-10)
    tuned = so.Tuned(best_subset(loss), by="bic").fit(X, y)
    assert tuned.proved_ and tuned.best_score_ == pytest.approx(min(row["bic"] for row in known["best"]), rel=1e-10)
    lasso = so.LassoClassifier() if loss == "logistic" else so.Lasso(loss=loss)
    for model, row in zip(lasso.path(X, y, known["alpha"]), known["lasso"], strict=True):
        assert [model.intercept_, *model.coef_] == pytest.approx(row, abs=1e-5)


def test_labels_factors_and_class_weights():
    X, y = simulate(150, 3, 2, 0.3, 1)
    frame = pd.DataFrame(X, columns=list("abc")).assign(g=np.resize(["u", "v", "w"], 150))
    labels = np.where(y + 2 * (frame["g"] == "w") > 1.5, "ill", "fit")
    model = so.BestSubsetClassifier(3, class_weight="balanced").fit(frame, labels)
    dummies = pd.get_dummies(frame[["a", "c", "g"]], drop_first=True, dtype=float)
    peer = LogisticRegression(C=np.inf, class_weight="balanced", tol=1e-10, solver="newton-cholesky").fit(
        dummies, labels
    )
    assert model.selected_ == ["a", "c", "g"] and list(model.classes_) == ["fit", "ill"]
    assert model.predict_proba(frame) == pytest.approx(peer.predict_proba(dummies), abs=1e-7)
    assert (model.predict(frame) == peer.predict(dummies)).all()
    assert not hasattr(so.BestSubsetClassifier(loss="hinge"), "predict_proba")


def test_separation_and_wrong_targets_are_explained():
    X, y = simulate(60, 6, 2, 0.3, 1)
    split = X[:, 1] + X[:, 4] > 0
    with pytest.raises(so.SeparationError, match=r"'x1', 'x4' can split.*ridge"):
        so.BestSubsetClassifier(3).fit(X, split)
    assert so.BestSubsetClassifier(2, 0.01).fit(X, split).selected_ == ["x1", "x4"]
    with pytest.warns(so.GapWarning, match="ends before k=2"):
        assert len(so.BestSubsetClassifier(3).path(X, split)) == 2
    X[:, 2] = (y > 1) & (np.arange(60) % 2 == 0)
    with pytest.warns(UserWarning, match="Partial separation: 'x2'"):
        so.BestSubsetClassifier(1, include=[2]).fit(X, y > 0)
    for labels, message in ((np.ones(60), "only one class"), (np.arange(60) % 3, "3 classes")):
        with pytest.raises(so.InputError, match=message):
            so.BestSubsetClassifier(1, loss="hinge").fit(X, labels)
    with pytest.raises(so.InputError, match="--loss logistic"):
        so.BestSubset(1).fit(X, np.where(split, "yes", "no"))


@pytest.mark.parametrize("p", [8, 120])
@pytest.mark.parametrize(
    ("loss", "name"),
    [
        (loss, name)
        for loss in (*SMOOTH, "hinge", "absolute", "quantile")
        for name in ("Lasso", "AdaptiveLasso", "ElasticNet")
        if name != "ElasticNet" or loss in (*SMOOTH, "hinge")
    ],
)
def test_convex_penalties_match_cvxpy(loss, name, p):
    X, y = simulate(60, p, 3, 0.4, 2)
    X, weights, classifies = 3 * X + 1, 1.0 + np.arange(60) % 3, loss in ("logistic", "hinge")
    y, s = as_target(loss, y - 0.5 if classifies else 3 * y), np.sqrt(np.diag(np.cov(X.T, aweights=weights, bias=True)))
    first, b, b0 = np.linspace(0.1, 0.6, p), cp.Variable(p), cp.Variable()
    options = {"initial": first} if name == "AdaptiveLasso" else {"l1_ratio": 0.6} if name == "ElasticNet" else {}
    levels, ridge = {"Lasso": (0.04, 0), "AdaptiveLasso": (0.04 / (s * first), 0), "ElasticNet": (0.024, 0.016)}[name]
    value = (
        mean_loss(loss, y, b0 + X @ b, weights)
        + cp.norm1(cp.multiply(levels * s, b))
        + ridge / 2 * cp.sum_squares(cp.multiply(s, b))
    )
    best = cp.Problem(cp.Minimize(value)).solve(solver="CLARABEL")
    options |= {"quantile": 0.8} if loss == "quantile" else {}
    model = getattr(so, name + "Classifier" * classifies)(0.04, loss=loss, **options).fit(X, y, weights)
    b.value, b0.value = model.coef_, model.intercept_
    assert value.value == pytest.approx(best, rel=1e-6) and 0 < model.support_.sum() < 60


def slope(name, t, alpha):
    return np.maximum(alpha - t / 3, 0) if name == "MCP" else np.clip((3.7 * alpha - t) / 2.7, 0, alpha)


@pytest.mark.parametrize("name", ["MCP", "SCAD"])
def test_nonconvex_logistic_fits_are_stationary(name):
    X, y = simulate(200, 150, 3, 0.4, 2)
    for model in getattr(so, name + "Classifier")().path(X, y > 0, [0.15, 0.1, 0.06]):
        t, pull = (
            model.coef_ * X.std(axis=0),
            (X / X.std(axis=0)).T @ ((y > 0) - expit(model.decision_function(X))) / 200,
        )
        assert pull[t != 0] == pytest.approx((np.sign(t) * slope(name, np.abs(t), model.alpha))[t != 0], abs=1e-6)
        assert np.abs(pull).max() <= model.alpha + 1e-6 and t.any()


def test_quantile_scad_solves_its_own_weighted_lasso():
    X, y = simulate(80, 12, 3, 0.4, 5)
    model = so.SCAD(0.08, loss="quantile", quantile=0.8).fit(X, y)
    factors = slope("SCAD", np.abs(model.coef_) * X.std(axis=0) / y.std(), 0.08) / 0.08
    assert model.coef_ == pytest.approx(
        so.Lasso(0.08, loss="quantile", quantile=0.8, penalty_factor=factors).fit(X, y).coef_, abs=1e-6
    )
    assert model.support_[[0, 5, 11]].all() and np.mean(y <= model.predict(X)) == pytest.approx(0.8, abs=0.06)


@pytest.mark.parametrize("loss", ["logistic", "hinge"])
def test_boolean_relaxation_matches_cvxpy(loss):
    X, y, weights = case(loss, 0)
    b, z, b0 = cp.Variable(7), cp.Variable(7), cp.Variable()
    relaxed = mean_loss(loss, y, b0 + standardised(X, weights) @ b, weights) + 0.05 * sum(
        cp.quad_over_lin(b[j], z[j]) for j in range(7)
    )
    value = cp.Problem(cp.Minimize(relaxed), [z <= 1, cp.sum(z) <= 2]).solve(solver="CLARABEL")
    proof = so.BooleanRelaxationClassifier(2, loss=loss).fit(X, y, weights).certificate_
    assert value * (1 - 1e-3) <= proof.lower_bound <= value * (1 + 1e-6) <= proof.objective * (1 + 2e-6)
