"""What side constraints say about a node before any task works on it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from subsetopt.constraints.propagation import narrowed
from subsetopt.constraints.refit import constrained_refit
from subsetopt.constraints.rows import Constraints
from subsetopt.numerics.arrays import Support, as_support
from subsetopt.search.space import Space
from subsetopt.search.task import Node, Task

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


def bounded_by_whole(space: Space, task: Task, node: Node) -> tuple[Node, list[Support]]:
    """No subset beats the constrained fit of all the node's features. Limits often leave that with few of them.

    Returns the node with that bound, and the subset of the features that the fit uses.
    """
    problem, goal, whole = space.problem, task.goal, as_support((*node.included, *node.free))
    limit = ROOT_WHOLE_LIMIT if task.number == 0 else WHOLE_LIMIT
    if len(problem.columns_of(whole)) > min(limit, problem.X.rows):
        return node, []
    fit = constrained_refit(problem, space.constraints, whole)
    if fit is None or not problem.covers_subsets(fit):
        return node, []
    size = len(node.included) if node.size is None else node.size
    bounds = np.maximum(node.bounds, goal.score(fit.floor, size, space.least_rank(size)))
    used = as_support({*node.included, *problem.owner[fit.columns[fit.coefficients != 0]].tolist()})
    return replace(node, bounds=tuple(bounds.tolist())), [used]
