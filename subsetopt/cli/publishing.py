"""What `fit` and `tune` can add to a model: intervals from held-out rows, stability, validation and pictures."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from subsetopt.cli.data import Data
from subsetopt.cli.equation import spelled_out
from subsetopt.cli.options import Objective, PublishOptions
from subsetopt.cli.output import Result
from subsetopt.core.clock import Clock
from subsetopt.errors import InputError, check_count
from subsetopt.report.drawings import APPARENT, HELD_OUT, Drawing, diagnostic_drawing, effect_drawings
from subsetopt.report.intervals import Intervals
from subsetopt.report.resampled import Resampled
from subsetopt.report.stability import Stability
from subsetopt.report.text import join, table
from subsetopt.report.validation import Validation
from subsetopt.selection.grouping import group_codes
from subsetopt.selection.intervals import intervals
from subsetopt.selection.methods import chosen_model, fit_to_table, inner_of
from subsetopt.selection.resampling import TIME_LIMIT, Plan
from subsetopt.selection.stability import stability_of
from subsetopt.selection.validation import validation_of


def _resampled_record(result: Resampled, *tables: str) -> dict[str, Any]:
    counts = {name: getattr(result, name) for name in ("requested", "made", "fitted", "proved", "status", "scheme")}
    return counts | {name: getattr(result, name).to_dict("records") for name in tables}


def stability_record(result: Stability) -> dict[str, Any]:
    return _resampled_record(result, "features", "models", "coefficients", "runs")


def _validation_record(result: Validation) -> dict[str, Any]:
    return _resampled_record(result, "runs") | {"events": result.events, "scores": result.scores.to_dict("index")}


def _rivals_record(model: Any) -> dict[str, Any]:
    return {
        "rivals": model.rivals_.to_dict("records"),
        "importance": model.importance_.reset_index().to_dict("records"),
    }


def _intervals_record(result: Intervals) -> dict[str, Any]:
    return {
        "level": result.level,
        "errors": result.errors,
        "degrees_of_freedom": result.freedom if np.isfinite(result.freedom) else None,
        "held_out": result.split,
        "notes": result.notes,
        "terms": result.to_frame().to_dict("records"),
    }


@dataclass(frozen=True)
class Findings:
    """A fitted method, with any intervals, stability and validation that were asked for."""

    data: Data
    fitted: Any
    intervals: Intervals | None
    stability: Stability | None
    validation: Validation | None

    def _drawings(self) -> list[Drawing]:
        """Return the pictures of the effects and of the fit. The second is of the held-out rows, if there are any."""
        data = self.data
        if data.y is None:  # cross products have no rows
            return []
        model = chosen_model(self.fitted)
        X, y, weight = data.arguments(model)
        shown, note = (self.intervals.held_out, HELD_OUT) if self.intervals else (weight, APPARENT)
        effects = effect_drawings(model, data.X, weight, data.target, data.expansion)
        return [*effects, diagnostic_drawing(model, X, y, shown, data.per_row, note)]

    def added_to(self, result: Result) -> Result:
        """Add the findings to a result. --output and --plot get any intervals, or else any rival models."""
        model = chosen_model(self.fitted)
        result = replace(result, drawings=[*result.drawings, *self._drawings()])
        if hasattr(model, "rivals_"):
            drawings = [("plot_rivals", model), *result.drawings]
            result = Result(result.summary, result.record | _rivals_record(model), model.rivals_, drawings)
        if held := self.intervals:
            shown = _spelled_out(held, self.data)
            opening = table(
                f"With {held.split} held out, the model was chosen on the rest and fitted to those.", [""], []
            )
            result = Result(
                summary=join(opening, result.summary, shown.summary()),
                record=result.record | {"intervals": _intervals_record(shown)},
                frame=shown.to_frame(),
                drawings=[("plot_intervals", held), *result.drawings],
                facts={"held out": f"{held.split}, for the intervals and for the picture of how well the model fits"},
            )
        if validation := self.validation:
            result = replace(
                result,
                summary=join(result.summary, validation.summary()),
                record=result.record | {"validation": _validation_record(validation)},
            )
        if steady := self.stability:
            result = replace(
                result,
                summary=join(result.summary, steady.summary()),
                record=result.record | {"stability": stability_record(steady)},
                drawings=[*result.drawings, ("plot_stability", steady)],
            )
        return replace(result, model=model)


def _spelled_out(result: Intervals, data: Data) -> Intervals:
    """Rename the intervals' squares and products as in the model's coefficient table."""
    model = chosen_model(result.model)
    shown = spelled_out(model, data.expansion)
    columns = np.flatnonzero(model.support_[model.encoding_.feature_of]).tolist()
    names = {model.encoding_.column_name(column): shown.encoding_.column_name(column) for column in columns}
    terms = [names.get(term, term) for term in result.table["term"]]
    return replace(result, table=result.table.assign(term=terms))


def _plan(
    resamples: int | None, subsample: float | None, objective: Objective, seed: int, verbose: bool
) -> Plan | None:
    if resamples is None:
        if subsample is not None:
            raise InputError("--subsample goes with --resamples.")
        return None
    return Plan(
        resamples=resamples, subsample=subsample, n_jobs=objective.jobs, random_state=seed, verbose=verbose or None
    )


def examine(method: Any, data: Data, asked: PublishOptions, objective: Objective, seed: int, verbose: bool) -> Findings:
    """Fit the method. With --holdout, neither the fit nor its resamples see the held-out rows."""
    for_stability = _plan(asked.resamples, asked.subsample, objective, seed, verbose)
    if asked.validate is not None:
        check_count("--validate", asked.validate, 1)
    for_validation = _plan(asked.validate, None, objective, seed, verbose)
    held = None
    X, y, weight = data.arguments(inner_of(method))
    given: dict[str, Any] = {"level": asked.level, "errors": asked.errors}
    given = {name: value for name, value in given.items() if value is not None}
    if asked.holdout is None:
        if given:
            raise InputError(f"--{next(iter(given))} goes with --holdout: intervals need rows that chose nothing.")
        fitted = fit_to_table(method, X, y, data.row_groups, sample_weight=weight, **data.per_row)
    else:
        per_row = data.per_row | {"sample_weight": weight, "row_groups": data.row_groups}
        held = intervals(method, X, y, asked.holdout, random_state=seed, **given, **per_row)
        fitted, weight = held.model, held.choosing

    def resampled(analyse: Callable[..., Resampled], plan: Plan | None) -> Any:
        if plan is None:
            return None
        rows = inner_of(fitted).rows_of(X, y, weight, **data.per_row)
        clock = Clock(TIME_LIMIT if objective.time_limit is None else objective.time_limit)
        result = analyse(fitted, rows, group_codes(data.row_groups, len(rows)), plan, clock)
        result.warn()
        return result

    return Findings(
        data, fitted, held, resampled(stability_of, for_stability), resampled(validation_of, for_validation)
    )
