"""The convex relaxations against CVXPY's own statement of each, and against enumeration."""

from itertools import combinations

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from oracle import KINDS, awkward, objective, optimum, simulate, subsets, tolerance

from subsetopt import BestSubset, InputError, relaxations
from subsetopt.constraints import AtMost
from subsetopt.core.clock import Clock
from subsetopt.data.design import prepare
from subsetopt.mio import big_m, convex_bounds, cut_separation, presolve, semidefinite
from subsetopt.mio.cuts import Cutter

X, y = simulate(30, 6, 4, 0.8, 1)


def bounds(*arguments, **options):
    return relaxations(*arguments, **options).set_index("relaxation")["bound"]


def semidefinite_value(k, ridge, width):
    """The primal program, with a block for every set of up to `width` columns."""
    A, target = (X - X.mean(axis=0)) / X.std(axis=0), y - y.mean()
    b, B, z = cp.Variable((6, 1)), cp.Variable((6, 6), symmetric=True), cp.Variable(6, nonneg=True)
    rows = [cp.bmat([[np.ones((1, 1)), b.T], [b, B]]) >> 0, z <= 1, cp.sum(z) <= k]
    for own in (list(own) for size in range(1, width + 1) for own in combinations(range(6), size)):
        w = cp.Variable((1, 1))
        rows += [w <= 1, w <= cp.sum(z[own]), cp.bmat([[w, b[own].T], [b[own], B[own][:, own]]]) >> 0]
    value = target @ target - 2 * target @ A @ b[:, 0] + cp.trace((A.T @ A + 30 * ridge * np.eye(6)) @ B)
    return cp.Problem(cp.Minimize(value / 60), rows).solve(solver="CLARABEL")


@pytest.mark.parametrize(("k", "ridge"), [(1, 0), (2, 0.02), (2, 0.3)])
def test_the_semidefinite_bounds_match_their_primal_programs(k, ridge):
    found = bounds(X, y, k, ridge)
    assert found["optimal_perspective"] == pytest.approx(semidefinite_value(k, ridge, 1), rel=1e-4)
    assert found["rank_one"] == pytest.approx(semidefinite_value(k, ridge, 2), rel=1e-4)
    assert objective(X, y, range(6), ridge) * (1 - 1e-9) <= found["perspective"] < found["optimal_perspective"]


def test_the_big_m_and_perspective_bounds_match_cvxpy():
    problem = prepare(X, y, ridge=0.05)[1]
    best = optimum(X, y, 1, 0.05) / problem.unit
    low, high = big_m.coefficient_bounds(presolve.Reduction(problem, 1, (), np.arange(6), best, best), None, Clock())
    b, z = cp.Variable(6), cp.Variable(6, nonneg=True)
    loss, size = cp.sum_squares(problem.y - problem.X.take(np.arange(6)).T @ b), [z <= 1, cp.sum(z) <= 1]
    links = [b >= cp.multiply(np.minimum(low, 0), z), b <= cp.multiply(np.maximum(high, 0), z)]
    linked = cp.Problem(cp.Minimize(loss + 0.05 * cp.sum_squares(b)), size + links)
    cones = cp.Problem(cp.Minimize(loss + 0.05 * sum(cp.quad_over_lin(b[j], z[j]) for j in range(6))), size)
    expected = [program.solve(solver="CLARABEL", use_quad_obj=False) * problem.unit for program in (linked, cones)]
    assert bounds(X, y, 1, 0.05, which=["big_m", "perspective"]).tolist() == pytest.approx(expected, rel=1e-5)


SINGULAR = ("duplicate", "constant", "dependent", "dummies", "collinear", "wide", "low_rank")  # these need a ridge


@pytest.mark.parametrize(("kind", "ridge"), [(kind, 0) for kind in KINDS] + [(kind, 0.01) for kind in SINGULAR])
def test_no_bound_is_above_the_optimum(kind, ridge):
    X, y = awkward(kind, 2)
    k = min(2, X.shape[1])
    table, best = relaxations(X, y, k, ridge), optimum(X, y, k, ridge)
    missing = table["bound"].isna()
    assert (table["bound"][~missing] <= best + tolerance(y, best)).all() and (table["note"][missing] != "").all()
    assert ridge == 0 or not missing.any()


