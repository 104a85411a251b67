"""Running a study's cells on the local cores or on a Dask cluster."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import pandas as pd
from joblib import Parallel, delayed
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn, TimeRemainingColumn

from subsetopt.core.certificate import Event
from subsetopt.errors import InputError
from subsetopt.report.sheets import write_sheet
from subsetopt.search.cluster import connected
from subsetopt.studies.cell import run_cell
from subsetopt.studies.folder import Folder, as_begun
from subsetopt.studies.metrics import OF_OWN_OBJECTIVE
from subsetopt.studies.spec import SETTING_KEYS, Study, load_study

Finished = tuple[str, list[dict[str, Any]]]


def _named_cell(name: str, arguments: tuple[Any, ...]) -> Finished:
    return name, run_cell(*arguments)


def _finished(cells: dict[str, tuple[Any, ...]], n_jobs: int, scheduler: Any) -> Iterator[Finished]:
    if scheduler is None:
        # joblib replaces a worker whose memory has grown, as it does after compiling. No cell is lost.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs")
        yield from Parallel(n_jobs, return_as="generator_unordered")(
            delayed(_named_cell)(*cell) for cell in cells.items()
        )
        return
    with connected(scheduler) as client:
        from dask.distributed import as_completed

        futures = [client.submit(_named_cell, *cell, pure=False) for cell in cells.items()]
        for future in as_completed(futures, loop=client.loop):  # without a loop it takes the default client's
            yield future.result()


def _histories(results: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each event of each solve."""
    rows = results[[*SETTING_KEYS, "repetition", "method", "history"]].dropna(subset="history").explode("history")
    events = pd.DataFrame(rows.pop("history").tolist(), columns=list(Event._fields), dtype=float)
    return pd.concat([rows.reset_index(drop=True), events], axis=1)


def run_study(
    study: Study | str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    n_jobs: int = -1,
    scheduler: Any = None,
    report: bool = True,
) -> pd.DataFrame:
    """Run what is not yet in the folder `out`, and write `results.csv`, the figures and `report.html` there.

    Parameters
    ----------
    study : a `Study`, a preset's name, or a TOML file
    out : path
        The folder for the results.
    report : False leaves out the figures and the page
    n_jobs : local processes; -1 is every core
    scheduler : the address of a Dask scheduler, or a Dask client, to run the cells there

    Returns
    -------
    DataFrame with one row for each setting, repetition and method. An exact solve has its `history` there: a list of
    seconds, best objective and bound.

    Examples
    --------
    >>> import tempfile
    >>> from subsetopt import BestSubset
    >>> from subsetopt.studies import Setting
    >>> study = Study("small", [Setting(n=50, p=8, s=2, snr=4)], {"best": BestSubset()}, repetitions=2)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     run_study(study, folder, n_jobs=1, report=False)["status"].tolist()
    ['optimal', 'optimal']
    """
    study = as_begun(Path(out), study if isinstance(study, Study) else load_study(study))
    folder = Folder(Path(out), study)
    with_own_gap = not set(OF_OWN_OBJECTIVE).isdisjoint(study.metrics)
    cells = {
        f"{setting.digest()}-{repetition}": (setting, repetition, study.seed, study.methods, with_own_gap)
        for setting in study.settings
        for repetition in range(study.repetitions)
    }
    waiting = {name: cell for name, cell in cells.items() if folder.read(name) is None}
    console = Console(stderr=True)
    columns = (BarColumn(), MofNCompleteColumn(), "cells", TimeElapsedColumn(), TimeRemainingColumn())
    with Progress(*columns, console=console, disable=not console.is_terminal) as progress:
        bar = progress.add_task("", total=len(cells), completed=len(cells) - len(waiting))
        if waiting:
            with closing(_finished(waiting, n_jobs if len(waiting) > 1 else 1, scheduler)) as stream:  # type: ignore[type-var]
                for name, rows in stream:
                    folder.write(name, rows)
                    progress.advance(bar)
    results = pd.DataFrame([row for name in cells for row in folder.read(name) or []])
    if results.empty:
        raise InputError(
            "No method suits the study's task: classification needs classifiers, and regression regressors."
        )
    for name in ("relative_test_error", "gap"):
        results[name] = results.get(name, float("nan"))
    write_sheet(results.drop(columns="history", errors="ignore"), folder.path / "results.csv")
    if "history" in results:
        write_sheet(_histories(results), folder.path / "histories.csv")
    if report:
        from subsetopt.studies.figures import write_report

        write_report(study, results, folder.path)
    return results
