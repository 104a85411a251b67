"""The arrays that the compiled search works in.

Columns are ordered feature by feature, and a feature goes by the index of its first column. Nothing
of size p^2 is copied from node to node: a node holds a few vectors, and shares two stacks of
Cholesky rows with its ancestors.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from subsetopt.core.arrays import Bools, Floats, Ints

# Rows of `Tree.levels[depth]`.
STATE = 0  # one of the four values below
CORRELATION = 1  # with y, once the included features are swept out
NORM = 2  # the diagonal of the Gram matrix, likewise
COEFFICIENT = 3  # in the model of all features that are not dropped
VARIANCE = 4  # the diagonal of that model's inverse Gram matrix
POINT = 5  # the point g of the perspective bound
SLOPE = 6  # c - (G - D) g
LEVEL_ROWS = 7

IN, OUT, FREE, FORCED = -1.0, 0.0, 1.0, 2.0

# The two sides of `Tree.blocks[depth]`.
SWEEP, DROP = 0, 1

# What became of a subset that was checked on the data.
REJECTED, ACCEPTED, REDUNDANT = 0, 1, 2

CLOSED = -1  # in place of a feature to branch on

NODE = np.dtype(
    [
        ("rss", "f8"),  # the value of the included features
        ("full", "f8"),  # the value of all features that are not dropped
        ("bound", "f8"),
        ("price", "f8"),  # the perspective bound's multiplier for one pick
        ("updates", "f8"),  # how many times SLOPE has been rounded
        ("picks", "i8"),
        ("free", "i8"),
        ("chosen", "i8"),
        ("swept", "i8"),
        ("dropped", "i8"),
        ("branch", "i8"),
    ]
)

RUN = np.dtype(
    [
        ("scale", "f8"),  # from this subproblem's values, in which y has unit length, to the problem's
        ("keep", "f8"),  # 1 - tolerance
        ("cutoff", "f8"),  # what a subset must beat, in this subproblem's values
        ("margin", "f8"),  # subtracted from the Gram matrix's diagonal
        ("slack", "f8"),  # subtracted from every bound, for the rounding in the data
        ("work", "f8"),  # roughly, in multiplications
        ("budget", "f8"),
        ("doubt", "f8"),  # the least floor, as a score, of a subset that was refitted and is no close call
        ("nodes", "i8"),
        ("improvements", "i8"),
        ("exported", "i8"),
        ("circuits", "i8"),
        ("tries", "i8"),
        ("wins", "i8"),
        ("credit", "i8"),  # tries of the perspective bound before it has to show a yield
        ("fixed", "i8"),  # rows of `Judge.data` that every subset holds
        ("key", "i8"),  # their key
        ("rank", "i8"),  # their rank
        ("grouped", "?"),
        ("can_drop", "?"),
        ("can_relax", "?"),
        ("deficient", "?"),  # the subset last offered is not known to have full rank
        ("clean", "?"),  # any dependence among the columns is far from their faintest real direction
        ("exact_size", "?"),  # only subsets that use every pick count
        ("keep_redundant", "?"),  # a subset counts even if one of its features adds nothing
    ],
    align=True,
)


class CloseCalls(NamedTuple):
    """Subsets that may beat the cutoff, but whose refit is too blurred to tell. A finer refit will settle them."""

    floors: Floats  # as scores; infinite in an empty slot
    keys: Ints
    subsets: Bools


class Judge(NamedTuple):
    """What is needed to check a subset on the data, and the best subsets so far."""

    data: Floats  # the subproblem's columns, then the fixed ones, then y
    facts: Floats  # the ridge and the resolution of each of those
    keys: Ints  # random; a subset is known by the XOR of its features' keys
    weight: Floats  # by rank: a subset's score is its value times this
    scores: Floats
    subset_keys: Ints
    subsets: Bools
    close: CloseCalls
    circuits: Ints  # known dependent sets: a count, then the columns (inverted if their share is slight)
    columns: Ints  # scratch, as are the next two
    work: Floats
    notes: Floats


class Leaves(NamedTuple):
    """Scratch for the leaf scan."""

    free: Ints
    rows: Floats
    matrix: Floats


class Tree(NamedTuple):
    """One subproblem and the stack of nodes being searched in it."""

    gram: Floats
    swept: Floats  # Cholesky rows of `gram`, for the included columns
    inverse: Floats
    dropped: Floats  # Cholesky rows of `inverse`, for the dropped columns
    levels: Floats
    blocks: Floats  # within-feature entries of the two Schur complements, for grouped problems
    pairs: Ints  # the row and the column of each of those entries
    shape: Ints  # per column: its feature's width (0 unless it is the first), and its next twin
    diagonal: Floats  # constants of the perspective bound
    scratch: Floats
    chosen: Ints
    nodes: NDArray[Any]
    run: NDArray[Any]


WIDTH_OF, NEXT_TWIN = 0, 1  # rows of `Tree.shape`
