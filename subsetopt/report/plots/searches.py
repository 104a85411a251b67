"""Pictures of the way to a model: paths, tuning curves, a proof's progress, and methods side by side."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.ticker import MaxNLocator

from subsetopt.core.certificate import percent
from subsetopt.numerics.arrays import Floats, Ints
from subsetopt.report.contributions import contribution
from subsetopt.report.plots.canvas import BLUE, GREY, MOST_ROWS, ORANGE, PALE, axes, label, legend, name_rows
from subsetopt.report.summaries import gap_text, unproved_rows

LEAST_SPAN = 0.02  # of the objective, so that a gap of mere rounding is not drawn at full height
LABELS = {
    "mse": "mean squared error",
    "mae": "mean absolute error",
    "pinball": "pinball loss",
    "deviance": "mean deviance",
    "concordance": "concordance",
    "error_rate": "error rate",
    "adjusted_r2": "adjusted R2",
    "cp": "Mallows' Cp",
    "aicc": "AICc",
    "ebic": "extended BIC",
}


def _level_axis(ax: Any, parameter: str, values: Any) -> None:
    if parameter == "k":
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        ax.set_xlabel("number of features")
        return
    positive = values[values > 0]
    if len(positive):
        ax.set_xscale(
            **{"value": "log"} if len(positive) == len(values) else {"value": "symlog", "linthresh": positive.min()}
        )
    ax.xaxis.set_inverted(True)
    ax.set_xlabel("alpha")


def plot_inclusion(path: Any, ax: Any = None) -> Any:
    """Which features are in the model at each size, in order of first entry. Unproved sizes are orange.

    Parameters
    ----------
    path : Path
        The result of an estimator's `path`.
    ax : matplotlib Axes or None
        The axes to draw on. With None, a new figure is made.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from subsetopt import BestSubset
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> ax = plot_inclusion(BestSubset().path(X, y))
    """
    supports = [path.design.names(solution.support) for solution in path.solutions]
    names = list(dict.fromkeys(name for support in supports for name in support))
    shown = names[:MOST_ROWS]
    ax = axes(ax, 1.6 + 0.17 * min(len(names), MOST_ROWS))
    colours = [2 if s.certificate and not s.certificate.proved else 1 for s in path.solutions]
    grid = np.array(
        [[colour * (name in support) for support, colour in zip(supports, colours, strict=True)] for name in shown]
    )
    if shown:
        edges = (
            np.append(path.values, path.values[-1] + 1) - 0.5
            if path.parameter == "k"
            else np.arange(len(path) + 1) - 0.5
        )
        palette = ListedColormap([PALE, BLUE, ORANGE])
        ax.pcolormesh(
            edges,
            np.arange(len(shown) + 1) - 0.5,
            grid,
            cmap=palette,
            vmin=0,
            vmax=2,
            edgecolors="white",
            linewidth=0.5,
        )
    name_rows(ax, shown)
    _level_axis(ax, "k", path.values)
    notes = ["orange: not proved optimal"] if 2 in colours else []
    notes += [f"the first {MOST_ROWS} of {len(names)}"] if len(names) > MOST_ROWS else []
    ax.set_title("Features in the model" + (f" ({'; '.join(notes)})" if notes else ""), loc="left")
    return ax


def _standardised(path: Any) -> tuple[Ints, Floats, bool]:
    """Return the features that enter, their standardised coefficient paths, and whether there are several outputs."""
    matrix = path.coefficients()[0]
    design = path.design
    used = np.unique(matrix.indices)
    outputs = matrix.shape[0] // len(path)
    blocks = matrix[:, used].toarray().reshape(len(path), outputs, len(used))
    owners = design.encoding.feature_of[used]
    features, firsts = np.unique(owners, return_index=True)
    sizes = np.linalg.norm(blocks, axis=1) if outputs > 1 else blocks[:, 0]
    lines = (sizes * design.scaling.deviation[used])[:, firsts]
    for place in np.flatnonzero(np.bincount(design.encoding.feature_of)[features] > 1):
        in_feature = owners == features[place]
        factor = features[place] in design.encoding.levels
        lines[:, place] = [
            contribution(block[:, in_feature], design.scaling, used[in_feature], factor) for block in blocks
        ]
    return features, lines, outputs > 1


def plot_coefficients(path: Any, ax: Any = None, named: int = 10, *, outcome: str | None = None) -> Any:
    """Coefficients times their column's standard deviation along a path. The first to enter are named.

    A factor of several columns is one dashed line: the standard deviation of its part of the linear predictor.

    Parameters
    ----------
    path : Path
        The result of an estimator's `path`.
    named : int
        How many.
    outcome : str or None
        The outcome's name, for the title. By default it is the formula's left side, or the name that y had.
    ax : matplotlib Axes or None
        The axes to draw on. With None, a new figure is made.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from subsetopt import Lasso
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> ax = plot_coefficients(Lasso().path(X, y))
    """
    ax = axes(ax)
    encoding = path.design.encoding
    order = np.argsort(path.values if path.parameter == "k" else -path.values, kind="stable")
    features, lines, several = _standardised(path)
    lines = lines[order]
    ranked = np.lexsort((-np.abs(lines).sum(axis=0), (lines != 0).argmax(axis=0)))
    ax.plot(path.values[order], lines[:, ranked[named:]], color=GREY, linewidth=0.7)
    drawn = ax.plot(path.values[order], lines[:, ranked[:named]], linewidth=1.6)
    names = []
    for line, feature in zip(drawn, features[ranked[:named]].tolist(), strict=True):
        if np.count_nonzero(encoding.feature_of == feature) > 1:
            line.set_linestyle("--")
            names.append(f"{encoding.name(feature)} (whole)")
        else:
            names.append(encoding.column_name(encoding.first_column(feature)))
    if drawn:
        legend(ax, drawn, names)
    _level_axis(ax, path.parameter, path.values)
    ax.set_ylabel("norm of the standardised coefficients" if several else "standardised coefficient")
    ax.set_title(f"Path of the coefficients for {label(outcome or path.outcome)}", loc="left")
    return ax


def plot_tuning(tuned: Any, ax: Any = None, *, outcome: str | None = None) -> Any:
    """A criterion or a cross-validation curve, with one standard error either side, and the choice.

    Parameters
    ----------
    tuned : a fitted `Tuned`
    outcome : str or None
        The outcome's name, for the title. By default it is the formula's left side, or the name that y had.
    ax : matplotlib Axes or None
        The axes to draw on. With None, a new figure is made.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from subsetopt import BestSubset, Tuned
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> ax = plot_tuning(Tuned(BestSubset(), by="bic").fit(X, y))
    """
    ax = axes(ax)
    table = tuned.table_
    along = tuned.path_.parameter
    others = [name for name in tuned.best_params_ if name != along and table[name].astype(str).nunique() > 1]
    for _, curve in (
        table.groupby([table[name].astype(str) for name in others], sort=False) if others else [((), table)]
    ):
        text = ", ".join(f"{name} {curve[name].iloc[0]}" for name in others)
        (line,) = ax.plot(
            curve[along], curve["score"], marker="o" if len(curve) < 40 else None, markersize=3, label=label(text)
        )
        if curve["chosen"].any():
            band = curve["score"] - curve["standard_error"], curve["score"] + curve["standard_error"]
            ax.fill_between(curve[along], *band, color=line.get_color(), alpha=0.15, linewidth=0)
    if len(unproved := table[unproved_rows(table)]):
        ax.plot(unproved[along], unproved["score"], "x", color=ORANGE, markersize=6, label="not proved")
    best = table[table["chosen"]].iloc[0]
    ax.plot(
        best[along],
        best["score"],
        "o",
        color="black",
        fillstyle="none",
        markersize=11,
        label=f"chosen: {best['size']} features",
    )
    ax.legend(frameon=False, fontsize=8)
    _level_axis(ax, along, table[along].to_numpy(float))
    ax.set_ylabel(LABELS.get(tuned.score_name_, tuned.score_name_.upper()))
    title = f"Choosing the model of {label(outcome or tuned.path_.outcome)}"
    ax.set_title(title + ("" if tuned.proved_ else " (not every fit proved)"), loc="left")
    return ax


def plot_history(certificate: Any, ax: Any = None) -> Any:
    """The best objective and the lower bound against time. Takes a certificate, or a model that has one.

    Parameters
    ----------
    certificate : Certificate or estimator
        The solve whose history is drawn.
    ax : matplotlib Axes or None
        The axes to draw on. With None, a new figure is made.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from subsetopt import BestSubset
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> ax = plot_history(BestSubset(k=4).fit(X, y))
    """
    proof = getattr(certificate, "certificate_", certificate)
    ax = axes(ax)
    seconds, best, bound = np.array(proof.history).T
    ax.step(
        seconds, np.where(np.isfinite(best), best, np.nan), where="post", color=BLUE, marker=".", label="best model"
    )
    ax.step(
        seconds,
        np.where((bound > 0) | (bound[-1] == 0), bound, np.nan),
        where="post",
        color=ORANGE,
        marker="." * (len(bound) < 30),
        label="lower bound",
    )
    ax.set(xlabel="seconds", ylabel="objective", xlim=(0, None))
    low, high = ax.get_ylim()
    if high - low < (least := LEAST_SPAN * abs(proof.objective)):
        ax.set_ylim((low + high - least) / 2, (low + high + least) / 2)
    ax.ticklabel_format(axis="y", useOffset=False)
    ax.legend(frameon=False)
    ax.set_title(f"{proof.status.replace('_', ' ').capitalize()}, gap {percent(proof.gap)}", loc="left")
    return ax


def plot_comparison(comparison: Any, ax: Any = None) -> Any:
    """Each method's held-out score with one standard error, and its size and certified gap.

    Parameters
    ----------
    comparison : the frame from `compare`
    ax : matplotlib Axes or None
        The axes to draw on. With None, a new figure is made.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from subsetopt import BestSubset, compare
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> ax = plot_comparison(compare(X, y, [BestSubset(k=2), BestSubset(k=5)]))
    """
    ax = axes(ax, 1.5 + 0.35 * len(comparison))
    rows = range(len(comparison))
    ax.errorbar(comparison["error"], rows, xerr=comparison["standard_error"], fmt="o", color=BLUE, capsize=3)
    name_rows(ax, list(comparison["method"]))
    for row, method in zip(rows, comparison.itertuples(), strict=True):
        gap = gap_text(method.status, method.gap)
        gap = f"gap {gap}" if gap[0].isdigit() else gap
        ax.annotate(
            f"{method.size} features, {gap}", (1.02, row), xycoords=("axes fraction", "data"), va="center", fontsize=8
        )
    scoring = comparison.attrs.get("scoring", "error")
    ax.set_xlabel(f"held-out {LABELS.get(scoring, scoring.upper())}, with one standard error")
    return ax
