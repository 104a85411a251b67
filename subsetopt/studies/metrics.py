"""How close a fitted model is to the truth, and how its solve went."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from subsetopt.core.certificate import Certificate
from subsetopt.numerics.arrays import Floats
from subsetopt.studies.simulation import Simulation

FALSE_BUDGETS = (0, 1, 2, 5, 10, 20, 50)
OBSERVABLE: tuple[str, ...] = (
    "test_error",
    "variance_explained",
    "auc",
    "nonzeros",
    "seconds",
    "relative_time",
)  # with no truth
OBSERVABLE += ("at_global_minimum", "own_gap", "primal_integral", "primal_dual_integral", "root_gap")
METRICS = {
    "relative_risk": "relative risk",
    "relative_test_error": "relative test error",
    "variance_explained": "proportion of variance explained",
    "nonzeros": "nonzeros",
    "f1": "F1",
    "accuracy": "share of true features found",
    "false_discovery_rate": "false discovery rate",
    "test_error": "test error",
    "auc": "test AUC",
    "seconds": "seconds",
    "relative_time": "time relative to the lasso",
    "true_against_false": "true positives",
    "at_global_minimum": "share of fits at the global minimum",
    "own_gap": "gap to the global minimum",
    "primal_integral": "primal integral",
    "primal_dual_integral": "primal-dual integral",
    "root_gap": "root gap",
}
OF_OWN_OBJECTIVE = ("at_global_minimum", "own_gap")  # which need a search for each fit
EFFORTS = {
    "seconds_to_proof": "time to proof",
    "seconds_to_best": "time to the best solution",
    "primal_integral": "primal integral",
    "primal_dual_integral": "primal-dual integral",
    "nodes": "nodes to proof",
}


def selection_metrics(truth: Simulation, coefficients: Floats) -> dict[str, float]:
    chosen = coefficients != 0
    true = truth.support
    hits = int((chosen & true).sum())
    count = int(chosen.sum())
    size = int(true.sum())
    return {
        "nonzeros": count,
        "true_positives": hits,
        "false_positives": count - hits,
        "accuracy": hits / size,
        "false_discovery_rate": (count - hits) / max(count, 1),
        "f1": 2 * hits / (count + size),
    }


def regression_metrics(truth: Simulation, coefficients: Floats, intercept: float) -> dict[str, float]:
    """Compute the risk and the test error as expectations over the population, so no test set is drawn."""
    risk = truth.variance(coefficients - truth.coefficients) + intercept**2
    return {
        "relative_risk": risk / truth.signal,
        "relative_test_error": 1 + risk / truth.noise,
        "variance_explained": 1 - (risk + truth.noise) / (truth.signal + truth.noise),
        "test_error": risk + truth.noise,
    }


def classification_metrics(scores: Floats, labels: Floats) -> dict[str, float]:
    return {"test_error": float(np.mean((scores > 0) != (labels > 0))), "auc": float(roc_auc_score(labels, scores))}


def path_metrics(truth: Simulation, supports: list[tuple[int, ...]]) -> dict[str, float]:
    """Return the most true positives of any model on the path, for each limit on the false positives."""
    hits = np.array([truth.support[list(support)].sum() for support in supports])
    false = np.array([len(support) for support in supports]) - hits
    return {f"true_at_{budget}_false": int(hits[false <= budget].max(initial=0)) for budget in FALSE_BUDGETS}


def gap_integral(history: Sequence[Sequence[float]], optimum: float | None = None) -> float:
    """Integrate over the seconds the incumbent's relative gap to the optimum, or else to the bound (Berthold, 2013).

    The gap is 1 until there is an incumbent.
    """
    seconds, best, bounds = np.array([(0.0, np.inf, 0.0), *history], dtype=float).T
    below = bounds if optimum is None else np.full(len(best), optimum)
    gaps = 1 - np.divide(below, best, out=np.ones(len(best)), where=best > 0)
    return float(gaps[:-1].clip(0.0, 1.0) @ np.diff(seconds))


def solve_metrics(proof: Certificate) -> dict[str, Any]:
    reached = next(event.seconds for event in proof.history if event.best <= proof.objective * (1 + 1e-9))
    row = {"status": proof.status, "gap": proof.gap, "objective": proof.objective, "nodes": proof.nodes}
    row |= {"seconds_to_best": reached, "seconds_to_proof": proof.seconds if proof.status == "optimal" else None}
    row |= {"history": [list(event) for event in proof.history], "primal_dual_integral": gap_integral(proof.history)}
    if sources := proof.sources:
        has_root = sources.root is not None and proof.objective > 0
        row["root_gap"] = 1 - (sources.root or 0.0) / proof.objective if has_root else None
        row |= {"solver_bound": sources.solver, "root_bound": sources.root}
        row |= {"relaxation_bound": sources.relaxation, "presolve_bound": sources.presolve}
    if start := proof.start:
        row |= {"start_objective": start.objective, "start_seconds": start.seconds, "start_accepted": start.accepted}
    return row
