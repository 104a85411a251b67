"""The baseline hazard of a Cox model, from which its survival curves come."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from subsetopt.data.factors import respelled
from subsetopt.data.rows import check_strata
from subsetopt.errors import InputError, listing
from subsetopt.numerics.arrays import Floats, Ints

NEEDS_STRATA = "The model was fitted with strata, so each row needs one."
SAME_TIME = 1e-10  # relative: a time that is asked for may differ from an event's by rounding


class Baseline(NamedTuple):
    """The baseline hazard, at a relative risk of 1: each stratum's sorted event times and cumulative hazards."""

    times: list[Floats]
    hazards: list[Floats]
    ends: list[float]  # of each stratum's follow-up
    strata: tuple[str, ...] = ()  # none if the model has one

    def places(self, labels: Any) -> Ints:
        """Return each label's index among the strata, however a number is spelled, or -1 if it is unknown."""
        return np.asarray(pd.Index(self.strata).get_indexer(respelled(pd.Series(labels), self.strata)))

    def _codes(self, strata: Any, rows: int) -> Ints:
        if (strata is None) == bool(self.strata):
            raise InputError(NEEDS_STRATA if self.strata else "The model has no strata.")
        if strata is None:
            return np.zeros(rows, dtype=np.int64)
        labels = check_strata(strata, rows)
        codes = self.places(labels)
        if (codes < 0).any():
            raise InputError(f"The model has not seen the stratum {listing(np.unique(labels[codes < 0]).tolist())}.")
        return codes

    def survival(self, risks: Floats, times: Floats, strata: Any) -> Floats:
        """Return survival probabilities, with a row per risk and a column per time, and NaN past the follow-up."""
        hazards = np.empty((len(self.times), len(times)))
        for stratum, (events, steps, end) in enumerate(zip(self.times, self.hazards, self.ends, strict=True)):
            hazards[stratum] = np.append(0.0, steps)[np.searchsorted(events, times * (1 + SAME_TIME), "right")]
            hazards[stratum, times > end * (1 + SAME_TIME)] = np.nan
        return np.exp(-risks[:, None] * hazards[self._codes(strata, len(risks))])
