"""A quick lower bound under one subset's least squares, given the constraints on its coefficients.

With any multipliers m, no feasible fit is below y'y - 2 m'b - (c - A'm)' G^-1 (c - A'm), where a row's b is its upper
limit if its multiplier is positive and else its lower one. Hildreth's coordinate ascent finds good multipliers, and
nothing rests on its having converged.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse

from subsetopt.constraints.rows import Rows
from subsetopt.core.problem import Problem
from subsetopt.numerics.arrays import EPS, Floats, Ints
from subsetopt.numerics.compiled import inlined, kernel
from subsetopt.numerics.tolerances import ARITHMETIC

SWEEPS = 60
SETTLED = 1e-14  # a sweep that gains less is the last
LOW, HIGH = 0, 1  # the rows of `Limits.ends`
ROW, LENGTH, MULTIPLIER = 0, 1, 2  # the rows of `Limits.notes`
TARGET, POINT, SPREAD = 0, 1, 2  # the rows of `Limits.vectors`


class Limits(NamedTuple):
    """The arrays of the constrained bound. Columns are ordered: the free ones, those of every subset, then y."""

    gram: Floats
    noise: Floats  # for each column, the share of its length that rounding may have changed
    first_entry: Ints  # of each column in the next two
    rows: Ints
    weights: Floats
    ends: Floats
    fixed: Ints  # the places of the columns that every subset holds
    slots: Ints  # scratch from here on: where each row is among those that the subset touches, or -1
    columns: Ints
    factor: Floats
    normals: Floats  # of the touched rows: as given, and in the coordinates where the value is a squared length
    notes: Floats
    vectors: Floats


def limits_of(problem: Problem, rows: Rows, free: Ints, fixed: Ints, room: int) -> Limits:
    """Set up the bound for subsets of up to `room` columns, the fixed ones included.

    Constraint rows past a multiple of `room` are ignored.
    """
    columns = np.append(free, fixed)
    block, ridges, resolution = problem.with_target(columns)
    gram = block @ block.T + np.diag(ridges)
    matrix = sparse.csc_array(rows.matrix[:, columns])
    most = 4 * room + 50
    noise = ARITHMETIC * resolution / np.sqrt(np.maximum(gram.diagonal(), 1e-200))
    return Limits(
        gram=gram,
        noise=noise + EPS * (room + np.sqrt(problem.X.rows)),
        first_entry=matrix.indptr.astype(np.int64),
        rows=matrix.indices.astype(np.int64),
        weights=matrix.data.astype(float),
        ends=np.array([rows.low, rows.high], dtype=float),
        fixed=np.arange(len(free), len(free) + len(fixed)),
        slots=np.full(len(rows), -1),
        columns=np.empty(room, dtype=np.int64),
        factor=np.empty((room, room)),
        normals=np.empty((2, min(len(rows), most), room)),
        notes=np.empty((3, most)),
        vectors=np.empty((3, room)),
    )


@inlined
def _dot(one: Floats, other: Floats, count: int) -> float:
    total = 0.0
    for j in range(count):
        total += one[j] * other[j]
    return total


@kernel
def _whiten(factor: Floats, vector: Floats, result: Floats, count: int) -> None:
    for j in range(count):
        result[j] = (vector[j] - _dot(factor[j], result, j)) / factor[j, j]


@inlined
def _factorise(limits: Limits, count: int, margin: float) -> bool:
    """Compute the Cholesky factor of the Gram matrix less a margin. Returns False if that is not positive definite."""
    for i in range(count):
        source = limits.gram[limits.columns[i]]
        row = limits.factor[i]
        for j in range(i):
            row[j] = source[limits.columns[j]]
        _whiten(limits.factor, row, row, i)
        pivot = source[limits.columns[i]] * (1 - margin) - _dot(row, row, i)
        if not pivot > 0:
            return False
        row[i], limits.vectors[TARGET, i] = np.sqrt(pivot), source[-1]
    return True


@inlined
def _gather_rows(limits: Limits, count: int) -> int:
    touched = 0
    notes = limits.notes
    for j in range(count):
        column = limits.columns[j]
        for entry in range(limits.first_entry[column], limits.first_entry[column + 1]):
            row = limits.rows[entry]
            if limits.slots[row] < 0 and touched < limits.normals.shape[1]:
                limits.slots[row] = touched
                notes[ROW, touched] = row
                notes[MULTIPLIER, touched] = 0.0
                for i in range(count):
                    limits.normals[0, touched, i] = 0.0
                touched += 1
            if limits.slots[row] >= 0:
                limits.normals[0, limits.slots[row], j] = limits.weights[entry]
    for slot in range(touched):
        limits.slots[int(notes[ROW, slot])] = -1
        _whiten(limits.factor, limits.normals[0, slot], limits.normals[1, slot], count)
        notes[LENGTH, slot] = _dot(limits.normals[1, slot], limits.normals[1, slot], count)
    return touched


@inlined
def _ascend(limits: Limits, count: int, touched: int, wanted: float) -> None:
    """Raise the lower bound until it is clearly above the value that is wanted, or stops rising."""
    notes = limits.notes
    point = limits.vectors[POINT]
    _whiten(limits.factor, limits.vectors[TARGET], point, count)
    lower_bound = limits.gram[-1, -1] - _dot(point, point, count)
    for _ in range(SWEEPS):
        before = lower_bound
        for slot in range(touched):
            row = int(notes[ROW, slot])
            length = notes[LENGTH, slot]
            normal = limits.normals[1, slot]
            unconstrained = _dot(normal, point, count) + notes[MULTIPLIER, slot] * length
            multiplier = (
                unconstrained - min(max(unconstrained, limits.ends[LOW, row]), limits.ends[HIGH, row])
            ) / length
            step = multiplier - notes[MULTIPLIER, slot]
            notes[MULTIPLIER, slot] = multiplier
            lower_bound += step * step * length  # at least this is gained
            for j in range(count):
                point[j] -= step * normal[j]
        if lower_bound > 1.0001 * wanted or not lower_bound > before + SETTLED:
            break


@inlined
def _checked_bound(limits: Limits, count: int, touched: int, margin: float) -> float:
    """Recompute the Lagrangian dual bound from the multipliers alone, less a margin for rounding."""
    target, point, spread = limits.vectors[TARGET], limits.vectors[POINT], limits.vectors[SPREAD]
    lower_bound = terms = limits.gram[-1, -1]
    for j in range(count):
        spread[j] = 0.0
    for slot in range(touched):
        multiplier = limits.notes[MULTIPLIER, slot]
        if multiplier != 0:
            charge = 2 * multiplier * limits.ends[HIGH if multiplier > 0 else LOW, int(limits.notes[ROW, slot])]
            lower_bound = lower_bound - charge
            terms = terms + abs(charge)
            for j in range(count):
                target[j] -= multiplier * limits.normals[0, slot, j]
                spread[j] += abs(multiplier * limits.normals[0, slot, j])
    _whiten(limits.factor, target, point, count)
    for j in range(count):
        lower_bound -= point[j] ** 2
        terms += point[j] ** 2 + spread[j] ** 2 / limits.gram[limits.columns[j], limits.columns[j]]
    lower_bound -= 2 * margin * terms
    return lower_bound if 0 < lower_bound < np.inf else 0.0


@kernel
def constrained_bound(limits: Limits, features: Ints, widths: Ints, wanted: float) -> float:
    """Return a lower bound on a subset's constrained value. Features are given by their first columns.

    It is 0 for dependent columns.
    """
    count = 0
    margin = 4 * limits.noise[-1]
    for column in limits.fixed:
        limits.columns[count] = column
        count += 1
    for feature in features:
        for column in range(feature, feature + widths[feature]):
            limits.columns[count] = column
            count += 1
    for column in limits.columns[:count]:
        margin += 4 * limits.noise[column]
    if not _factorise(limits, count, margin):
        return 0.0
    touched = _gather_rows(limits, count)
    _ascend(limits, count, touched, wanted)
    return _checked_bound(limits, count, touched, margin)
