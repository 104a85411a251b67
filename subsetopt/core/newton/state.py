"""The arrays that one fit works in."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from subsetopt.core.newton.losses import Addresses, addresses
from subsetopt.losses.base import Response
from subsetopt.losses.smooth import WORK_ROWS
from subsetopt.numerics.arrays import Floats, Ints
from subsetopt.numerics.jit.structs import by_reference
from subsetopt.numerics.lanes import padded
from subsetopt.numerics.records import record_type

# Rows of `Fitting.cells`.
ANCHOR = 0  # the fitted values where all coefficients are zero
FITTED = 1
CHANGE = 2  # that the Newton step makes to them
TRIAL, SPARE = 3, 4  # scratch
DAMPING = 5  # the share of the Hessian that a `damped` system has; it is the same within a block of cells

# Rows of `Fitting.vectors`, which has an entry for each listed direction.
POINT = 0
PULL = 1  # minus the gradient
STEP = 2
SIZE = 3  # the root of its curvature, were the Hessian its diagonal
PEAK = 4  # its largest entry in a cell that is not left out
DEVIATION = 5  # the root of the inverse Hessian's diagonal
STATUS = 6  # one of the three values below
COLLINEAR = 7  # positive if it takes part in a dependency
LINKS, SHARES, MOVE = 8, 9, 10  # scratch

STRIP = 8  # directions whose rows of the Hessian are computed together
MOST_FILLED = 0.12  # the share of nonzero entries up to which a design column is also kept as sparse

INDEPENDENT = 0.0
DEPENDENT = 1.0  # on those before it, to within rounding, in the cells that are not left out
AMBIGUOUS = 2.0  # neither of those is certain, so there is no bound

PROGRESS = record_type(
    [
        ("count", "i8"),  # of the listed directions
        ("least", "f8"),  # rates below this are left out
        ("value", "f8"),
        ("lower_bound", "f8"),  # no coefficients on the listed directions go below this
        ("decrement", "f8"),  # twice what the Newton step is expected to gain
        ("pressure", "f8"),  # the sum of the duals' sizes
        ("offset", "f8"),  # the largest size of the anchor
        ("work", "f8"),  # roughly, in multiplications
        ("limit", "f8"),  # past this much work no further system is set up; another thread may lower it
        ("stopped", "?"),  # that has happened
        ("damped", "?"),
        ("measured", "?"),  # the system and the step are those of the current point
        ("bounded", "?"),  # and that step gives a bound
    ]
)


@by_reference
class Directions(NamedTuple):
    """How coefficients move the fitted values. After the loss's cells come those whose squares are the ridge.

    With several outputs, each row stands for one direction per output, as in `numerics/stacked.py`, and each of its
    ridge entries for one cell per output.
    """

    rows: Floats  # a design column and then its ridge entries, padded with zeros
    contrasts: Floats
    ridged: int  # how many ridge entries a row has
    rounding_error: (
        Floats  # for each: the rounding of the stored numbers in any entry, besides a few units in its last place
    )
    bound_error: Floats  # likewise, an error that must come off any bound
    nonzeros: Ints  # the places of the sparse rows' entries
    starts: Ints  # where each row's begin among them; a dense row has none

    @staticmethod
    def of(
        rows: Floats,
        penalties: Floats,
        contrasts: Floats,
        rounding_error: Floats | None = None,
        bound_error: Floats | None = None,
    ) -> Directions:
        """Build the padded directions. Every argument but the contrasts has an entry for each design column."""
        count, observations = rows.shape
        ridged = penalties.shape[1]
        outputs = contrasts.shape[1]
        whole = np.empty((count, padded(observations + ridged)))
        whole[:, :observations] = rows
        whole[:, observations : observations + ridged] = penalties
        whole[:, observations + ridged :] = 0.0
        return Directions(
            rows=whole,
            contrasts=np.array(contrasts, order="C"),
            ridged=ridged,
            rounding_error=np.zeros(count * outputs) if rounding_error is None else rounding_error.repeat(outputs),
            bound_error=np.zeros(count * outputs) if bound_error is None else bound_error.repeat(outputs),
            nonzeros=np.empty(0, dtype=np.int64),
            starts=np.zeros(count + 1, dtype=np.int64),
        )

    def with_sparse_rows(self) -> Directions:
        """List the nonzero entries of the rows that have few, such as a factor's indicators."""
        is_nonzero = self.rows != 0
        is_nonzero[np.count_nonzero(is_nonzero, axis=1) > MOST_FILLED * self.rows.shape[1]] = False
        starts = np.append(0, np.cumsum(np.count_nonzero(is_nonzero, axis=1)))
        return self._replace(nonzeros=np.flatnonzero(is_nonzero) % self.rows.shape[1], starts=starts)

    @property
    def size(self) -> int:
        """The number of directions."""
        return len(self.rounding_error)


@by_reference
class Fitting(NamedTuple):
    loss: Addresses
    response: Response
    directions: Directions
    listed: Ints  # the directions in use
    dense: Ints  # scratch
    progress: Any
    cells: Floats
    work: Floats  # the loss's
    curved: Floats  # the Hessian times some rows; with several outputs, times two and then the weights that give that
    hessian: Floats  # its lower triangle
    root: Floats  # the inverse of its Cholesky factor, with zeros for directions that are not independent
    vectors: Floats

    @staticmethod
    def of(loss: Any, response: Response, directions: Directions, anchor: Floats, room: int, least: float) -> Fitting:
        """Allocate the arrays of a fit with up to `room` listed directions."""
        length = padded(len(response.y) + directions.ridged * directions.contrasts.shape[1])
        cells = np.zeros((DAMPING + 1, length))
        progress = np.zeros(1, PROGRESS)[0]
        progress["limit"] = np.inf
        cells[ANCHOR, : len(anchor)] = anchor
        progress["least"], progress["offset"] = least, np.abs(anchor).max()
        return Fitting(
            loss=addresses(loss.__class__),
            response=response,
            directions=directions,
            listed=np.zeros(room, dtype=np.int64),
            dense=np.zeros(room, dtype=np.int64),
            progress=progress,
            cells=cells,
            work=np.zeros((WORK_ROWS, cells.shape[1])),
            curved=np.zeros((STRIP, directions.rows.shape[1])),
            hessian=np.empty((room, room)),
            root=np.zeros((room, room)),
            vectors=np.zeros((MOVE + 1, room)),
        )
