"""The command that applies a saved model to new rows."""

from __future__ import annotations

import json as jsonlib
import sys
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from subsetopt.cli.checks import check_finite
from subsetopt.cli.files import check_targets, open_file
from subsetopt.cli.new_rows import as_fitted_codes, complete_rows, known_strata, needs_of, predictable_rows
from subsetopt.cli.notices import notice
from subsetopt.cli.table_options import NewRowOptions
from subsetopt.data.clusters import ClusterEffects
from subsetopt.data.encoding import Encoded
from subsetopt.data.predictor import NO_CLUSTERS, Predictor
from subsetopt.data.reader.names import key, match, match_all
from subsetopt.errors import InputError
from subsetopt.report.sheets import check_sheet_name, to_csv, write_sheet
from subsetopt.saved import Origin, Saved, plain, read_saved


def _survival(model: Predictor, risks: Any, strata: Any, times: list[float]) -> dict[str, Any]:
    if model.baseline is None:
        raise InputError("--times is for a model that was fitted with --loss cox.")
    curves = model.baseline.survival(risks, np.array(times), strata)
    return {f"survival_{time:g}": curve for time, curve in zip(times, curves.T, strict=True)}


def _strata(model: Predictor, rows: pd.DataFrame, origin: Origin) -> pd.Series | None:
    if origin.strata:
        return rows[origin.strata]
    labels = model.encoding.strata(rows, None)
    return None if labels is None else pd.Series(labels, rows.index, name="strata")


def _predictions(
    expansion: Any, model: Predictor, rows: pd.DataFrame, origin: Origin, times: list[float], clusters: Any
) -> pd.DataFrame:
    width = model.coefficients.shape[-1]
    table = Encoded(model.encoding, np.empty((len(rows), width)))
    offset = rows[origin.offset] if origin.offset else None
    if len(rows) and (width or model.encoding.formula):
        table = expansion.transform(rows) if expansion else rows
    predicted = model.predict(table, offset, clusters)
    columns = {"prediction": predicted}
    if predicted.ndim > 1:
        columns = {f"prediction_{name}": column for name, column in zip(model.outputs, predicted.T, strict=True)}
    if model.loss.gives_probabilities:
        chances = list(zip(model.classes, model.probabilities(table, offset).T, strict=True))
        columns |= {f"probability_{name}": column for name, column in (chances if len(chances) > 2 else chances[1:])}
    if times:
        columns |= _survival(model, predicted, _strata(model, rows, origin), times)
    return pd.DataFrame(columns, rows.index, dtype=object)


def _cluster_column(saved: Saved, given: str | None, names: Collection[str]) -> str | None:
    """Return the table's cluster column, or None if the model has no clusters or the remembered column is absent."""
    if saved.predictor.effects is None:
        if given is not None:
            raise InputError(NO_CLUSTERS)
        return None
    formula = saved.predictor.encoding.formula
    name = given or saved.table.clusters or (formula and formula.clusters)
    if given or (name and key(name) in map(key, names)):
        return match(name, names, "--clusters")
    cause = f"The table has no column {name!r}" if name else "The model does not name the column of its clusters"
    notice(f"{cause}, so no cluster's effect is added. --clusters names another.")
    return None


def _count_new_clusters(column: pd.Series, effects: ClusterEffects) -> None:
    if (new := effects.places(column, len(column)) < 0).any():
        notice(
            f"No cluster's effect for {new.sum()} of {len(new)} predicted rows, whose {column.name!r} is missing or "
            f"new to the model; the first is row {column.index[new][0]}."
        )


def _with_new_levels(saved: Saved, choice: str | None) -> Saved:
    if choice is None:
        return saved
    encoding = saved.predictor.encoding
    if choice == "average" and any(factor.levels and not factor.shares for factor in encoding.factors.values()):
        raise InputError("The model's file is too old to hold its factors' average effects. Fit it again.")
    expansion = saved.expansion and saved.expansion.set_params(new_levels=choice)
    predictor = replace(saved.predictor, encoding=replace(encoding, new_levels=choice))
    return replace(saved, predictor=predictor, expansion=expansion)


