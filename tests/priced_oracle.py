"""Every subset of a table with factors and dependencies, scored by each criterion; and a search that is cut short."""

import itertools
from functools import cache
from math import comb, log

import numpy as np
from oracle import objective, rank_of, subsets, tangled_table

import subsetopt as so
from subsetopt.search import frontier, launcher

KINDS = ("plain", "nested", "exact", "shares", "mixed", "wide")
CRITERIA = ("aic", "aicc", "bic", "ebic", "gic", "cp", "fpe", "adjusted_r2")


@cache
def enumerated(kind, seed):
    """The table, the estimator's options, the weights, and each allowed subset's objective and rank."""
    X, groups, y = tangled_table(kind, seed)
    include, weights = (1,) * (seed % 3 == 1), 1.0 + np.arange(len(y)) % 2 * (seed % 3 == 2 and kind != "wide")
    fits = {}
    for subset in subsets(len(groups), len(groups), include):
        columns = [j for group in subset for j in groups[group]]
        fits[subset] = objective(X, y, columns, weights=weights), rank_of(X, columns)
    return X, y, {"groups": groups, "include": list(include), "start": "none", "weight_kind": "counts"}, weights, fits


def formula(by, rss, d, picks, n, free, variance, total):
    """The guide's, with lower being better."""
    likelihood = n * log(2 * np.pi * rss / n) + n
    return {
        "aic": likelihood + 2 * (d + 1),
        "aicc": likelihood + 2 * (d + 1) + 2 * (d + 1) * (d + 2) / (n - d - 2),
        "bic": likelihood + log(n) * (d + 1),
        "ebic": likelihood + log(n) * (d + 1) + 2 * log(comb(free, min(picks, free // 2))),
        "gic": likelihood + 1.5 * (d + 1),
        "cp": rss / variance - n + 2 * d,
        "fpe": rss / n * (n + d) / (n - d),
        "adjusted_r2": rss / (n - d) / (total / (n - 1)) - 1,
    }[by]


def criterion(by, kind, seed):
    """Each allowed subset's score."""
    X, y, options, weights, fits = enumerated(kind, seed)
    n, base, (full, full_rank) = weights.sum(), len(options["include"]), fits[max(fits, key=len)]
    variance = 1.0 if kind == "wide" else 2 * n * full / (n - full_rank - 1)
    shared = (n, len(options["groups"]) - base, variance, 2 * n * objective(X, y, (), weights=weights))
    return {
        subset: formula(by, 2 * n * value, rank + 1, len(subset) - base, *shared)
        for subset, (value, rank) in fits.items()
        if kind != "wide" or rank <= n / 2
    }


def price(by):
    return 1.5 if by == "gic" else None


def tuned(by, kind, seed, **changes):
    X, y, options, weights, _ = enumerated(kind, seed)
    return so.Tuned(so.BestSubset(**options | changes), by=by, penalty=price(by)).fit(X, y, weights)


def stopped_after(tasks, monkeypatch, call):
    settle, count = frontier.Frontier.settle, itertools.count()

    def interrupted(self, task, result):
        if next(count) == tasks:
            raise KeyboardInterrupt
        return settle(self, task, result)

    with monkeypatch.context() as patch:
        patch.setattr(launcher, "BUDGET", 1.0)
        patch.setattr(frontier.Frontier, "settle", interrupted)
        return call()
