"""The arrays in which the semidefinite bound is computed.

The *count* of a subset is what the goal charges it for: its size, or under a criterion its rank. Counts are measured
from the features that every subset holds. A feature's *weight* is what it surely adds to the count.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from subsetopt.numerics.arrays import Floats, Ints
from subsetopt.numerics.dense import SPARE
from subsetopt.numerics.jit.structs import by_reference
from subsetopt.numerics.lanes import padded
from subsetopt.numerics.records import record_type

# The matrices, with a row and a column for each free column that has a term. Only INVERSE is filled below its diagonal.
GRAM = 0  # G, with the included columns eliminated. Its next column and row are y's: the moments c, and the RSS
FACTOR = 1  # the Cholesky factor of Q = tau G - A A'
ROOT = 2  # the inverse of its transpose
INVERSE = 3  # W, the inverse of Q
HESSIAN = 4
# Under a smooth loss, the barrier may be that of a second, smaller G. It then has its own GRAM, FACTOR and INVERSE.
DAMPED = 5  # is added to their indices
MATRICES = 9

# The vectors, with an entry for each such column.
POINT = 0  # a: the entries of A, which has a column for each feature
ROOT_WEIGHT = 1  # q, of the column's feature
BETA = 2  # the relaxed coefficients
EXCESS = 3  # a'beta - q, of the column's feature
STEP = 4
TRIAL = 5
FEATURE_ROW = 6  # one feature's row of A'W
FEATURE_LINKS = 7  # its row of A'W A, with each entry repeated for a feature's columns
COLUMN_LINKS = 8  # one column's row of W A, likewise
ZEROS = 9
VECTORS = 10

# The lists.
STARTS = 0  # where each free feature's columns begin, and where the last one's end
FEATURES = 1  # their places among all features
COLUMNS = 2  # the places of the eliminated columns, those with a term, and y
LISTS = 3

EXCLUDED, FREE, INCLUDED = range(3)  # the states of a feature
TERM, HELD, SPARE_COLUMN = range(3)  # the roles of a column; see `dependencies.py`

STATUS = record_type(
    [
        ("tau", "f8"),
        ("value", "f8"),  # F, less its rounding error: tau RSS + count - spent is at least this for every subset
        ("work", "f8"),  # roughly, in multiplications
        ("spent", "i8"),  # the weight of the included features
        ("low", "i8"),  # the least count that is still open
        ("high", "i8"),  # and the most
        ("split", "i8"),  # the last count of the lower part, if the range should be split
        ("deficit", "f8"),  # by which the value misses its target
        ("explained", "f8"),  # what Q takes off tau RSS in F
        ("least_tau", "f8"),
        ("margin", "f8"),  # the relative rounding error of a Cholesky factorisation
        ("damped", "i8"),  # DAMPED if the barrier has its own matrix, and otherwise 0
        ("held", "i8"),  # columns that are eliminated
        ("columns", "i8"),  # that have a term
        ("features", "i8"),  # that own them
        ("wide", "i8"),  # the features up to the last that has several such columns
    ]
)


@by_reference
class Workspace(NamedTuple):
    status: Any  # a record of STATUS; outside a kernel, an array of one
    matrices: Floats
    vectors: Floats
    lists: Ints


def workspace(columns: int) -> Workspace:
    """Allocate the arrays for nodes of up to this many columns."""
    room = padded(columns + SPARE) | 8  # an odd multiple of 8, so that the rows do not compete for the cache
    lists = np.zeros((LISTS, room), dtype=np.int64)
    return Workspace(np.zeros(1, STATUS), np.zeros((MATRICES, room, room)), np.zeros((VECTORS, room)), lists)
