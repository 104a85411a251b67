"""Maximising the semidefinite bound by Newton's method with a log-determinant barrier.

For any vector a on a feature's columns, q^2 [the feature is in] >= q^2 - (a'b - q)^2. Summed over the features, with
Q = tau G - A A' positive definite and r = tau c - A q, every subset has

    tau RSS + weight >= F = tau rss - r' Q^-1 r.

F is concave in (a, tau). A node is closed once it reaches the *target*, the largest tau limit + count over the open
counts. Only `evaluate` bears on a proof: the steps merely choose where it is called.
"""

import numpy as np

from subsetopt.numerics.arrays import Floats
from subsetopt.numerics.compiled import index, inlined, kernel
from subsetopt.numerics.dense import PANEL, cholesky, invert
from subsetopt.numerics.lanes import WIDTH, load, spread, store, strides, total
from subsetopt.numerics.vectors import dot
from subsetopt.search.semidefinite.state import (
    BETA,
    COLUMN_LINKS,
    DAMPED,
    EXCESS,
    FACTOR,
    FEATURE_LINKS,
    FEATURE_ROW,
    GRAM,
    HESSIAN,
    INVERSE,
    POINT,
    ROOT,
    ROOT_WEIGHT,
    STARTS,
    STEP,
    TRIAL,
    ZEROS,
    Workspace,
)

LEAST_GAIN = 1.0  # times the barrier's weight: a step that promises less is not taken
SUFFICIENT_GAIN = 0.1  # of the promised one, in the line search
AMPLE_SURPLUS = 0.3  # in units of count, where the value only predicts a bound
HALVINGS = 12  # of a step
SHRINKAGE = 0.8  # of an infeasible start, at each try


@kernel
def hardest_count(work: Workspace, limits: Floats, tau: float) -> int:
    """Return the open count with the largest tau limit + count."""
    hardest = work.status.low
    for count in range(work.status.low + 1, work.status.high + 1):
        if tau * limits[count] + count > tau * limits[hardest] + hardest:
            hardest = count
    return hardest


@kernel
def target(work: Workspace, limits: Floats, tau: float) -> float:
    count = hardest_count(work, limits, tau)
    return tau * limits[count] + (count - work.status.spent)


@kernel
def _factorise(work: Workspace, point: Floats, tau: float, which: int) -> float:
    """Factorise Q, from the first G or the damped one. Return its log determinant, or -inf if it is not definite."""
    size = work.status.columns
    matrix = work.matrices[which + FACTOR]
    starts = work.lists[STARTS]
    for i in range(size):
        for j in strides(i & -PANEL, size + 1):
            store(matrix[i], j, tau * load(work.matrices[which + GRAM, i], j))
    for feature in range(work.status.features):
        for i in range(starts[feature], starts[feature + 1]):
            for j in range(i, starts[feature + 1]):
                matrix[i, j] -= point[i] * point[j]
            matrix[i, size] -= work.vectors[ROOT_WEIGHT, i] * point[i]
    work.status.work += size * (size + 30.0) ** 2 / 6
    return cholesky(matrix, size, size + 1)


@kernel
def evaluate(work: Workspace, point: Floats, tau: float) -> tuple[float, float]:
    """Return r' Q^-1 r and the barrier, which is -inf unless Q passes the Cholesky test.

    A computed factor is exact for a matrix that differs by less than the margin which is already off G's diagonal.
    """
    size = work.status.columns
    log_determinant = _factorise(work, point, tau, work.status.damped)
    if work.status.damped and log_determinant > -np.inf and _factorise(work, point, tau, index(0)) == -np.inf:
        log_determinant = -np.inf
    explained = 0.0
    for i in range(size):
        explained += work.matrices[FACTOR, i, size] ** 2
    return explained, log_determinant - size * np.log(tau)


@kernel
def _value(work: Workspace, explained: float, tau: float) -> float:
    """Return F, less the rounding in r and in y's row of the factor."""
    size = work.status.columns
    rounding = work.status.margin * (explained + size + work.status.high)
    return tau * work.matrices[GRAM, size, size] - explained - rounding


