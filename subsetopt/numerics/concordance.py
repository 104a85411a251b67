"""Harrell's concordance of predicted risks with survival times."""

import numpy as np

from subsetopt.numerics.arrays import Floats, Ints
from subsetopt.numerics.compiled import kernel


@kernel
def _below(sums: Floats, rank: int) -> float:
    """The weight of the ranks up to this one, from a Fenwick tree."""
    total = 0.0
    while rank > 0:
        total = total + sums[rank]
        rank = rank & (rank - 1)
    return total


@kernel
def _pairs(times: Floats, events: Floats, ranks: Ints, weights: Floats, sums: Floats) -> tuple[float, float]:
    """The weight of the concordant pairs and of all, for rows from the latest on, censored ones first."""
    agreeing, compared, later, added = 0.0, 0.0, 0.0, 0
    for i in range(len(times)):
        while added < i and (times[added] > times[i] or events[added] == 0):
            rank = ranks[added]
            later = later + weights[added]
            while rank < len(sums):
                sums[rank] += weights[added]
                rank += rank & -rank
            added += 1
        agreeing += events[i] * weights[i] * (_below(sums, ranks[i] - 1) + _below(sums, ranks[i])) / 2
        compared += events[i] * weights[i] * later
    return agreeing, compared


def concordance(y: Floats, risks: Floats, weights: Floats, strata: Ints | None = None) -> float:
    """Return Harrell's C: the share of comparable pairs in a stratum whose earlier event has the higher risk.

    Equal risks count a half. NaN if there is no such pair.
    """
    totals = np.zeros(2)
    strata = np.zeros(len(y), dtype=np.int64) if strata is None else strata
    order = np.lexsort((y[:, 1], -y[:, 0], strata))
    for rows in np.split(order, np.flatnonzero(np.diff(strata[order])) + 1):
        ranks = np.unique(risks[rows], return_inverse=True)[1] + 1
        totals += _pairs(y[rows, 0], y[rows, 1], ranks, weights[rows], np.zeros(len(rows) + 1))
    return float(totals[0] / totals[1]) if totals[1] else np.nan
