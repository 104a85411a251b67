"""Tables on which ordinary arithmetic loses digits, against rational arithmetic or an equivalent easy table."""

import itertools

import numpy as np
import pytest
from oracle import awkward, dataset, exact_objectives, least_loss
from scipy import sparse
from sklearn.datasets import load_iris

import subsetopt as so
from subsetopt.core import piecewise_refit, squares
from subsetopt.data.design import prepare
from subsetopt.losses.registry import make_loss
from subsetopt.search import launcher
from subsetopt.search.node_solvers import compiled


def blurred(kind, seed):
    random = np.random.default_rng(seed)
    X, y = awkward("plain", seed, p=7)
    if kind == "powers":
        t = 10 + 5 * random.random(24)
        return t[:, None] ** np.arange(1, 8), np.sin(t / 3)
    if kind == "collinear":
        X[:, 4] = X[:, 1] + 1e-12 * y
        return X, y + 0.3 * X[:, 0] + random.standard_normal(24)
    if kind == "faint_noise":
        return X, X[:, 0] - X[:, 2] + 1e-11 * y
    return X[:, :3] @ random.standard_normal((3, 7)) + 1e-10 * X, y


@pytest.mark.parametrize("route", ["dense", "tiny_tasks", "wide"])
@pytest.mark.parametrize("kind", ["powers", "collinear", "faint_noise", "low_rank"])
def test_close_calls_are_settled_exactly(kind, route, monkeypatch):
    if route == "tiny_tasks":
        monkeypatch.setattr(launcher, "BUDGET", 1.0)
    if route == "wide":
        monkeypatch.setattr(compiled, "fits_dense", lambda *_, **__: False)
    for seed in range(3):
        X, y = blurred(kind, seed)
        values = exact_objectives(X, y, 5)
        for model in so.BestSubset(5, start="none").path(X, y):
            best, proof = min(value for subset, value in values.items() if len(subset) <= model.k), model.certificate_
            assert proof.status == "optimal" and proof.lower_bound <= best
            assert proof.objective == pytest.approx(values[tuple(model.get_support(indices=True))], rel=1e-9, abs=0)


def test_what_cannot_be_settled_is_left_as_a_gap(monkeypatch):
    monkeypatch.setattr(squares, "REFINE_LIMIT", 0)
    X, y = blurred("collinear", 0)
    with pytest.warns(so.GapWarning, match="rounding blurs"):
        proof = so.BestSubset(3).fit(X, y).certificate_
    assert proof.status == "open" and 0 < proof.lower_bound <= min(exact_objectives(X, y, 3).values())


def test_a_heavy_row_of_a_sparse_table():
    X, y = awkward("plain", 1, p=4)
    X[1:4], weights = 0.0, np.append(1e13, np.ones(23))
    dense_fit, sparse_fit = (so.BestSubset(2, 0.5).fit(table, y, weights) for table in (X, sparse.csr_array(X)))
    assert sparse_fit.certificate_.objective == pytest.approx(dense_fit.certificate_.objective, rel=1e-9, abs=0)


def test_an_ordinary_collinear_table_is_still_proved():
    X, y = dataset("meats", "fat", "modeldata")
    assert so.BestSubset(4, exclude=["water", "protein"]).fit(X, y).certificate_.status == "optimal"


def test_a_term_with_a_tiny_gain_is_kept():
    """NIST's Wampler5 is built this way: a polynomial whose coefficients are all 1, and huge orthogonal noise."""
    t = np.arange(21.0)
    X, noise = t[:, None] ** np.arange(1, 6), np.zeros(21)
    for first, size in ((0, 2e6), (7, -3e6), (14, 1e6)):  # sixth differences are orthogonal to quintics
        noise[first : first + 7] += size * np.array([1, -6, 15, -20, 15, -6, 1])
    model = so.BestSubset(5).fit(X, 1 + X.sum(axis=1) + noise)
    assert model.coef_ == pytest.approx(np.ones(5), rel=1e-4)


def test_a_term_with_no_gain_is_left_out():
    X = np.array(list(itertools.product([-1.0, 1.0], repeat=4)))
    assert so.BestSubset(3).fit(X, X[:, 0] + X.prod(axis=1)).selected_ == ["x0"]


def easy_table(loss, seed):
    random = np.random.default_rng(seed)
    X = np.round(100 * random.standard_normal((60, 3)))
    signal = X @ [0.02, 0.01, 0.005] + random.standard_normal(60)
    return X, signal if loss == "absolute" else np.sign(signal)


def refit(loss, X, y):
    prepared = prepare(X, y, loss=make_loss(loss))[1]
    fit = prepared.refit(tuple(range(X.shape[1])))
    return fit.lower_bound * prepared.unit, fit.value * prepared.unit


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("loss", ["logistic", "hinge", "absolute"])
def test_timestamps_fit_as_well_as_their_difference(loss, seed):
    X, y = easy_table(loss, seed)
    start = 1.4e12 + 1e9 * X[:, 1]
    best = least_loss(loss, X / 100, y)
    assert refit(loss, np.c_[start, start + X[:, 0], X[:, 2]], y) == pytest.approx((best, best), rel=1e-9)


