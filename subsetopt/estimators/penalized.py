"""What the penalised estimators share: the grid of alphas, and the route to the engine."""

from __future__ import annotations

import warnings
from dataclasses import field, replace
from typing import Any, ClassVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from subsetopt.constraints.rows import Constraints
from subsetopt.constraints.signs import signs_of
from subsetopt.core.solution import Solution
from subsetopt.data.sample import Sample
from subsetopt.errors import InputError, check_count, check_number
from subsetopt.estimators.base import LinearModel
from subsetopt.estimators.parameters import parameters
from subsetopt.exact.by_penalty import Objective, box_of
from subsetopt.losses.base import SQUARE_ROOT, Loss
from subsetopt.numerics.arrays import Floats
from subsetopt.numerics.columns import is_very_tall
from subsetopt.penalized import adaptive, penalties
from subsetopt.penalized.engine import Engine, Recipe
from subsetopt.penalized.piecewise import PiecewiseProgram
from subsetopt.penalized.rotation import Rotation
from subsetopt.penalized.scalar import PIECES, SIGN
from subsetopt.penalized.working import Point

DEFAULT_SHARE = 0.05  # of the largest alpha, when none is given
TOL, PATH_TOL, MANY_CELLS = 1e-8, 1e-3, 1e6  # the second is still tighter than glmnet's default


def check_flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False; got {value!r}.")
    return bool(value)


def check_alphas(values: Any) -> Floats:
    alphas = np.array([check_number("alpha", alpha) for alpha in np.ravel(values).tolist()])
    if not len(alphas):
        raise InputError("alphas is empty.")
    return alphas


@parameters
class AlphaModel(LinearModel):
    """A method with a regularisation strength, alpha.

    Parameters
    ----------
    alpha : float or None
        glmnet's lambda. With None, `fit` takes 5% of the alpha at which the model becomes empty.
    n_alphas : int or None
        The levels of a default path, evenly spaced in the logarithm: 100, or 30 where each takes a convex program.
    min_ratio : float or None
        The last of those levels over the first, at which the model is empty.
    """

    alpha: float | None = field(default=None, kw_only=False)
    n_alphas: int | None = None
    min_ratio: float | None = None

    _usual_count: ClassVar[int] = 100

    def _grid(self, sample: Sample, largest: float, ratios: tuple[float, float] = (1e-4, 1e-2)) -> Floats:
        """Return a log-spaced grid of alphas. `ratios` are the default `min_ratio` for tall and for wide data."""
        wide = sample.problem.X.count >= sample.problem.row_count
        ratio = ratios[wide] if self.min_ratio is None else check_number("min_ratio", self.min_ratio, 0, 1, strict=True)
        piecewise = sample.problem.loss.piecewise_linear
        usual = 30 if piecewise else self._usual_count
        return (largest or 1.0) * np.geomspace(
            1, ratio, check_count("n_alphas", usual if self.n_alphas is None else self.n_alphas, 1)
        )

    def _levels(
        self, sample: Sample, values: Any, largest: float, ratios: tuple[float, float] = (1e-4, 1e-2)
    ) -> Floats:
        if values is None:
            return self._grid(sample, largest, ratios)
        return check_alphas(
            [DEFAULT_SHARE * (largest or 1.0) if alpha is None else alpha for alpha in np.ravel(values)]
        )

    def _solve(self, sample: Sample) -> Solution:
        return self._solve_path(sample, [self.alpha])[0]


