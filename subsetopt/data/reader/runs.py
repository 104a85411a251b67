"""A quick search of all rows for the few that may be subtotals."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from subsetopt.numerics.arrays import Floats

COLUMNS = 8  # are enough to single out a row
LONGEST = 100_000  # rows in a run
NEAR = 0.01  # a share of the sum that allows for rounding


def rows_near_run_sum(columns: Sequence[Floats], start: int, end: int) -> list[int]:
    """The rows before `end` of which at least half of the nonzero numbers are near the sums from `start` up to them."""
    end = min(end, start + LONGEST)
    if end - start < 2:
        return []
    near, held = np.zeros((2, end - start - 1), dtype=np.int64)
    for column in columns[:COLUMNS]:
        values = np.nan_to_num(column[start:end], posinf=0.0, neginf=0.0)
        own, sums = values[1:], np.cumsum(values[:-1])
        near += np.abs(own - sums) < NEAR * np.abs(own)
        held += own != 0
    return [start + 1 + int(row) for row in np.flatnonzero((near > 0) & (2 * near >= held))]
