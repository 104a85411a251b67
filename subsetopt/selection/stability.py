"""How often a method, rerun on resamples, chooses each feature and each model."""

from __future__ import annotations

import warnings
from collections import Counter
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from subsetopt.core.clock import Clock
from subsetopt.core.progress import Progress
from subsetopt.data.cross_products import refuse_sums
from subsetopt.data.rows import Rows
from subsetopt.errors import GapWarning, InputError, check_count, check_number
from subsetopt.numerics.arrays import Floats, Ints, Table
from subsetopt.report.stability import Stability
from subsetopt.selection.grouping import group_codes, groups_in, random_source
from subsetopt.selection.jobs import stream_jobs
from subsetopt.selection.methods import chosen_model, complete, fit_to_rows, inner_of, own_limit, unfitted
from subsetopt.selection.resample import Resampling, Run
from subsetopt.selection.sampling import Units

TIME_LIMIT = 300.0
LEAST_SECONDS = 1.0  # for a run: fewer runs are better than many that are cut short as they start
FIRST_SHARE = 0.2  # of the time, for the fit to all rows


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The parameters of `stability` that say how to resample."""

    resamples: int
    subsample: float | None
    n_jobs: int | None
    random_state: Any
    verbose: bool | None

    def __post_init__(self) -> None:
        check_count("resamples", self.resamples, 1)
        if self.subsample is not None and check_number("subsample", self.subsample, 0, 1, strict=True) == 1:
            raise InputError("subsample is the share of the rows in each resample, so it must be below 1.")
        if self.n_jobs == 0:
            raise InputError("The number of jobs cannot be 0. Give 1 or more, or -1 for every core.")
        random_source(self.random_state)


def _run_all(resampling: Resampling, plan: Plan, clock: Clock) -> list[Run]:
    seeds = random_source(plan.random_state).randint(2**62, size=plan.resamples, dtype=np.int64).tolist()
    jobs = [partial(resampling.run, seed) for seed in seeds]
    progress = Progress(clock, plan.verbose)
    runs: list[Run] = []
    try:
        with clock.interruptible():
            for run in stream_jobs(jobs, plan.n_jobs, clock, needed=1, least=LEAST_SECONDS):
                runs.append(run)
                progress.show(f"resample {len(runs)} of {plan.resamples}")
    except BrokenExecutor:
        if not clock.interrupted:  # Ctrl-C also reaches the workers, and ends those that are between two runs
            raise
    finally:
        progress.clear()
    if not runs:
        raise KeyboardInterrupt
    return runs


def _names(model: Any, features: Any) -> tuple[str, ...]:
    return tuple(map(model.encoding_.name, features))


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
        (count, count / len(fitted), len(features), features == chosen, _names(model, features))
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


def _run_table(model: Any, runs: list[Run]) -> pd.DataFrame:
    rows = [
        {
            "fitted": run.features is not None,
            "proved": run.proved and model.certifies,
            "separated": run.separated,
            "lost_level": run.lost_level,
            "features": None if run.features is None else _names(model, run.features),
            "note": run.note,
        }
        for run in runs
    ]
    return pd.DataFrame(rows)


def stability_of(fitted: Any, rows: Rows, groups: Ints | None, plan: Plan, clock: Clock) -> Stability:
    """Run `stability` for a method already fitted to these rows. The caller must report any optimality gaps."""
    groups = groups_in(rows, groups)
    if rows.clusters is not None and plan.subsample is None and hasattr(getattr(fitted, "cv", None), "__len__"):
        raise InputError("A bootstrap sample of clusters has rows of its own, so folds cannot be given row by row.")
    model = chosen_model(fitted)
    units = Units.of(rows, groups, inner_of(fitted).weighting(rows))
    if units.count < 2:
        raise InputError(f"Resampling needs two {units.name} or more, but there is only one.")
    method = unfitted(fitted) if plan.n_jobs in (None, 1) else unfitted(fitted, n_jobs=None)  # the cores are taken
    with clock.trapping():
        runs = _run_all(Resampling(method, rows, groups, units, plan.subsample), plan, clock)
    with_model = [run for run in runs if run.features is not None]
    if not with_model:
        raise InputError(f"None of the {len(runs)} resamples gave a model. In the first: {runs[0].note}")
    features = _feature_table(model, with_model)
    coefficients, draws = _coefficient_tables(model, runs, features)
    kind = "bootstrap samples of" if plan.subsample is None else f"subsamples of {100 * plan.subsample:.3g}% of"
    return Stability(
        model=fitted,
        features=features,
        models=_model_table(model, with_model),
        coefficients=coefficients,
        draws=draws,
        runs=_run_table(model, runs),
        requested=plan.resamples,
        status="complete" if len(runs) == plan.resamples else "interrupted" if clock.interrupted else "time_limit",
        scheme=f"{kind} the {units.count:,} {units.name}",
        seconds=clock.elapsed,
    )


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
    method = unfitted(complete(method, "stability"))
    clock = Clock(time_limit)
    refuse_sums(X, "stability")
    rows = inner_of(method).rows_of(X, y, sample_weight, offset, strata, clusters)
    groups = group_codes(row_groups, len(rows))
    with clock.trapping():
        proved = fit_to_rows(method, rows, groups, clock.share(FIRST_SHARE, own_limit(method)))
        result = stability_of(method, rows, groups, plan, clock)
    if not proved:
        warnings.warn("The fit to all rows was not proved optimal.", GapWarning, stacklevel=2)
    result.warn()
    return result
