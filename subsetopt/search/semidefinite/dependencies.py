"""What the dependencies among a node's columns leave to the semidefinite bound.

A term's vector must be orthogonal to every null vector, so a column in a dependency gets none. It is *held* instead:
every subset has it for nothing, which can only lower a value. One column of each dependency is then *spare*, and is
left out. Excluding a member uses a dependency up, and the others get their terms back.
"""

from typing import NamedTuple

import numpy as np

from subsetopt.numerics.arrays import Floats, Ints
from subsetopt.numerics.compiled import flag, index, kernel
from subsetopt.numerics.tolerances import LEAST_NULL_ENTRY
from subsetopt.numerics.vectors import add_multiple
from subsetopt.search.semidefinite.state import EXCLUDED, FREE, HELD, INCLUDED, SPARE_COLUMN, TERM

REMAINDER = -1  # the state, and the feature, of a column that is the remainder of a near dependency

# Rows of `Dependencies.traits`.
ROUNDING = 0  # an entry up to this share of a null vector's largest is taken for 0
NOISE = 1  # of the column itself

# Rows of `Roles.members`.
STATE = 0
ALONE = 1  # whether the member is spare, and spanned by the included columns

# What has become of a null vector.
ACTIVE, USED_UP, HAS_SPARE = range(3)


class Dependencies(NamedTuple):
    """Null vectors of unit columns, a row each with a largest entry of 1, on the columns that are their `members`."""

    nulls: Floats
    traits: Floats
    members: Ints
    owners: Ints  # each member's feature


class Roles(NamedTuple):
    """What the dependencies make of one node. The last three arrays are scratch."""

    columns: Ints  # TERM, HELD or SPARE_COLUMN
    ranks: Ints  # that each feature surely adds: its number of columns with a term
    noise: Floats  # that each held column takes on by standing in for the spare ones
    spanned: Ints  # the free features that seem to add nothing to the included ones
    nulls: Floats
    fates: Ints
    members: Ints


def dependencies_of(nulls: Floats, rounding: Floats, noise: Floats, places: Ints) -> Dependencies:
    """Gather null vectors of all columns. `places` has each column's feature; any further columns are remainders."""
    members = np.flatnonzero(nulls.any(axis=0))
    scaled = nulls[:, members] / np.abs(nulls).max(axis=1, keepdims=True, initial=0.0)
    owners = np.append(places, np.full(nulls.shape[1] - len(places), REMAINDER))[members]
    return Dependencies(np.ascontiguousarray(scaled), np.array([rounding[members], noise[members]]), members, owners)


def empty_roles(dependencies: Dependencies, starts: Ints, columns: int) -> Roles:
    nulls = dependencies.nulls
    integers = [np.zeros(shape, dtype=np.int64) for shape in (columns, len(nulls), (2, nulls.shape[1]))]
    return Roles(np.full(columns, TERM), np.diff(starts), np.zeros(columns), integers[0], nulls.copy(), *integers[1:])


@kernel
def _pivot(nulls: Floats, rounding: Floats, fates: Ints, members: Ints, state: int, uses_up: bool) -> int:
    """Take the largest entry of a member in this state out of all other null vectors, if it is large enough.

    Its own vector is used up, or else keeps it as its spare column. Returns the member, or -1.
    """
    row = member = -1
    largest = LEAST_NULL_ENTRY
    for t in range(len(nulls)):
        for j in range(nulls.shape[1] if fates[t] == ACTIVE else 0):
            if members[STATE, j] == state and abs(nulls[t, j]) > largest:
                row = t
                member = j
                largest = abs(nulls[t, j])
    if row < 0:
        return -1
    fates[row] = USED_UP if uses_up else HAS_SPARE
    for t in range(len(nulls)):
        if t != row and fates[t] != USED_UP and nulls[t, member] != 0:
            add_multiple(nulls[t], -nulls[t, member] / nulls[row, member], nulls[row])
            nulls[t, member] = largest = 0.0
            for j in range(nulls.shape[1]):
                largest = max(largest, abs(nulls[t, j]))
            for j in range(nulls.shape[1]):
                nulls[t, j] = nulls[t, j] / largest if abs(nulls[t, j]) > rounding[j] * largest else 0.0
    return member


@kernel
def assign_roles(
    null_vectors: Floats,
    traits: Floats,
    columns: Ints,
    owners: Ints,
    roles: Ints,
    ranks: Ints,
    noise: Floats,
    spanned: Ints,
    nulls: Floats,
    fates: Ints,
    members: Ints,
    starts: Ints,
    states: Ints,
) -> tuple[int, int]:
    """Fill in the `Roles` of a node, given the `Dependencies` and its features' states.

    Returns how many features are spanned, and a free one that has no term and should be branched on first, or -1.
    """
    for j in range(len(columns)):
        members[STATE, j] = REMAINDER if owners[j] == REMAINDER else states[owners[j]]
        members[ALONE, j] = noise[columns[j]] = 0
        roles[columns[j]] = SPARE_COLUMN if owners[j] == REMAINDER else TERM
        for t in range(len(nulls)):
            nulls[t, j] = null_vectors[t, j]
            fates[t] = ACTIVE
    for _ in range(len(nulls)):
        _pivot(nulls, traits[ROUNDING], fates, members, index(EXCLUDED), flag(True))
    for t in range(len(nulls)):  # an excluded member whose entry was too small to divide by is held too
        for j in range(len(columns) if fates[t] == ACTIVE else 0):
            if nulls[t, j] != 0 and members[STATE, j] != INCLUDED:
                roles[columns[j]] = HELD
    for _ in range(len(nulls)):
        member = _pivot(nulls, traits[ROUNDING], fates, members, index(FREE), flag(False))
        if member < 0:
            member = _pivot(nulls, traits[ROUNDING], fates, members, index(INCLUDED), flag(False))
        if member >= 0:
            roles[columns[member]] = SPARE_COLUMN

    for t in range(len(nulls)):
        rounding = 0.0
        outside = 0
        for j in range(len(columns) if fates[t] != USED_UP else 0):
            rounding += abs(nulls[t, j]) * traits[NOISE, j]
            outside += nulls[t, j] != 0 and members[STATE, j] != INCLUDED
        for j in range(len(columns) if fates[t] != USED_UP else 0):
            if nulls[t, j] != 0 and members[STATE, j] == FREE:
                noise[columns[j]] += rounding / abs(nulls[t, j])
                members[ALONE, j] |= outside == 1

    for feature in range(len(states)):
        ranks[feature] = 0
        for column in range(starts[feature], starts[feature + 1]):
            ranks[feature] += roles[column] == TERM

    count = 0
    first = -1
    largest = 0.0
    for j in range(len(columns)):
        feature = owners[j]
        if members[STATE, j] != FREE or columns[j] != starts[feature] or roles[columns[j]] == TERM:
            continue
        width = starts[feature + 1] - starts[feature]
        termless = alone = 0
        share = 0.0
        for other in range(j, min(j + width, len(columns))):
            if owners[other] == feature:
                termless += roles[columns[other]] != TERM
                alone += members[ALONE, other]
                for t in range(len(nulls)):
                    share += nulls[t, other] ** 2 * (fates[t] != USED_UP)
        spanned[count] = feature
        count += alone == width
        if termless == width and share > largest:
            first = feature
            largest = share
    return count, first
