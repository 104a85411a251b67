"""Choosing a model on one part of the rows, and measuring its coefficients on the other."""

from __future__ import annotations

from typing import Any

import numpy as np

from subsetopt.data.cross_products import refuse_sums
from subsetopt.data.rows import Rows
from subsetopt.errors import InputError, check_choice, check_number
from subsetopt.losses.base import Loss
from subsetopt.numerics.arrays import Ints, Table
from subsetopt.report.intervals import Intervals
from subsetopt.selection.grouping import groups_in, random_source
from subsetopt.selection.inference.estimates import estimate
from subsetopt.selection.methods import chosen_model, complete, fit_to_table, inner_of, unfitted
from subsetopt.selection.sampling import Units, reweighted, shortfall

CLUSTERED = "Whole clusters were held out, and fitted by least squares with no random effects."


def _check_share(name: str, value: Any, example: str) -> float:
    if check_number(name, value, 0, strict=True) >= 1:
        raise InputError(f"{name} must be between 0 and 1, such as {example}; got {value!r}.")
    return float(value)


def _marked(mask: Any, rows: Rows, units: Units) -> Ints:
    mask = np.asarray(mask)
    if mask.dtype != bool or mask.shape != (len(rows),):
        raise InputError(f"holdout must be a share such as 0.5, or True or False for each of the {len(rows)} rows.")
    held, kept = (np.bincount(units.block_of, rows.weights * side) > 0 for side in (mask, ~mask))
    if (held & kept).any():
        row = (held & kept)[units.block_of].argmax()
        raise InputError(f"holdout splits the group of row {row}. Put all rows of a group on one side.")
    return units.sizes * held


def _drawn(share: float, rows: Rows, loss: Loss, units: Units, grouped: bool, random: np.random.Generator) -> Ints:
    """Draw the held-out units at random. Ungrouped rows are stratified by class or by event, as in folds."""
    kinds = None
    if not grouped and (loss.classifies or loss.survival):
        kinds = np.unique(rows.y[:, -1] if loss.survival else rows.y, return_inverse=True)[1]
    return units.without_replacement(share, random, kinds)


def intervals(
    method: Any,
    X: Table,
    y: Any = None,
    holdout: Any = 0.5,
    *,
    level: float = 0.95,
    errors: str = "robust",
    sample_weight: Any = None,
    offset: Any = None,
    strata: Any = None,
    clusters: Any = None,
    row_groups: Any = None,
    random_state: Any = 0,
) -> Intervals:
    """Choose a model on some rows, and give standard errors and confidence intervals from the others.

    The held-out rows have no part in the choice, so the intervals are valid however it was made. On them the chosen
    features are fitted afresh, with no penalty, no constraints and no class weights.

    Parameters
    ----------
    method : an estimator of this package, or a `Tuned` one
        One whose k or alpha is None is tuned by cross-validation.
    X, y, sample_weight, offset, strata, clusters : as for `fit`
        Whole clusters are held out. The fit to them is by least squares, with errors that allow for the clusters.
    holdout : float, or a boolean for each row
        The share of the rows to hold out, or the rows themselves.
    level : float
        The confidence level, such as 0.95.
    errors : {"robust", "classical"}
        Robust errors hold even if the chosen model is not the true one. Classical ones are those of R's `lm`, `glm`
        and `coxph`.
    row_groups : a label for each row, or None
        Rows that share one stay together in the split and in folds, and robust errors allow for their dependence.
    random_state : int or None
        Of the split. Trying several and keeping the best makes the intervals invalid.

    Returns
    -------
    Intervals

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from subsetopt import BestSubset
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> table = intervals(BestSubset(k=2), X, y).table
    >>> table["term"].tolist(), bool((table["lower"] > 0).all())
    (['(intercept)', 'bmi', 's5'], True)
    """
    method = complete(method, "intervals")
    level = _check_share("level", level, "0.95")
    inner = inner_of(method)
    robust = check_choice("errors", errors, ("robust", "classical")) == "robust"
    loss = inner.loss_function()
    refuse_sums(X, "intervals")
    rows = inner.rows_of(X, y, sample_weight, offset, strata, clusters)
    if loss.piecewise_linear and not robust:
        raise InputError(f"The {loss.name} loss has no classical errors. Leave them robust.")
    if rows.clusters is not None and not robust:
        raise InputError("Classical errors take the rows of a cluster for independent. Leave them robust.")
    groups = groups_in(rows, row_groups)
    units = Units.of(rows, groups, inner.weighting(rows))
    random = np.random.default_rng(random_source(random_state).randint(2**62, dtype=np.int64))
    if np.ndim(holdout):
        taken = _marked(holdout, rows, units)
    else:
        taken = _drawn(_check_share("holdout", holdout, "0.5"), rows, loss, units, groups is not None, random)
    choosing = units.draw(units.sizes - taken)
    held = units.draw(taken)
    for part, draw in (("part that chooses the model", choosing), ("held-out part", held)):
        if lacking := shortfall(rows, draw.weights, loss) if draw.weights.any() else "no rows":
            raise InputError(f"The {part} has {lacking}. There are too few {units.name} for this split.")

    fitted = fit_to_table(
        unfitted(method, weight_kind=choosing.weight_kind),
        reweighted(rows, choosing.weights).table,
        rows.y if y is None or loss.survival else y,
        groups,
        sample_weight=choosing.weights,
        offset=rows.offset,
        strata=rows.strata,
        clusters=rows.clusters,
    )
    found = estimate(chosen_model(fitted), reweighted(rows, held.weights), groups, units.counted, level, robust, random)
    return Intervals(
        model=fitted,
        table=found.table,
        covariance=found.covariance,
        level=level,
        errors=found.method,
        freedom=found.freedom,
        choosing=choosing.weights,
        held_out=held.weights,
        split=f"{taken.sum():,} of the {units.count:,} {units.name}",
        notes=(*found.notes, *([] if rows.clusters is None else [CLUSTERED])),
    )
