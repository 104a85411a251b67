"""What every loss provides. Each is convex in the fitted values, and never negative."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from subsetopt.errors import InputError, listing
from subsetopt.numerics.arrays import Bools, Floats, Ints

# The families. A solver or an estimator lists those that it takes.
QUADRATIC, SMOOTH, PIECEWISE_LINEAR, SQUARE_ROOT = "quadratic", "smooth", "piecewise linear", "square root"

Values = Any  # an array with an entry for each row


class Response(NamedTuple):
    """A target in the form that its loss reads. A *cell* is one fitted value: a row's, or a row's for one class."""

    y: Floats  # for each cell
    weights: Floats  # for each cell; those of one class sum to one
    layout: Ints  # whatever else the loss needs to know of the cells
    parameter: float = 0.0


class Likelihood(NamedTuple):
    """Minus twice the log likelihood, per row, as constant + slope * the mean loss, or its logarithm."""

    constant: float
    slope: float = 2.0
    logarithmic: bool = False  # as where the noise's scale is fitted too
    extra_parameters: int = 0  # such as that scale
    informative: float = 1.0  # the share of the observations that a criterion's n counts
    warp: Callable[[Any], Any] | None = None  # a rising function that is applied to the mean loss first

    def at(self, loss: float) -> float:
        loss = loss if self.warp is None else self.warp(loss)
        return float(self.constant + self.slope * (np.log(max(loss, 1e-300)) if self.logarithmic else loss))


@dataclass(frozen=True)
class Loss:
    """A loss. Its fields are the estimator's parameters of the same names. Two classes are coded -1 and 1."""

    name: ClassVar[str]
    family: ClassVar[str]
    scores: ClassVar[tuple[str, ...]]  # that suit its held-out rows, the default first
    classifies: ClassVar[bool] = False
    in_units_of_y: ClassVar[bool] = False  # it depends on y - f alone, so y may be centred and scaled
    has_intercept: ClassVar[bool] = True  # if not, a constant changes nothing, and a `baseline` takes its place
    survival: ClassVar[bool] = False  # the target ends in a time and an event, and rows are compared within strata
    target_columns: ClassVar[int] = 1  # that make one outcome
    orders_classes: ClassVar[bool] = False
    fixes_variance: ClassVar[bool] = False  # as a function of the mean, so that the data may be overdispersed
    canonical: ClassVar[bool] = False  # its curvature is known not to depend on y
    ratio: ClassVar[str] = ""  # what the exponential of a coefficient is called
    extreme_rows: ClassVar[str] = "rows of one class"  # those that a coefficient can run off to infinity for

    @property
    def quadratic(self) -> bool:
        return self.family in (QUADRATIC, SQUARE_ROOT)

    @property
    def smooth(self) -> bool:
        """Whether the loss is smooth and not quadratic."""
        return self.family == SMOOTH

    @property
    def piecewise_linear(self) -> bool:
        return self.family == PIECEWISE_LINEAR

    @property
    def has_scale(self) -> bool:
        """Is the size of the noise fitted apart from the mean, so that the scale of the weights is of no account?"""
        return self.in_units_of_y

    @property
    def gives_probabilities(self) -> bool:
        return self.classifies and self.smooth

    def target(self, y: Floats) -> Floats:
        """Return the numeric target to fit. Raises `InputError` if the loss cannot take this y."""
        if y.ndim > 1:
            raise InputError(f"The {self.name} loss takes one target, but y has {y.shape[1]} columns.")
        return y

    def for_target(self, y: Floats) -> Loss:
        """Return the form of this loss that takes a target of this shape."""
        return self

    def counted_rows(self, y: Floats) -> Bools:
        """Return which rows say anything. The others count as having no weight."""
        return np.ones(len(y), dtype=bool)

    def observed(self, y: Floats) -> tuple[Floats, Floats]:
        """Return what the `mean` estimates in each row, and the number of trials behind it."""
        return y, np.ones(len(y))

    def has_extreme_rows(self, response: Response) -> bool:
        """Does a perfect fit need an infinite coefficient?"""
        return self.classifies or self.survival or not response.y.all()

    def event_codes(self, y: Floats) -> tuple[float, ...]:
        """Return the distinct codes of a survival target's event column, rising. Other losses have none."""
        return ()

    def new_target(self, y: Floats, codes: tuple[float, ...]) -> Floats:
        """Return the target for new rows that are scored and not fitted. `codes` are the fit's `event_codes`."""
        return self.target(y)

    def for_classes(self, classes: Any) -> Loss:
        """Return the form of this loss that takes these classes. Raises `InputError` if there are too many."""
        if len(classes) > 2:
            raise InputError(
                f"Only binary classification is supported with the {self.name} loss, but y has {len(classes)} "
                f"classes: {listing(classes.tolist())}."
            )
        return self

    def encode(self, codes: Ints, count: int) -> Floats:
        """The target for classes that are numbered from 0."""
        return 2.0 * codes - 1

    @property
    def needs_estimates(self) -> bool:
        """Has it a parameter that is not given, and is to be estimated once from the full model?"""
        return False

    def estimates(self, y: Floats, weights: Floats, fit: Callable[[Loss], Floats]) -> Mapping[str, Any]:
        """Estimate the parameters that are not given. `fit` returns the full model's fitted values under a loss."""
        return {}

    def contrasts(self, y: Floats) -> Floats:
        """Orthonormal columns, one for each coefficient of a design column, with an entry for each cell of a row."""
        return np.ones((1, 1))

    def response(self, y: Floats, weights: Floats, strata: Ints | None = None, counts: Ints | None = None) -> Response:
        """Build the response from a target and weights that sum to one.

        `counts` says how often each row is repeated, if the weights stand for that.
        """
        return Response(np.array(y, dtype=float), np.array(weights), np.zeros((1, 1), dtype=np.int64))

    def normalised(self, response: Response) -> tuple[Response, float]:
        """The response in a unit that suits it, and that unit.

        A loss with a log link may scale with y. It is then the unit times the loss of the new response, at fitted
        values less the unit's logarithm. Solvers see only that form, so none of their tolerances depends on units.
        """
        return response, 1.0

    def values(self, y: Values, fitted: Values) -> Values:
        """Return the loss of each row. A smooth loss is evaluated by compiled code instead."""
        raise NotImplementedError

    def box(self, y: Values) -> tuple[Values, Values]:
        """Return a piecewise linear loss's lower and upper slope in y - f, for each row."""
        raise NotImplementedError

    def level(self, response: Response, fitted: Floats) -> float:
        """Estimate the best intercept to add to these fitted values, as a start for Newton's method."""
        return 0.0

    def mean(self, fitted: Values) -> Values:
        """The prediction that a fitted value stands for; for classes, a probability."""
        if self.gives_probabilities:
            raise NotImplementedError(f"The {self.name} loss must say what probability a fitted value stands for.")
        return fitted

    def likelihood(self, response: Response, observations: float) -> Likelihood | None:
        """Return the likelihood behind this loss, or None if it has none, so that criteria are undefined."""
        return None
