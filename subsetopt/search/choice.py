"""Choosing between the compiled search and the semidefinite bound, by counted work.

Either may be a thousand times quicker than the other, and each needs its own branching from the root on. So a goal
starts on the compiled search. Whenever its work has grown some times over, the sizes of both trees are estimated by
sampling, and it starts again on the other one if that promises to end sooner.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from subsetopt.core.absorbed_factor import cases_of
from subsetopt.core.clock import Clock
from subsetopt.core.problem import Model
from subsetopt.core.size_penalty import SizePenalty
from subsetopt.search.frontier import Frontier
from subsetopt.search.node_solvers.compiled import root_launcher
from subsetopt.search.node_solvers.semidefinite import SemidefiniteSolver
from subsetopt.search.sampling import semidefinite_work
from subsetopt.search.semidefinite.gram import MOST_COLUMNS
from subsetopt.search.space import Space
from subsetopt.search.subtree import Subtree
from subsetopt.search.task import TASK_WORK, Task
from subsetopt.search.tasks import NODE_SOLVERS

ALWAYS = False  # use the semidefinite bound at every node; for tests, since small problems never call for it
FIRST_REVIEW = 2.5 * TASK_WORK
REVIEW_GROWTH = 3.0  # of the work, until the next review
SAMPLING_SHARE = 0.05  # of the work so far, for each estimate
ADVANTAGE = 3.0  # that the other tree must have, since a small sample tends to miss its largest subtrees
HORIZON = 100.0  # times the work so far: a tree that would take more is not worth a new start yet
RETURN_HORIZON = 10.0  # the same for going back to the compiled search
DISTANT_ADVANTAGE = 1000.0  # that makes the semidefinite tree worth it even beyond the horizon
OPEN_NODE_WORTH = 2.0  # in tasks
LONG = 30 * TASK_WORK  # about a second


def _main_task(space: Space, frontier: Frontier) -> tuple[Space, Task] | None:
    """Return the root's task on the problem that takes most of the search, if the semidefinite bound applies."""
    problem = space.problem
    goal = replace(frontier.current_goal, first_share=1.0)
    if not all(frontier.rankings):
        return None
    best = frontier.rankings[-1][0][1]
    if problem.model is Model.ABSORBED_FACTOR:
        cases = cases_of(problem)
        holds_factor = cases.feature in best
        space = space.of_case(holds_factor, cases.within if holds_factor else cases.without)
        if holds_factor and goal.size_penalty is not None:
            goal = replace(goal, size_penalty=goal.size_penalty.beyond_rank(cases.rank))
    elif problem.model is Model.PROFILED:
        surrogate, scale = problem.surrogate(problem.refit(best))
        space = Space(surrogate, space.keep_redundant, space.constraints, keep_duplicates=True)
        goal = replace(goal, size_penalty=(goal.size_penalty or SizePenalty.free(problem)).of_scaled(scale))
    if not SemidefiniteSolver.takes(space.problem) or not 0 < space.problem.widths[space.free].sum() <= MOST_COLUMNS:
        return None
    return space, Task(space.root(goal), goal, tuple(frontier.rankings))


def _semidefinite_bounds(space: Space, frontier: Frontier, work: float, clock: Clock) -> None:
    """Raise the reported bounds by about this much search with the semidefinite bound, on a tree of its own."""
    goal = replace(frontier.goal, semidefinite=True, first_share=0.1)
    tree = Frontier.within(space.problem, Task(space.root(goal), goal, tuple(frontier.rankings)))
    tree.restart([space.root(goal)], 0, 0)
    while tree.work < work and not clock.expired and (task := tree.take()):
        tree.settle(task, Subtree(space, replace(task, growth=0.1), clock, NODE_SOLVERS).run())
    frontier.relaxed = np.maximum(frontier.relaxed, np.minimum(tree.proved, frontier.unresolved))


