"""Learning a formula's levels, knots and centres from the training rows."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from subsetopt.data.encoding import Encoded, Fill, Raw
from subsetopt.data.factors import Factor, learn_factor, levels_of
from subsetopt.data.formula import outcome
from subsetopt.data.formula.encoding import Cells, TermEncoding, filled
from subsetopt.data.formula.expressions import Expression
from subsetopt.data.formula.parsing import Formula
from subsetopt.data.formula.values import BASES, KEEP_VALUES, Scope, is_numeric, labels_of, level_order, makes_factor
from subsetopt.errors import InputError
from subsetopt.numerics.arrays import Ints

MAX_COLUMNS = 50_000_000  # of a formula's design


def level_source(node: Expression) -> Expression:
    """Return the expression whose values are a factor's levels: x, for relevel(factor(x), ref=...)."""
    while node.head in KEEP_VALUES:
        node = node.parts[0]
    return node


def _is_factor(scope: Scope, node: Expression, needs_both_levels: bool) -> bool:
    """Decide whether a variable is coded as a factor. A lone logical one beside an intercept is just a 0-1 number."""
    if makes_factor(node):
        return True
    if node.head in BASES:
        return False
    return not is_numeric(scope.values(node)) or (needs_both_levels and scope.is_logical(node))


def _factor(scope: Scope, node: Expression, least: int) -> tuple[Factor, Ints]:
    values = scope.values(node)
    if values.hasnans:
        raise scope.undefined(node, int(values.isna().argmax()))
    if scope.is_logical(node):
        least = 1  # TRUE and FALSE are never pooled
    elif not makes_factor(node):
        levels_of(values, node.name)  # refuses an identifier, dates, and numbers with a stray word
    labels = labels_of(values)
    order, reference = level_order(scope, node)
    if (unlisted := ~labels.isin(order)).any():
        raise InputError(f"{node.text} does not list {labels[unlisted].iloc[0]!r}, which row {unlisted.idxmax()} has.")
    return learn_factor(labels, order, node.name, least, reference)


def _cells(codes: Sequence[Ints], less_reference: bool) -> Cells:
    """Return the combinations of levels that occur.

    Those with a reference level come last, since they are the ones that add nothing to the term's margins. A fit
    that holds the margins then gives them the coefficient 0, and the others the coefficients that R gives.
    """
    if not codes:
        return ((),)
    found = map(tuple, np.unique(np.column_stack(codes), axis=0).tolist())
    cells = [cell for cell in found if any(cell) or not less_reference]
    return tuple(sorted(cells, key=lambda cell: (cell.count(0), cell[::-1])))


def encode_terms(
    frame: pd.DataFrame,
    formula: Formula,
    intercept: bool = True,
    exclude: Any = None,
    fills: Mapping[str, Fill] | None = None,
    *,
    new_levels: str = "error",
    min_level_rows: int = 1,
) -> Encoded:
    """Learn the encoding of a formula's terms and apply it, as `encode` does for columns. The frame has names."""
    if not len(frame):
        raise InputError("X has no rows.")
    frame = frame[formula.columns]
    fills = fills or {}
    places = {name: j for j, name in enumerate(formula.columns)}
    scope = Scope(filled(frame, fills), {}, training=True)
    encoding = TermEncoding(
        count=len(formula.terms),
        given_names=formula.names,
        factors={},
        drop_first=intercept,
        fills={places[name]: fill for name, fill in fills.items()},
        new_levels=new_levels,
        min_level_rows=min_level_rows,
        parents=formula.parents(),
        formula=formula,
        widths={},
        cells=(),
        learnt=scope.learnt,
        text_columns=tuple(name for name in formula.columns if not is_numeric(frame[name])),
    )
    excluded = set(encoding.locate(exclude, "exclude").tolist())
    wanted = {variable for place, term in enumerate(formula.terms) if place not in excluded for variable in term}
    interacting = {variable for term in formula.terms if len(term) > 1 for variable in term}
    factors, codes, widths = {}, {}, {}
    for variable, node in enumerate(formula.variables):
        if variable not in wanted and node.head == "column" and node.value in encoding.text_columns:
            factors[variable] = Factor(())
        elif _is_factor(scope, node, needs_both_levels=variable in interacting or not intercept):
            factors[variable], codes[variable] = _factor(scope, node, min_level_rows)
        else:
            widths[variable] = scope.block(node).shape[1]
    cells = tuple(_term_cells(term, factors, codes, intercept) for term in formula.terms)
    check_width(formula, cells, widths)
    _learn_outcome(scope, formula)
    encoding = replace(encoding, factors=factors, widths=widths, cells=cells)
    gaps = {places[name]: frame[name].isna().to_numpy() for name in fills if is_numeric(frame[name])}
    gaps = {place: rows for place, rows in gaps.items() if rows.any()}
    return Encoded(encoding, encoding.matrix(frame), gaps, raw=Raw(frame, np.arange(len(frame)), codes))


def check_width(formula: Formula, cells: Sequence[Cells], widths: Mapping[int, int]) -> None:
    """Refuse a design that is too wide, as a product of splines can be, before anything of its size is made."""
    total = 0
    for term, term_cells in zip(formula.terms, cells, strict=True):
        total += len(term_cells) * math.prod(widths.get(variable, 1) for variable in term)
    if total > MAX_COLUMNS:
        raise InputError(f"The formula's terms have {total:,} columns, past the limit of {MAX_COLUMNS:,}.")


def _term_cells(
    term: Sequence[int], factors: Mapping[int, Factor], codes: Mapping[int, Ints], intercept: bool
) -> Cells:
    term_factors = [variable for variable in term if variable in factors]
    combinations = math.prod(len(factors[variable].levels) for variable in term_factors)
    if combinations >= 2**62:
        raise InputError(f"An interaction of {len(term_factors)} factors has too many combinations of levels.")
    if not combinations:
        return ()
    if len(term) == 1 and term_factors:
        return tuple((code,) for code in range(intercept, combinations))
    return _cells([codes[variable] for variable in term_factors], intercept and len(term_factors) == len(term))


def _learn_outcome(scope: Scope, formula: Formula) -> None:
    if formula.target:
        outcome.target_of(scope, formula.target)
    for node in (*formula.offsets, *formula.strata):
        scope.values(node)
