"""Minimising a concave penalty p(t) through convex ones that lie above it and touch it at the last fit, t0.

    lla, local linear approximation (Zou and Li, 2008):     p'(t0) t, a weighted lasso
    dca, difference of convex functions (Wu and Liu, 2009):  p'(0) t - (p'(0) - p'(t0)) sign(b0) b, a tilted lasso
    lqa, local quadratic approximation (Fan and Li, 2001):   p'(t0) t^2 / (2 t0), a weighted ridge

Each step therefore lowers the objective. The first two differ only for a coefficient that changes its sign.
"""

from __future__ import annotations

import numpy as np

from subsetopt.numerics.arrays import Floats
from subsetopt.penalized import penalties
from subsetopt.penalized.descent import Terms
from subsetopt.penalized.engine import Engine
from subsetopt.penalized.scalar import LEVEL, RIDGE, SCALE, SIGN, TILT
from subsetopt.penalized.working import Point

MOST_STEPS = 2000
RIDGE_STEPS, RIDGE_TOLERANCE = 100, 1e-4  # past these, ridge steps only crawl towards a point that is already chosen
VANISHING = 1e-6  # relative to y: at the very level where a column enters, even linear steps only tend to zero
PERTURBATION = 1e-8  # relative to y, and added to t0 so that the ridge of a zero is finite (Hunter and Li, 2005)


def _moved(engine: Engine, before: Point, after: Point) -> float:
    """Return the largest change of a coefficient between two points, relative to the length of y."""
    working = engine.working
    return float(np.abs(working.padded(after) - working.padded(before)).max(initial=0) / working.length)


def _linear_steps(engine: Engine, alpha: float, point: Point, method: str) -> Point:
    """Solve linearised (lasso) subproblems until the fit converges, or only one if the method is "one_step"."""
    working = engine.working
    for _ in range(MOST_STEPS):
        rows = engine.rows.copy()
        sizes = np.zeros(engine.problem.X.count)
        sizes[working.columns] = working.padded(point) * rows[SCALE, working.columns]
        rows[LEVEL], tilts = engine.penalty.linearised(sizes, alpha * rows[LEVEL], engine.runs, method)
        rows[TILT] = tilts * rows[SCALE]
        before = point
        point = engine.lasso_under(rows, point)
        if method == "one_step" or _moved(engine, before, point) <= engine.recipe.tol:
            return point
    return point._replace(converged=False)


def _ridge_steps(engine: Engine, alpha: float, point: Point) -> Point:
    """Iterate the local quadratic approximation: ridge fits that bring coefficients near zero, but never to it."""
    working = engine.working
    terms = engine.terms(alpha, working.columns)
    scale = terms.rows[SCALE]
    for _ in range(RIDGE_STEPS):
        sizes = (terms.runs.norms(working.padded(point)) + PERTURBATION * working.length) * scale
        slopes = terms.penalty.at(sizes, terms.rows[LEVEL])[1]
        rows = terms.rows.copy()
        rows[RIDGE] += np.divide(slopes * scale**2, sizes, out=np.zeros(len(sizes)), where=sizes > 0)
        rows[LEVEL] = 0.0
        ridge = Terms(penalties.lasso(), rows, terms.runs)
        before = point
        point = working.fit(ridge, point, RIDGE_TOLERANCE / 100, engine.recipe.max_sweeps)
        if _moved(engine, before, point) <= RIDGE_TOLERANCE:
            break
    return point


def _quadratic_fit(engine: Engine, alpha: float, start: Point) -> Point:
    """Fit by local quadratic approximation, then by linear steps, which give the last digits and exact zeros."""
    working = engine.working
    point = _linear_steps(engine, alpha, _ridge_steps(engine, alpha, start), "lla")
    terms = engine.terms(alpha, working.columns)
    values = working.padded(point)
    vanishing = (terms.runs.norms(values) < VANISHING * working.length) & (terms.rows[LEVEL] > 0)
    return point._replace(values=np.where(vanishing, 0.0, values))


def _full_model(engine: Engine) -> Point | None:
    """The fit with no penalty, if the rows determine one."""
    problem, working = engine.problem, engine.working
    if engine.usable.sum() + problem.intercepts >= problem.capacity:
        return None
    working.add(np.flatnonzero(engine.usable))
    fit = problem.refit((), working.columns)
    allowed = fit.coefficients * engine.rows[SIGN, working.columns] >= 0
    return None if problem.diverges(fit) else Point(fit.coefficients * allowed * working.length, fit.intercept)


def _lassos(engine: Engine, alphas: Floats) -> list[Point]:
    penalty = engine.penalty
    engine.penalty = penalties.lasso()
    points = engine.solve(alphas)
    engine.penalty = penalty
    return points


def majorised_path(engine: Engine, alphas: Floats) -> list[Point]:
    """Fit each decreasing alpha by the recipe's method, starting from the lasso, or for "lqa" any full model."""
    method = engine.recipe.method
    full = _full_model(engine) if method == "lqa" else None
    points = _lassos(engine, alphas) if full is None else [full] * len(alphas)
    if method == "lqa":
        return [_quadratic_fit(engine, alpha, point) for alpha, point in zip(alphas, points, strict=True)]
    return [_linear_steps(engine, alpha, point, method) for alpha, point in zip(alphas, points, strict=True)]
