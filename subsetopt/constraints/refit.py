"""Least squares on one support under linear constraints on the coefficients.

SciPy's `nnls` finds the active rows, as a least-distance problem (Lawson and Hanson, chapter 23). Nothing rests on
its having succeeded: the point is checked against the rows, and the lower bound comes from duality.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.linalg import lu, pinv
from scipy.optimize import linprog, nnls

from subsetopt.constraints.box import within_box
from subsetopt.constraints.rows import Constraints, Rows
from subsetopt.core.problem import Problem, Refit
from subsetopt.numerics.arrays import EPS, Bools, Floats, Support
from subsetopt.numerics.tolerances import ARITHMETIC, COEFFICIENT_TOLERANCE, SETTLED_PROGRAM

LEAST_SINGULAR_VALUES = (1e-6, 1e-10, 1e-3)  # that the least-distance problem is shown, in turn


class _Program:
    """Minimise |design x - target|^2 subject to matrix x <= limits."""

    def __init__(self, problem: Problem, fit: Refit, matrix: Floats, limits: Floats) -> None:
        self.design = np.vstack([problem.X.take(fit.columns).T, np.diag(np.sqrt(problem.ridges[fit.columns]))])
        self.target = np.append(problem.y, np.zeros(len(fit.columns)))
        self.matrix = matrix
        self.limits = limits
        self.resolution = problem.resolution[np.append(fit.columns, -1)]
        left, self.sizes, self.directions = np.linalg.svd(self.design, full_matrices=False)
        self.real = np.arange(len(self.sizes)) < fit.rank  # the other directions are dependencies
        self.rotated_target = np.where(self.real, self.target @ left, 0.0)

    def _slack(self, point: Floats) -> tuple[Floats, Floats]:
        """Return each constraint's slack, and the size of its terms."""
        return self.limits - self.matrix @ point, np.abs(self.matrix) @ np.abs(point)

    def allows(self, point: Floats) -> bool:
        slack, size = self._slack(point)
        return bool((slack >= -COEFFICIENT_TOLERANCE * size).all())

    def least_distance(self, least_singular: float) -> Floats:
        """Solve the program as a least-distance problem, with singular values raised to at least `least_singular`."""
        inverse = self.directions.T / np.maximum(self.sizes, least_singular)
        centre = self.rotated_target * np.minimum(self.sizes / least_singular, 1)
        normals = self.matrix @ inverse
        lengths = np.linalg.norm(normals, axis=1)
        excess = (normals @ centre - self.limits) / lengths
        reach = excess.max() if excess.max() > 0 else 1.0
        system = np.vstack([-normals.T / lengths, excess / reach])
        goal = np.append(np.zeros(len(centre)), 1.0)
        weights = nnls(system, goal, maxiter=30 * len(excess))[0]
        miss = system @ weights - goal
        step = -reach * miss[:-1] / miss[-1] if miss[-1] < -1e-12 else 0.0
        return self.polished(inverse @ (centre + step), weights > 0)

    def polished(self, start: Floats, active: Bools) -> Floats:
        """The best point at which these rows are equations. Dependencies stay as they are at `start`.

        Each row is solved for one coefficient. Unlike a rotation, that keeps the digits of its small weights.
        """
        matrix = self.matrix[active]
        limits = self.limits[active]
        count = int(active.sum())
        order = np.argsort(lu(matrix.T, p_indices=True)[0]) if count and len(start) > 1 else np.arange(len(start))
        solved = order[:count]
        free = order[count:]
        point = start.copy()

        def meet_rows() -> None:
            point[solved] = 0.0
            for _ in range(3):
                point[solved] += np.linalg.solve(matrix[:, solved], limits - matrix @ point)

        meet_rows()
        if len(free):
            moves = self.design[:, free] - self.design[:, solved] @ np.linalg.solve(matrix[:, solved], matrix[:, free])
            point[free] += pinv(moves, atol=self.resolution[:-1].max()) @ (self.target - self.design @ point)
            meet_rows()
        for row in np.flatnonzero(np.count_nonzero(self.matrix, axis=1) == 1):  # a simple bound holds to the last bit
            if active[row] or self.matrix[row] @ point > self.limits[row]:
                bounded = self.matrix[row] != 0
                point[bounded] = self.limits[row] / self.matrix[row, bounded]
        return point

    def points(self) -> Iterator[Floats]:
        """Candidates for the optimum, the most promising first."""
        for least_singular in LEAST_SINGULAR_VALUES:
            with suppress(RuntimeError, np.linalg.LinAlgError):  # nnls did not settle, or chose dependent rows
                yield self.least_distance(least_singular)

    def bracket(self, point: Floats) -> tuple[float, float]:
        """The value at a point, and a lower bound under every point that meets the rows.

        With the residual r and any prices p >= 0, let e = design'r - matrix'p. No feasible point is lower than this
        one by more than 2 p'slack + e' (design'design)^-1 e.
        """
        residual = self.target - self.design @ point
        (slack, size) = self._slack(point)
        length = float(np.linalg.norm(residual))
        pull = residual @ self.design
        tight = slack <= 1e-9 * size
        moved = ARITHMETIC * float(self.resolution @ np.append(np.abs(point), 1))
        if length <= moved / ARITHMETIC < 1e-6:
            return 0.0, 0.0
        prices = np.zeros(len(slack))
        if tight.any():
            with suppress(RuntimeError):
                prices[tight] = nnls(self.matrix[tight].T, pull, maxiter=30 * len(slack))[0]
        unmet = np.abs(self.directions @ (pull - prices @ self.matrix))
        noise = np.abs(self.directions) @ (self.resolution[:-1] * length + 4 * EPS * prices @ np.abs(self.matrix))
        if (unmet > 4 * np.linalg.norm(noise) + moved)[~self.real].any():  # a dependency may lead further down
            return length**2, 0.0
        step = (unmet + ARITHMETIC * noise)[self.real] / self.sizes[self.real]
        descent = 2 * prices @ (np.maximum(slack, 0) + COEFFICIENT_TOLERANCE * size) + step @ step
        moved += ARITHMETIC * float(
            self.resolution[:-1] @ np.abs(self.directions[self.real].T) @ (step / self.sizes[self.real])
        )
        return length**2, max(np.sqrt(max(length**2 - descent, 0.0)) - moved, 0.0) ** 2


