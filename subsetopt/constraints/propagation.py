"""Constraints on the selection in compiled form: is a subset allowed, and what do some choices force?

Features go by their places in an array of states. Rules about two features are kept as lists of links, since there may
be very many of them and only those of a chosen feature matter.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse

from subsetopt.constraints.rows import Constraints
from subsetopt.numerics.arrays import Floats, Ints, Support
from subsetopt.numerics.compiled import index, inlined, kernel
from subsetopt.numerics.tolerances import PROPAGATION_ROUNDING

IN = -1.0
OUT = 0.0
FREE = 1.0
FORCED = 2.0
CONFLICTS, NEEDS = 0, 1  # the rows of `Rules.first_link`


class Rules(NamedTuple):
    """Links between two features, and the other rules as sparse rows: weights @ selection <= limits."""

    first_link: Ints
    links: Ints
    first_member: Ints
    members: Ints
    weights: Floats
    limits: Floats
    states: Floats  # what `propagate` arrived at


def _links(sources: Ints, targets: Ints, length: int) -> tuple[Ints, Ints]:
    """Return the links in compressed sparse row form, without repeats, so that a missing parent costs one pick."""
    sources, targets = np.divmod(np.unique(sources * length + targets), max(length, 1))
    return np.append(0, np.cumsum(np.bincount(sources, minlength=length))), targets


def rules_of(constraints: Constraints, included: Support, features: Ints, places: Ints, length: int) -> Rules:
    """Compile the constraints for the subsets that hold `included`, and otherwise only `features`, at `places`."""
    matrix, limits = constraints.one_sided
    held = np.zeros(matrix.shape[1])
    held[list(included)] = 1.0
    limits = limits - matrix @ held
    matrix = sparse.csr_array(matrix[:, features])
    matrix = sparse.csr_array((matrix.data, places[matrix.indices], matrix.indptr), shape=(len(limits), length))
    general = matrix.maximum(0).sum(axis=1) > limits
    pairs = np.flatnonzero(general & (np.diff(matrix.indptr) == 2) & (limits >= 0))
    entries = matrix.indptr[pairs] + np.arange(2)[:, None]
    ends = matrix.indices[entries].astype(np.int64)
    weights = matrix.data[entries]
    alone = weights <= limits[pairs]
    together = weights.sum(axis=0) <= limits[pairs]
    clash = alone.all(axis=0) & ~together
    lean = ~alone & alone[::-1] & together
    general[pairs[clash | lean.any(axis=0)]] = False
    first_conflict, conflicts = _links(ends[:, clash].ravel(), ends[::-1, clash].ravel(), length)
    first_need, needs = _links(ends[lean], ends[::-1][lean], length)
    rest = matrix[np.flatnonzero(general)].sorted_indices()
    return Rules(
        first_link=np.array([first_conflict, first_need + len(conflicts)]),
        links=np.append(conflicts, needs),
        first_member=rest.indptr.astype(np.int64),
        members=rest.indices.astype(np.int64),
        weights=rest.data,
        limits=limits[general],
        states=np.zeros(length),
    )


@inlined
def _links_of(rules: Rules, kind: int, feature: int) -> range:
    return range(rules.first_link[kind, feature], rules.first_link[kind, feature + 1])


@inlined
def _is_held(state: float) -> bool:
    return state < OUT or state > FREE


@kernel
def _follow_links(rules: Rules, picks: int) -> int:
    """Propagate the pairwise rules. Like `_follow_row`, return how many features were fixed, or -1 if infeasible."""
    states = rules.states
    fixed = 0
    for feature in range(len(states)):
        if _is_held(states[feature]):
            for kind in range(2):
                for link in _links_of(rules, kind, feature):
                    other = rules.links[link]
                    if states[other] == FREE:
                        states[other] = FORCED if kind == NEEDS else OUT
                        fixed += 1
                    elif _is_held(states[other]) != (kind == NEEDS):
                        return -1
        elif states[feature] == FREE:
            cost = 1
            for link in _links_of(rules, index(NEEDS), feature):
                other = rules.links[link]
                cost += picks + 1 if states[other] == OUT else states[other] == FREE
            if cost > picks:
                states[feature] = OUT
                fixed += 1
    return fixed


@kernel
def _follow_row(rules: Rules, row: int, picks: int) -> int:
    states = rules.states
    entries = range(rules.first_member[row], rules.first_member[row + 1])
    room = rules.limits[row]
    size = 0.0
    relief = 0.0
    best = 0.0
    for entry in entries:
        weight = rules.weights[entry]
        state = states[rules.members[entry]]
        if _is_held(state):
            room = room - weight
            size = size + abs(weight)
        elif state == FREE and weight < 0:
            relief = relief + weight
            best = min(best, weight)
    room += PROPAGATION_ROUNDING * (size - relief)
    if max(relief, picks * best) > room:
        return -1
    fixed = 0
    for entry in entries:
        weight, feature = rules.weights[entry], rules.members[entry]
        if states[feature] == FREE:
            others = relief - min(weight, 0.0)
            if weight + max(others, (picks - 1) * best) > room:
                states[feature] = OUT
                fixed += 1
            elif others > room:
                states[feature] = FORCED
                fixed += 1
    if picks > 0 and (picks - 1) * best > room:  # every pick that is left must go to a member
        entry = rules.first_member[row]
        for feature in range(len(states)):
            if entry < rules.first_member[row + 1] and rules.members[entry] == feature:
                entry += 1
            elif states[feature] == FREE:
                states[feature] = OUT
                fixed += 1
    return fixed


@inlined
def _unforced(rules: Rules, picks: int) -> int:
    for state in rules.states:
        picks -= state == FORCED
    return picks


@kernel
def propagate(rules: Rules, states: Floats, picks: int) -> bool:
    """Fill `rules.states` with these states, and fix the free features on which all allowed subsets agree.

    Those subsets add at most `picks` features. False if there is none; True promises nothing.
    """
    for feature in range(len(states)):
        rules.states[feature] = states[feature]
    left = _unforced(rules, picks)
    fixed = 1
    while fixed > 0 and left >= 0:
        fixed = 0
        for row in range(-1, len(rules.limits)):
            newly_fixed = _follow_links(rules, left) if row < 0 else _follow_row(rules, row, left)
            if newly_fixed > 0:
                fixed = fixed + newly_fixed
                left = _unforced(rules, picks)
            if newly_fixed < 0 or left < 0:
                return False
    return left >= 0


@kernel
def allows(rules: Rules, features: Ints) -> bool:
    """Is the subset of just these features allowed?"""
    states = rules.states
    for feature in range(len(states)):
        states[feature] = OUT
    for feature in features:
        states[feature] = IN
    for feature in features:
        for kind in range(2):
            for link in _links_of(rules, kind, feature):
                other = rules.links[link]
                if (states[other] == IN) != (kind == NEEDS):
                    return False
    for row in range(len(rules.limits)):
        total = 0.0
        for entry in range(rules.first_member[row], rules.first_member[row + 1]):
            total += rules.weights[entry] if states[rules.members[entry]] == IN else 0.0
        if total > rules.limits[row]:
            return False
    return True


@kernel
def parent_first(rules: Rules, states: Floats, feature: int) -> int:
    """Return a free feature that this one requires, or else itself. Excluding a parent rules out all its terms."""
    for link in _links_of(rules, index(NEEDS), feature):
        other = rules.links[link]
        if states[other] == FREE:
            return int(other)
    return feature


def narrowed(constraints: Constraints, included: Support, free: Ints, picks: int) -> tuple[Ints, Ints] | None:
    """Propagate the constraints, and return the sorted free features that are forced in and those that stay free.

    Returns None if no subset is feasible.
    """
    rules = rules_of(constraints, included, free, np.arange(len(free)), len(free))
    if not propagate(rules, np.full(len(free), FREE), picks):
        return None
    return free[rules.states == FORCED], free[rules.states == FREE]
