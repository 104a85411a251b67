"""A study's figures and its HTML report."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from subsetopt.report.page import write_figure, write_page
from subsetopt.report.plots import label
from subsetopt.studies.digest import summarise
from subsetopt.studies.metrics import FALSE_BUDGETS, METRICS
from subsetopt.studies.plots import plot_metric, plot_profile
from subsetopt.studies.spec import SETTING_KEYS, Study

KINDS = ("png", "svg", "pdf")
PROFILED = ("seconds_to_proof", "seconds_to_best", "primal_dual_integral")


def _panels(count: int, title: str) -> tuple[Figure, list[Any]]:
    columns = min(count, 3 if count != 4 else 2)
    rows = -(-count // columns)
    figure = Figure(figsize=(max(3.9 * columns, 5) + 1.8, 3.0 * rows + 0.6), layout="constrained")
    figure.suptitle(label(title, 100), x=0.01, ha="left")
    axes = [figure.add_subplot(rows, columns, position + 1) for position in range(count)]
    return figure, axes


def _legend(figure: Figure) -> None:
    entries = {name: handle for ax in figure.axes for handle, name in zip(*ax.get_legend_handles_labels(), strict=True)}
    for ax in figure.axes:
        ax.legend_.remove()  # type: ignore[union-attr]
    if entries:
        figure.legend(entries.values(), entries.keys(), loc="outside right center", frameon=False, fontsize=8)


def _metric_figures(study: Study, results: pd.DataFrame) -> Iterator[tuple[str, Figure]]:
    """Yield a figure per metric, task and kind of size (known or tuned), with a panel per setting off the axis."""
    sizes = results["method"].map({name: method.size for name, method in study.methods.items()})
    for (task, size), task_rows in results.groupby([results["task"], sizes]):
        varying = [key for key in SETTING_KEYS if key != study.axis and task_rows[key].nunique() > 1]
        for metric in study.metrics:
            column = f"true_at_{FALSE_BUDGETS[0]}_false" if metric == "true_against_false" else metric
            if column not in task_rows or (rows := task_rows[task_rows[column].notna()]).empty:
                continue
            panels = (
                list(rows.groupby([rows[key].astype(str) for key in varying], sort=False)) if varying else [((), rows)]
            )
            pooled = f", over all {study.axis}" * (metric == "true_against_false") + ", k known" * (size == "known")
            figure, axes = _panels(len(panels), f"{study.name}: {METRICS[metric]}{pooled} (mean and standard error)")
            for ax, (values, part) in zip(axes, panels, strict=True):
                plot_metric(part, metric, study.axis, ax, list(task_rows["method"].unique())).set_ylabel("")
                ax.set_title(
                    ", ".join(
                        f"{key} {value}".removeprefix("design ") for key, value in zip(varying, values, strict=True)
                    ),
                    fontsize=8,
                )
            _legend(figure)
            yield metric + "_classification" * (task == "classification") + "_known" * (size == "known"), figure


def _profiles(study: Study, results: pd.DataFrame) -> Iterator[tuple[str, Figure]]:
    """Yield for each measure of effort a profile of the solvers, and one of the starts with a panel for each solver."""
    results = results[results["solver"].notna()]
    solvers = list(results.groupby("solver", sort=False))
    for metric in (metric for metric in PROFILED if metric in results):
        figure, (ax,) = _panels(1, f"{study.name}: performance profile of the solvers")
        plot_profile(results, metric, "solver", ax)
        _legend(figure)
        yield f"profile_solvers_{metric}", figure
        if "start" in results:
            figure, axes = _panels(len(solvers), f"{study.name}: performance profiles of the starts")
            for ax, (solver, rows) in zip(axes, solvers, strict=True):
                plot_profile(rows, metric, "start", ax).set_title(label(solver), fontsize=9)
                ax.xaxis.label.set_fontsize(8)
            _legend(figure)
            yield f"profile_{metric}", figure


def write_report(study: Study, results: pd.DataFrame, folder: Path) -> None:
    figures = dict((_profiles if "solver" in results else _metric_figures)(study, results))
    for (name, figure), kind in product(figures.items(), KINDS):
        write_figure(figure, folder / f"{name}.{kind}")
    write_page(folder / "report.html", f"Study: {study.name}", [summarise(study, results)], list(figures.values()))
