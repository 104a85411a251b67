"""The bridge between a user's table and a `Problem`: names, groups, units, and the way back."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from subsetopt.core.piecewise import Piecewise
from subsetopt.core.problem import Problem
from subsetopt.core.smooth import Smooth
from subsetopt.core.solution import Variation
from subsetopt.core.source import Reduction, Source
from subsetopt.core.squares import Squares
from subsetopt.data.clusters import ClusterEffects
from subsetopt.data.encoding import Encoding, encode
from subsetopt.data.rows import check_target
from subsetopt.data.weights import check_weights, repeat_counts
from subsetopt.errors import InputError, check_number, listing
from subsetopt.losses.base import Likelihood, Loss
from subsetopt.losses.squared import Squared
from subsetopt.numerics.arrays import Bools, Floats, Ints, Support, Table, as_support
from subsetopt.numerics.columns import Columns, Scaling, is_very_tall, standardize_about, standardize_in_place
from subsetopt.numerics.columns import standardize as standardize_rows
from subsetopt.numerics.stacked import StackedColumns
from subsetopt.numerics.tolerances import EXACT_RESIDUAL

SQUARED = Squared()
SORTED_ROWS = 50_000  # from which survival data are put in order of time, so that the loss reads memory in order


@dataclass(frozen=True)
class Design:
    """What is needed to put a solver's answer into the user's names and units.

    Solvers count a declared group as one feature; `group_of` maps the table's features to theirs.

    Examples
    --------
    >>> design, problem = prepare([[0.0, 1.0], [1.0, 0.0], [2.0, 4.0]], [0.0, 1.0, 5.0])
    >>> design.names((1,))
    ('x1',)
    """

    encoding: Encoding
    group_of: Ints
    scaling: Scaling
    target_centre: Any  # an array if there are several targets
    target_length: float
    observations: float  # of the log likelihood: the number of rows if weights are relative, and else their total
    total_weight: float
    weighting: str  # "none", "counts", "relative" or "unstated"
    loss: Loss
    unit: float  # the objective, in the user's terms, of a value of 1 in the problem's
    contrasts: Floats  # see `Loss.contrasts`
    strata: tuple[str, ...]
    targets: tuple[str, ...]  # the names of y's columns, if it has several
    intercepts: int
    likelihood: Likelihood | None
    clusters: tuple[str, ...] = ()  # their labels

    def mask(self, support: Support) -> Bools:
        """Return a mask of the table's features in a solver's support."""
        chosen = np.zeros(len(self.group_of), dtype=bool)
        chosen[list(support)] = True
        return chosen[self.group_of]

    def names(self, support: Support) -> tuple[str, ...]:
        ungrouped = len(self.group_of) == self.group_of[-1] + 1
        return tuple(map(self.encoding.name, support if ungrouped else np.flatnonzero(self.mask(support)).tolist()))

    def locate(self, features: Any, role: str) -> Support:
        """Return the solver's indices of the table's features that are given by name, index or mask."""
        return as_support(self.group_of[self.encoding.locate(features, role)])

    @cached_property
    def units(self) -> Floats:
        """The factor that converts each column's standardised coefficient to original units."""
        return self.target_length * self.scaling.inverse

    @cached_property
    def _means(self) -> Floats:
        return self.scaling.centre + self.scaling.drift

    def unscale(self, columns: Ints, coefficients: Floats, intercept: Any = 0.0) -> tuple[Floats, Any]:
        """Coefficients for all design columns, and the intercept, in original units.

        With several classes or targets, there is a row of coefficients and an intercept for each.
        """
        outputs = self.contrasts.shape[1]
        level = intercept * self.target_length
        full = np.zeros(len(self.units) * outputs)
        full[columns] = coefficients * self.units[columns // outputs]
        if len(self.contrasts) == 1:
            return full, float(self.target_centre + level - full @ self._means)
        full = self.contrasts @ full.reshape(-1, outputs).T
        return full, self.target_centre + self.contrasts @ np.resize(level, outputs) - full @ self._means

    def cluster_effects(self, variation: Variation) -> ClusterEffects:
        """Convert random effects to original units. As in R, the residual variance is that of a row of weight 1."""
        units = np.append(self.target_length, self.units[variation.slopes])
        return ClusterEffects(
            labels=self.clusters,
            effects=variation.effects * units,
            variances=variation.ratios * variation.noise * units**2,
            residual_variance=variation.noise * self.target_length**2 * self.total_weight / self.observations,
            columns=variation.slopes,
            centres=self._means[variation.slopes],
        )


class _Target(NamedTuple):
    y: Floats  # weighted and of unit length; several targets come one after another
    centre: Any
    length: float
    resolution: float


_NO_TARGET = _Target(np.empty(0), 0.0, 1.0, EXACT_RESIDUAL)


def _standardized(
    table: Any, weights: Floats, centred: bool, reduction: Reduction | None, part: slice, as_view: bool = False
) -> tuple[Columns, Scaling]:
    """Standardise a table. If its rows are made up, it is this `part` of the reduction's columns."""
    with np.errstate(over="ignore", invalid="ignore"):
        if reduction is None:
            return (standardize_in_place if as_view else standardize_rows)(table, weights, centred)
        return standardize_about(reduction.deviations[:, part], reduction.origin[part], reduction.errors[part], centred)


def _standard_target(target: Floats, weights: Floats, centred: bool, reduction: Reduction | None) -> _Target:
    table = target.reshape(len(target), -1)
    columns, scaling = _standardized(table, weights, centred, reduction, slice(-table.shape[1], None))
    _check_range(table, scaling, lambda _: "y")
    length = math.hypot(*scaling.length) or 1.0
    centre = scaling.centre + scaling.drift
    shares = scaling.length / length
    y = (columns.take(slice(None)) * shares[:, None]).ravel()
    resolution = max(math.hypot(*scaling.resolution * shares), EXACT_RESIDUAL)
    return _Target(y, centre if target.ndim > 1 else float(centre[0]), length, resolution)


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
    loss: Loss = SQUARED,
    weighting: str = "counts",
    offset: Floats | None = None,
    strata: Any = None,
    targets: tuple[str, ...] = (),
    reduction: Reduction | None = None,
) -> tuple[Design, Problem]:
    """Check, encode and standardise the data. Rows of zero weight are left out."""
    ridge = check_number("ridge", ridge)
    table = encode(X, fit_intercept, exclude)
    encoding, matrix = table.encoding, table.matrix
    target = check_target(y, matrix.shape[0])
    weights = check_weights(sample_weight, len(target))
    offset = np.zeros(len(target)) if offset is None else offset
    if loss.smooth and not loss.classifies:
        weights = weights * loss.counted_rows(loss.target(target))
        loss = loss.for_target(target)
    sorts = loss.survival and len(target) >= SORTED_ROWS and target.ndim == 2
    if sorts or not weights.all():
        kept = np.flatnonzero(weights)
        if sorts:
            kept = kept[np.argsort(-target[kept, -2], kind="stable")]
        matrix, target, weights, offset = matrix[kept], target[kept], weights[kept], offset[kept]
        strata = None if strata is None else strata[kept]
    target = target if loss.classifies else loss.target(target)
    target = (target.T - offset).T if loss.in_units_of_y and offset.any() else target
    centred = bool(fit_intercept or not loss.has_intercept)
    contrasts = loss.contrasts(target)
    counts = repeat_counts(weights, weighting) if loss.survival else None
    rows, total = (reduction.rows, reduction.total) if reduction else (len(weights), float(weights.sum()))
    weighting = "none" if ((reduction.weights if reduction else weights) == 1).all() else weighting
    observations = float(rows) if weighting == "relative" else total
    weights = weights / weights.sum()
    as_view = loss.quadratic and is_very_tall(matrix.shape) and not sparse.issparse(matrix)
    columns, scaling = _standardized(matrix, weights, centred, reduction, slice(matrix.shape[1]), as_view)
    _check_range(matrix, scaling, lambda column: f"Column {encoding.column_name(column)!r}")
    standard = _standard_target(target, weights, centred, reduction) if not loss.smooth else _NO_TARGET
    length, centre = (standard.length, standard.centre) if loss.in_units_of_y else (1.0, 0.0)
    group_of = _number_groups(encoding, groups)
    included, excluded = (
        as_support(group_of[encoding.locate(*arguments)]) for arguments in ((include, "include"), (exclude, "exclude"))
    )
    allowed = np.ones(group_of.max() + 1, dtype=bool)
    allowed[list(excluded)] = False
    scale = np.divide(
        scaling.deviation if standardize else 1.0, scaling.length, out=np.zeros(columns.count), where=scaling.length > 0
    )
    cells, outputs = contrasts.shape
    labels, codes = ((), None) if strata is None else np.unique(strata, return_inverse=True)
    response = loss.response(target, weights, codes, counts)
    likelihood = loss.likelihood(response, observations)
    response, rate = loss.normalised(response)
    arrays: dict[str, Any] = {
        "loss": loss,
        "X": columns if cells == 1 else StackedColumns(columns, contrasts),
        "y": standard.y,
        "owner": group_of[encoding.feature_of].repeat(outputs),
        "norms": (scaling.length > 0).repeat(outputs) * 1.0,
        "scale": scale.repeat(outputs),
        "resolution": np.append(scaling.resolution.repeat(outputs), standard.resolution),
        "allowed": allowed,
        "root_weights": np.tile(np.sqrt(weights), cells),
        "source": Source(matrix, np.arange(columns.count), scaling, target, centre, length, reduction),
        "response": response,
        "contrasts": contrasts,
        "include": included,
        "ridge": ridge,
        "length": length,
        "centred": centred,
        "sample_size": None if weighting == "unstated" else observations,
    }
    problem: Problem
    if loss.smooth:
        problem = Smooth(**arrays, offset=np.tile(offset, cells) - np.log(rate), rate=rate).with_working_target()
    else:
        problem = Squares(**arrays) if loss.quadratic else Piecewise(**arrays)
    design = Design(
        encoding=encoding,
        group_of=group_of,
        scaling=scaling,
        target_centre=centre,
        target_length=length,
        observations=observations,
        total_weight=total,
        weighting=weighting,
        loss=loss,
        unit=problem.unit,
        contrasts=contrasts,
        strata=tuple(map(str, labels)),
        targets=targets,
        intercepts=problem.intercepts,
        likelihood=likelihood,
    )
    if both := set(included) & set(excluded):
        raise InputError(f"{listing(design.names(as_support(both)))} cannot be both included and excluded.")
    return design, problem


def _check_range(matrix: Any, scaling: Scaling, describe: Any) -> None:
    """Refuse values whose squares overflow or vanish, which would pass for a constant column."""
    if scaling.length.min(initial=1.0) > 1e-140 and scaling.length.max(initial=1.0) < 1e150:
        return
    tiny = np.flatnonzero(~(scaling.length > 1e-140) & ~(np.abs(scaling.centre) > 1e-120))
    bad = np.flatnonzero(~(scaling.length < 1e150))
    if len(tiny) and not len(bad):
        filled = (matrix[:, tiny] != 0).sum(axis=0)
        bad = tiny[np.flatnonzero(np.asarray(filled).ravel() if sparse.issparse(matrix) else filled)]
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
