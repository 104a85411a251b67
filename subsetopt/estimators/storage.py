"""Fitted models as versioned plain JSON. The format is in docs/command-line.md."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from subsetopt.core.certificate import Certificate, Event, Start
from subsetopt.data.encoding import Encoding
from subsetopt.data.files import write_text
from subsetopt.data.terms import QuadraticTerms
from subsetopt.errors import InputError
from subsetopt.estimators.catalogue import CLASSES

FORMAT, VERSION = "subsetopt model", 2
FIGURES = ("loss_", "rss_", "r2_", "alpha_", "n_parameters_")


class Saved(NamedTuple):
    model: Any  # a fitted estimator, or a pipeline of `QuadraticTerms` and one
    na: list[str] | None  # the tokens for a missing value that its table was read with, if not the usual ones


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


def save(
    model: Any, path: str | os.PathLike[str], expansion: QuadraticTerms | None = None, na: Sequence[str] | None = None
) -> None:
    """Write a fitted model, with the expansion that made its columns if there was one."""
    check_is_fitted(model)
    encoding, proof = model.encoding_, getattr(model, "certificate_", None)
    content = {
        "format": FORMAT,
        "version": VERSION,
        "method": next(cls.__name__ for cls in type(model).__mro__ if cls in CLASSES.values()),
        "parameters": model.get_params(deep=False),
        "feature_count": encoding.count,
        "features": encoding.given_names,
        "levels": dict(encoding.levels),
        "drop_first": bool(encoding.drop_first),
        "fills": dict(encoding.fills),
        "na": na,
        "support": np.flatnonzero(model.support_),
        "coefficients": {column: model.coef_[column] for column in np.flatnonzero(model.coef_)},
        "intercept": model.intercept_,
        "classes": getattr(model, "classes_", None),
        "figures": {name.rstrip("_"): getattr(model, name) for name in FIGURES if hasattr(model, name)},
        "certificate": proof and asdict(proof),
        "expansion": expansion
        and {"terms": expansion.terms_, "centres": expansion.centres_, "levels": expansion.levels_},
    }
    write_text(path, json.dumps(plain(content), indent=1, ensure_ascii=False) + "\n")


def _certificate(stored: dict[str, Any]) -> Certificate:
    history = tuple(Event(*(np.inf if value is None else value for value in event)) for event in stored["history"])
    lists = {name: None if stored[name] is None else tuple(stored[name]) for name in ("features", "better")}
    stored.update(lists, history=history, start=stored["start"] and Start(*stored["start"]))
    return Certificate(**stored)


def _restore(content: dict[str, Any]) -> Any:
    model = CLASSES[content["method"]](**content["parameters"])
    if isinstance(weights := getattr(model, "class_weight", None), dict):  # JSON turned its labels into text
        model.class_weight = {label: weights[str(label)] for label in content["classes"] if str(label) in weights}
    names, levels = (content["features"], {int(feature): tuple(own) for feature, own in content["levels"].items()})
    fills = {int(feature): fill for feature, fill in content.get("fills", {}).items()}
    fills = {feature: str(fill) if feature in levels else float(fill) for feature, fill in fills.items()}
    encoding = Encoding(int(content["feature_count"]), names and tuple(names), levels, content["drop_first"], fills)
    support, coefficients = np.zeros(encoding.count, dtype=bool), np.zeros(len(encoding.feature_of))
    support[content["support"]] = True
    for column, value in content["coefficients"].items():
        coefficients[int(column)] = float(value)
    model._set_model(
        encoding,
        support,
        coefficients,
        float(content["intercept"]),
        content["classes"] and np.array(content["classes"]),
    )
    vars(model).update({name: content["figures"][name[:-1]] for name in FIGURES if name[:-1] in content["figures"]})
    if content["certificate"]:
        model.certificate_ = _certificate(content["certificate"])
    if not (stored := content["expansion"]):
        return model
    from sklearn.pipeline import make_pipeline

    expansion = QuadraticTerms()
    expansion.terms_, expansion.centres_, expansion.levels_ = (stored["terms"], stored["centres"], stored["levels"])
    expansion.fills_ = {encoding.name(feature): fill for feature, fill in fills.items()}
    return make_pipeline(expansion, model)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a saved model: a fitted estimator, or a pipeline of `QuadraticTerms` and one. No code is run."""
    return read_saved(path).model


def read_saved(path: str | os.PathLike[str]) -> Saved:
    try:
        content = json.loads(Path(path).read_bytes())
        if content["format"] != FORMAT:
            raise ValueError("it has another format")
        if content["version"] not in range(1, VERSION + 1):
            raise InputError(
                f"{path} has format version {content['version']}; this subsetopt reads up to {VERSION}. Upgrade it."
            )
        na = content.get("na")
        return Saved(_restore(content), None if na is None else list(map(str, na)))
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, IndexError, AttributeError) as error:
        raise InputError(
            f"{path} is not a model saved by subsetopt, or is damaged ({type(error).__name__}: {error})."
        ) from error


def reduced(saved: Any) -> tuple[QuadraticTerms | None, Any]:
    """A loaded model cut down to its selected features, so that it asks for no other columns."""
    expansion, model = (saved[0], saved[1]) if hasattr(saved, "steps") else (None, saved)
    encoding, kept = model.encoding_, np.flatnonzero(model.support_).tolist()
    levels = {position: encoding.levels[feature] for position, feature in enumerate(kept) if feature in encoding.levels}
    small, coefficients = model._with(), model.coef_[model.support_[encoding.feature_of]]
    fills = {position: encoding.fills[feature] for position, feature in enumerate(kept) if feature in encoding.fills}
    own = Encoding(len(kept), tuple(model.selected_), levels, encoding.drop_first, fills)
    small._set_model(
        own, np.ones(len(kept), dtype=bool), coefficients, model.intercept_, getattr(model, "classes_", None)
    )
    return expansion and expansion.restricted(model.selected_), small
