"""Pictures of how well a model fits some rows: residuals, calibration and survival curves."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.lines import Line2D

from subsetopt.core.newton.losses import Evaluation
from subsetopt.data.predictor import Predictor
from subsetopt.data.rows import Rows
from subsetopt.errors import InputError
from subsetopt.losses.registry import make_loss
from subsetopt.numerics.arrays import Floats, Ints, Table
from subsetopt.report.outcome import has_trials, read_rows
from subsetopt.report.plots.canvas import BLUE, GREY, ORANGE, axes, label, legend, number_axis

MOST_POINTS = 5000  # in a scatter; of more rows, a sample is drawn
MOST_BINS, BIN_ROWS = 10, 20  # the most bins, and the fewest rows that one should have
CURVE_POINTS = 100
Z = 1.96  # for bars of 95%
RISKS = {1: ["all rows"], 2: ["lower risk", "higher risk"], 3: ["lowest risk", "middle risk", "highest risk"]}


def _rows(model: Any, X: Table, y: Any, *per_row: Any) -> tuple[Predictor, Rows, Floats]:
    """The model, the rows that have weight, and their linear predictors."""
    predictor = getattr(model, "best_", model).predictor()
    rows = read_rows(predictor, X, y, *per_row)
    return predictor, rows, predictor.linear(rows.table, rows.offset, rows.clusters)


def _set_title(ax: Any, title: str, *notes: str) -> None:
    shown = "; ".join(label(note, 70) for note in notes if note)
    ax.set_title(f"{title} ({shown})" if shown else title, loc="left")


def _bins(values: Floats, weights: Floats, most: int) -> list[Ints]:
    """Split the rows into bins of about equal weight, by rising value. Equal values share a bin."""
    _, place = np.unique(values, return_inverse=True)
    mass = np.bincount(place, weights)
    middles = (np.cumsum(mass) - mass / 2) / mass.sum()
    bin_of = np.minimum(middles * most, most - 1).astype(int)[place]
    return [np.flatnonzero(bin_of == number) for number in np.unique(bin_of)]


def _bin_count(rows: Rows) -> int:
    return int(np.clip(len(rows) // BIN_ROWS, 3, MOST_BINS))


def _pearson(model: Any, predictor: Predictor, y: Floats, linear: Floats) -> Floats:
    """Return Pearson residuals: each residual over the standard deviation that the loss expects at that mean."""
    loss = predictor.loss
    ones = np.ones(len(y))
    if loss.needs_estimates:  # as in a model from a file
        loss = make_loss(loss.name, {"dispersion": model.dispersion_})
    observed, expected = (Evaluation(loss, loss.response(outcome, ones), linear) for outcome in (y, loss.mean(linear)))
    return observed.dual / np.sqrt(np.maximum(expected.mass, 1e-300))


def _trend(ax: Any, fitted: Floats, residuals: Floats, rows: Rows, quantile: float | None, colour: str) -> Any:
    """Draw the mean or quantile of the residuals in each bin, which is 0 where the model is right."""
    points = []
    for in_bin in _bins(fitted, rows.weights, _bin_count(rows)):
        weights = rows.weights[in_bin]
        if quantile is None:
            centre = np.average(residuals[in_bin], weights=weights)
        else:
            centre = np.quantile(residuals[in_bin], quantile, weights=weights, method="inverted_cdf")
        points.append((np.average(fitted[in_bin], weights=weights), centre))
    return ax.plot(*np.transpose(points), color=colour, marker="o", markersize=3)[0]


def plot_residuals(
    model: Any,
    X: Table,
    y: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    ax: Any = None,
    clusters: Any = None,
    *,
    note: str = "",
) -> Any:
    """Residuals against predictions, with their trend. For counts and amounts they are Pearson's.

    Parameters
    ----------
    model : a fitted regressor
    X, y, sample_weight, offset : as for `fit`
    ax : matplotlib Axes or None
        The axes to draw on. With None, a new figure is made.
    clusters : as for `predict`
    note : str
        Words for the title on which rows these are, such as "apparent".

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from subsetopt import BestSubset
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> ax = plot_residuals(BestSubset(k=4).fit(X, y), X, y)
    """
    predictor, rows, linear = _rows(model, X, y, sample_weight, offset, None, clusters)
    loss, outputs = predictor.loss, predictor.outputs
    if loss.classifies or loss.survival or has_trials(predictor):
        other = "plot_survival" if loss.survival else "plot_calibration"
        raise InputError(f"The {loss.name} loss has no plot of residuals. Use {other}.")
    residuals = _pearson(model, predictor, rows.y, linear) if loss.smooth else rows.y - linear
    fitted = loss.mean(linear)
    ax = axes(ax)
    if outputs:  # each in its own deviations, so that they can share axes
        deviations = np.where(rows.y.std(axis=0) > 0, rows.y.std(axis=0), 1.0)
        fitted = (fitted - rows.y.mean(axis=0)) / deviations
        residuals = residuals / deviations
    quantile = getattr(loss, "quantile", 0.5) if loss.piecewise_linear else None
    shown = np.sort(np.random.default_rng(0).permutation(len(rows))[:MOST_POINTS])
    style = {"s": 14 if len(shown) < 500 else 6, "alpha": 0.5 if len(shown) < 500 else 0.3, "linewidths": 0}
    trends = []
    for place, (predictions, errors) in enumerate(
        zip(np.atleast_2d(fitted.T), np.atleast_2d(residuals.T), strict=True)
    ):
        ax.scatter(predictions[shown], errors[shown], color=f"C{place}" if outputs else BLUE, **style)
        trends.append(_trend(ax, predictions, errors, rows, quantile, f"C{place}" if outputs else ORANGE))
    number_axis(ax.xaxis)
    ax.axhline(0.0, color=GREY, linewidth=1, zorder=0)
    legend(ax, trends, outputs or ["binned mean" if quantile is None else f"binned {quantile:g} quantile"])
    unit = ", in deviations of its target" if outputs else ""
    ax.set(xlabel=f"prediction{unit}", ylabel="Pearson residual" if loss.smooth else f"residual{unit}")
    title = "Residuals"
    if predictor.effects:
        has_effects = rows.clusters is not None and np.isin(rows.clusters, predictor.effects.labels).any()
        title += ", after the clusters' effects" if has_effects else " of the fixed effects"
    _set_title(ax, title, note, f"{len(shown):,} of {len(rows):,} rows" if len(shown) < len(rows) else "")
    return ax


def _observed_shares(scores: Floats, hits: Any, rows: Rows, counted: bool) -> Floats:
    """For each bin: the mean score, the share of hits, and the ends of Wilson's interval for it."""
    points = []
    for in_bin in _bins(scores, rows.weights, _bin_count(rows)):
        weights = rows.weights[in_bin]
        share = np.average(hits[in_bin], weights=weights)
        size = weights.sum() if counted else weights.sum() ** 2 / (weights**2).sum()
        middle = (size * share + Z**2 / 2) / (size + Z**2)
        reach = Z * np.sqrt(size * share * (1 - share) + Z**2 / 4) / (size + Z**2)
        points.append((np.average(scores[in_bin], weights=weights), share, middle - reach, middle + reach))
    return np.transpose(points)


