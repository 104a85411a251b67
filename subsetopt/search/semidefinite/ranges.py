"""Whether the semidefinite bound on a damped quadratic model holds for the loss itself.

A term is at most q^2 if its feature is in, and at most 2 q a'b if it is out. So the bound F is at most each subset's
minimum of the model plus such linear functions, whose gradient is zero on the subset's own columns. That minimiser
gives a dual point for the subset. It is linear in the subset's indicators, so one pass over the rows finds the range of
each fitted value over all subsets, and the loss says what the ends of that range cost.
"""

from typing import NamedTuple

import numpy as np

from subsetopt.core.newton.losses import call_extremes
from subsetopt.core.newton.products import curve
from subsetopt.core.newton.state import DAMPING, PEAK, POINT, SPARE, Fitting
from subsetopt.losses.smooth import MASS
from subsetopt.numerics.arrays import EPS, Floats, Ints
from subsetopt.numerics.compiled import index, inlined, kernel, large_kernel
from subsetopt.numerics.dense import PANEL, cholesky, invert, subtract_products
from subsetopt.numerics.jit.structs import by_reference
from subsetopt.numerics.lanes import load, magnitude, spread, store, strides
from subsetopt.numerics.vectors import add_multiple
from subsetopt.search.semidefinite import state
from subsetopt.search.semidefinite.quadratic import BLUR, LENGTH, SLOPE, SLOPE_ERROR, SPREAD, Quadratic
from subsetopt.search.semidefinite.state import Workspace

# Rows of `Ranges.cells`.
MIDDLE, RADIUS = 0, 1  # of each cell's range
RELAXED = 2  # its change in the relaxed solution
LOW, HIGH, LOWEST_U, STRETCH = range(3, 7)
NEXT_DAMPING = 7
BROKEN = 8  # 1 where some subset's dual point is infeasible
CELL_ROWS = 9

# Rows of `Ranges.moves`, in the model's scale. They are followed by one for each feature: half of what it moves.
MIDDLE_MOVE, RELAXED_MOVE, FIRST_FEATURE = range(3)

LARGEST_ERROR = 0.1
LOWEST = -0.999  # of a u that is relied on
LEAST_DAMPING = 1e-3  # which a block that is left out gets too
# The next damping allows for these. More would spare some failed checks, but the tree grows fast as damping falls.
SAFE_U = 0.95
WIDER_BY = 0.05
WIDENING = 0.03  # times the square of the radius: the wide ranges change most from node to node


@by_reference
class Ranges(NamedTuple):
    extremes: int  # the address of the loss's method
    cells: Floats
    moves: Floats
    by_class: Floats  # the same for one class, as coefficients of the design columns


@inlined
def _invert_model(fitting: Fitting, model: Quadratic, work: Workspace) -> bool:
    """Write the inverse B of the model's matrix M to INVERSE, and I - B M to HESSIAN."""
    count = fitting.progress.count
    matrices = work.matrices
    for j in range(count):
        for k in range(count):
            entry = 1.0 if k == j else model.grams[1, model.columns[j], model.columns[k]]
            matrices[state.GRAM, j, k] = matrices[state.FACTOR, j, k] = entry
            matrices[state.HESSIAN, j, k] = k == j
    if cholesky(matrices[state.FACTOR], count, count) == -np.inf:
        return False
    invert(matrices[state.FACTOR], count, matrices[state.ROOT], matrices[state.INVERSE])
    residual = matrices[state.HESSIAN]
    inverse = matrices[state.INVERSE]
    for panel in range(0, count, PANEL):
        subtract_products(residual, panel, index(0), count, inverse, matrices[state.GRAM], index(0), count, index(0))
    return True


@inlined
def _write_moves(fitting: Fitting, model: Quadratic, work: Workspace, ranges: Ranges) -> None:
    """Write the moves, and to TRIAL the most that any subset's gradient can be on each direction."""
    count = fitting.progress.count
    inverse = work.matrices[state.INVERSE]
    moves = ranges.moves
    sizes = work.vectors[state.TRIAL]
    for row in range(work.status.features + FIRST_FEATURE + PANEL):
        for j in range(count):
            moves[row, j] = 0.0
    place = -1
    term = 0
    for j in range(count):
        add_multiple(moves[MIDDLE_MOVE][:count], model.vectors[SLOPE, j], inverse[j])
        sizes[j] = abs(model.vectors[SLOPE, j])
        if model.roles[model.columns[j]] == state.TERM:
            place += term == work.lists[state.STARTS, place + 1]
            pull = work.vectors[state.ROOT_WEIGHT, term] * work.vectors[state.POINT, term] / work.status.tau
            add_multiple(moves[FIRST_FEATURE + place][:count], pull / 2, inverse[j])
            sizes[j] += abs(pull)
            term += 1
    add_multiple(moves[RELAXED_MOVE][:count], 1.0, moves[MIDDLE_MOVE])
    for place in range(work.status.features):
        first = work.lists[state.STARTS, place]
        absence = -work.vectors[state.EXCESS, first] / max(work.vectors[state.ROOT_WEIGHT, first], 1.0)
        add_multiple(moves[MIDDLE_MOVE][:count], -1.0, moves[FIRST_FEATURE + place])
        add_multiple(moves[RELAXED_MOVE][:count], -2 * min(max(absence, 0.0), 1.0), moves[FIRST_FEATURE + place])


