"""The semidefinite bound at one node: it closes counts, fixes features, or says where to branch.

Excluding a feature raises F by at least (v'beta)^2 / v'W v, for any v on its columns. Including it replaces its term
by q^2, which raises F by (a'beta - q)^2 / (1 + a'W a). Both are exact for the matrix that passed the Cholesky test,
and are lowered by a bound on the error of inverting its factor.
"""

import numpy as np

from subsetopt.numerics.arrays import EPS, Floats, Ints
from subsetopt.numerics.compiled import index, inlined, kernel, large_kernel
from subsetopt.numerics.dense import PANEL, cholesky, subtract_products
from subsetopt.numerics.lanes import WIDTH, spread, store
from subsetopt.numerics.vectors import dot
from subsetopt.search.semidefinite.newton import maximise, target
from subsetopt.search.semidefinite.state import (
    BETA,
    COLUMNS,
    DAMPED,
    EXCESS,
    EXCLUDED,
    FACTOR,
    FEATURES,
    FREE,
    GRAM,
    HELD,
    HESSIAN,
    INCLUDED,
    INVERSE,
    POINT,
    ROOT_WEIGHT,
    STARTS,
    STEP,
    TERM,
    Workspace,
)

# What is asked of the kernel.
CHECK_INCLUDED = 1  # return REFIT if the included features alone may beat their limit
SKIP_INCLUDED = 2  # every other subset of interest has a higher count than they have
BOUND_ONLY = 4  # fix nothing
KEEP_POINT = 8  # take no step
BY_TERMS = 16  # a feature that is left out only loses its term; its coefficients stay free
BRANCH_ONLY = 32  # the value is no bound, and only guides the branching

# Its verdicts. Any other is a feature to branch on.
CLOSED = -1
REFIT = -2
FIXED = -3
SPLIT = -4
OPEN = -5
FAILED = -6

BARRIER = 0.04  # in units of count. A smaller one is tighter, but fixes fewer features and gives worse warm starts
STAGE_RATIO = 4.0  # between the barriers of a cold start
WARM_STEPS = 3
COLD_STEPS = 15
INWARD = 0.98  # the parent's point is scaled by this, away from the boundary
DEEPEST_VALLEY = 0.5  # in units of count: a range is split if its middle is so much easier than both ends
LARGEST_ERROR = 1e-3  # of the inverse, beyond which nothing is fixed
LEAST_ROOM = 1e-9
BRANCHING_OFFSET = 0.1  # in units of count


@inlined
def _list_columns(work: Workspace, starts: Ints, weights: Ints, states: Ints, roles: Ints, point: Floats) -> int:
    """List the columns to eliminate, those with a term, and y. Returns how many there are of the first kind."""
    status = work.status
    columns = work.lists[COLUMNS]
    held = 0
    status.spent = 0
    for feature in range(len(states)):
        if states[feature] == INCLUDED:
            for column in range(starts[feature], starts[feature + 1]):
                columns[held] = column
                held += roles[column] == TERM
            status.spent += weights[feature]
    for column in range(len(roles)):
        columns[held] = column
        held += roles[column] == HELD
    size = 0
    status.features = status.wide = 0
    for feature in range(len(states)):
        first = size
        for column in range(starts[feature], starts[feature + 1] if states[feature] == FREE else 0):
            columns[held + size] = column
            work.vectors[POINT, size] = point[column]
            size += roles[column] == TERM
        for i in range(first, size):
            work.vectors[ROOT_WEIGHT, i] = np.sqrt(weights[feature])
        work.lists[STARTS, status.features] = first
        work.lists[FEATURES, status.features] = feature
        status.features += size > first
        status.wide = status.features if size > first + 1 else status.wide
    work.lists[STARTS, status.features] = size
    columns[held + size] = len(point)
    store(work.vectors[POINT], size, spread(0.0))
    store(work.vectors[EXCESS], size, spread(0.0))
    status.columns = size
    return held


