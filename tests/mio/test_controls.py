"""Who proved what, what became of the start, and the parameters that reach a solver."""

import signal

import numpy as np
import pytest
from oracle import MIPS, objective, optimum, simulate, subsets
from pyomo.contrib.solver.solvers.scip.scip_direct import ScipDirect
from scipy.optimize import nnls

from subsetopt import BestSubset, GapWarning, InputError, load
from subsetopt.constraints import AtMost, Bounds, LinearCoefficients, Sign
from subsetopt.constraints.kinds import compile_constraints
from subsetopt.data.design import prepare
from subsetopt.mio import backend, big_m, highs, parameters, presolve, scip

X, y = simulate(40, 9, 4, 0.7, 2)
HARD = simulate(60, 24, 8, 0.8, 0.5)


def proof_of(*arguments, data=(X, y), **options):
    return BestSubset(*arguments, **options).fit(*data).certificate_


@pytest.mark.parametrize(("solver", "name"), MIPS)
def test_a_raw_proof_is_the_solvers_alone(solver, name, monkeypatch):
    monkeypatch.setattr(presolve, "relaxation_of", None)
    proof = proof_of(3, 0.01, solver=solver, backend=name, raw=True)
    sources = proof.sources
    assert proof.proved and proof.objective == pytest.approx(optimum(X, y, 3, 0.01))
    assert (sources.relaxation, sources.presolve, sources.fixed) == (None, None, 0) and sources.solves > 0
    assert (sources.root or 0) <= sources.solver == proof.lower_bound and sources.nodes == proof.nodes


def test_a_proof_by_presolve_is_not_credited_to_the_solver():
    proof = proof_of(3, 2.0, solver="big_m")
    assert proof.proved and (proof.sources.solver, proof.sources.solves, proof.start.accepted) == (None, 0, False)
    assert max(proof.sources.relaxation, proof.sources.presolve or 0) == proof.lower_bound
    assert "the solver did not run" in str(proof) and proof_of(3).sources is None


def test_sources_are_saved(tmp_path):
    model = BestSubset(3, 0.01, solver="big_m", presolve=False, solver_options={"lp/pricing": "s"}).fit(X, y)
    model.save(tmp_path / "model.json")
    loaded, sources = load(tmp_path / "model.json"), model.certificate_.sources
    assert loaded.certificate_.sources == sources and loaded.solver_options == model.solver_options
    assert sources.relaxation < sources.solver and sources.presolve is None


@pytest.mark.parametrize("name", ["highs", "scip"])
def test_a_solver_stops_once_the_relaxation_closes_the_gap(name):
    options = {"solver": "big_m", "backend": name, "presolve": False, "start": "none", "gap_tol": 1e-3}
    proof = proof_of(4, 20.0, data=HARD, **options)
    assert proof.proved and (proof.sources.solver or 0) <= proof.sources.relaxation == proof.lower_bound


def test_a_refuted_solver_is_not_run_again(monkeypatch):
    solve = highs.Highs.solve

    def overclaim(self, warm):
        answer = solve(self, warm)
        answer.bound = np.inf
        return answer

    monkeypatch.setattr(highs.Highs, "solve", overclaim)
    with pytest.warns(GapWarning, match="above a feasible model"):
        proof = proof_of(3, 0.01, solver="big_m", backend="highs", raw=True, start="none")
    assert (proof.sources.solves, proof.sources.solver, proof.lower_bound) == (1, None, 0)


def test_a_solver_that_is_distrusted_from_the_outset_is_not_run():
    with pytest.warns(GapWarning, match="too collinear"):
        proof = proof_of(5, solver="sos1", data=simulate(30, 200, 5, 0.5, 1))
    assert (proof.status, proof.sources.solves) == ("open", 0)


def test_it_is_unknown_whether_a_failing_or_silent_solver_took_the_start(monkeypatch):
    assert proof_of(3, 0.01, solver="big_m", backend="scip_direct", raw=True).start.accepted is None
    monkeypatch.setattr(scip.Scip, "solve", lambda self, warm: 1 / 0)
    with pytest.warns(GapWarning, match="failed"):
        proof = proof_of(3, 0.01, solver="big_m", raw=True)
    assert proof.start.accepted is None and proof.sources.solver is None


def test_a_start_that_breaks_a_constraint_is_not_passed_off_as_given(recwarn):
    options = {"solver": "cutting_plane", "constraints": AtMost(1, [1, 4]), "raw": True}
    kept = proof_of(3, start=[1, 5, 7], n_best=2, **options).start
    assert kept.name == "given" and kept.objective == pytest.approx(objective(X, y, [1, 5, 7])) and not recwarn
    with pytest.warns(UserWarning, match="start breaks a constraint"):
        assert proof_of(3, start=[1, 4, 7], **options).start.name == "given+repair"


@pytest.mark.parametrize(("solver", "name"), [*MIPS, ("big_m", "scip_direct")])
def test_the_node_limit_holds_over_all_solves(solver, name):
    with pytest.warns(GapWarning, match="node limit"):
        proof = proof_of(6, 0.001, data=HARD, solver=solver, backend=name, raw=True, node_limit=3, solver_seed=7)
    assert proof.status == "node_limit" and 3 <= proof.nodes <= 6  # HiGHS ends its dive first
    assert proof.lower_bound <= proof_of(6, 0.001, data=HARD).objective


