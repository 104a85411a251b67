"""Regression by many small steps."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from subsetopt.core.solution import Solution
from subsetopt.data.sample import Sample
from subsetopt.errors import check_count, check_number
from subsetopt.estimators.parameters import parameters
from subsetopt.estimators.penalized import AlphaModel, check_flag
from subsetopt.estimators.targets import Regressor
from subsetopt.penalized.stagewise import Walk


@parameters
class Stagewise(Regressor, AlphaModel):
    """Forward stagewise regression: move the coefficient that lowers RSS / (2n) most by a small step, and repeat.

    The fit at alpha is the first in which no step lowers the objective by more than alpha times its size.

    Parameters
    ----------
    step : float
        The change of a standardised coefficient, in standard deviations of y.
    backward : bool
        Step back towards zero whenever that lowers the lasso's objective. This is the stagewise lasso, or BLasso, of
        Zhao and Yu (2007), which tends to the lasso as the step shrinks.
    ridge : float
        The weight of the penalty on the squared coefficients.
    max_steps : int
        For the whole path. A fit that runs out warns.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> Stagewise(alpha=20, backward=True).fit(X, y).selected_
    ['bmi', 'bp', 's5']
    """

    step: float = 0.001
    backward: bool = False
    ridge: float = 0.0
    max_steps: int = 1_000_000

    def _solve_path(self, sample: Sample, values: Any) -> list[Solution]:
        problem = sample.problem
        most = check_count("max_steps", self.max_steps, 1)
        walk = Walk(problem, check_number("step", self.step, 0, 1, strict=True), check_flag("backward", self.backward))
        alphas = self._levels(sample, values, walk.largest_alpha(), (1e-3, 1e-2))
        every = np.arange(problem.X.count)
        falling = np.unique(alphas)[::-1]
        solutions = {}
        for alpha, (coefficients, converged) in zip(falling.tolist(), walk.path(falling, most), strict=True):
            rest: dict[str, Any] = {"ridge": problem.ridge, "attributes": {"converged_": converged}}
            solution = Solution.of_coefficients(problem, every, coefficients, {"alpha": alpha}, **rest)
            solutions[alpha] = solution.with_elastic_net(problem, alpha, problem.ridge)
        if short := [alpha for alpha, solution in solutions.items() if not solution.attributes["converged_"]]:
            message = f"Stagewise ran out of steps before alpha={short[0]:.6g}. Raise step or max_steps."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return [solutions[alpha] for alpha in alphas.tolist()]
