"""The bridge between a user's table and a `Problem`: names, groups, units, and the way back."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import column_or_1d

from subsetopt.core.loss_problem import LossProblem
from subsetopt.core.losses import Loss
from subsetopt.core.problem import Problem
from subsetopt.data.encoding import Encoding, encode
from subsetopt.errors import InputError, check_choice, check_number, listing
from subsetopt.numerics.arrays import Bools, Floats, Ints, Support, Table, as_support, indices
from subsetopt.numerics.columns import Scaling
from subsetopt.numerics.columns import standardize as standardized
from subsetopt.numerics.precise import Source


@dataclass(frozen=True)
class Design:
    """What is needed to put a solver's answer into the user's names and units.

    Solvers count a declared group as one feature; `group_of` maps the table's features to theirs.
    """

    encoding: Encoding
    group_of: Ints
    scaling: Scaling
    target_centre: float
    target_length: float
    observations: float  # the n of criteria: the total weight if weights are counts, and else the number of rows
    total_weight: float
    weighting: str  # "none", "counts" or "relative"
    least_squares: bool = True

    @property
    def unit(self) -> float:
        """The objective, in the user's terms, of a value of 1 in the problem's."""
        return self.target_length**2 / 2 if self.least_squares else self.target_length

    def mask(self, support: Support) -> Bools:
        """The table's features that a solver's support stands for."""
        chosen = np.zeros(len(self.group_of), dtype=bool)
        chosen[list(support)] = True
        return chosen[self.group_of]

    def names(self, support: Support) -> tuple[str, ...]:
        ungrouped = len(self.group_of) == self.group_of[-1] + 1
        return tuple(map(self.encoding.name, support if ungrouped else np.flatnonzero(self.mask(support)).tolist()))

    def locate(self, features: Any, role: str) -> Support:
        """The solver's features for some of the table's, given by name, index or mask."""
        return as_support(self.group_of[self.encoding.locate(features, role)])

    @cached_property
    def units(self) -> Floats:
        """What a standardised coefficient of 1 is in each column's own units."""
        return self.target_length * self.scaling.inverse

    @cached_property
    def _means(self) -> Floats:
        return self.scaling.centre + self.scaling.drift

    def unscale(self, columns: Ints, coefficients: Floats, intercept: float = 0.0) -> tuple[Floats, float]:
        """Coefficients for all design columns, and the intercept, in original units."""
        full = np.zeros(len(self.units))
        full[columns] = coefficients * self.units[columns]
        return full, float(self.target_centre + intercept * self.target_length - full @ self._means)


def prepare(
    X: Table,
    y: Any,
    sample_weight: Any = None,
    *,
    ridge: float = 0.0,
    include: Any = None,
    exclude: Any = None,
    groups: Any = None,
    fit_intercept: bool = True,
    standardize: bool = True,
    loss: Loss | None = None,
    counted: bool = True,
) -> tuple[Design, Problem]:
    """Check, encode and standardise the data. Rows of zero weight are left out. `counted`: weights repeat rows."""
    ridge = check_number("ridge", ridge)
    table = encode(X, fit_intercept, exclude)
    encoding, matrix = table.encoding, table.matrix
    target = check_target(y, matrix.shape[0])
    weights = check_weights(sample_weight, len(target))
    if not weights.all():
        kept = np.flatnonzero(weights)
        matrix, target, weights = matrix[kept], target[kept], weights[kept]
    total = float(weights.sum())
    weighting = "none" if (weights == 1).all() else "counts" if counted else "relative"
    observations, weights = total if counted else float(len(weights)), weights / total
    with np.errstate(over="ignore", invalid="ignore"):
        columns, scaling = standardized(matrix, weights, fit_intercept)
        response, target_scaling = standardized(target[:, None], weights, fit_intercept)
    _check_range(matrix, scaling, lambda column: f"Column {encoding.column_name(column)!r}")
    _check_range(target[:, None], target_scaling, lambda _: "y")
    length = float(target_scaling.length[0]) or 1.0
    centre = float(target_scaling.centre[0] + target_scaling.drift[0])
    design = Design(encoding, _number_groups(encoding, groups), scaling, centre, length, observations, total, weighting)
    included, excluded = design.locate(include, "include"), design.locate(exclude, "exclude")
    if both := set(included) & set(excluded):
        raise InputError(f"{listing(design.names(as_support(both)))} cannot be both included and excluded.")
    allowed = np.ones(design.group_of.max() + 1, dtype=bool)
    allowed[list(excluded)] = False
    scale = scaling.deviation if standardize else 1.0
    problem = Problem(
        X=columns,
        y=response.take(indices([0]))[0],
        owner=design.group_of[encoding.feature_of],
        norms=(scaling.length > 0) * 1.0,
        scale=np.divide(scale, scaling.length, out=np.zeros(columns.count), where=scaling.length > 0),
        resolution=np.concatenate((scaling.resolution, target_scaling.resolution)),
        allowed=allowed,
        root_weights=np.sqrt(weights),
        source=Source(matrix, np.arange(columns.count), scaling, target, centre, length),
        include=included,
        ridge=ridge,
        unit=design.unit,
        centred=bool(fit_intercept),
        observations=observations,
    )
    return (design, problem) if loss is None else _with_loss(design, problem, loss, target)


