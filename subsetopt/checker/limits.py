"""What a claim means for one subset: its score, and the value below which it would refute the bound."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from flint import arb

from subsetopt.checker.columns import Columns, U, rational
from subsetopt.checker.spans import Spans
from subsetopt.numerics.caching import cached_method

TOLERANCE = 1e-6  # relative, on a subset's objective
LOGARITHMIC = ("aic", "aicc", "bic", "ebic", "gic")


class Scores:
    """The objective, or a criterion with lower being better, as offset + slope * value or that in log(value)."""

    def __init__(self, claim: dict[str, Any], spans: Spans, columns: Any, included: int, free: int) -> None:
        """Set up the score. `columns` may be used, and `free` counts the features that may be chosen or left."""
        self.spans = spans
        self.columns = columns
        self.free = free
        self.included = included
        data: Columns = spans.data
        self.name = claim["criterion"]
        self.penalty = claim["penalty"]
        self.intercepts = int(data.intercept)
        self.unit = arb(data.lengths[-1]) ** 2  # the mean square at a value of 1
        total = sum(map(arb, data.weights.tolist()), arb(0))
        rows = len(data.weights)
        self.n = total if claim["weights_are_counts"] else arb(rows)
        self.log_weight = arb(0)
        if self.name in LOGARITHMIC and not claim["weights_are_counts"]:
            self.log_weight = (
                sum(((arb(weight) * rows / total).log() for weight in data.weights.tolist()), arb(0)) / rows
            )
        self.most_rank = rows / 2 if claim["wide"] and self.name else math.inf
        self._line = cached_method(self._uncached_line)
        self._noise = cached_method(self._uncached_noise)

    def _uncached_noise(self) -> arb:
        """Estimate the noise variance from the model of all features, on the scale of a value."""
        basis = self.spans.basis(self.columns).columns
        return self.spans.ball(basis) / (self.n - len(basis) - self.intercepts)

    def _uncached_line(self, size: int, rank: int) -> tuple[arb, arb] | None:
        """Return the score's offset and slope, or None if it is undefined. Neither falls as size or rank grows."""
        n = self.n
        count = rank + self.intercepts
        if self.name is None:
            return arb(0), self.unit / 2
        if rank > self.most_rank or n - count <= (2 if self.name == "aicc" else 0):
            return None
        if self.name == "cp":
            return 2 * count - n, 1 / self._noise()
        if self.name == "fpe":
            return arb(0), self.unit * (n + count) / (n - count)
        if self.name == "adjusted_r2":
            return arb(-1), (n - self.intercepts) / (n - count) / self.spans.ball(self.columns[:0])
        price = {"aic": arb(2), "aicc": arb(2), "bic": n.log(), "ebic": n.log()}.get(self.name)
        offset = (arb(self.penalty) if price is None else price) * (count + 1)
        offset += n * (1 + (2 * arb.pi() * self.unit).log() - self.log_weight)
        if self.name == "aicc":
            offset += 2 * (count + 1) * (count + 2) / (n - count - 2)
        if self.name == "ebic":
            offset += 2 * arb(math.comb(self.free, min(size - self.included, self.free // 2))).log()
        return offset, n

    def is_defined(self, size: int, rank: int) -> bool:
        return self._line(size, rank) is not None

    def limit(self, score: float, size: int, rank: int) -> float:
        """Return an upper bound on the value at which a subset has this score, or 0 if it cannot score that low."""
        if score == -math.inf or (line := self._line(size, rank)) is None:
            return 0.0
        value = (arb(rational(score)) - line[0]) / line[1]
        value = value.exp() if self.name in LOGARITHMIC else value
        return max(float(value.upper()) * (1 + 4 * U), 0.0) if value.is_finite() else np.inf
