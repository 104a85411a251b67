"""Fitted models as versioned plain JSON. The format is in docs/command-line.md."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from copy import copy
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from subsetopt.core.certificate import VERDICTS, Certificate, Event, Headway, Sources, Start
from subsetopt.data.baseline import Baseline
from subsetopt.data.clusters import ClusterEffects
from subsetopt.data.encoding import Encoding
from subsetopt.data.factors import NEW_LEVELS, Factor
from subsetopt.data.files import write_text
from subsetopt.data.formula.migration import migrated_mentions
from subsetopt.data.formula.stored import terms_as_data, terms_from_data
from subsetopt.data.origin import Origin
from subsetopt.data.predictor import Predictor
from subsetopt.data.terms import QuadraticTerms
from subsetopt.errors import InputError, check_choice
from subsetopt.losses.registry import make_loss
from subsetopt.numerics.arrays import Bools, Ints, indices

FORMAT, VERSION = "subsetopt model", 5
FIGURES = (
    "overdispersion",
    "overdispersed",
    "loss",
    "objective",
    "rss",
    "r2",
    "alpha",
    "n_parameters",
    "dispersion",
    "log_likelihood",
    "separation",
    "converged",
)  # fitted attributes, less their underscore


@dataclass(frozen=True)
class Saved:
    """What a model's file holds."""

    predictor: Predictor
    parameters: dict[str, Any]
    figures: dict[str, Any]
    certificate: Certificate | None
    expansion: QuadraticTerms | None  # that made its columns

    @property
    def table(self) -> Origin:
        return self.predictor.encoding.origin


def plain(value: Any) -> Any:
    """Convert a value to the types of JSON, in which a number that is not finite is null."""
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
    """Decide whether the stored constraints are mere descriptions, as formats 1 and 2 kept them."""
    return isinstance(constraints, str) or (
        isinstance(constraints, list) and any(isinstance(constraint, str) for constraint in constraints)
    )


def save(
    model: Any, path: str | os.PathLike[str], expansion: QuadraticTerms | None = None, table: Origin | None = None
) -> None:
    """Write a fitted estimator, with the expansion that made its columns if there was one."""
    predictor = model.predictor()
    proof = getattr(model, "certificate_", None)
    encoding, coefficients = predictor.encoding, predictor.coefficients
    origin = encoding.origin
    if table is not None:  # the command line knows every column's name
        origin = replace(table, has_offset=table.offset is not None, event_codes=origin.event_codes)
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
        **{name: value for name, value in asdict(origin).items() if name != "grades"},
        "support": np.flatnonzero(predictor.support),
        "coefficients": {column: coefficients[..., column] for column in used},
        "intercept": predictor.intercept,
        "classes": predictor.classes,
        "targets": predictor.targets,
        "baseline": predictor.baseline and predictor.baseline._asdict(),
        "thresholds": predictor.thresholds,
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
    stored["headway"] = stored.get("headway") and Headway(*stored["headway"])
    certificate = Certificate(**stored)
    numbers: list[Any] = [stored[name] for name in ("objective", "lower_bound", "gap", "seconds", "nodes")]
    if certificate.better is not None:
        numbers.append(certificate.better_objective)
    if certificate.status not in VERDICTS or not all(isinstance(number, int | float) for number in numbers):
        raise ValueError("the certificate is not whole")
    return certificate


def _factor(
    levels: list[str], shares: Sequence[float] = (), declared: Sequence[str] = (), pooled: Sequence[str] = ()
) -> Factor:
    if not all(isinstance(level, str) for level in (*levels, *declared, *pooled)) or not np.isfinite(shares).all():
        raise ValueError("a level is no text, or its share no number")
    factor = Factor(tuple(levels), tuple(map(float, shares)), tuple(declared), tuple(pooled))
    if len(set(factor.known)) < len(factor.known) or len(shares) not in (0, len(levels)) or (declared and not shares):
        raise ValueError("a factor's levels and shares do not fit together")
    return factor


def _value_labels(stored: dict[str, str]) -> dict[float, str]:
    labels = {float(code): label for code, label in stored.items()}
    if not np.isfinite(list(labels)).all() or not all(isinstance(label, str) for label in labels.values()):
        raise ValueError("a value label is no text, or its code no number")
    return labels


def _origin(content: dict[str, Any]) -> Origin:
    names: dict[str, Any] = {role: content.get(role) for role in ("offset", "strata", "clusters")}
    if not all(name is None or isinstance(name, str) for name in names.values()):
        raise ValueError("a column's name is no text")
    return Origin(
        na=None if content.get("na") is None else list(map(str, content["na"])),
        **names,
        has_offset=bool(content.get("has_offset") or names["offset"]),
        event_codes=tuple(map(float, content.get("event_codes", ()))),
        value_labels={name: _value_labels(labels) for name, labels in content.get("value_labels", {}).items()},
    )


