"""Giving each size of the native search its start."""

from __future__ import annotations

import numpy as np

from subsetopt.constraints.rows import Constraints
from subsetopt.core.certificate import Start
from subsetopt.heuristics.constrained import ConstrainedSteps
from subsetopt.heuristics.starts import first_start, repaired
from subsetopt.numerics.arrays import Support
from subsetopt.numerics.compiled import working_time
from subsetopt.search.frontier import Frontier
from subsetopt.search.searcher import Searcher


def offer_starts(searcher: Searcher, frontiers: list[Frontier]) -> list[Start | None]:
    """Each size's start, which grows out of the one before."""
    starts, support, clock = [], searcher.problem.include, searcher.clock
    for frontier in frontiers:
        own = []
        for k in frontier.goal.sizes:
            start = None
            with clock.interruptible():
                support, start = first_start(searcher.space.local, k, searcher.settings.start, support, clock)
            own.append((support, start))
        for offered, _ in reversed(own):  # so that each has only its own size to improve
            frontier.offer_until(offered, clock)
        scores = frontier.scores.tolist()
        starts += [start and start._replace(objective=score) for (_, start), score in zip(own, scores, strict=True)]
    return starts


def offer_starts_within(
    searcher: Searcher, constraints: Constraints, frontiers: list[Frontier], feasible: Support
) -> list[Start | None]:
    """The same under side constraints. `feasible` meets them, and fits every size."""
    problem, clock, given = searcher.problem, searcher.clock, searcher.settings.start
    sizes = [(frontier, k) for frontier in frontiers for k in frontier.goal.sizes]
    steps, plain, best = ConstrainedSteps(problem, constraints, sizes[0][1], clock), problem.include, feasible
    starts: list[Start | None] = []
    for frontier, k in sizes:
        frontier.offer_until(best, clock)
        start, began, steps = None, working_time(), steps.up_to(k)
        with clock.interruptible():
            plain, start = first_start(searcher.space.local, k, given, plain, clock)
            binds = start is not None and steps.score(plain) > problem.refit_until(plain, clock).value * (1 + 1e-9)
            if start and binds and given == "auto":
                best = min(best, plain, steps.grow(best if starts else problem.include), key=steps.score)
                best = steps.improve(best) if len(sizes) == 1 else best
                start = Start("greedy within the constraints", steps.score(best), working_time() - began)
            elif start and steps.score(plain) == np.inf:
                best = min(best, steps.grow(problem.include), key=steps.score)
                start = Start(repaired(start.name, given, k), steps.score(best), working_time() - began)
            elif start:
                best = min(best, plain, key=steps.score)
                start = start._replace(objective=steps.score(plain))
        frontier.offer_until(best, clock)
        starts.append(start)
    return starts
