"""The result of `stability`, and what is said about it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import pandas as pd

from subsetopt.report.resampled import Resampled
from subsetopt.report.text import Summary, frame_table, join, table

MOST_FEATURES, MOST_MODELS, MOST_TERMS = 30, 10, 60  # in a summary


def _percent(share: float) -> str:
    return f"{share:.1%}".rjust(6)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Stability(Resampled):
    """What a method chose on resamples. Shares are of the runs that gave a model.

    Parameters
    ----------
    model : the method, fitted to all rows
    features : DataFrame
        Each `feature`, its `count` and `share`, and whether it is `chosen` on all rows.
    models : DataFrame
        The same for each set of `features`, commonest first. The one that is chosen on all rows is always there.
    coefficients : DataFrame
        Each `term` that was ever chosen: its `estimate` on all rows, and its `mean`, `deviation`, `median`, and `low`
        and `high` percentiles (2.5 and 97.5) over the runs. It is 0 in a run that did not choose it.
    draws : DataFrame
        Those coefficients, with a row for each run. NaN where a run gave no model, was separated, or lacked the level.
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
    >>> from subsetopt import BestSubset, stability
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> stability(BestSubset(k=2), X, y, resamples=10).models["features"][0]
    ('bmi', 's5')
    """

    features: pd.DataFrame
    models: pd.DataFrame
    coefficients: pd.DataFrame
    draws: pd.DataFrame

    def _notes(self) -> list[str]:
        notes = []
        runs = self.runs[self.runs["fitted"]]
        if count := runs["separated"].sum():
            notes.append(f"Runs with a separated model, whose features count but whose coefficients do not: {count}.")
        if count := runs["lost_level"].sum():
            notes.append(f"Runs that lacked a level of a chosen factor, and have no coefficient for it: {count}.")
        return self._run_notes(notes)

    def _feature_summary(self) -> Summary:
        features = self.features
        shown = features[features["chosen"] | ((features.index < MOST_FEATURES) & (features["count"] > 0))]
        rest = features.drop(shown.index)
        notes = []
        if len(rest):
            often = f"in at most {rest['share'].max():.1%} of the runs" if rest["count"].any() else "never chosen"
            notes.append(f"Other features: {len(rest):,}, {often}.")
        rows = [(row.feature, _percent(row.share), "yes" if row.chosen else "") for row in shown.itertuples()]
        header = ["feature", "chosen in", "in the model"]
        return table(f"Stability over {self.made} {self.scheme}", header, rows, notes + self._notes())

    def _model_summary(self) -> Summary:
        models = self.models
        shown = models[models["chosen"] | (models.index < MOST_MODELS)]
        rows = [
            (count, _percent(share), "*" if chosen else "", features or "(none)")
            for count, share, chosen, features in shown[["count", "share", "chosen", "features"]].to_numpy()
        ]
        notes = [f"* the model itself. Different models chosen: {(models['count'] > 0).sum()}."]
        return table("The commonest models", ["runs", "share", "", "features"], rows, notes)

    def _coefficient_summary(self) -> Summary:
        features = self.features
        usual = features["feature"][features["chosen"] | (features["share"] >= 0.5)]
        terms = self.coefficients[self.coefficients["feature"].isin(usual)].drop(columns=["feature", "share", "mean"])
        notes = [f"... and {len(terms) - MOST_TERMS} more"] if len(terms) > MOST_TERMS else []
        notes.append("A coefficient is 0 in a run that did not choose it. These ranges are not confidence intervals.")
        shown = terms[:MOST_TERMS].rename(columns={"low": "2.5%", "high": "97.5%"})
        return frame_table("Spread of the coefficients, for features in the model or in half of the runs", shown, notes)

    def summary(self) -> Summary:
        """The features, the commonest models and the coefficients, as tables for people."""
        return join(self._feature_summary(), self._model_summary(), self._coefficient_summary())

    def plot(self, ax: Any = None) -> Any:
        """Plot how often each feature was chosen."""
        from subsetopt.report.plots import plot_stability

        return plot_stability(self, ax)
