"""Stepwise selection under constraints."""

import numpy as np
import pandas as pd
import pytest
from oracle import dataset, objective, simulate

from subsetopt import InfeasibleError, InputError, Stepwise, Tuned
from subsetopt import constraints as c


def test_each_step_is_the_best_that_is_allowed():
    X, y = simulate(50, 8, 5, 0.4, 4)
    first, second = Stepwise(2).fit(X, y).get_support(indices=True)
    held = []
    for model in Stepwise(5, constraints=[c.AtMost(1, [first, second])]).path(X, y)[1:]:
        options = [j for j in range(8) if j not in held and not {first, second} <= {*held, j}]
        held.append(min(options, key=lambda j: objective(X, y, [*held, j])))
        assert model.get_support(indices=True).tolist() == sorted(held)


@pytest.mark.parametrize("direction", ["forward", "backward", "both"])
def test_an_interaction_needs_its_margins(direction):
    table = pd.DataFrame(np.random.default_rng(0).standard_normal((80, 4)), columns=list("abcy"))
    table["y"] += 2 * table["a"] * table["b"] + table["c"]
    options = {"formula": "y ~ (a + b + c)^2", "direction": direction}
    assert Stepwise(1, **options).fit(table).selected_ == ["a:b"]
    for model in Stepwise(constraints=[c.Hierarchy()], **options).path(table):
        assert all(set(term.split(":")) <= set(model.selected_) for term in model.selected_)


@pytest.mark.parametrize(("direction", "aic"), [("forward", 145.384714), ("backward", 138.967115)])
def test_the_steps_of_r(direction, aic):
    """R's step on mtcars, forward from the empty model and backward from the full one."""
    X, y = dataset("mtcars", "mpg", "datasets")
    method = Stepwise(formula="mpg ~ (wt + hp + qsec + am + drat)^2", direction=direction, constraints=[c.Hierarchy()])
    tuned = Tuned(method, by="aic").fit(X.assign(mpg=y))
    scores = tuned.table_["aic"].to_numpy()[:: 1 if direction == "forward" else -1]
    assert scores[np.argmax(np.diff(scores) > 0)] == pytest.approx(aic, abs=1e-4)  # R stops at the first rise


def test_what_steps_cannot_meet_is_refused():
    X, y = simulate(50, 8, 5, 0.4, 4)
    with pytest.raises(InputError, match="on the selection only"):
        Stepwise(2, constraints=[c.Sign([0])]).fit(X, y)
    with pytest.raises(InfeasibleError):
        Stepwise(1, constraints=[c.AtLeast(1, [0]), c.AtLeast(1, [1])]).fit(X, y)
