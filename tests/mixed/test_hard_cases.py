"""Rounding at large ratios, ties under limits, the work done past a time limit, and labels of other types."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from mixed_oracle import Dense, clustered, least

from subsetopt import BestSubset, GapWarning, InputError, Stepwise, Tuned
from subsetopt import constraints as c
from subsetopt.core.clock import Clock
from subsetopt.core.interval import Interval
from subsetopt.nuisance import profiled, variance_ratio
from subsetopt.search.node_solvers.intervals import IntervalSolver

EIGHT = np.repeat(np.arange(8), 5)


def rational(X, y, ratio):
    """The objective at one ratio for eight clusters of five, with no rounding. The optimum is no higher."""
    table, ratio = np.vectorize(Fraction, otypes=[object])(np.c_[np.ones(40), X, y]), Fraction(ratio)
    sums = table.reshape(8, 5, -1).sum(axis=1)
    gram = table.T @ table - sums.T @ sums * (ratio / (1 + 5 * ratio))
    while len(gram) > 1:
        gram = gram[1:, 1:] - np.outer(gram[0, 1:], gram[0, 1:]) / gram[0, 0]
    return float(gram[0, 0]) / 80 * float(1 + 5 * ratio) ** (8 / 40)


def table_with_level(spread, p=4, share=0.7):
    """X, y, and a quantity of whole clusters that y depends on."""
    normal = np.random.default_rng(0).standard_normal
    X, level = normal((40, p)), normal(8)[EIGHT]
    return X, spread * (share * level + normal(8)[EIGHT]) + X[:, 1] + 0.5 * X[:, 2] + normal(40), level


def ratios_of(X, y):
    model = BestSubset()
    return variance_ratio.VarianceRatio(model.prepare(model.rows_of(X, y, clusters=EIGHT)).split)


@pytest.mark.parametrize(("difference", "spread"), [(1e-9, 1e5), (1e-11, 1e3), (1e-12, 1e2), (1e-13, 10)])
def test_a_difference_that_the_ratio_hides_leaves_a_valid_gap(difference, spread):
    X, y, level = table_with_level(spread)
    X[:, 0] = X[:, 1] + difference * level
    reached = rational(X[:, :3], y, 0.3 * spread**2)
    with pytest.warns(GapWarning):
        proof = BestSubset(3).fit(X, y, clusters=EIGHT).certificate_
    assert not proof.proved and proof.lower_bound <= reached
    with pytest.warns(GapWarning):
        proof = Tuned(BestSubset(), by="bic").fit(X, y, clusters=EIGHT).criterion_certificate_
    assert not proof.proved and proof.bound <= 40 * (1 + np.log(4 * np.pi * reached)) + 6 * np.log(40)


def test_a_hidden_difference_among_three_columns_of_a_wide_table():
    X, y, level = table_with_level(1e3, p=45, share=3)
    X[:, 44] = X[:, 1] + X[:, 22] + 1e-12 * level
    with pytest.warns(GapWarning):
        proof = BestSubset(3).fit(X, y, clusters=EIGHT).certificate_
    assert not proof.proved and proof.lower_bound <= rational(X[:, [1, 22, 44]], y, 3e5)


@pytest.mark.parametrize("p", [6, 60])
@pytest.mark.parametrize(("difference", "hidden"), [(0.0, False), (1e-11, True), (1.0, False)])
def test_a_difference_is_seen_even_if_other_columns_span_it(p, difference, hidden):
    X, y, level = table_with_level(1e3, p)
    X[:, 3], X[:, -1] = level, X[:, 1] + difference * level
    family = ratios_of(X, y)
    assert family.may_lose_rank(15.0) is (hidden or p > 40)  # a wide table has too many bases to check
    assert family.may_lose_rank(1.0) is False


@pytest.mark.parametrize("hidden", [False, True])
def test_a_difference_among_more_features_of_whole_clusters_than_clusters(hidden):
    X, y, level = table_with_level(1e3, 14, share=3)
    X[:, 3:12] = np.random.default_rng(1).standard_normal((8, 9))[EIGHT]
    X[:, 12] = X[:, 1] + X[:, 11] + (1e-11 if hidden else 1.0) * level
    with pytest.warns(GapWarning):  # their dependencies overlap, so the guard cannot tell the two tables apart
        proof = BestSubset(3).fit(X, y, clusters=EIGHT).certificate_
    assert not proof.proved and proof.lower_bound <= rational(X[:, [1, 11, 12]], y, 3e5)


@pytest.mark.parametrize(("p", "spread"), [(7, 300), (42, 3)])
def test_exact_dependencies_at_a_large_ratio_are_proved(p, spread):
    X, y, level = table_with_level(spread, p)
    X[:, 0], X[:, 3], X[:, 4], X[:, 5] = level, X[:, 1] + level, 2.54 * X[:, 2], 1 - level
    proof = BestSubset(2).fit(X, y, clusters=EIGHT).certificate_
    assert proof.proved and proof.objective == pytest.approx(least(Dense(X, y, EIGHT).table(2), 2), rel=1e-8)


@pytest.mark.filterwarnings("ignore::subsetopt.GapWarning")
@pytest.mark.parametrize("spread", [1e6, 1e8])
def test_a_feature_of_whole_clusters_far_from_zero(spread):
    X, y, level = table_with_level(spread, share=3)
    X[:, 0] = level + 1e9
    optimum = min(rational(X[:, :3], y, ratio) for ratio in spread**2 * np.geomspace(0.1, 3, 25))
    for model in (Stepwise(3), BestSubset(3)):
        assert model.fit(X, y, clusters=EIGHT).selected_ == ["x0", "x1", "x2"]
        assert model.loss_ == pytest.approx(optimum, rel=1e-3)
    assert optimum * 0.999 < model.certificate_.lower_bound <= optimum


def test_noise_within_clusters_is_never_an_exact_fit():
    X, y, level = table_with_level(1e6, share=3)
    X[:, 0] = X[:, 1] + 1e-8 * level
    subset = ratios_of(X, y).fits_of((0, 1, 2), None, Clock())
    fits = [subset.fit(Interval(place, place)) for place in np.arange(0.0, 40.0)]
    assert all(fit.value > 0 for fit in fits) and any(fit.lower_bound == 0 for fit in fits)


@pytest.mark.parametrize("limit", [c.Sign(range(8)), c.Bounds(range(8), 0, np.inf)])
def test_supersets_that_tie_under_limits_need_few_searches(limit, monkeypatch):
    normal, clusters = np.random.default_rng(1).standard_normal, np.repeat(np.arange(12), 5)
    X = normal((60, 8))
    y = X[:, 0] + X[:, 1] - 0.6 * X[:, 2:].sum(axis=1) + normal(12)[clusters] + normal(60)
    listing, searches = IntervalSolver._search, []
    monkeypatch.setattr(IntervalSolver, "_search", lambda *arguments: searches.append(1) or listing(*arguments))
    model = BestSubset(5, constraints=[limit]).fit(X, y, clusters=clusters)
    optimum, proof = Dense(X, y, clusters, positive=True).objective(range(8)), model.certificate_
    assert proof.proved and proof.objective == pytest.approx(optimum, rel=1e-9) and proof.lower_bound <= optimum
    assert model.selected_ == ["x0", "x1"] and len(searches) < 20


@pytest.mark.filterwarnings("ignore::subsetopt.GapWarning")
def test_past_the_limit_a_size_costs_a_few_fits(monkeypatch):
    X, y, clusters = clustered("unequal", 0, p=12)
    fit, solve, fits, searches = variance_ratio._RatioFits.fit, IntervalSolver._search, [], []
    monkeypatch.setattr(Clock, "overdue", True)
    monkeypatch.setattr(profiled, "LATE_SECONDS", 0.0)
    monkeypatch.setattr(variance_ratio._RatioFits, "fit", lambda *arguments: fits.append(1) or fit(*arguments))
    monkeypatch.setattr(IntervalSolver, "_search", lambda *arguments: searches.append(1) or solve(*arguments))
    path, dense = BestSubset(time_limit=0).path(X, y, clusters=clusters), Dense(X, y, clusters)
    assert len(path) == 13 and not searches and len(fits) <= 4 * len(path)
    for model in path:
        ratio = model.cluster_variance_ / model.residual_variance_
        assert model.loss_ == pytest.approx(dense.at(model.get_support(indices=True), ratio))
        assert model.certificate_.lower_bound <= dense.objective(range(12))


def test_weighted_clusters_of_one_row_are_refused():
    X, y, _ = clustered("unequal", 0)
    with pytest.raises(InputError, match="only the weights tell"):
        BestSubset(2).fit(X, y, np.linspace(0.5, 2, len(y)), clusters=np.arange(len(y)))


DAYS = pd.Series(pd.Timestamp("2020-01-01") + pd.to_timedelta(EIGHT, "D"))
SPELLINGS = {
    "date as text": (DAYS, DAYS.dt.strftime("%Y-%m-%d")),
    "date as object": (DAYS.to_numpy(), DAYS.dt.date),
    "long integers": (EIGHT + 2**60, pd.Series(EIGHT + 2**60, dtype="Int64")),
    "bytes": (np.char.add("h", EIGHT.astype(str)), np.char.add("h", EIGHT.astype(str)).astype("S")),
    "single precision": (EIGHT / 7, (EIGHT / 7).astype(np.float32)),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_label_of_another_type_is_the_same_cluster(name):
    X, y, _ = table_with_level(3)
    for fitted, given in (SPELLINGS[name], SPELLINGS[name][::-1]):
        model = BestSubset(2).fit(X, y, clusters=fitted)
        expected = model.predict(X, clusters=fitted)
        assert np.array_equal(model.predict(X, clusters=given), expected)
        expected[0] = model.predict(X[:1])[0]
        assert model.predict(
            X,
            clusters=pd.Series(given).mask(np.arange(40) == 0)
            if name != "long integers"
            else pd.array([None, *given[1:]], dtype="Int64"),
        ) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("fitted", "given"), [(EIGHT + 2**30, 2**30 + 9), (EIGHT + 0.1, 0.1 + 1e-12), (DAYS, "2020-01-01 12:00")]
)
def test_a_label_that_is_only_close_is_new_and_is_warned_of(fitted, given):
    X, y, _ = table_with_level(3)
    model = BestSubset(2).fit(X, y, clusters=fitted)
    with pytest.warns(UserWarning, match="None of these clusters"):
        assert model.predict(X[:1], clusters=[given]) == model.predict(X[:1])
