"""What side constraints say about a node before any task works on it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from subsetopt.constraints.propagation import narrowed
from subsetopt.constraints.refit import constrained_refit
from subsetopt.constraints.relaxed import aimed_at
from subsetopt.constraints.rows import Constraints
from subsetopt.core.clock import Clock
from subsetopt.core.problem import Problem, Refit
from subsetopt.heuristics.stepwise import resize
from subsetopt.numerics.arrays import Support, as_support
from subsetopt.search.space import Space
from subsetopt.search.task import Goal, Node, Task

WHOLE_LIMIT, ROOT_WHOLE_LIMIT = 120, 500  # columns, up to which all of a node's are fitted under the constraints


def narrowed_node(space: Space, constraints: Constraints, node: Node, k: int) -> Node | None:
    """The node with every feature fixed that the constraints decide. None if it holds no allowed subset."""
    free, picks = node.free, (k if node.size is None else node.size) - len(node.included)
    if (found := narrowed(constraints, node.included, free, picks)) is None:
        return None
    forced, rest = found
    if len(rest) == len(free):
        return node
    return replace(node, included=as_support((*node.included, *forced)), packed=space.pack(rest))


def whole_fit(space: Space, task: Task, node: Node) -> Refit | None:
    """Of all the node's features under the constraints on coefficients, if it is affordable and bounds its subsets."""
    problem, constraints, whole = space.problem, space.constraints, as_support((*node.included, *node.free))
    limit = ROOT_WHOLE_LIMIT if task.number == 0 else WHOLE_LIMIT
    if constraints is None or not len(constraints.coefficients):
        return None
    if len(problem.columns_of(whole)) > min(limit, problem.X.rows):
        return None
    fit = constrained_refit(problem, constraints, whole)
    return fit if fit is not None and problem.covers_subsets(fit) else None


def bounded_by(space: Space, goal: Goal, node: Node, whole: Refit) -> Node:
    size = len(node.included) if node.size is None else node.size
    bounds = np.maximum(node.bounds, goal.score(whole.floor, size, space.least_rank(size)))
    return replace(node, bounds=tuple(bounds.tolist()))


def used_by(space: Space, node: Node, whole: Refit) -> Support:
    """Limits often leave the fit of all features with few of them."""
    return as_support({*node.included, *space.problem.owner[whole.columns[whole.coefficients != 0]].tolist()})


def tighter_problem(space: Space, task: Task, node: Node, whole: Refit, clock: Clock) -> Problem | None:
    """The problem with the whole fit's multipliers, if the node's good subsets have higher values there."""
    if (aimed := aimed_at(space.problem, whole)) is None:
        return None
    allowed, best = np.isin(np.arange(aimed.features), whole.support), task.rankings[-1][0][1]
    size = max(len(best), len(node.included) + 1) if node.size is None else node.size
    values = []
    for problem in (space.problem, aimed):
        own = replace(problem, include=node.included, allowed=allowed)
        values.append(own.refit(resize(own, node.included, size, clock)).value)
    return aimed if values[1] > values[0] else None
