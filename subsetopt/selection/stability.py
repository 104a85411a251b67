"""How often a method, rerun on resamples, chooses each feature and each model."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from subsetopt.core.clock import Clock
from subsetopt.data.rows import Rows
from subsetopt.numerics.arrays import Floats, Ints, Table
from subsetopt.report.stability import Stability
from subsetopt.selection.methods import chosen_model
from subsetopt.selection.resample import Run
from subsetopt.selection.resampling import TIME_LIMIT as TIME_LIMIT
from subsetopt.selection.resampling import Plan, feature_names, fit_and_resample, run_resamples


def _feature_table(model: Any, fitted: list[Run]) -> pd.DataFrame:
    counts = np.zeros(model.n_features_in_, dtype=np.int64)
    for run in fitted:
        counts[list(run.features or ())] += 1
    table = pd.DataFrame(
        {"feature": model.encoding_.names, "count": counts, "share": counts / len(fitted), "chosen": model.support_}
    )
    return table.sort_values(["count", "chosen"], ascending=False, kind="stable", ignore_index=True)


def _model_table(model: Any, fitted: list[Run]) -> pd.DataFrame:
    chosen = tuple(np.flatnonzero(model.support_).tolist())
    counts = Counter({chosen: 0})
    counts.update(run.features or () for run in fitted)
    rows = [
        (count, count / len(fitted), len(features), features == chosen, feature_names(model, features))
        for features, count in counts.most_common()
    ]
    return pd.DataFrame(rows, columns=["count", "share", "size", "chosen", "features"])


def _draws(columns: Ints, outputs: int, runs: list[Run]) -> Floats:
    """The coefficients by run, column and output: 0 where the feature was not chosen, and NaN with no model."""
    draws = np.zeros((len(runs), len(columns), outputs))
    for draw, run in zip(draws, runs, strict=True):
        if run.features is None or run.separated:
            draw[:] = np.nan
        else:
            draw[np.searchsorted(columns, run.columns)] = run.coefficients.T
    return draws


def _coefficient_tables(model: Any, runs: list[Run], features: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a summary of each coefficient that was ever selected, and a table of its value in every resample."""
    encoding = model.encoding_
    outputs = model.predictor().outputs
    chosen_columns = np.flatnonzero(model.support_[encoding.feature_of])
    columns = np.unique(np.concatenate([chosen_columns, *(run.columns for run in runs)]))
    width = max(len(outputs), 1)
    terms = [encoding.column_name(column) for column in columns.tolist()]
    index = pd.MultiIndex.from_product([terms, outputs]) if outputs else pd.Index(terms)
    draws = pd.DataFrame(_draws(columns, width, runs).reshape(len(runs), len(index)), columns=index)
    owners = [encoding.name(feature) for feature in encoding.feature_of[columns].repeat(width).tolist()]
    table = pd.DataFrame({"feature": owners, "term": index.get_level_values(0)})
    if outputs:
        table["output"] = index.get_level_values(1)
    table["share"] = features.set_index("feature")["share"].loc[owners].to_numpy()
    table["estimate"] = np.atleast_2d(model.coef_)[:, columns].T.ravel()
    table["mean"], table["deviation"] = draws.mean().to_numpy(), draws.std().to_numpy()
    for name, level in (("low", 0.025), ("median", 0.5), ("high", 0.975)):
        table[name] = draws.quantile(level).to_numpy()
    return table.sort_values("share", ascending=False, kind="stable", ignore_index=True), draws


def stability_of(fitted: Any, rows: Rows, groups: Ints | None, plan: Plan, clock: Clock) -> Stability:
    """Run `stability` for a method already fitted to these rows. The caller must report any optimality gaps."""
    resamples = run_resamples(fitted, rows, groups, plan, clock)
    model = chosen_model(fitted)
    runs = resamples.runs
    with_model = [run for run in runs if run.features is not None]
    features = _feature_table(model, with_model)
    coefficients, draws = _coefficient_tables(model, runs, features)
    models = _model_table(model, with_model)
    return Stability(features=features, models=models, coefficients=coefficients, draws=draws, **resamples.record)


def stability(
    method: Any,
    X: Table,
    y: Any = None,
    resamples: int = 200,
    *,
    subsample: float | None = None,
    sample_weight: Any = None,
    offset: Any = None,
    strata: Any = None,
    clusters: Any = None,
    row_groups: Any = None,
    time_limit: float | None = TIME_LIMIT,
    n_jobs: int | None = None,
    random_state: Any = 0,
    verbose: bool | None = None,
) -> Stability:
    """Rerun a method, its tuning included, on resamples, and count what it chooses.

    Parameters
    ----------
    method : an estimator of this package, or a `Tuned` one
        One whose k or alpha is None is tuned by cross-validation.
    X, y, sample_weight, offset, strata, clusters : as for `fit`
        Clusters are drawn whole, and one that is drawn twice counts as two.
    resamples : int
        How many resamples are drawn.
    subsample : float or None
        The share of the rows in each resample, drawn without replacement. None is the bootstrap.
    row_groups : a label for each row, or None
        Rows that share one are drawn together, and stay together in folds.
    time_limit : float or None
        Seconds for the whole call, which the runs share. Those that it does not reach are not made. Ctrl-C ends it.
    n_jobs : int or None
        Resamples run in parallel through joblib. Unless time runs short, the result does not depend on it.
    random_state : int or None
        Of the resamples.
    verbose : bool or None
        None shows progress on a terminal only.

    Returns
    -------
    Stability

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from subsetopt import BestSubset, Tuned
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> result = stability(Tuned(BestSubset(), by="bic"), X, y, resamples=20)
    >>> result.features[["feature", "share"]].values.tolist()[:2], result.made, result.proved
    ([['bmi', 1.0], ['bp', 1.0]], 20, 20)
    """
    plan = Plan(resamples=resamples, subsample=subsample, n_jobs=n_jobs, random_state=random_state, verbose=verbose)
    per_row = (sample_weight, offset, strata, clusters)
    return fit_and_resample("stability", stability_of, method, X, y, per_row, row_groups, plan, time_limit)