@parameters
class PenalizedModel(AlphaModel):
    """A penalty on each coefficient, fitted by coordinate descent.

    Parameters
    ----------
    ridge : float
        The weight of the penalty on the squared coefficients.
    penalty_factor : one number per feature, a dict by name, or None
        Multiplies alpha for that feature. It is not rescaled.
    constraints : list of `subsetopt.constraints.Sign`
        The signs that coefficients must keep.
    tol : float or None
        The duality gap, as a share of the empty model's objective, where there is one. Otherwise about the largest
        change of a standardised coefficient, relative to y. By default 1e-8, or 1e-3 for a path on over 10^6 cells.
    max_sweeps : int
        Per alpha. A fit that runs out warns.
    """

    ridge: float = 0.0
    penalty_factor: Any = None
    constraints: Any = None
    tol: float | None = None
    max_sweeps: int = 20_000

    _minimises_its_penalty: ClassVar[bool] = True  # with no second step

    def _check_parameters(self, loss: Loss) -> None:
        super()._check_parameters(loss)
        if loss.piecewise_linear:
            self._refuse(("tol", "max_sweeps"), f"is for coordinate descent, which the {loss.name} loss does not use")

    def _recipe(self, sample: Sample) -> dict[str, Any]:
        """Return the fields of `Recipe` that define this method's penalty."""
        return {"penalty": penalties.lasso()}

    def _factors(self, sample: Sample) -> Floats:
        encoding = sample.design.encoding
        given = self.penalty_factor
        factors = np.ones(encoding.count)
        if isinstance(given, dict):
            factors[encoding.locate(list(given), "penalty_factor")] = list(given.values())
        elif given is not None:
            factors = np.asarray(given, dtype=float)
        if factors.shape != (encoding.count,) or not (factors >= 0).all():
            raise InputError(
                f"penalty_factor needs a number that is not negative for each of {encoding.count} features."
            )
        return factors[encoding.feature_of].repeat(sample.problem.outputs)

    def _signs(self, sample: Sample) -> Floats | None:
        return signs_of(self.constraints, sample.design, sample.problem)

    def _full_recipe(self, sample: Sample, levels: int = 1) -> Recipe:
        spec, given = self._recipe(sample), self._factors(sample)
        spec["factors"] = np.multiply(given, spec.get("factors", 1.0), out=np.zeros(len(given)), where=given > 0)
        if (signs := self._signs(sample)) is not None:
            spec["factors"][signs * spec.get("signs", 0.0) < 0] = np.inf  # the method itself asks for the other sign
            spec["signs"] = np.where(signs == 0, spec.get("signs", 0.0), signs)
        usual = PATH_TOL if levels > 1 and sample.problem.X.entries > MANY_CELLS else TOL
        tol = usual if self.tol is None else check_number("tol", self.tol, 0, 1, strict=True)
        return Recipe(**spec, tol=tol, max_sweeps=check_count("max_sweeps", self.max_sweeps, 1))

    def _points(self, engine: Engine, alphas: Floats) -> list[Point]:
        """Fit the model at each of these decreasing alphas."""
        if engine.problem.loss.family == SQUARE_ROOT:
            return adaptive.square_root_path(engine, alphas)
        return engine.solve(alphas)

    def _rotation(self, sample: Sample, recipe: Recipe) -> Rotation | None:
        """Return the change of basis that a group penalty needs, or None for a penalty on single columns."""
        return None

    def _solve_path(self, sample: Sample, values: Any) -> list[Solution]:
        recipe = self._full_recipe(sample, 100 if values is None else np.size(values))
        if is_very_tall((sample.problem.X.plain.rows, sample.problem.X.plain.count)):
            sample = replace(sample, problem=sample.problem.compressed())
        fit = self._piecewise_path if sample.problem.loss.piecewise_linear else self._engine_path
        if (rotation := self._rotation(sample, recipe)) is None:
            return fit(sample, recipe, values)
        return list(map(rotation.restore, fit(replace(sample, problem=rotation.problem), rotation.recipe, values)))

    def _alphas(self, sample: Sample, engine: Engine, values: Any) -> Floats:
        problem, recipe = engine.problem, engine.recipe
        largest = engine.largest_alpha
        ratios = (1e-4, 1e-2) if recipe.penalty.convex else (1e-3, 0.05)
        if problem.loss.family == SQUARE_ROOT:
            largest = largest / adaptive.noise(engine, engine.null[0])
            ratios = (1e-3, 0.3)
            pivotal = adaptive.pivotal_alpha if recipe.runs is None else adaptive.pivotal_group_alpha
            if values is not None:
                values = [pivotal(problem) if alpha is None else alpha for alpha in np.ravel(values)]
        elif not recipe.penalty.sparse or recipe.l1_ratio < 0.01:
            ratios = (1e-6, 1e-5)
        elif recipe.l1_ratio < 1:  # alpha has the unit of y, but the ridge in it must end small whatever that is
            ratios = (min(1e-4, 1e-4 / largest), 1e-2)
        return self._levels(sample, values, largest, ratios)

    def _engine_path(self, sample: Sample, recipe: Recipe, values: Any) -> list[Solution]:
        engine = Engine(sample.problem, recipe)
        alphas = self._alphas(sample, engine, values)
        order = np.argsort(-alphas, kind="stable")
        points = self._points(engine, alphas[order])
        return self._solutions(engine, alphas, [points[position] for position in np.argsort(order)])

    def _solution(self, engine: Engine, alpha: float, point: Point) -> Solution:
        problem = engine.problem
        ridge = problem.ridge + alpha * (1 - engine.recipe.l1_ratio)
        if alpha == 0 and ridge == 0 and engine.recipe.signs is None:  # QR keeps the digits that a Gram matrix loses
            fit = problem.refit((), np.flatnonzero(engine.usable))
            columns = fit.columns
            values = fit.coefficients
            point = Point(fit.coefficients, fit.intercept)
        else:
            columns, values = engine.coefficients(point)
        rest = {"ridge": ridge, "attributes": {"converged_": point.converged}}
        solution = Solution.of_coefficients(problem, columns, values, {"alpha": alpha}, point.intercept, **rest)
        if problem.loss.family != SQUARE_ROOT:
            return solution.with_penalty(problem, engine.penalty_at(alpha, columns, values))
        ridged = engine.penalty_at(0.0, columns, values)
        noise = np.sqrt(2 * (solution.loss * problem.unit + ridged))
        penalty = (engine.penalty_at(alpha * noise, columns, values) - ridged) / max(noise, 1e-300)
        return replace(solution, objective=float(noise + penalty))

    def _warn_unless_converged(self, solutions: list[Solution], advice: str) -> None:
        if failed := [f"{s.setting['alpha']:.6g}" for s in solutions if not s.attributes["converged_"]]:
            where = (
                ", ".join(failed)
                if len(failed) < 6
                else f"{failed[0]} and {len(failed) - 1} more, down to {failed[-1]}"
            )
            warnings.warn(
                f"{type(self).__name__} has not converged at alpha={where}. {advice}", ConvergenceWarning, stacklevel=7
            )

    def _solutions(self, engine: Engine, alphas: Floats, points: list[Point]) -> list[Solution]:
        solutions = [self._solution(engine, *fit) for fit in zip(alphas.tolist(), points, strict=True)]
        advice = (
            "Raise max_sweeps or tol."
            if engine.problem.loss.quadratic
            else "Some rows may be split off there: use a ridge."
        )
        self._warn_unless_converged(solutions, advice)
        return solutions

    def _piecewise_path(self, sample: Sample, recipe: Recipe, values: Any) -> list[Solution]:
        problem = sample.problem
        solutions = []
        program = PiecewiseProgram(problem, recipe)
        every = np.arange(problem.X.count)
        ratios = (1e-3, 0.05) if recipe.penalty.sparse else (1e-4, 1e-3)
        for alpha in self._levels(sample, values, program.largest_alpha(), ratios).tolist():
            coefficients, intercept = program.fit(alpha)
            solution = Solution.of_coefficients(problem, every, coefficients, {"alpha": alpha}, intercept)
            solutions.append(solution.with_penalty(problem, program.penalty_at(alpha, coefficients)))
        return solutions

    def why_no_global_minimum(self, sample: Sample) -> str:
        """Return why the search for the global minimum does not take this method's objective. Empty if it does."""
        recipe = self._full_recipe(sample)
        if not self._minimises_its_penalty or recipe.penalty.kind != PIECES:
            return f"The objective of {type(self).__name__} is not least squares with a penalty of quadratic pieces."
        if self._rotation(sample, recipe) is not None:
            return "A group penalty is not a sum over the coefficients, as the search for its global minimum needs."
        return ""

    def _warm_starts(self, engine: Engine, alphas: Floats) -> list[list[Point]]:
        """Return the fits of some local methods at these decreasing alphas."""
        return [engine.solve(alphas)]

    def objectives(self, sample: Sample, values: Any, constraints: Constraints | None) -> list[Objective]:
        """Return this method's objective at these alphas, or on its default grid, for an exact solve."""
        if reason := self.why_no_global_minimum(sample):
            raise InputError(reason)
        engine = Engine(sample.problem, self._full_recipe(sample, 100 if values is None else np.size(values)))
        box = box_of(sample, constraints, engine.allowed, engine.rows[SIGN])
        alphas = self._alphas(sample, engine, values)
        order = np.argsort(-alphas, kind="stable")
        paths = self._warm_starts(engine, alphas[order])
        objectives = []
        for alpha, position in zip(alphas.tolist(), np.argsort(order), strict=True):
            starts = np.zeros((len(paths), sample.problem.X.count))
            for start, path in zip(starts, paths, strict=True):
                columns, coefficients = engine.coefficients(path[position])
                start[columns] = coefficients
            objectives.append(Objective(alpha, engine.terms(alpha), box, list(starts)))
        return objectives
