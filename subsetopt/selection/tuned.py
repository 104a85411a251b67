"""Choosing a method's size or level."""

from __future__ import annotations

import math
import warnings
from contextlib import nullcontext
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, MetaEstimatorMixin, TransformerMixin
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from subsetopt.core.clock import Clock
from subsetopt.core.solution import Solution
from subsetopt.data.cross_products import as_sums
from subsetopt.data.reduced import held_out_sums
from subsetopt.data.rows import Rows, check_target
from subsetopt.errors import GapWarning, InputError, check_choice
from subsetopt.estimators.base import is_method
from subsetopt.exact.criteria import CRITERIA, QUASI, sign_of
from subsetopt.numerics.arrays import Floats, Table
from subsetopt.report.summaries import overdispersion_note, unproved_rows
from subsetopt.report.text import Summary, frame_table, join
from subsetopt.selection import runs
from subsetopt.selection.scoring import FOLDS, Scorer, folds

CAVEAT = (
    "Not every exact fit behind this choice was proved optimal: the best subsets found stood in for them, and folds "
    "that the time did not reach were left out. A longer time limit, a smaller k or a ridge would close the gaps."
)
CRITERION_CAVEAT = (
    "The choice is the best model found, and is not proved optimal. A longer time limit, a smaller k or fewer features "
    "would narrow the gap."
)
UNPROVED_ROWS = "A row that is not proved has the best subset found of its size, and a better one may exist."
PRESS_ROWS = "The other rows are the subsets of least RSS, not of least PRESS. One that fits a row exactly has none."
MOST_SHOWN, THINNED = 60, 23  # candidates in a summary; of more, about this many


def _is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


