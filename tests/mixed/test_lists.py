"""Lists and checkpoints beside a random intercept, against enumeration with dense covariance matrices."""

import numpy as np
import pytest
from mixed_oracle import Dense, clustered, least
from priced_oracle import stopped_after

from subsetopt import BestSubset, Tuned
from subsetopt.search.node_solvers import intervals


@pytest.mark.parametrize("kind", ["unequal", "cluster_level", "dependent"])
def test_lists_match_enumeration(kind):
    X, y, clusters = clustered(kind, 1)
    X = X[:, :5]  # a constant column is never listed
    dense = Dense(X, y, clusters)
    table = dense.table(5)
    pairs = np.sort([value for subset, value in table.items() if len(subset) == 2])
    model = BestSubset(2, within=0.2).fit(X, y, clusters=clusters)
    assert model.rivals_certificate_.proved
    assert model.rivals_["score"].to_numpy() == pytest.approx(pairs[pairs <= 1.2 * pairs[0]], rel=1e-8)
    runners_up = BestSubset(2, n_best=4).fit(X, y, clusters=clusters).runners_up_
    assert [other.loss_ for other in runners_up] == pytest.approx(pairs[1:4], rel=1e-8)

    def rank(subset):
        return np.linalg.matrix_rank(np.c_[np.ones(len(y)), X[:, subset]])

    scores = np.sort([dense.deviance(value) + 2 * (rank(subset) + 2) for subset, value in table.items()])
    tuned = Tuned(BestSubset(), by="aic", within=3).fit(X, y, clusters=clusters)
    assert tuned.rivals_certificate_.proved
    assert tuned.rivals_["score"].to_numpy() == pytest.approx(scores[scores <= scores[0] + 3], abs=1e-6)
    assert tuned.averaged_.cluster_variance_ > 0 and tuned.averaged_.predict(X).mean() == pytest.approx(y.mean(), abs=1)


@pytest.mark.filterwarnings("ignore::subsetopt.GapWarning")
def test_a_stopped_search_resumes_from_its_checkpoint(tmp_path, monkeypatch):
    X, y, clusters = clustered("some_alone", 0)
    optimum = least(Dense(X, y, clusters).table(3), 3)
    model = BestSubset(3, start="none", checkpoint=tmp_path / "search.gz")
    monkeypatch.setattr(intervals, "EASY_VISITS", 1)
    bounds = []
    for _ in range(200):
        proof = stopped_after(2, monkeypatch, lambda: model.fit(X, y, clusters=clusters)).certificate_
        bounds.append(proof.lower_bound)
        if proof.proved:
            break
    assert len(bounds) > 2 and bounds == sorted(bounds) and bounds[-1] <= optimum * (1 + 1e-12)
    assert proof.proved and proof.objective == pytest.approx(optimum, rel=1e-9)
