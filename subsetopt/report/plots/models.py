"""Pictures of one model: what each feature adds, how sure its coefficients are, and how often it is chosen."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from subsetopt.numerics.arrays import Table
from subsetopt.report.contributions import contribution, mean_squares
from subsetopt.report.plots.canvas import (
    BLUE,
    GREY,
    MOST_ROWS,
    ORANGE,
    PALE,
    axes,
    label,
    legend,
    name_rows,
    number_axis,
    ratio_axis,
)
from subsetopt.report.summaries import basis_columns

MOST_FEATURES = 40  # in the picture of stability
ROW_INCHES = 0.24


def _beside(ax: Any, texts: list[str]) -> None:
    """Draw a column of text to the right of the rows."""
    size = ax.get_yticklabels()[0].get_fontsize() if texts else 0
    for row, text in enumerate(texts):
        ax.annotate(text, (1.02, row), xycoords=("axes fraction", "data"), va="center", fontsize=min(size, 8))


def _say_empty(ax: Any, text: str) -> None:
    ax.text(0.5, 0.5, text, transform=ax.transAxes, ha="center", va="center")
    ax.set_xticks([])


def _digits(value: float, sign: str = "") -> str:
    return f"{value:{sign},.0f}" if 1000 <= abs(value) < 1e9 else f"{value:{sign}.3g}"


def _contribution(model: Any, feature: int, matrix: Any) -> float:
    """The standard deviation of a feature's part of the linear predictor, or its norm over several outputs."""
    columns = np.flatnonzero(model.encoding_.feature_of == feature)
    coefficients = np.atleast_2d(model.coef_)[:, columns]
    if matrix is not None:
        return float(np.sqrt((matrix[:, columns] @ coefficients.T).var(axis=0).sum()))
    if not hasattr(model, "scaling_"):
        return float(np.abs(coefficients).max(initial=0.0))
    return contribution(coefficients, model.scaling_, columns, feature in model.encoding_.levels)


def _effect(model: Any, feature: int) -> tuple[str, str]:
    """A feature's colour, and its coefficient in words if it has just one."""
    encoding = model.encoding_
    coefficients = np.atleast_2d(model.coef_)[:, encoding.feature_of == feature]
    if encoding.formula and encoding.has_basis(feature):
        return BLUE if len(coefficients) > 1 else GREY, "a curve"
    if coefficients.size == 1:
        value = coefficients.item()
        per = f"for {encoding.indicators(feature)[0]}" if feature in encoding.levels else "per unit"
        return BLUE if value >= 0 else ORANGE, f"{_digits(value, '+')} {per}"
    colour = BLUE if len(coefficients) > 1 else GREY  # with several outputs, no feature has a sign
    return colour, f"{len(encoding.levels[feature])} levels" if feature in encoding.levels else ""


def plot_model(model: Any, ax: Any = None, *, X: Table | None = None) -> Any:
    """A model's features, ranked by their contribution: the standard deviation of their part of the linear predictor.

    A factor is one bar. A feature with one coefficient is blue if that is positive, and orange if it is negative.

    Parameters
    ----------
    model : a fitted estimator
    ax : matplotlib Axes or None
        The axes to draw on. With None, a new figure is made.
    X : table or None
        The rows to take the deviations over, by default those of the fit. A model that was loaded from a file does not
        know these, so without X it is ranked by its coefficients.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from subsetopt import BestSubset
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> ax = plot_model(BestSubset(k=4).fit(X, y))
    """
    model = getattr(model, "best_", model)
    features = np.flatnonzero(model.support_)
    matrix = None if X is None else model.encoding_.matrix(X)
    sizes = np.array([_contribution(model, feature, matrix) for feature in features.tolist()])
    order = np.argsort(-sizes, kind="stable")[:MOST_ROWS]
    shown = features[order].tolist()
    ax = axes(ax, 1.6 + ROW_INCHES * len(order))
    effects = [_effect(model, feature) for feature in shown]
    ax.barh(range(len(shown)), sizes[order], 0.7, color=[colour for colour, _ in effects])
    name_rows(ax, [model.encoding_.name(feature) for feature in shown])
    number_axis(ax.xaxis)
    _beside(ax, [label(text) for _, text in effects])
    if matrix is None and not hasattr(model, "scaling_"):
        ax.set_xlabel("size of the largest coefficient")
    else:
        scale = "prediction" if model.predictor().loss.in_units_of_y else "linear predictor"
        ax.set_xlabel(f"standard deviation of its part of the {scale}")
    if not shown:
        _say_empty(ax, "The model has no feature.")
    cut = f" (the first {MOST_ROWS} of {len(features)})" if len(features) > MOST_ROWS else ""
    ax.set_title(f"Contribution of each feature{cut}", loc="left")
    return ax


