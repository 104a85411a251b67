"""Primal heuristics: the warm starts of a search, and the local searches that run beside its tasks."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from subsetopt.core.certificate import Start
from subsetopt.core.clock import Clock
from subsetopt.core.problem import Problem
from subsetopt.heuristics.iterated import iterate
from subsetopt.heuristics.local_search import LocalSearch, Scored
from subsetopt.heuristics.scorers import GRAM_LIMIT, needs_surrogate
from subsetopt.heuristics.starts import Guess, first_start, lasso_starts, repaired
from subsetopt.heuristics.stepwise import all_features, is_tall
from subsetopt.numerics.arrays import Support
from subsetopt.numerics.jit.waiting import working_time
from subsetopt.search.frontier import Frontier
from subsetopt.search.space import Space
from subsetopt.search.task import TASK_WORK, Goal, Result, Task

KNOWN = "known"  # as a start: the subsets that the caller gives, and no others
LASSO_TASK = 60  # the lasso starts are tried once a goal has taken this many tasks: about a second
USUAL_SHARE = 0.08
ONLY_HOPE_SHARE = 4.0
POLISHING_GRACE = 0.5  # seconds past the limit
MOST_POLISHING = 2.0  # seconds of those left, where a search was cut short by design
BACKWARD_LIMIT = 60  # columns, up to which steps that need refits start from the full model too
SURVEY_SCANS = 3e6  # see `out_of_reach`; a size that needs more is slow to prove


def out_of_reach(problem: Problem, k: int, scans: float = 1e11) -> bool:
    """Would a proof take more than some minutes? That is so for large k with no ridge and p >= n.

    Only the leaf scan prunes there.
    """
    count = int(problem.candidates.sum())
    picks = k - len(problem.include)
    rows = problem.row_count
    return problem.ridge == 0 and count >= rows and 0 < picks < rows - 1 and math.comb(count, picks - 1) > scans


class WarmStarts:
    """Gives each size of each goal its start, which grows out of the one before."""

    def __init__(self, space: Space, method: str | Guess, known: Sequence[Support], clock: Clock) -> None:
        self.space = space
        self.problem = space.problem
        self.method = method
        self.known = known
        self.clock = clock
        self.unconstrained = space.problem.include  # the latest start, as if there were no constraints
        self.allowed = known[0] if known else space.problem.include  # and within them

    def _starts_backward(self) -> bool:
        problem = self.problem
        is_quick = problem.loss.quadratic and not needs_surrogate(problem)
        return is_tall(problem) and problem.X.count <= (GRAM_LIMIT if is_quick else BACKWARD_LIMIT)

    def _unconstrained_start(self, local: LocalSearch, k: int) -> tuple[Support, Start | None]:
        if local.size_penalty is None or self.method == "none" or isinstance(self.method, Guess):
            return first_start(local, k, self.method, self.unconstrained)
        began = working_time()
        best = local.descend(self.unconstrained, k)
        if self._starts_backward() and not self.clock.overdue:
            best = min(best, local.descend(all_features(self.problem), k))
        return best.support, Start("stepwise+swaps", np.nan, working_time() - began)

    def _within_constraints(self, goal: Goal, k: int, start: Start, is_path: bool) -> Start:
        """Make an allowed subset from the start that ignores the constraints, and say which it is."""
        began = working_time() - start.seconds
        local = LocalSearch(self.problem, self.clock, goal.size_penalty, self.space.constraints)
        plain = local.scored(self.unconstrained)
        best = min(local.scored(self.allowed), plain)
        fit = self.problem.refit_until(plain.support, self.clock)
        binds = plain.score > goal.score(fit.value, len(fit.support), fit.rank) * (1 + 1e-9)
        name = start.name
        if binds and self.method == "auto":
            name = "greedy within the constraints"
            best = min(best, local.grow(self.allowed if is_path else self.problem.include, k))
            best = best if is_path else min(best, local.descend(best.support, k))
        elif plain.score == np.inf:
            name = repaired(name, self.method, k)
            best = min(best, local.grow(self.problem.include, k))
        self.allowed = best.support if best.score < np.inf else self.allowed
        named: Scored = plain if name == start.name else best
        return Start(name, named.score, working_time() - began)

    def offer(self, frontier: Frontier, is_path: bool) -> list[Start | None]:
        """Offer the known subsets and the starts. Returns the record of each size's start."""
        goal = frontier.goal
        local = LocalSearch(self.problem, self.clock, goal.size_penalty)
        starts: list[Start | None] = []
        supports = list(self.known)
        for k in goal.sizes:
            start = None
            with self.clock.interruptible():
                if self.method != KNOWN:
                    self.unconstrained, start = self._unconstrained_start(local, k)
                if start is not None and self.space.constraints is not None:
                    start = self._within_constraints(goal, k, start, is_path)
            starts.append(start)
            supports.append(self.unconstrained if self.space.constraints is None else self.allowed)
        for support in reversed(supports):  # the largest first, so that each has only its own size to improve
            frontier.offer_until(support, self.clock)
        frontier.offer_until(self.problem.include, self.clock)
        if self.space.constraints is not None:
            return starts
        return [
            start and start._replace(objective=score)
            for start, score in zip(starts, frontier.scores.tolist(), strict=True)
        ]


