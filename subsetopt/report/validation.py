"""The result of `validate`, and what is said about it."""

from __future__ import annotations

from dataclasses import dataclass

import pandas as pd

from subsetopt.report.resampled import Resampled
from subsetopt.report.text import Summary, frame_table

NAMES = {
    "r2": "R2",
    "deviance_r2": "deviance R2",
    "auc": "AUC",
    "brier": "Brier score",
    "calibration_slope": "calibration slope",
    "error_rate": "error rate",
    "mae": "mean absolute error",
    "pinball": "pinball loss",
}
MEANING = (
    "apparent: on the rows that chose and fitted the model",
    "optimism: the mean of a run's score on its own sample, less its score on all rows",
    "corrected: apparent less optimism, an estimate of the score on new rows",
)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Validation(Resampled):
    """A method's scores, corrected for optimism by the bootstrap (Harrell, Lee and Mark, 1996).

    Parameters
    ----------
    model : the method, fitted to all rows
    scores : DataFrame
        By score: its `apparent` value; the runs' mean on their own samples (`training`) and on all rows (`test`); the
        `optimism`, which is the difference; the `corrected` value; the Monte Carlo `standard_error` of the optimism;
        and the number of `runs` in which the score is defined.
    training, test : DataFrame
        Those two, with a row for each run and a column for each score. NaN where it is undefined.
    events : float or None
        The count of events, or of the second of two classes, or of the rarest of more. None for other outcomes.
    events_text : str
        That count in words.
    runs : DataFrame
        For each run: `fitted`, `proved`, `separated`, `lost_level`, its `features`, and its error or warning as `note`.
    requested : int
        The resamples that were asked for. `made`, `fitted` and `proved` count the runs.
    status : {"complete", "time_limit", "interrupted"}
        Whether all resamples were fitted.
    scheme : str
        What was drawn, in words.
    seconds : float
        The time that it took.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from subsetopt import BestSubset, validate
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> validate(BestSubset(k=2), X, y, resamples=10).scores["apparent"].round(3).to_dict()
    {'r2': 0.459}
    """

    scores: pd.DataFrame
    training: pd.DataFrame
    test: pd.DataFrame
    events: float | None
    events_text: str

    def to_frame(self) -> pd.DataFrame:
        """The table of `scores`, with their names in the column `score`."""
        return self.scores.reset_index()

    def _notes(self) -> list[str]:
        notes = []
        if count := self.runs["separated"][self.runs["fitted"]].sum():
            notes.append(f"Runs with a separated model, which is scored as its fit left it: {count}.")
        if (self.scores["runs"] < self.fitted).any() or self.scores["apparent"].hasnans:
            notes.append("A score is left out where it is undefined, as a slope is for a model with no feature.")
        if hasattr(self.model, "cluster_effects_"):
            notes.append("Scores are of the fixed effects alone, as for a new cluster.")
        events = [f"events: {self.events_text}"] if self.events_text else []
        return [*events, *MEANING, *self._run_notes(notes)]

    def summary(self) -> Summary:
        """The apparent and the corrected scores, as a table for people."""
        shown = self.scores[["apparent", "optimism", "corrected", "runs"]].round(4) + 0  # no minus sign on a zero
        title = f"Validation of the whole selection over {self.made} {self.scheme}"
        return frame_table(title, shown.rename(index=NAMES).reset_index(), self._notes())
