"""Minimising a penalised quadratic whose Gram matrix is at hand.

Coordinate descent finds the support and signs. Where it crawls, as on correlated columns, Newton
steps on that support finish the work.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack

from subsetopt.numerics.arrays import Bools, Floats, Ints
from subsetopt.penalized.penalties import Penalty
from subsetopt.penalized.runs import Runs
from subsetopt.penalized.scalar import LEVEL, RIDGE, SCALE, SIGN, TILT, gather, sweep, sweep_groups

SMALL = 100  # columns; below this, sweeping them all is quicker than picking out the active ones


@dataclass(frozen=True)
class Terms:
    """The penalty terms of some columns: penalty(scale * |b|; level) + ridge * b^2 / 2 - tilt * b, with any signs.

    Columns in one run share a level and a scale, and the penalty is taken once, of the run's norm.
    """

    penalty: Penalty
    rows: Floats
    runs: Runs

    def __getitem__(self, columns: Ints) -> Terms:
        return Terms(self.penalty, self.rows.take(columns, axis=1), self.runs[columns])

    def at(self, point: Floats) -> tuple[float, Floats, Floats]:
        """Return the total penalty, its gradient, and the curvature along each run's direction."""
        level, scale, ridge, _, tilt = self.rows
        value, slope, curvature = self.penalty.at(self.runs.norms(point) * scale, level)
        total = self.runs.firsts(value).sum() + (ridge * point / 2 - tilt) @ point
        slopes = self.runs.directions(point) * slope * scale + ridge * point - tilt
        return float(total), slopes, curvature * scale**2 + ridge

    def across(self, point: Floats) -> Floats | None:
        """Return the penalty's extra Hessian orthogonal to each run's direction. No run may be zero."""
        if (labels := self.runs.labels) is None:
            return None
        scale = self.rows[SCALE]
        sizes = self.runs.norms(point)
        directions = self.runs.directions(point)
        _, slope, curvature = self.penalty.at(sizes * scale, self.rows[LEVEL])
        projection = np.eye(len(point)) - np.outer(directions, directions) * (labels[:, None] == labels)
        return (slope * scale / sizes - curvature * scale**2)[:, None] * projection

    def entering(self, pull: Floats, curvatures: Floats) -> Bools:
        """Return which coefficients would leave zero under this negative gradient."""
        level = self.rows[LEVEL]
        scale = self.rows[SCALE]
        curvature = curvatures + self.rows[RIDGE] + 1e-300
        pull = pull + self.rows[TILT]
        pull = np.where(pull * self.rows[SIGN] < 0, 0.0, self.runs.norms(pull))
        if self.penalty.is_elastic_net:
            return pull > level * scale * (1 + 1e-13)
        curvature = self.runs.largest(curvature)
        scale, level = np.where(scale > 0, scale, 1.0), level * (scale > 0)
        return self.penalty.minimisers(pull * scale / curvature, curvature / scale**2, level) > 0


def submatrix(gram: Floats, kept: Ints) -> Floats:
    result = np.empty((len(kept), len(kept)))
    gather(gram, kept, result)
    return result


def _factor(gram: Floats, active: Ints, diagonal: Floats, across: Floats | None) -> Floats | None:
    hessian = submatrix(gram, active)
    if across is not None:
        hessian += across
    hessian.flat[:: len(active) + 1] += diagonal + 1e-15 * len(active) * hessian.diagonal()
    factor, failed = lapack.dpotrf(hessian.T, lower=True, overwrite_a=True, clean=False)
    return None if failed else factor


def _solve(factor: Floats, vector: Floats) -> Floats:
    return blas.dtrsv(factor, blas.dtrsv(factor, vector, lower=True), lower=True, trans=True)