def _with_loss(design: Design, problem: Problem, loss: Loss, labels: Floats) -> tuple[Design, Problem]:
    """Labels stay -1 and 1. A robust loss keeps the standardised y, and is linear in its unit."""
    design = replace(design, least_squares=False)
    if loss.classifies:
        design = replace(design, target_centre=0.0, target_length=1.0)
        problem = replace(problem, source=replace(problem.source, target_centre=0.0, target_length=1.0))
    shared = {field.name: getattr(problem, field.name) for field in fields(Problem)}
    shared |= {"unit": design.unit, "ridge": problem.ridge * design.target_length / 2}
    return design, LossProblem(
        **shared, loss=loss, target=labels if loss.classifies else problem.y / problem.root_weights
    )


def as_vector(y: Any, rows: int) -> Any:
    if y is None:
        raise InputError("This method requires y to be passed, but the target y is None.")
    values = y if type(y) is np.ndarray and y.ndim == 1 else column_or_1d(np.asarray(y), warn=True)
    if len(values) != rows:
        raise InputError(f"X has {rows} rows but y has {len(values)}: inconsistent numbers of samples.")
    return values


def check_target(y: Any, rows: int) -> Floats:
    values = as_vector(y, rows)
    if values.dtype.kind in "cmM":
        raise InputError(f"y must hold real numbers, not {values.dtype}. Complex data not supported.")
    try:
        target = values.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"y must hold numbers: {error}. For two classes use a classifier, or --loss logistic."
        ) from error
    if not np.isfinite(target).all():
        row = int(np.isfinite(target).argmin())
        kind = "NaN" if np.isnan(target[row]) else "infinity"
        raise InputError(f"y has {kind} in row {row}. Drop or fill in such rows first.")
    return target


def check_weights(sample_weight: Any, rows: int) -> Floats:
    if sample_weight is None:
        return np.ones(rows)
    weights = np.asarray(sample_weight, dtype=np.float64)
    weights = np.full(rows, weights) if weights.ndim == 0 else weights
    if weights.shape != (rows,):
        raise InputError(f"sample_weight has shape {weights.shape}, but X has {rows} rows.")
    if not (usable := np.isfinite(weights) & (weights >= 0)).all():
        row = int(usable.argmin())
        raise InputError(f"sample_weight must be finite and not negative, but row {row} has {weights[row]}.")
    if not weights.any():
        raise InputError("Every sample_weight is zero, so no row is left to fit.")
    return weights


def are_counts(weights: Floats, kind: str = "auto") -> bool:
    """Do these weights stand for repeated rows? Unless the user says, they do if all are whole numbers."""
    if check_choice("weight_kind", kind, ("auto", "counts", "relative")) == "auto":
        return bool((weights == np.round(weights)).all())
    return kind == "counts"


def _check_range(matrix: Any, scaling: Scaling, describe: Any) -> None:
    """Refuse values whose squares overflow or vanish, which would pass for a constant column."""
    faint = np.flatnonzero(~(scaling.length > 1e-140) & ~(np.abs(scaling.centre) > 1e-120))
    bad = np.flatnonzero(~(scaling.length < 1e150))
    if len(faint) and not len(bad):
        filled = (matrix[:, faint] != 0).sum(axis=0)
        bad = faint[np.flatnonzero(np.asarray(filled).ravel() if sparse.issparse(matrix) else filled)]
    if len(bad):
        raise InputError(f"{describe(bad[0])} is too large or too small to square. Change its units.")


def _number_groups(encoding: Encoding, groups: Any) -> Ints:
    """Number the groups by their first member; a feature in no group is a group of its own."""
    leader = np.arange(encoding.count)
    if groups is None:
        return leader
    members = list(groups.values() if isinstance(groups, Mapping) else groups)
    if not any(isinstance(item, Iterable) and not isinstance(item, str) for item in members):
        if len(members) != encoding.count or isinstance(groups, Mapping):
            raise InputError(
                f"groups must be lists of features, or one label for each of the {encoding.count} features."
            )
        labels: dict[Any, list[int]] = {}
        for feature, label in enumerate(members):
            labels.setdefault(label, []).append(feature)
        members = list(labels.values())
    taken = np.zeros(encoding.count, dtype=bool)
    for group in members:
        positions = encoding.locate(group, "groups")
        if taken[positions].any():
            raise InputError(f"{encoding.name(positions[taken[positions]][0])!r} is in more than one group.")
        taken[positions] = True
        leader[positions] = positions.min(initial=encoding.count)
    return np.unique(leader, return_inverse=True)[1]
