"""Methods side by side on the same folds, each set against the certified optimum."""

from __future__ import annotations

import warnings
from collections import ChainMap
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from subsetopt.core.clock import Clock
from subsetopt.data.cross_products import refuse_sums
from subsetopt.data.rows import Rows
from subsetopt.errors import GapWarning, InputError, SeparationError, check_choice, listing
from subsetopt.estimators.catalogue import default_methods, group_methods, make_method, method_name
from subsetopt.exact.certified import NOT_TRIED
from subsetopt.numerics.arrays import Ints, Table
from subsetopt.selection.certify import OBJECTIVES, certify_own, certify_with, rival_of
from subsetopt.selection.grouping import group_codes
from subsetopt.selection.jobs import Job, run_jobs
from subsetopt.selection.methods import BARE, chosen_model, complete, fit_to_rows, inner_of, unfitted
from subsetopt.selection.scoring import Scorer, Split, average, folds
from subsetopt.selection.tuned import Tuned

RIDGES = (0.01, 0.1, 1.0)
COLUMNS = ["method", "size", "error", "standard_error", "seconds", "gap", "excess", "status", "proved", "features"]
OWN_COLUMNS = ["own_gap", "own_status"]


class Trial(NamedTuple):
    proved: bool  # every exact fit behind it
    seconds: float
    model: Any = None
    score: float = np.nan


def _fit(method: Any, rows: Rows, groups: Ints | None, clock: Clock) -> Trial:
    method = unfitted(method, **BARE)
    stopwatch = Clock()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", GapWarning)
        warnings.filterwarnings("default", NOT_TRIED)  # no column of the table shows that
        proved = fit_to_rows(method, rows, groups, clock)
    return Trial(proved, stopwatch.elapsed, chosen_model(method))


def _on_fold(method: Any, rows: Rows, groups: Ints | None, split: Split, scorer: Scorer, clock: Clock) -> Trial:
    trial = _fit(method, rows.take(split[0]), None if groups is None else groups[split[0]], clock)
    predictor = trial.model.predictor()
    score = scorer.on_fold(lambda *table: predictor.scores(*table)[:, None], predictor.classes, rows, split)[0]
    return trial._replace(model=None, score=float(score))


def _certified(model: Any, rows: Rows, clock: Clock) -> dict[str, Any]:
    rival = rival_of(model, {"ridge": model.ridge if model.certifies and not hasattr(model, "method") else 0.0})
    has_rival = model.predictor().loss.family in rival.families
    sample = (rival if has_rival else model).prepare(rows, clock)
    row = {"features": tuple(model.selected_), "size": len(sample.design.locate(model.support_, "support"))}
    if not has_rival:
        return row | {"gap": np.nan, "excess": np.nan, "status": "not certified"}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            proof = certify_with(rival, sample, model, survey=True)
        except SeparationError:
            return row | {"gap": np.nan, "excess": np.nan, "status": "separated"}
    excess = 1 - proof.better_objective / proof.objective if proof.better_objective is not None else 0.0
    # A bound of 0 says nothing, unless it is attained.
    certified = proof.proved or proof.lower_bound > 0 or proof.better_objective == 0
    if proof.proved:
        status = "optimal"
    elif proof.better is not None:
        status = "beaten"
    else:
        status = "unproved" if certified else "not certified"
    return row | {"gap": proof.gap if certified else np.nan, "excess": excess, "status": status}


def _own_gap(model: Any, rows: Rows, clock: Clock) -> dict[str, Any]:
    """Return how far a fit is from the global minimum of its own objective, where the search takes that."""
    proof = model.certificate_ if model.certifies else None
    if proof is None:
        with suppress(InputError), warnings.catch_warnings(action="ignore"):
            proof = certify_own(model, model.prepare(rows, clock))
    if proof is None or not (proof.proved or proof.lower_bound > 0):
        return {"own_gap": np.nan, "own_status": "not certified"}
    status = "optimal" if proof.proved else "unproved" if proof.better is None else "beaten"
    return {"own_gap": proof.gap, "own_status": status}


def _scale(method: Any) -> tuple[bool, ...]:
    """Return the properties that methods must share for one score to apply to all their linear predictors."""
    loss = method.loss_function()
    return loss.classifies, loss.survival, loss.in_units_of_y, bool(method.fit_intercept)


def _by_name(name: str, options: dict[str, Any], tuning: dict[str, Any]) -> Any:
    method = make_method("best_subset" if name == "best_subset_ridge" else name, options)
    if name in ("best_subset_ridge", "elastic_net"):  # a ridge, unlike l1_ratio, has no unit
        return Tuned(method, grid={"ridge": RIDGES}, **tuning)
    return method


