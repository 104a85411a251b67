"""How far any method's subset is from the best of its size, or a penalised fit from its own global minimum."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from subsetopt.constraints.refit import constrained_refit
from subsetopt.core.certificate import Certificate, Outcome, award, warn_if_stopped
from subsetopt.core.clock import Clock
from subsetopt.core.problem import Refit
from subsetopt.data.sample import Sample
from subsetopt.errors import InputError, check_choice, listing
from subsetopt.estimators.base import is_method
from subsetopt.estimators.best_subset import BestSubset, BestSubsetClassifier
from subsetopt.estimators.exact_parameters import penalty_settings
from subsetopt.estimators.subset import ExactSubset
from subsetopt.exact.by_penalty import ByPenalty
from subsetopt.exact.solve import BySize, solve
from subsetopt.nuisance.profiled import profiled
from subsetopt.numerics.arrays import Floats, Support, Table, as_support
from subsetopt.selection.methods import fit_to_table

INHERITED = (
    *("include", "exclude", "groups", "fit_intercept", "standardize", "weight_kind"),
    *("loss", "quantile", "dispersion", "ties", "class_weight"),
    *("formula", "min_level_rows"),
)
OBJECTIVES = ("subset", "own")
OWN_OPTIONS = {"time_limit", "gap_tol", "solver", "backend"}
OWN_TIME_LIMIT = 60.0


def inherited(parameters: dict[str, Any]) -> dict[str, Any]:
    """Return the parameters of a method that carry over to the best-subset problem it is compared with."""
    shared = {name: parameters[name] for name in INHERITED if parameters.get(name) is not None}
    return shared | ({"loss": "squared"} if shared.get("loss") == "sqrt" else {})


def rival_of(model: Any, options: dict[str, Any]) -> ExactSubset:
    """The best-subset estimator that answers the same question as the model."""
    parameters = model.get_params() if is_method(model) else {}
    options = inherited(parameters) | {"constraints": parameters.get("constraints")} | options
    classifies = options.get("loss") in BestSubsetClassifier.losses() or (
        hasattr(model, "fit") and is_classifier(model)
    )
    return BestSubsetClassifier(**options) if classifies else BestSubset(**options)


def _support(sample: Sample, model: Any) -> Support:
    design = sample.design
    if is_method(model):
        named = model.encoding_.given_names and design.encoding.given_names
        return design.locate(model.selected_ if named else model.support_, "The model")
    if not hasattr(model, "fit"):
        return design.locate(model, "The list of features")
    if not hasattr(model, "get_support") and not hasattr(model, "coef_"):
        raise InputError(f"{type(model).__name__} has neither get_support() nor coef_. Pass its features instead.")
    chosen: Any = model.get_support() if hasattr(model, "get_support") else np.atleast_2d(model.coef_).any(axis=0)
    if design.encoding.given_names and hasattr(model, "feature_names_in_"):
        return design.locate(model.feature_names_in_[chosen].tolist(), "The model")
    if len(chosen) != len(design.units):
        raise InputError(f"The model has {len(chosen)} coefficients, but X has {len(design.units)} columns.")
    return as_support(design.group_of[design.encoding.feature_of[chosen]])


def certify_with(rival: ExactSubset, sample: Sample, model: Any, survey: bool = False) -> Certificate:
    """Certify a model's subset against the best of its size. With `survey`, too hard a size gets only local search."""
    design = sample.design
    problem = sample.problem
    support = _support(sample, model)
    if barred := [feature for feature in support if not problem.allowed[feature]]:
        raise InputError(f"The subset holds {listing(design.names(tuple(barred)))}, which is excluded.")
    support = as_support([*support, *problem.include])
    settings = replace(rival.settings(sample, [len(support)]), survey=survey)
    fit = constrained_refit(profiled(sample, settings.constraints) or problem, settings.constraints, support)
    if fit is None or (settings.constraints and not settings.constraints.allows(support)):
        raise InputError("The subset does not meet the constraints.")
    best = solve(sample, BySize([len(support)]), settings).solutions[0].certificate
    assert best is not None
    reason = "open" if best.proved else best.status
    outcome = Outcome(support, best.lower_bound / problem.unit, reason, best.nodes, solver=best.solver)
    outcome = replace(outcome, headway=best.headway)
    certificate = award(fit, outcome, problem.unit, settings.gap_tol, sample.clock, design.names(support), best.covers)
    if best.features != certificate.features and best.objective < certificate.objective * (1 - 1e-10):
        certificate = replace(certificate, better=best.features, better_objective=best.objective)
    return replace(certificate, history=best.history, sources=best.sources, refitted=True)


def _standardised(sample: Sample, model: Any) -> Floats:
    """Return the model's coefficients in the scale of the sample's problem."""
    design = sample.design
    names = [design.encoding.column_name(column) for column in range(len(design.units))]
    is_named = model.encoding_.given_names and design.encoding.given_names
    if len(names) != len(model.coef_) or (is_named and names != model.column_names_):
        raise InputError(
            "The model's columns are not those of this table, in its order. Give the table that it was fitted to."
        )
    return np.divide(model.coef_, design.units, out=np.zeros(len(names)), where=design.units != 0)