@inlined
def _relaxed_solution(work: Workspace) -> None:
    """Compute W, beta and the excesses from the factor that is in place."""
    size = work.status.columns
    matrices = work.matrices
    vectors = work.vectors
    starts = work.lists[STARTS]
    for which in range(work.status.damped, -1, -DAMPED):
        invert(matrices[which + FACTOR], size, matrices[ROOT], matrices[which + INVERSE])
        work.status.work += size * (size + 30.0) ** 2 / 3
    for j in strides(0, size):
        beta = spread(0.0)
        for k in range(size):
            beta += matrices[FACTOR, k, size] * load(matrices[ROOT, k], j)
        store(vectors[BETA], j, beta)
    for feature in range(work.status.features):
        along = 0.0
        for i in range(starts[feature], starts[feature + 1]):
            along += vectors[POINT, i] * vectors[BETA, i]
        for i in range(starts[feature], starts[feature + 1]):
            vectors[EXCESS, i] = along - vectors[ROOT_WEIGHT, i]


@kernel
def _sum_within_features(work: Workspace, row: Floats) -> None:
    """Replace each entry by the sum over its feature's columns."""
    starts = work.lists[STARTS]
    for feature in range(work.status.wide):
        summed = 0.0
        for i in range(starts[feature], starts[feature + 1]):
            summed += row[i]
        for i in range(starts[feature], starts[feature + 1]):
            row[i] = summed


@inlined
def _newton_system(work: Workspace, barrier: float, which: int) -> tuple[float, float]:
    """Write half the negative Hessian in a, then half the gradient, then half the negative mixed derivatives.

    Returns the slope and the negative curvature in tau. The target is left out. From the damped matrix, only the
    barrier's part is taken, and it is added to what is there.
    """
    size = work.status.columns
    tau = work.status.tau
    inverse = work.matrices[which + INVERSE]
    hessian = work.matrices[HESSIAN]
    point = work.vectors[POINT]
    beta = work.vectors[ZEROS if which else BETA]
    excess = work.vectors[ZEROS if which else EXCESS]
    feature_row = work.vectors[FEATURE_ROW]
    feature_links = work.vectors[FEATURE_LINKS]
    column_links = work.vectors[COLUMN_LINKS]
    slope = 0.0 if which else work.matrices[GRAM, size, size]
    curvature = 0.0
    for feature in range(work.status.features):
        first = work.lists[STARTS, feature]
        last = work.lists[STARTS, feature + 1]
        for j in strides(0, size):
            row = spread(0.0)
            for i in range(first, last):
                row += point[i] * load(inverse[i], j)
            store(feature_row, j, row)
            store(feature_links, j, row * load(point, j))
        _sum_within_features(work, feature_links)
        drift_along = 0.0
        for i in range(first, last):
            drifts = spread(0.0)
            squares = spread(0.0)
            for j in strides(0, size):
                links = load(inverse[i], j) * load(point, j)
                drifts += links * load(excess, j)
                squares += links * load(feature_links, j)
                store(column_links, j, links)
            _sum_within_features(work, column_links)
            pull = hessian[i, size] if which else 0.0
            mixed = hessian[i, size + 1] if which else 0.0
            for j in strides(i & -WIDTH, size):
                links = load(column_links, j)
                between = load(feature_links, j)
                entries = load(inverse[i], j) * (excess[i] * load(excess, j) + barrier * between)
                entries += load(beta, j) * (excess[i] * links + beta[i] * between)
                entries += load(feature_row, j) * (beta[i] * load(excess, j) + barrier * links)
                store(hessian[i], j, entries + load(hessian[i], j) if which else entries)
            for j in range(i, last):
                hessian[i, j] += beta[i] * beta[j] + barrier * inverse[i, j]
            gradient = point[i] * excess[i] / tau  # half that of the RSS at beta
            drift = total(drifts) / tau  # W times that: how fast beta falls as tau grows
            drift_along += point[i] * drift
            store(hessian[i], size, spread(0.0))
            hessian[i, size] = pull - excess[i] * beta[i] - barrier * feature_row[i]
            hessian[i, size + 1] = mixed - excess[i] * drift - barrier * (feature_row[i] + total(squares)) / tau
            slope += beta[i] * (gradient - work.matrices[GRAM, i, size]) + barrier * point[i] * feature_row[i] / tau
            curvature += 2 * gradient * drift + barrier * point[i] * (2 * feature_row[i] + total(squares)) / tau**2
        for i in range(first, last):
            hessian[i, size + 1] -= beta[i] * drift_along
    return slope, curvature