def _vertex(matrix: Floats, limits: Floats) -> tuple[Floats | None, bool]:
    """A point with matrix x <= limits, and whether there is proved to be none. Units play no part in either."""
    units = Rows(sparse.csr_array(matrix), np.full(len(limits), -np.inf), limits).natural_units()
    peaks = np.abs(matrix * units).max(axis=1)
    scaled = matrix * units / peaks[:, None]
    options = {"primal_feasibility_tolerance": 1e-10}
    result = linprog(np.zeros(len(units)), scaled, limits / peaks, bounds=(None, None), options=options)
    all_seen = np.abs(scaled[scaled != 0]).min() > 1e-9  # HiGHS drops smaller weights
    return result.x * units if result.status == 0 else None, result.status == 2 and all_seen


def constrained_refit(problem: Problem, constraints: Constraints | None, support: Support) -> Refit | None:
    """The best coefficients on a support that meet the constraints on coefficients; None if there are none.

    Where rounding leaves it open whether there are any, the value is infinite and the lower bound still holds.
    """
    return within_limits(problem, constraints, problem.refined(problem.refit(support)))


def within_limits(problem: Problem, constraints: Constraints | None, fit: Refit) -> Refit | None:
    """Turn an unconstrained refit into one that meets the constraints on coefficients; see `constrained_refit`."""
    if constraints is None or not len(rows := constraints.coefficients):
        return fit
    if fit.position is not None:  # a nuisance parameter is optimised under the constraints already
        return fit if fit.lower_bound < np.inf else None
    on_support = replace(rows, matrix=rows.matrix[:, fit.columns].toarray())
    if on_support.hold(fit.coefficients, 0.0):
        return fit
    if not problem.loss.quadratic:
        return within_box(problem, on_support, fit)
    above, below = np.isfinite(rows.high), np.isfinite(rows.low)
    matrix = np.vstack([on_support.matrix[above], -on_support.matrix[below]])
    limits = np.append(rows.high[above], -rows.low[below])
    peaks = np.abs(matrix).max(axis=1, initial=0)
    used = peaks > 0
    if (limits[~used] < 0).any():
        return None
    program = _Program(problem, fit, matrix[used] / peaks[used, None], limits[used] / peaks[used])
    best = replace(fit, value=np.inf)
    for point in filter(program.allows, program.points()):
        best = _with_point(best, program, point)
        if best.lower_bound >= best.value * (1 - SETTLED_PROGRAM):
            break
    if best.value < np.inf:
        return best
    vertex, infeasible = _vertex(program.matrix, program.limits)
    if vertex is not None and program.allows(vertex):
        return _with_point(best, program, vertex)
    return None if infeasible else best


def _without(problem: Problem, constraints: Constraints, fit: Refit, features: Collection[int]) -> Refit:
    """The fit without these features, if that is allowed and no worse."""
    rest = tuple(other for other in fit.support if other not in features or other in problem.include)
    if rest == fit.support or not constraints.allows(rest):
        return fit
    smaller = constrained_refit(problem, constraints, rest)
    return smaller if smaller and smaller.value <= fit.value * (1 + 1e-12) else fit


def without_unneeded(problem: Problem, constraints: Constraints, fit: Refit) -> Refit:
    """Leave out the features that add nothing to the fit, and that no constraint needs."""
    while not (fit.value > 0 and fit.independent.all() and fit.coefficients.all()):
        before = fit.support
        used = problem.owner[fit.columns[(fit.coefficients != 0) & (problem.norms[fit.columns] > 0)]]
        fit = _without(problem, constraints, fit, set(before) - set(used.tolist()))  # they may only need each other
        for feature in reversed(fit.support):
            fit = _without(problem, constraints, fit, [feature])
        if fit.support == before:  # otherwise one that left may have been all that needed another
            break
    return fit


def _with_point(best: Refit, program: _Program, point: Floats) -> Refit:
    value, lower_bound = program.bracket(point)
    if value < best.value:
        best = replace(best, coefficients=point, value=value)
    return replace(best, lower_bound=min(max(best.lower_bound, lower_bound), best.value))
