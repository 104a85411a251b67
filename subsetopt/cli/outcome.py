"""The columns of the target and the weights, as numbers or classes."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from subsetopt.data.factors import respelled
from subsetopt.data.formula.values import labels_of
from subsetopt.data.reader.names import split_lists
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


def _refuse_first(is_bad: Any, columns: pd.DataFrame, problem: str) -> None:
    if is_bad.any():
        cells = ", ".join(f"{name} {value}" for name, value in columns.iloc[is_bad.argmax()].items())
        raise InputError(f"Row {columns.index[is_bad.argmax()]} {problem}: {cells}.")


def check_outcome(y: Any, rows: pd.DataFrame, loss: Loss) -> None:
    """Refuse what the loss would, but by the row's number in the file. `rows` has the target's columns."""
    values = np.asarray(y)
    if loss.survival and values.shape[1:] == (3,):
        _refuse_first(values[:, 1] <= values[:, 0], rows, "does not stop after its start")
    elif loss.fixes_variance:
        least = values.reshape(len(values), -1).min(axis=1)
        _refuse_first(least < 0, rows, f"has a negative count, {least[(least < 0).argmax()]:g}")


def as_grades(y: Any, column: pd.Series, typed: list[str]) -> Any:
    """Return an ordinal target with the order that is typed, or else that the file gives its categories."""
    if not typed:
        is_declared = isinstance(column.dtype, pd.CategoricalDtype)
        return column.cat.remove_unused_categories().cat.as_ordered().array if is_declared else y
    cells = labels_of(pd.Series(y))
    grades = respelled(pd.Series(split_lists(typed, cells.unique())).str.strip(), cells.unique().tolist())
    if grades.duplicated().any():
        raise InputError(f"--grades has {grades[grades.duplicated()].iloc[0]!r} twice.")
    _refuse_first(~cells.isin(grades).to_numpy(), column.to_frame(), "has a grade that --grades lacks")
    return pd.Categorical(cells, grades, ordered=True)


def as_target(columns: pd.DataFrame, loss: Loss) -> Any:
    if loss.survival and columns.shape[1] in (2, 3):
        times = [as_numbers(column, "time") for _, column in columns.iloc[:, :-1].items()]
        return np.column_stack([*times, _events(columns.iloc[:, -1])])
    if columns.shape[1] > 1:
        return columns if loss.classifies else columns.apply(as_numbers, role="target")
    column = columns.iloc[:, 0]
    if not loss.classifies:
        return as_numbers(column, "target", "To predict classes, use --loss logistic; for ordered ones, ordinal.")
    return column.to_numpy(int) if column.dtype.kind == "f" and (column % 1 == 0).all() else column.to_numpy()


def as_weights(column: pd.Series) -> Any:
    weight = as_numbers(column, "weight")
    if (weight < 0).any():
        raise InputError(f"The weight {column.name!r} is negative in row {column.index[weight.argmin()]}.")
    return weight
