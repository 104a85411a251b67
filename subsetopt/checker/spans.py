"""Which columns are combinations of others, and fits in ball arithmetic where floating point cannot decide."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from flint import arb, arb_mat, fmpq_mat
from scipy.linalg import lapack

from subsetopt.checker.columns import Columns, U
from subsetopt.numerics.arrays import Bools, Floats, Ints

BITS = 800  # of the balls' midpoints
SLIGHT = 1e-6  # a column whose share of a dependency is below this is probably no part of it
MOST_TO_THIN = 40  # columns, up to which each is tried for whether a dependency needs it
MOST_ROUNDING = 1e-6  # a longer residual of y is never rounding
REGULARISATION = 2.0**-20  # of the rounding: a ridge that makes a Gram matrix invertible, and changes no real fit


def below(ball: arb) -> float:
    """Return a lower bound on the numbers in the ball, clipped at 0."""
    return max(float(ball.lower()) * (1 - 4 * U), 0.0) if ball.is_finite() else 0.0


class Dependency(NamedTuple):
    spare: int  # it is left out of any fit that holds all the members
    members: Ints
    exact: bool  # or else it holds only up to the columns' rounding error


class IndependentColumns(NamedTuple):
    columns: Ints  # independent ones with the same span
    collinear: Bools  # for each of all the columns: it is a member of a dependency that was used
    dependencies: list[Dependency]  # those, which span the null space


class Spans:
    """Linear dependencies among the columns, which are looked for when a factorisation fails, and remembered."""

    def __init__(self, data: Columns) -> None:
        self.data = data
        self.known = list[Dependency]()
        self._independent: set[bytes] = set()

    def _regularised_gram(self, columns: Ints) -> arb_mat:
        matrix = arb_mat(self.data.exact(columns, columns))
        for place, rounding_error in enumerate(self.data.rounding_error[columns].tolist()):
            matrix[place, place] += arb(REGULARISATION * rounding_error) ** 2
        return matrix

    def _dependency(self, columns: Ints) -> Dependency | None:
        """Find a linear dependency that holds up to rounding error, or return None if the columns are independent."""
        inverse = self._regularised_gram(columns).inv()
        rounding_error = self.data.rounding_error[columns]
        spare = int(np.argmax([float(inverse[j, j]) for j in range(len(columns))] * rounding_error**2))
        shares = (
            np.abs([float(inverse[spare, j] / inverse[spare, spare]) for j in range(len(columns))]) * rounding_error
        )
        if 1 / inverse[spare, spare] > arb(float(shares.sum())) ** 2:  # a dependency would make this 2^20 times smaller
            return None
        needed = shares > SLIGHT * shares[spare]
        parts = [] if needed.all() else [columns[needed]]
        if 1 < len(columns) <= MOST_TO_THIN:
            parts += [np.delete(columns, place) for place in np.argsort(shares)]
        if smaller := next(filter(None, map(self._dependency, parts)), None):
            return smaller
        others = np.delete(columns, spare)
        ranks = [fmpq_mat(self.data.exact(subset, subset)).rank() if len(subset) else 0 for subset in (columns, others)]
        return Dependency(int(columns[spare]), columns, ranks[0] == ranks[1])

    def _new_dependency(self, columns: Ints) -> Dependency | None:
        if (key := columns.tobytes()) in self._independent or not len(columns):
            return None
        matrix = self.data.shifted(columns)
        factor, failed = lapack.dpotrf(matrix, lower=True)
        if not failed:
            return None
        last = failed - 1  # the columns before this one suggest what it depends on
        shares = lapack.dpotrs(factor[:last, :last], matrix[last, :last], lower=True)[0] if last else np.empty(0)
        found = self._dependency(columns[:failed][np.append(np.abs(shares) > SLIGHT, True)]) or self._dependency(
            columns
        )
        if found is None:
            self._independent.add(key)
        return found

    def basis(self, columns: Ints) -> IndependentColumns:
        held, collinear = np.zeros((2, len(self.data.rows)), dtype=bool)
        held[columns] = True
        used = 0
        dependencies = []
        while True:
            for dependency in self.known[used:]:
                if held[dependency.members].all():
                    held[dependency.spare] = False
                    collinear[dependency.members] = True
                    dependencies.append(dependency)
            used = len(self.known)
            columns = columns[held[columns]]
            if (found := self._new_dependency(columns)) is None:
                return IndependentColumns(columns, collinear, dependencies)
            self.known.append(found)

    def _fit(self, matrix: arb_mat, columns: Ints) -> tuple[arb, arb_mat, arb_mat]:
        """Solve least squares in ball arithmetic, and return the value, the coefficients and the matrix's inverse."""
        y = np.array([self.data.y])
        whole = arb(self.data.exact(y, y)[0][0])
        if not len(columns):
            return whole, matrix, matrix
        inverse = matrix.inv()
        links = arb_mat(self.data.exact(columns, y))
        coefficients = inverse * links
        return whole - (links.transpose() * coefficients)[0, 0], coefficients, inverse

    def ball(self, columns: Ints) -> arb:
        """Return a ball that encloses the value of these independent columns."""
        return self._fit(arb_mat(self.data.exact(columns, columns)), columns)[0]

    def values(self, columns: Ints, drops: list[Ints]) -> tuple[float, Floats]:
        """Lower bounds on the value of these independent columns, and on the same without each list of places."""
        value, coefficients, inverse = self._fit(arb_mat(self.data.exact(columns, columns)), columns)
        without = []
        for places in (drop.tolist() for drop in drops):
            block = arb_mat([[inverse[i, j] for j in places] for i in places])
            lost = arb_mat([[coefficients[i, 0]] for i in places])
            without.append(below(value + (lost.transpose() * block.solve(lost))[0, 0]))
        return below(value), np.array(without)

    def attained(self, columns: Ints) -> tuple[float, float]:
        """A value that some coefficients of these columns attain, and the length that rounding could account for."""
        value, coefficients, _ = self._fit(self._regularised_gram(columns), columns)
        sizes = np.abs([float(coefficients[j, 0]) for j in range(len(columns))])
        rounding_error = min(
            MOST_ROUNDING, float(self.data.rounding_error[-1] + sizes @ self.data.rounding_error[columns])
        )
        return float(value.upper()) * (1 + 4 * U) if value.is_finite() else np.inf, rounding_error
