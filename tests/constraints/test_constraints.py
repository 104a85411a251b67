"""Side constraints against enumeration, with CVXPY for the constrained refits."""

from functools import cache
from itertools import combinations

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from oracle import MIPS, awkward, objective, simulate, subsets

from subsetopt import BestSubset, InfeasibleError, InputError, QuadraticTerms
from subsetopt import constraints as c
from subsetopt.constraints import refit
from subsetopt.constraints.kinds import compile_constraints
from subsetopt.constraints.refit import constrained_refit
from subsetopt.data.design import prepare

ROUTES = [("auto", "auto"), *MIPS]
X, y = simulate(40, 7, 3, 0.6, 3)
X = X * np.array([1, 10, 0.1, 1, 100, 1, 0.01]) + 3
CORRELATIONS, COSTS = np.abs(np.corrcoef(X.T)), np.array([5, 1, 1, 4, 2, 1, 3]) * 1e9

# The constraint; what it allows of a subset; its rows on the coefficients b.
CASES = {
    "at_most": (c.AtMost(1, [0, 3, 6]), lambda s: len(s & {0, 3, 6}) <= 1, None),
    "at_least": (c.AtLeast(2, ["x1", "x2", "x4"]), lambda s: len(s & {1, 2, 4}) >= 2, None),
    "exactly": (c.Exactly(1, [1, 5]), lambda s: len(s & {1, 5}) == 1, None),
    "requires": (c.Requires(3, [1, 2]), lambda s: 3 not in s or {1, 2} <= s, None),
    "budget": (c.Budget(COSTS, 8e9), lambda s: COSTS[list(s)].sum() <= 8e9, None),
    "correlation": (
        c.MaxCorrelation(0.15),
        lambda s: all(CORRELATIONS[pair] <= 0.15 for pair in combinations(s, 2)),
        None,
    ),
    "selection": (
        c.LinearSelection({0: 1, 3: 2, 5: -1}, 0, 1),
        lambda s: 0 <= (0 in s) + 2 * (3 in s) - (5 in s) <= 1,
        None,
    ),
    "sign": (c.Sign([0, 3], -1), None, lambda b: [b[0] <= 0, b[3] <= 0]),
    "bounds": (c.Bounds("x6", -5, 40), None, lambda b: [b[6] >= -5, b[6] <= 40]),
    "forcing": (c.Bounds("x1", low=0.9), None, lambda b: [b[1] >= 0.9]),
    "equation": (c.LinearCoefficients({0: 1, 2: 0.1, 3: 1}, 1, 1), None, lambda b: [b[0] + 0.1 * b[2] + b[3] == 1]),
}


@cache
def enumerated(name, ridge):
    _, allows, rows = CASES[name]
    if allows:
        return min(objective(X, y, subset, ridge) for subset in subsets(7, 3) if allows(set(subset)))
    t, off, scaled = cp.Variable(7), cp.Parameter(7), (X - X.mean(axis=0)) / X.std(axis=0)
    loss = cp.sum_squares(y - y.mean() - scaled @ t) / 80 + ridge / 2 * cp.sum_squares(t)
    program, values = cp.Problem(cp.Minimize(loss), [cp.multiply(off, t) == 0, *rows(t / X.std(axis=0))]), []
    for subset in subsets(7, 3, exact=True):
        off.value = 1.0 * ~np.isin(range(7), subset)
        values.append(program.solve(solver="CLARABEL"))
    return min(values)


@pytest.mark.filterwarnings("error::subsetopt.GapWarning")
@pytest.mark.parametrize(("solver", "backend"), ROUTES)
@pytest.mark.parametrize("name", CASES)
def test_constraint_agrees_with_enumeration(name, solver, backend):
    constraint, allows, rows = CASES[name]
    turn = list(CASES).index(name) + ROUTES.index((solver, backend))
    ridge, start = (0.1, "none") if turn % 2 else (0.0, "auto")
    model = BestSubset(3, ridge, constraints=[constraint], solver=solver, backend=backend, start=start).fit(X, y)
    proof, best = model.certificate_, enumerated(name, ridge)
    assert best > 1.001 * BestSubset(3, ridge).fit(X, y).certificate_.objective  # the constraint bites
    assert proof.status == "optimal" and proof.objective == pytest.approx(best, rel=2e-6)
    assert proof.lower_bound <= best * (1 + 1e-7)
    penalty = ridge / 2 * ((model.coef_ * X.std(axis=0)) ** 2).sum()
    assert np.mean((y - model.predict(X)) ** 2) / 2 + penalty == pytest.approx(proof.objective)
    if allows:
        assert allows(set(np.flatnonzero(model.support_)))
    else:
        assert all(row.violation() < 1e-9 for row in rows(cp.Constant(model.coef_)))


