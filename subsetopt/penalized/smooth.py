"""A smooth loss in the engine: each step minimises a penalised quadratic model of it.

Forming the model's Hessian costs more than many steps, so under a convex penalty it is kept while they shrink quickly.
"""

from __future__ import annotations

from collections import deque
from typing import Any

import numpy as np

from subsetopt.core.newton.hessian import Hessian
from subsetopt.core.newton.losses import Evaluation
from subsetopt.numerics.arrays import Floats
from subsetopt.penalized.descent import Terms, settle, submatrix
from subsetopt.penalized.working import Point, WorkingSet

SATURATED = 1e-4  # of the empty model's loss: below it the rows are separated, and a bounded penalty has no minimum
MOST_DAMPING = 1e8  # where no curvature is known to lie above the loss's everywhere
QUICK = 0.5  # a step that is more than this share of the one before calls for a new Hessian
FEW_CELLS = 20_000  # in the active columns, below which a Hessian is always formed afresh


class SmoothSet(WorkingSet):
    problem: Any

    def __init__(self, problem: Any) -> None:
        problem = problem.in_original_units()
        super().__init__(problem)
        self.stiffness = problem.loss.most_curvature or problem.stiffness
        self._hessian: Hessian | None = None
        self._recent: deque[tuple[Point, Evaluation]] = deque(maxlen=max(1, min(16, 1_000_000 // problem.X.rows)))

    @property
    def curvatures(self) -> Floats:
        return np.asarray(self.problem.norms * self.stiffness)

    def origin(self) -> Point:
        return Point(np.zeros(len(self.columns)), self.problem.as_intercept(self.problem.null))

    def _evaluate(self, point: Point) -> Evaluation:
        for known, evaluation in self._recent:
            if known.values is point.values:
                return evaluation
        used = np.flatnonzero(point.values)
        fitted = self.problem.fitted(self.columns[used], point.values[used], point.intercept)
        self._recent.appendleft((point, self.problem.evaluate(fitted)))
        return self._recent[0][1]

    def residuals(self, points: list[Point]) -> Floats:
        return np.array([self._evaluate(point).dual for point in points]) / self.problem.root_weights

    def _step(
        self, terms: Terms, point: Point, now: Evaluation, hessian: Hessian, tolerance: float, most: int
    ) -> Point:
        problem = self.problem
        values = point.values.copy()
        pull = problem.X.correlate_some(self.columns, now.dual / problem.root_weights)
        active = np.flatnonzero((terms.runs.norms(values) != 0) | terms.entering(pull, self.curvatures[self.columns]))
        places = hessian.add(self.columns[active])
        excess = problem.constants @ now.dual
        part = values[active]
        gram = submatrix(hessian.gram, places)
        links = hessian.links[:, places]
        settle(gram, pull[active] - excess @ links, terms[active], part, tolerance, most)
        shift = hessian.inverse @ excess - links @ (part - values[active])
        values[active] = part
        return Point(values, point.intercept + problem.as_intercept(shift))

    def fit(self, terms: Terms, start: Point, tolerance: float, most: int) -> Point:
        point = Point(self.padded(start), start.intercept)
        damping = 0.0
        last = np.inf
        now = self._evaluate(point)
        most_damping = 1.0 if self.problem.loss.most_curvature else MOST_DAMPING
        value = now.value + terms.at(point.values)[0]
        keeps = terms.penalty.convex and np.count_nonzero(point.values) * len(now.dual) > FEW_CELLS
        for _ in range(min(most, 500)):
            hessian = self._hessian if keeps and self._hessian else Hessian(self.problem, now, self.stiffness, damping)
            trial = self._step(terms, point, now, hessian, tolerance, min(most, 2000))
            then = self._evaluate(trial)
            stale = hessian is self._hessian
            self._hessian = None
            new = then.value + terms.at(trial.values)[0]
            if not new <= value * (1 + 1e-13) and (stale or damping < most_damping):
                damping = damping if stale else min(most_damping, max(4 * damping, 1e-3))
                continue
            moved = np.abs(np.append(trial.values - point.values, trial.intercept - point.intercept)).max()
            self._hessian = hessian if damping == 0 and moved <= QUICK * last else None
            point = trial
            value = new
            now = then
            last = moved
            damping = damping / 8 if damping > 1e-5 else 0.0
            if moved <= max(30 * tolerance, 1e-12):
                return point
            if now.value < SATURATED * self.problem.at_null.value and not terms.penalty.convex:
                break
        return point._replace(converged=False)

    def duality_gap(self, terms: Terms, point: Point, residual: Floats, pull: Floats) -> float:
        """Return a bound on the duality gap, relative to the null model's loss.

        The loss is never negative, so scaling the gradient by t in [0, 1] keeps at least t times its dual value.
        """
        values, now = self.padded(point), self._evaluate(point)
        shrink, square = self._dual_scale(terms, values, pull)
        dual = shrink * (now.value + pull[self.columns] @ values) - shrink**2 * square / 2
        return float(now.value + terms[self.columns].at(values)[0] - dual) / max(self.problem.at_null.value, 1e-300)
