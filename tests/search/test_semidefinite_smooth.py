"""The semidefinite bound under every smooth loss, forced at every node, against enumeration by independent fitters."""

from itertools import count

import numpy as np
import pytest
from oracle import simulate, subsets
from smooth_oracle import KINDS, LOSSES, draw, enumerated, estimator, rough_scores, rough_table, scores, table

import subsetopt as so
from subsetopt import constraints as c
from subsetopt.core.clock import Clock
from subsetopt.core.newton.losses import Evaluation, _extremes
from subsetopt.search import choice, subtree
from subsetopt.search.node_solvers.semidefinite import SemidefiniteSolver
from subsetopt.search.semidefinite import node as kernel
from subsetopt.search.semidefinite.smooth import SmoothRelaxation
from subsetopt.search.semidefinite.state import EXCLUDED, FREE, INCLUDED

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
COLD = {"start": "none", "solver_heuristics": False}


@pytest.fixture
def solved(monkeypatch):
    """Force the bound, and list each node's relaxation, start, cutoffs, verdict and result."""
    calls = []
    solve = SmoothRelaxation.solve

    def recording(self, start, cutoffs, flags):
        calls.append((self, start, cutoffs.copy(), *solve(self, start, cutoffs, flags)))
        return calls[-1][3:]

    monkeypatch.setattr(choice, "ALWAYS", True)
    monkeypatch.setattr(SmoothRelaxation, "solve", recording)
    return calls


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("loss", LOSSES)
def test_every_size_and_criterion(loss, kind, solved, monkeypatch):
    (X, y, groups), fits = table(loss, kind, 0), enumerated(loss, kind, 0)
    for model in estimator(loss, groups=groups, **COLD).path(X, y):
        least = min(value for subset, (value, _) in fits.items() if len(subset) <= model.k)
        assert model.certificate_.proved and -2 * model.log_likelihood_ == pytest.approx(least, abs=2e-5)
    for by in ("aic", "bic"):
        tuned = so.Tuned(estimator(loss, groups=groups, **COLD), by=by).fit(X, y)
        assert tuned.proved_ and tuned.best_score_ == pytest.approx(min(scores(loss, kind, by).values()), abs=2e-5)
        monkeypatch.setattr(subtree, "BUDGET", 1.0)
    assert kernel.CLOSED in [verdict for *_, verdict, _ in solved]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("loss", LOSSES)
def test_rivals_and_constraints_on_a_rough_table(loss, seed, solved):
    (X, y, groups, counts, offset), known = rough_table(loss, seed), rough_scores(loss, seed)
    model = estimator(loss, groups=groups, weight_kind="counts", **COLD)
    rivals = so.Tuned(model, by="aic", within=5.0).fit(X, y, counts, offset=offset)
    wanted = [score for score in sorted(known.values()) if score <= min(known.values()) + 5]
    assert rivals.rivals_certificate_.proved and rivals.rivals_["score"].tolist() == pytest.approx(wanted, abs=1e-3)
    model.set_params(constraints=[c.AtMost(1, [0, 1]), c.Requires(2, [3]), c.AtLeast(1, [4, 5])])
    allowed = [
        score
        for subset, score in known.items()
        if not {0, 1} <= set(subset) and (2 not in subset or 3 in subset) and {4, 5} & set(subset)
    ]
    tuned = so.Tuned(model, by="aic").fit(X, y, counts, offset=offset)
    assert tuned.proved_ and tuned.best_score_ == pytest.approx(min(allowed), abs=1e-3) and solved


@pytest.mark.parametrize("ridge", [0.0, 0.01])
@pytest.mark.parametrize("loss", LOSSES)
def test_the_dual_value_of_every_node_is_below_all_its_subsets(loss, ridge, solved):
    X, signal = simulate(150, 9, 5, 0.7, 3)
    y = draw(loss, signal / 4, np.random.default_rng(1))
    model = estimator(loss, k=4, ridge=ridge, **COLD).fit(X, y)
    problem = solved[0][0].modeller.problem
    values = {subset: problem.refit(subset).value for subset in subsets(9, 9)}
    slacks = []
    for relaxation, start, _, verdict, dual in solved:
        if verdict not in (kernel.CLOSED, kernel.FAILED):
            held, left_out = (set(np.flatnonzero(start.states == state)) for state in (INCLUDED, EXCLUDED))
            inside = [subset for subset in values if held <= set(subset) and not left_out & set(subset)]
            least = min(dual.tau * values[subset] / relaxation.gram.scale + len(subset) for subset in inside)
            slacks.append(least - dual.value)
    assert model.certificate_.proved and 0 <= min(slacks) < 0.5


