"""A smooth loss's damped quadratic model at some centre, as a Gram matrix for the semidefinite bound.

Its Hessian G is the loss's, with each block of cells damped by a share kappa. Where a change t of the fitted values
minimises the model plus a linear function, the change kappa t gives a dual point of the loss; see `losses/smooth.py`.
That point's value is at least the minimum if kappa times the stretch is at most 1, which `ranges.py` checks.
"""

from typing import NamedTuple

import numpy as np

from subsetopt.core.newton.fit import start
from subsetopt.core.newton.losses import call_evaluate
from subsetopt.core.newton.products import differentiate
from subsetopt.core.newton.state import (
    AMBIGUOUS,
    COLLINEAR,
    FITTED,
    INDEPENDENT,
    PEAK,
    POINT,
    PULL,
    SIZE,
    SPARE,
    STATUS,
    Fitting,
)
from subsetopt.core.newton.system import measure
from subsetopt.losses.base import Response
from subsetopt.losses.smooth import DUAL, MASS
from subsetopt.numerics.arrays import EPS, Bools, Floats, Ints
from subsetopt.numerics.compiled import index, kernel, large_kernel
from subsetopt.numerics.dense import cholesky
from subsetopt.numerics.jit.structs import by_reference
from subsetopt.numerics.vectors import dot, sum_of_sizes
from subsetopt.search.semidefinite.state import BETA, COLUMNS, FACTOR, HELD, SPARE_COLUMN, TERM, TRIAL

# Rows of `Quadratic.vectors`, which has an entry for each listed direction. Coefficients are times its length.
LENGTH = 0  # that gives the model a unit diagonal; 0 if the direction is dependent
SLOPE = 1  # half the model's negative gradient at the centre
SLOPE_ERROR = 2
SPREAD = 3  # its SIZE over its length, to which the rounding of its products is in proportion
BLUR = 4  # likewise, the size of the error in its entries
CENTRE = 5  # its coefficient at the centre if it has a term, and otherwise 0
VECTORS = 6


@by_reference
class Quadratic(NamedTuple):
    """The model, over `scale`. The first four arrays have a column for every direction of a block."""

    grams: Floats  # the undamped model's, which only guides the search, and the damped one's
    roles: Ints
    is_free: Bools
    scales: Floats  # see `relaxed_centre`
    columns: Ints  # of the listed directions
    vectors: Floats
    scale: float
    margin: float


@kernel
def _describe(fitting: Fitting, model: Quadratic) -> float:
    """Fill in the vectors and the roles. Returns the relative error of the Hessian, or inf if a rank is in doubt."""
    found = fitting.vectors
    vectors = model.vectors
    progress = fitting.progress
    progress.pressure = sum_of_sizes(fitting.work[DUAL])
    mass = sum_of_sizes(fitting.work[MASS])
    uncertain = 0.0
    for column in range(len(model.roles)):
        model.roles[column] = SPARE_COLUMN
    for j in range(progress.count):
        for row in range(VECTORS):
            vectors[row, j] = 0.0
        if found[STATUS, j] == AMBIGUOUS or progress.stopped:
            return np.inf
        if found[STATUS, j] == INDEPENDENT:
            has_term = model.is_free[model.columns[j]] and found[COLLINEAR, j] == 0
            model.roles[model.columns[j]] = TERM if has_term else HELD
            length = vectors[LENGTH, j] = np.sqrt(fitting.hessian[j, j] / (2 * model.scale))
            entry_error = fitting.directions.bound_error[fitting.listed[j]]
            slope_error = (8 * EPS * found[PEAK, j] + entry_error) * progress.pressure
            vectors[SLOPE, j] = found[PULL, j] / (2 * model.scale * length)
            vectors[SLOPE_ERROR, j] = slope_error / (2 * model.scale * length)
            vectors[SPREAD, j] = found[SIZE, j] / np.sqrt(fitting.hessian[j, j])
            vectors[CENTRE, j] = found[POINT, j] * length * has_term
            model.scales[0, model.columns[j]] = length
            model.scales[1, model.columns[j]] = 0.0 if has_term else found[POINT, j]
            vectors[BLUR, j] = entry_error * np.sqrt(mass / fitting.hessian[j, j])
            uncertain += (vectors[BLUR, j] / vectors[SPREAD, j]) ** 2
    return model.margin + 4 * np.sqrt(progress.count * uncertain)


