"""The baseline hazard of a Cox model, from which its survival curves come."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from subsetopt.data.rows import check_strata
from subsetopt.errors import InputError, listing
from subsetopt.numerics.arrays import Floats


class Baseline(NamedTuple):
    """For a relative risk of 1. Each stratum has its rising times of events, and the cumulative hazard at those."""

    times: list[Floats]
    hazards: list[Floats]
    strata: tuple[str, ...] = ()  # none if the model has one

    def _codes(self, strata: Any, rows: int) -> Any:
        if (strata is None) == bool(self.strata):
            raise InputError(
                "The model was fitted with strata, so each row needs one."
                if self.strata
                else "The model has no strata."
            )
        if strata is None:
            return np.zeros(rows, dtype=int)
        labels = check_strata(strata, rows)
        if unseen := set(labels.tolist()) - set(self.strata):
            raise InputError(f"The model has not seen the stratum {listing(sorted(unseen))}.")
        return np.searchsorted(self.strata, labels)

    def survival(self, risks: Floats, times: Floats, strata: Any) -> Floats:
        """A row for each risk, and a column for each time."""
        own = zip(self.times, self.hazards, strict=True)
        hazards = np.array([np.append(0.0, steps)[np.searchsorted(known, times, "right")] for known, steps in own])
        return np.exp(-risks[:, None] * hazards[self._codes(strata, len(risks))])