@inlined
def _eliminate_included(work: Workspace, gram: Floats, held: int, noise: Floats, result: Floats) -> bool:
    """Write the result, by the first steps of a Cholesky factorisation. Returns whether they succeeded.

    The noise moves a value by at most 2 noise |b| <= noise (1 + b^2) for each eliminated coefficient b.
    """
    size = work.status.columns
    columns = work.lists[COLUMNS]
    factor = work.matrices[FACTOR]
    for i in range(held + size + 1):
        source = gram[columns[i]]
        row = factor[i] if i < held else result[i - held]
        shift = 0 if i < held else held
        store(row, held + size + 1 - shift, spread(0.0))
        for j in range(np.uintp(i), np.uintp(held + size + 1)):
            row[j - np.uintp(shift)] = source[np.uintp(columns[j])]
    for i in range(held):
        factor[i, i] -= noise[columns[i]] * (1 + held * noise[columns[i]])
        result[size, size] -= noise[columns[i]]
    work.status.work += (held + 8.0) * (held + size + WIDTH) ** 2 / 2
    if cholesky(factor, held, held + size + 1) == -np.inf:
        return False
    for panel in range(0, size + 1, PANEL):
        subtract_products(result, panel, panel, size + 1, factor, factor, index(0), held, held)
    return True


@kernel
def _pairing(work: Workspace, vector: Floats, first: int, last: int, error: float) -> tuple[float, float, float]:
    """Return v'beta, a bound on its error, and an upper bound on v'W v, for the part v of a vector."""
    inverse = work.matrices[INVERSE]
    along = 0.0
    variance = 0.0
    length = 0.0
    for i in range(first, last):
        along += vector[i] * work.vectors[BETA, i]
        length += abs(vector[i]) * np.sqrt(inverse[i, i])
        for j in range(first, last):
            variance += vector[i] * inverse[i, j] * vector[j]
    return along, 2 * error * length * np.sqrt(work.status.explained), variance + 3 * error * length**2


@inlined
def _exclusion_gain(work: Workspace, first: int, last: int, error: float) -> float:
    """Return a lower bound on how much F rises without this feature."""
    width = last - first
    block = work.matrices[HESSIAN]
    best = work.vectors[STEP]
    best[first] = 1.0
    if width > 1:  # the best v solves W v = beta on the feature's columns
        for i in range(width):
            for j in range(i, width):
                block[i, j] = work.matrices[INVERSE, first + i, first + j]
            block[i, width] = work.vectors[BETA, first + i]
        if cholesky(block, width, width + 1) == -np.inf:
            return 0.0
        for i in range(width - 1, -1, -1):
            best[first + i] = (block[i, width] - dot(block[i][i + 1 : width], best[first + i + 1 : last])) / block[i, i]
    along, rounding, variance = _pairing(work, best, first, last, error)
    return max(abs(along) - rounding, 0.0) ** 2 / variance


@kernel
def _term_gain(work: Workspace, first: int, last: int, error: float, aim: float) -> float:
    """Return a lower bound on how much F rises if (a'b - aim)^2 is added: q for a feature that is in, and 0 if out."""
    along, rounding, variance = _pairing(work, work.vectors[POINT], first, last, error)
    return max(abs(along - aim) - rounding - error * aim, 0.0) ** 2 / (1 + variance)


@inlined
def _second_moment(work: Workspace, first: int, last: int) -> float:
    """Return the mean square of a feature's part of the relaxed fit, with the barrier's spread."""
    beta = work.vectors[BETA]
    moment = 0.0
    for i in range(first, last):
        for j in range(i, last):
            second = beta[i] * beta[j] + BARRIER * work.matrices[INVERSE, i, j]
            moment += (1 + (j > i)) * work.matrices[GRAM, i, j] * second
    return moment


@inlined
def _fix_features(work: Workspace, weights: Ints, states: Ints, deficit: float, flags: int) -> int:
    """Fix each feature whose other choice would close the node. If there is none, return the one to branch on."""
    status = work.status
    trace = 0.0
    for i in range(status.columns):
        trace += work.matrices[INVERSE, i, i]
    error = 2 * (status.columns + 4) * EPS * max(np.sqrt(trace * status.tau * status.columns), 1.0)
    deficit = deficit * (1 + 16 * EPS) if error < LARGEST_ERROR and not flags & BRANCH_ONLY else np.inf
    verdict = work.lists[FEATURES, 0] if status.features else OPEN
    best = -1.0
    for place in range(status.features):
        feature = work.lists[FEATURES, place]
        first = work.lists[STARTS, place]
        last = work.lists[STARTS, place + 1]
        inclusion_gain = _term_gain(work, first, last, error, work.vectors[ROOT_WEIGHT, first])
        if flags & BY_TERMS:
            must_stay = _term_gain(work, first, last, error, 0.0) >= deficit
        else:
            must_stay = _exclusion_gain(work, first, last, error) >= deficit
        must_go = inclusion_gain >= deficit or status.spent + weights[feature] > status.high
        if must_stay and must_go:
            return CLOSED
        if must_stay or must_go:
            states[feature] = INCLUDED if must_stay else EXCLUDED
            verdict = FIXED
        elif verdict != FIXED:
            score = _second_moment(work, first, last) / np.sqrt(inclusion_gain + BRANCHING_OFFSET)
            if score > best:
                best = score
                verdict = feature
    return verdict


