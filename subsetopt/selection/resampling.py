"""Rerunning a method on many resamples, as `stability` and `validate` both do."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from subsetopt.core.clock import Clock
from subsetopt.core.progress import Progress
from subsetopt.data.cross_products import refuse_sums
from subsetopt.data.rows import Rows
from subsetopt.errors import GapWarning, InputError, check_count, check_number
from subsetopt.numerics.arrays import Ints, Table
from subsetopt.report.resampled import Resampled
from subsetopt.selection.grouping import group_codes, groups_in, random_source
from subsetopt.selection.jobs import stream_jobs
from subsetopt.selection.methods import chosen_model, complete, fit_to_rows, inner_of, own_limit, unfitted
from subsetopt.selection.resample import Measure, Resampling, Run
from subsetopt.selection.sampling import Units

Result = TypeVar("Result", bound=Resampled)

TIME_LIMIT = 300.0
LEAST_SECONDS = 1.0  # for a run: fewer runs are better than many that are cut short as they start
FIRST_SHARE = 0.2  # of the time, for the fit to all rows


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The parameters of `stability` and `validate` that say how to resample."""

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


def feature_names(model: Any, features: Any) -> tuple[str, ...]:
    return tuple(map(model.encoding_.name, features))


def _run_table(model: Any, runs: list[Run]) -> pd.DataFrame:
    rows = [
        {
            "fitted": run.features is not None,
            "proved": run.proved and model.certifies,
            "separated": run.separated,
            "lost_level": run.lost_level,
            "features": None if run.features is None else feature_names(model, run.features),
            "note": run.note,
        }
        for run in runs
    ]
    return pd.DataFrame(rows)


class Resamples(NamedTuple):
    runs: list[Run]
    record: dict[str, Any]  # the fields of a `Resampled`


def run_resamples(
    fitted: Any, rows: Rows, groups: Ints | None, plan: Plan, clock: Clock, measure: Measure | None = None
) -> Resamples:
    """Rerun a method that is fitted to these rows on each resample. Raises `InputError` if none gives a model."""
    groups = groups_in(rows, groups)
    if rows.clusters is not None and plan.subsample is None and hasattr(getattr(fitted, "cv", None), "__len__"):
        raise InputError("A bootstrap sample of clusters has rows of its own, so folds cannot be given row by row.")
    units = Units.of(rows, groups, inner_of(fitted).weighting(rows))
    if units.count < 2:
        raise InputError(f"Resampling needs two {units.name} or more, but there is only one.")
    method = unfitted(fitted) if plan.n_jobs in (None, 1) else unfitted(fitted, n_jobs=None)  # the cores are taken
    with clock.trapping():
        runs = _run_all(Resampling(method, rows, groups, units, plan.subsample, measure), plan, clock)
    if all(run.features is None for run in runs):
        raise InputError(f"None of the {len(runs)} resamples gave a model. In the first: {runs[0].note}")
    kind = "bootstrap samples of" if plan.subsample is None else f"subsamples of {100 * plan.subsample:.3g}% of"
    record = {
        "model": fitted,
        "runs": _run_table(chosen_model(fitted), runs),
        "requested": plan.resamples,
        "status": "complete" if len(runs) == plan.resamples else "interrupted" if clock.interrupted else "time_limit",
        "scheme": f"{kind} the {units.count:,} {units.name}",
        "seconds": clock.elapsed,
    }
    return Resamples(runs, record)


def fit_and_resample(
    caller: str,
    analyse: Callable[[Any, Rows, Ints | None, Plan, Clock], Result],
    method: Any,
    X: Table,
    y: Any,
    per_row: tuple[Any, ...],
    row_groups: Any,
    plan: Plan,
    time_limit: float | None,
) -> Result:
    """Fit the method to all rows, `analyse` it on resamples within the same time limit, and warn of any shortfall."""
    method = unfitted(complete(method, caller))
    clock = Clock(time_limit)
    refuse_sums(X, caller)
    rows = inner_of(method).rows_of(X, y, *per_row)
    groups = group_codes(row_groups, len(rows))
    with clock.trapping():
        proved = fit_to_rows(method, rows, groups, clock.share(FIRST_SHARE, own_limit(method)))
        result = analyse(method, rows, groups, plan, clock)
    if not proved:
        warnings.warn("The fit to all rows was not proved optimal.", GapWarning, stacklevel=3)
    result.warn(stacklevel=4)
    return result
