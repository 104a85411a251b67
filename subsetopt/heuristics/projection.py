"""What adding or removing each feature would change, computed stably for any design."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from subsetopt.core.problem import Problem, Refit
from subsetopt.heuristics.moves import NO_FEATURE, Moves, MoveScorer
from subsetopt.numerics.arrays import Bools, Floats, Ints, Support, as_support, indices, largest
from subsetopt.numerics.qr import triangle
from subsetopt.numerics.tolerances import ARITHMETIC, PROJECTED_PIVOT, ROUNDED_SQUARES

GAIN_ERROR = 1e-4  # relative: a norm that small, found by subtraction, has five digits or so
NEARLY_EXACT = 1e-12  # below this value, a refit says whether the fit is exact
SWAPS_KEPT = 200  # of the best, shared among the features that may leave
BATCH = 64  # columns that join the basis together
CANCELLED = 0.5  # with less of a vector's length left than this, its rounding along the basis has grown


class Projection:
    """A growing model, with an orthonormal basis of it. Each addition is one pass over the data.

    Several outputs share one basis of the design columns, and each has a row of `residual`.
    """

    def __init__(self, problem: Problem, support: Support) -> None:
        self.problem = problem
        self.plain = problem.X.plain
        self.outputs = problem.X.outputs
        self.support: Support = ()
        self.open = problem.candidates.copy()
        self.basis = np.empty((0, self.plain.rows))  # with a ridge, each column adds a coordinate
        self.residual = problem.X.split(problem.y).copy()
        self.ridges = problem.ridges[:: self.outputs]
        self.norms = problem.norms + problem.ridges
        self.wide = indices(np.flatnonzero(self.open & (problem.widths > self.outputs)))
        self.blocks: dict[int, Floats] = {}
        for feature in self.wide:
            columns = self._columns_of([feature])
            self.blocks[feature] = self.plain.gram(columns, columns) + np.diag(self.ridges[columns])
        self.add(*support)

    @property
    def value(self) -> float:
        return float(np.vdot(self.residual, self.residual))

    @property
    def rank(self) -> int:
        return len(self.basis) * self.outputs

    def _columns_of(self, features: Iterable[int]) -> Ints:
        """The design columns of these features."""
        return self.problem.X.plain_indices(self.problem.columns_of(features))

    def _vectors(self, columns: Ints) -> Floats:
        """Return these columns, each augmented with a new coordinate for its ridge."""
        roots = np.sqrt(self.ridges[columns])
        length = self.residual.shape[1]
        shrunk = np.flatnonzero(roots)
        vectors = np.zeros((len(columns), length + len(shrunk)))
        vectors[:, : self.plain.rows] = self.plain.take(columns)
        vectors[shrunk, length + np.arange(len(shrunk))] = roots[shrunk]
        if len(shrunk):
            self.basis = np.pad(self.basis, ((0, 0), (0, len(shrunk))))
            self.residual = np.pad(self.residual, ((0, 0), (0, len(shrunk))))
        return vectors

    def _extend(self, columns: Ints) -> None:
        """Add what is new in these columns to the basis, which is read a few times for all of them."""
        vectors = self._vectors(columns)
        count = 0
        for _ in range(2):
            vectors -= (vectors @ self.basis.T) @ self.basis
        for column, vector in zip(columns, vectors, strict=True):
            whole = np.linalg.norm(vector)
            for _ in range(2):
                vector -= (vectors[:count] @ vector) @ vectors[:count]
            if np.linalg.norm(vector) < CANCELLED * whole:
                vector -= (self.basis @ vector) @ self.basis
            if (length := np.linalg.norm(vector)) > 8 * self.problem.resolution[column * self.outputs]:
                vectors[count] = vector / length
                count += 1
        self.basis = np.vstack([self.basis, vectors[:count]])

    def add(self, *features: int) -> None:
        before = len(self.basis)
        self.support = as_support(self.support + features)
        self.open[list(features)] = False
        columns = self._columns_of(features)
        for start in range(0, len(columns), BATCH):
            self._extend(columns[start : start + BATCH])
        new = self.basis[before:]
        self.residual -= (self.residual @ new.T) @ new
        loadings: Any = self.plain.correlate(new[:, : self.plain.rows])
        self.norms -= np.einsum("ij,ij->j", loadings, loadings).repeat(self.outputs)
        for feature in self.wide:
            part = loadings[:, self._columns_of([feature])]
            self.blocks[feature] -= part.T @ part

    def correlations(self) -> Floats:
        return self.plain.correlate(self.residual[:, : self.plain.rows]).T.ravel()

    def _estimates(self) -> tuple[Floats, Bools]:
        """Each feature's gain, and whether too little is left of its columns for that to be trusted."""
        problem = self.problem
        correlations = self.correlations()
        gains = problem.per_feature(correlations**2 / np.maximum(self.norms, PROJECTED_PIVOT))
        near_dependent = problem.per_feature((self.norms < PROJECTED_PIVOT) * 1.0) > 0
        for feature in self.wide[self.open[self.wide]]:
            sizes, directions = np.linalg.eigh(self.blocks[feature])
            along = correlations[problem.columns_of([feature])].reshape(-1, self.outputs).T @ directions
            gains[feature] = (along**2).sum(axis=0) @ (1 / np.maximum(sizes, PROJECTED_PIVOT))
            near_dependent[feature] = sizes[0] < PROJECTED_PIVOT
        return gains, near_dependent

    def lower_bounds(self) -> Floats:
        """For each feature, a value that the model cannot go below by adding it.

        Rounding moves the residual by the columns' noise times their coefficients. Those of the new feature are at
        most sqrt(gain / PROJECTED_PIVOT), and each draws on the model's own columns by at most their inverse's lengths.
        """
        problem = self.problem
        (gains, near_dependent) = self._estimates()
        fit = problem.refit(self.support)
        if fit.rank != self.rank:
            return np.zeros(problem.features)
        carried = 0.0
        if fit.rank:
            lengths = np.linalg.norm(_inverse_factor(problem, fit)[0], axis=1)
            carried = problem.resolution[fit.columns[fit.independent]] @ lengths.repeat(self.outputs)
        of_feature = problem.per_feature(problem.resolution[:-1] + carried) * np.sqrt(gains / PROJECTED_PIVOT)
        moved = ARITHMETIC * (problem.resolution[-1] + carried + of_feature)
        lengths = np.sqrt(np.maximum(self.value - gains * (1 + GAIN_ERROR), 0.0)) - moved
        return np.where(near_dependent, 0.0, np.maximum(lengths, 0.0) ** 2)

    def gains(self) -> Floats:
        """Return how much adding each open feature would lower the value, and -1 for the other features."""
        problem = self.problem
        (gains, near_dependent) = self._estimates()
        suspects = np.flatnonzero(near_dependent & self.open)
        if len(suspects):
            current = problem.refit(self.support)
            for feature in suspects.tolist():
                fit = problem.refit((*self.support, feature))
                gains[feature] = max(current.value - fit.value, 0.0)
                self.open[feature] = fit.rank > current.rank
        return np.where(self.open, gains, -1.0)

    def useful_gains(self) -> Floats:
        """Return the gains, with 0 for every feature that would add nothing but rounding."""
        if self.value <= ROUNDED_SQUARES or (self.value < NEARLY_EXACT and self.problem.refit(self.support).value == 0):
            return np.zeros(self.problem.features)
        gains = self.gains()
        return np.where(gains > ROUNDED_SQUARES, gains, 0.0)

    def added_ranks(self) -> Ints:
        """Estimate the rank that each feature would add."""
        ranks = np.full(self.problem.features, self.outputs)
        for feature in self.wide[self.open[self.wide]]:
            ranks[feature] *= max(np.count_nonzero(np.linalg.eigvalsh(self.blocks[feature]) > PROJECTED_PIVOT), 1)
        return ranks


