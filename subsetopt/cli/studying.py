"""The command that runs a simulation study."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from scipy import sparse

from subsetopt.cli.checks import check_features
from subsetopt.cli.files import open_file
from subsetopt.cli.missing import usable_rows
from subsetopt.cli.notices import notice
from subsetopt.cli.options import StudyOptions
from subsetopt.cli.roles import data_columns
from subsetopt.cli.table_options import FileOptions
from subsetopt.cli.values import parse_value
from subsetopt.data.encoding import encode
from subsetopt.data.reader.names import match
from subsetopt.studies import load_study, run_study
from subsetopt.studies.digest import summarise


def _dense(rows: pd.DataFrame) -> Any:
    matrix = encode(rows).matrix
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def _design_matrix(options: FileOptions, path: Path) -> Any:
    table = open_file(str(path), options, [], verbatim=False)
    frame = table.frame(data_columns(table, []))
    check_features(frame, declared=())
    return _dense(usable_rows(frame, "drop"))


def _matrix_and_response(options: FileOptions, path: Path, target: str) -> tuple[Any, Any]:
    table = open_file(str(path), options, [target], verbatim=False)
    target = match(target, table.names, "The design's target")
    frame = table.frame(data_columns(table, [target]))
    check_features(frame.drop(columns=target), declared=())
    rows = usable_rows(frame, "drop", fixed=[target])
    return _dense(rows.drop(columns=target)), rows[target].to_numpy()


def study(name: str, chosen: StudyOptions, options: FileOptions) -> None:
    kinds = [parse_value(kind) for kind in chosen.beta_type or []]
    whole = load_study(name, partial(_design_matrix, options), partial(_matrix_and_response, options))
    narrowed = whole.narrowed(chosen.repetitions, snr=chosen.snr or [], rho=chosen.rho or [], beta_type=kinds)
    print(summarise(narrowed, run_study(narrowed, chosen.out, n_jobs=chosen.jobs, scheduler=chosen.scheduler)))
    notice(f"Wrote results.csv, report.html and the figures to {chosen.out}.")
