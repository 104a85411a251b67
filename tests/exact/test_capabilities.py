"""The table of what each solver takes."""

import numpy as np
import pytest
from oracle import ROOT, simulate

from subsetopt import BestSubset, InputError
from subsetopt.exact.capabilities import SOLVERS, Trait, as_markdown

X, y = simulate(30, 4, 2, 0.3, 5)
CALLS = {
    Trait.SMOOTH_LOSS: ({"loss": "poisson"}, {"y": np.round(np.abs(y))}),
    Trait.PIECEWISE_LOSS: ({"loss": "absolute"}, {}),
    Trait.SEVERAL_TARGETS: ({}, {"y": np.c_[y, y**2]}),
    Trait.CLUSTERS: ({}, {"clusters": np.arange(30) % 5}),
    Trait.MIP_CONTROLS: ({"solver_seed": 0}, {}),
    Trait.HIGHS: ({"backend": "highs"}, {}),
    Trait.OTHER_BACKEND: ({"backend": "scip"}, {}),
}


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("trait", CALLS)
def test_a_solver_proves_what_the_table_says_and_refuses_the_rest(trait, solver):
    options, data = CALLS[trait]
    model = BestSubset(1, 0.1, solver=solver, **options)
    if trait in SOLVERS[solver]:
        assert model.fit(X, **{"y": y} | data).certificate_.proved
    else:
        with pytest.raises(InputError, match=r"does not take .* Use "):
            model.fit(X, **{"y": y} | data)


def test_a_pair_that_no_solver_takes_is_named(tmp_path):
    with pytest.raises(InputError, match="a checkpoint; the native search does, but not with the backend HiGHS"):
        BestSubset(1, solver="big_m", backend="highs", checkpoint=tmp_path / "search.gz").fit(X, y)


@pytest.mark.parametrize(
    ("options", "solver"),
    [({}, "native"), ({"ridge": 0.1}, "cutting_plane/scip"), ({"node_limit": 1000}, "big_m/scip")],
)
def test_the_default_solver_of_a_piecewise_linear_loss(options, solver):
    assert BestSubset(2, loss="absolute", **options).fit(X, y).certificate_.solver == solver


def test_the_docs_have_the_table():
    assert as_markdown() in (ROOT / "docs" / "solvers.md").read_text()