@kernel
def _write_gram(fitting: Fitting, model: Quadratic, gram: Floats, error: float) -> None:
    """Write the model of the Hessian that is in place, less all rounding and the margin of its Cholesky tests."""
    vectors = model.vectors
    count = fitting.progress.count
    value = fitting.progress.value / model.scale
    size = value
    for j in range(count):
        column = model.columns[j]
        for k in range(j + 1):
            lengths = 2 * model.scale * vectors[LENGTH, j] * vectors[LENGTH, k]
            entry = fitting.hessian[j, k] / lengths if lengths > 0 else 1.0 * (j == k)
            gram[column, model.columns[k]] = gram[model.columns[k], column] = entry
        gram[column, column] -= error * vectors[SPREAD, j] ** 2 + vectors[SLOPE_ERROR, j]
        value -= vectors[SLOPE_ERROR, j]
    reach = 0.0
    for j in range(count):  # move the origin from the centre to 0
        column = model.columns[j]
        moment = vectors[SLOPE, j]
        for k in range(count):
            moment += gram[column, model.columns[k]] * vectors[CENTRE, k]
        gram[column, -1] = gram[-1, column] = moment
        gram[column, column] -= 2 * model.margin
        value += (moment + vectors[SLOPE, j]) * vectors[CENTRE, j]
        reach += abs(vectors[CENTRE, j]) + abs(vectors[SLOPE, j])
    gram[-1, -1] = value - 2 * model.margin * (size + reach**2)


@large_kernel("the semidefinite bound for smooth losses")
def form_damped(fitting: Fitting, model: Quadratic, ceiling: float) -> bool:
    """Write the damped model at POINT. Returns False if that fails, or if the loss there is above the ceiling."""
    fitting.progress.damped = True
    start(fitting, np.inf)
    if not fitting.progress.value <= ceiling:
        return False
    measure(fitting, index(0))
    error = _describe(fitting, model)
    if error < np.inf:
        _write_gram(fitting, model, model.grams[1], error)
    return error < np.inf


@kernel
def form_undamped(fitting: Fitting, model: Quadratic, weights: Floats) -> float:
    """Write the undamped model beside the damped one. Returns the loss of the rows that have lost these weights."""
    fitting.progress.damped = False
    differentiate(fitting, index(0))
    _write_gram(fitting, model, model.grams[0], 0.0)
    response = fitting.response
    omitted = fitting.cells[SPARE][: len(weights)]
    total = 0.0
    for cell in range(len(weights)):
        omitted[cell] = weights[cell] - response.weights[cell]
        total += omitted[cell]
    if total == 0:
        return 0.0
    of_omitted = Response(response.y, omitted, response.layout, response.parameter)
    return call_evaluate(fitting.loss.evaluate, of_omitted, fitting.cells[FITTED], 0.0, fitting.work)


@kernel
def relaxed_centre(
    statuses: Floats, matrices: Floats, vectors: Floats, lists: Ints, gram: Floats, scales: Floats, centre: Floats
) -> None:
    """Write to `centre` the workspace's relaxed solution of this Gram matrix.

    The two rows of `scales` have each column's LENGTH, and its coefficient at the matrix's origin.
    """
    status = statuses[0]
    held = status.held
    columns = lists[COLUMNS]
    factor = matrices[FACTOR]
    solution = vectors[TRIAL]
    for i in range(held):
        factor[i, held] = gram[columns[i], -1]
        for j in range(status.columns):
            factor[i, held] -= gram[columns[i], columns[held + j]] * vectors[BETA, j]
        for j in range(i, held):
            factor[i, j] = gram[columns[i], columns[j]]
    cholesky(factor, held, held + 1)
    for i in range(held - 1, -1, -1):
        solution[i] = (factor[i, held] - dot(factor[i][i + 1 : held], solution[i + 1 : held])) / factor[i, i]
    for i in range(held + status.columns):
        scaled = solution[i] if i < held else vectors[BETA, i - held]
        centre[columns[i]] = scales[1, columns[i]] + scaled / scales[0, columns[i]]
