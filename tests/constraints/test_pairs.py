"""Every kind of constraint, alone and in pairs, on designs where the search's dominance rules would go wrong."""

from functools import cache
from itertools import combinations, combinations_with_replacement

import clarabel
import numpy as np
import pandas as pd
import pytest
from oracle import MIPS, least_loss, objective, rank_of, subsets
from scipy import sparse
from smooth_oracle import minus_two_log_likelihood

from subsetopt import BestSubset, BestSubsetClassifier, InfeasibleError, InputError, Tuned
from subsetopt import constraints as c
from subsetopt.search import launcher
from subsetopt.search.node_solvers import compiled

DESIGNS, ROWS, K = ("twins", "dependent", "factor"), 60, 3
NAMES = ["a", "b", "c", "d", "e", "a:b", "g"]
ON_SELECTION = ("at_most", "at_least", "exactly", "requires", "hierarchy", "budget", "correlation", "selection")
KINDS = (*ON_SELECTION, "sign", "bounds", "forcing", "equation", "inequality")
PAIRS = list(combinations_with_replacement(KINDS, 2))
SELECTION_PAIRS = list(combinations_with_replacement(ON_SELECTION, 2))


@cache
def table(design, seed):
    """A frame, its columns with the factor expanded, each feature's columns, and a target."""
    random = np.random.default_rng([seed, len(design)])
    X = np.round(4 * (random.standard_normal((ROWS, 7)) + random.standard_normal((ROWS, 1)) / 2))
    levels, groups = random.permutation(np.arange(ROWS) % 3), [[j] for j in range(7)]
    if design == "twins":
        X[:, 2], X[:, 5] = X[:, 0], 1 - 2 * X[:, 3]
    elif design == "dependent":
        X[:, 5], X[:, 4], X[:, 6] = X[:, 0] + X[:, 1], X[:, 2] - X[:, 0], 3.0
    else:
        X, groups[6] = np.c_[X[:, :6], np.eye(3)[levels][:, 1:]], [6, 7]
        X[:, 1] = X[:, 6]
    frame = pd.DataFrame(X[:, :7], columns=NAMES)
    if design == "factor":
        frame["g"] = np.array(list("uvw"))[levels]
    effects = random.standard_normal(X.shape[1]) / np.maximum(X.std(axis=0), 0.4)
    return frame, X, groups, X @ effects / 2 + 1.5 * random.standard_normal(ROWS)


def draw(kind, random, X, groups):
    """A constraint, a test of a set of features, and its rows on the coefficients: each is weights @ b <= limit."""
    i, j, h = random.permutation(6 if kind not in ON_SELECTION else 7)[:3].tolist()
    three, count = {i, j, h}, int(random.integers(1, 3))
    costs, weights = random.integers(1, 6, 7) / 10, random.integers(-2, 3, 7)
    centred = X - X.mean(axis=0)
    unit = centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-300)
    closeness = np.abs(unit.T @ unit)

    def apart(s):
        return all(closeness[np.ix_(groups[one], groups[other])].max() <= 0.3 for one, other in combinations(s, 2))

    on_selection = {
        "at_most": (c.AtMost(1, [i, j, h]), lambda s: len(s & three) <= 1),
        "at_least": (c.AtLeast(count, [i, j, h]), lambda s: len(s & three) >= count),
        "exactly": (c.Exactly(count, [i, j, h]), lambda s: len(s & three) == count),
        "requires": (c.Requires([i, h], j), lambda s: j in s or not s & {i, h}),
        "hierarchy": (c.Hierarchy(), lambda s: 5 not in s or {0, 1} <= s),
        "budget": (c.Budget(costs, 0.6), lambda s: round(10 * costs[list(s)].sum()) <= 6),
        "correlation": (c.MaxCorrelation(0.3), apart),
        "selection": (c.LinearSelection(weights, 0, 1), lambda s: 0 <= weights[list(s)].sum() <= 1),
    }
    e, sign = np.eye(X.shape[1]), 3 - 2 * count
    mix = e[i] + 2 * e[j] + e[h]
    on_coefficients = {
        "sign": (c.Sign([i, j, h], sign), [(-sign * e[own], 0) for own in three]),
        "bounds": (c.Bounds([i, j, h], -0.05, 0.1), [row for own in three for row in ((-e[own], 0.05), (e[own], 0.1))]),
        "forcing": (c.Bounds(i, low=0.1), [(-e[i], -0.1)]),
        "equation": (c.LinearCoefficients({i: 1, j: 2, h: 1}, 0.3, 0.3), [(mix, 0.3), (-mix, -0.3)]),
        "inequality": (c.LinearCoefficients({i: 1, j: -1}, high=0), [(e[i] - e[j], 0)]),
    }
    if kind in on_selection:
        return *on_selection[kind], []
    return on_coefficients[kind][0], lambda s: True, on_coefficients[kind][1]


