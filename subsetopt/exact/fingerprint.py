"""What ties a checkpoint to its search."""

import hashlib
from typing import Any

import numpy as np
from scipy import sparse

from subsetopt.data.sample import Sample


def fingerprint(sample: Sample, *settings: Any) -> str:
    """A digest of the data as given, whatever its layout in memory, and of what defines the search."""
    matrix, problem = sample.rows.table.matrix, sample.problem
    digest = hashlib.sha256(repr((matrix.shape, problem.include, problem.centred, *settings)).encode())
    if sparse.issparse(matrix):
        matrix = sparse.csr_array(matrix).sorted_indices()
    if sample.rows.table.given_sparse:
        parts: Any = (matrix.indptr, matrix.indices, matrix.data)
    else:
        step = max(1, 2**20 // matrix.shape[1])
        parts = (matrix[start : start + step] for start in range(0, matrix.shape[0], step))
        parts = (part.toarray() if sparse.issparse(part) else part for part in parts)
    target = (
        np.asarray(sample.rows.y).ravel() if sample.classes is None else np.asarray(sample.rows.y) == sample.classes[1]
    )
    weight = 1.0 if sample.rows.weight is None else sample.rows.weight
    for group in (parts, (target, weight, problem.owner, problem.allowed)):
        for part in group:
            digest.update(np.ascontiguousarray(part, dtype="<f8").data)
    return digest.hexdigest()
