"""Good subsets under a pricing, such as a criterion's, found without a proof."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from subsetopt.core.clock import Clock
from subsetopt.core.pricing import Pricing
from subsetopt.core.problem import Problem
from subsetopt.heuristics import newton_moves
from subsetopt.heuristics.local import GRAM_LIMIT, LocalSearch, by_working_response
from subsetopt.heuristics.moves import BETTER, Moves, RefitMoves, climb, walk
from subsetopt.heuristics.stepwise import check_backward
from subsetopt.heuristics.sweep_moves import SweepMoves
from subsetopt.numerics.arrays import Support, as_support

PATIENCE = 5  # sizes that may fail to improve the score before no larger one is tried
FULL_LIMIT = 60  # columns, up to which steps that each take many refits also start from the model of all features


def _sweeps(problem: Problem) -> bool:
    """Are moves ranked on a Gram matrix, so that they are quick?"""
    return newton_moves.takes(problem) or (
        problem.loss.quadratic and not problem.sides and problem.X.count <= GRAM_LIMIT
    )


def _is_tall(problem: Problem) -> bool:
    return int(problem.allowed[problem.owner].sum()) < problem.capacity - 1


def _everything(problem: Problem) -> Support:
    return as_support([*problem.include, *np.flatnonzero(problem.candidates)])


def moves_for(problem: Problem, pricing: Pricing, clock: Clock) -> Moves:
    if newton_moves.takes(problem):
        return newton_moves.NewtonMoves(problem, pricing, clock)
    return (
        SweepMoves(problem, pricing)
        if problem.loss.quadratic and _sweeps(problem)
        else RefitMoves(problem, pricing, clock)
    )


def _best_by_size(problem: Problem, pricing: Pricing, k: int, clock: Clock) -> Support:
    """The best of the local optima of each size, which are quicker to find than steps by refits."""
    local, support = LocalSearch(problem), problem.include
    best = (np.inf, support)
    for size in range(len(support), k + 1):
        support = local.improve(support, size, clock) if size > len(support) else support
        fit = problem.refit_until(support, clock)
        best = min(best, (float(pricing.score(fit.value, len(support), fit.rank)), support))
        if size >= len(best[1]) + PATIENCE or clock.expired:
            break
    return best[1]


def _spares_refits(problem: Problem) -> bool:
    """Are refits so slow that moves had better be made on the Gram matrix alone?"""
    return problem.has_slow_refits and problem.X.count <= GRAM_LIMIT


def _climb_on_squares(problem: Problem, pricing: Pricing, start: Support, k: int, clock: Clock) -> Support:
    """Climb on least-squares models of the loss, with one refit for each climb and not for each move."""

    def search(squares: Problem, unit: float, support: Support) -> Support:
        scaled = replace(pricing, size_factors=unit * pricing.size_factors, warp=None)
        return climb(SweepMoves(squares, scaled), support, k, clock)

    return by_working_response(problem, pricing, start if len(start) <= k else problem.include, search, clock)


def priced_starts(problem: Problem, pricing: Pricing, k: int, clock: Clock) -> list[Support]:
    """Local optima of at most k features, reached as stepwise selection does from either end, and then by exchanges."""
    if _spares_refits(problem):
        return [problem.include, _climb_on_squares(problem, pricing, problem.include, k, clock)]
    moves, quick, starts = moves_for(problem, pricing, clock), _sweeps(problem), [problem.include]
    if not quick:
        starts.insert(0, _best_by_size(problem, pricing, k, clock.share(0.2)))
    if _is_tall(problem) and (quick or problem.X.count <= FULL_LIMIT):
        starts.append(_everything(problem))
    found = starts[:1]
    for start in starts:
        if not clock.overdue:
            found.append(climb(moves, start, k, clock, swaps=quick))
    return found


def priced_steps(moves: Moves, direction: str, shown: int, k: int, clock: Clock) -> list[Support]:
    """Stepwise selection on the score: the best subset met of each size up to k.

    Forward steps go on until the size `shown`, and past it while they improve the score. "both" adds the ends of
    climbs by additions and removals, from the empty model and from the full one.
    """
    problem, met = moves.problem, []
    if direction == "backward":
        check_backward(problem)
        met = [(moves.score, support) for support in walk(moves, _everything(problem), add=False)]
    else:
        for support in walk(moves, problem.include, add=True):
            if len(support) > k or (len(support) > shown and moves.score >= met[-1][0]):
                break
            met.append((moves.score, support))
    if direction == "both":
        for start in (problem.include, _everything(problem)) if _is_tall(problem) else (problem.include,):
            end = climb(moves, start, k, clock, swaps=False)
            met.append((moves.score, end))
    best = {len(support): support for _, support in sorted(met, reverse=True) if len(support) <= k}
    return [best[size] for size in sorted(best)]


def steps_by_refits(moves: Moves, direction: str, k: int) -> list[Support]:
    """Stepwise selection on the value under any loss. "both" steps back whenever that beats the best smaller model."""
    problem = moves.problem
    if direction == "backward":
        check_backward(problem)
        return list(walk(moves, _everything(problem), add=False))
    best = {len(moves.support): (moves.score, moves.support)}
    while len(moves.support) < k and moves.step(True, False, False, moves.score):
        size = len(moves.support)
        best[size] = min(best.get(size, (np.inf, ())), (moves.score, moves.support))
        if best[size][1] != moves.support:
            moves.reset(best[size][1])
        while direction == "both" and size - 1 in best and moves.step(False, True, False, best[size - 1][0] * BETTER):
            size -= 1
            best[size] = (moves.score, moves.support)
    return [support for _, support in best.values()]


def shaken(problem: Problem, pricing: Pricing, support: Support, k: int, seed: int, clock: Clock) -> Support:
    """The local optimum that is reached after some features are dropped and added at random."""
    random, candidates = np.random.default_rng(seed), np.flatnonzero(problem.candidates)
    flipped = random.choice(candidates, min(len(candidates), 3 + len(support) // 3), replace=False).tolist()
    start = as_support(set(support) ^ set(flipped))
    if _spares_refits(problem):
        return support if clock.expired else _climb_on_squares(problem, pricing, start, k, clock)
    return climb(moves_for(problem, pricing, clock), start, k, clock, swaps=_sweeps(problem))
