"""Which column's pieces to split, and how."""

from __future__ import annotations

import numpy as np

from subsetopt.numerics.arrays import Bools, Floats
from subsetopt.penalized.pieces import HIGH, LOW, QUADRATIC
from subsetopt.search.minorants.bounds import NodeBounds

LAST_RESORT = 1e-6  # the priority of a split that is unlikely to raise the bound
NULL_EIGENVALUE = 1e-9


def best_split(bounds: NodeBounds, moments: Floats) -> tuple[int, Bools] | None:
    """Return a column, and which pieces are on one side of its split. None if each column has one piece.

    It is the column with the largest coefficient in the relaxation, as weighed by the kind of split that is left.
    """
    table = bounds.table
    firsts = bounds.starts[:-1]
    nearest = np.abs(bounds.problem.pieces.nearest[bounds.allowed])
    is_interval = table[:, LOW] < table[:, HIGH]
    is_outermost = is_interval & (nearest == np.maximum.reduceat(nearest, firsts)[bounds.column])
    splits = (
        (1.0, is_outermost),
        (0.1, nearest > 0),
        (0.05, is_interval),
        (0.01, table[:, HIGH] > 0),
        (LAST_RESORT, np.arange(len(table)) == firsts[bounds.column]),
    )
    is_penalised = bounds.any_by_column(np.count_nonzero(table[:, QUADRATIC:], axis=1) > 0)
    sizes = (moments + 1e-30) * np.where(is_penalised, 1.0, LAST_RESORT)
    scores = np.array(
        [sizes * (rank * (bounds.any_by_column(side) & bounds.any_by_column(~side))) for rank, side in splits]
    )
    kind, column = np.unravel_index(scores.argmax(), scores.shape)
    return (int(column), splits[kind][1]) if scores[kind, column] > 0 else None


def dependent_split(bounds: NodeBounds, incumbent: Floats) -> tuple[int, Bools] | None:
    """Return a split of one column into its unbounded pieces and the rest, such that the rest ends a dependency."""
    is_unbounded = bounds.problem.pieces.is_unbounded[bounds.allowed]
    unbounded = bounds.any_by_column(is_unbounded)[bounds.moving]
    if not unbounded.any():
        return None
    values, vectors = np.linalg.eigh(bounds.gram[np.ix_(unbounded, unbounded)])
    shares = np.zeros(len(incumbent))
    shares[bounds.moving[unbounded]] = np.square(vectors[:, values <= max(values[0], NULL_EIGENVALUE)]).sum(axis=1)
    shares *= (shares > NULL_EIGENVALUE) & bounds.any_by_column(~is_unbounded)
    return (int(np.argmax(shares * (1 + 1e3 * np.abs(incumbent)))), is_unbounded) if shares.any() else None