def _named(methods: Any, tuning: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    """Name the methods, and wrap in `Tuned` those whose k or alpha is not set."""
    if methods is None:
        methods = list(default_methods(options))
    elif isinstance(methods, str) or hasattr(methods, "fit"):
        methods = [methods]
    pairs = list(methods.items()) if isinstance(methods, Mapping) else [(None, method) for method in methods]
    if options and not any(isinstance(method, str) for _, method in pairs):
        raise InputError(
            f"{listing(options)} applies to the default methods and those given by name. Set it on each of yours."
        )
    named: dict[str, Any] = {}
    for given, method in pairs:
        if isinstance(method, str):
            spelled = method.replace("-", "_").lower()
            given = given or spelled
            method = _by_name(spelled, options, tuning)
        method = complete(method, "compare", **tuning)
        name = base = given or method_name(inner_of(method))
        while name in named:
            name = f"{base}_{len(named) + 1}" if name == base else name + "_"
        named[name] = method
    if not named:
        raise InputError("There are no methods to compare.")
    return named


def compare(
    X: Table,
    y: Any = None,
    methods: Any = None,
    *,
    cv: Any = 5,
    inner_cv: Any = 5,
    scoring: str | None = None,
    sample_weight: Any = None,
    offset: Any = None,
    strata: Any = None,
    clusters: Any = None,
    row_groups: Any = None,
    objective: str = "subset",
    time_limit: float | None = 120.0,
    n_jobs: int | None = None,
    random_state: Any = 0,
    **options: Any,
) -> pd.DataFrame:
    """Cross-validate methods on the same folds, tuning inside each, and certify what each chooses on all rows.

    Parameters
    ----------
    X, y, sample_weight, offset, strata, clusters : as for `fit`
        Folds keep clusters whole, so the error is that of predictions for new ones.
    methods : list or dict of estimators or of names such as "lasso", or None
        One whose k or alpha is None is tuned by `inner_cv`; one that has it set is fitted as it is.
        By default: best subset without and with a ridge, forward stepwise, lasso, relaxed lasso,
        elastic net, MCP and SCAD, or those of them that take the loss and any clusters. Factors or groups add the
        group penalties.
    cv, inner_cv, scoring, n_jobs, random_state : as in `Tuned`
    row_groups : a label for each row. Rows that share one stay together, in the outer folds and in the inner ones.
    objective : {"subset", "own"}
        "own" adds `own_gap` and `own_status`: how far each fit is from the global minimum of its own objective.
    time_limit : seconds for all exact fits and certificates together
    **options : `loss`, `include`, `exclude`, `groups` and such, for the default methods and those given by name

    Returns
    -------
    DataFrame
        One row per method. `error` and `standard_error` are held out, and `attrs["scoring"]` names the
        score. `size`, `seconds` and `features` are those of the fit to all rows. That subset, refitted,
        is at most `gap` and at least `excess` above the best of its size. `proved` is False if an exact
        fit inside the method was left with a gap. Where no bound was found in the time, `gap` is NaN.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from subsetopt import BestSubset, Lasso
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> compare(X, y, [BestSubset(k=5), Lasso(alpha=8)])[["method", "size", "status"]].values.tolist()
    [['best_subset', 5, 'optimal'], ['lasso', 4, 'beaten']]
    """
    checks = [_certified, _own_gap] if check_choice("objective", objective, OBJECTIVES) == "own" else [_certified]
    tuning = {"cv": inner_cv, "scoring": scoring, "random_state": random_state}
    named = _named(methods, tuning, options)
    inner = {name: inner_of(method) for name, method in named.items()}
    first = next(iter(inner.values()))
    if len({_scale(method) for method in inner.values()}) > 1:
        raise InputError(
            "The methods must be all regressors or all classifiers, and agree on the link and on fit_intercept."
        )
    limit = Clock(time_limit).limit
    refuse_sums(X, "compare")
    rows = first.rows_of(X, y, sample_weight, offset, strata, clusters)
    if methods is None and (whole := group_methods(options, rows)):
        named |= _named(whole, tuning, {})
        inner |= whole
    if methods is None and rows.clusters is not None:
        named = {name: method for name, method in named.items() if inner[name].takes_clusters}
    for name in named:
        inner[name].check_clusters(rows)
    scorer = Scorer.of(first, scoring, rows)
    groups = group_codes(row_groups, len(rows))
    splits = folds(cv, rows, scorer.loss, row_groups, random_state)
    trials: dict[str, list[Trial]] = {}
    for exact in (False, True):  # the methods that ignore the time limit go first
        clock = Clock(limit if exact else None)
        names = [name for name in named if inner[name].certifies == exact]
        jobs: list[Job] = []
        for name in names:
            jobs += [partial(_on_fold, named[name], rows, groups, split, scorer) for split in splits]
            jobs.append(partial(_fit, named[name], rows, groups))
        with clock.trapping() if exact else nullcontext():
            done = iter(run_jobs(jobs, n_jobs, clock, reserve=len(named) / 3))
        trials |= {name: list(islice(done, len(splits) + 1)) for name in names}
    with clock.trapping():
        models = [trials[name][-1].model for name in named]
        found = iter(run_jobs([partial(check, model, rows) for model in models for check in checks], n_jobs, clock))
    proofs = [dict(ChainMap(*islice(found, len(checks)))) for _ in models]
    weights = np.array([rows.weights[test].sum() for _, test in splits])
    table = []
    for name, proof in zip(named, proofs, strict=True):
        error, spread = average(np.array([[trial.score] for trial in trials[name][:-1]]), weights)
        scores = {"error": error[0], "standard_error": spread[0], "proved": all(trial.proved for trial in trials[name])}
        table.append({"method": name, "seconds": trials[name][-1].seconds} | proof | scores)
    frame = pd.DataFrame(table, columns=COLUMNS + OWN_COLUMNS * (objective == "own"))
    frame.attrs["scoring"] = scorer.name
    return frame
