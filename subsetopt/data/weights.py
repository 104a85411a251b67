"""Row weights: their check, and what they stand for."""

from __future__ import annotations

from typing import Any

import numpy as np

from subsetopt.errors import InputError, check_choice
from subsetopt.losses.base import Loss
from subsetopt.numerics.arrays import Floats, Ints

WEIGHT_KINDS = ("auto", "counts", "relative")


def check_weights(sample_weight: Any, rows: int) -> Floats:
    if sample_weight is None:
        return np.ones(rows)
    weights = np.asarray(sample_weight, dtype=np.float64)
    weights = np.full(rows, weights) if weights.ndim == 0 else weights
    if weights.shape != (rows,):
        raise InputError(f"sample_weight has shape {weights.shape}, but X has {rows} rows.")
    if not (usable := np.isfinite(weights) & (weights >= 0)).all():
        row = int(usable.argmin())
        raise InputError(f"sample_weight must be finite and not negative, but row {row} has {weights[row]}.")
    if not weights.any():
        raise InputError("Every sample_weight is zero, so no row is left to fit.")
    return weights


def are_whole(weights: Floats) -> bool:
    return bool((weights == np.round(weights)).all())


def weighting_of(weights: Floats, kind: str, loss: Loss) -> str:
    """Classify the weights as "counts", "relative", or "unstated" if both are plausible and the user is silent.

    Zeros and ones only pick rows. Other whole numbers may be frequencies or survey weights. Fractions are relative
    where the loss has a free scale, and may otherwise be exposures or trials as well.
    """
    if check_choice("weight_kind", kind, WEIGHT_KINDS) != "auto":
        return kind
    if are_whole(weights):
        return "counts" if weights.max() == 1 else "unstated"
    return "relative" if loss.has_scale else "unstated"


def repeat_counts(weights: Floats, weighting: str) -> Ints | None:
    """Return how often each row is repeated, or None unless the weights are whole counts."""
    return weights.astype(np.int64) if weighting == "counts" and are_whole(weights) else None