def value_within(rows, X, y, columns, ridge):
    """The least objective under these rows, by Clarabel; infinite if no coefficients meet them."""
    matrix, limits = np.array([weights for weights, _ in rows])[:, columns], np.array([limit for _, limit in rows])
    if not columns:
        return np.var(y) / 2 if limits.min() >= 0 else np.inf
    A, settings = (X - X.mean(axis=0))[:, columns], clarabel.DefaultSettings()
    settings.verbose = False
    gram = sparse.csc_matrix(np.triu(A.T @ A / ROWS + ridge * np.diag(A.var(axis=0))))
    cones = [clarabel.NonnegativeConeT(len(rows))]
    found = clarabel.DefaultSolver(
        gram, -y @ A / ROWS, sparse.csc_matrix(matrix), limits * 1.0, cones, settings
    ).solve()
    return {"Solved": np.var(y) / 2 + found.obj_val, "PrimalInfeasible": np.inf}[str(found.status)]


def outcome(y, loss):
    return y > np.median(y) if loss == "logistic" else y


@cache
def plain_value(design, seed, loss, columns, ridge):
    _, X, _, y = table(design, seed)
    if loss == "logistic":
        return minus_two_log_likelihood(loss, X[:, list(columns)], outcome(y, loss) * 1)[0] / (2 * ROWS)
    if loss == "absolute":
        return least_loss(loss, X[:, list(columns)], y)
    return objective(X, y, columns, ridge)


@cache
def case(pair, design, seed, loss="squared", k=K, ridge=0.0):
    """The constraints, and the objective and columns of every subset that they allow."""
    _, X, groups, y = table(design, seed)
    random = np.random.default_rng([seed, *map(KINDS.index, pair)])
    drawn = [draw(kind, random, X, groups) for kind in dict.fromkeys(pair)]
    rows, values = [row for *_, own in drawn for row in own], {}
    for subset in subsets(7, k):
        if all(allows(set(subset)) for _, allows, _ in drawn):
            columns = tuple(j for feature in subset for j in groups[feature])
            value = (
                value_within(rows, X, y, columns, ridge) if rows else plain_value(design, seed, loss, columns, ridge)
            )
            values |= {subset: (value, columns)} if value < np.inf else {}
    return [constraint for constraint, *_ in drawn], values


def check(pair, design, seed, loss="squared", ridge=0.0, **options):
    (frame, *_, y), (constraints, values) = table(design, seed), case(pair, design, seed, loss, K, ridge)
    kind = BestSubsetClassifier if loss == "logistic" else BestSubset
    model = kind(K, ridge, loss=loss, constraints=constraints, **options)
    if not values:
        with pytest.raises(InfeasibleError):
            model.fit(frame, outcome(y, loss))
        return None
    proof, best = model.fit(frame, outcome(y, loss)).certificate_, min(value for value, _ in values.values())
    assert proof.objective == pytest.approx(values[tuple(np.flatnonzero(model.support_))][0], rel=1e-6)
    assert proof.lower_bound <= best * (1 + 1e-7)
    assert proof.objective == pytest.approx(best, rel=3e-6)
    return proof


@pytest.mark.parametrize("pair", PAIRS, ids="+".join)
def test_the_native_search(pair):
    proof = check(pair, DESIGNS[PAIRS.index(pair) % 3], 0, start="none")
    assert proof is None or (proof.proved and proof.solver == "native")


@pytest.mark.parametrize("pair", SELECTION_PAIRS, ids="+".join)
def test_the_native_search_under_the_logistic_loss(pair):
    for design in DESIGNS:
        proof = check(pair, design, 0, "logistic", start="none")
        assert proof is None or proof.proved


