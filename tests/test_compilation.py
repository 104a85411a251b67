"""Fits are the same compiled or not, an ordinary one compiles no search, and `precompile` leaves nothing to do."""

import ast
import importlib
import inspect
import os
import pickle
import pkgutil
import signal
import subprocess
import sys
import warnings
from contextlib import suppress

import numpy as np
import pytest
from oracle import KINDS, awkward, simulate, tangled_table
from smooth_oracle import LOSSES, estimator, rough_table

import subsetopt as so
from subsetopt import constraints as c
from subsetopt.cli.main import main
from subsetopt.core.clock import Clock
from subsetopt.core.size_penalty import SizePenalty
from subsetopt.data.design import prepare
from subsetopt.heuristics.local_search import LocalSearch
from subsetopt.numerics.jit.kernel import Kernel
from subsetopt.search import choice
from subsetopt.search.subtree import Subtree

COLD = {"start": "none", "solver_heuristics": False}


def in_new_process(function, *arguments, **environment):
    """Return what this file's function of that name returns there, and the standard error."""
    program = (
        "import pickle, runpy, sys; sys.path.insert(0, sys.argv[1].rpartition('test_')[0]);"
        f"sys.stdout.buffer.write(pickle.dumps(runpy.run_path(sys.argv[1])[{function.__name__!r}](*{arguments!r})))"
    )
    done = subprocess.run([sys.executable, "-c", program, __file__], capture_output=True, env=os.environ | environment)
    assert done.returncode == 0, done.stderr.decode()
    return pickle.loads(done.stdout), done.stderr.decode()


def kernels_that_python_calls():
    found = set()
    for name in (module.name for module in pkgutil.walk_packages(so.__path__, "subsetopt.")):
        module = importlib.import_module(name.removesuffix(".__main__"))
        for definition in ast.parse(inspect.getsource(module)).body:
            is_code = isinstance(definition, ast.FunctionDef | ast.ClassDef)
            if is_code and not isinstance(vars(module).get(definition.name), Kernel):
                nodes = list(ast.walk(definition))
                own = {node.arg for node in nodes if isinstance(node, ast.arg)}
                own |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
                for node in nodes:
                    if isinstance(node, ast.Name | ast.Attribute) and ast.unparse(node) not in own:
                        with suppress(AttributeError, KeyError):
                            first, *rest = ast.unparse(node).split(".")
                            thing = getattr(vars(module)[first], rest[0]) if rest else vars(module)[first]
                            found |= {thing} if isinstance(thing, Kernel) else set()
    return found


def left_out_by_the_command():
    assert main(["compile"]) == 0
    kernels = kernels_that_python_calls()
    return len(kernels), [kernel.__name__ for kernel in kernels if not kernel.dispatcher.overloads]


def test_the_command_reaches_every_kernel():
    (count, left_out), messages = in_new_process(left_out_by_the_command, SUBSETOPT_COMPILE="auto")
    assert count > 20 and left_out == []
    assert "compiling 1 of" in messages and messages.splitlines()[-1].startswith("subsetopt: all compiled")


def test_the_command_refuses_to_compile_for_no_cache(monkeypatch, capsys):
    monkeypatch.setattr(Kernel, "disk_cache", None)
    assert main(["compile"]) == 2 and "Set NUMBA_CACHE_DIR" in capsys.readouterr().err


def test_ctrl_c_inside_a_search_stops_compiling(monkeypatch):
    monkeypatch.setattr(Kernel, "disk_cache", None)  # so that no second process starts
    monkeypatch.setattr(Subtree, "run", lambda _: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        so.precompile(verbose=False)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def compiled_by_a_small_fit():
    so.Tuned(so.BestSubset(constraints=[c.Requires(1, 0)]), by="bic").fit(*simulate(100, 10, 3, 0.5, 1))
    return [kernel.purpose for kernel in kernels_that_python_calls() if kernel.purpose and kernel.is_compiled]


def test_a_small_fit_on_an_empty_cache_waits_for_no_large_kernel(tmp_path):
    compiled, _ = in_new_process(compiled_by_a_small_fit, SUBSETOPT_COMPILE="auto", NUMBA_CACHE_DIR=str(tmp_path))
    assert compiled == []


def fitted_models():
    for seed, kind in enumerate(KINDS):
        yield from so.BestSubset(5, ridge=0.01 * (seed % 2), **COLD).path(*awkward(kind, seed)[:2])
    for seed, kind in enumerate(["plain", "nested", "exact", "mixed", "shares"]):
        X, groups, y = tangled_table(kind, seed)
        yield so.Tuned(so.BestSubset(groups=groups, **COLD), by="aic").fit(X, y).best_
    X, y = simulate(60, 14, 4, 0.8, 1)
    for rules in ([], [c.Requires(3, 0), c.AtMost(1, [1, 2, 4])], [c.Sign([0, 1, 2], -1)]):
        yield so.BestSubset(5, constraints=rules, **COLD).fit(X, y)
    yield so.BestSubset(3).fit(X, y, clusters=np.arange(60) % 9)
    for seed, loss in enumerate(LOSSES):
        X, y, groups, counts, offset = rough_table(loss, seed)
        yield estimator(loss, k=3, groups=groups, weight_kind="counts", **COLD).fit(X, y, counts, offset=offset)


def sweep(semidefinite):
    """Return each model's features and status, and its objective."""
    usual, choice.ALWAYS = choice.ALWAYS, semidefinite
    try:
        with warnings.catch_warnings(action="ignore"):
            models = list(fitted_models())
    finally:
        choice.ALWAYS = usual
    return [(list(m.selected_), m.certificate_.status) for m in models], [m.certificate_.objective for m in models]


@pytest.mark.parametrize("semidefinite", [False, True])
def test_seeded_problems_get_the_same_models_in_python(semidefinite):
    (models, objectives), _ = in_new_process(sweep, semidefinite, SUBSETOPT_COMPILE="never")
    compiled_models, compiled_objectives = sweep(semidefinite)
    assert models == compiled_models and objectives == pytest.approx(compiled_objectives, rel=1e-7, abs=1e-12)


def local_methods():
    X, y = simulate(60, 14, 4, 0.8, 1)
    problem = prepare(X, y)[1]
    local = LocalSearch(problem, Clock(), SizePenalty.per_feature(problem, 0.01))
    methods = (so.Lasso(0.1), so.MCP(0.1), so.GroupLasso(0.1, groups=[[0, 1], [2, 3]]))
    return local.explore((), 9, np.random.default_rng(0)), np.array([method.fit(X, y).coef_ for method in methods])


def test_so_do_the_local_methods():
    (explored, coefficients), _ = in_new_process(local_methods, SUBSETOPT_COMPILE="never")
    expected = local_methods()
    assert explored.support == expected[0].support and coefficients == pytest.approx(expected[1], abs=1e-9)
