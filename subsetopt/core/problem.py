"""A problem as solvers see it: standardised arrays, with no names and no units."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from subsetopt.core.clock import Clock
from subsetopt.numerics.arrays import Bools, Floats, Ints, Support, indices
from subsetopt.numerics.columns import BLOCK, Columns
from subsetopt.numerics.precise import NOISE, Source
from subsetopt.numerics.qr import BLURRED, solve_block, triangle

COMPRESS_LIMIT = 3000  # columns, past which the triangular factor costs more than it saves
REFINE_LIMIT = 2e9  # rows times columns squared, past which a second look at the stored numbers takes too long


@dataclass(frozen=True)
class Refit:
    """The best coefficients on one support."""

    support: Support
    columns: Ints
    coefficients: Floats
    value: float  # exactly 0 for a fit that is exact to rounding
    independent: Bools  # per column: does it add to the span of those before it?
    intercept: float = 0.0  # least squares needs none, since its columns are centred
    dual: Floats | None = None  # for other losses: the optimal dual point
    floor: float = 0.0  # no coefficients on this support do better; only this may rule a subset out

    @property
    def rank(self) -> int:
        return int(self.independent.sum())


@dataclass(frozen=True)
class Problem:
    """Minimise |y - X b|^2 + ridge * |scale * b|^2 over the coefficients of a few features.

    X's columns and y have unit length, so the empty model has value 1, and `unit` times a value is
    the objective in the user's terms. A feature owns one or more columns.
    """

    X: Columns
    y: Floats
    owner: Ints  # the feature of each column
    norms: Floats  # 1, or 0 for a column that carries nothing
    scale: Floats  # turns a coefficient into the quantity that penalties act on
    resolution: Floats  # the rounding in each column, and last in y
    allowed: Bools  # per feature: not excluded
    root_weights: Floats  # of unit length; the intercept's column
    source: Source
    include: Support = ()
    ridge: float = 0.0
    unit: float = 1.0
    centred: bool = True
    observations: float = 1.0  # see `Design`

    @property
    def features(self) -> int:
        return len(self.allowed)

    @cached_property
    def ridges(self) -> Floats:
        """What the ridge adds to each diagonal entry of the Gram matrix."""
        return self.ridge * self.scale**2

    @cached_property
    def widths(self) -> Ints:
        return np.bincount(self.owner, minlength=self.features)

    @cached_property
    def grouped(self) -> bool:
        return len(self.owner) != self.features or bool((self.owner != np.arange(self.features)).any())

    @cached_property
    def candidates(self) -> Bools:
        """The features that a solver may choose or leave."""
        free = self.allowed & (self.per_feature(self.norms) > 0)
        free[list(self.include)] = False
        return free

    @cached_property
    def _members(self) -> list[Ints]:
        return np.split(np.argsort(self.owner, kind="stable"), np.cumsum(self.widths)[:-1])

    @cached_property
    def gram(self) -> Floats:
        """X'X, with no ridge. For problems of a few thousand columns at most."""
        block = self.X.take(slice(None))
        return block @ block.T

    @cached_property
    def correlations(self) -> Floats:
        return self.X.correlate(self.y)

    def columns_of(self, features: Iterable[int] | Ints) -> Ints:
        """The columns of these features, feature by feature."""
        if not self.grouped:
            return indices(features)
        return np.concatenate([indices([]), *(self._members[feature] for feature in features)])

    def per_feature(self, values: Floats) -> Floats:
        """Sum a quantity over each feature's columns."""
        return np.bincount(self.owner, values, self.features).astype(float) if self.grouped else values

    def with_target(self, columns: Ints) -> tuple[Floats, Floats, Floats]:
        """These columns and then y as rows of a new array, with the ridge and resolution of each."""
        block = np.empty((len(columns) + 1, self.X.rows))
        block[:-1], block[-1] = self.X.take(columns), self.y
        ridges, resolution = np.zeros(len(block)), np.empty(len(block))
        ridges[:-1], resolution[:-1], resolution[-1] = (
            self.ridges[columns],
            self.resolution[columns],
            self.resolution[-1],
        )
        return block, ridges, resolution

    def refit(self, support: Support, columns: Ints | None = None) -> Refit:
        """Solve afresh, by QR, for the coefficients of these features, or of some of their columns."""
        columns = self.columns_of(support) if columns is None else columns
        fit = solve_block(*self.with_target(columns))
        return Refit(
            support, columns, fit.coefficients, fit.value, fit.independent, floor=max(fit.value - fit.error, 0)
        )

    def refined(self, fit: Refit) -> Refit:
        """The same refit, done again from the stored numbers if rounding has blurred its value."""
        used, source = fit.columns[fit.independent], self.source
        if fit.floor >= fit.value * (1 - BLURRED) or len(source.target) * len(used) ** 2 > REFINE_LIMIT:
            return fit
        stored, root = source.take(used, self.ridges[used], self.centred), self.root_weights
        point, basis = source.to_stored(used, fit.coefficients[fit.independent], self.centred), stored.basis(root**2)
        if len(basis.rows) < len(point):
            return fit
        directions = np.hstack([basis.rows * root, basis.penalties])
        start = np.append(source.residual(stored, point) * root, -stored.roots * point / source.target_length)
        step = np.linalg.lstsq(directions.T, start)[0]
        length = float(np.linalg.norm(start - step @ directions))
        error = NOISE * float(np.linalg.norm(np.abs(start) + np.abs(step) @ np.abs(directions)))
        coefficients = np.zeros(len(fit.columns))
        point = point + source.target_length * step @ basis.mix
        coefficients[fit.independent] = source.to_standard(used, point, self.centred)[0]
        return replace(fit, coefficients=coefficients, value=length**2, floor=max(length - error, 0.0) ** 2)

    def residual(self, fit: Refit) -> Floats:
        return self.y - self.X.combine(fit.columns, fit.coefficients)

    def dual_terms(self, residual: Floats) -> tuple[float, Floats]:
        """A number d and a vector a such that every model has a value of at least d - sum (x_j'a)^2 / ridge_j."""
        return float((2 * self.y - residual) @ residual), residual

    def loss_at(self, columns: Ints, coefficients: Floats, intercept: float = 0.0) -> float:
        residual = self.y - self.X.combine(columns, coefficients)
        return float(residual @ residual)

    def restricted(self, features: Ints) -> Problem:
        """The problem on these sorted features alone, renumbered; they must hold the included ones."""
        columns = self.columns_of(features)
        return replace(
            self,
            X=Columns(self.X.take(columns)),
            owner=np.searchsorted(features, self.owner[columns]),
            norms=self.norms[columns],
            scale=self.scale[columns],
            resolution=self.resolution[np.append(columns, -1)],
            allowed=self.allowed[features],
            source=self.source.restricted(columns),
            include=tuple(np.searchsorted(features, self.include).tolist()),
        )

    def compressed(self, clock: Clock | None = None) -> Problem:
        """The same problem on the triangular factor of [X y], so that nothing later depends on n.

        The problem comes back as it is if it is not tall, or if the time runs out first.
        """
        count, rows = self.X.count, self.X.rows
        if rows <= count + 1 or count > COMPRESS_LIMIT:
            return self
        step = max(4 * count if count < 1000 else count + 1, 4 * BLOCK // (count + 1))
        factor = np.empty((count + 1, 0))
        for start in range(0, rows, step):
            if start and clock and clock.expired:
                return self
            part, kept = slice(start, start + step), factor.shape[1]
            block = np.empty((count + 1, kept + len(self.y[part])))
            block[:, :kept] = factor
            block[:-1, kept:], block[-1, kept:] = self.X.take(slice(None), part), self.y[part]
            factor = triangle(block)
        return replace(self, X=Columns(factor[:-1]), y=factor[-1])
