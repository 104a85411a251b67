"""The list of rivals against enumeration."""

import itertools

import numpy as np
import pandas as pd
import pytest
import smooth_oracle
import statsmodels.api as sm
from oracle import awkward, least_loss, objective, simulate, subsets
from priced_oracle import CRITERIA, KINDS, criterion, enumerated, price, stopped_after
from scipy.stats import poisson

import subsetopt as so
from subsetopt import constraints
from subsetopt.exact import rivals
from subsetopt.search import launcher, pool
from subsetopt.search.smooth import launcher as smooth_launcher

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def listed(model, groups):
    """The subsets in the list's order."""
    owner = {f"x{column}": place for place, group in enumerate(groups) for column in group}
    return [tuple(sorted({owner[name] for name in names})) for names in model.rivals_["features"]]


def check_list(model, groups, distances, within, slack):
    """`distances` holds every allowed subset's from the best."""
    found = listed(model, groups)
    assert len(set(found)) == len(found) and model.rivals_certificate_.proved
    assert {own for own, far in distances.items() if far <= within - slack} <= set(found)
    assert model.rivals_["delta"].tolist() == pytest.approx([distances[own] for own in found], abs=slack)
    assert model.rivals_["delta"].max() <= within + slack and tuple(model.selected_) == model.rivals_["features"][0]
    for place, group in enumerate(groups):
        row = model.importance_.iloc[group[0]]
        if not np.isnan(row["without"]):
            sides = [[far for own, far in distances.items() if (place in own) == held] for held in (False, True)]
            expected = [min(side, default=np.inf) for side in sides]
            assert row["proved"] and [row["without"], row["forced_in"]] == pytest.approx(expected, rel=1e-6, abs=slack)


def from_the_best(scores, allowed=lambda subset: True):
    scores = {subset: score for subset, score in scores.items() if allowed(subset)}
    best = min(scores.values())
    return {subset: score - best for subset, score in scores.items()}


def tuned(by, kind, within, seed=0, **changes):
    X, y, options, weights, _ = enumerated(kind, seed)
    return so.Tuned(so.BestSubset(**options | changes), by=by, penalty=price(by), within=within).fit(X, y, weights)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(2))
def test_least_squares_by_every_criterion(kind, seed, monkeypatch):
    groups = enumerated(kind, seed)[2]["groups"]
    monkeypatch.setattr(launcher, "BASKET", (3, 3) if seed else launcher.BASKET)
    monkeypatch.setattr(pool, "FIRST_COUNT", 500 if seed else 2)
    for by in ("ebic", "gic") if kind == "wide" else CRITERIA[seed::2]:
        scores = criterion(by, kind, seed)
        within = 0.1 * abs(min(scores.values()) + (by == "adjusted_r2")) if by in ("fpe", "adjusted_r2") else 5
        check_list(tuned(by, kind, within, seed), groups, from_the_best(scores), within, 1e-5 * within)


RULES = [
    ([constraints.AtMost(1, [0, 1, 3])], lambda s: len({0, 1, 3} & set(s)) <= 1),
    ([constraints.Requires(2, [0, 1])], lambda s: 2 not in s or {0, 1} <= set(s)),
    ([constraints.AtLeast(3, [0, 1, 2, 4])], lambda s: len({0, 1, 2, 4} & set(s)) >= 3),
]


@pytest.mark.parametrize(("rules", "allowed"), RULES)
def test_constraints(rules, allowed):
    groups = enumerated("mixed", 0)[2]["groups"]
    model = tuned("bic", "mixed", 6, constraints=rules)
    check_list(model, groups, from_the_best(criterion("bic", "mixed", 0), allowed), 6, 1e-6)


@pytest.mark.parametrize("kind", ["dependent", "factor", "split off"])
@pytest.mark.parametrize("loss", ["logistic", "poisson", "cox", "multinomial", "gamma"])
def test_smooth_losses(loss, kind, monkeypatch):
    (X, y, groups), fits = smooth_oracle.table(loss, kind, 0), smooth_oracle.enumerated(loss, kind, 0)
    scores = {subset: value + 2 * count for subset, (value, count) in fits.items()}
    for rules, allowed in [(None, lambda _: True), RULES[len(loss) % 3]]:
        options = {"groups": groups, "constraints": rules}
        method = so.BestSubsetClassifier(**options) if loss[0] in "lm" else so.BestSubset(loss=loss, **options)
        check_list(so.Tuned(method, by="aic", within=7).fit(X, y), groups, from_the_best(scores, allowed), 7, 1e-4)
        monkeypatch.setattr(smooth_launcher, "BUDGET", 1.0)


def shares(values):
    return {subset: value / min(values.values()) - 1 for subset, value in values.items()}


