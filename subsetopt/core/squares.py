"""The problem under least squares, whose refits are QR factorisations."""

from __future__ import annotations

import math
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from subsetopt.core.clock import Clock
from subsetopt.core.problem import Model, Problem, Refit
from subsetopt.numerics.arrays import Floats, Ints, Support
from subsetopt.numerics.columns import BLOCK, Columns
from subsetopt.numerics.jit.waiting import working_time
from subsetopt.numerics.qr import CACHED, BlockFit, solve_block, triangle
from subsetopt.numerics.threads import FEW_COLUMNS, single_blas_thread
from subsetopt.numerics.tolerances import FEW_OPERATIONS, ROUGH_REFIT

COMPRESS_LIMIT = 3000  # columns, past which the triangular factor costs more than it saves
REFINE_LIMIT = 2e9  # rows times columns squared, past which a second look at the stored numbers takes too long


@dataclass(frozen=True, kw_only=True)
class Squares(Problem):
    """A least-squares problem. Its value is |y - X b|^2 + ridge * |scale * b|^2, which is 1 for the empty model."""

    model: ClassVar[Model] = Model.SQUARES

    @property
    def unit(self) -> float:
        return self.length**2 / 2

    @property
    def squares(self) -> Problem:
        return self

    def refit(self, support: Support, columns: Ints | None = None) -> Refit:
        columns = self.columns_of(support) if columns is None else columns
        fit = (
            self._solve_outputs(columns) if self._has_all_outputs(columns) else solve_block(*self.with_target(columns))
        )
        return Refit(
            support, columns, fit.coefficients, fit.value, fit.independent, lower_bound=max(fit.value - fit.error, 0)
        )

    def _has_all_outputs(self, columns: Ints) -> bool:
        """Is X stacked, and are these all the outputs of some design columns?"""
        outputs = self.X.outputs
        if outputs == 1:
            return False
        return np.array_equal(
            columns, np.add.outer(self.X.plain_indices(columns) * outputs, np.arange(outputs)).ravel()
        )

    def _solve_outputs(self, columns: Ints) -> BlockFit:
        """Regress all outputs on one factorisation of the design columns, with the rules of `least_squares`."""
        outputs = self.X.outputs
        ridges = self.ridges[columns[::outputs]]
        resolution = self.resolution[columns[::outputs]]
        count = len(ridges)
        block = np.vstack([self.X.plain.take(self.X.plain_indices(columns)), self.X.split(self.y)])
        if ridges.any():
            block = np.hstack([block, np.eye(len(block), count) * np.sqrt(ridges)])
        factor = triangle(block)
        independent = solve_block(factor[: count + 1].copy(), np.zeros(count + 1), np.append(resolution, 0)).independent
        if not independent.all():
            factor = triangle(np.vstack([factor[:count][independent], factor[count:]]))
        rank = int(independent.sum())
        coefficients = np.zeros((count, outputs))
        coefficients[independent] = np.linalg.solve(factor[:rank, :rank].T, factor[rank:, :rank].T)
        rounding = self.resolution[-1] + resolution @ np.abs(coefficients).sum(axis=1)
        # A regression of the residual on no column gives its error, and says whether the fit is exact.
        residual = np.array([[np.linalg.norm(factor[rank:, rank:])]])
        verdict = solve_block(residual, np.zeros(1), np.array([rounding]))
        return BlockFit(coefficients.ravel(), independent.repeat(outputs), verdict.value, verdict.error)

    def refined(self, fit: Refit, cutoff: float = math.inf) -> Refit:
        """Improve an imprecise refit by iterative refinement on the stored numbers, where that is affordable."""
        used = fit.columns[fit.independent]
        source = self.source
        affordable = self.outputs == 1 and len(source.target) * len(used) ** 2 <= REFINE_LIMIT
        if fit.lower_bound >= fit.value * (1 - ROUGH_REFIT) or not affordable or source.reduction:
            return fit
        stored = source.take(used, self.ridges[used], self.centred)
        root = self.root_weights
        point = source.to_stored(used, fit.coefficients[fit.independent], self.centred)
        basis = stored.basis(root**2)
        if len(basis.rows) < len(point):
            return fit
        directions = np.hstack([basis.rows * root, basis.penalties])
        start = np.append(source.residual(stored, point) * root, -stored.roots * point / source.target_length)
        step = np.linalg.lstsq(directions.T, start)[0]
        length = float(np.linalg.norm(start - step @ directions))
        error = FEW_OPERATIONS * float(np.linalg.norm(np.abs(start) + np.abs(step) @ np.abs(directions)))
        coefficients = np.zeros(len(fit.columns))
        point = point + source.target_length * step @ basis.mix
        coefficients[fit.independent] = source.to_standard(used, point, self.centred)[0]
        return replace(fit, coefficients=coefficients, value=length**2, lower_bound=max(length - error, 0.0) ** 2)

    def residual(self, fit: Refit) -> Floats:
        return self.y - self.X.combine(fit.columns, fit.coefficients)

    def dual_terms(self, source: Floats) -> tuple[float, Floats]:
        return float((2 * self.y - source) @ source), source

    def loss_at(self, columns: Ints, coefficients: Floats, intercept: float = 0.0) -> float:
        residual = self.y - self.X.combine(columns, coefficients)
        return float(residual @ residual)

    def compressed(self, clock: Clock | None = None) -> Problem:
        """Return this problem on the triangular factor of [X y], so that nothing later depends on n.

        The problem comes back as it is if it is not tall, or if that would take more than the time left. With few
        columns it never does, since a search on all the rows would take longer still.
        """
        plain = self.X.plain
        count = plain.count
        if plain.rows <= count + 1 or count > COMPRESS_LIMIT:
            return self
        if not self._compressed:
            if count < FEW_COLUMNS:
                with single_blas_thread(), clock.preparing() if clock else nullcontext():
                    compressed = self._on_triangular_factor(None)
            else:
                compressed = self._on_triangular_factor(clock)
            if compressed is None:
                return self
            self._compressed.append(compressed)
        return self._compressed[0]

    @cached_property
    def _compressed(self) -> list[Problem]:
        """The compressed problem, once there is one."""
        return []

    def _on_triangular_factor(self, clock: Clock | None) -> Problem | None:
        plain = self.X.plain
        count = plain.count
        targets = self.X.split(self.y)
        width = count + len(targets)
        step = CACHED // width - width if width <= 64 else max(4 * width if count < 1000 else width, 4 * BLOCK // width)
        factor = np.empty((width, 0))
        began = working_time()
        for start in range(0, plain.rows, step):
            # One that cannot end in time is given up at once, and one that has passed half way never is.
            needed = (working_time() - began) * (plain.rows / start - 1) if 0 < 2 * start < plain.rows else 0.0
            if start and clock and (clock.interrupted or needed > clock.remaining):
                return None
            part = slice(start, start + step)
            kept = factor.shape[1]
            block = np.empty((width, kept + targets[:, part].shape[1]))
            block[:, :kept] = factor
            block[:count, kept:] = plain.take(slice(None), part)
            block[count:, kept:] = targets[:, part]
            factor = triangle(block)
        if len(targets) > 1:  # one more row holds the length of what no column explains of each output
            factor = np.column_stack([factor[:, :count], np.linalg.norm(factor[:, count:], axis=1)])
        y = factor[-1] if len(targets) == 1 else (self.contrasts @ factor[count:]).ravel()
        return replace(self, X=self.X.with_plain(Columns(factor[:count])), y=y)
