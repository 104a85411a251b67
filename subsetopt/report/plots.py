"""Matplotlib pictures. Each function draws on `ax`, or on a new figure of a fitting size, and returns it."""

from __future__ import annotations

from itertools import takewhile
from typing import Any

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.ticker import MaxNLocator

from subsetopt.core.certificate import percent
from subsetopt.report.summaries import gap_text
from subsetopt.report.text import printable

BLUE, ORANGE, GREY = "#2a6ebb", "#d9730d", "#b8bec6"
MOST_ROWS = 100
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


def label(name: str, most: int = 34) -> str:
    """A name as plain text that Matplotlib will not read as mathematics, shortened in the middle."""
    name = printable(str(name))
    return (name if len(name) <= most else f"{name[: most // 2]}…{name[-most // 2 + 1 :]}").replace("$", r"\$")


def labels(names: list[str]) -> list[str]:
    """Shortened names that can still be told apart: if they would clash, the words that all share go first."""
    if len(set(map(label, names))) == len(set(names)):
        return [label(name) for name in names]
    words = [name.split(" ") for name in names if len(name) > 34]
    columns = (zip(*(own[::step] for own in words), strict=False) for step in (1, -1))
    head, tail = (len(list(takewhile(lambda column: len(set(column)) == 1, own))) for own in columns)
    cores = [
        " ".join(name.split(" ")[head : -tail or None]) if len(name) > 34 and (head or tail) else name for name in names
    ]
    cores = [core if core == name else f"{name[:12]}…{core}…" for core, name in zip(cores, names, strict=True)]
    most = next((most for most in (34, 48) if len({label(core, most) for core in cores}) == len(set(names))), 64)
    return [label(core, most) for core in cores]


