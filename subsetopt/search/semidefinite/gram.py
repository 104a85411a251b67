"""The Gram matrix on which the semidefinite bound works. It is set up once, and serves every node."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.linalg import qr

from subsetopt.constraints.relaxed import with_equalities
from subsetopt.core.problem import Problem
from subsetopt.numerics.arrays import Floats, Ints
from subsetopt.numerics.columns import Columns
from subsetopt.numerics.rank import RankAnalysis
from subsetopt.numerics.tolerances import (
    ARITHMETIC,
    DAMPING_RIDGE,
    DISTINCT_COLUMN,
    LARGEST_SLACK,
    RANK_TOLERANCE,
    SHARED_DIRECTION,
)
from subsetopt.search.bounds.diagonal import margin
from subsetopt.search.semidefinite.dependencies import dependencies_of
from subsetopt.search.space import Space
from subsetopt.search.subproblem import Subproblem

MOST_COLUMNS = 500  # at which one node takes as long as a task
MOST_NULLS = 64


def _analysis(block: Floats) -> RankAnalysis:
    return RankAnalysis(block, np.full(len(block), RANK_TOLERANCE / 2), near=True)


def _aligned_with(nulls: Floats, owner: Ints) -> Floats:
    """Return a change of basis within each factor, after which its part of a dependency is few columns.

    A factor that spans another column would otherwise have all its columns in that dependency.
    """
    basis = np.eye(len(owner))
    for feature in np.flatnonzero(np.bincount(owner[nulls.any(axis=0)]) > 1):
        columns = np.flatnonzero(owner == feature)
        parts = nulls[:, columns] / np.abs(nulls).max(axis=1, keepdims=True)
        upper, order = qr(parts.T, mode="r", pivoting=True)
        parts = parts[order[: np.count_nonzero(np.abs(upper.diagonal()) > SHARED_DIRECTION)]]
        if len(parts):
            replaced = columns[qr(parts, mode="r", pivoting=True)[1][: len(parts)]]
            basis[np.ix_(replaced, columns)] = parts / np.linalg.norm(parts, axis=1, keepdims=True)
    return basis


def _remade(problem: Problem, sub: Subproblem, mixes: Floats, owner: Ints) -> Subproblem:
    """Return the subproblem whose columns are these combinations of another's. It has no ridge."""
    rounding = sub.noise * sub.lengths / ARITHMETIC
    remade = replace(
        problem,
        X=Columns(mixes @ sub.residuals[:-1]),
        y=sub.residuals[-1],
        owner=owner,
        norms=np.ones(len(owner)),
        scale=np.zeros(len(owner)),
        resolution=np.append(np.abs(mixes) @ rounding[:-1], rounding[-1]),
        allowed=np.ones(problem.features + 1, dtype=bool),
        include=(),
    )
    return Subproblem(remade, (), np.unique(owner))


class Gram:
    """The free columns and y, with the included columns projected out, at unit length.

    What is left of each near dependency is one more column, which no feature owns. That makes the dependency exact.

    Attributes
    ----------
    matrix
        Their Gram matrix, with margins for all rounding off its diagonal. None if the bound does not apply.
    scale, slack
        A subset's value is at least scale times (its RSS in `matrix` less slack).
    features, starts
        The free features, and where their columns begin and end.
    rank
        Of the included features.
    """

    def __init__(self, space: Space, counts_rank: bool) -> None:
        problem = space.problem
        if not problem.loss.quadratic:  # only the ranks are of use
            problem = problem.squares.compressed()
        elif not counts_rank:
            problem = with_equalities(problem, space.constraints)
        self.features = space.free
        self.matrix: Floats | None = None
        columns = problem.columns_of(space.free)
        if not 0 < len(columns) <= MOST_COLUMNS:
            return
        has_ridge = problem.ridges[columns[problem.norms[columns] > 0]].min(initial=np.inf) >= DAMPING_RIDGE
        if problem.ridge and not has_ridge:
            problem = replace(problem, ridge=0.0)
        sub = Subproblem(problem, problem.include, space.free)
        if sub.count == 0:
            return
        self.rank = sub.rank
        self.columns = sub.columns
        self.places = np.searchsorted(space.free, problem.owner[sub.columns])
        self.starts = np.searchsorted(self.places, np.arange(len(space.free) + 1))
        self.basis = np.eye(sub.count)
        self.dependencies = dependencies_of(np.empty((0, sub.count)), np.empty(0), np.empty(0), self.places)
        if has_ridge or not len((analysis := _analysis(sub.residuals[:-1])).spare):
            self._form_matrix(sub)
        elif len(analysis.spare) <= MOST_NULLS:
            self._with_dependencies(problem, sub, analysis)

    def _with_dependencies(self, problem: Problem, sub: Subproblem, analysis: RankAnalysis) -> None:
        owner = problem.owner[sub.columns]
        self.basis = _aligned_with(analysis.nulls, owner)
        analysis = _analysis(self.basis @ sub.residuals[:-1])
        near = np.flatnonzero(analysis.ambiguous)
        mixes = np.vstack([self.basis, analysis.nulls[near] @ self.basis])
        remade = _remade(problem, sub, mixes, np.append(owner, np.full(len(near), problem.features)))
        if remade.count < len(mixes) or analysis.inverse_distances.max(initial=0.0) * DISTINCT_COLUMN >= 1:
            return
        nulls = np.hstack([analysis.nulls, -np.eye(len(analysis.spare))[:, near]]) * remade.lengths[:-1]
        rounding = np.full(remade.count, RANK_TOLERANCE / 2)
        rounding[analysis.basis] *= np.maximum(analysis.inverse_distances * remade.lengths[analysis.basis], 1.0)
        rounding[sub.count :] = 0.0
        self.dependencies = dependencies_of(nulls, rounding, remade.noise[:-1], self.places)
        self._form_matrix(remade)

    def _form_matrix(self, sub: Subproblem) -> None:
        count = sub.count
        self.scale = sub.scale
        self.slack = sub.slack(count)
        self.margin = margin(count + 4, sub.rows)
        self.lengths = sub.lengths
        if self.slack < LARGEST_SLACK:
            self.matrix = np.ones((count + 1, count + 1))
            self.matrix[:count, :count] = sub.gram[:count, :count]
            self.matrix[count, :count] = self.matrix[:count, count] = sub.correlations[:count]
            self.matrix.flat[:: count + 2] -= self.margin

    def in_problem_scale(self, point: Floats) -> Floats:
        """Convert the terms' vectors to the problem's own coefficients of `columns`."""
        count = len(self.columns)
        return np.asarray(np.linalg.solve(self.basis, point[:count] * self.lengths[:count] / self.lengths[-1]))
