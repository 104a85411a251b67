"""The open nodes and best subsets of one goal."""

from __future__ import annotations

import heapq
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from subsetopt.constraints.refit import within_limits
from subsetopt.core.certificate import Event
from subsetopt.core.clock import Clock
from subsetopt.core.problem import Problem, Refit
from subsetopt.numerics.arrays import Floats, Support
from subsetopt.numerics.tolerances import TIED_INCUMBENT
from subsetopt.search.proof_log import ProofLog
from subsetopt.search.task import TASK_WORK, Goal, Node, Ranking, Result, Task

MAX_EVENTS = 2000
SHARED_TASKS = 1  # that all sizes of a path spend in one tree. Then they go on in bands, so that easy ones get proved
LEAST_GRANT = TASK_WORK / 6  # of work for the primal heuristics
BAND = 4  # sizes


class Frontier:
    """The open nodes and the incumbents of one goal.

    Nodes wait lowest bound first, so that the bound rises. Past `capacity` they wait on a stack instead, which is
    emptied first; that keeps memory fixed however long the search runs.

    Ctrl-C can arrive between any two lines, so a node is always added to its next place before it
    is removed from its last.

    Attributes
    ----------
    rankings, cutoffs
        For each of the goal's sizes: the best subset, and the score to beat.
    unresolved
        Likewise, the least lower bound of a subset that was refitted, as a score.
    relaxed
        Likewise, a bound on all subsets from outside the tree.
    work, reviewed
        The work that the present tree has taken, and that it had taken when its node solver was last chosen.
    work_left, other_work
        Estimates of the work that it has left, and of the whole work of the tree that it replaced.
    heuristic_share, heuristic_credit
        The work that primal heuristics get for each unit of the tree's, and how much of it is waiting to be spent.
        They get less while the tree promises to end soon.
    """

    def __init__(self, problem: Problem, goal: Goal, nodes: list[Node], capacity: int = 10_000) -> None:
        self.problem = problem
        self.goal = goal
        self.capacity = capacity
        self.max_tasks: float = np.inf
        self.heuristic_share = 0.0
        self.heuristic_credit = 0.0
        self.work_left = 0.0
        self.other_work = 0.0
        self.proof_log: ProofLog | None = None
        self.rankings: list[Ranking] = [()] * len(goal.sizes)
        self.cutoffs, self.unresolved = np.full((2, len(goal.sizes)), np.inf)
        self.relaxed = np.zeros(len(goal.sizes))
        self.fits: dict[Support, Refit] = {}  # of the best, and of some that were
        self.inherited: set[Support] = set()  # those of the best that another frontier refitted
        self.queue: list[tuple[float, int, Node]] = []
        self.stack: list[Node] = []
        self.running: list[Node] = []
        self.history: list[tuple[float, Floats, Floats]] = []  # seconds, best scores and bounds
        self.last_seen = 0.0  # the seconds of the latest `record`
        self.resumed: tuple[float, list[float]] | None = None  # from a checkpoint: when, and each size's share done
        self.restart(nodes, 0, 0)

    @staticmethod
    def within(problem: Problem, task: Task) -> Frontier:
        """A frontier with no nodes, which knows the task's best subsets."""
        frontier = Frontier(problem, task.goal, [])
        frontier._take_rankings(list(task.rankings))
        frontier.inherited = {support for ranking in task.rankings for _, support in ranking}
        return frontier

    def _take_rankings(self, rankings: list[Ranking]) -> None:
        self.rankings, self.cutoffs = rankings, np.array([self.goal.cutoff(ranking) for ranking in rankings])

    @property
    def _task_limit(self) -> float:
        return min(self.max_tasks, SHARED_TASKS) if len(self.goal.sizes) > BAND else self.max_tasks

    def successors(self) -> list[Frontier]:
        """Return the frontiers that go on from here in another round: a long path's bands."""
        if len(self.goal.sizes) <= BAND or self.finished or self.tasks >= self.max_tasks:
            return []
        firsts = range(0, len(self.goal.sizes), BAND)
        return [self._band(slice(first, first + BAND), max(self.capacity // len(firsts), 200)) for first in firsts]

    def _band(self, sizes: slice, capacity: int) -> Frontier:
        """A frontier that goes on with some of the sizes."""
        part = Frontier(self.problem, replace(self.goal, sizes=self.goal.sizes[sizes]), [], capacity)
        part.max_tasks = self.max_tasks
        part.heuristic_share = self.heuristic_share
        part._take_rankings(self.rankings[sizes])
        part.fits = dict(self.fits)
        part.unresolved = self.unresolved[sizes].copy()
        part.relaxed = self.relaxed[sizes].copy()
        part.history = [(seconds, best[sizes], bounds[sizes]) for seconds, best, bounds in self.history]
        part.restart([replace(node, bounds=node.bounds[sizes]) for node in self.open_nodes()], self.nodes, self.tasks)
        return part

    def restart(self, nodes: list[Node], visited: int, tasks: int) -> None:
        """Replace the open nodes, keeping the best subsets."""
        self.queue = []
        self.stack = []
        self.nodes = visited
        self.tasks = tasks
        self.running = []
        self.work = 0.0
        self.reviewed = 0.0
        self.arrivals = 0
        for node in nodes:
            self._push(node)

    def is_alive(self, node: Node) -> bool:
        if len(node.bounds) == 1:
            return bool(node.bounds[0] < self.cutoffs.item())
        return bool((node.bounds < self.cutoffs).any())

    def _push(self, node: Node) -> None:
        if not self.is_alive(node):
            return
        self.arrivals += 1
        if len(self.queue) >= self.capacity:
            self.stack.append(node)
        elif len(node.bounds) == 1:
            heapq.heappush(self.queue, (node.bounds[0], -self.arrivals, node))
        else:  # the widest relative gap goes first
            ratio = np.min(np.minimum(node.bounds, 1e100) / np.clip(self.cutoffs, 1e-100, 1e100))
            heapq.heappush(self.queue, (float(ratio), -self.arrivals, node))

    def open_nodes(self) -> Iterator[Node]:
        yield from self.running
        yield from self.stack
        yield from (node for _, _, node in self.queue)

    @property
    def bounds(self) -> Floats:
        """For each size, the tree's lower bound on the score of every subset that is not kept."""
        if len(self.cutoffs) == 1:
            lowest = [*self.running, *self.stack, *(node for _, _, node in self.queue[:1])]
            return np.array([min([self.cutoffs.item(), *(node.bounds[0] for node in lowest)])])
        return np.minimum.accumulate(np.min([self.cutoffs, *(node.bounds for node in self.open_nodes())], axis=0))

    @property
    def proved(self) -> Floats:
        """The bounds that may be reported."""
        return np.maximum(np.minimum(self.bounds, self.unresolved), self.relaxed)

    @property
    def finished(self) -> bool:
        return not any(map(self.is_alive, self.open_nodes()))

    @property
    def is_complete(self) -> bool:
        """Has its goal been met, in this round and in any that must follow?"""
        return self.finished

    @property
    def members(self) -> Sequence[Any]:
        """The members of a solution pool, the best first. A plain frontier has none."""
        return ()

    @property
    def scores(self) -> Floats:
        """The incumbent's score for each size, or infinity where there is none."""
        return np.array([ranking[0][0] if ranking else np.inf for ranking in self.rankings])

    def kept(self, position: int) -> list[Support]:
        """The subsets that are kept for one size."""
        return [support for _, support in self.rankings[position]]

    def offer(self, support: Support) -> bool:
        """Refit a subset and keep it if it is allowed and among the best."""
        return self._is_new(support) and self._consider(self.problem.refit(support))

    def offer_until(self, support: Support, clock: Clock) -> bool:
        """Offer a heuristic's subset, whose refit the clock may stop. No node may be closed on the strength of this."""
        return self._is_new(support) and self._consider(self.problem.refit_until(support, clock))

    def _is_new(self, support: Support) -> bool:
        return support not in self.fits and support not in self.inherited and self.goal.allows(support)

    def _consider(self, plain: Refit) -> bool:
        goal = self.goal
        support = plain.support
        size = len(support)
        first = bisect_left(goal.sizes, size)
        worst = self.cutoffs[first:].max() / goal.keep
        if goal.score(plain.lower_bound, size, plain.rank) >= worst:
            return False
        refined = self.problem.refined(plain, goal.limit(worst, size, plain.rank))
        if (fit := within_limits(self.problem, goal.constraints, refined)) is None:
            return False
        if fit.converged:  # otherwise the tree still answers for the subset
            np.minimum(
                self.unresolved[first:], goal.score(fit.lower_bound, size, fit.rank), out=self.unresolved[first:]
            )
        score = goal.score(fit.value, size, fit.rank)
        beaten = (self.cutoffs[first:] > score * goal.keep / (1 - TIED_INCUMBENT)).nonzero()[0] + first
        if not len(beaten):
            return False
        self.fits[support] = fit
        for position in beaten.tolist():
            self.rankings[position] = ((score, support),)
            self.cutoffs[position] = goal.cutoff(self.rankings[position])
        if len(self.fits) > 2 * len(goal.sizes) + 8:
            kept = {support for ranking in self.rankings for _, support in ranking}
            self.fits = {support: fit for support, fit in self.fits.items() if support in kept}
        return True

    @property
    def current_goal(self) -> Goal:
        """The goal as the next task gets it."""
        return self.goal

    @property
    def goes_on(self) -> bool:
        """Whether it has open nodes and may take more tasks."""
        return self.tasks < self._task_limit and not self.finished

    @property
    def may_relax(self) -> bool:
        """Whether a bound from outside the tree can be reported."""
        return self.proof_log is None and self.goal.threshold is None

    def take(self) -> Task | None:
        """The next node that could still hold a better subset."""
        while (self.stack or self.queue) and self.tasks + len(self.running) < self._task_limit:
            node = self.stack[-1] if self.stack else self.queue[0][2]
            alive = self.is_alive(node)
            if alive:
                self.running.append(node)
            if self.stack:
                self.stack.pop()
            else:
                heapq.heappop(self.queue)
            if alive:
                granted = self.heuristic_credit if self.heuristic_credit >= LEAST_GRANT else 0.0
                self.heuristic_credit -= granted
                number = self.tasks + len(self.running) - 1
                return Task(node, self.current_goal, tuple(self.rankings), number, heuristic_work=granted)
        return None

    def settle(self, task: Task, result: Result) -> bool:
        """Take in a task's result. True if it improved the best subsets."""
        share = self.heuristic_share / 8 if 0 < self.work_left < 3 * self.reviewed else self.heuristic_share
        self.heuristic_credit += share * result.work + task.heuristic_work - result.heuristic_work
        if task.node not in self.running:  # the tree has started again since
            return sum(map(self.offer, result.found)) > 0
        self.work += result.work
        if self.proof_log is not None:
            self.proof_log.append(task.node.origin, result.steps, float(self.proved[0]))
        improved = [self.offer(support) for support in result.found]
        self.unresolved = np.minimum(self.unresolved, result.unresolved)
        for place, child in enumerate(result.children):
            self._push(child if self.proof_log is None else replace(child, origin=(self.tasks + 1, place)))
        self.running.remove(task.node)
        self.nodes, self.tasks = self.nodes + result.nodes, self.tasks + 1
        return any(improved)

    def record(self, seconds: float) -> None:
        """Note the scores and bounds, if they have changed. With several sizes a bound takes a look at every node."""
        self.last_seen = seconds
        last = self.history[-1] if self.history else None
        scores = self.scores
        stale = last is not None and len(scores) > 1 and self.tasks % (1 + len(self.queue) // 100)
        bounds = last[2] if last is not None and stale else self.bounds
        if self.may_relax:  # an imprecise refit may yet lower `unresolved`, but what is proved stays so
            self.relaxed = np.maximum(self.relaxed, np.minimum(bounds, self.unresolved))
        if last is None or (last[1] != scores).any() or (last[2] != bounds).any():
            self.history.append((seconds, scores, bounds))
        if len(self.history) > MAX_EVENTS:
            kept = zip(self.history[1:], self.history, range(MAX_EVENTS + 1), strict=False)
            self.history[1:] = [new for new, old, i in kept if i % 2 or (new[1] < old[1]).any() or i == 0]

    def events(self, position: int) -> tuple[Event, ...]:
        """The history of one size."""
        return tuple(
            Event(seconds, best.item(position), bounds.item(position)) for seconds, best, bounds in self.history
        )
