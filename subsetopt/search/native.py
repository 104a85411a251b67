"""The native solver: starts, the search of every size, and what the sizes share."""

from __future__ import annotations

import math
import threading
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from subsetopt.core.arrays import Support, as_support
from subsetopt.core.certificate import Outcome
from subsetopt.core.errors import GapWarning
from subsetopt.core.levels import LeveledProblem
from subsetopt.core.limits import Clock, Progress, single_blas_thread
from subsetopt.core.loss_problem import LossProblem
from subsetopt.core.problem import Problem
from subsetopt.core.qr import BLURRED
from subsetopt.core.settings import Settings
from subsetopt.core.twins import without_idle
from subsetopt.heuristics.local import LocalSearch
from subsetopt.heuristics.starts import first_start, lasso_starts
from subsetopt.heuristics.stepwise import resize
from subsetopt.search.checkpoint import Checkpoint
from subsetopt.search.dense import BUDGET, Launcher
from subsetopt.search.frontier import Frontier
from subsetopt.search.logistic import LogisticDive
from subsetopt.search.scheduler import schedule
from subsetopt.search.subgradient import boolean_relaxation
from subsetopt.search.task import Goal, Node, Result, Space, Task
from subsetopt.search.wide import Dive, fits_dense

LASSO_TASK = 60  # the lasso starts are tried once a size has taken this many tasks: about a second
SURVEY_SCANS = 3e6
# A search that is still open turns to the relaxation when this share of its time is left, or these seconds if less.
RELAXATION_SHARE, RELAXATION_SECONDS = 0.25, 5.0
RELAXATION_GRACE = 0.4  # seconds that it may run past the limit or Ctrl-C
RUNNER_UP_SECONDS = 1e-4  # kept back for each one, to make an estimator of it
TOO_COLLINEAR = (
    "Some subsets are so nearly collinear that rounding blurs their fit, which leaves a gap. "
    "Centre the columns before forming powers or products, or use a small ridge."
)


def keep_fraction(gap_tol: float) -> float:
    """Prune a little short of the tolerance, so that rounding cannot leave the gap just above it."""
    return 1 - max(gap_tol - 1e-9, gap_tol / 10)


def out_of_reach(problem: Problem, k: int, scans: float = 1e11) -> bool:
    """With no ridge and p >= n, only the leaf scan prunes. Would it take more than some minutes?"""
    count, picks = int(problem.candidates.sum()), k - len(problem.include)
    rows = len(problem.root_weights)
    return problem.ridge == 0 and count >= rows and 0 < picks < rows - 1 and math.comb(count, picks - 1) > scans


