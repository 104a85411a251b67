"""The semidefinite bound, forced at every node, against enumeration; and the choice of when to use it."""

from functools import partial

import numpy as np
import oracle
import pytest
from oracle import awkward, optimum, simulate, tolerance
from priced_oracle import CRITERIA, KINDS, criterion, enumerated, stopped_after, tuned

import subsetopt as so
from subsetopt import constraints as c
from subsetopt.search import choice, subtree
from subsetopt.search.node_solvers import semidefinite
from subsetopt.search.semidefinite import node as kernel

pytestmark = pytest.mark.filterwarnings("ignore::subsetopt.GapWarning")
COLD = {"start": "none", "solver_heuristics": False}


@pytest.fixture
def verdicts(monkeypatch):
    """Force the bound, and list what it says of each node."""
    said = []
    bound = semidefinite.SemidefiniteSolver._bound

    def recording(*arguments):
        verdict, dual = bound(*arguments)
        said.append(verdict)
        return verdict, dual

    monkeypatch.setattr(choice, "ALWAYS", True)
    monkeypatch.setattr(semidefinite.SemidefiniteSolver, "_bound", recording)
    return said


@pytest.mark.parametrize("kind", oracle.KINDS)
def test_every_size_of_an_awkward_table(kind, verdicts, tmp_path):
    for seed, ridge in enumerate([0.0, 0.0, 0.05, 1e-12]):
        X, y = awkward(kind, seed, p=9)
        weights = 1 + np.arange(len(y)) % 4 if seed == 1 else None
        options = COLD | {"ridge": ridge, "include": [0] * (seed == 2)}
        for model in so.BestSubset(**options).path(X, y, sample_weight=weights):
            best = optimum(X, y, model.k, ridge, options["include"], weights=weights)
            proof = model.certificate_
            assert proof.lower_bound <= best + tolerance(y, best)
            assert not proof.proved or proof.objective <= best + tolerance(y, best)
        proof = so.BestSubset(4, proof=tmp_path / "p", **options).fit(X, y, weights).certificate_
        assert so.verify(tmp_path / "p", X, y, weights).optimal or not proof.proved


@pytest.mark.parametrize("kind", KINDS)
def test_every_criterion_with_factors_and_dependencies(kind, verdicts, tmp_path, monkeypatch):
    for seed, by in enumerate(("ebic", "gic") if kind == "wide" else CRITERIA):
        monkeypatch.setattr(subtree, "BUDGET", [1.0, 3e8][seed % 2])
        X, y, _, weights, _ = enumerated(kind, seed % 3)
        model = tuned(by, kind, seed % 3, proof=tmp_path / "p", **COLD)
        best = min(criterion(by, kind, seed % 3).values())
        assert model.proved_ and (-1 if by == "adjusted_r2" else 1) * model.best_score_ == pytest.approx(best, rel=1e-7)
        assert so.verify(tmp_path / "p", X, y, weights).optimal
    assert kind == "wide" or kernel.CLOSED in verdicts


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "wide"])
def test_lists_of_rivals_are_complete(kind, verdicts):
    scores = np.sort(list(criterion("aic", kind, 0).values()))
    X, y, options, weights, _ = enumerated(kind, 0)
    model = so.Tuned(so.BestSubset(**options | COLD), by="aic", within=4.0).fit(X, y, weights)
    assert model.rivals_certificate_.proved and len(model.rivals_) == np.count_nonzero(scores <= scores[0] + 4)


@pytest.mark.parametrize("kind", ["exact", "mixed"])
def test_constraints_on_the_selection(kind, verdicts, tmp_path):
    rules = [c.AtMost(1, [0, 1, 3]), c.Requires(2, [4, 5]), c.AtLeast(1, [6, 7])]
    X, y, _, weights, _ = enumerated(kind, 0)

    def is_allowed(subset):
        held = set(subset)
        return len(held & {0, 1, 3}) <= 1 and (2 not in held or held >= {4, 5}) and bool(held & {6, 7})

    best = min(score for subset, score in criterion("bic", kind, 0).items() if is_allowed(subset))
    model = tuned("bic", kind, 0, constraints=rules, proof=tmp_path / "p", **COLD)
    assert model.proved_ and model.best_score_ == pytest.approx(best) and verdicts
    assert so.verify(tmp_path / "p", X, y, weights).optimal