@pytest.mark.parametrize("cell", [1e6, 9_999_999_999, 1e15])
@pytest.mark.parametrize("loss", ["logistic", "hinge"])
def test_a_huge_cell_on_the_right_side_only_takes_its_row_out(loss, cell):
    X, y = easy_table(loss, 0)
    X[0, 0] = cell * y[0]
    best = least_loss(loss, X[1:] / 100, y[1:]) * 59 / 60
    assert refit(loss, X, y) == pytest.approx((best, best), rel=1e-9)


@pytest.mark.parametrize("loss", ["logistic", "hinge"])
def test_a_dummy_that_splits_off_some_rows_takes_them_out(loss):
    X, y = easy_table(loss, 1)
    apart = (y > 0) & (np.arange(60) < 15)
    best = least_loss(loss, X[~apart] / 100, y[~apart]) * (~apart).mean()
    assert refit(loss, np.c_[X, apart], y) == pytest.approx((best, best), rel=1e-9)


def test_a_last_bit_that_splits_off_two_rows_takes_out_only_those():
    X, y = easy_table("logistic", 1)
    X, apart = (X / 100).astype(np.float32), np.isin(np.arange(60), np.flatnonzero(y > 0)[:2])
    copy = np.where(apart, np.nextafter(X[:, 0], np.float32(9)), X[:, 0])
    best = least_loss("logistic", X[~apart], y[~apart]) * 58 / 60
    assert refit("logistic", np.c_[X, copy], y) == pytest.approx((best, best), rel=1e-9)


def test_a_logistic_fit_on_a_difference_in_the_last_digits():
    X, y = easy_table("logistic", 0)
    close = X[:, 1] + 2.0**-40 * X[:, 0]  # exact, since both are small whole numbers
    best = least_loss("logistic", X / 100, y)
    assert refit("logistic", np.c_[close, X[:, 1:]], y) == pytest.approx((best, best), rel=1e-9)


@pytest.mark.parametrize("share", [0.0, 0.5, 0.99])
@pytest.mark.parametrize("loss", ["hinge", "absolute"])
def test_the_floor_holds_wherever_a_fit_stops(loss, share, monkeypatch):
    name = "interior_point"
    solver, random = getattr(piecewise_refit, name), np.random.default_rng(0)

    def stopped_short(*arguments, **options):
        point, dual, *rest = solver(*arguments, **options)
        return share * point, dual * random.uniform(share, 1, len(dual)), *rest

    monkeypatch.setattr(piecewise_refit, name, stopped_short)
    monkeypatch.setattr(piecewise_refit, "ROUNDS", 1)
    X, y = easy_table(loss, 2)
    floor, value = refit(loss, X, y)
    assert (share - 0.2) * value < floor < least_loss(loss, X / 100, y) < value or floor == share == 0


def test_the_hinge_loss_of_separable_classes_is_zero():
    X, y = load_iris(return_X_y=True)
    tables = [(X, y == 0)]
    for seed in range(4):
        X = np.random.default_rng(seed).normal(size=(100, 5))
        tables.append((X, X @ [1, 1, 0.5, 0, 0] > 0))
    for X, y in tables:
        model = so.BestSubsetClassifier(3, loss="hinge").fit(X, y)
        assert model.certificate_.objective == 0 and (np.where(y, 1, -1) * model.decision_function(X)).min() > 1 - 1e-9


@pytest.mark.parametrize("seed", range(6))
def test_y_may_lean_on_what_is_left_of_a_near_dependency(seed):
    random = np.random.default_rng(seed)
    X, hidden = random.standard_normal((30, 7)), random.standard_normal(30)
    X[:, 2] = X[:, 0] + X[:, 1] + 1e-11 * hidden
    y = hidden + 1e-5 * (random.standard_normal(30) + X @ random.standard_normal(7) / 5)
    values = exact_objectives(X, y, 7)
    for model in so.BestSubset(7, start="none").path(X, y):
        assert model.certificate_.lower_bound <= min(v for s, v in values.items() if len(s) <= model.k) * (1 + 1e-9)
    full, cp = values[tuple(range(7))], so.Tuned(so.BestSubset(), by="cp").fit(X, y)
    own = tuple(np.flatnonzero(cp.support_))
    assert cp.best_score_ == pytest.approx(values[own] / full * 22 - 30 + 2 * (len(own) + 1), abs=1e-5)


def test_of_exact_fits_the_one_with_fewest_parameters_wins():
    for seed in range(40):
        base = np.random.default_rng(seed).integers(0, 10, (16, 5)) * 1.0
        X, y = (
            np.c_[base[:, 1], base[:, 2], base[:, 0], base[:, 3], base[:, 1] + base[:, 2], base[:, 4]],
            base[:, :3].sum(axis=1),
        )
        tuned = so.Tuned(so.BestSubset(groups=[[0, 1]], start="none"), by="bic").fit(X, y)
        assert tuned.proved_ and tuned.selected_ == ["x2", "x4"]
