"""The discrete first-order method of Bertsimas, King and Mazumder (2016)."""

from __future__ import annotations

import numpy as np

from subsetopt.core.clock import Clock
from subsetopt.core.problem import Problem
from subsetopt.numerics.arrays import Floats, Support, as_support, largest


def _lipschitz(problem: Problem) -> float:
    """A little above the largest eigenvalue of the Gram matrix with its ridge, by the power method."""
    vector = np.sin(np.arange(1.0, problem.X.count + 1) ** 2)
    every = np.arange(problem.X.count)
    size = 1.0
    for _ in range(20):
        vector = problem.X.correlate(problem.X.combine(every, vector / np.linalg.norm(vector)))
        if (size := float(np.linalg.norm(vector))) == 0:
            return 1.0
    return 1.05 * size + float(problem.ridges.max())


def _descend(problem: Problem, k: int, point: Floats, step: float, clock: Clock) -> Support:
    """Take gradient steps, keeping the k largest features, until the support has stood for a while."""
    support = problem.include
    steady = 0
    for _ in range(1000):
        used = np.flatnonzero(point)
        residual = problem.y - problem.X.combine(used, point[used])
        moved = point + step * (problem.X.correlate(residual) - problem.ridges * point)
        sizes = np.where(problem.candidates, problem.per_feature(moved**2), 0.0)
        top = largest(sizes, k - len(problem.include))
        before = support
        support = as_support([*problem.include, *top[sizes[top] > 0]])
        columns = problem.columns_of(support)
        point = np.zeros(len(point))
        point[columns] = moved[columns]
        steady = steady + 1 if support == before else 0
        if steady == 10:  # jump to where these steps are heading, and see if the support holds there
            point[columns] = problem.refit(support).coefficients
        if steady > 10 or clock.overdue:
            break
    return support


def first_order(problem: Problem, k: int, restarts: int, seed: int | None, clock: Clock) -> Support:
    """The best of a run from zero and of `restarts` runs from random points."""
    step = 1 / _lipschitz(problem)
    random = np.random.default_rng(seed)
    count = problem.X.count
    best = problem.refit(_descend(problem, k, np.zeros(count), step, clock))
    for _ in range(restarts):
        if clock.expired:
            break
        fit = problem.refit(_descend(problem, k, random.standard_normal(count) / np.sqrt(count), step, clock))
        best = fit if fit.value < best.value * (1 - 1e-11) else best
    return best.support
