"""Semidefinite relaxations of least squares, and the repair that makes their bounds valid.

The value of coefficients b is 1 - 2 c'b + b'G b. Take sets T of one or two columns, each with a positive semidefinite
*block* [[s, -u'], [-u, Q]]. If b is not zero on T, then b_T'Q b_T >= 2 u'b_T - s, and otherwise both terms in b are 0.
With R = G - sum Q positive definite, every model therefore has a value of at least

    1 - (c - sum u)' R^-1 (c - sum u) - the sum of s over the sets that it touches.

The best blocks for single columns give the optimal perspective diagonal (Dong, Chen and Linderoth, 2015), and those
for pairs the rank-one relaxation of Atamturk and Gomez (2019). A conic solver only proposes the blocks.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import LinAlgError, cholesky, eigh, solve_triangular

from subsetopt.core.clock import Clock
from subsetopt.numerics.arrays import Bools, Floats, Ints, Support, indices
from subsetopt.search.bounds.diagonal import margin
from subsetopt.search.subproblem import Subproblem

MOST_COLUMNS = 120
MOST_STEPS = 5000  # of the conic solver
SCS_INTERRUPTED = -5
BACK_OFF = 10.0 ** -np.arange(0.0, 9.0, 0.25)  # shares of the blocks to give up, so that R is far enough from singular
ROUNDING = 1e-12  # relative, and far above that of a sum of some thousand terms


@dataclass(frozen=True)
class Quadratic:
    """Minimise 1 - 2 correlations'b + b'gram b over the `held` features and at most `picks` others."""

    gram: Floats  # with a diagonal of 1
    correlations: Floats
    owner: Ints  # each column's feature, counted from 0
    held: Bools
    picks: int
    rows: int  # that were summed for the Gram matrix

    @staticmethod
    def of(whole: Subproblem, included: Support, k: int) -> Quadratic:
        count = whole.count
        return Quadratic(
            gram=whole.gram[:count, :count],
            correlations=whole.correlations[:count],
            owner=np.repeat(np.arange(len(whole.features)), whole.widths[whole.firsts]),
            held=np.isin(whole.features, included),
            picks=k - len(included),
            rows=whole.rows,
        )

    def touching(self, sets: Ints) -> Any:
        """A sparse matrix with a 1 where a set has a column of a feature."""
        places = np.repeat(np.arange(len(sets)), sets.shape[1]), self.owner[sets].ravel()
        return sparse.csr_array((np.ones(sets.size), places), shape=(len(sets), len(self.held))).sign()


class Blocks(NamedTuple):
    """A block for each of some sets of equally many columns."""

    sets: Ints
    matrices: Floats
    outright: Floats  # the part of each s that is paid by every model; the rest is charged to the set's features


def _single_blocks(cone: Any) -> Floats:
    """Read the one-column blocks from the dual of the cone |(2 b, z - B)| <= z + B, or [[z, b], [b, B]] PSD."""
    top = np.ravel(cone.dual_value[0])
    (cross, difference) = cone.dual_value[1]
    return np.array([[top + difference, cross], [cross, top - difference]]).transpose(2, 0, 1)


def _pair_cones(moments: Any, shares: Any, pairs: Ints, clock: Clock) -> list[Any]:
    """Return a PSD constraint for each pair: its submatrix of [[1, b'], [b, B]], with its share replacing the 1."""
    import cvxpy as cp

    cones = []
    side = moments.shape[0]
    entries = cp.hstack([cp.vec(moments, order="F"), shares])
    for number, pair in enumerate(pairs):
        if clock.expired:
            break
        minor = np.append(0, pair + 1)
        places = minor[:, None] + side * minor
        places[0, 0] = side**2 + number
        cones.append(cp.reshape(entries[places.ravel()], (3, 3), order="F") >> 0)
    return cones


def solved(program: Any, tolerance: float, clock: Clock) -> bool:
    """Run SCS, which catches Ctrl-C itself. An inaccurate or unfinished solve will do, since it is repaired."""
    import cvxpy as cp

    if clock.expired:
        return False
    data, chain, inverse = program.get_problem_data("SCS", solver_opts={})
    seconds = float(np.clip(clock.remaining, 0.01, 1e9))
    options = {"eps": tolerance, "max_iters": MOST_STEPS, "time_limit_secs": seconds}
    result = chain.solve_via_data(program, data, solver_opts=options)
    if result["info"]["status_val"] == SCS_INTERRUPTED:
        clock.interrupt()
    solution = chain.invert(result, inverse)
    if solution.status not in cp.settings.SOLUTION_PRESENT:
        return False
    program.unpack(solution)
    return True


def propose(quadratic: Quadratic, pairs: Ints, tolerance: float, clock: Clock) -> list[Blocks]:
    """Return blocks for single columns and for these pairs from the relaxation's dual, or [] if the solve fails."""
    import cvxpy as cp  # it takes a second to load

    count = len(quadratic.gram)
    held = quadratic.held
    moments = cp.Variable((count + 1, count + 1), PSD=True)
    z = cp.Variable(len(held))
    b = moments[0, 1:]
    products = moments[1:, 1:]
    column_z = z[quadratic.owner]
    squares = cp.reshape(cp.diag(products), (count,), order="F")
    singles = cp.SOC(column_z + squares, cp.vstack([2 * b, column_z - squares]), axis=0)
    rows = [moments[0, 0] == 1, z <= 1, z >= held, ~held @ z <= quadratic.picks, singles]
    if len(pairs):
        shares = cp.Variable(len(pairs))
        at_most_one = shares <= 1
        cones = _pair_cones(moments, shares, pairs, clock)
        rows += [at_most_one, shares <= quadratic.touching(pairs) @ z, *cones]
    value = 1 - 2 * quadratic.correlations @ b + cp.sum(cp.multiply(quadratic.gram, products))
    if not solved(cp.Problem(cp.Minimize(value), rows), tolerance, clock):
        return []
    found = [Blocks(np.arange(count)[:, None], _single_blocks(singles), np.zeros(count))]
    if len(pairs):
        found.append(Blocks(pairs, np.array([cone.dual_value for cone in cones]), at_most_one.dual_value))
    return found if all(np.isfinite(blocks.matrices).all() for blocks in found) else []


def every_pair(count: int) -> Ints:
    return indices(list(combinations(range(count), 2))).reshape(-1, 2)


def _semidefinite(matrices: Floats) -> Floats:
    """The nearest matrices whose eigenvalues are positive beyond rounding."""
    values, vectors = np.linalg.eigh((matrices + matrices.transpose(0, 2, 1)) / 2)
    values = np.maximum(values, ROUNDING * np.abs(values).max(axis=1, keepdims=True))
    return np.einsum("tij,tj,tkj->tik", vectors, values, vectors)


def _totals(quadratic: Quadratic, proposed: list[Blocks]) -> tuple[Floats, Floats, float]:
    """The sums of Q and of u over the blocks, and the most that the s of one model's sets can add up to."""
    count = len(quadratic.gram)
    taken = np.zeros((count, count))
    pull = np.zeros(count)
    charges = np.zeros(len(quadratic.held))
    paid = 0.0
    for sets, matrices, outright in proposed:
        matrices = _semidefinite(matrices)
        np.add.at(taken, (sets[:, :, None], sets[:, None, :]), matrices[:, 1:, 1:])
        np.add.at(pull, sets, -matrices[:, 0, 1:])
        outright = np.clip(outright, 0.0, matrices[:, 0, 0])
        charges += (matrices[:, 0, 0] - outright) @ quadratic.touching(sets)
        paid += outright.sum()
    dearest = np.sort(charges[~quadratic.held])[::-1][: quadratic.picks]
    return taken, pull, float(paid + charges[quadratic.held].sum() + dearest.sum())


def largest_share(gram: Floats, taken: Floats) -> float:
    """Return the largest t <= 1 for which gram - t * taken is positive semidefinite."""
    try:
        return 1 / max(1.0, float(eigh(taken, gram, eigvals_only=True)[-1]))
    except LinAlgError:
        return 0.0


def repaired_bound(quadratic: Quadratic, proposed: list[Blocks]) -> float:
    """Return a valid lower bound on every model's value from arbitrary blocks, or 0.

    They are made semidefinite, and shrunk until R passes a Cholesky test with a margin for rounding.
    """
    taken, pull, spent = _totals(quadratic, proposed)
    count = len(taken)
    best = 0.0
    safe = quadratic.gram - (4 * margin(count, quadratic.rows) + ROUNDING) * np.eye(count)
    for share in largest_share(safe, taken) * (1 - BACK_OFF):
        try:
            root = cholesky(safe - share * taken, lower=True)
        except LinAlgError:
            continue
        image = solve_triangular(root, quadratic.correlations - share * pull, lower=True)
        best = max(best, 1 - (image @ image + share * spent) * (1 + ROUNDING) - 100 * ROUNDING)
    return float(best)


def best_diagonal(quadratic: Quadratic, clock: Clock) -> Floats | None:
    """Approximate the optimal perspective diagonal. The Gram matrix less this diagonal may be singular."""
    proposed = propose(quadratic, every_pair(0), 1e-4, clock)
    if not proposed:
        return None
    diagonal = np.maximum(proposed[0].matrices[:, 1, 1], 0.0)
    return diagonal * largest_share(quadratic.gram, np.diag(diagonal))
