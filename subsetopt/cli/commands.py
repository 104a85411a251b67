"""Each command's arguments and help. Its work, and the libraries that this needs, are loaded when it runs."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from subsetopt.cli.options import (
    CompareOptions,
    MethodOptions,
    Objective,
    OutputOptions,
    PublishOptions,
    Save,
    SaveAveraged,
    StabilityOptions,
    StudyOptions,
    TuneOptions,
)
from subsetopt.cli.table_options import File, FileOptions, Names, NewRowOptions, TableOptions
from subsetopt.cli.values import numbers
from subsetopt.errors import InputError

METHOD, OBJECTIVE, OUTPUT = MethodOptions(), Objective(), OutputOptions()
FILE, TUNING, COMPARISON = FileOptions(), TuneOptions(), CompareOptions()
TABLE, NEW_ROWS = TableOptions(), NewRowOptions()
PUBLISH, RESAMPLING = PublishOptions(), StabilityOptions()


def fit(
    file: File,
    /,
    *,
    table: TableOptions = TABLE,
    method: MethodOptions = METHOD,
    objective: Objective = OBJECTIVE,
    publish: PublishOptions = PUBLISH,
    seed: Annotated[int, Parameter(group="Intervals and stability", help="Of the held-out rows and resamples.")] = 0,
    out: OutputOptions = OUTPUT,
    save: Save = None,
    save_averaged: SaveAveraged = None,
    export: Annotated[Path | None, Parameter(group="Output", help="Also write the MIP as an .lp or .mps file.")] = None,
) -> None:
    """Fit one model: by default the best k features, with a certificate."""
    from subsetopt.cli import fitting

    fitting.fit(file, table, method, objective, publish, seed, out, (save, save_averaged), export)


def path(
    file: File,
    /,
    *,
    table: TableOptions = TABLE,
    method: MethodOptions = METHOD,
    objective: Objective = OBJECTIVE,
    out: OutputOptions = OUTPUT,
) -> None:
    """Fit every size up to k, or a grid of alphas."""
    from subsetopt.cli import fitting

    fitting.path(file, table, method, objective, out)


def tune(
    file: File,
    /,
    *,
    table: TableOptions = TABLE,
    tuning: TuneOptions = TUNING,
    method: MethodOptions = METHOD,
    objective: Objective = OBJECTIVE,
    publish: PublishOptions = PUBLISH,
    out: OutputOptions = OUTPUT,
    save: Save = None,
    save_averaged: SaveAveraged = None,
) -> None:
    """Choose the size or the level, and fit that model."""
    from subsetopt.cli import fitting

    fitting.tune(file, table, tuning, method, objective, publish, out, (save, save_averaged))


def stability(
    file: File,
    /,
    *,
    table: TableOptions = TABLE,
    resampling: StabilityOptions = RESAMPLING,
    method: MethodOptions = METHOD,
    objective: Objective = OBJECTIVE,
    out: OutputOptions = OUTPUT,
) -> None:
    """Rerun a method, its tuning included, on resamples, and count what it chooses."""
    from subsetopt.cli import fitting

    fitting.stability(file, table, resampling, method, objective, out)


def compare(
    file: File,
    /,
    *,
    table: TableOptions = TABLE,
    comparison: CompareOptions = COMPARISON,
    objective: Objective = OBJECTIVE,
    out: OutputOptions = OUTPUT,
) -> None:
    """Cross-validate methods on the same folds, and certify the subset that each chooses."""
    from subsetopt.cli import assessment

    assessment.compare(file, table, comparison, objective, out)


def certify(
    file: File,
    /,
    *,
    table: TableOptions = TABLE,
    features: Annotated[Names | None, Parameter(name=["--features", "--feature"])] = None,
    model: Path | None = None,
    against: Annotated[Literal["subset", "own"], Parameter(name="--objective")] = "subset",
    method: MethodOptions = METHOD,
    objective: Objective = OBJECTIVE,
    out: OutputOptions = OUTPUT,
) -> None:
    """Say how far a subset is from the best of its size. Give --features, --model or --method.

    Parameters
    ----------
    features
        The subset; repeat it, or list them with commas.
    model
        A saved model. Its features are the subset, and its loss, groups, degree and handling of missing values apply.
    against
        With own, set a penalised fit, such as that of --method mcp, against the global minimum of its own objective.
    """
    from subsetopt.cli import assessment

    command = assessment.certify_own if against == "own" else assessment.certify
    command(file, table, features, model, method, objective, out)


def verify(proof: Path, file: File, /, *, json: bool = False, table: TableOptions = TABLE) -> None:
    """Check a proof against the table, without the solver. The proof says how the table was read.

    Parameters
    ----------
    proof
        A file written by --proof.
    json
        Print one JSON object.
    """
    from subsetopt.cli import verifying

    verifying.check(proof, file, table, json)


def predict(
    model: Path,
    file: File,
    /,
    *,
    keep: Names | None = None,
    times: Names | None = None,
    offset: str | None = None,
    output: Path | None = None,
    json: bool = False,
    options: NewRowOptions = NEW_ROWS,
) -> None:
    """Predict new rows with a saved model, as CSV with one row for each. Only the selected columns are needed.

    Parameters
    ----------
    model
        A file written by --save.
    keep
        Columns to copy into the output, such as an identifier.
    times
        For a Cox model, add the chance of no event up to each of these times; list them with commas.
    offset
        The offset's column, if the model does not name it or it has another name here; 0 gives a rate per unit.
    output
        Write a .csv or .xlsx file in place of standard output.
    json
        Print one JSON object.
    """
    from subsetopt.cli import predicting

    predicting.predict(model, file, keep or [], numbers(times or [], "--times"), offset, output, json, options)


def study(name: str, /, *, chosen: StudyOptions, options: FileOptions = FILE) -> None:
    """Run a simulation study. Run the same command again to resume it.

    Parameters
    ----------
    name
        A TOML file, or a preset: htt-low, htt-medium, htt-high5, htt-high10, bpv, bpv-reduced, local-minima or
        warm-starts.
    """
    from subsetopt.cli import studying

    studying.study(name, chosen, options)


def compile() -> None:
    """Compile everything for this machine now, so that no later command has to wait."""
    from subsetopt.compilation import cache_place, precompile

    if cache_place() is None:
        raise InputError("No folder for compiled code can be written. Set NUMBA_CACHE_DIR to one that can.")
    precompile()


ALL = (fit, path, tune, stability, compare, certify, verify, predict, study, compile)