def _walk(factor: Floats, start: Floats, descent: Floats, signed: Bools) -> Floats:
    """Return the Newton step, modified so that a `signed` coefficient that reaches zero stays there."""
    direction = _solve(factor, descent)
    step = np.zeros(len(start))
    held = np.empty((0, len(start)))
    for _ in range(min(len(start), 40)):
        position = start + step
        crossing = signed & (position * direction < 0)
        reach = np.divide(-position, direction, out=np.full(len(start), np.inf), where=crossing)
        j = int(reach.argmin())
        if reach[j] >= 1:
            return step + direction
        step += reach[j] * direction
        direction *= 1 - reach[j]
        response = _solve(factor, np.eye(1, len(start), j)[0]) - held[:, j] @ held
        step[j] = -start[j]
        signed[j] = False
        if response[j] <= 0:
            break
        direction -= direction[j] / response[j] * response
        direction[start + step == 0] = 0.0
        held = np.vstack([held, response / np.sqrt(response[j])])
    return step


def _newton(gram: Floats, terms: Terms, point: Floats, pull: Floats) -> None:
    """Take one Newton step on the nonzero coefficients, in place, if it lowers the objective."""
    active = np.flatnonzero(terms.runs.norms(point))
    if not len(active):
        return
    part = terms[active]
    start = point[active]
    step = np.zeros(len(point))
    penalty, slope, curvature = part.at(start)
    across = part.across(start)
    factor = _factor(gram, active, curvature, across)
    if factor is None and (factor := _factor(gram, active, np.maximum(curvature, part.rows[RIDGE]), across)) is None:
        return
    alone = part.runs.single or part.runs.spread(part.runs.widths == 1)
    signed = (part.rows[LEVEL] * part.rows[SCALE] > 0) & part.penalty.sparse & alone | (part.rows[SIGN] != 0)
    step[active] = _walk(factor, start, pull[active] - slope, signed)
    response = gram @ step
    for length in (1.0, 0.3, 0.1, 0.03):
        change = length * step @ (length * response / 2 - pull) + part.at(start + length * step[active])[0] - penalty
        if change <= 1e-15 * penalty:
            point += length * step
            pull -= length * response
            return


def _settle(gram: Floats, terms: Terms, point: Floats, pull: Floats, tolerance: float, most: int) -> int:
    kind = terms.penalty.kind
    table = terms.penalty.table
    used = 0
    patience = len(point) // 25 if len(point) > 300 else 30 if len(point) > 30 else 200
    while used < most:
        allowed = min(patience, most - used)
        arguments = (kind, table, gram, terms.rows, point, pull, tolerance, allowed)
        done = (
            sweep(*arguments) if terms.runs.single else sweep_groups(*arguments, terms.runs.edges, np.empty(len(point)))
        )
        if done <= allowed:
            return used + done
        used += allowed
        if used < most:
            _newton(gram, terms, point, pull)
    return most + 1


def settle(gram: Floats, pull: Floats, terms: Terms, point: Floats, tolerance: float, most: int) -> bool:
    """Minimise in place over all columns, given the negative gradient `pull`. Return whether it converged."""
    return _settle(gram, terms, point, pull, tolerance, most) <= most


def minimise(gram: Floats, linear: Floats, terms: Terms, point: Floats, tolerance: float, most: int) -> bool:
    """Move `point` to a coordinate-wise minimum of b'G b / 2 - linear'b + terms. False if sweeps ran out."""
    if len(point) <= SMALL:
        gram = np.ascontiguousarray(gram)
        return settle(gram, linear - gram @ point, terms, point, tolerance, most)
    kept = np.zeros(len(point), dtype=bool)
    while True:
        pull = linear - gram @ point
        wanted = (terms.runs.norms(point) != 0) | terms.entering(pull, gram.diagonal())
        if not (wanted & ~kept).any():
            return True
        kept |= wanted | terms.entering(1.03 * pull, gram.diagonal())
        active = np.flatnonzero(kept)
        part = point[active]
        most -= _settle(submatrix(gram, active), terms[active], part, pull[active], tolerance, most)
        point[active] = part
        if most < 0:
            return False
