"""Running the frontiers of one problem to their end, or to the end of the time."""

from __future__ import annotations

import warnings
from dataclasses import replace
from functools import partial

import numpy as np

from subsetopt.constraints.refit import without_unneeded
from subsetopt.core.clock import Clock
from subsetopt.core.pricing import BARRED
from subsetopt.core.problem import Problem, Refit
from subsetopt.core.progress import Progress, objective_line
from subsetopt.core.twins import without_idle
from subsetopt.errors import GapWarning
from subsetopt.numerics.arrays import Support
from subsetopt.numerics.compiled import working_time
from subsetopt.search.checkpoint import Checkpoint
from subsetopt.search.cluster import on_cluster
from subsetopt.search.expand import expand
from subsetopt.search.frontier import Frontier
from subsetopt.search.scheduler import on_threads, schedule
from subsetopt.search.settings import Settings
from subsetopt.search.space import Space
from subsetopt.search.subgradient import root_dual
from subsetopt.search.task import Goal

# A search that is still open turns to the relaxation when this share of its time is left, or these seconds if less.
RELAXATION_SHARE, RELAXATION_SECONDS = 0.25, 5.0
RELAXATION_GRACE = 0.4  # seconds that it may run past the limit or Ctrl-C
MOST_WAITING, MOST_WAITING_BYTES = 10_000, 50_000_000  # in all queues together
UNCONVERGED = (
    "The search stopped in the middle of a fit, so a model's coefficients have not converged. Its objective is the one "
    "that they attain. Raise the time limit."
)


def keep_fraction(gap_tol: float) -> float:
    """Prune a little short of the tolerance, so that rounding cannot leave the gap just above it."""
    return 1 - max(gap_tol - 1e-9, gap_tol / 10)


class Searcher:
    def __init__(self, space: Space, settings: Settings, clock: Clock, heuristics: bool) -> None:
        self.space, self.problem, self.settings, self.clock = space, space.problem, settings, clock
        self.keep, self.heuristics = keep_fraction(settings.gap_tol), heuristics

    @staticmethod
    def for_the_best(problem: Problem, settings: Settings, clock: Clock) -> Searcher:
        recording = settings.journal is not None
        space = Space(problem, constraints=settings.constraints, keep_twins=recording, recording=recording)
        return Searcher(space, settings, clock, settings.start == "auto")

    def capacity(self, sharing: int) -> int:
        """Of one queue, among this many."""
        return max(min(MOST_WAITING, MOST_WAITING_BYTES // (self.problem.features // 8 + 1)) // sharing, 200)

    def frontier(self, goal: Goal, sharing: int = 1) -> Frontier:
        goal = replace(
            goal, first_share=min(1.0, 8 / sharing) * self.settings.effort, constraints=self.space.constraints
        )
        frontier = Frontier(self.problem, goal, [self.space.root(goal)], self.capacity(sharing))
        frontier.max_tasks = self.settings.max_tasks or np.inf
        frontier.journal = self.settings.journal if self.space.recording else None
        return frontier

    def _share(self, frontiers: list[Frontier], place: int) -> None:
        """Carry a frontier's best subsets to the neighbouring sizes, and on while it helps."""
        for step, own_end, other_end in ((1, -1, 0), (-1, 0, -1)):
            for position in range(place + step, len(frontiers) if step > 0 else -1, step):
                support, other = frontiers[position - step].rankings[own_end][0][1], frontiers[position]
                if other.finished:
                    break
                improved = self.space.local.improve(support, other.goal.sizes[other_end], self.clock)
                if not other.offer_until(improved, self.clock):
                    break

    def _relax(self, frontiers: list[Frontier]) -> None:
        """Give the open sizes the Boolean relaxation's bound, which a stopped tree may not have reached."""
        plain = [frontier for frontier in frontiers if frontier.goal.ceiling is None and frontier.goal.pricing is None]
        waiting = [(frontier, at) for frontier in plain for at in np.flatnonzero(frontier.bounds < frontier.cutoffs)]
        clock = Clock(self.clock.remaining + RELAXATION_GRACE)
        for done, (frontier, position) in enumerate(waiting):
            if clock.expired:
                break
            own = clock.share(min(1.0, 2 / (len(waiting) - done)))
            dual = root_dual(self.problem, frontier.goal.sizes[position], own)
            if dual is not None:
                frontier.relaxed[position] = max(dual.bound, 0.0)
                if frontier.journal is not None:
                    frontier.journal.opening.add_dual(*dual.point)

    def run(
        self, frontiers: list[Frontier], checkpoint: Checkpoint | None = None, progress: Progress | None = None
    ) -> None:
        clock, relaxed = self.clock, self.problem.ridge == 0
        progress = progress or Progress(clock, objective_line(self.problem.unit), self.settings.verbose)
        for frontier in frontiers:
            frontier.record(working_time())
        work = partial(expand, self.space, self.heuristics)
        client, threads = self.settings.scheduler, self.settings.threads
        workers = on_threads(threads, work, clock) if client is None else on_cluster(client, work, clock)
        with clock.interruptible(), workers as executor:
            for frontier, improved in schedule(frontiers, executor, clock):
                if improved and self.heuristics and frontier.goal.pricing is None:
                    self._share(frontiers, frontiers.index(frontier))
                frontier.record(working_time())
                _, scores, bounds = frontier.history[-1]
                widest = int(np.argmax(scores - np.minimum(bounds, BARRED)))
                progress.update(frontier.goal.sizes[widest], scores[widest], bounds[widest])
                if checkpoint:
                    checkpoint.save_if_due(frontiers)
                if not relaxed and clock.remaining < min(RELAXATION_SHARE * clock.limit, RELAXATION_SECONDS):
                    relaxed = True
                    self._relax(frontiers)
        if not relaxed and clock.expired:
            self._relax(frontiers)
        progress.clear()
        if checkpoint:
            checkpoint.save(frontiers)

    def tidy(self, frontier: Frontier, support: Support) -> Refit:
        """One of a frontier's subsets, without idle features and with the first of any copies."""
        if not frontier.fits[support].converged:
            warnings.warn(UNCONVERGED, GapWarning, stacklevel=2)
            return frontier.fits[support]
        if self.space.constraints is not None:
            return without_unneeded(self.problem, self.space.constraints, frontier.fits[support])
        fit = without_idle(self.problem, frontier.fits[support])
        if self.space.may_have_copies and (first := self.space.twins.prefer_first(fit.support)) != fit.support:
            fit = self.problem.refit(first)
        return self.problem.refined(fit)