class Tuned(MetaEstimatorMixin, TransformerMixin, BaseEstimator):
    """Fit a method's whole path and choose one model from it.

    Parameters
    ----------
    estimator : any estimator of this package
        If it has a `k`, that is the largest size tried.
    by : str
        "cv", "validation", or a criterion: "aic", "aicc", "bic", "ebic", "gic", "cp", "fpe",
        "adjusted_r2", "press", "qaic" or "qaicc". For best subset with no ridge, a criterion is
        minimised over all subsets, with a proof.
    cv : int, scikit-learn splitter, or a fold label for each row
        A number means shuffled folds, stratified by class or by event. Folds must keep any clusters whole.
    one_se : bool
        Take the simplest model within one standard error of the best.
    grid : dict or None
        Values of any parameters, such as {"ridge": [0, 0.1]}; those of k or alpha replace the default
        path. A `RelaxedLasso` whose `relax` is the default has that tuned too.
    validation : (X, y), which sample_weight, offset, strata and clusters may follow
        For by="validation".
    scoring : str or None
        "mse", "mae" or "pinball"; for classifiers "deviance", "auc" or "error_rate"; for counts and gamma
        also "deviance"; for Cox "deviance" or "concordance". By default it follows the loss.
    penalty : float
        For by="gic": the price of one parameter.
    overdispersion : float or None
        For "qaic" and "qaicc": the variance over that of the loss. By default it is Pearson's estimate from the model
        of all features, but at least 1. It ends as `criterion_overdispersion_`.
    within : float or None
        For best subset by a criterion: list every subset, of any size, that is at most this much worse than the best.
        The list is cut to the best 100,000, or to the estimator's `n_best`, which alone lists that many.
    time_limit : float, None or "auto"
        Seconds for all exact fits together. "auto" takes the estimator's.
    n_jobs : int or None
        Folds run in parallel through joblib, on whichever backend is active.
    random_state : int or None
        Of the folds.

    Attributes
    ----------
    best_ : the chosen model, fitted on all rows
    best_params_ : dict
    table_ : DataFrame with one row per candidate: its parameters, size, `score` and `standard_error`
    best_score_ : float
    path_ : the `Path` that holds the chosen model
    paths_ : list of them, one for each combination of the grid's other parameters
    proved_ : bool
        False if a certificate behind the choice is not "optimal".
    criterion_certificate_ : CriterionCertificate or None
        Where a criterion was minimised over all subsets: the best score, a bound on it, and what the bound covers.
    rivals_ : DataFrame
        With `within` or `n_best`, as are the next four: each listed model's `features`, `size`, `score`, its `delta`
        from the best, its `weight` within the list, its `df` and `log_likelihood`, and the other criteria.
    rivals_certificate_ : RivalsCertificate
    inclusion_ : Series
        Each feature's share of the weight within the list. It is not the probability that the feature belongs.
    importance_ : DataFrame
        For each feature: that share, how much the best score worsens `without` it and with it `forced_in`, and whether
        those two are `proved`.
    averaged_ : the model whose coefficients are the weighted means of the listed ones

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
        cv: Any = FOLDS,
        one_se: bool = False,
        grid: dict[str, Any] | None = None,
        validation: tuple[Any, ...] | None = None,
        scoring: str | None = None,
        penalty: float | None = None,
        overdispersion: float | None = None,
        within: float | None = None,
        time_limit: float | str | None = "auto",
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.by = by
        self.cv = cv
        self.one_se = one_se
        self.grid = grid
        self.validation = validation
        self.scoring = scoring
        self.penalty = penalty
        self.overdispersion = overdispersion
        self.within = within
        self.time_limit = time_limit
        self.n_jobs = n_jobs
        self.random_state = random_state

    @property
    def _title(self) -> str:
        how = {"cv": "cross-validation", "validation": "a validation set"}.get(self.by, self.by)
        return f"{type(self.estimator).__name__} tuned by {how}"

    @property
    def _caveat(self) -> str:
        return CAVEAT if self.criterion_certificate_ is None else CRITERION_CAVEAT

    def _check(self) -> None:
        estimator = self.estimator
        if not is_method(estimator):
            raise InputError(f"Tuned takes an estimator of subsetopt, not {estimator!r}. For others use GridSearchCV.")
        check_choice("by", self.by, ("cv", "validation", *CRITERIA))
        if self.one_se and self.by != "cv":
            raise InputError(f"The one-standard-error rule needs cross-validation, not {self.by}.")
        if self.penalty is not None and self.by != "gic":
            raise InputError(f"penalty is the price of a parameter under by='gic', and has no effect under {self.by}.")
        if self.overdispersion is not None and self.by not in QUASI:
            raise InputError(f"overdispersion is for by='qaic' and by='qaicc', and has no effect under {self.by}.")
        if self.scoring is not None and self.by in CRITERIA:
            raise InputError(f"scoring is for held-out rows, and has no effect on a choice by {self.by}.")
        if self.by != "cv" and not (isinstance(self.cv, Integral) and self.cv == FOLDS):
            raise InputError(f"Folds were given, but the choice is by {self.by}. Choose by 'cv', or leave them out.")
        if estimator.along == "alpha" and estimator.alpha is not None and "alpha" not in (self.grid or {}):
            raise InputError(
                "Tuning chooses alpha, so the estimator's would have no effect.",
                "Leave it unset, or list its values in grid.",
                "Leave it unset, or list its values with --grid alpha=A,B,C.",
            )
        if self.validation is not None and self.by != "validation":
            raise InputError(f"A validation set was given, but the choice is by {self.by}. Choose by 'validation'.")
        if self.validation is None and self.by == "validation":
            raise InputError("by='validation' needs validation=(X, y).")
        if getattr(estimator, "within", None) is not None:
            raise InputError("The estimator's within is for one size. Give within to Tuned, in units of the criterion.")
        if self.within is not None and not (hasattr(estimator, "within") and self.by in CRITERIA):
            raise InputError(f"within needs best subset and a criterion such as bic, not {self._title}.")
        if self.within is not None and set(self.grid or {}) - {"k"}:
            raise InputError("within lists the rivals of one search, but a grid makes many. Leave the grid out.")
        if getattr(estimator, "proof", None) is not None and set(self.grid or {}) - {"k"}:
            raise InputError("A proof file holds one search, but a grid makes many. Leave the grid out.")
        if getattr(estimator, "checkpoint", None) is not None and (self.by not in CRITERIA or self.grid):
            raise InputError("A checkpoint holds one search, but folds or a grid make many. Leave checkpoint unset.")

    def _candidates(self, rows: Rows, groups: Any, scorer: Scorer, clock: Clock) -> runs.Candidates:
        estimator = self.estimator if self.within is None else self.estimator.with_params(within=self.within)
        sweeps = runs.sweeps_of(estimator, self.grid or {})
        if self.by in CRITERIA:
            return runs.by_criterion(sweeps, rows, self.by, self.penalty, self.overdispersion, clock)
        if self.validation is None:
            splits = folds(self.cv, rows, scorer.loss, groups, self.random_state)
            return runs.by_folds(sweeps, rows, splits, scorer, self.n_jobs, clock)
        if sums := as_sums(self.validation) or as_sums(self.validation[0]):
            return runs.by_validation(sweeps, rows, held_out_sums(sums, rows), scorer, clock)
        held_out = rows.like(*self.validation)
        if rows.reduction and held_out.offset is not None:
            rows = replace(rows, offset=np.zeros(len(rows)))  # their target is less the offset already
        if (held_out.offset is None, held_out.strata is None) != (rows.offset is None, rows.strata is None):
            raise InputError("validation needs an offset and strata just where the fit has them.")
        if held_out.clusters is not None and rows.clusters is None:
            raise InputError("validation has clusters, but the fit has none.")
        if scorer.loss.survival:
            codes = rows.table.encoding.origin.event_codes
            held_out = replace(held_out, y=scorer.loss.new_target(check_target(held_out.y, len(held_out)), codes))
        return runs.by_validation(sweeps, rows, held_out, scorer, clock)

    def _choose(self, solutions: list[Solution], losses: Floats, errors: Floats) -> int:
        if np.isnan(losses).all():
            raise InputError(f"{self.by} is undefined for every candidate model.")
        least = np.nanmin(losses)
        for position, solution in enumerate(solutions):
            if solution.averaged is not None and len(self.paths_) == 1:  # it heads its rivals, whatever ties with it
                return position
        limit = least + 1e-12 * abs(least) + (np.nan_to_num(errors[np.nanargmin(losses)]) if self.one_se else 0.0)
        complexity = [
            (s.parameters, -s.setting.get("alpha", 0.0), len(s.support) if "k" in s.setting else 0, loss)
            for s, loss in zip(solutions, losses, strict=True)
        ]
        return int(min(np.flatnonzero(losses <= limit), key=lambda position: complexity[position]))

    def fit(
        self,
        X: Table,
        y: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        *,
        offset: Any = None,
        strata: Any = None,
        clusters: Any = None,
    ) -> Self:
        """Tune and fit. `groups` labels rows that folds keep together; the other arguments go to the estimator."""
        self._check()
        limit: Any = self.estimator.seconds_allowed if self.time_limit == "auto" else self.time_limit
        clock = Clock.of_fit(limit)
        self.fit_rows(self.estimator.rows_of(X, y, sample_weight, offset, strata, clusters), clock, groups)
        if self._stopped_at_the_largest_size():
            message = f"The best size, {self.best_.k}, is the largest that was tried. Set a larger k."
            warnings.warn(message, stacklevel=2)
        if hasattr(self.best_, "overdispersed_") and self.by in CRITERIA and self.by not in QUASI:
            warnings.warn(overdispersion_note(self.best_.overdispersion_), stacklevel=2)
        if not self.proved_:
            warnings.warn(self._caveat, GapWarning, stacklevel=2)
        return self

    def fit_rows(self, rows: Rows, clock: Clock, groups: Any = None) -> Self:
        """Tune and fit on encoded rows within this clock's time. The caller must report any optimality gap."""
        self._check()
        scorer = Scorer.of(self.estimator, self.scoring, rows)
        held_out = self.by not in CRITERIA
        with clock.trapping() if self.estimator.certifies else nullcontext():
            candidates = self._candidates(rows, groups, scorer, clock)
            self.paths_, self._scores, self._errors, proved, self.criterion_overdispersion_ = candidates
            places = [(path, position) for path in self.paths_ for position in range(len(path))]
            losses = self._scores * (scorer.sign if held_out else sign_of(self.by))
            self.best_index_ = self._choose([path.solutions[at] for path, at in places], losses, self._errors)
            self.path_, position = places[self.best_index_]
            self.best_, self.best_params_ = self.path_[position], dict(self.path_.solutions[position].setting)
            if held_out and self.estimator.certifies:
                self._finish_proof(rows, clock)
                proved = proved and self.best_.certificate_.proved
        self.score_name_ = scorer.name if held_out else self.by
        self.best_score_ = float(self._scores[self.best_index_])
        self.proved_ = proved
        self.criterion_certificate_ = self.path_.criterion_certificate
        self.n_features_in_ = self.best_.n_features_in_
        return self

    def _finish_proof(self, rows: Rows, clock: Clock) -> None:
        """Spend the remaining time on proving the chosen model optimal, if it is not yet proved."""
        if not self.best_.certificate_.proved and not clock.expired:
            again = self.best_.with_params().fit_sample(self.best_.prepare(rows, clock))
            if again.certificate_.objective <= self.best_.certificate_.objective * (1 + 1e-12):
                self.best_ = again

    def _stopped_at_the_largest_size(self) -> bool:
        """Return whether the chosen size is the largest of a default range that left out larger ones."""
        if self.path_.parameter != "k" or self.estimator.k is not None or "k" in (self.grid or {}):
            return False
        at_the_end = self.best_.k == self.path_.values[-1] and self.criterion_certificate_ is None
        return bool(at_the_end and self.n_features_in_ > max(self.best_.k, 50))

    @property
    def table_(self) -> pd.DataFrame:
        check_is_fitted(self)
        table = pd.concat([path.to_frame() for path in self.paths_], ignore_index=True)
        chosen = np.arange(len(table)) == self.best_index_
        table = table.assign(
            score=self._scores, standard_error=self._errors, chosen=chosen, features=table.pop("features")
        )
        return table.assign(**{self.score_name_: self._scores})

    def __getattr__(self, name: str) -> Any:
        """The chosen model's fitted attributes, such as `coef_`, `support_` and `certificate_`."""
        if _is_fitted_name(name) and "best_" in vars(self):
            return getattr(self.best_, name)
        raise AttributeError(f"'Tuned' object has no attribute {name!r}")

    def __dir__(self) -> list[str]:
        """List the chosen model's fitted attributes too, so that a notebook completes them."""
        fitted = [name for name in dir(self.best_) if _is_fitted_name(name)] if "best_" in vars(self) else []
        return sorted({*super().__dir__(), *fitted})

    def _best(self) -> Any:
        check_is_fitted(self)
        return self.best_

    def predict(self, X: Table, offset: Any = None, *, clusters: Any = None) -> Any:
        return self._best().predict(X, offset, clusters=clusters)

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X: Table, offset: Any = None) -> Any:
        return self._best().predict_proba(X, offset)

    @available_if(lambda self: hasattr(self.estimator, "decision_function"))
    def decision_function(self, X: Table, offset: Any = None) -> Any:
        return self._best().decision_function(X, offset)

    @available_if(lambda self: hasattr(self.estimator, "predict_survival"))
    def predict_survival(self, X: Table, times: Any = None, *, offset: Any = None, strata: Any = None) -> Any:
        return self._best().predict_survival(X, times, offset=offset, strata=strata)

    def transform(self, X: Table) -> Table:
        return self._best().transform(X)

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        return self._best().get_feature_names_out(input_features)

    def score(
        self,
        X: Table,
        y: Any = None,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        strata: Any = None,
        clusters: Any = None,
    ) -> float:
        per_row = {"offset": offset, "strata": strata, "clusters": clusters}
        given = {name: values for name, values in per_row.items() if values is not None}
        return float(self._best().score(X, y, sample_weight, **given))

    def to_frame(self) -> pd.DataFrame:
        """The chosen model's coefficients: each `term`, its `feature`, its `coefficient` and any `ratio`."""
        return self._best().to_frame()

    def to_formula(self) -> str:
        """The chosen terms as a formula, for a refit."""
        return str(self._best().to_formula())

    def save(self, path: Any) -> None:
        """Write the chosen model as plain JSON."""
        self._best().save(path)

    def summary(self) -> Summary:
        """The candidates around the choice, and then the chosen model."""
        table = self.table_
        names = [*self.best_params_, "size", self.score_name_, *(["standard_error"] if self.by == "cv" else [])]
        names += ["separated"] if "separated" in table else []
        unproved = unproved_rows(table)
        marks = np.select([table["chosen"], unproved], ["<- chosen", "not proved"], "")
        shown = table[names].assign(**{" ": marks})
        if len(shown) > MOST_SHOWN:
            shown = shown[table["chosen"] | (shown.index % math.ceil(len(shown) / THINNED) == 0)]
        title = self._title + (", one-standard-error rule" if self.one_se else "")
        notes = [] if self.proved_ else [self._caveat]
        notes += [f"{len(shown)} of the {len(table)} candidates are shown."] if len(shown) < len(table) else []
        if self.criterion_overdispersion_ is not None:
            notes.append(f"{self.by} takes the overdispersion to be {self.criterion_overdispersion_:.4g}.")
        if self.criterion_certificate_ is not None:
            notes += str(self.criterion_certificate_).splitlines()
            notes += [UNPROVED_ROWS] if (unproved & ~table["chosen"]).any() else []
            notes += [PRESS_ROWS] if self.by == "press" else []
        elif self.by in CRITERIA and hasattr(self.best_, "certificate_"):
            notes.append(f"Only these models were compared: no claim is made that no other has a better {self.by}.")
        return join(frame_table(title, shown, notes), self.best_.summary())

    def plot(self, ax: Any = None) -> Any:
        """Plot the criterion or the held-out error along the path, with the choice marked."""
        from subsetopt.report.plots import plot_tuning

        return plot_tuning(self, ax)

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.estimator)
