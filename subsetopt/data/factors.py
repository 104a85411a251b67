"""Text columns as factors, and the text columns that should not become one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from subsetopt.data.reader.names import tidy
from subsetopt.data.reader.numbers import is_number, number
from subsetopt.errors import InputError, listing
from subsetopt.numerics.arrays import Floats, Ints

FEW_LEVELS = 10  # up to this many distinct values, a column is never taken for an identifier
MAX_LEVELS = 5_000  # a fit that holds a factor needs memory as the square of its levels, and time as the cube
_DATE = r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}([ T].*)?|\d{1,2}[- ][A-Za-z]{3,9}[- ]\d{2,4}|[A-Za-z]{3,9} \d{1,2}, \d{4}"

NEW_LEVELS = ("error", "average")
POOL = "(other)"
TRUTH = {"true": 1.0, "false": 0.0}
AVERAGE, UNKNOWN = -1, -2  # in place of a level's code


@dataclass(frozen=True)
class Factor:
    """A factor's levels, and what becomes of a value that is none of them.

    A row with the code `AVERAGE` has each level's share in place of its indicator. So it gets the average of the
    levels' effects over the training rows, whichever level is the reference.
    """

    levels: tuple[str, ...]
    shares: tuple[float, ...] = ()  # of the training rows' weight; a model saved before format 4 has none
    declared: tuple[str, ...] = ()  # levels that no training row had
    pooled: tuple[str, ...] = ()  # rare levels, which count as the last one

    @property
    def known(self) -> tuple[str, ...]:
        return (*self.levels, *self.pooled, *self.declared)

    def lookup(self, text: pd.Series) -> Ints:
        """Each value's code, which may be `AVERAGE` or `UNKNOWN`."""
        count = len(self.levels)
        level_codes = (
            np.where(np.array(self.shares) > 0, np.arange(count), AVERAGE) if self.shares else np.arange(count)
        )
        codes = np.concatenate(
            [level_codes, level_codes[-1:].repeat(len(self.pooled)), [AVERAGE] * len(self.declared), [UNKNOWN]]
        )
        known = pd.Index(self.known)
        places = known.get_indexer(text)
        if (places < 0).any():  # a level that is only spelled another way must not pass for a new one
            places = known.get_indexer(respelled(text, self.known))
        return codes.astype(np.int64)[places]

    def codes(self, values: pd.Series, name: str, new_levels: str = "error") -> Ints:
        _refuse_missing(values, name)
        text = values.astype(str)
        codes = self.lookup(text)
        if (codes == UNKNOWN).any() and not (new_levels == "average" and self.shares):
            row = int(codes.argmin())
            cause = (
                f"Column {name!r} has the level {text.iloc[row]!r} in row {text.index[row]}, which the model "
                f"has not seen. It knows {listing(self.levels)}."
            )
            if not self.shares:
                raise InputError(cause, "Its file is too old to hold the factor's average effect. Fit it again.")
            raise InputError(
                cause,
                "To predict the factor's average effect, set new_levels='average', or declare the level in a "
                "categorical dtype before fitting.",
                "--new-levels average predicts the factor's average effect.",
            )
        return np.maximum(codes, AVERAGE)

    def entries(self, codes: Ints) -> tuple[Ints, Ints, Floats]:
        """The rows, levels and values of the indicators that are not zero."""
        coded = np.flatnonzero(codes >= 0)
        averaged = np.flatnonzero(codes < 0)
        shares = np.array(self.shares)
        present = np.flatnonzero(shares)
        return (
            np.concatenate([coded, averaged.repeat(len(present))]),
            np.concatenate([codes[coded], np.tile(present, len(averaged))]),
            np.concatenate([np.ones(len(coded)), np.tile(shares[present], len(averaged))]),
        )

    def weighed(self, codes: Ints, weights: Floats | None) -> Factor:
        """Return a copy that records each level's weighted share of these rows."""
        totals = np.bincount(codes, weights, len(self.levels))
        return replace(self, shares=tuple((totals / totals.sum()).tolist())) if totals.any() else self

    def lacks(self, codes: Ints) -> bool:
        """Decide whether any of these rows has a level that had no weight in training."""
        return 0.0 in self.shares and not np.array(self.shares)[codes].all()


def _meaning(level: str) -> str | float:
    """Return a key under which spellings of one level, such as 1 and 1.0 or TRUE and True, are equal."""
    level = tidy(level)
    value = number(level, ".")
    if value is not None and abs(value) < 2**53:
        return value
    return TRUTH.get(level.lower(), level)


def respelled(text: pd.Series, levels: Sequence[str]) -> pd.Series:
    """Respell each cell as the level that means the same, if there is exactly one."""
    meanings = pd.Series(levels, index=[_meaning(level) for level in levels], dtype=object)
    alike = meanings[~meanings.index.duplicated(keep=False)].to_dict()
    known = set(levels)
    spellings = {cell: cell if cell in known else alike.get(_meaning(cell), cell) for cell in text.dropna().unique()}
    return text.map(spellings).astype(object)


def _refuse_missing(values: pd.Series, name: str) -> None:
    if values.hasnans:
        raise InputError(
            f"X has NaN (a missing value) in column {name!r}, row {values.isna().idxmax()}. "
            "Drop or fill in such rows first."
        )


