"""Newton steps, and the bound that each gives.

A step c with X'(a - H X c) = 0 makes the linear term of the inequality in `losses/smooth.py` vanish on the span of the
directions X, so that no coefficients go below the value less D. Rounding leaves the equation slightly unmet. The
further step that would meet it is bounded through the inverse Hessian, and allowed for in both u and D.
"""

import numpy as np

from subsetopt.core.newton.losses import call_evaluate
from subsetopt.core.newton.products import combine, divergence
from subsetopt.core.newton.state import (
    AMBIGUOUS,
    ANCHOR,
    CHANGE,
    DEVIATION,
    FITTED,
    LINKS,
    PEAK,
    POINT,
    PULL,
    SIZE,
    STATUS,
    STEP,
    TRIAL,
    Fitting,
)
from subsetopt.core.newton.system import measure
from subsetopt.losses.smooth import DUAL, MASS
from subsetopt.numerics.arrays import EPS, Floats
from subsetopt.numerics.compiled import index, inlined, kernel, large_kernel
from subsetopt.numerics.lanes import if_above, load, magnitude, spread, strides, total
from subsetopt.numerics.triangular import column_norms, multiply_gram, symmetric_residual
from subsetopt.numerics.vectors import add_multiple, assign, sum_of_sizes

LOWEST = -0.97  # of a u that is relied on; under separation Newton's step has -1
SHORT, LONGER = 0.57, 2.0  # a step that gains this share of its decrement, not a half, is tried at that length too
FAR = 20.0  # where the loss is a line, Newton's step is endless; a late try moves no fitted value by more than this
MOST_STEPS = 60
# A long step can lower the loss as a whole, yet leave a rare level so far on its wrong side that it has no curvature.
CAREFUL_STEPS = 10
STRANDING_MOVE = 10.0
STRANDING_RATIO = 1e5  # of a cell's gradient to its curvature


@kernel
def evaluate(fitting: Fitting, fitted: Floats) -> float:
    work = fitting.work
    value = call_evaluate(fitting.loss.evaluate, fitting.response, fitted, fitting.progress.least, work)
    for cell in range(len(fitting.response.y), len(fitted)):
        work[DUAL, cell] = -2.0 * fitted[cell]
        work[MASS, cell] = 2.0
        value += fitted[cell] ** 2
    fitting.progress.work += 150.0 * len(fitted) + 3000
    return value


@kernel
def start(fitting: Fitting, threshold: float) -> None:
    """Start the fit at POINT, or at zero if the value at POINT is above the threshold."""
    progress = fitting.progress
    point = fitting.vectors[POINT][: fitting.progress.count]
    for _ in range(2):
        assign(fitting.cells[FITTED], 1.0, fitting.cells[ANCHOR])
        combine(fitting, point, fitting.cells[FITTED])
        progress.value = evaluate(fitting, fitting.cells[FITTED])
        progress.lower_bound = 0.0
        if progress.value <= threshold:
            break
        assign(point, 0.0, fitting.vectors[PEAK])


@kernel
def bound_of(fitting: Fitting, step: Floats, unmet: Floats, spent: float, lowest: float) -> float:
    """Return the dual bound of a step: the value less the divergence `spent` and a margin for rounding.

    `unmet` is the step's residual in the Newton equations. Returns minus infinity if the step gives no dual point.
    """
    progress = fitting.progress
    vectors = fitting.vectors
    bound_error = fitting.directions.bound_error
    length = 0.0
    repair = 0.0
    reach = 0.0
    rounding_error = 4 * EPS * (1 + progress.offset)
    for j in range(progress.count):
        length += vectors[SIZE, j] * abs(step[j])
        rounding_error += (4 * EPS * vectors[PEAK, j] + bound_error[fitting.listed[j]]) * (
            abs(vectors[POINT, j]) + abs(step[j])
        )
    for j in range(progress.count):
        if vectors[STATUS, j] == AMBIGUOUS:
            return -np.inf
        rounding = 8 * EPS * (vectors[PEAK, j] * progress.pressure + vectors[SIZE, j] * (length + 1))
        repair += vectors[DEVIATION, j] * (
            abs(unmet[j]) + rounding + bound_error[fitting.listed[j]] * progress.pressure
        )
        reach += vectors[DEVIATION, j] * vectors[PEAK, j]
    if not lowest - 2 * reach * repair > LOWEST:
        return -np.inf
    margin = (
        32 * EPS * progress.value + progress.pressure * rounding_error + 8 * repair * (np.sqrt(abs(spent)) + repair)
    )
    return progress.value - spent - margin


