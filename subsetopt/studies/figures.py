"""A study's figures and its HTML report."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from subsetopt.report.page import write_figure, write_page
from subsetopt.report.plots import label
from subsetopt.studies.digest import summarise
from subsetopt.studies.metrics import FALSE_BUDGETS, METRICS
from subsetopt.studies.spec import SETTING_KEYS, Study

MARKERS = "os^vD<>ph*"


def _panels(count: int, title: str) -> tuple[Figure, list[Any]]:
    columns = min(count, 3 if count != 4 else 2)
    rows = -(-count // columns)
    figure = Figure(figsize=(max(3.9 * columns, 5) + 1.8, 3.0 * rows + 0.6), layout="constrained")
    figure.suptitle(label(title, 100), x=0.01, ha="left")
    axes = [figure.add_subplot(rows, columns, position + 1) for position in range(count)]
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _style(name: str, names: list[str]) -> dict[str, Any]:
    position = names.index(name)
    return {
        "color": f"C{position % 10}",
        "marker": MARKERS[position % 10],
        "markersize": 3.5,
        "linewidth": 1.2,
        "label": label(name),
    }


def _legend(figure: Figure) -> None:
    entries = {name: handle for ax in figure.axes for handle, name in zip(*ax.get_legend_handles_labels(), strict=True)}
    if entries:
        figure.legend(entries.values(), entries.keys(), loc="outside right center", frameon=False, fontsize=8)


def _draw_metric(ax: Any, rows: pd.DataFrame, metric: str, axis: str, methods: list[str]) -> None:
    for method, method_rows in rows.groupby("method", sort=False):
        if metric == "true_against_false":
            counts = method_rows[[f"true_at_{budget}_false" for budget in FALSE_BUDGETS]].astype(float)
            ax.errorbar(FALSE_BUDGETS, counts.mean(), counts.sem().fillna(0), capsize=2, **_style(method, methods))
        else:
            groups = method_rows[metric].astype(float).groupby(method_rows[axis])
            ax.errorbar(
                groups.mean().index, groups.mean(), groups.sem().fillna(0), capsize=2, **_style(method, methods)
            )
    ticks = list(FALSE_BUDGETS) if metric == "true_against_false" else sorted(rows[axis].unique())
    ax.set_xscale("symlog" if metric == "true_against_false" else "log" if min(ticks) > 0 else "linear")
    ticks = ticks[:: -(-len(ticks) // 7)] if len(ticks) != 10 else ticks[::3]
    ax.set_xticks(ticks, [f"{tick:.3g}" if tick < 100 else f"{tick:g}" for tick in ticks])
    ax.xaxis.set_minor_locator(NullLocator())
    ax.set_xlabel(
        "false positives allowed"
        if metric == "true_against_false"
        else {"snr": "signal-to-noise ratio"}.get(axis, axis)
    )
    ax.set_yscale("log" if metric in ("seconds", "relative_time") else "linear")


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
                _draw_metric(ax, part, metric, study.axis, list(task_rows["method"].unique()))
                ax.set_title(
                    ", ".join(
                        f"{key} {value}".removeprefix("design ") for key, value in zip(varying, values, strict=True)
                    ),
                    fontsize=8,
                )
            _legend(figure)
            yield metric + "_classification" * (task == "classification") + "_known" * (size == "known"), figure


def _profiles(study: Study, results: pd.DataFrame) -> Iterator[tuple[str, Figure]]:
    """Dolan and More's profiles: the share of problems on which a start is within a factor of the best one."""
    results = results[results["solver"].notna() & (results["status"] != "failed")]
    starts = list(results["start"].unique())
    solvers = list(results.groupby("solver", sort=False))
    for metric, text in (
        (("seconds_to_proof", "time to proof"), ("seconds_to_best", "time to the best solution")) if solvers else ()
    ):
        figure, axes = _panels(len(solvers), f"{study.name}: performance profiles of the {text}")
        for ax, (solver, rows) in zip(axes, solvers, strict=True):
            keys = [key for key in SETTING_KEYS if rows[key].notna().all()]
            times = rows.pivot(index=[*keys, "repetition"], columns="start", values=metric).astype(float)
            ratios = times.div(times.min(axis=1), axis=0)
            end = max(2.0, 1.2 * np.nan_to_num(ratios.max().max()))
            for start in ratios:
                steps = np.array([1.0, *np.sort(ratios[start].dropna()), end])
                ax.step(
                    steps,
                    [(ratios[start] <= step).mean() for step in steps],
                    where="post",
                    **_style(start, starts) | {"marker": None},
                )
            ax.set_xscale("log", base=2)
            ax.set(xlabel="factor of the quickest start", ylabel="share of problems", ylim=(0, 1.03))
            ax.set_title(label(solver), fontsize=9)
        _legend(figure)
        yield f"profile_{metric}", figure


def write_report(study: Study, results: pd.DataFrame, folder: Path) -> None:
    figures = dict((_profiles if "solver" in results else _metric_figures)(study, results))
    for name, figure in figures.items():
        write_figure(figure, folder / f"{name}.png")
    write_page(folder / "report.html", f"Study: {study.name}", [summarise(study, results)], list(figures.values()))
