"""Penalties on whole factors and groups, as penalties on runs of orthogonal columns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from subsetopt.core.problem import Problem
from subsetopt.core.solution import Solution
from subsetopt.core.source import Source
from subsetopt.numerics.arrays import Bools, Floats, Ints
from subsetopt.numerics.columns import Columns, Scaling
from subsetopt.numerics.stacked import StackedColumns
from subsetopt.penalized.engine import Recipe
from subsetopt.penalized.programs import check_cells
from subsetopt.penalized.runs import Runs


def design_columns(problem: Problem, columns: Ints) -> Floats:
    """These columns of the design, weighted, and not repeated for each class or target."""
    rows = slice(problem.X.rows // len(problem.contrasts))
    return problem.X.take(columns * problem.outputs, rows) / problem.contrasts[0, 0]


def penalised_columns(problem: Problem) -> Bools:
    """Return a mask of the design columns that are penalised."""
    return (problem.candidates[problem.owner] & (problem.norms > 0) & (problem.scale > 0))[:: problem.outputs]


def _principal_axes(block: Floats, scale: Floats, resolution: float) -> tuple[Floats, Floats]:
    """Directions of the coefficients that are orthonormal in s * b, and whose fitted values are orthogonal.

    Returns one in each column of a matrix, and the length of each one's fitted values. There are as many as the rank,
    which is judged on the unit columns so that their units have no say.
    """
    _, sizes, right = np.linalg.svd(np.linalg.qr(block.T, mode="r"), full_matrices=False)
    real = sizes > resolution * sizes[0]
    _, lengths, axes = np.linalg.svd(sizes[real, None] * right[real] / scale, full_matrices=False)
    return (axes / scale).T[:, lengths > 0], lengths[lengths > 0]


def _source(problem: Problem, block: Floats) -> Source:
    """Return a `Source` that stores these columns, for the refits of any loss other than least squares."""
    zeros = np.zeros(len(block))
    lengths = np.where(block.any(axis=1), 1.0, 0.0)
    matrix = (block / problem.root_weights[: block.shape[1]]).T
    scaling = Scaling(centre=zeros, drift=zeros, length=lengths, deviation=lengths)
    return replace(problem.source, matrix=matrix, columns=np.arange(len(block)), scaling=scaling)


class Rotation:
    """A change of basis that makes each feature's penalised columns one orthogonal run, with its inverse.

    The penalty is of the norm of s * b over the feature, at alpha times the root of the number of columns. If
    `orthonormal`, it is of the root mean square of the feature's fitted values, and that number is the rank. `weights`
    replace those roots, by feature. The ridge stays on s * b.
    """

    def __init__(self, problem: Problem, recipe: Recipe, orthonormal: bool, weights: Mapping[int, float]) -> None:
        outputs = problem.outputs
        penalised = penalised_columns(problem)
        owner = problem.owner[::outputs]
        counts = np.bincount(owner[penalised], minlength=problem.features)
        self.outputs = outputs
        self.order = np.arange(len(owner))
        self.mixes: list[tuple[slice, Floats]] = []  # some new columns, and the matrix that takes them to the old
        self.problem = problem
        self.recipe = recipe
        if (counts > 1).any():
            self.problem = problem.compressed() if len(problem.contrasts) == 1 else problem
            check_cells(len(owner) * self.problem.X.rows)
            self.order = np.lexsort((~penalised, owner))
            ranks = self._rotate(counts, orthonormal)
            counts = ranks if orthonormal else counts
        factors = np.sqrt(np.maximum(counts, 1))
        factors[list(weights)] = list(weights.values())
        self.recipe = replace(self.recipe, factors=self.recipe.factors * factors[self.problem.owner])

    def _reordered(self, values: Floats) -> Floats:
        return values.reshape(-1, self.outputs)[self.order].ravel()

    def _rotate(self, counts: Ints, orthonormal: bool) -> Ints:
        """Replace the problem and the recipe. Returns each feature's rank."""
        problem, recipe, outputs = self.problem, self.recipe, self.outputs
        owner, scale, norms, resolution = (
            values[::outputs][self.order]
            for values in (problem.owner, problem.scale, problem.norms, problem.resolution[:-1])
        )
        block = design_columns(problem, self.order)
        ranks = counts.copy()
        labels, ridge_factors = np.arange(len(owner)), np.ones(len(owner))
        for feature in np.flatnonzero(counts > 1):
            first = int(np.searchsorted(owner, feature))
            run = slice(first, first + counts[feature])
            axes, lengths = _principal_axes(block[run], scale[run], 4 * resolution[run].sum())
            divisors = lengths if orthonormal else np.full(len(lengths), lengths[0])
            rank = len(lengths)
            mix = np.zeros((len(axes), len(axes)))
            mix[:, :rank] = axes / divisors
            block[run], labels[run], resolution[run] = mix.T @ block[run], first, resolution[run].max()
            norms[run], scale[run] = (block[run] ** 2).sum(axis=1), 1.0 if orthonormal else 1 / lengths[0]
            ridge_factors[first : first + rank] = 1 / (divisors * scale[first]) ** 2
            ranks[feature] = rank
            self.mixes.append((run, mix))
        self.problem = replace(
            problem,
            X=Columns(block) if len(problem.contrasts) == 1 else StackedColumns(Columns(block), problem.contrasts),
            owner=owner.repeat(outputs),
            norms=norms.repeat(outputs),
            scale=scale.repeat(outputs),
            resolution=np.append(resolution.repeat(outputs), problem.resolution[-1]),
            source=problem.source if problem.loss.quadratic else _source(problem, block),
        )
        self.recipe = replace(
            recipe,
            factors=None if recipe.factors is None else self._reordered(recipe.factors),
            signs=None if recipe.signs is None else self._reordered(recipe.signs),
            runs=Runs(labels.repeat(outputs)),
            ridge_factors=ridge_factors.repeat(outputs),
        )
        return ranks

    def restore(self, solution: Solution) -> Solution:
        """Map a solution of the rotated problem back to the original columns."""
        rotated, original = np.zeros((2, len(self.order), self.outputs))
        rotated.flat[solution.columns] = solution.coefficients
        for run, mix in self.mixes:
            rotated[run] = mix @ rotated[run]
        original[self.order] = rotated
        columns = np.flatnonzero(original.any(axis=1).repeat(self.outputs))
        return replace(solution, columns=columns, coefficients=original.ravel()[columns])
