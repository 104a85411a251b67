"""The negative binomial with a dispersion for each subset, against SciPy's density and R's glm.nb."""

from functools import cache

import numpy as np
import pytest
from oracle import dataset, subsets
from scipy.optimize import minimize
from scipy.special import digamma
from scipy.stats import nbinom, poisson

import subsetopt as so
from subsetopt.core.interval import Interval
from subsetopt.nuisance.dispersion import Dispersion
from subsetopt.nuisance.profiled import profiled
from subsetopt.search import primal

KINDS = ("overdispersed", "underdispersed", "mostly_zero", "large")
ROWS, FEATURES = 50, 5


def counts(kind):
    random = np.random.default_rng(KINDS.index(kind))
    X = random.standard_normal((ROWS, FEATURES))
    mean = np.exp(X @ [0.6, -0.4, 0.25, 0.0, 0.0] + {"mostly_zero": -0.7, "large": 6.0}.get(kind, 1.2))
    if kind == "underdispersed":  # with the true features the best dispersion is 0, and without them it is not
        return X, np.round(mean + 0.5 * np.sqrt(mean) * random.standard_normal(ROWS)).clip(0)
    return X, random.poisson(mean * random.gamma(1.5, 1 / 1.5, ROWS)) * 1.0


def log_likelihood(X, y):
    """The largest over the coefficients and the dispersion, of which the Poisson is the limit."""
    design = np.c_[np.ones(len(y)), X]

    def negative(point):
        mean, theta = np.exp(design @ point[1:]), np.exp(point[0])
        slopes = digamma(y + theta) - digamma(theta) - np.log1p(mean / theta) + (mean - y) / (theta + mean)
        gradient = np.append(theta * slopes.sum(), (y - mean) * theta / (theta + mean) @ design)
        return -nbinom.logpmf(y, theta, theta / (theta + mean)).sum(), -gradient

    def of_poisson(point):
        mean = np.exp(design @ point)
        return -poisson.logpmf(y, mean).sum(), (mean - y) @ design

    start = np.append(np.log(y.mean()), np.zeros(X.shape[1]))
    limits = [(-8, 9)] + [(None, None)] * len(start)
    fitted = minimize(negative, np.append(0.0, start), jac=True, bounds=limits, options={"ftol": 1e-15, "gtol": 1e-9})
    return -min(fitted.fun, minimize(of_poisson, start, jac=True, options={"gtol": 1e-9}).fun)


@cache
def table(kind):
    X, y = counts(kind)
    return {tuple(own): log_likelihood(X[:, list(own)], y) for own in subsets(FEATURES, FEATURES)}


def objective(kind, likelihood):
    y = counts(kind)[1]
    return (poisson.logpmf(y, y).sum() - likelihood) / ROWS


def best_subset(*arguments, **options):
    return so.BestSubset(*arguments, loss="negative_binomial", **options)


@pytest.mark.parametrize("kind", KINDS)
def test_every_size_matches_enumeration(kind):
    for model in best_subset(3, start="none").path(*counts(kind)):
        best, proof = max(value for own, value in table(kind).items() if len(own) <= model.k), model.certificate_
        assert proof.proved and proof.covers.endswith("at every dispersion")
        assert model.log_likelihood_ == pytest.approx(best, abs=1e-6)
        assert proof.lower_bound <= objective(kind, best) + 1e-11
        assert proof.objective == pytest.approx(objective(kind, best), abs=1e-7)


@pytest.mark.parametrize("kind", KINDS[:2])
def test_a_criterion_and_its_rivals_match_enumeration(kind, monkeypatch):
    monkeypatch.setattr(primal.WarmStarts, "_unconstrained_start", lambda self, *_: (self.problem.include, None))
    scores = np.sort([2 * (len(own) + 2 - value) for own, value in table(kind).items()])
    tuned = so.Tuned(best_subset(), by="aic", within=5).fit(*counts(kind))
    assert tuned.proved_ and tuned.rivals_certificate_.proved
    assert tuned.rivals_["score"].to_numpy() == pytest.approx(scores[scores <= scores[0] + 5], abs=1e-5)
    assert tuned.averaged_.dispersion_ == tuned.dispersion_


@pytest.mark.parametrize("kind", KINDS)
def test_an_interval_bounds_every_dispersion_in_it(kind):
    X, y = counts(kind)
    model = best_subset()
    family = Dispersion(model.prepare(model.rows_of(X, y)).problem)

    def value(position):
        fixed = best_subset(2, include=[0, 1], dispersion=family.dispersion(position)).fit(X, y)
        return objective(kind, fixed.log_likelihood_)

    for interval in (
        Interval(0.0, 0.3),
        Interval(0.01, 0.5),
        Interval(0.8, 1.0),
        Interval(2.0, 5.0),
        Interval(1, np.inf),
    ):
        minorant = family.minorant(interval)
        bound = minorant.applied(minorant.problem.refit((0, 1))).value * family.problem.unit
        values = [value(own) for own in np.linspace(max(interval.low, 1e-3), min(interval.high, 9), 4)]
        assert 0 < bound <= values[0] and min(bound, values[-1]) <= min(values)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("error", [1e-2, 1e-4])
