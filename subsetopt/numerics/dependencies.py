"""The dependencies among columns of unit length.

What is left of a dependent column is rounding only beside all the columns that explain it. If some of those have
slight shares, a subset without them has a faint direction that a refit can see, and of which that remainder is a part.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, qr, solve_triangular

from subsetopt.numerics.arrays import EPS, Bools, Floats, Ints

RANK_TOLERANCE = 128 * EPS  # the least distance at which a refit can tell a column from the others
NEAR = 1e-5  # a column this close to the others is nearly dependent, provided that ...
NEAR_GAP = 1e-3  # ... it is this much closer than the one before, and so not part of a smooth decline
SLIGHT = 1e-8  # a share that explains less than this of a spare column


class Dependencies(NamedTuple):
    basis: Ints
    spare: Ints
    shares: Floats  # a column for each spare one
    near: Bools  # for each spare one: more than rounding is left of it


class _Regression:
    """Of the columns of a pivoted triangular factor that come after this rank, on those before."""

    def __init__(self, pivoted: Floats, rank: int, resolution: float) -> None:
        self.upper = pivoted[:rank, :rank]
        self.explained = pivoted[:rank, rank:]
        self.nearness = np.linalg.norm(lapack.dtrtri(self.upper)[0], axis=1)
        self.shares = solve_triangular(self.upper, self.explained, check_finite=False)
        self.left = np.linalg.norm(pivoted[rank:, rank:], axis=0)
        self.rounding = resolution * (1 + np.abs(self.shares).sum(axis=0).clip(1.0))  # each share brings its own

    def faint(self) -> dict[int, Floats]:
        """The spare columns that are dependent only through slight shares, each with its shares without those."""
        slight = np.abs(self.shares) < SLIGHT * self.nearness[:, None]
        found = {}
        at_most = np.hypot(np.linalg.norm(self.upper @ (self.shares * slight), axis=0), self.left)
        for spare in np.flatnonzero((self.left <= self.rounding) & (at_most > self.rounding)).tolist():
            kept = ~slight[:, spare]
            shares = np.zeros(len(self.upper))
            shares[kept] = np.linalg.lstsq(self.upper[:, kept], self.explained[:, spare], rcond=0)[0]
            lost = np.linalg.norm(self.explained[:, spare] - self.upper @ shares)
            if np.hypot(lost, self.left[spare]) > self.rounding[spare]:
                found[spare] = shares
        return found


def dependencies(factor: Floats) -> Dependencies | None:
    """None if all columns are zero. One that is dependent only through slight shares counts as near."""
    pivoted, order = qr(factor, mode="r", pivoting=True, check_finite=False)
    pivots = np.abs(pivoted.diagonal())
    gaps = (pivots < NEAR) & (pivots < NEAR_GAP * np.append(1.0, pivots[:-1]))
    rank = int(np.argmax(np.append(gaps | (pivots <= RANK_TOLERANCE), True)))
    if rank == 0:
        return None
    fit = _Regression(pivoted, rank, RANK_TOLERANCE / 2)
    shares = fit.shares.copy()
    near = fit.left > fit.rounding
    rounding = RANK_TOLERANCE / 4 * np.abs(shares).max(axis=0, initial=1.0)
    shares[np.abs(shares) <= np.outer(fit.nearness, np.where(near, fit.left, rounding))] = 0.0
    for spare, own in fit.faint().items():
        shares[:, spare] = own
        near[spare] = True
    return Dependencies(order[:rank], order[rank:], shares, near)


def hides_direction(factor: Floats, rank: int, resolution: float) -> bool:
    """Is one of these columns, which have this rank, dependent only through slight shares?"""
    pivoted = qr(factor, mode="r", pivoting=True, check_finite=False)[0]
    return rank > 0 and bool(_Regression(pivoted, rank, resolution).faint())
