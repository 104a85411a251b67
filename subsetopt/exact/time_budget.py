"""What is settled before an exact solve: which features its time can pay for, and what its weights may hide.

A refit cannot be interrupted, and one with thousands of columns takes seconds or minutes. A feature that would cost
more than the time left is kept out of the search, whose bound then counts for nothing.
"""

from __future__ import annotations

import timeit
from dataclasses import replace
from functools import cache

import numpy as np

from subsetopt.constraints.rows import Constraints
from subsetopt.core.absorbed_factor import MANY_LEVELS, absorb_factor
from subsetopt.core.problem import Problem
from subsetopt.data.sample import Sample
from subsetopt.numerics.qr import triangle

SQUARE_PASSES = 10  # factorisations of a square matrix of the columns, for the rank and for the bounds
GRACE = 1.0  # seconds by which a solve may overrun
QUICK_WORK = 1e9  # takes less than that on any machine


@cache
def _work_per_second() -> float:
    """Measure this machine's speed at a QR factorisation, in rows times columns squared."""
    block = np.sin(np.arange(6e5).reshape(400, 1500) ** 2)
    seconds = min(timeit.repeat(lambda: triangle(block.copy()), number=1, repeat=3))
    return block.size * len(block) / seconds


def _seconds(problem: Problem, width: int) -> float:
    """Estimate how long it takes to find and fit a first model with this many columns."""
    work = float(width) ** 2 * (problem.refit_passes * problem.X.rows + SQUARE_PASSES * width)
    return 0.0 if work < QUICK_WORK else work / _work_per_second()


def affords_full_model(sample: Sample) -> bool:
    """Is there time to fit all features together?"""
    problem = sample.problem
    width = int(problem.widths[problem.allowed].sum())
    if problem.outputs == 1 and (quick := absorb_factor(problem)):
        width -= problem.widths[quick.factor]
    return _seconds(problem, width) <= sample.clock.remaining + GRACE


def _too_slow(sample: Sample, constraints: Constraints | None, may_absorb: bool) -> dict[int, float]:
    problem = sample.problem
    is_wide = problem.candidates & (problem.widths >= MANY_LEVELS)
    if constraints is not None:  # without such a feature there may be no model at all
        is_wide &= ~constraints.may_force
    seconds = {feature: _seconds(problem, problem.widths[feature]) for feature in np.flatnonzero(is_wide).tolist()}
    slow = {feature: needed for feature, needed in seconds.items() if needed > sample.clock.remaining + GRACE}
    if slow and may_absorb and (absorbed := absorb_factor(problem)):
        slow.pop(absorbed.factor, None)
    return slow


def within_time_budget(sample: Sample, constraints: Constraints | None, may_absorb: bool) -> Sample:
    """Exclude the features that are too slow, and check the weights. `may_absorb` is as for `WeightGuard`."""
    if slow := _too_slow(sample, constraints, may_absorb):
        allowed = sample.problem.allowed.copy()
        allowed[list(slow)] = False
        sample = replace(sample, problem=replace(sample.problem, allowed=allowed), too_slow=sample.too_slow | slow)
    return sample.with_weight_guard(may_absorb)
