"""The options that say which method to fit, and with what."""

from __future__ import annotations

import json
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from subsetopt import constraints
from subsetopt.cli.data import Data
from subsetopt.cli.notices import notice
from subsetopt.cli.table_options import Names
from subsetopt.core.losses import CLASSIFICATION
from subsetopt.data.names import match_all
from subsetopt.errors import InputError, suggestion
from subsetopt.estimators.base import LinearModel
from subsetopt.estimators.catalogue import make_method


@Parameter(name="*", group="Objective")
@dataclass(kw_only=True)
class Objective:
    loss: Literal["squared", "logistic", "hinge", "absolute", "quantile", "sqrt"] = "squared"
    """Logistic and hinge predict two classes."""
    quantile: float | None = None
    """For --loss quantile; 0.5 by default."""
    no_intercept: bool = False
    """Fit no intercept."""
    no_standardize: bool = False
    """Penalise the coefficients in original units."""
    weight_kind: Literal["auto", "counts", "relative"] = "auto"
    """Whether --weights repeat rows, or are relative as in R's lm. auto takes whole numbers for counts."""
    time_limit: float | None = None
    """Seconds for the exact solves: 60 by default, 120 for compare. inf is no limit."""
    jobs: Annotated[int | None, Parameter(name=["--jobs", "--n-jobs"])] = None
    """Threads for the search, or processes for folds; -1 is every core."""

    @property
    def classifies(self) -> bool:
        return self.loss in CLASSIFICATION

    def shared(self, data: Data) -> dict[str, Any]:
        """The parameters that every method takes."""
        if self.quantile is not None and self.loss != "quantile":
            raise InputError("--quantile goes with --loss quantile.")
        own: dict[str, Any] = {
            "loss": self.loss,
            "fit_intercept": not self.no_intercept,
            "standardize": not self.no_standardize,
        }
        own["weight_kind"] = self.weight_kind
        return data.options | own | ({} if self.quantile is None else {"quantile": self.quantile})


def parse_value(text: str) -> Any:
    """A number, a list and such in JSON's spelling, or else the text itself."""
    try:
        return json.loads(
            {"True": "true", "False": "false", "None": "null"}.get(text, "0" * text.startswith(".") + text)
        )
    except ValueError:
        return text


def assignments(items: list[str], option: str) -> dict[str, str]:
    for item in items:
        if "=" not in item:
            raise InputError(f"{option} takes NAME=VALUE; got {item!r}.")
    return {name.strip().replace("-", "_"): value for name, value in (item.split("=", 1) for item in items)}


def _read_constraints(path: Path) -> list[Any]:
    """Each [[Name]] table of the file holds the arguments of the constraint of that name."""
    try:
        tables, found = tomllib.loads(path.read_text(encoding="utf-8-sig")), []
        for name, entries in tables.items():
            if name not in constraints.__all__:
                raise InputError(f"there is no constraint {name!r}. {suggestion(name, constraints.__all__)}")
            found += [
                getattr(constraints, name)(**entry) for entry in (entries if isinstance(entries, list) else [entries])
            ]
    except (ValueError, TypeError) as error:
        raise InputError(f"In {path}: {error}") from error
    return found


@Parameter(name="*", group="Method")
@dataclass(kw_only=True)
class MethodOptions:
    method: str = "best_subset"
    """Such as lasso, relaxed_lasso, elastic_net, mcp, scad, forward or penalized_subset."""
    k: Annotated[int | None, Parameter(name=["--k", "-k"])] = None
    """The number of features; for path and tune, the largest."""
    alpha: float | None = None
    """The penalty's level, which is glmnet's lambda."""
    ridge: float | None = None
    """Added to the diagonal of the correlation matrix."""
    n_best: int | None = None
    """Also list the next best subsets."""
    solver: str | None = None
    """native, big_m, sos1, perspective or cutting_plane."""
    backend: str | None = None
    """highs or scip."""
    start: str | None = None
    """auto, none, lasso, relaxed_lasso, forward or first_order."""
    gap_tol: float | None = None
    """The relative gap that counts as optimal."""
    checkpoint: Path | None = None
    """Save the search to this file, and resume from it."""
    hierarchy: bool = False
    """A square or interaction requires its parts."""
    max_correlation: float | None = None
    """No two selected features are more correlated than this."""
    positive: Names = field(default_factory=list)
    """Features whose coefficients may not be negative."""
    negative: Names = field(default_factory=list)
    """Features whose coefficients may not be positive."""
    constraints: Path | None = None
    """A TOML file of side constraints."""
    set: Names = field(default_factory=list)
    """Any other parameter of the method, as NAME=VALUE."""
    verbose: bool = False
    """Show progress even when not on a terminal."""

    def _constraints(self, data: Data) -> list[Any]:
        found = _read_constraints(self.constraints) if self.constraints else []
        found += [constraints.Hierarchy()] * self.hierarchy
        if self.max_correlation is not None:
            found.append(constraints.MaxCorrelation(self.max_correlation))
        for names, sign, option in ((self.positive, 1, "--positive"), (self.negative, -1, "--negative")):
            found += [constraints.Sign(match_all(names, data.names, option), sign)] if names else []
        return found

    def build(self, data: Data, objective: Objective, threads: bool = True) -> LinearModel:
        names = ("k", "alpha", "ridge", "n_best", "solver", "backend", "start", "gap_tol", "checkpoint")
        options = {name: getattr(self, name) for name in names} | {"constraints": self._constraints(data) or None}
        options = {name: value for name, value in options.items() if value is not None} | objective.shared(data)
        options |= {name: parse_value(value) for name, value in assignments(self.set, "--set").items()}
        model = make_method(self.method, options)
        if objective.time_limit is not None and not hasattr(model, "time_limit"):
            notice(f"--time-limit bounds exact solves only; {self.method} runs to its end.")
        running = {
            "time_limit": objective.time_limit,
            "n_jobs": objective.jobs if threads else None,
            "verbose": self.verbose or None,
        }
        return model.set_params(
            **{name: value for name, value in running.items() if value is not None and hasattr(model, name)}
        )
