"""A linear program that is solved for one objective after another, and that obeys the clock."""

from __future__ import annotations

from typing import Any

import highspy
import numpy as np

from subsetopt.core.arrays import Floats
from subsetopt.core.constraints import Rows
from subsetopt.core.limits import Clock


class LinearProgram:
    """These rows, over variables that have these lower bounds. SciPy's `linprog` could not be interrupted."""

    def __init__(self, rows: Rows, lows: Floats, clock: Clock) -> None:
        self.highs, self.clock, matrix = highspy.Highs(), clock, rows.matrix
        self.highs.setOptionValue("output_flag", False)
        self.highs.setOptionValue("small_matrix_value", 1e-12)
        self.highs.addVars(len(lows), lows, np.full(len(lows), np.inf))
        status = self.highs.addRows(
            len(rows), rows.low, rows.high, matrix.nnz, matrix.indptr[:-1], matrix.indices, matrix.data
        )
        self.stated = status != highspy.HighsStatus.kError
        self.highs.cbSimplexInterrupt.subscribe(self._poll)

    def _poll(self, event: Any) -> None:
        event.data_in.user_interrupt = self.clock.expired

    def least(self, variable: int, sign: int) -> float | None:
        """The minimum of sign * variable; None if there is none, or if it was not found."""
        if not self.stated or self.clock.expired:
            return None
        self.highs.changeColCost(variable, sign)
        self.highs.run()
        solved = self.highs.getModelStatus() == highspy.HighsModelStatus.kOptimal
        value = float(self.highs.getObjectiveValue())
        self.highs.changeColCost(variable, 0.0)
        return value if solved else None
