"""Fits whose penalty depends on the fit itself, found by calling the engine until they agree."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import chdtri, ndtri

from subsetopt.core.problem import Problem
from subsetopt.numerics.arrays import Floats
from subsetopt.penalized import penalties
from subsetopt.penalized.engine import Engine, Recipe
from subsetopt.penalized.scalar import RIDGE
from subsetopt.penalized.working import Point

LEAST_NOISE = 1e-7  # relative to y; an exact fit would otherwise send the level to zero


def pivotal_alpha(problem: Problem) -> float:
    """Return the square-root lasso's pivotal alpha: 1.1 times a level that noise stays below with 95% probability."""
    count = max(1, int(problem.candidates[problem.owner].sum()))
    return float(1.1 * ndtri(1 - 0.025 / count) / np.sqrt(problem.observations))


def pivotal_group_alpha(problem: Problem) -> float:
    """Return the pivotal alpha of the group square-root lasso on a rotated problem (Bunea, Lederer and She, 2014).

    Under noise alone a group's squared pull is at most a chi-squared variable times that of its longest column.
    """
    free = problem.candidates
    longest = np.zeros(problem.features)
    np.maximum.at(longest, problem.owner, problem.norms)
    ranks = problem.per_feature(1.0 * (problem.norms > 0))[free]
    totals = problem.per_feature(problem.norms)[free]
    squares = chdtri(ranks, 0.05 / max(free.sum(), 1)) * longest[free] / totals
    return float(1.1 * np.sqrt(squares.max(initial=1.0) / problem.observations))


def noise(engine: Engine, point: Point) -> float:
    """Return the noise estimate sqrt(RSS / n + ridge * |s * b|^2) at this point."""
    working = engine.working
    residual = working.residuals([point])[0]
    ridges = engine.rows[RIDGE, working.columns]
    return max(float(np.sqrt(residual @ residual + ridges @ working.padded(point) ** 2)), LEAST_NOISE * working.length)


def square_root_path(engine: Engine, alphas: Floats) -> list[Point]:
    """Fit the square-root loss at each alpha, as least squares penalised at alpha times the fit's noise estimate."""
    point = engine.null[0]
    points = []
    sigma = noise(engine, point)
    reached = engine.largest_alpha
    for alpha in alphas:
        earlier = None
        for _ in range(300):
            point = engine.path(engine.approach(np.array([alpha * sigma]), reached)[0], point)[-1]
            reached = alpha * sigma
            new = noise(engine, point)
            if abs(new - sigma) <= 1e-9 * sigma:
                break
            # On a fixed support the lasso's new variance is linear in the old, so aim at the crossing.
            pair = (sigma**2, new**2)
            guess = new**2
            if earlier and engine.penalty.convex and pair[0] != earlier[0]:
                rate = min(max((pair[1] - earlier[1]) / (pair[0] - earlier[0]), 0.0), 0.999)
                guess = np.clip(pair[1] + (pair[1] - pair[0]) * rate / (1 - rate), pair[1] / 4, pair[1] * 4)
            earlier = pair
            sigma = max(float(np.sqrt(guess)), LEAST_NOISE * engine.working.length)
        else:
            point = point._replace(converged=False)
        points.append(point)
    return points


def noise_variance(problem: Problem) -> float:
    """Estimate the noise variance from a least-squares refit of the square-root lasso's support."""
    engine = Engine(replace(problem, ridge=0.0), Recipe(penalties.lasso()))
    columns, _ = engine.coefficients(square_root_path(engine, np.array([pivotal_alpha(problem) / 1.2]))[0])
    fit = engine.problem.refit((), columns)
    spare = max(problem.observations - fit.rank - problem.centred, 1.0)
    return 2 * problem.unit * max(fit.value * problem.observations / spare, LEAST_NOISE**2)


def spike_slab_path(
    engine: Engine, spikes: Floats, slab: float, variance: float, mixing: float | None
) -> list[tuple[Point, float]]:
    """Raise the spike from the slab's level, where the fit is a lasso, through the rising `spikes`.

    Unless `mixing` fixes it, the slab's weight is (1 + nonzeros) / (1 + 2p), its approximate
    posterior mean under a Beta(1, p) prior (Rockova and George, 2018). Returns each fit with its weight.
    """
    problem = engine.problem
    count = int((engine.usable & (engine.rows[0] > 0)).sum())
    precision = problem.observations / variance
    weight = mixing or 0.5
    ladder = np.unique(np.concatenate([spikes, np.geomspace(slab, max(spikes[-1], slab), 60)]))
    ladder = ladder[ladder <= spikes[-1]]
    # Levels far below the noise only overfit, slowly, and the ladder forgets them.
    ladder = ladder[(ladder >= 0.3 / np.sqrt(precision)) | np.isin(ladder, spikes)]
    engine.penalty = penalties.lasso()
    point = engine.solve(ladder[:1])[0]
    fits = {}
    for spike in ladder:
        for _ in range(100):
            engine.penalty = penalties.spike_slab(slab, weight, precision)
            point = engine.path([spike], point)[0]
            penalised = engine.rows[0, engine.working.columns] > 0
            before = weight
            weight = mixing or (1 + np.count_nonzero(point.values[penalised[: len(point.values)]])) / (
                2 * count + 1 + (count == 0)
            )
            if weight == before:
                break
        else:
            point = point._replace(converged=False)
        fits[spike] = point, before
    return [fits[spike] for spike in spikes]
