"""Timing the package and its peers."""

import json
import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import tracemalloc
from functools import cache
from pathlib import Path

import numpy as np

from subsetopt import BestSubset, BestSubsetClassifier
from subsetopt.numerics.jit.waiting import working_time

PEERS = Path(__file__).parent / "peers"


def timed(action, budget=3.0):
    """The best of up to three runs within the budget, compilation excluded, and the last result."""
    times = []
    while len(times) < 3 and sum(times) < budget:
        began, result = working_time(), action()
        times.append(working_time() - began)
    return min(times), result


def allocated(action):
    """The most memory, in MB, that Python and NumPy held at once during the action."""
    tracemalloc.start()
    action()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def peak_megabytes():
    """Of this whole process so far. On Linux, `getrusage` would count the peak of its parent too."""
    if sys.platform == "linux":
        return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e3
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def estimator(case, **options):
    return (BestSubsetClassifier if case.logistic else BestSubset)(case.k, case.ridge, **options)


def solve(case, X, y, **options):
    """The seconds taken, and the fitted models."""
    model = estimator(case, **options)
    return timed(lambda: list(model.path(X, y)) if case.path else [model.fit(X, y)])


def verdict(seconds, models):
    gap = max(model.certificate_.gap for model in models)
    return (
        f"{seconds:.3g} s"
        if all(m.certificate_.status == "optimal" for m in models)
        else f"gap {gap:.2%} at {seconds:.0f} s"
    )


@cache
def has_r_package(name):
    command = ["Rscript", "-e", f"library({name})"]
    return bool(shutil.which("Rscript")) and not subprocess.run(command, capture_output=True).returncode


@cache
def command_of(peer):
    """How to start a peer, or None if it is not installed. PEER_PYTHONS lists further interpreters to look in."""
    if peer in ("leaps", "glmnet"):
        return ["Rscript", PEERS / f"{peer}.R"] if has_r_package(peer) else None
    probe = f"import importlib.util as u; assert u.find_spec('{peer}')"
    for python in filter(None, [sys.executable, *os.environ.get("PEER_PYTHONS", "").split(os.pathsep)]):
        if not subprocess.run([python, "-c", probe], capture_output=True).returncode:
            return [python, PEERS / "python_peer.py", peer]
    return None


def _level(case, X, y, best):
    """For the penalised form: half of what the weakest chosen feature is worth, in the peer's scale."""
    smaller = estimator(case, time_limit=1).set_params(k=case.k - 1).fit(X[:, best.support_], y)
    worth = smaller.certificate_.objective - best.certificate_.objective
    return worth / 2 * (len(y) if case.logistic else 1 / y.var())


def run_peer(peer, case, X, y, best, limit):
    """A table cell for one peer, its seconds if it proved its answer, and whether that answer beats our bound."""
    if command_of(peer) is None:
        return "not installed", None, False
    with tempfile.TemporaryDirectory() as folder:
        centred = X - X.mean(axis=0)
        np.ascontiguousarray((centred / np.linalg.norm(centred, axis=0)).T).tofile(Path(folder) / "X")
        (y if case.logistic else (y - y.mean()) / np.linalg.norm(y - y.mean())).tofile(Path(folder) / "y")
        level = _level(case, X, y, best) if peer == "el0ps" else 0
        arguments = [case.k] if peer == "leaps" else [case.k, case.ridge, case.logistic, limit, level]
        command = [*command_of(peer), folder, *map(json.dumps, arguments)]
        try:
            done = subprocess.run(
                command, capture_output=True, text=True, timeout=limit + {"el0ps": 25, "leaps": 1}.get(peer, 5)
            )
        except subprocess.TimeoutExpired:
            return f"over {limit:g} s", None, False
    if done.returncode:
        return "fails", None, False
    seconds, proved, chosen = json.loads(done.stdout.splitlines()[-1])
    if not proved and peer != "abess":
        return f"over {limit:g} s", None, False
    if len(chosen) != case.k:
        return f"{seconds:.3g} s, {len(chosen)} features", None, False
    value = estimator(case, include=chosen).fit(X, y).certificate_.objective
    excess = value / best.certificate_.objective - 1
    cell = f"{seconds:.3g} s" + f", {excess:+.1%}" * (peer == "abess" or abs(excess) > 1e-6)
    return cell, seconds if proved else None, value < best.certificate_.lower_bound * (1 - 1e-7)
