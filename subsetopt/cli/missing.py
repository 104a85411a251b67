"""What becomes of missing values: their rows are dropped, or they are a level, or they are filled in."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from subsetopt.cli.notices import notice
from subsetopt.cli.table_options import Policy
from subsetopt.data.encoding import Fill, known_mean
from subsetopt.data.factors import levels_of
from subsetopt.errors import InputError

LEVEL = "(missing)"
MOST_NAMED = 8  # columns in one message


def _is_numeric(dtype: Any) -> bool:
    return dtype.kind in "biuf"


def fillable(features: pd.DataFrame, policy: Policy | None) -> list[str]:
    """Return the columns whose missing values this policy fills in, so that their rows are kept."""
    if policy == "level":
        return [name for name, dtype in features.dtypes.items() if not _is_numeric(dtype)]
    return list(features.columns) if policy == "impute" else []


def _by_column(counts: pd.Series) -> str:
    counts = counts[counts > 0].sort_values(ascending=False, kind="stable")
    named = ", ".join(f"{name!r} {count}" for name, count in counts.head(MOST_NAMED).items())
    return named + (f" and {len(counts) - MOST_NAMED} more columns" if len(counts) > MOST_NAMED else "")


def _ways_out(blamed: pd.Series, enough_left: bool) -> str:
    """Say how to keep more rows, given the dtypes of the columns that lose them."""
    ways = ["Leave out the emptiest columns with --exclude"] if len(blamed) else []
    if not all(map(_is_numeric, blamed)):
        ways.append("make missing a level of each factor with --missing level")
    if len(blamed):
        ways.append("fill in numbers as well as factors with --missing impute")
    if enough_left:
        ways.append("fit the complete rows alone with --missing drop")
    text = "; or ".join(ways) or "Every row needs a target and, if there are weights, a weight"
    return f"{text[0].upper()}{text[1:]}."


class MissingCount:
    """Counts the missing values of a table, which may come in parts. The `fixed` columns are target and weights."""

    def __init__(self, policy: Policy | None, filled: Collection[str], fixed: Collection[str]) -> None:
        self.policy = policy
        self.filled = list(filled)
        self.fixed = list(fixed)
        self.rows = 0
        self.left = 0
        self.hopeless = 0  # no policy can save a row that has no target
        self.counts: Any = 0  # by column, of the values whose rows are lost
        self.filled_counts: Any = 0  # by column, of those in the rows that are kept
        self.dtypes = pd.Series()

    def usable(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the rows with a value in every column but the `filled` ones."""
        self.dtypes = frame.dtypes
        missing = frame.isna()
        counted = missing.drop(columns=self.filled)
        kept = ~counted.to_numpy().any(axis=1)
        is_complete = kept.all()
        self.rows += len(frame)
        self.left += int(kept.sum())
        self.counts = self.counts + (pd.Series(0, counted.columns) if is_complete else counted.sum())
        self.hopeless += 0 if is_complete else int(missing[self.fixed].any(axis=1).sum())
        self.filled_counts = self.filled_counts + missing[self.filled][kept].sum()
        return frame if is_complete else frame[kept]

    def settle(self) -> None:
        """Say what was left out. To lose more than half of the rows takes the explicit policy "drop"."""
        rows, left, counts = self.rows, self.left, self.counts
        offered = rows if self.policy is None else rows - self.hopeless
        if left == rows < 2:
            raise InputError(f"The table has {left} complete rows; a fit needs two.")
        if left < 2 or (self.policy != "drop" and 2 * left < offered):
            blamed = self.dtypes[[name for name in counts.index[counts > 0] if name not in self.fixed]]
            raise InputError(
                f"The table has only {left} complete rows of {rows}. Missing values by column: "
                f"{_by_column(counts)}. {_ways_out(blamed, left >= 2)}"
            )
        if left < rows:
            notice(f"{rows - left} of {rows} rows are left out for missing values ({_by_column(counts)}).")


def usable_rows(
    frame: pd.DataFrame, policy: Policy | None = None, filled: Collection[str] = (), fixed: Collection[str] = ()
) -> pd.DataFrame:
    """The rows of a whole table that can be used; see `MissingCount`."""
    count = MissingCount(policy, filled, fixed)
    rows = count.usable(frame)
    count.settle()
    return rows


def say_what_is_filled(counts: pd.Series, factors: Collection[str]) -> None:
    in_factors = counts.index.isin(factors)
    if counts[in_factors].any():
        notice(f"Missing values are the level {LEVEL} of their factor ({_by_column(counts[in_factors])}).")
    if counts[~in_factors].any():
        notice(f"Missing numbers are filled in with their column's mean ({_by_column(counts[~in_factors])}).")


def _with_missing_level(column: pd.Series, name: str) -> pd.Categorical:
    """Make missing values a level of the factor. It comes last, so that it is never the reference."""
    levels = [level for level in levels_of(column, name, skip_missing=True) if level != LEVEL]
    return pd.Categorical(column.astype(str).where(column.notna(), LEVEL), [*levels, LEVEL])


def plan_fills(features: pd.DataFrame, policy: Policy | None, weight: Any) -> tuple[pd.DataFrame, dict[str, Fill]]:
    """Return the features with missing as a level of each factor, and the fill value of each column.

    Numbers keep their gaps, since each fold fills them from its own rows.
    """
    filled = fillable(features, policy)
    if not filled:
        return features, {}
    counts = features[filled].isna().sum()
    features = features.copy(deep=False)
    fills: dict[str, Fill] = {}
    for name in filled:
        if _is_numeric(features[name].dtype):
            fills[name] = known_mean(features[name].to_numpy(np.float64), weight)
        elif counts[name]:
            features[name] = _with_missing_level(features[name], name)
            fills[name] = LEVEL
    say_what_is_filled(counts, [name for name, fill in fills.items() if fill == LEVEL])
    return features, fills