@inlined
def _step_in_tau(work: Workspace, limits: Floats, slope: float, curvature: float) -> float:
    """Maximise a quadratic less the target, which has kinks, by bisection. Tau may halve or double."""
    tau = work.status.tau
    low = min(max(tau / 2, work.status.least_tau) - tau, tau)
    high = tau
    for _ in range(24):
        middle = (low + high) / 2
        if slope - curvature * middle > limits[hardest_count(work, limits, tau + middle)]:
            low = middle
        else:
            high = middle
    return low


@inlined
def _newton_step(work: Workspace, limits: Floats, barrier: float) -> tuple[float, float]:
    """Write the step in a. Return that in tau, and the gain that the derivatives promise."""
    size = work.status.columns
    tau = work.status.tau
    hessian = work.matrices[HESSIAN]
    step = work.vectors[STEP]
    slope = curvature = 0.0
    for which in range(0, work.status.damped + 1, DAMPED):
        more_slope, more_curvature = _newton_system(work, barrier * (which == work.status.damped), which)
        slope += more_slope
        curvature += more_curvature
    work.status.work += size * (size + 30.0) * (size + 60.0) / 6
    if cholesky(hessian, size, size + 2) == -np.inf:
        return 0.0, 0.0
    gain = 0.0
    for i in range(size):
        gain += 2 * hessian[i, size] ** 2
        slope -= 2 * hessian[i, size] * hessian[i, size + 1]
        curvature -= 2 * hessian[i, size + 1] ** 2
    move = _step_in_tau(work, limits, slope, max(curvature, 0.0))
    for i in range(size - 1, -1, -1):
        later = dot(hessian[i][i + 1 : size], step[i + 1 : size])
        step[i] = (hessian[i, size] - move * hessian[i, size + 1] - later) / hessian[i, i]
    return move, gain + slope * move - target(work, limits, tau + move) + target(work, limits, tau)


@kernel
def maximise(work: Workspace, limits: Floats, barrier: float, steps: int, always_solves: bool) -> None:
    """Take up to this many damped steps from POINT and tau, until the value reaches the target.

    If it does not, or if it `always_solves`, W, beta and the excesses are left for the last point. The value is -inf if
    no point is feasible.
    """
    status = work.status
    point = work.vectors[POINT]
    trial = work.vectors[TRIAL]
    status.value = -np.inf
    log_barrier = -np.inf
    for tries in range(index(HALVINGS)):
        status.explained, log_barrier = evaluate(work, point, status.tau)
        if log_barrier > -np.inf:
            break
        for i in range(status.columns):
            point[i] *= SHRINKAGE if tries < HALVINGS - 2 else 0.0
    for taken in range(steps + 1 if log_barrier > -np.inf else 0):
        status.value = _value(work, status.explained, status.tau)
        surplus = status.value - target(work, limits, status.tau)
        if surplus >= 0 and not always_solves:
            return
        _relaxed_solution(work)
        if surplus >= (AMPLE_SURPLUS if status.damped else 0.0) or taken == steps:
            return
        move, gain = _newton_step(work, limits, barrier)
        if not gain > LEAST_GAIN * barrier:
            return
        merit = surplus + barrier * log_barrier
        length = 1.0
        while True:
            for i in range(status.columns):
                trial[i] = point[i] + length * work.vectors[STEP, i]
            tau = status.tau + length * move
            explained, log_barrier = evaluate(work, trial, tau)
            reached = _value(work, explained, tau) - target(work, limits, tau) + barrier * log_barrier
            if log_barrier > -np.inf and reached >= merit + SUFFICIENT_GAIN * length * gain:
                break
            length /= 2
            if length < 0.5**HALVINGS:
                return
        for i in range(status.columns):
            point[i] = trial[i]
        status.tau = tau
        status.explained = explained
