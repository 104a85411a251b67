"""The commands that fit a method: once, along a path, or tuned."""

from __future__ import annotations

import copy
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from subsetopt.cli.data import Data, load_data, load_validation
from subsetopt.cli.equation import spelled_out, with_fills
from subsetopt.cli.method import build
from subsetopt.cli.notices import notice
from subsetopt.cli.options import (
    ChoiceOptions,
    MethodOptions,
    Objective,
    OutputOptions,
    PublishOptions,
    StabilityOptions,
    TuneOptions,
)
from subsetopt.cli.output import Result, check_outputs, coefficient_frame, emit, model_record, saving
from subsetopt.cli.publishing import examine, stability_record
from subsetopt.cli.streaming import Job, load_any_size
from subsetopt.cli.table_options import TableOptions
from subsetopt.cli.values import assignments, parse_value
from subsetopt.cli.verifying import check_proof_name, note_reading
from subsetopt.errors import InputError
from subsetopt.report.drawings import choice_drawings, path_drawings
from subsetopt.report.text import join
from subsetopt.selection import stability as resampler
from subsetopt.selection.methods import chosen_model
from subsetopt.selection.tuned import Tuned

Saves = tuple[Path | None, Path | None]  # for the model, and for the average of its rivals


def _check_extras(method: MethodOptions, publish: PublishOptions, saves: Saves) -> None:
    check_proof_name(method.proof)
    if method.proof is not None and publish.holdout is not None:
        raise InputError("--proof is about all rows of the table, so it does not go with --holdout.")
    if saves[1] is not None and method.within is None:
        raise InputError("--save-averaged goes with --within, which says what models are averaged.")


def _job(objective: Objective, method: MethodOptions, publish: PublishOptions, by: str | None = None) -> Job:
    given: dict[str, Any] = {"--proof": method.proof, "--holdout": publish.holdout, "--resamples": publish.resamples}
    given["--validate"] = publish.validate
    given["--by press"] = by == "press" or None
    needs_rows = next((option for option, value in given.items() if value is not None), None)
    return Job(objective.loss, needs_rows, verbose=method.verbose)


def fit(
    file: str,
    table: TableOptions,
    method: MethodOptions,
    objective: Objective,
    publish: PublishOptions,
    seed: int,
    out: OutputOptions,
    saves: Saves,
    export: Path | None,
) -> None:
    check_outputs(out, [file, method.constraints], *saves, export, method.checkpoint, method.proof)
    _check_extras(method, publish, saves)
    data = load_any_size(file, table, _job(objective, method, publish))
    model = build(method, data, objective)
    if model.needs_size and model.get_params()["k"] is None:
        raise InputError("Give the number of features with --k, or let `subsetopt tune` choose it.")
    if export:
        if not hasattr(model, "write_formulation"):
            raise InputError("--export writes the MIP of best subset, not of another method.")
        if data.per_row or publish.holdout is not None:
            raise InputError("--export takes no offset, no strata, no clusters and no --holdout.")
        model.write_formulation(export, *data.arguments(model))
        notice(f"Wrote {export}.")
    findings = examine(model, data, publish, objective, seed, method.verbose)
    model = findings.fitted
    note_reading(method.proof, table, data.target)
    shown = spelled_out(model, data.expansion)
    summary = with_fills(shown.summary(), model, data.expansion)
    record = model_record(model, data.expansion)
    result = Result(summary, record, coefficient_frame(shown), choice_drawings(model, data.target))
    emit(out, data, table, findings.added_to(result), saving(model, data, *saves))


def path(file: str, table: TableOptions, method: MethodOptions, objective: Objective, out: OutputOptions) -> None:
    check_outputs(out, [file, method.constraints], method.checkpoint)
    if method.alpha is not None:
        raise InputError("A path varies alpha. Shape its grid with --set n_alphas=N and --set min_ratio=R.")
    data = load_any_size(file, table, _job(objective, method, PublishOptions()))
    estimator = build(method, data, objective)
    X, y, weight = data.arguments(estimator)
    fitted = estimator.path(X, y, sample_weight=weight, **data.per_row)
    record = {"parameter": fitted.parameter, "models": [model_record(model, data.expansion) for model in fitted]}
    emit(out, data, table, Result(fitted.summary(), record, fitted.to_frame(), path_drawings(fitted, data.target)))


