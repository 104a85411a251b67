"""Information criteria and their kin. They count fitted parameters, and take n from the design."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import gammaln

from subsetopt.core.absorbed_factor import absorb_factor
from subsetopt.core.leave_one_out import LeaveOneOut
from subsetopt.core.problem import Problem
from subsetopt.core.size_penalty import BARRED, SizePenalty
from subsetopt.core.solution import Solution
from subsetopt.data.cross_products import needs_rows
from subsetopt.data.design import Design
from subsetopt.errors import InputError, check_number
from subsetopt.losses.base import Likelihood
from subsetopt.numerics.arrays import Floats, as_support
from subsetopt.numerics.tolerances import WHOLE_LEVERAGE

SAME_FIT = 1e-8  # the distance of two fits, where y has the norm 1
QUASI = ("qaic", "qaicc")
LIKELIHOOD = ("aic", "aicc", "bic", "ebic", "gic", *QUASI)
EXACT = 1e-300  # stands for a loss of zero inside a logarithm
TINY_CHARGE = 1e-280  # far below any loss that is not zero
LARGEST_LOG = 200.0  # of a factor on the loss; a subset with such a price cannot win unless it fits exactly
CRITERIA = (*LIKELIHOOD, "cp", "fpe", "adjusted_r2", "press")


def sign_of(name: str) -> float:
    """Return the sign that turns this criterion into one to minimise."""
    return -1.0 if name == "adjusted_r2" else 1.0


def is_exact(score: Any) -> Any:
    """Is this score of a logarithmic size penalty that of an exact fit, which is nothing but its charges?"""
    return score < 1e20 * TINY_CHARGE


def _smoother(problem: Problem, solution: Solution) -> Floats:
    """The diagonal of the hat matrix on the model's columns."""
    block = problem.X.take(solution.columns)
    if solution.ridge:
        block = np.hstack([block, np.diag(np.sqrt(solution.ridge) * problem.scale[solution.columns])])
    if not len(block):
        return np.zeros(problem.X.rows)
    _, sizes, basis = np.linalg.svd(block, full_matrices=False)
    return np.asarray((basis[sizes > 1e-13 * sizes[0], : problem.X.rows] ** 2).sum(axis=0))