def count_levels(values: pd.Series, name: str, weights: Floats | None = None) -> tuple[pd.DataFrame, Ints]:
    """Return a table of a text or categorical column's levels, and each row's place in it.

    For each level it has the `rows`, their `weight`, the `first` one, and whether a categorical dtype `declared` it.
    """
    declared = isinstance(values.dtype, pd.CategoricalDtype)
    _refuse_missing(values, name)
    if values.dtype.kind == "c":
        raise InputError(f"Complex data not supported, in column {name!r}.")
    if values.dtype.kind in "mM":
        raise _holds_dates(name, f"row {values.index[0]} has {values.iloc[:1].astype(str).iloc[0]!r}")
    codes, levels = (values.array.codes, values.cat.categories) if declared else pd.factorize(values.astype(str))
    firsts = np.full(len(levels), None)
    starts = np.flatnonzero(~pd.Series(codes).duplicated())
    firsts[codes[starts]] = list(values.index[starts])
    rows, weight = (np.bincount(codes, under, len(levels)) for under in (None, weights))
    table = pd.DataFrame({"rows": rows, "weight": weight, "first": firsts, "declared": declared})
    return table.set_axis(pd.Index(list(map(str, levels)), dtype=object)), codes


def _holds_dates(name: str, example: str) -> InputError:
    return InputError(
        f"Column {name!r} holds dates ({example}), and each would become a level.",
        "Exclude it, or turn it into a number such as days since the start.",
        "Leave it out with --exclude, or turn it into a number such as days since the start.",
    )


def levels_of(values: pd.Series, name: str, skip_missing: bool = False) -> tuple[str, ...]:
    """The levels that occur, sorted; a categorical column keeps its own order and is taken on trust."""
    known = values.dropna() if skip_missing else values
    if known.empty:
        return ()
    table = count_levels(known, name)[0]
    return level_order(table[table["rows"] > 0], name, len(values))


def level_order(table: pd.DataFrame, name: str, length: int) -> tuple[str, ...]:
    """Return the levels of a table from `count_levels` in order, unless its column of this length is no factor."""
    if table["declared"].all():
        return tuple(table.index)
    rows = table["rows"].sum()
    distinct = table.index.to_series()
    first = f"row {table['first'].iloc[0]} has {table.index[0]!r}"
    if len(distinct) > FEW_LEVELS and distinct.str.fullmatch(_DATE).all():
        raise _holds_dates(name, first)
    words = table[~distinct.map(is_number).astype(bool)]
    if len(table) - len(words) > max(1, len(words)) and 0 < words["rows"].sum() < rows / 2:
        raise InputError(
            f"Column {name!r} holds numbers, but row {words['first'].iloc[0]} has {words.index[0]!r}.",
            "Correct or empty that cell, exclude the column, or declare it categorical.",
            "Correct or empty that cell, leave the column out with --exclude, or name it with --factor.",
        )
    if len(distinct) > max(FEW_LEVELS, rows / 2) or len(distinct) == length > 3:
        raise InputError(
            f"Column {name!r} looks like an identifier: {len(distinct)} different values in {rows} rows ({first}).",
            "Exclude it, or declare it categorical if each value really is a level.",
            "Leave it out with --exclude, or name it with --factor if each value really is a level.",
        )
    return tuple(sorted(distinct))


def _factor_of(
    counts: Mapping[str, int], order: Sequence[str], name: str, least: int, reference: str | None = None
) -> Factor:
    levels = [level for level in order if level in counts]
    if reference is not None:
        if reference not in levels:
            raise InputError(f"{name} has no row of the reference level {reference!r}. It has {listing(levels)}.")
        levels = [reference, *(level for level in levels if level != reference)]
    rare = dict.fromkeys(level for level in levels if counts[level] < least and level not in (reference, POOL))
    pooled = tuple(rare) if len(rare) > 1 else ()
    if pooled:
        levels = [*(level for level in levels if level not in rare and level != POOL), POOL]
    if len(levels) > MAX_LEVELS:
        raise InputError(
            f"Column {name!r} has {len(levels):,} levels, past the limit of {MAX_LEVELS:,} for a factor.",
            "Exclude it, or pool its rare levels with min_level_rows.",
            "Leave it out with --exclude, or pool its rare levels with --min-level-rows.",
        )
    declared = tuple(level for level in order if level not in counts and not (pooled and level == POOL))
    return Factor(tuple(levels), declared=declared, pooled=pooled)


def learn_factor(
    text: pd.Series, order: Sequence[str], name: str, least: int = 1, reference: str | None = None
) -> tuple[Factor, Ints]:
    """The factor whose declared levels are `order`, and the rows' codes.

    Levels of fewer than `least` rows are pooled, if there are two. The `reference` comes first, and is never pooled.
    """
    factor = _factor_of(text.value_counts().to_dict(), order, name, least, reference)
    codes = factor.lookup(text)
    return factor.weighed(codes, None), codes


def counted_factor(table: pd.DataFrame, name: str, least: int = 1) -> Factor:
    """The factor of a table from `count_levels`, as yet with no shares."""
    counts = table["rows"]
    return _factor_of(counts[counts > 0].to_dict(), level_order(table, name, counts.sum()), name, least)


def column_factor(values: pd.Series, name: str, least: int = 1) -> tuple[Factor, Ints]:
    """A text or categorical column as a factor, and the rows' codes."""
    table, places = count_levels(values, name)
    factor = counted_factor(table, name, least)
    codes = factor.lookup(table.index.to_series())[places]
    return factor.weighed(codes, None), codes
