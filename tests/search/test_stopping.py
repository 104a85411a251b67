"""Fits that are stopped half way, and the routes of data on which a refit is slow."""

import itertools
import signal
import time
import warnings

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.stats import poisson
from sklearn.metrics import log_loss
from smooth_oracle import ROWS, enumerated, table

import subsetopt as so
from subsetopt.core import clock, smooth
from subsetopt.core.newton import refit, stopping
from subsetopt.core.newton.block import Block
from subsetopt.data import design
from subsetopt.search.smooth import launcher

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
LOSSES = ("poisson", "cox", "multinomial")


def estimator(loss, **options):
    return so.BestSubsetClassifier(**options) if loss == "multinomial" else so.BestSubset(loss=loss, **options)


def log_likelihood(loss, model, X, y):
    """Of the coefficients that the model has."""
    if loss == "cox":
        return sm.PHReg(y[:, 0], X, y[:, 1], ties="efron").loglike(model.coef_)
    if loss == "poisson":
        return poisson.logpmf(y, model.predict(X)).sum()
    return -log_loss(y, model.predict_proba(X), normalize=False)


def least_aic(loss, kind):
    return min(value + 2 * count for value, count in enumerated(loss, kind, 0).values())


class WorkClock:
    """A clock that stands still until the kernels have done some work, and is then long past the limit."""

    def __init__(self, monkeypatch):
        self.allowed = np.inf
        self.spent = 0.0
        monkeypatch.setattr(stopping, "SLOW_STEP", 0.0)
        monkeypatch.setattr(clock, "working_time", lambda: 1000.0 * (self.spent > self.allowed))
        for module in (refit, launcher):
            monkeypatch.setattr(module, "run_until", self.run_until)

    def restart(self, allowed):
        self.allowed = allowed
        self.spent = 0.0

    def run_until(self, is_late, kernel, fittings):
        if len(fittings[0].directions.rows) == 1:  # the fit of the intercepts has no clock, and is part of preparing
            kernel()
            return
        before = sum(fitting.progress["work"] for fitting in fittings)
        for fitting in fittings:
            fitting.progress["limit"] = fitting.progress["work"] + self.allowed - self.spent
        kernel()
        self.spent += sum(fitting.progress["work"] for fitting in fittings) - before


@pytest.mark.parametrize("start", ["auto", "none"])
@pytest.mark.parametrize("kind", ["plain", "dependent", "split off"])
@pytest.mark.parametrize("loss", LOSSES)
def test_a_fit_that_is_stopped_anywhere_is_honest_and_resumes(loss, kind, start, monkeypatch, tmp_path):
    X, y, _ = table(loss, kind, 0)
    least = min(value for subset, (value, _) in enumerated(loss, kind, 0).items() if len(subset) <= 3)
    monkeypatch.setattr(smooth, "MANY_CELLS", 0)
    work = WorkClock(monkeypatch)
    whole = estimator(loss, k=3, start=start).fit(X, y)
    saturated = whole.log_likelihood_ + ROWS * whole.certificate_.objective
    statuses = set()
    for allowed in np.linspace(0, work.spent, 25):
        model = estimator(loss, k=3, start=start, checkpoint=tmp_path / str(allowed))
        work.restart(allowed)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", so.GapWarning)
            proof = model.fit(X, y).certificate_
        attained = log_likelihood(loss, model, X - X.mean(axis=0) * (loss == "cox"), y)
        assert saturated - ROWS * proof.objective == pytest.approx(attained, abs=1e-6)
        assert -2 * (saturated - ROWS * proof.lower_bound) <= least + 2e-5
        statuses.add(proof.status)
        work.restart(np.inf)
        assert model.fit(X, y).certificate_.proved
        assert -2 * model.log_likelihood_ == pytest.approx(least, abs=2e-5)
    assert statuses == {"time_limit", "optimal"}


@pytest.mark.filterwarnings("ignore::subsetopt.GapWarning")
@pytest.mark.parametrize("start", ["auto", "none"])
@pytest.mark.parametrize("loss", LOSSES)
def test_a_criterion_that_is_stopped_anywhere_keeps_its_bound(loss, start, monkeypatch):
    X, y, groups = table(loss, "factor", 0)
    monkeypatch.setattr(smooth, "MANY_CELLS", 0)
    work = WorkClock(monkeypatch)
    tuned = so.Tuned(estimator(loss, groups=groups, start=start), by="aic")
    tuned.fit(X, y)
    for allowed in np.geomspace(1e4, work.spent, 40):
        work.restart(allowed)
        proof = tuned.fit(X, y).criterion_certificate_
        attained = -2 * log_likelihood(loss, tuned.best_, X, y) + 2 * tuned.best_.n_parameters_
        assert proof.bound - 2e-5 <= least_aic(loss, "factor") <= proof.score + 2e-5
        assert proof.score == pytest.approx(attained, abs=1e-6)


