"""The open nodes and best subsets of one size."""

from __future__ import annotations

import heapq
from bisect import bisect
from collections.abc import Iterator

import numpy as np

from subsetopt.core.arrays import Support
from subsetopt.core.certificate import Event
from subsetopt.core.problem import Problem, Refit
from subsetopt.core.settings import Scored
from subsetopt.search.task import Goal, Node, Result, Task

MAX_EVENTS = 2000
TIE = 1e-13  # relative; of scores that differ by rounding alone, the one found first stays


class Frontier:
    """Nodes wait lowest bound first, so that the bound rises. Past `capacity` they wait on a stack
    instead, which is emptied first; that keeps memory fixed however long the search runs.

    Ctrl-C can arrive between any two lines, so a node is always added to its next place before it
    is removed from its last.
    """

    def __init__(self, problem: Problem, goal: Goal, nodes: list[Node], capacity: int = 10_000) -> None:
        self.problem, self.goal, self.capacity = problem, goal, capacity
        self.max_tasks: float = np.inf
        self.doubt = np.inf  # the least floor of a subset that was refitted, as a score
        self.relaxed = 0.0  # the Boolean relaxation's bound on all subsets, once it has been solved
        self.best: tuple[Scored, ...] = ()
        self.fits: dict[Support, Refit] = {}  # of the best
        self.inherited: set[Support] = set()  # those of the best that another frontier refitted
        self.queue: list[tuple[float, int, Node]] = []
        self.stack: list[Node] = []
        self.running: list[Node] = []
        self.history: list[Event] = []
        self.restart(nodes, 0, 0)

    @staticmethod
    def within(problem: Problem, task: Task) -> Frontier:
        """A frontier with no nodes, for one task to gather subsets in."""
        frontier = Frontier(problem, task.goal, [])
        frontier.best, frontier.inherited = task.best, {support for _, support in task.best}
        return frontier

    def restart(self, nodes: list[Node], visited: int, tasks: int) -> None:
        """Replace the open nodes, keeping the best subsets."""
        self.queue, self.stack = [], []
        self.nodes, self.tasks, self.arrivals = visited, tasks, 0
        for node in nodes:
            self._push(node)

    def _push(self, node: Node) -> None:
        self.arrivals += 1
        if len(self.queue) < self.capacity:
            heapq.heappush(self.queue, (node.bound, -self.arrivals, node))
        else:
            self.stack.append(node)

    def open_nodes(self) -> Iterator[Node]:
        yield from self.running
        yield from self.stack
        yield from (node for _, _, node in self.queue)

    @property
    def cutoff(self) -> float:
        return self.goal.cutoff(self.best)

    @property
    def bound(self) -> float:
        """No subset that is not among the best scores below this."""
        waiting = [node.bound for node in (*self.running, *self.stack)]
        return min(self.cutoff, self.queue[0][0] if self.queue else np.inf, *waiting)

    @property
    def proved(self) -> float:
        """The bound that may be reported."""
        return max(min(self.bound, self.doubt), self.relaxed)

    @property
    def finished(self) -> bool:
        return self.bound >= self.cutoff

    def offer(self, support: Support) -> bool:
        """Refit a subset and keep it if it is among the best."""
        goal = self.goal
        if len(support) > goal.k or (goal.exact_size and len(support) < goal.k):
            return False
        if support in self.fits or support in self.inherited:
            return False
        fit = self.problem.refit(support)
        weight = 1.0 if goal.weights is None else float(goal.weights[fit.rank])
        if fit.floor * weight < self.cutoff / goal.keep:
            fit = self.problem.refined(fit)
        self.doubt = min(self.doubt, fit.floor * weight)
        if not (score := fit.value * weight) < self.cutoff / goal.keep * (1 - TIE):
            return False
        self.fits[support] = fit
        place = bisect(self.best, (score, support))
        best = (*self.best[:place], (score, support), *self.best[place:])
        self.best = best[: goal.count]
        for _, displaced in best[goal.count :]:
            self.fits.pop(displaced, None)
        return True

    def take(self) -> Task | None:
        """The next node that could still hold a better subset."""
        while (self.stack or self.queue) and self.tasks + len(self.running) < self.max_tasks:
            node = self.stack[-1] if self.stack else self.queue[0][2]
            alive = node.bound < self.cutoff
            if alive:
                self.running.append(node)
            self.stack.pop() if self.stack else heapq.heappop(self.queue)
            if alive:
                return Task(node, self.goal, self.best, self.tasks + len(self.running) - 1)
        return None

    def settle(self, task: Task, result: Result) -> bool:
        """Take in a task's result. True if it improved the best subsets."""
        improved = [self.offer(support) for support in result.found]
        self.doubt = min(self.doubt, result.doubt)
        for child in result.children:
            self._push(child)
        self.running.remove(task.node)
        self.nodes, self.tasks = self.nodes + result.nodes, self.tasks + 1
        return any(improved)

    def record(self, seconds: float, bound: float) -> None:
        event = Event(seconds, self.best[0][0] if self.best else np.inf, bound)
        if not self.history or self.history[-1][1:] != event[1:]:
            self.history.append(event)
        if len(self.history) > MAX_EVENTS:
            kept = zip(self.history[1:], self.history, range(MAX_EVENTS + 1), strict=False)
            self.history[1:] = [new for new, old, i in kept if i % 2 or new.best < old.best or i == 0]
