"""What weights stand for is stated, or does not matter."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import subsetopt as so

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.normal(size=(120, 5)), columns=list("abcde"))
Y = X.a + RANDOM.normal(size=120)
WHOLE = RANDOM.integers(1, 5, 120)
GROUPS = np.arange(120) // 6
NEEDS_A_KIND = {
    "criterion": lambda **kind: so.Tuned(so.BestSubset(**kind), by="bic").fit(X, Y, WHOLE),
    "criterion of a path": lambda **kind: so.Tuned(so.Lasso(**kind), by="aic").fit(X, Y, WHOLE),
    "intervals": lambda **kind: so.intervals(so.BestSubset(2, **kind), X, Y, sample_weight=WHOLE),
    "resamples": lambda **kind: so.stability(so.BestSubset(2, **kind), X, Y, 3, sample_weight=WHOLE),
    "weights of rivals": lambda **kind: so.BestSubset(2, within=0.1, **kind).fit(X, Y, WHOLE),
    "clusters": lambda **kind: so.BestSubset(2, **kind).fit(X, Y, WHOLE, clusters=GROUPS),
    "a default level": lambda **kind: so.SqrtLasso(**kind).fit(X, Y, WHOLE),
    "class weights": lambda **kind: so.Tuned(so.BestSubsetClassifier(class_weight={0: 1, 1: 5}, **kind), by="bic").fit(
        X, (Y > 0) * 1
    ),
    "fractions with no free scale": lambda **kind: so.Tuned(so.BestSubsetClassifier(**kind), by="aic").fit(
        X, Y > 0, WHOLE / 7
    ),
}


@pytest.mark.parametrize("job", NEEDS_A_KIND)
def test_a_result_that_depends_on_the_kind_asks_for_it(job):
    with pytest.raises(so.InputError, match="weight_kind") as caught:
        NEEDS_A_KIND[job]()
    assert "--weight-kind" in caught.value.at_command_line
    for kind in ("counts", "relative"):
        NEEDS_A_KIND[job](weight_kind=kind)


@pytest.mark.parametrize(
    "method", [so.BestSubset(2), so.Lasso(0.1), so.SureScreening(2), so.SqrtLasso(0.1), so.Tuned(so.Stepwise(), cv=3)]
)
def test_a_fit_at_a_given_size_or_level_needs_no_kind(method):
    parameter = "estimator__weight_kind" if isinstance(method, so.Tuned) else "weight_kind"
    fits = [method.set_params(**{parameter: kind}).fit(X, Y, WHOLE).coef_ for kind in ("counts", "relative", "auto")]
    assert np.allclose(fits[0], fits[2]) and np.allclose(fits[1], fits[2])
    assert method.weighting_ == "unstated" and np.isnan(method.n_observations_)


def test_zeros_and_ones_only_pick_rows():
    kept = WHOLE > 1
    weighted = so.Tuned(so.BestSubset(), by="bic").fit(X, Y, kept * 1)
    assert weighted.best_score_ == pytest.approx(so.Tuned(so.BestSubset(), by="bic").fit(X[kept], Y[kept]).best_score_)


def test_survey_weights_give_the_bic_of_weighted_least_squares():
    weights = RANDOM.integers(500, 5000, 120)
    tuned = so.Tuned(so.BestSubset(weight_kind="relative"), by="bic").fit(X, Y, weights)
    fit = sm.WLS(Y, sm.add_constant(X[tuned.selected_]), weights).fit()
    assert tuned.selected_ == ["a"] and tuned.best_score_ == pytest.approx(fit.bic + np.log(120))


def test_a_rate_weighted_by_its_exposure_is_the_offset_model():
    years = RANDOM.uniform(50, 500, 120)
    cases = RANDOM.poisson(0.02 * years * np.exp(0.4 * X.a + 0.3 * X.b))
    by_offset = so.Tuned(so.BestSubset(loss="poisson"), by="aic").fit(X, cases, offset=np.log(years))
    by_weight = so.Tuned(so.BestSubset(loss="poisson", weight_kind="counts"), by="aic").fit(X, cases / years, years)
    assert np.allclose(by_weight.coef_, by_offset.coef_)
    assert np.allclose(np.diff(by_weight.table_.score), np.diff(by_offset.table_.score))


@pytest.mark.parametrize("rounded", [False, True])
def test_counts_are_repeated_rows_under_cox(rounded):
    random = np.random.default_rng(1)
    times = random.exponential(np.exp(-X.a))
    y = np.c_[np.ceil(4 * times) if rounded else times, random.random(120) < 0.7]
    copies, strata = np.arange(120).repeat(WHOLE), GROUPS % 2
    method = so.Tuned(so.BestSubset(loss="cox", weight_kind="counts"), by="bic")
    repeated = so.Tuned(so.BestSubset(loss="cox"), by="bic").fit(X.iloc[copies], y[copies], strata=strata[copies])
    counted = method.fit(X, y, WHOLE, strata=strata)
    assert np.allclose(counted.table_.score, repeated.table_.score) and np.allclose(counted.coef_, repeated.coef_)
    curves = [model.predict_survival(X[:3], strata=strata[:3]) for model in (counted, repeated)]
    assert np.allclose(*curves, equal_nan=True)
    oracle = sm.PHReg(
        y[copies, 0], X[counted.selected_].iloc[copies], y[copies, 1], strata=strata[copies], ties="efron"
    )
    assert counted.log_likelihood_ == pytest.approx(oracle.fit().llf)

    held = np.arange(120) % 2 == 0
    for errors in ("classical", "robust"):
        model = so.BestSubset(2, loss="cox", weight_kind="counts")
        tables = [
            so.intervals(model, X, y, held, errors=errors, sample_weight=WHOLE).table,
            so.intervals(model, X.iloc[copies], y[copies], held[copies], errors=errors).table,
        ]
        assert np.allclose(tables[0].standard_error, tables[1].standard_error)
