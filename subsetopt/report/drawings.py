"""Which pictures go with a fitted method. Each is named first, and drawn only if a file asks for it."""

from __future__ import annotations

from typing import Any

import numpy as np

from subsetopt.data.terms import QuadraticTerms
from subsetopt.numerics.arrays import Table
from subsetopt.report.effects import obstacle
from subsetopt.report.outcome import has_trials

Drawing = tuple[Any, ...]  # the name of a function in `report.plots`, its arguments, and last any dict of keywords

APPARENT, HELD_OUT = "apparent: on the training rows", "on the held-out rows"


def figure_of(drawing: Drawing) -> Any:
    from subsetopt.report import plots

    name, *arguments = drawing
    keywords = arguments.pop() if isinstance(arguments[-1], dict) else {}
    return np.ravel(getattr(plots, name)(*arguments, **keywords))[0].figure


def path_drawings(path: Any, outcome: str) -> list[Drawing]:
    inclusion = [("plot_inclusion", path)] if path.parameter == "k" else []
    return [*inclusion, ("plot_coefficients", path, {"outcome": outcome})]


def choice_drawings(fitted: Any, outcome: str) -> list[Drawing]:
    """Return the pictures of a model or a `Tuned`, and of how it was chosen, which need no rows."""
    if hasattr(fitted, "best_"):
        tuning = ("plot_tuning", fitted, {"outcome": outcome})
        return [tuning, *path_drawings(fitted.path_, outcome), ("plot_model", fitted)]
    unproved = hasattr(fitted, "certificate_") and not fitted.certificate_.proved
    return [("plot_model", fitted), *([("plot_history", fitted)] if unproved else [])]


def effect_drawings(
    model: Any, X: Table, weight: Any, outcome: str, terms: QuadraticTerms | None = None
) -> list[Drawing]:
    """Return the picture of the effects, or nothing if this model and table can have none."""
    keywords = {"sample_weight": weight, "terms": terms, "outcome": outcome}
    return [] if obstacle(model.predictor(), X, terms) else [("plot_effects", model, X, keywords)]


def diagnostic_drawing(model: Any, X: Table, y: Any, weight: Any, per_row: dict[str, Any], note: str) -> Drawing:
    """Choose the picture of how well the model fits these rows, by its loss."""
    loss = model.predictor().loss
    rows = (model, X, y, weight, per_row.get("offset"))
    if loss.survival:
        return ("plot_survival", *rows, {"strata": per_row.get("strata"), "note": note})
    if loss.classifies or has_trials(model.predictor()):
        return ("plot_calibration", *rows, {"note": note})
    return ("plot_residuals", *rows, {"clusters": per_row.get("clusters"), "note": note})
