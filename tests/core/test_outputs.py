"""Several classes or targets, against the stacked design that the solvers never form."""

import tracemalloc

import numpy as np
import pytest
from oracle import subsets
from scipy.linalg import block_diag
from scipy.special import softmax
from smooth_oracle import minus_two_log_likelihood

import subsetopt as so
from subsetopt.constraints import AtMost
from subsetopt.core.clock import Clock
from subsetopt.core.newton.hessian import Hessian
from subsetopt.core.newton.refit import fit_all
from subsetopt.core.newton.state import PEAK, POINT, SIZE, Directions
from subsetopt.data.design import prepare
from subsetopt.heuristics.projection import Projection, drop_costs
from subsetopt.penalized import working

GROUPS = [[0], [1, 2], [3], [4], [5, 6]]


def table(seed, outputs, rows=83):
    """Column 4 is the sum of two others."""
    random = np.random.default_rng(seed)
    X = random.integers(-9, 10, (rows, 7)) * 1.0
    X[:, 4] = X[:, 0] + X[:, 1]
    scores = X[:, :4] @ random.normal(size=(4, outputs)) / 15 + random.gumbel(size=(rows, outputs))
    return X, scores, random.uniform(0.5, 2, rows)


def columns(subset):
    return [column for feature in subset for column in GROUPS[feature]]


def least_squares(X, Y, weights, ridge, subset):
    """The objective and the rank."""
    weights = weights / weights.sum()
    X = (X - weights @ X)[:, columns(subset)] * np.sqrt(weights)[:, None]
    design = np.vstack([X, np.sqrt(ridge) * np.diag(np.linalg.norm(X, axis=0))])
    targets = np.vstack([(Y - weights @ Y) * np.sqrt(weights)[:, None], np.zeros((X.shape[1], Y.shape[1]))])
    coefficients, _, rank, _ = np.linalg.lstsq(design, targets, rcond=1e-10)
    return ((targets - design @ coefficients) ** 2).sum() / 2, rank


@pytest.mark.parametrize("ridge", [0.0, 0.1])
@pytest.mark.parametrize("rows", [11, 83])
@pytest.mark.parametrize("compress", [False, True])
def test_refits_and_moves_with_several_targets(compress, rows, ridge):
    X, Y, weights = table(0, 6, rows)
    problem = prepare(X, Y, weights, ridge=ridge, groups=GROUPS)[1]
    problem = problem.compressed() if compress else problem
    fits = {subset: least_squares(X, Y, weights, ridge, subset) for subset in subsets(5, 5)}
    for subset, (objective, rank) in fits.items():
        fit = problem.refit(subset)
        penalty = problem.ridges[fit.columns] @ fit.coefficients**2
        assert fit.lower_bound < fit.value == pytest.approx(objective / problem.unit, rel=1e-10)
        assert problem.loss_at(fit.columns, fit.coefficients) + penalty == pytest.approx(fit.value, rel=1e-10)
        projection = Projection(problem, subset)
        assert fit.rank == projection.rank == 6 * rank
        floors = projection.lower_bounds()
        gains = projection.gains().clip(0)
        costs = dict(zip(subset, drop_costs(problem, subset), strict=True))
        for feature in range(5):
            moved = fits[tuple(sorted(set(subset) ^ {feature}))][0] / problem.unit
            assert costs.get(feature, -gains[feature]) == pytest.approx(moved - fit.value, abs=1e-8)
            assert feature in subset or floors[feature] <= moved


def test_several_targets_that_are_fitted_exactly():
    X, _, _ = table(0, 1)
    model = so.BestSubset(4).fit(X, X[:, [2, 5]] @ [[1, 2, 3], [4, 5, 7]])
    assert model.selected_ == ["x2", "x5"] and model.certificate_.objective == 0


@pytest.mark.parametrize("seed", range(3))
def test_the_best_subsets_for_many_targets_and_classes(seed):
    X, scores, weights = table(seed, 5)
    for model in so.BestSubset(groups=GROUPS).path(X, scores, sample_weight=weights):
        least = min(least_squares(X, scores, weights, 0.0, subset)[0] for subset in subsets(5, model.k))
        assert model.certificate_.proved and model.certificate_.objective == pytest.approx(least)
    y = scores.argmax(axis=1)
    deviances = {subset: minus_two_log_likelihood("multinomial", X[:, columns(subset)], y) for subset in subsets(5, 5)}
    for model in so.BestSubsetClassifier(groups=GROUPS, start="none").path(X, y):
        least = min(value for subset, (value, _) in deviances.items() if len(subset) <= model.k)
        assert model.certificate_.proved and -2 * model.log_likelihood_ == pytest.approx(least, abs=2e-5)


