"""Optimism-corrected scores, against a bootstrap that is written out here with statsmodels."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.optimize import minimize
from scipy.special import expit, log_softmax
from sklearn.metrics import roc_auc_score

import subsetopt as so

N = 90
RANDOM = np.random.default_rng(5)
X = RANDOM.normal(size=(N, 4))
SIGNAL = 0.9 * X[:, 0] - 0.5 * X[:, 1]
NUMBERS = SIGNAL + RANDOM.normal(size=N)
CLASSES = (RANDOM.random(N) < expit(SIGNAL)).astype(int)
EXPOSURE = np.log(RANDOM.uniform(1, 3, N))
COUNTS = RANDOM.poisson(np.exp(0.5 * SIGNAL + EXPOSURE))
TIMES = np.column_stack([RANDOM.exponential(np.exp(-SIGNAL)), RANDOM.random(N) < 0.7])
ALL = np.arange(N)


def samples(count, units=N):
    """The rows of each bootstrap sample that the seed 0 stands for."""
    for seed in np.random.RandomState(0).randint(2**62, size=count, dtype=np.int64).tolist():
        yield np.arange(units).repeat(np.random.default_rng(seed).multinomial(units, np.full(units, 1 / units)))


def with_ones(columns):
    return np.column_stack([np.ones(len(columns)), columns])


def best_linear_predictor(fit, subsets, rows):
    """Choose among the subsets by BIC on these rows, and return the linear predictor of all rows."""
    fits = {subset: fit(with_ones(X[rows][:, list(subset)]), rows) for subset in subsets}
    best = min(fits, key=lambda subset: np.log(N) * len(subset) - 2 * fits[subset].llf)
    return with_ones(X[:, list(best)]) @ fits[best].params


def check(result, select, score, drawn):
    runs = [(select(rows), rows) for rows in drawn]
    optimism = np.mean([np.subtract(score(linear, rows), score(linear, ALL)) for linear, rows in runs], axis=0)
    apparent = np.array(score(select(ALL), ALL))
    expected = np.column_stack([apparent, optimism, apparent - optimism])
    assert result.scores[["apparent", "optimism", "corrected"]].to_numpy() == pytest.approx(expected, abs=1e-5)


def least_squares(design, rows):
    return sm.OLS(NUMBERS[rows], design).fit()


def r2(linear, rows):
    return [1 - np.mean((NUMBERS - linear)[rows] ** 2) / NUMBERS[rows].var()]


def test_the_tuning_is_repeated_in_each_sample():
    subsets = [subset for size in range(5) for subset in combinations(range(4), size)]
    result = so.validate(so.Tuned(so.BestSubset(), by="bic"), X, NUMBERS, 12)
    check(result, lambda rows: best_linear_predictor(least_squares, subsets, rows), r2, samples(12))
    assert result.runs["features"].map(len).nunique() > 1 and result.events is None
    assert result.to_frame()["score"].tolist() == ["r2"]


def test_groups_of_rows_are_drawn_whole():
    result = so.validate(so.BestSubset(2), X, NUMBERS, 5, row_groups=ALL // 3)
    drawn = [(3 * groups[:, None] + np.arange(3)).ravel() for groups in samples(5, N // 3)]
    check(result, lambda rows: best_linear_predictor(least_squares, combinations(range(4), 2), rows), r2, drawn)


def test_classes():
    def fit(design, rows):
        return sm.Logit(CLASSES[rows], design).fit(disp=0)

    def score(linear, rows):
        brier = np.mean((CLASSES - expit(linear))[rows] ** 2)
        return roc_auc_score(CLASSES[rows], linear[rows]), brier, fit(with_ones(linear[rows]), rows).params[1]

    result = so.validate(so.BestSubsetClassifier(2), X, np.array(["no", "yes"])[CLASSES], 8)
    check(result, lambda rows: best_linear_predictor(fit, combinations(range(4), 2), rows), score, samples(8))
    assert result.events == CLASSES.sum() and f"events: {CLASSES.sum()} of 90, in the class 'yes'" in result.summary()


def test_counts_keep_their_offset():
    def fit(design, rows):
        return sm.GLM(COUNTS[rows], design, sm.families.Poisson(), offset=EXPOSURE[rows]).fit()

    def score(linear, rows):
        deviance = sm.families.Poisson().deviance(COUNTS[rows], np.exp(linear + EXPOSURE)[rows])
        return 1 - deviance / fit(np.ones((N, 1)), rows).deviance, fit(with_ones(linear[rows]), rows).params[1]

    result = so.validate(so.BestSubset(2, loss="poisson"), X, COUNTS, 6, offset=EXPOSURE)
    check(result, lambda rows: best_linear_predictor(fit, combinations(range(4), 2), rows), score, samples(6))


def test_survival_within_strata():
    strata = ALL % 2

    def fit(design, rows):
        return sm.PHReg(TIMES[rows, 0], design[rows], TIMES[rows, 1], strata=strata[rows], ties="efron").fit()

    def select(rows):
        fits = {pair: fit(X[:, pair], rows) for pair in combinations(range(4), 2)}
        best = max(fits, key=lambda pair: fits[pair].llf)
        return X[:, best] @ fits[best].params

    def score(linear, rows):
        time, event = TIMES[rows].T
        pairs = (time[:, None] < time) & (event[:, None] == 1) & (strata[rows, None] == strata[rows])
        return (linear[rows, None] > linear[rows])[pairs].mean(), fit(linear[:, None], rows).params[0]

    result = so.validate(so.BestSubset(2, loss="cox"), X, TIMES, 4, strata=strata)
    check(result, select, score, samples(4))
    assert result.events == TIMES[:, 1].sum()


def test_three_classes_share_one_slope():
    y = np.digitize(NUMBERS, [-0.6, 0.6])
    result = so.validate(so.BestSubsetClassifier(2), X, y, 1)
    (rows,) = samples(1)
    model = so.BestSubsetClassifier(2).fit(X[rows], y[rows])
    linear = model.decision_function(X)
    best = minimize(lambda p: -log_softmax(p[0] * linear + [0, *p[1:]], axis=1)[ALL, y].sum(), np.zeros(3))
    chances = model.predict_proba(X)
    expected = [roc_auc_score(y, chances, multi_class="ovr"), ((np.eye(3)[y] - chances) ** 2).sum() / N, best.x[0]]
    assert result.test.iloc[0].tolist() == pytest.approx(expected, abs=1e-4)
    assert result.training["calibration_slope"][0] == pytest.approx(1, abs=1e-5)


def test_with_no_signal_the_corrected_auc_is_near_a_half():
    areas = []
    for seed in range(12):
        random = np.random.default_rng(seed)
        result = so.validate(so.BestSubsetClassifier(2), random.normal(size=(200, 10)), np.arange(200) % 2, 15)
        areas.append(result.scores.loc["auc", ["apparent", "corrected"]])
    apparent, corrected = np.mean(areas, axis=0)
    assert apparent > 0.58 and corrected == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize(
    ("method", "y", "per_row", "names"),
    [
        (so.Lasso(0.1), NUMBERS, {"sample_weight": RANDOM.uniform(0.5, 2, N)}, ["r2"]),
        (so.BestSubset(1), np.column_stack([NUMBERS, COUNTS]), {}, ["r2"]),
        (so.BestSubset(1, loss="absolute"), NUMBERS, {}, ["r2", "mae"]),
        (so.BestSubset(1), NUMBERS, {"clusters": ALL // 5}, ["r2"]),
        (so.BestSubset(1, loss="negative_binomial"), COUNTS, {}, ["deviance_r2", "calibration_slope"]),
        (so.BestSubset(1, loss="gamma"), 100 * np.exp(NUMBERS), {}, ["deviance_r2", "calibration_slope"]),
        (so.BestSubsetClassifier(1, loss="hinge", ridge=0.1), CLASSES, {}, ["auc", "error_rate"]),
    ],
)
def test_every_outcome_has_its_scores(method, y, per_row, names):
    scores = so.validate(method, X, y, 2, **per_row).scores
    assert scores.index.tolist() == names and (scores["runs"] == 2).all() and 0.1 < scores["apparent"].iloc[0] < 1
    assert scores["apparent"].get("calibration_slope", 1) == pytest.approx(1, abs=1e-4)


def test_a_model_with_no_feature_has_no_slope():
    result = so.validate(so.BestSubsetClassifier(0), X, CLASSES, 3)
    assert result.scores.loc["auc", "corrected"] == 0.5 and result.scores.loc["calibration_slope", "runs"] == 0
    assert "undefined" in result.summary()


def test_failed_runs_are_those_of_stability_and_are_left_out():
    rare = np.isin(ALL, np.argsort(X[:, 0])[[30, 60]])
    method = so.LassoClassifier(0.001)
    with pytest.warns(UserWarning, match="gave no model"):
        result = so.validate(method, X, rare, 25)
    with pytest.warns(UserWarning, match="gave no model"):
        pd.testing.assert_frame_equal(result.runs, so.stability(method, X, rare, 25).runs)
    assert result.scores.loc["auc", "runs"] == result.fitted < 25
    assert result.test["auc"].notna().tolist() == result.runs["fitted"].tolist()


def test_workers_do_not_change_the_result():
    one, two = (so.validate(so.Lasso(0.1), X, NUMBERS, 4, n_jobs=jobs).scores for jobs in (1, 2))
    pd.testing.assert_frame_equal(one, two)


def test_cross_products_are_refused():
    sums = so.CrossProducts.from_covariance(pd.DataFrame(X, columns=list("abcy")).cov(), N, target="y")
    with pytest.raises(so.InputError, match="validate"):
        so.validate(so.BestSubset(1), sums)
