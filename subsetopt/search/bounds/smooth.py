"""Lower bounds on a logistic fit, from points that are feasible for its dual.

With z_i the row of the design times its label, any a in [0, 1]^n with sum w_i a_i z_i = 2 ridge * b gives
the bound sum w_i entropy(a_i) - sum ridge * b^2. One Newton step, taken on the probabilities to first
order, meets that equation exactly. So the bound holds at every iterate, converged or not.
"""

import numpy as np

from subsetopt.numerics.arrays import Floats, Ints
from subsetopt.numerics.compiled import inner, kernel
from subsetopt.numerics.qr import add_multiple, dot

MARGIN, WRONG, CURVATURE, CHANGE, SPARE, START = range(6)  # rows of `vectors`
POINT, STEP, DESCENT, NEXT, BASE = range(5)  # rows of `small`


@inner
def _solve_step(rows: Floats, facts: Floats, columns: Ints, vectors: Floats, small: Floats, factor: Floats) -> bool:
    """The Newton step for the probabilities in WRONG, and its change to the margins. False if ill-conditioned."""
    weights, wrong, spare, step, count = rows[-1], vectors[WRONG], vectors[SPARE], small[STEP], len(columns)
    for i in range(len(wrong)):
        vectors[CURVATURE, i] = weights[i] * wrong[i]
    for j in range(count):
        small[DESCENT, j] = dot(rows[columns[j]], vectors[CURVATURE]) - 2 * facts[columns[j]] * small[POINT, j]
    for i in range(len(wrong)):
        vectors[CURVATURE, i] *= 1 - wrong[i]
        vectors[CHANGE, i] = 0.0
    for j in range(count):
        row = rows[columns[j]]
        for i in range(len(wrong)):
            spare[i] = vectors[CURVATURE, i] * row[i]
        for t in range(j):
            factor[j, t] = (dot(spare, rows[columns[t]]) - dot(factor[j][:t], factor[t][:t])) / factor[t, t]
        whole = dot(spare, row) + 2 * facts[columns[j]]
        pivot = whole - dot(factor[j][:j], factor[j][:j])
        if not pivot > 1e-9 * whole:
            return False
        factor[j, j] = np.sqrt(pivot)
        step[j] = (small[DESCENT, j] - dot(factor[j][:j], step[:j])) / factor[j, j]
    for j in range(count - 1, -1, -1):
        step[j] /= factor[j, j]
        add_multiple(step[:j], -step[j], factor[j][:j])
        add_multiple(vectors[CHANGE], step[j], rows[columns[j]])
    return True


@inner
def _dual_value(rows: Floats, facts: Floats, columns: Ints, vectors: Floats, small: Floats, factor: Floats) -> float:
    """The bound from the current step. Rows that it would push below zero are fixed at zero, and it is retaken."""
    weights, wrong, dual = rows[-1], vectors[WRONG], vectors[SPARE]
    for _ in range(4):
        negative = 0
        for i in range(len(wrong)):
            dual[i] = wrong[i] * (1 - (1 - wrong[i]) * vectors[CHANGE, i])
            if dual[i] > 1:
                return 0.0
            if dual[i] < 0:
                wrong[i] = 0.0
                negative += 1
        if negative == 0:
            value = 0.0
            for i in range(len(wrong)):
                a = dual[i]
                if 1e-14 < a < 1:
                    value -= weights[i] * (a * np.log(a) + (1 - a) * (np.log(1 - a) if a > 1e-4 else -a))
                dual[i] *= weights[i]
            for j in range(len(columns)):
                b, ridge = small[POINT, j] + small[STEP, j], facts[columns[j]]
                rounding = abs(dot(rows[columns[j]], dual) - 2 * ridge * b) + 1e-17
                value -= ridge * b * b + 1e3 * rounding * (1 + abs(b))
            return value
        if not _solve_step(rows, facts, columns, vectors, small, factor):
            break
    return 0.0


@kernel
def bound_fit(
    rows: Floats, facts: Floats, columns: Ints, cutoff: float, vectors: Floats, small: Floats, factor: Floats
) -> float:
    """Run Newton's method from POINT, whose margins are MARGIN, until the bound reaches the cutoff or settles.

    `rows` holds the signed columns and then the weights; `facts` their ridges. Returns -1 if the
    columns are too ill-conditioned to say anything.
    """
    best, margin, count = 0.0, vectors[MARGIN], len(columns)
    for done in range(30):
        for i in range(len(margin)):
            vectors[WRONG, i] = 1 / (1 + np.exp(margin[i]))
        if not _solve_step(rows, facts, columns, vectors, small, factor):
            return best if done else -1.0
        decrement, largest = dot(small[DESCENT][:count], small[STEP][:count]), 0.0
        for i in range(len(margin)):  # only a row that is being pushed to the wrong side limits the step
            largest = max(largest, -max(vectors[CHANGE, i], margin[i] + vectors[CHANGE, i]))
        length = min(1.0, 5 / max(largest, 1e-9))
        add_multiple(margin, length, vectors[CHANGE])
        for j in range(count):
            small[NEXT, j] = small[POINT, j] + length * small[STEP, j]
        if cutoff < np.inf and decrement < 0.3 * cutoff:
            best = max(best, _dual_value(rows, facts, columns, vectors, small, factor))
        for j in range(count):
            small[POINT, j] = small[NEXT, j]
        if best >= cutoff or decrement < (1e-5 if cutoff == np.inf else max(1e-13, 0.02 * (cutoff - best))):
            break
    return best


@kernel
def bound_additions(
    rows: Floats, facts: Floats, columns: Ints, held: int, spans: Ints, cutoff: float,
    vectors: Floats, small: Floats, factor: Floats, bounds: Floats,
) -> None:  # fmt: skip
    """Bound the fit of the first `held` columns with each span of further ones, from the fit that is loaded."""
    for i in range(vectors.shape[1]):
        vectors[START, i] = vectors[MARGIN, i]
    for j in range(small.shape[1]):
        small[BASE, j] = small[POINT, j] if j < held else 0.0
    for candidate in range(len(spans)):
        count = held + spans[candidate, 1]
        for j in range(count):
            small[POINT, j] = small[BASE, j]
            columns[j] = columns[j] if j < held else spans[candidate, 0] + j - held
        for i in range(vectors.shape[1]):
            vectors[MARGIN, i] = vectors[START, i]
        bounds[candidate] = bound_fit(rows, facts, columns[:count], cutoff, vectors, small, factor)