@kernel
def aim(fitting: Fitting, first: int) -> float:
    """Find the Newton step, and raise the lower bound by it. Returns its lowest u. `first` is as for `measure`.

    A stopped fit gets no step, and keeps the lower bound that it has.
    """
    progress = fitting.progress
    vectors = fitting.vectors
    count = fitting.progress.count
    measure(fitting, first)
    if progress.stopped:
        progress.measured = progress.bounded = False
        progress.decrement = 0.0
        return 0.0
    progress.decrement = multiply_gram(fitting.root, vectors[PULL][:count], vectors[STEP])
    progress.pressure = sum_of_sizes(fitting.work[DUAL])
    column_norms(fitting.root, vectors[DEVIATION][:count])
    assign(fitting.cells[CHANGE], 0.0, fitting.cells[ANCHOR])
    combine(fitting, vectors[STEP][:count], fitting.cells[CHANGE])
    spent, lowest = divergence(fitting, fitting.cells[CHANGE])
    symmetric_residual(vectors[PULL], fitting.hessian, vectors[STEP][:count], vectors[LINKS])
    lower_bound = bound_of(fitting, vectors[STEP], vectors[LINKS], spent, lowest)
    progress.measured = True
    progress.bounded = lower_bound > -np.inf
    progress.lower_bound = lower_bound if lower_bound > progress.lower_bound else progress.lower_bound
    return lowest


@kernel
def _value_at(fitting: Fitting, length: float) -> float:
    cells = fitting.cells
    assign(cells[TRIAL], 1.0, cells[FITTED])
    add_multiple(cells[TRIAL], length, cells[CHANGE])
    return evaluate(fitting, cells[TRIAL])


@inlined
def _strands_a_cell(fitting: Fitting, length: float) -> bool:
    work = fitting.work
    count = spread(0.0)
    for cell in strides(0, len(fitting.response.y)):
        is_flat = if_above(magnitude(load(work[DUAL], cell)), STRANDING_RATIO * load(work[MASS], cell), 1.0, 0.0)
        count += if_above(length * magnitude(load(fitting.cells[CHANGE], cell)), STRANDING_MOVE, is_flat, 0.0)
    return total(count) > 0


@inlined
def _advance(fitting: Fitting, is_careful: bool) -> bool:
    """Take the Newton step with a backtracking line search, and return whether a step was accepted.

    Rates that were left out and come back in may raise the value by their own size.
    """
    progress = fitting.progress
    length = 1.0
    for tries in range(12):
        value = _value_at(fitting, length)
        strands = _strands_a_cell(fitting, length) & is_careful & (tries < 9)
        if not strands and value <= progress.value * (1 + 1e-14) + progress.least - 1e-4 * length * progress.decrement:
            if tries == 0 and progress.value - value > SHORT * progress.decrement > 1e-14 * value:
                further = _value_at(fitting, LONGER)
                length, value = (LONGER, further) if further < value else (1.0, _value_at(fitting, 1.0))
            assign(fitting.cells[FITTED], 1.0, fitting.cells[TRIAL])
            add_multiple(fitting.vectors[POINT][: progress.count], length, fitting.vectors[STEP])
            progress.value = value
            return True
        length /= 2.0 + tries * tries
        for change in fitting.cells[CHANGE][: len(fitting.response.y) if tries == 8 else 0]:
            length = min(length, FAR / abs(change))
    _value_at(fitting, 0.0)
    return False


@kernel
def settle(fitting: Fitting, cutoff: float, enough: float, tolerance: float) -> None:
    """Step until the lower bound reaches the cutoff, the value falls to `enough`, a step would gain little, or the fit
    is stopped.

    Little is the tolerance, or a tenth of the distance to the cutoff if that is less.
    """
    progress = fitting.progress
    for done in range(MOST_STEPS):
        progress.measured = progress.bounded = False
        if progress.value <= enough:
            return
        lowest = aim(fitting, index(0))
        if progress.stopped:
            return
        least_gain = max(min(tolerance, 0.1 * abs(cutoff - progress.value)), 1e-14 * progress.value)
        creeping = lowest < 0.5 * LOWEST  # towards rates that will be left out, after which there may be a bound
        for j in range(progress.count):
            creeping &= fitting.vectors[STATUS, j] != AMBIGUOUS
        stuck = not creeping and progress.decrement <= 1e-3 * least_gain
        if progress.lower_bound >= cutoff or (progress.bounded and progress.decrement <= least_gain) or stuck:
            return
        if done == MOST_STEPS - 1 or not _advance(fitting, done < CAREFUL_STEPS):
            return


@large_kernel("Newton's method")
def fit_listed(fitting: Fitting, threshold: float, cutoff: float, enough: float, tolerance: float) -> None:
    start(fitting, threshold)
    settle(fitting, cutoff, enough, tolerance)