def _inverse_factor(problem: Problem, fit: Refit) -> tuple[Floats, Floats]:
    """The inverse triangular factor of a fit's independent design columns, and the others' part of the factor."""
    basis = fit.columns[fit.independent]
    spare = fit.columns[~fit.independent]
    rank = fit.rank // problem.X.outputs
    block = problem.X.plain.take(problem.X.plain_indices(np.concatenate([basis, spare])))
    if problem.ridge > 0:
        roots = np.sqrt(problem.ridges[basis[:: problem.X.outputs]])
        block = np.hstack([block, np.eye(len(block), rank) * roots])
    factor = triangle(block)[:, :rank].T
    return solve_triangular(factor[:, :rank], np.eye(rank)), factor[:, rank:]


def drop_costs(problem: Problem, support: Support) -> Floats:
    """Return how much removing each feature of the support would raise the value."""
    fit = problem.refit(support)
    if fit.rank == 0:
        return np.zeros(len(support))
    basis = fit.columns[fit.independent][:: problem.X.outputs]
    inverse, links = _inverse_factor(problem, fit)
    coefficients = fit.coefficients[fit.independent].reshape(len(basis), -1)
    variances = np.einsum("ij,ij->i", inverse, inverse)
    collinear = np.abs(inverse @ links).sum(axis=1) > 1e-13 * np.sqrt(variances)
    if not problem.grouped and fit.independent.all():
        return coefficients[:, 0] ** 2 / variances
    costs = np.zeros(len(support))
    for position, feature in enumerate(support):
        in_basis = indices(np.flatnonzero(problem.owner[basis] == feature))
        if collinear[in_basis].any():  # a dependent column may stand in for it
            costs[position] = max(problem.refit(support[:position] + support[position + 1 :]).value - fit.value, 0)
        elif len(in_basis):
            whitened = np.linalg.solve(triangle(inverse[in_basis]), coefficients[in_basis])
            costs[position] = np.vdot(whitened, whitened)
    return costs