def _encoding(content: dict[str, Any]) -> Encoding:
    names = content["features"]
    parameters = content["parameters"]
    details = content.get("factors", {})
    fills = {
        int(place): fill if isinstance(fill, str) else float(fill) for place, fill in content.get("fills", {}).items()
    }
    encoding = Encoding(
        count=int(content["feature_count"]),
        given_names=names and tuple(names),
        factors={int(place): _factor(levels, **details.get(place, {})) for place, levels in content["levels"].items()},
        drop_first=content["drop_first"],
        fills=fills,
        new_levels=check_choice("new_levels", parameters.get("new_levels", "error"), NEW_LEVELS),
        min_level_rows=int(parameters.get("min_level_rows", 1)),
        origin=_origin(content),
    )
    if not isinstance(encoding.drop_first, bool):
        raise ValueError("drop_first is neither true nor false")
    if not content.get("formula"):
        if not all(0 <= feature < encoding.count for feature in (*encoding.factors, *fills)):
            raise ValueError("a factor or a fill has no feature")
        if any(isinstance(fill, str) != (feature in encoding.factors) for feature, fill in fills.items()):
            raise ValueError("a fill does not suit its column")
        return encoding
    return terms_from_data(content["formula"], encoding, content["version"])


def _baseline(times: list[Any], hazards: list[Any], strata: list[str], ends: list[Any] | None = None) -> Baseline:
    """Rebuild a baseline hazard. Before format 5 the end of follow-up was not kept, so those curves go on flat."""
    baseline = Baseline(
        times=[np.array(steps, float) for steps in times],
        hazards=[np.array(steps, float) for steps in hazards],
        ends=[np.inf if end is None else float(end) for end in ends or [None] * len(times)],
        strata=tuple(map(str, strata)),
    )
    if not len(times) == len(hazards) == len(baseline.ends) == max(len(set(strata)), 1) >= len(strata):
        raise ValueError("the strata and their baseline hazards do not fit together")
    for events, steps in zip(baseline.times, baseline.hazards, strict=True):
        if events.ndim != 1 or events.shape != steps.shape or not (np.diff([events, steps], prepend=0) >= 0).all():
            raise ValueError("a baseline hazard does not rise with time")
    return baseline


def _effects(stored: dict[str, Any], selected: Bools) -> ClusterEffects:
    """Rebuild and check the random effects. `selected` marks the design columns of the model's features."""
    labels = tuple(map(str, stored["labels"]))
    columns = indices(stored["columns"])
    effects, variances, centres = (np.array(stored[name], float) for name in ("effects", "variances", "centres"))
    shapes = (effects.shape, variances.shape, centres.shape)
    fits = shapes == ((len(set(labels)), len(columns) + 1), (len(columns) + 1,), columns.shape)
    if not fits or len(labels) != len(effects) or (columns < 0).any() or not selected[columns].all():
        raise ValueError("the clusters and their effects do not fit together")
    if not all(np.isfinite(array).all() for array in (effects, variances, centres)):
        raise ValueError("a cluster's effect is no number")
    return ClusterEffects(labels, effects, variances, float(stored["residual_variance"]), columns, centres)


def _positions(stored: list[int]) -> Ints:
    if not all(type(position) is int and position >= 0 for position in stored):
        raise ValueError("a position is no whole number")
    return indices(stored)


def _check(predictor: Predictor) -> None:
    """Raise `ValueError` unless the parts fit together, so that a damaged file fails now and not in a prediction."""
    encoding, loss, classes = predictor.encoding, predictor.loss, predictor.classes
    shape = np.shape(predictor.intercept)
    if not (np.isfinite(predictor.coefficients).all() and np.isfinite(predictor.intercept).all()):
        raise ValueError("a coefficient is no number")
    if np.atleast_2d(predictor.coefficients)[:, ~predictor.support[encoding.feature_of]].any():
        raise ValueError("a feature that is not selected has a coefficient")
    if len(set(encoding.names)) != encoding.count or not all(isinstance(name, str) for name in encoding.names):
        raise ValueError("the features do not each have a name")
    if loss.classifies != (classes is not None) or loss.survival != (predictor.baseline is not None):
        raise ValueError("the loss is not that of this model")
    if loss.orders_classes != (predictor.thresholds is not None):
        raise ValueError("the loss is not that of this model")
    if predictor.thresholds is not None:
        rising = (np.diff(predictor.thresholds) > 0).all() and np.isfinite(predictor.thresholds).all()
        if shape or not rising or (len(np.unique(classes)) - 1, classes.ndim) != (*predictor.thresholds.shape, 1):
            raise ValueError("the grades and their thresholds do not fit together")
    elif classes is None:
        if shape != ((len(predictor.targets),) if predictor.targets and loss.quadratic else ()):
            raise ValueError("the targets and the coefficients do not fit together")
    elif classes.ndim != 1 or len(np.unique(classes)) != len(classes) or len(classes) != (shape[0] if shape else 2):
        raise ValueError("the classes and the coefficients do not fit together")
    if len(encoding.origin.event_codes) > 2 or not (np.diff(encoding.origin.event_codes) > 0).all():
        raise ValueError("the event's codes do not rise")


