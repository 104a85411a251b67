"""Whether a MIP solver's bound may be used.

A solver works to about 1e-7. If some subset's columns differ in a direction shorter than that, it
cannot see the models that use the direction, and would call a worse one optimal.
"""

from __future__ import annotations

import math
import warnings
from itertools import combinations

import numpy as np

from subsetopt.constraints.rows import Constraints
from subsetopt.core.problem import Problem
from subsetopt.errors import GapWarning, listing
from subsetopt.mio.big_m import kept_modest, least_eigenvalue
from subsetopt.mio.parameters import unsafe_options
from subsetopt.numerics.arrays import Floats, Ints, indices
from subsetopt.numerics.qr import triangle
from subsetopt.numerics.tolerances import MIP_DIRECTION, MIP_LEAST_RIDGE
from subsetopt.search.settings import Settings

MOST_COLUMNS = 3000  # past which nothing is checked, and so nothing is trusted
MOST_WORK = 3e8  # for checking subsets one by one: about a second
MOST_QR_WORK = 1e9  # the same for the analysis of all columns


def _nearly_singular(sizes: Floats, rounding: float) -> bool:
    return bool(((sizes < MIP_DIRECTION) & (sizes > rounding)).any())


def _subsets_are_clear(problem: Problem, features: Ints, k: int, rounding: float) -> bool:
    """Return whether no subset of k of these features is nearly singular, or False if there are too many to check."""
    k = min(k, len(features))
    columns = problem.columns_of(features)
    widths = problem.widths[features]
    width = int(widths.max(initial=1))
    if math.comb(len(features), k) * (k * width) ** 2 * min(len(columns), problem.X.rows) > MOST_WORK:
        return False
    factor = triangle(problem.X.take(columns)).T
    block = np.zeros((len(features), width, len(factor)))  # padded with zeros, which count as exact dependence
    block[np.arange(width) < widths[:, None]] = factor.T
    subsets = indices(list(combinations(range(len(features)), k)))
    parts = (
        block[part].reshape(len(part), k * width, -1) for part in np.array_split(subsets, 1 + len(subsets) // 2000)
    )
    return k == 0 or not any(_nearly_singular(np.linalg.svd(part, compute_uv=False), rounding) for part in parts)


def _hides_detail(problem: Problem, columns: Ints) -> bool:
    """Return whether a column has outliers, such as missing-value codes, so extreme that the rest look alike.

    The hinge loss charges nothing for a row far on its right side, so a model may use the rest with a huge coefficient.
    An outlier counts even in a row of little weight.
    """
    if not problem.loss.classifies:
        return False
    columns = columns[problem.ridges[columns] < MIP_DIRECTION]
    source = problem.source
    if len(columns) > MOST_COLUMNS:
        return True
    stored = source.take(columns, problem.ridges[columns], centred=False).rows
    for values, length in zip(stored, source.scaling.length[source.columns[columns]], strict=True):
        gaps = np.sort(np.diff(np.unique(values)))
        if len(gaps) and gaps[len(gaps) // 4] * len(gaps) < MIP_DIRECTION * max(length, values.std()):
            return True
    return False


def well_conditioned(problem: Problem, k: int, constraints: Constraints | None = None) -> bool:
    """Return whether every subset of k features is provably well conditioned, exactly dependent, or bounded."""
    columns = np.flatnonzero(problem.allowed[problem.owner] & (problem.norms > 0))
    if k == 0 or not len(columns) or kept_modest(problem, constraints):
        return True
    if _hides_detail(problem, columns):
        return False
    if problem.ridges[columns].min() > MIP_LEAST_RIDGE:
        return True
    if least_eigenvalue(problem, columns, int(np.sort(problem.widths)[-k:].sum())) > MIP_DIRECTION:
        return True
    if len(columns) > MOST_COLUMNS or len(columns) * problem.X.rows * min(len(columns), problem.X.rows) > MOST_QR_WORK:
        return False
    analysis = problem.rank_analysis
    if not analysis.is_clear or analysis.least_singular_value < MIP_DIRECTION:
        return False
    collinear = problem.usable_columns[analysis.collinear]  # only these can be nearly singular in a subset
    features = np.unique(problem.owner[collinear * problem.outputs])
    return not len(features) or _subsets_are_clear(problem, features, k, 2 * float(problem.resolution[columns].max()))


def check_trust(problem: Problem, k: int, settings: Settings) -> bool:
    """Return whether the MIP solver's bound may be used, and warn if not.

    Conditioning does not matter to the cutting-plane master: it never sees the columns, and each cut is checked.
    """
    if names := unsafe_options(settings):
        message = (
            f"The solver's bound is not used, since it is not known to hold under solver_options {listing(names)}."
        )
        warnings.warn(message, GapWarning, stacklevel=2)
        return False
    if settings.solver == "cutting_plane" or well_conditioned(problem, k, settings.constraints):
        return True
    warnings.warn(
        "Some subsets may be too collinear, or some cells too far out, for a MIP solver's tolerances, so its bound is "
        "not used. Use a ridge, solver='cutting_plane', or for least squares the native search.",
        GapWarning,
        stacklevel=2,
    )
    return False
