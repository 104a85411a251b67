"""Lower bounds on a fit under a smooth loss, from points that are feasible for its dual.

Any a in the loss's box with X'(w a) = 2 ridge * b gives the bound sum w_i gain(a_i) - sum ridge * b^2. One Newton
step, taken on a to first order, meets that equation exactly. So the bound holds at every iterate, converged or not.
"""

from typing import NamedTuple

import numpy as np

import subsetopt.search.kernels.losses  # noqa: F401
from subsetopt.losses.base import SmoothLoss
from subsetopt.numerics.arrays import Floats, Ints
from subsetopt.numerics.compiled import inner, kernel
from subsetopt.numerics.qr import add_multiple, dot

FITTED, DUAL, ROOM, WEIGHTED, CHANGE, SPARE, START = range(7)  # rows of `Fitting.by_row`
POINT, STEP, DESCENT, NEXT, BASE = range(5)  # rows of `Fitting.by_column`
LEAST_PIVOT = 1e-9  # of a column's own curvature; below it the equation could not be met accurately
SAFETY = 1e3  # times what is left unmet of the equation, which comes off the bound
LONGEST_STEP = 5.0  # of a fitted value towards a higher loss


class Fitting(NamedTuple):
    rows: Floats  # one for each column of the design
    y: Floats
    weights: Floats
    ridges: Floats
    by_row: Floats
    by_column: Floats
    factor: Floats


@inner
def _solve_step(fitting: Fitting, columns: Ints) -> bool:
    """The Newton step for DUAL and ROOM, and its change to the fitted values. False if ill-conditioned."""
    rows, by_row, by_column, factor = fitting.rows, fitting.by_row, fitting.by_column, fitting.factor
    weighted, spare, step, count = by_row[WEIGHTED], by_row[SPARE], by_column[STEP], len(columns)
    for i in range(len(spare)):
        spare[i], weighted[i] = fitting.weights[i] * by_row[DUAL, i], fitting.weights[i] * by_row[ROOM, i]
        by_row[CHANGE, i] = 0.0
    for j in range(count):
        by_column[DESCENT, j] = dot(rows[columns[j]], spare) - 2 * fitting.ridges[columns[j]] * by_column[POINT, j]
    for j in range(count):
        row = rows[columns[j]]
        for i in range(len(spare)):
            spare[i] = weighted[i] * row[i]
        for t in range(j):
            factor[j, t] = (dot(spare, rows[columns[t]]) - dot(factor[j][:t], factor[t][:t])) / factor[t, t]
        whole = dot(spare, row) + 2 * fitting.ridges[columns[j]]
        pivot = whole - dot(factor[j][:j], factor[j][:j])
        if not pivot > LEAST_PIVOT * whole:
            return False
        factor[j, j] = np.sqrt(pivot)
        step[j] = (by_column[DESCENT, j] - dot(factor[j][:j], step[:j])) / factor[j, j]
    for j in range(count - 1, -1, -1):
        step[j] /= factor[j, j]
        add_multiple(step[:j], -step[j], factor[j][:j])
        add_multiple(by_row[CHANGE], step[j], rows[columns[j]])
    return True


@inner
def _bound_at(loss: SmoothLoss, fitting: Fitting, columns: Ints) -> float:
    """The value of the dual point in SPARE."""
    dual, value, size = fitting.by_row[SPARE], 0.0, 0.0
    for i in range(len(dual)):
        value += fitting.weights[i] * loss.gains(fitting.y[i], dual[i])
        dual[i] *= fitting.weights[i]
        size += abs(dual[i])
    for j in range(len(columns)):
        b, ridge = fitting.by_column[POINT, j] + fitting.by_column[STEP, j], fitting.ridges[columns[j]]
        unmet = abs(dot(fitting.rows[columns[j]], dual) - 2 * ridge * b) + 1e-17 * (1 + size)
        value -= ridge * b * b + SAFETY * unmet * (1 + abs(b))
    return value


