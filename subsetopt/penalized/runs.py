"""Runs: neighbouring coefficients that a penalty measures by one norm."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from subsetopt.numerics.arrays import Floats, Ints


@dataclass(frozen=True)
class Runs:
    """A partition of the coefficients into runs: one column's classes or targets, or a factor's or group's columns."""

    labels: Ints | None = None  # of each coefficient's run; None if each stands alone

    @staticmethod
    def of_width(width: int, count: int) -> Runs:
        return Runs(None if width == 1 else np.arange(count) // width)

    @property
    def single(self) -> bool:
        return self.labels is None

    def __getitem__(self, columns: Ints) -> Runs:
        return self if self.labels is None else Runs(self.labels[columns])

    @cached_property
    def edges(self) -> Ints:
        """The start index of each run, followed by the end of the last."""
        assert self.labels is not None
        return np.flatnonzero(np.diff(self.labels, prepend=-1, append=-1))

    @cached_property
    def widths(self) -> Ints:
        return np.diff(self.edges)

    def firsts(self, values: Floats) -> Floats:
        """The first entry of each run."""
        return values if self.single else values[self.edges[:-1]]

    def spread(self, by_run: Floats) -> Floats:
        """Repeat each run's value for each of its entries."""
        return by_run if self.single else by_run.repeat(self.widths)

    def largest(self, values: Floats) -> Floats:
        """For each entry, the largest of its run."""
        return values if self.single else self.spread(np.maximum.reduceat(values, self.edges[:-1]))

    def norms(self, values: Floats) -> Floats:
        """For each entry, the norm of its run."""
        return np.abs(values) if self.single else self.spread(np.sqrt(np.add.reduceat(values**2, self.edges[:-1])))

    def directions(self, values: Floats) -> Floats:
        """Divide each run by its norm, leaving a zero run at zero."""
        return np.sign(values) if self.single else values / np.maximum(self.norms(values), 1e-300)
