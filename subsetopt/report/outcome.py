"""The outcome of the rows that a model is shown with: its values, its name and its count of events."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from subsetopt.data.encoding import Encoded
from subsetopt.data.predictor import Predictor
from subsetopt.data.rows import Rows, check_target, class_codes
from subsetopt.errors import InputError, listing
from subsetopt.numerics.arrays import Table


def read_rows(predictor: Predictor, X: Table, y: Any, *per_row: Any) -> Rows:
    """Encode rows as a fitted model does, and keep those that have weight."""
    table = Encoded(predictor.encoding, predictor.encoding.matrix(X, predictor.method, predictor.support))
    rows = Rows.read(table, X, y, *per_row)
    if predictor.classes is None:
        target = predictor.loss.new_target(check_target(rows.y, len(rows)), predictor.encoding.origin.event_codes)
        rows = replace(rows, y=target)
    rows = rows.take(np.flatnonzero(rows.weights))
    if predictor.classes is not None and len(unseen := np.setdiff1d(rows.y, predictor.classes)):
        raise InputError(f"y has the class {listing(unseen.tolist())}, which the model has not seen.")
    return rows


def outcome_name(rows: Rows) -> str:
    """Return the formula's left side, or else the names that y came with, or else "y"."""
    formula = rows.table.encoding.formula
    return (formula and formula.outcome_name) or rows.names.get("y") or ", ".join(rows.targets) or "y"


def has_trials(predictor: Predictor) -> bool:
    """Decide whether the outcome is two columns, successes and failures."""
    return predictor.loss.target_columns == 2 and not predictor.loss.survival


class Events(NamedTuple):
    total: float  # with more than two classes, that of the rarest
    text: str


def count_events(model: Any, rows: Rows) -> Events | None:
    """Count the events among a fitted model's rows, or return None if its outcome has none.

    A row counts once, or as often as its weight says if the weights are counts.
    """
    predictor = model.predictor()
    copies = rows.weights if getattr(model, "weighting_", "none") == "counts" else 1.0 * (rows.weights > 0)
    if predictor.classes is not None:
        classes = predictor.classes.tolist()
        counts = np.bincount(class_codes(predictor.classes, rows.y), copies, len(classes))
        if len(classes) == 2:
            return Events(float(counts[1]), f"{counts[1]:,.0f} of {copies.sum():,.0f}, in the class {classes[1]!r}")
        listed = ", ".join(f"{count:,.0f} in {name!r}" for name, count in zip(classes, counts, strict=True))
        return Events(float(counts.min()), f"by class, {listed}")
    if predictor.loss.survival:
        events = float(copies @ rows.y[:, -1])
        return Events(events, f"{events:,.0f} of {copies.sum():,.0f}")
    if has_trials(predictor):
        events = float(copies @ rows.y[:, 0])
        return Events(events, f"{events:,.0f} of {copies @ rows.y.sum(axis=1):,.0f} trials")
    return None
