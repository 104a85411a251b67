"""How much of a search is done, by counting subsets. That tells something even where the bound stays at 0."""

from __future__ import annotations

import math

from subsetopt.core.certificate import Headway
from subsetopt.search.frontier import Frontier
from subsetopt.search.space import Space
from subsetopt.search.task import Node


def _subsets(node: Node, k: int) -> int:
    free = int.from_bytes(node.packed).bit_count()
    return sum(math.comb(free, picks) for picks in range(min(k - len(node.included), free) + 1))


def share_ruled_out(space: Space, frontier: Frontier, position: int) -> float:
    """Return the share of the subsets of up to one of the goal's sizes that no open node holds."""
    k = frontier.goal.sizes[position]
    alive = (node for node in frontier.open_nodes() if node.bounds[position] < frontier.cutoffs[position])
    total = _subsets(space.root(frontier.goal), k)
    return max(total - sum(_subsets(node, k) for node in alive), 0) / total


def headway(space: Space, frontier: Frontier, position: int) -> Headway | None:
    """Return the share that is ruled out and the time that the rest would take, if no bound above 0 is known."""
    if (
        not (frontier.goal.is_path and frontier.history)
        or frontier.bounds[position] > 0
        or frontier.cutoffs[position] <= 0
    ):
        return None
    share = share_ruled_out(space, frontier, position)
    began, before = frontier.resumed or (frontier.history[0][0], (0.0,) * len(frontier.cutoffs))
    gained = share - before[position]
    seconds = (frontier.last_seen - began) * (1 - share) / gained if gained > 0 else math.inf
    return Headway(share, seconds if seconds < math.inf else None)
