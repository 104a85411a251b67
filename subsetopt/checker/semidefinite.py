"""The semidefinite bound, with proved errors. docs/proofs.md derives it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from flint import arb_mat, fmpq_mat
from scipy.linalg import block_diag, lapack, qr, solve_triangular

from subsetopt.checker.columns import Columns, U
from subsetopt.checker.spans import Dependency, IndependentColumns
from subsetopt.numerics.arrays import Floats, Ints
from subsetopt.numerics.caching import cached_method

LEAST_TAU = 1e-100  # so that no product with it underflows, which relative margins would not cover


class Terms(NamedTuple):
    """A step's dual point. `vector` has an entry for every column of the table, in the checker's scale."""

    counts_rank: bool
    features: Ints
    weights: Ints
    vector: Floats
    tau: float


class Bound(NamedTuple):
    """Every subset has tau * value + (what it adds to the size or the rank) >= `value`.

    For each of `features`, a subset that lacks it, or that holds it, has that much more.
    """

    value: float
    features: Ints
    weights: Floats  # what each of them surely adds
    without: Floats
    within: Floats


def _floats(matrix: arb_mat | fmpq_mat) -> Floats:
    return np.array([float(entry) for entry in matrix.entries()]).reshape(matrix.nrows(), matrix.ncols())


class Semidefinite:
    """Checks dual points. `owner` has each column's feature."""

    def __init__(self, data: Columns, owner: Ints) -> None:
        self.data = data
        self.owner = owner
        self._null = cached_method(self._uncached_null)
        self._projector = cached_method(self._uncached_projector, 1024)
        self._whitened = cached_method(self._uncached_whitened, 4)

    def _uncached_null(self, spare: int, members: tuple[int, ...]) -> dict[int, Any]:
        """Return a dependency's coefficients exactly: the spare column less its projection on the other members."""
        others = np.array([member for member in members if member != spare], dtype=np.int64)
        if not len(others):
            return {spare: -1}
        shares = fmpq_mat(self.data.exact(others, others)).solve(fmpq_mat(self.data.exact(others, np.array([spare]))))
        return {spare: -1, **dict(zip(others.tolist(), shares.entries(), strict=True))}

    def _uncached_projector(
        self, columns: tuple[int, ...], dependencies: tuple[tuple[int, tuple[int, ...]], ...]
    ) -> tuple[Floats, int]:
        """Return the projector onto these columns' parts of the null vectors, and its rank."""
        parts = [[self._null(*dependency).get(column, 0) for column in columns] for dependency in dependencies]
        echelon, rank = fmpq_mat(parts).rref()
        if rank == 0:
            return np.zeros((len(columns),) * 2), 0
        basis = fmpq_mat(echelon.tolist()[:rank])
        return _floats(basis.transpose() * (basis * basis.transpose()).solve(basis)), int(rank)

    def _directions(self, columns: Ints, dependencies: list[Dependency]) -> Floats:
        """Return a basis, in columns, of the vectors on a feature's columns that are orthogonal to every null vector.

        Their number is the rank that the feature surely adds. Each is within a few roundings of an exact one.
        """
        touching = tuple(
            (spare, tuple(members.tolist())) for spare, members, _ in dependencies if np.isin(members, columns).any()
        )
        if not touching:
            return np.eye(len(columns))
        projector, shared = self._projector(tuple(columns.tolist()), touching)
        directions = np.linalg.eigh(projector)[1][:, : len(columns) - shared]
        return np.asarray(directions - projector @ directions)

    def _uncached_whitened(self, key: bytes) -> tuple[Floats, Floats]:
        """Return a change of basis T that leaves these columns near orthonormal, and T'GT with y last, from balls."""
        data = self.data
        columns = np.frombuffer(key, np.int64)
        rows = np.hstack([data.rows[columns], np.diag(np.sqrt(data.ridges[columns]))])
        upper = qr(rows.T, mode="r")[0][: len(columns)]
        change = solve_triangular(upper, np.eye(len(columns)), check_finite=False)
        both = np.append(columns, data.y)
        exact = arb_mat(block_diag(change, 1.0).tolist())
        return change, _floats(exact.transpose() * arb_mat(data.exact(both, both)) * exact)

    def bound(self, terms: Terms, free: Ints, basis: IndependentColumns, precise: bool) -> Bound | None:
        """Return what a dual point proves of a node with these free features and this basis, or None if nothing."""
        data = self.data
        columns = basis.columns
        is_used = np.isin(terms.features, free)
        features = terms.features[is_used]
        if not (len(columns) and terms.tau > LEAST_TAU):
            return None
        weights = np.zeros(len(features))
        matrix = np.zeros((len(columns), len(features)))  # A
        spaces = []
        for place, (feature, weight) in enumerate(zip(features, terms.weights[is_used], strict=True)):
            owned = np.flatnonzero((self.owner == feature) & ~data.constant[:-1])
            directions = self._directions(owned, basis.dependencies)
            spaces.append((columns[:, None] == owned) @ directions)
            matrix[:, place] = spaces[-1] @ (terms.vector[owned] @ directions)
            weights[place] = min(weight, directions.shape[1] if terms.counts_rank else 1)
        widest = np.bincount(self.owner)[features].max(initial=1)
        unit_error = 8 * (widest + 4) ** 2 * U  # of a vector that is made of directions, over its coefficients' length
        if precise:
            change, gram = self._whitened(columns.tobytes())
            gram = gram - 4 * len(gram) * (len(gram) + 4) * U * gram.diagonal().max() * np.eye(len(gram))
            unit_error = (unit_error + 4 * len(gram) * U) * np.linalg.norm(change)
            matrix = change.T @ matrix
            spaces = [change.T @ space for space in spaces]
        else:
            gram = data.shifted(np.append(columns, data.y))
        error = 2 * unit_error * float(np.linalg.norm(terms.vector))
        roots = np.sqrt(weights) * (1 - 2 * U)
        if (factor := _Factor.of(terms.tau, gram, np.vstack([matrix, roots]), error)) is None:
            return None
        without = [factor.gain_without(space, unit_error) for space in spaces]
        return Bound(factor.value, features, weights, np.array(without), factor.gains(matrix, error, roots, 1.0))


