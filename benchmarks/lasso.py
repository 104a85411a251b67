"""The lasso's path under each smooth loss, beside glmnet's, both at their default settings."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
from cases import simulate, target_for
from measure import command_of, timed
from scipy.optimize import brentq
from scipy.special import expit

import subsetopt as so

FAMILIES = {"squared": "gaussian", "logistic": "binomial", "poisson": "poisson", "cox": "cox"}


def residuals(loss, y, fitted):
    """Minus n times the gradient, with the intercept at its best. The survival times have no ties."""
    if loss == "cox":
        order = np.argsort(-y[:, 0])
        risks, hazards = np.exp(fitted[order]), np.empty(len(y))
        hazards[order] = np.cumsum((y[order, 1] / np.cumsum(risks))[::-1])[::-1]
        return y[:, 1] - hazards * np.exp(fitted)
    mean = {"squared": lambda f: f, "logistic": expit, "poisson": np.exp}[loss]
    return y - mean(fitted + brentq(lambda level: (y - mean(fitted + level)).sum(), -50, 50, xtol=1e-14))


def violation(loss, X, y, alphas, coefficients):
    """The most by which any level's optimality conditions are missed, as a share of that level."""
    pulls = np.array([residuals(loss, y, fitted) for fitted in coefficients @ X.T]) @ X / X.std(axis=0) / len(X)
    pulls /= alphas[:, None]
    return np.where(coefficients != 0, np.abs(pulls - np.sign(coefficients)), np.abs(pulls) - 1).max()


def glmnet(loss, X, y):
    with tempfile.TemporaryDirectory() as folder:
        X.T.tofile(Path(folder, "X"))
        y.tofile(Path(folder, "y"))
        done = subprocess.run([*command_of("glmnet"), folder, FAMILIES[loss]], capture_output=True, check=True)
        alphas, coefficients = (np.fromfile(Path(folder, name)) for name in ("alphas", "coefficients"))
    return float(done.stdout), alphas, coefficients.reshape(len(alphas), -1)


def lasso_rows(n=1000, p=10_000, s=20):
    X, signal = simulate(n, p, s, 0.2, np.inf)
    for loss in FAMILIES:
        y, method = target_for(loss, signal), so.LassoClassifier() if loss == "logistic" else so.Lasso(loss=loss)
        seconds, path = timed(lambda: method.path(X, y), 4)
        cells = [
            loss,
            f"{seconds:.2f} s",
            f"{violation(loss, X, y, path.values, path.coefficients()[0].toarray()):.0e}",
        ]
        if command_of("glmnet"):
            seconds, alphas, coefficients = glmnet(loss, X, y)
            cells += [f"{seconds:.2f} s, {len(alphas)} levels", f"{violation(loss, X, y, alphas, coefficients):.0e}"]
        yield cells
