"""Where a smooth loss's quadratic model is taken, and the fits and kernels that form and check it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from subsetopt.core.clock import Clock
from subsetopt.core.newton import state as newton
from subsetopt.core.newton.fit import fit_listed
from subsetopt.core.newton.losses import extremes_address
from subsetopt.core.newton.stopping import run_until
from subsetopt.losses.smooth import DUAL, MASS
from subsetopt.numerics.arrays import Bools, Floats, Ints
from subsetopt.numerics.dense import SPARE
from subsetopt.search.bounds.diagonal import margin
from subsetopt.search.semidefinite import quadratic, ranges
from subsetopt.search.semidefinite.state import EXCLUDED, FREE, INCLUDED, TERM, Workspace
from subsetopt.search.smooth.block import SearchBlock

LEAST_RATE = 1e-3  # times the null model's mean curvature: a row that the full model fits so well is left out
ALWAYS_KEPT = 1e-6  # times that, for the other rows at a centre; losing them could split off further ones
FIRST_DAMPING = 0.5
RETURNING_DAMPING = 0.1  # of a row that was left out
# Damping cannot mend a row of leverage near 1. So a few broken rows are left out, if that costs little.
MOST_STUBBORN = 3
STUBBORN_DAMPING = 0.3
STUBBORN_RESIDUAL = 0.15


class Models(NamedTuple):
    """The quadratic models at a centre, as in `quadratic.Quadratic`, and the rows that they leave out."""

    grams: Floats
    roles: Ints
    scales: Floats
    weights: Floats  # 0 for those rows
    omitted: float  # their loss here
    accepted: float  # the least that this has been since they were chosen


class Centre(NamedTuple):
    """A point, with the damping for the next model. Without `models`, a node starts from a fit of its full model."""

    coefficients: Floats
    damping: Floats | None = None
    models: Models | None = None


class Modeller:
    """Forms the models of one node after another. Its columns are the block's directions, the free features' last.

    Attributes
    ----------
    starts
        Where each free feature's columns begin, and where the last one's end.
    """

    def __init__(self, block: SearchBlock, features: Ints, scale: float, clock: Clock) -> None:
        self.problem = problem = block.problem
        self.clock = clock
        self.tolerance = block.tolerance
        size = block.directions.size
        widths = problem.widths[features]
        free = block.rows_of(tuple(features))[problem.intercepts :]
        held = np.setdiff1d(np.arange(size), free)
        self.starts = len(held) + np.append(0, widths.cumsum())
        self._directions = np.append(held, free)
        self._owners = np.repeat(np.arange(-1, len(widths)), [len(held), *widths])
        self._columns = np.arange(size)
        response = problem.response._replace(weights=problem.response.weights.copy())
        self._fitting = block.fitting(size)._replace(response=response)
        self._by_class = (len(problem.contrasts), -1)
        self.model = quadratic.Quadratic(
            grams=np.zeros((2, size + 1, size + 1)),
            roles=np.zeros(size, dtype=np.int64),
            is_free=np.zeros(size, dtype=bool),
            scales=np.ones((2, size)),
            columns=np.zeros(size, dtype=np.int64),
            vectors=np.zeros((quadratic.VECTORS, size)),
            scale=float(scale),
            margin=float(margin(size + 4, len(problem.offset))),
        )
        self._ranges = ranges.Ranges(
            extremes=extremes_address(problem.loss.__class__),
            cells=np.ones((ranges.CELL_ROWS, self._fitting.cells.shape[1] + SPARE)),
            moves=np.zeros((len(widths) + SPARE, size)),
            by_class=np.zeros((size, len(widths) + SPARE)),
        )

    def take_work(self) -> float:
        """Return the multiplications since the last call."""
        work = float(self._fitting.progress["work"])
        self._fitting.progress["work"] = 0.0
        return work

    def _states_by_column(self, states: Ints) -> Ints:
        return np.append(states, INCLUDED)[self._owners]

    def go_to(self, states: Ints, centre: Centre) -> None:
        """List the columns of the node with these states, and leave out the rows that its centre's models do."""
        by_column = self._states_by_column(states)
        self._columns = columns = np.flatnonzero(by_column != EXCLUDED)
        self.model.is_free[:] = by_column == FREE
        self.model.columns[: len(columns)] = columns
        self._fitting.progress["count"] = len(columns)
        self._fitting.listed[: len(columns)] = self._directions[columns]
        if centre.models is not None:
            self._fitting.response.weights[:] = centre.models.weights

    def fit_in_full(self, start: Centre, limit: float) -> tuple[float, Centre]:
        """Fit the node's full model, unless its lower bound passes the limit first. Returns that bound and the point.

        The rows that it fits all but exactly are left out from here on. Otherwise a subset's dual point would have to
        stay feasible where it is on the very edge.
        """
        fitting = self._fitting
        fitting.progress["damped"] = False
        fitting.progress["least"] = LEAST_RATE * self.problem.stiffness
        fitting.response.weights[:] = self.problem.response.weights
        point = fitting.vectors[newton.POINT, : len(self._columns)]
        point[:] = start.coefficients[self._columns]
        arguments = (fitting, self.problem.at_null.value, float(limit), -1.0, float(self.tolerance))
        run_until(lambda: self.clock.expired, lambda: fit_listed(*arguments), [fitting])
        if self.problem.loss.sums_over_rows:
            masses = fitting.work[MASS, : len(fitting.response.y)].reshape(self._by_class)
            fitting.response.weights.reshape(self._by_class)[:, ~masses.any(axis=0)] = 0.0
            fitting.progress["least"] *= ALWAYS_KEPT
        coefficients = np.zeros(len(self._directions))
        coefficients[self._columns] = point
        damping = np.full(fitting.cells.shape[1], FIRST_DAMPING) if start.damping is None else start.damping
        damping = np.where(damping > ranges.LEAST_DAMPING, damping, RETURNING_DAMPING)
        return float(fitting.progress["lower_bound"]), Centre(coefficients, damping)

    def form_damped(self, centre: Centre, ceiling: float) -> bool:
        """Form the damped model at this centre. Returns False if that fails, or the loss is above the ceiling."""
        self._fitting.vectors[newton.POINT, : len(self._columns)] = centre.coefficients[self._columns]
        self._fitting.cells[newton.DAMPING] = centre.damping
        return bool(quadratic.form_damped(self._fitting, self.model, float(ceiling)))

    def check(self, workspace: Workspace) -> tuple[float, float]:
        """Run `check_ranges` on the terms in the workspace."""
        excess, gain = ranges.check_ranges(self._fitting, self.model, self._ranges, *workspace)
        return excess, gain

    @property
    def next_damping(self) -> Floats:
        return self._ranges.cells[ranges.NEXT_DAMPING, :-SPARE].copy()

    def leave_out_stubborn_rows(self) -> bool:
        """After a check that failed, leave out the rows to blame if they are few and well fitted. True if it did."""
        fitting = self._fitting
        weights = fitting.response.weights.reshape(self._by_class)
        rows = np.flatnonzero(self._ranges.cells[ranges.BROKEN, : weights.shape[1]])
        if len(rows) > MOST_STUBBORN or not self.problem.loss.sums_over_rows:
            return False
        residuals = np.abs(fitting.work[DUAL, : weights.size].reshape(self._by_class)[:, rows]).max(axis=0)
        is_damped = fitting.cells[newton.DAMPING, rows] < STUBBORN_DAMPING
        rows = rows[is_damped & (residuals < STUBBORN_RESIDUAL * weights[0, rows])]
        weights[:, rows] = 0.0
        return len(rows) > 0

    def models(self, accepted: float) -> Models:
        """Add the undamped model to the damped one that is in place, and return both."""
        model = self.model
        weights = self._fitting.response.weights
        omitted = quadratic.form_undamped(self._fitting, model, self.problem.response.weights)
        copies = model.grams.copy(), model.roles.copy(), model.scales.copy(), weights.copy()
        return Models(*copies, omitted, min(accepted, omitted))

    def termless(self, models: Models, states: Ints) -> Bools:
        """Return which features are free, and yet have no term."""
        return (states == FREE) & (np.bincount(self._owners[models.roles == TERM], minlength=len(states)) == 0)

    def worths(self, models: Models, features: Bools) -> Floats:
        """Guess what each of these features with no term takes off the loss.

        One that only moves rows which are left out gains about their residuals. Of any other, nothing is known.
        """
        directions = self._fitting.directions
        outputs = directions.contrasts.shape[1]
        residuals = np.abs(self.problem.at_null.dual).reshape(self._by_class).max(axis=0)
        is_out = models.weights[: len(residuals)] == 0
        worths = []
        for feature in np.flatnonzero(features):
            rows = self._directions[self.starts[feature] : self.starts[feature + 1] : outputs] // outputs
            moved = np.flatnonzero(directions.rows[rows, : len(residuals)].any(axis=0))
            worths.append(residuals[moved].sum() if is_out[moved].all() else np.inf)
        return np.array(worths)

    def leaving_roles(self, models: Models, states: Ints) -> Ints:
        """Return the roles of the listed columns that these states exclude."""
        return models.roles[self._columns[self._states_by_column(states)[self._columns] == EXCLUDED]]
