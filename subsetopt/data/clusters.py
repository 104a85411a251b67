"""The clusters of a call's rows, and their fitted effects in the user's names and units."""

from __future__ import annotations

import re
import warnings
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from subsetopt.data.factors import respelled
from subsetopt.data.formula.values import labels_of
from subsetopt.errors import InputError
from subsetopt.numerics.arrays import Floats, Ints

ALL_ALONE = (
    "Every cluster has one row, so the two variances cannot be told apart. That of the clusters is taken to be 0."
)
ALONE_AND_WEIGHTED = (
    "Every cluster has one row, so only the weights tell the two variances apart, and the likelihood may have no "
    "maximum. Fit with no clusters, or with no weights."
)
NONE_KNOWN = (
    "None of these clusters is known to the model, so no effect is added: the first is {!r}, and the model's are "
    "like {!r}."
)
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d.*)?")


def _labels(clusters: Any, rows: int) -> pd.Series:
    if isinstance(clusters, str):
        raise InputError(f"clusters takes the values of a column, such as frame[{clusters!r}], and not its name.")
    if np.shape(clusters) != (rows,):
        raise InputError(f"clusters has shape {np.shape(clusters)}, but needs one label for each of {rows} rows.")
    # NumPy would turn integers into floats to hold a missing value, and so round the long ones.
    is_plain = isinstance(getattr(clusters, "dtype", None), np.dtype)
    values = pd.Series(np.asarray(clusters) if is_plain else np.array(pd.Series(clusters, dtype=object)))
    known = values.dropna()
    if known.dtype.kind in "OS":
        known = pd.Series([_decoded(value) for value in known], known.index, dtype=object).infer_objects()
    return labels_of(known).reindex(values.index)


def _decoded(value: Any) -> Any:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else value


def _moment(label: str) -> pd.Timestamp | None:
    """Parse a label as an ISO date, so that a date equals its midnight. Return None for any other label."""
    if ISO_DATE.fullmatch(label):
        with suppress(ValueError):
            return pd.Timestamp(label)
    return None


def _fraction(label: str) -> float | None:
    """Parse a label as a non-integer, or return None. Neighbouring integers may be equal in single precision."""
    with suppress(ValueError):
        if abs(value := float(label)) < 2**23 and not value.is_integer():
            return value
    return None


def _single(label: str) -> float | None:
    value = _fraction(label)
    return None if value is None else float(np.float32(value))


def _counterparts(strangers: list[str], labels: tuple[str, ...]) -> dict[str, str]:
    """Map each unknown label to the one known label, if any, that is the same date or single-precision number."""
    found = {}
    for meaning in (_moment, _single):
        meanings = [meaning(label) for label in labels]
        counts = Counter(meanings)
        alike = {
            parsed: label
            for parsed, label in zip(meanings, labels, strict=True)
            if parsed is not None and counts[parsed] == 1
        }
        for stranger in strangers:
            parsed = meaning(stranger)
            if parsed in alike and (meaning is _moment or parsed in (_fraction(stranger), _fraction(alike[parsed]))):
                found[stranger] = alike[parsed]
    return found


def check_clusters(clusters: Any, rows: int) -> Any:
    """Check the cluster labels and return them as text, in which 4 and 4.0 are the same."""
    labels = _labels(clusters, rows)
    if labels.hasnans:
        raise InputError(f"clusters has a missing value in row {labels.isna().idxmax()}. Drop such rows first.")
    return labels.to_numpy(str)


def number_clusters(labels: Any) -> tuple[tuple[str, ...], Ints]:
    """Return the distinct labels, with numbers first and sorted by value, and each row's index among them."""
    distinct, codes = np.unique(labels, return_inverse=True)
    order = np.argsort(pd.to_numeric(pd.Series(distinct), errors="coerce").to_numpy(float), kind="stable")
    return tuple(distinct[order].tolist()), np.argsort(order)[codes]


def is_identified(codes: Ints, target: Floats, weights: Floats, observations: float) -> bool:
    """Decide whether the two variances are identifiable. Raise `InputError` if the likelihood has no maximum."""
    count = codes.max() + 1
    if count < 2:
        raise InputError("All rows that are to be fitted are in one cluster, but a random intercept needs two or more.")
    if count == len(codes) == observations:
        if np.ptp(weights) > 0:
            raise InputError(ALONE_AND_WEIGHTED)
        warnings.warn(ALL_ALONE, stacklevel=2)
        return False
    one_of_each = np.empty(count)
    one_of_each[codes] = target
    if np.ptp(target) > 0 and (target == one_of_each[codes]).all():
        raise InputError(
            "y does not vary within any cluster, so the residual variance cannot be estimated. Fit one row for each "
            "cluster, with no clusters."
        )
    return True


@dataclass(frozen=True)
class ClusterEffects:
    """Fitted random effects: for each cluster, an intercept and slopes on centred columns."""

    labels: tuple[str, ...]
    effects: Floats  # by cluster: the intercept, and then the slopes
    variances: Floats  # of those
    residual_variance: float
    columns: Ints  # the design columns that have slopes
    centres: Floats

    def places(self, clusters: Any, rows: int) -> Ints:
        """Return the index of each row's cluster among the labels, or -1 if it is unknown or missing."""
        labels = respelled(_labels(clusters, rows), self.labels)
        if strangers := list(set(labels.dropna()).difference(self.labels)):
            found = _counterparts(strangers, self.labels)
            labels = labels.map(lambda label: found.get(label, label)).astype(object)
        places = np.asarray(pd.Index(self.labels, dtype=object).get_indexer(labels))
        if strangers and (places < 0).all():
            warnings.warn(NONE_KNOWN.format(labels.dropna().iloc[0], self.labels[0]), stacklevel=2)
        return places

    def at(self, matrix: Any, places: Ints) -> Floats:
        """Return the random effects' contribution to each row of this design matrix."""
        block = matrix[:, self.columns]
        distances = (block.toarray() if sparse.issparse(block) else block) - self.centres
        effects = self.effects[places]
        return np.where(places < 0, 0.0, effects[:, 0] + (effects[:, 1:] * distances).sum(axis=1))

    def among(self, kept: Ints) -> ClusterEffects:
        """Reindex the slopes for a design of only these sorted columns, which must include those with slopes."""
        return replace(self, columns=np.searchsorted(kept, self.columns))

    def attributes(self, names: list[str]) -> dict[str, Any]:
        """Return the fitted estimator's random-effect attributes. `names` are those of the columns with slopes."""
        index = pd.Index(self.labels, name="cluster")
        return {
            "cluster_effects_": pd.Series(self.effects[:, 0], index, name="effect"),
            "cluster_variance_": float(self.variances[0]),
            "residual_variance_": self.residual_variance,
            "slope_effects_": pd.DataFrame(self.effects[:, 1:], index, names),
            "slope_variances_": pd.Series(self.variances[1:], names, name="variance"),
        }
