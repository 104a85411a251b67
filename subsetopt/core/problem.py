"""A problem as solvers see it: standardised arrays, with no names and no units."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from enum import Enum, auto
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from subsetopt.core.clock import Clock
from subsetopt.core.interval import Interval
from subsetopt.core.source import Source
from subsetopt.errors import unstated_weights
from subsetopt.losses.base import Loss, Response
from subsetopt.numerics.arrays import Bools, Floats, Ints, Support, indices
from subsetopt.numerics.columns import BLOCK, Columns
from subsetopt.numerics.rank import RankAnalysis
from subsetopt.numerics.stacked import stacked

MOST_ANALYSED = 3000  # columns
MOST_ANALYSED_CELLS = 1e8

P = TypeVar("P", bound="Problem")


class Model(Enum):
    """The kinds of problem. Each has its own refit, node solvers and move scorer."""

    SQUARES = auto()
    ABSORBED_FACTOR = auto()
    SMOOTH = auto()
    PIECEWISE = auto()
    PROFILED = auto()  # over a nuisance parameter
    LEAVE_ONE_OUT = auto()  # least squares, judged by PRESS
    PENALIZED = auto()  # least squares with a piecewise quadratic penalty


@dataclass(frozen=True)
class Refit:
    """The best coefficients on one support."""

    support: Support
    columns: Ints
    coefficients: Floats
    value: float  # exactly 0 for a fit that is exact to rounding
    independent: Bools  # per column: does it add to the span of those before it?
    intercept: Any = 0.0  # an array if there are several outputs; least squares needs none, since it is centred
    dual: Floats | None = None  # for other losses: the optimal dual point
    lower_bound: float = 0.0  # no coefficients on this support do better; only this may rule a subset out
    converged: bool = (
        True  # False if the time ran out first; the value is still attained, and the lower bound still holds
    )
    position: float | None = None  # of the nuisance parameter, if the problem has one

    @property
    def rank(self) -> int:
        return int(np.count_nonzero(self.independent))


class Minorant(NamedTuple):
    """A problem without a nuisance parameter, whose values bound those in an interval of that parameter from below.

    A subset's bound is `scale` times its value in `problem`, plus `shift`. It need only hold jointly: throughout the
    interval, the subset's value is at least the smaller of that bound and its least value above the interval. So if
    intervals cover all positions, the least of their bounds holds for all. At a single position it is exact.
    """

    problem: Problem
    scale: float = 1.0
    shift: float = 0.0

    def applied(self, fit: Refit) -> Refit:
        return replace(
            fit, value=self.scale * fit.value + self.shift, lower_bound=self.scale * fit.lower_bound + self.shift
        )


@dataclass(frozen=True, kw_only=True)
class Problem(ABC):
    """Minimise the weighted mean loss + (ridge / 2) * |s * b|^2 over the coefficients of a few features.

    X's columns and y are weighted and have unit length. A feature owns one or more columns. A model's *value* is its
    objective over `unit`. `prepare` makes a problem from a table.

    Examples
    --------
    >>> from subsetopt.data.design import prepare
    >>> design, problem = prepare([[0.0], [1.0], [2.0]], [0.0, 1.0, 5.0])
    >>> round(problem.refit((0,)).value * problem.unit, 6)
    0.25
    """

    model: ClassVar[Model]
    refit_passes: ClassVar[float] = 1.0  # about how many QR factorisations of its columns one refit costs

    loss: Loss
    X: Columns
    y: Floats  # as least squares sees the target, which is of use to heuristics under any loss
    owner: Ints  # the feature of each column
    norms: Floats  # 1, or 0 for a column that carries nothing
    scale: Floats  # turns a coefficient into the quantity that penalties act on
    resolution: Floats  # the rounding in each column, and last in y
    allowed: Bools  # per feature: not excluded
    root_weights: Floats  # of unit length; the intercept's column
    source: Source
    response: Response
    contrasts: Floats  # see `Loss.contrasts`. With several outputs, X is stacked, and so is all that has a row's entry
    include: Support = ()
    ridge: float = 0.0
    length: float = 1.0  # of y in its own units, if the loss is in those
    centred: bool = True
    sample_size: float | None = 1.0  # None if it depends on a kind of weights that the user has not stated

    @property
    def observations(self) -> float:
        """The sample size n, as information criteria and other rules use it."""
        if self.sample_size is None:
            raise unstated_weights()
        return self.sample_size

    @property
    def nuisance(self) -> Any:
        """The parameter besides the coefficients that each refit optimises, if any; see `nuisance.family`."""
        return None

    def minorant(self, interval: Interval) -> Minorant:
        """Return the problem that bounds this one in an interval of its nuisance parameter."""
        return Minorant(self)

    def cover(self, support: Support, error: float) -> list[Interval]:
        """Return intervals in which a subset's bound is within about this share of its value."""
        return [Interval(0.0, 0.0)]

    @property
    def features(self) -> int:
        return len(self.allowed)

    @property
    def outputs(self) -> int:
        """The number of coefficients for each design column."""
        return int(self.contrasts.shape[1])

    @property
    def intercepts(self) -> int:
        return self.outputs if self.centred and self.loss.has_intercept else 0

    @property
    def row_count(self) -> int:
        """The table's rows, once for each class or target. X may have fewer, if it is compressed or made up."""
        reduction = self.source.reduction
        return reduction.rows * len(self.contrasts) if reduction else len(self.root_weights)

    @property
    def capacity(self) -> int:
        """The number of parameters of a saturated model."""
        return self.row_count // len(self.contrasts) * self.outputs

    @property
    def log_weight(self) -> float:
        """The mean logarithm of the rows' weights, once those sum to 1."""
        reduction = self.source.reduction
        return reduction.log_weight - math.log(reduction.total) if reduction else float(np.log(self.weights).mean())

    @cached_property
    def ones(self) -> Floats:
        """The intercept's design column as a row of a block, which is empty if there is no intercept."""
        return np.ones((self.intercepts // self.outputs, len(self.root_weights) // len(self.contrasts)))

    @cached_property
    def constants(self) -> Any:
        """How each intercept moves the fitted values; see `stacked`."""
        return stacked(self.ones, self.contrasts)

    @property
    def has_slow_refits(self) -> bool:
        """Does one refit take so long that heuristics cannot afford one for each move?"""
        return False

    @property
    def stiffness(self) -> float:
        """The second derivative of the quadratic that stands in for the loss in heuristics."""
        return 1.0

    @cached_property
    def ridges(self) -> Floats:
        """The ridge weight of each column: the multiplier of its squared coefficient in the value."""
        return self.ridge * self.length**2 / (2 * self.unit) * self.scale**2

    @cached_property
    def weights(self) -> Floats:
        return self.root_weights**2

    @cached_property
    def target(self) -> Floats:
        """The target that the loss compares the fitted values with."""
        return self.y / self.root_weights if self.loss.in_units_of_y else self.source.target

    @cached_property
    def widths(self) -> Ints:
        return np.bincount(self.owner, minlength=self.features)

    @cached_property
    def grouped(self) -> bool:
        return len(self.owner) != self.features or bool((self.owner != np.arange(self.features)).any())

    @cached_property
    def candidates(self) -> Bools:
        """The features that a solver may choose or leave."""
        free = self.allowed & (self.per_feature(self.norms) > 0)
        free[list(self.include)] = False
        return free

    @cached_property
    def _members(self) -> list[Ints]:
        return np.split(np.argsort(self.owner, kind="stable"), np.cumsum(self.widths)[:-1])

    @cached_property
    def gram(self) -> Floats:
        """X'X, with the ridge on its diagonal. For problems of a few thousand columns at most."""
        block = self.X.plain.take(slice(None))
        gram = block @ block.T
        if self.X.outputs > 1:
            gram = np.kron(gram, np.eye(self.X.outputs))
        gram.flat[:: len(gram) + 1] += self.ridges
        return gram

    @cached_property
    def correlations(self) -> Floats:
        return self.X.correlate(self.y)

    def columns_of(self, features: Iterable[int] | Ints) -> Ints:
        """The columns of these features, feature by feature."""
        if not self.grouped:
            return indices(features)
        return np.concatenate([indices([]), *(self._members[feature] for feature in features)])

    def per_feature(self, values: Floats) -> Floats:
        """Sum a quantity over each feature's columns."""
        return np.bincount(self.owner, values, self.features).astype(float) if self.grouped else values

    def with_target(self, columns: Ints) -> tuple[Floats, Floats, Floats]:
        """These columns and then y as rows of a new array, with the ridge and resolution of each."""
        block = np.empty((len(columns) + 1, self.X.rows))
        step = max(BLOCK // self.X.rows, 8)  # in parts, so that no second array of this size is made
        for start in range(0, len(columns), step):
            block[:-1][start : start + step] = self.X.take(columns[start : start + step])
        block[-1] = self.y
        ridges, resolution = np.zeros(len(block)), np.empty(len(block))
        ridges[:-1], resolution[:-1], resolution[-1] = (
            self.ridges[columns],
            self.resolution[columns],
            self.resolution[-1],
        )
        return block, ridges, resolution

    def unweighted(self, columns: Ints) -> Floats:
        """The design columns behind these columns without the row weights, after the intercept's."""
        block = self.X.plain.take(self.X.plain_indices(columns))
        return np.vstack([self.ones, block / self.root_weights[: block.shape[1]]])

    @cached_property
    def usable_columns(self) -> Ints:
        """The design columns that are neither excluded nor constant."""
        return np.flatnonzero((self.allowed[self.owner] & (self.norms > 0))[:: self.outputs])

    def can_analyse(self, columns: Ints) -> bool:
        """Return whether these design columns are few enough for `analyse` to be quick and to tell something."""
        rows = self.capacity // self.outputs
        return len(columns) < min(rows, MOST_ANALYSED) and len(columns) * self.X.plain.rows <= MOST_ANALYSED_CELLS

    def analyse(self, columns: Ints) -> RankAnalysis:
        """Analyse the dependencies among these design columns, whatever the ridge."""
        return RankAnalysis(self.X.plain.take(columns), self.resolution[columns * self.outputs])

    @cached_property
    def rank_analysis(self) -> RankAnalysis:
        """The analysis of `usable_columns`."""
        return self.analyse(self.usable_columns)

    def covers_subsets(self, fit: Refit) -> bool:
        """Return whether this refit's lower bound also holds for the subsets of its support.

        A column that it left out as dependent may count in a subset, unless the rank is clear.
        """
        carrying = self.norms[fit.columns] > 0
        if fit.independent[carrying].all():
            return True
        analysis = self.analyse(self.X.plain_indices(fit.columns[carrying]))
        return analysis.is_clear and len(analysis.basis) * self.X.outputs <= fit.rank

    @property
    @abstractmethod
    def unit(self) -> float:
        """The objective, in the user's terms, of a value of 1."""

    @property
    @abstractmethod
    def squares(self) -> Problem:
        """Least squares on the same columns, as like this problem as it can be."""

    @abstractmethod
    def refit(self, support: Support, columns: Ints | None = None) -> Refit:
        """Solve afresh for the coefficients of these features, or of some of their columns."""

    def refit_until(self, support: Support, clock: Clock) -> Refit:
        """Refit these features. An iterative fit that is slow stops unconverged once the clock is overdue."""
        return self.refit(support)

    def refit_near(self, fit: Refit, clock: Clock) -> Refit:
        """Refit the features of a similar problem's fit. An iterative fit starts from its coefficients."""
        return self.refit_until(fit.support, clock)

    def surrogate(self, fit: Refit) -> tuple[Problem, float]:
        """Return a problem with cheaper moves that approximates this one near a fit, and its values' conversion factor.

        It is least squares on the working response, as in iteratively reweighted least squares.
        """
        response = self.X.combine(fit.columns, fit.coefficients) + self.residual(fit) / self.stiffness
        length = float(np.linalg.norm(response)) or 1.0
        return replace(self.squares, y=response / length), self.stiffness * length**2 / 2

    @abstractmethod
    def residual(self, fit: Refit) -> Floats:
        """The vector whose correlation with a column points down the loss's gradient."""

    @abstractmethod
    def dual_terms(self, source: Floats) -> tuple[float, Floats]:
        """A number d and a vector a such that every model has a value of at least d - sum (x_j'a)^2 / ridge_j."""

    def dual_source(self, fit: Refit) -> Floats:
        """The vector from which `dual_terms` makes the dual point that is optimal for this fit."""
        return self.residual(fit)

    def dual_step(self, source: Floats, fitted: Floats, size: float) -> Floats:
        """Move a dual point's source towards that of these fitted values. Least squares has its own step."""
        raise NotImplementedError

    @abstractmethod
    def loss_at(self, columns: Ints, coefficients: Floats, intercept: Any = 0.0) -> float:
        """Return the value at these coefficients, without the ridge term."""

    def refined(self, fit: Refit, cutoff: float = math.inf) -> Refit:
        """Redo a refit with more care if its lower bound is far below both its value and the cutoff."""
        return fit

    def compressed(self, clock: Clock | None = None) -> Problem:
        """Return an equivalent problem on fewer rows if there is one, or else this problem."""
        return self

    def completed(self, solution: Any, fit: Refit) -> Any:
        """Add to a `Solution` what follows from this fit's nuisance parameter."""
        return solution

    def baseline(self, columns: Ints, coefficients: Floats) -> Any:
        """Return what takes the intercept's place: the baseline hazards, or the thresholds of grades. Else None."""
        return None

    def overdispersion(self, columns: Ints, coefficients: Floats, intercept: Any, rank: int) -> tuple[float, float]:
        """Return Pearson's statistic over its degrees of freedom, and those. It is NaN unless the variance is fixed."""
        return math.nan, 0.0

    def diverges(self, fit: Refit) -> bool:
        """Can this fit be improved without end, so that it has no finite optimum?"""
        return False

    def as_kind(self, kind: type[P], **changes: Any) -> P:
        """Return a problem of the class `kind` with this one's fields, apart from `changes`."""
        return kind(**{field.name: getattr(self, field.name) for field in fields(Problem)} | changes)

    def restricted(self, features: Ints) -> Problem:
        """The problem on these sorted features alone, renumbered; they must hold the included ones."""
        columns = self.columns_of(features)
        return replace(
            self,
            X=self.X.with_plain(Columns(self.X.plain.take(self.X.plain_indices(columns)))),
            owner=np.searchsorted(features, self.owner[columns]),
            norms=self.norms[columns],
            scale=self.scale[columns],
            resolution=self.resolution[np.append(columns, -1)],
            allowed=self.allowed[features],
            source=self.source.restricted(columns[:: self.outputs] // self.outputs),
            include=tuple(np.searchsorted(features, self.include).tolist()),
        )
