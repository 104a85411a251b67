"""Convex methods that are not solved by coordinate descent."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from subsetopt.core.duplicates import Duplicates
from subsetopt.core.problem import Problem
from subsetopt.core.solution import Solution
from subsetopt.data.sample import Sample
from subsetopt.errors import InputError, check_choice, check_number
from subsetopt.estimators.parameters import parameters
from subsetopt.estimators.penalized import AlphaModel
from subsetopt.estimators.targets import Regressor
from subsetopt.numerics.arrays import Floats, Ints, indices
from subsetopt.penalized import homotopy
from subsetopt.penalized.fused import FusedProgram
from subsetopt.penalized.programs import MAX_CELLS, DantzigProgram


@parameters
class ProgramModel(Regressor, AlphaModel):
    _usual_count: ClassVar[int] = 30

    def _program(self, sample: Sample) -> Any:
        raise NotImplementedError

    def _solve_path(self, sample: Sample, values: Any) -> list[Solution]:
        program = self._program(sample)
        problem = sample.problem
        alphas = self._levels(sample, values, program.largest_alpha(), (1e-3, 0.02))
        every = np.arange(problem.X.count)
        solutions = (
            Solution.of_coefficients(problem, every, coefficients, {"alpha": alpha}, ridge=problem.ridge)
            for alpha, (coefficients, _) in zip(alphas.tolist(), program.path(alphas), strict=True)
        )
        return [replace(solution, objective=program.objective(solution)) for solution in solutions]


@parameters
class DantzigSelector(ProgramModel):
    """Minimises |s * b|_1 subject to |x_j'(y - X b)| / n <= alpha for every standardised column.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> DantzigSelector(alpha=20).fit(X, y).selected_
    ['bmi', 'bp', 's5']
    """

    def _program(self, sample: Sample) -> DantzigProgram:
        return DantzigProgram(sample.problem)


@parameters
class FusedLasso(ProgramModel):
    """RSS / (2n) + alpha * |s * b|_1 + fusion * the sum over neighbours of |s_i b_i - s_j b_j|.

    Parameters
    ----------
    fusion : float or None
        By default equal to alpha.
    neighbours : "order", "correlation", or a list of pairs of features
        "order" pairs each design column with the next. "correlation" pairs each with the one most
        correlated with it, and fuses opposite signs where that correlation is negative.
    ridge : float
        The weight of the penalty on the squared coefficients.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> FusedLasso(alpha=20, fusion=1).fit(X, y).selected_
    ['bmi', 'bp', 's5']
    """

    fusion: float | None = None
    neighbours: Any = "order"
    ridge: float = 0.0

    def _pairs(self, sample: Sample) -> tuple[Ints, Floats]:
        problem = sample.problem
        encoding = sample.design.encoding
        columns = np.flatnonzero(problem.candidates[problem.owner] & (problem.norms > 0))
        if not isinstance(self.neighbours, str):
            features = [encoding.locate(pair, "neighbours") for pair in self.neighbours]
            if any(len(pair) != 2 or set(pair.tolist()) & set(encoding.levels) for pair in features):
                raise InputError("neighbours must be pairs of two different numeric features.")
            pairs = np.searchsorted(encoding.feature_of, indices(features).reshape(-1, 2))
        elif check_choice("neighbours", self.neighbours, ("order", "correlation")) == "order" or len(columns) < 2:
            pairs = np.column_stack([columns[:-1], columns[1:]])
        else:
            signs = {}
            for part in np.array_split(np.arange(len(columns)), 1 + len(columns) // 500):
                correlations = problem.X.gram(columns[part], columns)
                correlations[np.arange(len(part)), part] = 0.0
                for position, row in zip(part, correlations, strict=True):
                    other = int(np.abs(row).argmax())
                    signs[min(position, other), max(position, other)] = np.sign(row[other])
            kept = {pair: sign for pair, sign in signs.items() if sign}
            return columns[indices(list(kept)).reshape(-1, 2)], np.array(list(kept.values()))
        return pairs, np.ones(len(pairs))

    def _program(self, sample: Sample) -> FusedProgram:
        fusion = None if self.fusion is None else check_number("fusion", self.fusion)
        return FusedProgram(sample.problem, *self._pairs(sample), fusion)

    def _solve_path(self, sample: Sample, values: Any) -> list[Solution]:
        """Fit the path, counting fused coefficients as one degree of freedom."""
        solutions = super()._solve_path(sample, values)
        sizes = [np.sort(np.abs(s.coefficients) * sample.problem.scale[s.columns]) for s in solutions]
        counts = [int((np.diff(size, prepend=-np.inf) > 1e-6 * size.max(initial=0)).sum()) for size in sizes]
        return [replace(solution, parameters=count) for solution, count in zip(solutions, counts, strict=True)]


@parameters
class Lars(Regressor, AlphaModel):
    """The exact, piecewise linear path of the minimisers of RSS / (2n) + alpha * |s * b|_1.

    A path has one model at each knot, unless `n_alphas` or `min_ratio` asks for a grid.

    Parameters
    ----------
    method : {"lasso", "lar"}
        "lar" is least-angle regression, in which no feature leaves.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> [model.selected_ for model in Lars().path(X, y)[:3]]
    [[], ['bmi'], ['bmi', 's5']]
    """

    method: str = "lasso"

    def _solve_path(self, sample: Sample, values: Any) -> list[Solution]:
        problem = sample.problem
        method = check_choice("method", self.method, ("lasso", "lar"))
        if problem.X.count * problem.X.rows > MAX_CELLS:
            raise InputError(f"Lars takes at most {MAX_CELLS:,} cells. Use Lasso, or screen the features first.")
        columns = self._columns(problem)
        length = sample.design.target_length
        penalties = (problem.scale * problem.candidates[problem.owner])[columns]
        small = problem.compressed()
        resolution = problem.resolution[np.append(columns, -1)]
        knots = homotopy.knots(small.X.take(columns), small.y, penalties, resolution, lasso=method == "lasso")
        path = [next(knots)]
        if values is None and self.n_alphas is None and self.min_ratio is None:
            path += knots
            levels = np.array([knot.level for knot in path])
            alphas = levels * length
        else:
            alphas = self._levels(sample, values, path[0].level * length)
            levels = alphas / length
            while path[-1].level > levels.min():
                path.append(next(knots))
        fits = (homotopy.coefficients_at(path, level, len(columns)) for level in levels.tolist())
        return [
            Solution.of_coefficients(problem, columns, fit, {"alpha": alpha}).with_elastic_net(problem, alpha, 0.0)
            for alpha, fit in zip(alphas.tolist(), fits, strict=True)
        ]

    @staticmethod
    def _columns(problem: Problem) -> Ints:
        """The columns that may enter. Of copies with the same penalty, only the first does."""
        usable = problem.allowed[problem.owner] & (problem.norms > 0)
        if not problem.grouped:
            free = np.flatnonzero(usable & problem.candidates)
            first = Duplicates(problem).first(free)
            usable[free] = (first == free) | ~np.isclose(problem.scale[first], problem.scale[free], 1e-12, 0)
        return np.flatnonzero(usable)