def certify_own(model: Any, sample: Sample, **options: Any) -> Certificate:
    """Certify a penalised fit against the global minimum of its own objective."""
    if not hasattr(model, "objectives"):
        name = type(model).__name__ if hasattr(model, "fit") else "a list of features"
        raise InputError(f"objective='own' is for a fit such as that of MCP, SCAD or Lasso, and not for {name}.")
    settings = penalty_settings(sample, model.constraints, **options)
    point = _standardised(sample, model)
    (objective,) = model.objectives(sample, [model.alpha_], settings.constraints)
    allowed = np.clip(point, *objective.box)
    if not np.allclose(allowed, point, rtol=1e-9, atol=1e-12):
        raise InputError("The model's coefficients break its own signs, bounds or exclusions on this table.")
    objective = objective._replace(starts=[allowed, *objective.starts])
    best = solve(sample, ByPenalty([objective]), settings).solutions[0].certificate
    assert best is not None
    unit = sample.problem.unit
    used = np.flatnonzero(allowed)
    support = as_support({*sample.problem.owner[used].tolist(), *sample.problem.include})
    fit = Refit(support, used, allowed[used], objective.problem(sample).value_at(allowed), np.ones(len(used), bool))
    reason = "open" if best.proved else best.status
    outcome = Outcome(support, best.lower_bound / unit, reason, best.nodes, solver=best.solver)
    proof = award(fit, outcome, unit, settings.gap_tol, sample.clock, sample.design.names(support), best.covers)
    if best.objective < proof.objective * (1 - settings.gap_tol / 2) and not proof.proved:
        proof = replace(proof, better=best.features, better_objective=best.objective)
    return replace(proof, history=best.history, sources=best.sources)


def _against_own_minimum(model: Any, table: tuple[Any, ...], ridge: float, options: dict[str, Any]) -> Certificate:
    if unused := [*(options.keys() - OWN_OPTIONS), *["ridge"] * bool(ridge)]:
        raise InputError(f"With objective='own' the model defines the problem, so certify takes no {listing(unused)}.")
    clock = Clock(options.pop("time_limit", OWN_TIME_LIMIT))
    reader = model if is_method(model) else BestSubset()
    proof = certify_own(model, reader.prepare(reader.rows_of(*table), clock), **options)
    warn_if_stopped({f"alpha={model.alpha_:.6g}": proof})
    return proof


def certify(
    X: Table,
    y: Any,
    model_or_features: Any,
    ridge: float = 0.0,
    sample_weight: Any = None,
    *,
    offset: Any = None,
    strata: Any = None,
    clusters: Any = None,
    row_groups: Any = None,
    objective: str = "subset",
    **options: Any,
) -> Certificate:
    """Set a subset, refitted, against the best subset of the same size, or a fit against its own global minimum.

    Parameters
    ----------
    X, y, sample_weight, offset, strata, clusters : as for `fit`
        With clusters, all subsets have a random intercept and no random slopes.
    model_or_features : a linear model or selector of any package, or names, indices or a mask
        A model of this package passes on its loss, `include`, `exclude`, `groups`, constraints and scaling.
    ridge : float
        The weight of the penalty on the squared coefficients.
    row_groups : a label for each row, for the folds of a `Tuned` that is not yet fitted
    objective : {"subset", "own"}
        "own" takes a penalised fit as it is, such as MCP's or SCAD's, and bounds the objective that it minimised. The
        options are then `time_limit`, `gap_tol`, `solver` and `backend`.
    **options
        Further parameters of `BestSubset`, such as `time_limit` or `loss`.

    Returns
    -------
    Certificate
        `objective` is the refitted subset's and `lower_bound` holds for all subsets of its size, so
        `gap` is what the method left on the table at most. `better` names a better subset, if one was found. With
        objective="own" they are about that objective, and `better` has the features of its lowest known point.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> proof = certify(X, y, ["bmi", "bp"])
    >>> round(proof.gap, 3), proof.better
    (0.105, ('bmi', 's5'))
    """
    model = model_or_features
    if options.get("k") is not None:
        raise InputError("The subset sets the size, so certify takes no k.")
    for name in ("proof", "within"):
        if options.get(name) is not None:
            raise InputError(f"certify takes no {name}. Fit the best subset of that size with it instead.")
    if hasattr(model, "fit") and not any(name.endswith("_") for name in vars(model)):
        per_row = {"sample_weight": sample_weight, "offset": offset, "strata": strata, "clusters": clusters}
        model = fit_to_table(clone(model), X, y, row_groups, **per_row)
    model = getattr(model, "best_", model)
    if check_choice("objective", objective, OBJECTIVES) == "own":
        return _against_own_minimum(model, (X, y, sample_weight, offset, strata, clusters), ridge, options)
    rival = rival_of(model, options | {"ridge": ridge})
    rows = rival.rows_of(X, y, sample_weight, offset, strata, clusters)
    if rows.clusters is None and hasattr(model, "cluster_effects_"):
        raise InputError("The model was fitted with clusters. Give them here too, or pass its features alone.")
    proof = certify_with(rival, rival.prepare(rows), model)
    warn_if_stopped({f"k={len(proof.features)}": proof})
    return proof
