"""The ways in which a MIP solver can mislead, and the public Pyomo model."""

import itertools
import signal

import cvxpy as cp
import numpy as np
import pytest
from oracle import MIPS, awkward, exact_objectives, objective, optimum, simulate, subsets

from subsetopt import BestSubset, BestSubsetClassifier, BooleanRelaxation, GapWarning, InputError, Lasso
from subsetopt.constraints import AtMost, Bounds
from subsetopt.core.clock import Clock
from subsetopt.core.progress import Progress
from subsetopt.data.design import prepare
from subsetopt.mio import backend, big_m, highs, presolve, scip
from subsetopt.mio.cuts import Cutter
from subsetopt.search import launcher

X, y = simulate(40, 9, 4, 0.7, 2)


@pytest.mark.parametrize(("solver", "name"), MIPS)
def test_start_is_accepted_and_the_solver_is_silent(solver, name, capfd, monkeypatch):
    monkeypatch.setattr(launcher, "search_tree", None)  # a MIP solver's result is its own
    proof = BestSubset(3, 0.01, solver=solver, backend=name, start=[1, 4, 7], presolve=False).fit(X, y).certificate_
    assert proof.start.accepted and proof.start.objective == pytest.approx(objective(X, y, [1, 4, 7], 0.01))
    _, best, bound = np.array(proof.history).T
    assert best[0] == pytest.approx(proof.start.objective) and best[-1] < best[0] and bound[-1] > bound[0]
    assert (np.diff(best) <= 0).all() and (np.diff(bound) >= 0).all() and proof.status == "optimal"
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize(("solver", "name"), MIPS)
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_units_of_y_do_not_matter(solver, name, unit):
    proof = BestSubset(3, solver=solver, backend=name, start="none").fit(X, unit * y).certificate_
    assert proof.status == "optimal" and proof.objective / unit**2 == pytest.approx(optimum(X, y, 3))


@pytest.mark.parametrize(("kind", "ridge"), [("correlated", 0), ("wide", 0.01), ("dependent", 0.1), ("scales", 0)])
def test_every_big_m_and_every_cut_holds_for_every_subset(kind, ridge):
    problem = prepare(*awkward(kind, 1), ridge=ridge)[1].compressed()
    fits = [problem.refit(subset) for subset in subsets(problem.features, 3)]
    ceiling = np.median([fit.value for fit in fits])
    reduction = presolve.reduce(problem, 3, np.arange(problem.features), ceiling, (), False, Clock())
    low, high = big_m.coefficient_bounds(reduction, None, Clock())
    cutter = Cutter(reduction, lambda subset: problem.refit(subset).value, lambda: min(fit.value for fit in fits))
    cuts = [cut for fit in fits[::7] for cut in cutter.at_support(fit.support)] + [
        cutter.at_point(np.full(problem.features, 0.3))
    ]
    assert np.isfinite([low, high]).all()
    for fit in fits:
        assert (
            fit.value > ceiling
            or ((low[fit.columns] <= fit.coefficients) & (fit.coefficients <= high[fit.columns])).all()
        )
        assert all(cut.constant - cut.slopes[list(fit.support)].sum() <= fit.value + 1e-12 for cut in cuts)
    assert all(((cut.slopes == 0) | (cut.slopes > 1e-14)).all() for cut in cuts)  # none that a solver would drop


def test_no_big_m_is_guessed():
    with pytest.raises(InputError, match="No big-M can be proved"):
        BestSubset(3, solver="big_m").fit(*simulate(12, 20, 3, 0.5, 2))


@pytest.mark.parametrize(
    ("options", "message"),
    [({"constraints": Bounds(range(20), -1e7, 1e7)}, "tighter bounds"), ({"ridge": 1e-13}, "a larger ridge")],
)
@pytest.mark.filterwarnings("ignore::subsetopt.GapWarning")
def test_a_big_m_that_is_too_large_is_not_called_unproved(options, message):
    with pytest.raises(InputError, match=f"too large for a solver.*{message}"):
        BestSubset(3, solver="big_m", raw=True, **options).fit(*simulate(12, 20, 3, 0.5, 2))


def test_a_difference_too_faint_for_the_solver_gives_no_proof():
    X, y = awkward("plain", 0)
    X[:, 4] = X[:, 1] + 1e-8 * y
    with pytest.warns(GapWarning, match="too collinear"):
        proof = BestSubset(2, solver="sos1").fit(X, y + 0.01 * X[:, 0]).certificate_
    assert proof.lower_bound <= optimum(X, y + 0.01 * X[:, 0], 2) * (1 + 1e-5)


@pytest.mark.parametrize("rows", [10, 30])
def test_a_faint_triple_in_a_singular_design_gives_no_false_proof(rows):
    random = np.random.default_rng(0)
    X, hidden = random.standard_normal((rows, 11)), random.standard_normal(rows)
    X[:, 2], X[:, 10] = X[:, 0] + X[:, 1] + 1e-8 * hidden, hidden - X[:, 3:9].sum(axis=1)
    y = hidden + 0.05 * random.standard_normal(rows)
    with pytest.warns(GapWarning, match="too collinear"):
        assert BestSubset(3, solver="sos1", time_limit=1).fit(X, y).certificate_.lower_bound <= optimum(X, y, 3)


