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
def _add(sums: Floats, rank: int, weight: float) -> None:
    while rank < len(sums):
        sums[rank] += weight
        rank += rank & -rank


@kernel
def _pairs(y: Floats, leaving: Ints, ranks: Ints, weights: Floats, sums: Floats) -> tuple[float, float]:
    """The weight of the concordant pairs and of all, for rows from the latest stop on, censored ones first.

    The rows of y are the starts, the stops and the events. `leaving` orders them from the latest start on.
    """
    starts, times, events = y[0], y[1], y[2]
    agreeing, compared, later, added, left = 0.0, 0.0, 0.0, 0, 0
    for i in range(len(times)):
        while added < i and (times[added] > times[i] or events[added] == 0):
            _add(sums, ranks[added], weights[added])
            later = later + weights[added]
            added += 1
        while starts[leaving[left]] >= times[i]:
            _add(sums, ranks[leaving[left]], -weights[leaving[left]])
            later = later - weights[leaving[left]]
            left += 1
        agreeing += events[i] * weights[i] * (_below(sums, ranks[i] - 1) + _below(sums, ranks[i])) / 2
        compared += events[i] * weights[i] * later
    return agreeing, compared


def concordance(y: Floats, risks: Floats, weights: Floats, strata: Ints | None = None) -> float:
    """Return Harrell's C: the share of comparable pairs in a stratum whose earlier event has the higher risk.

    With a column of starts, a row is compared only with the events that it was at risk for. Equal risks count a half.
    NaN if there is no such pair.
    """
    totals = np.zeros(2)
    strata = np.zeros(len(y), dtype=np.int64) if strata is None else strata
    y = y if y.shape[1] == 3 else np.column_stack([np.full(len(y), -np.inf), y])
    order = np.lexsort((y[:, 2], -y[:, 1], strata))
    for rows in np.split(order, np.flatnonzero(np.diff(strata[order])) + 1):
        ranks = np.unique(risks[rows], return_inverse=True)[1] + 1
        totals += _pairs(y[rows].T.copy(), np.argsort(-y[rows, 0]), ranks, weights[rows], np.zeros(len(rows) + 1))
    return float(totals[0] / totals[1]) if totals[1] else np.nan
