"""Levels that are spelled like a missing value."""

from __future__ import annotations

from collections.abc import Iterator

import pandas as pd

from subsetopt.data.reader.reading import MISSING_AMONG_NUMBERS


def lookalike_notices(frame: pd.DataFrame, na: tuple[str, ...] | None) -> Iterator[str]:
    """One for each level that would be missing among numbers. In text it may be meant: NA is also Namibia."""
    columns: dict[str, list[str]] = {}
    for name, dtype in frame.dtypes.items():
        if dtype.kind == "O":
            for level in frame[name].dropna().unique():
                if str(level).lower() in MISSING_AMONG_NUMBERS:
                    columns.setdefault(level, []).append(name)
    for level, names in columns.items():
        more = f" and of {len(names) - 1} more columns" if len(names) > 1 else ""
        yield (
            f"{level!r} is read as a level of {names[0]!r}{more}, not as a missing value. If it means missing, "
            f"{'give' if na is None else 'add'} --na={level!r}."
        )
