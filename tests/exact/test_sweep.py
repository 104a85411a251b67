"""Seeded random problems for every loss, solver and criterion. No bound may be above what enumeration attains.

Two in three of the native least-squares searches write a proof file, which the checker must accept.
"""

from math import comb, log

import numpy as np
import pytest
from oracle import MIPS, exact_objectives, least_loss, subsets

import subsetopt as so

pytestmark = pytest.mark.filterwarnings("ignore::subsetopt.GapWarning")
ROUTES = [("native", "auto"), *MIPS]
OTHER_ROUTES = [("auto", "auto"), ("auto", "scip"), ("cutting_plane", "highs"), ("cutting_plane", "scip")]


def hard_table(random, n=20, p=6):
    """Columns that are nearly dependent, far from zero or of wild sizes, though well clear of the rounding."""
    X = random.standard_normal((n, p)) + random.choice([0, 3]) * random.standard_normal((n, 1))
    y = X @ (random.standard_normal(p) * (random.random(p) < 0.6))
    y += random.choice([1e-7, 0.1, 2]) * random.standard_normal(n)
    trait = random.integers(5)
    if trait == 0:
        hidden = random.standard_normal(n)
        X[:, 0], y = X[:, 1] + X[:, 2] + 10 ** -random.uniform(3, 10) * hidden, y + hidden
    elif trait == 1:
        X = (1 + 3 * random.random(n))[:, None] ** np.arange(1, p + 1)
    elif trait == 2:
        X = (X + 10 ** random.uniform(0, 8, p)) * 10 ** random.uniform(-6, 6, p)
    elif trait == 3:
        X[random.integers(n), random.integers(p)] = 9_999_999_999
    else:
        X = np.round(X)
        X[:, 4] = X[:, 0] - X[:, 3]
    return X, y


def some_weights(random, n):
    return [None, random.integers(1, 4, n), 10 ** random.uniform(-3, 3, n)][random.integers(3)]


def holds(proof, values, own, tolerance):
    """Asserts that the certificate is true, and returns whether it is a proof."""
    best = min(values.values())
    assert proof.lower_bound <= best * (1 + 1e-9) + 1e-300
    assert proof.objective == pytest.approx(values[own], rel=1e-7, abs=1e-300)
    assert not proof.proved or values[own] <= best * (1 + tolerance)
    return proof.proved


@pytest.mark.parametrize(("solver", "backend"), ROUTES)
def test_least_squares(solver, backend, tmp_path):
    proved, count = 0, 60 if solver == "native" else 8
    for seed in range(count):
        random = np.random.default_rng([seed, ROUTES.index((solver, backend))])
        (X, y), weights, k = hard_table(random), some_weights(random, 20), int(random.integers(1, 5))
        ridge = random.choice([1e-3, 0.1] if solver != "native" and seed % 2 else [0.0, 0.0, 1e-12, 0.1])
        model = so.BestSubset(k, ridge, solver=solver, backend=backend, start=random.choice(["auto", "none"]))
        file = tmp_path / "proof" if solver == "native" and seed % 3 else None
        try:
            model.set_params(time_limit=3, proof=file).fit(X, y, weights)
        except so.InputError:
            assert solver in ("big_m", "perspective")  # they need a proved M, or a ridge
            continue
        own = tuple(model.get_support(indices=True))
        proved += holds(model.certificate_, exact_objectives(X, y, k, weights, ridge), own, 1e-6)
        assert file is None or so.verify(file, X, y, weights).optimal
    assert proved >= (count if solver == "native" else 3)


@pytest.mark.parametrize(("solver", "backend"), OTHER_ROUTES)
@pytest.mark.parametrize("loss", ["logistic", "hinge", "absolute", "quantile"])
def test_other_losses(loss, solver, backend):
    """Whole offsets and powers of two change no subset's value, so the oracle may work on the plain table."""
    proved = 0
    for seed in range(4):
        random = np.random.default_rng([seed, len(loss), len(backend)])
        plain, weights = np.round(8 * random.standard_normal((40, 5))), some_weights(random, 40)
        y = plain @ random.standard_normal(5) / 8 + 3 * random.standard_normal(40)
        X = (plain + np.round(10 ** random.uniform(0, 11, 5))) * 2.0 ** random.integers(-30, 30, 5)
        options = {"loss": loss, "solver": solver, "backend": backend, "start": "none"}
        if loss in ("logistic", "hinge"):
            y, model = np.sign(y), so.BestSubsetClassifier(2, **options)
        else:
            model = so.BestSubset(2, quantile=0.8 if loss == "quantile" else 0.5, **options)
        values = {s: least_loss(loss, plain[:, s] / 8, y, weights, 0.8) for s in subsets(5, 2)}
        proved += holds(model.fit(X, y, weights).certificate_, values, tuple(model.get_support(indices=True)), 1e-6)
    assert proved >= 3


def score(by, value, count, size, full, n=20, free=4):
    """Up to a constant or a rising function. `count` is the parameters with the intercept."""
    if by == "cp":
        return value / full + 2 * count
    if by in ("fpe", "adjusted_r2"):
        return log(value * (n + count if by == "fpe" else 1) / (n - count))
    extra = {"aicc": 2 * (count + 1) * (count + 2) / (n - count - 2), "ebic": 2 * log(comb(free, min(size, free // 2)))}
    return n * log(value) + count * {"aic": 2, "aicc": 2, "gic": 3}.get(by, log(n)) + extra.get(by, 0)


@pytest.mark.parametrize("solver", ["native", "cutting_plane"])
@pytest.mark.parametrize("by", ["aic", "aicc", "bic", "ebic", "gic", "cp", "fpe", "adjusted_r2"])
def test_criteria(by, solver, tmp_path):
    groups = [[0], [1, 2], [3], [4, 5]]
    for seed in range(10 if solver == "native" else 2):
        X, y = hard_table(np.random.default_rng([seed, len(by)]))
        values, scores = exact_objectives(X, y, 6), {}
        dependent = (X[:, 4] == X[:, 0] - X[:, 3]).all()
        for subset in subsets(4, 4):
            columns = tuple(j for group in subset for j in groups[group])
            rank = len(columns) - (dependent and {0, 3, 4} <= set(columns))
            scores[columns] = score(by, values[columns], rank + 1, len(subset), min(values.values()) / (13 + dependent))
        file = tmp_path / "proof" if solver == "native" and seed % 3 else None
        tuned = so.Tuned(
            so.BestSubset(groups=groups, solver=solver, proof=file), by=by, penalty=3 if by == "gic" else None
        ).fit(X, y)
        assert file is None or so.verify(file, X, y).optimal
        assert tuned.proved_ and scores[tuple(np.flatnonzero(tuned.support_))] <= min(scores.values()) + 1e-4