def test_coefficients_that_have_not_converged_are_warned_of(monkeypatch):
    X, y, _ = table("cox", "plain", 0)
    WorkClock(monkeypatch).restart(0.0)
    with pytest.warns(so.GapWarning) as caught:
        estimator("cox", k=3, start=[0, 1, 2]).fit(X, y)
    assert any("converged" in str(warning.message) for warning in caught)


@pytest.mark.filterwarnings("ignore::subsetopt.GapWarning")
def test_the_rows_of_a_criterion_cost_no_pass_each_once_the_time_is_up(monkeypatch):
    random = np.random.default_rng(0)
    X = random.normal(size=(300, 20))
    y = np.c_[random.exponential(np.exp(-X[:, 0])), np.ones(300)]
    monkeypatch.setattr(smooth, "MANY_CELLS", 0)
    ticks = itertools.count(step=1000)
    monkeypatch.setattr(clock, "working_time", lambda: next(ticks))
    evaluate = smooth.Smooth.evaluate
    passes = []

    def counted(*arguments):
        passes.append(1)
        return evaluate(*arguments)

    monkeypatch.setattr(smooth.Smooth, "evaluate", counted)
    tuned = so.Tuned(estimator("cox"), by="bic").fit(X, y)
    assert "x0" in tuned.selected_ and not tuned.proved_
    assert len(passes) < X.shape[1]


@pytest.mark.parametrize("kind", ["dependent", "factor"])
@pytest.mark.parametrize("loss", LOSSES)
def test_the_routes_of_large_data_agree_with_enumeration(loss, kind, monkeypatch):
    monkeypatch.setattr(smooth, "MANY_CELLS", 0)
    monkeypatch.setattr(stopping, "SLOW_STEP", 0.0)
    monkeypatch.setattr(launcher, "BUDGET", 1.0)
    X, y, groups = table(loss, kind, 0)
    methods = [so.Tuned(estimator(loss, groups=groups, n_jobs=jobs), by="aic") for jobs in (1, 3)]
    proofs = [method.fit(X, y).criterion_certificate_ for method in methods]
    assert proofs[0].proved and proofs[0].score == pytest.approx(least_aic(loss, kind), abs=2e-5)
    assert (proofs[0].score, proofs[0].nodes) == (proofs[1].score, proofs[1].nodes)


def test_survival_data_in_order_of_time_give_the_same_model(monkeypatch):
    X, y, _ = table("cox", "plain", 0)
    per_row = {"sample_weight": np.arange(ROWS) % 3, "strata": np.arange(ROWS) % 2, "offset": X[:, 5] / 3}
    given = estimator("cox", k=2, weight_kind="counts").fit(X, y, **per_row)
    monkeypatch.setattr(design, "SORTED_ROWS", 0)
    ordered = estimator("cox", k=2, weight_kind="counts").fit(X, y, **per_row)
    assert ordered.coef_ == pytest.approx(given.coef_, abs=1e-9)
    for hazards, expected in zip(ordered.predictor().baseline.hazards, given.predictor().baseline.hazards, strict=True):
        assert hazards == pytest.approx(expected)


@pytest.fixture
def endless_kernel(monkeypatch):
    """A fitting, and a kernel that works until its limit is lowered."""
    monkeypatch.setattr(stopping, "SLOW_STEP", 0.0)
    monkeypatch.setattr(stopping, "POLL_SECONDS", 0.001)
    problem = design.prepare([[0.0], [1.0]], [1.0, 2.0], loss=estimator("poisson").loss_function())[1]
    fitting = Block(problem, np.arange(1)).fitting(2)

    def kernel():
        for _ in range(60_000):
            if fitting.progress["limit"] < 0:
                return
            time.sleep(0.001)

    return fitting, kernel


def test_a_kernel_is_stopped_when_it_is_late(endless_kernel):
    fitting, kernel = endless_kernel
    answers = [True, False, False]
    stopping.run_until(answers.pop, kernel, [fitting])
    assert fitting.progress["limit"] < 0 and not answers


def test_ctrl_c_stops_a_kernel(endless_kernel):
    fitting, kernel = endless_kernel
    with pytest.raises(KeyboardInterrupt):
        stopping.run_until(lambda: signal.raise_signal(signal.SIGINT), kernel, [fitting])
    assert fitting.progress["limit"] < 0
