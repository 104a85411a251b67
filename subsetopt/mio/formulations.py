"""The Pyomo models. docs/solvers.md gives their mathematics.

Each has a binary `z[feature]`. All but the cutting-plane master have a coefficient `b[column]`. Values
are scaled so that the optimum is near 100, because solvers' tolerances are absolute.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.core.expr import LinearExpression, MonomialTermExpression

from subsetopt.constraints.rows import Constraints, Rows
from subsetopt.core.clock import Clock
from subsetopt.core.problem import Problem, Refit
from subsetopt.errors import InputError
from subsetopt.mio.big_m import proved_bounds, refusal, usable_bounds
from subsetopt.mio.cuts import Cut, Cutter
from subsetopt.mio.presolve import Lifted, Reduction
from subsetopt.numerics.arrays import Floats, Ints, Support, indices
from subsetopt.numerics.qr import triangle
from subsetopt.numerics.tolerances import MIP_LEAST_WEIGHT


class OutOfTime(Exception):
    """The time ran out while a model was being built or loaded."""


def linear(weights: Floats, variables: list[Any]) -> Any:
    used = np.flatnonzero(weights)
    terms = zip(weights[used].tolist(), (variables[position] for position in used), strict=True)
    return LinearExpression([MonomialTermExpression(term) for term in terms])


def finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


class Formulation:
    """The base MIP model: binary z for at most k features, with included ones fixed and side constraints on z."""

    def __init__(self, reduction: Reduction, constraints: Constraints | None, clock: Clock) -> None:
        self.reduction = reduction
        self.problem = reduction.problem
        self.constraints = constraints
        self.clock = clock
        self.features = indices(reduction.features)
        self.scale = 100 / reduction.typical
        self.model = model = pyo.ConcreteModel(name="subsetopt")
        model.z = pyo.Var(self.features.tolist(), domain=pyo.Binary)
        for feature in reduction.included:
            model.z[feature].setlb(1)
        self.z = list(model.z.values())
        model.size = pyo.Constraint(expr=linear(np.ones(len(self.z)), self.z) <= reduction.k)
        model.side = pyo.ConstraintList()
        model.cuts = pyo.ConstraintList()
        model.rows = pyo.ConstraintList()
        self.columns, self.units = indices([]), np.empty(0)  # a coefficient is its b divided by its unit
        self.b: list[Any] = []
        self.derived: list[tuple[Any, Callable[[], float]]] = []  # each further variable, and its value given b and z
        self.contradictory = False
        if constraints is not None:
            selection = replace(constraints.selection, matrix=constraints.selection.matrix[:, self.features])
            self._add_rows(selection, self.z, np.full((2, len(self.z)), [[0.0], [1.0]]))
            self._require_features(constraints.coefficients)

    def _add_rows(self, rows: Rows, variables: list[Any], limits: Floats) -> None:
        """Add linear constraints, relaxing their bounds by the worst case of any terms too small for a solver."""
        matrix = rows.matrix.tocsr()
        for row, (low, high) in enumerate(zip(rows.low, rows.high, strict=True)):
            if self.clock.expired:
                raise OutOfTime
            part = slice(*matrix.indptr[row : row + 2])
            weights, positions = matrix.data[part], matrix.indices[part]
            if low > high or not len(weights):
                self.contradictory |= low > 0 or high < 0
                continue
            peak = np.abs(weights).max()
            seen = np.abs(weights) >= MIP_LEAST_WEIGHT * peak
            if not seen.all():
                reach = weights[~seen] * limits[:, positions[~seen]]
                low, high = low - reach.max(axis=0).sum(), high - reach.min(axis=0).sum()
            if np.isfinite([low, high]).any():
                body = linear(weights[seen] / peak, [variables[position] for position in positions[seen]])
                self.model.side.add((finite(low / peak), body, finite(high / peak)))

    def _require_features(self, rows: Rows) -> None:
        """For each coefficient constraint that b = 0 violates, require one of its features to be selected."""
        for row in np.flatnonzero(rows.exclude_zero):
            needed = np.isin(self.features, self.problem.owner[rows.matrix[[row]].indices])
            if needed.any():
                self.model.side.add(linear(needed * 1.0, self.z) >= 1)
            else:
                self.contradictory = True

    def add_coefficients(self, columns: Ints, units: Floats, limits: Floats, constraints: Constraints | None) -> None:
        """Give these columns a variable b within these limits, and state the side constraints on them."""
        self.columns = columns
        self.units = units
        self.model.b = pyo.Var(columns.tolist())
        self.b = list(self.model.b.values())
        for b, (low, high) in zip(self.b, limits.T, strict=True):
            self.contradictory |= low > high
            b.bounds = finite(low), finite(max(low, high))
        if constraints is not None:
            rows = constraints.coefficients
            self._add_rows(replace(rows, matrix=rows.matrix[:, columns].multiply(1 / units)), self.b, limits)

    def link_by_sos1(self, features: Ints) -> None:
        """Add SOS1 constraints so that at most one of each coefficient and its 1 - z is nonzero."""
        model = self.model
        model.off = pyo.Var(features.tolist(), domain=pyo.Binary)
        for feature in features.tolist():
            model.rows.add(model.off[feature] + model.z[feature] == 1)
            self.derived.append((model.off[feature], lambda z=model.z[feature]: 1 - z.value))  # type: ignore[misc]
        pairs = {c: ([model.b[c], model.off[int(self.problem.owner[c])]], [1, 2]) for c in self.columns.tolist()}
        model.either = pyo.SOSConstraint(list(pairs), rule=lambda _, column: pairs[column], sos=1)

    def support(self) -> Support:
        """The features that the model's variables now select."""
        return tuple(int(f) for f, z in zip(self.features, self.z, strict=True) if (z.value or 0) > 0.5)

    def as_solved(self, fit: Refit) -> Refit:
        """Return the fit with its coefficients, intercept and value taken from the solver's current solution."""
        present = {
            c: (b.value or 0.0) / unit for c, b, unit in zip(self.columns.tolist(), self.b, self.units, strict=True)
        }
        values = np.array([present.get(column, 0.0) for column in fit.columns.tolist()])
        intercept = self.model.intercept.value if hasattr(self.model, "intercept") else fit.intercept
        value = self.problem.loss_at(fit.columns, values, intercept) + self.problem.ridges[fit.columns] @ values**2
        return replace(fit, coefficients=values, intercept=intercept, value=float(value))

    def load(self, fit: Refit) -> None:
        """Set every variable to its value at this model."""
        for feature, z in zip(self.features.tolist(), self.z, strict=True):
            if not z.fixed:
                z.set_value(float(feature in fit.support), skip_validation=True)

    def refine(self, support: Support, fit: Refit | None) -> list[Any]:
        """Add rows that make the model exact at a support that it underrated, and return them."""
        return []

    def forbid(self, support: Support) -> Any:
        """Add a row that rules out exactly this selection."""
        signs = np.where(np.isin(self.features, support), 1.0, -1.0)
        return self.model.cuts.add(linear(signs, self.z) <= len(support) - 1)


