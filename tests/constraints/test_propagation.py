"""Propagation against enumeration, on random rows that overlap and repeat."""

from itertools import product

import numpy as np
import pytest
from scipy import sparse

from subsetopt.constraints.propagation import narrowed
from subsetopt.constraints.rows import Constraints, Rows

SELECTIONS = np.array(list(product([0, 1], repeat=6)))


@pytest.mark.parametrize("seed", range(8))
def test_no_allowed_subset_is_ruled_out(seed):
    random, fixed = np.random.default_rng(seed), 0
    for _ in range(100):
        rows = random.integers(1, 5)
        matrix = random.integers(-2, 3, (rows, 6)) * (random.random((rows, 6)) < random.choice([0.35, 0.8]))
        again = random.integers(rows, size=rows + 1)
        matrix, high = matrix[again], random.choice([-1.0, 0, 0, 0, 1, 2], rows)[again]
        selection = Rows(sparse.csr_array(matrix * 1.0), np.full(len(high), -np.inf), high)
        constraints = Constraints(selection, Rows(sparse.csr_array((0, 6)), np.empty(0), np.empty(0)), np.arange(6))
        states, picks = random.choice(["in", "out", "free"], 6, p=[0.15, 0.1, 0.75]), int(random.integers(4))
        included, free = np.flatnonzero(states == "in"), np.flatnonzero(states == "free")
        allowed = SELECTIONS[(high >= SELECTIONS @ matrix.T).all(axis=1)]
        allowed = allowed[allowed[:, included].all(axis=1) & ~allowed[:, states == "out"].any(axis=1)]
        allowed = allowed[allowed[:, free].sum(axis=1) <= picks]
        if (found := narrowed(constraints, tuple(included), free, picks)) is None:
            assert not len(allowed)
        else:
            forced, rest = found
            assert allowed[:, forced].all() and not allowed[:, np.setdiff1d(free, [*forced, *rest])].any()
            fixed += len(rest) < len(free)
    assert fixed > 20
