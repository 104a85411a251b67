"""The report of an analysis: one page of facts, tables and pictures, from Python or from the command line."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from sklearn.utils.validation import check_is_fitted

import subsetopt
from subsetopt.data.cross_products import refuse_sums
from subsetopt.errors import InputError
from subsetopt.numerics.arrays import Table
from subsetopt.report.drawings import APPARENT, Drawing, choice_drawings, diagnostic_drawing, effect_drawings, figure_of
from subsetopt.report.outcome import count_events, outcome_name, read_rows
from subsetopt.report.page import write_page
from subsetopt.report.stability import Stability
from subsetopt.report.text import Summary, join, table
from subsetopt.report.validation import Validation

WRAPPED_TEXT = re.compile(r"""(['"])\n\s*\1""")  # where a repr goes on with a long text on the next line


def write_analysis(
    path: str | os.PathLike[str],
    *,
    call: str,
    target: str,
    rows_used: str,
    events: str,
    features: int,
    included: Any,
    excluded: Any,
    facts: Mapping[str, str],
    summary: Summary,
    drawings: Sequence[Drawing],
) -> None:
    """Write the page. It opens with what a reader needs in order to repeat the analysis, and any further `facts`."""
    head = {
        "call": call,
        "version": f"subsetopt {subsetopt.__version__}",
        "target": target,
        "rows used": rows_used,
        **({"events": events} if events else {}),
        "features offered": f"{features:,}",
        "forced in": included or "none",
        "excluded": excluded or "none",
        **facts,
    }
    tables = [table("The analysis", ["", ""], head.items()), summary]
    figures = []
    for drawing in drawings:
        try:
            figures.append(figure_of(drawing))
        except InputError as error:  # the rest of the page still stands
            tables.append(table("A picture is left out", [""], [], [str(error)]))
    write_page(path, f"subsetopt: {target}", tables, figures)


def _named(model: Any, role: str) -> list[str]:
    """Return the names of the features that the parameter `include` or `exclude` gives."""
    return list(map(model.encoding_.name, model.encoding_.locate(getattr(model, role), role).tolist()))


def write_report(
    model: Any,
    path: str | os.PathLike[str],
    X: Table,
    y: Any = None,
    sample_weight: Any = None,
    *,
    offset: Any = None,
    strata: Any = None,
    clusters: Any = None,
    validation: Validation | None = None,
    stability: Stability | None = None,
) -> None:
    """Write a fitted model's tables and pictures as one self-contained HTML page, as `--report` does.

    Parameters
    ----------
    model : a fitted estimator or `Tuned`
    path : str or Path
        The file to write.
    X, y, sample_weight, offset, strata, clusters : as for `fit`
        The rows that the model was fitted to.
    validation, stability : Validation, Stability or None
        Results of `validate` and `stability`, to add to the page.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from sklearn.datasets import load_diabetes
    >>> from subsetopt import BestSubset
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_report(BestSubset(k=2).fit(X, y), pathlib.Path(folder, "page.html"), X, y)
    """
    if not (hasattr(model, "to_formula") and hasattr(model, "summary")):
        raise InputError(f"write_report takes a fitted estimator of subsetopt, or a Tuned one; got {model!r}.")
    check_is_fitted(model)
    if not isinstance(path, str | os.PathLike):
        raise InputError("write_report takes the model, the file's name, and then X and y.")
    for name, result, kind in (("validation", validation, Validation), ("stability", stability, Stability)):
        if result is not None and not isinstance(result, kind):
            raise InputError(f"{name} must be a {kind.__name__}, not a {type(result).__name__}.")
    refuse_sums(X, "write_report")
    chosen = getattr(model, "best_", model)
    rows = read_rows(chosen.predictor(), X, y, sample_weight, offset, strata, clusters)
    outcome = outcome_name(rows)
    per_row = {"offset": offset, "strata": strata, "clusters": clusters}
    drawings = [
        *([("plot_rivals", chosen)] if hasattr(chosen, "rivals_") else []),
        *choice_drawings(model, outcome),
        *effect_drawings(chosen, X, sample_weight, outcome),
        diagnostic_drawing(chosen, X, y, sample_weight, per_row, APPARENT),
        *([("plot_stability", stability)] if stability else []),
    ]
    events = count_events(chosen, rows)
    write_analysis(
        path,
        call=" ".join(WRAPPED_TEXT.sub("", model.__repr__(N_CHAR_MAX=10_000)).split()),
        target=outcome,
        rows_used=f"{len(rows):,}",
        events=events.text if events else "",
        features=chosen.n_features_in_,
        included=_named(chosen, "include"),
        excluded=_named(chosen, "exclude"),
        facts={
            role: rows.names[key] for role, key in (("weights", "weight"), ("offset", "offset")) if key in rows.names
        },
        summary=join(*(part.summary() for part in (model, validation, stability) if part is not None)),
        drawings=drawings,
    )