class Searcher:
    """Runs frontiers of one problem to their end, or to the end of the time."""

    def __init__(self, problem: Problem, settings: Settings, clock: Clock, keep_redundant: bool = False) -> None:
        self.problem, self.settings, self.clock = problem, settings, clock
        self.space, self.local = Space(problem, keep_redundant), LocalSearch(problem)
        self.heuristics = settings.start == "auto" and not keep_redundant
        self._root: Launcher | None = None
        self._lock = threading.Lock()

    def frontier(self, goal: Goal, sharing: int = 1) -> Frontier:
        capacity = min(10_000, 50_000_000 // len(self.space.root.packed)) // sharing
        goal = replace(goal, first_share=min(1.0, 8 / sharing))
        frontier = Frontier(self.problem, goal, [self.space.root], max(capacity, 200))
        frontier.max_tasks = self.settings.max_tasks or np.inf
        return frontier

    def _guesses(self, task: Task) -> list[Support]:
        """Heuristics get a share of the tasks that shrinks as the search goes on, unless they are the only hope."""
        k, number = task.goal.k, task.number
        if not self.heuristics or not task.best or number < 2:
            return []
        found = []
        if number == LASSO_TASK:
            found += [self.local.improve(s, k, self.clock) for s in lasso_starts(self.problem, k, self.clock).values()]
        hopeless = out_of_reach(self.problem, k)
        if hopeless or math.isqrt(number) ** 2 == number:
            work = BUDGET * (1.0 if hopeless else min(1.0, number / 200))
            found.append(self.local.explore(task.best[0][1], k, number, work, self.clock))
        return found

    def _expand_leveled(self, problem: LeveledProblem, task: Task) -> Result:
        """Branch on the huge factor first. Below that, its columns take no part."""
        node, factor, keep_redundant = task.node, problem.factor, self.space.keep_redundant
        if factor in node.free:
            rest, sides = node.free[node.free != factor], (node.included, as_support((*node.included, factor)))
            return Result(children=[Node.of(self.space, held, rest, node.bound) for held in sides])
        if factor in node.included:
            space = Space(problem.within, keep_redundant, problem.factor_rank)
        else:
            space = Space(problem.without, keep_redundant)
        result = Launcher(space, node).run(task)
        return replace(result, found=[node.included, *result.found])

    def _expand(self, task: Task) -> Result:
        space, is_root = self.space, task.node is self.space.root
        if task.goal.k == len(task.node.included):
            return Result([task.node.included])
        if isinstance(self.problem, LossProblem):
            result = LogisticDive(space, task, self.clock).run(task.node)
        elif isinstance(self.problem, LeveledProblem):
            result = self._expand_leveled(self.problem, task)
        elif is_root and self._root:
            result = self._root.run(task)
        elif not fits_dense(space, task.node.free, first=is_root):
            result = Dive(space, task, self.clock).run(task.node)
        elif is_root:
            with self._lock:
                self._root = self._root or Launcher(space, task.node)
            result = self._root.run(task)
        else:
            result = Launcher(space, task.node).run(task)
        result.found.extend(self._guesses(task))
        return result

    def _share(self, frontiers: dict[int, Frontier], k: int) -> None:
        """Carry a new best subset to the neighbouring sizes, and on while it helps."""
        for step in (1, -1):
            size = k
            while (other := frontiers.get(size + step)) and not other.finished:
                if not other.offer(self.local.improve(frontiers[size].best[0][1], size + step, self.clock)):
                    break
                size += step

    def _relax(self, frontiers: list[Frontier]) -> None:
        """Give the open frontiers the Boolean relaxation's bound, which a stopped tree may not have reached."""
        waiting = [frontier for frontier in frontiers if not frontier.finished and frontier.goal.count == 1]
        clock = Clock(self.clock.remaining + RELAXATION_GRACE)
        for position, frontier in enumerate(waiting):
            if clock.expired:
                break
            own = clock.share(min(1.0, 2 / (len(waiting) - position)))
            frontier.relaxed = boolean_relaxation(self.problem, frontier.goal.k, 1, 1e-4, own).bound

    def run(
        self,
        frontiers: list[Frontier],
        checkpoint: Checkpoint | None = None,
        on_improvement: Callable[[], None] = lambda: None,
    ) -> None:
        clock, by_size = self.clock, {frontier.goal.k: frontier for frontier in frontiers}
        progress = Progress(clock, self.problem.unit, self.settings.verbose)
        for frontier in frontiers:
            if checkpoint:
                checkpoint.attach(frontier)
            frontier.record(clock.elapsed, frontier.bound)
        relaxed = self.problem.ridge == 0
        with clock.interruptible():
            for frontier, improved in schedule(frontiers, self._expand, self.settings.threads, clock):
                if improved and self.heuristics:
                    self._share(by_size, frontier.goal.k)
                if improved:
                    on_improvement()
                frontier.record(clock.elapsed, frontier.bound)
                progress.update(frontier.goal.k, *frontier.history[-1][1:])
                if checkpoint:
                    checkpoint.save_if_due()
                if not relaxed and clock.remaining < min(RELAXATION_SHARE * clock.limit, RELAXATION_SECONDS):
                    relaxed = True
                    self._relax(frontiers)
        if not relaxed and clock.expired:
            self._relax(frontiers)
        progress.clear()
        if checkpoint:
            checkpoint.save()

    def fill(self, frontier: Frontier) -> None:
        """Spend the picks that are left on features whose gain is real, though too slight to beat the cutoff."""
        score, support = frontier.best[0]
        has_room = len(support) < frontier.goal.k and score > 0
        if has_room and frontier.finished and not isinstance(self.problem, LossProblem):
            larger = resize(self.problem, support, frontier.goal.k, self.clock)
            fit = self.problem.refined(self.problem.refit(larger))
            if fit.floor <= score:
                frontier.best, frontier.fits[larger] = ((fit.value, larger),), fit

    def outcome(self, frontier: Frontier, bound: float, **rest: Any) -> Outcome:
        """A frontier's best subset, without idle features and with the first of any copies."""
        fit = without_idle(self.problem, frontier.fits[frontier.best[0][1]])
        if self.space.may_have_copies and (first := self.space.twins.prefer_first(fit.support)) != fit.support:
            fit = self.problem.refit(first)
        return Outcome(fit.support, bound, self.clock.reason, fit=self.problem.refined(fit), **rest)


def solve(problem: Problem, sizes: Sequence[int], settings: Settings, clock: Clock) -> list[Outcome]:
    """The best subset of at most k features for each k of `sizes`, which rise."""
    checkpoint = Checkpoint(settings.checkpoint, settings.fingerprint) if settings.checkpoint else None
    with single_blas_thread():
        searcher, keep = Searcher(problem, settings, clock), keep_fraction(settings.gap_tol)
        frontiers = [searcher.frontier(Goal(k, keep), len(sizes)) for k in sizes]
        starts, support = [], problem.include
        for frontier in frontiers:
            start = None
            with clock.interruptible():
                support, start = first_start(searcher.local, frontier.goal.k, settings.start, support, clock)
            frontier.offer(support)
            starts.append(start and start._replace(objective=frontier.best[0][0]))
        for frontier in frontiers if settings.survey else ():
            if out_of_reach(problem, frontier.goal.k, SURVEY_SCANS):
                frontier.max_tasks = 0
                frontier.offer(searcher.local.explore(frontier.best[0][1], frontier.goal.k, 0, BUDGET / 50, clock))
        _warn_if_out_of_reach(problem, [f.goal.k for f in frontiers if not f.finished and f.max_tasks == np.inf])
        searcher.run(frontiers, checkpoint)
        for frontier in frontiers:
            searcher.fill(frontier)
        for smaller, larger in pairwise(frontiers):
            if smaller.best[0] < larger.best[0]:
                larger.offer(smaller.best[0][1])
        bounds = np.maximum.accumulate([frontier.proved for frontier in frontiers[::-1]])[::-1]
        if any(frontier.proved < frontier.bound * (1 - 4 * BLURRED) for frontier in frontiers):
            warnings.warn(TOO_COLLINEAR, GapWarning, stacklevel=2)
        outcomes = [
            searcher.outcome(f, bound, nodes=f.nodes, history=tuple(f.history), start=start, k=f.goal.k)
            for f, bound, start in zip(frontiers, bounds, starts, strict=True)
        ]
        return _with_runners_up(problem, outcomes, settings, clock, checkpoint) if settings.n_best > 1 else outcomes


def _warn_if_out_of_reach(problem: Problem, sizes: list[int]) -> None:
    if hard := [k for k in sizes if out_of_reach(problem, k)]:
        warnings.warn(
            f"With {int(problem.candidates.sum())} features, {len(problem.root_weights)} rows and no ridge, no "
            f"proof is within reach from k={hard[0]} on: local search runs until the time limit. "
            "A ridge, such as ridge=0.1, is what makes this problem certifiable.",
            GapWarning,
            stacklevel=2,
        )


def _with_runners_up(
    problem: Problem, outcomes: list[Outcome], settings: Settings, clock: Clock, checkpoint: Checkpoint | None
) -> list[Outcome]:
    """Search again for the next best subsets with as many features as each winner."""
    reserve = min(RUNNER_UP_SECONDS * settings.n_best * len(outcomes), clock.remaining / 3)
    clock = clock.share(1.0, clock.remaining - reserve)
    searcher, keep = Searcher(problem, settings, clock, keep_redundant=True), keep_fraction(settings.gap_tol)
    frontiers: dict[int, Frontier] = {}
    for outcome in outcomes:
        size = len(outcome.support)
        if size not in frontiers:
            count = min(settings.n_best, math.comb(int(problem.candidates.sum()), size - len(problem.include)) + 1)
            frontiers[size] = searcher.frontier(Goal(size, keep, count, exact_size=True), len(outcomes))
        frontiers[size].offer(outcome.support)
    searcher.run(list(frontiers.values()), checkpoint)
    if not all(frontier.finished for frontier in frontiers.values()):
        message = "The search stopped early, so the runners-up are the best found, not proved the next best."
        warnings.warn(message, GapWarning, stacklevel=2)
    ranked = [[s for _, s in frontiers[len(outcome.support)].best if s != outcome.support] for outcome in outcomes]
    return [
        replace(o, runners_up=tuple(frontiers[len(o.support)].fits[s] for s in others[: settings.n_best - 1]))
        for o, others in zip(outcomes, ranked, strict=True)
    ]
