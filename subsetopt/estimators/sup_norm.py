"""Support vector machines that select whole features, for two classes or more."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from subsetopt.core.solution import Solution
from subsetopt.data.sample import Sample
from subsetopt.errors import InputError, check_choice
from subsetopt.estimators.parameters import parameters
from subsetopt.estimators.penalized import AlphaModel
from subsetopt.estimators.targets import Classifier
from subsetopt.losses.base import PIECEWISE_LINEAR
from subsetopt.losses.hinge import MULTICATEGORY
from subsetopt.numerics.arrays import Floats
from subsetopt.penalized.sup_norm import Machine, SupNormProgram

FIRST_RIDGE = 0.01  # of the default first estimate, as in `AdaptiveLasso`


def _solution(program: SupNormProgram, machine: Machine, alpha: float) -> Solution:
    problem = program.problem
    loss = program.loss(machine)
    columns = np.flatnonzero(machine.coefficients.any(axis=1).repeat(problem.outputs))
    return Solution(
        setting={"alpha": alpha},
        support=tuple(sorted({*problem.owner[columns].tolist(), *problem.include})),
        columns=columns,
        coefficients=machine.coefficients.ravel()[columns],
        intercept=machine.intercept if problem.outputs > 1 else float(machine.intercept[0]),
        loss=loss,
        objective=loss + program.penalty(machine, alpha),
        parameters=len(columns),
    )


@parameters
class SupNormClassifier(Classifier, AlphaModel):
    """The mean hinge loss + alpha * the sum over features of their largest |s * b|.

    The largest is over the columns of a factor or group, as in the F-infinity machine of Zou and Yuan (2008), and over
    the classes, as in the multicategory machine of Zhang, Liu, Wu and Zhu (2008).

    Parameters
    ----------
    loss : {"hinge"}
        With three classes or more the scores sum to zero, and a row's loss is the sum of max(0, 1 + score) over the
        classes that are not its own.
    ridge : float
        The weight of the penalty on the squared coefficients.
    adaptive : {"none", "feature", "coefficient"}
        Divide each |s * b| by the largest of its feature in a first estimate, or by its own there. These are the two
        adaptive forms of Zhang and others.
    initial : array or None
        That estimate, shaped as `coef_`. By default it is the machine with a ridge of 0.01 and no other penalty.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> SupNormClassifier(alpha=0.2).fit(X, y).selected_
    ['sepal width (cm)', 'petal length (cm)', 'petal width (cm)']
    """

    loss: str = "hinge"
    ridge: float = 0.0
    adaptive: str = "none"
    initial: Any = None

    families: ClassVar[tuple[str, ...]] = (PIECEWISE_LINEAR, MULTICATEGORY)
    _usual_count: ClassVar[int] = 30

    def _first_sizes(self, sample: Sample, program: SupNormProgram) -> Floats:
        """Return |s * b| of the initial estimate, with a row per design column and a column per class."""
        if self.initial is None:
            ridge = FIRST_RIDGE / (float(program.scale.max()) or 1.0) ** 2
            return np.abs(program.ridge_coefficients(ridge)) * program.scale[:, None]
        count, classes = program.room.shape
        shape = (count,) if classes == 2 else (classes, count)
        try:
            given = np.asarray(self.initial, dtype=float)
        except (TypeError, ValueError):
            given = np.empty(0)
        if given.shape != shape or not np.isfinite(given).all():
            raise InputError(f"initial needs finite coefficients in the shape of coef_, which is {shape}.")
        return np.abs(np.broadcast_to(given, (classes, count)) * sample.design.scaling.length * program.scale).T

    def _program(self, sample: Sample) -> SupNormProgram:
        program = SupNormProgram(sample.problem)
        if check_choice("adaptive", self.adaptive, ("none", "feature", "coefficient")) == "none":
            if self.initial is not None:
                raise InputError("initial is for the adaptive forms. Set adaptive to 'feature' or 'coefficient'.")
            return program
        sizes = self._first_sizes(sample, program)
        if self.adaptive == "feature":
            tops = np.zeros(sample.problem.features)
            np.maximum.at(tops, program.owner, sizes.max(axis=1) * program.penalised)
            sizes = np.broadcast_to(tops[program.owner, None], sizes.shape)
        program.room = sizes
        return program

    def _solve_path(self, sample: Sample, values: Any) -> list[Solution]:
        program = self._program(sample)
        ratios = (1e-3, 0.05) if self.adaptive == "none" else (1e-4, 1e-2)  # weights spread the entries out
        alphas = self._levels(sample, values, program.largest_alpha(), ratios).tolist()
        falling = np.unique(alphas)[::-1]
        machines = dict(zip(falling.tolist(), program.path(falling), strict=True))
        return [_solution(program, machines[alpha], alpha) for alpha in alphas]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = True
        return tags
