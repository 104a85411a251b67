"""What an estimator hands to a solver."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from subsetopt.core.clock import Clock
from subsetopt.core.problem import Problem
from subsetopt.data.design import Design
from subsetopt.data.rows import Rows


@dataclass(frozen=True)
class Sample:
    """The data of one call, as given and as prepared, and its clock."""

    rows: Rows
    design: Design
    problem: Problem
    clock: Clock
    classes: Any = None
