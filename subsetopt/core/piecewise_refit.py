"""The best coefficients on a few columns under a piecewise linear loss, with a bound on their value.

The value is attained by the coefficients. The bound is that of a dual point, so it holds however the fit ended.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from subsetopt.core.source import Source
from subsetopt.losses.piecewise import PiecewiseLoss
from subsetopt.numerics.arrays import Floats
from subsetopt.numerics.interior_point import Ridge, interior_point
from subsetopt.numerics.precise import Basis, Stored, exact_product
from subsetopt.numerics.tolerances import EXACT_RESIDUAL, FEW_OPERATIONS, NEGLIGIBLE_VALUE, SETTLED_REFIT

ROUNDS = 5  # of fitting; one is enough unless some rows dwarf the others
RETREATS = 8  # times that rows are given up on the way to a dual point


@dataclass(frozen=True)
class Anchor:
    """A model from which changes are measured, so that they are small and rounding does them little harm.

    After a change of the fitted values by f, the loss is loss(target, offset + f).
    """

    target: Floats
    offset: Floats
    penalties: Floats  # the terms whose squares the ridge sums


@dataclass(frozen=True)
class LossFit:
    point: Floats  # the coefficients of the stored columns
    value: float
    lower_bound: float
    dual: Floats


class PiecewiseRefit:
    """Minimises the weighted loss and the ridge over some stored columns."""

    def __init__(self, loss: PiecewiseLoss, source: Source, stored: Stored, weights: Floats) -> None:
        self.loss = loss
        self.source = source
        self.stored = stored
        self.weights = weights
        self.low, self.high = loss.box(source.target)

    def _anchor(self, point: Floats) -> Anchor:
        penalties = self.stored.roots * point / self.source.target_length
        if not self.loss.in_units_of_y:
            return Anchor(self.source.target, exact_product(point[None], self.stored.rows)[0], penalties)
        return Anchor(self.source.residual(self.stored, point), np.zeros(len(self.weights)), penalties)

    def _room(self, dual: Floats) -> Floats:
        """Estimate each dual entry's distance from the ends of its box. It is 0 only for an entry of 0 at an end."""
        return (dual - self.low) * (self.high - dual) / (self.high - self.low) + 1e-12 * np.abs(dual)

    def _emphasis(self, dual: Floats) -> Floats:
        """How much each row matters at this dual point. One that is classified with ease does not."""
        return self.weights * np.maximum(np.abs(dual), self._room(dual))

    def _descend(self, anchor: Anchor, basis: Basis) -> tuple[Floats, float, Floats]:
        """The step from the anchor, a value that it attains whatever the rounding, and a dual point."""
        ridge = Ridge(basis.penalties, anchor.penalties)
        box = (self.low, self.high)
        residuals = anchor.target - anchor.offset
        step, dual, _ = interior_point(box, basis.rows, residuals, self.weights, ridge)
        value = self.weights @ self.loss.values(anchor.target, anchor.offset + step @ basis.rows) + ridge.at(step)[0]
        rounding_error = (self.weights * np.abs(dual)) @ (np.abs(anchor.offset) + np.abs(step) @ np.abs(basis.rows))
        return step, float(value + FEW_OPERATIONS * rounding_error), dual

    def _balanced(self, dual: Floats, penalties: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """Move a and u to satisfy X'(weights * a) = 2 roots * u, as a dual point must.

        Each entry of a moves in proportion to its room. Returns a, u, and how far each entry of them can be from
        an exact solution, since rounding leaves the equation slightly unmet.
        """
        basis = self.stored.basis(self._emphasis(dual))
        room = self._room(dual)
        rows = basis.rows * (room > 0)
        solve = Ridge(basis.penalties, penalties).solver(rows, self.weights * room)
        row_moves = solve(rows) * room
        penalty_moves = solve(basis.penalties)
        for _ in range(2):
            unmet = rows @ (self.weights * dual) - 2 * basis.penalties @ penalties
            dual, penalties = dual - unmet @ row_moves, penalties + unmet @ penalty_moves
        unmet = np.abs(rows @ (self.weights * dual) - 2 * basis.penalties @ penalties)
        unmet += FEW_OPERATIONS * (
            np.abs(rows) @ np.abs(self.weights * dual) + 2 * np.abs(basis.penalties) @ np.abs(penalties)
        )
        return dual, penalties, 2 * unmet @ np.abs(row_moves), 2 * unmet @ np.abs(penalty_moves)

    def _lower_bound(self, anchor: Anchor, start: Floats, penalties: Floats) -> float:
        """The value of a dual point near `start` and `penalties`, or 0 if none is found."""
        free_signs = (self.low == 0) * 1.0 - (self.high == 0)  # the way in which a row may run off at no cost
        for _ in range(RETREATS):
            dual, terms, dual_error, terms_error = self._balanced(start, penalties)
            if not ((free_signs != 0) & (free_signs * dual < dual_error)).any():
                break
            # A row that a direction of the model separates from the rest can have no part in a dual point.
            start = np.where(free_signs * dual - dual_error < free_signs * start / 2, 0.0, start)
        else:
            return 0.0
        # The equation is homogeneous, so a point that overshoots the far end of its box can be scaled back.
        ends = np.array([dual - dual_error, dual + dual_error])
        limits = np.where(ends > 0, self.high, self.low)
        shrink = 1 / np.divide(ends, limits, out=np.zeros_like(ends), where=limits != 0).max(initial=1.0)
        ends = np.clip(shrink * ends, self.low, self.high)
        gains, linear = ends * anchor.target, ends * anchor.offset
        terms = shrink * np.array([terms - terms_error, terms + terms_error])
        ridge = (terms * (2 * anchor.penalties - terms)).min(axis=0)
        size = self.weights @ (np.abs(gains) + np.abs(linear)).max(axis=0) + np.abs(ridge).sum()
        lower_bound = self.weights @ (gains - linear).min(axis=0) + ridge.sum() - FEW_OPERATIONS * size
        return float(lower_bound) if lower_bound > 0 else 0.0

    def _is_exact(self, point: Floats) -> bool:
        """Is every row fitted to within rounding, or at no loss, with nothing to pay for a ridge?

        A small mean loss does not show that, since rows of little weight or one huge target give one too.
        """
        anchor = self._anchor(point)
        fitted = np.abs(anchor.target - anchor.offset) <= self.stored.resolution(point) / self.source.target_length
        fitted |= self.loss.values(anchor.target, anchor.offset) == 0
        return bool(fitted.all() and anchor.penalties @ anchor.penalties <= EXACT_RESIDUAL**2)

    def solve(self) -> LossFit:
        """Fit in rounds. Each starts where the last ended, on a basis that suits the rows which still matter."""
        point = np.zeros(len(self.stored.rows))
        emphasis = self.weights
        point[: int(self.stored.centred)] = self.source.target_centre
        best, lower_bound = None, 0.0
        for _ in range(ROUNDS):
            anchor = self._anchor(point)
            basis = self.stored.basis(emphasis)
            step, value, dual = self._descend(anchor, basis)
            point = point + self.source.target_length * step @ basis.mix
            if best is None or value < best.value:
                best = LossFit(point, value, 0.0, dual)
            if best.value <= NEGLIGIBLE_VALUE and self._is_exact(best.point):
                return LossFit(best.point, 0.0, 0.0, best.dual)
            lower_bound = max(lower_bound, self._lower_bound(anchor, dual, anchor.penalties + step @ basis.penalties))
            if lower_bound >= best.value * (1 - SETTLED_REFIT):
                break
            emphasis = self._emphasis(dual)
        assert best is not None
        return LossFit(best.point, best.value, min(lower_bound, best.value), best.dual)
