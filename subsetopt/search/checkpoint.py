"""Saving the open nodes of a search, so that a killed solve can go on. The format is in docs/search.md."""

from __future__ import annotations

import base64
import gzip
import json
import warnings
import zlib
from pathlib import Path
from typing import Any

from subsetopt.core.compiled import working_time
from subsetopt.core.errors import InputError
from subsetopt.core.files import check_writable, replacing
from subsetopt.search.frontier import Frontier
from subsetopt.search.task import Node

FORMAT, VERSION = "subsetopt checkpoint", 1


class Checkpoint:
    """A file that holds, for each frontier of one call, its best subsets and its open nodes."""

    def __init__(self, path: Path, fingerprint: str) -> None:
        self.path, self.fingerprint = check_writable(path), fingerprint
        self.stored: dict[str, Any] = self._read() if path.exists() and path.stat().st_size else {}
        self.frontiers: dict[str, Frontier] = {}
        self.due, self.failing = 0.0, False

    def _read(self) -> dict[str, Any]:
        way_out = "It was left as it is: delete it, or name another file."
        try:
            content = json.loads(gzip.decompress(self.path.read_bytes()))
            kind, version = content["format"], content["version"]
        except (OSError, EOFError, ValueError, KeyError, TypeError, zlib.error) as error:
            raise InputError(f"{self.path} is not a subsetopt checkpoint, or is damaged. {way_out}") from error
        if (kind, version) != (FORMAT, VERSION):
            raise InputError(f"{self.path} is a checkpoint of format {version}, newer than {VERSION}. {way_out}")
        if content["fingerprint"] != self.fingerprint:
            raise InputError(f"The checkpoint {self.path} is from other data or settings. {way_out}")
        return dict(content["frontiers"])

    def attach(self, frontier: Frontier) -> None:
        """Save this frontier from now on, and put back what was saved of it."""
        name = f"best {frontier.goal.count} of size {frontier.goal.k}"
        if saved := self.stored.get(name):
            for support in saved["best"]:
                frontier.offer(tuple(support))
            nodes = [Node(tuple(held), base64.b64decode(free), bound) for held, free, bound in saved["open"]]
            frontier.restart(nodes, saved["nodes"], saved["tasks"])
            frontier.doubt = min(frontier.doubt, saved["doubt"])
        self.frontiers[name] = frontier

    def save(self) -> None:
        began = working_time()
        for name, frontier in self.frontiers.items():
            nodes = [node for node in frontier.open_nodes() if node.bound < frontier.cutoff]
            self.stored[name] = {
                "best": [support for _, support in frontier.best],
                "open": [(n.included, base64.b64encode(n.packed).decode(), float(n.bound)) for n in nodes],
                "nodes": frontier.nodes,
                "tasks": frontier.tasks,
                "doubt": min(frontier.doubt, 1e300),
            }
        content = {"format": FORMAT, "version": VERSION, "fingerprint": self.fingerprint, "frontiers": self.stored}
        self._write(gzip.compress(json.dumps(content).encode(), compresslevel=1))
        self.due = working_time() + max(1.0, 30 * (working_time() - began))

    def _write(self, content: bytes) -> None:
        """The search is worth more than its checkpoint, so a failure is reported and the next save tries again."""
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

    def save_if_due(self) -> None:
        if working_time() >= self.due:
            self.save()
