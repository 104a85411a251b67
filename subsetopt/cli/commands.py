"""The commands that fit a table."""

from __future__ import annotations

import copy
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
from cyclopts import Parameter

import subsetopt
from subsetopt.cli.data import load_data, load_validation
from subsetopt.cli.equation import spelled_out, with_fills
from subsetopt.cli.method import MethodOptions, Objective, assignments, parse_value
from subsetopt.cli.missing import Policy
from subsetopt.cli.notices import notice
from subsetopt.cli.output import Drawing, OutputOptions, certificate_record, coefficient_frame, model_record, saving
from subsetopt.cli.table_options import Names, TableOptions
from subsetopt.data.names import match_all
from subsetopt.errors import InputError
from subsetopt.estimators.catalogue import make_method
from subsetopt.estimators.storage import read_saved
from subsetopt.estimators.subset import ExactSubset
from subsetopt.report import text
from subsetopt.report.summaries import gap_text
from subsetopt.selection.certify import INHERITED

File = Annotated[
    str,
    Parameter(
        allow_leading_hyphen=True,
        help="Delimited text, xlsx, Parquet, Feather, Stata, SAS or libsvm, compressed or not; - is standard input.",
    ),
]
Save = Annotated[Path | None, Parameter(group="Output", help="Write the model as JSON, for subsetopt predict.")]
DEFAULT_METHOD, DEFAULT_OBJECTIVE, DEFAULT_OUTPUT = MethodOptions(), Objective(), OutputOptions()


def _path_drawings(path: Any) -> list[Drawing]:
    return [("plot_inclusion", path)] * (path.parameter == "k") + [("plot_coefficients", path)]


def fit(
    file: File,
    /,
    *,
    table: TableOptions,
    method: MethodOptions = DEFAULT_METHOD,
    objective: Objective = DEFAULT_OBJECTIVE,
    out: OutputOptions = DEFAULT_OUTPUT,
    save: Save = None,
    export: Annotated[Path | None, Parameter(group="Output", help="Also write the MIP as an .lp or .mps file.")] = None,
) -> None:
    """Fit one model: by default the best k features, with a certificate."""
    out.check([file, method.constraints], save, export, method.checkpoint)
    data = load_data(file, table, objective.classifies)
    model = method.build(data, objective)
    if getattr(model, "k", 0) is None and not isinstance(model, subsetopt.SureScreening | subsetopt.TScreening):
        raise InputError("Give the number of features with --k, or let `subsetopt tune` choose it.")
    arguments = data.arguments(model)
    if export:
        if not isinstance(model, ExactSubset):
            raise InputError("--export writes the MIP of best subset, not of another method.")
        solver = "auto" if model.solver == "native" else model.solver
        model._with(solver=solver, backend="scip", checkpoint=None).formulation(*arguments).write(export)
        notice(f"Wrote {export}.")
    model.fit(*arguments)
    shown = spelled_out(model, data.expansion)
    drawings: list[Drawing] = [("plot_history", model)] if hasattr(model, "certificate_") else []
    drawings.append(("plot_model", shown))
    summary, record = with_fills(shown.summary(), model, data.expansion), model_record(model, data.expansion)
    out.emit(data, summary, record, coefficient_frame(shown), drawings, saving(model, data, save))


def path(
    file: File,
    /,
    *,
    table: TableOptions,
    method: MethodOptions = DEFAULT_METHOD,
    objective: Objective = DEFAULT_OBJECTIVE,
    out: OutputOptions = DEFAULT_OUTPUT,
) -> None:
    """Fit every size up to k, or a grid of alphas."""
    out.check([file, method.constraints], method.checkpoint)
    if method.alpha is not None:
        raise InputError("A path varies alpha. Shape its grid with --set n_alphas=N and --set min_ratio=R.")
    data = load_data(file, table, objective.classifies)
    estimator = method.build(data, objective)
    X, y, weight = data.arguments(estimator)
    fitted = estimator.path(X, y, sample_weight=weight)
    record = {"parameter": fitted.parameter, "models": [model_record(model, data.expansion) for model in fitted]}
    out.emit(data, fitted.summary(), record, fitted.to_frame(), _path_drawings(fitted))


