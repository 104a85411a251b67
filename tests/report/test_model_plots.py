"""Pictures of one model draw what can be computed by hand."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from subsetopt import BestSubset, BestSubsetClassifier, InputError, intervals, load, stability
from subsetopt.report import plots

N, RANDOM = 120, np.random.default_rng(2)
X = pd.DataFrame({"area": RANDOM.normal(1500, 500, N), "kind": RANDOM.choice(list("abc"), N, p=[0.6, 0.35, 0.05])})
y = (X["area"] / 100 + 8 * (X["kind"] == "c") + RANDOM.normal(size=N)).to_numpy()
DESIGN = np.column_stack([np.ones(N), X["area"], X["kind"] == "b", X["kind"] == "c"]).astype(float)


@pytest.fixture(autouse=True)
def closed():
    yield
    plt.close("all")


def rows_of(ax):
    return [text.get_text() for text in ax.get_yticklabels()]


@pytest.mark.parametrize("intercept", [True, False])
def test_whole_features_are_ranked_by_contribution(intercept, tmp_path):
    model = BestSubset(2, fit_intercept=intercept).fit(X, y)
    area = model.coef_[0] * X["area"].to_numpy()
    expected = [area.std(), (model.predict(X) - area).std()]
    model.save(tmp_path / "model.json")
    for ax in (plots.plot_model(model), plots.plot_model(load(tmp_path / "model.json"), X=X)):
        assert rows_of(ax) == ["area", "kind"] and [bar.get_width() for bar in ax.patches] == pytest.approx(expected)
    assert "coefficient" in plots.plot_model(load(tmp_path / "model.json")).get_xlabel()
    lines = plots.plot_coefficients(BestSubset(2, fit_intercept=intercept).path(X, y)).lines
    assert sorted(line.get_ydata()[-1] for line in lines) == pytest.approx(sorted(expected))


def test_a_closed_gap_is_not_drawn_at_full_height():
    proof = BestSubset(1).fit(X, y).certificate_
    assert np.ptp(plots.plot_history(proof).get_ylim()) > 0.01 * proof.objective


def test_intervals_and_stability():
    result = intervals(BestSubset(2), X, y)
    ax = result.plot()
    assert rows_of(ax) == ["area, per 500", "kind=b", "kind=c"]
    ends = np.array(ax.collections[0].get_segments()[:2])[:, :, 0]
    assert ends == pytest.approx(result.table[["lower", "upper"]][1:3].to_numpy() * [[500], [1]])
    result = stability(BestSubset(1), X.assign(twin=X["area"] + RANDOM.normal(size=N)), y, 8)
    ax = result.plot()
    assert sorted(rows_of(ax)) == ["area", "twin"]
    assert [bar.get_width() for bar in ax.patches] == list(result.features["share"][:2])


def test_residuals_are_pearsons_for_counts():
    counts, offset = RANDOM.poisson(np.exp(y / 10)), RANDOM.normal(0, 0.2, N)
    model = BestSubset(2, loss="negative_binomial", dispersion=0.3).fit(X, counts, offset=offset)
    fit = sm.GLM(counts, DESIGN, sm.families.NegativeBinomial(alpha=0.3), offset=offset).fit(tol=1e-12)
    points = plots.plot_residuals(model, X, counts, offset=offset).collections[0].get_offsets().data
    assert points == pytest.approx(np.column_stack([fit.fittedvalues, fit.resid_pearson]), abs=1e-4)
    with pytest.raises(InputError, match="for classifiers"):
        plots.plot_calibration(model, X, counts, offset=offset)


def test_calibration_bins_the_rows_by_their_probability():
    labels = np.where(y + 6 * RANDOM.logistic(size=N) > 15, "yes", "no")
    model = BestSubsetClassifier(1, include=["area"]).fit(X, labels)
    frame = pd.DataFrame({"predicted": model.predict_proba(X)[:, 1], "observed": labels == "yes"})
    expected = frame.groupby(pd.qcut(frame["predicted"], 6), observed=True).mean().to_numpy()
    assert plots.plot_calibration(model, X, labels).lines[0].get_xydata() == pytest.approx(expected)


def test_survival_curves_by_thirds_of_risk():
    target = np.column_stack([np.ceil(RANDOM.exponential(50 * np.exp(-y / 8))), RANDOM.random(N) < 0.7])
    model = BestSubset(1, loss="cox", include=["area"]).fit(X, target)
    lowest = np.argsort(model.predict(X))[:40]
    observed, predicted = plots.plot_survival(model, X, target).lines[:2]
    curve, drawn = sm.SurvfuncRight(*target[lowest].T), dict(observed.get_xydata())
    assert [drawn[time] for time in curve.surv_times] == pytest.approx(curve.surv_prob)
    assert predicted.get_ydata() == pytest.approx(model.predict_survival(X.iloc[lowest], predicted.get_xdata()).mean())