def multinomial_hessian(design, fitted, weights):
    """For a design whose cells go row by row."""
    chances = softmax(fitted, axis=1)
    blocks = [weight * (np.diag(own) - np.outer(own, own)) for weight, own in zip(weights, chances, strict=True)]
    return design @ block_diag(*blocks) @ design.T


def multinomial_problem():
    X, scores, weights = table(1, 5)
    model = so.BestSubsetClassifier(weight_kind="relative")
    return model.prepare(model.rows_of(X, scores.argmax(axis=1), weights)).problem, weights / weights.sum()


def test_the_newton_system_is_that_of_the_stacked_design():
    problem, weights = multinomial_problem()
    rows = problem.unweighted(problem.columns_of((0, 1, 3, 6)))
    penalties = np.diag([0.0, 0.1, 0.2, 0.3, 0.4])[:, 1:]
    directions = Directions.of(rows, penalties, problem.contrasts)
    fitting = fit_all(problem, directions, problem.offset, Clock())
    point = fitting.vectors[POINT]
    design = np.kron(rows, problem.contrasts.T)
    ridge = np.kron(penalties, np.eye(4))
    fitted = (point @ design).reshape(-1, 5)
    hessian = multinomial_hessian(design, fitted, weights) + 2 * ridge @ ridge.T
    residuals = weights[:, None] * (problem.source.target - softmax(fitted, axis=1))
    masses = (weights[:, None] * softmax(fitted, axis=1) * (1 - softmax(fitted, axis=1))).ravel()
    assert design @ residuals.ravel() == pytest.approx(2 * ridge @ ridge.T @ point, abs=1e-12)
    assert np.tril(fitting.hessian) == pytest.approx(np.tril(hessian), abs=1e-7)
    assert fitting.vectors[SIZE] ** 2 == pytest.approx(design**2 @ masses + 2 * (ridge**2).sum(axis=1), rel=1e-6)
    assert fitting.vectors[PEAK] == pytest.approx(np.abs(np.hstack([design, ridge])).max(axis=1))


def test_the_growing_hessian_is_that_of_the_stacked_design():
    problem, weights = multinomial_problem()
    fitted = np.random.default_rng(0).normal(size=(83, 5))
    growing = Hessian(problem, problem.evaluate(fitted.T.ravel()))
    for features in ((3,), (0, 3, 6)):
        places = growing.add(problem.columns_of(features))
    design = np.kron(problem.unweighted(problem.columns_of(features)), problem.contrasts.T)
    expected = np.linalg.inv(np.linalg.inv(multinomial_hessian(design, fitted, weights))[4:, 4:])
    assert growing.gram[np.ix_(places, places)] == pytest.approx(expected, abs=1e-10)


def test_a_lasso_on_many_targets_works_in_blocks_of_few_columns(monkeypatch):
    X, Y, _ = table(0, 6)
    whole = so.Lasso(0.05).fit(X[:, :4], Y)
    minimise = working.minimise
    sizes = []

    def noting_size(gram, *rest):
        sizes.append(len(gram))
        return minimise(gram, *rest)

    monkeypatch.setattr(working, "minimise", noting_size)
    monkeypatch.setattr(working, "GRAM_LIMIT", 1)
    monkeypatch.setattr(working, "BLOCK", 8)
    assert so.Lasso(0.05).fit(X[:, :4], Y).coef_ == pytest.approx(whole.coef_, abs=1e-7)
    assert max(sizes) == 12


METHODS = [
    so.BestSubset(3),
    so.Tuned(so.BestSubset(), by="bic"),
    so.BestSubset(2, n_best=2),
    so.Stepwise(3, direction="both"),
    so.Lasso(0.02),
    so.BestSubsetClassifier(3),
    so.BestSubsetClassifier(2, ridge=0.1),
    so.BestSubsetClassifier(2, constraints=[AtMost(1, [0, 1])]),
    so.Tuned(so.BestSubsetClassifier(n_best=2), by="bic"),
    so.StepwiseClassifier(2),
    so.LassoClassifier(0.02),
]


@pytest.mark.parametrize("method", METHODS, ids=lambda method: " ".join(repr(method).split()))
def test_memory_stays_below_that_of_the_stacked_design(method):
    random = np.random.default_rng(0)
    rows, classes = 1000, 24
    features = 16 if hasattr(method, "alpha") else 5  # a penalised path remembers 16 evaluations, whatever the width
    X = random.normal(size=(rows, features))
    scores = X[:, :3] @ random.normal(size=(3, classes)) / 2 + random.gumbel(size=(rows, classes))
    y = scores.argmax(axis=1) if getattr(method, "estimator", method).classifies else scores
    method.fit(X, y)  # so that compiling is not measured
    tracemalloc.start()
    try:
        method.fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * (rows * classes) * (features * classes)
