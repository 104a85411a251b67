"""Resamples and splits of the rows.

A draw is a new weight for each row, and not a new table. So the copies of a row cannot fall on both sides of a fold,
and whatever else is given row by row, such as groups or fold labels, still applies. Only a bootstrap sample of clusters
needs rows of its own.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from subsetopt.data.rows import Rows
from subsetopt.data.weights import are_whole
from subsetopt.errors import listing, unstated_weights
from subsetopt.losses.base import Loss
from subsetopt.numerics.arrays import Floats, Ints

MOST_UNITS = 10**9  # that NumPy draws from without replacement


class Draw(NamedTuple):
    weights: Floats
    weight_kind: str


@dataclass(frozen=True)
class Units:
    """The independent sampling units: groups of rows, rows, or the observations that a row's count stands for.

    A *block* is a group or a row, and holds one unit or that count of them.
    """

    sizes: Ints  # the units in each block
    block_of: Ints  # for each row
    each: Floats  # the weight that a row gets from one unit of its block
    counted: bool  # whether weights repeat rows
    name: str

    @staticmethod
    def of(rows: Rows, groups: Ints | None, weighting: str) -> Units:
        if weighting == "unstated":
            raise unstated_weights()
        weights = rows.weights
        row_numbers = np.arange(len(rows))
        counted = weighting == "counts"
        if groups is not None:
            return Units((np.bincount(groups, weights) > 0).astype(np.int64), groups, weights, counted, "groups")
        if counted and are_whole(weights) and weights.max() > 1:
            return Units(weights.astype(np.int64), row_numbers, np.ones(len(rows)), counted, "observations")
        return Units((weights > 0).astype(np.int64), row_numbers, weights, counted, "rows")

    @property
    def count(self) -> int:
        return int(self.sizes.sum())

    def with_replacement(self, random: np.random.Generator) -> Ints:
        """Draw a bootstrap sample, and return the number of units taken from each block."""
        taken, present = np.zeros_like(self.sizes), np.flatnonzero(self.sizes)
        taken[present] = random.multinomial(self.count, self.sizes[present] / self.count)
        return taken

    def without_replacement(self, share: float, random: np.random.Generator, kinds: Any = None) -> Ints:
        """Draw this share of the units, stratified by any `kinds`, and return the number taken from each block."""
        kinds = np.zeros(len(self.sizes)) if kinds is None else kinds
        taken = np.zeros_like(self.sizes)
        for kind in np.unique(kinds):
            blocks = np.flatnonzero((kinds == kind) & (self.sizes > 0))
            total = int(self.sizes[blocks].sum())
            if total >= MOST_UNITS:
                taken[blocks] = random.binomial(self.sizes[blocks], share)
            elif total > 1:
                wanted = min(max(round(share * total), 1), total - 1)
                taken[blocks] = random.multivariate_hypergeometric(self.sizes[blocks], wanted)
        return taken

    def draw(self, taken: Ints) -> Draw:
        """Convert the number of units taken from each block into row weights."""
        copies = taken[self.block_of] * (self.each > 0)
        weights = copies * self.each
        if self.counted:
            return Draw(weights, "counts")
        if copies.max() <= 1:
            return Draw(weights, "relative")
        # The n of relative weights is the number of rows, in which every copy must count.
        return Draw(weights * copies.sum() / weights.sum(), "counts")


def reweighted(rows: Rows, weights: Floats) -> Rows:
    """Return the rows with new weights, and with missing numbers imputed from the rows that now have weight."""
    return replace(rows, weight=weights).take(np.arange(len(rows)))


def repeated(rows: Rows, copies: Ints) -> tuple[Rows, Ints]:
    """Repeat each row `copies` times; return the rows and their source indices. Each cluster copy is a new cluster."""
    turns, sources = np.nonzero(np.arange(copies.max())[:, None] < copies)
    taken = rows.take(sources)
    return replace(taken, clusters=np.char.add(np.char.add(turns.astype(str), ":"), taken.clusters)), sources


def shortfall(rows: Rows, weights: Floats, loss: Loss) -> str:
    """Describe what the weighted rows lack for a fit (an event or a class), or return "" if nothing."""
    present = rows.y[weights > 0]
    if loss.survival and not present[:, -1].any():
        return "no event"
    if loss.classifies and len(lost := np.setdiff1d(rows.y, present)):
        return f"no row of the class {listing(lost.tolist())}"
    return ""
