"""The public Pyomo model of a best-subset problem."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from subsetopt.core.certificate import warn_if_stopped
from subsetopt.core.clock import Clock
from subsetopt.data.sample import Sample
from subsetopt.errors import InputError
from subsetopt.exact.certified import certified
from subsetopt.mio import export
from subsetopt.mio.additions import Additions, Original
from subsetopt.mio.formulations import Formulation, Regression
from subsetopt.mio.presolve import LEAST_TYPICAL
from subsetopt.mio.session import Session
from subsetopt.mio.solve import candidates, check_backend, first_model, prove
from subsetopt.mio.trust import check_trust
from subsetopt.numerics.threads import single_blas_thread


class SubsetModel:
    """A formulation to inspect, extend, solve or write out. `BestSubset.formulation` makes one.

    Add linear, quadratic or SOS constraints, and variables of your own, to `model`; leave its objective and its
    own rows alone. Nothing is fixed by presolve, and each big-M covers every model that beats the empty one.
    `solve` and `write` widen those bounds if your constraints leave no model that good.

    Attributes
    ----------
    model : pyomo.ConcreteModel

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from subsetopt import BestSubset
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> built = BestSubset(k=2).formulation(X, y)
    >>> built.selected("s5").fix(0)
    >>> built.solve().selected_
    ['bmi', 'bp']
    """

    def __init__(self, estimator: Any, sample: Sample, k: int) -> None:
        self._estimator = estimator
        self._sample = sample
        self._problem = sample.problem.compressed(sample.clock)
        self._k = k
        self._settings = replace(estimator.settings(sample, [self._k]), presolve=False)
        self._free = candidates(self._problem, self._settings.constraints, everything=True)
        self._built = self._build(self._session(None))
        self._original = Original(self._built)
        self.model = self._built.model

    def _session(self, additions: Additions | None, **changes: Any) -> Session:
        """Start a MIP session and find its first feasible model."""
        constraints = self._settings.constraints if additions is None else additions.constraints
        settings = replace(self._settings, constraints=constraints, **changes)
        session = Session(self._problem, self._k, settings, Clock(self._estimator.time_limit), additions)
        first_model(session, self._free, session.clock)
        return session

    def _build(self, session: Session) -> Formulation:
        """Build a formulation whose bounds admit the incumbent and every model that beats the empty one."""
        threshold = max(self._problem.refit(()).value, session.value, LEAST_TYPICAL)
        session.clock = Clock()
        return session.formulate(session.reduce(self._free, threshold, (), session.clock))

    def selected(self, feature: Any) -> Any:
        """The binary variable of a feature, by name or index."""
        (index,) = self._sample.design.locate(feature, "selected")
        if index not in self.model.z:
            raise InputError(f"{feature!r} is excluded, so it has no variable.")
        return self.model.z[index]

    def coefficient(self, name: Any) -> Any:
        """A coefficient in original units, as a Pyomo expression."""
        design = self._sample.design
        built = self._built
        if not isinstance(built, Regression):
            raise InputError("The cutting-plane master has no coefficients. Use big_m, sos1 or perspective.")
        columns = design.encoding.locate_columns(name, "coefficient")
        if len(columns) != 1 or columns[0] not in self.model.b:
            raise InputError(f"{name!r} must be one design column that is neither excluded nor constant.")
        unit = built.units[built.columns == columns[0]][0]
        return design.units[columns[0]] / unit * self.model.b[columns[0]]

    def solve(self) -> Any:
        """Solve the model as it now stands, and return a fitted estimator with its `certificate_`."""
        additions = Additions(self._original, self._settings.constraints)
        check_backend(self._settings)
        with single_blas_thread():
            session = self._session(additions)
            prove(session, self._free, check_trust(self._problem, self._k, self._settings))
        assert session.best is not None
        sample = replace(self._sample, clock=session.clock).with_weight_guard()
        solution = certified(sample, self._problem, session.outcome(), self._settings.gap_tol, {"k": self._k})
        self._built.load(session.best)
        additions.restore()
        fitted = self._estimator.with_params()._adopt(sample.design, sample.classes, solution)
        warn_if_stopped({f"k={self._k}": fitted.certificate_})
        return fitted

    def write(self, path: str | os.PathLike[str]) -> float:
        """Write an .lp or .mps file for a solver at its default settings.

        Its z(j) is the j-th feature, from 0, with a declared group in the place of its first member.

        Returns
        -------
        float
            The file's objective over the user's, as its first line also says. It is 1, or a power of ten where
            the user's is too small or too large for a solver's tolerances.
        """
        additions = Additions(self._original, self._settings.constraints)
        export.check_writable(self._built, Path(path))
        session = self._session(additions, start="auto")
        return export.write(self._build(session), session.value, Path(path))
