"""The likelihood at given ratios of the variances, a step towards the best ratios, and the clusters' effects."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from subsetopt.core.clustered import Split
from subsetopt.core.problem import Problem
from subsetopt.core.solution import Solution, Variation
from subsetopt.numerics.arrays import Floats, Ints
from subsetopt.numerics.tolerances import ROUNDED_SQUARES

MOST_RATIO = 1e12  # times a cluster's mean size. A fit that gets here has run out of noise within the clusters
SETTLED = 1e-6  # a step that changes every cluster's weight by less than this share ends the search for the ratios
MOST_STEPS = 200
HALVINGS = 30


class Residuals(NamedTuple):
    """The residuals of some coefficients, before any intercept, split within and between clusters."""

    within: float  # the sum of squares
    between: Floats  # by cluster and coordinate

    @staticmethod
    def of(split: Split, columns: Ints, coefficients: Floats) -> Residuals:
        within = split.within[-1] - coefficients @ split.within[columns]
        return Residuals(float(within @ within), split.between[:, :, -2] - split.between[:, :, columns] @ coefficients)


class Covariance:
    """The marginal covariance V at given variance ratios, of the random intercept and then of any slopes.

    With the residual variance at its best, the likelihood falls with r' V^-1 r * det(V)^(1/n). That is a model's value.
    """

    def __init__(self, split: Split, ratios: Floats) -> None:
        self.split = split
        self.ratios = ratios
        self.observations = split.problem.observations
        factors = np.linalg.cholesky(np.eye(len(ratios)) + (split.roots * ratios) @ split.roots.transpose(0, 2, 1))
        self.inflation = float(np.exp(2 * np.log(factors.diagonal(axis1=1, axis2=2)).sum() / self.observations))
        self._whitening = 1 / factors if len(ratios) == 1 else np.linalg.inv(factors)
        self._mean_size = self.observations / len(factors)

    @cached_property
    def problem(self) -> Problem:
        """The whitened least-squares problem, whose value is r' V^-1 r and which has no intercept left to fit."""
        between = self._whitening @ self.split.between
        return self.split.whitened(between.reshape(-1, between.shape[-1]).T)

    @property
    def diverges(self) -> bool:
        return bool(self.ratios.max() >= MOST_RATIO / self._mean_size)

    def _whitened(self, residuals: Residuals) -> tuple[float, Floats]:
        """Return the generalised least-squares intercept and the whitened between-cluster residuals about it."""
        left, constant = (
            np.einsum("gij,gj->gi", self._whitening, block)
            for block in (residuals.between, self.split.between[:, :, -1])
        )
        intercept = float(np.vdot(left, constant) / np.vdot(constant, constant)) if self.split.problem.centred else 0.0
        return intercept, left - intercept * constant

    def squares(self, residuals: Residuals) -> float:
        return residuals.within + float((self._whitened(residuals)[1] ** 2).sum())

    def value(self, residuals: Residuals) -> float:
        return self.squares(residuals) * self.inflation

    def pulls(self, residuals: Residuals) -> tuple[Floats, Floats]:
        """Return Z' V^-1 r and Z' V^-1 Z for each cluster. The first, times the ratios, is its predicted effects."""
        z = self._whitening @ self.split.roots
        return np.einsum("gik,gi->gk", z, self._whitened(residuals)[1]), z.transpose(0, 2, 1) @ z

    def _scoring_step(self, residuals: Residuals) -> Floats:
        """Return the Fisher scoring step on the log of the value. Ratios at an active zero bound stay fixed."""
        pulls, overlaps = self.pulls(residuals)
        traces = np.einsum("gkk->k", overlaps) / self.observations
        gradient = traces - (pulls**2).sum(axis=0) / self.squares(residuals)
        information = (overlaps**2).sum(axis=0) / self.observations - np.outer(traces, traces)
        free = np.flatnonzero((self.ratios > 0) | (gradient < 0))
        step = np.zeros(len(traces))
        if len(free):
            units = traces[free]
            scaled = information[np.ix_(free, free)] / np.outer(units, units)
            step[free] = -np.linalg.lstsq(scaled, gradient[free] / units)[0] / units
        return step

    def improved(self, residuals: Residuals) -> Covariance | None:
        """Return a covariance under which these residuals are likelier, or None if no step finds one."""
        if not self.split.clusters.identified or self.squares(residuals) <= ROUNDED_SQUARES:
            return None
        step, value = self._scoring_step(residuals), self.value(residuals)
        for _ in range(HALVINGS):
            ratios = np.clip(self.ratios + step, 0.0, MOST_RATIO / self._mean_size)
            if (np.abs(ratios - self.ratios) <= SETTLED * (self.ratios + 1 / self._mean_size)).all():
                break
            other = Covariance(self.split, ratios)
            if other.value(residuals) <= value:
                return other
            step = step / 2
        return None

    def _effective_parameters(self, solution: Solution) -> float:
        """The trace of the hat matrix of the fixed effects, which a ridge lowers."""
        if solution.ridge == 0 or not len(solution.columns):
            return solution.parameters
        scale = self.split.problem.scale[solution.columns]
        block = self.problem.X.take(solution.columns[scale > 0]) / scale[scale > 0, None]
        sizes = np.linalg.svd(block, compute_uv=False) ** 2
        return min(solution.parameters, float((sizes / (sizes + solution.ridge)).sum() + (scale == 0).sum()))

    def completed(self, solution: Solution) -> Solution:
        """The solution with the intercept, loss and effects that its coefficients have at these ratios."""
        residuals = Residuals.of(self.split, solution.columns, solution.coefficients)
        intercept, whitened = self._whitened(residuals)
        squares = 0.0 if solution.loss == 0 else self.squares(residuals)
        unexplained = np.einsum("gij,gi->gj", self._whitening, whitened)
        loss = squares * self.inflation
        clusters = self.split.clusters
        log_variance = np.log(2 * self.split.problem.unit) + np.log(max(loss, 1e-300)) - clusters.log_weight
        variation = Variation(
            ratios=self.ratios,
            slopes=clusters.slopes,
            effects=self.pulls(residuals)[0] * self.ratios * np.sqrt(self.observations),
            noise=squares,
            squares=min(residuals.within + float((unexplained**2).sum()), squares),
            log_likelihood=float(-self.observations / 2 * (1 + np.log(2 * np.pi) + log_variance)),
            parameters=self._effective_parameters(solution) + len(clusters.slopes),
        )
        return replace(solution, intercept=intercept, loss=loss, variation=variation)
