"""Every method by the name that the command line, studies and saved models use."""

from __future__ import annotations

from typing import Any

import numpy as np

from subsetopt.data.rows import Rows
from subsetopt.errors import InputError, listing, suggestion
from subsetopt.estimators import (
    best_subset,
    convex,
    greedy,
    grouped,
    nonconvex,
    relaxation,
    screening,
    stagewise,
    structured,
    sup_norm,
)
from subsetopt.estimators.base import LinearModel
from subsetopt.losses.registry import make_loss
from subsetopt.penalized.programs import MAX_CELLS

WIDEST_FACTOR = 300  # columns; a group penalty on more is too slow to be tuned unasked

# name: the regressor, the classifier, and the parameters that the name stands for
METHODS: dict[str, tuple[Any, Any, dict[str, Any]]] = {
    "best_subset": (best_subset.BestSubset, best_subset.BestSubsetClassifier, {}),
    "penalized_subset": (best_subset.PenalizedSubset, None, {}),
    "boolean_relaxation": (relaxation.BooleanRelaxation, relaxation.BooleanRelaxationClassifier, {}),
    "forward": (greedy.Stepwise, greedy.StepwiseClassifier, {"direction": "forward"}),
    "backward": (greedy.Stepwise, greedy.StepwiseClassifier, {"direction": "backward"}),
    "stepwise": (greedy.Stepwise, greedy.StepwiseClassifier, {"direction": "both"}),
    "orthogonal_greedy": (greedy.OrthogonalGreedy, None, {}),
    "first_order": (greedy.FirstOrder, None, {}),
    "local_swaps": (greedy.LocalSwaps, None, {}),
    "lasso": (convex.Lasso, convex.LassoClassifier, {}),
    "ridge": (convex.Ridge, None, {}),
    "elastic_net": (convex.ElasticNet, convex.ElasticNetClassifier, {}),
    "relaxed_lasso": (convex.RelaxedLasso, convex.RelaxedLassoClassifier, {}),
    "adaptive_lasso": (convex.AdaptiveLasso, convex.AdaptiveLassoClassifier, {}),
    "garrote": (convex.NonNegativeGarrote, None, {}),
    "sqrt_lasso": (convex.SqrtLasso, None, {}),
    "group_lasso": (grouped.GroupLasso, grouped.GroupLassoClassifier, {}),
    "sup_norm": (None, sup_norm.SupNormClassifier, {}),
    "fused_lasso": (structured.FusedLasso, None, {}),
    "dantzig": (structured.DantzigSelector, None, {}),
    "lars": (structured.Lars, None, {}),
    "stagewise": (stagewise.Stagewise, None, {"backward": False}),
    "stagewise_lasso": (stagewise.Stagewise, None, {"backward": True}),
    "mcp": (nonconvex.MCP, nonconvex.MCPClassifier, {"grouped": False}),
    "scad": (nonconvex.SCAD, nonconvex.SCADClassifier, {"grouped": False}),
    "group_mcp": (nonconvex.MCP, nonconvex.MCPClassifier, {"grouped": True}),
    "group_scad": (nonconvex.SCAD, nonconvex.SCADClassifier, {"grouped": True}),
    "bridge": (nonconvex.Bridge, nonconvex.BridgeClassifier, {}),
    "hard_ridge": (nonconvex.HardRidge, None, {}),
    "sica": (nonconvex.SICA, None, {}),
    "capped_l1": (nonconvex.CappedL1, None, {}),
    "spike_slab_lasso": (nonconvex.SpikeSlabLasso, None, {}),
    "screening": (screening.SureScreening, screening.TScreening, {}),
    "marginal_bridge": (screening.MarginalBridge, None, {}),
    "retention_lasso": (screening.RetentionLasso, None, {}),
}
CLASSES = {cls.__name__: cls for entry in METHODS.values() for cls in entry[:2] if cls}


def _class_for(name: str, loss: str) -> Any:
    return next((kind for kind in METHODS[name][:2] if kind and loss in kind.losses()), None)


def make_method(name: str, options: dict[str, Any]) -> LinearModel:
    """The named method with these parameters; `loss` decides between its regressor and its classifier."""
    name = name.replace("-", "_").lower()
    loss = options.get("loss", "squared")
    if name not in METHODS:
        raise InputError(f"There is no method {name!r}. {suggestion(name, METHODS)}")
    if (cls := _class_for(name, loss)) is None:
        able = [other for other in METHODS if _class_for(other, loss)]
        accepted = [taken for kind in METHODS[name][:2] if kind for taken in kind.losses()]
        raise InputError(
            f"{name} does not take the loss {loss!r}, only {listing(accepted, 20)}. "
            + (f"These do: {listing(able, 20)}." if able else "No method does.")
        )
    known = sorted(cls().get_params())
    options = {key: value for key, value in options.items() if key != "loss" or key in known}
    for key in options.keys() - known:
        raise InputError(f"{name} has no parameter {key!r}. {suggestion(key, known, 30)}")
    return cls(**METHODS[name][2] | options)


def method_name(estimator: LinearModel) -> str:
    for name, (*classes, implied) in METHODS.items():
        if type(estimator) in classes and all(getattr(estimator, key) == value for key, value in implied.items()):
            return "best_subset_ridge" if name == "best_subset" and estimator.get_params()["ridge"] else name
    return type(estimator).__name__


def default_methods(options: dict[str, Any]) -> dict[str, Any]:
    """Return the methods that `compare` runs by default, leaving out those that do not accept the loss."""
    names = ("best_subset", "best_subset_ridge", "forward", "lasso", "relaxed_lasso", "elastic_net", "mcp", "scad")
    plain = {name: name.removesuffix("_ridge") for name in names}
    make_method("best_subset", options)
    return {
        name: make_method(base_name, options)
        for name, base_name in plain.items()
        if _class_for(base_name, options.get("loss", "squared"))
    }


def group_methods(options: dict[str, Any], rows: Rows) -> dict[str, Any]:
    """Return the group penalties that `compare` adds when there are groups or features of several columns."""
    widths = np.bincount(rows.table.encoding.feature_of)
    several = widths.max() > 1 or options.get("groups") is not None
    outputs = len(np.unique(rows.y)) if make_method("best_subset", options).classifies else np.size(rows.y[0])
    if not several or widths.max() > WIDEST_FACTOR or len(rows) * widths.sum() * outputs > MAX_CELLS:
        return {}
    loss = options.get("loss", "squared")
    piecewise = make_loss(loss, options).piecewise_linear  # each concave fit would be a series of cone programs
    names = ["group_lasso"] if piecewise else ["group_lasso", "group_mcp", "group_scad"]
    return {name: make_method(name, options) for name in names}
