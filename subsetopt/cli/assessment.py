"""The commands that set methods against the best subset."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from subsetopt.cli.data import Data, as_it_was_read, load_data
from subsetopt.cli.method import build, shared_parameters
from subsetopt.cli.notices import notice
from subsetopt.cli.options import CompareOptions, MethodOptions, Objective, OutputOptions
from subsetopt.cli.output import Result, certificate_record, check_outputs, emit
from subsetopt.cli.streaming import Job, load_any_size
from subsetopt.cli.table_options import TableOptions
from subsetopt.core.certificate import Certificate
from subsetopt.data.reader.names import match_all
from subsetopt.errors import InputError
from subsetopt.estimators.storage import load
from subsetopt.report import text
from subsetopt.report.summaries import gap_text
from subsetopt.saved import holds_text, read_saved
from subsetopt.selection import certify as certifying
from subsetopt.selection import compare as comparing
from subsetopt.selection.methods import complete, fit_to_table, inner_of
from subsetopt.selection.scoring import FOLDS


def compare(
    file: str, table: TableOptions, comparison: CompareOptions, objective: Objective, out: OutputOptions
) -> None:
    check_outputs(out, [file])
    data = load_data(file, table, objective.loss)
    chosen = [name.strip() for item in comparison.method or [] for name in item.split(",")]
    options = shared_parameters(objective, data)
    if objective.time_limit is not None:
        options["time_limit"] = objective.time_limit
    frame = comparing.compare(
        data.features(not objective.no_intercept),
        data.y,
        chosen or None,
        cv=comparison.folds,
        scoring=comparison.scoring,
        sample_weight=data.weight,
        row_groups=data.row_groups,
        objective=comparison.against,
        n_jobs=objective.jobs,
        random_state=comparison.seed,
        **data.per_row,
        **options,
    )
    shown = (
        frame.drop(columns=["excess", "proved", "gap", "status", *comparing.OWN_COLUMNS], errors="ignore")
        .round({"seconds": 2})
        .rename(columns={"error": frame.attrs["scoring"]})
    )
    shown.insert(5, "gap", [gap_text(row.status, row.gap) for row in frame.itertuples()])
    notes = ["gap: how far the method's subset, refitted, can be from the best subset of its size"]
    if comparison.against == "own":
        shown.insert(6, "own gap", [gap_text(row.own_status, row.own_gap) for row in frame.itertuples()])
        notes.append("own gap: how far the method's fit can be from the global minimum of its own objective")
    if not frame["proved"].all():
        notes.append(f"Not every exact fit was proved optimal in: {', '.join(frame['method'][~frame['proved']])}.")
    record = {"scoring": frame.attrs["scoring"], "methods": frame.to_dict("records")}
    summary = text.frame_table("Held-out comparison", shown, notes)
    emit(out, data, table, Result(summary, record, frame, [("plot_comparison", frame)]))


def _chosen_by(method: MethodOptions, data: Data, objective: Objective) -> list[str]:
    """Return the features that a method selects. It is tuned if its k or alpha is not given."""
    selector_options = MethodOptions(
        method=method.method, k=method.k, alpha=method.alpha, ridge=method.ridge, set=method.set
    )
    estimator = build(selector_options, data, objective)
    X, y, weight = data.arguments(estimator)
    fitted = fit_to_table(complete(estimator, "certify"), X, y, data.row_groups, sample_weight=weight, **data.per_row)
    return list(fitted.selected_)


def certify(
    file: str,
    table: TableOptions,
    features: list[str] | None,
    model: Path | None,
    method: MethodOptions,
    objective: Objective,
    out: OutputOptions,
) -> None:
    check_outputs(out, [file, model, method.constraints], method.checkpoint)
    if [bool(features), bool(model), method.method != "best_subset"].count(True) != 1:
        raise InputError("Name the subset with one of --features, --model, or a --method such as lasso.")
    saved = read_saved(model) if model else None
    if saved:
        table = as_it_was_read(table, saved)
        features = saved.predictor.selected
        objective = replace(
            objective, loss=saved.parameters.get("loss", "squared"), quantile=None, dispersion=None, ties=None
        )
    job = Job(objective.loss, folds=1 if features else FOLDS, verbose=method.verbose)
    data = load_any_size(file, table, job, saved)
    if saved and saved.predictor.effects and "clusters" not in data.per_row:
        raise InputError("The model was fitted with clusters. Name their column with --clusters.")
    if not saved and not features:
        features = _chosen_by(method, data, objective)
        data = replace(data, options={name: value for name, value in data.options.items() if name != "random_slopes"})
        method = replace(method, method="best_subset", k=None, alpha=None, set=[])
    if method.k is not None:
        raise InputError("The subset sets the size, so --k goes only with a --method that has one.")
    exact = replace(objective, **certifying.inherited({"loss": objective.loss}))
    options = build(method, data, exact).get_params(deep=False) | certifying.inherited(
        saved.parameters if saved else {}
    )
    if saved and (stored := saved.parameters.get("constraints")) and not options["constraints"]:
        if holds_text(stored):
            notice("The model's file is from 0.1.0, which did not keep constraints. Give them again to apply them.")
        else:
            options["constraints"] = stored
    names = match_all(features or [], data.names, "The subset")
    X = data.features(options["fit_intercept"], options["exclude"])
    proof = certifying.certify(X, data.y, names, sample_weight=data.weight, **data.per_row, **options)
    emit(
        out,
        data,
        table,
        _result(proof, "subset", f"{len(proof.features)} features against the best subset of that size"),
    )


def certify_own(
    file: str,
    table: TableOptions,
    features: list[str] | None,
    model: Path | None,
    method: MethodOptions,
    objective: Objective,
    out: OutputOptions,
) -> None:
    check_outputs(out, [file, model, method.constraints])
    if features or bool(model) == (method.method != "best_subset"):
        raise InputError("--objective own needs a penalised fit: one of --model, or a --method such as mcp.")
    given = {name: getattr(method, name) for name in ("gap_tol", "solver", "backend")}
    given["time_limit"] = objective.time_limit
    options = {name: value for name, value in given.items() if value is not None}
    if model:
        saved = read_saved(model)
        table = as_it_was_read(table, saved)
        data = load_any_size(file, table, Job(saved.parameters.get("loss", "squared")), saved)
        estimator = load(model)[-1] if saved.expansion else load(model)
    else:
        data = load_any_size(file, table, Job(objective.loss, folds=FOLDS))
        local = replace(method, gap_tol=None, solver=None, backend=None)
        estimator = complete(build(local, data, replace(objective, time_limit=None)), "certify")
    X, y, weight = data.arguments(inner_of(estimator))
    per_row = {"sample_weight": weight, "row_groups": data.row_groups, **data.per_row}
    proof = certifying.certify(X, y, estimator, objective="own", **per_row, **options)
    title = f"{type(inner_of(estimator)).__name__} against the global minimum of its own objective"
    emit(out, data, table, _result(proof, "fit", title))


def _result(proof: Certificate, kind: str, title: str) -> Result:
    rows: list[Any] = [("given", proof.objective, proof.features)]
    if proof.better is not None:
        rows.append(("better", proof.better_objective, proof.better))
    frame = pd.DataFrame(rows, columns=[kind, "objective", "features"])
    summary = text.frame_table(title, frame, [str(proof).splitlines()[0]])
    record = {
        "selected": proof.features,
        **certificate_record(proof),
        "better": proof.better,
        "better_objective": proof.better_objective,
    }
    return Result(summary, record, frame, [("plot_history", proof)])
