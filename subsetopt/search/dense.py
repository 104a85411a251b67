"""Running the compiled search on a node whose Gram matrix fits in memory."""

from __future__ import annotations

from typing import Any

import numpy as np

from subsetopt.core.arrays import Floats, Ints, as_support
from subsetopt.search import diagonal, perspective, state
from subsetopt.search.scan import RAMP, SWEPT
from subsetopt.search.subproblem import Subproblem
from subsetopt.search.task import Node, Result, Space, Task
from subsetopt.search.tree import BLOCK, TARGET, USAGE, search_tree

BUDGET = 3e8  # multiplications in one task: some tens of milliseconds
TUNE_LIMIT = 400  # columns, past which tuning the diagonal costs more than a task
CLOSE_CALLS = 256  # that one task can hand back


class Launcher:
    """The parts of the kernel's arguments that do not depend on the size sought or the incumbent."""

    def __init__(self, space: Space, node: Node) -> None:
        self.space = space
        self.sub = sub = Subproblem(space.problem, node.included, node.free, space.keep_redundant)
        size, count = len(sub.gram), sub.count
        self.keys = np.zeros(size, dtype=np.int64)
        self.keys[sub.firsts] = space.keys[sub.features]
        self.shape = np.array([sub.widths, self._next_twins()])
        self.widest = np.cumsum(np.sort(sub.widths)[::-1])
        self.level = np.zeros((state.LEVEL_ROWS, size))
        self.level[state.STATE, :count] = state.FREE
        self.level[[state.CORRELATION, state.SLOPE]] = sub.correlations
        self.level[state.NORM], self.level[state.VARIANCE] = sub.gram.diagonal(), 1.0
        self.blocks = np.zeros((2, sub.pairs.shape[1]))
        self.blocks[state.SWEEP] = sub.gram[tuple(sub.pairs)]
        self.costs = np.zeros(0)
        if sub.full:
            self.level[state.COEFFICIENT, :count] = sub.full.coefficients
            self.level[state.VARIANCE, :count] = sub.full.inverse.diagonal()
            self.blocks[state.DROP] = sub.inverse[tuple(sub.pairs)]
            costs = sub.full.coefficients**2 / sub.full.inverse.diagonal()
            self.costs = np.sort(np.maximum.reduceat(costs, sub.firsts))[::-1]
        self.constants = self._constants(node) if count else None
        # On few columns a node costs less than a try of a weak perspective bound.
        promising = self.constants is not None and bool(count > 50 or self.constants[perspective.D].min() > 0.01)
        fixed: dict[str, Any] = {
            "scale": sub.scale,
            "doubt": np.inf,
            "credit": 20 * promising,
            "fixed": sub.rank,
            "rank": sub.rank + space.absorbed,
            "key": space.key(sub.included),
            "grouped": sub.grouped,
            "can_drop": sub.full is not None,
            "can_relax": self.constants is not None,
            "clean": sub.full is not None and sub.full.clean,
            "keep_redundant": space.keep_redundant,
        }
        self.run_template = np.zeros(1, state.RUN)
        for name, value in fixed.items():
            self.run_template[name] = value

    def _next_twins(self) -> Ints:
        sub, following = self.sub, np.full(len(self.sub.gram), -1)
        if self.space.has_twins:
            originals = self.space.original[sub.features]
            order = np.argsort(originals, kind="stable")
            same = np.diff(originals[order]) == 0
            following[sub.firsts[order[:-1][same]]] = sub.firsts[order[1:][same]]
        return following

    def _constants(self, node: Node) -> Floats | None:
        sub = self.sub
        if (chosen := sub.diagonal) is None:
            return None
        if isinstance(node.hint, np.ndarray) and sub.full and sub.count <= TUNE_LIMIT:
            usage = node.hint[sub.columns]
            if usage.any():
                better = diagonal.tuned(sub.gram[: sub.count, : sub.count], chosen, usage, sub.rows)
                chosen = chosen if better is None else better
        return perspective.constants(sub.gram, chosen, sub.widths)

    def _tree(self, task: Task, picks: int, columns: int) -> state.Tree:
        sub, size, depth = self.sub, len(self.sub.gram), picks + 2
        margin, slack = diagonal.margin(columns + 4, sub.rows), sub.slack(columns)
        levels, blocks = np.empty((depth, *self.level.shape)), np.empty((depth, *self.blocks.shape))
        levels[0], blocks[0] = self.level, self.blocks
        levels[0, state.NORM] -= margin
        full = sub.full.value if sub.full else 0.0
        bound = max(full + (self.costs[picks] if picks < len(self.costs) else 0.0), 0.0)
        nodes = np.empty(depth, state.NODE)
        nodes[0] = (1 - margin - slack, full, bound, 0.01 / picks, 0, picks, len(sub.features), 0, 0, 0, state.CLOSED)
        scratch = np.zeros((BLOCK + self.widest[0] + 1, size))
        scratch[TARGET] = sub.correlations
        goal, budget = task.goal, max(BUDGET, 10.0 * sub.count**2 * min(sub.rows, 3 * sub.count))
        run = self.run_template.copy()
        run["keep"], run["cutoff"], run["exact_size"] = goal.keep, goal.cutoff(task.best) / sub.scale, goal.exact_size
        run["margin"], run["budget"] = margin, min(budget, 10 * BUDGET) * task.share
        run["slack"] = slack
        constants = np.empty((0, size)) if self.constants is None else self.constants
        return state.Tree(
            *(sub.gram, np.empty((columns + 1, size)), sub.inverse, np.empty_like(sub.inverse), levels, blocks),
            *(sub.pairs, self.shape, constants, scratch, np.empty(picks + 3, dtype=np.int64), nodes, run),
        )

    def _judge(self, task: Task, columns: int) -> state.Judge:
        sub, goal, room = self.sub, task.goal, self.sub.rank + columns + 2
        scores, keys = np.full(goal.count, goal.ceiling), np.full(goal.count, -1)
        for slot, (score, support) in enumerate(task.best):
            scores[slot], keys[slot] = min(score, goal.ceiling), self.space.key(support)
        weights = np.ones(room + self.widest[0] + self.space.absorbed) if goal.weights is None else goal.weights
        deferred = np.zeros((CLOSE_CALLS, len(sub.gram)), dtype=bool)
        close = state.CloseCalls(np.full(CLOSE_CALLS, np.inf), np.full(CLOSE_CALLS, -1), deferred)
        return state.Judge(
            *(sub.data, sub.facts, self.keys, weights, scores, keys),
            np.zeros((goal.count, len(sub.gram)), dtype=bool),
            close,
            np.empty((64, room), dtype=np.int64),
            *(np.empty(room, dtype=np.int64), np.empty((room, sub.rows + room)), np.empty((3, room))),
        )

    def run(self, task: Task) -> Result:
        sub, size = self.sub, len(self.sub.gram)
        picks = task.goal.k - len(sub.included)
        if picks > len(sub.features) and task.goal.exact_size:
            return Result()
        if (picks := min(picks, len(sub.features))) == 0:
            return Result([sub.included])
        columns = int(self.widest[picks - 1])
        tree, judge = self._tree(task, picks, columns), self._judge(task, columns)
        rows = np.zeros((SWEPT + columns + 1, size))
        rows[RAMP] = np.arange(size)
        matrix = np.empty((size * (picks > 1 and not sub.grouped), size))
        open_nodes = np.empty((2 * picks + 20, size + 1))
        search_tree(tree, judge, state.Leaves(np.empty(size, dtype=np.int64), rows, matrix), open_nodes)
        run = tree.run[0]
        waiting = judge.close.floors < judge.scores.max() * task.goal.keep
        improved = [*judge.subsets[judge.subsets.any(axis=1)], *judge.close.subsets[waiting]]
        found = [as_support((*sub.included, *sub.features[row[sub.firsts]])) for row in improved]
        children = self._children(task, tree, open_nodes[: run["exported"]]) if run["exported"] else []
        return Result(found, children, int(run["nodes"]), float(run["doubt"]))

    def _children(self, task: Task, tree: state.Tree, open_nodes: Floats) -> list[Node]:
        sub, usage = self.sub, None
        if tree.run[0]["wins"] > 10:
            usage = np.zeros(self.space.problem.X.count, dtype=np.float32)
            usage[sub.columns] = tree.scratch[USAGE, : sub.count]
        weight = 1.0 if task.goal.weights is None else task.goal.weights[sub.rank + self.space.absorbed]
        return [
            Node.of(
                self.space,
                as_support((*sub.included, *sub.features[row[sub.firsts] < 0])),
                sub.features[row[sub.firsts] > 0],
                max(task.node.bound, row[-1] * sub.scale * weight),
                usage,
            )
            for row in open_nodes
        ]
