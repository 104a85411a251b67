"""Small linear and binary programs on HiGHS, which obey the clock. Those of SciPy cannot be interrupted."""

from __future__ import annotations

from typing import Any

import highspy
import numpy as np

from subsetopt.constraints.rows import Rows
from subsetopt.core.clock import Clock
from subsetopt.numerics.arrays import Floats


def _stated(rows: Rows, lows: Floats, highs: Floats, clock: Clock) -> Any:
    """Return a silent HiGHS instance loaded with these rows and bounds, or None if it rejects the rows."""
    solver = highspy.Highs()
    matrix = rows.matrix
    solver.setOptionValue("output_flag", False)
    solver.setOptionValue("small_matrix_value", 1e-12)
    solver.addVars(len(lows), lows, highs)
    status = solver.addRows(len(rows), rows.low, rows.high, matrix.nnz, matrix.indptr[:-1], matrix.indices, matrix.data)

    def poll(event: Any) -> None:
        event.data_in.user_interrupt = clock.expired

    solver.cbSimplexInterrupt.subscribe(poll)
    solver.cbMipInterrupt.subscribe(poll)
    return None if status == highspy.HighsStatus.kError else solver


def good_selection(rows: Rows, lows: Floats, highs: Floats, gains: Floats, seconds: float) -> Floats | None:
    """Return a feasible binary vector within 1% of the largest gain, or the best found in time, or None."""
    if (solver := _stated(rows, lows, highs, Clock(seconds))) is None:
        return None
    every = np.arange(len(gains), dtype=np.int32)
    solver.changeColsIntegrality(len(every), every, np.ones(len(every), dtype=np.uint8))
    solver.changeColsCost(len(every), every, -gains)
    # Presolve takes seconds over one dense row, whatever the time limit.
    for name, value in {"time_limit": seconds, "mip_rel_gap": 0.01, "presolve": "off"}.items():
        solver.setOptionValue(name, value)
    solver.run()
    found = solver.getInfo().primal_solution_status == highspy.kSolutionStatusFeasible
    return np.array(solver.getSolution().col_value) if found else None


class LinearProgram:
    """A linear program with fixed constraints that is solved for one objective after another."""

    def __init__(self, rows: Rows, lows: Floats, clock: Clock) -> None:
        self.highs = _stated(rows, lows, np.full(len(lows), np.inf), clock)
        self.clock = clock

    def least(self, variable: int, sign: int) -> float | None:
        """Return the minimum of sign * variable, or None if it does not exist or was not found."""
        if self.highs is None or self.clock.expired:
            return None
        self.highs.changeColCost(variable, sign)
        self.highs.run()
        solved = self.highs.getModelStatus() == highspy.HighsModelStatus.kOptimal
        value = float(self.highs.getObjectiveValue())
        self.highs.changeColCost(variable, 0.0)
        return value if solved else None
