"""What is said about one fitted model."""

from __future__ import annotations

from typing import Any

import numpy as np

from subsetopt.core.certificate import percent
from subsetopt.report.text import Summary, join, table

MOST_ROWS = 200
WEIGHTINGS = {
    "counts": "the total weight: weights count as repeated rows",
    "relative": "the number of rows: weights are relative",
}


def named_coefficients(model: Any) -> dict[str, float]:
    """The coefficients of the selected features' columns."""
    encoding = model.encoding_
    columns = np.flatnonzero(model.support_[encoding.feature_of]).tolist()
    return {encoding.column_name(column): float(model.coef_[column]) for column in columns}


def gap_text(status: str, gap: float) -> str:
    """One row of a comparison: "optimal", the certified gap, or why there is none."""
    if status in ("optimal", "separated"):
        return status
    return "not certified" if np.isnan(gap) else percent(gap)


def model_summary(model: Any, notes: list[str]) -> Summary:
    coefficients = list(named_coefficients(model).items())
    rows = ([("(intercept)", model.intercept_)] if model.fit_intercept else []) + coefficients[:MOST_ROWS]
    title = f"{type(model).__name__}: {int(model.support_.sum())} of {model.n_features_in_} features"
    title += f" at alpha {model.alpha_:.6g}" if hasattr(model, "alpha_") else ""
    lines = [f"... and {len(coefficients) - MOST_ROWS} more in coef_"] if len(coefficients) > MOST_ROWS else []
    if hasattr(model, "classes_"):
        lines.append(f"positive scores stand for {model.classes_.tolist()[1]!r}")
    if hasattr(model, "rss_"):
        lines.append(f"RSS {model.rss_:.8g}, R2 {model.r2_:.4f}")
    else:
        lines.append(f"mean {model.loss} loss {model.loss_:.8g}")
    if meaning := WEIGHTINGS.get(getattr(model, "weighting_", "none")):
        lines.append(f"n = {model.n_observations_:.10g}, {meaning}")
    if hasattr(model, "certificate_"):
        lines += str(model.certificate_).splitlines()
    summary = table(title, ["term", "coefficient"], rows, lines + notes)
    if not (others := getattr(model, "runners_up_", [])):
        return summary
    best = model.certificate_.objective
    ranked = [
        (
            place,
            other.certificate_.objective,
            percent(other.certificate_.objective / best - 1) if best else "",
            other.selected_,
        )
        for place, other in enumerate(others, start=2)
    ]
    return join(summary, table("Runners-up", ["place", "objective", "excess", "features"], ranked))
