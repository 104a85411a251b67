"""A proof file: a zip archive of a claim and of the records that support it. docs/proofs.md describes both."""

from __future__ import annotations

import json
import struct
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import IO, Any, BinaryIO, NamedTuple, cast

import numpy as np
from rich.console import Console
from rich.progress import wrap_file

from subsetopt.errors import ProofError
from subsetopt.numerics.arrays import Floats

FORMAT, VERSION = "subsetopt proof", 2
CLAIM, RECORDS = "claim.json", "records.bin"
MOST_BYTES, MOST_CLAIM_BYTES, MOST_ITEMS = 2_000_000_000, 200_000_000, 50_000_000
MOST_CELLS = 200_000_000  # of the design, which the checker holds densely
HEADER = struct.Struct("<4q")  # the origin, and how many codes and numbers follow


class Step(IntEnum):
    """What happens to the newest node of a stack. The codes that follow each are its arguments."""

    BRANCH = 1  # feature: the node goes on without it, under a new node that holds it
    SPLIT = 2  # size: the node goes on with the larger subsets, under a new node with the others
    CLOSE = 3  # no subset below the bound is left in it
    DEFER = 4  # it is left to a later record
    DEFER_OLDEST = 5  # the same for the oldest node of the stack
    DROP = 6
    SCAN = 7  # size
    RULES = 8
    DIAGONAL = 9  # count, features, count, columns; a number for each column
    PERSPECTIVE = 10  # count, places among the columns of the last DIAGONAL; a number for each
    RIDGE = 11  # count, columns; a number for each
    SEMIDEFINITE = 12  # whether ranks are counted, count, features, their weights, count, columns; their numbers, tau
    SPLIT_RANK = 13  # rank: as SPLIT


class Record(NamedTuple):
    origin: tuple[int, int]  # the record that deferred its node, and how many nodes that one had deferred before
    codes: Any
    numbers: Floats


def packed(record: Record) -> bytes:
    header = HEADER.pack(*record.origin, len(record.codes), len(record.numbers))
    return header + record.codes.astype("<i4").tobytes() + record.numbers.astype("<f8").tobytes()


def read_json(archive: zipfile.ZipFile, name: str) -> Any:
    if archive.getinfo(name).file_size > MOST_CLAIM_BYTES:
        raise ProofError(f"Its {name} is past the limit of {MOST_CLAIM_BYTES / 1e6:g} MB.")
    return json.loads(archive.read(name))


@contextmanager
def _records_file(archive: zipfile.ZipFile) -> Iterator[IO[bytes]]:
    """Open the archive's records. On a terminal, a bar shows how much of them has been read."""
    console = Console(stderr=True)
    size = archive.getinfo(RECORDS).file_size
    with archive.open(RECORDS) as file:
        if not console.is_terminal:
            yield file
            return
        with wrap_file(cast(BinaryIO, file), size, description="verifying", transient=True, console=console) as shown:
            yield shown


def read_records(archive: zipfile.ZipFile) -> Iterator[Record]:
    with _records_file(archive) as stream:
        while header := stream.read(HEADER.size):
            parent, place, codes, numbers = HEADER.unpack(header)
            if not (0 <= codes <= MOST_ITEMS and 0 <= numbers <= MOST_ITEMS):
                raise ProofError("A record has an impossible length.")
            content = stream.read(4 * codes + 8 * numbers)
            values = np.frombuffer(content, "<f8", numbers, 4 * codes)
            if not (np.abs(values) < 1e100).all():
                raise ProofError("A record holds a number that is not finite, or is too large.")
            yield Record((parent, place), np.frombuffer(content, "<i4", codes), values)


def checksums(matrix: Any) -> Floats:
    """A weighted sum of each column. They tell other data from these at once, and no bound rests on them."""
    return np.asarray((1 + np.arange(matrix.shape[0]) * 0.6180339887498949 % 1) @ matrix)
