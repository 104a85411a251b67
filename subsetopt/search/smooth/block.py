"""The directions on which a search under a smooth loss fits its full models."""

from __future__ import annotations

from typing import Any

import numpy as np

from subsetopt.core.newton.block import Block
from subsetopt.numerics.arrays import EPS, Ints, indices
from subsetopt.numerics.rank import RankAnalysis
from subsetopt.numerics.tolerances import RANK_TOLERANCE
from subsetopt.search.space import Space

MOST_IN_FULL = 600  # directions, past which a fit of them all takes longer than a task
TOLERANCE = 0.5  # of a log likelihood; a fit that is this near its end guides the branching well enough


class SearchBlock(Block):
    """A block of sorted features, with what is left of each near dependency as one more direction.

    Every full model holds those, so the dependency is exact there. That can only lower its value.

    Attributes
    ----------
    extras
        The number of such directions. They come last.
    ranks
        Each feature's directions that are in no dependency, or 0 if that is not known.
    """

    def __init__(self, problem: Any, features: Ints) -> None:
        super().__init__(problem, features)
        self.most_in_full = MOST_IN_FULL if problem.ridge else min(MOST_IN_FULL, problem.capacity)
        self.has_full_model = self.directions.size < self.most_in_full
        self.ranks = np.zeros(len(features))
        self.extras = 0
        if self.has_full_model and problem.ridge == 0 and self.directions.size:
            self._find_dependencies()
        self.directions = self.directions.with_sparse_rows()
        likelihood_unit = min(1 / problem.unit, 10 * problem.at_null.value) * problem.outputs / problem.capacity
        self.tolerance = TOLERANCE * likelihood_unit

    def _find_dependencies(self) -> None:
        directions = self.directions
        rows = directions.rows
        outputs = self.problem.outputs
        root = self.problem.root_weights[: self.problem.ones.shape[1]]
        if not self.problem.loss.has_intercept:  # a constant changes nothing, though no intercept stands for it
            rows = rows.copy()
            rows[:, : len(root)] -= rows[:, : len(root)].mean(axis=1, keepdims=True)
        weighted = rows[:, : len(root)] * root
        lengths = np.maximum(np.linalg.norm(weighted, axis=1), 1e-300)
        analysis = RankAnalysis(weighted / lengths[:, None], np.full(len(rows), RANK_TOLERANCE / 2), near=True)
        clear = np.zeros(len(rows))
        clear[analysis.basis] = ~analysis.shares.any(axis=1)
        ends = np.append(0, np.cumsum(clear.repeat(outputs)))
        self.ranks = ends[self.spans.sum(axis=1)] - ends[self.spans[:, 0]]
        mix = analysis.nulls[analysis.ambiguous] / lengths
        mix /= np.linalg.norm(mix @ weighted, axis=1, keepdims=True)
        if not len(mix):
            return
        rounding = np.repeat(4 * EPS * np.abs(mix) @ np.abs(rows).max(axis=1), outputs)
        self.extras = len(rounding)
        self.directions = directions._replace(
            rows=np.vstack([directions.rows, mix @ rows]),
            rounding_error=np.append(directions.rounding_error, 0 * rounding),
            bound_error=np.append(directions.bound_error, rounding),
        )


def root_block(space: Space) -> SearchBlock:
    return SearchBlock(space.problem, np.union1d(indices(space.problem.include), space.free))