@pytest.mark.parametrize("pair", PAIRS[::2], ids="+".join)  # to a MIP solver, a second kind is only more rows
def test_the_mip_routes_in_turn(pair):
    turn = PAIRS.index(pair)
    solver, backend = MIPS[turn // 3 % len(MIPS)]
    ridge = 0.05 if solver in ("big_m", "perspective") else 0.0  # these need one on dependent columns
    proof = check(pair, DESIGNS[turn % 3], 0, ridge=ridge, solver=solver, backend=backend)
    assert proof is None or proof.proved


@pytest.mark.parametrize("pair", PAIRS[::4], ids="+".join)
def test_tasks_that_stop_at_once_and_the_search_without_a_gram_matrix(pair, monkeypatch):
    design = DESIGNS[PAIRS.index(pair) % 3]
    monkeypatch.setattr(launcher, "BUDGET", 1.0)
    first = check(pair, design, 0, start="none")
    monkeypatch.setattr(compiled, "fits_dense", lambda *_, **__: False)
    second = check(pair, design, 0, start="none")
    assert first is None or (first.proved and second.proved)


def check_criterion(pair, design, seed, loss="squared"):
    (frame, X, _, y), (constraints, values) = table(design, seed), case(pair, design, seed, loss, 7)
    kind = BestSubsetClassifier if loss == "logistic" else BestSubset
    tuned = Tuned(kind(loss=loss, constraints=constraints), by="bic")
    if not values:
        with pytest.raises(InfeasibleError):
            tuned.fit(frame, outcome(y, loss))
        return

    def bic(value, columns):
        fit = 2 * ROWS * value if loss == "logistic" else ROWS * (np.log(4 * np.pi * value) + 1) + np.log(ROWS)
        return fit + np.log(ROWS) * (1 + rank_of(X, [j for j in columns if X[:, j].std() > 0]))

    proof = tuned.fit(frame, outcome(y, loss)).criterion_certificate_
    assert proof.proved and proof.score == pytest.approx(min(bic(*own) for own in values.values()), abs=1e-4)


@pytest.mark.parametrize("pair", [*SELECTION_PAIRS[::2], *PAIRS[3::9]], ids="+".join)
def test_the_best_criterion(pair):
    design = DESIGNS[PAIRS.index(pair) % 3]
    check_criterion(pair, design, 1)
    if pair in SELECTION_PAIRS:
        check_criterion(pair, design, 1, "logistic")


def check_path_and_runners_up(pair, design, seed):
    (frame, *_, y), (constraints, values) = table(design, seed), case(pair, design, seed)
    sizes = [k for k in range(K + 1) if any(len(subset) <= k for subset in values)]
    if not sizes:
        return
    path = BestSubset(K, constraints=constraints).path(frame, y)
    assert list(path.values) == sizes
    for k, model in zip(sizes, path, strict=True):
        best = min(value for subset, (value, _) in values.items() if len(subset) <= k)
        assert model.certificate_.proved and model.certificate_.objective == pytest.approx(best, rel=1e-6)
    model = BestSubset(K, constraints=constraints, n_best=4).fit(frame, y)
    expected = sorted(value for subset, (value, _) in values.items() if len(subset) == model.support_.sum())[:4]
    assert [own.certificate_.objective for own in (model, *model.runners_up_)] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("pair", PAIRS[::3], ids="+".join)
def test_paths_and_runners_up(pair):
    check_path_and_runners_up(pair, DESIGNS[PAIRS.index(pair) % 3], 0)


def test_a_checkpoint_is_tied_to_its_constraints(tmp_path):
    frame, *_, y = table("twins", 0)
    BestSubset(2, constraints=[c.AtMost(1, [0, 1])], checkpoint=tmp_path / "state").fit(frame, y)
    for other in (None, [c.AtMost(1, [0, 2])]):
        with pytest.raises(InputError, match="other data or settings"):
            BestSubset(2, constraints=other, checkpoint=tmp_path / "state").fit(frame, y)


def test_a_start_that_breaks_a_constraint_is_not_replaced_in_silence():
    frame, *_, y = table("twins", 0)
    with pytest.warns(UserWarning, match="start breaks a constraint"):
        model = BestSubset(2, constraints=[c.AtMost(1, [0, 1])], start=[0, 1]).fit(frame, y)
    assert model.certificate_.start.name == "given+repair" and model.certificate_.proved


@pytest.mark.parametrize("loss", ["squared", "poisson"])
@pytest.mark.parametrize("again", [c.Requires(0, 4), c.LinearSelection({0: 2, 4: -3}, high=0)])
def test_a_parent_that_is_required_twice_costs_one_pick(again, loss):
    random = np.random.default_rng(0)
    X = random.standard_normal((80, 5))
    y = random.poisson(np.exp(X[:, 0] + 0.3 * X[:, 1] + 0.3 * X[:, 2]))
    model = BestSubset(2, loss=loss, constraints=[c.Requires(0, 4), again]).fit(X, y)
    assert model.selected_ == ["x0", "x4"] and model.certificate_.proved
