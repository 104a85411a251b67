"""Searches across sizes, in which a size is searched only for subsets that could win overall."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from subsetopt.core.arrays import Floats
from subsetopt.core.certificate import Event, Outcome
from subsetopt.core.limits import Clock, single_blas_thread
from subsetopt.core.problem import Problem
from subsetopt.core.settings import Settings
from subsetopt.search.frontier import Frontier
from subsetopt.search.native import Searcher, keep_fraction
from subsetopt.search.task import Goal

MOST_SIZES = 500  # larger subsets are bounded by their price alone


def solve_penalized(problem: Problem, prices: Floats, settings: Settings, clock: Clock) -> list[Outcome]:
    """For each price, minimise the value plus that price for every feature that is not included."""
    base, most, keep = len(problem.include), int(problem.candidates.sum()), keep_fraction(settings.gap_tol)
    frontiers: list[Frontier] = []
    history: list[tuple[float, Floats]] = []

    def totals() -> Floats:
        values = [frontier.best[0][0] for frontier in frontiers]
        return values + np.outer(prices, np.arange(len(frontiers)))

    def lower_ceilings() -> None:
        history.append((clock.elapsed, best := totals().min(axis=1)))
        for picks, frontier in enumerate(frontiers):
            frontier.goal = replace(frontier.goal, ceiling=float((best - prices * picks).max()))

    with single_blas_thread():
        searcher, support = Searcher(problem, settings, clock), problem.include
        for picks in range(min(most, MOST_SIZES) + 1):
            if picks and (prices * picks >= totals().min(axis=1)).all():
                break
            promising = picks > 0 and picks <= 2 * totals().argmin(axis=1).max() + 5 and not clock.overdue
            with clock.interruptible():
                support = searcher.local.improve(support, base + picks, clock) if promising else support
            frontiers.append(searcher.frontier(Goal(base + picks, keep), 10))
            frontiers[-1].offer(support)
        lower_ceilings()
        searcher.run(frontiers, on_improvement=lower_ceilings)
        bounds = np.maximum.accumulate([max(frontier.proved, 0.0) for frontier in frontiers[::-1]])[::-1]
        bounds = np.append(bounds, 0.0 if len(frontiers) <= most else np.inf)
        nodes, outcomes = sum(frontier.nodes for frontier in frontiers), []
        for position, (price, row) in enumerate(zip(prices, totals(), strict=True)):
            bound = float((bounds + price * np.arange(len(bounds))).min())
            events = tuple(Event(seconds, float(best[position]), 0.0) for seconds, best in history)
            outcomes.append(searcher.outcome(frontiers[int(row.argmin())], bound, nodes=nodes, history=events))
    return outcomes


def beat_thresholds(
    problem: Problem, sizes: list[int], threshold: Callable[[int], Floats], settings: Settings, clock: Clock
) -> list[Frontier]:
    """Look for subsets of exactly k features whose value is below threshold(k)[their rank].

    Thresholds must not rise with the rank. Each size's frontier scores a subset by its value over its threshold.
    """
    with single_blas_thread():
        searcher, frontiers = Searcher(problem, replace(settings, start="none"), clock), []
        for k in sizes:
            limits = np.minimum(threshold(k), 1e150)
            weights = np.where(limits > 0, 1 / np.maximum(limits, 1e-150), np.inf)
            goal = Goal(k, 1 - 1e-9, exact_size=True, weights=weights, ceiling=1 - 1e-9)
            frontiers.append(searcher.frontier(goal, len(sizes)))
        searcher.run(frontiers)
    return frontiers
