"""The picture of each variable's effect: a curve for a number, and a point for each level of a factor."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import MaxNLocator

from subsetopt.data.predictor import Predictor
from subsetopt.data.terms import QuadraticTerms
from subsetopt.errors import InputError
from subsetopt.numerics.arrays import Floats, Table
from subsetopt.report.effects import Effect, effects_of
from subsetopt.report.plots.canvas import BLUE, GREY, axes, label, labels, legend, number_axis, ratio_axis

MOST_PANELS, PANELS_ACROSS = 12, 3
MOST_SPAN_RATIO = 8  # of the largest effect to the median one, on a shared scale
MOST_NAMED = 20  # levels on an axis
MOST_MARKS = 400  # in a rug


def _lines(predictor: Predictor, effect: Effect) -> tuple[Floats, list[Any]]:
    """Return what is drawn, with a column for each line, and the lines' names. A class is set against the first."""
    changes, outputs = effect.changes, predictor.outputs
    if not predictor.loss.ratio:
        return changes, outputs
    if outputs:
        changes = changes[:, 1:] - changes[:, :1]
    return np.exp(np.clip(changes, -100, 100)), [f"{other} to {outputs[0]}" for other in outputs[1:]]


def _name_levels(ax: Any, levels: list[str]) -> None:
    step = math.ceil(len(levels) / MOST_NAMED)
    names = labels(levels[::step])
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if max(map(len, names)) * len(names) > 24 else {}
    ax.set_xticks(range(0, len(levels), step), names, **slant)
    ax.set_xlim(-0.5, len(levels) - 0.5)


def _rug(ax: Any, effect: Effect) -> None:
    observed = np.sort(effect.observed[effect.observed.between(effect.values[0], effect.values[-1])].to_numpy(float))
    marks = observed[:: math.ceil(len(observed) / MOST_MARKS)]
    ax.vlines(marks, 0, 0.04, transform=ax.get_xaxis_transform(), color=GREY, linewidth=0.6)


def _panel(ax: Any, effect: Effect, lines: Floats, neutral: float) -> list[Any]:
    places = np.arange(len(lines)) if effect.kind == "levels" else effect.values
    style = {} if effect.kind == "curve" else {"marker": "o", "markersize": 5}
    style |= {"linestyle": "none"} if effect.kind == "levels" else {}
    drawn = axes(ax).plot(places, lines, color=BLUE if lines.shape[1] == 1 else None, **style)
    ax.axhline(neutral, color=GREY, linewidth=1, zorder=0)
    ax.tick_params(labelsize=9)
    if effect.kind == "levels":
        _name_levels(ax, effect.values.tolist())
    else:
        ax.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], integer=bool((places % 1 == 0).all())))
    if effect.kind == "curve":
        _rug(ax, effect)
    reference = label(effect.reference, 14) if effect.kind == "levels" else f"{effect.reference:.5g}"
    ax.set_xlabel(f"{label(effect.name, 26)}\nagainst {reference}")
    return list(drawn)


def _new_panels(effects: list[Effect], title: str) -> list[Any]:
    """Make a panel for each effect. They share a scale, unless one effect would flatten the others."""
    import matplotlib.pyplot as plt

    count = len(effects)
    spans = [np.ptp(effect.changes) for effect in effects]
    shared = bool(max(spans) <= MOST_SPAN_RATIO * np.quantile(spans, 0.5, method="lower"))
    across = 2 if count == 4 else min(count, PANELS_ACROSS)
    down = math.ceil(count / across)
    size = (7.5, 0.5 + (2.4 if down > 1 else 3.2) * down)
    figure, grid = plt.subplots(
        down, across, figsize=size, sharey=shared, squeeze=False, layout=ConstrainedLayoutEngine(hspace=0.08)
    )
    for spare in grid.ravel()[count:]:
        spare.remove()
    figure.suptitle(title, x=0.02, ha="left")
    return list(grid.ravel()[:count])


def plot_effects(
    model: Any,
    X: Table,
    variables: Any = None,
    ax: Any = None,
    *,
    sample_weight: Any = None,
    terms: QuadraticTerms | None = None,
    outcome: str | None = None,
) -> list[Any]:
    """Each variable's effect through all the chosen terms that hold it, in a panel of its own. Returns the panels.

    The other variables are held at their medians or commonest levels. A number is set against its median, and a factor
    against its reference level. The effect is an odds, rate or hazard ratio if the loss has one, and else a difference.

    Parameters
    ----------
    model : a fitted estimator or `Tuned`
    X : table
        The rows that give the ranges and the typical values. A curve leaves out the outer 1% at each end.
    variables : names of columns, or None
        Those to draw. By default they are the 12 with the largest effects.
    ax : matplotlib Axes, one for each variable, or None
        The axes to draw on. With None, a new figure is made.
    sample_weight : as for `fit`
        Weighs the rows for the typical values.
    terms : QuadraticTerms or None
        The fitted transformer, if the model was fitted to its squares and products.
    outcome : str or None
        The outcome's name, for the title. By default it is the formula's left side.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from subsetopt import BestSubset
    >>> table = load_diabetes(as_frame=True, scaled=False).frame
    >>> model = BestSubset(k=2, formula="target ~ ns(bmi, 3) + log(bp) + age").fit(table)
    >>> [panel.get_xlabel().split()[0] for panel in plot_effects(model, table)]
    ['bmi', 'bp']
    """
    predictor = getattr(model, "best_", model).predictor()
    effects = effects_of(predictor, X, variables, sample_weight, terms)
    shown = effects[:MOST_PANELS] if variables is None else effects
    if ax is None:
        formula = predictor.encoding.formula
        outcome = outcome or (formula and formula.outcome_name)
        title = f"Effects on {label(outcome)}" if outcome else "Effects"
        title += f" (the largest {len(shown)} of {len(effects)})" if len(shown) < len(effects) else ""
        panels = _new_panels(shown, f"{title}, others at typical values")
    elif len(panels := list(np.ravel(ax))) != len(shown):
        raise InputError(f"ax has {len(panels)} axes for {len(shown)} variables. Give one for each, or name variables.")
    ratio = predictor.loss.ratio
    difference = "change in the prediction" if predictor.loss.in_units_of_y else "change in the score"
    for panel, effect in zip(panels, shown, strict=True):
        lines, names = _lines(predictor, effect)
        drawn = _panel(panel, effect, lines, 1.0 if ratio else 0.0)
        if ax is not None or panel.get_subplotspec().is_first_col():
            panel.set_ylabel(ratio or difference)
    for panel in panels:  # once all are drawn, since they may share their limits
        if ratio:
            ratio_axis(panel, "y")
        else:
            number_axis(panel.yaxis)
    if names:
        legend(panels[-1], drawn, names)
    return panels
