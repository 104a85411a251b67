"""One suite for every exact solver: each must agree with enumeration, and none may overstate its bound."""

import warnings

import numpy as np
import pytest
from oracle import KINDS, MIPS, awkward, objective, optimum, subsets, tolerance

from subsetopt import BestSubset, GapWarning, InputError

SINGULAR = ("duplicate", "dependent", "dummies", "wide", "low_rank", "collinear", "constant")


def random_options(seed, n, p):
    random = np.random.default_rng(seed)
    k, order = int(random.integers(0, p + 2)), random.permutation(p).tolist()
    options = {"k": k, "fit_intercept": random.random() < 0.8, "standardize": random.random() < 0.8}
    options |= {"include": order[:1]} if k and random.random() < 0.3 else {}
    options |= {"exclude": order[1:3]} if random.random() < 0.3 else {}
    weights = random.integers(0, 4, n) + np.eye(1, n)[0] if random.random() < 0.3 else None
    return options, weights


def check(model, X, y, weights, options, must_close=True, relative=1e-7):
    proof = model.certificate_
    best = optimum(X, y, weights=weights, **options)
    shared = {name: options[name] for name in ("ridge", "fit_intercept", "standardize") if name in options}
    attained, slack = (
        objective(X, y, np.flatnonzero(model.support_), weights=weights, **shared),
        tolerance(y, best, relative),
    )
    assert proof.objective == pytest.approx(attained, abs=tolerance(y, attained))
    assert proof.lower_bound <= best + tolerance(y, best)
    assert all(event.bound <= best + tolerance(y, best) for event in proof.history)
    assert model.support_[options.get("include", [])].all() and not model.support_[options.get("exclude", [])].any()
    assert model.support_.sum() <= options["k"]
    if must_close:
        assert proof.status == "optimal"
    if proof.status == "optimal":
        assert attained <= best + slack


@pytest.mark.parametrize("start", ["auto", "none"])
@pytest.mark.parametrize("ridge", [0.0, 0.05])
@pytest.mark.parametrize("kind", KINDS)
def test_native_search_agrees_with_enumeration(kind, ridge, start):
    for seed in range(10):
        X, y = awkward(kind, seed)
        options, weights = random_options([seed, len(kind)], *X.shape)
        options |= {"ridge": ridge, "fit_intercept": options["fit_intercept"] or kind == "offset"}
        before = X.copy(), y.copy()
        check(BestSubset(**options, start=start).fit(X, y, weights), X, y, weights, options)
        assert np.array_equal(X, before[0]) and np.array_equal(y, before[1])


@pytest.mark.parametrize("ridge", [0.0, 0.05])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("solver", "backend"), MIPS)
def test_mip_solvers_agree_with_enumeration(solver, backend, kind, ridge):
    seed = len(solver) + len(backend)
    X, y = awkward(kind, seed)
    options, weights = random_options([seed, KINDS.index(kind)], *X.shape)
    options |= {"ridge": ridge, "k": 2 + seed % 3, "fit_intercept": options["fit_intercept"] or kind == "offset"}
    options["standardize"] |= kind == "scales"
    cold = {"start": "none", "presolve": False} if KINDS.index(kind) % 3 else {}
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", ".*solver", GapWarning)
            warnings.filterwarnings("ignore", ".*too collinear", GapWarning)
            model = BestSubset(**options, **cold, solver=solver, backend=backend, time_limit=20).fit(X, y, weights)
    except InputError as error:
        assert ridge == 0 and kind in SINGULAR and solver in ("big_m", "perspective") and "sos1" in str(error)
        return
    beyond_tolerances = ridge == 0 and kind in ("near_exact", "collinear")
    check(model, X, y, weights, options, must_close=not beyond_tolerances, relative=2e-6)


@pytest.mark.parametrize(("solver", "backend"), [("native", "auto"), *MIPS])
def test_groups_enter_whole(solver, backend):
    groups = [[0, 5], [1], [2, 3, 9], [4], [6, 7], [8], [10, 11]]
    for seed in range(24 if solver == "native" else 2):
        kind = ("correlated", "plain", "dependent", "dummies", "duplicate", "collinear", "constant", "low_rank")[
            seed % 8
        ]
        X, y = awkward(kind, seed, p=12)
        k, ridge = 1 + (seed + 1) % 5, 0.1 * (seed % 3 == 0)
        model = BestSubset(k, ridge, groups=groups, solver=solver, backend=backend, start="none").fit(X, y)
        best = optimum(X, y, k, ridge, groups=groups)
        assert model.certificate_.status == "optimal"
        assert model.certificate_.objective == pytest.approx(best, abs=tolerance(y, best, 2e-6))
        assert all(len(set(model.support_[group])) == 1 for group in groups)
        assert sum(model.support_[group[0]] for group in groups) <= k


@pytest.mark.parametrize(("solver", "backend"), [("native", "auto"), ("cutting_plane", "scip"), ("big_m", "highs")])
def test_runners_up_are_the_next_best(solver, backend):
    for seed, kind in enumerate(
        ("plain", "correlated", "duplicate", "dependent", "dummies") * 3 if solver == "native" else ["plain"]
    ):
        X, y = awkward(kind, seed)
        k, ridge = 2 + seed % 3, 0.1 * (seed % 2)
        model = BestSubset(k, ridge, n_best=5, solver=solver, backend=backend).fit(X, y)
        models = [model, *model.runners_up_]
        expected = sorted(objective(X, y, subset, ridge) for subset in subsets(8, k, exact=True))[:5]
        assert [other.certificate_.objective for other in models] == pytest.approx(expected, rel=1e-7)
        assert len({tuple(other.selected_) for other in models}) == 5


@pytest.mark.parametrize(("solver", "backend"), [("native", "auto"), ("sos1", "scip"), ("cutting_plane", "highs")])
@pytest.mark.parametrize("ridge", [0.0, 0.01])
def test_first_of_identical_columns_is_chosen(solver, backend, ridge):
    X, _ = awkward("plain", 0)
    X[:, 6], X[:, 7] = 5 - 3 * X[:, 2], X[:, 2]
    y = X[:, 2] + X[:, 4] + 0.1 * np.sin(np.arange(len(X)))
    assert BestSubset(2, ridge, solver=solver, backend=backend, start=[7, 4]).fit(X, y).selected_ == ["x2", "x4"]


@pytest.mark.parametrize(("solver", "backend"), [("native", "auto"), *MIPS])
def test_no_time_still_gives_a_model_and_a_valid_bound(solver, backend):
    X, y = awkward("correlated", 3, p=12)
    with pytest.warns(GapWarning, match="time limit with a gap of"):
        model = BestSubset(4, 0.01, solver=solver, backend=backend, time_limit=0).fit(X, y)
    assert model.certificate_.status == "time_limit"
    check(model, X, y, None, {"k": 4, "ridge": 0.01}, must_close=False)