@pytest.mark.parametrize("noise", [1e-6, 1e-3, 0.1, 10])
def test_the_repair_makes_any_blocks_valid(noise):
    problem, random = prepare(X, y, ridge=0.01, groups=[[0, 1]])[1], np.random.default_rng(0)
    whole = presolve.whole_model(problem, tuple(range(5)))
    quadratic = semidefinite.Quadratic.of(whole, (4,), 2)
    proposed = semidefinite.propose(quadratic, semidefinite.every_pair(6), 1e-6, Clock())
    best, found = min(problem.refit(subset).value for subset in subsets(5, 2, include=(4,))), []
    for _ in range(20):
        spoiled = [
            semidefinite.Blocks(sets, *(part + noise * random.standard_normal(part.shape) for part in parts))
            for sets, *parts in proposed
        ]
        found.append(semidefinite.repaired_bound(quadratic, spoiled))
    assert max(found) <= best and (noise > 1e-6 or min(found) > 0.98 * best)


def test_an_unfinished_solve_gives_a_weaker_bound(monkeypatch):
    finished = bounds(X, y, 2, 0.01)
    monkeypatch.setattr(semidefinite, "MOST_STEPS", 10)
    assert bounds(X, y, 2, 0.01)["rank_one"] < finished["rank_one"] <= optimum(X, y, 2, 0.01)


def test_a_factor_counts_once():
    frame = pd.DataFrame(X[:, :4]).add_prefix("x").assign(level=pd.cut(X[:, 5], 4).astype(str))
    best = BestSubset(2, 0.01).fit(frame, y).certificate_.objective
    assert 0.97 * best < bounds(frame, y, 2, 0.01).max() <= best


def test_many_columns_get_the_first_two_bounds():
    table = relaxations(*simulate(20, 130, 2, 0.3, 3), 2, 0.5)
    assert list(table["relaxation"]) == list(convex_bounds.RELAXATIONS)
    assert (table["bound"][:2] > 0).all() and table["note"][2:].str.contains("120 columns").all()


@pytest.mark.parametrize("options", [{"k": 0}, {"ridge": -1}, {"which": "rank_two"}, {"y": np.column_stack([y, y**2])}])
def test_bad_input_is_refused(options):
    with pytest.raises(InputError):
        relaxations(**{"X": X, "y": y, "k": 2} | options)


@pytest.fixture
def as_if_hard(monkeypatch):
    monkeypatch.setattr(presolve, "MANY_SUBSETS", 1)
    monkeypatch.setattr(cut_separation, "MANY_SUBSETS", 1)


@pytest.mark.parametrize("ridge", [0, 0.01])
def test_the_best_diagonal_raises_the_floor_and_its_cuts_hold(ridge, as_if_hard):
    problem = prepare(*simulate(40, 10, 5, 0.9, 1), ridge=ridge, include=[7])[1].compressed()
    fits = [problem.refit(subset) for subset in subsets(10, 4, include=(7,))]
    best, free = min(fit.value for fit in fits), np.flatnonzero(problem.candidates)
    plain, tuned = (presolve.reduce(problem, 4, free, 1.0, (), False, Clock(), tune=tune) for tune in (False, True))
    assert plain.lower_bound < tuned.lower_bound <= best
    cutter = Cutter(tuned, lambda subset: problem.refit(subset).lower_bound, lambda: best)
    cuts = list(cut_separation.separate_cuts(cutter, [], lambda subset: True, Clock()))
    for fit in fits:
        highest = max(cut.at(np.isin(np.arange(10), fit.support)) for cut in cuts)
        assert 0.95 * best < highest <= fit.value + 1e-12


@pytest.mark.parametrize("kind", ["correlated", "duplicate", "dummies", "scales", "constant"])
@pytest.mark.parametrize(("solver", "backend"), [("cutting_plane", "highs"), ("perspective", "scip")])
def test_the_strengthened_routes_agree_with_enumeration(kind, solver, backend, as_if_hard):
    X, y = awkward(kind, 3)
    for start, rule in (("none", None), ("auto", AtMost(1, [1, 2, 4]))):
        proof = (
            BestSubset(3, 0.01, solver=solver, backend=backend, start=start, constraints=rule).fit(X, y).certificate_
        )
        allowed = [subset for subset in subsets(8, 3) if rule is None or len({1, 2, 4} & set(subset)) <= 1]
        best = min(objective(X, y, subset, 0.01) for subset in allowed)
        assert proof.proved and proof.objective == pytest.approx(best) and proof.lower_bound <= best * (1 + 1e-9)
