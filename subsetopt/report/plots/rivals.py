"""The picture of the top models."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.colors import ListedColormap

from subsetopt.errors import InputError
from subsetopt.report.plots.canvas import BLUE, ORANGE, PALE, axes, name_rows

MOST_MODELS, MOST_FEATURES = 30, 60


def plot_rivals(model: Any, ax: Any = None) -> Any:
    """Which features the best rivals hold: a column for each model, with its distance from the best below it.

    Parameters
    ----------
    model : a model or `Tuned` that was fitted with `within`
    ax : matplotlib Axes or None
        The axes to draw on. With None, a new figure is made.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from subsetopt import BestSubset, Tuned
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> ax = plot_rivals(Tuned(BestSubset(), by="aic", within=4).fit(X, y))
    """
    if not hasattr(model, "rivals_"):
        raise InputError("The model has no rivals to draw. Fit it with within, such as within=4.")
    top = model.rivals_.head(MOST_MODELS)
    proof = model.rivals_certificate_
    used = model.inclusion_[model.inclusion_.index.isin({name for names in top["features"] for name in names})]
    shares = used.sort_values(ascending=False, kind="stable").tail(MOST_FEATURES)  # those in every model say least
    ax = axes(ax, 1.8 + 0.2 * len(shares), min(4.5 + 0.22 * len(top), 9.0) + 1.0)
    if len(shares):
        grid = np.array([[name in names for names in top["features"]] for name in shares.index], dtype=float)
        grid[:, 0] *= 2
        edges = [np.arange(count + 1) - 0.5 for count in (len(top), len(shares))]
        palette = ListedColormap([PALE, BLUE, ORANGE])
        ax.pcolormesh(*edges, grid, cmap=palette, vmin=0, vmax=2, edgecolors="white", linewidth=1)
    name_rows(ax, list(shares.index))
    by_criterion = proof.measure in top
    distances = [f"{delta:.3g}" if by_criterion else f"{delta:.2%}" for delta in top["delta"].round(9)]
    ax.set_xticks(range(len(top)), distances, fontsize=8, rotation=90 if len(top) > 10 else 0)
    ax.set_xlabel(f"{proof.measure} behind the best model" if by_criterion else "objective above the best model's")
    right = ax.secondary_yaxis("right")
    right.set_yticks(range(len(shares)), [f"{share:.0%}" for share in shares], fontsize=8)
    right.set_ylabel("share within the list")
    notes = [f"the first {len(top)} of {proof.count:,}"] if proof.count > len(top) else []
    notes += [f"{len(used) - len(shares)} commonest features left out"] if len(used) > len(shares) else []
    notes += [] if proof.proved else ["not proved complete"]
    ax.set_title("Rival models" + (f" ({'; '.join(notes)})" if notes else ""), loc="left")
    return ax