@pytest.mark.parametrize("budget", [4e6, 8e6, 2e7])
def test_another_solver_may_take_over_a_node_and_hand_back_its_children(budget, monkeypatch):
    """They carry their parent's hint, whose states are not theirs."""
    solve, calls, seen = SmoothRelaxation.solve, count(), []
    children = SemidefiniteSolver._children

    def failing(self, start, *rest):
        assert seen[-1].free.tolist() == np.flatnonzero(start.states == FREE).tolist()
        return (kernel.FAILED, start) if next(calls) % 7 == 2 else solve(self, start, *rest)

    def visiting(self, tree, node, relaxation):
        seen.append(node)
        return children(self, tree, node, relaxation)

    X, signal = simulate(40, 10, 6, 0.8, 3)
    y = draw("poisson", signal / 4, np.random.default_rng(0))
    plain = estimator("poisson", k=5, ridge=0.01).fit(X, y)
    monkeypatch.setattr(choice, "ALWAYS", True)
    monkeypatch.setattr(subtree, "BUDGET", budget)
    monkeypatch.setattr(SmoothRelaxation, "solve", failing)
    monkeypatch.setattr(SemidefiniteSolver, "_children", visiting)
    model = estimator("poisson", k=5, ridge=0.01, **COLD).fit(X, y)
    assert model.certificate_.proved and model.selected_ == plain.selected_ and next(calls) > 3


@pytest.mark.parametrize("loss", LOSSES)
def test_no_change_within_a_range_passes_its_extremes(loss):
    X, y, _ = table(loss, "plain", 0)
    model, random = estimator(loss, k=1), np.random.default_rng(0)
    problem = model.prepare(model.rows_of(X, y)).problem
    cells = len(problem.offset)
    at = Evaluation(problem.loss, problem.response, random.standard_normal(cells))
    low, high = -0.4 * random.random(cells), 0.4 * random.random(cells)
    lowest, stretches = np.empty((2, cells))
    _extremes(problem.loss, problem.response, at.work, low, high, lowest, stretches)
    reached = 0.0
    for _ in range(200):
        change = np.where(random.random(cells) < random.random(), low, high)
        curved = at.curve(change[None])[0]
        spent, u = at.divergence(change)
        assert u >= lowest.min() - 1e-12 and spent <= (stretches * change) @ curved / 2 + 1e-12
        reached = min(reached, u)
    assert reached < 0.6 * lowest.min()


def test_a_search_turns_to_the_bound_where_it_pays_on_any_number_of_threads():
    X, signal = simulate(600, 42, 20, 0.8, 3)
    y = draw("logistic", signal / 12, np.random.default_rng(0))
    one, two = (so.Tuned(so.BestSubsetClassifier(n_jobs=jobs), by="aic").fit(X, y) for jobs in (1, 2))
    assert one.proved_ and one.criterion_certificate_.nodes == two.criterion_certificate_.nodes < 20_000


def test_a_long_newton_step_does_not_strand_a_rare_level():
    """Two rows of either class share a level, where events are rare. The first steps overshoot each way."""
    random = np.random.default_rng(0)
    x = random.standard_normal(20_000)
    y = random.random(20_000) < 1 / (1 + np.exp(3 - x))
    x[:2], y[:2] = 0.0, [False, True]
    X = np.c_[x, x + (np.arange(20_000) < 2)]
    model = so.BestSubsetClassifier(2)
    problem = model.prepare(model.rows_of(X, y)).problem
    assert problem._quick_refit((0, 1), np.arange(2), Clock()) is not None
