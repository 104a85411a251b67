"""Cross products give the results of the rows behind them."""

import pickle
import warnings
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
from oracle import KINDS, awkward

import subsetopt as so
from subsetopt import CrossProducts
from subsetopt.constraints import AtMost, Bounds, MaxCorrelation, Sign
from subsetopt.data import tally
from subsetopt.estimators.catalogue import METHODS, make_method


def batches(frame, size):
    return (frame[start : start + size] for start in range(0, len(frame), size))


def table(seed, rows=150):
    """Sorted by a factor, so that most batches lack levels. One column is a sum, and one repeats a level."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, 5)).cumsum(axis=1), columns=list("abcde"))
    frame["sum"] = frame.a - 2 * frame.c
    frame["year"] = 2000 + random.integers(0, 20, rows)
    frame["region"] = random.choice(["west", "north", "east", "isle", "cape"], rows, p=[0.4, 0.3, 0.26, 0.02, 0.02])
    frame["size"] = pd.Categorical(random.choice(["small", "large"], rows), ["small", "medium", "large"])
    frame["is_west"] = frame.region == "west"
    frame["y"] = frame.b - frame.d + (frame.region == "east") + 0.05 * frame.year + random.normal(size=rows)
    frame["w"] = random.integers(0, 4, rows)
    return frame.sort_values("region", ascending=False, ignore_index=True)


def both(frame, weights=None, size=17):
    """The arguments of `fit`, as cross products and as rows."""
    sums = CrossProducts.from_batches(batches(frame, size), "y", weights=weights, exclude=[] if weights else "w")
    return sums, {"X": frame.drop(columns=["y", "w"]), "y": frame.y, "sample_weight": weights and frame.w}


def assert_same(ours, theirs, X, tolerance=1e-9):
    assert ours.selected_ == theirs.selected_
    assert ours.column_names_ == theirs.column_names_
    assert ours.n_observations_ == theirs.n_observations_ or np.isnan(theirs.n_observations_)
    assert ours.rss_ == pytest.approx(theirs.rss_, rel=tolerance)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), rtol=100 * tolerance)


@pytest.mark.parametrize("weights", [None, "counts", "relative", "fractions"])
@pytest.mark.parametrize("by", ["bic", "aicc", "cp", "adjusted_r2"])
@pytest.mark.parametrize("seed", range(3))
def test_a_criterion_and_its_rivals(seed, by, weights):
    frame = table(seed)
    frame["w"] = frame.w / 7 if weights == "fractions" else frame.w
    sums, rows = both(frame, weights and "w", size=[1, 17, 1000][seed])
    estimator = so.BestSubset(
        weight_kind=weights if weights in ("counts", "relative") else "auto", min_level_rows=1 + 9 * (seed == 1)
    )
    within = 0.002 if by == "adjusted_r2" else 3
    ours, theirs = so.Tuned(estimator, by, within=within).fit(sums), so.Tuned(estimator, by, within=within).fit(**rows)
    assert ours.proved_ and ours.rivals_certificate_.proved
    assert ours.best_score_ == pytest.approx(theirs.best_score_, rel=1e-10)
    assert set(ours.rivals_.features) == set(theirs.rivals_.features)
    assert_same(ours, theirs, rows["X"])


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_paths_of_awkward_tables(kind, intercept):
    X, y = awkward(kind, 5)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y)
    model = so.BestSubset(4, fit_intercept=intercept)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", so.GapWarning)
        paths = model.path(CrossProducts.from_batches(batches(frame, 5), "y")), model.path(X, y)
    slack = 1e-5 if kind in ("offset", "collinear", "near_exact") else 1e-9
    empty = paths[1][0].certificate_.objective
    for ours, theirs in zip(*([fit.certificate_ for fit in path] for path in paths), strict=True):
        assert ours.objective == pytest.approx(theirs.objective, rel=slack, abs=1e-24 * empty)
        assert ours.lower_bound <= theirs.objective * (1 + 1e-12) + 1e-24 * empty
        assert ours.proved or ours.gap < 10 * slack


@pytest.mark.parametrize("name", [name for name, kinds in METHODS.items() if kinds[0] and name != "retention_lasso"])
def test_every_method_of_least_squares(name):
    frame = table(4).drop(columns=["sum", "is_west"])
    sums, rows = both(frame, "w")
    loss = METHODS[name][0].losses()[0]
    options = {"weight_kind": "counts", "loss": loss} | ({"ridge": 0.1} if name == "boolean_relaxation" else {})
    ours, theirs = make_method(name, options).fit(sums), make_method(name, options).fit(**rows)
    assert_same(ours, theirs, rows["X"], 1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {"constraints": [Sign(["d"], 1), Bounds("b", -0.5, 0.5)]},
        {"constraints": [MaxCorrelation(0.6), AtMost(1, ["b", "d"])], "fit_intercept": False},
        {"include": "year", "exclude": "region", "groups": [["b", "e"]], "ridge": 0.1, "standardize": False},
        {"solver": "cutting_plane", "ridge": 0.1, "start": so.Lasso()},
    ],
)
def test_constraints_and_solvers(options):
    sums, rows = both(table(6))
    ours, theirs = so.BestSubset(3, **options).fit(sums), so.BestSubset(3, **options).fit(**rows)
    assert ours.certificate_.proved
    assert_same(ours, theirs, rows["X"])


def test_several_targets_and_an_offset():
    frame = table(7).drop(columns=["sum", "is_west"])
    sums = CrossProducts.from_batches(batches(frame, 40), ["y", "e"], offset="w")
    theirs = so.BestSubset(3).fit(frame.drop(columns=["y", "e", "w"]), frame[["y", "e"]], offset=frame.w)
    ours = so.BestSubset(3).fit(sums)
    np.testing.assert_allclose(ours.predict(frame), theirs.predict(frame, offset=frame.w), rtol=1e-9)


@pytest.mark.parametrize("estimator", [so.BestSubset(5), so.Lasso(n_alphas=8), so.Stepwise(4)])
def test_each_part_is_a_fold(estimator):
    frame = table(8).drop(columns=["sum", "is_west"])
    fold = np.where(frame.region == "isle", 0, np.arange(len(frame)) % 4)  # only one fold has that level
    parts = [CrossProducts.from_batches(part, "y", weights="w") for _, part in frame.groupby(fold)]
    ours = so.Tuned(estimator).fit(parts)
    theirs = so.Tuned(estimator, cv=fold).fit(frame.drop(columns=["y", "w"]), frame.y, frame.w)
    for column in ("score", "standard_error"):
        np.testing.assert_allclose(ours.table_[column], theirs.table_[column], rtol=1e-6)
    assert sum(parts).n_rows == (frame.w > 0).sum()


def test_rows_are_dealt_into_folds():
    frame = table(9)
    sums = CrossProducts.from_batches(batches(frame, 25), "y", exclude="w", folds=5)
    assert [part.weights.rows for part in sums.parts.values()] == [30] * 5
    tuned = so.Tuned(so.BestSubset(4)).fit(sums)
    assert_same(tuned, so.BestSubset(tuned.best_.k).fit(**both(frame)[1]), frame)


def test_a_validation_set_may_be_either():
    frame = table(10).drop(columns=["sum", "is_west"]).sample(frac=1, random_state=1)
    (sums, rows), (held_sums, held) = both(frame[:110]), both(frame[110:])
    model = so.BestSubset(4, new_levels="average")
    expected = so.Tuned(model, "validation", validation=(held["X"], held["y"])).fit(**rows).table_.score
    for validation, training in [(held_sums, rows), (held_sums, {"X": sums}), ((held["X"], held["y"]), {"X": sums})]:
        scores = so.Tuned(model, "validation", validation=validation).fit(**training).table_.score
        np.testing.assert_allclose(scores, expected, rtol=1e-9)


def test_every_kind_of_batch():
    dask_frames = pytest.importorskip("dask.dataframe")
    frame = table(11)
    expected = so.BestSubset(4).fit(**both(frame)[1])
    sources = [
        frame,
        [frame[:0], frame[:70], frame[70:][frame.columns[::-1]]],
        pl.from_pandas(frame.astype({"size": str})).iter_slices(40),
        pa.Table.from_pandas(frame).to_batches(40),
        dask_frames.from_pandas(frame, npartitions=11),
    ]
    for source in sources:
        sums = pickle.loads(pickle.dumps(CrossProducts.from_batches(source, "y", exclude="w")))
        np.testing.assert_allclose(so.BestSubset(4).fit(sums).predict(frame), expected.predict(frame), rtol=1e-9)


def exact_coefficients(X, y):
    rows = [[Fraction(1), *map(Fraction, row)] for row in np.column_stack([X, y]).tolist()]
    size = len(rows[0]) - 1
    system = [[sum(row[i] * row[j] for row in rows) for j in range(size + 1)] for i in range(size)]
    for pivot in range(size):
        system[pivot] = [entry / system[pivot][pivot] for entry in system[pivot]]
        for row in set(range(size)) - {pivot}:
            system[row] = [a - system[row][pivot] * b for a, b in zip(system[row], system[pivot], strict=True)]
    return np.array([float(row[-1]) for row in system])


@pytest.mark.parametrize(("size", "digits"), [(1, 12), (4, 13), (16, 13)])
def test_longley_keeps_its_digits(size, digits):
    frame = sm.datasets.longley.load_pandas().data
    X, y = frame.drop(columns="TOTEMP"), frame.TOTEMP
    sums = CrossProducts.from_batches(batches(frame, size), "TOTEMP")
    for model in so.BestSubset(6).fit(sums), so.BestSubset(6).fit(X, y):
        np.testing.assert_allclose([model.intercept_, *model.coef_], exact_coefficients(X, y), rtol=10.0**-digits)
        assert model.certificate_.proved


def test_thousands_of_updates_keep_a_dependency_and_a_constant():
    random = np.random.default_rng(12)
    frame = pd.DataFrame(random.integers(0, 1000, (6000, 2)), columns=["a", "b"]) + 1e6
    frame = frame.assign(c=frame.a + frame.b, d=0.1, y=random.normal(size=6000))
    model = so.BestSubset(4).fit(CrossProducts.from_batches(batches(frame, 3), "y"))
    assert model.n_parameters_ == 3
    assert model.rss_ == pytest.approx(sm.OLS(frame.y, sm.add_constant(frame[["a", "b"]] - 1e6)).fit().ssr, rel=1e-11)


def test_weights_that_hide_a_difference_leave_a_gap():
    random = np.random.default_rng(13)
    frame = pd.DataFrame(random.normal(size=(40, 3)), columns=["a", "c", "y"]).assign(w=1.0)
    frame["b"] = frame.a
    frame.loc[0, ["b", "y", "w"]] = frame.a[0] + 1e-3, 1e14, 1e-26
    with pytest.warns(so.GapWarning, match="weights are so uneven"):
        model = so.BestSubset(2).fit(CrossProducts.from_batches(batches(frame, 9), "y", weights="w"))
    assert not model.certificate_.proved


@pytest.mark.parametrize("kind", ["plain", "correlated", "duplicate", "constant", "dependent", "dummies", "scales"])
@pytest.mark.parametrize("seed", range(3))
def test_a_covariance_matrix(kind, seed):
    X, y = awkward(kind, seed)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y)
    covariance = frame.cov() if kind != "constant" else (frame - frame.iloc[0]).cov()
    sums = CrossProducts.from_covariance(covariance[::-1], len(frame), target="y", means=frame.mean())
    ours, theirs = so.Tuned(so.BestSubset(), "aic").fit(sums), so.Tuned(so.BestSubset(), "aic").fit(X, y)
    assert ours.proved_ and ours.criterion_certificate_.covers.endswith("for the covariance matrix as given")
    np.testing.assert_allclose(ours.table_.rss, theirs.table_.rss, rtol=1e-10)
    np.testing.assert_allclose(ours.predict(frame), theirs.predict(X), rtol=1e-7)


def test_a_matrix_too_near_singular_to_settle_leaves_a_gap():
    random = np.random.default_rng(14)
    a, difference, noise = random.normal(size=(3, 60))
    frame = pd.DataFrame({"a": a, "b": a + 1e-6 * difference, "c": noise[::-1], "y": difference + 0.01 * noise})
    with pytest.warns(so.GapWarning, match="nearly collinear"):
        model = so.BestSubset(2).fit(CrossProducts.from_covariance(frame.cov(), 60, "y"))
    exact = so.BestSubset(2).fit(frame[["a", "b", "c"]], frame.y).certificate_.objective
    assert model.selected_ == ["a", "b"] and model.intercept_ == pytest.approx(0, abs=1e-9)
    assert not model.certificate_.proved and model.certificate_.lower_bound <= exact


@pytest.mark.parametrize("distance", [1e-6, 1e-7, 3e-8, 1e-8, 1e-10, 1e-12])
@pytest.mark.parametrize("seed", range(4))
def test_a_near_copy_in_a_matrix_makes_no_exact_fit(seed, distance):
    a, difference, y = np.random.default_rng(seed).normal(size=(3, 200))
    frame = pd.DataFrame({"a": a, "b": a + distance * difference, "y": y})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", so.GapWarning)
        model = so.BestSubset(2).fit(CrossProducts.from_covariance(frame.cov(), 200, "y"))
    assert model.r2_ < 1.5 * so.BestSubset(2).fit(np.column_stack([a, difference]), y).r2_ < 0.1


def matrix(rows):
    return pd.DataFrame(rows, list("aby"), list("aby"), dtype=float)


@pytest.mark.parametrize(
    ("covariance", "message"),
    [
        (matrix([[1, 0.9, 0.9], [0.9, 1, -0.9], [0.9, -0.9, 1]]), "least eigenvalue is -0.8,"),
        (matrix([[4, 0.5, 0], [0.3, 1, 0], [0, 0, 1]]), "not symmetric: for 'a' and 'b' .* differ by 0.1"),
        (matrix([[1, 0, 0], [0, -2, 0], [0, 0, 1]]), "'b' has the variance -2"),
        (matrix([[1, 0, 0], [0, 1, np.nan], [0, np.nan, 1]]), "covariance of 'b' and 'y' is nan"),
        (matrix(np.eye(3))[:2], "is square"),
        (matrix(np.eye(3)).rename(index={"a": "z"}), "same names"),
        (matrix(np.eye(3)).rename(index={"y": "z"}, columns={"y": "z"}), "target names 'y'"),
    ],
)
def test_a_bad_matrix_is_refused(covariance, message):
    with pytest.raises(so.InputError, match=message):
        CrossProducts.from_covariance(covariance, 50, "y")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"a": [1.0, np.nan]}, "'a' has NaN in row 149"),
        ({"a": [np.inf, 1.0]}, "'a' has infinity in row 148"),
        ({"a": ["oops", "oops"]}, "'a' holds numbers, but row 148 has 'oops'"),
        ({"region": ["west", None]}, "column 'region', row 149"),
        ({"y": [1.0, np.nan]}, "'y' has NaN in row 149"),
        ({"w": [1.0, -1.0]}, "'w' is negative in row 149"),
        ({"more": [1, 2]}, "only some have 'more'"),
    ],
)
def test_a_bad_batch_is_refused(change, message):
    frame = table(0)
    with pytest.raises(so.InputError, match=message):
        CrossProducts.from_batches([frame[:148], frame[148:].assign(**change)], "y", weights="w")


def test_an_identifier_is_refused_once_it_has_too_many_levels(monkeypatch):
    frame = table(0).assign(name=[f"n{row}" for row in range(150)])
    sums = CrossProducts.from_batches(batches(frame, 10), "y")
    with pytest.raises(so.InputError, match="'name' looks like an identifier"):
        so.BestSubset(2).fit(sums)
    assert so.BestSubset(2, exclude="name").fit(sums).certificate_.proved
    monkeypatch.setattr(tally, "MOST_COLUMNS", 50)
    with pytest.raises(so.InputError, match="Column 'name' has 40 levels"):
        CrossProducts.from_batches(batches(frame, 10), "y")


@pytest.mark.parametrize(
    "call",
    [
        lambda sums: so.BestSubset(2, loss="poisson").fit(sums),
        lambda sums: so.BestSubsetClassifier(2).fit(sums),
        lambda sums: so.BestSubset(2, formula="y ~ log(a)").fit(sums),
        lambda sums: so.BestSubset(2, proof="never written").fit(sums),
        lambda sums: so.BestSubset(2, start=lambda X, y, k: [0]).fit(sums),
        lambda sums: so.BestSubset(2).fit(sums, clusters=np.arange(150) % 5),
        lambda sums: so.BestSubset(2).fit(sums).predict(sums),
        lambda sums: so.RetentionLasso().fit(sums),
        lambda sums: so.Tuned(so.BestSubset(), "press").fit(sums),
        lambda sums: so.Tuned(so.BestSubset(2), scoring="mae").fit([sums, sums]),
        lambda sums: so.QuadraticTerms().fit(sums),
        lambda sums: so.stability(so.BestSubset(2), sums, None),
        lambda sums: so.intervals(so.BestSubset(2), sums, None),
        lambda sums: so.compare(sums, None),
    ],
)
def test_what_needs_rows_says_so(call):
    with pytest.raises(so.InputError, match="needs the rows themselves"):
        call(both(table(0))[0])


def test_what_cannot_be_known_is_refused():
    frame = table(0)
    sums, rows = both(frame)
    bare = CrossProducts.from_covariance(frame[["a", "b", "y"]].cov(), 150, "y")
    for call, message in [
        (lambda: so.BestSubset(2).fit(sums, rows["y"]), "leave out y"),
        (lambda: so.Tuned(so.BestSubset()).fit(sums), "folds=10"),
        (lambda: so.Tuned(so.BestSubset(), "bic").fit(both(frame, "w")[0]), "what the weights stand for"),
        (lambda: so.BestSubset(1, fit_intercept=False).fit(bare), "needs the columns' means"),
        (lambda: bare + bare, "only with their means"),
        (lambda: CrossProducts.from_batches([], "y"), "no row"),
    ]:
        with pytest.raises(so.InputError, match=message):
            call()


def test_a_model_is_saved_and_certified(tmp_path):
    sums, rows = both(table(1))
    model = so.Lasso(0.1).fit(sums)
    model.save(tmp_path / "model.json")
    np.testing.assert_array_equal(so.load(tmp_path / "model.json").predict(rows["X"]), model.predict(rows["X"]))
    assert so.certify(sums, None, model).gap == pytest.approx(so.certify(rows["X"], rows["y"], model).gap, rel=1e-6)