def test_the_intervals_of_a_search_cover_every_dispersion_and_bound_the_incumbent_closely(kind, error):
    model = best_subset()
    problem = profiled(model.prepare(model.rows_of(*counts(kind))))
    intervals = sorted(problem.cover((0, 1), error))
    lows, highs = zip(*intervals, strict=True)
    assert (*lows, np.inf) == (0.0, *highs)
    minorants = map(problem.minorant, intervals[:-1])
    bounds = [minorant.applied(minorant.problem.refit((0, 1))).value for minorant in minorants]
    assert min(bounds) >= problem.refit((0, 1)).value * (1 - 2 * error)


def test_polyps_as_in_r():
    """glm.nb on each subset gives these BICs, and this theta for the best."""
    X, y = dataset("polyps", "number", "HSAUR")
    tuned = so.Tuned(best_subset(), by="bic", within=100).fit(X, y)
    assert tuned.selected_ == ["treat"] and tuned.proved_
    assert tuned.rivals_["score"].to_numpy() == pytest.approx(
        [168.787571, 168.862949, 174.015422, 175.805181], abs=1e-4
    )
    assert 1 / tuned.dispersion_ == pytest.approx(1.46789372, rel=1e-5)
    stepwise = so.Tuned(so.Stepwise(loss="negative_binomial"), by="bic").fit(X, y)
    assert stepwise.best_score_ == pytest.approx(tuned.best_score_)
    assert so.certify(X, y, stepwise).proved


def test_a_saved_model_keeps_its_own_dispersion(tmp_path):
    X, y = counts("overdispersed")
    small, large = (best_subset(k).fit(X, y) for k in (0, 2))
    small.save(tmp_path / "model.json")
    assert so.load(tmp_path / "model.json").dispersion_ == small.dispersion_ > 1.2 * large.dispersion_


def test_a_mip_solver_says_that_it_has_one_dispersion():
    X, y = counts("overdispersed")
    model = best_subset(1, solver="cutting_plane", ridge=0.1).fit(X, y)
    assert model.certificate_.covers.endswith("at one estimated dispersion for all")
    assert model.dispersion_ == pytest.approx(best_subset(FEATURES).fit(X, y).dispersion_, rel=1e-4)


def test_a_wide_table_needs_no_full_model():
    X, y = counts("overdispersed")
    wide = np.c_[X, np.random.default_rng(9).standard_normal((ROWS, 30))]
    with pytest.raises(so.InputError, match="Give dispersion"):
        so.Lasso(loss="negative_binomial").fit(wide, y)
    model = best_subset(1).fit(wide, y)
    assert model.certificate_.proved
    assert model.log_likelihood_ == pytest.approx(max(log_likelihood(own[:, None], y) for own in wide.T), abs=1e-6)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("mean", "dispersion"), [(1e14, 0.3), (1e11, 1e-3), (1e9, 3e-9)])
def test_huge_counts_are_neither_fitted_exactly_nor_separated(mean, dispersion):
    random = np.random.default_rng(1)
    X = random.standard_normal((40, 3))
    y = random.poisson(mean * np.exp(0.6 * X[:, 0]) * random.gamma(1 / dispersion, dispersion, 40)) * 1.0
    for model in (best_subset(1).fit(X, y), best_subset(1, dispersion=dispersion).fit(X, y)):
        assert model.selected_ == ["x0"] and model.certificate_.objective > 0.1
        assert model.dispersion_ == pytest.approx(dispersion, rel=0.6)


def test_the_table_by_size_has_each_row_at_its_own_dispersion():
    X, y = counts("overdispersed")
    tuned = so.Tuned(best_subset(), by="aic").fit(X, y)
    for model, score in zip(tuned.path_, tuned.table_["score"], strict=True):
        subset = tuple(model.get_support(indices=True))
        assert score == pytest.approx(2 * (len(subset) + 2 - table("overdispersed")[subset]), abs=1e-5)
        best = max(value for own, value in table("overdispersed").items() if len(own) <= model.k)
        assert model.certificate_.lower_bound <= objective("overdispersed", best) + 1e-11


def test_folds_share_the_dispersion_that_scores_them():
    X, y = counts("overdispersed")
    tuned = so.Tuned(best_subset(2), cv=3).fit(X, y)
    fixed = so.Tuned(best_subset(2, dispersion=best_subset(FEATURES).fit(X, y).dispersion_), cv=3).fit(X, y)
    assert tuned.table_["score"].to_numpy() == pytest.approx(fixed.table_["score"].to_numpy(), rel=1e-4)
    assert tuned.dispersion_ == pytest.approx(best_subset(tuned.best_.k).fit(X, y).dispersion_)
