"""What a study is, and how a TOML file states one."""

from __future__ import annotations

import hashlib
import inspect
import os
import tomllib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from subsetopt.errors import InputError, check_choice, check_count, listing, suggestion
from subsetopt.estimators.catalogue import make_method
from subsetopt.heuristics.starts import STARTS
from subsetopt.saved import plain
from subsetopt.studies.metrics import METRICS, OBSERVABLE
from subsetopt.studies.simulation import Setting

PRESETS = Path(__file__).parent / "presets"
SETTING_KEYS = [item.name for item in fields(Setting) if item.name not in ("X", "y")]
AXES = ("n", "p", "s", "snr", "rho")
DEFAULT_METRICS = ("relative_test_error", "nonzeros")

Reader = Callable[[Path], Any]
TargetReader = Callable[[Path, str], tuple[Any, Any]]


@dataclass(frozen=True)
class Method:
    """An estimator and how it is tuned on the validation set. One of another package is fitted as it is.

    Parameters
    ----------
    estimator : any linear model
    size : "tuned", or "known" for the model with the true number of features
    grid : values of further parameters to tune
    sizes : for a tuned k, the multiples of the true number to try in place of every size
    labels : extra columns for this method's rows

    Examples
    --------
    >>> from subsetopt import BestSubset
    >>> Method(BestSubset(), grid={"ridge": [0.01, 0.1]}).size
    'tuned'
    """

    estimator: Any
    size: str = "tuned"
    grid: Mapping[str, Any] = field(default_factory=dict)
    sizes: Sequence[float] = ()
    labels: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_choice("size", self.size, ("tuned", "known"))
        _check_keys(self.grid, self.estimator.get_params(), "A method's grid")


def _tables(setting: Setting) -> dict[str, str | None]:
    """Digests of the real data that a setting holds."""

    def digest(values: Any) -> str:
        return hashlib.sha256(np.ascontiguousarray(values, dtype="<f8").data).hexdigest()

    digests = {"table": None if setting.X is None else digest(setting.X)}
    if setting.y is not None:
        classifies = setting.task == "classification"
        digests["response"] = digest(np.unique(setting.y, return_inverse=True)[1] if classifies else setting.y)
    return digests


def _distinct(settings: Sequence[Setting]) -> tuple[Setting, ...]:
    """Drop repeated settings. Cells are named by a setting's numbers, so two real responses may not share those."""
    kept: dict[Setting, Setting] = {}
    for setting in settings:
        first = kept.setdefault(setting, setting)
        if first is not setting and setting.y is not None and _tables(first) != _tables(setting):
            raise InputError("Two settings differ only in their table or response. Give each a study of its own.")
    return tuple(kept)


