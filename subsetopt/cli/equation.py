"""A model under names from which its predictions can be computed by hand."""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from subsetopt.data.predictor import Predictor
from subsetopt.data.terms import QuadraticTerms
from subsetopt.report.text import Summary, join, table


def spelled_out(model: Any, expansion: QuadraticTerms | None) -> Any:
    """Return a copy of the model for display, in which a term such as age^2 is called (age - 48.5)^2."""
    if expansion is None:
        return model
    names = list(model.encoding_.names)
    for feature in np.flatnonzero(model.support_):
        if names[feature] in expansion.terms_:
            names[feature] = expansion.formula(names[feature])
    shown = copy.copy(model)
    shown.encoding_ = replace(model.encoding_, given_names=tuple(names))
    return shown


def term_records(model: Any, expansion: QuadraticTerms) -> dict[str, Any]:
    """The selected squares and products for a program to read, by the names that their coefficients have."""
    return {
        expansion.formula(term): {
            "name": term,
            "parts": [
                {"column": expansion.column(part), "centre": expansion.centres_[part]}
                for part in expansion.terms_[term]
            ],
        }
        for term in model.selected_
        if term in expansion.terms_
    }


def columns_used(predictor: Predictor, expansion: QuadraticTerms | None) -> list[str]:
    """The table's columns that the selected features are made of."""
    encoding: Any = predictor.encoding
    if encoding.formula:
        return list(encoding.columns_for(predictor.support))
    terms = expansion.terms_ if expansion else {}
    return list(dict.fromkeys(part for name in predictor.selected for part in terms.get(name, [name])))


def fills_used(predictor: Predictor, expansion: QuadraticTerms | None) -> dict[str, Any]:
    """Return the value that replaces a missing one, for each column that the model needs."""
    fills = predictor.encoding.named_fills
    return {name: fills[name] for name in columns_used(predictor, expansion) if name in fills}


def with_fills(summary: Summary, model: Any, expansion: QuadraticTerms | None) -> Summary:
    fills = fills_used(model.predictor(), expansion)
    numbers = [(name, fill) for name, fill in fills.items() if not isinstance(fill, str)]
    return join(summary, table("In place of a missing number", ["column", "value"], numbers)) if numbers else summary