def plot_calibration(
    model: Any,
    X: Table,
    y: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    ax: Any = None,
    *,
    note: str = "",
) -> Any:
    """The observed share of a class against its predicted probability, or the hinge loss's score, in bins of rows.

    Parameters
    ----------
    model : a fitted classifier
    X, y, sample_weight, offset : as for `fit`
    ax : matplotlib Axes or None
        The axes to draw on. With None, a new figure is made.
    note : str
        Words for the title on which rows these are, such as "apparent".

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from subsetopt import BestSubsetClassifier
    >>> X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    >>> ax = plot_calibration(BestSubsetClassifier(k=1).fit(X, y), X, y)
    """
    predictor, rows, linear = _rows(model, X, y, sample_weight, offset)
    counted = getattr(model, "weighting_", "none") in ("none", "counts")
    if has_trials(predictor):
        shares, trials = predictor.loss.observed(rows.y)
        series = {"successes": (predictor.loss.mean(linear), shares)}
        rows = replace(rows, weight=rows.weights * trials)
    elif predictor.classes is None:
        raise InputError(f"Calibration is for classifiers, not for the {predictor.loss.name} loss.")
    elif len(predictor.classes) == 2:
        series = {f"class {predictor.classes[1]}": (predictor.loss.mean(linear), rows.y == predictor.classes[1])}
    else:
        by_class = predictor.probabilities(rows.table, rows.offset) if predictor.loss.gives_probabilities else linear
        pairs = zip(predictor.classes.tolist(), by_class.T, strict=True)
        series = {f"class {name}": (scores, rows.y == name) for name, scores in pairs}
    probabilities = predictor.loss.smooth
    ax = axes(ax)
    lines = []
    for place, (scores, hits) in enumerate(series.values()):
        score, share, low, high = _observed_shares(scores, hits, rows, counted)
        colour = f"C{place}" if len(series) > 1 else BLUE
        lines += ax.plot(score, share, marker="o", markersize=4, color=colour)
        ax.vlines(score, low, high, color=colour, alpha=0.4)
    names = list(series)
    if probabilities:
        top = min(max(ax.get_xlim()[1], ax.get_ylim()[1]), 1.0)
        lines += ax.plot([0, top], [0, top], color=GREY, linestyle="--", linewidth=1, zorder=0)
        names.append("perfect")
    legend(ax, lines, names)
    ax.set_xlabel("predicted probability" if probabilities else "score")
    ax.set_ylabel("observed share, with a 95% interval")
    _set_title(ax, "Calibration", note)
    return ax


