"""Products of a fit's directions with coefficients, with the gradient and with the Hessian.

With several outputs, a direction is a design column times a contrast. It is never formed, and the listed directions
must hold all outputs of each design column in turn.
"""

import numpy as np

from subsetopt.core.newton.losses import call_curve, call_divergence
from subsetopt.core.newton.state import DAMPING, PEAK, PULL, SIZE, SPARE, STRIP, TRIAL, Fitting
from subsetopt.losses.smooth import DUAL, MASS
from subsetopt.numerics.arrays import Floats, Ints
from subsetopt.numerics.compiled import index, inlined, kernel, same_as
from subsetopt.numerics.lanes import higher, if_above, load, magnitude, peak, spread, store, strides, total
from subsetopt.numerics.vectors import add_multiple, dot

CHUNK = 384  # cells, of which a strip of rows fits in the first-level cache


@inlined
def must_stop(fitting: Fitting) -> bool:
    """Note whether the work has passed its limit. Once it has, the fit stays stopped."""
    progress = fitting.progress
    if progress.work > progress.limit:
        progress.stopped = True
    return bool(progress.stopped)


@kernel
def curve(fitting: Fitting, change: Floats, result: Floats) -> None:
    call_curve(fitting.loss.curve, fitting.response, fitting.work, change, result)
    for cell in range(len(fitting.response.y) if fitting.progress.damped else 0):
        result[cell] *= fitting.cells[DAMPING, cell]
    for cell in range(len(fitting.response.y), len(change)):
        result[cell] = 2.0 * change[cell]


@kernel
def divergence(fitting: Fitting, change: Floats) -> tuple[float, float]:
    of_loss, lowest = call_divergence(fitting.loss.divergence, fitting.response, fitting.work, change)
    ridge = change[len(fitting.response.y) :]
    fitting.progress.work += 20.0 * len(change)
    return of_loss + dot(ridge, ridge), lowest