@pytest.mark.parametrize("seed", [1, 3, 4, 6, 7])
def test_sos1_on_problems_that_scips_own_cuts_get_wrong(seed):
    X, y = awkward("correlated", seed + 100, p=10)
    proof = BestSubset(3, 0.001, solver="sos1", start="none", presolve=False).fit(X, y).certificate_
    assert proof.status == "optimal" and proof.objective == pytest.approx(optimum(X, y, 3, 0.001))


@pytest.mark.parametrize("fault", ["raises", "overclaims", "nothing"])
def test_a_failing_solver_leaves_the_start_and_a_true_bound(fault, monkeypatch):
    def solve(self, warm):
        if fault == "raises":
            raise RuntimeError("kError")
        return backend.Answer(np.inf, finished=True) if fault == "overclaims" else backend.Answer()

    monkeypatch.setattr(highs.Highs, "solve", solve)
    with pytest.warns(GapWarning, match="not used") if fault != "nothing" else np.errstate():
        proof = BestSubset(3, solver="big_m", backend="highs", start=[1, 4, 7], presolve=False).fit(X, y).certificate_
    assert proof.status == "open" and proof.objective <= objective(X, y, [1, 4, 7]) * (1 + 1e-12)
    assert max(event.bound for event in proof.history) <= optimum(X, y, 3)


def test_an_error_in_a_lazy_cut_is_no_proof(monkeypatch):
    monkeypatch.setattr(scip._LazyCuts, "_enforce", lambda self: 1 / 0)
    with pytest.warns(GapWarning, match="failed"):
        proof = BestSubset(3, solver="cutting_plane", start="none").fit(X, y).certificate_
    assert proof.status == "open" and proof.lower_bound <= optimum(X, y, 3)


@pytest.mark.parametrize(
    ("solver", "name"), [("native", "auto"), ("big_m", "highs"), ("sos1", "scip"), ("cutting_plane", "scip")]
)
def test_ctrl_c_keeps_the_incumbent(solver, name, monkeypatch):
    updates, before = itertools.count(), signal.signal(signal.SIGINT, signal.default_int_handler)
    interrupting = property(lambda _: next(updates) == 5 and signal.raise_signal(signal.SIGINT))
    monkeypatch.setattr(Progress, "is_due", interrupting)
    k, p = (20, 140) if solver in ("native", "cutting_plane") else (12, 40)  # the other two are slow at any size
    model = BestSubset(k, 0.001, solver=solver, backend=name, presolve=False, time_limit=None)
    try:
        with pytest.warns(GapWarning, match="Interrupted"):
            proof = model.fit(*simulate(p + 10, p, 30, 0.8, 0.3)).certificate_
    finally:
        signal.signal(signal.SIGINT, before)
    assert proof.status == "interrupted" and model.support_.sum() == k and proof.lower_bound < proof.objective


def test_another_pyomo_solver_by_name():
    proof = BestSubset(2, 0.5, solver="cutting_plane", backend="scip_direct", presolve=False).fit(X, y).certificate_
    assert proof.status == "optimal" and proof.objective == pytest.approx(optimum(X, y, 2, 0.5))


def test_any_estimator_is_a_start():
    from sklearn.linear_model import LassoCV

    for start in (Lasso(0.05), Lasso(0.05).fit(X, y), LassoCV(), "lasso", "relaxed_lasso", "forward", "first_order"):
        proof = BestSubset(3, start=start).fit(X, y).certificate_
        assert proof.objective == pytest.approx(optimum(X, y, 3)) and proof.start.seconds > 0
        assert min(abs(objective(X, y, subset) - proof.start.objective) for subset in subsets(9, 3, exact=True)) < 1e-12


@pytest.mark.parametrize(("shape", "ridge"), [((30, 12), 0.05), ((15, 40), 0.3), ((20, 10), 2.0), ((30, 150), 0.02)])
def test_boolean_relaxation_matches_cvxpy(shape, ridge):
    X, y = simulate(*shape, 3, 0.5, 3)
    b, z = cp.Variable(shape[1]), cp.Variable(shape[1])
    loss = cp.sum_squares(y - y.mean() - (X - X.mean(axis=0)) / X.std(axis=0) @ b) / (2 * len(y))
    relaxed = loss + ridge / 2 * sum(cp.quad_over_lin(b[j], z[j]) for j in range(shape[1]))
    value = cp.Problem(cp.Minimize(relaxed), [z <= 1, cp.sum(z) <= 3]).solve(solver="CLARABEL", use_quad_obj=False)
    model, rough = BooleanRelaxation(3, ridge=ridge).fit(X, y), BooleanRelaxation(3, ridge=ridge, tol=None).fit(X, y)
    assert model.certificate_.lower_bound == pytest.approx(value, rel=1e-5)
    assert 0 <= rough.certificate_.lower_bound <= value * (1 + 1e-6)
    assert model.certificate_.objective == pytest.approx(objective(X, y, np.flatnonzero(model.support_), ridge))


