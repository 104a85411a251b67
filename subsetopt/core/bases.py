"""Sets of independent columns that between them stand for every subset.

A refit takes a combination v of columns for 0 if its length is within sum |v_j| resolution_j. Let d_j be column j's
distance from the others. Then |v_j| d_j is at most that length, so no combination is taken for 0 while the *risk*,
sum resolution_j / d_j, is below 1. Fewer columns have less risk, so one look at an independent table serves all its
subsets, under any weights on its rows.

A table with dependencies has many bases, and the risk of one says nothing of the next. Its features fall into
*tangles*, which no dependency crosses. Each tangle's cases are gone through beside one basis of all the rest.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.csgraph import connected_components

from subsetopt.core.problem import Problem
from subsetopt.core.squares import COMPRESS_LIMIT
from subsetopt.numerics.arrays import Floats, Ints, indices
from subsetopt.numerics.qr import triangle

SAFE = 0.5  # a risk that leaves room for its own rounding
TOLERATED = 100.0  # times the resolution: a difference that weights may hide where a look would cost too much
SPARE_ROWS = 2  # among very many square blocks, one is nearly singular by chance
MOST_CELLS = 1e8  # of one block
SMALL = 100  # columns, below which a basis costs no less to look at


def nearness(block: Floats) -> Floats:
    """For each of these columns, 1 / its distance from the others."""
    if 0 < len(block) <= block.shape[1]:
        inverse, singular = lapack.dtrtri(triangle(block.copy()).T)
        if not singular:
            with np.errstate(over="ignore"):
                return np.linalg.norm(inverse, axis=1)
    return np.full(len(block), np.inf)


class Basis(NamedTuple):
    columns: Ints
    safe: float  # the risk that it may have. Those of a subset's tangles add up, so each has a share

    @property
    def work(self) -> float:
        """Of a look at it: about 3e9 a second."""
        return float(max(len(self.columns), SMALL)) ** 3


class _Case(NamedTuple):
    """The subsets that have the features `held` and up to `picks` of those that are `free`."""

    held: Ints
    free: Ints
    picks: int
    beside: Ints  # columns that are independent of all those
    safe: float


class _Structure(NamedTuple):
    basis: Ints  # columns
    tangles: list[Ints]  # of the free features, each of two or more


class Bases:
    """Of a problem of least squares, whose ridge is ignored. Its resolution says what is dependent."""

    def __init__(self, problem: Problem) -> None:
        self.problem = replace(problem, ridge=0.0)
        self._held = indices(problem.include)
        self._free = np.flatnonzero(problem.candidates)
        self._widest = min(2 * problem.X.rows, COMPRESS_LIMIT, int(MOST_CELLS // problem.X.rows))

    def _columns(self, *features: Ints) -> Ints:
        columns = self.problem.columns_of(np.concatenate(features))
        return columns[self.problem.norms[columns] > 0]

    def _basis(self, columns: Ints) -> Ints:
        return columns[self.problem.refit((), columns).independent]

    def _links(self, basis: Ints, dependent: Ints) -> tuple[Ints, Ints]:
        """Pairs of a dependent column and one of the basis, without which it would be independent."""
        block = self.problem.X.take(basis)
        resolution = self.problem.resolution
        shares = np.abs(np.linalg.lstsq(block.T, self.problem.X.take(dependent).T, rcond=0)[0]).T
        rounding = resolution[dependent] + shares @ resolution[basis]
        ones, others = np.nonzero(shares > np.outer(rounding, nearness(block)))
        return dependent[ones], basis[others]

    def _structure(self, held: Ints, free: Ints) -> _Structure:
        columns = self._columns(held, free)
        owner = self.problem.owner
        if len(columns) > self._widest and len(free) > 1:  # too wide to look at, so all count as one tangle
            return _Structure(columns[: min(self._widest, self.problem.X.rows - 1)], [free])
        if len(columns) > COMPRESS_LIMIT:  # nor can these be split
            return _Structure(columns, [])
        if self.problem.resolution[columns] @ nearness(self.problem.X.take(columns)) < SAFE:
            return _Structure(columns, [])
        basis = self._basis(columns)
        dependent = np.setdiff1d(self._columns(free), basis)
        if len(free) < 2 or not len(basis) or not len(dependent):
            return _Structure(basis, [])
        ones, others = (owner[own] for own in self._links(basis, dependent))
        among_free = np.isin(others, free)
        ends = np.searchsorted(free, ones[among_free]), np.searchsorted(free, others[among_free])
        links = sparse.coo_array((np.ones(len(ends[0])), ends), shape=(len(free), len(free)))
        labels = connected_components(links, directed=False)[1]
        groups = [free[labels == label] for label in np.unique(labels[np.isin(free, owner[dependent])])]
        # A link is missed if either of two nearly equal columns would serve. The group then has too high a rank.
        for own in (self._columns(held, group) for group in groups if len(group) < len(free)):
            if len(self._basis(own)) != np.isin(own, basis).sum():
                return _Structure(basis, [free])
        return _Structure(basis, [group for group in groups if len(group) > 1])

    def _narrower(self, case: _Case, rank: int) -> Iterator[_Case]:
        """Cases that cover one whose free features are a tangle of this rank."""
        held, free, picks = case.held, case.free, case.picks
        step = (rank - SPARE_ROWS) * len(free) // (picks * len(self._columns(free)))
        if step > 1:  # any `picks` parts of this length have room to be independent
            parts = [free[start : start + step] for start in range(0, len(free), step)]
            for chosen in combinations(parts, picks):
                yield case._replace(free=np.concatenate(chosen))
        else:
            yield case._replace(held=np.append(held, free[0]), free=free[1:], picks=picks - 1)
            yield case._replace(free=free[1:])

    def _cases(self, case: _Case, structure: _Structure) -> Iterator[_Case]:
        owners = self.problem.owner[structure.basis]
        safe = case.safe / len(structure.tangles)
        for tangle in structure.tangles:
            inside = np.isin(owners, tangle)
            beside = np.append(case.beside, structure.basis[~inside & np.isin(owners, case.free)])
            yield from self._narrower(_Case(case.held, tangle, case.picks, beside, safe), int(inside.sum()))

    @cached_property
    def _whole(self) -> _Structure:
        return self._structure(self._held, self._free)

    def alike(self, k: int) -> int:
        """The least size whose bases serve for this one too."""
        if k <= len(self._held):
            return k
        return min(k, len(self._held) + max(map(len, self._whole.tangles), default=1))

    def up_to(self, k: int) -> Iterator[Basis]:
        """If each of these has a safe risk under some weights, then those cost no subset of k features any rank."""
        if k < len(self._held):
            return
        root = _Case(self._held, self._free, k - len(self._held), indices([]), SAFE)
        stack = [iter([root])]
        while stack:
            case = next(stack[-1], None)
            if case is None:
                stack.pop()
                continue
            if case.picks == 0:
                structure = self._structure(case.held, indices([]))
            else:
                structure = self._whole if case is root else self._structure(case.held, case.free)
            if structure.tangles:
                stack.append(self._cases(case, structure))
            else:
                yield Basis(np.append(case.beside, structure.basis), case.safe)
