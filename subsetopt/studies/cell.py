"""One repetition of one setting, for every method: the unit that is run and saved."""

from __future__ import annotations

import importlib
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier

from subsetopt.errors import InputError
from subsetopt.estimators.base import is_method
from subsetopt.estimators.catalogue import method_name
from subsetopt.numerics.arrays import Floats
from subsetopt.numerics.jit.kernel import compiling_at_once
from subsetopt.numerics.jit.waiting import working_time
from subsetopt.numerics.threads import single_blas_thread
from subsetopt.selection.certify import certify
from subsetopt.selection.tuned import Tuned
from subsetopt.studies import metrics, observed
from subsetopt.studies.simulation import Setting, Simulation
from subsetopt.studies.spec import Method

AT_MINIMUM = 1e-6  # the gap within which an iterative method counts as there

Data = tuple[Any, Any]


def _fit(method: Method, true_size: int, train: Data, validation: Data | None) -> tuple[Any, list[Any]]:
    """The chosen model, and the solutions that it was chosen from."""
    estimator = clone(method.estimator)
    grid = dict(method.grid)
    known = method.size == "known"
    if not is_method(estimator) or (estimator.along == "alpha" and estimator.alpha is not None and not grid):
        return estimator.fit(*train), []
    if estimator.along == "k" and known and not grid:
        return estimator.with_params(k=true_size).fit(*train), []
    if estimator.along == "k" and (known or method.sizes):
        grid["k"] = [true_size] if known else [round(share * true_size) for share in method.sizes]
    if validation is None:
        raise InputError("No rows are left to tune on. Lower n, or give the method size='known' and no grid.")
    tuned = Tuned(estimator, "validation", grid=grid, validation=validation).fit(*train)
    places = [(path, position) for path in tuned.paths_ for position in range(len(path))]
    solutions = [path.solutions[position] for path, position in places]
    if estimator.along == "k" or not known:
        return tuned.best_, solutions
    distances = [abs(len(solution.support) - true_size) for solution in solutions]
    path, position = places[np.lexsort(np.array([tuned.table_["score"], distances]))[0]]
    return path[position], solutions


class _Draw(NamedTuple):
    """The data of one repetition."""

    setting: Setting
    truth: Simulation | None  # None for a real response
    train: Data
    validation: Data | None
    test: Data | None


def _draw(setting: Setting, repetition: int, seed: int) -> _Draw:
    if setting.design == "observed":
        return _Draw(setting, None, *observed.split(setting, repetition, seed))
    truth = Simulation(setting, repetition, seed)
    train, validation = truth.sample(), truth.sample()
    return _Draw(setting, truth, train, validation, truth.sample() if setting.task == "classification" else None)


def _quality(draw: _Draw, coefficients: Floats, intercept: float) -> dict[str, float]:
    if draw.truth is None:
        return observed.held_out_metrics(draw.setting.task, coefficients, intercept, draw.test)
    row = metrics.selection_metrics(draw.truth, coefficients)
    if draw.test is None:
        return row | metrics.regression_metrics(draw.truth, coefficients, intercept)
    return row | metrics.classification_metrics(draw.test[0] @ coefficients + intercept, draw.test[1])


def _against_own_minimum(model: Any, train: Data) -> dict[str, Any]:
    """Return how far a fit is from the global minimum of its objective, if the search takes that."""
    try:
        proof = getattr(model, "certificate_", None) or certify(*train, model, objective="own", gap_tol=AT_MINIMUM)
    except InputError:
        return {}
    if proof.status == "interrupted":
        raise KeyboardInterrupt
    is_known = proof.proved or proof.better is not None
    return {"own_gap": proof.gap, "at_global_minimum": float(proof.proved) if is_known else None}


def _row(method: Method, draw: _Draw, with_own_gap: bool) -> dict[str, Any]:
    began = working_time()
    model, solutions = _fit(method, draw.setting.s, draw.train, draw.validation)
    row: dict[str, Any] = {"seconds": working_time() - began, "status": "ok"}
    model = getattr(model, "best_estimator_", model)
    row |= _quality(draw, np.ravel(model.coef_), float(np.ravel(model.intercept_)[0]))
    if draw.truth and solutions and method.size == "tuned":
        row |= metrics.path_metrics(draw.truth, [solution.support for solution in solutions])
    if with_own_gap:
        row |= _against_own_minimum(model, draw.train)
    if proof := getattr(model, "certificate_", None):
        row |= metrics.solve_metrics(proof)
        proofs = [solution.certificate for solution in solutions] or [proof]
        if proof.solver != "boolean_relaxation":
            row |= {
                "subsets": len(proofs),
                "subsets_proved": sum(p.proved for p in proofs),
                "largest_gap": max(p.gap for p in proofs),
            }
    return row


def run_cell(
    setting: Setting, repetition: int, seed: int, methods: Mapping[str, Method], with_own_gap: bool = False
) -> list[dict[str, Any]]:
    """One row per method that suits the setting's task. A method that fails gets the status "failed"."""
    classifies = setting.task == "classification"
    methods = {name: method for name, method in methods.items() if is_classifier(method.estimator) == classifies}
    if any(getattr(method.estimator, "solver", "auto") not in ("auto", "native") for method in methods.values()):
        for module in ("solve", "highs", "scip"):  # so that the first method is not charged for the imports
            importlib.import_module(f"subsetopt.mio.{module}")
        importlib.import_module("cvxpy")
    rows = {}
    with single_blas_thread(), compiling_at_once(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        draw = _draw(setting, repetition, seed)
        for name, method in methods.items():
            try:
                rows[name] = _row(method, draw, with_own_gap)
            except Exception as error:
                rows[name] = {"status": "failed", "error": f"{type(error).__name__}: {error}"}
            if rows[name]["status"] == "interrupted":
                raise KeyboardInterrupt
    lasso = {m.size: rows[name].get("seconds") for name, m in methods.items() if method_name(m.estimator) == "lasso"}
    optimum = min(
        (row["objective"] for name, row in rows.items() if "objective" in row and methods[name].labels), default=None
    )
    for name, row in rows.items():
        if "seconds" in row and (unit := lasso.get(methods[name].size)):
            row["relative_time"] = row["seconds"] / unit
        if "history" in row:
            is_shared = optimum is not None and methods[name].labels
            row["primal_integral"] = metrics.gap_integral(row["history"], optimum if is_shared else row["objective"])
        if optimum and "start_objective" in row:
            row["start_excess"] = row["start_objective"] / optimum - 1
    return [
        setting.describe() | {"repetition": repetition, "method": name, **methods[name].labels} | row
        for name, row in rows.items()
    ]
