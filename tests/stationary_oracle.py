"""The global minimum of penalised least squares, as the best of all stationary points. It is in the user's units."""

from itertools import pairwise, product

import numpy as np

import subsetopt as so

# Each penalty of t at the level a, and the values of t / a at which its formula changes.
PENALTIES = {
    "mcp": (so.MCP, {}, lambda t, a: np.where(t < 3 * a, a * t - t**2 / 6, 1.5 * a**2), [3]),
    "sharp mcp": (
        so.MCP,
        {"concavity": 1.2},
        lambda t, a: np.where(t < 1.2 * a, a * t - t**2 / 2.4, 0.6 * a**2),
        [1.2],
    ),
    "scad": (
        so.SCAD,
        {},
        lambda t, a: np.where(t < a, a * t, np.where(t < 3.7 * a, (7.4 * a * t - t**2 - a**2) / 5.4, 2.35 * a**2)),
        [1, 3.7],
    ),
    "capped": (so.CappedL1, {}, lambda t, a: a * np.minimum(t, 2 * a), [2]),
    "capped and l1": (so.CappedL1, {"l1_ratio": 0.3}, lambda t, a: a * (0.7 * np.minimum(t, 2 * a) + 0.3 * t), [2]),
    "hard": (so.HardRidge, {}, lambda t, a: a**2 / 2 * (t > 0), []),
}


def correlated(seed, features=5, rows=25):
    random = np.random.default_rng(seed)
    rho = random.choice([0.3, 0.7, 0.95])
    X = np.sqrt(1 - rho) * random.standard_normal((rows, features)) + np.sqrt(rho) * random.standard_normal((rows, 1))
    y = X @ (random.standard_normal(features) * (random.random(features) < 0.7)) + random.standard_normal(rows)
    return X * random.choice([0.1, 1, 30], features) + 2, y + 5


def _options(penalty, knots, level, low, high):
    """Yield where one standardised coefficient can be: a point, or a range with the quadratic that holds there."""
    edges = [0.0, *(level * knot for knot in knots if level), np.inf]
    yield from ((point, None, None) for point in {0.0, low, high} if low <= point <= high and np.isfinite(point))
    for start, end in pairwise(edges):
        inside = start + (min(end, start + 1 + level) - start) * np.array([0.25, 0.5, 0.75])
        quadratic, linear, _ = np.polyfit(inside, penalty(inside, level), 2)
        yield from ((None, quadratic, sign * linear) for sign in (1, -1) if (high if sign > 0 else -low) > start)


def global_minimum(X, y, penalty, knots, levels, ridge=0.0, weights=None, bounds=None):
    """Return the least objective and its coefficients. `ridge` and `levels` may be arrays, and `bounds` is two rows."""
    rows, count = X.shape
    weights = np.ones(rows) / rows if weights is None else weights / weights.sum()
    X, y = X - weights @ X, y - weights @ y
    deviations = np.sqrt(weights @ X**2)
    Z = X / deviations
    levels, ridge = np.broadcast_to(levels, count), np.broadcast_to(ridge, count)
    low, high = np.outer([-np.inf, np.inf], deviations) if bounds is None else bounds * deviations
    gram, pull = Z.T * weights @ Z + np.diag(ridge), Z.T * weights @ y
    options = [np.array(list(_options(penalty, knots, *each)), float) for each in zip(levels, low, high, strict=True)]
    places = np.array(list(product(*(range(len(each)) for each in options))))
    points, quadratic, linear = np.stack([each[places[:, j]] for j, each in enumerate(options)]).T
    is_free = np.isnan(points)
    systems = np.where(is_free[:, :, None], gram + 2 * quadratic[:, :, None] * np.eye(count), np.eye(count))
    regular = np.abs(np.linalg.det(systems)) > 1e-11
    solved = np.linalg.solve(systems[regular], np.where(is_free, pull - linear, points)[regular][:, :, None])[:, :, 0]
    candidates = np.clip(np.where(is_free[regular], solved, points[regular]), low, high)
    values = (y - candidates @ Z.T) ** 2 @ weights / 2 + candidates**2 @ ridge / 2
    values += penalty(np.abs(candidates), levels).sum(axis=1)
    return values.min(), candidates[values.argmin()] / deviations