def _axes(ax: Any, height: float = 4.2) -> Any:
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=(7.5, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _name_rows(ax: Any, names: list[str]) -> None:
    points = ax.get_position().height * ax.figure.get_figheight() * 72 / max(len(names), 1)
    ax.set_yticks(range(len(names)), labels(names), fontsize=min(9, 0.9 * points))
    ax.set_ylim(max(len(names), 1) - 0.5, -0.5)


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
    ax : matplotlib Axes or None

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from subsetopt import BestSubset
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> ax = plot_inclusion(BestSubset().path(X, y))
    """
    supports = [path.design.names(solution.support) for solution in path.solutions]
    names = list(dict.fromkeys(name for support in supports for name in support))
    shown, ax = names[:MOST_ROWS], _axes(ax, 1.6 + 0.17 * min(len(names), MOST_ROWS))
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
        palette = ListedColormap(["#f1f3f5", BLUE, ORANGE])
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
    _name_rows(ax, shown)
    _level_axis(ax, "k", path.values)
    notes = ["orange: not proved optimal"] if 2 in colours else []
    notes += [f"the first {MOST_ROWS} of {len(names)}"] if len(names) > MOST_ROWS else []
    ax.set_title("Features in the model" + (f" ({'; '.join(notes)})" if notes else ""), loc="left")
    return ax


def plot_coefficients(path: Any, ax: Any = None, named: int = 10) -> Any:
    """Coefficients times their column's standard deviation along a path. The first to enter are named.

    Parameters
    ----------
    path : Path
    named : int
        How many.
    ax : matplotlib Axes or None

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from subsetopt import Lasso
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> ax = plot_coefficients(Lasso().path(X, y))
    """
    ax, matrix = _axes(ax), path.coefficients()[0]
    used, order = (
        np.unique(matrix.indices),
        np.argsort(path.values if path.parameter == "k" else -path.values, kind="stable"),
    )
    blocks = matrix[:, used].toarray().reshape(len(path), matrix.shape[0] // len(path), len(used))
    several = blocks.shape[1] > 1
    lines = (np.linalg.norm(blocks, axis=1) if several else blocks[:, 0])[order] * path.design.scaling.deviation[used]
    ranked = np.lexsort((-np.abs(lines).sum(axis=0), (lines != 0).argmax(axis=0)))
    ax.plot(path.values[order], lines[:, ranked[named:]], color=GREY, linewidth=0.7)
    drawn = ax.plot(path.values[order], lines[:, ranked[:named]], linewidth=1.6)
    if drawn:
        names = labels([path.design.encoding.column_name(int(column)) for column in used[ranked[:named]]])
        ax.legend(
            drawn, [" " + name for name in names], loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=8
        )
    _level_axis(ax, path.parameter, path.values)
    ax.set_ylabel("norm of the standardised coefficients" if several else "standardised coefficient")
    ax.set_title(f"{type(path.estimator).__name__} path", loc="left")
    return ax


def plot_tuning(tuned: Any, ax: Any = None) -> Any:
    """A criterion or a cross-validation curve, with one standard error either side, and the choice.

    Parameters
    ----------
    tuned : a fitted `Tuned`
    ax : matplotlib Axes or None

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from subsetopt import BestSubset, Tuned
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> ax = plot_tuning(Tuned(BestSubset(), by="bic").fit(X, y))
    """
    ax, table, along = _axes(ax), tuned.table_, tuned.path_.parameter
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
    ax.set_title(type(tuned.estimator).__name__ + ("" if tuned.proved_ else " (not every fit proved)"), loc="left")
    return ax


def plot_history(certificate: Any, ax: Any = None) -> Any:
    """The best objective and the lower bound against time. Takes a certificate, or a model that has one.

    Parameters
    ----------
    certificate : Certificate or estimator
    ax : matplotlib Axes or None

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from subsetopt import BestSubset
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> ax = plot_history(BestSubset(k=4).fit(X, y))
    """
    proof, ax = getattr(certificate, "certificate_", certificate), _axes(ax)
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
    ax.legend(frameon=False)
    ax.set_title(f"{proof.status.replace('_', ' ').capitalize()}, gap {percent(proof.gap)}", loc="left")
    return ax


def plot_model(model: Any, ax: Any = None) -> Any:
    """One model's nonzero coefficients, in original units, largest first.

    Parameters
    ----------
    model : a fitted estimator
    ax : matplotlib Axes or None

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from subsetopt import BestSubset
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> ax = plot_model(BestSubset(k=4).fit(X, y))
    """
    coefficients, outputs = np.atleast_2d(model.coef_), getattr(model, "best_", model).predictor().outputs
    sizes = np.abs(coefficients).max(axis=0)
    used = np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes), MOST_ROWS)]
    ax, height = _axes(ax, 1.6 + (0.1 + 0.1 * len(coefficients)) * len(used)), 0.8 / len(coefficients)
    for place, row in enumerate(coefficients):
        positions = np.arange(len(used)) - 0.4 + (place + 0.5) * height
        ax.barh(positions, row[used], height, color=f"C{place}" if outputs else BLUE)
    if outputs:
        ax.legend(ax.containers, [" " + label(name) for name in outputs], frameon=False, fontsize=8)
    _name_rows(ax, [model.encoding_.column_name(int(column)) for column in used])
    ax.set_xlabel("coefficient")
    ax.set_title(type(model).__name__, loc="left")
    return ax


def plot_comparison(comparison: Any, ax: Any = None) -> Any:
    """Each method's held-out score with one standard error, and its size and certified gap.

    Parameters
    ----------
    comparison : the frame from `compare`
    ax : matplotlib Axes or None

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from subsetopt import BestSubset, compare
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> ax = plot_comparison(compare(X, y, [BestSubset(k=2), BestSubset(k=5)]))
    """
    ax, rows = _axes(ax, 1.5 + 0.35 * len(comparison)), range(len(comparison))
    ax.errorbar(comparison["error"], rows, xerr=comparison["standard_error"], fmt="o", color=BLUE, capsize=3)
    _name_rows(ax, list(comparison["method"]))
    for row, method in zip(rows, comparison.itertuples(), strict=True):
        gap = gap_text(method.status, method.gap)
        gap = f"gap {gap}" if gap[0].isdigit() else gap
        ax.annotate(
            f"{method.size} features, {gap}", (1.02, row), xycoords=("axes fraction", "data"), va="center", fontsize=8
        )
    scoring = comparison.attrs.get("scoring", "error")
    ax.set_xlabel(f"held-out {LABELS.get(scoring, scoring.upper())}, with one standard error")
    return ax
