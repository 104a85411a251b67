"""From the options to an estimator."""

from __future__ import annotations

import tomllib
from pathlib import Path
from typing import Any

from subsetopt import constraints
from subsetopt.cli.data import Data
from subsetopt.cli.notices import notice
from subsetopt.cli.options import MethodOptions, Objective
from subsetopt.cli.values import assignments, parse_value
from subsetopt.data.reader.names import match_all
from subsetopt.errors import InputError, suggestion
from subsetopt.estimators.base import LinearModel
from subsetopt.estimators.catalogue import METHODS, make_method
from subsetopt.heuristics.starts import STARTS


def shared_parameters(objective: Objective, data: Data) -> dict[str, Any]:
    """Return the parameters that every method takes."""
    if objective.quantile is not None and objective.loss != "quantile":
        raise InputError("--quantile goes with --loss quantile.")
    if objective.dispersion is not None and objective.loss != "negative_binomial":
        raise InputError("--dispersion goes with --loss negative_binomial.")
    if objective.ties is not None and objective.loss != "cox":
        raise InputError("--ties goes with --loss cox.")
    common: dict[str, Any] = {
        "loss": objective.loss,
        "fit_intercept": not objective.no_intercept and (data.formula is None or data.formula.intercept),
        "standardize": not objective.no_standardize,
        "weight_kind": objective.weight_kind,
    }
    of_the_loss = {"quantile": objective.quantile, "dispersion": objective.dispersion, "ties": objective.ties}
    return data.options | common | {name: value for name, value in of_the_loss.items() if value is not None}


def _read_constraints(path: Path) -> list[Any]:
    """Read constraints from a TOML file, in which each [[Name]] table holds the arguments of that class."""
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        found = []
        for name, entries in tables.items():
            if name not in constraints.__all__:
                raise InputError(f"there is no constraint {name!r}. {suggestion(name, constraints.__all__)}")
            found += [
                getattr(constraints, name)(**entry) for entry in (entries if isinstance(entries, list) else [entries])
            ]
    except (ValueError, TypeError) as error:
        raise InputError(f"In {path}: {error}") from error
    return found


def _constraints(method: MethodOptions, data: Data) -> list[Any]:
    found = _read_constraints(method.constraints) if method.constraints else []
    if method.hierarchy:
        found.append(constraints.Hierarchy())
    if method.max_correlation is not None:
        found.append(constraints.MaxCorrelation(method.max_correlation))
    for names, sign, option in ((method.positive, 1, "--positive"), (method.negative, -1, "--negative")):
        found += [constraints.Sign(match_all(names, data.names, option), sign)] if names else []
    return found


def build(method: MethodOptions, data: Data, objective: Objective, threads: bool = True) -> LinearModel:
    names: tuple[str, ...] = ("k", "alpha", "ridge", "n_best", "within", "solver", "backend", "start", "gap_tol")
    names += ("checkpoint", "proof", "scheduler")
    options = {name: getattr(method, name) for name in names} | {"constraints": _constraints(method, data) or None}
    solver_options = {
        name: parse_value(value) for name, value in assignments(method.solver_option, "--solver-option").items()
    }
    options |= {"raw": method.raw or None, "solver_options": solver_options or None}
    options |= {"solver_seed": method.solver_seed, "node_limit": method.node_limit}
    options = {name: value for name, value in options.items() if value is not None} | shared_parameters(objective, data)
    options |= {name: parse_value(value) for name, value in assignments(method.set, "--set").items()}
    if method.start in METHODS.keys() - set(STARTS):
        options["start"] = make_method(str(method.start), shared_parameters(objective, data))
    model = make_method(method.method, options)
    if objective.time_limit is not None and not model.certifies:
        notice(f"--time-limit bounds exact solves only; {method.method} runs to its end.")
    running = {
        "time_limit": objective.time_limit if model.certifies else None,
        "n_jobs": objective.jobs if threads else None,
        "verbose": method.verbose or None,
    }
    return model.set_params(
        **{name: value for name, value in running.items() if value is not None and hasattr(model, name)}
    )
