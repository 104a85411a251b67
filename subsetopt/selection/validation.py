"""Harrell's bootstrap: the optimism of a whole selection procedure's scores."""

from __future__ import annotations

from functools import partial
from typing import Any

import pandas as pd

from subsetopt.core.clock import Clock
from subsetopt.data.rows import Rows
from subsetopt.numerics.arrays import Ints, Table
from subsetopt.report.outcome import count_events
from subsetopt.report.validation import Validation
from subsetopt.selection.methods import chosen_model
from subsetopt.selection.performance import Performance
from subsetopt.selection.resample import Run
from subsetopt.selection.resampling import TIME_LIMIT, Plan, fit_and_resample, run_resamples


def _training_and_test(rows: Rows, weighting: str, model: Any, resample: Rows) -> dict[str, tuple[float, float]]:
    """Score a run's model on its own resample, and on all the rows."""
    training = Performance(model, resample, model.weighting(resample)).scores()
    test = Performance(model, rows, weighting).scores()
    return {name: (training[name], test[name]) for name in training}


def _by_run(runs: list[Run], side: int, names: Any) -> pd.DataFrame:
    records = [{name: pair[side] for name, pair in run.scores.items()} for run in runs]
    return pd.DataFrame(records, columns=names, dtype=float)


def validation_of(fitted: Any, rows: Rows, groups: Ints | None, plan: Plan, clock: Clock) -> Validation:
    """Run `validate` for a method already fitted to these rows. The caller must report any optimality gaps."""
    model = chosen_model(fitted)
    weighting = model.weighting(rows)
    resamples = run_resamples(fitted, rows, groups, plan, clock, partial(_training_and_test, rows, weighting))
    apparent = pd.Series(Performance(model, rows, weighting).scores())
    training, test = (_by_run(resamples.runs, side, apparent.index) for side in (0, 1))
    optimism = training - test
    scores = {
        "apparent": apparent,
        "training": training[optimism.notna()].mean(),
        "test": test[optimism.notna()].mean(),
        "optimism": optimism.mean(),
        "corrected": apparent - optimism.mean(),
        "standard_error": optimism.sem(),
        "runs": optimism.count(),
    }
    events = count_events(model, rows)
    return Validation(
        scores=pd.DataFrame(scores).rename_axis("score"),
        training=training,
        test=test,
        events=events.total if events else None,
        events_text=events.text if events else "",
        **resamples.record,
    )


def validate(
    method: Any,
    X: Table,
    y: Any = None,
    resamples: int = 200,
    *,
    sample_weight: Any = None,
    offset: Any = None,
    strata: Any = None,
    clusters: Any = None,
    row_groups: Any = None,
    time_limit: float | None = TIME_LIMIT,
    n_jobs: int | None = None,
    random_state: Any = 0,
    verbose: bool | None = None,
) -> Validation:
    """Repeat a method, its tuning included, on bootstrap samples, and correct its scores for optimism.

    The scores are R2 for numbers; the AUC, the Brier score and the calibration slope for classes; concordance and the
    slope for Cox; and a deviance R2 and the slope for counts and amounts.

    Parameters
    ----------
    method : an estimator of this package, or a `Tuned` one
        One whose k or alpha is None is tuned by cross-validation.
    X, y, sample_weight, offset, strata, clusters : as for `fit`
        Clusters are drawn whole, and the scores are those of the fixed effects.
    resamples : int
        How many bootstrap samples are drawn. They are those of `stability` with the same `random_state`.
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
    Validation

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from subsetopt import BestSubset, Tuned
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> r2 = validate(Tuned(BestSubset(), by="bic"), X, y, resamples=20).scores.loc["r2"]
    >>> print(f"{r2.apparent:.2f}", r2.corrected < r2.apparent)
    0.51 True
    """
    plan = Plan(resamples=resamples, subsample=None, n_jobs=n_jobs, random_state=random_state, verbose=verbose)
    per_row = (sample_weight, offset, strata, clusters)
    return fit_and_resample("validate", validation_of, method, X, y, per_row, row_groups, plan, time_limit)
