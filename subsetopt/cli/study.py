"""The command that runs a simulation study."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter
from scipy import sparse

from subsetopt.cli.checks import check_features
from subsetopt.cli.data import data_columns
from subsetopt.cli.method import parse_value
from subsetopt.cli.missing import usable_rows
from subsetopt.cli.notices import notice
from subsetopt.cli.table_options import DEFAULT_FILE, FileOptions
from subsetopt.data.encoding import encode


def _design_matrix(options: FileOptions, path: Path) -> Any:
    table = options.open(str(path), [], verbatim=False)
    frame = table.frame(data_columns(table, []))
    check_features(frame, declared=())
    matrix = encode(usable_rows(frame, "drop")).matrix
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def study(
    name: str,
    /,
    *,
    out: Path,
    snr: list[float] | None = None,
    rho: list[float] | None = None,
    beta_type: list[str] | None = None,
    repetitions: int | None = None,
    jobs: Annotated[int, Parameter(name=["--jobs", "--n-jobs"])] = -1,
    scheduler: str | None = None,
    options: FileOptions = DEFAULT_FILE,
) -> None:
    """Run a simulation study. Run the same command again to resume it.

    Parameters
    ----------
    name
        A TOML file, or a preset: htt-low, htt-medium, htt-high5, htt-high10, bpv, bpv-reduced or warm-starts.
    out
        The folder for results.csv, the figures and report.html.
    snr
        Only this signal-to-noise ratio; repeatable.
    rho
        Only this correlation; repeatable.
    beta_type
        Only this type of coefficients; repeatable.
    repetitions
        Of each setting.
    jobs
        Local processes; -1 is every core.
    scheduler
        The address of a Dask scheduler to run on.
    """
    from subsetopt.studies import load_study, run_study
    from subsetopt.studies.digest import summarise

    kinds = [parse_value(kind) for kind in beta_type or []]
    whole = load_study(name, partial(_design_matrix, options))
    chosen = whole.narrowed(repetitions, snr=snr or [], rho=rho or [], beta_type=kinds)
    print(summarise(chosen, run_study(chosen, out, n_jobs=jobs, scheduler=scheduler)))
    notice(f"Wrote results.csv, report.html and the figures to {out}.")