def tune(
    file: File,
    /,
    *,
    table: TableOptions,
    by: str = "cv",
    folds: Annotated[int, Parameter(name=["--folds", "--cv"])] = 10,
    one_se: bool = False,
    grid: Names | None = None,
    validation: Path | None = None,
    scoring: str | None = None,
    penalty: float | None = None,
    seed: int = 0,
    method: MethodOptions = DEFAULT_METHOD,
    objective: Objective = DEFAULT_OBJECTIVE,
    out: OutputOptions = DEFAULT_OUTPUT,
    save: Save = None,
) -> None:
    """Choose the size or the level, and fit that model.

    Parameters
    ----------
    by
        cv, aic, aicc, bic, ebic, gic, cp, fpe, adjusted_r2 or press.
    folds
        For cross-validation.
    one_se
        Take the simplest model within one standard error of the best.
    grid
        Values of another parameter to tune as well, such as ridge=0,0.1,1.
    validation
        Choose by the error on this second table.
    scoring
        mse, mae, pinball, deviance, auc or error_rate.
    penalty
        For --by gic, the price of one parameter.
    seed
        Of the folds.
    """
    out.check([file, method.constraints, validation], save)
    if method.alpha is not None:
        raise InputError("tune chooses alpha. To say among which, use --grid alpha=A,B,C.")
    data = load_data(file, table, objective.classifies)
    values = {
        name: [parse_value(value) for value in listed.split(",")]
        for name, listed in assignments(grid or [], "--grid").items()
    }
    held = load_validation(str(validation), table, objective.classifies, data) if validation else None
    estimator = method.build(data, objective, threads=by != "cv")
    tuned = subsetopt.Tuned(
        estimator,
        "validation" if held and by == "cv" else by.lower().replace("-", "_"),
        cv=folds,
        one_se=one_se,
        grid=values,
        validation=held,
        scoring=scoring,
        penalty=penalty,
        n_jobs=objective.jobs,
        random_state=seed,
    ).fit(*data.arguments(estimator))
    record = model_record(tuned.best_, data.expansion) | {
        "by": tuned.by,
        "chosen": tuned.best_params_,
        "proved": tuned.proved_,
        "criterion_certificate": tuned.criterion_certificate_ and asdict(tuned.criterion_certificate_),
    }
    record |= {"score": tuned.best_score_, "scoring": tuned.score_name_, "table": tuned.table_.to_dict("records")}
    drawings = [("plot_tuning", tuned), *_path_drawings(tuned.path_)]
    shown = copy.copy(tuned)
    shown.best_ = spelled_out(tuned.best_, data.expansion)
    summary = with_fills(shown.summary(), tuned.best_, data.expansion)
    out.emit(data, summary, record, tuned.table_, drawings, saving(tuned.best_, data, save))


def compare(
    file: File,
    /,
    *,
    table: TableOptions,
    method: Annotated[Names | None, Parameter(name=["--method", "--methods"])] = None,
    folds: Annotated[int, Parameter(name=["--folds", "--cv"])] = 5,
    scoring: str | None = None,
    seed: int = 0,
    objective: Objective = DEFAULT_OBJECTIVE,
    out: OutputOptions = DEFAULT_OUTPUT,
) -> None:
    """Cross-validate methods on the same folds, and certify the subset that each chooses.

    Parameters
    ----------
    method
        The methods; repeat it, or list them with commas. Eight common ones by default.
    folds
        Outer folds. Each method is tuned inside each.
    scoring
        mse, mae, pinball, deviance, auc or error_rate.
    seed
        Of the folds.
    """
    out.check([file])
    data = load_data(file, table, objective.classifies)
    shared = objective.shared(data)
    chosen = [make_method(name.strip(), shared) for item in method or [] for name in item.split(",")]
    options = ({} if chosen else shared) | (
        {} if objective.time_limit is None else {"time_limit": objective.time_limit}
    )
    frame = subsetopt.compare(
        data.features(not objective.no_intercept),
        data.y,
        chosen or None,
        cv=folds,
        scoring=scoring,
        sample_weight=data.weight,
        n_jobs=objective.jobs,
        random_state=seed,
        **options,
    )
    shown = (
        frame.drop(columns=["excess", "proved", "gap", "status"])
        .round({"seconds": 2})
        .rename(columns={"error": frame.attrs["scoring"]})
    )
    shown.insert(5, "gap", [gap_text(row.status, row.gap) for row in frame.itertuples()])
    notes = ["gap: how far the method's subset, refitted, can be from the best subset of its size"]
    if not frame["proved"].all():
        notes.append(f"Not every exact fit was proved optimal in: {', '.join(frame['method'][~frame['proved']])}.")
    record = {"scoring": frame.attrs["scoring"], "methods": frame.to_dict("records")}
    out.emit(data, text.frame_table("Held-out comparison", shown, notes), record, frame, [("plot_comparison", frame)])


