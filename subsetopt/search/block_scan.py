"""Scanning the last two or three picks of a node in blocks, by matrix products, with no Gram matrix of all columns."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from subsetopt.core.problem import Problem
from subsetopt.numerics.arrays import EPS, Bools, Floats, Ints, Support
from subsetopt.numerics.tolerances import ARITHMETIC
from subsetopt.search.bounds import blocks
from subsetopt.search.bounds.scan import HEAVY
from subsetopt.search.subproblem import projected

PAIR_BLOCK = 256, 512  # rows and columns of a block that stays in the processor's cache
TRIPLE_BLOCK = 32, 512
MOST_SINGLE_PRECISION_ROWS = 1000
MOST_NOISE = 1e-4  # a column with more is a suspect in every set
SAMPLED = 64  # columns

Room = Callable[[], float]  # the gain that a set must pass, which rises as better ones are found


class BlockScan:
    """A node's free features, which are single columns, with the included ones projected out.

    They are numbered from the strongest on. A *strip* is a run of them, and its sets are those that start in it.

    Attributes
    ----------
    features
        The free features that can still add something or `may_be_redundant`.
    scale
        The value of the included features alone. A `room` is a fraction of it.
    """

    def __init__(self, problem: Problem, included: Support, free: Ints, may_be_redundant: Bools) -> None:
        plain = problem.X.plain
        self.outputs = outputs = problem.X.outputs
        fit = problem.refit(included)
        fixed = problem.X.plain_indices(fit.columns[fit.independent])
        columns = np.concatenate([problem.X.plain_indices(problem.columns_of(free)), fixed])
        self.data = np.vstack([plain.take(columns), problem.X.split(problem.y)])
        resolution = np.append(problem.resolution[columns * outputs], [problem.resolution[-1]] * outputs)
        self.data_traits = np.array([np.zeros(len(resolution)), resolution])
        self.fixed = np.arange(len(free), len(columns))
        residuals, carried = projected(self.data, self.data_traits[0], resolution, self.fixed)
        rounding = np.delete(resolution, self.fixed) + carried
        lengths = np.sqrt(np.einsum("ij,ij->i", residuals, residuals))
        self.scale = max(float(lengths[-outputs:] @ lengths[-outputs:]), 1e-200)
        targets = residuals[-outputs:] / np.sqrt(self.scale)
        alive = lengths[:-outputs] > rounding[:-outputs]
        inverse = np.divide(1.0, lengths[:-outputs], out=np.zeros(len(free)), where=alive)
        correlations = residuals[:-outputs] @ targets.T * inverse[:, None]
        gains = np.einsum("ij,ij->i", correlations, correlations)
        order = np.argsort(-gains, kind="stable")
        self.places = order = order[(alive | may_be_redundant[free])[order]]  # in `data`
        self.features = free[order]
        self.units = residuals[order]
        self.units *= inverse[order, None]
        self.correlations = correlations[order]
        of_y = ARITHMETIC * np.linalg.norm(rounding[-outputs:]) / np.sqrt(self.scale)
        noise = ARITHMETIC * rounding[order] * inverse[order] + of_y + EPS * (plain.rows + outputs)
        tolerances = np.where(alive[order] & (noise < MOST_NOISE), blocks.SENSITIVITY * noise, blocks.SENSITIVITY)
        self.traits = np.array([gains[order], tolerances])
        self.count = len(order)
        self.rough = self.units.astype(np.float32) if plain.rows <= MOST_SINGLE_PRECISION_ROWS else self.units
        self.roughness = blocks.single_precision_error(plain.rows if self.rough is not self.units else 0)

    def heavy_share(self, room: float) -> float:
        """Estimate the share of pairs that the compiled scan of one target would extend to triples."""
        spare = 1 - self.traits[blocks.GAIN] / max(room, 1e-300)
        if not (spare > 0).all():
            return 1.0
        some = slice(None, None, max(self.count // SAMPLED, 1))
        entries = self.units[some] @ self.units.T - self.correlations[some] @ self.correlations.T / room
        return float((entries**2 > HEAVY**2 * np.outer(spare[some], spare)).mean())

    def singles(self, strip: range, room: Room) -> Iterator[Ints]:
        """Yield the strip's suspects, a row for each, as do `pairs` and `triples` for each of their blocks."""
        yield strip.start + np.argwhere(~(room() - self.traits[:, strip].sum(axis=0) > 0))

    def pairs(self, strip: range, room: Room) -> Iterator[Ints]:
        height, width = PAIR_BLOCK
        scratch = np.empty(width), np.empty((height * width, 2), dtype=np.int64)
        for top in range(strip.start, strip.stop, height):
            rows = slice(top, min(top + height, strip.stop))
            for left in range(top, self.count, width):
                columns = slice(left, left + width)
                products = (self.rough[rows] @ self.rough[columns].T).astype(np.float32, copy=False)
                block = products, self.correlations[rows], self.correlations[columns].T.copy(), self.units, self.traits
                yield scratch[1][: blocks.suspect_pairs(*block, (top, left), room(), self.roughness, *scratch)]

    def _entries(self, rows: slice, columns: slice, room: float) -> Floats:
        """Return a block of G, and of N = room * G / 3 - C C'."""
        ours, theirs = self.units[rows], self.units[columns]
        block = np.empty((2, len(ours), len(theirs)))
        np.matmul(ours, theirs.T, out=block[0])
        np.multiply(block[0], room / 3, out=block[1])
        block[1] -= np.dot(self.correlations[rows], self.correlations[columns].T)
        return block

    def triples(self, strip: range, room: Room) -> Iterator[Ints]:
        height, width = TRIPLE_BLOCK
        suspects = np.empty((len(strip) * height * width, 3), dtype=np.int64)
        used = -1.0
        for top in range(strip.start + 1, self.count, height):
            for left in range(top + 1, self.count, width):
                if room() != used:
                    used = room()
                    whole_rows = self._entries(slice(strip.start, strip.stop), slice(None), used)
                block = self._entries(slice(top, top + height), slice(left, left + width), used)
                found = blocks.suspect_triples(whole_rows, block, self.traits, strip.start, top, left, used, suspects)
                yield suspects[:found]

    def refit(self, sets: Ints) -> Floats:
        """Return the value of each of these sets beside the included features, and the error of that."""
        chosen = np.append(self.fixed, np.zeros(sets.shape[1] + 1, dtype=np.int64))
        size = len(chosen)
        scratch = np.empty((size, self.data.shape[1] + size)), np.empty((3, size))
        results = np.empty((2, len(sets)))
        blocks.refit_each(self.data, self.data_traits, self.places[sets], chosen, self.outputs, *scratch, results)
        return results
