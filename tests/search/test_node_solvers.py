"""A node solver from outside the package, written as docs/layout.md says."""

import pytest
from oracle import optimum, simulate

from subsetopt import BestSubset
from subsetopt.search import tasks
from subsetopt.search.node_solvers import compiled
from subsetopt.search.subtree import NodeSolver


class Enumeration(NodeSolver):
    """Branches on the first free feature until a node is one subset."""

    @staticmethod
    def takes(problem):
        return problem.nuisance is None

    def solve(self, tree, node):
        tree.pool.offer(node.included)
        return tree.branch(node, node.free[0]) if len(node.free) else []


def test_one_line_plugs_it_in(monkeypatch):
    monkeypatch.setattr(tasks, "NODE_SOLVERS", [Enumeration, *tasks.NODE_SOLVERS])
    X, y = simulate(30, 6, 3, 0.5, 2)
    proof = BestSubset(2, start="none").fit(X, y).certificate_
    assert proof.proved and proof.objective == pytest.approx(optimum(X, y, 2))
    assert proof.nodes == 2 * (15 + 6 + 1) - 1  # a binary tree with a leaf for each subset


def test_a_solver_that_needs_its_own_task_runs_only_at_the_start_of_one(monkeypatch):
    launch, at_start = compiled.CompiledSquares.solve, []

    def recording(self, tree, node):
        at_start.append(tree.at_start)
        return launch(self, tree, node)

    monkeypatch.setattr(compiled.CompiledSquares, "solve", recording)
    monkeypatch.setattr(compiled, "fits_dense", lambda space, free, strict: len(free) <= (5 if strict else 9))
    X, y = simulate(30, 10, 6, 0.7, 1)
    proof = BestSubset(4, start="none").fit(X, y).certificate_
    assert proof.proved and proof.objective == pytest.approx(optimum(X, y, 4))
    assert at_start and all(at_start)
