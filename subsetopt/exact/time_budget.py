"""What is settled before an exact solve: which features its time can pay for, and what its weights may hide.

A refit cannot be interrupted, and one with thousands of columns takes seconds or minutes. A feature that would cost
more than the time left is kept out of the search, whose bound then counts for nothing.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from subsetopt.constraints.rows import Constraints
from subsetopt.core.absorbed_factor import MANY_LEVELS, absorb_factor
from subsetopt.core.problem import Problem
from subsetopt.data.sample import Sample
from subsetopt.losses.base import PIECEWISE_LINEAR, QUADRATIC, SMOOTH
from subsetopt.numerics.arrays import Floats

PASSES = {QUADRATIC: 2e10, SMOOTH: 1e9, PIECEWISE_LINEAR: 2.5e8}  # rows times columns squared, in a second
FACTORISATIONS = 1e9  # columns cubed, in a second
GRACE = 1.0  # seconds by which a solve may overrun


def _seconds(problem: Problem, widths: Floats) -> Floats:
    """Roughly what it takes to find and fit a first model with each of these numbers of columns."""
    return widths**2 * (problem.X.rows / PASSES[problem.loss.family] + widths / FACTORISATIONS)


def affords_full_model(sample: Sample) -> bool:
    """Is there time to fit all features together?"""
    problem = sample.problem
    width = problem.widths[problem.allowed].sum()
    if problem.outputs == 1 and (quick := absorb_factor(problem)):
        width -= problem.widths[quick.factor]
    return bool(_seconds(problem, np.array(float(width))) <= sample.clock.remaining + GRACE)


def _too_slow(sample: Sample, constraints: Constraints | None, may_absorb: bool) -> dict[int, float]:
    problem = sample.problem
    seconds = _seconds(sample.problem, sample.problem.widths * 1.0)
    slow = problem.candidates & (problem.widths >= MANY_LEVELS) & (seconds > sample.clock.remaining + GRACE)
    if constraints is not None:  # without such a feature there may be no model at all
        slow &= ~constraints.may_force
    if slow.any() and may_absorb and (quick := absorb_factor(problem)):
        slow[quick.factor] = False
    return {feature: float(seconds[feature]) for feature in np.flatnonzero(slow).tolist()}


def within_time_budget(sample: Sample, constraints: Constraints | None, may_absorb: bool) -> Sample:
    """`may_absorb` says whether the solver may use `absorb_factor`."""
    if slow := _too_slow(sample, constraints, may_absorb):
        allowed = sample.problem.allowed.copy()
        allowed[list(slow)] = False
        sample = replace(sample, problem=replace(sample.problem, allowed=allowed), too_slow=sample.too_slow | slow)
    return sample.with_weight_guard(may_absorb)
