"""Groups of rows, such as a patient's visits, that stay together in folds, resamples and splits."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from subsetopt.data.rows import Rows
from subsetopt.errors import InputError, check_count
from subsetopt.numerics.arrays import Ints


def group_codes(labels: Any, rows: int) -> Ints | None:
    """The groups, numbered from 0 in the order of their first rows."""
    if labels is None:
        return None
    if isinstance(labels, str):
        raise InputError(f"The row groups are the values of a column, such as frame[{labels!r}], and not its name.")
    if np.shape(labels) != (rows,):
        raise InputError(f"The row groups have shape {np.shape(labels)}, but each of {rows} rows needs one label.")
    codes = pd.factorize(pd.Series(labels))[0]
    if (codes < 0).any():
        raise InputError(f"The row groups have a missing value in row {codes.argmin()}. Drop such rows first.")
    return np.asarray(codes)


def groups_in(rows: Rows, labels: Any) -> Ints | None:
    """Return codes of the given row groups, which must not split a cluster, or by default of the clusters."""
    groups = group_codes(labels, len(rows))
    clusters = group_codes(rows.clusters, len(rows))
    if groups is None or clusters is None:
        return clusters if groups is None else groups
    one_of_each = np.empty(clusters.max() + 1, dtype=np.int64)
    one_of_each[clusters] = groups
    if (split := groups != one_of_each[clusters]).any():
        raise InputError(
            f"The row groups split the cluster {str(rows.clusters[split][0])!r}. Each must hold whole ones."
        )
    return groups


def random_source(seed: Any) -> np.random.RandomState:
    """Return a `RandomState` from None, an integer seed, a `Generator` or a `RandomState`."""
    if isinstance(seed, np.random.Generator):
        return np.random.RandomState(seed.bit_generator)
    if seed is not None and not isinstance(seed, np.random.RandomState):
        seed = check_count("The random seed", seed) % 2**32
    return check_random_state(seed)


def deal_groups(members: Ints, count: int, seed: Any) -> Ints:
    """Assign each group to a fold. `members` has a row per group, with its number of rows of each kind.

    Groups that hold the rarest kind go first, and large ones before small ones. Each joins the fold with the fewest
    rows of its rarest kind, and of those the smallest, so that folds are alike in size and every kind is spread.
    """
    members = members[:, np.argsort(np.count_nonzero(members, axis=0), kind="stable")]
    rarest = (members > 0).argmax(axis=1)
    shuffled = random_source(seed).permutation(len(members))
    held = np.zeros((count, members.shape[1]), dtype=np.int64)
    fold_of = np.empty(len(members), dtype=np.int64)
    for group in np.lexsort((shuffled, -members.sum(axis=1), rarest)):
        fold = np.lexsort((held.sum(axis=1), held[:, rarest[group]]))[0]
        fold_of[group] = fold
        held[fold] += members[group]
    return fold_of
