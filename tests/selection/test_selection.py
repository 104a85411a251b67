"""Tuning, certifying and comparing."""

import numpy as np
import pandas as pd
import pytest
from oracle import dataset, objective, optimum, reference, simulate, subsets
from sklearn.linear_model import Lasso as PeerLasso
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, StratifiedKFold, cross_val_score

import subsetopt as so
from subsetopt import BestSubset, InputError, Stepwise, Tuned
from subsetopt.search import launcher

X, y = simulate(60, 8, 3, 0.5, 2)


def test_credit_matches_r():
    X, y = dataset("Credit", "Balance")
    known = pd.DataFrame(reference("credit")["best"])
    path = BestSubset().path(X, y).to_frame()[1:]
    assert list(map(list, path["features"])) == list(known["features"])
    assert list(path["rss"]) == pytest.approx(list(known["rss"]), rel=1e-10)
    for by in ("aic", "bic", "press"):
        tuned = Tuned(BestSubset(), by=by).fit(X, y)
        table = tuned.table_[1:]
        same = table["features"].to_numpy() == path["features"].to_numpy()  # else a factor costs more than it gains
        assert list(table[by][same]) == pytest.approx(list(known[by][same]), rel=1e-10) and same[:6].all()
        assert (table[by].to_numpy() < known[by])[~same].all()
        assert tuned.selected_ == known["features"][known[by].idxmin()] and tuned.proved_


@pytest.mark.parametrize(("by", "size"), [("bic", 6), ("cp", 10), ("adjusted_r2", 11)])
def test_hitters_matches_leaps(by, size):
    tuned = Tuned(BestSubset(), by=by).fit(*dataset("Hitters", "Salary"))
    assert tuned.best_.k == tuned.support_.sum() == size
    assert by == "bic" or list(tuned.table_[by][1:]) == pytest.approx([row[by] for row in reference("hitters")["best"]])


