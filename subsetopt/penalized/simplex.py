"""The dual of a penalised piecewise linear fit, as a linear program that is solved again and again.

Its variables are the loss's slopes, and the penalty's levels appear only in the bounds of its rows. So the dual simplex
method takes a few pivots from one level to the next, where a solve from scratch takes thousands. The rows' multipliers
are the model's coefficients.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from subsetopt.numerics.arrays import Floats, Ints

OPTIONS: dict[str, Any] = {
    "output_flag": False,
    "presolve": "off",
    "small_matrix_value": 1e-12,
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
}


class DualProgram:
    """Maximise gains @ a over low <= a <= high, and the rows that are added."""

    def __init__(self, gains: Floats, low: Floats, high: Floats) -> None:
        import highspy

        self.highs: Any = highspy.Highs()
        self.optimal = highspy.HighsModelStatus.kOptimal
        self.sound = True
        self._error = highspy.HighsStatus.kError
        for name, value in OPTIONS.items():
            self.highs.setOptionValue(name, value)
        self._check(self.highs.addVars(len(gains), low, high))
        self._check(self.highs.changeColsCost(len(gains), np.arange(len(gains), dtype=np.int32), -gains))

    def _check(self, status: Any) -> None:
        self.sound = self.sound and status != self._error

    def add_variables(self, count: int) -> int:
        """Add non-negative variables with zero objective weight, and return the position of the first."""
        first = int(self.highs.getNumCol())
        self._check(self.highs.addVars(count, np.zeros(count), np.full(count, np.inf)))
        return first

    def add_rows(self, matrix: Any) -> Ints:
        """Add rows, constrained to zero until `bound` is called, and return their positions."""
        rows = sparse.csr_array(matrix)
        first = self.highs.getNumRow()
        zeros = np.zeros(rows.shape[0])
        self._check(self.highs.addRows(len(zeros), zeros, zeros, rows.nnz, rows.indptr[:-1], rows.indices, rows.data))
        return np.arange(first, first + len(zeros))

    def bound(self, rows: Ints, low: Floats, high: Floats) -> None:
        for row in zip(rows.tolist(), low.tolist(), high.tolist(), strict=True):
            self._check(self.highs.changeRowBounds(*row))

    def solve(self) -> tuple[Floats, Floats] | None:
        """Return the solution and the row multipliers, positive at an upper bound, or None if the solver fails."""
        if not self.sound:
            return None
        self.highs.run()
        if self.highs.getModelStatus() != self.optimal:
            return None
        solution = self.highs.getSolution()
        return np.array(solution.col_value), -np.array(solution.row_dual)
