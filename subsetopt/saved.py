"""Fitted models as versioned plain JSON. The format is in docs/command-line.md."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from copy import copy
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from subsetopt.core.certificate import Certificate, Event, Sources, Start
from subsetopt.data.baseline import Baseline
from subsetopt.data.clusters import ClusterEffects
from subsetopt.data.encoding import Encoding
from subsetopt.data.factors import NEW_LEVELS, Factor
from subsetopt.data.files import write_text
from subsetopt.data.formula.stored import terms_as_data, terms_from_data
from subsetopt.data.predictor import Predictor
from subsetopt.data.terms import QuadraticTerms
from subsetopt.errors import InputError, check_choice
from subsetopt.losses.registry import make_loss
from subsetopt.numerics.arrays import Bools, indices

FORMAT, VERSION = "subsetopt model", 5
FIGURES = (
    "loss",
    "rss",
    "r2",
    "alpha",
    "n_parameters",
    "dispersion",
    "log_likelihood",
)  # fitted attributes, less their underscore


@dataclass(frozen=True)
class Origin:
    """How the command line read the table that a model was fitted to."""

    na: Sequence[str] | None = None  # the tokens for a missing value, if not the usual ones
    offset: str | None = None  # the name of that column, as are the next
    strata: str | None = None
    clusters: str | None = None


@dataclass(frozen=True)
class Saved:
    """What a model's file holds."""

    predictor: Predictor
    parameters: dict[str, Any]
    figures: dict[str, float]
    certificate: Certificate | None
    expansion: QuadraticTerms | None  # that made its columns
    table: Origin


def plain(value: Any) -> Any:
    """The same in the types of JSON, in which a number that is not finite is null."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not np.isfinite(value):
        return None
    return value if value is None or isinstance(value, str | int | float) else repr(value)


def _parameters(model: Any) -> dict[str, Any]:
    parameters = dict(copy(model).get_params(deep=False))  # a copy has a Dask client's address in its place
    if parameters.get("constraints") and not holds_text(parameters["constraints"]):
        from subsetopt.constraints.stored import as_data  # predicting needs no solver loaded

        parameters["constraints"] = as_data(parameters["constraints"])
    return parameters


def holds_text(constraints: Any) -> bool:
    """Formats 1 and 2 kept only a description of each constraint."""
    return isinstance(constraints, str) or (
        isinstance(constraints, list) and any(isinstance(own, str) for own in constraints)
    )


def save(
    model: Any, path: str | os.PathLike[str], expansion: QuadraticTerms | None = None, table: Origin | None = None
) -> None:
    """Write a fitted estimator, with the expansion that made its columns if there was one."""
    predictor, proof = model.predictor(), getattr(model, "certificate_", None)
    encoding, coefficients = predictor.encoding, predictor.coefficients
    used = np.flatnonzero(np.atleast_2d(coefficients).any(axis=0))
    content = {
        "format": FORMAT,
        "version": VERSION,
        "method": next(kind.__name__ for kind in type(model).__mro__ if kind.__module__.startswith("subsetopt.")),
        "parameters": _parameters(model),
        "feature_count": encoding.count,
        "features": encoding.given_names,
        "levels": {place: factor.levels for place, factor in encoding.factors.items()},
        "factors": {
            place: {"shares": factor.shares, "declared": factor.declared, "pooled": factor.pooled}
            for place, factor in encoding.factors.items()
        },
        "formula": encoding.formula and terms_as_data(encoding),
        "drop_first": bool(encoding.drop_first),
        "fills": dict(encoding.fills),
        **asdict(table or Origin()),
        "support": np.flatnonzero(predictor.support),
        "coefficients": {column: coefficients[..., column] for column in used},
        "intercept": predictor.intercept,
        "classes": predictor.classes,
        "targets": predictor.targets,
        "baseline": predictor.baseline and predictor.baseline._asdict(),
        "cluster_effects": predictor.effects and asdict(predictor.effects),
        "figures": {name: getattr(model, f"{name}_") for name in FIGURES if hasattr(model, f"{name}_")},
        "certificate": proof and asdict(proof),
        "expansion": expansion
        and {"terms": expansion.terms_, "centres": expansion.centres_, "levels": expansion.levels_},
    }
    write_text(path, json.dumps(plain(content), indent=1, ensure_ascii=False) + "\n")


def _certificate(stored: dict[str, Any]) -> Certificate:
    history = tuple(Event(*(np.inf if value is None else value for value in event)) for event in stored["history"])
    lists = {name: None if stored[name] is None else tuple(stored[name]) for name in ("features", "better")}
    stored.update(lists, history=history, start=stored["start"] and Start(*stored["start"]))
    stored["sources"] = stored.get("sources") and Sources(**stored["sources"])
    return Certificate(**stored)


def _factor(
    levels: list[str], shares: Sequence[float] = (), declared: Sequence[str] = (), pooled: Sequence[str] = ()
) -> Factor:
    factor = Factor(tuple(levels), tuple(map(float, shares)), tuple(declared), tuple(pooled))
    if len(set(factor.known)) < len(factor.known) or len(shares) not in (0, len(levels)) or (declared and not shares):
        raise ValueError("a factor's levels and shares do not fit together")
    return factor


def _encoding(content: dict[str, Any]) -> Encoding:
    names, parameters, details = content["features"], content["parameters"], content.get("factors", {})
    fills = {
        int(place): fill if isinstance(fill, str) else float(fill) for place, fill in content.get("fills", {}).items()
    }
    encoding = Encoding(
        count=int(content["feature_count"]),
        given_names=names and tuple(names),
        factors={int(place): _factor(own, **details.get(place, {})) for place, own in content["levels"].items()},
        drop_first=content["drop_first"],
        fills=fills,
        new_levels=check_choice("new_levels", parameters.get("new_levels", "error"), NEW_LEVELS),
        min_level_rows=int(parameters.get("min_level_rows", 1)),
    )
    if not content.get("formula"):
        if any(isinstance(fill, str) != (feature in encoding.factors) for feature, fill in fills.items()):
            raise ValueError("a fill does not suit its column")
        return encoding
    try:
        return terms_from_data(content["formula"], encoding, content["version"])
    except InputError as error:  # the file is at fault, and not a formula that the user typed
        raise ValueError(str(error)) from error


def _baseline(times: list[Any], hazards: list[Any], strata: list[str]) -> Baseline:
    return Baseline([np.array(own, float) for own in times], [np.array(own, float) for own in hazards], tuple(strata))


def _effects(stored: dict[str, Any], selected: Bools) -> ClusterEffects:
    """`selected` marks the design columns of the model's features."""
    labels, columns = tuple(map(str, stored["labels"])), indices(stored["columns"])
    effects, variances, centres = (np.array(stored[name], float) for name in ("effects", "variances", "centres"))
    shapes = (effects.shape, variances.shape, centres.shape)
    fits = shapes == ((len(set(labels)), len(columns) + 1), (len(columns) + 1,), columns.shape)
    if not fits or len(labels) != len(effects) or (columns < 0).any() or not selected[columns].all():
        raise ValueError("the clusters and their effects do not fit together")
    if not all(np.isfinite(own).all() for own in (effects, variances, centres)):
        raise ValueError("a cluster's effect is no number")
    return ClusterEffects(labels, effects, variances, float(stored["residual_variance"]), columns, centres)


