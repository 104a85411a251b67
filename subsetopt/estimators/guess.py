"""Turning what a user gives as `start` into a ranking of features."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from subsetopt.data.cross_products import needs_rows
from subsetopt.data.reduced import ReducedRows
from subsetopt.data.sample import Sample
from subsetopt.errors import InputError, check_choice
from subsetopt.estimators.base import is_method
from subsetopt.heuristics.starts import STARTS, Guess, ranking
from subsetopt.numerics.arrays import Support
from subsetopt.numerics.jit.waiting import working_time


def _by_coefficients(sample: Sample, given: Any) -> Support:
    design = sample.design
    problem = sample.problem
    coefficients = np.atleast_2d(given)
    if coefficients.shape[1] != len(design.units):
        raise InputError(f"start has {coefficients.shape[1]} coefficients, but X has {len(design.units)} columns.")
    if not np.isfinite(coefficients).all():
        raise InputError("start has a coefficient that is not finite.")
    sizes = np.linalg.norm(coefficients, axis=0) * design.scaling.length
    return ranking(problem, np.arange(0, problem.X.count, problem.outputs), sizes)


def _by_list(sample: Sample, given: Any, of_design: bool = False) -> Support:
    """Rank features or coefficients. With `of_design`, positions are those of the design's columns."""
    design = sample.design
    encoding = design.encoding
    values = np.asarray(given)
    is_mask = values.shape == (encoding.count,) and values.dtype.kind == "f" and np.isin(values, (0, 1)).all()
    if values.dtype.kind == "f" and values.size and not is_mask:
        if isinstance(given, pd.Series) and given.index.inferred_type == "string":
            names = [encoding.column_name(column) for column in range(len(design.units))]
            if unknown := given.index.difference(names).tolist():
                raise InputError(f"start has a coefficient for {unknown[0]!r}, which is no column.")
            values = given.reindex(names, fill_value=0.0).to_numpy()
        return _by_coefficients(sample, values)
    if of_design and encoding.count != len(design.units) and values.dtype.kind in "biu":
        given = encoding.feature_of[values]
        return tuple(dict.fromkeys(design.group_of[given].tolist()))
    return tuple(dict.fromkeys(design.group_of[encoding.locate(given, "start")].tolist()))


def _by_estimator(sample: Sample, start: Any, k: int | None) -> Support:
    if not any(hasattr(start, fitted) for fitted in ("coef_", "support_")):
        start = clone(start)
        rows = sample.rows
        if getattr(start, "along", None) == "k" and start.k is None:
            start.k = k
        inner = getattr(start, "estimator", start)
        per_row = {"sample_weight": rows.weight, "offset": rows.offset, "strata": rows.strata}
        if getattr(inner, "takes_clusters", False):
            per_row["clusters"] = rows.clusters
        given = {name: values for name, values in per_row.items() if values is not None}
        if isinstance(rows, ReducedRows):
            start.fit(rows.sums, None)
        else:
            start.fit(rows.table if is_method(inner) else rows.table.matrix, rows.y, **given)
    if hasattr(start, "coef_"):
        return _by_coefficients(sample, start.coef_)
    return sample.design.locate(start.get_support(), "start")


def guess_of(start: Any, sample: Sample, k: int | None) -> str | Guess:
    """Return the name of a start that the solvers know, or else the features that it ranks, with its time."""
    if start is None or isinstance(start, str):
        return check_choice("start", "none" if start is None else start, STARTS)
    began = working_time()
    if hasattr(start, "fit"):
        return Guess(type(start).__name__, _by_estimator(sample, start, k), working_time() - began)
    if not callable(start):
        return Guess("given", _by_list(sample, start))
    if sample.rows.reduction:
        raise needs_rows("A function as start")
    if (found := start(sample.rows.table.matrix, sample.rows.y, k)) is None:
        raise InputError("The function given as start returned None. It must return features or coefficients.")
    return Guess(getattr(start, "__name__", "function"), _by_list(sample, found, True), working_time() - began)
