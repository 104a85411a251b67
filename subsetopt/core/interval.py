"""Intervals of a nuisance parameter, on which the search branches as it does on features.

The parameter's values are addressed by their *position*. It runs from 0 to infinity, on a scale where the likelihood
is about equally curved everywhere.
"""

from __future__ import annotations

import math
from typing import NamedTuple

FARTHEST = 60.0  # a position beyond which rounding leaves nothing to compute
NARROWEST = 1e-7  # relative to its end, or to 1; the error of so narrow an interval is rounding
COARSE = 0.5  # an interval in which rounding may lose rank is not split below this width


class Interval(NamedTuple):
    """A range of positions. It may be a single one."""

    low: float
    high: float

    @property
    def is_tail(self) -> bool:
        return self.high == math.inf

    def halves(self, narrowest: float = NARROWEST) -> tuple[Interval, ...]:
        """Bisect the interval. Returns no halves if it is too narrow, or too far out, for a split to help."""
        scale = min(max(self.high, 1e-6), 1.0) if narrowest == NARROWEST else 1.0
        if self.high - self.low < narrowest * scale or self.low > FARTHEST:
            return ()
        middle = 2 * self.low + 1 if self.is_tail else (self.low + self.high) / 2
        return Interval(self.low, middle), Interval(middle, self.high)
