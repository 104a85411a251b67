"""The command that checks a proof file, and the note in such a file of how its table was read."""

from __future__ import annotations

import json
import shutil
import zipfile
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any, NamedTuple, get_args

import numpy as np
import pandas as pd

from subsetopt.checker.claim import read_claim
from subsetopt.checker.format import CLAIM, RECORDS, read_json
from subsetopt.checker.verify import naming, opened, verify
from subsetopt.cli.data import Data, load_data
from subsetopt.cli.files import open_file
from subsetopt.cli.missing import usable_rows
from subsetopt.cli.table_options import FileOptions, Policy, TableOptions
from subsetopt.data.factors import TRUTH
from subsetopt.data.files import replacing
from subsetopt.data.formula.parsing import names_in, parse_formula
from subsetopt.data.reader.names import key, match, term_key
from subsetopt.errors import InputError, ProofError, listing
from subsetopt.report.text import printable
from subsetopt.saved import plain

READING = "table.json"
CHOICES = {"degree": (1, 2), "missing": get_args(Policy), "decimal": (".", ",")}
NOT_IN_A_PROOF = ("clusters", "random_slopes", "strata")
ROLES = ("target", "weights", "offset")


class Arguments(NamedTuple):
    """The arguments of `verify`. The last three bear the names of the columns that they were read from."""

    X: Any
    y: Any
    weights: Any
    offset: Any


def _chosen(options: TableOptions) -> dict[str, Any]:
    defaults = asdict(TableOptions())
    return {name: value for name, value in asdict(options).items() if value != defaults[name]}


def _noted(archive: zipfile.ZipFile) -> TableOptions:
    noted = dict(read_json(archive, READING))
    kinds = {"header": bool, "degree": int, "min_level_rows": int}
    for name, value in noted.items():
        is_list = isinstance(getattr(TableOptions(), name), list) or name == "na"
        is_typed = all(type(item) is kinds.get(name, str) for item in np.ravel(value).tolist())
        if isinstance(value, list) != is_list or not is_typed or value not in CHOICES.get(name, [value]):
            raise ProofError(f"Its note of how the table was read is malformed, in {name!r}.")
    return TableOptions(**noted)


def check_proof_name(path: Path | None) -> None:
    if path is not None and path.exists() and not path.is_file():
        raise InputError(f"--proof needs an ordinary file, which {path} is not.")


def note_reading(path: Path | None, options: TableOptions, target: str) -> None:
    """Add to a proof file the table's options and the names of the target, weights and offset."""
    if path is None:
        return
    with replacing(path) as scratch, zipfile.ZipFile(path) as old, zipfile.ZipFile(scratch, "w") as new:
        names = {"target": target, "weights": options.weights, "offset": options.offset}
        claim = read_claim(old) | {role: name for role, name in names.items() if name}
        new.writestr(CLAIM, json.dumps(claim, ensure_ascii=False))
        new.writestr(READING, json.dumps(_chosen(options)))
        with old.open(RECORDS) as source, new.open(RECORDS, "w") as records:
            shutil.copyfileobj(source, records)


def _flags(names: list[str]) -> str:
    return ", ".join(f"--{name.replace('_', '-')}" for name in names)


def _check_same_names(noted: TableOptions, claim: dict[str, Any]) -> None:
    """Refuse a proof whose claim and stored table options name different targets, weights or offsets."""
    names = {"target": ", ".join(noted.target) or None, "weights": noted.weights, "offset": noted.offset}
    for role, name in names.items():
        if name is not None and term_key(key(name)) != term_key(key(claim[role] or "")):
            raise ProofError(f"Its claim names {claim[role]!r} as the {role}, but its table was read with {name!r}.")


def _check_same_selection(data: Data, claim: dict[str, Any]) -> None:
    """Refuse options that limit the subsets in a way that the claim does not, since they are printed."""
    unit_of = dict(zip(data.names, claim["groups"], strict=False))
    for option in ("include", "exclude"):
        if lacking := [name for name in data.options.get(option, ()) if unit_of.get(name) not in claim[option]]:
            raise ProofError(f"The table was read with --{option} {listing(lacking)}, which its claim lacks.")
    for group in data.options.get("groups", ()):
        if len({unit_of.get(name) for name in group}) > 1:
            raise ProofError(f"The table was read with --group {listing(group)}, which its claim lacks.")
    if data.options.get("min_level_rows", claim["min_level_rows"]) != claim["min_level_rows"]:
        raise ProofError("The table was read with another --min-level-rows than its claim has.")


def _as_the_command_read(file: str, options: TableOptions, claim: dict[str, Any]) -> Arguments:
    data = load_data(file, options, "squared")
    if np.ndim(data.y) > 1:
        raise InputError("A proof file is of one target, not of several.")
    _check_same_selection(data, claim)
    offset = data.per_row.get("offset")
    return Arguments(
        X=data.features(claim["intercept"]),
        y=pd.Series(data.y, name=data.target),
        weights=None if data.weight is None else pd.Series(data.weight, name=options.weights),
        offset=None if offset is None else pd.Series(offset, name=options.offset),
    )