def _figures(stored: dict[str, Any], clustered: bool) -> dict[str, Any]:
    """Read and check the fit's statistics. JSON's null, for a number that is not finite, becomes NaN."""
    figures = {name: np.nan if stored[name] is None else stored[name] for name in FIGURES if name in stored}
    if not all(isinstance(value, str if name == "separation" else int | float) for name, value in figures.items()):
        raise ValueError("a figure of the fit is no number")
    needed = {"loss", "log_likelihood"} if clustered else {"loss"}
    if needed - set(figures) or ("rss" in figures) != ("r2" in figures) or not figures.get("dispersion", 1) > 0:
        raise ValueError("a figure of the fit is missing")
    return figures


def _predictor(content: dict[str, Any]) -> Predictor:
    encoding = _encoding(content)
    parameters = content["parameters"]
    intercept = np.array(content["intercept"], float)
    support = np.zeros(encoding.count, dtype=bool)
    coefficients = np.zeros((*intercept.shape, len(encoding.feature_of)))
    support[_positions(content["support"])] = True
    values = np.array(list(content["coefficients"].values()), float)
    if len(values) and values.shape[1:] != intercept.shape:
        raise ValueError("the coefficients and the intercepts do not fit together")
    coefficients[..., _positions(list(map(int, content["coefficients"])))] = values.T
    loss = make_loss(parameters.get("loss", "squared"), parameters)
    classes = content["classes"] and np.array(content["classes"])
    effects = content.get("cluster_effects")
    predictor = Predictor(
        method=str(content["method"]),
        loss=loss if classes is None else loss.for_classes(classes),
        encoding=encoding,
        support=support,
        coefficients=coefficients,
        intercept=intercept if intercept.ndim else float(intercept),
        classes=classes,
        targets=tuple(content.get("targets", ())),
        baseline=_baseline(**content["baseline"]) if content.get("baseline") else None,
        thresholds=np.array(content["thresholds"], float) if content.get("thresholds") else None,
        effects=_effects(effects, support[encoding.feature_of]) if effects else None,
    )
    _check(predictor)
    return predictor


def _expansion(stored: dict[str, Any], encoding: Encoding) -> QuadraticTerms:
    expansion = QuadraticTerms(new_levels=encoding.new_levels)
    expansion.terms_ = stored["terms"]
    expansion.centres_ = stored["centres"]
    expansion.levels_ = stored["levels"]
    columns = [name for name in encoding.names if name not in expansion.terms_]
    for parts in expansion.terms_.values():
        if len(parts) != 2 or not all(part in columns and np.isfinite(expansion.centres_[part]) for part in parts):
            raise ValueError("a square or product is not made of two centred columns")
    expansion.feature_names_in_ = np.array(columns, dtype=object)
    expansion.n_features_in_ = len(columns)
    expansion.fills_ = encoding.named_fills
    expansion.declared_ = {encoding.name(feature): factor.declared for feature, factor in encoding.factors.items()}
    expansion.left_out_ = [encoding.name(feature) for feature, levels in encoding.levels.items() if len(levels) > 2]
    return expansion


def _restore(content: dict[str, Any]) -> Saved:
    predictor = _predictor(content)
    parameters = dict(content["parameters"])
    if isinstance(weights := parameters.get("class_weight"), dict):  # JSON turned its labels into text
        labels = [label for label in content["classes"] if str(label) in weights]
        parameters["class_weight"] = {label: weights[str(label)] for label in labels}
    if parameters.get("constraints") and not holds_text(parameters["constraints"]):
        from subsetopt.constraints.stored import from_data

        parameters["constraints"] = from_data(parameters["constraints"])
    return Saved(
        predictor=predictor,
        parameters=parameters,
        figures=_figures(content["figures"], predictor.effects is not None),
        certificate=content["certificate"] and _certificate(content["certificate"]),
        expansion=content["expansion"] and _expansion(content["expansion"], predictor.encoding),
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
    except InputError:
        raise
    except (ValueError, KeyError, TypeError) as error:
        raise damaged(path, error) from error
    try:
        return _restore(migrated_mentions(content))
    except (ValueError, KeyError, TypeError, IndexError, AttributeError, OverflowError) as error:
        raise damaged(path, error) from error
