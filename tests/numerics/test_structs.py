"""Named tuples that kernels pass by reference."""

from typing import NamedTuple

import numpy as np
import pytest

from subsetopt.numerics.compiled import kernel
from subsetopt.numerics.jit.kernel import Policy
from subsetopt.numerics.jit.structs import by_reference


@by_reference
class Scaled(NamedTuple):
    factor: float
    values: np.ndarray


@by_reference
class Job(NamedTuple):
    count: int
    source: Scaled
    target: np.ndarray


@pytest.mark.parametrize("mode", ["never", "always"])
@pytest.mark.parametrize("dtype", [np.float64, np.int32])
def test_fields_of_nested_structs_are_read_and_arrays_written(mode, dtype, monkeypatch):
    monkeypatch.setattr(Policy, "mode", mode)

    @kernel
    def run(job):
        source = job.source
        for i in range(1, job.count):
            job.target[i] = source.factor * source.values[i - 1]
        return job.count

    shared = np.ones(5, dtype)  # two fields may hold one array
    assert run(Job(4, Scaled(2.0, shared), shared)) == 4
    assert shared.tolist() == [1, 2, 4, 8, 1] and run.is_compiled == (mode == "always")