class Master(Formulation):
    """The pure-binary outer approximation: minimise `value` above the cuts found so far."""

    def __init__(self, reduction: Reduction, constraints: Constraints | None, clock: Clock, cutter: Cutter) -> None:
        super().__init__(reduction, constraints, clock)
        self.cutter, model = cutter, self.model
        model.value_bound = pyo.Var(bounds=(reduction.lower_bound * self.scale, 3 * reduction.threshold * self.scale))
        model.objective = pyo.Objective(expr=model.value_bound)
        self.cuts: list[Cut] = []
        for residual in reduction.seeds:
            self.add(self.cutter.from_residual(residual))

    def add(self, cut: Cut) -> Any:
        self.cuts.append(cut)
        body = linear(np.append(cut.slopes * self.scale, 1.0), [*self.z, self.model.value_bound])
        return self.model.cuts.add(body >= cut.constant * self.scale)

    def load(self, fit: Refit) -> None:
        super().load(fit)
        self.model.value_bound.set_value(max(fit.value, self.reduction.lower_bound) * self.scale, skip_validation=True)

    def refine(self, support: Support, fit: Refit | None) -> list[Any]:
        return [self.add(cut) for cut in self.cutter.at_support(support)]


class Regression(Formulation):
    """Coefficients tied to the selection by "big_m", "sos1" or "perspective".

    With `outer`, each square is replaced by its tangents, for a solver that takes only linear rows.
    """

    def __init__(
        self, reduction: Reduction, constraints: Constraints | None, clock: Clock, link: str, outer: bool
    ) -> None:
        super().__init__(reduction, constraints, clock)
        problem = self.problem
        model = self.model
        self.link = link
        self.outer = outer
        columns = problem.columns_of(self.features)
        columns = columns[problem.norms[columns] > 0]
        self.unit = float(np.sqrt(self.scale)) if problem.loss.quadratic else 1.0  # of the residuals
        # A heavy ridge keeps a coefficient so small that it would hide in the tolerances, unless its unit grows too.
        units = np.maximum(self.unit, np.sqrt(problem.ridges[columns] * self.scale))
        proved = proved_bounds(reduction, constraints, clock.share(1.0 if link == "big_m" else 0.1))
        self.limits = usable_bounds(reduction, proved[:, columns]) * units
        if link == "big_m" and not np.isfinite(self.limits).all():
            if clock.expired:
                raise OutOfTime
            raise InputError(refusal(reduction, proved[:, columns]))
        if link == "perspective" and reduction.lifted is None:
            raise InputError(
                "The perspective formulation needs a ridge, or full-rank columns with a diagonal to spare. "
                "Use solver='sos1', solver='cutting_plane', or a ridge."
            )
        self.lifted = reduction.lifted if link == "perspective" and reduction.lifted else Lifted(problem)
        self.add_coefficients(columns, units, self.limits, constraints)
        self.owners = [model.z[feature] for feature in problem.owner[columns].tolist()]
        model.extra = pyo.VarList()
        self.squares: list[tuple[Any, Any]] = []
        self._link()
        loss = self._squared_loss() if problem.loss.quadratic else self._piecewise_loss(problem)
        model.objective = pyo.Objective(expr=loss + self._ridge())

    def _variable(self, value: Callable[[], float], low: float | None = 0.0, high: float | None = None) -> Any:
        variable = self.model.extra.add()
        variable.bounds = low, high
        self.derived.append((variable, value))
        return variable

    def _link(self) -> None:
        model = self.model
        widest = np.abs(self.limits).max(axis=0, initial=0)
        if self.link != "sos1":
            for b, z, (low, high) in zip(self.b, self.owners, self.limits.T, strict=True):
                if np.isfinite([low, high]).all():
                    model.rows.add(b <= max(high, 1e-6) * z)
                    model.rows.add(b >= min(low, -1e-6) * z)
            return
        self.link_by_sos1(self.features)
        if len(widest) and np.isfinite(widest).all():  # the l1 bound of Bertsimas, King and Mazumder
            sizes = [self._variable(lambda b=b: abs(b.value)) for b in self.b]  # type: ignore[misc]
            for b, size in zip(self.b, sizes, strict=True):
                model.rows.add(size >= b)
                model.rows.add(size >= -b)
            by_feature = np.bincount(self.problem.owner[self.columns], widest)
            model.rows.add(sum(sizes) <= np.sort(by_feature)[::-1][: self.reduction.k].sum())

    def _square(self, root: Any, reach: float) -> Any:
        """Return root^2, or with `outer` a variable above its tangents. `reach` is about the largest |root|."""
        if not self.outer:
            return root**2
        square = self._variable(lambda: pyo.value(root) ** 2)
        self.squares.append((root, square))
        for point in reach * np.array([0.03, 0.07, 0.12, 0.2, 0.3, 0.45, 0.7]):
            self._tangent(root, square, point)
            self._tangent(root, square, -point)
        return square

    def _tangent(self, root: Any, square: Any, point: float) -> Any:
        return self.model.cuts.add(square - 2 * point * root >= -(point**2)) if abs(point) > 1e-4 else None

    def _fitted(self, rows: Floats) -> Iterable[Any]:
        for row in rows:
            if self.clock.expired:
                raise OutOfTime
            yield linear(np.where(np.abs(row) > 1e-15, row, 0.0) * self.unit / self.units, self.b)

    def _squared_loss(self) -> Any:
        """Build the squared loss, with a residual per row of the QR factor of [X y], or of the data if fewer."""
        lifted = self.lifted
        block = np.vstack(
            [lifted.problem.X.take(self.columns), lifted.problem.y * np.sqrt(lifted.factor) * self.unit]
        ).T
        block = triangle(np.ascontiguousarray(block.T)).T if len(block) > len(self.columns) else block
        constant = block[len(self.columns) :, -1] @ block[len(self.columns) :, -1] + lifted.offset * self.scale
        reach = np.sqrt(max(self.reduction.threshold * self.scale - constant, 0.0)) + 1e-4
        squares = []
        for fitted, target in zip(self._fitted(block[: len(self.columns), :-1]), block[:, -1].tolist(), strict=False):
            residual = self._variable(lambda f=fitted, t=target: t - pyo.value(f), -reach, reach)  # type: ignore[misc]
            self.model.rows.add(fitted + residual == target)
            squares.append(self._square(residual, min(reach, np.sqrt(max(120 - constant, 1.0)))))
        return float(constant) + pyo.quicksum(squares)

    def _piecewise_loss(self, problem: Problem) -> Any:
        free = None if problem.centred else 0.0
        self.model.intercept = intercept = pyo.Var(bounds=(free, free))
        parts = []
        rows = (problem.X.take(self.columns) / problem.root_weights).T
        for fitted, target in zip(self._fitted(rows), problem.target.tolist(), strict=True):
            residual = target - intercept - fitted
            parts += [self._variable(lambda r=residual, s=s: max(s * pyo.value(r), 0.0)) for s in (1, -1)]  # type: ignore[misc]
            self.model.rows.add(fitted + intercept + parts[-2] - parts[-1] == target)
        low, high = problem.loss.box(problem.target)
        return linear(self.scale * (problem.weights * np.array([high, -low])).T.ravel(), parts)

    def _ridge(self) -> Any:
        roots = np.sqrt(self.lifted.problem.ridges[self.columns] * self.scale) / self.units
        terms = []
        for b, z, root, limits in zip(self.b, self.owners, roots.tolist(), self.limits.T, strict=True):
            if root > 0 and self.link == "perspective":
                terms.append(self._variable(lambda b=b, root=root: (root * b.value) ** 2))  # type: ignore[misc]
                self.model.rows.add(root**2 * b**2 <= terms[-1] * z)
            elif root > 0:
                terms.append(self._square(root * b, min(root * np.abs(limits).max(), 10.0)))
        return pyo.quicksum(terms)

    def load(self, fit: Refit) -> None:
        super().load(fit)
        values = np.zeros(self.problem.X.count)
        values[fit.columns] = fit.coefficients
        for b, value in zip(self.b, (values[self.columns] * self.units).tolist(), strict=True):
            if not b.fixed:
                b.set_value(value, skip_validation=True)
        if not self.problem.loss.quadratic:
            self.model.intercept.set_value(fit.intercept, skip_validation=True)
        for variable, value_of in self.derived:
            variable.set_value(value_of(), skip_validation=True)

    def refine(self, support: Support, fit: Refit | None) -> list[Any]:
        """Add and return tangent cuts at the fit, which make the outer approximation exact there."""
        if fit is not None:
            self.load(fit)
        rows = (self._tangent(root, square, pyo.value(root)) for root, square in self.squares)
        return [row for row in rows if row is not None]