@inner
def _dual_value(loss: SmoothLoss, fitting: Fitting, columns: Ints) -> float:
    """The bound from the current step, which is retaken with the rows fixed that it would push past a zero end."""
    by_row = fitting.by_row
    for _ in range(4):
        given_up = 0
        for i in range(len(fitting.y)):
            by_row[SPARE, i] = dual = by_row[DUAL, i] - by_row[ROOM, i] * by_row[CHANGE, i]
            low, high = loss.box(fitting.y[i])
            if not low <= dual <= high:
                if (low if dual < low else high) != 0:
                    return 0.0
                by_row[DUAL, i] = by_row[ROOM, i] = 0.0
                given_up += 1
        if given_up == 0:
            return _bound_at(loss, fitting, columns)
        if not _solve_step(fitting, columns):
            break
    return 0.0


@inner
def _step_length(loss: SmoothLoss, fitting: Fitting) -> float:
    """A row that may run off to one side limits the step only as far as it is pushed to the other."""
    largest = 1e-9
    for i in range(len(fitting.y)):
        (low, high), change = loss.box(fitting.y[i]), fitting.by_row[CHANGE, i]
        side = 1.0 if low == 0 else -1.0 if high == 0 else 0.0
        pushed = -max(side * change, side * (fitting.by_row[FITTED, i] + change)) if side else 2 * abs(change)
        largest = max(largest, pushed)
    return min(1.0, LONGEST_STEP / largest)


@kernel
def bound_fit(loss: SmoothLoss, fitting: Fitting, columns: Ints, cutoff: float) -> float:
    """Run Newton's method from POINT, whose fitted values are FITTED, until the bound reaches the cutoff or settles.

    Returns -1 if the columns are too ill-conditioned to say anything.
    """
    best, by_row, by_column, count = 0.0, fitting.by_row, fitting.by_column, len(columns)
    for done in range(30):
        for i in range(len(fitting.y)):
            by_row[DUAL, i] = loss.duals(fitting.y[i], by_row[FITTED, i])
            by_row[ROOM, i] = loss.room(fitting.y[i], by_row[DUAL, i])
        if not _solve_step(fitting, columns):
            return best if done else -1.0
        decrement, length = dot(by_column[DESCENT][:count], by_column[STEP][:count]), _step_length(loss, fitting)
        add_multiple(by_row[FITTED], length, by_row[CHANGE])
        for j in range(count):
            by_column[NEXT, j] = by_column[POINT, j] + length * by_column[STEP, j]
        if cutoff < np.inf and decrement < 0.3 * cutoff:
            best = max(best, _dual_value(loss, fitting, columns))
        for j in range(count):
            by_column[POINT, j] = by_column[NEXT, j]
        if best >= cutoff or decrement < (1e-5 if cutoff == np.inf else max(1e-13, 0.02 * (cutoff - best))):
            break
    return best


@kernel
def bound_additions(
    loss: SmoothLoss, fitting: Fitting, columns: Ints, held: int, spans: Ints, cutoff: float, bounds: Floats
) -> None:
    """Bound the fit of the first `held` columns with each span of further ones, from the fit that is loaded."""
    by_row, by_column = fitting.by_row, fitting.by_column
    for i in range(by_row.shape[1]):
        by_row[START, i] = by_row[FITTED, i]
    for j in range(by_column.shape[1]):
        by_column[BASE, j] = by_column[POINT, j] if j < held else 0.0
    for candidate in range(len(spans)):
        count = held + spans[candidate, 1]
        for j in range(count):
            by_column[POINT, j] = by_column[BASE, j]
            columns[j] = columns[j] if j < held else spans[candidate, 0] + j - held
        for i in range(by_row.shape[1]):
            by_row[FITTED, i] = by_row[START, i]
        bounds[candidate] = bound_fit(loss, fitting, columns[:count], cutoff)
