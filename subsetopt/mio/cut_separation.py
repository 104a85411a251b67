"""Cuts for a master that is solved anew each time, gathered between its solves.

Swaps find selections that the cuts so far underrate, far sooner than a solve would. Each gets a cut from a point
between it and the centre, which rules out many more selections than its own cut. This proves nothing.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

import numpy as np

from subsetopt.core.clock import Clock
from subsetopt.mio.cuts import Cut, Cutter
from subsetopt.mio.presolve import MANY_SUBSETS
from subsetopt.numerics.arrays import Floats, Ints, Support

MOST_FEATURES = 150  # a cut near the centre needs a fit of all of them
MOST_CUTS = 200  # in one round; each makes the master's linear programs slower
PATIENCE = 100  # descents in a row that find nothing
STEPS = (0.3, 0.5, 0.7, 0.85, 0.95, 1.0)  # from the centre towards a selection
CLEAR = 1.001  # a cut should put a selection this far above the target


def _descend(constants: Floats, slopes: Floats, chosen: Ints) -> float:
    """Swap the chosen positions in place while that lowers the highest cut, whose value is returned."""
    value = np.finfo(float).max
    before = np.inf
    while value < before * (1 - 1e-9):
        before = value
        for place in range(len(chosen)):
            rest = np.delete(chosen, place)
            values = ((constants - slopes[:, rest].sum(axis=1))[:, None] - slopes).max(axis=0, initial=0.0)
            values[rest] = np.inf
            chosen[place], value = values.argmin(), values.min()
    return float(value)


def _deep_cut(cutter: Cutter, centre: Floats, z: Floats, target: float) -> Cut:
    """Return the cut taken nearest the centre that lifts z above the target, or failing that the cut at z."""
    for step in STEPS:
        cut = cutter.at_point(step * z + (1 - step) * centre)
        assert cut is not None
        if cut.at(z) >= CLEAR * target:
            break
    assert cut is not None
    return cut


def separate_cuts(cutter: Cutter, known: list[Cut], permits: Callable[[Support], bool], clock: Clock) -> Iterator[Cut]:
    """Yield cuts at feasible selections where the known cuts still give a bound below the incumbent."""
    free = np.flatnonzero(~cutter.held)
    picks = cutter.reduction.picks
    affordable = cutter.reduction.problem.loss.quadratic and len(cutter.features) <= MOST_FEATURES
    if cutter.lifted is None or not affordable or picks <= 0 or math.comb(len(free), picks) < MANY_SUBSETS:
        return
    constants = np.array([cut.constant for cut in known])
    slopes = np.array([cut.slopes[free] for cut in known]).reshape(-1, len(free))
    centre = np.where(cutter.held, 1.0, picks / len(free))
    random = np.random.default_rng(len(known))
    target = cutter.best()
    misses = 0
    most = len(known) + MOST_CUTS
    while misses < PATIENCE and len(constants) < most and not clock.expired:
        chosen = random.choice(len(free), picks, replace=False)
        z = cutter.held * 1.0
        value = _descend(constants, slopes, chosen)
        z[free[chosen]] = 1.0
        if value >= target * (1 - 1e-6) or not permits(tuple(cutter.features[z > 0].tolist())):
            misses += 1
            continue
        cut = _deep_cut(cutter, centre, z, target)
        constants = np.append(constants, cut.constant)
        slopes = np.vstack([slopes, cut.slopes[free]])
        target = min(target, cut.at(z))
        misses = 0
        yield cut