def _tuned(
    data: Data, table: TableOptions, by: str, tuning: ChoiceOptions, method: MethodOptions, objective: Objective
) -> Tuned:
    values = {
        name: [parse_value(value) for value in listed.split(",")]
        for name, listed in assignments(tuning.grid or [], "--grid").items()
    }
    held = load_validation(str(tuning.validation), table, objective.loss, data) if tuning.validation else None
    return Tuned(
        build(replace(method, within=None), data, objective, threads=by != "cv"),
        "validation" if held and by == "cv" else by.lower().replace("-", "_"),
        cv=tuning.folds,
        one_se=tuning.one_se,
        grid=values,
        validation=held,
        scoring=tuning.scoring,
        penalty=tuning.penalty,
        overdispersion=tuning.overdispersion,
        within=method.within,
        n_jobs=objective.jobs,
        random_state=tuning.seed,
    )


def tune(
    file: str,
    table: TableOptions,
    tuning: TuneOptions,
    method: MethodOptions,
    objective: Objective,
    publish: PublishOptions,
    out: OutputOptions,
    saves: Saves,
) -> None:
    check_outputs(out, [file, method.constraints, tuning.validation], *saves, method.checkpoint, method.proof)
    _check_extras(method, publish, saves)
    job = _job(objective, method, publish, tuning.by.lower())
    if tuning.by.lower() == "cv" and not tuning.validation:
        job = replace(job, folds=tuning.folds, seed=tuning.seed)
    data = load_any_size(file, table, job)
    tuned = _tuned(data, table, tuning.by, tuning, method, objective)
    findings = examine(tuned, data, publish, objective, tuning.seed, method.verbose)
    tuned = findings.fitted
    note_reading(method.proof, table, data.target)
    record = model_record(tuned.best_, data.expansion) | {
        "by": tuned.by,
        "chosen": tuned.best_params_,
        "proved": tuned.proved_,
        "criterion_certificate": tuned.criterion_certificate_ and asdict(tuned.criterion_certificate_),
    }
    record |= {"score": tuned.best_score_, "scoring": tuned.score_name_, "table": tuned.table_.to_dict("records")}
    record |= {"criterion_overdispersion": ratio} if (ratio := tuned.criterion_overdispersion_) else {}
    shown = copy.copy(tuned)
    shown.best_ = spelled_out(tuned.best_, data.expansion)
    drawings = choice_drawings(tuned, data.target)
    result = Result(with_fills(shown.summary(), tuned.best_, data.expansion), record, tuned.table_, drawings)
    emit(out, data, table, findings.added_to(result), saving(tuned.best_, data, *saves))


def stability(
    file: str,
    table: TableOptions,
    resampling: StabilityOptions,
    method: MethodOptions,
    objective: Objective,
    out: OutputOptions,
) -> None:
    check_outputs(out, [file, method.constraints, resampling.validation], method.checkpoint)
    if method.proof is not None:
        raise InputError("--proof is for fit and tune, which take --resamples too.")
    data = load_data(file, table, objective.loss)
    model = build(method, data, objective)
    asks_for_tuning = resampling.by or resampling.grid or resampling.validation or resampling.one_se
    tunes = asks_for_tuning or getattr(model, model.along) is None
    X, y, weight = data.arguments(model)
    found = resampler.stability(
        _tuned(data, table, resampling.by or "cv", resampling, method, objective) if tunes else model,
        X,
        y,
        resampling.resamples,
        subsample=resampling.subsample,
        sample_weight=weight,
        row_groups=data.row_groups,
        time_limit=resampler.TIME_LIMIT if objective.time_limit is None else objective.time_limit,
        n_jobs=objective.jobs,
        random_state=resampling.seed,
        verbose=method.verbose or None,
        **data.per_row,
    )
    model = chosen_model(found.model)
    shown = spelled_out(model, data.expansion)
    summary = join(with_fills(shown.summary(), model, data.expansion), found.summary())
    record = model_record(model, data.expansion) | {"stability": stability_record(found)}
    drawings = [("plot_stability", found), ("plot_model", model)]
    emit(out, data, table, Result(summary, record, found.features, drawings, model=model))
