"""One path of a tuning run, fitted on some rows and scored on others."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any, NamedTuple

from subsetopt.core.clock import Clock
from subsetopt.core.solution import Solution
from subsetopt.errors import GapWarning
from subsetopt.estimators.base import LinearModel, Sample
from subsetopt.estimators.convex import RelaxedLasso
from subsetopt.estimators.path import Path
from subsetopt.estimators.subset import ExactSubset
from subsetopt.numerics.arrays import Floats
from subsetopt.selection.scoring import Rows, Scorer


class Sweep(NamedTuple):
    """One path to fit: an estimator with the grid's other parameters set, and the values to take."""

    estimator: LinearModel
    setting: dict[str, Any]
    values: Any
    relaxes: Any


class Swept(NamedTuple):
    settings: list[dict[str, Any]]
    unproved: int
    interrupted: bool
    path: Path | None
    scores: Floats | None


def fit_path(sweep: Sweep, sample: Sample, **changes: Any) -> Path:
    estimator = sweep.estimator
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Stopped|Interrupted", GapWarning)  # reported once, for the whole call
        if isinstance(estimator, RelaxedLasso):
            solutions = estimator._relaxed(sample, sweep.values, sweep.relaxes)
        elif isinstance(estimator, ExactSubset):
            sizes = estimator._path_sizes(sample, sweep.values)
            solutions = estimator._solve_sizes(sample, sizes, survey=estimator.k is None, **changes)
        else:
            solutions = estimator._solve_path(sample, sweep.values)
    solutions = [replace(solution, setting=solution.setting | sweep.setting) for solution in solutions]
    return Path(estimator._with(), sample.design, sample.classes, solutions)


def unproved(solution: Solution) -> bool:
    proof = solution.certificate
    return (
        proof is not None
        and proof.status != "optimal"
        and not (proof.solver == "boolean_relaxation" and proof.status == "open")
    )


def sweep_rows(sweep: Sweep, train: Rows, test: Rows | None, scorer: Scorer, keep: bool, seconds: float) -> Swept:
    """Fit a path from the raw rows, so that scaling and selection are redone, and score it on others."""
    clock = Clock(seconds)
    sample = replace(sweep.estimator._sample(train.table, train.y, train.weight), clock=clock)
    path = fit_path(sweep, sample)
    scores = None if test is None else scorer(test, path.predict(test.table), path.classes)
    settings, open_count = ([solution.setting for solution in path.solutions], sum(map(unproved, path.solutions)))
    return Swept(settings, open_count, clock.interrupted, path if keep else None, scores)


def sweep_fold(sweep: Sweep, rows: Rows, split: tuple[Any, Any], scorer: Scorer, seconds: float) -> Swept:
    return sweep_rows(sweep, rows.take(split[0]), rows.take(split[1]), scorer, False, seconds)
