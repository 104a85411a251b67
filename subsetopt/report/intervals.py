"""The result of `intervals`, and what is said about it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from subsetopt.numerics.arrays import Floats
from subsetopt.report.summaries import MOST_ROWS, basis_columns, basis_notes, overdispersion_note, reference_notes
from subsetopt.report.text import Summary, frame_table


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Intervals:
    """A model that was chosen on some rows, and its coefficients on the others.

    Parameters
    ----------
    model : the method, fitted to the rows that chose
    table : DataFrame
        Each `term`, its `estimate` and `standard_error`, and the `lower` and `upper` ends of its interval. With several
        targets, or classes against the first, also the `output`. What the held-out rows cannot tell is NaN.
    covariance : DataFrame
        Of the estimates.
    level : float
        The confidence level, such as 0.95.
    errors : str
        Their kind, in words.
    freedom : float
        The degrees of freedom of the t distribution, infinite for the normal.
    choosing, held_out : arrays
        The weight of each row in the two parts.
    split : str
        What was held out, in words.
    notes : tuple of str
        Why an entry is NaN, or is to be read with care.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from subsetopt import BestSubset, intervals
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> result = intervals(BestSubset(k=2), X, y)
    >>> result.split, result.errors, result.freedom
    ('221 of the 442 rows', 'robust (HC3)', 218.0)
    """

    model: Any
    table: pd.DataFrame
    covariance: pd.DataFrame
    level: float
    errors: str
    freedom: float
    choosing: Floats
    held_out: Floats
    split: str
    notes: tuple[str, ...]

    @property
    def ratio(self) -> str:
        """The name of a coefficient's exponential under this loss, such as an odds ratio; empty if it has none."""
        return str(getattr(self.model, "best_", self.model).predictor().loss.ratio)

    def to_frame(self) -> pd.DataFrame:
        """The table, and beside it any odds, rate or hazard ratios with their intervals."""
        if not self.ratio:
            return self.table.copy()
        ratios = np.exp(self.table[["estimate", "lower", "upper"]].clip(upper=700))
        ratios[self.table["term"].isin({"(intercept)", *basis_columns(self.model)})] = np.nan
        return self.table.join(ratios.set_axis([self.ratio, "ratio_lower", "ratio_upper"], axis=1))

    def summary(self) -> Summary:
        """Return the table of intervals and its notes, formatted for reading."""
        frame = self.to_frame()
        notes = [f"... and {len(frame) - MOST_ROWS} more"] if len(frame) > MOST_ROWS else []
        if len(frame):
            notes += reference_notes(self.model) + basis_notes(self.model)
            if hasattr(self.model, "overdispersed_") and self.errors == "classical":
                notes.append(overdispersion_note(self.model.overdispersion_))
            if hasattr(self.model, "grades_"):
                notes.append("Odds ratios are for a higher grade.")
            elif len(getattr(self.model, "classes_", ())) > 2:
                notes.append(f"Each class is set against {self.model.classes_.tolist()[0]!r}.")
            shape = f"t with {self.freedom:.6g} degrees of freedom" if np.isfinite(self.freedom) else "the normal"
            notes.append(
                "The chosen features were fitted afresh, with no penalty, to rows that had no part in the choice."
            )
            notes.append(f"Standard errors are {self.errors}, and intervals use {shape}.")
        else:
            notes.append("The chosen model has no coefficient.")
        title = f"{100 * self.level:.6g}% confidence intervals, from {self.split}"
        return frame_table(title, frame[:MOST_ROWS], [*notes, *self.notes])

    def plot(self, ax: Any = None) -> Any:
        """Plot each estimate with its interval."""
        from subsetopt.report.plots import plot_intervals

        return plot_intervals(self, ax)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().html
