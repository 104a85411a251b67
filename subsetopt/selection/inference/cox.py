"""What each row adds to the gradient of Cox's partial likelihood, from which Lin and Wei's robust errors come."""

from __future__ import annotations

import numpy as np

from subsetopt.numerics.arrays import Floats, Ints


def _sums(values: Floats, time_of: Ints, times: int) -> Floats:
    sums = np.zeros((times, values.shape[1]))
    np.add.at(sums, time_of, values)
    return sums


def _in_one_stratum(
    columns: Floats, target: Floats, weights: Floats, linear: Floats, counts: Ints, breslow: bool
) -> Floats:
    """Return one stratum's score residuals.

    Under Efron's rule, the r-th of d tied events sees each of them with 1 - r / d of its risk.
    """
    times, time_of = np.unique(target[:, -2], return_inverse=True)
    entries = np.searchsorted(times, target[:, 0], "right") if target.shape[1] == 3 else 0 * time_of
    died = target[:, -1:]
    risks = np.exp(np.maximum(linear - linear.max(), -600.0))[:, None]
    moments = weights[:, None] * risks * np.column_stack([np.ones(len(columns)), columns])
    arriving = _sums(moments, time_of, len(times)) - _sums(moments, entries, len(times) + 1)[1:]
    at_risk = np.cumsum(arriving[::-1], axis=0)[::-1]
    tied = _sums(moments * died, time_of, len(times))
    deaths, mass = _sums(np.column_stack([counts, weights]) * died, time_of, len(times)).T

    # From here there is a row for each event, in the order of time.
    when = np.sort(time_of.repeat(counts * (died[:, 0] > 0)))
    fraction = ((np.arange(len(when)) - np.searchsorted(when, when)) / deaths[when] * (not breslow))[:, None]
    seen = at_risk[when] - fraction * tied[when]
    means = seen / seen[:, :1]  # 1, and then the mean of each column over the risk set
    hazards = (mass[when] / deaths[when])[:, None] / seen[:, :1] * means

    before = np.cumsum(_sums(hazards, when + 1, len(times) + 1), axis=0)
    exposed = before[time_of + 1] - before[entries]
    exposed -= died * _sums(fraction * hazards, when, len(times))[time_of]
    expected = _sums(means[:, 1:] / deaths[when, None], when, len(times))[time_of]
    return died * (columns - expected) - risks * (columns * exposed[:, :1] - exposed[:, 1:])


def score_residuals(
    columns: Floats,
    target: Floats,
    weights: Floats,
    linear: Floats,
    strata: Ints,
    counts: Ints | None,
    breslow: bool = False,
) -> Floats:
    """Return the Cox score residuals per unit of each row's weight, as R's `residuals(fit, "score")` does."""
    counts = np.ones(len(columns), dtype=np.int64) if counts is None else counts
    scores = np.zeros(columns.shape)
    for stratum in np.unique(strata):
        members = strata == stratum
        scores[members] = _in_one_stratum(
            columns[members], target[members], weights[members], linear[members], counts[members], breslow
        )
    return scores
