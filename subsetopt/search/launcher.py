"""Running the compiled search on a node whose Gram matrix fits in memory."""

from __future__ import annotations

from typing import Any

import numpy as np

from subsetopt.checker.format import Step
from subsetopt.constraints.callbacks import SideConstraints, side_constraints
from subsetopt.constraints.multipliers import limits_of
from subsetopt.constraints.propagation import FREE, rules_of
from subsetopt.constraints.relaxed import with_equalities
from subsetopt.core.clock import Clock
from subsetopt.core.problem import Problem
from subsetopt.core.size_penalty import BARRED
from subsetopt.numerics.arrays import Floats, Ints, Support, as_support
from subsetopt.numerics.lanes import padded
from subsetopt.search.bounds import diagonal, perspective
from subsetopt.search.bounds.scan import RAMP, SWEPT
from subsetopt.search.kernel_steps import empty_log, redundant_steps, steps_of
from subsetopt.search.kernels import state
from subsetopt.search.kernels.incumbents import CLOSE_CALLS
from subsetopt.search.proof_log import Steps
from subsetopt.search.space import Space
from subsetopt.search.subproblem import Subproblem
from subsetopt.search.task import TASK_WORK, Node, Result, Task
from subsetopt.search.tree import search_tree

BUDGET = TASK_WORK
LAUNCH_WORK = 1e7  # besides what grows with the columns
PROBE_WORK = 1e6
FEWEST_PROBES = 9
TUNE_LIMIT = 400  # columns, past which tuning the diagonal costs more than a task
CREDIT = 20  # tries of the perspective bound where it looks promising, before it has to show a yield
USEFUL_WINS = 10  # of that bound in one task, from which its usage is worth handing on
BASKET = 100, 4000  # the fewest and the most subsets that a task of a list finds before it ends
CIRCUITS = 64  # dependent sets that a task remembers


def _record(kind: np.dtype[Any], **values: Any) -> state.Record:
    """Return one structured record with these values, and zeros in the other fields."""
    record = np.zeros(1, kind)[0]
    for name, value in values.items():
        record[name] = value
    return record