def formula(by, rss, count, size, n=50, free=7):
    from math import comb, log

    likelihood, with_scale = n * log(2 * np.pi * rss / n) + n, count + 1
    return {
        "aic": likelihood + 2 * with_scale,
        "aicc": likelihood + 2 * with_scale + 2 * with_scale * (with_scale + 1) / (n - with_scale - 1),
        "bic": likelihood + log(n) * with_scale,
        "ebic": likelihood + log(n) * with_scale + 2 * log(comb(free, min(size, free // 2))),
        "gic": likelihood + 3 * with_scale,
        "fpe": rss / n * (n + count) / (n - count),
    }[by]


@pytest.mark.parametrize("by", ["aic", "aicc", "bic", "ebic", "gic", "fpe"])
def test_criteria_are_minimised_over_all_subsets_of_factors(by, monkeypatch):
    monkeypatch.setattr(launcher, "BUDGET", 1.0)
    groups, off_path = [list(range(7)), [7, 8, 9, 10], [11, 12], [13], [14], [15], [16]], 0
    for seed in range(8):
        X, y = simulate(50, 17, 6, 0.3, 0.8, seed)
        scores = {}
        for subset in subsets(7, 7):
            columns = [j for group in subset for j in groups[group]]
            scores[subset] = formula(by, 100 * objective(X, y, columns), len(columns) + 1, len(subset))
        tuned = Tuned(BestSubset(groups=groups), by=by, penalty=3 if by == "gic" else None).fit(X, y)
        assert tuned.best_score_ == pytest.approx(min(scores.values())) and tuned.proved_
        off_path += tuned.rss_ > BestSubset(tuned.best_.k, groups=groups).fit(X, y).rss_ * (1 + 1e-9)
    assert off_path > 0 or by in ("aic", "fpe")  # the winner was not always the model of least RSS at its size


@pytest.mark.parametrize(
    ("estimator", "grid"),
    [
        (BestSubset(), {"k": [1, 2, 3, 5], "ridge": [0.0, 0.3]}),
        (so.RelaxedLasso(), {"alpha": [0.05, 0.2, 0.6], "relax": [0.0, 0.5, 1.0]}),
    ],
)
def test_cross_validation_matches_a_grid_search(estimator, grid):
    folds = KFold(5, shuffle=True, random_state=1)
    peer = pd.DataFrame(GridSearchCV(estimator, grid, cv=folds, scoring="neg_mean_squared_error").fit(X, y).cv_results_)
    tuned = Tuned(estimator, cv=folds, grid=grid, n_jobs=2 if "k" in grid else None).fit(X, y)
    table = tuned.table_.sort_values(sorted(grid))
    assert list(table["score"]) == pytest.approx(list(-peer["mean_test_score"]), rel=1e-6)
    assert list(table["standard_error"]) == pytest.approx(list(peer["std_test_score"] / 2), rel=1e-5)
    assert tuned.best_score_ == table["score"].min()
    simple, best = Tuned(estimator, cv=folds, grid=grid, one_se=True).fit(X, y), table[table["chosen"]].iloc[0]
    assert simple.support_.sum() == table["size"][table["score"] <= best["score"] + best["standard_error"]].min()


def test_validation_set_row_groups_and_rare_levels():
    tuned = Tuned(BestSubset(), by="validation", validation=(X[40:], y[40:])).fit(X[:40], y[:40])
    errors = [np.mean((y[40:] - model.predict(X[40:])) ** 2) for model in BestSubset(8).path(X[:40], y[:40])]
    assert list(tuned.table_["score"]) == pytest.approx(errors)
    labels = np.arange(60) // 10
    expected = cross_val_score(BestSubset(2), X, y, groups=labels, cv=GroupKFold(3), scoring="neg_mean_squared_error")
    assert Tuned(BestSubset(2), cv=GroupKFold(3)).fit(X, y, groups=labels).table_["score"][2] == pytest.approx(
        -expected.mean()
    )
    frame = pd.DataFrame(X).add_prefix("x").assign(g=["once"] + ["u", "v"] * 29 + ["u"])
    assert np.isfinite(Tuned(BestSubset()).fit(frame, y).table_["score"]).all()


@pytest.mark.parametrize(("scoring", "peer", "factor"), [("deviance", "neg_log_loss", -2), ("auc", "roc_auc", 1)])
def test_classifiers_are_tuned_on_stratified_folds(scoring, peer, factor):
    labels, folds = np.where(y > 0.5, "b", "a"), StratifiedKFold(3, shuffle=True, random_state=0)
    tuned = Tuned(so.BestSubsetClassifier(3, 0.01), cv=3, scoring=scoring).fit(X, labels)
    expected = factor * cross_val_score(so.BestSubsetClassifier(2, 0.01), X, labels, cv=folds, scoring=peer).mean()
    assert tuned.table_["score"][2] == pytest.approx(expected) and tuned.best_.k >= 2
    bic = Tuned(so.BestSubsetClassifier(3), by="bic").fit(X, labels)
    assert bic.best_score_ == pytest.approx(120 * bic.loss_ + np.log(60) * (bic.best_.k + 1))


@pytest.mark.filterwarnings("ignore::subsetopt.GapWarning")
@pytest.mark.parametrize("shape", [(100, 12), (50, 200)])
def test_pure_noise_gives_nearly_empty_models(shape):
    draws = [np.random.default_rng(seed).standard_normal((shape[0], shape[1] + 1)) for seed in range(7)]
    for estimator in (BestSubset(), so.Lasso(n_alphas=20)):
        sizes = [Tuned(estimator, cv=5).fit(draw[:, 1:], draw[:, 0]).support_.sum() for draw in draws]
        assert np.median(sizes) <= 1


def test_undefined_criteria_and_unproved_fits_are_reported():
    wide = simulate(39, 40, 2, 0.0, 20)
    for by in ("bic", "cp", "adjusted_r2"):
        with pytest.raises(InputError, match=f"{by} is undefined"):
            Tuned(so.Lasso(), by=by).fit(*wide)
    assert Tuned(BestSubset(4), by="ebic").fit(*wide).selected_ == ["x0", "x39"]
    for by in ("cv", "bic"):
        with pytest.warns(so.GapWarning, match="proved optimal"):
            tuned = Tuned(BestSubset(), by=by, time_limit=0).fit(X, y)
        assert not tuned.proved_ and "longer time limit" in tuned.summary()


@pytest.mark.parametrize("ridge", [0.0, 0.2])
def test_certify_measures_what_was_left_on_the_table(ridge):
    X, y = simulate(40, 10, 5, 0.9, 3, seed=2)
    lasso = so.Lasso(0.5).fit(X, y)
    for given in (lasso, lasso.support_, lasso.selected_, so.Lasso(0.5), PeerLasso(0.5).fit(X / X.std(axis=0), y)):
        proof, best = so.certify(X, y, given, ridge), optimum(X, y, lasso.support_.sum(), ridge)
        assert proof.objective == pytest.approx(objective(X, y, np.flatnonzero(lasso.support_), ridge))
        assert proof.lower_bound == pytest.approx(best) and proof.gap == pytest.approx(
            1 - best / proof.objective, abs=1e-8
        )
    poor = so.certify(X, y, [0, 1], ridge)
    assert poor.status == "open" and poor.better_objective == pytest.approx(optimum(X, y, 2, ridge))
    assert so.certify(X, y, poor.better, ridge).status == "optimal" == so.certify(X, y, []).status
    labels = y > 0
    assert so.certify(X, labels, so.LassoClassifier(0.1).fit(X, labels), 0.1).objective < np.log(2)


def test_compare_tunes_inside_the_same_folds():
    folds = KFold(3, shuffle=True, random_state=0)
    table = so.compare(X, y, [BestSubset(), so.Lasso(0.3), so.Lasso(n_alphas=10)], cv=folds).set_index("method")
    for name, model in (("best_subset", Tuned(BestSubset(), cv=5)), ("lasso", so.Lasso(0.3))):
        assert table["error"][name] == pytest.approx(
            -cross_val_score(model, X, y, cv=folds, scoring="neg_mean_squared_error").mean()
        )
        assert table["gap"][name] == pytest.approx(so.certify(X, y, model).gap)
    assert len(table) == 3 and table["status"]["best_subset"] == "optimal"


def test_default_comparison_on_noise_is_near_the_variance():
    draw = np.random.default_rng(0).standard_normal((90, 11))
    table = so.compare(draw[:, 1:], draw[:, 0], cv=3, inner_cv=3)
    assert list(table["method"]) == [
        "best_subset",
        "best_subset_ridge",
        "forward",
        "lasso",
        "relaxed_lasso",
        "elastic_net",
        "mcp",
        "scad",
    ]
    assert list(table["error"]) == pytest.approx([draw[:, 0].var()] * 8, rel=0.2)


@pytest.mark.parametrize("by", ["bic", "fpe", "adjusted_r2"])
def test_an_exact_fit_ends_the_search_of_a_criterion(by):
    tuned = Tuned(BestSubset(groups=[[0, 1], [2, 3]]), by=by).fit(X, X[:, 0] + X[:, 1] - X[:, 4])
    assert tuned.selected_ == ["x0", "x1", "x4"] and tuned.proved_


def test_a_criterion_looks_past_the_default_largest_size():
    X, y = simulate(400, 60, 25, 0.0, 50)
    tuned = Tuned(BestSubset(), by="gic", penalty=15).fit(X, y)
    assert list(tuned.best_.get_support(indices=True)) == list(np.linspace(0, 59, 25).astype(int)) and tuned.proved_
    with pytest.warns(UserWarning, match="largest that was tried"):
        Tuned(so.Stepwise(), cv=2).fit(X, y)


def test_certify_matches_another_packages_model_by_name_and_keeps_constraints():
    frame = pd.DataFrame(X, columns=list("abcdefgh"))
    peer = PeerLasso(0.5).fit(frame[list("cdefghab")], y)
    assert set(so.certify(frame, y, peer).features) == set(peer.feature_names_in_[peer.coef_ != 0])
    model = BestSubset(2, constraints=so.constraints.AtMost(1, ["a", "d", "h"])).fit(frame, y)
    assert so.certify(frame, y, model).status == "optimal" != so.certify(frame, y, model.selected_).status


def test_fold_labels_as_in_glmnet():
    labels = np.arange(60) % 3
    splits = [(np.flatnonzero(labels != fold), np.flatnonzero(labels == fold)) for fold in range(3)]
    assert (
        Tuned(BestSubset(3), cv=labels + 1).fit(X, y).best_score_
        == Tuned(BestSubset(3), cv=splits).fit(X, y).best_score_
    )


def with_a_factor(seed, n=80):
    random = np.random.default_rng(seed)
    codes, X = random.integers(0, 12, n), pd.DataFrame(random.normal(size=(n, 3)), columns=list("abc"))
    y = 0.5 * X["a"] + random.normal(size=n) + 0.4 * random.normal(size=12)[codes]
    dummies, groups = np.column_stack([X, np.eye(12)[codes][:, 1:]]), [[0], [1], [2], list(range(3, 14))]
    scores = {}
    for subset in subsets(4, 4):
        columns = [j for group in subset for j in groups[group]]
        scores[subset] = formula("bic", 2 * n * objective(dummies, y, columns), len(columns) + 1, len(subset), n)
    return X.assign(f=pd.Categorical(codes)), y, scores


@pytest.mark.filterwarnings("ignore::subsetopt.GapWarning")
@pytest.mark.parametrize("seed", [0, 3, 14, 15])
@pytest.mark.parametrize(
    ("options", "allowed"),
    [
        ({}, lambda subset: True),
        ({"solver": "cutting_plane"}, lambda subset: True),
        ({"constraints": [so.constraints.AtMost(1, ["b", "c"])]}, lambda subset: not {1, 2} <= set(subset)),
        ({"constraints": [so.constraints.Requires("a", ["b"])]}, lambda subset: 0 not in subset or 1 in subset),
    ],
)
def test_a_criterion_is_bounded_over_all_allowed_subsets(options, allowed, seed):
    X, y, scores = with_a_factor(seed)
    tuned, best = Tuned(BestSubset(**options), by="bic").fit(X, y), min(v for s, v in scores.items() if allowed(s))
    proof = tuned.criterion_certificate_
    assert proof.bound <= best + 1e-9 and proof.score == tuned.best_score_ and proof.proved == tuned.proved_
    assert tuned.proved_ or "Requires" in str(options)
    if tuned.proved_:
        assert tuned.best_score_ == pytest.approx(best) and tuned.certificate_.proved
        assert "not proved" not in tuned.summary() and "subsets of any size" in tuned.summary()


def test_a_proof_on_wide_data_covers_every_size_that_is_allowed():
    random = np.random.default_rng(1)
    X = random.normal(size=(15, 20))
    tuned = Tuned(BestSubset(), by="ebic").fit(X, X[:, :7].sum(axis=1) + 0.01 * random.normal(size=15))
    assert list(tuned.get_feature_names_out()) == [f"x{j}" for j in range(7)] and tuned.proved_
    assert "at most 7 independent columns" in tuned.criterion_certificate_.covers


def test_a_model_with_too_many_parameters_sets_no_threshold():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(20, 8))).add_prefix("x").assign(f=pd.Categorical(np.arange(20) % 17))
    y = 3 * X["x0"] + random.normal(size=20)
    numeric = X.drop(columns="f").to_numpy()
    best = min(formula("gic", 40 * objective(numeric, y, s), len(s) + 1, len(s), 20) for s in subsets(8, 2))
    tuned = Tuned(BestSubset(2), by="gic", penalty=3).fit(X, y)
    assert tuned.best_score_ == pytest.approx(best) and tuned.proved_


def test_sizes_out_of_reach_leave_a_criterion_unproved():
    X, y = simulate(40, 200, 2, 0.0, 20)
    with pytest.warns(so.GapWarning):
        tuned = Tuned(BestSubset(), by="ebic").fit(X, y)
    assert not tuned.proved_ and tuned.criterion_certificate_.status == "open"
    assert Tuned(BestSubset(3), by="ebic").fit(X, y).proved_


def test_fractional_weights_are_relative_as_in_r():
    weights = np.random.default_rng(0).uniform(0.1, 9, 60)
    for unit in (1.0, 1e-3, 1e4):
        tuned = Tuned(BestSubset(), by="bic").fit(X, y, sample_weight=weights * unit)
        rss = 2 * weights.sum() * objective(X, y, np.flatnonzero(tuned.support_), weights=weights)
        of_lm = formula("bic", rss, tuned.support_.sum() + 1, 0, 60) - np.log(weights).sum()
        assert tuned.best_score_ == pytest.approx(of_lm) and tuned.rss_ == pytest.approx(rss * unit)
        assert "n = 60, the number of rows" in tuned.summary()


def test_counts_are_repeated_rows_and_fractions_are_relative():
    counts = 1 + np.arange(60) % 3

    def score(weights, kind):
        return Tuned(BestSubset(weight_kind=kind), by="bic").fit(X, y, sample_weight=weights).best_score_

    repeated = Tuned(BestSubset(), by="bic").fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert score(counts, "counts") == pytest.approx(repeated.best_score_)
    assert score(counts + 1e-9, "counts") == pytest.approx(repeated.best_score_)
    assert score(counts, "relative") == pytest.approx(score(counts / 7, "auto"))
    assert "n = 120, the total weight" in BestSubset(2, weight_kind="counts").fit(X, y, counts).summary()


def test_the_scale_of_fractional_class_weights_does_not_move_a_criterion():
    weights = ({0: 0.1, 1: 0.3}, {0: 1.5, 1: 4.5})
    scores = [
        Tuned(so.BestSubsetClassifier(2, class_weight=w), by="bic").fit(X, 1 * (y > 0)).best_score_ for w in weights
    ]
    assert scores[0] == pytest.approx(scores[1])


def test_tuning_under_the_multiprocessing_backend():
    from joblib import parallel_config

    with parallel_config("multiprocessing"):
        tuned = Tuned(BestSubset(3), cv=3, n_jobs=2).fit(X, y)
    assert list(tuned.table_["mse"]) == pytest.approx(list(Tuned(BestSubset(3), cv=3).fit(X, y).table_["mse"]))


@pytest.mark.filterwarnings("ignore::subsetopt.GapWarning")
def test_compare_gives_no_gap_where_it_had_no_time_for_a_bound():
    X, y = simulate(60, 40, 6, 0.5, 1)
    row = so.compare(X, y, [so.Stepwise(6)], cv=2, time_limit=0).iloc[0]
    assert np.isnan(row["gap"]) and row["status"] in ("not certified", "beaten")
    assert not so.compare(X, y, [so.BooleanRelaxation(6, ridge=0.001)], cv=2).loc[0, "proved"]


@pytest.mark.parametrize("direction", ["forward", "backward", "both"])
def test_stepwise_steps_on_the_criterion(direction):
    """A factor of many idle levels lowers the RSS most, but costs more than it gains."""
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.standard_normal((200, 4)), columns=list("abcd")).assign(g=np.resize(np.arange(60), 200))
    X, y = X.astype({"g": "category"}), 0.4 * X["a"] + 0.4 * X["b"] + random.standard_normal(200)
    assert Stepwise(1).fit(X, y).selected_ == ["g"]
    tuned = Tuned(Stepwise(direction=direction), by="bic").fit(X, y)
    residuals = np.linalg.lstsq(np.c_[np.ones(200), X[["a", "b"]]], y)[1][0]
    assert tuned.selected_ == ["a", "b"] and tuned.criterion_certificate_ is None
    assert tuned.best_score_ == pytest.approx(200 * np.log(2 * np.pi * residuals / 200) + 200 + 4 * np.log(200))
