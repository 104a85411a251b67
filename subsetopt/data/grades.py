"""The order of an ordinal outcome's classes."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from subsetopt.data.encoding import Encoding, as_frame
from subsetopt.data.formula.outcome import states_order
from subsetopt.errors import InputError, listing
from subsetopt.numerics.arrays import Table


def declared_grades(encoding: Encoding, X: Table, y: Any) -> tuple[Any, ...]:
    """Return the categories of the target if it is an ordered categorical, and otherwise none."""
    left = encoding.formula and encoding.formula.target
    if y is None and left and left.head == "column" and (frame := as_frame(X)) is not None:
        y = frame.get(left.columns[0])
    dtype = getattr(y, "dtype", None)
    if type(dtype).__name__ == "Enum":  # of polars
        return tuple(dtype.categories)  # type: ignore[union-attr]
    return tuple(dtype.categories) if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered else ()


def in_order(encoding: Encoding, labels: Any) -> Any:
    """Return the grades of these labels, the lowest first. Text has no order unless one is stated."""
    classes = np.unique(labels)
    if "" in classes.tolist():
        raise InputError(f"The grade in row {np.argmax(labels == '')} is empty. Drop such rows first.")
    left = encoding.formula and encoding.formula.target
    if left and states_order(left):
        return encoding.class_order(classes)
    if grades := encoding.origin.grades:
        places = pd.Index(classes).get_indexer(grades)
        if (places < 0).any():
            raise InputError(
                f"No row has the grade {grades[places.argmin()]!r}, so its thresholds cannot be told apart.",
                "Remove the unused category, or merge it with a neighbour.",
                "Leave it out of --grades.",
            )
        return classes[places]
    if not all(isinstance(label, int | float) for label in classes.tolist()):
        raise InputError(
            f"The ordinal loss needs the order of the grades {listing(classes.tolist())}.",
            "Give y as numbers or as an ordered categorical, or write factor(y, levels=c(...)) in a formula.",
            "List them from the lowest with --grades.",
        )
    return classes
