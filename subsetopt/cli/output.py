"""What a command prints and writes."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from subsetopt.cli.call import CALL
from subsetopt.cli.data import Data
from subsetopt.cli.equation import fills_used, spelled_out, term_records
from subsetopt.cli.files import check_targets
from subsetopt.cli.options import OutputOptions
from subsetopt.cli.table_options import TableOptions
from subsetopt.core.certificate import Certificate
from subsetopt.data.terms import QuadraticTerms
from subsetopt.errors import InputError
from subsetopt.estimators.catalogue import method_name
from subsetopt.report.analysis import write_analysis
from subsetopt.report.drawings import Drawing, figure_of
from subsetopt.report.outcome import count_events, read_rows
from subsetopt.report.page import check_image_name, write_figure
from subsetopt.report.sheets import check_sheet_name, write_sheet
from subsetopt.report.summaries import coefficient_table, named_coefficients, reference_levels
from subsetopt.report.text import Summary, table
from subsetopt.saved import plain, save


@dataclass(frozen=True)
class Result:
    """What a command found, in each form that can be asked for."""

    summary: Summary
    record: dict[str, Any]  # for --json
    frame: pd.DataFrame  # for --output
    drawings: list[Drawing]  # the first is for --plot, and all are for --report
    facts: dict[str, str] = field(default_factory=dict)  # more lines for the head of the report
    model: Any = None  # the one that was chosen, if the command chose one


def certificate_record(proof: Certificate | None) -> dict[str, Any]:
    names = ("objective", "lower_bound", "gap", "status", "seconds", "nodes", "solver", "covers")
    record = {name: getattr(proof, name, "uncertified" if name == "status" else None) for name in names}
    if proof and proof.headway:
        record |= proof.headway._asdict()
    if proof and proof.sources:
        record |= {"sources": asdict(proof.sources), "start": proof.start and proof.start._asdict()}
    return record


def _cluster_record(model: Any) -> dict[str, Any]:
    record = {"cluster_variance": model.cluster_variance_, "residual_variance": model.residual_variance_}
    record["cluster_effects"] = model.cluster_effects_.to_dict()
    if len(model.slope_variances_):
        record |= {"slope_variances": model.slope_variances_.to_dict(), "slope_effects": model.slope_effects_.to_dict()}
    return record


def model_record(model: Any, expansion: QuadraticTerms | None) -> dict[str, Any]:
    record = {"method": method_name(model), model.along: getattr(model, "alpha_", getattr(model, "k", None))}
    coefficients = named_coefficients(spelled_out(model, expansion))
    record |= {"selected": model.selected_, "coefficients": coefficients, "intercept": model.intercept_}
    record |= {"reference_levels": levels} if (levels := reference_levels(model)) else {}
    record |= {"terms": term_records(model, expansion)} if expansion else {}
    record |= {"fills": fills_used(model.predictor(), expansion)} if model.encoding_.fills else {}
    record |= {"rss": getattr(model, "rss_", None), "loss": model.loss_, "n": model.n_observations_}
    record |= {"classes": model.predictor().classes} if hasattr(model, "classes_") else {}
    record |= {"targets": model.predictor().outputs} if model.coef_.ndim > 1 and "classes" not in record else {}
    for name in ("thresholds", "log_likelihood", "dispersion", "overdispersion", "separation", "converged"):
        if hasattr(model, f"{name}_"):
            record[name] = getattr(model, f"{name}_")
    record |= _cluster_record(model) if hasattr(model, "cluster_effects_") else {}
    record |= certificate_record(getattr(model, "certificate_", None))
    record["objective"] = getattr(model, "objective_", record["objective"])
    if hasattr(model, "rivals_certificate_"):
        record["rivals_certificate"] = asdict(model.rivals_certificate_)
    others = [model_record(other, expansion) for other in getattr(model, "runners_up_", [])]
    return record | ({"runners_up": others} if others else {})


def coefficient_frame(model: Any) -> pd.DataFrame:
    header, rows = coefficient_table(model)
    return pd.DataFrame(rows, columns=header)


def _draw_off_screen() -> None:
    import matplotlib

    matplotlib.use("Agg")


def _write_plot(path: Path, drawing: Drawing) -> None:
    _draw_off_screen()
    write_figure(figure_of(drawing), path)


def check_outputs(out: OutputOptions, sources: Sequence[str | Path | None], *others: Path | None) -> None:
    check_targets(sources, [out.output, out.plot, out.report, *others])
    if out.output:
        check_sheet_name(out.output)
    if out.plot:
        check_image_name(out.plot)


def _events(model: Any, data: Data) -> str:
    """Describe the events among all rows used, or return "" if there is no one model or its outcome has none."""
    if model is None or data.y is None:
        return ""
    events = count_events(model, read_rows(model.predictor(), *data.arguments(model), data.per_row.get("offset")))
    return events.text if events else ""


def _write_report(path: Path, data: Data, options: TableOptions, result: Result) -> None:
    left_out = f", after {data.dropped:,} were left out for missing values" if data.dropped else ""
    roles = {"weights": options.weights, "offset": options.offset, "strata": options.strata}
    roles |= {"clusters": options.clusters, "row groups": options.row_groups}
    _draw_off_screen()
    write_analysis(
        path,
        call=CALL.get(),
        target=data.target,
        rows_used=f"{data.used:,}{left_out}",
        events=_events(result.model, data),
        features=len(data.names),
        included=data.options.get("include"),
        excluded=options.exclude,
        facts={role: column for role, column in roles.items() if column} | result.facts,
        summary=result.summary,
        drawings=result.drawings,
    )


def emit(
    out: OutputOptions, data: Data, options: TableOptions, result: Result, saves: Sequence[Callable[[], None]] = ()
) -> None:
    """Print the result, and then write the files."""
    note = table(data.note, [""], [])
    rows = {"target": data.target, "rows_used": data.used, "rows_dropped": data.dropped}
    shown = json.dumps(plain(result.record | rows), indent=2) if out.json else f"{result.summary}\n{note}"
    steps: list[Callable[[], None]] = [partial(print, shown, flush=True), *saves]
    if out.output:
        steps.append(partial(write_sheet, result.frame, out.output))
    if out.plot:
        steps.append(partial(_write_plot, out.plot, result.drawings[0]))
    if out.report:
        steps.append(partial(_write_report, out.report, data, options, result))
    _attempt_all(steps)


def _attempt_all(steps: list[Callable[[], None]]) -> None:
    """Run every output step even if one fails, and then report the failures together."""
    failures = []
    for step in steps:
        try:
            step()
        except BrokenPipeError:
            continue  # its reader has seen enough
        except OSError as error:
            failures.append(f"Cannot write {error.filename or 'standard output'}: {error.strerror}.")
        except InputError as error:
            failures.append(str(error))
    if failures:
        raise InputError(" ".join(failures))


def saving(model: Any, data: Data, path: Path | None, for_the_average: Path | None) -> list[Callable[[], None]]:
    steps: list[Callable[[], None]] = [partial(save, model, path, data.expansion, data.origin)] if path else []
    if for_the_average:
        steps.append(partial(save, model.averaged_, for_the_average, data.expansion, data.origin))
    return steps