def _with_offset(saved: Saved, column: str | None) -> Saved:
    """The model with this column as its offset. "0" takes away every offset, a formula's too."""
    encoding = saved.predictor.encoding
    origin = encoding.origin
    if column is None:
        if origin.has_offset and origin.offset is None:
            raise origin.lacks_offset()
        return saved
    if not origin.has_offset and not (encoding.formula and encoding.formula.offsets):
        raise InputError("--offset is for a model that was fitted with one.")
    if column == "0":
        formula = encoding.formula and replace(encoding.formula, offsets=())
        encoding = replace(encoding, formula=formula, origin=replace(origin, offset=None, has_offset=False))
    elif origin.has_offset:
        encoding = replace(encoding, origin=replace(origin, offset=column))
    else:
        raise InputError("The model's formula has its offset, so --offset can only be 0.")
    return replace(saved, predictor=replace(saved.predictor, encoding=encoding))


def _without_cluster_term(model: Predictor) -> Predictor:
    """Remove the random intercept from the model's formula, since the clusters are read separately."""
    formula = model.encoding.formula
    if not (formula and formula.clusters):
        return model
    return replace(model, encoding=replace(model.encoding, formula=replace(formula, clusters=None)))


def predict(
    model: Path,
    file: str,
    keep: list[str],
    times: list[float],
    offset: str | None,
    output: Path | None,
    json: bool,
    options: NewRowOptions,
) -> None:
    check_targets([model, file], [output])
    if output:
        check_sheet_name(output)
    saved = _with_offset(_with_new_levels(read_saved(model), options.new_levels), offset)
    whole = saved.predictor
    small = saved.predictor.reduced()
    origin = saved.table
    expansion = saved.expansion and saved.expansion.restricted(small.selected)
    needs = needs_of(whole, expansion, origin, curves=bool(times))

    options = replace(options, na=list(origin.na)) if options.na is None and origin.na is not None else options
    wanted = needs.columns or list(whole.encoding.formula.columns if whole.encoding.formula else whole.encoding.names)
    table = open_file(file, options, wanted, verbatim=bool(keep or needs.text or whole.effects), lenient=True)
    found = {name: match(name, table.names, "The model") for name in needs.columns}
    numeric_keys = set(map(key, needs.numeric))
    witnesses = [name for name in table.names if key(name) in numeric_keys]
    labelled = table.with_value_labels(origin.value_labels)
    frame = labelled.frame(list(found.values()), [found[name] for name in needs.text], witnesses)
    cluster_column = _cluster_column(saved, options.clusters, table.names)
    kept = table.spelled(match_all(keep, table.names, "--keep"))
    for message in table.notices:
        notice(message)

    rows = as_fitted_codes(frame[list(found.values())].set_axis(needs.columns, axis=1), needs, origin)
    check_finite(rows)
    rows = rows.reindex(rows.index.union(table.blanks)) if len(table.blanks) else rows
    written = len(table.places)
    usable = predictable_rows(complete_rows(rows, needs, table.blanks, written), whole, needs, written)
    if times and whole.baseline and (strata := _strata(whole, usable, origin)) is not None:
        usable = usable[known_strata(strata, whole, written)]
    clusters = None
    if cluster_column and whole.effects:
        clusters = labelled.frame([cluster_column], [cluster_column])[cluster_column].reindex(usable.index)
        _count_new_clusters(clusters, whole.effects)
    predicted = _predictions(expansion, _without_cluster_term(small), usable, origin, times, clusters)
    if whole.encoding.formula and (note := whole.encoding.formula.scale_note(whole.loss)):
        notice(note)
    kept = kept.rename(columns={name: f"{name}_given" for name in predicted.columns})
    result = pd.concat([kept, predicted.reindex(table.places)], axis=1)
    if json:
        print(jsonlib.dumps(plain(result.to_dict("list"))), flush=True)
    elif not output:
        sys.stdout.write(to_csv(result))
    if output:
        write_sheet(result, output)
