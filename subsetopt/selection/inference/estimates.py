"""A chosen model's coefficients on other rows, under the user's names, with what cannot be trusted left blank."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, stats

from subsetopt.data.rows import Rows, class_codes
from subsetopt.errors import InputError, listing
from subsetopt.numerics.arrays import Bools, Floats, Ints
from subsetopt.selection.inference.covariance import Covariance, covariance
from subsetopt.selection.inference.plain import INVOLVED, Plain

FEW_UNITS = 10  # on one side of a contrast, below which a robust error is itself very uncertain
FEW_GROUPS = 30
ROUNDING = 1e-10  # of the target's deviation: a standard error below this measures nothing
INTERCEPT = "(intercept)"


class Estimates(NamedTuple):
    table: pd.DataFrame
    covariance: pd.DataFrame
    freedom: float
    method: str
    notes: list[str]


def _plain(model: Any, rows: Rows, groups: Ints | None, counted: bool, columns: Ints) -> Plain:
    loss = model.loss_function()
    kept = np.flatnonzero(rows.weights if loss.classifies else rows.weights * loss.counted_rows(rows.y))
    # Missing numbers are filled as the model fills them. Every level keeps its column, also one that the model lacks.
    encoding = replace(rows.table.encoding, fills=model.encoding_.fills).with_every_level()
    matrix = encoding.matrix(rows.table)[:, columns]
    matrix = matrix.toarray() if sparse.issparse(matrix) else matrix
    target = rows.y[kept]
    weights = rows.weights[kept]
    classes = model.predictor().classes
    if classes is not None:
        loss = loss.for_classes(classes)
        target = loss.encode(class_codes(classes, target), len(classes))
    strata = np.zeros(len(kept)) if rows.strata is None else rows.strata[kept]
    return Plain(
        loss=loss.for_target(target),
        matrix=np.asarray(matrix[kept], dtype=np.float64),
        target=target,
        weights=weights if counted else weights / weights.mean(),
        counted=counted,
        offset=np.zeros(len(kept)) if rows.offset is None else rows.offset[kept],
        strata=np.unique(strata, return_inverse=True)[1],
        groups=None if groups is None else np.unique(groups[kept], return_inverse=True)[1],
        intercept=bool(model.fit_intercept and loss.has_intercept),
    )


def _units_among(plain: Plain, rows: Bools) -> float:
    if plain.groups is not None:
        return len(np.unique(plain.groups[rows]))
    return float(plain.weights[rows].sum() if plain.counted else rows.sum())


def _minority_counts(plain: Plain, encoding: Any, columns: Ints) -> Floats:
    """Count, for each term, the independent units on the smaller side of the contrast that it measures."""
    matrix = plain.matrix
    owners = encoding.feature_of[columns]
    unit_counts = np.array(
        [min(_units_among(plain, column != end) for end in (column.min(), column.max())) for column in matrix.T]
    )
    unit_counts[np.ptp(matrix, axis=0) == 0] = fewest = _units_among(plain, np.ones(len(matrix), dtype=bool))
    for feature in set(owners.tolist()) & set(encoding.levels) if encoding.drop_first else ():
        in_factor = owners == feature
        reference = _units_among(plain, matrix[:, in_factor].sum(axis=1) == 0)
        unit_counts[in_factor], fewest = np.minimum(unit_counts[in_factor], reference), min(fewest, reference)
    return np.append(fewest, unit_counts) if plain.intercept else unit_counts


class _Estimability(NamedTuple):
    """Masks of the coefficients that have an estimate, a standard error, or a caveat."""

    finite: Bools  # it has an estimate
    measured: Bools  # and a standard error
    caveats: dict[str, Bools]  # by what is said of them


def _estimability(
    plain: Plain, found: Covariance, back: Floats, errors: Floats, unit_counts: Floats, robust: bool
) -> _Estimability:
    """Find which coefficients are estimable and have a usable standard error. `back` maps the basis to them."""
    terms = len(unit_counts)
    unit = "row" if plain.groups is None else "group"
    width = len(back) // max(terms, 1)
    lengths = np.linalg.norm(back, axis=1)
    determined = np.tile(plain.basis.determined, width)
    unit_counts = np.tile(unit_counts, width)
    unbounded = determined & (np.linalg.norm(back @ found.unbounded, axis=1) > INVOLVED * lengths)
    finite = determined & ~unbounded
    lone = finite & (unit_counts <= 1) & robust  # one unit fits itself exactly, and so shows no error
    scales = np.repeat(plain.target.std(axis=0), terms) if plain.loss.in_units_of_y else 1.0
    rigid = finite & ~lone & (errors <= ROUNDING * lengths * scales)
    measured = finite & ~lone & ~rigid
    scarce = measured & (unit_counts < FEW_UNITS) & robust
    caveats = {
        "No estimate, since the held-out rows lack the level or its reference, or tie it to other columns": ~determined,
        "No estimate, since the held-out rows are separated and it would be infinite": unbounded,
        f"No interval, since it rests on one held-out {unit}": lone,
        "No interval, since the fit goes exactly through all or most of the held-out rows": rigid,
        f"May be too narrow, since it rests on under {FEW_UNITS} held-out {unit}s": scarce,
    }
    return _Estimability(finite, measured, caveats)


def _check_size(plain: Plain, robust: bool) -> None:
    if plain.spare < 1:
        raise InputError(
            f"The chosen model has {len(plain.basis.back)} coefficients, too many for {plain.observations:g} held-out "
            "rows. Hold out more rows, or choose a smaller model."
        )
    if robust and plain.groups is not None and plain.groups.max() == 0:
        raise InputError("Errors that allow for groups need two held-out groups, but there is one. Hold out more.")


def _group_notes(plain: Plain, robust: bool) -> list[str]:
    if plain.groups is None:
        return []
    if not robust:
        return ["Classical errors take the rows of a group to be independent."]
    count = plain.groups.max() + 1
    return [f"With only {count} held-out groups, the intervals may be too narrow."] if count < FEW_GROUPS else []


def estimate(
    model: Any, rows: Rows, groups: Ints | None, counted: bool, level: float, robust: bool, random: np.random.Generator
) -> Estimates:
    """Fit the model's features to the rows that have weight."""
    encoding = model.encoding_
    columns = encoding.design_columns(model.support_)
    plain = _plain(model, rows, groups, counted, columns)
    _check_size(plain, robust)
    plain = plain.with_estimates()
    fit = plain.fit()
    found = covariance(plain, fit, robust, random)
    width = len(fit.coefficients)

    back = np.kron(np.eye(width), plain.basis.back)
    matrix = back @ found.matrix @ back.T
    errors = np.sqrt(np.maximum(np.diag(matrix), 0.0))
    finite, measured, caveats = _estimability(
        plain, found, back, errors, _minority_counts(plain, encoding, columns), robust
    )
    values = np.where(finite, back @ fit.coefficients.ravel(), np.nan)
    errors = np.where(measured, errors, np.nan)
    reach = errors * stats.t.ppf((1 + level) / 2, found.freedom)

    names = ([INTERCEPT] if plain.intercept else []) + [encoding.column_name(column) for column in columns.tolist()]
    terms = np.tile(np.array(names, dtype=object), width)
    outputs = model.predictor().outputs[-width:]
    labels = {"output": np.repeat(outputs, len(names)), "term": terms} if outputs else {"term": terms}
    numbers = {"estimate": values, "standard_error": errors, "lower": values - reach, "upper": values + reach}
    index = pd.MultiIndex.from_frame(pd.DataFrame(labels)) if outputs else pd.Index(terms)
    notes = [f"{caveat}: {listing(dict.fromkeys(terms[which]))}." for caveat, which in caveats.items() if which.any()]
    return Estimates(
        table=pd.DataFrame(labels | numbers),
        covariance=pd.DataFrame(np.where(np.outer(measured, measured), matrix, np.nan), index, index),
        freedom=found.freedom,
        method=found.method,
        notes=notes + _group_notes(plain, robust),
    )