@inlined
def _deepest_valley(work: Workspace, limits: Floats) -> int:
    """Return the count at which to split the range, or -1. One tau cannot suit two ends that are far apart."""
    status = work.status
    split = -1
    depth = DEEPEST_VALLEY
    left = -np.inf
    right = status.tau * limits[status.high] + status.high
    for count in range(status.low, status.high):
        needed = status.tau * limits[count] + count
        left = max(left, needed)
        if min(left, right) - needed > depth:
            depth = min(left, right) - needed
            split = count
    return split


@inlined
def _raise_tau(work: Workspace, limits: Floats) -> None:
    """Keep tau where it could close the node, since F is at most tau rss. Far from closing it would go to 0."""
    status = work.status
    room = work.matrices[GRAM, status.columns, status.columns] - limits[status.high]
    status.least_tau = (status.high - status.spent) / room if room > LEAST_ROOM else 0.0
    if status.tau < status.least_tau:
        for i in range(status.columns):
            work.vectors[POINT, i] *= np.sqrt(status.least_tau / status.tau)
        status.tau = status.least_tau


@large_kernel("the semidefinite bound")
def bound_node(
    statuses: Floats,
    matrices: Floats,
    vectors: Floats,
    lists: Ints,
    starts: Ints,
    most_counts: Ints,
    weights: Ints,
    grams: Floats,
    states: Ints,
    roles: Ints,
    noise: Floats,
    point: Floats,
    tau: float,
    low: int,
    high: int,
    limits: Floats,
    stages: int,
    flags: int,
) -> int:
    """Bound the node with these states, from this point. Both are updated, and the status has the rest.

    The first of `grams` has y last, and the margin off its diagonal. A subset is of interest if its RSS there is below
    the limit of its count. A second one is the barrier's. A cold start takes some `stages` with larger barriers first.
    """
    work = Workspace(statuses[0], matrices, vectors, lists)
    status = work.status
    status.tau = tau
    status.low = low
    status.high = high
    status.value = -np.inf
    status.work = 0.0
    held = _list_columns(work, starts, weights, states, roles, point)
    status.held = held
    status.damped = DAMPED * (len(grams) - 1)
    for place in range(len(grams)):
        if not _eliminate_included(work, grams[place], held, noise, matrices[GRAM + DAMPED * place]):
            return FAILED
    status.low = max(low, status.spent)
    may_beat = status.low <= status.high and not matrices[GRAM, status.columns, status.columns] >= limits[status.low]
    if flags & CHECK_INCLUDED and may_beat:
        return REFIT
    most = 0
    for feature in range(len(states)):
        most += most_counts[feature] * (states[feature] != EXCLUDED)
    status.low = max(status.low, status.spent + (flags & SKIP_INCLUDED > 0))
    status.high = min(high, most)
    if status.low > status.high:
        return CLOSED
    if not flags & BY_TERMS:
        _raise_tau(work, limits)
    steps = 0 if flags & KEEP_POINT else COLD_STEPS if stages else WARM_STEPS
    for i in range(status.columns if steps else 0):
        vectors[POINT, i] *= INWARD
    for stage in range(stages, -1, -1):
        maximise(work, limits, BARRIER * STAGE_RATIO**stage, index(steps), flags & BY_TERMS > 0)
    if status.value == -np.inf:
        return FAILED
    for i in range(status.columns):
        point[lists[COLUMNS, held + i]] = vectors[POINT, i]
    deficit = status.deficit = target(work, limits, status.tau) - status.value
    if flags & BRANCH_ONLY:
        status.value = -np.inf
    elif deficit <= 0:
        return CLOSED
    if flags & BOUND_ONLY:
        return OPEN
    while status.low < status.high and status.value >= status.tau * limits[status.low] + (status.low - status.spent):
        status.low += 1
    while status.low < status.high and status.value >= status.tau * limits[status.high] + (status.high - status.spent):
        status.high -= 1
    verdict = _fix_features(work, weights, states, deficit, flags)
    status.split = _deepest_valley(work, limits)
    return SPLIT if verdict >= 0 and status.split >= 0 else verdict
