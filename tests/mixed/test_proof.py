"""The best subset beside a random intercept, against enumeration with dense covariance matrices."""

import math
from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from mixed_oracle import KINDS, RATIOS, Dense, clustered, least

from subsetopt import BestSubset, GapWarning, InputError, Stepwise, Tuned, certify
from subsetopt import constraints as c
from subsetopt.nuisance.variance_ratio import VarianceRatio
from subsetopt.search import driver, primal
from subsetopt.search.node_solvers import intervals


@cache
def case(kind):
    X, y, clusters = clustered(kind, 0)
    dense = Dense(X, y, clusters)
    return X, y, clusters, dense, dense.table(6)


def check(model, optimum):
    proof = model.certificate_
    assert proof.status == "optimal" and proof.covers.endswith("at every ratio of the two variances")
    assert proof.objective == pytest.approx(optimum, rel=1e-9) and proof.lower_bound <= optimum * (1 + 1e-12)


@pytest.fixture
def poor_starts(monkeypatch):
    """Leave the proof itself to find the best subset, from the empty model at its own ratio."""
    monkeypatch.setattr(primal.WarmStarts, "_unconstrained_start", lambda self, *_: (self.problem.include, None))
    monkeypatch.setattr(driver, "share_incumbents", lambda *_: None)


@pytest.mark.parametrize("kind", KINDS)
def test_every_size_matches_enumeration(kind):
    X, y, clusters, dense, table = case(kind)
    for model in BestSubset().path(X, y, clusters=clusters):
        check(model, least(table, model.k))
        assert table[tuple(model.get_support(indices=True))] == pytest.approx(model.loss_, rel=1e-9)
        assert -2 * model.log_likelihood_ == pytest.approx(dense.deviance(model.loss_))
        assert model.n_parameters_ == model.support_.sum() + 1


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("most", [0, 8])
def test_the_proof_alone_finds_the_best(kind, most, poor_starts, monkeypatch):
    """If no spurious subset is tolerated, the intervals' bounds do all the work."""
    X, y, clusters, _, table = case(kind)
    monkeypatch.setattr(intervals, "MOST_SPURIOUS", most)
    check(BestSubset(2).fit(X, y, clusters=clusters), least(table, 2))


@pytest.mark.parametrize(("kind", "by"), [*zip(KINDS, ["aic", "bic", "aicc"] * 3, strict=False)])
def test_criteria_match_enumeration(kind, by, poor_starts):
    X, y, clusters, dense, table = case(kind)

    def score(subset):
        count = np.linalg.matrix_rank(np.c_[np.ones(len(y)), X[:, subset]]) + 2
        price = {"aic": 2, "bic": np.log(len(y)), "aicc": 2 * len(y) / (len(y) - count - 1)}[by]
        return dense.deviance(table[subset]) + price * count

    tuned = Tuned(BestSubset(), by=by).fit(X, y, clusters=clusters)
    proof, best = tuned.criterion_certificate_, min(map(score, table))
    assert proof.proved and proof.covers == "all subsets of any size, at every ratio of the two variances"
    assert tuned.best_score_ == pytest.approx(best, abs=1e-7) and proof.bound <= best + 1e-10
    assert all(row.lower_bound <= least(table, row.k) * (1 + 1e-12) for row in tuned.table_.itertuples())


def test_intervals_bound_every_ratio():
    X, y, clusters, dense, _ = case("some_alone")
    model = BestSubset()
    sample = model.prepare(model.rows_of(X, y, clusters=clusters))
    ratios = VarianceRatio(sample.split)
    for cell in ratios.cover(2.0, 0.03):
        minorant = ratios.minorant(cell)
        bound = minorant.applied(minorant.problem.refit((1, 4))).value * sample.problem.unit
        values = [dense.at((1, 4), ratios.ratio(place)) for place in np.linspace(cell.low, min(cell.high, 15), 9)]
        assert bound <= values[0] and min(bound, values[-1]) <= min(values)
        assert cell.is_tail or bound >= values[0] * (1 - (cell.high - cell.low) ** 2)


