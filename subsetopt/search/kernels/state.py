"""The arrays and records that the compiled search works in.

Columns are ordered feature by feature, and a feature goes by the index of its first column. Sizes and ranks are counted
from those of the subproblem's included features. Nothing of size p^2 is copied from node to node: a node holds a few
vectors, and shares two stacks of Cholesky rows with its ancestors.

Each array costs time in every call from Python, so vectors of one length are rows of one array.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from subsetopt.constraints.callbacks import SideConstraints
from subsetopt.numerics.arrays import Bools, Floats, Ints
from subsetopt.numerics.jit.structs import by_reference
from subsetopt.numerics.records import record_type

Record = Any  # one element of a structured array, which kernels change in place
Records = NDArray[Any]

# Rows of `Tree.levels[depth]`.
STATE = 0  # IN, OUT, FREE or FORCED
CORRELATION = 1  # with y, once the included features are swept out
NORM = 2  # the diagonal of the Gram matrix, likewise
COEFFICIENT = 3  # in the model of all features that are not dropped
VARIANCE = 4  # the diagonal of that model's inverse Gram matrix
COLLINEAR = 5  # positive if the column takes part in a dependency of that model
POINT = 6  # the point g of the perspective bound
SLOPE = 7  # c - (G - D) g
LEVEL_ROWS = 8

# Rows of `Tree.vectors`. The first two are constant, and the rest are scratch.
TARGET = 0  # each column's correlation with y at the root
NULL_NOISE = 1  # an entry of a null vector up to this size is rounding
WORTH = 2  # of each feature, in the perspective bound
PULL = 3  # the root of that, without the feature's own part of the point
USAGE = 4  # the perspective bound's derivative in its diagonal, summed over the nodes
COST = 5  # of dropping each feature
RANK_LOSS = 6  # the least rank that each feature adds to any subset that needs it
GUIDE = 7  # the drop cost as if dependencies were slightly broken, for branching only
GAIN = 8  # of including each feature
BLOCK = 9  # from here on, the factor of one feature's block

# Rows of `Tree.links`, which has an entry for each Cholesky row.
SIGN = 0  # -1 for a row of `Tree.dropped` that is added back
WEIGHT = 1  # scratch

# The two sides of `Tree.blocks[depth]`.
SWEEP, DROP = 0, 1

# Rows of `Tree.shape`.
WIDTH_OF = 0  # the width of the feature that starts at this column, or else 0
NEXT_DUPLICATE = 1  # the next feature that is identical to it, or -1
BLOCK_OF = 2  # where its entries start in `Tree.blocks`

# What a bound says about a node. Any other value is a feature to branch on.
CLOSED = -1  # it holds no subset of interest
CHANGED = -2  # features or sizes were fixed, so it must be examined afresh
UNDECIDED = -3

NODE = record_type(
    [
        ("rss", "f8"),  # the value of the included features
        ("full", "f8"),  # the value of all features that are not dropped
        ("bound", "f8"),  # on the value of every subset below
        ("price", "f8"),  # the perspective bound's multiplier for one pick
        ("updates", "f8"),  # how many times SLOPE has been rounded
        ("fewest", "i8"),  # subsets that add fewer features than this are settled
        ("picks", "i8"),  # and so are those that add more than this
        ("free", "i8"),  # features
        ("wide", "i8"),  # those of them that have several columns
        ("chosen", "i8"),
        ("swept", "i8"),  # rows of `Tree.swept` in use, which is the rank of the included features
        ("dropped", "i8"),  # rows of `Tree.dropped` in use
        ("nullity", "i8"),  # rows of `Tree.nulls[depth]` in use
        ("branch", "i8"),  # the feature that the next level has included
    ]
)

FACTS = record_type(
    [
        ("margin", "f8"),  # taken off the Gram matrix's diagonal, for the rounding in its factorisation
        ("slack", "f8"),  # taken off every value, for the rounding in the data
        ("noise", "f8"),  # the largest relative rounding of a column in a dependency
        ("grouped", "?"),
        ("can_drop", "?"),
        ("can_relax", "?"),
        ("clean", "?"),  # any dependence among the columns is far from their faintest real direction
        ("keep_redundant", "?"),  # a subset counts even if one of its features adds nothing
        ("penalizes_rank", "?"),
    ]
)

EFFORT = record_type(
    [
        ("work", "f8"),  # roughly, in multiplications
        ("budget", "f8"),
        ("nodes", "i8"),
        ("exported", "i8"),
        ("tries", "i8"),  # of the perspective bound
        ("wins", "i8"),  # those that closed a node or fixed a feature
        ("credit", "i8"),  # tries before it has to show a yield
        ("coins", "i8"),  # if not 0, only one random path is followed, and this is the state of its random numbers
        ("tosses", "i8"),
        ("inclusions", "i8"),
        ("weight", "f8"),  # 1 over the chance of that path so far
        ("counted", "f8"),  # the work on it that is in the estimate
        ("estimate", "f8"),  # the sum of the work on such paths, times their weights
    ]
)

LEDGER = record_type(
    [
        ("scale", "f8"),  # from this subproblem's values, in which y has unit length, to the problem's
        ("keep", "f8"),  # 1 - tolerance
        ("basket", "i8"),  # if not 0, subsets are listed: the cutoff stays, and the task ends when it has this many
        ("collected", "i8"),
        ("fixed", "i8"),  # rows of `Incumbents.data` that every subset holds
        ("key", "i8"),  # of their features
        ("redundant", "i8"),  # by how much the rank that the tree counts may be above a subset's true one
        ("improvements", "i8"),
        ("circuits", "i8"),  # dependent sets found
        ("skips_redundant", "?"),  # a subset whose last column is dependent needs no score
        ("deficient", "?"),  # the subset last offered is not known to have full rank in every order
    ]
)

# A subset's score is its value times the two factors, plus the two charges.
BY_RANK = record_type([("factor", "f8"), ("charge", "f8")])
BY_SIZE = record_type(
    [
        ("factor", "f8"),
        ("charge", "f8"),
        ("cutoff", "f8"),  # the score to beat
        ("unresolved", "f8"),  # the least lower bound, as a score, of a subset that was refitted and is no close call
        ("ranking", "i8"),  # the first one that takes this size
    ]
)
ENTRY = record_type([("score", "f8"), ("key", "i8"), ("size", "i8")])
USED = record_type([("codes", "i8"), ("numbers", "i8"), ("held", "i8")])  # the last: features that the root includes


@by_reference
class Incumbents(NamedTuple):
    """What is needed to check a subset on the data, and the best subsets so far."""

    ledger: Record
    effort: Record
    by_size: Records
    by_rank: Records
    data: Floats  # the subproblem's columns, then the fixed ones, then y
    traits: Floats  # the ridge and the resolution of each of those
    widths: Ints
    keys: Ints  # random; a subset is known by the XOR of its features' keys
    entries: Records  # the best subset of each ranking and then the close calls by their lower bounds, or else the list
    subsets: Bools  # the features of each entry that was found here
    circuits: Ints  # known dependent sets: a count, then the columns (inverted if their share is slight)
    columns: Ints  # scratch, as are the next two
    work: Floats
    notes: Floats
    side: SideConstraints


@by_reference
class Leaves(NamedTuple):
    """Scratch for the leaf scan."""

    free: Ints
    rows: Floats
    matrix: Floats


@by_reference
class Exports(NamedTuple):
    """The nodes that a task hands back."""

    nodes: Records
    rows: Floats  # STATE, COST and RANK_LOSS of each


@by_reference
class Log(NamedTuple):
    """The steps of one task, if a proof is wanted. Otherwise the first two arrays are empty."""

    codes: NDArray[np.int32]
    numbers: Floats
    features: Ints  # the problem's feature for each column
    used: Record


@by_reference
class Tree(NamedTuple):
    """One subproblem and the stack of nodes being searched in it."""

    facts: Record
    effort: Record
    gram: Floats
    swept: Floats  # Cholesky rows of `gram`, for the included columns
    inverse: Floats
    dropped: Floats  # Cholesky rows of `inverse`, for the dropped columns
    levels: Floats
    blocks: Floats  # within each feature, the entries below the diagonal of the two Schur complements
    nulls: Floats  # a basis of the dependencies among the columns that are not dropped
    shape: Ints
    diagonal: Floats  # constants of the perspective bound
    vectors: Floats
    links: Floats
    chosen: Ints
    nodes: Records
