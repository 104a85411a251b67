"""A list of rival subsets in the user's names and units: its tables, and its averaged model."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from subsetopt.core.solution import Solution
from subsetopt.data.sample import Sample
from subsetopt.errors import InputError
from subsetopt.exact.criteria import LIKELIHOOD, Criterion
from subsetopt.exact.rivals import Rivals
from subsetopt.exact.time_budget import affords_full_model
from subsetopt.nuisance.profiled import nuisance_of
from subsetopt.numerics.arrays import Floats

BESIDE = ("aic", "aicc", "bic", "cp", "adjusted_r2")
ON_THE_SCALE_OF_DEVIANCE = (*LIKELIHOOD, "cp")


def _criteria(sample: Sample, rivals: Rivals, chosen: Criterion | None) -> dict[str, Floats]:
    """Evaluate the chosen criterion, and the others defined for this problem, on each model of the solution pool."""
    losses, ranks = np.transpose([(member.value, member.rank) for member in rivals.members])
    sizes = np.array([len(member.support) for member in rivals.members])
    columns = {}
    if chosen is not None:
        is_press = chosen.name == "press"
        scores = [chosen.of_price(member.score) for member in rivals.members] if is_press else None
        columns[chosen.name] = np.array(scores) if is_press else chosen.of_many(losses, sizes, ranks)
    for name in BESIDE if sample.problem.ridge == 0 else ():
        if name in columns or (name == "cp" and not affords_full_model(sample)):
            continue
        with suppress(InputError):
            columns[name] = Criterion(name, sample.design, sample.problem).of_many(losses, sizes, ranks)
    return columns


def _likelihoods(sample: Sample, rivals: Rivals) -> dict[str, Any]:
    """Return each model's degrees of freedom and log likelihood, as R's `logLik` has them, if it maximises one."""
    if sample.problem.ridge:
        return {}
    try:
        unpriced = Criterion("gic", sample.design, sample.problem, penalty=0.0)
    except InputError:  # the loss has no likelihood
        return {}
    ranks = np.array([member.rank for member in rivals.members], dtype=np.int64)
    losses = np.array([member.value for member in rivals.members])
    return {
        "df": ranks + sample.problem.intercepts + unpriced.likelihood.extra_parameters,
        "log_likelihood": -unpriced.of_many(losses, 0 * ranks, 1.0 * ranks) / 2,
    }


def _weights(criteria: dict[str, Floats], chosen: Criterion | None, count: int) -> Floats:
    """Return Akaike weights from the chosen criterion if it is on the deviance scale, else from AIC, else equal."""
    name = chosen.name if chosen is not None and chosen.name in ON_THE_SCALE_OF_DEVIANCE else "aic"
    if name not in criteria or np.isnan(criteria[name]).any():
        return np.full(count, 1 / count)
    weights = np.exp((criteria[name].min() - criteria[name]) / 2)
    return np.asarray(weights / weights.sum())


def _averaged(sample: Sample, rivals: Rivals, weights: Floats, best: Solution) -> Solution:
    """Average the pool's coefficients, counting absent ones as 0. Any nuisance parameter is the best model's."""
    problem = sample.problem
    total = np.zeros(problem.X.count)
    intercept = np.zeros(1)
    for member, weight in zip(rivals.members, weights.tolist(), strict=True):
        columns = np.sort(problem.columns_of(member.support))
        total[columns] += weight * member.point[: len(columns)]
        intercept = intercept + weight * member.point[len(columns) :]
    level = intercept if len(intercept) > 1 else intercept.item()
    solution = Solution.of_coefficients(problem, np.arange(len(total)), total, {}, level)
    if best.position is not None and (family := nuisance_of(sample)):
        solution = family.completed(solution, best.position)
    setting = {"k": len(solution.support)} if "k" in best.setting else best.setting
    return replace(solution, setting=setting, attributes={"n_averaged_": len(weights)})


def _importance(sample: Sample, rivals: Rivals, weights: Floats) -> pd.DataFrame:
    """Tabulate each feature's inclusion weight and the cost of forcing it out or in. A group's members share them."""
    design = sample.design
    supports = [member.support for member in rivals.members]
    held = np.fromiter((feature for support in supports for feature in support), np.int64)
    shares = np.bincount(held, np.repeat(weights, list(map(len, supports))), sample.problem.features)
    columns = {"inclusion": shares.clip(0, 1), "without": rivals.without, "forced_in": rivals.forced}
    frame = pd.DataFrame(columns | {"proved": rivals.proved}).iloc[design.group_of]
    return frame.set_axis(pd.Index(design.encoding.names, name="feature"))


def with_rivals(best: Solution, sample: Sample, rivals: Rivals, chosen: Criterion | None) -> Solution:
    """Attach the solution pool's tables and averaged model to the best solution. The default score is the objective."""
    criteria = _criteria(sample, rivals, chosen)
    members = rivals.members
    weights = _weights(criteria, chosen, len(members))
    names = list(sample.design.encoding.names)
    grouped = len(names) != sample.problem.features
    scores = (
        np.array([member.score for member in members]) * sample.design.unit if chosen is None else criteria[chosen.name]
    )
    table = {
        "features": [
            sample.design.names(member.support) if grouped else tuple([names[j] for j in member.support])
            for member in members
        ],
        "size": [len(member.support) for member in members],
        "score": scores,
        "delta": rivals.distances if chosen is None else (chosen.sign * (scores - scores[0])).clip(0.0),
        "weight": weights,
    }
    importance = _importance(sample, rivals, weights)
    attributes = {
        "rivals_": pd.DataFrame(table | _likelihoods(sample, rivals) | criteria),
        "rivals_certificate_": rivals.certificate,
        "importance_": importance,
        "inclusion_": importance["inclusion"],
    }
    return replace(best, attributes=best.attributes | attributes, averaged=_averaged(sample, rivals, weights, best))
