"""The Boolean relaxation as an estimator: a rounded model, and a lower bound that holds for every subset."""

from __future__ import annotations

from typing import ClassVar

from subsetopt.core.certificate import warn_if_stopped
from subsetopt.core.solution import Solution
from subsetopt.errors import check_count, check_number
from subsetopt.estimators.base import Classifier, Regressor, Sample, parameters
from subsetopt.estimators.sized import SizedModel
from subsetopt.estimators.subset import certified
from subsetopt.search.subgradient import boolean_relaxation


@parameters
class _Relaxed(SizedModel):
    ridge: float = 0.1
    iterations: int = 30
    tol: float | None = 1e-7
    time_limit: float | None = 60.0
    gap_tol: float = 1e-6

    def _solve_sizes(self, sample: Sample, sizes: list[int]) -> list[Solution]:
        check_number("ridge", self.ridge, strict=True)
        iterations, gap_tol = (
            check_count("iterations", self.iterations, 1),
            check_number("gap_tol", self.gap_tol, 0, 1),
        )
        tol, solutions = self.tol if self.tol is None else check_number("tol", self.tol, 0, 1), []
        for position, k in enumerate(sizes):
            outcome = boolean_relaxation(
                sample.problem, k, iterations, tol, sample.clock.share(1 / (len(sizes) - position))
            )
            solutions.append(certified(sample, sample.problem, outcome, gap_tol, {"k": k}))
        warn_if_stopped({f"k={s.setting['k']}": s.certificate for s in solutions if s.certificate})
        return solutions


@parameters
class BooleanRelaxation(Regressor, _Relaxed):
    """Relax each feature's 0-1 choice to [0, 1], solve by dual subgradient steps, and round.

    The ridge must be positive. After `iterations` steps the relaxation is solved to the relative
    tolerance `tol`; None leaves it at the steps. `certificate_.lower_bound` holds either way, and the
    status is "open" where the relaxation is not tight.
    """

    loss: str = "squared"
    quantile: float = 0.5

    _losses: ClassVar[tuple[str, ...]] = ("squared", "absolute", "quantile")


@parameters
class BooleanRelaxationClassifier(Classifier, _Relaxed):
    """`BooleanRelaxation` for two classes, with the logistic or the hinge loss."""

    tol: float | None = 1e-5
