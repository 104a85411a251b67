"""Looking for better subsets anywhere, beside a task's search of its own node."""

from __future__ import annotations

import math

import numpy as np

from subsetopt.constraints.rows import Constraints
from subsetopt.core.clock import Clock
from subsetopt.core.problem import Problem
from subsetopt.heuristics.constrained import ConstrainedSteps
from subsetopt.heuristics.priced import shaken
from subsetopt.heuristics.starts import lasso_starts
from subsetopt.numerics.arrays import Support
from subsetopt.search.launcher import BUDGET
from subsetopt.search.space import Space
from subsetopt.search.task import Task

LASSO_TASK = 60  # the lasso starts are tried once a goal has taken this many tasks: about a second


def out_of_reach(problem: Problem, k: int, scans: float = 1e11) -> bool:
    """With no ridge and p >= n, only the leaf scan prunes. Would it take more than some minutes?"""
    count, picks = int(problem.candidates.sum()), k - len(problem.include)
    rows = len(problem.root_weights)
    return problem.ridge == 0 and count >= rows and 0 < picks < rows - 1 and math.comb(count, picks - 1) > scans


def _guesses_within(space: Space, constraints: Constraints, task: Task, clock: Clock) -> list[Support]:
    problem, goal, found = space.problem, task.goal, []
    turn = math.isqrt(task.number)
    if turn**2 == task.number or out_of_reach(problem, goal.k):
        position = turn % len(goal.sizes)
        steps = ConstrainedSteps(problem, constraints, goal.sizes[position], clock, goal.pricing)
        found.append(steps.shaken(task.rankings[position][0][1], task.number))
    return found


def _free_guesses(space: Space, task: Task, clock: Clock) -> list[Support]:
    problem, goal, number, found = space.problem, task.goal, task.number, []
    is_turn = math.isqrt(number) ** 2 == number
    if goal.pricing is not None:
        return [shaken(problem, goal.pricing, task.rankings[0][0][1], goal.k, number, clock)] if is_turn else []
    for k, ranking in zip(goal.sizes, task.rankings, strict=True):
        if number == LASSO_TASK:
            found += [space.local.improve(start, k, clock) for start in lasso_starts(problem, k, clock).values()]
        hopeless = out_of_reach(problem, k)
        if hopeless or is_turn:
            work = BUDGET * (1.0 if hopeless else min(1.0, number / 200)) / np.sqrt(len(goal.sizes))
            found.append(space.local.explore(ranking[0][1], k, number, work, clock))
    return found


def guesses(space: Space, task: Task, clock: Clock) -> list[Support]:
    """Heuristics get a share of the tasks that shrinks as the search goes on, unless they are the only hope."""
    if space.constraints is None:
        return _free_guesses(space, task, clock)
    return _guesses_within(space, space.constraints, task, clock)
