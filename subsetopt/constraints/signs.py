"""Sign limits, the one kind of constraint that coordinate descent takes."""

from __future__ import annotations

from typing import Any

import numpy as np

from subsetopt.constraints.kinds import Bounds, Sign, listed
from subsetopt.core.problem import Problem
from subsetopt.data.design import Design
from subsetopt.errors import InputError
from subsetopt.numerics.arrays import Floats


def signs_of(given: Any, design: Design, problem: Problem) -> Floats | None:
    """Return each coefficient's required sign, 1 or -1, or 0 if it is free. Returns None without constraints."""
    if not (items := listed(given)):
        return None
    if problem.outputs > 1:
        raise InputError("Sign limits need one coefficient for each column, and so one target or two classes.")
    signs = np.zeros(problem.X.count)
    for item in items:
        if not isinstance(item, Sign):
            raise InputError(
                f"A penalised method takes only Sign constraints. For {type(item).__name__} use BestSubset."
                + " MCP, SCAD and their kin take it with method='exact'." * isinstance(item, Bounds)
            )
        for row, _, _ in item.rows(design, problem):
            (column,) = row
            if signs[column] == -item.sign:
                raise InputError(f"{design.encoding.column_name(column)!r} is given both signs. Exclude it instead.")
            signs[column] = item.sign
    return signs
