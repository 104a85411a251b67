"""The columns of the target and the weights, as numbers or classes."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from subsetopt.data.reader.numbers import is_number
from subsetopt.errors import InputError
from subsetopt.losses.base import Loss


def as_numbers(column: pd.Series, role: str, advice: str = "") -> Any:
    numbers = pd.to_numeric(column, errors="coerce") if column.dtype.kind not in "mM" else column.map(lambda _: np.nan)
    if (words := numbers.isna()).any():
        strays = ~column.astype(str).map(is_number)  # beside a word, a number such as 1,5 is still text
        words = strays if strays.any() else words
        advice = advice if column.nunique() <= 10 else "Correct or empty that cell, or declare it missing with --na."
        raise InputError(
            f"The {role} {column.name!r} must hold numbers, but row {words.idxmax()} has "
            f"{column[words].iloc[0]!r}. {advice}"
        )
    return numbers.to_numpy(float)


def _events(column: pd.Series) -> Any:
    truths = column.astype(str).str.lower().map({"true": 1.0, "false": 0.0})
    advice = "Recode it as 1 for an event and 0 for a censored row."
    return as_numbers(column if truths.hasnans else truths, "event", advice)


def as_target(columns: pd.DataFrame, loss: Loss) -> Any:
    if loss.survival and columns.shape[1] == 2:
        return np.column_stack([as_numbers(columns.iloc[:, 0], "time"), _events(columns.iloc[:, 1])])
    if columns.shape[1] > 1:
        return columns if loss.classifies else columns.apply(as_numbers, role="target")
    column = columns.iloc[:, 0]
    if not loss.classifies:
        return as_numbers(column, "target", "To predict classes, use --loss logistic.")
    return column.to_numpy(int) if column.dtype.kind == "f" and (column % 1 == 0).all() else column.to_numpy()


def as_weights(column: pd.Series) -> Any:
    weight = as_numbers(column, "weight")
    if (weight < 0).any():
        raise InputError(f"The weight {column.name!r} is negative in row {column.index[weight.argmin()]}.")
    return weight