def _restart(space: Space, frontier: Frontier) -> None:
    """Start again from the root with the other node solver. A proof has only the new tree, and so only its bound."""
    root = space.root(frontier.goal)
    if frontier.proof_log is None:
        root = replace(root, bounds=tuple(frontier.bounds.tolist()))
    else:
        frontier.proof_log.resume(0, math.inf)
    frontier.goal = replace(frontier.goal, semidefinite=not frontier.goal.semidefinite)
    frontier.restart([root], frontier.nodes, 0)


def _open_nodes(frontier: Frontier) -> int:
    return sum(map(frontier.is_alive, frontier.open_nodes()))


def _work_left(frontier: Frontier, estimate: float) -> float:
    """Return the work that the present tree has left. Its open nodes correct an estimate that is too low."""
    open_nodes = _open_nodes(frontier)
    return max(estimate - frontier.work, min(open_nodes, frontier.tasks * 8) * frontier.work / frontier.tasks / 4)


def _other_is_quicker(space: Space, task: Task, frontier: Frontier, clock: Clock, advantage: float) -> bool:
    """Estimate `frontier.work_left`, and say whether the other node solver's whole tree would take less."""
    spent = frontier.work
    budget = SAMPLING_SHARE * spent
    random = np.random.default_rng(frontier.tasks)
    if space.problem.model is Model.SQUARES:
        compiled = root_launcher(space, task.goal).estimated_work(task, budget, random, clock)
    elif frontier.goal.semidefinite:
        compiled = ADVANTAGE * frontier.other_work
    else:  # under a smooth loss, random probes are far too low
        compiled = spent + OPEN_NODE_WORTH * _open_nodes(frontier) * spent / frontier.tasks
    semidefinite_task = replace(task, goal=replace(task.goal, semidefinite=True))

    def sampled(enough: float, most: float) -> float | None:
        return semidefinite_work(Subtree(space, semidefinite_task, clock, NODE_SOLVERS), enough, budget, most, random)

    if frontier.goal.semidefinite:
        compiled = max(compiled, frontier.other_work)
        if ADVANTAGE * compiled > RETURN_HORIZON * spent:
            return False
        frontier.work_left = _work_left(frontier, sampled(math.inf, spent / 5) or 0.0)
        return ADVANTAGE * compiled < frontier.work_left
    frontier.work_left = _work_left(frontier, compiled)
    enough = max(min(frontier.work_left / advantage, HORIZON * spent), frontier.work_left / DISTANT_ADVANTAGE)
    most = min(enough / 3, spent / 8 + min(2 * TASK_WORK + enough / 16, 8 * TASK_WORK))
    if enough < spent < 3 * LONG:  # it seems to end soon, so only a tiny tree would be worth a new start
        enough = most = spent / 8
    if enough < max(TASK_WORK, frontier.other_work):
        return False
    estimate = sampled(enough, most)
    return estimate is not None and estimate < enough


def review(space: Space, frontier: Frontier, clock: Clock, has_precedent: bool) -> bool:
    """If it is due, choose the frontier's node solver again. Returns whether that changed.

    If another band of the same path has turned to the semidefinite bound, that is a precedent.
    """
    spent = frontier.work
    if ALWAYS or spent < max(FIRST_REVIEW, REVIEW_GROWTH * frontier.reviewed) or not frontier.goes_on:
        return False
    frontier.reviewed = spent
    if (found := _main_task(space, frontier)) is None:
        return False
    if _other_is_quicker(*found, frontier, clock, 1.0 if has_precedent else ADVANTAGE):
        frontier.other_work = spent + frontier.work_left
        _restart(space, frontier)
        return True
    is_long = spent > LONG / 4 and frontier.work_left > 10 * spent
    if is_long and not frontier.goal.semidefinite and found[0] is space and frontier.may_relax:
        _semidefinite_bounds(space, frontier, SAMPLING_SHARE * spent, clock)
    return False