@inlined
def _range_error(fitting: Fitting, model: Quadratic, work: Workspace) -> float:
    """Return a bound on the error of any fitted value's change, from the residual of the equations and its rounding."""
    count = fitting.progress.count
    vectors = model.vectors
    inverse = work.matrices[state.INVERSE]
    sizes = work.vectors[state.TRIAL]
    length = reach = repair = uncertain = blurred = blurred_reach = of_entries = 0.0
    for j in range(count):
        if vectors[LENGTH, j] > 0:
            moved = residual = 0.0
            for k in range(count):
                moved += sizes[k] * abs(inverse[j, k])
                residual += sizes[k] * abs(work.matrices[state.HESSIAN, k, j])
            deviation = np.sqrt(inverse[j, j])
            peak = fitting.vectors[PEAK, j] / vectors[LENGTH, j]
            entry_error = fitting.directions.bound_error[fitting.listed[j]] / vectors[LENGTH, j]
            reach += deviation * peak
            repair += deviation * (residual + vectors[SLOPE_ERROR, j])
            length += vectors[SPREAD, j] * moved
            uncertain += vectors[SPREAD, j] * deviation
            blurred += vectors[BLUR, j] * moved
            blurred_reach += vectors[BLUR, j] * deviation
            of_entries += (entry_error + 2 * count * EPS * peak) * moved
    if not (8 * EPS * uncertain + 4 * blurred_reach) * uncertain < LARGEST_ERROR:  # the inverse is no guide
        return np.inf
    repair += (8 * EPS * length + 2 * blurred) * uncertain + 2 * length * blurred_reach
    return of_entries + 2 * reach * repair


@inlined
def _pass_over_rows(fitting: Fitting, model: Quadratic, ranges: Ranges, moves: int) -> None:
    """Fill in MIDDLE, RADIUS and RELAXED, four moves at a time."""
    rows = fitting.directions.rows
    contrasts = fitting.directions.contrasts
    classes, outputs = contrasts.shape
    observations = len(fitting.response.y) // classes
    plain = fitting.progress.count // outputs
    by_class = ranges.by_class
    for j in range(plain):
        fitting.dense[j] = fitting.listed[j * outputs] // outputs
    for label in range(classes):
        for j in range(plain):
            for move in range(moves + PANEL):
                by_class[j, move] = 0.0
            for output in range(outputs):
                length = model.vectors[LENGTH, j * outputs + output]
                for move in range(moves if length > 0 else 0):
                    by_class[j, move] += ranges.moves[move, j * outputs + output] * (contrasts[label, output] / length)
        first = label * observations
        for start in strides(0, observations):
            radius = spread(0.0)
            for move in range(np.uintp(0), np.uintp(moves), np.uintp(PANEL)):
                a, b, c, d = spread(0.0), spread(0.0), spread(0.0), spread(0.0)
                for j in range(np.uintp(plain)):
                    entries = load(rows[np.uintp(fitting.dense[j])], start)
                    a += by_class[j, move] * entries
                    b += by_class[j, move + np.uintp(1)] * entries
                    c += by_class[j, move + np.uintp(2)] * entries
                    d += by_class[j, move + np.uintp(3)] * entries
                radius += magnitude(c) + magnitude(d)
                if move == 0:
                    store(ranges.cells[MIDDLE][first:], start, a)
                    store(ranges.cells[RELAXED][first:], start, b)
                else:
                    radius += magnitude(a) + magnitude(b)
            store(ranges.cells[RADIUS][first:], start, radius)
    fitting.progress.work += 1.0 * len(fitting.response.y) * (plain * (moves + 10) + 200)


@kernel
def _extremes(fitting: Fitting, ranges: Ranges) -> None:
    cells = ranges.cells
    response = fitting.response
    call_extremes(ranges.extremes, response, fitting.work, cells[LOW], cells[HIGH], cells[LOWEST_U], cells[STRETCH])


