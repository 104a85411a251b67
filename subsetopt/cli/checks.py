"""Columns that were read as they stand, but may not be what the user means to fit."""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection

import numpy as np
import pandas as pd

from subsetopt.cli.notices import notice
from subsetopt.data.factors import FEW_LEVELS, levels_of
from subsetopt.data.reader.numbers import is_number
from subsetopt.errors import InputError, listing
from subsetopt.numerics.arrays import Floats

_CALLED_ID = re.compile(r"(^|[^A-Za-z])(?i:id)$|[a-z]I[Dd]$")  # with repeats too, as in a panel
_CALLED_SERIAL = re.compile(r"ID$|(^|[^A-Za-z])(?i:id|index|no|nr|number|row.?names)\b|[a-z](Index|No|Number)$")
_FLAGGED = re.compile(r"(.*\d) ?(?: [A-Za-z]{1,3}|\*+|\([a-z]\))")  # 125 b, 125* or 125 (e)
COUNTER_ROWS = 6  # fewer whole numbers than this may run on by chance
COUNTER_STEPS = 0.75  # the share of a counter's steps that are 1; the rest are gaps


def check_finite(frame: pd.DataFrame) -> None:
    endless = np.isinf(frame.select_dtypes("floating")).any()
    if endless.any():
        name = endless.idxmax()
        raise InputError(
            f"Column {name!r} has infinity in row {np.isinf(frame[name]).idxmax()}. Correct or empty that cell."
        )


def _looks_like_identifier(name: str, values: Floats) -> bool:
    values = values[np.isfinite(values)]
    if len(values) < 2 or (values[:10] % 1).any() or (values % 1).any():
        return False
    if _CALLED_ID.search(name):
        return True
    steps = np.diff(np.sort(values))
    counts = len(values) >= COUNTER_ROWS and np.mean(steps == 1) >= COUNTER_STEPS
    return bool(steps.all() and (counts or _CALLED_SERIAL.search(name)))


def check_spellings(name: str, column: pd.Series) -> None:
    spellings = defaultdict(list)
    for level in column.dropna().unique():
        spellings[unicodedata.normalize("NFKC", str(level)).casefold().rstrip(".")].append(level)
    for same in spellings.values():
        if len(same) > 1:
            raise InputError(
                f"Column {name!r} has {listing(same)}, which differ only in case or form (see row "
                f"{(column == same[1]).idxmax()}). Spell them alike, or keep them apart with --factor."
            )


def _is_flagged(cell: str) -> bool:
    parts = _FLAGGED.fullmatch(cell)
    return parts is not None and is_number(parts[1])


def check_stray_words(name: str, column: pd.Series, holds_numbers: bool = False) -> None:
    """Refuse a column of text that is meant to hold numbers, or is known to, and quote a cell that is to blame."""
    if column.dtype.kind != "O" or isinstance(column.dtype, pd.CategoricalDtype):
        return
    text = column.dropna().astype(str)
    distinct = text.unique()
    words = [cell for cell in distinct if not is_number(cell)]
    flagged = list(filter(_is_flagged, words))
    numbers = len(distinct) - len(words)
    many_levels = len(distinct) > max(FEW_LEVELS, len(text) / 2)
    only_signs = not any(sign.isalnum() for word in words for sign in word)
    are_few = numbers > max(1, len(words)) and (many_levels or only_signs or text.isin(words).mean() < 0.5)
    if words and (holds_numbers or are_few):
        blamed = (flagged or words)[0]
    elif flagged and many_levels and 2 * (numbers + len(flagged)) > len(distinct):
        blamed = flagged[0]
    else:
        return
    remedy = f"If that means missing, give --na={blamed!r}. Otherwise correct the cell"
    if flagged:
        remedy = "Remove the flags or units after the numbers"
    raise InputError(
        f"Column {name!r} holds numbers, but row {(text == blamed).idxmax()} has {blamed!r}. {remedy}, leave the "
        "column out with --exclude, or name it with --factor."
    )


def check_features(frame: pd.DataFrame, declared: Collection[str], factors: Collection[str] = ()) -> None:
    """Refuse stray words and inconsistent spellings in the features, and point out likely identifiers.

    This takes all rows, since a stray word in a row that is later dropped would still turn numbers into a factor.

    The columns that are `declared` with --factor are taken as they are. A formula's `factors` must be spelled alike.
    """
    counters = []
    for name, column in frame.items():
        if name in declared:
            continue
        if name in factors:
            check_spellings(name, column)
        elif column.dtype.kind in "iuf":
            if _looks_like_identifier(name, column.to_numpy(np.float64)):
                counters.append(name)
        elif column.dtype.kind != "b":
            check_stray_words(name, column)
            levels_of(column, name, skip_missing=True)
            check_spellings(name, column)
    if counters:
        others = f" The same goes for {len(counters) - 1} more: {listing(counters[1:])}." if counters[1:] else ""
        notice(
            f"Column {counters[0]!r} looks like a counter or an identifier, but is used as a number. --exclude "
            f"leaves it out.{others}"
        )
