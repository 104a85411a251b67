"""Which columns a saved model needs of a new table, and which rows it can predict."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from subsetopt.cli.equation import columns_used, fills_used
from subsetopt.cli.notices import notice
from subsetopt.data.factors import TRUTH, respelled
from subsetopt.data.formula.parsing import columns_of
from subsetopt.data.predictor import Predictor
from subsetopt.data.reader.cells import spell
from subsetopt.data.reader.numbers import is_number
from subsetopt.data.terms import QuadraticTerms
from subsetopt.errors import InputError
from subsetopt.numerics.arrays import Bools, Ints
from subsetopt.saved import Origin


@dataclass(frozen=True, kw_only=True)
class Needs:
    columns: list[str]
    text: Mapping[str, Sequence[str]]  # those that are read as text, with the spellings that the model knows
    factors: Collection[str]  # those of them in which any other spelling is a new level
    fills: Collection[str]  # those that may have gaps
    numeric: list[str]  # all that held numbers in training, which can settle a decimal mark


def _of_features(model: Predictor) -> tuple[dict[str, Sequence[str]], list[str]]:
    encoding = model.encoding
    text: dict[str, Sequence[str]] = {encoding.name(place): factor.known for place, factor in encoding.factors.items()}
    return text, [name for name in encoding.names if name not in text]


def _of_terms(model: Predictor) -> tuple[dict[str, Sequence[str]], list[str]]:
    encoding: Any = model.encoding
    known: dict[str, list[str]] = {name: [] for name in encoding.text_columns}
    for variable, factor in encoding.factors.items():
        for name in encoding.formula.variables[variable].columns:
            if name in known:
                known[name] += factor.known
    return dict(known), [name for name in encoding.formula.columns if name not in known]


def needs_of(model: Predictor, expansion: QuadraticTerms | None, origin: Origin, curves: bool) -> Needs:
    """Work out which columns a model needs of new rows. Only survival `curves` need the strata."""
    formula = model.encoding.formula
    columns = columns_used(model, expansion)
    text, numeric = _of_terms(model) if formula else _of_features(model)
    factors = [] if formula else [name for name in columns if name in text]
    if formula:
        columns += columns_of([*formula.offsets, *(formula.strata if curves else ())])
    if origin.offset:
        columns.append(origin.offset)
    if origin.strata and curves and model.baseline:
        columns.append(origin.strata)
        text[origin.strata] = model.baseline.strata
    return Needs(
        columns=list(dict.fromkeys(columns)),
        text={name: list(dict.fromkeys(text[name])) for name in columns if name in text},
        factors=factors,
        fills=list(fills_used(model, expansion)),
        numeric=numeric,
    )


def as_fitted_codes(rows: pd.DataFrame, needs: Needs, origin: Origin) -> pd.DataFrame:
    """Turn labels back into codes where the levels are codes, as in factor() of a partly labelled column."""
    rows = rows.copy(deep=False)
    for name, levels in needs.text.items():
        labels = origin.value_labels.get(name, {})
        codes = {label: spell(code) for code, label in labels.items() if label not in levels and spell(code) in levels}
        if codes:
            rows[name] = rows[name].replace(codes)
    return rows


def _as_numbers(column: pd.Series) -> pd.Series:
    """Convert booleans, which are words in a text file, and refuse any other word in a column of numbers."""
    if column.dtype.kind != "O":
        return column
    truths = column.astype(object).map(lambda cell: TRUTH.get(str(cell).lower(), np.nan))
    if truths.count() == column.count():
        return truths
    words = column.dropna().astype(str).loc[lambda cells: ~cells.map(is_number)]
    if len(words):
        raise InputError(
            f"The model needs numbers in column {column.name!r}, but row {words.index[0]} has {words.iloc[0]!r}. "
            "Correct or empty that cell, or declare it missing with --na."
        )
    return column


def _count_out(rows: pd.DataFrame, which: Bools, written: int, cause: str) -> None:
    if which.any():
        first = rows.index[which][0]
        notice(f"No prediction for {which.sum()} of {written} rows, which {cause}; the first is row {first}.")


def complete_rows(rows: pd.DataFrame, needs: Needs, blanks: Ints | tuple[()], written: int) -> pd.DataFrame:
    """Return the rows that have every needed value, spelled as in the model, and report how many do not."""
    lacking = rows.drop(columns=list(needs.fills)).isna().to_numpy(bool).any(axis=1)
    blank = rows.index.isin(blanks)
    _count_out(rows, lacking & blank, written, "are blank")
    _count_out(rows, lacking & ~blank, written, "lack a value that the model needs")
    columns = {
        name: respelled(column, needs.text[name]) if name in needs.text else _as_numbers(column)
        for name, column in rows[~lacking].items()
    }
    return pd.DataFrame(columns, rows.index[~lacking])


def _count_new(values: pd.Series, new: Bools, written: int, averaged: bool, advice: str = "") -> None:
    if new.any():
        fate = "The factor's average effect" if averaged else "No prediction"
        notice(
            f"{fate} for {new.sum()} of {written} rows, which have a level of {values.name!r} that the model has not "
            f"seen; the first is {values[new].iloc[0]!r} in row {values.index[new][0]}.{'' if averaged else advice}"
        )


def predictable_rows(rows: pd.DataFrame, model: Predictor, needs: Needs, written: int) -> pd.DataFrame:
    """Drop the rows in which a term is undefined, and those with a new level unless the model averages them."""
    encoding: Any = model.encoding
    averaged = encoding.new_levels == "average"
    usable = np.ones(len(rows), dtype=bool)
    levels = [(rows[name], rows[name].notna() & ~rows[name].isin(needs.text[name])) for name in needs.factors]
    if encoding.formula and len(rows):
        for name, undefined in encoding.undefined_rows(rows, model.support):
            _count_out(rows, undefined, written, f"leave {name} undefined or infinite")
            usable &= ~undefined
        levels = list(encoding.new_level_rows(rows, model.support))
    for values, new in levels:
        _count_new(values, new.to_numpy(bool), written, averaged, " --new-levels average predicts them.")
        usable &= averaged | ~new.to_numpy(bool)
    return rows[usable]


def known_strata(strata: pd.Series, model: Predictor, written: int) -> Bools:
    assert model.baseline is not None
    new = ~strata.isin(model.baseline.strata).to_numpy(bool)
    _count_new(strata, new, written, averaged=False)
    return ~new