@pytest.mark.parametrize(("within", "large"), [(0.45, False), (1.2, True)])
def test_the_better_of_two_optima_in_the_ratio(within, large):
    """The slope between clusters is not the one within them, and each ratio can fit only one."""
    random, clusters = np.random.default_rng(0), np.repeat(np.arange(12), 5)
    level, spread = 30 * random.standard_normal(12)[clusters], random.standard_normal(60)
    X, y = (level + spread)[:, None], within * spread - within * level + 0.4 * random.standard_normal(60)
    dense = Dense(X, y, clusters)
    slopes = np.sign(np.diff([dense.at([0], ratio) for ratio in RATIOS]))
    assert (np.diff(slopes, prepend=-1) > 0).sum() == 2
    model = BestSubset(1, include=[0]).fit(X, y, clusters=clusters)
    check(model, dense.objective([0]))
    assert (model.cluster_variance_ > 100 * model.residual_variance_) == large


def test_weights_offsets_a_ridge_and_no_intercept():
    X, y, clusters = clustered("unequal", 1, p=5)
    random = np.random.default_rng(0)
    weights, counts, offset = random.uniform(0.2, 5, len(y)), random.integers(0, 4, len(y)), random.normal(size=len(y))
    model = BestSubset(2).fit(X, y + offset, weights, offset=offset, clusters=clusters)
    check(model, least(Dense(X, y, clusters, weights).table(2), 2))
    repeated = Dense(*(own.repeat(counts, axis=0) for own in (X, y, clusters)))
    model = BestSubset(2, weight_kind="counts").fit(X, y, counts, clusters=clusters)
    check(model, least(repeated.table(2), 2))
    assert -2 * model.log_likelihood_ == pytest.approx(repeated.deviance(model.loss_))
    check(BestSubset(2, 0.3).fit(X, y, clusters=clusters), least(Dense(X, y, clusters, ridge=0.3).table(2), 2))
    plain = Dense(X, y, clusters, intercept=False)
    check(BestSubset(2, fit_intercept=False).fit(X, y, clusters=clusters), least(plain.table(2), 2))


def test_many_clusters_of_one_size_are_compressed():
    random, clusters = np.random.default_rng(2), np.append(np.repeat(np.arange(30), 2), [30] * 5)
    X = random.standard_normal((65, 3))
    y = X[:, 1] + random.standard_normal(31)[clusters] + random.standard_normal(65)
    check(BestSubset(2).fit(X, y, clusters=clusters), least(Dense(X, y, clusters).table(2), 2))


def test_factors_groups_and_the_clusters_own_factor():
    X, y, clusters = clustered("unequal", 2, p=4)
    kinds = np.arange(len(y)) % 3
    frame = pd.DataFrame(X).add_prefix("x").assign(kind=pd.Categorical(kinds), own=pd.Categorical(clusters))
    dense = Dense(np.c_[X, np.eye(3)[kinds], np.eye(9)[clusters]], y, clusters)
    table = dense.table(2, [[0, 1], [2], [3], [4, 5, 6], range(7, 16)])
    model = BestSubset(2, groups=[["x0", "x1"]]).fit(frame, y, clusters=clusters)
    check(model, least(table, 2))
    assert "own" in model.selected_ and model.cluster_variance_ == 0
    model.set_params(include="kind", exclude="own").fit(frame, y, clusters=clusters)
    check(model, least(table, 2, lambda subset: 3 in subset and 4 not in subset))


def test_constraints(poor_starts):
    X, y, clusters, _, table = case("cluster_level")
    costs = np.array([3, 3, 3, 1, 2, 2])
    optimum = least(table, 4, lambda subset: costs[list(subset)].sum() <= 4)
    assert optimum > least(table, 4) * 1.001
    check(BestSubset(4, constraints=[c.Budget(costs, 4)]).fit(X, y, clusters=clusters), optimum)
    optimum = least(Dense(X, y, clusters, positive=True).table(2), 2)
    assert optimum > least(table, 2) * 1.001
    check(BestSubset(2, constraints=[c.Sign(range(6))]).fit(X, y, clusters=clusters), optimum)


def test_clusters_that_are_all_of_one_row():
    X, y, *_ = case("unequal")
    with pytest.warns(UserWarning, match="Every cluster has one row"):
        model = BestSubset(3).fit(X, y, clusters=np.arange(len(y)))
    plain = BestSubset(3).fit(X, y)
    check(model, plain.certificate_.objective)
    assert model.cluster_variance_ == 0 and model.coef_ == pytest.approx(plain.coef_)


