"""Doing one task. The result depends on nothing but the arguments, all of which can be pickled."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from subsetopt.checker.format import Step
from subsetopt.constraints.rows import Constraints
from subsetopt.core.clock import Clock
from subsetopt.core.problem import Problem
from subsetopt.losses.base import PIECEWISE_LINEAR, QUADRATIC, SMOOTH
from subsetopt.numerics.arrays import as_support, indices
from subsetopt.search.dive import Dive, fits_dense
from subsetopt.search.gathering import pool_for
from subsetopt.search.guesses import guesses
from subsetopt.search.journal import Steps
from subsetopt.search.launcher import Launcher
from subsetopt.search.refitting import RefitDive
from subsetopt.search.ruled import bounded_by, narrowed_node, tighter_problem, used_by, whole_fit
from subsetopt.search.smooth.dive import SmoothDive, is_compiled
from subsetopt.search.smooth.launcher import SmoothLauncher
from subsetopt.search.space import Space
from subsetopt.search.task import Node, Result, Task

DIVES = {QUADRATIC: Dive, SMOOTH: SmoothDive, PIECEWISE_LINEAR: RefitDive}


def _smooth_launcher(space: Space, node: Node) -> SmoothLauncher | None:
    """One that holds every feature serves all nodes."""
    problem = space.problem
    if is_compiled(problem, problem.include, space.free):
        return space.at_root(lambda weak: SmoothLauncher(weak, np.union1d(indices(problem.include), space.free)))
    if is_compiled(problem, node.included, node.free):
        return SmoothLauncher(space, np.union1d(indices(node.included), node.free))
    return None


def launcher_for(space: Space, node: Node, priced: bool = False) -> Launcher | SmoothLauncher | None:
    """The compiled search of a node, if it can take it."""
    sides, is_root = space.problem.sides, space.is_root(node)
    if sides and sides.feature in node.included:
        return Launcher(space.of_side(sides.within, sides.rank), node)
    if sides:
        return None if sides.feature in node.free else Launcher(space.of_side(sides.without, 0), node)
    if space.problem.loss.smooth:
        return _smooth_launcher(space, node)
    if space.problem.loss.piecewise_linear or not fits_dense(space, node.free, first=is_root):
        return None
    return space.at_root(lambda weak: Launcher(weak, node, priced)) if is_root else Launcher(space, node, priced)


def _split_on(space: Space, node: Node, feature: int) -> Result:
    rest, larger = space.pack(node.free[node.free != feature]), as_support((*node.included, feature))
    return Result([larger], [replace(node, included=held, packed=rest) for held in (node.included, larger)])


def _split_by_size(space: Space, task: Task) -> Result:
    goal, node = task.goal, task.node
    sizes = range(len(node.included) + 1, min(goal.k, len(node.included) + len(node.free)) + 1)
    bounds = [max(goal.score(0.0, size, space.least_rank(size)), node.bounds[0]) for size in sizes]
    children = [replace(node, bounds=(bound,), size=size) for size, bound in zip(sizes, bounds, strict=True)]
    steps = Steps()
    for size in reversed(sizes):  # of equal bounds, the last is taken first
        steps.add(Step.SPLIT, size - 1, Step.DEFER_OLDEST)
    return Result(children=children[::-1], steps=steps.add(Step.CLOSE))


def _search(space: Space, task: Task, clock: Clock, aimed: Problem | None = None) -> Result:
    node, problem = task.node, space.problem
    if len(node.included) >= (task.goal.k if node.size is None else node.size):
        return Result([node.included], steps=Steps().add(Step.CLOSE))
    if problem.sides and problem.sides.feature in node.free:  # below this its columns take no part
        return _split_on(space, node, problem.sides.feature)
    priced = task.goal.pricing is not None
    launcher = launcher_for(space, node, priced) if aimed is None else Launcher(space, node, priced, aimed)
    one_tree = launcher is not None and (launcher.bounds_every_size or not (space.is_root(node) or task.number == 0))
    if task.goal.pricing is not None and node.size is None and not one_tree:
        return _split_by_size(space, task)
    if launcher is not None:
        return launcher.run(task, clock)
    return DIVES[problem.loss.family](space, task, clock).run()


def _search_within(space: Space, constraints: Constraints, task: Task, clock: Clock) -> Result:
    """A larger subset may be forbidden where a smaller one is not, so the included features alone are found too."""
    node = narrowed_node(space, constraints, task.node, task.goal.k)
    steps = Steps().add(Step.RULES)
    if node is None:
        return Result(steps=steps.add(Step.CLOSE))
    found, whole = [node.included], whole_fit(space, task, node)
    if whole is not None:
        node = bounded_by(space, task.goal, node, whole)
        found.append(used_by(space, node, whole))
    pool = pool_for(space.problem, task)
    for support in found:
        pool.offer(support)
    if not pool.is_alive(node) or not len(node.free):
        return Result(found, steps=steps.add(Step.CLOSE))
    task = replace(task, node=node, rankings=tuple(pool.rankings))
    aimed = tighter_problem(space, task, node, whole, clock) if whole is not None and all(task.rankings) else None
    result = _search(space, task, clock, aimed)
    return replace(result, found=found + result.found, steps=steps.then(result.steps))


def expand(space: Space, heuristics: bool, clock: Clock, task: Task) -> Result:
    """Search the task's node for a while. With `heuristics`, also look for better subsets anywhere."""
    rules = space.constraints
    result = _search(space, task, clock) if rules is None else _search_within(space, rules, task, clock)
    if not (heuristics and task.number >= 2 and all(task.rankings)):
        return result
    return replace(result, found=result.found + guesses(space, task, clock))