def test_hierarchy_with_weights_include_and_a_factor():
    frame = pd.DataFrame(X[:, :3], columns=list("abc")).assign(g=np.resize(["u", "v", "w"], 40))
    table, weights = QuadraticTerms().fit_transform(frame), 1.0 + np.arange(40) % 4
    target = y + 3 * table["a:c"] / table["a:c"].std() + (frame["g"] == "v")
    model = BestSubset(4, constraints=c.Hierarchy(), include="g", exclude="b^2").fit(table, target, weights)
    dummies = pd.get_dummies(table, dtype=float)
    allowed = [
        s for s in combinations(table.columns.drop(["g", "b^2"]), 3) if all({t[0], t[-1]} - {"2"} <= set(s) for t in s)
    ]
    best = min(objective(dummies[[*s, "g_v", "g_w"]].to_numpy(), target, range(5), weights=weights) for s in allowed)
    assert model.selected_ == ["a", "c", "g", "a:c"] and model.certificate_.objective == pytest.approx(best)


@pytest.mark.parametrize(("solver", "backend"), ROUTES)
@pytest.mark.parametrize(
    "given",
    [
        [c.AtLeast(3, [0, 1, 2])],
        [c.Bounds(0, 1, None), c.Sign(0, -1)],
        [c.Bounds([0, 1, 2], low=0.1)],
        [c.Bounds(0, low=1), c.AtMost(0, [0])],
    ],
)
def test_infeasible_constraints_are_a_clear_error(given, solver, backend):
    with pytest.raises(InfeasibleError, match="infeasible"):
        BestSubset(2, constraints=given, solver=solver, backend=backend).fit(X, y)


def test_a_path_leaves_out_infeasible_sizes():
    assert list(BestSubset(3, constraints=[c.AtLeast(2, [1, 2])]).path(X, y).values) == [2, 3]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"solver": "sos1", "backend": "highs"}, "runs on backend='scip'"),
        ({"solver": "perspective", "backend": "highs"}, "'big_m' or 'cutting_plane'"),
        ({"solver": "big_m", "backend": "nonesuch"}, "unknown or not installed"),
        ({"constraints": [c.AtMost(1, ["age"])]}, "'age', which is no feature"),
    ],
)
def test_what_cannot_work_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        BestSubset(2, **options).fit(X, y)


@pytest.mark.parametrize(("solver", "backend"), ROUTES)
@pytest.mark.parametrize("unit", [1, 1e5, 1e12])
def test_constraints_that_only_poor_models_meet(unit, solver, backend):
    X, y = simulate(30, 4, 1, 0.0, 1)
    rows = [c.LinearCoefficients({0: 1, 1: 1}, 1, 1), c.LinearCoefficients({1: 1, 2: 1}, 1, 1)]
    model = BestSubset(1, constraints=rows, solver=solver, backend=backend).fit(X * unit, y)
    assert model.coef_ == pytest.approx([0, 1, 0, 0]) and model.certificate_.status == "optimal"
    assert model.certificate_.objective == pytest.approx(np.var(y - unit * X[:, 1]) / 2)


@pytest.mark.parametrize("backend", ["scip", "highs"])
@pytest.mark.parametrize("spread", [1e3, 1e6])
def test_a_row_over_columns_of_very_different_units(spread, backend):
    X, y = simulate(30, 3, 3, 0.0, 5)
    X = X * [spread, 1 / spread, 1]
    rows = [c.LinearCoefficients({0: 1, 1: 1}, 2 / spread, 2 / spread), c.Bounds(1, 0, 1 / spread)]
    model = BestSubset(3, constraints=rows, solver="cutting_plane", backend=backend).fit(X, y)
    shares = np.linspace(0, 1, 2001) / spread
    best = min(objective(X, y - X[:, :2] @ [2 / spread - share, share], [2]) for share in shares)
    assert model.certificate_.status == "optimal" and model.certificate_.objective == pytest.approx(best)
    assert model.certificate_.lower_bound <= best and model.coef_[:2].sum() * spread == pytest.approx(2, rel=1e-12)


