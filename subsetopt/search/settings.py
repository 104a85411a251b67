"""What every exact solver is told besides the problem."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from subsetopt.constraints.rows import Constraints
from subsetopt.heuristics.starts import Guess
from subsetopt.search.proof_log import ProofLog


@dataclass(frozen=True)
class Settings:
    gap_tol: float = 1e-9
    start: str | Guess = "auto"
    n_best: int = 1
    within: float | None = None  # list the subsets at up to this distance from the best
    threads: int = 1
    scheduler: Any = None  # of a Dask cluster; solvers are given a client
    verbose: bool | int | None = None
    checkpoint: Path | None = None
    fingerprint: str = ""  # of the data and settings, for the checkpoint
    proof_log: ProofLog | None = None  # in which the search for the best subset records its steps
    max_tasks: int | None = None  # per size: stop the native search there, leaving the size open
    effort: float = 1.0  # the share of the usual work that the first of those tasks does
    survey: bool = False  # give sizes that would be slow to prove to local search alone
    backend: str = "auto"
    presolve: bool = True
    cold: bool = False  # switch off the solver's own primal heuristics
    solver: str = "native"
    constraints: Constraints | None = None
    raw: bool = False  # give the MIP solver its formulation and nothing else
    seed: int | None = None  # of the MIP solver
    node_limit: int | None = None  # for the MIP solver, per size
    solver_options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def keep(self) -> float:
        """The ratio of the cutoff to the incumbent's score; see `Goal.keep`.

        Pruning stops a little short of the tolerance, so that rounding leaves the gap within it.
        """
        return 1 - max(self.gap_tol - 1e-9, self.gap_tol / 10)
