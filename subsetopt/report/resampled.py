"""What every result of resampling says about its runs."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import Any

import pandas as pd

from subsetopt.errors import GapWarning
from subsetopt.report.text import Summary

ENDINGS = {"time_limit": "the time limit", "interrupted": "an interrupt"}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Resampled:
    """A method that was fitted to all rows, and the record of its runs on resamples."""

    model: Any
    runs: pd.DataFrame
    requested: int
    status: str
    scheme: str
    seconds: float

    @property
    def made(self) -> int:
        return len(self.runs)

    @property
    def fitted(self) -> int:
        """The number of runs that gave a model."""
        return int(self.runs["fitted"].sum())

    @property
    def proved(self) -> int | None:
        """The number of runs in which every exact fit was proved optimal. None for a method that proves nothing."""
        return int(self.runs["proved"].sum()) if hasattr(self.model, "certificate_") else None

    def _shortfalls(self) -> list[tuple[type[Warning], str]]:
        found: list[tuple[type[Warning], str]] = []
        if self.status != "complete":
            ending = ENDINGS[self.status]
            found.append((GapWarning, f"Only {self.made} of {self.requested} resamples were made before {ending}."))
        if self.proved is not None and self.proved < self.fitted:
            unproved = f"{self.fitted - self.proved} of {self.made} runs were not proved optimal"
            found.append((GapWarning, f"{unproved}: the best subsets found stand in for them."))
        if self.fitted < self.made:
            reason = self.runs["note"][~self.runs["fitted"]].mode()[0]
            failed = f"{self.made - self.fitted} of {self.made} runs gave no model, and are left out"
            found.append((UserWarning, f"{failed}. The commonest cause: {reason}"))
        return found

    def warn(self, stacklevel: int = 3) -> None:
        """Warn of runs that were not made, were not proved, or gave no model."""
        for category, message in self._shortfalls():
            warnings.warn(message, category, stacklevel=stacklevel)

    def _run_notes(self, particular: list[str]) -> list[str]:
        """Return the notes on how the runs went, with those that are `particular` to this kind of result."""
        proofs = "" if self.proved is None else f", {self.proved} proved optimal"
        notes = [f"{self.made} runs made, {self.fitted} gave a model{proofs}."]
        notes += [message for _, message in self._shortfalls()]
        notes += particular
        runs = self.runs[self.runs["fitted"]]
        warned = runs["note"][(runs["note"] != "") & ~runs["separated"]]
        if len(warned):
            notes.append(f"Runs that gave a warning: {len(warned)}. The first: {warned.iloc[0]}")
        return notes

    def summary(self) -> Summary:
        raise NotImplementedError

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().html
