"""The candidates of a tuning run: paths that are fitted, and scored on held-out rows or by a criterion."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import ParameterGrid

from subsetopt.core.clock import Clock
from subsetopt.data.rows import Rows
from subsetopt.errors import InputError, listing
from subsetopt.estimators.base import Grid, LinearModel
from subsetopt.estimators.path import Path
from subsetopt.exact.criteria import QUASI, Criterion
from subsetopt.numerics.arrays import Floats
from subsetopt.selection.jobs import run_jobs
from subsetopt.selection.scoring import Scorer, Split, average


@dataclass(frozen=True)
class Sweep:
    """One path to fit: an estimator with the grid's other parameters set, and the part of the grid that it covers."""

    estimator: LinearModel
    setting: dict[str, Any]
    grid: Grid

    def fit(self, rows: Rows, clock: Clock) -> Path:
        return self.estimator.tuning_path(self.estimator.prepare(rows, clock), self.grid).with_setting(self.setting)

    def like(self, path: Path) -> Sweep:
        """Return a sweep fixed to this path's k or alpha values and its dispersion, for refitting on folds."""
        estimator = self.estimator
        if estimator.profiles_dispersion() and estimator.loss_function().needs_estimates:
            estimator = estimator.with_params(dispersion=vars(path.design.loss)["dispersion"])
        values = list(dict.fromkeys(path.values.tolist()))
        return replace(self, estimator=estimator, grid={**self.grid, path.parameter: values})


class Candidates(NamedTuple):
    paths: list[Path]
    scores: Floats  # of their models, path by path
    errors: Floats  # standard errors of those
    proved: bool  # every exact fit behind the scores was made, and proved
    overdispersion: float | None = None  # that a quasi-likelihood was divided by


def sweeps_of(estimator: LinearModel, grid: Grid) -> list[Sweep]:
    if unknown := set(grid) - set(estimator.get_params()):
        raise InputError(f"grid names {listing(unknown)}, which {type(estimator).__name__} does not have.")
    path_grid = estimator.path_grid(grid)
    settings = ParameterGrid({name: list(values) for name, values in grid.items() if name not in path_grid})
    return [Sweep(estimator.with_params(**setting), setting, path_grid) for setting in settings]


def _is_proved(path: Path) -> bool:
    if path.criterion_certificate is not None:
        return path.criterion_certificate.proved
    return all(solution.certificate is None or solution.certificate.proved for solution in path.solutions)


def _without_errors(paths: list[Path], scores: Sequence[float] | Floats) -> Candidates:
    return Candidates(paths, np.array(scores), np.full(len(scores), np.nan), all(map(_is_proved, paths)))


def by_criterion(
    sweeps: list[Sweep], rows: Rows, name: str, penalty: float | None, overdispersion: float | None, clock: Clock
) -> Candidates:
    paths, scores = [], []
    for position, sweep in enumerate(sweeps):
        sample = sweep.estimator.prepare(rows, clock.share(1 / (len(sweeps) - position)))
        criterion = Criterion(name, sample.design, sample.problem, penalty, overdispersion)
        paths.append(sweep.estimator.criterion_path(sample, sweep.grid, criterion).with_setting(sweep.setting))
        scores += [criterion(solution) for solution in paths[-1].solutions]
    return _without_errors(paths, scores)._replace(overdispersion=criterion.overdispersion if name in QUASI else None)


def by_validation(sweeps: list[Sweep], rows: Rows, held_out: Rows, scorer: Scorer, clock: Clock) -> Candidates:
    paths = run_jobs([partial(sweep.fit, rows) for sweep in sweeps], 1, clock, reserve=0.5)
    scores = [
        scorer.on_rows(partial(path.predict, clusters=held_out.clusters), path.classes, held_out) for path in paths
    ]
    return _without_errors(paths, np.concatenate(scores))


def _on_fold(sweep: Sweep, rows: Rows, split: Split, scorer: Scorer, clock: Clock) -> tuple[dict[str, float], bool]:
    """Return a fold's scores by setting, and whether its fits were proved. Scaling and selection are redone."""
    path = sweep.fit(rows.take(split[0]), clock)
    settings = [repr(solution.setting) for solution in path.solutions]
    return dict(zip(settings, scorer.on_fold(path.predict, path.classes, rows, split), strict=True)), _is_proved(path)


def by_folds(
    sweeps: list[Sweep], rows: Rows, splits: list[Split], scorer: Scorer, n_jobs: int | None, clock: Clock
) -> Candidates:
    paths = run_jobs([partial(sweep.fit, rows) for sweep in sweeps], 1, clock, reserve=len(sweeps) * (len(splits) + 1))
    sweeps = [sweep.like(path) for sweep, path in zip(sweeps, paths, strict=True)]
    jobs = [partial(_on_fold, sweep, rows, split, scorer) for split in splits for sweep in sweeps]
    needed = 2 * len(sweeps) if sweeps[0].estimator.certifies else None
    results = run_jobs(jobs, n_jobs, clock, reserve=1, needed=needed)
    done = splits[: len(results) // len(sweeps)]
    table = []
    for (scores, _), path in zip(results, paths * len(done), strict=False):
        # A fold's path may end early.
        table += [scores.get(repr(solution.setting), np.nan) for solution in path.solutions]
    weights = np.array([rows.weight_of(test) for _, test in done])
    proved = len(done) == len(splits) and all(proved for _, proved in results)
    return Candidates(paths, *average(np.reshape(table, (len(done), -1)), weights), proved)
