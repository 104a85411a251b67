"""The record of a search's steps, from which a proof file is made. The format is in docs/proofs.md."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from subsetopt.checker.format import MOST_BYTES, Record, Step, packed
from subsetopt.errors import InputError
from subsetopt.numerics.arrays import Floats, Ints

ROOM_FOR_THE_ROOT = 2**24  # bytes, for the record that is written last and read first


class Steps:
    """What one task did to its node."""

    def __init__(self) -> None:
        self.codes: list[Any] = []
        self.numbers: list[Floats] = []

    def add(self, *codes: int) -> Steps:
        self.codes.append(codes)
        return self

    def extend(self, codes: Ints, numbers: Floats) -> Steps:
        self.codes.append(codes)
        self.numbers.append(numbers)
        return self

    def then(self, later: Steps) -> Steps:
        self.codes += later.codes
        self.numbers += later.numbers
        return self

    def add_redundant(self, features: Iterable[int]) -> Steps:
        """Record that these free features add nothing to the included ones."""
        return self.add(*(code for feature in features for code in (Step.BRANCH, feature, Step.CLOSE)))

    def add_dual(self, columns: Ints, coefficients: Floats) -> Steps:
        """Record a ridge's dual bound, by the coefficients whose residual gives it."""
        return self.add(Step.RIDGE, len(columns)).extend(columns, coefficients)

    def as_bytes(self, origin: tuple[int, int]) -> bytes:
        codes = np.concatenate([np.asarray(part, np.int32) for part in self.codes])
        return packed(Record(origin, codes, np.concatenate([np.empty(0), *self.numbers])))


class ProofLog:
    """The records of all tasks, streamed to a file in the order of their numbers.

    Attributes
    ----------
    lower_bound
        The bound that the search had when the records had to end, or else inf.
    opening
        Steps that hold for the root.
    """

    def __init__(self, file: BinaryIO, path: Path) -> None:
        self.file = file
        self.path = path
        self.length = 0
        self.lower_bound = np.inf
        self.opening = Steps()

    def append(self, origin: tuple[int, int], steps: Steps, bound: float) -> None:
        """Write one task's steps. If the file is full or fails, the log ends and the search goes on.

        `bound` is the search's lower bound before this task.
        """
        if self.lower_bound < np.inf:
            return
        record = steps.as_bytes(origin)
        if self.length + len(record) > MOST_BYTES - ROOM_FOR_THE_ROOT:
            self._end(f"The proof has reached its limit of {MOST_BYTES / 1e9:g} GB.", bound)
            return
        try:
            self.file.seek(self.length)
            self.file.write(record)
            self.file.flush()
        except OSError as error:
            self._end(f"Cannot write more of the proof: {error.strerror}.", bound)
        else:
            self.length += len(record)

    def _end(self, cause: str, bound: float) -> None:
        self.lower_bound = bound
        warnings.warn(f"{cause} The search goes on, but the file will prove only the bound so far.", stacklevel=2)

    def resume(self, length: int, lower_bound: float) -> None:
        """Continue the log from the length and the lower bound that a checkpoint holds."""
        if self.file.seek(0, 2) < length:
            raise InputError(
                f"{self.path} held the proof so far, but is missing or cut short. Restore it, or delete the checkpoint."
            )
        self.length = length
        self.lower_bound = lower_bound
