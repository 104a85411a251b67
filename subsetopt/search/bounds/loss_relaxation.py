"""The Boolean relaxation under other losses, as a sequence of least-squares ones."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from subsetopt.core.newton.hessian import Hessian
from subsetopt.core.newton.losses import Evaluation
from subsetopt.core.problem import Problem
from subsetopt.numerics.arrays import Floats, Ints
from subsetopt.search.bounds import perspective
from subsetopt.search.bounds.relaxation import Relaxation
from subsetopt.search.kernels import state

PATIENCE = 2  # steps that had to be shortened before the Hessian is formed again


class PiecewiseRelaxation(Relaxation):
    """Solves the relaxation under a piecewise linear loss by alternating a dual step and a least-squares step."""

    def __init__(self, problem: Problem, features: Ints) -> None:
        self.stiffness = 2.0
        self.dual = np.zeros(problem.X.rows)
        self.intercept = 0.0
        super().__init__(problem, features)

    def _steps(self, status: Floats, picks: int, target: float) -> Iterator[tuple[float, float]]:
        problem = self.problem
        block = self.problem.X.take(self.columns)
        arguments = self._kernel_arguments(status, picks, np.zeros(len(block)))
        start = arguments[1][: len(block)]
        slope = arguments[2][state.SLOPE, : len(block)]
        ridges = np.maximum(problem.ridges[self.columns], 1e-300)
        states = status[self.features]
        fitted = self.intercept + self.point @ block / problem.root_weights
        box = problem.loss.box(problem.target)
        for _ in range(400):
            for _ in range(5):
                before = self.dual
                self.dual = np.clip(self.dual + problem.target - fitted, *box)
                response = (fitted + 2 * self.dual - before) * problem.root_weights
                change = block @ response - start
                start += change
                slope += change
                perspective.relax_for(*arguments, np.inf, 2)
                self.intercept = float(response @ problem.root_weights) * problem.centred
                fitted = self.intercept + self.point @ block / problem.root_weights
            self.work += 50.0 * block.size + 5e6
            constant, vector = problem.dual_terms(self._source())
            worth = np.add.reduceat((block @ vector) ** 2 / ridges, self.firsts)
            value = problem.weights @ problem.loss.values(problem.target, fitted) + self._penalty(status, picks)
            yield value, constant - worth[states < 0].sum() - np.sort(worth[states > 0])[-picks:].sum()

    def _source(self) -> Floats:
        return self.dual * self.problem.root_weights


class SmoothRelaxation(Relaxation):
    """Solves the relaxation under a smooth loss by damped Newton steps, each on the quadratic model's relaxation."""

    problem: Any

    def __init__(self, problem: Any, features: Ints) -> None:
        self.level = problem.null
        self.fitted = problem.null @ problem.constants
        self.hessian = Hessian(problem, problem.at_null)
        self._misses = 0
        super().__init__(problem, features)

    def _links(self, new: Ints) -> Floats:
        places = self.hessian.add(new)
        return np.asarray(self.hessian.gram[places, : len(self.columns)] / 2)

    def _remodel(self, now: Evaluation) -> None:
        self.hessian, self._misses, count = Hessian(self.problem, now), 0, len(self.columns)
        self.gram[:count, :count] = self._links(self.columns) + np.diag(self.ridges[self.columns])
        self.work += count * count * self.problem.X.rows

    def _steps(self, status: Floats, picks: int, target: float) -> Iterator[tuple[float, float]]:
        problem = self.problem
        constants = self.problem.constants
        count = len(self.columns)
        ridges = np.maximum(problem.ridges[self.columns], 1e-300)
        states = status[self.features]
        block = self.hessian.block
        self.point = self.point * (status[problem.owner[self.columns]] != 0)
        now = problem.evaluate(self.level @ constants + self.point @ block)
        value = now.value + self._penalty(status, picks)
        pulls = block @ now.dual
        for done in range(100):
            if self._misses > PATIENCE or done % 16 == 15:
                self._remodel(now)
            before = self.point.copy()
            excess = constants @ now.dual
            links = self.hessian.links
            start = (
                (pulls - excess @ links) / 2 + self.gram[:count, :count] @ before - self.ridges[self.columns] * before
            )
            perspective.relax_for(*self._kernel_arguments(status, picks, start), np.inf, 2)
            self.price, move = float(self.node["price"][0]), self.point - before
            shift = self.hessian.inverse @ excess - links @ move
            origin = now.fitted - problem.offset
            change = shift @ constants + move @ block
            for length in (1.0, 0.4, 0.1, 0.0):
                self.point = before + length * move
                self.fitted = origin + length * change
                now = problem.evaluate(self.fitted)
                if (trial := now.value + self._penalty(status, picks)) <= value * (1 + 1e-3):
                    break
                self._misses += 1
            self.level = self.level + length * shift
            value = trial
            pulls = block @ now.dual
            self.work += 10.0 * block.size + 1e6
            worth = np.add.reduceat((pulls / 2) ** 2 / ridges, self.firsts)
            constant = now.value + pulls @ self.point - excess @ self.hessian.inverse @ excess
            yield value, constant - worth[states < 0].sum() - np.sort(worth[states > 0])[-picks:].sum()

    def _source(self) -> Floats:
        return np.asarray(self.fitted)


def relaxation_of(problem: Problem, features: Ints) -> Relaxation:
    if problem.loss.quadratic:
        return Relaxation(problem, features)
    return SmoothRelaxation(problem, features) if problem.loss.smooth else PiecewiseRelaxation(problem, features)
