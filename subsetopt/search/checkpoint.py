"""Saving the open nodes of a search, so that a killed solve can go on. The format is in docs/search.md."""

from __future__ import annotations

import base64
import gzip
import json
import warnings
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from subsetopt.core.interval import Interval
from subsetopt.core.size_penalty import BARRED
from subsetopt.data.files import check_writable, replacing
from subsetopt.errors import InputError
from subsetopt.numerics.arrays import Support
from subsetopt.numerics.jit.waiting import working_time
from subsetopt.search.frontier import Frontier
from subsetopt.search.task import Goal, Node

FORMAT, VERSION = "subsetopt checkpoint", 3

Key = tuple[Support, bytes, int | None, tuple[int, int], Interval | None]  # a node but for its bounds


def _name(goal: Goal, k: int) -> str:
    if goal.size_penalty is None:
        name = f"best {goal.count} of size {k}"
    else:
        name = f"best score up to size {k}" if goal.threshold is None else f"best {goal.count} scores up to size {k}"
    below = f" below {goal.threshold!r}" if goal.threshold not in (None, np.inf) else ""
    return name + below + goal.label


def _stored_unit(frontier: Frontier) -> float:
    """Return the factor from a frontier's bounds to the file's, which has a smooth loss's values as objectives."""
    return frontier.problem.unit if frontier.problem.loss.smooth and frontier.goal.size_penalty is None else 1.0


def _converted(bound: float, factor: float) -> float:
    return float(min(bound * factor, BARRED)) if bound < BARRED else BARRED


def _encoded(node: Node, position: int, recorded: bool, unit: float = 1.0) -> list[Any]:
    fields = [node.included, base64.b64encode(node.packed).decode(), _converted(node.bounds[position], unit)]
    if node.interval is not None:
        low, high = node.interval
        return [*fields, node.size, node.origin, [low, None if node.interval.is_tail else high]]
    if recorded:
        return [*fields, node.size, node.origin]
    return fields if node.size is None else [*fields, node.size]


def _decoded(
    held: list[int], free: str, bound: float, size: int | None = None, origin: Any = (0, 0), ends: Any = None
) -> tuple[Key, float]:
    interval = None if ends is None else Interval(ends[0], np.inf if ends[1] is None else ends[1])
    return (tuple(held), base64.b64decode(free), size, tuple(origin), interval), bound


class Checkpoint:
    """A file that holds, for each ranking of one call, its best subsets and its open nodes."""

    def __init__(self, path: Path, fingerprint: str) -> None:
        self.path = check_writable(path)
        self.fingerprint = fingerprint
        self.stored: dict[str, Any] = self._read() if path.exists() and path.stat().st_size else {}
        self.due = 0.0
        self.failing = False

    def _read(self) -> dict[str, Any]:
        way_out = "It was left as it is: delete it, or name another file."
        try:
            content = json.loads(gzip.decompress(self.path.read_bytes()))
            kind, version = content["format"], content["version"]
        except (OSError, EOFError, ValueError, KeyError, TypeError, zlib.error) as error:
            raise InputError(f"{self.path} is not a subsetopt checkpoint, or is damaged. {way_out}") from error
        if kind != FORMAT or version not in range(1, VERSION + 1):
            raise InputError(f"{self.path} is a checkpoint of format {version}, newer than {VERSION}. {way_out}")
        if content["fingerprint"] != self.fingerprint:
            raise InputError(f"The checkpoint {self.path} is from other data or settings. {way_out}")
        return dict(content["frontiers"])

    def restore(self, frontier: Frontier) -> None:
        """Put back what was saved of a frontier. A node that is open for several sizes becomes one again."""
        goal = frontier.goal
        saved = [self.stored.get(_name(frontier.goal, k)) for k in frontier.goal.sizes]
        bounds: dict[Key, list[float]] = {}
        root = next(frontier.open_nodes())
        unit = _stored_unit(frontier)
        for position, entry in enumerate(saved):
            stored = [_encoded(root, position, recorded=False)] if entry is None else entry["open"]
            for key, bound in (_decoded(*fields) for fields in stored):
                known = bounds.setdefault(key, [BARRED] * len(goal.sizes))
                known[position] = min(known[position], _converted(bound, 1 / unit))
            for support in entry["best"] if entry else ():
                frontier.offer(tuple(support))
            frontier.unresolved[position] = min(
                frontier.unresolved[position], _converted(entry["doubt"], 1 / unit) if entry else BARRED
            )
            if entry and frontier.may_relax:
                frontier.relaxed[position] = _converted(entry.get("proved", 0.0), 1 / unit)
        visited, tasks = (max(entry[count] if entry else 0 for entry in saved) for count in ("nodes", "tasks"))
        nodes = [
            Node(held, free, tuple(node_bounds), size, origin=origin, interval=interval)
            for (held, free, size, origin, interval), node_bounds in bounds.items()
        ]
        frontier.restart(nodes, visited, tasks)
        if saved[0] and saved[0].get("semidefinite"):
            frontier.goal = replace(goal, semidefinite=True)
        frontier.work = frontier.reviewed = saved[0].get("work", 0.0) if saved[0] else 0.0
        frontier.other_work = saved[0].get("other_work", 0.0) if saved[0] else 0.0
        if frontier.proof_log is not None and saved[0]:
            length, lower_bound = saved[0]["journal"]
            frontier.proof_log.resume(length, np.inf if lower_bound is None else lower_bound)

    def save(self, frontiers: list[Frontier]) -> None:
        began = working_time()
        for frontier in frontiers:
            proof_log = frontier.proof_log
            unit = _stored_unit(frontier)
            for position, k in enumerate(frontier.goal.sizes):
                nodes = [node for node in frontier.open_nodes() if node.bounds[position] < frontier.cutoffs[position]]
                self.stored[_name(frontier.goal, k)] = {
                    "best": frontier.kept(position),
                    "open": [_encoded(node, position, proof_log is not None, unit) for node in nodes],
                    "nodes": frontier.nodes,
                    "tasks": frontier.tasks,
                    "work": frontier.work,
                    "other_work": frontier.other_work,
                    "proved": _converted(frontier.relaxed.item(position), unit) if frontier.may_relax else 0.0,
                    "semidefinite": frontier.goal.semidefinite,
                    "doubt": _converted(frontier.unresolved.item(position), unit),
                }
                if proof_log is not None:
                    lower_bound = proof_log.lower_bound if proof_log.lower_bound < np.inf else None
                    self.stored[_name(frontier.goal, k)]["journal"] = [proof_log.length, lower_bound]
        content = {"format": FORMAT, "version": VERSION, "fingerprint": self.fingerprint, "frontiers": self.stored}
        self._write(gzip.compress(json.dumps(content).encode(), compresslevel=1))
        self.due = working_time() + max(1.0, 30 * (working_time() - began))

    def _write(self, content: bytes) -> None:
        """Replace the file. A failure only warns, so that the search goes on, and the next save tries again."""
        try:
            with replacing(self.path) as scratch:
                scratch.write_bytes(content)
        except (OSError, InputError) as error:
            if not self.failing:
                cause = f"Cannot write {self.path}: {error.strerror}." if isinstance(error, OSError) else error
                warnings.warn(f"{cause} The search goes on, but its checkpoint is not up to date.", stacklevel=2)
            self.failing = True
        else:
            self.failing = False

    def save_if_due(self, frontiers: list[Frontier]) -> None:
        if working_time() >= self.due:
            self.save(frontiers)