class Criterion:
    """One criterion on one problem. All but PRESS are offset + slope * loss, or that in log(loss)."""

    def __init__(
        self,
        name: str,
        design: Design,
        problem: Problem,
        penalty: float | None = None,
        overdispersion: float | None = None,
    ) -> None:
        self.name = name
        self.design = design
        self.problem = problem
        self.wide = int(problem.allowed[problem.owner].sum()) + problem.intercepts >= problem.capacity
        # With so many columns, a model near saturation fits noise well enough to win under any price.
        self.most_parameters = problem.capacity / 2 if self.wide else np.inf
        self.sign = sign_of(name)
        likelihood = design.likelihood
        if likelihood is None or not (problem.loss.quadratic or name in LIKELIHOOD):
            raise InputError(f"{name} is undefined for the {problem.loss.name} loss. Use by='cv'.")
        if design.clusters and name not in LIKELIHOOD:
            raise InputError(f"{name} is undefined with clusters. Choose by {', '.join(LIKELIHOOD)} or cv.")
        if name == "press" and problem.source.reduction:
            raise needs_rows("PRESS")
        self.likelihood = likelihood
        self.logarithmic = name in LIKELIHOOD and likelihood.logarithmic
        self.rows = problem.observations * likelihood.informative  # the n of a price
        self.cells = problem.observations * problem.outputs  # from which parameters take degrees of freedom
        if self.rows <= 2:
            raise InputError(f"{name} is undefined for n = {self.rows:g}: it needs more than 2 observations.")
        if self.wide and name not in ("ebic", "gic", "press"):
            raise InputError(
                f"{name} is undefined with as many columns as rows: it improves without limit on the way "
                "to the saturated model. Use by='cv', or by='ebic' with a modest largest size."
            )
        if name == "gic" and penalty is None:
            raise InputError("by='gic' needs penalty, the price of one parameter: 2 is AIC and log(n) is BIC.")
        self.price = check_number("penalty", penalty) if name == "gic" else np.log(self.rows) if "bic" in name else 2.0
        self.overdispersion = self._overdispersion(overdispersion) if name in QUASI else 1.0
        if name in QUASI:  # which counts as a parameter, as in Burnham and Anderson (2002)
            constant, slope = likelihood.constant / self.overdispersion, likelihood.slope / self.overdispersion
            self.likelihood = Likelihood(constant, slope, extra_parameters=1)

    def _overdispersion(self, given: float | None) -> float:
        """Return the variance's factor for a quasi-likelihood: the given one, or the full model's but at least 1."""
        problem = self.problem
        if not (problem.loss.fixes_variance or (given is not None and problem.loss.name == "logistic")):
            raise InputError(
                f"{self.name} is for the poisson and binomial losses, or for the logistic with a given overdispersion. "
                f"With the {problem.loss.name} loss, choose by {self.name[1:]}."
            )
        if given is not None:
            return check_number("overdispersion", given, 0, strict=True)
        plain = replace(problem, ridge=0.0)
        full = plain.refit(as_support(np.flatnonzero(problem.allowed)))
        return max(plain.overdispersion(full.columns, full.coefficients, full.intercept, full.rank)[0], 1.0)

    @cached_property
    def _variance(self) -> float:
        """The noise variance, estimated from the full model, as a fraction of the total sum of squares."""
        problem = self.problem
        if not self.wide:
            plain = replace(problem, ridge=0.0)
            plain = (absorb_factor(plain) if plain.outputs == 1 else None) or plain
            full = plain.refined(plain.refit(as_support(np.flatnonzero(problem.allowed))))
            if full.value > 0 and (spare := self.cells - full.rank - problem.intercepts) > 0:
                return full.value / spare
        raise InputError(
            "cp is undefined here: the model of all features fits exactly, leaving no noise to estimate. Use by='cv'."
        )

    @cached_property
    def _log_weight(self) -> float:
        """The mean logarithm of relative weights, scaled to a mean of 1. Each row's noise is over its weight."""
        if self.design.weighting != "relative" or not self.problem.loss.in_units_of_y:
            return 0.0
        return float(np.log(self.problem.observations)) + self.problem.log_weight

    def _size_offset(self, size: Any) -> Any:
        """What the extended BIC adds for the number of subsets of this size."""
        if self.name != "ebic":
            return 0.0 * size
        free = int(self.problem.candidates.sum())
        # Past half the features there are fewer subsets, but no simpler ones.
        picks = np.clip(size - len(self.problem.include), 0, free // 2)
        return 2 * (gammaln(free + 1) - gammaln(picks + 1) - gammaln(free - picks + 1))

    def _line(self, parameters: Floats) -> tuple[Floats, Floats]:
        """The offset and slope at these parameter counts, without the intercept. The offset is inf where undefined."""
        problem, rows, name, likelihood = self.problem, self.cells, self.name.removeprefix("q"), self.likelihood
        count = parameters + problem.intercepts
        spare = rows * likelihood.informative - count if name == "aicc" else rows - count
        defined = (spare > (1 + max(likelihood.extra_parameters, 1) if name == "aicc" else 0)) & (
            parameters <= self.most_parameters
        )
        spare = np.where(defined, spare, np.nan)
        slope: Any
        if name == "cp":
            offset = 2 * count - rows
            slope = 1 / self._variance
        elif name == "fpe":
            offset = 0 * count
            slope = 2 * problem.unit * (rows + count) / spare
        elif name == "adjusted_r2":
            offset = 0 * count - 1
            slope = (rows - problem.intercepts) / spare
        else:
            count = count + likelihood.extra_parameters
            slope = likelihood.slope * problem.observations
            offset = self.price * count + likelihood.constant * problem.observations
            if self.logarithmic:
                offset = offset + slope * (np.log(problem.unit) - self._log_weight)
            else:
                slope = slope * problem.unit
            if name == "aicc":
                offset = offset + 2 * count * (count + 1) / (spare - 1 - likelihood.extra_parameters)
        return np.where(defined, offset, np.inf), np.where(defined, slope, 1.0)

    def parameters(self, solution: Solution) -> float:
        """Return the model's degrees of freedom: its number of parameters, or with a ridge the effective number."""
        if solution.variation is not None:
            return solution.variation.parameters
        shrunk = solution.ridge > 0 and self.problem.loss.quadratic
        return (
            min(solution.parameters, float(_smoother(self.problem, solution).sum())) if shrunk else solution.parameters
        )

    def _press(self, solution: Solution) -> float:
        """Return the search's own value for plain least squares, and the usual approximation for a shrunken fit."""
        problem = self.problem
        residual = problem.y - problem.X.combine(solution.columns, solution.coefficients)
        if problem.ridge == 0 and problem.outputs == 1:
            plain = problem.as_kind(LeaveOneOut).refit(solution.support)
            if np.linalg.norm(problem.y - problem.X.combine(plain.columns, plain.coefficients) - residual) < SAME_FIT:
                return self.of_price(plain.value) if plain.value < BARRED else np.nan
        left = 1 - _smoother(problem, solution) - problem.centred * problem.root_weights**2
        return self.of_price(((residual / left) ** 2).sum()) if left.min() > WHOLE_LEVERAGE else np.nan

    def __call__(self, solution: Solution) -> float:
        """The criterion of a model; NaN where it is undefined, as for a saturated one."""
        if self.name == "press":
            return self._press(solution)
        parameters = np.array(self.parameters(solution), dtype=float)
        return float(self.of_many(solution.loss, len(solution.support), parameters))

    def of_many(self, losses: Any, sizes: Any, parameters: Floats) -> Floats:
        """Return the criterion of many models from their losses, sizes and parameter counts. It does not take PRESS."""
        offsets, slopes = self._line(parameters)
        losses = losses if self.likelihood.warp is None else self.likelihood.warp(losses)
        losses = np.log(np.maximum(losses, EXACT)) if self.logarithmic else losses
        scores = offsets + self._size_offset(sizes) + slopes * losses
        return np.where(scores < np.inf, self.sign * scores, np.nan)

    @property
    def is_size_penalty(self) -> bool:
        """Does a subset's score follow from its loss, its size and its rank alone?"""
        return self.name != "press" and self.problem.ridge == 0

    @cached_property
    def size_penalty(self) -> SizePenalty:
        """A score that orders subsets as the criterion does, in the form that the search takes."""
        free = SizePenalty.free(self.problem)
        counts = np.arange(len(free.size_factors))
        offsets, slopes = self._line(counts * 1.0)
        allowed = offsets < np.inf
        by_size = self._size_offset(counts)
        by_rank = np.where(allowed, offsets - offsets[0], 0.0)
        if self.logarithmic:  # among exact fits, which all score 0 but for their charges, those keep the order
            size_factors, factors = (
                np.exp(np.minimum(offset / slopes[0], LARGEST_LOG)) for offset in (by_size, by_rank)
            )
            size_charges, charges = TINY_CHARGE * by_size, TINY_CHARGE * by_rank
        else:
            size_factors = free.size_factors
            factors = slopes * allowed
            size_charges = by_size
            charges = by_rank
        factors = np.maximum.accumulate(factors)
        charges = np.where(allowed, charges, BARRED)
        return SizePenalty(size_factors, size_charges, factors, charges, self.likelihood.warp)

    def _above_offset(self, scores: Any) -> Any:
        if self.name == "press":
            return scores * 2 * self.problem.unit * self.design.total_weight
        if not self.logarithmic:
            return scores
        slope = self._line(np.array(0.0))[1]
        exact = is_exact(scores)
        of_exact_fits = slope * np.log(EXACT) + np.where(exact, np.maximum(scores, 0.0), 0.0) / TINY_CHARGE
        return np.where(exact, of_exact_fits, slope * np.log(np.where(exact, 1.0, scores)))

    def of_price(self, score: float) -> float:
        """Convert a score of `size_penalty` to the criterion."""
        offset = 0.0 if self.name == "press" else self._line(np.array(0.0))[0]
        return float(self.sign * (offset + self._above_offset(score)))

    def progress_line(self, _: int, best: float, bound: float) -> str:
        """Format the progress line, given the best score and the bound as scores of `size_penalty`."""
        return f"best {self.name} {self.of_price(best):.8g}  bound {self.of_price(bound):.8g}"

    def subsets(self, largest: int | None) -> str:
        """Describe in words the subsets that the criterion chooses among. `largest` is None if any size counts."""
        subsets = "subsets of any size" if largest is None else f"subsets of size {largest} or less"
        columns = int(self.most_parameters // self.problem.outputs) if self.wide else None
        return f"{subsets} with at most {columns} independent columns" if self.wide else subsets

    def distance(self, scores: Any, best: float) -> Any:
        """Return how much worse the criterion is at these scores of `size_penalty` than at the best one."""
        return self._above_offset(scores) - self._above_offset(best)

    def widened(self, score: float, distance: float) -> float:
        """The score of `size_penalty` at which the criterion is worse by this distance."""
        if not self.logarithmic:
            return float(score + distance / self._above_offset(1.0) + EXACT)
        slope = float(self._line(np.array(0.0))[1])
        if is_exact(score):
            inexact = np.exp(min(float(self._above_offset(score) + distance) / slope, LARGEST_LOG))
            return float(max(score + distance * TINY_CHARGE + EXACT, inexact))
        return float(score * np.exp(min(distance / slope, LARGEST_LOG)))