def _kaplan_meier(y: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return the times and the survival curve. A row with a start time is at risk only after it."""
    times, place = np.unique(y[:, -2], return_inverse=True)
    at_risk = np.cumsum(np.bincount(place, weights)[::-1])[::-1]
    if y.shape[1] == 3:
        entering = np.bincount(np.searchsorted(times, y[:, 0], side="right"), weights, len(times) + 1)
        at_risk = at_risk - np.cumsum(entering[::-1])[::-1][1:]
    return np.append(0.0, times), np.append(1.0, np.cumprod(1 - np.bincount(place, weights * y[:, -1]) / at_risk))


def plot_survival(
    model: Any,
    X: Table,
    y: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    strata: Any = None,
    ax: Any = None,
    *,
    note: str = "",
) -> Any:
    """Kaplan-Meier curves for the thirds of the rows by predicted risk, and the model's mean curve for each.

    Parameters
    ----------
    model : a fitted Cox model
    X, y, sample_weight, offset, strata : as for `fit`
        Rows of a stratum that the model has not seen are left out of its curves.
    ax : matplotlib Axes or None
        The axes to draw on. With None, a new figure is made.
    note : str
        Words for the title on which rows these are, such as "apparent".

    Examples
    --------
    >>> from subsetopt import BestSubset
    >>> X, y = [[3], [1], [2], [0], [1], [0]], [[1, 1], [2, 1], [3, 1], [4, 0], [5, 1], [6, 1]]
    >>> ax = plot_survival(BestSubset(k=1, loss="cox").fit(X, y), X, y)
    """
    predictor, rows, linear = _rows(model, X, y, sample_weight, offset, strata)
    if (baseline := predictor.baseline) is None:
        raise InputError(f"Survival curves are for the cox loss, not for the {predictor.loss.name} loss.")
    thirds = _bins(linear, rows.weights, 3)
    ax = axes(ax)
    lines = []
    for members, colour in zip(thirds, [BLUE, "#6b7480", ORANGE] if len(thirds) == 3 else [BLUE, ORANGE], strict=False):
        lines += ax.step(*_kaplan_meier(rows.y[members], rows.weights[members]), where="post", color=colour)
        times = np.linspace(0.0, rows.y[members, -2].max(), CURVE_POINTS)
        if rows.strata is not None and baseline.strata:
            members = members[baseline.places(rows.strata[members]) >= 0]
        if len(members):
            labels = None if rows.strata is None else rows.strata[members]
            curves = baseline.survival(predictor.loss.mean(linear[members]), times, labels)
            ax.plot(times, np.average(curves, 0, rows.weights[members]), color=colour, linestyle="--", linewidth=1)
    keys = [Line2D([], [], color="black"), Line2D([], [], color="black", linestyle="--", linewidth=1)]
    names = [f"{name} ({len(members):,})" for name, members in zip(RISKS[len(thirds)], thirds, strict=True)]
    legend(ax, lines + keys, [*names, "Kaplan-Meier", "the model"])
    ax.set(xlabel="time", ylabel="share with no event", xlim=(0, None), ylim=(0, 1.02))
    _set_title(ax, "Survival by predicted risk", note)
    return ax
