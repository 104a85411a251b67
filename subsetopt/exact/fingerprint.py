"""What ties a checkpoint to its search."""

import hashlib
from typing import Any

import numpy as np
from scipy import sparse

from subsetopt.constraints.rows import Constraints
from subsetopt.data.rows import class_codes
from subsetopt.data.sample import Sample


def fingerprint(sample: Sample, constraints: Constraints | None, *settings: Any) -> str:
    """A digest of the data as given, whatever its layout in memory, and of what defines the search."""
    matrix = sample.rows.table.matrix
    problem = sample.problem
    digest = hashlib.sha256(repr((matrix.shape, problem.include, problem.centred, *settings)).encode())
    if sparse.issparse(matrix):
        matrix = sparse.csr_array(matrix).sorted_indices()
    if sample.rows.table.given_sparse:
        parts: Any = (matrix.indptr, matrix.indices, matrix.data)
    else:
        step = max(1, 2**20 // matrix.shape[1])
        parts = (matrix[start : start + step] for start in range(0, matrix.shape[0], step))
        parts = (part.toarray() if sparse.issparse(part) else part for part in parts)
    rows, classes = sample.rows, sample.classes
    target = rows.y if classes is None else class_codes(classes, rows.y)
    weight = 1.0 if rows.weight is None else rows.weight
    per_row: list[Any] = [] if rows.offset is None else [rows.offset]
    repeats_events = problem.loss.survival and sample.design.weighting == "counts"
    per_row += [problem.response.layout] if rows.strata is not None or repeats_events else []
    per_row += (
        [problem.response.parameter / problem.unit]
        if problem.response.parameter and not sample.profiles_dispersion
        else []
    )
    per_row += [[rows.reduction.rows, rows.reduction.total]] if rows.reduction else []
    per_row += [[-1.0]] if sample.profiles_dispersion else []
    per_row += [] if sample.clusters is None else [sample.clusters.codes]
    for rules in () if constraints is None else (constraints.selection, constraints.coefficients):
        per_row += [rules.matrix.indptr, rules.matrix.indices, rules.matrix.data, rules.low, rules.high]
    for group in (parts, (target, weight, problem.owner, problem.allowed), per_row):
        for part in group:
            digest.update(np.ascontiguousarray(part, dtype="<f8").data)
    return digest.hexdigest()
