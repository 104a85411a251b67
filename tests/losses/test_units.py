"""No tolerance depends on units, and a small loss is not taken for an exact fit."""

import warnings

import numpy as np
import pytest
from oracle import least_loss

import subsetopt as so

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(200, 8))
COUNTS = RANDOM.poisson(np.exp(X[:, 5] + 0.5 * X[:, 6]) * RANDOM.gamma(5, 0.2, 200))
UNITS = (1e-30, 1e-14, 1e-6, 1e9, 1e25)


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize(
    "method",
    [
        lambda c: so.BestSubset(2, loss="poisson"),
        lambda c: so.BestSubset(2, 0.1 * c, loss="poisson"),
        lambda c: so.BestSubset(2, 0.1 * c, loss="poisson", solver="cutting_plane", backend="highs"),
        lambda c: so.BestSubset(2, loss="negative_binomial", dispersion=0.2 / c),
        lambda c: so.PenalizedSubset(0.05 * c, loss="poisson"),
        lambda c: so.Stepwise(2, loss="poisson"),
        lambda c: so.Lasso(0.1 * c, loss="poisson"),
        lambda c: so.RelaxedLasso(0.3 * c, loss="poisson"),
        lambda c: so.GroupLasso(0.1 * c, loss="poisson", groups=[[0, 5]], ridge=0.01 * c),
    ],
)
def test_a_loss_of_counts_scales_with_them(method, unit):
    plain, scaled = method(1.0).fit(X, COUNTS), method(unit).fit(X, unit * COUNTS)
    assert scaled.coef_ == pytest.approx(plain.coef_, abs=1e-6) and scaled.coef_[5] > 0
    assert scaled.intercept_ == pytest.approx(plain.intercept_ + np.log(unit), abs=1e-6)
    assert scaled.loss_ / unit == pytest.approx(plain.loss_)
    assert not scaled.certifies or scaled.certificate_.proved


def is_right_or_unproved(method, X, y, best, weights=None):
    with warnings.catch_warnings(action="ignore"):
        model = method.fit(X, y, weights)
    assert model.certificate_.objective > 0
    return set(np.flatnonzero(model.support_)) == best or not model.certificate_.proved


@pytest.mark.parametrize("loss", ["gamma", "poisson"])
@pytest.mark.parametrize("spread", [1e-7, 1e-9])
def test_a_target_that_hardly_varies_is_not_fitted_exactly(loss, spread):
    y = 1 + spread * (X[:, 5] + X[:, 6] + 0.3 * X[::-1, 0])
    assert is_right_or_unproved(so.BestSubset(2, loss=loss), X, y, {5, 6})


@pytest.mark.parametrize("loss", ["logistic", "hinge"])
def test_a_light_class_is_not_fitted_exactly(loss):
    y = 3 * X[:, 5] + X[::-1, 0] > 2
    weights = np.where(y, 1e-17, 1.0)
    method = so.BestSubsetClassifier(1, loss=loss, time_limit=5)
    with warnings.catch_warnings(action="ignore"):
        assert method.fit(X[:, 4:7], y, weights).certificate_.objective > 0


def test_one_huge_target_does_not_make_the_others_exact():
    table = np.c_[X[:40, :3], np.arange(40) == 0]
    y = table[:, 1] + 0.1 * X[:40, 7] + 1e15 * table[:, 3]
    assert is_right_or_unproved(so.BestSubset(2, loss="absolute", time_limit=5), table, y, {1, 3})


@pytest.mark.parametrize("quantile", [1e-6, 0.5, 0.999])
def test_a_huge_term_that_is_fitted_does_not_make_the_rest_exact(quantile):
    table = np.c_[np.round(X[:30, 0] * 2**20) * 1e6, X[:30, 1:3]]
    y = table[:, 0] + table[:, 2] + 0.1 * X[:30, 7]
    with warnings.catch_warnings(action="ignore", category=so.GapWarning):
        certificate = so.BestSubset(2, loss="quantile", quantile=quantile).fit(table, y).certificate_
    least = least_loss("quantile", table[:, [0, 2]] / [1e12, 1], y - table[:, 0], quantile=quantile)
    assert [certificate.lower_bound, certificate.objective] == pytest.approx([least, least], rel=0.01)


@pytest.mark.parametrize("loss", ["poisson", "gamma"])
def test_a_residual_of_a_thousand_roundings_is_not_exact(loss):
    y = np.exp(X[:40, 0] + 1e-12 * (X[:40, 2] + 0.1 * X[:40, 7]))
    assert is_right_or_unproved(so.BestSubset(2, loss=loss, time_limit=5), X[:40, :4], y, {0, 2})


@pytest.mark.parametrize("loss", ["absolute", "quantile"])
@pytest.mark.parametrize("unit", [1e-14, 1.0, 1e14])
def test_an_exact_linear_fit_is_still_exact(loss, unit):
    model = so.BestSubset(3, loss=loss).fit(X, unit * (0.3 * X[:, 5] - X[:, 2] / 7 + 0.1))
    assert model.certificate_.objective == 0 and model.certificate_.proved
    assert np.flatnonzero(model.support_).tolist() == [2, 5]


@pytest.mark.parametrize("loss", ["poisson", "gamma", "negative_binomial"])
@pytest.mark.parametrize("unit", [1e-14, 1.0, 1e14])
def test_an_exact_fit_is_still_exact(loss, unit):
    options = {"dispersion": 0.5 / unit} if loss == "negative_binomial" else {}
    model = so.BestSubset(3, loss=loss, **options).fit(X, unit * np.exp(X[:, 5] - X[:, 2]))
    assert model.certificate_.objective == 0 and model.certificate_.proved
    assert model.coef_ == pytest.approx(np.eye(8)[5] - np.eye(8)[2], abs=1e-9)


@pytest.mark.parametrize("quantile", [0.25, 0.5, 0.9])
def test_the_quantile_likelihood_is_the_asymmetric_laplaces(quantile):
    y = X[:, 0] + X[::-1, 0]
    tuned = so.Tuned(so.BestSubset(loss="quantile", quantile=quantile), by="aic").fit(X[:, :2], y)
    scale = least_loss("quantile", X[:, :2][:, tuned.support_], y, quantile=quantile)
    log_likelihood = 200 * (np.log(quantile * (1 - quantile) / scale) - 1)
    assert tuned.best_score_ == pytest.approx(-2 * log_likelihood + 2 * (tuned.support_.sum() + 2))
