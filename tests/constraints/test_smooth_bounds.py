"""Signs and bounds under the smooth losses, against enumeration with SciPy's L-BFGS-B on statsmodels' likelihoods."""

from functools import cache

import numpy as np
import pytest
import statsmodels.api as sm
from oracle import subsets
from scipy.optimize import minimize
from smooth_oracle import DISPERSION, estimator, table

import subsetopt as so
from subsetopt import constraints as c
from subsetopt.search import choice

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
BOXES = {
    "signs": [(None, 0), (0, None), (0, None), (0, None), (None, 0), (None, 0)],
    "bounds": [(-0.2, 0.2), (-0.1, 0.3), (None, None), (-1, 1), (0.15, 0.5), (0, 0.1)],
}


def likelihood(loss, X, y):
    if loss == "cox":
        return sm.PHReg(y[:, 0], X, y[:, 1], ties="efron")
    families = sm.families
    family = {"logistic": families.Binomial(), "poisson": families.Poisson()}
    family["negative_binomial"] = families.NegativeBinomial(alpha=DISPERSION)
    return sm.GLM(y, np.c_[X, np.ones(len(y))], family[loss])


@cache
def enumerated(loss, kind, box):
    """Minus twice the log likelihood of each feasible subset. An excluded feature's coefficient is held at 0."""
    X, y, _ = table(loss, kind, 0)
    centred = X - X.mean(axis=0)
    model, values = likelihood(loss, centred, y), {}
    for subset in subsets(6, 3):
        if box == "signs" or 4 in subset:
            limits = [BOXES[box][j] if j in subset else (0, 0) for j in range(6)] + [(None, None)] * (loss != "cox")
            options = {"ftol": 1e-15, "gtol": 1e-10}
            fit = minimize(
                lambda b: (-model.loglike(b), -model.score(b)),
                np.zeros(len(limits)),
                jac=True,
                bounds=limits,
                options=options,
            )
            values[subset] = 2 * fit.fun
    return values


@pytest.mark.parametrize("box", BOXES)
@pytest.mark.parametrize("kind", ["plain", "dependent", "split off"])
@pytest.mark.parametrize("loss", ["logistic", "poisson", "negative_binomial", "cox"])
def test_every_size_on_either_bound(loss, kind, box, monkeypatch):
    (X, y, _), values = table(loss, kind, 0), enumerated(loss, kind, box)
    rules = [c.Bounds([j], *limits) for j, limits in enumerate(BOXES[box]) if limits != (None, None)]
    low, high = np.nan_to_num(np.array(BOXES[box], dtype=float), nan=0).T
    for always in (False, True):
        monkeypatch.setattr(choice, "ALWAYS", always)
        for k in (1, 2, 3):
            model = estimator(loss, k=k, constraints=rules).fit(X, y)
            least = min(value for subset, value in values.items() if len(subset) <= k)
            assert model.certificate_.proved and -2 * model.log_likelihood_ == pytest.approx(least, abs=1e-4)
            for j, coefficient in enumerate(model.coef_.ravel()):
                assert BOXES[box][j][0] is None or coefficient >= low[j] - 1e-12
                assert BOXES[box][j][1] is None or coefficient <= high[j] + 1e-12


def test_a_criterion_with_its_own_dispersion_and_a_ridge_keep_to_the_signs():
    X, y, _ = table("negative_binomial", "plain", 0)
    rules = [c.Sign(range(6), 1)]
    tuned = so.Tuned(so.BestSubset(loss="negative_binomial", constraints=rules), by="aic").fit(X, y)
    assert tuned.proved_ and tuned.coef_.min() == 0 < tuned.coef_[0]
    ridged = so.BestSubset(6, 0.1, loss="poisson", constraints=rules).fit(X, y)
    model, scale = likelihood("poisson", X, y), np.append(X.std(axis=0), 0.0)
    limits = [(0, None)] * 6 + [(None, None)]
    peer = minimize(lambda b: 0.05 * ((scale * b) ** 2).sum() - model.loglike(b) / len(y), np.zeros(7), bounds=limits)
    assert ridged.certificate_.proved and ridged.coef_ == pytest.approx(peer.x[:6], abs=1e-3)


def test_what_is_still_refused_says_what_is_taken():
    X, y, _ = table("logistic", "plain", 0)
    with pytest.raises(so.InputError, match="takes signs and bounds"):
        so.BestSubsetClassifier(2, constraints=[c.LinearCoefficients({0: 1, 1: 1}, high=0)]).fit(X, y)
    with pytest.raises(so.InputError, match="cutting_plane does not take signs or bounds"):
        so.BestSubsetClassifier(2, solver="cutting_plane", constraints=[c.Sign([0], 1)]).fit(X, y)
    with pytest.raises(so.InfeasibleError):
        so.BestSubsetClassifier(1, constraints=[c.Bounds([0, 1], low=0.1)]).fit(X, y)


def test_a_box_is_settled_where_the_free_fit_orders_every_event():
    X = np.random.default_rng(18).standard_normal((30, 4))
    y = np.c_[np.argsort(np.argsort(X[:, 1] - X[:, 0])) + 1.0, np.ones(30)]
    limits = [(0, 100), (0, 100), (-100, 100), (-100, 100)]
    model = likelihood("cox", X, y)
    peer = minimize(lambda b: (-model.loglike(b), -model.score(b)), np.zeros(4), jac=True, bounds=limits)
    rules = [c.Bounds([j], *ends) for j, ends in enumerate(limits)]
    fit = so.BestSubset(4, loss="cox", constraints=rules).fit(X, y)
    assert fit.certificate_.proved and -fit.log_likelihood_ == pytest.approx(peer.fun, abs=1e-5)


def test_a_failure_of_the_feasibility_solver_is_a_plain_error(monkeypatch):
    monkeypatch.setattr("subsetopt.mio.scip.Scip.solve", lambda *_, **__: 1 / 0)
    X, y, _ = table("logistic", "plain", 0)
    with pytest.raises(so.InputError, match="SCIP failed"):
        so.BestSubsetClassifier(1, constraints=[c.Bounds([0, 1], low=0.1)]).fit(X, y)
