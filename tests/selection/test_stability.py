"""Resamples, against the same method on tables in which the rows really are repeated."""

import os
import signal
from collections import Counter
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from oracle import objective, simulate

from subsetopt import BestSubset, BestSubsetClassifier, GapWarning, InputError, Lasso, Tuned, compare, stability
from subsetopt.selection import resample, resampling, runs
from subsetopt.selection.certify import certify

N = 40
X, y = simulate(N, 5, 2, 0.5, 1)
GROUPS = np.random.default_rng(0).integers(0, 15, N)


@pytest.fixture
def drawn(monkeypatch):
    """The weights of each resample."""
    seen, reweighted = [], resample.reweighted
    monkeypatch.setattr(resample, "reweighted", lambda rows, weights: seen.append(weights) or reweighted(rows, weights))
    return seen


@pytest.fixture
def inner_folds(monkeypatch):
    """For each fold of any tuning, the first column's values in the rows that are fitted and in those held out."""
    seen, by_folds = [], runs.by_folds

    def watched(sweeps, rows, splits, *rest):
        seen.extend([set(rows.table.matrix[part, 0]) for part in split] for split in splits)
        return by_folds(sweeps, rows, splits, *rest)

    monkeypatch.setattr(runs, "by_folds", watched)
    return seen


def best_by_bic(table, target, weights):
    subsets, n = [subset for k in range(6) for subset in combinations(range(5), k)], len(target)
    return min(subsets, key=lambda s: n * np.log(objective(table, target, s, weights=weights)) + len(s) * np.log(n))


@pytest.mark.parametrize("relative", [False, True])
@pytest.mark.parametrize("subsample", [None, 0.5])
def test_each_run_is_the_best_model_of_its_resample(subsample, relative, drawn):
    weights = np.linspace(0.5, 3, N) if relative else np.ones(N)
    result = stability(Tuned(BestSubset(), by="bic"), X, y, 12, subsample=subsample, sample_weight=weights)
    expected = np.zeros((12, 5))
    for row, own in zip(expected, drawn, strict=True):
        copies = own / weights * (20 if subsample else N) / (own / weights).sum()
        assert copies == pytest.approx(copies.round()) and (copies.max() > 1.5) == (subsample is None)
        kept = np.repeat(np.arange(N), copies.round().astype(int))
        subset, root = list(best_by_bic(X[kept], y[kept], weights[kept])), np.sqrt(weights[kept])
        design = np.column_stack([np.ones(len(kept)), X[kept][:, subset]])
        row[subset] = np.linalg.lstsq(design * root[:, None], y[kept] * root)[0][1:]
    names = [f"x{j}" for j in range(5)]
    assert result.draws.reindex(columns=names, fill_value=0).to_numpy() == pytest.approx(expected)
    assert list(result.features.set_index("feature")["share"][names]) == list((expected != 0).mean(axis=0))
    models = Counter(tuple(np.compress(row != 0, names)) for row in expected)
    assert {row[0]: row[1] for row in result.models[["features", "count"]].to_numpy() if row[1]} == models
    spread = result.coefficients.set_index("term").loc["x0", ["deviation", "low", "median", "high"]]
    assert list(spread) == pytest.approx([expected[:, 0].std(ddof=1), *np.percentile(expected[:, 0], [2.5, 50, 97.5])])
    assert (result.made, result.fitted, result.proved, result.status) == (12, 12, 12, "complete")


def test_groups_are_drawn_whole_and_counts_one_by_one(drawn):
    stability(BestSubset(1), X, y, 3, row_groups=GROUPS)
    for weights in drawn:
        copies = pd.Series(weights).groupby(GROUPS)
        assert (copies.nunique() == 1).all() and copies.first().sum() == len(set(GROUPS))
    stability(BestSubset(1, weight_kind="counts"), X, y, 1, sample_weight=np.r_[0, np.full(N - 1, 400)])
    assert drawn[-1][0] == 0 and drawn[-1].sum() == 400 * (N - 1) and 0 < np.abs(drawn[-1][1:] - 400).max() < 100


def test_copies_and_groups_never_straddle_an_inner_fold(inner_folds):
    method, labelled = Tuned(BestSubset(1), cv=3), np.column_stack([GROUPS, X])
    stability(method, X, y, 2)
    stability(method, labelled, y, 2, row_groups=GROUPS)
    compare(labelled, y, [method], cv=2, row_groups=GROUPS)
    certify(labelled, y, method, row_groups=GROUPS)
    assert len(inner_folds) == 30 and not any(train & test for train, test in inner_folds)


def test_workers_change_nothing():
    alone = stability(Lasso(0.2), X, y, 6, random_state=4)
    with parallel_config("multiprocessing"):
        assert stability(Lasso(0.2), X, y, 6, random_state=4, n_jobs=2).draws.equals(alone.draws)
    assert not stability(Lasso(0.2), X, y, 6).draws.equals(alone.draws) and alone.proved is None


