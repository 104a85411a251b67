"""One suite for every estimator."""

import pickle

import numpy as np
import pandas as pd
import pytest
from oracle import KINDS, awkward, simulate
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import subsetopt
from subsetopt import BestSubset, InputError, Tuned
from subsetopt.estimators.catalogue import CLASSES

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning", "ignore::subsetopt.GapWarning")

# On separable classes these have no minimum, or one that is very far out.
NEED_A_RIDGE = ("BestSubsetClassifier", "StepwiseClassifier", "MCPClassifier", "SCADClassifier", "BridgeClassifier")


def small(cls):
    model = cls()
    if "n_alphas" in model.get_params():
        model.set_params(n_alphas=5, min_ratio=0.05)
    if "k" in model.get_params():
        model.set_params(k=2)
    return model.set_params(ridge=0.05) if cls.__name__ in NEED_A_RIDGE else model


# Parameters that choose another algorithm.
VARIANTS = {
    "MCP-grouped": (subsetopt.MCP, {"grouped": True}),
    "MCP-plus": (subsetopt.MCP, {"method": "plus"}),
    "SCAD-lqa": (subsetopt.SCAD, {"method": "lqa"}),
    "SCAD-dca": (subsetopt.SCAD, {"method": "dca"}),
    "Stagewise-backward": (subsetopt.Stagewise, {"backward": True}),
}
MODELS = {name: (cls, {}) for name, cls in CLASSES.items()} | VARIANTS


@pytest.fixture(params=MODELS.values(), ids=MODELS)
def model(request):
    cls, options = request.param
    return small(cls).set_params(**options)


def problem_for(model, seed=0):
    X, y = simulate(80, 6, 2, 0.4, 4, seed)
    return X, (y > 0 if is_classifier(model) else y)


def test_every_public_estimator_is_in_the_suite():
    public = {name for name in subsetopt.__all__ if hasattr(getattr(subsetopt, name), "path")}
    assert public == set(CLASSES)


@pytest.mark.parametrize("model", list(map(small, CLASSES.values())), ids=CLASSES)
def test_scikit_learn_checks(model):
    shuffles = {f"check_sample_weight_equivalence_on_{kind}_data": "it shuffles rows" for kind in ("dense", "sparse")}
    results = check_estimator(
        model.with_params(weight_kind="counts"),
        on_skip=None,
        expected_failed_checks=shuffles if isinstance(model, subsetopt.RetentionLasso) else None,
    )
    assert sum(result["status"] == "passed" for result in results) > 50


def test_tuned_passes_scikit_learn_checks():
    results = check_estimator(Tuned(BestSubset(k=2), cv=2), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 50


def test_awkward_data_give_finite_models_no_worse_than_the_mean(model):
    for kind in KINDS:
        X, y = awkward(kind, 0)
        if is_classifier(model):
            y = np.argsort(np.argsort(y)) >= len(y) / 2
        before = X.copy()
        fitted = clone(model).fit(X, y)
        assert np.array_equal(X, before) and np.isfinite(fitted.coef_).all(), kind
        assert not fitted.coef_[np.ptp(X * 1.0, axis=0) == 0].any(), kind
        if is_classifier(model):
            assert fitted.loss_ <= (1 if model.loss == "hinge" else np.log(2)) + 1e-9, kind
        else:
            rss = ((y - fitted.predict(X)) ** 2).sum()
            assert rss == pytest.approx(fitted.rss_, rel=1e-4, abs=1e-12 * y.var() + 1e-20), kind
            assert rss <= len(y) * y.var() * (1 + 1e-6) + 1e-20, kind


def test_units_offsets_and_sparsity_do_not_change_the_fit(model):
    X, y = problem_for(model)
    X[X < -0.5] = 0
    expected, units = clone(model).fit(X, y), 10.0 ** np.array([-8, 8, 0, 3, -3, 0])
    moved = X * units + np.array([0, 0, 1e9, 0, 0, -1e6])
    assert clone(model).fit(moved, y).coef_ * units == pytest.approx(expected.coef_, abs=2e-5)
    assert clone(model).fit(sparse.csr_array(moved), y).coef_ * units == pytest.approx(expected.coef_, abs=2e-5)
    assert clone(model).fit(sparse.csc_matrix(X), y).coef_ == pytest.approx(expected.coef_, abs=1e-6)


def test_include_exclude_factors_and_paths(model, tmp_path):
    X, y = problem_for(model)
    frame = pd.DataFrame(X, columns=list("abcdef")).assign(g=np.resize(["u", "v", "w"], len(X)))
    model.set_params(include="c", exclude=["a"])
    fitted = model.fit(frame, y)
    assert "c" in fitted.selected_ and "a" not in fitted.selected_ and fitted.coef_[2] != 0
    assert fitted.support_.shape == (7,) and fitted.coef_.shape == (8,)
    assert list(fitted.transform(frame)) == fitted.selected_ and "c " in fitted.summary()
    path = model.path(frame, y)
    assert path[0].selected_ == ["c"] or isinstance(
        model, subsetopt.Ridge | subsetopt.RetentionLasso | subsetopt.SpikeSlabLasso
    )
    assert len(path.to_frame()) == len(path) > 1
    assert path.predict(frame)[:, -1] == pytest.approx(path[-1].predictor().linear(frame))
    fitted.save(tmp_path / "model.json")
    for copy in (subsetopt.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fitted))):
        assert np.array_equal(copy.predict(frame[list("gfedcba")]), fitted.predict(frame))
        assert copy.summary() == fitted.summary()


def test_tuning_finds_the_signal(model):
    X, y = problem_for(model)
    assert Tuned(model, cv=3).fit(X, y).support_[[0, 5]].all()


@pytest.mark.parametrize(
    ("options", "spoil", "message"),
    [
        ({}, "nan", "NaN in column 'x3', row 2"),
        ({}, "inf", "infinity in column 'x3', row 2"),
        ({}, "weight", "row 5 has -1"),
        ({"include": ["x9"]}, "", "'x9', which is no feature"),
        ({"include": [1], "exclude": [1]}, "", "both included and excluded"),
        ({"ridge": -1}, "", "ridge must be"),
        ({"alpha": -1}, "", "alpha must be"),
        ({"k": 1.5}, "", "k must be a whole number"),
        ({"k": 1, "include": [0, 1]}, "", "more than k=1"),
    ],
)
def test_bad_input_names_its_cause(options, spoil, message):
    for model in (small(cls) for cls in CLASSES.values() if set(options) <= set(cls().get_params())):
        X, y = problem_for(model)
        X[2, 3] = {"nan": np.nan, "inf": np.inf}.get(spoil, 0.0)
        with pytest.raises(InputError, match=message):
            model.set_params(**options).fit(X, y, np.where(np.arange(80) == 5, -1 if spoil == "weight" else 1, 1))


def test_pipeline_and_grid_search():
    X, y = simulate(100, 40, 3, 0.2, 20)
    steps = make_pipeline(StandardScaler(), subsetopt.SureScreening(15), BestSubset())
    search = GridSearchCV(steps, {"bestsubset__k": [1, 2, 3]}, cv=3).fit(X, y)
    assert list(search.best_estimator_.get_feature_names_out()) == ["x0", "x19", "x39"]
