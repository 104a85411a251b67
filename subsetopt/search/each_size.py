"""The native search for the subset of each exact size that scores lowest under a pricing."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import takewhile

from subsetopt.core.certificate import Outcome
from subsetopt.core.clock import Clock
from subsetopt.core.pricing import BARRED, Pricing
from subsetopt.core.problem import Problem
from subsetopt.heuristics.moves import walk
from subsetopt.heuristics.priced import moves_for
from subsetopt.numerics.arrays import Support
from subsetopt.numerics.threads import single_blas_thread
from subsetopt.search.searcher import Searcher
from subsetopt.search.settings import Settings
from subsetopt.search.space import Space
from subsetopt.search.task import Goal


def best_of_each_size(
    problem: Problem, pricing: Pricing, sizes: Sequence[int], known: Iterable[Support], settings: Settings, clock: Clock
) -> list[Outcome]:
    """An outcome for each size of which a subset was found. Its bound is a score. `known` subsets are warm starts."""
    with single_blas_thread():
        space = Space(problem, keep_redundant=True, constraints=settings.constraints)
        searcher = Searcher(space, settings, clock, heuristics=False)
        goal = Goal((0,), searcher.keep, exact_size=True, pricing=pricing)
        frontiers = {k: searcher.frontier(replace(goal, sizes=(k,)), len(sizes)) for k in sizes}
        forward = walk(moves_for(problem, pricing, clock), problem.include, add=True)
        for support in (*known, *takewhile(lambda step: len(step) <= sizes[-1] and not clock.overdue, forward)):
            if len(support) in frontiers:
                frontiers[len(support)].offer(support)
        searcher.run(list(frontiers.values()))
    outcomes = []
    for k, frontier in frontiers.items():
        if frontier.scores[0] < BARRED:
            fit = frontier.fits[frontier.rankings[0][0][1]]
            outcomes.append(Outcome(fit.support, float(frontier.proved[0]), clock.reason, frontier.nodes, k=k, fit=fit))
    return outcomes
