"""What runs on a Dask worker."""

from __future__ import annotations

import pickle
from typing import Any

from dask.distributed import WorkerPlugin, get_worker

from subsetopt.core.clock import Clock
from subsetopt.errors import InputError
from subsetopt.numerics.compiled import source_digest
from subsetopt.numerics.threads import single_blas_thread
from subsetopt.search.scheduler import Expand
from subsetopt.search.task import Result, Task

SEARCH = "subsetopt.search.tasks"


class Resident(WorkerPlugin):
    """One search's problem. The scheduler sends it to each worker once, and to any that joins later."""

    def __init__(self, expand: Expand) -> None:
        self.packed = pickle.dumps(expand)
        self.digest = source_digest(SEARCH)
        self.expand: Expand | None = None

    def unpacked(self) -> Expand:
        """Unpickle the problem on first use. Doing so on arrival would hold up the worker's heartbeat."""
        if self.digest != source_digest(SEARCH):
            raise InputError("A worker of the Dask cluster has another version of subsetopt. Install the same on all.")
        self.expand = self.expand or pickle.loads(self.packed)
        return self.expand


def drop(name: str, dask_worker: Any) -> None:
    """Forget the problem of the search of this name, if this worker has it."""
    dask_worker.plugins.pop(name, None)


def run(name: str, seconds: float, task: Task) -> Result | None:
    """Do one task of the search of this name. Returns None if its problem has not reached this worker."""
    resident: Any = get_worker().plugins.get(name)
    if resident is None:
        return None
    with single_blas_thread():
        return resident.unpacked()(Clock(seconds), task)
