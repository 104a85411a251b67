"""`PenalizedSubset` with constraints, MIP solvers, lists and checkpoints, against enumeration."""

import numpy as np
import pytest
from oracle import objective, simulate, subsets
from priced_oracle import stopped_after

from subsetopt import InputError, PenalizedSubset
from subsetopt import constraints as c

X, y = simulate(40, 7, 4, 0.5, 3)
ALPHA = 0.01 * y.var()


def scores(alpha=ALPHA, allowed=lambda subset: True):
    return np.sort([objective(X, y, list(own)) + alpha * len(own) for own in subsets(7, 7) if allowed(own)])


@pytest.mark.parametrize("solver", ["native", "big_m", "cutting_plane"])
def test_constraints_and_solvers(solver):
    free = PenalizedSubset(ALPHA, solver=solver).fit(X, y)
    first, second = free.get_support(indices=True)[:2]
    bound = PenalizedSubset(ALPHA, solver=solver, constraints=[c.AtMost(1, [first, second])]).fit(X, y)
    optima = scores()[0], scores(allowed=lambda own: not {first, second} <= set(own))[0]
    for model, optimum in zip((free, bound), optima, strict=True):
        proof = model.certificate_
        assert proof.proved and proof.solver == solver and proof.lower_bound <= optimum * (1 + 1e-12)
        assert proof.objective == pytest.approx(optimum)
    assert optima[0] < optima[1] and bound.certificate_.covers.endswith("meet the constraints")


def test_lists_are_of_any_size():
    expected = scores()
    model = PenalizedSubset(ALPHA, within=0.2).fit(X, y)
    assert model.rivals_certificate_.proved and model.rivals_["size"].nunique() > 1
    assert model.rivals_["score"].to_numpy() == pytest.approx(expected[expected <= 1.2 * expected[0]])
    runners_up = PenalizedSubset(ALPHA, n_best=5).fit(X, y).runners_up_
    assert [other.certificate_.objective for other in runners_up] == pytest.approx(expected[1:5])
    with pytest.raises(InputError, match="one alpha"):
        PenalizedSubset(within=0.2).path(X, y)


@pytest.mark.filterwarnings("ignore::subsetopt.GapWarning")
def test_each_price_of_a_path_resumes_from_its_own_nodes(tmp_path, monkeypatch):
    alphas = ALPHA * np.array([10, 1, 0.1])
    model = PenalizedSubset(start="none", checkpoint=tmp_path / "search.gz")
    stopped = stopped_after(2, monkeypatch, lambda: model.path(X, y, alphas))
    assert not all(own.certificate_.proved for own in stopped)
    for alpha, own in zip(alphas, model.path(X, y, alphas), strict=True):
        assert own.certificate_.proved and own.certificate_.objective == pytest.approx(scores(alpha)[0])
