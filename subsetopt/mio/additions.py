"""What a user has added to a public Pyomo model. Each part is read here, to be obeyed, or is refused.

The public model's bounds hold only up to its threshold, and the additions may leave no model that good. So it is never
solved itself: they are copied into a model whose bounds suit them.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.repn import generate_standard_repn

from subsetopt.constraints import kinds as side
from subsetopt.constraints.rows import Constraints
from subsetopt.core.problem import Refit
from subsetopt.errors import InputError
from subsetopt.mio.formulations import Formulation, finite
from subsetopt.numerics.arrays import indices
from subsetopt.numerics.tolerances import MIP_FEASIBILITY

READ = (pyo.Var, pyo.Constraint, pyo.SOSConstraint, pyo.Objective, pyo.Block)
INERT = (pyo.Param, pyo.Set, pyo.RangeSet, pyo.SetOf, pyo.Expression, pyo.BuildAction, pyo.BuildCheck, pyo.BooleanVar)
WIDEST = 1e9  # ratio of two weights in a row; a solver takes the smaller of a wider pair for 0

Term = tuple[float, tuple[Any, ...]]  # a weight, and one variable or two


@dataclass(frozen=True)
class _Row:
    name: str
    terms: list[Term]
    low: float
    high: float


def _state(variable: Any) -> tuple[float, float]:
    """Return a variable's lower and upper bounds. The range is empty if it is fixed outside its bounds."""
    low, high = variable.bounds
    low = -np.inf if low is None else low
    high = np.inf if high is None else high
    return (max(low, variable.value), min(high, variable.value)) if variable.fixed else (low, high)


def _read_row(constraint: Any) -> _Row:
    parts = generate_standard_repn(constraint.body)
    if parts.nonlinear_expr is not None:
        raise InputError(f"{constraint.name} is not linear or quadratic, as a MIP solver needs.")
    terms = [(float(w), (v,)) for w, v in zip(parts.linear_coefs, parts.linear_vars, strict=True)]
    terms += [(float(w), tuple(pair)) for w, pair in zip(parts.quadratic_coefs, parts.quadratic_vars, strict=True)]
    if not np.isfinite([parts.constant, *(weight for weight, _ in terms)]).all():
        raise InputError(f"{constraint.name} has a weight that is not a finite number.")
    low = -np.inf if constraint.lb is None else constraint.lb - parts.constant
    high = np.inf if constraint.ub is None else constraint.ub - parts.constant
    low, high = (0.0 if abs(end) <= 1e-12 * abs(parts.constant) else end for end in (low, high))  # rounding
    return _Row(constraint.name, [term for term in terms if term[0]], low, high)


class Original:
    """A snapshot of a public Pyomo model as it was built, used to detect the user's changes."""

    def __init__(self, built: Formulation) -> None:
        self.built = built
        model = built.model
        self.stated = {id(c): (c, c.expr) for c in model.component_data_objects((pyo.Constraint, pyo.Objective))}
        self.sets = {id(sos) for sos in model.component_data_objects(pyo.SOSConstraint)}
        self.variables = {id(v): (v, v.domain, _state(v)) for v in model.component_data_objects(pyo.Var)}

    def check(self) -> None:
        """Refuse components that would be ignored, and changes to the model's own parts."""
        model = self.built.model
        for component in model.component_objects(active=True):
            inert = component.ctype in INERT or (component.ctype is pyo.Suffix and not component.export_enabled())
            if component.ctype not in READ and not inert:
                raise InputError(
                    f"{component.name} is a {component.ctype.__name__}, which cannot be solved or written here. State "
                    "it in constraints and variables first; Pyomo's transformations 'gdp.bigm' and "
                    "'core.logical_to_linear' do that for disjunctions and logic."
                )
        objectives = list(model.component_data_objects(pyo.Objective, active=True))
        if len(objectives) != 1 or not self._intact(objectives[0]) or not objectives[0].is_minimizing():
            raise InputError("The objective was changed, so no certificate can be given. Solve `model` with Pyomo.")
        rows = model.component_data_objects((pyo.Constraint, pyo.SOSConstraint), active=True)
        kept = sum(self._intact(row) or id(row) in self.sets for row in rows)
        retyped = any(variable.domain is not domain for variable, domain, _ in self.variables.values())
        if kept + 1 < len(self.stated) + len(self.sets) or retyped:
            raise InputError(
                "The model's own rows or variables were changed, so no certificate can be given. "
                "Solve `model` with Pyomo."
            )

    def _intact(self, item: Any) -> bool:
        return id(item) in self.stated and item.expr is self.stated[id(item)][1]

    def added_rows(self) -> Iterator[_Row]:
        """The added constraints, and a row for each of the model's variables that was fixed or given new bounds."""
        for constraint in self.built.model.component_data_objects(pyo.Constraint, active=True):
            if id(constraint) not in self.stated:
                yield _read_row(constraint)
        for variable, _, (old_low, old_high) in self.variables.values():
            low, high = (variable.value, variable.value) if variable.fixed else _state(variable)
            if variable.fixed or (low, high) != (old_low, old_high):
                low = -np.inf if low == old_low and not variable.fixed else low
                high = np.inf if high == old_high and not variable.fixed else high
                yield _Row(f"The range of {variable.name}", [(1.0, (variable,))], low, high)

    def added_sets(self) -> list[Any]:
        every = self.built.model.component_data_objects(pyo.SOSConstraint, active=True)
        return [sos for sos in every if id(sos) not in self.sets]