def _check_applicable(options: TableOptions) -> None:
    """Refuse the options that do not apply to a proof from Python, whose claim itself defines the features."""
    applicable = {*(field.name for field in fields(FileOptions)), *ROLES}
    if options.missing == "drop":
        applicable.add("missing")
    if others := [name for name in _chosen(options) if name not in applicable]:
        raise InputError(f"A proof from Python says how its features were made, so leave out {_flags(others)}.")
    if len(options.target) > 1:
        raise InputError("A proof file is of one target, not of several.")


def _excluded_factors(claim: dict[str, Any]) -> list[str]:
    """Return the excluded features that have no design column, which is how Python leaves out a factor."""
    columns = set(claim["columns"])
    units = zip(claim["features"], claim["groups"], strict=True)
    return [name for name, unit in units if unit in claim["exclude"] and name not in columns]


def _with_logical_columns(rows: pd.DataFrame, factors: list[str], claim: dict[str, Any]) -> pd.DataFrame:
    """Turn the words True and False back into a logical column, unless the claim has them as a factor's levels."""
    rows = rows.copy(deep=False)
    for name in rows.select_dtypes(exclude=["number", "bool"]):
        words = rows[name].astype(str)
        truths = words.str.lower().map(TRUTH)
        if name not in factors and not truths.hasnans:
            levels = [f"{name}={word}" for word in words.unique()]
            if not any(level in column for level in levels for column in claim["columns"]):
                rows[name] = truths.astype(bool)
    return rows


def _by_name(file: str, options: TableOptions, claim: dict[str, Any]) -> Arguments:
    """Read the table for a proof from Python, whose features and target are columns of it."""
    _check_applicable(options)
    given = {"target": next(iter(options.target), None), "weights": options.weights, "offset": options.offset}
    roles = {role: name or claim[role] for role, name in given.items() if name or claim[role]}
    excluded = _excluded_factors(claim)
    wanted = [] if claim["formula"] else [roles["target"]]
    table = open_file(file, options, wanted, verbatim=bool(claim["levels"] or excluded))
    mentioned = [*claim["features"], *(name for side_names in names_in(claim["formula"] or "") for name in side_names)]
    names = [name for name in table.names if name != table.labels or name in mentioned]
    if claim["formula"]:
        formula = parse_formula(claim["formula"], names)
        supplied = {"target": formula.target, "offset": formula.offsets}
        roles = {role: name for role, name in roles.items() if given[role] or not supplied.get(role)}
    roles = {role: match(name, table.names, f"The proof's {role}, or --{role},") for role, name in roles.items()}

    # The table's column for each name that the claim uses.
    if claim["formula"]:
        sources = {name: name for name in formula.columns}
    elif claim["named"]:
        sources = {name: match(name, table.names, "The proof") for name in claim["features"]}
    else:
        others = [name for name in names if name not in roles.values()]
        if len(others) != len(claim["features"]):
            raise ProofError(f"It has {len(claim['features'])} features, but the table has {len(others)}.")
        sources = dict(zip(claim["features"], others, strict=True))
    factors = [sources[name] for name in (*claim["levels"], *excluded) if name in sources]
    frame = table.frame(list(dict.fromkeys([*sources.values(), *roles.values()])), factors)
    may_have_gaps = [sources[name] for name in excluded if name in sources and name not in claim["levels"]]
    rows = _with_logical_columns(usable_rows(frame, "drop", may_have_gaps), factors, claim)
    rows = rows.astype(dict.fromkeys(factors, "category"))

    X = rows[list(sources.values())]
    if claim["formula"]:  # the dot and a removed term need the names of the other columns
        X = X.reindex(columns=names)
    elif claim["named"]:  # `verify` lists the other columns as not offered
        unread = [name for name in names if name not in frame and name not in sources]
        X = X.set_axis(list(sources), axis=1).reindex(columns=[*sources, *unread])
    return Arguments(X, *(rows[roles[role]] if role in roles else None for role in ROLES))


def check(proof: Path, file: str, options: TableOptions, as_json: bool) -> None:
    with opened(proof) as archive:
        claim = read_claim(archive)
        is_noted = READING in archive.namelist()
        if is_noted:
            noted = _noted(archive)
            _check_same_names(noted, claim)
            options = replace(noted, **_chosen(options))
    if stated := [name for name in _chosen(options) if name in NOT_IN_A_PROOF]:
        raise InputError(f"No proof file is of a model with clusters or strata, so leave out {_flags(stated)}.")
    if not is_noted and options.degree == 2:
        options = replace(
            options,
            target=options.target or [claim["target"]],
            weights=options.weights or claim["weights"],
            offset=options.offset or claim["offset"],
        )
    read = _as_the_command_read if is_noted or options.degree == 2 else _by_name
    with naming(proof):
        X, y, weights, offset = read(file, options, claim)
    checked = verify(proof, X, y, weights, offset=offset)
    reading = _chosen(replace(options, new_levels=None))  # that option bears only on predictions
    if as_json:
        print(json.dumps(plain(asdict(checked) | {"verified": True, "table_options": reading}), indent=2))
        return
    words = [f"{name} {json.dumps(value, ensure_ascii=False)}" for name, value in reading.items()]
    print(checked, *([printable(f"the table was read with {', '.join(words)}")] if words else []), sep="\n")