@pytest.mark.parametrize("kind", ["plain", "duplicate", "dependent", "dummies", "correlated"])
@pytest.mark.parametrize("ridge", [0.0, 0.1])
def test_one_size(kind, ridge):
    X, y = awkward(kind, 2)
    values = {subset: objective(X, y, subset, ridge) for subset in subsets(X.shape[1], 3, exact=True)}
    model = so.BestSubset(3, ridge, within=1.5).fit(X, y)
    check_list(model, [[j] for j in range(X.shape[1])], shares(values), 1.5, 1e-7)
    assert len(model.rivals_) > 1 and model.rivals_["score"][0] == pytest.approx(model.certificate_.objective)


@pytest.mark.parametrize("loss", ["absolute", "hinge"])
def test_one_size_under_a_piecewise_loss(loss):
    X, y = simulate(40, 6, 3, 0.5, 0.5)
    y, kind = (np.sign(y), so.BestSubsetClassifier) if loss == "hinge" else (y, so.BestSubset)
    values = {subset: least_loss(loss, X[:, subset], y) for subset in subsets(6, 3, exact=True)}
    check_list(kind(3, loss=loss, within=0.08).fit(X, y), [[j] for j in range(6)], shares(values), 0.08, 1e-6)


def test_n_best_ranks_across_sizes():
    groups, distances = enumerated("plain", 0)[2]["groups"], from_the_best(criterion("aic", "plain", 0))
    model, ranked = tuned("aic", "plain", None, n_best=12), sorted(distances, key=distances.get)[:12]
    assert listed(model, groups) == ranked and len(set(map(len, ranked))) > 1
    assert [tuple(other.selected_) for other in model.runners_up_] == model.rivals_["features"][1:].tolist()


def test_a_list_past_the_cap_is_cut_and_says_how_far_it_is_complete(monkeypatch):
    monkeypatch.setattr(rivals, "MOST_RIVALS", 7)
    monkeypatch.setattr(pool, "FIRST_COUNT", 2)
    groups, distances = enumerated("plain", 0)[2]["groups"], from_the_best(criterion("aic", "plain", 0))
    with pytest.warns(so.GapWarning, match="cut to the best 7"):
        model = tuned("aic", "plain", 100)
    ranked, proof = sorted(distances, key=distances.get), model.rivals_certificate_
    assert listed(model, groups) == ranked[:7] and proof.cut
    assert proof.complete_to == pytest.approx(distances[ranked[6]])


@pytest.mark.filterwarnings("ignore::subsetopt.GapWarning")
def test_a_stopped_list_is_complete_as_far_as_it_says_and_resumes(monkeypatch, tmp_path):
    groups, scores = enumerated("mixed", 0)[2]["groups"], criterion("aic", "mixed", 0)
    reaches = set()
    for tasks in itertools.count(1, 6):
        model = stopped_after(tasks, monkeypatch, lambda: tuned("aic", "mixed", 6, checkpoint=tmp_path / "list"))
        proof = model.rivals_certificate_
        closer = {own for own, score in scores.items() if score < model.best_score_ + proof.complete_to - 1e-6}
        assert proof.complete_to == 0 or closer <= set(listed(model, groups))
        reaches.add(proof.complete_to)
        if proof.proved:
            break
    assert len(reaches) > 2 and len(model.rivals_) == sum(far <= 6 for far in from_the_best(scores).values())


def test_weights_other_criteria_and_the_averaged_model():
    X, y = simulate(50, 5, 3, 0.5, 0.5)
    model = so.Tuned(so.BestSubset(), by="aic", within=4).fit(pd.DataFrame(X).add_prefix("x"), y)
    chosen = [[int(name[1]) for name in names] for names in model.rivals_["features"]]
    fits = [sm.OLS(y, np.c_[np.ones(50), X[:, own]]).fit() for own in chosen]
    weights = np.exp([-fit.aic / 2 for fit in fits])
    weights /= weights.sum()
    assert len(fits) > 3 and model.rivals_["weight"].tolist() == pytest.approx(weights)
    assert model.rivals_["bic"].tolist() == pytest.approx([fit.bic + np.log(50) for fit in fits])
    assert model.rivals_["adjusted_r2"].tolist() == pytest.approx([fit.rsquared_adj for fit in fits])
    assert model.inclusion_.tolist() == pytest.approx([weights @ [j in own for own in chosen] for j in range(5)])
    assert model.averaged_.predict(X) == pytest.approx(weights @ [fit.fittedvalues for fit in fits])


