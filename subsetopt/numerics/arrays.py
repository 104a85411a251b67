"""Names for the types that pass between layers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# The element types are for the reader: NumPy's stubs lose them in ordinary arithmetic.
Floats = NDArray[Any]  # float64
Ints = NDArray[Any]  # int64
Bools = NDArray[Any]
Support = tuple[int, ...]  # sorted indices of a problem's features
Table = Any  # an array, a sparse matrix, or a pandas or polars frame

EPS = float(np.finfo(np.float64).eps)


def indices(values: Any) -> Ints:
    """Convert any sequence of whole numbers, even an empty one, to an index array."""
    return np.asarray(values, dtype=np.int64)


def as_support(features: Any) -> Support:
    return tuple(sorted({int(feature) for feature in features}))


def largest(scores: Floats, count: int) -> Ints:
    """Positions of the `count` largest scores, largest first; of equal scores, the earliest."""
    if 0 < count < len(scores):
        kept = np.flatnonzero(scores >= np.partition(scores, -count)[-count])
        return kept[np.argsort(-scores[kept], kind="stable")[:count]]
    return np.argsort(-scores, kind="stable")[: max(count, 0)]