@pytest.mark.parametrize("kind", ["plain", "correlated", "duplicate", "dependent", "wide"])
def test_a_constrained_refit_brackets_the_minimum(kind):
    for seed in range(8):
        X, y = awkward(kind, seed)
        design, problem = prepare(X, y)
        given = [c.Sign([0, 1, 5], 1), c.Bounds(2, -0.1, 0.2), c.LinearCoefficients({1: 1, 3: 2, 6: -1}, 1, 1)]
        fit = constrained_refit(problem, compile_constraints(given, design, problem), tuple(range(7)))
        b, intercept = cp.Variable(7), cp.Variable()
        rows = [b[[0, 1, 5]] >= 0, b[2] >= -0.1, b[2] <= 0.2, b[1] + 2 * b[3] - b[6] == 1]
        loss = cp.sum_squares(y - X[:, :7] @ b - intercept) / (2 * len(y))
        best = cp.Problem(cp.Minimize(loss), rows).solve(solver="CLARABEL") / problem.unit
        b.value = design.unscale(fit.columns, fit.coefficients)[0][:7]
        assert all(np.max(row.violation()) < 1e-10 for row in rows)
        assert fit.lower_bound <= fit.value and [fit.lower_bound, fit.value] == pytest.approx(
            [best, best], rel=1e-6, abs=1e-8
        )


def test_a_floor_holds_at_a_point_that_is_not_the_minimum(monkeypatch):
    design, problem = prepare(X, y)
    given = compile_constraints([c.Sign([0, 3], -1)], design, problem)
    best = objective(X, y, [1, 6])  # a feasible model
    monkeypatch.setattr(refit._Program, "least_distance", lambda self, _: np.array([-0.3, 0.0, 0.0, 0.1]))
    fit = constrained_refit(problem, given, (0, 1, 3, 6))
    assert 0 < fit.lower_bound * problem.unit <= best < 0.9 * fit.value * problem.unit


def with_constants():
    random = np.random.default_rng(0)
    X = random.standard_normal((30, 5))
    X[:, 0], X[:, 4] = 2.0, 0.0
    return X, X[:, 1] - X[:, 2] + 0.3 * random.standard_normal(30)


@pytest.mark.parametrize(("solver", "backend"), ROUTES)
@pytest.mark.parametrize(
    ("rules", "selected"),
    [
        ([], ["x1", "x2"]),
        ([c.Requires(0, 4), c.Requires(4, 0)], ["x1", "x2"]),
        ([c.Exactly(1, [0, 3]), c.Bounds(1, -5, 5)], ["x0", "x1", "x2"]),
    ],
)
def test_a_constant_column_is_returned_only_if_a_constraint_needs_it(rules, selected, solver, backend):
    X, y = with_constants()
    model = BestSubset(4, constraints=[c.AtMost(1, [2, 3]), *rules], solver=solver, backend=backend, presolve=False)
    proof = model.fit(X, y).certificate_
    assert model.selected_ == selected and proof.proved and proof.objective == pytest.approx(objective(X, y, [1, 2]))


def test_an_idle_feature_leaves_with_the_one_that_required_it():
    X, y = with_constants()
    X[:, 0], X[:, 3] = X[:, 1], X[:, 2]
    design, problem = prepare(X, y, include=[1])
    given = compile_constraints([c.Requires(0, 3), c.AtLeast(1, [2])], design, problem)
    assert refit.without_unneeded(problem, given, problem.refit((0, 1, 2, 3))).support == (1, 2)


@pytest.mark.parametrize("solver", ["native", "sos1"])
def test_a_constant_column_beside_an_intercept_takes_no_share_of_a_sum(solver):
    X, y = with_constants()
    model = BestSubset(3, constraints=c.LinearCoefficients({0: 1, 1: 1}, 3, 3), exclude=[3], solver=solver).fit(X, y)
    assert model.selected_ == ["x1", "x2"] and model.coef_[:2] == pytest.approx([0, 3])
    assert model.certificate_.objective == pytest.approx(objective(X, y - 3 * X[:, 1], [2]))