@dataclass(frozen=True)
class Study:
    """Each method is run on each repetition of each setting.

    Parameters
    ----------
    name : str
        The study's title.
    settings : sequence of `Setting`
        The data that are simulated.
    methods : dict from a name to a `Method` or an estimator
    repetitions, seed : int
        How often each setting is drawn, and the seed of those draws.
    axis : {"n", "p", "s", "snr", "rho"}
        What the figures run along. With a real response, "s" takes the place of "snr".
    metrics : names of the results that they show

    Examples
    --------
    >>> from subsetopt import Lasso
    >>> study = Study("small", [Setting(n=50, p=8, s=2, snr=4)], {"lasso": Lasso()})
    >>> study.narrowed(repetitions=2).repetitions
    2
    """

    name: str
    settings: Sequence[Setting]
    methods: Mapping[str, Any]
    repetitions: int = 10
    seed: int = 0
    axis: str = "snr"
    metrics: Sequence[str] = DEFAULT_METRICS

    def __post_init__(self) -> None:
        methods = {
            name: method if isinstance(method, Method) else Method(method) for name, method in self.methods.items()
        }
        object.__setattr__(self, "methods", methods)
        object.__setattr__(self, "settings", _distinct(self.settings))
        if any(setting.design == "observed" for setting in self.settings):
            self._suit_real_response()
        check_count("repetitions", self.repetitions, 1)
        check_count("seed", self.seed)
        check_choice("axis", self.axis, AXES)
        for metric in self.metrics:
            check_choice("Each of metrics", metric, METRICS)
        if not self.settings or not self.methods:
            raise InputError("A study needs at least one design and one method.")

    def _suit_real_response(self) -> None:
        if any(setting.design != "observed" for setting in self.settings):
            raise InputError("A study has real responses or simulated ones, not both. Make it two studies.")
        if self.axis == "snr":
            object.__setattr__(self, "axis", "s")
        if tuple(self.metrics) == DEFAULT_METRICS:
            object.__setattr__(self, "metrics", ("test_error", "nonzeros"))
        for metric in self.metrics:
            check_choice("With a real response, each of metrics", metric, OBSERVABLE)

    def assisted(self) -> Study:
        """Return the study with raw mode off for the MIP solvers in its comparison of warm starts."""
        methods = dict(self.methods)
        for name, method in methods.items():
            if "start" in method.labels and getattr(method.estimator, "raw", False):
                methods[name] = replace(method, estimator=method.estimator.with_params(raw=False))
        return replace(self, methods=methods)

    def narrowed(self, repetitions: int | None = None, **chosen: Sequence[Any]) -> Study:
        """The study at these values of snr, rho or beta_type. A setting keeps its seeds.

        A value takes the place of the study's own that is within 7% of it, so 0.25 selects 0.2466.
        A value that the study lacks is run in every design.
        """
        settings = list(self.settings)
        for name, values in chosen.items():
            if values and settings[0].design == "observed":
                raise InputError(f"A study of a real response has no {name} to choose by.")
            kept = []
            for value in values:
                current = [getattr(setting, name) for setting in settings]
                near = (
                    [mine == value or (name == "snr" and abs(mine / value - 1) < 0.07) for mine in current]
                    if value
                    else [mine == value for mine in current]
                )
                kept += [
                    replace(setting, **{name: value})
                    for setting, close in zip(settings, near, strict=True)
                    if close or not any(near)
                ]
            settings = kept or settings
        return replace(self, settings=settings, repetitions=self.repetitions if repetitions is None else repetitions)

    def identity(self) -> dict[str, Any]:
        """Describe all that the results depend on. Default parameters are left out, so new ones change nothing."""

        def described(value: Any) -> Any:
            if not hasattr(value, "get_params"):
                return getattr(value, "__qualname__", value)
            defaults = {name: item.default for name, item in inspect.signature(type(value)).parameters.items()}
            changed = {
                name: described(v)
                for name, v in value.get_params(deep=False).items()
                if repr(v) != repr(defaults.get(name))
            }
            return [type(value).__name__, changed]

        methods = {
            name: [described(m.estimator), m.size, dict(m.grid), list(m.sizes)] for name, m in self.methods.items()
        }
        settings = sorted((setting.describe() | _tables(setting) for setting in self.settings), key=repr)
        return dict(
            plain({"settings": settings, "methods": methods, "repetitions": self.repetitions, "seed": self.seed})
        )


def presets() -> list[str]:
    """The names of the studies that come with the package.

    Examples
    --------
    >>> presets()[:2]
    ['bpv', 'bpv-reduced']
    """
    return sorted(path.stem for path in PRESETS.glob("*.toml"))


def _check_keys(given: Any, known: Collection[str], where: str) -> None:
    if not isinstance(given, Mapping):
        raise InputError(f"{where} must be a table; got {given!r}.")
    for key in given:
        if key not in known:
            raise InputError(f"{where} has the unknown key {key!r}. {suggestion(key, known)}")


def _settings(design: dict[str, Any], folder: Path, read: Reader, read_with_target: TargetReader) -> list[Setting]:
    """Return a setting for every combination of the values that are given as lists."""
    _check_keys(design, [*SETTING_KEYS, "file", "target"], "[design]")
    choices = {
        key: value if isinstance(value, list) else [value] for key, value in design.items() if key in SETTING_KEYS
    }
    if "target" in design:
        if "file" not in design or not isinstance(design["target"], str):
            raise InputError("[design] takes as its target the name of one column of its file.")
        X, y = read_with_target(folder / design["file"], design["target"])
        choices = (
            {"n": [len(y)]} | choices | {"X": [np.asarray(X, dtype=float)], "y": [np.asarray(y)], "p": [X.shape[1]]}
        )
    elif "file" in design:
        X = np.asarray(read(folder / design["file"]), dtype=float)
        choices |= {"X": [X], "p": [X.shape[1]], "design": ["real"]}
    needed = ("s",) if "target" in design else ("n", "p", "s", "snr")
    if missing := [key for key in needed if key not in choices]:
        raise InputError(f"[design] lacks {listing(missing)}.")
    return [Setting(**dict(zip(choices, values, strict=True))) for values in product(*choices.values())]


