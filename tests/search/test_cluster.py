"""One search on a local Dask cluster."""

import asyncio
import itertools
import os
import pickle
import signal
import threading
import time
import warnings
from contextlib import contextmanager

import numpy as np
import pytest
from dask.distributed import Client, LocalCluster
from oracle import optimum, simulate
from priced_oracle import criterion, stopped_after, tuned
from sklearn.base import clone

import subsetopt as so
from subsetopt.search import choice, cluster, frontier, launcher, subtree

X, y = simulate(60, 16, 8, 0.7, 0.3)


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as own,
        Client(own, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(autouse=True)
def small_tasks(monkeypatch):
    """Workers have the usual budget, of which each task then gets a tiny share."""
    monkeypatch.setattr(launcher, "BUDGET", 1.0)
    monkeypatch.setattr(cluster, "growth", lambda number: 1e-9)
    monkeypatch.setattr(cluster, "PATIENCE_SECONDS", 600.0)  # so that a slow machine is not taken for a paused worker


def tasks_run(client):
    return client.cluster.scheduler.n_tasks


def problems_are_dropped(client):
    for _ in range(1200):
        held = client.run(lambda dask_worker: [name for name in dask_worker.plugins if "subsetopt" in name])
        if not any(held.values()):
            return True
        time.sleep(0.05)
    return False


@contextmanager
def resumed_afterwards(process):
    try:
        yield lambda: os.kill(process, signal.SIGSTOP)
    finally:
        os.kill(process, signal.SIGCONT)


def after_task(number, action, monkeypatch):
    settle, count = frontier.Frontier.settle, itertools.count()

    def settled(self, task, result):
        if next(count) == number:
            action()
        return settle(self, task, result)

    monkeypatch.setattr(frontier.Frontier, "settle", settled)


def test_a_killed_worker_changes_neither_the_model_nor_the_nodes(client, monkeypatch, tmp_path):
    search, before = so.BestSubset(7, start="none", scheduler=client, proof=tmp_path / "proof"), tasks_run(client)
    whole = search.fit(X, y).certificate_
    assert whole.proved and whole.objective == pytest.approx(optimum(X, y, 7)) and tasks_run(client) > before + 20
    victim = next(iter(client.run(os.getpid).values()))
    after_task(12, lambda: os.kill(victim, signal.SIGKILL), monkeypatch)
    disturbed = search.fit(X, y).certificate_
    assert (disturbed.features, disturbed.nodes, disturbed.proved) == (whole.features, whole.nodes, True)
    assert so.verify(tmp_path / "proof", X, y).optimal
    client.wait_for_workers(2)
    assert victim not in client.run(os.getpid).values()
    assert problems_are_dropped(client)


def test_workers_take_up_the_semidefinite_bound(client, monkeypatch, tmp_path):
    monkeypatch.setattr(choice, "ALWAYS", True)
    monkeypatch.setattr(subtree, "BUDGET", 1.0)
    before = tasks_run(client)
    proof = so.BestSubset(7, start="none", scheduler=client, proof=tmp_path / "proof").fit(X, y).certificate_
    assert proof.proved and proof.objective == pytest.approx(optimum(X, y, 7)) and tasks_run(client) > before
    assert so.verify(tmp_path / "proof", X, y).optimal


def test_a_criterion_and_its_rivals_by_address(client):
    before, scores = tasks_run(client), criterion("aic", "mixed", 0)
    model = tuned("aic", "mixed", 0, scheduler=client.scheduler.address, n_best=4)
    assert model.rivals_["score"].tolist() == pytest.approx(sorted(scores.values())[:4]) and tasks_run(client) > before


@pytest.mark.filterwarnings("ignore::subsetopt.GapWarning")
def test_a_checkpoint_and_its_proof_move_between_a_laptop_and_the_cluster(client, monkeypatch, tmp_path):
    search, bounds = so.BestSubset(7, checkpoint=tmp_path / "state", proof=tmp_path / "proof", start="none"), []
    for scheduler in itertools.cycle([client, None]):
        proof = stopped_after(9, monkeypatch, lambda: search.set_params(scheduler=scheduler).fit(X, y)).certificate_  # noqa: B023
        bounds.append(so.verify(tmp_path / "proof", X, y).bound)
        if proof.proved:
            break
        assert proof.status == "interrupted"
    assert len(bounds) > 2 and (np.diff(bounds) >= 0).all() and bounds[-1] == pytest.approx(optimum(X, y, 7))


def test_a_cluster_with_no_worker_closes_nothing_and_a_lost_one_costs_only_time(monkeypatch):
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as empty:
        search = so.BestSubset(7, start="none", scheduler=empty.scheduler_address, time_limit=1)
        with pytest.warns(so.GapWarning), pytest.warns(UserWarning, match="no worker"):
            proof = search.fit(X, y).certificate_
        assert proof.status == "time_limit" and proof.lower_bound < optimum(X, y, 7)
        after_task(3, empty.close, monkeypatch)
        with pytest.warns(UserWarning, match="cluster has"):
            assert search.set_params(time_limit=60).fit(X, y).certificate_.objective == pytest.approx(optimum(X, y, 7))


def test_what_is_no_cluster_or_no_native_search_is_refused(client):
    for options in ({"scheduler": 3}, {"scheduler": client, "solver": "big_m"}):
        with pytest.raises(so.InputError, match="scheduler"):
            so.BestSubset(2, **options).fit(X, y)


@pytest.mark.parametrize("before_the_search", [True, False])
def test_a_paused_worker_changes_neither_the_model_nor_the_nodes(client, monkeypatch, before_the_search):
    search = so.BestSubset(7, start="none", scheduler=client.scheduler.address, time_limit=None)
    whole = search.fit(X, y).certificate_
    monkeypatch.setattr(cluster, "PATIENCE_SECONDS", 0.2)
    with resumed_afterwards(next(iter(client.run(os.getpid).values()))) as pause:
        if before_the_search:
            pause()
        else:
            after_task(8, pause, monkeypatch)
        with pytest.warns(UserWarning, match="does not answer"):
            disturbed = search.set_params(scheduler=client).fit(X, y).certificate_
    assert (disturbed.features, disturbed.nodes, disturbed.proved) == (whole.features, whole.nodes, True)
    assert disturbed.objective == pytest.approx(optimum(X, y, 7))
    assert problems_are_dropped(client)


def test_a_problem_whose_removal_overtakes_it_is_still_dropped(client, monkeypatch):
    scheduler, removed = client.cluster.scheduler, threading.Event()
    broadcast = scheduler.broadcast

    async def reordered(*, msg, **options):
        while msg["op"] == "plugin-add" and not removed.is_set():
            await asyncio.sleep(0.01)
        answers = await broadcast(msg=msg, **options)
        if msg["op"] == "plugin-remove":
            removed.set()
        elif msg["op"] == "plugin-add":
            arrived.set()
        return answers

    arrived = threading.Event()
    monkeypatch.setattr(scheduler, "broadcast", reordered)
    monkeypatch.setattr(cluster, "PATIENCE_SECONDS", 0.2)
    with warnings.catch_warnings(action="ignore"):
        assert so.BestSubset(7, start="none", scheduler=client).fit(X, y).certificate_.proved
    assert arrived.wait(60) and problems_are_dropped(client)


def test_ctrl_c_ends_the_wait_for_a_paused_worker(client, monkeypatch):
    wait = cluster.wait

    def interrupted(*arguments):
        monkeypatch.setattr(cluster, "wait", wait)
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(cluster, "wait", interrupted)
    with resumed_afterwards(next(iter(client.run(os.getpid).values()))) as pause:
        pause()
        with pytest.warns(so.GapWarning):
            proof = so.BestSubset(7, start="none", scheduler=client, time_limit=None).fit(X, y).certificate_
    assert proof.status == "interrupted" and proof.lower_bound <= optimum(X, y, 7)
    assert problems_are_dropped(client)


def test_a_scheduler_that_is_lost_while_the_problem_is_sent_costs_only_time(monkeypatch):
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as own:
        arrived = threading.Event()
        wait = cluster.wait

        async def never_answer(comm, **message):
            arrived.set()
            await asyncio.Event().wait()

        def close_and_wait(*arguments):
            monkeypatch.setattr(cluster, "wait", wait)
            assert arrived.wait(60)
            own.close()

        own.scheduler.handlers["register_worker_plugin"] = never_answer
        monkeypatch.setattr(cluster, "wait", close_and_wait)
        with pytest.warns(UserWarning, match="cluster has"):
            proof = so.BestSubset(7, start="none", scheduler=own.scheduler_address).fit(X, y).certificate_
    assert proof.proved and proof.objective == pytest.approx(optimum(X, y, 7))


def test_a_model_that_holds_a_client_is_cloned_pickled_and_saved(client, tmp_path):
    model = clone(so.Tuned(so.BestSubset(scheduler=client), by="bic")).fit(X, y)
    assert model.estimator.scheduler is client and model.best_.scheduler is client
    model.best_.save(tmp_path / "model.json")
    for restored in (pickle.loads(pickle.dumps(model)).best_, so.load(tmp_path / "model.json")):
        assert restored.scheduler == client.scheduler.address
        assert restored.predict(X) == pytest.approx(model.predict(X))
    assert model.best_.scheduler is client


def test_a_model_that_holds_a_client_runs_in_folds_of_other_processes(client):
    def errors(scheduler):
        method = so.BestSubset(2, scheduler=scheduler)
        by_folds = so.Tuned(method, cv=2, n_jobs=2).fit(X, y)
        return [*by_folds.table_["score"], *so.compare(X, y, [method], cv=2, n_jobs=2)["error"]]

    assert errors(client) == pytest.approx(errors(None))
