"""What a command prints and writes."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from cyclopts import Parameter

from subsetopt.cli.data import Data
from subsetopt.cli.equation import fills_used, spelled_out, term_records
from subsetopt.core.certificate import Certificate
from subsetopt.data.files import check_writable
from subsetopt.data.terms import QuadraticTerms
from subsetopt.errors import InputError
from subsetopt.estimators.catalogue import method_name
from subsetopt.estimators.storage import plain, save
from subsetopt.report.page import check_image_name, write_figure, write_page
from subsetopt.report.sheets import check_sheet_name, write_sheet
from subsetopt.report.summaries import named_coefficients
from subsetopt.report.text import Summary, table

Drawing = tuple[str, Any]  # the name of a function in `report.plots`, and what it draws


def check_targets(sources: Sequence[str | Path | None], targets: Sequence[Path | None]) -> None:
    """Refuse, before any work, files that cannot be written or that would replace an input or each other."""
    taken = {Path(source).resolve() for source in sources if source not in (None, "-")}
    for target in filter(None, targets):
        if check_writable(target).resolve() in taken:
            raise InputError(f"{target} is named twice, so writing it would replace an input or another result.")
        taken.add(target.resolve())


def certificate_record(proof: Certificate | None) -> dict[str, Any]:
    names = ("objective", "lower_bound", "gap", "status", "seconds", "nodes", "solver", "covers")
    return {name: getattr(proof, name, "uncertified" if name == "status" else None) for name in names}


def model_record(model: Any, expansion: QuadraticTerms | None) -> dict[str, Any]:
    record = {"method": method_name(model), model._along: getattr(model, "alpha_", getattr(model, "k", None))}
    coefficients = named_coefficients(spelled_out(model, expansion))
    record |= {"selected": model.selected_, "coefficients": coefficients, "intercept": model.intercept_}
    record |= {"terms": term_records(model, expansion)} if expansion else {}
    record |= {"fills": fills_used(model, expansion)} if model.encoding_.fills else {}
    record |= {"rss": getattr(model, "rss_", None), "loss": model.loss_, "n": model.n_observations_}
    record |= {"classes": model.classes_} if hasattr(model, "classes_") else {}
    record |= certificate_record(getattr(model, "certificate_", None))
    others = [model_record(other, expansion) for other in getattr(model, "runners_up_", [])]
    return record | ({"runners_up": others} if others else {})


def coefficient_frame(model: Any) -> pd.DataFrame:
    rows = [("(intercept)", model.intercept_), *named_coefficients(model).items()]
    return pd.DataFrame(rows, columns=["term", "coefficient"])


def _figure(drawing: Drawing) -> Any:
    import matplotlib

    matplotlib.use("Agg")
    from subsetopt.report import plots

    return getattr(plots, drawing[0])(drawing[1]).figure


@Parameter(name="*", group="Output")
@dataclass(kw_only=True)
class OutputOptions:
    json: bool = False
    """Print one JSON object in place of the table."""
    output: Path | None = None
    """Write the table to a .csv or .xlsx file."""
    plot: Path | None = None
    """Write a picture: .png, .svg or .pdf."""
    report: Path | None = None
    """Write one self-contained HTML page."""

    def check(self, sources: Sequence[str | Path | None], *others: Path | None) -> None:
        check_targets(sources, [self.output, self.plot, self.report, *others])
        checks: list[tuple[Path | None, Callable[[Path], None]]] = [
            (self.output, check_sheet_name),
            (self.plot, check_image_name),
        ]
        for path, check in checks:
            if path:
                check(path)

    def emit(
        self,
        data: Data,
        summary: Summary,
        record: dict[str, Any],
        frame: pd.DataFrame,
        drawings: list[Drawing],
        save_model: Callable[[], None] | None = None,
    ) -> None:
        """Print the result, and then write the files. The first drawing is the one for --plot."""
        note, title = table(data.note, [""], []), f"subsetopt: {data.target}"
        rows = {"target": data.target, "rows_used": len(data.y), "rows_dropped": data.dropped}
        shown = json.dumps(plain(record | rows), indent=2) if self.json else f"{summary}\n{note}"
        steps: list[Callable[[], None]] = [partial(print, shown, flush=True)]
        if save_model:
            steps.append(save_model)
        if self.output:
            steps.append(partial(write_sheet, frame, self.output))
        if plot := self.plot:
            steps.append(lambda: write_figure(_figure(drawings[0]), plot))
        if report := self.report:
            steps.append(lambda: write_page(report, title, [note, summary], list(map(_figure, drawings))))
        _attempt_all(steps)


def _attempt_all(steps: list[Callable[[], None]]) -> None:
    """One destination that fails does not cost the others their result."""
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


def saving(model: Any, data: Data, path: Path | None) -> Callable[[], None] | None:
    return partial(save, model, path, data.expansion, data.na) if path else None
