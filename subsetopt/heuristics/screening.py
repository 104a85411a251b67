"""Marginal screening of very wide data."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from subsetopt.core.problem import Problem
from subsetopt.heuristics.projection import Projection
from subsetopt.numerics.arrays import Floats, Support, as_support, largest
from subsetopt.numerics.tolerances import PROJECTED_PIVOT


def strongest(problem: Problem, scores: Floats, held: Support, k: int) -> Support:
    """Fill `held` up to k features with those whose best column scores highest."""
    by_feature = np.zeros(problem.features)
    np.maximum.at(by_feature, problem.owner, np.abs(scores))
    by_feature[~problem.candidates], by_feature[list(held)] = -1.0, -1.0
    top = largest(by_feature, k - len(held))
    return as_support([*held, *top[by_feature[top] >= 0]])


def sure_screening(problem: Problem, k: int, rounds: int) -> Support:
    """Keep k features in equal batches, each the most correlated with what the earlier ones leave of y.

    Columns are residualised too, so that a feature hidden by its neighbours can surface.
    """
    model = Projection(problem, problem.include)
    base = len(problem.include)
    for done in range(1, rounds + 1):
        scores = model.correlations() / np.sqrt(np.maximum(model.norms, PROJECTED_PIVOT))
        support = strongest(problem, scores, model.support, base + -(-(k - base) * done // rounds))
        if done < rounds:
            model.add(*sorted(set(support) - set(model.support)))
    return support


def bridge_levels(problem: Problem, exponent: float) -> Floats:
    """For each feature, the alpha below which RSS / (2n) + alpha * |s * b|^q of one of its columns is least at b != 0.

    The included features are fitted beside each. With t = |s * b| that objective is v (t - u)^2 / 2 + alpha t^q, which
    first dips below its value at zero where t = 2 u (1 - q) / (2 - q).
    """
    model = Projection(replace(problem, ridge=0.0), problem.include)
    q = exponent
    usable = problem.candidates[problem.owner] & (model.norms > PROJECTED_PIVOT)
    norms = model.norms[usable]
    scale = problem.scale[usable]
    pull = np.abs(model.correlations()[usable])
    pull[pull < problem.resolution[-1]] = 0.0
    sizes = pull / norms * scale * problem.length
    with np.errstate(divide="ignore", invalid="ignore"):  # a column with no scale has no penalty, and always enters
        levels = np.where(scale > 0, norms / scale**2 * sizes ** (2 - q), np.inf)
    by_feature = np.zeros(problem.features)
    np.maximum.at(by_feature, problem.owner[usable], levels)
    return np.asarray(by_feature * (2 * (1 - q) / (2 - q)) ** (1 - q) / (2 - q))


def t_statistics(problem: Problem, labels: Floats) -> Floats:
    """Welch's two-sample statistic of each column, for labels of -1 and 1. Weights count as repeated rows."""
    means = []
    errors = []
    root = problem.root_weights
    for member in (labels < 0, labels > 0):
        share = root**2 @ member
        means.append(problem.X.correlate(root * member) / share)
        variance = np.maximum(problem.X.squares(member * 1.0) / share - means[-1] ** 2, 0.0)
        errors.append(variance / max(share * problem.observations - 1, 1e-9))
    return (means[1] - means[0]) / np.sqrt(errors[0] + errors[1] + 1e-300)


def retained(problem: Problem, seed: int | None) -> Support:
    """Features more correlated with y than any is with a shuffled y, and at most sqrt(n) of them."""
    shuffled = np.random.default_rng(seed).permutation(problem.y / problem.root_weights) * problem.root_weights
    threshold = np.abs(problem.X.correlate(shuffled / (np.linalg.norm(shuffled) or 1.0))).max()
    passing = problem.per_feature((np.abs(problem.correlations) > threshold) * 1.0) * problem.candidates
    count = min(int(np.count_nonzero(passing)), int(np.ceil(np.sqrt(problem.row_count))))
    return strongest(problem, problem.correlations, problem.include, len(problem.include) + count)