def test_exact_fits():
    X, _, clusters, *_ = case("unequal")
    model = BestSubset(4).fit(X, 5 + X[:, 1] - X[:, 3], clusters=clusters)
    assert model.selected_ == ["x1", "x3"] and model.certificate_.proved and model.residual_variance_ == 0
    y = X[:, 1] - X[:, 3] + np.sin(clusters)
    with pytest.raises(InputError, match="2 features fits y exactly within every cluster"):
        BestSubset(2).fit(X, y, clusters=clusters)
    with pytest.warns(GapWarning, match="ends before k=2"):
        assert len(BestSubset().path(X, y, clusters=clusters)) == 2
    with pytest.warns(GapWarning, match="Sizes from 2 on"):
        proof = Tuned(BestSubset(), by="bic").fit(X, y, clusters=clusters).criterion_certificate_
    assert proof.covers.startswith("all subsets of size 1 or less")


@pytest.mark.filterwarnings("ignore::subsetopt.GapWarning")
@pytest.mark.parametrize("by_criterion", [False, True])
def test_bounds_hold_wherever_the_search_is_interrupted(by_criterion, poor_starts, monkeypatch):
    X, y, clusters, dense, table = case("some_alone")
    best = min(dense.deviance(value) + 2 * (len(subset) + 3) for subset, value in table.items())
    listing, statuses = intervals.IntervalSolver._search, []
    for searches in range(30):
        left = iter(range(searches, -1, -1))

        def interrupting(*arguments, left=left):
            if not next(left):
                arguments[1].clock.interrupt()
            return listing(*arguments)

        monkeypatch.setattr(intervals.IntervalSolver, "_search", interrupting)
        if by_criterion:
            proof = Tuned(BestSubset(), by="aic").fit(X, y, clusters=clusters).criterion_certificate_
            assert proof.bound <= best + 1e-10 and proof.score >= best - 1e-7
        else:
            proof = BestSubset(2).fit(X, y, clusters=clusters).certificate_
            assert proof.lower_bound <= least(table, 2) <= proof.objective * (1 + 1e-9)
        statuses.append(proof.status)
        if proof.proved:
            break
    assert set(statuses[:-1]) == {"interrupted"} and statuses[-1] == "optimal"


def test_with_no_time_the_model_is_no_worse_than_stepwise():
    X, y, clusters, _, table = case("unequal")
    with pytest.warns(GapWarning, match="time limit"):
        proof = BestSubset(2, time_limit=0).fit(X, y, clusters=clusters).certificate_
    assert proof.status == "time_limit" and proof.lower_bound <= least(table, 2)
    assert proof.objective <= Stepwise(2).fit(X, y, clusters=clusters).loss_ * (1 + 1e-9)


def test_certify_profiles_the_given_subset():
    X, y, clusters, _, table = case("unequal")
    pairs = sorted(combinations(range(6), 2), key=table.get)
    proof = certify(X, y, list(pairs[3]), clusters=clusters)
    assert proof.objective == pytest.approx(table[pairs[3]]) and proof.better == tuple(f"x{j}" for j in pairs[0])
    assert not proof.proved and proof.gap == pytest.approx(1 - table[pairs[0]] / table[pairs[3]], abs=1e-8)
    model = BestSubset(2).fit(X, y, clusters=clusters)
    assert certify(X, y, model, clusters=clusters).proved
    with pytest.raises(InputError, match="fitted with clusters"):
        certify(X, y, model)


@pytest.mark.parametrize("kind", ["unequal", "cluster_level", "mostly_alone"])
def test_each_step_is_the_likeliest(kind):
    X, y, clusters, dense, table = case(kind)
    forward, backward = [()], [tuple(range(6))]
    for _ in range(6):
        forward.append(
            min((own for own in table if set(own) > set(forward[-1]) and len(own) == len(forward)), key=table.get)
        )
        backward.append(min(combinations(backward[-1], len(backward[-1]) - 1), key=table.get))
    for direction, expected in (("forward", forward), ("backward", backward[::-1])):
        path = Stepwise(direction=direction).path(X, y, clusters=clusters)
        assert [tuple(model.get_support(indices=True)) for model in path] == expected
        assert [model.loss_ for model in path] == pytest.approx([table[own] for own in expected], rel=1e-9)
    tuned = Tuned(Stepwise(direction="both"), by="aic").fit(X, y, clusters=clusters)
    scores = {subset: dense.deviance(value) + 2 * (len(subset) + 3) for subset, value in table.items()}
    chosen = set(tuned.best_.get_support(indices=True))
    near = [score for subset, score in scores.items() if len(chosen ^ set(subset)) <= 1]
    assert math.isclose(tuned.best_score_, min(near), abs_tol=1e-7)
