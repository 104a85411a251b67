"""Opening a command's table, and making sure that its results have somewhere to go."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from subsetopt.cli.table_options import FileOptions
from subsetopt.data.files import check_writable
from subsetopt.data.reader.libsvm import SparseTable
from subsetopt.data.reader.opening import open_table
from subsetopt.data.reader.reading import Reading
from subsetopt.data.reader.table import Table
from subsetopt.errors import InputError

MOST_SKIPPED = 100_000  # rows in one range of --skip-rows


def _row_numbers(items: list[str]) -> frozenset[int]:
    rows: set[int] = set()
    for part in (part.strip() for item in items for part in item.split(",")):
        span = re.fullmatch(r"([1-9][0-9]{0,8})(?:-([0-9]{1,9}))?", part)
        numbers = range(int(span[1]), int(span[2] or span[1]) + 1) if span else range(0)
        if not 0 < len(numbers) <= MOST_SKIPPED:
            raise InputError(
                f"--skip-rows takes row numbers from 1, such as 2,3, or a range of up to {MOST_SKIPPED:,} rows, such "
                f"as 1-4; got {part!r}."
            )
        rows.update(numbers)
    return frozenset(rows)


def reading_of(options: FileOptions, wanted: list[str], verbatim: bool, lenient: bool = False) -> Reading:
    return Reading(
        wanted=tuple(wanted),
        header=options.header,
        na=options.tokens,
        decimal=options.decimal,
        sheet=options.sheet,
        skip_rows=_row_numbers(options.skip_rows),
        verbatim=verbatim,
        lenient=lenient,
    )


def open_file(
    path: str, options: FileOptions, wanted: list[str], verbatim: bool, lenient: bool = False
) -> Table | SparseTable:
    return open_table(path, reading_of(options, wanted, verbatim, lenient))


def check_targets(sources: Sequence[str | Path | None], targets: Sequence[Path | None]) -> None:
    """Refuse, before any work, files that cannot be written or that would replace an input or each other."""
    taken = {Path(source).resolve() for source in sources if source not in (None, "-")}
    for target in filter(None, targets):
        if check_writable(target).resolve() in taken:
            raise InputError(f"{target} is named twice, so writing it would replace an input or another result.")
        taken.add(target.resolve())
