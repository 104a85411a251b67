"""A smooth loss in the engine: each step minimises a penalised quadratic model of it."""

from __future__ import annotations

from typing import Any

import numpy as np

from subsetopt.core.problem import Problem
from subsetopt.numerics.arrays import Floats
from subsetopt.penalized.descent import Terms, minimise
from subsetopt.penalized.working import Point, WorkingSet

SATURATED = 1e-4  # a mean loss below this means that the rows are split off, so a bounded penalty has no minimum
MOST_DAMPING = 1e8  # where no curvature is known to lie above the loss's everywhere


class SmoothSet(WorkingSet):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.loss: Any = problem.loss
        self.stiffness = problem.loss.stiffness(problem.target, problem.weights)

    @property
    def curvatures(self) -> Floats:
        return self.problem.norms * self.stiffness

    def _scores(self, points: list[Point]) -> Floats:
        return self.fitted(points) / self.problem.root_weights + np.array([[point.intercept] for point in points])

    def residuals(self, points: list[Point]) -> Floats:
        problem = self.problem
        return problem.root_weights * self.loss.duals(problem.target, self._scores(points))

    def _loss(self, point: Point) -> float:
        problem = self.problem
        return float(problem.weights @ problem.loss.values(problem.target, self._scores([point])[0]))

    def _step(self, terms: Terms, point: Point, damping: float, tolerance: float, most: int) -> Point:
        """Minimise the quadratic model with a curvature `damping` of the way from the true one to the stiffness."""
        problem, values = self.problem, point.values.copy()
        dual = self.loss.duals(problem.target, self._scores([point])[0])
        residual, own = problem.root_weights * dual, self.loss.room(problem.target, dual)
        curvature = np.maximum(max(1 - damping, 0) * own + damping * self.stiffness, 1e-12)
        pull = problem.X.correlate_some(self.columns, residual)
        active = np.flatnonzero((values != 0) | terms.entering(pull, self.curvatures[self.columns]))
        gram = problem.X.gram(columns := self.columns[active], columns, curvature)
        mass = problem.weights @ curvature
        links = problem.X.correlate_some(columns, problem.root_weights * curvature) * problem.centred / mass
        excess = problem.root_weights @ residual * problem.centred
        gram -= mass * np.outer(links, links)  # the intercept is solved for
        part = values[active]
        minimise(gram, pull[active] - links * excess + gram @ part, terms[active], part, tolerance, most)
        intercept = point.intercept + excess / mass - links @ (part - values[active])
        values[active] = part
        return Point(values, float(intercept))

    def fit(self, terms: Terms, start: Point, tolerance: float, most: int) -> Point:
        point, damping = Point(self.padded(start), start.intercept), 0.0
        loss, most_damping = self._loss(point), 1.0 if self.loss.stiffness_is_a_bound else MOST_DAMPING
        value = loss + terms.at(point.values)[0]
        for _ in range(min(most, 500)):
            trial = self._step(terms, point, damping, tolerance / 10, min(most, 2000))
            new_loss = self._loss(trial)
            new = new_loss + terms.at(trial.values)[0]
            if new > value * (1 + 1e-13) and damping < most_damping:
                damping = min(most_damping, max(4 * damping, 1e-3))
                continue
            moved = max(np.abs(trial.values - point.values).max(initial=0), abs(trial.intercept - point.intercept))
            point, value, loss, damping = trial, new, new_loss, damping / 8 * (damping > 1e-5)
            if moved <= max(30 * tolerance, 1e-12):
                return point
            if loss < SATURATED and not terms.penalty.convex:
                break
        return point._replace(converged=False)

    def duality_gap(self, terms: Terms, point: Point, residual: Floats, pull: Floats) -> float:
        problem, values = self.problem, self.padded(point)
        shrink, square = self._dual_scale(terms, values, pull)
        dual = problem.weights @ problem.loss.gains(problem.target, shrink * residual / problem.root_weights)
        return float(self._loss(point) + terms[self.columns].at(values)[0] - dual + shrink**2 * square / 2)
