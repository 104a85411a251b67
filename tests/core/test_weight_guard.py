"""Very uneven weights, against rational arithmetic."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from oracle import exact_objectives
from scipy import sparse

import subsetopt as so
from subsetopt.core.clock import Clock
from subsetopt.core.weight_guard import WeightGuard
from subsetopt.data.design import prepare

WEIGHTS = np.append(1e13, np.ones(19))


def table(kind, p=5, size=1e-10):
    """The target lies in a small difference, far above rounding, between x3 and other columns."""
    random = np.random.default_rng(0)
    X, hidden = random.standard_normal((20, p)), random.standard_normal(20)
    X[0] = 1.0
    X[:, 3] = {"constant": 1.0, "copy": X[:, 1], "combination": X[:, 0] + X[:, 1]}[kind] + size * hidden
    return X, hidden + 0.1 * random.standard_normal(20)


def hidden_in(X, y, weights, **options):
    return WeightGuard(prepare(X, y, weights, **options)[1], Clock()).hidden


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("kind", "p"), [("constant", 5), ("copy", 5), ("combination", 5)])
def test_a_difference_that_the_weights_hide_is_found(kind, p, layout):
    X, y = table(kind, p)
    assert hidden_in(layout(X), y, WEIGHTS) == (3,)
    assert hidden_in(layout(X), y, WEIGHTS, exclude=[3]) == ()


@pytest.mark.parametrize("kind", ["constant", "copy", "combination"])
@pytest.mark.parametrize("size", [0.0, 1e-16, 1e-3])
def test_rounding_and_plain_differences_are_not(kind, size):
    assert hidden_in(*table(kind, size=size), WEIGHTS) == ()


def test_a_ridge_leaves_only_constants_hidden():
    assert hidden_in(*table("copy"), WEIGHTS, ridge=0.01) == ()
    assert hidden_in(*table("constant"), WEIGHTS, ridge=0.01) == (3,)


def test_a_group_of_several_targets_is_named_once():
    X, y = table("copy")
    assert hidden_in(X, np.c_[y, y**2], WEIGHTS, groups=[[2, 3]]) == (2,)


@pytest.mark.parametrize("solver", ["native", "cutting_plane"])
@pytest.mark.parametrize("kind", ["constant", "copy", "combination"])
def test_no_bound_is_above_a_hidden_model(kind, solver):
    X, y = table(kind)
    with pytest.warns(so.GapWarning, match="weights are so uneven.*'x3'"):
        empty, *_, last = (
            model.certificate_ for model in so.BestSubset(3, solver=solver).path(X, y, sample_weight=WEIGHTS)
        )
    best = min(exact_objectives(X, y, 3, WEIGHTS).values())
    assert last.lower_bound <= best < last.objective / 10 and last.status == "open" and empty.proved


@pytest.mark.parametrize("kind", ["constant", "copy", "combination"])
@pytest.mark.parametrize("size", [1e-12, 3e-13])
def test_nor_above_one_that_equal_weights_only_just_show(kind, size):
    X, y = table(kind, size=size)
    weights = np.append(1e10, np.ones(19))
    with pytest.warns(so.GapWarning, match="weights are so uneven.*'x3'"):
        certificate = so.BestSubset(3).fit(X, y, weights).certificate_
    assert certificate.lower_bound <= min(exact_objectives(X, y, 3, weights).values()) and not certificate.proved


def test_nor_is_a_criterion_or_a_relaxation_proved():
    X, y = table("copy")
    with pytest.warns(so.GapWarning, match="weights are so uneven"):
        assert not so.Tuned(so.BestSubset(weight_kind="counts"), by="bic").fit(X, y, WEIGHTS).proved_
    with pytest.raises(so.InputError, match="weights are so uneven"):
        so.relaxations(X, y, 2, sample_weight=WEIGHTS)


def assert_withdrawn(X, y, k, weights=WEIGHTS):
    with pytest.warns(so.GapWarning, match="weights are so uneven"):
        certificate = so.BestSubset(k).fit(X, y, weights).certificate_
    assert certificate.lower_bound <= min(exact_objectives(X, y, k, weights).values()) and not certificate.proved


@pytest.mark.parametrize("p", [24, 30])
def test_a_combination_past_the_rank_of_a_wide_table(p):
    X, y = table("combination", p)
    X[:, [3, -1]] = X[:, [-1, 3]]
    assert_withdrawn(X, y, 3)


def test_a_difference_that_other_columns_span():
    X, y = table("combination", 7)
    X[:, 2] = (X[:, 3] - X[:, 0] - X[:, 1]) * 1e10 + X[:, 4] + X[:, 5] + X[:, 6]
    assert_withdrawn(X, y, 3)


def test_a_wide_table_under_extreme_weights_needs_a_ridge():
    X, y = table("copy", 30, size=1.0)
    with pytest.warns(so.GapWarning, match="weights are so uneven"):
        assert so.BestSubset(3).fit(X, y, WEIGHTS).certificate_.lower_bound == 0
    certificate = so.BestSubset(3, ridge=1e-8).fit(X, y, WEIGHTS).certificate_
    assert certificate.proved
    assert certificate.objective == pytest.approx(min(exact_objectives(X, y, 3, WEIGHTS, 1e-8).values()), rel=1e-6)


@pytest.mark.parametrize(("kind", "p"), [("copy", 5), ("combination", 5), ("copy", 30)])
def test_mild_weights_are_checked_too(kind, p):
    random = np.random.default_rng(0)
    light = np.arange(20) >= 10
    X, hidden = random.standard_normal((20, p)), light * random.standard_normal(20)
    X[:, 3] = X[:, 1] + (kind == "combination") * X[:, 0] + 1e-12 * hidden
    assert_withdrawn(X, hidden + 1e-3 * random.standard_normal(20), 3, np.where(light, 1.0, 9e3))


@pytest.mark.parametrize(("p", "span"), [(8, 1e7), (24, 1e3)])
def test_plain_dependencies_under_uneven_weights_are_proved(p, span):
    X, y = table("combination", p, size=0.0)
    X[:, 5] = 2.54 * X[:, 4]
    weights = np.geomspace(1, span, 20)
    certificate = so.BestSubset(2).fit(X, y, weights).certificate_
    values = exact_objectives(np.delete(X, 5, axis=1), y, 2, weights)
    assert certificate.proved and certificate.objective == pytest.approx(min(values.values()), rel=1e-8)


@pytest.mark.parametrize(("size", "proved"), [(0.0, True), (1.0, True), (1e-11, False)])
def test_a_column_that_nearly_follows_a_factor_of_many_levels(size, proved):
    random = np.random.default_rng(0)
    codes, hidden = np.arange(1200) % 400, np.append(np.zeros(400), random.standard_normal(800))
    effects = random.standard_normal(400)[codes]
    X = pd.DataFrame({"f": pd.Categorical(codes), "a": effects + size * hidden, "b": random.standard_normal(1200)})
    y, weights = hidden + 0.1 * random.standard_normal(1200), np.where(np.arange(1200) < 400, 1e10, 1.0)
    with nullcontext() if proved else pytest.warns(so.GapWarning, match="weights are so uneven.*'a'"):
        assert so.BestSubset(2).fit(X, y, weights).certificate_.proved is proved


@pytest.mark.filterwarnings("ignore::subsetopt.GapWarning")
@pytest.mark.parametrize(
    "model", [so.BestSubset(2), so.BestSubset(2, solver="cutting_plane"), so.Tuned(so.BestSubset(), by="bic")]
)
@pytest.mark.parametrize(("span", "size"), [(1e13, 1e-9), (1e32, 1.0)])
def test_a_fit_that_is_exact_only_on_the_heavy_rows_is_not_proved(model, span, size):
    light, (first, other, error) = np.arange(20) >= 10, np.random.default_rng(0).integers(-9, 10, (3, 20))
    y, weights = first + size * error * light, np.where(light, 1.5, span)
    with pytest.warns(so.GapWarning, match="only seems to fit exactly"):
        model.fit(np.c_[first, y + other, other], y, weights)
    assert not (model.proved_ if isinstance(model, so.Tuned) else model.certificate_.proved)


@pytest.mark.parametrize("targets", [1, 2])
def test_a_fit_that_is_exact_on_all_rows_is(targets):
    X = table("copy", size=1.0)[0]
    y = (X[:, :2] @ [[0.3, 1.0], [-1.7, 2.0]] + 5)[:, :targets].squeeze()
    certificate = so.BestSubset(2).fit(X, y, np.geomspace(1, 1e8, 20)).certificate_
    assert certificate.proved and certificate.objective == 0 and certificate.features == ("x0", "x1")