class Launcher:
    """The parts of the kernel's arguments that do not depend on the goal or the incumbent."""

    def __init__(self, space: Space, node: Node, penalized: bool = False, aimed: Problem | None = None) -> None:
        """Set up a node. Under constraints on coefficients, `aimed` may stand in for the problem in all bounds."""
        self.space = space
        problem = aimed or space.problem
        if not penalized:  # the added rows would count towards the rank
            problem = with_equalities(problem, space.constraints)
        self.sub = sub = Subproblem(problem, node.included, node.free, space.may_be_redundant)
        self.keeps_redundant = bool(space.may_be_redundant[sub.features].any())
        self.size = len(sub.gram)
        self.set_up = 1.0 * sub.count**2 * min(sub.rows, 3 * sub.count)
        self.rank = sub.rank
        self.keys = np.zeros(self.size, dtype=np.int64)
        self.keys[sub.firsts] = space.keys[sub.features]
        entries = sub.widths * (sub.widths - 1) // 2
        self.shape = np.array([sub.widths, self._next_duplicates(), np.cumsum(entries) - entries])
        self.widest = np.cumsum(np.sort(sub.widths)[::-1])
        self.level = np.zeros((state.LEVEL_ROWS, self.size))
        self.level[state.STATE, : sub.count] = FREE
        self.level[[state.CORRELATION, state.SLOPE]] = sub.correlations
        self.level[state.NORM] = sub.gram.diagonal()
        self.level[state.VARIANCE] = 1.0
        pairs = sub.pairs.shape[1]
        self.blocks = np.zeros((2, padded(pairs)))
        self.blocks[state.SWEEP, :pairs] = sub.gram[tuple(sub.pairs)]
        self.nulls = np.zeros((len(sub.full.nulls) if sub.full else 0, self.size))
        if sub.full:
            self.level[state.COEFFICIENT, : sub.count] = sub.full.coefficients
            self.level[state.VARIANCE, : sub.count] = sub.full.inverse.diagonal()
            self.blocks[state.DROP, :pairs] = sub.inverse[tuple(sub.pairs)]
            self.nulls[:, : sub.count] = sub.full.nulls
            self.level[state.COLLINEAR] = np.abs(self.nulls).max(axis=0, initial=0.0)
        self.constants = self._constants(node) if sub.count else None
        self.redundant = self._redundant_columns() if self.keeps_redundant else 0

    def _redundant_columns(self) -> int:
        """How many columns of a subset may add nothing to its rank, though the tree counts them."""
        sub = self.sub
        full = self.sub.full
        suspects = self.space.may_be_redundant[self.space.problem.owner[sub.columns]]
        if full is None or not (full.regular or len(full.nulls)):
            return int(suspects.sum())
        collinear = int((suspects & full.nulls.any(axis=0)).sum())
        return (
            collinear if self.space.recording else min(collinear, len(full.nulls))
        )  # the checker knows only the first

    def _side_constraints(self, room: int) -> SideConstraints:
        """They hold scratch, so each task has its own."""
        sub = self.sub
        problem = self.space.problem
        constraints = self.space.constraints
        if constraints is None:
            return SideConstraints()
        rules = rules_of(constraints, sub.included, sub.features, sub.firsts, self.size)
        if not len(constraints.coefficients):
            return side_constraints(rules)
        fixed = problem.columns_of(sub.included)
        limits = limits_of(problem, constraints.coefficients, sub.columns, fixed, room + len(fixed))
        return side_constraints(rules, limits)

    @property
    def bounds_every_size(self) -> bool:
        """Is there a bound that prunes large subsets too? If not, the small ones had better be searched first."""
        return self.constants is not None or (self.sub.full is not None and self.sub.full.value > 0)

    def _next_duplicates(self) -> Ints:
        sub = self.sub
        following = np.full(self.size, -1)
        if self.space.has_duplicates:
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

    def _picks(self, task: Task, cutoffs: Floats) -> tuple[int, int]:
        """The fewest and the most features that a subset of interest adds to the included ones."""
        goal = task.goal
        node = task.node
        held = len(task.node.included)
        if node.size is not None or goal.exact_size:
            fewest = most = (goal.k if node.size is None else node.size) - held
        else:
            alive = np.flatnonzero(node.bounds < cutoffs)
            fewest = (goal.sizes[alive[0] - 1] + 1 if alive[0] else 0) - held
            most = goal.sizes[alive[-1]] - held
        if node.counts is not None:
            low, high = np.subtract(node.counts, self.rank if goal.counts_rank else held).tolist()
            fewest = fewest if goal.counts_rank and self.sub.grouped else max(fewest, low)
            most = most if goal.counts_rank and self.keeps_redundant else min(most, high)
        return max(fewest, 1), min(most, len(self.sub.features))

    def _effort(self, task: Task) -> state.Record:
        sub = self.sub
        most = (10 if task.number else 3) * BUDGET
        # On few columns a node costs less than a try of a weak perspective bound.
        promising = self.constants is not None and bool(sub.count > 50 or self.constants[perspective.D].min() > 0.01)
        budget = min(max(BUDGET, 10 * self.set_up), most) * task.share  # a task should be worth its preparation
        return _record(state.EFFORT, budget=budget, credit=CREDIT if promising else 0)

    def _tree(self, task: Task, fewest: int, picks: int, effort: state.Record) -> state.Tree:
        sub = self.sub
        full = self.sub.full
        depth = picks + 2
        columns = int(self.widest[picks - 1])
        margin = diagonal.margin(columns + 4, sub.rows)
        slack = sub.slack(columns)
        levels, blocks, nulls = (np.empty((depth, *part.shape)) for part in (self.level, self.blocks, self.nulls))
        levels[0], blocks[0], nulls[0] = self.level, self.blocks, self.nulls
        levels[0, state.NORM] -= margin
        nodes = np.empty(depth, state.NODE)
        nodes[0] = _record(
            state.NODE,
            rss=1 - margin - slack,
            full=full.value if full else 0.0,
            bound=max(full.value, 0.0) if full else 0.0,
            price=0.01 / picks,
            fewest=fewest,
            picks=picks,
            free=len(sub.features),
            wide=np.count_nonzero(sub.widths > 1),
            nullity=len(self.nulls),
            branch=state.CLOSED,
        )
        facts = _record(
            state.FACTS,
            margin=margin,
            slack=slack,
            noise=sub.noise[:-1][self.level[state.COLLINEAR, : sub.count] > 0].max(initial=0.0),
            grouped=sub.grouped,
            can_drop=full is not None,
            can_relax=self.constants is not None,
            clean=full is not None and full.clean,
            keep_redundant=self.keeps_redundant,
            penalizes_rank=task.goal.size_penalty is not None and task.goal.size_penalty.penalizes_rank,
        )
        vectors = np.zeros((state.BLOCK + self.widest[0] + 1, self.size))
        vectors[state.TARGET] = sub.correlations
        vectors[state.NULL_NOISE, : sub.count] = full.null_noise if full else 0.0
        return state.Tree(
            facts=facts,
            effort=effort,
            gram=sub.gram,
            swept=np.empty((columns + 1, self.size)),
            inverse=sub.inverse,
            dropped=np.empty((len(sub.inverse) + len(self.nulls), self.size)),
            levels=levels,
            blocks=blocks,
            nulls=nulls,
            shape=self.shape,
            diagonal=np.empty((0, self.size)) if self.constants is None else self.constants,
            vectors=vectors,
            links=np.empty((2, self.size + len(self.nulls))),
            chosen=np.empty(picks + 3, dtype=np.int64),
            nodes=nodes,
        )

    def _prices(self, task: Task, picks: int, cutoffs: Floats) -> tuple[state.Records, state.Records]:
        """Tabulate the cutoffs and the size penalty, by the size and rank that a subset adds to the node."""
        goal = task.goal
        size_penalty = task.goal.size_penalty
        sizes = len(task.node.included) + np.arange(picks + 1)
        ranks = self.rank + np.arange(self.size + picks + 1)
        by_size, by_rank = np.zeros(len(sizes), state.BY_SIZE), np.zeros(len(ranks), state.BY_RANK)
        by_size["ranking"] = np.searchsorted(goal.sizes, sizes)
        by_size["cutoff"], by_size["unresolved"] = np.minimum.accumulate(cutoffs)[by_size["ranking"]], np.inf
        if goal.exact_size:
            by_size["cutoff"][:-1] = -np.inf
        if size_penalty is None:
            by_size["factor"] = by_rank["factor"] = 1.0
        else:
            by_size["factor"], by_size["charge"] = size_penalty.size_factors[sizes], size_penalty.size_charges[sizes]
            by_rank["factor"] = size_penalty.rank_factors.take(ranks, mode="clip")
            by_rank["charge"] = size_penalty.rank_charges.take(ranks, mode="clip")
        return by_size, by_rank

    def _incumbents(self, task: Task, picks: int, cutoffs: Floats, effort: state.Record) -> state.Incumbents:
        sub = self.sub
        goal = task.goal
        room = self.sub.rank + int(self.widest[picks - 1]) + 2
        basket = 0 if goal.threshold is None else int(np.clip(goal.count, *BASKET))
        entries = np.zeros(basket + 4 * self.size if basket else len(goal.sizes) + CLOSE_CALLS, state.ENTRY)
        entries["score"], entries["key"] = np.inf, -1
        for position, ranking in enumerate(task.rankings):
            for score, support in ranking:
                entries[position] = score, self.space.key(support), 0
        by_size, by_rank = self._prices(task, picks, cutoffs)
        ledger = _record(
            state.LEDGER,
            scale=sub.scale,
            keep=goal.keep,
            basket=basket,
            fixed=sub.rank,
            key=self.space.key(sub.included),
            skips_redundant=not (sub.grouped or self.keeps_redundant),
            redundant=self.redundant,
        )
        return state.Incumbents(
            ledger=ledger,
            effort=effort,
            by_size=by_size,
            by_rank=by_rank,
            data=sub.data,
            traits=sub.traits,
            widths=sub.widths,
            keys=self.keys,
            entries=entries,
            subsets=np.zeros((len(entries), self.size), dtype=bool),
            circuits=np.empty((CIRCUITS, room), dtype=np.int64),
            columns=np.empty(room, dtype=np.int64),
            work=np.empty((room, sub.rows + room)),
            notes=np.empty((3, room)),
            side=self._side_constraints(room),
        )

    def _leaves(self, picks: int) -> state.Leaves:
        rows = np.zeros((SWEPT + self.widest[picks - 1] + 1, self.size))
        rows[RAMP] = np.arange(self.size)
        matrix = np.empty((self.size if picks > 1 else 0, self.size))
        return state.Leaves(free=np.empty(self.size, dtype=np.int64), rows=rows, matrix=matrix)

    def _exports(self, picks: int) -> state.Exports:
        capacity = 2 * picks + 20
        return state.Exports(nodes=np.empty(capacity, state.NODE), rows=np.empty((capacity, 3, self.size)))

    def estimated_work(self, task: Task, budget: float, random: np.random.Generator, clock: Clock) -> float:
        """Estimate the work of the whole tree by random paths from its root (Knuth, 1975). It tends to be too low."""
        cutoffs = np.array([task.goal.cutoff(ranking) for ranking in task.rankings])
        fewest, picks = self._picks(task, cutoffs)
        if fewest > picks:
            return 0.0
        effort = self._effort(task)
        effort["budget"] = 1e300
        tree = self._tree(task, fewest, picks, effort)
        rest = self._incumbents(task, picks, cutoffs, effort), self._leaves(picks), self._exports(picks)
        log = empty_log(False, self.space, self.sub)
        roots = [(part, part[0].copy()) for part in (tree.levels, tree.blocks, tree.nulls, tree.nodes)]
        estimates: list[float] = []
        spent = 0.0
        while len(estimates) < FEWEST_PROBES or (spent < budget and not clock.expired):
            for part, root in roots:
                part[0] = root
            effort["coins"] = random.integers(1, 2**62)
            effort["weight"] = 1.0
            for tally in ("work", "counted", "exported", "tosses", "inclusions", "estimate"):
                effort[tally] = 0
            rest[0].ledger["collected"] = 0
            search_tree(tree, *rest, log)
            estimates.append(effort["estimate"])
            spent += effort["work"] + PROBE_WORK
        return float(np.median([np.mean(part) for part in np.array_split(estimates, 3)]))

    def run(self, task: Task, clock: Clock) -> Result:
        goal = task.goal
        cutoffs = np.array([task.goal.cutoff(ranking) for ranking in task.rankings])
        fewest, picks = self._picks(task, cutoffs)
        if fewest > picks:
            return Result([self.sub.included], steps=redundant_steps(task.node, self.sub).add(Step.CLOSE))
        effort = self._effort(task)
        tree, incumbents = self._tree(task, fewest, picks, effort), self._incumbents(task, picks, cutoffs, effort)
        exports = self._exports(picks)
        log = empty_log(self.space.recording, self.space, self.sub)
        search_tree(tree, incumbents, self._leaves(picks), exports, log)
        unresolved = np.full(len(goal.sizes), np.inf)
        wanted = incumbents.by_size[incumbents.by_size["cutoff"] > -np.inf]
        np.minimum.at(unresolved, wanted["ranking"], wanted["unresolved"])
        children = self._children(task, tree, exports) if effort["exported"] else []
        chosen = None if self.constants is None else self.constants[perspective.D, : self.sub.count]
        steps = steps_of(self.space, task.node, self.sub, chosen, log) if self.space.recording else Steps()
        work = min(effort["work"], 2 * effort["budget"]) + self.set_up + LAUNCH_WORK
        unresolved = np.minimum.accumulate(unresolved)
        return Result(self._found(incumbents), children, int(effort["nodes"]), unresolved, steps, work=float(work))

    def _found(self, incumbents: state.Incumbents) -> list[Support]:
        """Return the new incumbents and the subsets that need a precise refit, or else the solution pool's finds."""
        entries, sub = incumbents.entries, self.sub
        wanted: Any
        if incumbents.ledger["basket"]:
            wanted = np.argsort(entries["score"][: incumbents.ledger["collected"]], kind="stable")
        else:
            wanted = entries["size"] > 0
            close = entries[-CLOSE_CALLS:]
            wanted[-CLOSE_CALLS:] &= close["score"] < incumbents.by_size["cutoff"][close["size"]]
        rows = incumbents.subsets[wanted][:, sub.firsts]
        return [tuple(sorted([*sub.included, *sub.features[row].tolist()])) for row in rows]

    def _bounds(self, task: Task, node: state.Record, costs: Floats, ranks: Floats) -> Floats:
        """An exported node's bound for each of the goal's sizes, from the drop costs of its free features.

        A subset that keeps the i costliest features but not the next is at least that one's cost above the full model.
        """
        goal = task.goal
        order = np.argsort(-costs)
        held = len(self.sub.included) + node["chosen"]
        values = np.maximum(node["full"] + np.append(costs[order], 0.0), node["bound"]) * self.sub.scale
        if goal.size_penalty is None:
            picks = np.array(goal.sizes) - held
            settled = (picks < node["fewest"]) | ((picks > node["picks"]) & (node["picks"] < len(costs)))
            return np.where(settled, BARRED, values[np.clip(picks, 0, len(costs))])
        kept = np.arange(min(node["picks"], len(costs)) + 1)
        sizes = np.maximum(kept, node["fewest"])
        added = np.append(0, np.cumsum(ranks[order])).astype(np.int64)[kept]
        added = np.maximum(node["swept"] + added + sizes - kept - self.redundant, 0)
        return goal.size_penalty.score(values[kept], held + sizes, self.rank + added).min(keepdims=True)

    def _children(self, task: Task, tree: state.Tree, exports: state.Exports) -> list[Node]:
        sub = self.sub
        usage = None
        children = []
        if tree.effort["wins"] > USEFUL_WINS:
            usage = np.zeros(self.space.problem.X.count, dtype=np.float32)
            usage[sub.columns] = tree.vectors[state.USAGE, : sub.count]
        for node, rows in zip(exports.nodes[: tree.effort["exported"]], exports.rows, strict=False):
            states, costs, ranks = rows[:, sub.firsts]
            free = states > 0
            bounds = np.maximum(self._bounds(task, node, costs[free], ranks[free]), task.node.bounds)
            included = as_support((*sub.included, *sub.features[states < 0]))
            packed = self.space.pack(sub.features[free])
            children.append(
                Node(included, packed, tuple(bounds.tolist()), task.node.size, usage, counts=task.node.counts)
            )
        return children
