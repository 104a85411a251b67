"""Iterated local search: replace some features at random, search from there, and mostly keep what is better."""

from __future__ import annotations

import math

import numpy as np

from subsetopt.heuristics.local_search import LocalSearch, Scored
from subsetopt.numerics.arrays import Support, as_support

MOST_PERTURBED = 12  # features
TEMPERATURE = 0.1  # over the size: about the share by which a worse subset may be accepted


def _perturbed(local: LocalSearch, support: Support, random: np.random.Generator) -> Support:
    problem = local.problem
    free = [feature for feature in support if feature not in problem.include]
    count = int(random.integers(1, min(max(len(free), 1), MOST_PERTURBED) + 1))
    entering = random.choice(np.flatnonzero(problem.candidates), (count + 1) // 2)
    return as_support({*problem.include, *random.permutation(free)[count:], *entering})


def iterate(local: LocalSearch, start: Support, k: int, seed: int, work: float) -> Support:
    """Return the best local optimum of at most k features that is found with about this much more `local.work`."""
    random = np.random.default_rng(seed)
    end = local.work + work
    best = current = Scored(math.inf, start)
    support = start
    while local.problem.candidates.any() and not local.clock.expired:
        trial = local.explore(support, k, random)
        best = min(best, trial)
        if trial.score < current.score * (1 + TEMPERATURE * random.exponential() / max(len(trial.support), 5)):
            current = trial
        if local.work >= end:
            break
        support = _perturbed(local, current.support, random)
    return best.support
