"""The coordinate-descent engine: warm starts, a working set, and a check of every other column."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from subsetopt.core.duplicates import Duplicates
from subsetopt.core.problem import Problem
from subsetopt.numerics.arrays import Floats, Ints, largest
from subsetopt.penalized.descent import SMALL, Terms
from subsetopt.penalized.penalties import Penalty, lasso
from subsetopt.penalized.runs import Runs
from subsetopt.penalized.scalar import LEVEL, RIDGE, SCALE, SIGN, TILT
from subsetopt.penalized.smooth import SmoothSet
from subsetopt.penalized.working import GRAM_LIMIT, Point, WorkingSet

BATCH = 4  # levels solved on the working set before one pass over X checks them all


@dataclass(frozen=True)
class Recipe:
    """The specification of a penalised objective, apart from its level alpha."""

    penalty: Penalty
    factors: Floats | None = None  # per column, on alpha; infinity keeps a column out
    signs: Floats | None = None  # per column: 1, -1, or 0 for a free one
    l1_ratio: float = 1.0  # the rest of alpha is a ridge
    runs: Runs | None = None  # by default each design column's classes or targets
    ridge_factors: Floats | float = 1.0  # per column, on the problem's ridge
    method: str = "cd"  # how a nonconvex penalty is to be minimised
    tol: float = 1e-8
    max_sweeps: int = 100_000


class Engine:
    """Fits one recipe to one problem at any levels. Included features carry no penalty and no ridge."""

    def __init__(self, problem: Problem, recipe: Recipe) -> None:
        self.problem = problem
        self.recipe = recipe
        self.penalty = recipe.penalty
        self.working = WorkingSet(problem) if problem.loss.quadratic else SmoothSet(problem)
        count = problem.X.count
        factors = np.ones(count) if recipe.factors is None else recipe.factors
        scale = np.where(problem.candidates[problem.owner], problem.scale, 0.0)
        self.usable = problem.allowed[problem.owner] & (problem.norms > 0) & (np.isfinite(factors) | (scale == 0))
        self.allowed = self.usable.copy()  # `usable` may yet lose the copies of a column
        signs = np.zeros(count) if recipe.signs is None else recipe.signs
        levels = np.where(self.usable & (scale > 0), factors, 0.0)
        ridges = problem.ridge * recipe.ridge_factors
        self.rows = np.array([levels, scale, ridges * scale**2, signs, np.zeros(count)])
        self.runs = recipe.runs or Runs.of_width(problem.outputs, count)
        plain = problem.ridge == 0 and recipe.l1_ratio == 1 and not signs.any()  # a copy may have the other sign
        if plain and self.penalty.sparse and not problem.grouped:
            self._leave_out_copies()
        self.working.add(np.flatnonzero(self.usable & (self.rows[LEVEL] == 0)))

    def _leave_out_copies(self) -> None:
        """Exclude duplicate columns, since moving their weight to the first copy never raises such a penalty."""
        if self.problem.X.count * self.problem.X.rows < 5e7 and self.problem.X.count <= 6000:
            columns = np.flatnonzero(self.usable)
            first = Duplicates(self.problem).first(columns)
            alike = np.isclose(self.rows[:, first], self.rows[:, columns], rtol=1e-12, atol=0).all(axis=0)
            self.usable[columns[alike & (first != columns)]] = False

    def terms(self, alpha: float, columns: Ints | None = None) -> Terms:
        rows = self.rows.copy() if columns is None else self.rows.take(columns, axis=1)
        if self.recipe.l1_ratio < 1:
            rows[RIDGE] += alpha * (1 - self.recipe.l1_ratio) * rows[LEVEL] * rows[SCALE] ** 2
        rows[LEVEL] *= alpha * self.recipe.l1_ratio
        return Terms(self.penalty, rows, self.runs if columns is None else self.runs[columns])

    @cached_property
    def null(self) -> tuple[Point, Floats]:
        """The model of the unpenalised columns alone, and the negative gradient there."""
        working = self.working
        point = working.fit(self.terms(0.0, working.columns), working.origin(), 1e-13, 10_000)
        return point, self.problem.X.correlate(working.residuals([point])[0])

    @cached_property
    def largest_alpha(self) -> float:
        """The least alpha at which no penalised column enters; for a non-sparse penalty, one that shrinks heavily."""
        pull = self.null[1]
        rows = self.rows
        penalised = np.flatnonzero((rows[LEVEL] > 0) & self.usable & (pull * rows[SIGN] >= 0))
        ratios = self.runs[penalised].norms(pull[penalised]) / (rows[LEVEL] * rows[SCALE])[penalised]
        if not np.abs(pull[penalised]).max(initial=0) > 1e-13 * self.working.length:
            return 1.0
        alpha = float(ratios.max()) * (1 + 1e-12) / max(self.recipe.l1_ratio, 1e-3)
        if self.penalty.is_elastic_net:
            return alpha
        if not self.penalty.sparse:
            return 100 * alpha ** (2 - self.penalty.table[0, 0])

        def enters(level: float) -> bool:
            return bool(
                self.terms(level, penalised).entering(pull[penalised], self.working.curvatures[penalised]).any()
            )

        low = alpha * (1 - 1e-6)
        high = alpha
        while enters(high) and high < 1e250:
            low = high
            high = 4 * high
        while not enters(low) and low > 1e-250:
            low, high = low / 4, low
        while high > low * (1 + 2e-6):
            middle = np.sqrt(low) * np.sqrt(high)
            low, high = (middle, high) if enters(middle) else (low, middle)
        return float(high)

    def _violators(self, alpha: float, pull: Floats) -> Ints:
        """Return the columns outside the working set that violate optimality, only the strongest if many do."""
        working = self.working
        outside = np.flatnonzero(self.usable & ~working.member)
        outside = outside[self.terms(alpha, outside).entering(pull[outside], working.curvatures[outside])]
        runs = self.runs[outside]
        strength = runs.firsts(runs.norms(pull[outside]) / (self.rows[LEVEL, outside] * self.rows[SCALE, outside]))
        chosen = np.zeros(len(strength), dtype=bool)
        chosen[largest(strength, max(100, len(working.columns) // self.problem.outputs))] = True
        return outside[runs.spread(chosen)]

    def _fit(self, alpha: float, start: Point, tolerance: float) -> Point:
        return self.working.fit(self.terms(alpha, self.working.columns), start, tolerance, self.recipe.max_sweeps)

    def _close_gap(self, alpha: float, point: Point, residual: Floats, pull: Floats) -> Point:
        """Refit with tighter tolerances until the duality gap, where one is defined, is within `tol`."""
        if not (self.penalty.is_elastic_net and point.converged and alpha * self.recipe.l1_ratio > 0):
            return point
        if self.rows[TILT].any():  # where a tilt cancels the level, no shrunken residual is dual feasible
            return point
        terms = self.terms(alpha)
        tolerance = self.recipe.tol
        working = self.working
        while (gap := working.duality_gap(terms, point, residual, pull * self.usable)) > self.recipe.tol:
            if tolerance < 1e-15 or not point.converged:
                return point._replace(converged=point.converged and gap < np.sqrt(self.recipe.tol))
            tolerance /= 100
            point = self._fit(alpha, point, tolerance)
            residual = working.residuals([point])[0]
            pull = pull.copy()
            pull[working.columns] = self.problem.X.correlate_some(working.columns, residual)
        return point

    def _ahead(self, fits: list[Point], alphas: Sequence[float] | Floats) -> Point | None:
        """Extrapolate the last two fits to a warm start, with no sign changes. Only convex penalties get one."""
        if not self.penalty.convex or len(fits) < 2 or not alphas[-3] > alphas[-2] > alphas[-1]:
            return None
        share = min((alphas[-1] - alphas[-2]) / (alphas[-2] - alphas[-3]), 1.0)
        before, last = self.working.padded(fits[-2]), self.working.padded(fits[-1])
        values = last + share * (last - before)
        intercept = fits[-1].intercept
        return Point(values * (values * last > 0), intercept + share * (intercept - fits[-2].intercept))

    def path(self, alphas: Sequence[float] | Floats, start: Point | None = None) -> list[Point]:
        """Fit each level from the solution at the one before."""
        working = self.working
        tolerance = self.recipe.tol / 30
        points: list[Point] = []
        point, pull = self.null
        point = start or point
        drift = 0 * pull
        last = None
        if self.problem.X.count <= SMALL or not self.penalty.sparse:
            working.add(np.flatnonzero(self.usable))
        warm_starts: dict[int, Point] = {}
        while len(points) < len(alphas):
            complete = bool(working.member[self.usable].all())
            batch = range(len(points), len(alphas) if complete else min(len(points) + BATCH, len(alphas)))
            has_room = len(working.columns) < GRAM_LIMIT // 2  # guesses must not cost the working set its Gram matrix
            if not complete and has_room and (points or not start):
                ahead = pull if last is None else pull + drift * (alphas[batch[-1]] - last)
                working.add(self._violators(0.92 * alphas[batch[-1]], ahead))
            trials = [point]
            for index in batch:
                guess = (
                    warm_starts.get(index)
                    or self._ahead([*points[-2:], *trials[1:]], alphas[: index + 1])
                    or trials[-1]
                )
                trials.append(self._fit(alphas[index], guess, tolerance))
            residuals = working.residuals(trials[1:])
            pulls = self.problem.X.correlate(residuals)
            missed = [() if complete else self._violators(alphas[i], p) for i, p in zip(batch, pulls, strict=True)]
            for index, trial, residual, new, missing in zip(batch, trials[1:], residuals, pulls, missed, strict=True):
                if len(missing) or index > len(points):
                    working.add(np.asarray(missing, dtype=np.int64))
                    if self.penalty.convex or index == len(points):
                        warm_starts[index] = trial
                    continue
                if last is not None and alphas[index] != last and self.penalty.convex:  # any other path jumps
                    drift = (new - pull) / (alphas[index] - last)
                point = self._close_gap(alphas[index], trial, residual, new)
                pull = new
                last = alphas[index]
                points.append(point)
        return points

    def approach(self, alphas: Floats, origin: float | None = None) -> tuple[Floats, Ints]:
        """Insert intermediate levels between distant alphas. Return all levels and the given ones' positions.

        Small steps keep the working set small, and keep a nonconvex fit on the path from the empty model.
        """
        density = 8 if self.penalty.convex else 30
        levels = [origin or self.largest_alpha]
        positions = []
        for alpha in alphas:
            lowest = max(alpha, 1e-6 * self.largest_alpha)
            if self.penalty.sparse and 0 < lowest < levels[-1]:
                levels.extend(np.geomspace(levels[-1], lowest, int(density * np.log10(levels[-1] / lowest)) + 1)[1:-1])
            positions.append(len(levels) - 1)
            levels.append(alpha)
        return np.array(levels[1:]), np.array(positions)

    def solve(self, alphas: Floats) -> list[Point]:
        """Fit the model at each of these decreasing alphas."""
        levels, positions = self.approach(alphas)
        points = self.path(levels)
        return [points[position] for position in positions]

    def coefficients(self, point: Point) -> tuple[Ints, Floats]:
        """The nonzero columns, in order, and their coefficients in the problem's scale."""
        used = np.flatnonzero(self.runs[self.working.columns].norms(self.working.padded(point)))
        used = used[np.argsort(self.working.columns[used])]
        return self.working.columns[used], point.values[used] / self.working.length

    def penalty_at(self, alpha: float, columns: Ints, coefficients: Floats) -> float:
        """Return what the penalty and the ridge add to the objective. The coefficients are in the problem's scale."""
        return self.terms(alpha, columns).at(coefficients * self.working.length)[0] if len(columns) else 0.0

    def lasso_under(self, rows: Floats, start: Point) -> Point:
        """Solve the lasso with the levels, ridges and tilts in `rows` in place of the recipe's."""
        saved = self.penalty, self.rows
        self.penalty = lasso()
        self.rows = rows
        try:
            return self.path([1.0], start)[0]
        finally:
            self.penalty, self.rows = saved