def _predictor(content: dict[str, Any]) -> Predictor:
    encoding, parameters, intercept = _encoding(content), content["parameters"], np.array(content["intercept"], float)
    support, coefficients = np.zeros(encoding.count, dtype=bool), np.zeros((*intercept.shape, len(encoding.feature_of)))
    support[content["support"]] = True
    for column, value in content["coefficients"].items():
        coefficients[..., int(column)] = value
    if not (np.isfinite(coefficients).all() and np.isfinite(intercept).all()):
        raise ValueError("a coefficient is no number")
    loss, classes = (
        make_loss(parameters.get("loss", "squared"), parameters),
        content["classes"] and np.array(content["classes"]),
    )
    effects = content.get("cluster_effects")
    return Predictor(
        method=content["method"],
        loss=loss if classes is None else loss.for_classes(classes),
        encoding=encoding,
        support=support,
        coefficients=coefficients,
        intercept=intercept if intercept.ndim else float(intercept),
        classes=classes,
        targets=tuple(content.get("targets", ())),
        baseline=_baseline(**content["baseline"]) if content.get("baseline") else None,
        effects=_effects(effects, support[encoding.feature_of]) if effects else None,
    )


def _expansion(stored: dict[str, Any], encoding: Encoding) -> QuadraticTerms:
    expansion = QuadraticTerms(new_levels=encoding.new_levels)
    expansion.terms_, expansion.centres_, expansion.levels_ = stored["terms"], stored["centres"], stored["levels"]
    columns = [name for name in encoding.names if name not in expansion.terms_]
    expansion.feature_names_in_, expansion.n_features_in_ = np.array(columns, dtype=object), len(columns)
    expansion.fills_ = encoding.named_fills
    expansion.declared_ = {encoding.name(feature): factor.declared for feature, factor in encoding.factors.items()}
    expansion.left_out_ = [encoding.name(feature) for feature, levels in encoding.levels.items() if len(levels) > 2]
    return expansion


def _restore(content: dict[str, Any]) -> Saved:
    predictor, parameters, na = _predictor(content), dict(content["parameters"]), content.get("na")
    if isinstance(weights := parameters.get("class_weight"), dict):  # JSON turned its labels into text
        labels = [label for label in content["classes"] if str(label) in weights]
        parameters["class_weight"] = {label: weights[str(label)] for label in labels}
    if parameters.get("constraints") and not holds_text(parameters["constraints"]):
        from subsetopt.constraints.stored import from_data

        parameters["constraints"] = from_data(parameters["constraints"])
    return Saved(
        predictor=predictor,
        parameters=parameters,
        figures={name: content["figures"][name] for name in FIGURES if name in content["figures"]},
        certificate=content["certificate"] and _certificate(content["certificate"]),
        expansion=content["expansion"] and _expansion(content["expansion"], predictor.encoding),
        table=Origin(None if na is None else list(map(str, na)), *map(content.get, ("offset", "strata", "clusters"))),
    )


def damaged(path: str | os.PathLike[str], error: Exception) -> InputError:
    return InputError(f"{path} is not a model saved by subsetopt, or is damaged ({type(error).__name__}: {error}).")


def read_saved(path: str | os.PathLike[str]) -> Saved:
    try:
        content = json.loads(Path(path).read_bytes())
        if content["format"] != FORMAT:
            raise ValueError("it has another format")
        if content["version"] not in range(1, VERSION + 1):
            raise InputError(
                f"{path} has format version {content['version']}; this subsetopt reads up to {VERSION}. Upgrade it."
            )
        return _restore(content)
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, IndexError, AttributeError, OverflowError) as error:
        raise damaged(path, error) from error
