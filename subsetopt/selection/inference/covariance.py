"""The covariance of a plain fit's coefficients, on its basis. They are ordered output by output."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from subsetopt.core.newton.losses import Evaluation
from subsetopt.numerics.arrays import Floats, Ints
from subsetopt.numerics.tolerances import VANISHED_RATE
from subsetopt.selection.inference.cox import score_residuals
from subsetopt.selection.inference.ordinal import efficient_scores
from subsetopt.selection.inference.plain import Fit, Plain

PERTURBATIONS = 200  # refits, which leave a standard error uncertain by a twentieth
FLAT = 1e-10  # per observation, the curvature along which a diverging fit is running off
ALONE = 1e-9  # keeps a row or group with a leverage of 1, whose residual is 0, from dividing by 0


class Covariance(NamedTuple):
    matrix: Floats
    unbounded: Floats  # orthonormal columns: the directions in which the fit runs off to infinity
    freedom: float  # of the t distribution; infinite for the normal
    method: str


class _Derivatives(NamedTuple):
    """The derivatives of each row's loss in its linear predictors, per unit of weight."""

    residuals: Floats  # minus the gradient: rows by outputs
    curvatures: Floats  # rows by outputs by outputs


def _derivatives(plain: Plain, fit: Fit, expected: bool) -> _Derivatives:
    """Return each row's residuals and curvatures. `expected` gives the Fisher information, as R's `glm` uses."""
    loss = plain.loss
    linear = plain.linear(fit)
    rows, outputs = linear.shape
    if loss.quadratic:
        identities = np.broadcast_to(np.eye(outputs), (rows, outputs, outputs))
        return _Derivatives(plain.target.reshape(rows, -1) - linear, identities)
    cells = np.column_stack([np.zeros(rows), linear]) if outputs > 1 else linear  # the first class is the reference
    ones = np.ones(rows)
    width = cells.shape[1]
    now = Evaluation(loss, loss.response(plain.target, ones), cells.T.ravel(), VANISHED_RATE * fit.diverges)
    residuals = now.dual.reshape(width, rows).T
    if expected and not (loss.classifies or loss.canonical):
        mean = loss.mean(linear[:, 0])
        now = Evaluation(loss, loss.response(mean, ones), linear[:, 0])
    curvatures = now.curve(np.kron(np.eye(width), ones)).reshape(width, width, rows).transpose(2, 0, 1)
    return _Derivatives(residuals[:, -outputs:], curvatures[:, -outputs:, -outputs:])


def _hessian(plain: Plain, curvatures: Floats, rows: Ints | slice = slice(None)) -> Floats:
    columns = plain.basis.columns[rows]
    outputs = range(curvatures.shape[1])
    masses = plain.weights[rows, None, None] * curvatures[rows]
    return np.block([[columns.T * masses[:, c, d] @ columns for d in outputs] for c in outputs])


def _inverse(plain: Plain, fit: Fit, hessian: Floats) -> tuple[Floats, Floats]:
    """Return the Hessian's pseudo-inverse and a basis of its numerical null space."""
    sizes, directions = np.linalg.eigh(hessian)
    flat = sizes <= (FLAT * plain.observations if fit.diverges else 1e-14 * sizes.max())
    return directions[:, ~flat] / sizes[~flat] @ directions[:, ~flat].T, directions[:, flat]


def _left_out(plain: Plain, derivatives: _Derivatives, inverse: Floats) -> Floats:
    """Return each row's leave-one-out residuals, approximated by one Newton step."""
    (residuals, curvatures) = derivatives
    columns = plain.basis.columns
    outputs = residuals.shape[1]
    blocks = inverse.reshape(outputs, columns.shape[1], outputs, columns.shape[1])
    reach = [[(columns @ blocks[c, :, d] * columns).sum(axis=1) for d in range(outputs)] for c in range(outputs)]
    unit_weights = np.minimum(plain.weights, 1.0) if plain.counted else plain.weights
    leverages = unit_weights[:, None, None] * curvatures @ np.transpose(reach, (2, 0, 1))
    return np.linalg.solve((1 + ALONE) * np.eye(outputs) - leverages, residuals[..., None])[..., 0]


def _scores(plain: Plain, residuals: Floats) -> Floats:
    """Each row's gradient, for one unit of its weight."""
    return (residuals[:, :, None] * plain.basis.columns[:, None, :]).reshape(len(residuals), -1)


def _independent(plain: Plain, scores: Floats) -> Floats:
    """Return the weighted scores of the independent units, as rows whose outer products sum to the sandwich's meat."""
    if plain.groups is None:
        return scores * (np.sqrt(plain.weights) if plain.counted else plain.weights)[:, None]
    sums = np.zeros((plain.groups.max() + 1, scores.shape[1]))
    np.add.at(sums, plain.groups, scores * plain.weights[:, None])
    return sums