@inlined
def _combine_outputs(fitting: Fitting, coefficients: Floats, result: Floats) -> None:
    directions = fitting.directions
    classes, outputs = directions.contrasts.shape
    cells = len(fitting.response.y)
    observations = cells // classes
    for first in range(0, len(coefficients), outputs):
        row = directions.rows[fitting.listed[first] // outputs]
        by_output = coefficients[first : first + outputs]
        for cell in range(classes):
            factor = dot(by_output, directions.contrasts[cell])
            if factor != 0:
                add_multiple(result[cell * observations : (cell + 1) * observations], factor, row)
        for entry in range(directions.ridged):
            start = cells + entry * outputs
            add_multiple(result[start : start + len(by_output)], row[observations + entry], by_output)
        fitting.progress.work += 3.0 * len(result)


def _rows_by_matmul(rows: Floats, listed: Ints, coefficients: Floats, result: Floats) -> int:
    result += coefficients @ rows[listed[: len(coefficients)]]
    return (int(np.count_nonzero(coefficients)) + 1) // 2


@same_as(_rows_by_matmul, inline=True)
def _add_rows(rows: Floats, listed: Ints, coefficients: Floats, result: Floats) -> int:
    """Add these multiples of the first listed rows to the result, two in each pass. Returns the number of passes."""
    passes = 0
    last = len(coefficients) - 1
    for j in range(0, last + 1, 2):
        one = coefficients[j]
        other = coefficients[j + 1] if j < last else 0.0
        if one != 0 or other != 0:
            first = rows[listed[j]]
            second = rows[listed[min(j + 1, last)]]
            for start in strides(0, len(result)):
                store(result, start, load(result, start) + one * load(first, start) + other * load(second, start))
            passes += 1
    return passes


@kernel
def combine(fitting: Fitting, coefficients: Floats, result: Floats) -> None:
    """Add these multiples of the first listed directions to the result."""
    if len(fitting.directions.contrasts) > 1:
        _combine_outputs(fitting, coefficients, result)
    else:
        fitting.progress.work += (
            3.0 * len(result) * _add_rows(fitting.directions.rows, fitting.listed, coefficients, result)
        )


@kernel
def correlate(fitting: Fitting, j: int, vector: Floats) -> float:
    """Return the product of listed direction j with a vector of cells."""
    directions = fitting.directions
    classes, outputs = directions.contrasts.shape
    cells = len(fitting.response.y)
    observations = cells // classes
    row = directions.rows[fitting.listed[j] // outputs]
    output = fitting.listed[j] % outputs
    result = 0.0
    for cell in range(classes):
        result += directions.contrasts[cell, output] * dot(row[:observations], vector[cell * observations :])
    for entry in range(directions.ridged):
        result += row[observations + entry] * vector[cells + entry * outputs + output]
    return result


@inlined
def _describe(fitting: Fitting, j: int) -> None:
    row = fitting.directions.rows[fitting.listed[j]]
    dual = fitting.work[DUAL]
    mass = fitting.work[MASS]
    pull, square, top = spread(0.0), spread(0.0), spread(0.0)
    for start in strides(0, len(row)):
        entry, weight = load(row, start), load(mass, start)
        pull += entry * load(dual, start)
        square += entry * entry * weight
        top = higher(top, if_above(weight, 0.0, magnitude(entry), 0.0))
    fitting.vectors[PULL, j], fitting.vectors[SIZE, j], fitting.vectors[PEAK, j] = (
        total(pull),
        np.sqrt(total(square)),
        peak(top),
    )


@inlined
def _describe_outputs(fitting: Fitting, first: int) -> None:
    """Fill in PULL, SIZE and PEAK for all outputs of the design column that is listed from `first` on."""
    directions = fitting.directions
    vectors = fitting.vectors
    classes, outputs = directions.contrasts.shape
    cells = len(fitting.response.y)
    observations = cells // classes
    row = directions.rows[fitting.listed[first] // outputs]
    for output in range(outputs):
        vectors[PULL, first + output] = vectors[SIZE, first + output] = vectors[PEAK, first + output] = 0.0
        for entry in range(directions.ridged):
            root = row[observations + entry]
            place = cells + entry * outputs + output
            vectors[PULL, first + output] += root * fitting.work[DUAL, place]
            vectors[SIZE, first + output] += root * root * fitting.work[MASS, place]
            vectors[PEAK, first + output] = max(vectors[PEAK, first + output], abs(root))
    for cell in range(classes):
        dual = fitting.work[DUAL][cell * observations :]
        mass = fitting.work[MASS][cell * observations :]
        pull = square = top = 0.0
        for i in range(observations):
            pull += row[i] * dual[i]
            square += row[i] * row[i] * mass[i]
            top = max(top, abs(row[i]) if mass[i] > 0 else 0.0)
        for output in range(outputs):
            contrast = directions.contrasts[cell, output]
            vectors[PULL, first + output] += contrast * pull
            vectors[SIZE, first + output] += contrast * contrast * square
            vectors[PEAK, first + output] = max(vectors[PEAK, first + output], abs(contrast) * top)
    for output in range(outputs):
        vectors[SIZE, first + output] = np.sqrt(vectors[SIZE, first + output])
    fitting.progress.work += 8.0 * cells


@inlined
def _tile(
    upper: Floats, lower: Floats, one: Floats, other: Floats, first: int, last: int
) -> tuple[float, float, float, float]:
    """Return the products of `upper` with two rows, and those of `lower`, over some cells: the innermost loop."""
    a, b, c, d = spread(0.0), spread(0.0), spread(0.0), spread(0.0)
    for start in strides(first, last):
        x, y = load(one, start), load(other, start)
        top, bottom = load(upper, start), load(lower, start)
        a, b, c, d = a + top * x, b + top * y, c + bottom * x, d + bottom * y
    return total(a), total(b), total(c), total(d)


@inlined
def _sparse_products(fitting: Fitting, first: int, last: int) -> int:
    """Start a strip of the Hessian's rows with the sparse directions' columns. List the others, and count them."""
    directions = fitting.directions
    dense = 0
    for j in range(last):
        row = directions.rows[fitting.listed[j]]
        nonzeros = directions.nonzeros[directions.starts[fitting.listed[j]] : directions.starts[fitting.listed[j] + 1]]
        for i in range(first, last):
            product = 0.0
            for cell in nonzeros:
                product += row[np.uintp(cell)] * fitting.curved[i - first, np.uintp(cell)]
            fitting.hessian[i, j] = product
        fitting.dense[dense] = j
        dense += len(nonzeros) == 0
    return dense


def _strip_by_matmul(fitting: Fitting, first: int, last: int) -> None:
    fitting.hessian[first:last, :last] = (
        fitting.curved[: last - first] @ fitting.directions.rows[fitting.listed[:last]].T
    )


@same_as(_strip_by_matmul, inline=True)
def _hessian_rows(fitting: Fitting, first: int, last: int) -> None:
    """Fill in a strip of the Hessian's rows from `curved`, two rows and two columns at a time."""
    rows = fitting.directions.rows
    hessian = fitting.hessian
    dense = _sparse_products(fitting, first, last)
    for start in range(0, rows.shape[1], CHUNK):
        end = min(start + CHUNK, rows.shape[1])
        for place in range(0, dense, 2):
            left = fitting.dense[place]
            right = fitting.dense[min(place + 1, dense - 1)]
            for upper in range(first + (max(left - first, 0) & -2), last, 2):
                lower = min(upper + 1, last - 1)
                top = fitting.curved[upper - first]
                bottom = fitting.curved[lower - first]
                a, b, c, d = _tile(top, bottom, rows[fitting.listed[left]], rows[fitting.listed[right]], start, end)
                hessian[upper, left] += a
                hessian[upper, right] += b * (right > left)
                hessian[lower, left] += c * (lower > upper)
                hessian[lower, right] += d * (right > left and lower > upper)


@inlined
def _product_work(fitting: Fitting, first: int, last: int) -> float:
    """Return the work of multiplying one vector by some listed directions."""
    directions = fitting.directions
    work = 0.0
    for direction in fitting.listed[first:last]:
        nonzeros = directions.starts[direction + 1] - directions.starts[direction]
        work += 8.0 * nonzeros if nonzeros else directions.rows.shape[1]
    return work


@inlined
def _hessian_of_pair(fitting: Fitting, first: int, one: int, other: int) -> None:
    """Fill in the Hessian between two outputs: the design columns' products under the weights in `curved`."""
    rows = fitting.directions.rows
    listed = fitting.listed
    hessian = fitting.hessian
    weights = fitting.curved[2]
    outputs = fitting.directions.contrasts.shape[1]
    last = fitting.progress.count - outputs
    for upper in range(first, last + 1, 2 * outputs):
        lower = min(upper + outputs, last)
        top = rows[listed[upper] // outputs]
        bottom = rows[listed[lower] // outputs]
        for start in strides(0, len(weights)):
            store(fitting.curved[0], start, load(weights, start) * load(top, start))
            store(fitting.curved[1], start, load(weights, start) * load(bottom, start))
        for left in range(0, lower + 1, 2 * outputs):
            right = min(left + outputs, lower)
            on_left = rows[listed[left] // outputs]
            on_right = rows[listed[right] // outputs]
            a, b, c, d = _tile(fitting.curved[0], fitting.curved[1], on_left, on_right, index(0), len(weights))
            hessian[lower + one, left + other] = hessian[lower + other, left + one] = c
            hessian[lower + one, right + other] = hessian[lower + other, right + one] = d
            hessian[upper + one, left + other] = hessian[upper + other, left + one] = a
            hessian[upper + one, right + other] = hessian[upper + other, right + one] = b
        fitting.progress.work += (2.0 * lower / outputs + 8) * len(weights)


@inlined
def _differentiate_outputs(fitting: Fitting, first: int) -> None:
    """Fill in the gradient and the Hessian for several outputs.

    The loss links only the cells of one row of data, so each pair of outputs has one weight for each row.
    """
    contrasts = fitting.directions.contrasts
    classes, outputs = contrasts.shape
    observations = len(fitting.response.y) // classes
    change = fitting.cells[TRIAL]
    curved = fitting.cells[SPARE]
    weights = fitting.curved[2]
    for j in range(first, fitting.progress.count, outputs):
        _describe_outputs(fitting, j)
    for one in range(outputs if first < fitting.progress.count else 0):
        for cell in range(classes):
            for i in range(cell * observations, (cell + 1) * observations):
                change[i] = contrasts[cell, one]
        curve(fitting, change, curved)
        fitting.progress.work += 8.0 * len(change)
        for other in range(one + 1):
            if must_stop(fitting):
                return
            for i in range(len(weights)):
                weights[i] = 2.0 if i >= observations and one == other else 0.0  # the ridge's entries come last
            for cell in range(classes):
                if contrasts[cell, other] != 0:
                    add_multiple(weights[:observations], contrasts[cell, other], curved[cell * observations :])
            _hessian_of_pair(fitting, first, one, other)


@kernel
def differentiate(fitting: Fitting, first: int) -> None:
    """Fill in the gradient and the Hessian for the listed directions from `first` on, unless the fit is stopped."""
    rows = fitting.directions.rows
    count = fitting.progress.count
    if len(fitting.directions.contrasts) > 1:
        _differentiate_outputs(fitting, first)
        return
    row_work = 8.0 * rows.shape[1] + _product_work(fitting, index(0), first)
    for strip in range(first, count, STRIP):
        if must_stop(fitting):
            return
        last = min(strip + STRIP, count)
        for j in range(strip, last):
            _describe(fitting, j)
            curve(fitting, rows[fitting.listed[j]], fitting.curved[j - strip])
        _hessian_rows(fitting, strip, last)
        row_work += _product_work(fitting, strip, last)
        fitting.progress.work += (last - strip) * row_work
