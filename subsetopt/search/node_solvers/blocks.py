"""The node solver for wide least squares with no ridge, where no bound prunes and the last picks must be scanned."""

from __future__ import annotations

import heapq
from collections.abc import Iterator

import numpy as np

from subsetopt.core.problem import Model, Problem
from subsetopt.numerics.arrays import Ints, as_support
from subsetopt.numerics.tolerances import RIVALS_PADDING
from subsetopt.search.block_scan import PAIR_BLOCK, BlockScan
from subsetopt.search.node_solvers.compiled import fits_dense
from subsetopt.search.subtree import BUDGET, NodeSolver, Subtree
from subsetopt.search.task import Node

FEWEST_FOR_ONE_TARGET = 1500  # features; on fewer the compiled search, with its Gram matrix, is as quick
FEWEST_FOR_SEVERAL = 64
MOST_FOR_TRIPLES = 12_000  # features; on more even a narrow strip takes too long for one task
STRIP_TRIPLES = 1.5e9
STRIP_WIDTHS = 16, 128
MOST_HEAVY_TRIPLES = 5e8  # that the compiled scan looks at before it gives up
AT_ONCE = 4096  # suspects that are refitted between two looks at the clock and the cutoff
TRIPLE_WORK = 4.0
SET_UP_WORK = 100.0  # for each entry of the columns


class BlockSolver(NodeSolver):
    """Settles all subsets that start in a strip of features, and leaves a node without those features.

    Attributes
    ----------
    listed
        For a list: the negated values of the best subsets that this task has found, as a heap.
    """

    def __init__(self) -> None:
        self.listed: list[float] = []

    @staticmethod
    def takes(problem: Problem) -> bool:
        return problem.model is Model.SQUARES and problem.ridge == 0

    def accepts(self, tree: Subtree, node: Node) -> bool:
        problem, goal = tree.problem, tree.goal
        outputs = problem.X.outputs
        fewest = FEWEST_FOR_ONE_TARGET if outputs == 1 else FEWEST_FOR_SEVERAL
        has_one_cutoff = len(goal.sizes) == 1 and (goal.size_penalty is None or node.size is not None)
        if problem.features < fewest or not has_one_cutoff or tree.space.recording:
            return False
        free = node.free
        picks = tree.size(node) - len(node.included)
        rows = problem.X.plain.rows
        if len(free) < fewest or picks < (2 if outputs == 1 else 1) or (problem.widths[free] != outputs).any():
            return False
        if picks > 3 or (picks == 3 and len(free) > MOST_FOR_TRIPLES):
            return outputs > 1 and len(free) > 2 * rows
        return len(free) >= rows or not fits_dense(tree.space, free, strict=False)

    def _cutoff(self, tree: Subtree, node: Node) -> float:
        """The node's cutoff, or for a list the value of the last subset that it has a place for."""
        is_full = len(self.listed) == tree.goal.count
        return min(tree.cutoff(node), -self.listed[0] * (1 + RIVALS_PADDING)) if is_full else tree.cutoff(node)

    def _settle(self, tree: Subtree, node: Node, scan: BlockScan, sets: Ints) -> None:
        """Offer those of the suspects that a refit does not rule out, the best first."""
        values, errors = scan.refit(sets)
        self.work += len(sets) * scan.outputs * 20.0 * (len(node.included) + 4) ** 2 * (scan.data.shape[1] + 30)
        # A list may count on a subset only if it is allowed, and if its score follows from its value.
        ranks_itself = tree.goal.threshold is not None and tree.space.constraints is None
        ranks_itself &= tree.goal.size_penalty is None
        for place in np.argsort(values - errors, kind="stable").tolist():
            if max(values[place] - errors[place], 0.0) >= self._cutoff(tree, node):
                break
            self.work += 1e6
            tree.pool.offer(as_support((*node.included, *scan.features[sets[place]])))
            if ranks_itself:
                push = heapq.heappushpop if len(self.listed) == tree.goal.count else heapq.heappush
                push(self.listed, -(values[place] + errors[place]))

    def _suspects(self, tree: Subtree, node: Node, scan: BlockScan, strip: range) -> Iterator[Ints]:
        picks = tree.size(node) - len(node.included)
        fewest = picks if tree.goal.exact_size or node.size is not None else 1
        for of_size in (scan.singles, scan.pairs, scan.triples)[fewest - 1 : picks]:
            for sets in of_size(strip, lambda: self._room(tree, node, scan)):
                yield from (sets[start : start + AT_ONCE] for start in range(0, max(len(sets), 1), AT_ONCE))

    def _room(self, tree: Subtree, node: Node, scan: BlockScan) -> float:
        return float(np.clip(1 - self._cutoff(tree, node) / scan.scale, 0.0, 1.0))

    def _scan(self, tree: Subtree, node: Node, scan: BlockScan, picks: int) -> int:
        """Scan strips until the task ends, and return how many features that has settled."""
        budget = self.work + max(BUDGET * tree.task.share, 10 * self.work)
        rows = scan.data.shape[1]
        done = 0
        while done < scan.count and self.work < budget:
            left = scan.count - done
            width = int(np.clip(2 * STRIP_TRIPLES / left**2, *STRIP_WIDTHS)) if picks == 3 else PAIR_BLOCK[0]
            strip = range(done, min(done + width, scan.count))
            for sets in self._suspects(tree, node, scan, strip):
                if tree.clock.expired:
                    return done
                if len(sets):
                    self._settle(tree, node, scan, sets)
            self.work += len(strip) * left * (rows / 4 + (left / 2 * TRIPLE_WORK if picks == 3 else 0.0))
            done = strip.stop
        return done

    def solve(self, tree: Subtree, node: Node) -> list[Node] | None:
        free = node.free
        picks = tree.size(node) - len(node.included)
        scan = BlockScan(tree.problem, node.included, free, tree.space.may_be_redundant)
        self.work += SET_UP_WORK * scan.data.size + 3e6
        if not scan.count and node.size is None and not tree.goal.exact_size:  # no larger subset stands for it
            tree.pool.offer(node.included)
        if picks > 3 or (picks == 3 and len(free) > MOST_FOR_TRIPLES):
            return tree.branch(node, scan.features[0] if scan.count else free[0])
        if picks == 3 and scan.outputs == 1 and fits_dense(tree.space, free, strict=True):
            heavy_triples = scan.heavy_share(self._room(tree, node, scan)) * scan.count**3 / 2
            if heavy_triples < MOST_HEAVY_TRIPLES:
                return None
        rest = scan.features[self._scan(tree, node, scan, picks) :]
        return [tree.fixed(node, (), rest)] if len(rest) else []