@inlined
def _excess(fitting: Fitting, ranges: Ranges, error: float) -> float:
    """Return the most by which a subset's dual value falls short of the model's, or inf if a point is infeasible."""
    cells = ranges.cells
    progress = fitting.progress
    damping = fitting.cells[DAMPING]
    for cell in range(len(fitting.response.y)):
        cells[LOW, cell] = damping[cell] * (cells[MIDDLE, cell] - cells[RADIUS, cell] - error)
        cells[HIGH, cell] = damping[cell] * (cells[MIDDLE, cell] + cells[RADIUS, cell] + error)
    _extremes(fitting, ranges)
    excess = 0.0
    pressure = progress.pressure
    broken = 0.0
    for cell in range(len(fitting.response.y)):
        change = max(-cells[LOW, cell], cells[HIGH, cell])
        overrun = max(cells[STRETCH, cell] * (1 + 1e-12) - 1 / damping[cell], 0.0)
        excess += overrun * fitting.work[MASS, cell] * change**2  # H is at most twice the diagonal of masses
        pressure += 4 * fitting.work[MASS, cell] * change
        cells[BROKEN, cell] = not cells[LOWEST_U, cell] > LOWEST
        broken += cells[BROKEN, cell]
    fitted_error = 4 * EPS * (1 + progress.offset)
    for j in range(progress.count):
        entry_error = 4 * EPS * fitting.vectors[PEAK, j] + fitting.directions.bound_error[fitting.listed[j]]
        fitted_error += entry_error * abs(fitting.vectors[POINT, j])
    return np.inf if broken else excess + pressure * fitted_error + 32 * EPS * progress.value


@inlined
def _next_damping(fitting: Fitting, ranges: Ranges) -> None:
    """Choose the largest shares that would bear a somewhat wider range around the relaxed solution."""
    cells = ranges.cells
    damping = cells[NEXT_DAMPING]
    for cell in range(len(fitting.response.y)):
        middle = cells[MIDDLE, cell] - cells[RELAXED, cell]
        radius = cells[RADIUS, cell] * min(1 + WIDENING * cells[RADIUS, cell], 2.0) + WIDER_BY
        cells[LOW, cell] = min(middle - radius, -WIDER_BY)
        cells[HIGH, cell] = max(middle + radius, WIDER_BY)
    _extremes(fitting, ranges)
    for cell in range(len(fitting.response.y)):
        lowest = cells[LOWEST_U, cell]
        damping[cell] = SAFE_U / max(-lowest, SAFE_U) if lowest < 0 else LEAST_DAMPING
        cells[LOW, cell] *= damping[cell]
        cells[HIGH, cell] *= damping[cell]
    _extremes(fitting, ranges)
    for cell in range(len(fitting.response.y)):
        rise = max(cells[STRETCH, cell] - 1, 0.0) / damping[cell]  # the stretch is below this chord
        wanted = min(damping[cell], 2 / (1 + np.sqrt(1 + 4 * rise)))
        fall = min(wanted / fitting.cells[DAMPING, cell], 1.0)  # a lower share widens its own range
        damping[cell] = max(wanted * max(np.sqrt(fall), 0.5), LEAST_DAMPING)


@inlined
def _likely_gain(fitting: Fitting, ranges: Ranges) -> float:
    """Estimate how much higher the model's bound would be with its centre at the relaxed solution."""
    relaxed = ranges.cells[RELAXED]
    curved = fitting.cells[SPARE]
    curve(fitting, relaxed[: len(curved)], curved)
    gain = 0.0
    for cell in range(len(fitting.response.y)):
        gain += curved[cell] * relaxed[cell] * (1 - fitting.cells[DAMPING, cell]) / 2
    return gain


@large_kernel("the check of the semidefinite bound for smooth losses")
def check_ranges(
    fitting: Fitting, model: Quadratic, ranges: Ranges, statuses: Floats, matrices: Floats, vectors: Floats, lists: Ints
) -> tuple[float, float]:
    """Return what must come off the model for the workspace's terms to bound the loss, and what a new round may gain.

    Both are over the model's scale. The next round's shares are left in NEXT_DAMPING.
    """
    work = Workspace(statuses[0], matrices, vectors, lists)
    if not _invert_model(fitting, model, work):
        return np.inf, np.inf
    _write_moves(fitting, model, work, ranges)
    error = _range_error(fitting, model, work)
    if not error < 1e6:
        return np.inf, np.inf
    _pass_over_rows(fitting, model, ranges, work.status.features + FIRST_FEATURE)
    excess = _excess(fitting, ranges, error)
    _next_damping(fitting, ranges)
    return excess / model.scale, _likely_gain(fitting, ranges) / model.scale
