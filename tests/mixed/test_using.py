"""Clusters in predictions, files, folds, resamples and commands, and where they are refused."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from mixed_oracle import clustered
from sklearn.model_selection import GroupKFold

import subsetopt
from subsetopt import MCP, BestSubset, InputError, Lasso, Stepwise, Tuned, compare, intervals, stability
from subsetopt.estimators.catalogue import CLASSES
from subsetopt.report.plots import plot_residuals

X, y, codes = clustered("unequal", 0, p=4)
FRAME, SITES = pd.DataFrame(X, columns=list("abcd")), np.array([f"site {code}" for code in codes])
TAKERS = {"BestSubset", "Stepwise", "Lasso", "ElasticNet", "GroupLasso", "SCAD", "MCP"}


def test_a_known_cluster_gets_its_effect_and_no_other_does():
    model = BestSubset(2).fit(X, y, clusters=codes * 5)
    assert list(model.cluster_effects_.index) == [str(5 * code) for code in range(9)]
    added = model.predict(X[:4], clusters=[10.0, 11, None, "40"]) - model.predict(X[:4])
    assert added == pytest.approx([model.cluster_effects_["10"], 0, 0, model.cluster_effects_["40"]])
    assert model.score(X, y, clusters=codes * 5) == pytest.approx(model.r2_) and model.score(X, y) < model.r2_
    assert not hasattr(model.fit(X, y), "cluster_effects_")
    with pytest.raises(InputError, match="fitted without clusters"):
        model.predict(X, clusters=codes)


@pytest.mark.parametrize("name", CLASSES)
def test_each_estimator_fits_clusters_or_refuses_them(name, tmp_path):
    model = CLASSES[name]()
    if name not in TAKERS:
        for call in (model.fit, model.path):
            with pytest.raises(InputError, match=r"takes no clusters|must be the squared loss"):
                call(FRAME, y > 3 if model.classifies else y, clusters=SITES)
        return
    model.fit(FRAME, y, clusters=SITES).save(tmp_path / "model.json")
    assert f"9 clusters: variance {model.cluster_variance_:.6g}" in model.summary() and model.cluster_variance_ > 0
    for copy in (subsetopt.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(copy.predict(FRAME, clusters=SITES), model.predict(FRAME, clusters=SITES))
        assert copy.summary() == model.summary()
    units = np.array([1e-8, 1e8, 1, 1])
    moved = model.with_params().fit(X * units + [0, 0, 1e4, 0], y, clusters=SITES)
    assert moved.coef_ * units == pytest.approx(model.coef_, abs=1e-5)


@pytest.mark.parametrize(
    ("model", "given", "message"),
    [
        (BestSubset(), {"clusters": "site"}, "not its name"),
        (BestSubset(), {"clusters": SITES[1:]}, "one label for each"),
        (Lasso(), {"clusters": np.where(np.arange(len(y)) == 3, np.nan, codes)}, "missing value in row 3"),
        (Stepwise(), {"clusters": 0 * codes}, "in one cluster"),
        (MCP(), {"y": codes * 0.5}, "does not vary within any cluster"),
        (BestSubset(), {"y": np.c_[y, -y]}, "one target"),
        (BestSubset(loss="absolute"), {}, "not the absolute loss"),
        (MCP(loss="sqrt"), {}, "not the sqrt loss"),
        (BestSubset(solver="big_m"), {}, "native search"),
        (BestSubset(proof="unwritten"), {}, "proof file"),
        (Tuned(Lasso(), by="cp"), {}, "cp is undefined with clusters"),
        (Tuned(Lasso(), cv=np.arange(len(y)) % 3), {}, "cv splits the cluster"),
        (Tuned(Lasso()), {"groups": np.arange(len(y)) % 3}, "row groups split the cluster"),
        (Lasso(random_slopes=True), {"clusters": None}, "need clusters"),
        (Lasso(formula="~ a + b + (1 | c)"), {}, "no other clusters"),
        (Lasso(formula="~ a + (1 | b) + (1 | c)"), {}, "only in one added term"),
        (Lasso(formula="~ a:(1 | b)"), {}, "only in one added term"),
    ],
)
def test_bad_input_names_its_cause(model, given, message):
    with pytest.raises(InputError, match=message):
        model.fit(FRAME, **{"y": y, "clusters": SITES} | given)


@pytest.mark.parametrize(
    "formula", ["y ~ . + (1 | site)", "y ~ (1|site) + a + b + c + d", "y ~ a+b + (1|`site`) + c+d"]
)
def test_a_formula_names_the_clusters(formula, tmp_path):
    table, expected = FRAME.assign(y=y, site=SITES), BestSubset(2).fit(FRAME, y, clusters=SITES)
    BestSubset(2, formula=formula).fit(table).save(tmp_path / "model.json")
    model = subsetopt.load(tmp_path / "model.json")
    assert model.predict(table) == pytest.approx(expected.predict(FRAME, clusters=SITES))
    assert model.predict(FRAME) == pytest.approx(expected.predict(FRAME)) and model.n_features_in_ == 4
    assert "after the clusters' effects" in plot_residuals(model, table).get_title("left")


def test_a_start_is_fitted_with_the_clusters():
    model = BestSubset(2, start=Lasso(random_slopes="a")).fit(FRAME, y, clusters=SITES)
    assert model.certificate_.start.name == "Lasso" and model.certificate_.start.objective >= model.loss_ * (1 - 1e-9)


def test_a_damaged_file_is_refused(tmp_path):
    BestSubset(2).fit(FRAME, y, clusters=SITES).save(file := tmp_path / "model.json")
    content = json.loads(file.read_text())
    content["cluster_effects"]["labels"].pop()
    file.write_text(json.dumps(content))
    with pytest.raises(InputError, match="do not fit together"):
        subsetopt.load(file)


@pytest.fixture
def fits(monkeypatch):
    """A list that gathers the sample of each fit."""
    samples, solve = [], Stepwise._solve_sizes

    def recording(self, sample, sizes):
        samples.append(sample)
        return solve(self, sample, sizes)

    monkeypatch.setattr(Stepwise, "_solve_sizes", recording)
    return samples


def holds_whole_clusters(sample):
    labels = sample.rows.clusters[sample.rows.weights > 0]
    return all((labels == own).sum() == (own.split(":")[-1] == SITES).sum() for own in labels)


def test_folds_keep_clusters_whole(fits):
    for cv in (3, GroupKFold(3), codes % 3):
        tuned = Tuned(Stepwise(1), cv=cv).fit(FRAME, y, clusters=SITES)
    errors = np.empty(len(y))
    for held in (codes % 3 == fold for fold in range(3)):
        errors[held] = y[held] - Stepwise(1).fit(X[~held], y[~held], clusters=SITES[~held]).predict(X[held])
    assert tuned.table_["mse"][1] == pytest.approx((errors**2).mean())
    frame = compare(FRAME, y, [Tuned(Stepwise(1), cv=2), BestSubset(2)], cv=2, clusters=SITES)
    assert all(map(holds_whole_clusters, fits)) and min(len(own.design.clusters) for own in fits) < 4
    assert frame["status"].tolist() == ["optimal", "optimal"]
    with pytest.raises(InputError, match="RelaxedLasso takes no clusters"):
        compare(FRAME, y, ["lasso", "relaxed_lasso"], clusters=SITES)


def test_validation_uses_the_known_effects():
    tuned = Tuned(Stepwise(2), "validation", validation=(X, y, None, None, None, SITES)).fit(X, y, clusters=SITES)
    assert tuned.table_["mse"].to_numpy() == pytest.approx(tuned.table_["rss"] / len(y))


@pytest.mark.parametrize(("subsample", "count"), [(None, 9), (0.7, 6)])
def test_resamples_draw_whole_clusters(subsample, count, fits):
    result = stability(Stepwise(1), FRAME, y, 4, subsample=subsample, clusters=SITES)
    assert result.fitted == 4 and all(map(holds_whole_clusters, fits))
    assert [len(own.design.clusters) for own in fits[1:]] == [count] * 4


def test_intervals_hold_out_whole_clusters(fits):
    result = intervals(Stepwise(1), FRAME, y, clusters=SITES)
    assert holds_whole_clusters(fits[0]) and not set(SITES[result.held_out > 0]) & set(fits[0].design.clusters)
    assert result.freedom <= 4
    with pytest.raises(InputError, match="Classical errors"):
        intervals(Stepwise(1), FRAME, y, clusters=SITES, errors="classical")
