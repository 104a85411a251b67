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


def _ways_out(blamed: pd.DataFrame, policy: Policy | None, enough_left: bool) -> str:
    ways = ["Leave out the emptiest columns with --exclude"] if blamed.shape[1] else []
    if not all(map(_is_numeric, blamed.dtypes)):
        ways.append("make missing a level of each factor with --missing level")
    if blamed.shape[1]:
        ways.append("fill in numbers as well as factors with --missing impute")
    if enough_left:
        ways.append("fit the complete rows alone with --missing drop")
    text = "; or ".join(ways) or "Every row needs a target and, if there are weights, a weight"
    return f"{text[0].upper()}{text[1:]}."


def usable_rows(
    frame: pd.DataFrame, policy: Policy | None = None, filled: Collection[str] = (), fixed: Collection[str] = ()
) -> pd.DataFrame:
    """The rows with a value in every column but the `filled` ones. The `fixed` columns are target and weights.

    To lose more than half of the rows takes the explicit policy "drop".
    """
    missing = frame.drop(columns=list(filled)).isna()
    lost = missing.any(axis=1)
    counts = missing.sum()
    left = len(frame) - int(lost.sum())
    offered = len(frame)
    if policy is not None:  # no policy can save a row that has no target
        offered -= int(missing[list(fixed)].any(axis=1).sum())
    if left < 2 and not lost.any():
        raise InputError(f"The table has {left} complete rows; a fit needs two.")
    if left < 2 or (policy != "drop" and 2 * left < offered):
        blamed = frame[[name for name in counts.index[counts > 0] if name not in fixed]]
        raise InputError(
            f"The table has only {left} complete rows of {len(frame)}. Missing values by column: "
            f"{_by_column(counts)}. {_ways_out(blamed, policy, left >= 2)}"
        )
    if not lost.any():
        return frame
    notice(f"{len(frame) - left} of {len(frame)} rows are left out for missing values ({_by_column(counts)}).")
    return frame[~lost]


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
    in_factors = counts.index.isin([name for name, fill in fills.items() if fill == LEVEL])
    if counts[in_factors].any():
        notice(f"Missing values are the level {LEVEL} of their factor ({_by_column(counts[in_factors])}).")
    if counts[~in_factors].any():
        notice(f"Missing numbers are filled in with their column's mean ({_by_column(counts[~in_factors])}).")
    return features, fills
