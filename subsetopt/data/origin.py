"""What a model remembers of its table besides the features."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from subsetopt.errors import InputError

NAMES_A_LOGARITHM = re.compile(r"(?<![A-Za-z])(?i:log|ln|offset)(?![a-z])")


@dataclass(frozen=True)
class Origin:
    """How the table that a model was fitted to was read. New rows are read in the same way."""

    na: Sequence[str] | None = None  # the tokens for a missing value in a file, if not the usual ones
    offset: str | None = None  # the name of that column, as are the next two
    strata: str | None = None
    clusters: str | None = None
    has_offset: bool = False  # one was given, with a name or without; a formula's own does not count
    event_codes: tuple[float, ...] = ()  # of a survival outcome, rising; the last is the event
    grades: tuple[Any, ...] = ()  # of an ordered categorical outcome, rising; a fitted model has them as its classes
    value_labels: Mapping[str, Mapping[float, str]] = field(default_factory=dict)  # by column, then by code

    def offset_in(self, frame: pd.DataFrame | None) -> pd.Series:
        """The offset of new rows for which none was given."""
        if frame is not None and self.offset in frame.columns:
            return frame[self.offset]
        raise self.lacks_offset()

    def lacks_offset(self) -> InputError:
        lacking = "" if self.offset is None else f", but the table lacks its column {self.offset!r}"
        return InputError(
            f"The model was fitted with an offset{lacking}.",
            "Give each row's as offset, or offset=0 for a rate per unit of exposure.",
            "Name its column with --offset, or give --offset 0 for a rate per unit of exposure.",
        )


def column_name(frame: pd.DataFrame | None, values: Any) -> str | None:
    """The name of the frame's column that these values are, if they are one."""
    name = getattr(values, "name", None)
    if frame is None or not isinstance(name, str) or name not in frame.columns:
        return None
    return name if np.array_equal(frame[name], values) else None


def offset_name(frame: pd.DataFrame | None, offset: Any) -> str | None:
    """The column in which new rows have this offset, if that is known.

    A Series' name alone does not tell, since `np.log(table.years)` is still called "years". So a name that the frame
    cannot confirm counts only if it says that the column holds logarithms or offsets.
    """
    name = getattr(offset, "name", None)
    if not isinstance(name, str) or (frame is not None and name in frame.columns):
        return column_name(frame, offset)
    return name if NAMES_A_LOGARITHM.search(name) else None