@pytest.mark.parametrize(
    "call",
    [
        lambda X, y: so.Tuned(so.BestSubset(), by="cv", within=2).fit(X, y),
        lambda X, y: so.Tuned(so.Lasso(), by="bic", within=2).fit(X, y),
        lambda X, y: so.Tuned(so.BestSubset(ridge=0.1), by="bic", within=2).fit(X, y),
        lambda X, y: so.Tuned(so.BestSubset(within=0.1), by="bic").fit(X, y),
        lambda X, y: so.BestSubset(2, within=-1).fit(X, y),
        lambda X, y: so.BestSubset(2, within=0.1).path(X, y),
    ],
)
def test_a_list_that_cannot_be_proved_is_refused(call):
    with pytest.raises(so.InputError, match="within"):
        call(*simulate(30, 4, 2, 0.5, 1))


def test_idle_features_take_a_rival_past_the_sizes_that_a_wide_search_reaches():
    X = np.random.default_rng(0).standard_normal((30, 150))
    X[:, 3:6] = X[:, :3]
    model = so.Tuned(so.BestSubset(time_limit=3), by="gic", penalty=5, within=1).fit(X, X[:, :3].sum(axis=1))
    assert len(model.rivals_) == 3**3 and model.rivals_certificate_.proved


def test_a_dependency_far_from_zero():
    X, y = simulate(40, 4, 4, 0.0, 20)
    y = y - X[:, 2] - 2 * X[:, 1]
    X += 1e11
    X[:, 2] = X[:, 0] + X[:, 1]
    assert 4 in so.Tuned(so.BestSubset(), by="aic", within=1).fit(X, y).rivals_["size"].tolist()


def test_a_wide_tolerance_for_the_best_loses_no_rival():
    groups, distances = enumerated("plain", 0)[2]["groups"], from_the_best(criterion("aic", "plain", 0))
    assert (
        listed(tuned("aic", "plain", None, n_best=9, gap_tol=0.1), groups) == sorted(distances, key=distances.get)[:9]
    )


def test_a_subset_whose_criterion_is_undefined_is_no_rival():
    X, y = simulate(7, 7, 2, 0.3, 2)
    model = so.Tuned(so.BestSubset(n_best=100), by="ebic").fit(X, y)
    assert len(model.rivals_) == len(subsets(7, 3)) and model.rivals_certificate_.proved
    assert model.rivals_["weight"].is_monotonic_decreasing and model.best_.runners_up_[0].within is None


def test_a_list_that_had_no_time_is_not_proved():
    with pytest.warns(so.GapWarning):
        model = so.Tuned(so.BestSubset(n_best=5, time_limit=0), by="aic").fit(*simulate(40, 8, 3, 0.5, 1))
    assert not model.rivals_certificate_.proved and not model.importance_["proved"].any()


def test_rivals_of_an_exact_fit():
    X = np.random.default_rng(0).standard_normal((20, 3))
    assert [len(so.Tuned(so.BestSubset(), by="aic", within=far).fit(X, X[:, 0]).rivals_) for far in (3, 1e9)] == [3, 8]


def test_constraints_that_leave_the_criterion_undefined_are_reported(tmp_path):
    method = so.BestSubset(n_best=3, constraints=[constraints.AtLeast(5, range(7))], proof=tmp_path / "proof")
    with pytest.raises(so.InputError, match="undefined for every"):
        so.Tuned(method, by="ebic").fit(*simulate(7, 7, 2, 0.3, 2))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("loss", ["squared", "poisson"])
@pytest.mark.parametrize("within", [1000.0, 45.0])
def test_a_list_of_over_a_thousand_is_that_of_enumeration(loss, within):
    """It is found in rounds, in the first of which the empty model has no place."""
    random = np.random.default_rng(1)
    X = random.standard_normal((60, 11))
    y = random.poisson(np.exp(0.5 + 0.45 * X[:, 0]))
    scores = {}
    for subset in subsets(11, 11):
        design = np.c_[np.ones(60), X[:, list(subset)]]
        scores[subset] = sm.OLS(y, design).fit().aic + 2 if loss == "squared" else poisson_aic(design, y)
    least = min(scores.values())
    expected = {tuple(f"x{j}" for j in subset): score for subset, score in scores.items() if score <= least + within}
    tuned = so.Tuned(so.BestSubset(loss=loss), by="aic", within=within).fit(X, y)
    assert len(expected) > 1000 and () in expected and tuned.rivals_certificate_.proved
    assert dict(zip(tuned.rivals_.features, tuned.rivals_.score, strict=True)) == pytest.approx(expected)


def poisson_aic(design, y):
    coefficients = np.zeros(design.shape[1])
    for _ in range(12):
        mean = np.exp(design @ coefficients)
        coefficients += np.linalg.solve(design.T * mean @ design, design.T @ (y - mean))
    return 2 * design.shape[1] - 2 * poisson.logpmf(y, np.exp(design @ coefficients)).sum()
