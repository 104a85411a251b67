"""The steps of one task of the compiled search, as a proof has them."""

from __future__ import annotations

import numpy as np

from subsetopt.checker.format import Step
from subsetopt.numerics.arrays import Floats
from subsetopt.search.kernels.state import USED, Log
from subsetopt.search.proof_log import Steps
from subsetopt.search.space import Space
from subsetopt.search.subproblem import Subproblem
from subsetopt.search.task import Node

LOG_ROOM = 2**21  # codes that one task may note


def empty_log(recording: bool, space: Space, sub: Subproblem) -> Log:
    room = LOG_ROOM if recording else 0
    used = np.zeros(1, USED)[0]
    used["held"] = len(sub.included)
    return Log(np.empty(room, np.int32), np.empty(room), space.problem.owner[sub.columns], used)


def redundant_steps(node: Node, sub: Subproblem) -> Steps:
    """Return the proof steps that close the free features which the subproblem left out as redundant."""
    return Steps().add_redundant(np.setdiff1d(node.free, sub.features).tolist())


def steps_of(space: Space, node: Node, sub: Subproblem, diagonal: Floats | None, log: Log) -> Steps:
    """Return a task's proof steps: those of its set-up, and then those that the kernel logged."""
    steps = redundant_steps(node, sub)
    if space.may_be_redundant[sub.features].any() and sub.full:  # it tells the checker which features may add no rank
        steps.add(Step.DROP)
    if diagonal is not None:
        steps.add(Step.DIAGONAL, len(sub.included), *sub.included, sub.count).extend(sub.columns, diagonal)
    return steps.extend(log.codes[: log.used["codes"]].copy(), log.numbers[: log.used["numbers"]].copy())
