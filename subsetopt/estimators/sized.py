"""Methods whose parameter is the number of features."""

from __future__ import annotations

from dataclasses import field
from typing import Any, ClassVar

from subsetopt.core.solution import Solution
from subsetopt.data.sample import Sample
from subsetopt.errors import InputError, check_count, listing
from subsetopt.estimators.base import Grid, LinearModel
from subsetopt.estimators.parameters import parameters
from subsetopt.estimators.path import Path
from subsetopt.numerics.arrays import Table

DEFAULT_K = 5


@parameters
class SizedModel(LinearModel):
    """A method with a number of features.

    Parameters
    ----------
    k : int or None
        The most features, the included ones among them. With None, `fit` takes 5 besides the included ones. `path`
        takes every size if there are at most 50 features and more rows, and else up to 20 or a third of the rows.
    """

    k: int | None = field(default=None, kw_only=False)

    along: ClassVar[str] = "k"
    needs_size: ClassVar[bool] = True

    def _solve_sizes(self, sample: Sample, sizes: list[int]) -> list[Solution]:
        raise NotImplementedError

    def _limit(self, sample: Sample, default: int) -> int:
        included = sample.problem.include
        k = len(included) + default if self.k is None else check_count("k", self.k)
        if len(included) > k:
            raise InputError(
                f"{len(included)} features are included ({listing(sample.design.names(included))}), "
                f"which is more than k={k}. Included features count towards k."
            )
        return min(k, int(sample.problem.allowed.sum()))

    def _path_sizes(self, sample: Sample, values: Any) -> list[int]:
        if values is not None:
            return sorted({self.with_params(k=k)._limit(sample, 0) for k in values})
        problem = sample.problem
        rows = problem.row_count
        count = int(problem.allowed.sum())
        default = count if count <= 50 and count < rows - 1 else min(20, max(1, rows // 3))
        return list(range(len(problem.include), self._limit(sample, default) + 1))

    def _solve(self, sample: Sample) -> Solution:
        return self._solve_sizes(sample, [self._limit(sample, DEFAULT_K)])[0]

    def _solve_path(self, sample: Sample, values: Any) -> list[Solution]:
        return self._solve_sizes(sample, self._path_sizes(sample, values))

    def _criterion_sizes(self, sample: Sample, grid: Grid, is_direct: bool) -> list[int] | None:
        """Return the path's sizes if a criterion that `is_direct` can be minimised over them, and otherwise None."""
        sizes = self._path_sizes(sample, grid.get("k"))
        has_no_holes = sizes == list(range(len(sample.problem.include), sizes[-1] + 1))
        return sizes if is_direct and has_no_holes else None

    def path(  # type: ignore[override]
        self,
        X: Table,
        y: Any = None,
        *,
        sample_weight: Any = None,
        offset: Any = None,
        strata: Any = None,
        clusters: Any = None,
    ) -> Path:
        """Fit every size from 0, or from the number of included features, up to k."""
        return super().path(X, y, sample_weight=sample_weight, offset=offset, strata=strata, clusters=clusters)
