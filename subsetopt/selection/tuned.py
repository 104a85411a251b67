"""Choosing a method's size or level."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, MetaEstimatorMixin, TransformerMixin
from sklearn.model_selection import ParameterGrid
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from subsetopt.core.certificate import CriterionCertificate
from subsetopt.core.clock import Clock
from subsetopt.core.solution import Solution
from subsetopt.data.encoding import Encoded, encode
from subsetopt.errors import GapWarning, InputError, check_choice, listing
from subsetopt.estimators.base import Classifier, LinearModel, Sample
from subsetopt.estimators.convex import RelaxedLasso
from subsetopt.estimators.path import Path
from subsetopt.estimators.subset import ExactSubset
from subsetopt.exact.by_criterion import CriterionProof
from subsetopt.exact.criteria import CRITERIA, Criterion
from subsetopt.numerics.arrays import Floats, Table
from subsetopt.report.text import Summary, frame_table, join
from subsetopt.selection.jobs import run_jobs
from subsetopt.selection.runs import Sweep, fit_path, sweep_fold, sweep_rows, unproved
from subsetopt.selection.scoring import Rows, Scorer, average, folds

RELAXES = (1.0, 0.75, 0.5, 0.25, 0.0)


def _has_no_holes(sizes: list[int], sample: Sample) -> bool:
    return sizes == list(range(len(sample.problem.include), sizes[-1] + 1))


class Tuned(MetaEstimatorMixin, TransformerMixin, BaseEstimator):
    """Fit a method's whole path and choose one model from it.

    Parameters
    ----------
    estimator : any estimator of this package
        If it has a `k`, that is the largest size tried.
    by : str
        "cv", "validation", or a criterion: "aic", "aicc", "bic", "ebic", "gic", "cp", "fpe",
        "adjusted_r2" or "press". For best subset with no ridge, a criterion other than PRESS is
        minimised over all subsets, with a proof.
    cv : int, scikit-learn splitter, or a fold label for each row
        A number means shuffled folds, stratified for a classifier.
    one_se : bool
        Take the simplest model within one standard error of the best.
    grid : dict or None
        Values of any parameters, such as {"ridge": [0, 0.1]}; those of k or alpha replace the default
        path. A `RelaxedLasso` whose `relax` is the default has that tuned too.
    validation : (X, y) or (X, y, sample_weight)
        For by="validation".
    scoring : str or None
        "mse", "mae" or "pinball"; for classifiers "deviance", "auc" or "error_rate". By default it follows the loss.
    penalty : float
        For by="gic": the price of one parameter.
    time_limit : float, None or "auto"
        Seconds for all exact fits together. "auto" takes the estimator's.
    n_jobs : int or None
        Folds run in parallel through joblib, on whichever backend is active.

    Attributes
    ----------
    best_ : the chosen model, fitted on all rows
    best_params_ : dict
    table_ : DataFrame with one row per candidate: its parameters, size, `score` and `standard_error`
    path_ : the `Path` that holds the chosen model
    proved_ : bool
        False if a certificate behind the choice is not "optimal".
    criterion_certificate_ : CriterionCertificate or None
        Where a criterion was minimised over all subsets: the best score, a bound on it, and what the bound covers.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from subsetopt import BestSubset
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> Tuned(BestSubset(), by="bic").fit(X, y).selected_
    ['sex', 'bmi', 'bp', 's3', 's5']
    """

    def __init__(
        self,
        estimator: Any,
        by: str = "cv",
        *,
        cv: Any = 10,
        one_se: bool = False,
        grid: dict[str, Any] | None = None,
        validation: tuple[Any, ...] | None = None,
        scoring: str | None = None,
        penalty: float | None = None,
        time_limit: float | str | None = "auto",
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.estimator, self.by, self.cv, self.one_se, self.grid = estimator, by, cv, one_se, grid
        self.validation, self.scoring, self.penalty = validation, scoring, penalty
        self.time_limit, self.n_jobs, self.random_state = time_limit, n_jobs, random_state

    def _sweeps(self) -> list[Sweep]:
        estimator, grid = self.estimator, dict(self.grid or {})
        if unknown := set(grid) - set(estimator.get_params()):
            raise InputError(f"grid names {listing(unknown)}, which {type(estimator).__name__} does not have.")
        if getattr(estimator, "checkpoint", None) is not None and (self.by not in CRITERIA or grid):
            raise InputError("A checkpoint holds one search, but folds or a grid make many. Leave checkpoint unset.")
        values, relaxes = grid.pop(estimator._along, None), None
        if isinstance(estimator, RelaxedLasso):
            relaxes = grid.pop("relax", RELAXES if estimator.relax == RelaxedLasso.relax else [estimator.relax])
        settings = ParameterGrid({name: list(choices) for name, choices in grid.items()})
        return [Sweep(estimator._with(**setting), setting, values, relaxes) for setting in settings]

    def _held_out(self, rows: Rows, groups: Any, scorer: Scorer, clock: Clock) -> tuple[list[Path], Floats, Floats]:
        sweeps, test, splits = self._sweeps(), None, []
        if self.by == "cv":
            splits = folds(self.cv, rows, isinstance(self.estimator, Classifier), groups, self.random_state)
        elif self.validation is None:
            raise InputError("by='validation' needs validation=(X, y).")
        else:
            X, y, weight = (*self.validation, None)[:3]
            test = Rows.of(Encoded(rows.table.encoding, rows.table.encoding.matrix(X)), y, weight)
        jobs: list[Any] = [(sweep_rows, (sweep, rows, test, scorer, True)) for sweep in sweeps]
        whole = run_jobs(jobs, 1, clock, reserve=len(sweeps) * (len(splits) + 1) if splits else 0.5)
        paths = [result.path for result in whole]
        self._unproved = sum(result.unproved for result in whole if not splits)
        if not splits:
            scores = np.concatenate([result.scores for result in whole])
            return paths, scores, scores * np.nan
        sweeps = [
            sweep._replace(values=list(dict.fromkeys(path.values.tolist())))
            for sweep, path in zip(sweeps, paths, strict=True)
        ]
        jobs = [(sweep_fold, (sweep, rows, split, scorer)) for split in splits for sweep in sweeps]
        results, table = run_jobs(jobs, self.n_jobs, clock, reserve=1), []
        for result, full in zip(results, whole * len(splits), strict=True):
            known = dict(zip(map(repr, result.settings), result.scores, strict=True))
            table += [known.get(repr(setting), np.nan) for setting in full.settings]  # a fold's path may end early
        self._unproved += sum(result.unproved for result in results)
        weights = np.array([rows.weights[test].sum() for _, test in splits])
        return paths, *average(np.reshape(table, (len(splits), -1)), weights)

    def _by_criterion(
        self, rows: Rows, clock: Clock, proofs: dict[Path, CriterionCertificate]
    ) -> tuple[list[Path], Floats, Floats]:
        sweeps, paths = self._sweeps(), []
        scores: list[float] = []
        self._unproved = 0
        for position, sweep in enumerate(sweeps):
            estimator, own = sweep.estimator, clock.share(0.9 / (len(sweeps) - position))
            sample = replace(estimator._sample(rows.table, rows.y, rows.weight), clock=own)
            criterion = Criterion(self.by, sample.design, sample.problem, self.penalty)
            if (
                isinstance(estimator, ExactSubset)
                and self.by != "press"
                and sample.problem.ridge == 0
                and _has_no_holes(estimator._path_sizes(sample, sweep.values), sample)
            ):
                path, proof = CriterionProof(sweep, sample, criterion).run()
                proofs[path] = proof
                self._unproved += not proof.proved
            else:
                path = fit_path(sweep, sample)
                self._unproved += sum(map(unproved, path.solutions))
            paths.append(path)
            scores += map(criterion, path.solutions)
        return paths, np.array(scores), np.full(len(scores), np.nan)

    def _choose(self, solutions: list[Solution], losses: Floats, errors: Floats) -> int:
        if np.isnan(losses).all():
            raise InputError(f"{self.by} is undefined for every candidate model.")
        least = np.nanmin(losses)
        limit = least + 1e-12 * abs(least) + (np.nan_to_num(errors[np.nanargmin(losses)]) if self.one_se else 0.0)
        complexity = [
            (s.parameters, -s.setting.get("alpha", 0.0), loss) for s, loss in zip(solutions, losses, strict=True)
        ]
        return int(min(np.flatnonzero(losses <= limit), key=lambda position: complexity[position]))

    def fit(self, X: Table, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """`groups` labels the rows, for a splitter that keeps such groups together."""
        estimator = self.estimator
        if not isinstance(estimator, LinearModel):
            raise InputError(f"Tuned takes an estimator of subsetopt, not {estimator!r}. For others use GridSearchCV.")
        check_choice("by", self.by, ("cv", "validation", *CRITERIA))
        if self.one_se and self.by != "cv":
            raise InputError(f"The one-standard-error rule needs cross-validation, not {self.by}.")
        if self.validation is not None and self.by != "validation":
            raise InputError(f"A validation set was given, but the choice is by {self.by}. Choose by 'validation'.")
        limit: Any = getattr(estimator, "time_limit", None) if self.time_limit == "auto" else self.time_limit
        clock, scorer = Clock(limit), Scorer.of(estimator, self.scoring)
        rows = Rows.of(encode(X, estimator.fit_intercept, estimator.exclude), y, sample_weight)
        estimator._labels(rows.y, rows.weight, len(rows.y))  # a bad target is named before it spoils the folds
        held_out = self.by not in CRITERIA
        proofs: dict[Path, CriterionCertificate] = {}
        paths, scores, errors = (
            self._held_out(rows, groups, scorer, clock) if held_out else self._by_criterion(rows, clock, proofs)
        )
        sign = scorer.sign if held_out else -1.0 if self.by == "adjusted_r2" else 1.0
        places = [(path, position) for path in paths for position in range(len(path))]
        self.best_index_ = self._choose([path.solutions[position] for path, position in places], sign * scores, errors)
        self.path_, position = places[self.best_index_]
        self.best_, self.best_params_ = self.path_[position], dict(self.path_.solutions[position].setting)
        self.criterion_certificate_ = proofs.get(self.path_)
        if held_out and unproved(self.path_.solutions[position]):
            self._finish_proof(rows, clock)
        self.score_name_, self.best_score_ = (scorer.name if held_out else self.by, float(scores[self.best_index_]))
        self._scores, self._errors, self._paths = scores, errors, paths
        self.n_features_in_, self.proved_ = self.best_.n_features_in_, self._unproved == 0
        largest = (
            self.path_.parameter == "k"
            and position == len(self.path_) - 1
            and self.n_features_in_ > max(self.best_.k, 50)
        )
        if (
            largest
            and self.criterion_certificate_ is None
            and estimator.get_params()["k"] is None
            and "k" not in (self.grid or {})
        ):
            warnings.warn(
                f"The best size, {self.best_.k}, is the largest that was tried. Set a larger k.", stacklevel=2
            )
        if not self.proved_:
            warnings.warn(self._caveat(), GapWarning, stacklevel=2)
        return self

    def _finish_proof(self, rows: Rows, clock: Clock) -> None:
        """Give the chosen model the time that is left."""
        if not clock.expired:
            sample = replace(self.best_._sample(rows.table, rows.y, rows.weight), clock=clock)
            solution = self.best_._solve(sample)
            if solution.certificate.objective <= self.best_.certificate_.objective * (1 + 1e-12):
                self.best_._adopt(sample.design, sample.classes, solution)
        self._unproved += not self.best_.certificate_.proved

    def _caveat(self) -> str:
        return (
            "Not every exact fit behind this choice was proved optimal; the best subsets found stood in for them. "
            "A longer time limit, a smaller k or a ridge would close the gaps."
        )

    @property
    def table_(self) -> pd.DataFrame:
        check_is_fitted(self)
        table = pd.concat([path.to_frame() for path in self._paths], ignore_index=True)
        chosen = np.arange(len(table)) == self.best_index_
        table = table.assign(
            score=self._scores, standard_error=self._errors, chosen=chosen, features=table.pop("features")
        )
        return table.assign(**{self.score_name_: self._scores})

    def __getattr__(self, name: str) -> Any:
        """The chosen model's fitted attributes, such as `coef_`, `support_` and `certificate_`."""
        if name.endswith("_") and not name.startswith("_") and "best_" in vars(self):
            return getattr(self.best_, name)
        raise AttributeError(f"'Tuned' object has no attribute {name!r}")

    def _best(self) -> Any:
        check_is_fitted(self)
        return self.best_

    def predict(self, X: Table) -> Any:
        return self._best().predict(X)

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X: Table) -> Any:
        return self._best().predict_proba(X)

    @available_if(lambda self: hasattr(self.estimator, "decision_function"))
    def decision_function(self, X: Table) -> Any:
        return self._best().decision_function(X)

    def transform(self, X: Table) -> Table:
        return self._best().transform(X)

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        return self._best().get_feature_names_out(input_features)

    def score(self, X: Table, y: Any, sample_weight: Any = None) -> float:
        return float(self._best().score(X, y, sample_weight))

    def save(self, path: Any) -> None:
        """Write the chosen model as plain JSON."""
        self._best().save(path)

    def summary(self) -> Summary:
        """The candidates around the choice, and then the chosen model."""
        table = self.table_
        names = [*self.best_params_, "size", self.score_name_, *["standard_error"] * (self.by == "cv")]
        shown = table[names].assign(**{" ": np.where(table["chosen"], "<- chosen", "")})
        if len(shown) > 60:
            shown = shown[table["chosen"] | (shown.index % -(-len(shown) // 23) == 0)]
        how = {"cv": "cross-validation", "validation": "a validation set"}.get(self.by, self.by)
        title = f"{type(self.estimator).__name__} tuned by {how}{', one-standard-error rule' * self.one_se}"
        notes = [] if self.proved_ else [self._caveat()]
        if self.criterion_certificate_ is not None:
            notes += str(self.criterion_certificate_).splitlines()
        elif self.by in CRITERIA and hasattr(self.best_, "certificate_"):
            notes.append(f"Only these models were compared: no claim is made that no other has a better {self.by}.")
        return join(frame_table(title, shown, notes), self.best_.summary())

    def plot(self, ax: Any = None) -> Any:
        """The criterion or the held-out error along the path, with the choice marked."""
        from subsetopt.report.plots import plot_tuning

        return plot_tuning(self, ax)

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.estimator)