@pytest.mark.parametrize(
    ("kind", "name", "option", "value"),
    [(highs.Highs, "highs", "mip_pscost_minreliable", 2), (scip.Scip, "scip", "separating/maxrounds", 2)],
)
def test_options_and_the_seed_reach_the_solver(kind, name, option, value, monkeypatch):
    solve, seen = kind.solve, set()

    def watched(self, warm):
        answer = solve(self, warm)
        get = self.model.getParam if name == "scip" else lambda key: self.highs.getOptionValue(key)[1]
        seen.add((get(option), get(parameters.DIALECTS[name].seed)))
        return answer

    monkeypatch.setattr(kind, "solve", watched)
    proof = proof_of(3, solver="big_m", backend=name, raw=True, solver_seed=11, solver_options={option: value})
    assert seen == {(value, 11)} and proof.proved


@pytest.mark.parametrize(
    ("solver", "name", "options"),
    [
        ("sos1", "scip", {"constraints/SOS1/sepafreq": 10}),
        ("sos1", "scip_direct", {"numerics/feastol": 1e-3}),
        ("cutting_plane", "highs", {"objective_bound": 1.0}),
    ],
)
def test_a_doubtful_option_gives_no_proof(solver, name, options):
    with pytest.warns(GapWarning, match="not known to hold"):
        proof = proof_of(3, 0.01, solver=solver, backend=name, raw=True, solver_options=options)
    assert (proof.status, proof.lower_bound, proof.sources.solver) == ("open", 0, None) and proof.sources.solves


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"solver_options": {"no/such": 1}}, "no option 'no/such'"),
        ({"solver_options": {"presolve": 3.5}, "backend": "highs"}, "no option 'presolve'"),
        ({"solver_options": {"limits/time": 1}}, "Use time_limit"),
        ({"solver_options": "fast"}, "must be a dict"),
        ({"node_limit": 0}, "node_limit"),
        ({"solver_seed": 2**40}, "at most"),
        ({"solver": "native", "raw": True}, "native search does not take raw"),
    ],
)
def test_what_cannot_reach_a_solver_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        proof_of(3, **{"solver": "big_m"} | options)


def test_a_backend_of_unknown_dialect_refuses_what_it_cannot_be_told(monkeypatch):
    monkeypatch.setattr(
        backend, "SolverFactory", type("Factory", (set,), {"__call__": lambda *_: ScipDirect()})({"other"})
    )
    for options in ({"solver_heuristics": False}, {"solver_seed": 1}, {"node_limit": 5}):
        with pytest.raises(InputError, match="cannot be passed to 'other'"):
            proof_of(3, solver="big_m", backend="other", **options)


def test_threads_heuristics_and_ctrl_c_reach_a_pyomo_solver(monkeypatch):
    seen, before = {}, signal.signal(signal.SIGINT, signal.default_int_handler)

    def solve(self, model, **config):
        seen.update(config, handler=signal.getsignal(signal.SIGINT))
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(ScipDirect, "solve", solve)
    try:
        with pytest.warns(GapWarning, match="Interrupted"):
            proof_of(3, solver="big_m", backend="scip_direct", raw=True, n_jobs=2, solver_heuristics=False)
    finally:
        signal.signal(signal.SIGINT, before)
    assert seen["threads"] == 2 and seen["solver_options"]["heuristics/rens/freq"] == -1
    assert seen["handler"] is signal.default_int_handler


def simplex(count):
    return [Sign(range(count), 1), LinearCoefficients(dict.fromkeys(range(count), 1.0), 1, 1)]


@pytest.mark.parametrize(
    ("rules", "low", "high"),
    [
        (simplex(3), [0, 0, 0], [1, 1, 1]),
        (
            [Sign([0], -1), Bounds([1], -1, 2), LinearCoefficients({0: 2, 1: -1}, low=-5)],
            [-3, -1, -np.inf],
            [0, 2, np.inf],
        ),
        ([Sign([0, 1], 1), LinearCoefficients({0: 1, 1: 1, 2: 1}, 1, 1)], [0, 0, -np.inf], [np.inf, np.inf, 1]),
    ],
)
def test_limits_follow_from_the_constraints(rules, low, high):
    design, problem = prepare(X[:, :3] * [1, 1e4, 1e-3], y)
    limits = big_m.implied_limits(problem, compile_constraints(rules, design, problem)) * design.units
    assert limits == pytest.approx(np.array([low, high]), rel=1e-6)


@pytest.mark.filterwarnings("error::subsetopt.GapWarning")
@pytest.mark.parametrize("name", ["highs", "scip"])
@pytest.mark.parametrize("seed", range(3))
def test_signs_with_a_sum_of_one_prove_m_on_wide_collinear_data(name, seed):
    random = np.random.default_rng(seed)
    X = random.standard_normal((8, 12)) + random.standard_normal((8, 1))
    X[:, 5] = X[:, 4] + 1e-7 * random.standard_normal(8)
    y = X.mean(axis=1) + 0.3 * random.standard_normal(8)

    def least(subset):
        columns = X[:, list(subset)]
        weights = nnls(np.vstack([columns, np.full(len(subset), 1e5)]), np.append(y, 1e5))[0]
        return np.sum((y - columns @ weights / weights.sum()) ** 2) / 16

    options = {"solver": "big_m", "backend": name, "constraints": simplex(12), "fit_intercept": False}
    proof, best = proof_of(3, data=(X, y), **options), min(least(subset) for subset in subsets(12, 3) if subset)
    assert proof.proved and proof.objective == pytest.approx(best) and proof.lower_bound <= best
