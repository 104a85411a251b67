"""Smooth losses by statsmodels and SciPy, on tables that are hard for a search."""

import warnings
from functools import cache

import numpy as np
import statsmodels.api as sm
from oracle import subsets
from scipy.linalg import orth
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

import subsetopt as so

LOSSES = ("logistic", "poisson", "negative_binomial", "gamma", "cox", "multinomial")
KINDS = ("plain", "dependent", "split off", "shares", "factor")
DISPERSION, ROWS = 0.5, 70


def draw(loss, linear, random):
    if loss == "cox":
        return np.c_[np.ceil(8 * random.exponential(np.exp(-linear))), random.random(len(linear)) < 0.75]
    if loss in ("logistic", "multinomial"):
        return np.digitize(1.5 * linear + random.logistic(size=len(linear)), [0] if loss == "logistic" else [-0.8, 0.8])
    mean = np.exp(0.7 * linear)
    return random.gamma(2, mean / 2) if loss == "gamma" else random.poisson(mean * random.gamma(4, 0.25, len(mean)))


@cache
def table(loss, kind, seed):
    """X, y, and the columns of each of its six features."""
    random = np.random.default_rng([seed, len(loss), len(kind)])
    X, groups = random.standard_normal((ROWS, 6)) + random.standard_normal((ROWS, 1)) / 2, [[j] for j in range(6)]
    y = draw(loss, X @ [0.8, -0.7, 0.4, 0, 0.2, 0], random)
    if kind == "dependent":
        X = np.round(4 * X)
        X[:, 3], X[:, 5] = X[:, 0] + X[:, 1], X[:, 2] + 1e6
    elif kind == "split off":
        X[:, 3] = ((y[:, 1] if loss == "cox" else np.round(y)) == 0) & (np.arange(ROWS) % 2 == 0)
        X[:, 5] = (y[:, 0] <= 1) * y[:, 1] if loss == "cox" else (y < 2) & (np.arange(ROWS) % 3 == 0)
    elif kind == "shares":
        X[:, 3:] = (100 * softmax(X[:, 3:], axis=1)).astype(np.float32)
    elif kind == "factor":
        X, groups = np.c_[X[:, :5], np.eye(4)[np.arange(ROWS) % 4][:, 1:]], [*groups[:5], [5, 6, 7]]
        X[:, 4] = X[:, 5] + X[:, 6]
    return X, y, groups


def _softmax_loss(flat, X, y):
    fitted = X @ flat.reshape(X.shape[1], -1)
    value = (logsumexp(fitted, axis=1) - fitted[np.arange(len(y)), y]).sum()
    return value, (X.T @ (softmax(fitted, axis=1) - np.eye(fitted.shape[1])[y])).ravel()


def _least(function, count):
    return minimize(function, np.zeros(count), jac=True, method="BFGS", options={"gtol": 1e-9}).fun


def minus_two_log_likelihood(loss, X, y, offset=None):
    """At its infimum, as R's AIC has it, and the number of parameters."""
    X = X - X.mean(axis=0)
    X = X[:, X.any(axis=0)]
    basis = orth(X / np.linalg.norm(X, axis=0), rcond=1e-11) if X.size else X
    basis, rank = np.c_[np.ones(len(X)), np.sqrt(len(X)) * basis], basis.shape[1]
    if loss == "cox":
        model = sm.PHReg(y[:, 0], basis[:, 1:] if rank else basis, y[:, 1], ties="efron", offset=offset)
        return 2 * _least(lambda b: (-model.loglike(b), -model.score(b)), max(rank, 1)), rank
    if loss == "multinomial" or (loss == "logistic" and offset is None):
        return 2 * _least(lambda b: _softmax_loss(b, basis, y), (rank + 1) * (y.max() + 1)), (rank + 1) * y.max()
    families, log = sm.families, sm.families.links.Log()
    family = {
        "logistic": families.Binomial(),
        "poisson": families.Poisson(),
        "gamma": families.Gamma(log),
        "negative_binomial": families.NegativeBinomial(log, DISPERSION),
    }[loss]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        fit = sm.GLM(y, basis, family, offset=offset).fit(tol=1e-11, maxiter=300)
    return -2 * family.loglike(y, fit.mu, scale=fit.deviance / len(y) if loss == "gamma" else 1.0), rank + 1 + (
        loss == "gamma"
    )


@cache
def enumerated(loss, kind, seed):
    X, y, groups = table(loss, kind, seed)
    return {
        subset: minus_two_log_likelihood(loss, X[:, [j for own in subset for j in groups[own]]], y)
        for subset in subsets(6, 6)
    }


@cache
def rough_table(loss, seed):
    """Seven features with heavy tails, a rare level and separation; then y, the columns, counts and an offset."""
    random = np.random.default_rng([seed, len(loss)])
    X = random.standard_t(3, (ROWS, 5)) @ (np.eye(5) + 0.3 * random.standard_normal((5, 5)))
    levels = np.eye(4)[np.append(random.integers(3, size=ROWS - 3), [3, 3, 3])][:, 1:]
    offset = None if loss == "multinomial" or seed % 2 else 0.3 * random.standard_normal(ROWS)
    y = draw(loss, np.tanh(X @ [0.3, -0.3, 0.2, 0, 0.1]) * 1.5 + 0.5 * levels[:, 0], random)
    extreme = np.flatnonzero((y[:, 1] if loss == "cox" else np.round(y)) == 0)[:3]
    X = np.c_[X, np.isin(np.arange(ROWS), extreme), levels]
    counts = 1 + np.arange(ROWS) % 3 if seed % 2 else np.ones(ROWS, dtype=int)
    return X, y, [*([j] for j in range(6)), [6, 7, 8]], counts, offset


@cache
def rough_scores(loss, seed):
    """The AIC of every subset of that table."""
    X, y, groups, counts, offset = rough_table(loss, seed)
    rows = np.repeat(np.arange(ROWS), counts)
    scores = {}
    for subset in subsets(7, 7):
        columns = [j for feature in subset for j in groups[feature]]
        value, count = minus_two_log_likelihood(loss, X[rows][:, columns], y[rows], offset)
        scores[subset] = value + 2 * count
    return scores


def estimator(loss, kind=so.BestSubset, **options):
    if loss in ("logistic", "multinomial"):
        return getattr(so, f"{kind.__name__}Classifier")(**options)
    return kind(loss=loss, dispersion=DISPERSION if loss == "negative_binomial" else None, **options)


def scores(loss, kind, by):
    y = table(loss, kind, 0)[1]
    price = 2 if by == "aic" else np.log(y[:, 1].sum() if loss == "cox" else ROWS)
    return {subset: value + price * count for subset, (value, count) in enumerated(loss, kind, 0).items()}
