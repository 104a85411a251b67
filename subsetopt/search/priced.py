"""The native search for the subset of any size that scores lowest under a pricing, in one tree."""

from __future__ import annotations

from collections.abc import Sequence

from subsetopt.core.certificate import Outcome
from subsetopt.core.clock import Clock
from subsetopt.core.pricing import Pricing
from subsetopt.core.problem import Problem
from subsetopt.core.progress import Progress
from subsetopt.heuristics.constrained import ConstrainedSteps
from subsetopt.heuristics.priced import priced_starts
from subsetopt.numerics.arrays import Support
from subsetopt.numerics.threads import single_blas_thread
from subsetopt.search.checkpoint import Checkpoint
from subsetopt.search.native import warn_if_blurred
from subsetopt.search.searcher import Searcher
from subsetopt.search.settings import Settings
from subsetopt.search.task import Goal


def solve_priced(
    problem: Problem,
    pricings: Sequence[Pricing],
    k: int,
    settings: Settings,
    clock: Clock,
    progress: Progress | None = None,
    feasible: Support | None = None,
) -> list[Outcome]:
    """For each pricing, the best subset of at most k features. Bounds and histories are scores.

    Under side constraints, `feasible` is a model that meets them.
    """
    checkpoint = Checkpoint(settings.checkpoint, settings.fingerprint) if settings.checkpoint else None
    with single_blas_thread():
        searcher, frontiers, starts = Searcher.for_the_best(problem, settings, clock), [], [problem.include]
        for pricing in pricings:
            frontier = searcher.frontier(Goal((k,), searcher.keep, pricing=pricing), len(pricings))
            with clock.interruptible():
                if settings.start != "none":
                    starts = [*starts[-1:], *priced_starts(problem, pricing, k, clock)]
                if settings.start != "none" and settings.constraints is not None:
                    steps = ConstrainedSteps(problem, settings.constraints, k, clock, pricing)
                    grown = steps.grow(problem.include)
                    starts.append(steps.improve(min(*starts, grown, feasible or grown, key=steps.score)))
            for support in (feasible or problem.include, *starts):
                frontier.offer_until(support, clock)
            if checkpoint:
                checkpoint.restore(frontier)
            frontiers.append(frontier)
        searcher.run(frontiers, checkpoint, progress)
        warn_if_blurred(frontiers)
        fits = [searcher.tidy(frontier, frontier.rankings[0][0][1]) for frontier in frontiers]
    return [
        Outcome(fit.support, float(frontier.proved[0]), clock.reason, frontier.nodes, frontier.events(0), fit=fit)
        for frontier, fit in zip(frontiers, fits, strict=True)
    ]
