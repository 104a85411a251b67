"""The drop bound and the leaf scan by themselves, on the state that the launcher sets up."""

import pickle

import numpy as np
import pytest
from numba import njit
from oracle import objective, rank_of, simulate, subsets, tangled_table

from subsetopt.core.clock import Clock
from subsetopt.data.design import prepare
from subsetopt.search import launcher
from subsetopt.search.bounds.scan import FINISHED, IMPROVED, scan
from subsetopt.search.kernels import state
from subsetopt.search.kernels.moves import drop_costs, exclude
from subsetopt.search.space import Space
from subsetopt.search.task import Goal, Task
from subsetopt.search.tasks import run_task


def at_root(monkeypatch, problem, k, rankings=((),)):
    """The kernel's arguments before it has done anything."""
    space, goal, arguments = Space(problem), Goal((k,), 1.0), []
    monkeypatch.setattr(launcher, "search_tree", lambda *given: arguments.extend(given))
    launcher.Launcher(space, space.root(goal)).run(Task(space.root(goal), goal, rankings), Clock())
    return arguments


@njit
def drop(tree, feature):
    exclude(tree, np.intp(0), feature)
    drop_costs(tree, np.intp(0))


@pytest.mark.parametrize("seed", [0, 2, 4])
@pytest.mark.parametrize("kind", ["plain", "nested", "exact", "mixed", "shares"])
def test_drop_costs_are_bounds_and_come_back_when_a_dependency_ends(kind, seed, monkeypatch):
    X, groups, y = tangled_table(kind, seed)
    problem = prepare(X, y, groups=groups)[1]
    tree, left = at_root(monkeypatch, problem, 4)[0], list(np.random.default_rng(seed).permutation(len(groups)))

    def fit(features):
        columns = [j for feature in features for j in groups[feature]]
        return objective(X, y, columns) / problem.unit, rank_of(X, columns), len(columns)

    while len(left) > 2:
        drop(tree, groups[left.pop()][0])
        (value, rank, count), full = fit(left), tree.nodes[0]["full"]
        is_tight = kind != "shares"  # there the full model keeps what rounding left of the sum
        error = 1e-12 if is_tight else 1e-9  # of the oracle
        assert full <= value * (1 + error) and (full > value - 1e-8 or not is_tight)
        for feature in left:
            cost, rank_loss = tree.vectors[[state.COST, state.RANK_LOSS], groups[feature][0]]
            without, lower_rank, _ = fit([other for other in left if other != feature])
            assert full + cost <= without * (1 + error) and rank_loss <= max(rank - lower_rank, 1)
            assert full + cost > without - 1e-8 or rank < count or not is_tight


@njit
def scan_root(tree, judge, leaves, picks, room):
    return scan(tree, judge, leaves, np.intp(0), picks, room)


@pytest.mark.parametrize("picks", [2, 3])
@pytest.mark.parametrize(("n", "p", "rho"), [(40, 14, 0.0), (40, 14, 0.9), (9, 21, 0.3)])
def test_the_scan_finishes_exactly_when_no_subset_beats_the_cutoff(n, p, rho, picks, monkeypatch):
    X, y = simulate(n, p, 4, rho, 1)
    problem = prepare(X, y)[1]
    best = min(objective(X, y, subset) for subset in subsets(p, picks, exact=True)) / problem.unit
    for factor, verdict in ((1 - 1e-7, FINISHED), (1 + 1e-7, IMPROVED)):
        tree, judge, leaves, *_ = at_root(monkeypatch, problem, picks, (((best * factor, ()),),))
        assert scan_root(tree, judge, leaves, picks, tree.nodes[0]["rss"] - best * factor) == verdict
    assert judge.entries[0]["score"] == pytest.approx(best)


def test_a_task_gives_the_same_result_after_pickling(monkeypatch):
    monkeypatch.setattr(launcher, "BUDGET", 1e4)
    space, goal = Space(prepare(*simulate(40, 26, 8, 0.8, 0.5))[1]), Goal((7, 8), 1 - 1e-10)
    arguments = (space, False, Clock(), Task(space.root(goal), goal, ((), ())))
    here, there = run_task(*arguments), run_task(*pickle.loads(pickle.dumps(arguments)))
    assert here.found == there.found and here.nodes == there.nodes and len(here.children) > 0
    assert [(n.included, n.packed, n.bounds) for n in here.children] == [
        (n.included, n.packed, n.bounds) for n in there.children
    ]