def _jackknife(plain: Plain, derivatives: _Derivatives, inverse: Floats) -> Floats:
    """Return the one-step jackknife covariance over rows or groups. With few, the plain sandwich is too small."""
    if plain.groups is None:
        steps = _independent(plain, _scores(plain, _left_out(plain, derivatives, inverse))) @ inverse
        return steps.T @ steps
    steps = _independent(plain, _scores(plain, derivatives.residuals)) @ inverse
    whole = np.eye(len(inverse))
    members = np.split(np.argsort(plain.groups, kind="stable"), np.cumsum(np.bincount(plain.groups))[:-1])
    for step, rows in zip(steps, members, strict=True):
        step[:] = np.linalg.solve((1 + ALONE) * whole - inverse @ _hessian(plain, derivatives.curvatures, rows), step)
    return (len(steps) - 1) / len(steps) * steps.T @ steps


def _of_rows(plain: Plain, fit: Fit, robust: bool) -> Covariance:
    """Return the classical or robust covariance for a smooth loss that is a sum over rows."""
    derivatives = _derivatives(plain, fit, expected=not robust)
    scaled = plain.loss.has_scale
    inverse, unbounded = _inverse(plain, fit, _hessian(plain, derivatives.curvatures))
    freedom = plain.spare if scaled else np.inf
    columns = plain.basis.columns
    if robust:
        method = "robust (HC3)" if plain.groups is None else "cluster-robust (CR3)"
        return Covariance(_jackknife(plain, derivatives, inverse), unbounded, freedom, method)
    if scaled:
        pearson = derivatives.residuals / np.sqrt(derivatives.curvatures[:, :1, 0])
        width = columns.shape[1]
        inverse = np.kron(pearson.T * plain.weights @ pearson / plain.spare, inverse[:width, :width])
    return Covariance(inverse, unbounded, freedom, "classical")


def _of_linked_rows(plain: Plain, fit: Fit, robust: bool) -> Covariance:
    """Return the covariance for a loss whose rows share risk sets or thresholds."""
    columns = plain.basis.columns
    linear = plain.linear(fit)[:, 0]
    response = plain.loss.response(plain.target, plain.weights, plain.strata, plain.counts)
    now = Evaluation(plain.loss, response, linear, VANISHED_RATE * fit.diverges)
    inverse, unbounded = _inverse(plain, fit, now.curve(columns.T) @ columns)
    if not robust:
        return Covariance(inverse, unbounded, np.inf, "classical")
    if plain.loss.survival:
        scores = score_residuals(
            columns, plain.target, plain.weights, linear, plain.strata, plain.counts, response.parameter > 0
        )
    else:
        thresholds = now.loss.baseline(response, now.work, linear, plain.target)
        scores = efficient_scores(columns, plain.target, plain.weights, linear, thresholds)
    steps = _independent(plain, scores) @ inverse
    if plain.groups is None:
        method = "robust (Lin and Wei)" if plain.loss.survival else "robust (HC0)"
        return Covariance(steps.T @ steps, unbounded, np.inf, method)
    return Covariance(len(steps) / (len(steps) - 1) * steps.T @ steps, unbounded, np.inf, "cluster-robust")


def _by_perturbation(plain: Plain, random: np.random.Generator) -> Covariance:
    """Estimate a piecewise linear loss's covariance by refits with exponential weights on the independent units.

    This bootstrap needs no density of the residuals, and unlike the usual one it never loses a level or a class.
    """
    draws = []
    for _ in range(PERTURBATIONS):
        if plain.groups is not None:
            weights = plain.weights * random.exponential(size=plain.groups.max() + 1)[plain.groups]
        elif plain.counted and plain.weights.min() >= 1:
            weights = random.gamma(plain.weights)  # a sum of that many exponentials
        else:
            weights = plain.weights * random.exponential(size=len(plain.weights))
        draws.append(plain.fit(weights).coefficients[0])
    matrix = np.atleast_2d(np.cov(draws, rowvar=False))
    method = f"from {PERTURBATIONS} refits with random weights on the {'rows' if plain.groups is None else 'groups'}"
    return Covariance(matrix, np.empty((len(matrix), 0)), plain.spare, method)


def covariance(plain: Plain, fit: Fit, robust: bool, random: np.random.Generator) -> Covariance:
    if not fit.coefficients.size:
        return Covariance(np.empty((0, 0)), np.empty((0, 0)), np.inf, "not needed")
    if plain.loss.piecewise_linear:
        found = _by_perturbation(plain, random)
    elif not plain.loss.has_intercept:
        found = _of_linked_rows(plain, fit, robust)
    else:
        found = _of_rows(plain, fit, robust)
    if robust and plain.groups is not None:
        return found._replace(freedom=float(plain.groups.max()))  # the number of groups, less one
    return found