def _estimator(name: str, table: dict[str, Any], shared: dict[str, Any]) -> Any:
    """Build an estimator from a TOML table. `method` names it, so a parameter of that name goes in `set`."""
    options = shared | table
    name = options.pop("method", name)
    overrides = options.pop("set", {})
    if not isinstance(overrides, dict):
        raise InputError(f"set must be a table of parameters; got {overrides!r}.")
    options |= overrides
    if "start" in options:
        loss = {"loss": options["loss"]} if "loss" in options else {}
        options["start"] = _start(options["start"], shared | loss)
    return make_method(name, options)


def _start(given: Any, shared: dict[str, Any]) -> Any:
    """Resolve a warm start: one that best subset knows, or any method, by its name or as a table."""
    if isinstance(given, dict):
        if "method" not in given:
            raise InputError(f"A start that is a table needs a method; got {given!r}.")
        return _estimator("", given, shared)
    return _estimator(given, {}, shared) if isinstance(given, str) and given not in STARTS else given


def _start_label(given: Any) -> str:
    if not isinstance(given, dict):
        return str(given)
    parameters = {key: value for key, value in given.items() if key not in ("method", "set")} | dict(
        given.get("set", {})
    )
    return " ".join([str(given.get("method")), *(f"{key}={value}" for key, value in parameters.items())])


def _method(name: str, table: Any, shared: dict[str, Any], labels: dict[str, str]) -> Method:
    if not isinstance(table, dict):
        raise InputError(f"[methods.{name}] must be a table.")
    options = dict(table)
    tuning = {key: options.pop(key) for key in ("size", "grid", "sizes") if key in options}
    return Method(_estimator(name, options, shared), labels=labels, **tuning)


def _warm_starts(table: dict[str, Any], shared: dict[str, Any]) -> dict[str, Method]:
    """Pair every start with every solver, with presolve and the solvers' heuristics off, and by default raw."""
    _check_keys(table, ("starts", "solvers", "ridge", "time_limit", "raw"), "[warm_starts]")
    fixed = {"method": "best_subset", "size": "known", "presolve": False, "solver_heuristics": False, "gap_tol": 1e-6}
    fixed |= {key: table[key] for key in ("ridge", "time_limit") if key in table}
    methods = {}
    for route, start in product(table.get("solvers", []), table.get("starts", [])):
        solver, _, backend = route.partition("/")
        options = fixed | {"solver": solver, "backend": backend or "auto", "start": start}
        if solver not in ("native", "auto") or backend:
            options["raw"] = table.get("raw", True)
        label = _start_label(start)
        methods[f"{route}+{label}"] = _method("", options, shared, {"solver": route, "start": label})
    return methods


def _read_numbers(path: Path) -> Any:
    return pd.read_csv(path).select_dtypes("number").dropna()


def _read_numbers_and_target(path: Path, target: str) -> tuple[Any, Any]:
    table = pd.read_csv(path)
    if target not in table:
        raise InputError(f"{path.name} has no column {target!r}. {suggestion(target, list(table))}")
    rows = table.drop(columns=target).select_dtypes("number").join(table[target]).dropna()
    return rows.drop(columns=target), rows[target]


def load_study(
    source: str | os.PathLike[str],
    read: Reader = _read_numbers,
    read_with_target: TargetReader = _read_numbers_and_target,
) -> Study:
    """Read a study.

    Parameters
    ----------
    source : a preset's name, or a TOML file
    read : a function that turns a design's `file` into a table of numbers
    read_with_target : one that turns its `file` and `target` into such a table and a response

    Examples
    --------
    >>> load_study("htt-low").settings[0].p
    10
    """
    path = PRESETS / f"{source}.toml" if source in presets() else Path(source)
    if not path.is_file():
        raise InputError(
            f"{os.fspath(source)!r} is neither a file nor a preset. The presets are {listing(presets(), 20)}."
        )
    try:
        content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        plain_keys = ("name", "repetitions", "seed", "axis", "metrics")
        _check_keys(content, (*plain_keys, "fit_intercept", "design", "methods", "warm_starts"), "The file")
        designs = content.get("design", [])
        shared = {"fit_intercept": content.get("fit_intercept", False)}
        settings = [
            s
            for design in (designs if isinstance(designs, list) else [designs])
            for s in _settings(design, path.parent, read, read_with_target)
        ]
        methods = {name: _method(name, table, shared, {}) for name, table in dict(content.get("methods", {})).items()}
        methods |= _warm_starts(content.get("warm_starts", {}), shared)
        arguments: dict[str, Any] = {"name": path.stem} | {key: content[key] for key in plain_keys if key in content}
        return Study(settings=settings, methods=methods, **arguments)
    except (ValueError, TypeError) as error:
        raise InputError(f"In {path.name}: {error}") from error
