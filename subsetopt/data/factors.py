"""Text columns as factors, and the text columns that should not become one."""

import pandas as pd

from subsetopt.errors import InputError, listing
from subsetopt.numerics.arrays import Ints

FEW_LEVELS = 10  # up to this many distinct values, a column is never taken for an identifier
MAX_LEVELS = 5_000  # a fit that holds a factor needs memory as the square of its levels, and time as the cube
_DATE = r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}([ T].*)?|\d{1,2}[- ][A-Za-z]{3,9}[- ]\d{2,4}|[A-Za-z]{3,9} \d{1,2}, \d{4}"


def _as_text(values: pd.Series, name: str) -> pd.Series:
    if values.isna().any():
        raise InputError(
            f"X has NaN (a missing value) in column {name!r}, row {values.isna().idxmax()}. "
            "Drop or fill in such rows first."
        )
    return values.astype(str)


def _within_limit(levels: tuple[str, ...], name: str) -> tuple[str, ...]:
    if len(levels) > MAX_LEVELS:
        raise InputError(
            f"Column {name!r} has {len(levels):,} levels, past the limit of {MAX_LEVELS:,} for a factor.",
            "Exclude it, or merge its rare levels.",
            "Leave it out with --exclude, or merge its rare levels.",
        )
    return levels


def levels_of(values: pd.Series, name: str, skip_missing: bool = False) -> tuple[str, ...]:
    """The levels that occur, sorted; a categorical column keeps its own order and is taken on trust."""
    text = _as_text(values.dropna() if skip_missing else values, name)
    if text.empty:
        return ()
    if isinstance(values.dtype, pd.CategoricalDtype):
        return _within_limit(tuple(map(str, values.cat.remove_unused_categories().cat.categories)), name)
    if values.dtype.kind == "c":
        raise InputError(f"Complex data not supported, in column {name!r}.")
    distinct = text.drop_duplicates()
    first = f"row {text.index[0]} has {text.iloc[0]!r}"
    if values.dtype.kind in "mM" or (len(distinct) > FEW_LEVELS and distinct.str.fullmatch(_DATE).all()):
        raise InputError(
            f"Column {name!r} holds dates ({first}), and each would become a level.",
            "Exclude it, or turn it into a number such as days since the start.",
            "Leave it out with --exclude, or turn it into a number such as days since the start.",
        )
    numeric = pd.to_numeric(distinct, errors="coerce").notna()
    if numeric.sum() > max(1, (~numeric).sum()) and 0 < (words := ~text.isin(distinct[numeric])).mean() < 0.5:
        raise InputError(
            f"Column {name!r} holds numbers, but row {words.idxmax()} has {text[words].iloc[0]!r}.",
            "Correct or empty that cell, exclude the column, or declare it categorical.",
            "Correct or empty that cell, leave the column out with --exclude, or name it with --factor.",
        )
    if len(distinct) > max(FEW_LEVELS, len(text) / 2) or len(distinct) == len(values) > 3:
        raise InputError(
            f"Column {name!r} looks like an identifier: {len(distinct)} different values in {len(text)} rows "
            f"({first}).",
            "Exclude it, or declare it categorical if each value really is a level.",
            "Leave it out with --exclude, or name it with --factor if each value really is a level.",
        )
    return _within_limit(tuple(sorted(distinct)), name)


def level_codes(values: pd.Series, levels: tuple[str, ...], name: str) -> Ints:
    text = _as_text(values, name)
    codes = pd.Index(levels).get_indexer(text)
    if (codes < 0).any():
        row = int(codes.argmin())
        raise InputError(
            f"Column {name!r} has the level {text.iloc[row]!r} in row {text.index[row]}, which the model "
            f"has not seen. It knows {listing(levels)}."
        )
    return codes
