"""A node of the search, set up afresh from the data so that it inherits no rounding."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from subsetopt.core.problem import Problem
from subsetopt.core.squares import COMPRESS_LIMIT
from subsetopt.numerics.arrays import Bools, Floats, Ints, Support
from subsetopt.numerics.lanes import padded
from subsetopt.numerics.tolerances import ARITHMETIC, MOST_NOISE_SLACK
from subsetopt.search.bounds import diagonal
from subsetopt.search.bounds.full_model import FullModel, full_model

WORTHWHILE = 0.003  # a smaller mean diagonal gives the perspective bound no grip


def _pad(matrix: Floats) -> Floats:
    size = padded(len(matrix))
    result = np.zeros((size, size))
    result[: len(matrix), : len(matrix)] = matrix
    return result


def projected(block: Floats, ridges: Floats, resolution: Floats, fixed: Ints) -> tuple[Floats, Floats]:
    """Return the residuals of a block's other rows on the independent `fixed` ones, and the rounding they take on."""
    rank = len(fixed)
    if rank == 0:
        return block, np.zeros(len(block))
    basis = block[fixed]
    others = np.delete(block, fixed, axis=0)
    if ridges.any():
        basis = np.hstack([basis, np.diag(np.sqrt(ridges[fixed]))])
        others = np.hstack([others, np.zeros((len(others), rank))])
    mirrors, steps, _ = lapack.dgeqrt(min(rank, 32), basis.T)
    rotated = lapack.dgemqrt(mirrors, steps, others.T, trans="T", overwrite_c=True)[0]
    weights = lapack.dtrtrs(mirrors[:rank], rotated[:rank])[0]
    return np.ascontiguousarray(rotated[rank:].T), resolution[fixed] @ np.abs(weights)