def _interval_text(estimate: float, lower: float, upper: float) -> str:
    if np.isnan(estimate):
        return "no estimate"
    if np.isnan(lower):
        return f"{_digits(estimate)} (no interval)"
    return f"{_digits(estimate)} ({_digits(lower)} to {_digits(upper)})"


def _steps(model: Any) -> dict[str, float]:
    """The change in each term that is drawn: 1 for an indicator, and else a round number near its deviation."""
    encoding = model.encoding_
    scaling = model.scaling_
    steps = {}
    for column in np.flatnonzero(model.support_[encoding.feature_of]).tolist():
        square = mean_squares(scaling, column)
        deviation = scaling.deviation[column]
        if deviation == 0 or np.isclose(deviation**2, square * (1 - square), rtol=1e-9, atol=0):
            steps[encoding.column_name(column)] = 1.0
        else:
            rounds = 10 ** np.floor(np.log10(deviation)) * np.array([1, 2, 5, 10])
            steps[encoding.column_name(column)] = rounds[np.abs(np.log(rounds / deviation)).argmin()]
    return steps


def plot_intervals(intervals: Any, ax: Any = None) -> Any:
    """Each held-out estimate with its interval, as a ratio if the loss has one.

    So that all can share an axis, a number is drawn for a round step near its standard deviation, which is named.

    Parameters
    ----------
    intervals : Intervals
        The result of `intervals`.
    ax : matplotlib Axes or None
        The axes to draw on. With None, a new figure is made.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from subsetopt import BestSubset, intervals
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> ax = plot_intervals(intervals(BestSubset(k=4), X, y))
    """
    bases = basis_columns(intervals.model) if intervals.ratio else set()
    terms = intervals.table[~intervals.table["term"].isin({"(intercept)", *bases})]
    shown = terms[:MOST_ROWS]
    steps = _steps(intervals.model)
    names = [term if steps[term] == 1 else f"{term}, per {steps[term]:g}" for term in shown["term"]]
    if "output" in shown:
        names = [f"{output}: {name}" for output, name in zip(shown["output"], names, strict=True)]
    ax = axes(ax, 1.6 + ROW_INCHES * len(shown), 7.5 if max(map(len, names), default=0) < 25 else 10.0)
    drawn = shown[["estimate", "lower", "upper"]].to_numpy(float) * shown["term"].map(steps).to_numpy(float)[:, None]
    if intervals.ratio:
        drawn = np.exp(np.clip(drawn, -100, 100))
    ax.axvline(1.0 if intervals.ratio else 0.0, color=GREY, linewidth=1)
    ax.hlines(range(len(shown)), drawn[:, 1], drawn[:, 2], color=BLUE)
    ax.plot(drawn[:, 0], range(len(shown)), "o", color=BLUE, markersize=4)
    if intervals.ratio and np.isfinite(drawn).any():
        ratio_axis(ax, "x")
    else:
        number_axis(ax.xaxis)
    name_rows(ax, names)
    _beside(ax, [_interval_text(*row) for row in drawn])
    if not len(shown):
        _say_empty(ax, "No term has a ratio." if bases else "The model has no feature.")
    ax.set_xlabel((intervals.ratio or "effect") + (" (splines and polynomials have none)" if bases else ""))
    cut = f" (the first {MOST_ROWS} of {len(terms)})" if len(terms) > MOST_ROWS else ""
    ax.set_title(f"{100 * intervals.level:.6g}% intervals from the held-out rows{cut}", loc="left")
    return ax


def plot_stability(stability: Any, ax: Any = None) -> Any:
    """The share of the resamples that chose each feature. Those of the model itself are blue.

    Parameters
    ----------
    stability : Stability
        The result of `stability`.
    ax : matplotlib Axes or None
        The axes to draw on. With None, a new figure is made.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from subsetopt import BestSubset, stability
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> ax = plot_stability(stability(BestSubset(k=4), X, y, resamples=10))
    """
    features = stability.features[(stability.features["count"] > 0) | stability.features["chosen"]]
    shown = features[features["chosen"] | (np.arange(len(features)) < MOST_FEATURES)][:MOST_ROWS]
    ax = axes(ax, 1.6 + ROW_INCHES * len(shown))
    ax.barh(range(len(shown)), shown["share"], 0.7, color=np.where(shown["chosen"], BLUE, GREY))
    name_rows(ax, list(shown["feature"]))
    legend(ax, [Patch(color=BLUE), Patch(color=GREY)], ["in the model", "not in the model"])
    ax.set(xlim=(0, 1), xlabel=f"share of {stability.fitted} resamples", axisbelow=True)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(axis="x", color=PALE)
    if not len(shown):
        _say_empty(ax, "No resample chose a feature.")
    cut = f" ({len(shown)} of {len(features)})" if len(shown) < len(features) else ""
    ax.set_title(f"How often each feature is chosen{cut}", loc="left")
    return ax
