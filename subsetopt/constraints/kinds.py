"""Side constraints in the user's terms. Features go by name or index, and coefficients are in original units."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from subsetopt.constraints.rows import Constraints, Rows
from subsetopt.core.problem import Problem
from subsetopt.data.design import Design
from subsetopt.errors import InfeasibleError, InputError, check_count, check_number

Row = tuple[dict[int, float], float, float]
MAX_PAIRS = 500_000


class Constraint:
    """A set of linear rows, over the selection or over the coefficients."""

    on_coefficients: ClassVar[bool] = False

    def rows(self, design: Design, problem: Problem) -> Iterator[Row]:
        raise NotImplementedError


def _weights(given: Any, design: Design, role: str) -> Iterator[tuple[Any, float]]:
    if hasattr(given, "items"):
        pairs = list(given.items())
    elif len(pairs := list(enumerate(given))) != design.encoding.count:
        raise InputError(f"{role} needs a dict by name, or one number for each of {design.encoding.count} features.")
    return ((key, check_number(f"{role}'s weight of {key!r}", weight, -math.inf)) for key, weight in pairs)


def _limits(low: float | None, high: float | None) -> tuple[float, float]:
    least = -math.inf if low in (None, -math.inf) else check_number("low", low, -math.inf)
    most = math.inf if high in (None, math.inf) else check_number("high", high, -math.inf)
    if least > most:
        raise InfeasibleError(f"A constraint is infeasible: its low, {least:g}, is above its high, {most:g}.")
    return least, most


@dataclass(frozen=True)
class _Count(Constraint):
    count: int
    features: Any

    sides: ClassVar[tuple[bool, bool]]

    def rows(self, design: Design, problem: Problem) -> Iterator[Row]:
        count = check_count("count", self.count)
        members = design.locate(self.features, type(self).__name__)
        yield (dict.fromkeys(members, 1.0), count if self.sides[0] else -math.inf, count if self.sides[1] else math.inf)


class AtMost(_Count):
    """At most `count` of these features are selected.

    Parameters
    ----------
    count : int
        The number of these features that the model may or must hold.
    features : names or indices
        The features that it applies to.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from subsetopt import BestSubset
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> BestSubset(k=3, constraints=[AtMost(1, ["bmi", "bp"])]).fit(X, y).selected_
    ['bmi', 's1', 's5']
    """

    sides = (False, True)


class AtLeast(_Count):
    """At least `count` of these features are selected.

    Parameters
    ----------
    count : int
        The number of these features that the model may or must hold.
    features : names or indices
        The features that it applies to.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from subsetopt import BestSubset
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> BestSubset(k=3, constraints=[AtLeast(1, ["age", "sex"])]).fit(X, y).selected_
    ['sex', 'bmi', 's5']
    """

    sides = (True, False)


class Exactly(_Count):
    """Exactly `count` of these features are selected.

    Parameters
    ----------
    count : int
        The number of these features that the model may or must hold.
    features : names or indices
        The features that it applies to.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from subsetopt import BestSubset
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> BestSubset(k=3, constraints=[Exactly(2, ["s1", "s3", "s5"])]).fit(X, y).selected_
    ['bmi', 's1', 's5']
    """

    sides = (True, True)


@dataclass(frozen=True)
class Requires(Constraint):
    """If `feature` is selected, so is each of `needs`.

    Parameters
    ----------
    feature, needs : names or indices
        The first may be selected only beside the second.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from subsetopt import BestSubset
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> BestSubset(k=3, constraints=[Requires("s5", "age")]).fit(X, y).selected_
    ['age', 'bmi', 's5']
    """

    feature: Any
    needs: Any

    def rows(self, design: Design, problem: Problem) -> Iterator[Row]:
        for child in design.locate(self.feature, "Requires"):
            for parent in set(design.locate(self.needs, "Requires")) - {child}:
                yield {child: 1.0, parent: -1.0}, -math.inf, 0.0


def _named_parents(name: str, names: set[str]) -> list[str]:
    readings = [[name[:i], name[i + 1 :]] for i, mark in enumerate(name) if mark in ": *"]
    if name.endswith("^2"):
        readings.append([name[:-2]])
    return [parent for parents in readings if names.issuperset(parents) for parent in parents]


@dataclass(frozen=True)
class Hierarchy(Constraint):
    """Strong hierarchy: a product requires its parts, and a power the lower powers.

    The terms of a formula and of `QuadraticTerms` know what they are made of. Any other column goes by its name:
    "a:b", "a b" or "a*b" requires a and b, and "a^2" requires a.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from subsetopt import BestSubset
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> X["age:s5"] = X["s5"] + X["bmi"]
    >>> BestSubset(k=3, constraints=[Hierarchy()]).fit(X, y).selected_
    ['bmi', 'bp', 's5']
    """

    def rows(self, design: Design, problem: Problem) -> Iterator[Row]:
        encoding = design.encoding
        found = False
        names = set(encoding.names)
        for feature, name in enumerate(encoding.names):
            parents = encoding.parents[feature] if feature in encoding.parents else _named_parents(name, names)
            if parents:
                found = True
                yield from Requires(feature, set(parents)).rows(design, problem)
        if not found and encoding.formula:
            raise InputError("Hierarchy finds no term of the formula that is a product or a power of its other terms.")
        if not found:
            raise InputError("Hierarchy finds no feature named like 'a:b' or 'a^2'. Use Requires for other names.")


@dataclass(frozen=True)
class LinearSelection(Constraint):
    """low <= the sum of the selected features' weights <= high.

    Parameters
    ----------
    weights : a dict by name, or one number for each feature
        The multiplier of each feature in the sum.
    low, high : float or None
        The limits. None leaves that side open.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from subsetopt import BestSubset
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> BestSubset(k=3, constraints=[LinearSelection({"bmi": 1, "s5": 1}, high=1)]).fit(X, y).selected_
    ['bmi', 'bp', 's3']
    """

    weights: Any
    low: float | None = None
    high: float | None = None

    def rows(self, design: Design, problem: Problem) -> Iterator[Row]:
        row: dict[int, float] = {}
        for key, weight in _weights(self.weights, design, "The constraint"):
            for feature in design.locate(key, "The constraint"):
                row[feature] = row.get(feature, 0.0) + weight
        yield row, *_limits(self.low, self.high)


@dataclass(frozen=True)
class Budget(Constraint):
    """The selected features cost at most `limit`. A feature that `costs` does not name is free.

    Parameters
    ----------
    costs : a dict by name, or one number for each feature
        What each feature costs if it is selected.
    limit : float
        The largest total cost.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from subsetopt import BestSubset
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> BestSubset(k=3, constraints=[Budget({"bp": 2, "s5": 10}, 5)]).fit(X, y).selected_
    ['bmi', 'bp', 's3']
    """

    costs: Any
    limit: float

    def rows(self, design: Design, problem: Problem) -> Iterator[Row]:
        return LinearSelection(self.costs, high=self.limit).rows(design, problem)


@dataclass(frozen=True)
class MaxCorrelation(Constraint):
    """No two selected features have columns whose absolute correlation is above `limit`.

    Parameters
    ----------
    limit : float
        No two selected features have a larger absolute correlation.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from subsetopt import BestSubset
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> BestSubset(k=3, constraints=[MaxCorrelation(0.4)]).fit(X, y).selected_
    ['bmi', 'bp', 's3']
    """

    limit: float

    def rows(self, design: Design, problem: Problem) -> Iterator[Row]:
        limit = check_number("limit", self.limit, 0, 1)
        every = np.arange(problem.X.count)
        pairs = set()
        means = problem.X.correlate(problem.root_weights)
        spreads = np.sqrt(np.maximum(problem.norms - means**2, 0))
        for part in np.array_split(every, 1 + len(every) // 500):
            excess = np.abs(problem.X.gram(part, every) - np.outer(means[part], means))
            excess -= limit * np.outer(spreads[part], spreads) + 1e-12
            left, right = np.nonzero(excess > 0)
            pairs |= {(a, b) for a, b in zip(problem.owner[part[left]], problem.owner[right], strict=True) if a < b}
            if len(pairs) > MAX_PAIRS:
                raise InputError(f"More than {MAX_PAIRS:,} pairs are correlated above {limit}. Raise the limit.")
        return (({one: 1.0, other: 1.0}, -math.inf, 1.0) for one, other in sorted(pairs))


@dataclass(frozen=True)
class LinearCoefficients(Constraint):
    """low <= the sum of weight * coefficient <= high. An unselected feature's coefficient is 0.

    Parameters
    ----------
    weights : a dict by name, or one number for each feature
        The multiplier of each feature in the sum.
    low, high : float or None
        The limits. None leaves that side open.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from subsetopt import BestSubset
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> BestSubset(k=3, constraints=[LinearCoefficients({"bp": 1, "s5": 1}, high=400)]).fit(X, y).selected_
    ['bmi', 's3', 's5']
    """

    weights: Any
    low: float | None = None
    high: float | None = None

    on_coefficients = True

    def rows(self, design: Design, problem: Problem) -> Iterator[Row]:
        row: dict[int, float] = {}
        for key, weight in _weights(self.weights, design, "The constraint"):
            for column in design.encoding.locate_columns(key, "The constraint"):
                row[column] = row.get(column, 0.0) + weight
        yield row, *_limits(self.low, self.high)


@dataclass(frozen=True)
class Bounds(Constraint):
    """Each coefficient of these features lies in [low, high]. A range without 0 forces the feature in.

    Parameters
    ----------
    features : names or indices
        The features that it applies to.
    low, high : float or None
        The limits. None leaves that side open.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from subsetopt import BestSubset
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> BestSubset(k=3, constraints=[Bounds("age", low=1)]).fit(X, y).selected_
    ['age', 'bmi', 's5']
    """

    features: Any
    low: float | None = None
    high: float | None = None

    on_coefficients = True

    def rows(self, design: Design, problem: Problem) -> Iterator[Row]:
        return (
            ({column: 1.0}, *_limits(self.low, self.high))
            for column in design.encoding.locate_columns(self.features, "Bounds")
        )


@dataclass(frozen=True)
class Sign(Constraint):
    """The coefficients of these features are not negative (sign=1), or not positive (sign=-1).

    Parameters
    ----------
    features : names or indices
        The features that it applies to.
    sign : {1, -1}
        1 keeps the coefficients at 0 or above, and -1 at 0 or below.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from subsetopt import BestSubset
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> BestSubset(k=3, constraints=[Sign("bp", -1)]).fit(X, y).selected_
    ['bmi', 's1', 's5']
    """

    features: Any
    sign: int = 1

    on_coefficients = True

    def rows(self, design: Design, problem: Problem) -> Iterator[Row]:
        if self.sign not in (1, -1):
            raise InputError(f"sign must be 1 or -1; got {self.sign!r}.")
        return Bounds(self.features, *((0, None) if self.sign > 0 else (None, 0))).rows(design, problem)


def stack(rows: list[Row], units: Any) -> Rows:
    """Rows in the solver's units, each scaled to a largest weight of one: solvers mishandle extreme ones."""
    entries = [(i, j, weight * units[j]) for i, (row, _, _) in enumerate(rows) for j, weight in row.items()]
    where = np.array([e[:2] for e in entries], dtype=np.int64).reshape(-1, 2)
    values = np.array([e[2] for e in entries])
    peaks = np.zeros(len(rows))
    np.maximum.at(peaks, where[:, 0], np.abs(values))
    peaks[peaks == 0] = 1.0
    matrix = sparse.csr_array((values / peaks[where[:, 0]], tuple(where.T)), shape=(len(rows), len(units)))
    matrix.eliminate_zeros()
    return Rows(matrix, np.array([row[1] for row in rows]) / peaks, np.array([row[2] for row in rows]) / peaks)


def listed(given: Any) -> list[Constraint]:
    """The parameter `constraints` as a list."""
    items: list[Any] = (
        [] if given is None else [given] if isinstance(given, Constraint | str | Mapping) else list(given)
    )
    for item in items:
        if not isinstance(item, Constraint):
            raise InputError(f"constraints must come from subsetopt.constraints, such as AtMost; got {item!r}.")
    return items


def has_hierarchy(given: Any) -> bool:
    return any(isinstance(item, Hierarchy) for item in listed(given))


def compile_constraints(given: Any, design: Design, problem: Problem) -> Constraints | None:
    if not (items := listed(given)):
        return None
    rows: tuple[list[Row], list[Row]] = ([], [])
    for item in items:
        rows[item.on_coefficients].extend(item.rows(design, problem))
    return Constraints(stack(rows[0], np.ones(problem.features)), stack(rows[1], design.units), problem.owner)