def share_incumbents(space: Space, frontiers: list[Frontier], improved: int, clock: Clock) -> None:
    """Carry one frontier's best subsets to the neighbouring sizes of a path, and on while that helps."""
    local = LocalSearch(space.problem, clock)
    for step, source_end, other_end in ((1, -1, 0), (-1, 0, -1)):
        for position in range(improved + step, len(frontiers) if step > 0 else -1, step):
            other = frontiers[position]
            if other.finished:
                break
            support = frontiers[position - step].rankings[source_end][0][1]
            if not other.offer_until(local.descend(support, other.goal.sizes[other_end]).support, clock):
                break


def survey(space: Space, frontier: Frontier, clock: Clock) -> None:
    """Leave a frontier to a brief local search, if a proof would be slow."""
    k = frontier.goal.k
    if out_of_reach(space.problem, k, SURVEY_SCANS):
        frontier.max_tasks = 0
        local = LocalSearch(space.problem, clock)
        frontier.offer_until(iterate(local, frontier.rankings[-1][0][1], k, 0, TASK_WORK / 50), clock)


def heuristic_share(problem: Problem, goal: Goal) -> float:
    """Return the work that primal heuristics get for each unit of the tree's."""
    return ONLY_HOPE_SHARE if goal.size_penalty is None and out_of_reach(problem, goal.k) else USUAL_SHARE


def with_heuristics(space: Space, task: Task, result: Result, clock: Clock) -> Result:
    """Add to a task's result what local search finds. The sizes of a path take turns."""
    problem = space.problem
    goal = task.goal
    local = LocalSearch(problem, clock, goal.size_penalty, space.constraints)
    found = []
    if task.number == LASSO_TASK and goal.size_penalty is None:
        for k in goal.sizes:
            found += [local.descend(start, k).support for start in lasso_starts(problem, k, clock).values()]
    if task.heuristic_work > 0:
        position = int(np.random.default_rng(task.number).integers(len(goal.sizes)))
        k = goal.sizes[position]
        starts = [task.rankings[position][0][1], *([] if result.guess is None else [result.guess])]
        found += [iterate(local, start, k, task.number, task.heuristic_work / len(starts)) for start in starts]
    return replace(result, found=result.found + found, heuristic_work=local.work)


def polish(space: Space, frontiers: list[Frontier], clock: Clock) -> None:
    """Make each unproved incumbent a local optimum, even if the time is up."""
    problem = space.problem
    if problem.has_slow_refits and clock.expired:
        return
    grace = Clock(min(clock.remaining, MOST_POLISHING) + POLISHING_GRACE, grace=0.0)
    for frontier in frontiers:
        goal = frontier.goal
        local = LocalSearch(problem, grace, goal.size_penalty, space.constraints)
        for position in np.flatnonzero(frontier.bounds < frontier.cutoffs).tolist():
            if frontier.rankings[position] and not grace.expired:
                polished = local.polish(frontier.rankings[position][0][1], goal.sizes[position])
                frontier.offer_until(polished.support, clock)
