"""One run of a method on one resample, and what can go wrong in it."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from subsetopt.core.clock import Clock
from subsetopt.data.rows import Rows
from subsetopt.errors import InputError, SeparationError
from subsetopt.numerics.arrays import Floats, Ints, Support, indices
from subsetopt.selection.methods import BARE, chosen_model, fit_to_rows, inner_of, own_limit, unfitted
from subsetopt.selection.sampling import Units, repeated, reweighted, shortfall

FAR_APART = 12.0  # linear predictors within this range are not running off to infinity

Measure = Callable[[Any, Rows], Mapping[str, tuple[float, float]]]  # from a run's model and its resample


@dataclass(frozen=True)
class Run:
    """The result of one resample. If it gave no model, `features` is None and `note` says why."""

    features: Support | None = None
    columns: Ints = field(default_factory=lambda: indices([]))
    coefficients: Floats = field(default_factory=lambda: np.empty((1, 0)))  # by output; NaN where they mean nothing
    proved: bool = False
    separated: bool = False
    lost_level: bool = False
    note: str = ""
    scores: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # on the resample, and on all rows


def _is_separated(model: Any, rows: Rows) -> bool:
    """Return whether the data are separated on the model's features and its loss has reached the infimum."""
    if not model.loss_function().smooth:
        return False
    if np.ptp(model.predictor().linear(rows.table)[rows.weights > 0]) < FAR_APART:
        return False
    sample = model.prepare(rows)
    fit = sample.problem.refit(sample.design.locate(model.support_, "The model"))
    return bool(sample.problem.diverges(fit) and model.loss_ <= fit.value + 1e-6)


def _without_rows(model: Any, rows: Rows, columns: Ints) -> Any:
    """Return a mask of the factor columns whose level, or whose reference level, has no rows."""
    encoding = model.encoding_
    present = (rows.weights > 0) * 1.0
    owners = encoding.feature_of[columns]
    lost = np.zeros(len(columns), dtype=bool)
    for feature in set(owners.tolist()) & set(encoding.levels):
        in_factor = owners == feature
        counts = present @ rows.table.matrix[:, columns[in_factor]]
        lost[in_factor] = (counts == 0) | (encoding.drop_first and counts.sum() == present.sum())
    return lost


def _describe(model: Any, rows: Rows, proved: bool) -> Run:
    columns = np.flatnonzero(model.support_[model.encoding_.feature_of])
    coefficients = np.atleast_2d(model.coef_)[:, columns]
    separated = _is_separated(model, rows)
    lost = _without_rows(model, rows, columns)
    return Run(
        features=tuple(np.flatnonzero(model.support_).tolist()),
        columns=columns,
        coefficients=np.where(lost | separated, np.nan, coefficients),
        proved=proved,
        separated=separated,
        lost_level=bool(lost.any()),
    )


@dataclass(frozen=True)
class Resampling:
    """The method, data and sampling scheme that all resamples share."""

    method: Any  # unfitted
    rows: Rows
    groups: Ints | None
    units: Units
    subsample: float | None
    measure: Measure | None = None

    def _fit(self, seed: int, clock: Clock) -> Run:
        random = np.random.default_rng(seed)
        units = self.units
        groups = self.groups
        if self.subsample is None:
            taken = units.with_replacement(random)
        else:
            taken = units.without_replacement(self.subsample, random)
        if self.rows.clusters is not None and self.subsample is None:
            rows, sources = repeated(self.rows, taken[units.block_of])
            groups = units.block_of[sources]
            weight_kind = "counts" if units.counted else "relative"
        else:
            weights, weight_kind = units.draw(taken)
            rows = reweighted(self.rows, weights)
        method = unfitted(self.method, weight_kind=weight_kind, **BARE)
        inner = inner_of(method)
        if lacking := shortfall(rows, rows.weights, inner.loss_function()):
            return Run(note=f"The resample has {lacking}.")
        if rows.estimates:
            again = inner.rows_of(rows.table, rows.y, rows.weight, rows.offset, rows.strata)
            rows = replace(rows, estimates=again.estimates)
        proved = fit_to_rows(method, rows, groups, clock.share(1.0, own_limit(method)))
        model = chosen_model(method)
        run = _describe(model, rows, proved)
        return run if self.measure is None else replace(run, scores=self.measure(model, rows))

    def run(self, seed: int, clock: Clock) -> Run:
        """Fit one resample. The seed alone determines it, so the result does not depend on the worker."""
        with clock.trapping(), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            try:
                run = self._fit(seed, clock)
            except SeparationError as error:
                return Run(separated=True, note=str(error))
            except InputError as error:
                return Run(note=str(error))
        return replace(run, note=str(caught[0].message)) if caught and not run.note else run
