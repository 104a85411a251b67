"""Methods side by side on the same folds, each set against the certified optimum."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier

from subsetopt.core.clock import Clock
from subsetopt.data.encoding import encode
from subsetopt.errors import GapWarning, InputError, SeparationError, listing
from subsetopt.estimators.base import LinearModel
from subsetopt.estimators.catalogue import default_methods, method_name
from subsetopt.numerics.arrays import Table
from subsetopt.selection.certify import certify_with, rival_of
from subsetopt.selection.jobs import run_jobs
from subsetopt.selection.scoring import Rows, Scorer, average, folds
from subsetopt.selection.tuned import Tuned

RIDGES = (0.01, 0.1, 1.0)


class Trial(NamedTuple):
    score: float
    proved: bool
    interrupted: bool
    row: dict[str, Any]


def _fit(method: Any, rows: Rows, seconds: float) -> tuple[Any, bool]:
    """The fitted model, and whether every exact fit behind it was proved."""
    method = clone(method)
    if hasattr(getattr(method, "estimator", method), "time_limit"):
        method.time_limit = seconds
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", GapWarning)
        method.fit(rows.table, rows.y, rows.weight)
    model = getattr(method, "best_", method)
    proof = getattr(model, "certificate_", None)
    return model, getattr(method, "proved_", proof is None or proof.proved)


def _interrupted(model: Any) -> bool:
    return hasattr(model, "certificate_") and model.certificate_.status == "interrupted"


def _on_fold(method: Any, rows: Rows, split: tuple[Any, Any], scorer: Scorer, seconds: float) -> Trial:
    model, proved = _fit(method, rows.take(split[0]), seconds)
    test = rows.take(split[1])
    score = scorer(test, model._linear(test.table)[:, None], getattr(model, "classes_", None))[0]
    return Trial(float(score), proved, _interrupted(model), {})


def _on_all(method: Any, rows: Rows, seconds: float) -> Trial:
    clock = Clock()
    model, proved = _fit(method, rows, seconds)
    return Trial(np.nan, proved, _interrupted(model), {"seconds": clock.elapsed, "model": model})


def _certified(model: Any, rows: Rows, seconds: float) -> Trial:
    clock, row = Clock(seconds), {"features": tuple(model.selected_), "gap": np.nan, "excess": np.nan}
    exact = hasattr(model, "certificate_")
    rival = rival_of(model, {"ridge": model.ridge if exact else 0.0})
    sample = replace(rival._sample(rows.table, rows.y, rows.weight), clock=clock)
    row["size"] = len(sample.design.locate(model.support_, "support"))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            proof = certify_with(rival, sample, model, survey=True)
        except SeparationError:
            return Trial(np.nan, True, clock.interrupted, row | {"status": "separated"})
    excess = 1 - proof.better_objective / proof.objective if proof.better_objective is not None else 0.0
    # A bound of 0 says nothing, unless it is attained.
    certified = proof.proved or proof.lower_bound > 0 or proof.better_objective == 0
    if proof.proved:
        status = "optimal"
    elif proof.better is not None:
        status = "beaten"
    else:
        status = "unproved" if certified else "not certified"
    row |= {"gap": proof.gap if certified else np.nan, "excess": excess, "status": status}
    return Trial(np.nan, True, clock.interrupted, row)


def _named(methods: Any, inner_cv: Any, scoring: str | None, seed: Any, options: dict[str, Any]) -> dict[str, Any]:
    """Name the methods, and wrap in `Tuned` those whose k or alpha is not set."""
    tuning = {"cv": inner_cv, "scoring": scoring, "random_state": seed}
    if methods is None:
        methods = default_methods(options)
        for name in {"best_subset_ridge", "elastic_net"} & set(methods):  # a ridge, unlike l1_ratio, has no unit
            methods[name] = Tuned(methods[name], grid={"ridge": RIDGES}, **tuning)
    elif options:
        raise InputError(f"{listing(options)} applies to the default methods only. Set it on each of yours.")
    named: dict[str, Any] = {}
    for given, method in methods.items() if isinstance(methods, Mapping) else ((None, method) for method in methods):
        inner = method.estimator if isinstance(method, Tuned) else method
        if not isinstance(inner, LinearModel):
            raise InputError(f"compare takes estimators of subsetopt, or Tuned ones; got {method!r}.")
        name = base = given or method_name(inner)
        while name in named:
            name = f"{base}_{len(named) + 1}" if name == base else name + "_"
        named[name] = Tuned(method, **tuning) if method is inner and getattr(inner, inner._along) is None else method
    if not named:
        raise InputError("There are no methods to compare.")
    return named


def compare(
    X: Table,
    y: Any,
    methods: Any = None,
    *,
    cv: Any = 5,
    inner_cv: Any = 5,
    scoring: str | None = None,
    sample_weight: Any = None,
    row_groups: Any = None,
    time_limit: float | None = 120.0,
    n_jobs: int | None = None,
    random_state: Any = 0,
    **options: Any,
) -> pd.DataFrame:
    """Cross-validate methods on the same folds, tuning inside each, and certify what each chooses on all rows.

    Parameters
    ----------
    methods : list or dict of estimators, or None
        One whose k or alpha is None is tuned by `inner_cv`; one that has it set is fitted as it is.
        By default: best subset without and with a ridge, forward stepwise, lasso, relaxed lasso,
        elastic net, MCP and SCAD, or those of them that take the loss.
    cv, scoring, n_jobs : as in `Tuned`
    row_groups : labels of the rows, for a splitter that keeps such groups together
    time_limit : seconds for all exact fits and certificates together
    **options : `loss`, `include`, `exclude`, `groups` and such, for the default methods

    Returns
    -------
    DataFrame
        One row per method. `error` and `standard_error` are held out, and `attrs["scoring"]` names the
        score. `size`, `seconds` and `features` are those of the fit to all rows. That subset, refitted,
        is at most `gap` and at least `excess` above the best of its size. `proved` is False if an exact
        fit inside the method was left with a gap. Where no bound was found in the time, `gap` is NaN.
    """
    named = _named(methods, inner_cv, scoring, random_state, options)
    inner = [getattr(method, "estimator", method) for method in named.values()]
    if len({(is_classifier(method), bool(method.fit_intercept)) for method in inner}) > 1:
        raise InputError("The methods must be all regressors or all classifiers, and agree on fit_intercept.")
    limit, scorer = Clock(time_limit).limit, Scorer.of(inner[0], scoring)
    rows = Rows.of(encode(X, inner[0].fit_intercept, inner[0].exclude), y, sample_weight)
    inner[0]._labels(rows.y, rows.weight, len(rows.y))
    splits = folds(cv, rows, is_classifier(inner[0]), row_groups, random_state)
    trials: dict[str, list[Trial]] = {}
    for exact in (False, True):  # the clock starts again after the methods that ignore it
        clock = Clock(limit)
        names = [name for name, method in zip(named, inner, strict=True) if hasattr(method, "time_limit") == exact]
        jobs: list[Any] = []
        for name in names:
            jobs += [
                *((_on_fold, (named[name], rows, split, scorer)) for split in splits),
                (_on_all, (named[name], rows)),
            ]
        done = iter(run_jobs(jobs, n_jobs, clock, reserve=len(named) / 3))
        trials |= {name: list(islice(done, len(splits) + 1)) for name in names}
    proofs = run_jobs([(_certified, (trials[name][-1].row["model"], rows)) for name in named], n_jobs, clock)
    weights, table = np.array([rows.weights[test].sum() for _, test in splits]), {}
    for name, proof in zip(named, proofs, strict=True):
        error, spread = average(np.array([[trial.score] for trial in trials[name][:-1]]), weights)
        scores = {"error": error[0], "standard_error": spread[0], "proved": all(trial.proved for trial in trials[name])}
        table[name] = trials[name][-1].row | proof.row | scores | {"method": name}
    columns = ["method", "size", "error", "standard_error", "seconds", "gap", "excess", "status", "proved", "features"]
    frame = pd.DataFrame([table[name] for name in named], columns=columns)
    frame.attrs["scoring"] = scorer.name
    return frame
