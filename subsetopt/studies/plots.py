"""Pictures of a study's results. Each function draws on `ax`, or on a new figure, and returns it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from subsetopt.errors import InputError, check_choice, suggestion
from subsetopt.studies.metrics import EFFORTS, FALSE_BUDGETS, METRICS
from subsetopt.studies.spec import AXES, SETTING_KEYS

MARKERS = "os^vD<>ph*"
DASHES = ("-", "--", "-.", ":", (0, (6, 1, 1, 1, 1, 1)), (0, (1, 3)), (0, (8, 3)))
AXIS_NAMES = {"snr": "signal-to-noise ratio", "rho": "correlation"}
LABELS = ("solver", "start")


def _style(name: str, names: Sequence[str]) -> dict[str, Any]:
    """Return a line's colour, marker and dashes, so that it can be told from the others in black and white too."""
    from subsetopt.report.plots import label

    position = list(names).index(name)
    return {
        "color": f"C{position % 10}",
        "marker": MARKERS[position % len(MARKERS)],
        "linestyle": DASHES[position % len(DASHES)],
        "markersize": 3.5,
        "linewidth": 1.2,
        "label": label(name),
    }


def _rows_with(results: pd.DataFrame, column: str) -> pd.DataFrame:
    if column not in results or results[column].isna().all():
        raise InputError(f"The results have no {column!r}. {suggestion(column, list(results))}")
    return results[results[column].notna()]


def plot_metric(
    results: pd.DataFrame, metric: str, axis: str = "snr", ax: Any = None, methods: Sequence[str] | None = None
) -> Any:
    """Draw each method's mean of a metric, with its standard error, along one axis of the settings.

    Parameters
    ----------
    results : the rows of `run_study`
        Settings that differ off the axis are pooled, so select the rows first.
    metric : a name of docs/studies.md, such as "relative_test_error"
    axis : {"n", "p", "s", "snr", "rho"}
    ax : Matplotlib axes, or None
    methods : all names, in the order that gives them their styles; for several panels

    Examples
    --------
    >>> rows = pd.DataFrame({"method": "lasso", "snr": [1, 1, 2, 2], "nonzeros": [7, 9, 5, 7]})
    >>> plot_metric(rows, "nonzeros").lines[0].get_ydata().tolist()
    [8.0, 6.0]
    """
    from matplotlib.ticker import NullLocator

    from subsetopt.report.plots.canvas import axes

    is_curve = check_choice("metric", metric, METRICS) == "true_against_false"
    columns = [f"true_at_{budget}_false" for budget in FALSE_BUDGETS] if is_curve else [metric]
    rows = _rows_with(results, columns[0])
    ticks = list(FALSE_BUDGETS) if is_curve else sorted(rows[check_choice("axis", axis, AXES)].unique())
    ax = axes(ax)
    for method, own in rows.groupby("method", sort=False):
        values = own[columns].astype(float) if is_curve else own[metric].astype(float).groupby(own[axis])
        means = values.mean()
        style = _style(method, methods or rows["method"].unique())
        ax.errorbar(FALSE_BUDGETS if is_curve else means.index, means, values.sem().fillna(0), capsize=2, **style)
    ax.set_xscale("symlog" if is_curve else "log" if min(ticks) > 0 and axis != "rho" else "linear")
    ax.set_yscale("log" if metric in ("seconds", "relative_time") else "linear")
    ticks = ticks[:: -(-len(ticks) // 7)] if len(ticks) != 10 else ticks[::3]
    ax.set_xticks(ticks, [f"{tick:.3g}" if tick < 100 else f"{tick:g}" for tick in ticks])
    ax.xaxis.set_minor_locator(NullLocator())
    ax.set(xlabel="false positives allowed" if is_curve else AXIS_NAMES.get(axis, axis), ylabel=METRICS[metric])
    ax.legend(frameon=False, fontsize=8)
    return ax


def plot_profile(results: pd.DataFrame, metric: str = "seconds_to_proof", by: str = "solver", ax: Any = None) -> Any:
    """Draw Dolan and More's performance profile: the share of problems that each is within a factor of the best on.

    The best is that of all the lines, so one that is 40 times slower rises at 40. A problem that was not solved never
    counts.

    Parameters
    ----------
    results : the rows of `run_study`
    metric : {"seconds_to_proof", "seconds_to_best", "primal_integral", "primal_dual_integral", "nodes"}
    by : {"solver", "start", "method"}
        What is compared. Solvers are compared from the same start, and starts on the same solver.
    ax : Matplotlib axes, or None

    Examples
    --------
    >>> rows = pd.DataFrame({"solver": ["quick", "slow"], "repetition": 0, "seconds_to_proof": [0.5, 20.0]})
    >>> [float(line.get_xdata()[1]) for line in plot_profile(rows).lines]
    [1.0, 40.0]
    """
    from subsetopt.report.plots.canvas import axes

    check_choice("metric", metric, EFFORTS)
    rows = _rows_with(results, check_choice("by", by, (*LABELS, "method")))
    others = [] if by == "method" else [name for name in LABELS if name != by]
    keys = [key for key in (*SETTING_KEYS, "repetition", *others) if key in rows]
    problems = rows.groupby(keys, dropna=False).ngroup()
    efforts = (
        rows.get(metric, pd.Series(np.nan, rows.index)).astype(float).clip(lower=1.0 if metric == "nodes" else 1e-6)
    )
    if metric == "nodes":
        efforts = efforts.where(rows["status"] == "optimal")
    table = efforts.groupby([problems, rows[by]], sort=False).mean().unstack()
    ratios = table.div(table.min(axis=1), axis=0)
    end = max(2.0, 1.5 * np.nan_to_num(ratios.max().max()))
    ax = axes(ax)
    names = list(rows[by].unique())
    for name in names:
        steps = np.array([1.0, *np.sort(ratios[name].dropna()), end])
        shares = [(ratios[name] <= step).mean() for step in steps]
        ax.step(steps, shares, where="post", markevery=0.15, **_style(name, names))
    ax.set_xscale("log")
    ax.set(xlabel=f"{EFFORTS[metric]}, over that of the best {by}", ylabel="share of problems", ylim=(0, 1.03))
    ax.legend(frameon=False, fontsize=8)
    return ax