class ProjectionScorer(MoveScorer):
    """Scores least-squares moves with no Gram matrix, by passes over the data. It takes any width and any design."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self._model: Projection | None = None

    def move_to(self, support: Support) -> tuple[float, int]:
        self.support = support
        if self._model is not None and set(support) >= set(self._model.support):
            if added := set(support) - set(self._model.support):
                self._model.add(*added)
            return self._model.value, self._model.rank
        self._model = None  # backward steps need none
        fit = self.problem.refit(support)
        return fit.value, fit.rank

    @property
    def model(self) -> Projection:
        self._model = self._model or Projection(self.problem, self.support)
        return self._model

    def moves(self, add: bool, drop: bool, swap: bool) -> Moves:
        leaving = indices([feature for feature in reversed(self.support) if feature not in self.problem.include])
        parts = [_additions(self.model)] if add else []
        if drop and len(leaving):
            parts.append(self._removals(leaving))
        if swap and len(leaving):
            fit = self.problem.refit(self.support)
            is_plain = not self.problem.grouped and fit.independent.all()
            parts += self._column_swaps(fit, leaving) if is_plain else map(self._swaps_of, leaving)
        return Moves.joined(parts)

    def _removals(self, leaving: Ints) -> Moves:
        """Score the removals. While some feature is redundant, its removal is the only move."""
        fit = self.problem.refit(self.support)
        ranks = np.bincount(self.problem.owner[fit.columns[fit.independent]], minlength=self.problem.features)
        if len(redundant := leaving[ranks[leaving] == 0]):
            return Moves.of(redundant[0], NO_FEATURE, np.array([fit.value]), fit.rank)
        costs = drop_costs(self.problem, self.support)[np.searchsorted(self.support, leaving)]
        return Moves.of(leaving, NO_FEATURE, fit.value + costs, fit.rank - ranks[leaving])

    def _swaps_of(self, leaving: int) -> Moves:
        moves = _additions(Projection(self.problem, as_support(set(self.support) - {leaving})))
        others = moves.entering != leaving
        return Moves.of(leaving, moves.entering[others], moves.values[others], moves.ranks[others])

    def _column_swaps(self, fit: Refit, leaving: Ints) -> Iterator[Moves]:
        """Score all swaps of independent single columns from their rows of the Gram matrix.

        Removing a column gives back the direction that is orthogonal to the others. That adds to the residual, and to
        what is left of every other column.
        """
        problem = self.problem
        model = self.model
        inverse = _inverse_factor(problem, fit)[0]
        deviations = np.linalg.norm(inverse, axis=1)
        correlations = model.correlations()
        for start in range(0, len(leaving), BATCH):
            places = np.searchsorted(fit.columns, leaving[start : start + BATCH])
            mixes = (inverse[places] / deviations[places, None]) @ inverse.T
            loadings = problem.X.correlate(problem.X.combine(fit.columns, mixes))
            for place, loading in zip(places, loadings, strict=True):
                regained = fit.coefficients[place] / deviations[place]
                norms = model.norms + loading**2
                gains = (correlations + regained * loading) ** 2 / np.maximum(norms, PROJECTED_PIVOT)
                gains[~problem.candidates | (norms < PROJECTED_PIVOT)] = -1.0
                gains[fit.columns] = -1.0
                entering = largest(gains, min(SWAPS_KEPT // len(leaving) + 2, int(np.count_nonzero(gains >= 0))))
                values = np.maximum(fit.value + regained**2 - gains[entering], 0.0)
                yield Moves.of(fit.columns[place], entering, values, fit.rank)


def _additions(model: Projection) -> Moves:
    gains = model.useful_gains()
    entering = np.flatnonzero(gains)
    values = np.maximum(model.value - gains[entering], 0.0)
    return Moves.of(NO_FEATURE, entering, values, model.rank + model.added_ranks()[entering])