class Additions:
    """The user's constraints. Those that are like side constraints join them, and so get exact refits.

    Attributes
    ----------
    constraints : the side constraints, with those of the user's rows that are linear in z alone or in b alone
    rows, sets : the other rows, and the special ordered sets
    variables : the user's own variables in those
    columns : the columns whose coefficients are in those
    """

    def __init__(self, original: Original, given: Constraints | None) -> None:
        original.check()
        self.public = public = original.built
        self.feature_of = {id(z): int(feature) for z, feature in zip(public.z, public.features, strict=True)}
        self.column_of = {id(b): int(column) for b, column in zip(public.b, public.columns, strict=True)}
        self.unit_of = {id(b): float(unit) for b, unit in zip(public.b, public.units, strict=True)}
        self.rows: list[_Row] = []
        self.sets = original.added_sets()
        self.constraints = self._sort(original.added_rows(), given)
        named = {id(v): v for row in self.rows for _, factors in row.terms for v in factors}
        named |= {id(v): v for sos in self.sets for v in sos.get_variables()}
        self.columns = indices(sorted(self.column_of[key] for key in named if key in self.column_of))
        self.variables = [v for key, v in named.items() if key not in self.feature_of and key not in self.column_of]
        self.kept = [variable.value for variable in self.variables]
        for variable in self.variables:
            if id(variable) in original.variables:
                raise InputError(f"{variable.name} is internal. Constrain `selected` and `coefficient` instead.")
            if not (variable.is_continuous() or variable.is_integer()):
                raise InputError(f"The domain of {variable.name} must be a range of real or of whole numbers.")
        for sos in self.sets:
            if sos.level not in (1, 2):
                raise InputError(f"{sos.name} is an SOS constraint of level {sos.level}. Solvers take 1 or 2.")

    def __bool__(self) -> bool:
        """Return whether there are added rows or SOS sets beyond those merged into `constraints`."""
        return bool(self.rows or self.sets)

    def _sort(self, rows: Iterator[_Row], given: Constraints | None) -> Constraints | None:
        problem = self.public.problem
        selection: list[side.Row] = []
        coefficients: list[side.Row] = []
        for row in rows:
            weights = {id(factors[0]): weight for weight, factors in row.terms if len(factors) == 1}
            is_linear = len(weights) == len(row.terms)
            if is_linear and weights.keys() <= self.feature_of.keys():
                selection.append(({self.feature_of[key]: w for key, w in weights.items()}, row.low, row.high))
            elif is_linear and weights.keys() <= self.column_of.keys() and problem.loss.quadratic:
                scaled = {self.column_of[key]: w * self.unit_of[key] for key, w in weights.items()}
                coefficients.append((scaled, row.low, row.high))
            else:
                self.rows.append(row)
        if not selection and not coefficients:
            return given
        new = Constraints(
            side.stack(selection, np.ones(problem.features)),
            side.stack(coefficients, np.ones(problem.X.count)),
            problem.owner,
        )
        return given.joined(new) if given else new

    def _peak(self, row: _Row, weights: list[float]) -> float:
        """The weight that sets a row's scale: the largest on a coefficient, or else on a continuous variable."""
        for counts in (lambda v: id(v) in self.column_of, lambda v: v.is_continuous()):
            sizes = [abs(w) for w, (_, factors) in zip(weights, row.terms, strict=True) if any(map(counts, factors))]
            if sizes:
                return max(sizes)
        return max(map(abs, weights))

    def add_to(self, formulation: Formulation) -> None:
        """State `rows` and `sets` in another formulation of the same problem, which has every feature."""
        model = formulation.model
        units = dict(zip(formulation.columns.tolist(), formulation.units, strict=True))

        def image(variable: Any) -> Any:
            if id(variable) in self.feature_of:
                return model.z[self.feature_of[id(variable)]]
            return model.b[self.column_of[id(variable)]] if id(variable) in self.column_of else variable

        def ratio(variable: Any) -> float:
            key = id(variable)
            return self.unit_of[key] / float(units[self.column_of[key]]) if key in self.column_of else 1.0

        if self.variables:
            model.of_the_user = pyo.Reference(self.variables)
        model.added = pyo.ConstraintList()
        for row in self.rows:
            weights = [weight * prod(map(ratio, factors)) for weight, factors in row.terms]
            if max(map(abs, weights)) > WIDEST * min(map(abs, weights)):
                raise InputError(
                    f"{row.name} has weights more than {WIDEST:.0e} apart on the model's scale, which a MIP solver "
                    "cannot handle. Rescale its variables."
                )
            peak = self._peak(row, weights)
            products = (prod(map(image, factors)) for _, factors in row.terms)
            body = pyo.quicksum(w / peak * product for w, product in zip(weights, products, strict=True))
            if np.isfinite([row.low, row.high]).any():
                model.added.add((finite(row.low / peak), body, finite(row.high / peak)))
        for number, sos in enumerate(self.sets):
            members, order = zip(*sos.get_items(), strict=True)
            stated = [image(member) for member in members], list(order)
            model.add_component(f"added_set_{number}", pyo.SOSConstraint(rule=lambda _, s=stated: s, sos=sos.level))

    def hold(self, fit: Refit) -> bool:
        """Return whether this fit satisfies `rows` and `sets` at the current values of the user's variables."""
        coefficients = dict(zip(fit.columns.tolist(), fit.coefficients.tolist(), strict=True))

        def value(variable: Any) -> float:
            key = id(variable)
            if key in self.feature_of:
                return float(self.feature_of[key] in fit.support)
            if key in self.column_of:
                return coefficients.get(self.column_of[key], 0.0) * self.unit_of[key]
            return float(round(variable.value) if variable.is_integer() else variable.value)

        for row in self.rows:
            terms = [weight * prod(map(value, factors)) for weight, factors in row.terms]
            size = sum(map(abs, terms))
            if any(variable.is_continuous() for _, factors in row.terms for variable in factors):
                slack = MIP_FEASIBILITY * (size + self._peak(row, [weight for weight, _ in row.terms]))
            else:
                slack = 1e-12 * size
            if not row.low - slack <= sum(terms) <= row.high + slack:
                return False
        for sos in self.sets:
            ordered = sorted(sos.get_items(), key=lambda item: item[1])
            nonzero = np.flatnonzero([abs(value(member)) > MIP_FEASIBILITY for member, _ in ordered])
            if len(nonzero) and nonzero[-1] - nonzero[0] >= sos.level:
                return False
        return True

    def keep(self) -> None:
        """Remember the values of the user's variables as those of the best model."""
        self.kept = [variable.value for variable in self.variables]

    def restore(self) -> None:
        for variable, value in zip(self.variables, self.kept, strict=True):
            variable.set_value(value, skip_validation=True)