def _policy_of(saved: Any) -> Policy | None:
    """How a saved model's table was rid of its missing values."""
    fills = (saved[-1] if hasattr(saved, "steps") else saved).encoding_.fills.values()
    if not fills:
        return None
    return "level" if all(isinstance(fill, str) for fill in fills) else "impute"


def certify(
    file: File,
    /,
    *,
    table: TableOptions,
    features: Annotated[Names | None, Parameter(name=["--features", "--feature"])] = None,
    model: Path | None = None,
    method: MethodOptions = DEFAULT_METHOD,
    objective: Objective = DEFAULT_OBJECTIVE,
    out: OutputOptions = DEFAULT_OUTPUT,
) -> None:
    """Say how far a subset is from the best of its size. Give --features, --model or --method.

    Parameters
    ----------
    features
        The subset; repeat it, or list them with commas.
    model
        A saved model. Its features are the subset, and its loss, groups, degree and handling of missing values apply.
    """
    out.check([file, model, method.constraints], method.checkpoint)
    if [bool(features), bool(model), method.method != "best_subset"].count(True) != 1:
        raise InputError("Name the subset with one of --features, --model, or a --method such as lasso.")
    saved = None
    if model:
        saved, na = read_saved(model)
        table = replace(table, na=na if table.na is None else table.na, missing=table.missing or _policy_of(saved))
        table, saved = (replace(table, degree=2), saved[-1]) if hasattr(saved, "steps") else (table, saved)
        objective = replace(objective, loss=getattr(saved, "loss", "squared"), quantile=None)
    data = load_data(file, table, objective.classifies)
    if saved is not None:
        features = saved.selected_
    elif not features:
        own = MethodOptions(method=method.method, k=method.k, alpha=method.alpha, ridge=method.ridge, set=method.set)
        fitted = own.build(data, objective)
        arguments = data.arguments(fitted)
        fitted = subsetopt.Tuned(fitted) if getattr(fitted, fitted._along) is None else fitted
        features = fitted.fit(*arguments).selected_
        method = replace(method, method="best_subset", k=None, alpha=None, set=[])
    if method.k is not None:
        raise InputError("The subset sets the size, so --k goes only with a --method that has one.")
    exact = replace(objective, loss="squared") if objective.loss == "sqrt" else objective
    options = method.build(data, exact).get_params(deep=False)
    if saved is not None:
        options |= {
            name: value
            for name, value in saved.get_params(deep=False).items()
            if name in INHERITED and value is not None and name != "loss"
        }
        if getattr(saved, "constraints", None) and not options["constraints"]:
            notice(
                "The model was fitted under constraints, which its file does not hold. Give them again to apply them."
            )
    names = match_all(features or [], data.names, "The subset")
    X = data.features(options["fit_intercept"], options["exclude"])
    proof = subsetopt.certify(X, data.y, names, sample_weight=data.weight, **options)
    rows = [("given", proof.objective, proof.features)] + [("better", proof.better_objective, proof.better)] * (
        proof.better is not None
    )
    frame = pd.DataFrame(rows, columns=["subset", "objective", "features"])
    summary = text.frame_table(
        f"{len(proof.features)} features against the best subset of that size", frame, [str(proof).splitlines()[0]]
    )
    record = {
        "selected": proof.features,
        **certificate_record(proof),
        "better": proof.better,
        "better_objective": proof.better_objective,
    }
    out.emit(data, summary, record, frame, [("plot_history", proof)])
