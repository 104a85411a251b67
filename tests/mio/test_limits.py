"""Time limits, interrupts and threads on the MIP routes."""

import threading
from concurrent.futures import ThreadPoolExecutor

import highspy
import pytest
from oracle import objective, optimum, simulate
from threadpoolctl import threadpool_info, threadpool_limits

from subsetopt import BestSubset, GapWarning, Tuned
from subsetopt.constraints import AtLeast, Bounds
from subsetopt.core.piecewise import Piecewise
from subsetopt.mio import solve
from subsetopt.numerics.threads import single_blas_thread

X, y = simulate(60, 12, 4, 0.6, 2)


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_overlapping_fits_give_blas_its_threads_back():
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        first, second = single_blas_thread(), single_blas_thread()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        during = blas_threads()
        second.__exit__(None, None, None)
        assert 2 in before and min(during) == 1 and blas_threads() == before


def test_fits_in_threads_are_right():
    def fit(backend):
        return BestSubset(3, solver="big_m", backend=backend, presolve=False).fit(X, y).certificate_

    with ThreadPoolExecutor(4) as pool:
        for proof in pool.map(fit, ["scip", "highs"] * 2):
            assert proof.status == "optimal" and proof.objective == pytest.approx(optimum(X, y, 3))


@pytest.mark.parametrize(
    "options",
    [
        {"loss": "absolute"},
        {"loss": "absolute", "backend": "scip"},
        {"solver": "cutting_plane", "n_best": 3},
        {"constraints": Bounds([4, 5], low=1)},
    ],
)
def test_with_no_time_there_is_still_a_model(options):
    with pytest.warns(GapWarning):
        model = BestSubset(3, time_limit=0, **options).fit(X, y)
    assert model.certificate_.status == "time_limit" and model.support_.sum() >= 2
    assert "constraints" not in options or (model.coef_[[4, 5]] >= 1 - 1e-12).all()


@pytest.mark.parametrize("options", [{"loss": "absolute"}, {"constraints": AtLeast(2, [4, 5])}])
def test_ctrl_c_during_the_start_leaves_a_model(options, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(solve, "first_start", interrupt)
    with pytest.warns(GapWarning, match="Interrupted"):
        model = BestSubset(3, backend="scip", **options).fit(X, y)
    assert model.certificate_.status == "interrupted" and ("loss" in options or model.support_[[4, 5]].all())


def test_tuning_that_is_out_of_time_refits_each_size_at_most_once(monkeypatch):
    refit, supports = Piecewise.refit, []
    monkeypatch.setattr(Piecewise, "refit", lambda self, support: supports.append(support) or refit(self, support))
    with pytest.warns(GapWarning):
        Tuned(BestSubset(6, loss="absolute", backend="scip", time_limit=0), cv=3).fit(X, y)
    assert 4 <= len(supports) <= 4 * 7


def test_a_solver_that_does_not_stop_is_not_waited_for(monkeypatch):
    release, released = threading.Event(), []
    monkeypatch.setattr(highspy.Highs, "run", lambda self: released.append(release.wait(30)))
    model = BestSubset(3, solver="big_m", backend="highs", start=[1, 4, 7], presolve=False, time_limit=0.3)
    with pytest.warns(GapWarning, match="time limit"):
        proof = model.fit(X, y).certificate_
    still_running = not released
    release.set()
    assert still_running and proof.objective == pytest.approx(objective(X, y, [1, 4, 7]))