class _Factor(NamedTuple):
    """The Cholesky factor L of tau G - A A', by its inverse `root`. The inverse of that matrix is W."""

    value: float
    root: Floats
    half: Floats  # root times (tau c - A q), whose image under root' is beta
    miss: float  # a bound on the norm of root L - I
    rounding: float  # of a product with it

    @staticmethod
    def of(tau: float, gram: Floats, terms: Floats, error: float) -> _Factor | None:
        """Factorise tau G - B B' for B = [A; q'], with q'q added back to y's entry. Its last pivot is the bound.

        G is below the exact Gram matrix by the error of a Cholesky factorisation. A is known to within `error`.
        """
        size, count = terms.shape
        length = float(np.linalg.norm(terms))
        rounding = 4 * size * (size + 4) * U
        shift = 2 * error * length + error**2 + 4 * (count + 4) * U * (length**2 + size * tau)
        tested = tau * gram - terms @ terms.T - shift * np.eye(size)
        factor, failed = lapack.dpotrf(tested[:-1, :-1], lower=True, clean=True)
        if failed or not np.isfinite(tested).all():
            return None
        root = lapack.dtrtri(factor, lower=True)[0]
        half = solve_triangular(factor, tested[:-1, -1], lower=True, check_finite=False)
        value = tau * gram[-1, -1] - shift - float(half @ half) * (1 + rounding)
        product = 2 * size * U * np.linalg.norm(root) * np.linalg.norm(factor)
        return _Factor(value, root, half, np.linalg.norm(root @ factor - np.eye(size - 1)) + product, rounding)

    def gains(self, vectors: Floats, errors: Floats | float, targets: Floats | float, spread: float) -> Floats:
        """Return lower bounds on (v'beta - target)^2 / (spread + v'W v), for vectors v with these errors."""
        if not self.miss < 0.01:
            return np.zeros(vectors.shape[1])
        images = self.root @ vectors
        lengths = np.linalg.norm(images, axis=0)
        moved = np.linalg.norm(self.root) * (errors + 2 * len(vectors) * U * np.linalg.norm(vectors, axis=0))
        slack = 2 * ((self.miss + self.rounding) * lengths + moved)  # the error of an image
        distances = np.abs(self.half @ images - targets) - slack * np.linalg.norm(self.half) - 8 * U * targets
        return np.maximum(distances, 0.0) ** 2 / (spread + (lengths + slack) ** 2 + 1e-300) * (1 - self.rounding)

    def gain_without(self, space: Floats, unit_error: float) -> float:
        """Return how much the bound rises if the coefficients are orthogonal to the columns of `space`."""
        best = np.ones(1) if space.shape[1] == 1 else np.linalg.lstsq(self.root @ space, self.half, rcond=0)[0]
        return float(self.gains((space @ best)[:, None], unit_error * np.linalg.norm(best), 0.0, 0.0)[0])