def test_lazy_cuts_end_correctly_when_no_lp_can_be_solved(monkeypatch):
    monkeypatch.setitem(scip.LAZY_SETTINGS, "lp/solvefreq", -1)
    proof = BestSubset(3, 0.01, solver="cutting_plane", start="none").fit(X, y).certificate_
    assert proof.status == "optimal" and proof.objective == pytest.approx(optimum(X, y, 3, 0.01))


@pytest.mark.parametrize(("first", "status"), [(300, "optimal"), (1980, "open")])
def test_cutting_planes_on_raw_polynomials_claim_only_what_is_true(first, status):
    t = np.arange(41.0) + first
    X, y = t[:, None] ** np.arange(1, 9), np.sin(t / 3) + 0.1 * np.random.default_rng(first).standard_normal(41)
    proof = BestSubset(6, solver="cutting_plane", start="none").fit(X, y).certificate_
    assert proof.lower_bound <= min(exact_objectives(X, y, 6).values()) and proof.status == status


def test_cutting_planes_check_their_refits_among_thousands_of_columns():
    t = np.arange(41.0) + 1980
    powers, y = t[:, None] ** np.arange(1, 11), np.sin(t / 3) + 0.1 * np.random.default_rng(1980).standard_normal(41)
    X = np.hstack([powers, np.random.default_rng(0).standard_normal((41, 3000))])
    model = BestSubset(6, include=range(5, 10), constraints=AtMost(0, range(10, 3010)), start="none", backend="scip")
    proof = model.fit(X, y).certificate_
    assert proof.solver == "cutting_plane/scip" and proof.status == "open"
    assert proof.lower_bound <= min(exact_objectives(powers[:, 4:], y, 6).values())


@pytest.mark.parametrize("name", ["scip_direct", "scip_persistent"])
def test_scip_through_pyomo_has_its_sos1_cuts_off(name):
    random = np.random.default_rng(67)
    X = random.normal(size=(30, 12)) + 1.5 * random.normal(size=(30, 1))
    y = X @ random.normal(size=12) + random.normal(size=30)
    proof = BestSubset(4, solver="sos1", backend=name).fit(X, y).certificate_
    assert proof.status == "optimal" and proof.objective == pytest.approx(optimum(X, y, 4))


@pytest.mark.filterwarnings("ignore::subsetopt.GapWarning")
@pytest.mark.parametrize("seed", [2, 3, 4])
def test_huge_cells_hide_no_model_from_the_hinge_loss(seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(60, 6)) + random.normal(size=(60, 1))
    signal = 2 * X[:, 0] - 2 * X[:, 1] + 0.7 * X[:, 2] + random.normal(size=60)
    signs, b, intercept = np.sign(signal), cp.Variable(2), cp.Variable()
    loss = cp.sum(cp.pos(1 - cp.multiply(signs, X[:, :2] @ b + intercept))) / 60
    cp.Problem(cp.Minimize(loss)).solve(solver="CLARABEL")
    X[signal.argmax(), 0] = X[signal.argmin(), 1] = 1e10
    attained = np.maximum(1 - signs * (X[:, :2] @ b.value + intercept.value), 0).mean()
    for solver, status in (("auto", "optimal"), ("sos1", "open")):
        proof = BestSubsetClassifier(2, loss="hinge", solver=solver, start="none").fit(X, signs).certificate_
        assert proof.lower_bound <= attained * (1 + 1e-9) < 0.5 and proof.status == status


@pytest.mark.filterwarnings("ignore::subsetopt.GapWarning")
def test_a_bound_too_small_for_the_solver_to_resolve_is_not_used():
    labels = X[:, 0] + X[:, 1] > 0
    model = BestSubsetClassifier(2, 1e-13, loss="hinge", solver="cutting_plane", start="none").fit(X[:, :4], labels)
    assert model.certificate_.objective < 1e-7 and not model.certificate_.sources.solver


def test_no_bound_is_taken_where_the_hinge_loss_needs_a_huge_coefficient():
    """Two rows of either class coincide, and two more are almost there. So the best slope is 100,000."""
    x = np.append(np.linspace(-1, 1, 20), [0.0, 0.0, -1e-5, 1e-5])
    labels = np.append(x[:20] > 0, [False, True, False, True])
    X = np.c_[np.random.default_rng(0).standard_normal((24, 2)), x]
    with pytest.warns(GapWarning) as caught:
        model = BestSubsetClassifier(1, loss="hinge", solver="sos1").fit(X, labels)
    assert model.certificate_.objective == pytest.approx(2 / 24) and not model.certificate_.proved
    assert any("huge coefficients" in str(warning.message) for warning in caught)


def test_nor_where_a_row_of_little_weight_has_an_outlier():
    X = np.random.default_rng(0).standard_normal((30, 3))
    labels, weights = X[:, 0] + X[:, 1] > 0.5 * X[:, 2], np.append(1e-20, np.ones(29))
    X[0, 1] = 1e9
    with pytest.warns(GapWarning, match="cells too far out"):
        BestSubsetClassifier(2, loss="hinge", solver="sos1").fit(X, labels, weights)