@pytest.mark.parametrize("loss", ["logistic", "cox", "poisson"])
def test_a_resample_with_no_case_is_counted(loss, drawn):
    cases = np.isin(np.arange(N), [3, 20]) * 1
    target = np.column_stack([np.arange(N) + 1, cases]) if loss == "cox" else cases
    method = BestSubsetClassifier(1, 0.1) if loss == "logistic" else BestSubset(1, 0.1, loss=loss)
    with pytest.warns(UserWarning, match="of 20 runs gave no model"):
        result = stability(method, X, target, 20)
    usable = [bool(weights @ cases) for weights in drawn]
    assert list(result.runs["fitted"]) == usable and result.features["share"].sum() == pytest.approx(1)
    assert list(result.draws.isna().all(axis=1)) == [not own for own in usable]


def test_separated_runs_and_lost_levels_stay_out_of_the_spread(drawn):
    level = np.where(np.arange(N) < 3, "rare", "usual")
    labels = np.r_[1, 1, 0, np.arange(N - 3) % 2]
    result = stability(BestSubsetClassifier(1, include=[0]), pd.DataFrame({"f": level}), labels, 40)
    ones, zeros = np.array([[weights[:2].any(), weights[2] > 0] for weights in drawn]).T
    assert list(result.runs["separated"]) == list(ones != zeros) and (ones != zeros).any()
    assert list(result.runs["lost_level"]) == list(~ones & ~zeros) and (~ones & ~zeros).any()
    assert list(result.draws["f=usual"].notna()) == list(ones & zeros) and result.features["share"][0] == 1
    assert f"coefficients do not: {(ones != zeros).sum()}." in str(result)


@pytest.mark.parametrize("loss", ["negative_binomial", "gamma", "quantile", "hinge", "multinomial", "several"])
def test_a_run_equals_the_fit_to_repeated_rows(loss, drawn):
    random, table = np.random.default_rng(1), X[:, :2]
    method, target = {
        "negative_binomial": (BestSubset(1, loss=loss), random.poisson(random.gamma(1, np.exp(X[:, 0] + 1)))),
        "gamma": (BestSubset(1, loss=loss), np.exp(y)),
        "quantile": (BestSubset(1, loss=loss, quantile=0.71), y),
        "hinge": (BestSubsetClassifier(1, 0.1, loss=loss), y > 0),
        "multinomial": (BestSubsetClassifier(1), np.digitize(y, [-1, 1])),
        "several": (BestSubset(1), np.column_stack([y, X[:, 4]])),
    }[loss]
    run = stability(method, table, target, 1).draws.iloc[0]
    kept = np.repeat(np.arange(N), drawn[0].astype(int))
    model = method.fit(table[kept], target[kept])
    assert np.ravel(run[model.selected_[0]]) == pytest.approx(model.coef_[..., model.support_].ravel(), rel=1e-4)


def test_the_time_limit_ends_the_runs(monkeypatch):
    run_all = resampling._run_all

    def late(resampling, plan, clock):
        clock.began -= 1000
        return run_all(resampling, plan, clock)

    monkeypatch.setattr(resampling, "_run_all", late)
    with pytest.warns(GapWarning, match="Only 1 of 50 resamples were made before the time limit"):
        assert stability(Lasso(0.2), X, y, 50).status == "time_limit"


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize(("presses", "made"), [(1, 4), (2, 3)])
def test_ctrl_c_keeps_the_runs_so_far(presses, made, monkeypatch, capsys):
    calls, shortfall = iter(range(50)), resample.shortfall

    def pressing(*arguments):
        for _ in range(presses if next(calls) == 3 else 0):
            signal.raise_signal(signal.SIGINT)
        return shortfall(*arguments)

    monkeypatch.setattr(resample, "shortfall", pressing)
    with pytest.warns(GapWarning, match=f"Only {made} of 50"):
        result = stability(Lasso(0.2), X, y, 50, verbose=True)
    assert result.status == "interrupted" and "resample 1 of 50" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"resamples": 0}, "resamples must be"),
        ({"subsample": 1}, "below 1"),
        ({"random_state": -1}, "seed"),
        ({"row_groups": "patient"}, "not its name"),
        ({"row_groups": [None, *GROUPS[1:]]}, "missing value in row 0"),
        ({"row_groups": GROUPS[1:]}, "each of 40 rows"),
        ({"row_groups": np.zeros(N)}, "two groups"),
    ],
)
def test_bad_input_is_explained(options, message):
    with pytest.raises(InputError, match=message):
        stability(BestSubset(1), X, y, **options)