class Subproblem:
    """The free features, with the included ones projected out and every column rescaled to unit length.

    Attributes
    ----------
    features, firsts, widths
        The free features that can still add something or `may_be_redundant`, and where their columns are.
    scale
        The value of the included features alone; values here are fractions of it.
    noise
        How far rounding may have moved each column, and last y, as a share of what is left of it.
    """

    def __init__(self, problem: Problem, included: Support, free: Ints, may_be_redundant: Bools | None = None) -> None:
        self.included = included
        self.rows = problem.X.rows
        fixed = problem.refit(included)
        self.rank = fixed.rank
        self.fixed_columns = fixed.columns[fixed.independent]
        columns = problem.columns_of(free)
        block, ridges, resolution = problem.with_target(np.concatenate([columns, self.fixed_columns]))
        free_and_y = np.append(np.arange(len(columns)), len(block) - 1)
        residuals, carried = projected(block, ridges, resolution, np.arange(len(columns), len(block) - 1))
        lengths = np.sqrt(np.einsum("ij,ij->i", residuals, residuals) + ridges[free_and_y])
        rounding = resolution[free_and_y] + carried
        alive = lengths[:-1] > rounding[:-1]
        if not alive.all():
            residuals = residuals.copy()  # it may be the block itself
            residuals[:-1][~alive], lengths[:-1][~alive] = 0.0, 1.0
            alive |= False if may_be_redundant is None else may_be_redundant[problem.owner[columns]]
            rows = np.append(alive, np.ones(self.rank + 1, dtype=bool))
            kept = np.append(alive, True)
            block, ridges, resolution = block[rows], ridges[rows], resolution[rows]
            columns, residuals, lengths = columns[alive], residuals[kept], lengths[kept]
            rounding = rounding[kept]
        self.columns = columns
        self.count = len(columns)
        self.data = block
        self.traits = np.array([ridges, resolution])
        self.residuals = residuals
        self.lengths = np.maximum(lengths, 1e-100)
        self.scale = float(self.lengths[-1] ** 2)
        self.noise = np.minimum(ARITHMETIC * rounding / self.lengths, 1.0)
        self._index(problem.owner[columns])
        self._form_gram(problem)

    def _index(self, owners: Ints) -> None:
        is_first = np.ones(self.count, dtype=bool)
        is_first[1:] = owners[1:] != owners[:-1]
        self.firsts = is_first.nonzero()[0]
        self.features, self.grouped = owners[self.firsts], len(self.firsts) < self.count
        self.widths = np.zeros(padded(self.count), dtype=np.int64)
        if not self.grouped:
            self.widths[: self.count], self.pairs = 1, np.empty((2, 0), dtype=np.int64)
            return
        self.widths[self.firsts] = np.diff(self.firsts, append=self.count)
        below = [np.add(np.tril_indices(self.widths[j], -1), j) for j in np.flatnonzero(self.widths > 1)]
        self.pairs = np.ascontiguousarray(np.hstack(below))

    @cached_property
    def _deductions(self) -> Floats:
        """What comes off the Gram matrix's diagonal for the noise, with `slack` coming off every value.

        Noise moves a residual, whose length is at most 1, by e = sum of noise * |coefficient|, and so its square by
        at most 2 e + e^2. For any s, 2 * noise * |b| is at most s + (noise * b)^2 / s.
        """
        noise = self.noise[:-1]
        return np.minimum(noise**2 * (1 / np.minimum(noise, MOST_NOISE_SLACK) + len(self.noise)), 2.0)

    def slack(self, columns: int) -> float:
        """Return the rounding margin to subtract from the value of a model with this many columns."""
        of_y = float(self.noise[-1])
        of_columns = np.sort(np.minimum(self.noise[:-1], MOST_NOISE_SLACK))[::-1][:columns].sum()
        return 2 * of_y + len(self.noise) * of_y**2 + float(of_columns)

    def _form_gram(self, problem: Problem) -> None:
        count = self.count
        inverse_lengths = 1 / self.lengths[:-1]
        if self.rank == 0 and count == problem.X.count and not problem.grouped:
            product = problem.gram
        else:
            product = self.residuals[:-1] @ self.residuals[:-1].T
        self.gram = np.empty((padded(count), padded(count)))
        self.gram[count:], self.gram[:count, count:] = 0.0, 0.0
        np.multiply(product, inverse_lengths, out=self.gram[:count, :count])
        self.gram[:count, :count] *= inverse_lengths[:, None]
        self.gram.flat[:: len(self.gram) + 1] = 1.0
        self.gram[np.arange(count), np.arange(count)] -= self._deductions
        self.correlations = np.zeros(len(self.gram))
        self.correlations[:count] = self.residuals[:-1] @ self.residuals[-1] * inverse_lengths / self.lengths[-1]

    @cached_property
    def full(self) -> FullModel | None:
        """The fit of all free columns, or None if it is too costly, as on wide data, or too ill-conditioned."""
        count = self.count
        rows = self.residuals.shape[1]
        ridges = self.traits[0, : self.count]
        depth = count if ridges.any() else max(rows, count / 4)  # the second is for the square arrays of all columns
        if count == 0 or rows == 0 or (count > rows and count * rows * depth > 1e7):
            return None
        if count > (600 if ridges.any() else COMPRESS_LIMIT):
            return None
        residuals = self.residuals
        if ridges.any():
            residuals = np.hstack([residuals, np.eye(count + 1, count) * np.sqrt(ridges)])
        return full_model(residuals, self.lengths, self.noise)

    @cached_property
    def inverse(self) -> Floats:
        return _pad(self.full.inverse) if self.full else np.empty((0, len(self.gram)))

    @cached_property
    def diagonal(self) -> Floats | None:
        """A quick D for the perspective bound."""
        count = self.count
        best = diagonal.from_ridge(self.traits[0, :count] / self.lengths[:-1] ** 2 - self._deductions, self.rows)
        if self.full and self.full.regular:
            least = WORTHWHILE if best is None else float(best.mean())
            found = diagonal.from_inverse(self.gram[:count, :count], self.full.inverse, self.rows, least)
            best = best if found is None else found
        return best
