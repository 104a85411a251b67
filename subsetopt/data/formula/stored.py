"""A formula's encoding as plain data, for a saved model. Each expression is text, and is checked as it is read."""

from __future__ import annotations

from dataclasses import fields, replace
from functools import partial
from typing import Any

from subsetopt.data.encoding import Encoding
from subsetopt.data.formula.encoding import TermEncoding
from subsetopt.data.formula.expressions import read_expression
from subsetopt.data.formula.learning import check_width
from subsetopt.data.formula.migration import FIRST_WITH_R_GRAMMAR, migrated_terms
from subsetopt.data.formula.parsing import Formula
from subsetopt.data.formula.values import LEARNERS, is_labelled


def terms_as_data(encoding: Any) -> dict[str, Any]:
    formula = encoding.formula
    return {
        "text": formula.text,
        "target": formula.target and formula.target.text,
        "variables": [node.text for node in formula.variables],
        "terms": formula.terms,
        "offsets": [node.text for node in formula.offsets],
        "strata": [node.text for node in formula.strata],
        "clusters": formula.clusters,
        "intercept": formula.intercept,
        "columns": formula.columns,
        "text_columns": encoding.text_columns,
        "widths": dict(encoding.widths),
        "cells": encoding.cells,
        "learnt": encoding.learnt,
    }


def _check(encoding: TermEncoding, columns: list[str]) -> None:
    """Raise `ValueError` unless the parts fit together."""
    formula = encoding.formula
    if formula.names != encoding.names or len(formula.terms) != encoding.count or formula.columns != columns:
        raise ValueError("the terms are not the features")
    if sorted([*encoding.factors, *encoding.widths]) != list(range(len(formula.variables))):
        raise ValueError("a variable is not either a factor or a number")
    if not set(encoding.fills) <= set(range(len(columns))):
        raise ValueError("a fill has no column")
    for root in (*formula.variables, *formula.offsets, *formula.strata, *filter(None, [formula.target])):
        for node in root.walk():
            learns = node.head in (*LEARNERS, "Surv", "as.numeric") or is_labelled(node)
            if learns and node.text not in encoding.learnt:
                raise ValueError(f"what {node.text} learnt is missing")
    for term, cells in zip(formula.terms, encoding.cells, strict=True):
        sizes = [len(encoding.factors[variable].levels) for variable in term if variable not in encoding.widths]
        if not all(0 <= code < size for cell in cells for code, size in zip(cell, sizes, strict=True)):
            raise ValueError("a term has a level that its factor lacks")
        if len(set(cells)) < len(cells):
            raise ValueError("a term has a level twice")
    check_width(formula, encoding.cells, encoding.widths)


def terms_from_data(stored: dict[str, Any], common: Encoding, version: int) -> TermEncoding:
    """Rebuild a formula's encoding from saved data. `common` holds the names, levels and fills of any model."""
    if version < FIRST_WITH_R_GRAMMAR:
        stored, names = migrated_terms(stored, common.names)
        common = replace(common, given_names=names)
    read = partial(read_expression, columns=dict.fromkeys(stored["columns"]))
    formula = Formula(
        text=str(stored["text"]),
        target=None if stored["target"] is None else read(stored["target"]),
        variables=tuple(map(read, stored["variables"])),
        terms=tuple(tuple(map(int, term)) for term in stored["terms"]),
        offsets=tuple(map(read, stored["offsets"])),
        strata=tuple(map(read, stored["strata"])),
        clusters=None if stored.get("clusters") is None else str(stored["clusters"]),
        intercept=bool(stored["intercept"]),
    )
    encoding = TermEncoding(
        **{field.name: getattr(common, field.name) for field in fields(common) if field.name != "formula"},
        formula=formula,
        widths={int(variable): int(width) for variable, width in stored["widths"].items()},
        cells=tuple(tuple(tuple(map(int, cell)) for cell in cells) for cells in stored["cells"]),
        learnt={text: tuple(map(float, numbers)) for text, numbers in stored["learnt"].items()},
        text_columns=tuple(map(str, stored["text_columns"])),
    )
    _check(encoding, stored["columns"])
    return encoding
