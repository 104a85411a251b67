"""Fitting one model to the end: on given directions, or from the stored numbers with no digits lost."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from subsetopt.core.clock import Clock
from subsetopt.core.newton.fit import fit_listed
from subsetopt.core.newton.losses import Evaluation
from subsetopt.core.newton.state import POINT, STEP, Directions, Fitting
from subsetopt.core.newton.stopping import run_until
from subsetopt.losses.smooth import DUAL, MASS
from subsetopt.numerics.arrays import EPS, Bools, Floats
from subsetopt.numerics.precise import Basis, Stored, exact_product
from subsetopt.numerics.tolerances import EXACT_RESIDUAL, NEGLIGIBLE_VALUE, SETTLED_REFIT, VANISHED_RATE

NEARLY_PERFECT = 1e-7
# A light row can end so far on its wrong side that Newton's method no longer sees it. The fit is then drawn back.
STRANDED, NEAR = 1e12, 10.0
# The least rate that is not left out, in each round. One is enough unless some rows dwarf the others, or are split
# off. Leaving those out costs a lower bound nothing, and a fit may stall before they are truly negligible.
LEAST_RATES = (1e-15, 1e-10, 1e-15, 1e-8, 1e-12, 1e-6, 1e-15, 1e-5)


def fit_all(
    problem: Any,
    directions: Directions,
    anchor: Floats,
    clock: Clock,
    least: float = LEAST_RATES[0],
    start: Floats | float = 0.0,
) -> Fitting:
    """Fit all the directions. A slow fit is stopped on Ctrl-C, or once it has moved and the clock is overdue."""
    count = directions.size
    fitting = Fitting.of(problem.loss, problem.response, directions, anchor, count, least)
    fitting.listed[:] = np.arange(count)
    fitting.progress["count"] = count
    fitting.vectors[POINT] = start

    def is_late() -> bool:
        return clock.interrupted or (clock.overdue and bool(fitting.vectors[POINT].any()))

    run_until(is_late, partial(fit_listed, fitting, np.inf, np.inf, EXACT_RESIDUAL**2 / 100, 0.0), [fitting])
    if fitting.progress["bounded"] and fitting.progress["decrement"] < SETTLED_REFIT * fitting.progress["value"]:
        fitting.vectors[POINT] += fitting.vectors[STEP]  # too short to change the value, yet it doubles the digits
    return fitting


class Attained(NamedTuple):
    point: Floats  # a row for each stored column, and a column for each output
    value: float  # whatever the rounding
    loss: Evaluation
    penalties: Floats  # the terms whose squares the ridge sums


def _attained(problem: Any, stored: Stored, point: Floats) -> Attained:
    loss = problem.evaluate((problem.contrasts @ exact_product(point.T, stored.rows)).ravel())
    penalties = (stored.roots[:, None] * point).ravel()
    rounding_error = 4 * EPS * np.abs(loss.dual) @ np.abs(loss.fitted)
    return Attained(point, float(loss.value + penalties @ penalties + rounding_error), loss, penalties)


def is_exact(problem: Any, stored: Stored, fit: Attained) -> bool:
    """Is every row fitted to within rounding, or separated, with nothing to pay for a ridge?

    A small mean loss does not show that, since rows of little weight or a target that hardly varies give one too.
    """
    if fit.value > NEGLIGIBLE_VALUE or fit.penalties @ fit.penalties > EXACT_RESIDUAL**2:
        return False
    gradients = np.abs(fit.loss.dual) / problem.weights
    curvatures = fit.loss.mass / problem.weights
    resolution = EXACT_RESIDUAL + stored.resolution(np.abs(fit.point).sum(axis=1))
    fitted = gradients <= np.resize(resolution, len(curvatures)) * curvatures
    return bool((fitted | (np.maximum(gradients, curvatures) < VANISHED_RATE)).all())


def _spans(stored: Stored, basis: Basis, counted: Bools) -> bool:
    """Does a basis that lacks some directions move these rows in every way that the columns can?"""
    within_basis = (
        Stored(basis.rows, np.zeros(len(basis.rows)), centred=False).basis(counted * 1.0) if len(basis.rows) else basis
    )
    return len(within_basis.rows) >= len(stored.basis(counted * 1.0).rows)


def precise_fit(problem: Any, stored: Stored, clock: Clock) -> tuple[Attained, float, bool]:
    """Return the best point, a lower bound, and whether the clock stopped the fit.

    Each round is on a basis that suits the rows which mattered in the one before.
    """
    contrasts, outputs = problem.contrasts, problem.outputs
    point = np.zeros((len(stored.rows), outputs))
    point[: int(problem.centred)] = np.resize(problem.null, outputs)
    best = now = empty = _attained(problem, stored, point)
    lower_bound = 0.0
    emphasis = problem.weights[: stored.rows.shape[1]]
    for least in LEAST_RATES:
        basis = stored.basis(emphasis)
        directions = Directions.of(basis.rows, basis.penalties, contrasts)
        fitting = fit_all(problem, directions, np.append(now.loss.fitted, now.penalties), clock, least)
        # A row far out on its wrong side has no curvature, yet it counts.
        pressure = np.maximum(fitting.work[MASS], np.abs(fitting.work[DUAL]))[: len(problem.offset)]
        emphasis = pressure.reshape(len(contrasts), -1).mean(axis=0)
        if len(basis.rows) == len(point) or _spans(stored, basis, emphasis > 0):
            lower_bound = max(lower_bound, float(fitting.progress["lower_bound"]))
        now = _attained(problem, stored, now.point + basis.mix.T @ fitting.vectors[POINT].reshape(-1, outputs))
        best = now if now.value < best.value else best
        if now.value < NEARLY_PERFECT:  # a perfect ordering only gets better
            best = min(best, _attained(problem, stored, 2 * now.point), key=lambda attained: attained.value)
        if is_exact(problem, stored, best) or lower_bound >= best.value * (1 - SETTLED_REFIT):
            break
        if fitting.progress["stopped"]:
            return best, lower_bound, True
        now = now if now.value < best.value * (1 + 1e-3) else best
        if (stranded := np.abs(now.loss.dual) > STRANDED * now.loss.mass).any() and lower_bound < best.value / 2:
            share = NEAR / np.abs(now.loss.fitted - empty.loss.fitted)[stranded].max(initial=NEAR)
            now = _attained(problem, stored, point + share * (now.point - point))
    return best, lower_bound, False