def both_ways(monkeypatch, call):
    found = []
    for always in (False, True):
        monkeypatch.setattr(choice, "ALWAYS", always)
        found.append(call())
    return found


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (so.BestSubset(5, constraints=[c.Sign(range(0, 14, 2), -1)], **COLD), {}),
        (so.BestSubset(5, constraints=[c.LinearCoefficients(dict.fromkeys(range(14), 1.0), 1.0, 1.0)], **COLD), {}),
        (so.BestSubset(5, n_best=6, **COLD), {}),
        (so.PenalizedSubset(0.05, 0.01, **COLD), {}),
        (so.BestSubset(5, **COLD), {"clusters": np.arange(60) % 9}),
    ],
)
def test_it_agrees_with_the_compiled_search(model, data, verdicts, monkeypatch):
    X, y = simulate(60, 14, 5, 0.7, 1)
    plain, forced = both_ways(monkeypatch, lambda: model.with_params().fit(X, y, **data))
    assert forced.certificate_.proved and forced.selected_ == plain.selected_ and kernel.CLOSED in verdicts
    assert [other.selected_ for other in forced.runners_up_] == [other.selected_ for other in plain.runners_up_]


@pytest.mark.parametrize("tasks", [1, 3, 9])
def test_a_stopped_search_proves_its_gap_and_resumes(tasks, verdicts, tmp_path, monkeypatch):
    monkeypatch.setattr(subtree, "BUDGET", 5e5)
    X, y = simulate(50, 24, 8, 0.8, 1)
    model = so.Tuned(so.BestSubset(proof=tmp_path / "p", checkpoint=tmp_path / "c", **COLD), by="aic")
    with monkeypatch.context() as stopping:
        stopped = stopped_after(tasks, stopping, lambda: model.fit(X, y)).criterion_certificate_
    assert not stopped.proved and so.verify(tmp_path / "p", X, y).bound == pytest.approx(stopped.bound)
    assert model.fit(X, y).proved_ and so.verify(tmp_path / "p", X, y).optimal
    assert model.best_score_ - 40 < stopped.bound <= model.best_score_


def factor_model():
    """Sixty columns that five factors explain, on which the compiled search takes a million nodes."""
    normal = np.random.default_rng(0).standard_normal
    X = normal((300, 5)) @ normal((5, 60)) + 0.4 * normal((300, 60))
    signal = X @ normal(60)
    return X, signal + 0.3 * signal.std() * normal(300)


def test_a_search_turns_to_the_bound_where_it_pays_on_any_number_of_threads(tmp_path):
    X, y = factor_model()
    one, two = (so.Tuned(so.BestSubset(n_jobs=jobs, proof=tmp_path / "p"), by="bic").fit(X, y) for jobs in (1, 2))
    assert one.proved_ and one.criterion_certificate_.nodes == two.criterion_certificate_.nodes < 200_000
    assert so.verify(tmp_path / "p", X, y).leaves < 1000


def test_a_longer_or_resumed_search_never_reports_a_lower_bound(tmp_path, monkeypatch):
    """A bound from outside the tree is kept in the checkpoint, and a later imprecise refit takes nothing back."""
    X, y = simulate(50, 24, 8, 0.8, 1)
    model = so.BestSubset(8, checkpoint=tmp_path / "c", **COLD)
    known = 0.999 * so.BestSubset(8).fit(X, y).certificate_.lower_bound

    def relaxing(space, frontier, *_):
        frontier.relaxed[:] = known / space.problem.unit

    with monkeypatch.context() as patch:
        patch.setattr(choice, "review", relaxing)
        first = stopped_after(1, patch, lambda: model.fit(X, y)).certificate_
    second = stopped_after(1, monkeypatch, lambda: model.fit(X, y)).certificate_
    assert not second.proved and second.lower_bound >= first.lower_bound * (1 - 1e-12) > 0.99 * known

    def doubting(space, frontier, *_):
        frontier.unresolved[:] = 0.0 if frontier.tasks > 3 else np.inf

    monkeypatch.setattr(choice, "review", doubting)
    bounds = [
        stopped_after(tasks, monkeypatch, partial(so.BestSubset(8).fit, X, y)).certificate_.lower_bound
        for tasks in (3, 6)
    ]
    assert 0 < bounds[0] <= bounds[1]


def test_a_poor_first_incumbent_does_not_spoil_the_later_nodes(verdicts):
    """While no node is near closing, tau would fall towards 0, and the children would start from there."""
    assert so.BestSubset(7, **COLD).fit(*simulate(60, 16, 8, 0.7, 0.3)).certificate_.nodes < 500


def test_and_not_where_the_leaf_scan_is_quicker(monkeypatch):
    monkeypatch.setattr(choice, "_restart", None)
    assert so.BestSubset(7).fit(*simulate(90, 80, 20, 0.6, 0.5)).certificate_.proved
