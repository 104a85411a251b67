"""The count of events, which limits how many parameters a table can support."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from subsetopt.data.rows import Rows, class_codes


class Events(NamedTuple):
    count: float  # with more than two classes, that of the rarest
    text: str


def count_events(model: Any, rows: Rows) -> Events | None:
    """Count the events among a fitted model's rows, or return None if its outcome has none.

    A row counts once, or as often as its weight says if the weights are counts.
    """
    predictor = model.predictor()
    copies = rows.weights if model.weighting(rows) == "counts" else 1.0 * (rows.weights > 0)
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
    if predictor.loss.smooth and rows.y.ndim > 1:  # successes and failures
        events = float(copies @ rows.y[:, 0])
        return Events(events, f"{events:,.0f} of {copies @ rows.y.sum(axis=1):,.0f} trials")
    return None
