"""Doing one task. The result depends on nothing but the arguments, all of which can be pickled."""

from __future__ import annotations

from subsetopt.core.clock import Clock
from subsetopt.search.node_solvers.absorbed import AbsorbedFactorSolver
from subsetopt.search.node_solvers.blocks import BlockSolver
from subsetopt.search.node_solvers.compiled import CompiledSmooth, CompiledSquares
from subsetopt.search.node_solvers.intervals import IntervalSolver
from subsetopt.search.node_solvers.leave_one_out import LeaveOneOutSolver
from subsetopt.search.node_solvers.matrix_free import ByRefits, MatrixFreeSmooth, MatrixFreeSquares
from subsetopt.search.node_solvers.pieces import PieceSolver
from subsetopt.search.node_solvers.semidefinite import SemidefiniteSolver
from subsetopt.search.node_solvers.sizes import SizeSplit
from subsetopt.search.primal import with_heuristics
from subsetopt.search.space import Space
from subsetopt.search.subtree import NodeSolver, Subtree
from subsetopt.search.task import Result, Task

NODE_SOLVERS: list[type[NodeSolver]] = [  # the first that takes a node solves it
    PieceSolver,
    LeaveOneOutSolver,
    IntervalSolver,
    AbsorbedFactorSolver,
    SemidefiniteSolver,
    BlockSolver,
    CompiledSquares,
    CompiledSmooth,
    SizeSplit,
    MatrixFreeSquares,
    MatrixFreeSmooth,
    ByRefits,
]


def run_task(space: Space, heuristics: bool, clock: Clock, task: Task) -> Result:
    """Search the task's node for a while. With `heuristics`, also look for better subsets anywhere."""
    result = Subtree(space, task, clock, NODE_SOLVERS).run()
    return with_heuristics(space, task, result, clock) if heuristics and all(task.rankings) else result
