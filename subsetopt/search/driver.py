"""The one driver of the native branch and bound: warm starts, rounds of tasks, checkpoints and outcomes."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from subsetopt.core.certificate import Outcome, Start
from subsetopt.core.clock import Clock
from subsetopt.core.problem import Problem
from subsetopt.core.progress import Describe, Progress, objective_line
from subsetopt.core.size_penalty import BARRED
from subsetopt.errors import GapWarning
from subsetopt.numerics.arrays import Support
from subsetopt.numerics.jit.waiting import working_time
from subsetopt.numerics.threads import single_blas_thread
from subsetopt.search import choice
from subsetopt.search.census import headway, share_ruled_out
from subsetopt.search.checkpoint import Checkpoint
from subsetopt.search.cluster import on_cluster
from subsetopt.search.frontier import Frontier
from subsetopt.search.node_solvers.compiled import bounds_all_sizes
from subsetopt.search.outcomes import outcomes_of
from subsetopt.search.pool import SolutionPool, Wanted
from subsetopt.search.primal import KNOWN, WarmStarts, heuristic_share, out_of_reach, polish, share_incumbents, survey
from subsetopt.search.scheduler import on_threads, schedule
from subsetopt.search.settings import Settings
from subsetopt.search.space import Space
from subsetopt.search.subgradient import root_dual
from subsetopt.search.task import Goal
from subsetopt.search.tasks import run_task

# A search that is still open turns to the root relaxation when this share of its time is left, or these seconds.
RELAXATION_SHARE = 0.25
RELAXATION_SECONDS = 5.0
RELAXATION_GRACE = 0.4  # seconds that it may run past the limit or Ctrl-C
MOST_WAITING = 10_000  # nodes in all queues together
MOST_WAITING_BYTES = 50_000_000


def search(
    problem: Problem,
    goals: Sequence[Goal],
    settings: Settings,
    clock: Clock,
    known: Sequence[Support] = (),
    wanted: Wanted | None = None,
    describe: Describe | None = None,
) -> list[Outcome]:
    """Search for some goals of one kind, which share the time. Returns an outcome for each size of each.

    `known` subsets are warm starts. Under side constraints, the first of them must be allowed at every size. With
    `wanted`, the one goal is a list. `describe` makes the line that shows the progress.
    """
    clock.note_solve()
    with single_blas_thread():
        driver = _Driver(problem, goals[0], settings, clock, wanted)
        frontiers = driver.open(goals)
        starts = driver.warm_start(frontiers, known)
        frontiers = driver.run(frontiers, describe or objective_line(problem.unit))
        if driver.heuristics and not goals[0].exact_size and not settings.max_tasks:
            polish(driver.space, frontiers, clock)
        return outcomes_of(driver.space, frontiers, starts, clock)


class _Driver:
    def __init__(self, problem: Problem, goal: Goal, settings: Settings, clock: Clock, wanted: Wanted | None) -> None:
        self.problem = problem
        self.settings = settings
        self.clock = clock
        self.wanted = wanted
        self.checkpoint = Checkpoint(settings.checkpoint, settings.fingerprint) if settings.checkpoint else None
        self.heuristics = wanted is None and settings.start in ("auto", KNOWN) and not settings.cold
        self.proof_log = settings.proof_log if wanted is None else None
        drops_copies = settings.presolve and wanted is None and self.proof_log is None and problem.nuisance is None
        self.space = Space(
            problem,
            keep_redundant=goal.exact_size,
            constraints=settings.constraints,
            keep_duplicates=not drops_copies,
            recording=self.proof_log is not None,
        )

    def _frontier(self, goal: Goal, sharing: int) -> Frontier:
        first_share = min(1.0, 8 / sharing) * self.settings.effort
        semidefinite = goal.semidefinite or choice.ALWAYS
        goal = replace(goal, first_share=first_share, constraints=self.space.constraints, semidefinite=semidefinite)
        capacity = max(min(MOST_WAITING, MOST_WAITING_BYTES // (self.problem.features // 8 + 1)) // sharing, 200)
        if self.wanted is not None:
            return SolutionPool(self.space, goal, self.wanted, capacity, self.clock)
        frontier = Frontier(self.problem, goal, [self.space.root(goal)], capacity)
        frontier.max_tasks = self.settings.max_tasks or np.inf
        frontier.proof_log = self.proof_log
        frontier.heuristic_share = heuristic_share(self.problem, goal) if self.heuristics else 0.0
        return frontier

    def open(self, goals: Sequence[Goal]) -> list[Frontier]:
        """Create a frontier for each goal. A path is split into one for each size unless one tree can serve all."""
        path = goals[0]
        if len(path.sizes) > 1 and (self.clock.expired or not bounds_all_sizes(self.space, self.space.root(path))):
            goals = [replace(path, sizes=(k,)) for k in path.sizes]
        return [self._frontier(goal, len(goals)) for goal in goals]

    def warm_start(self, frontiers: list[Frontier], known: Sequence[Support]) -> list[Start | None]:
        if isinstance(frontiers[0], SolutionPool):
            frontiers[0].seed(known[0])
            return [None]
        starts = WarmStarts(self.space, self.settings.start, known, self.clock)
        is_path = len(frontiers) > 1 or len(frontiers[0].goal.sizes) > 1
        return [start for frontier in frontiers for start in starts.offer(frontier, is_path)]

    def _mind_hard_sizes(self, frontiers: list[Frontier]) -> None:
        problem = self.problem
        if self.settings.survey:
            for frontier in frontiers:
                survey(self.space, frontier, self.clock)
        sizes = [frontier.goal.k for frontier in frontiers if frontier.max_tasks == np.inf and not frontier.finished]
        if hard := [k for k in sizes if out_of_reach(problem, k)]:
            warnings.warn(
                f"With {int(problem.candidates.sum())} features, {problem.row_count} rows and no ridge, no "
                f"proof is within reach from k={hard[0]} on: local search runs until the time limit. "
                "A ridge, such as 0.1, is what makes this problem certifiable.",
                GapWarning,
                stacklevel=2,
            )

    def run(self, frontiers: list[Frontier], describe: Describe) -> list[Frontier]:
        """Search in rounds, and return the frontiers of the last. Paths and long lists take more than one."""
        self._restore(frontiers)
        if frontiers[0].goal.is_path and self.settings.start != KNOWN:
            self._mind_hard_sizes(frontiers)
        while True:
            self._run_round(frontiers, describe)
            successors = [] if self.clock.expired else frontiers[0].successors()
            if not successors:
                return frontiers
            frontiers = successors
            self._restore(frontiers)

    def _restore(self, frontiers: list[Frontier]) -> None:
        for frontier in frontiers:
            if self.checkpoint and frontier.tasks == 0:
                self.checkpoint.restore(frontier)
                if frontier.tasks:
                    shares = [share_ruled_out(self.space, frontier, place) for place in range(len(frontier.cutoffs))]
                    frontier.resumed = working_time(), shares

    def _run_round(self, frontiers: list[Frontier], describe: Describe) -> None:
        clock = self.clock
        progress = Progress(clock, self.settings.verbose)
        goal = frontiers[0].goal
        may_relax = self.problem.ridge > 0 and self.problem.nuisance is None
        may_relax &= goal.threshold is None and goal.size_penalty is None
        for frontier in frontiers:
            frontier.record(working_time())
        work = partial(run_task, self.space, self.heuristics)
        client = self.settings.scheduler
        workers = on_threads(self.settings.threads, work, clock) if client is None else on_cluster(client, work, clock)
        with clock.interruptible(), workers as executor:
            for frontier, improved in schedule(frontiers, executor, clock):
                if improved and self.heuristics and goal.is_path:
                    share_incumbents(self.space, frontiers, frontiers.index(frontier), clock)
                has_precedent = any(other.goal.semidefinite for other in frontiers)
                if choice.review(self.space, frontier, clock, has_precedent) and self.checkpoint:
                    self.checkpoint.save(frontiers)  # before the proof's records are overwritten
                frontier.record(working_time())
                _, scores, bounds = frontier.history[-1]
                widest = int(np.argmax(scores - np.minimum(bounds, BARRED)))
                if progress.is_due:
                    line = describe(frontier.goal.sizes[widest], scores[widest], bounds[widest])
                    done = headway(self.space, frontier, widest)
                    progress.show(f"{line}  {done}" if done else line)
                if self.checkpoint:
                    self.checkpoint.save_if_due(frontiers)
                if may_relax and clock.remaining < min(RELAXATION_SHARE * clock.limit, RELAXATION_SECONDS):
                    may_relax = False
                    self._relax(frontiers)
        if may_relax and clock.expired:
            self._relax(frontiers)
        progress.clear()
        if self.checkpoint:
            self.checkpoint.save(frontiers)

    def _relax(self, frontiers: list[Frontier]) -> None:
        """Give the open sizes the Boolean relaxation's bound, which a stopped tree may not have reached."""
        waiting = [
            (frontier, position)
            for frontier in frontiers
            for position in np.flatnonzero(frontier.bounds < frontier.cutoffs)
        ]
        clock = Clock(self.clock.remaining + RELAXATION_GRACE)
        for done, (frontier, position) in enumerate(waiting):
            if clock.expired:
                break
            share = clock.share(min(1.0, 2 / (len(waiting) - done)))
            if (dual := root_dual(self.problem, frontier.goal.sizes[position], share)) is not None:
                frontier.relaxed[position] = max(dual.bound, frontier.relaxed[position])
                if frontier.proof_log is not None:
                    frontier.proof_log.opening.add_dual(*dual.point)
