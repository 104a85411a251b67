"""Time the package beside the peers that are installed, on one thread: python benchmarks/run.py [SUITE ...].

Prints Markdown tables, and exits with 1 if any answer contradicts another's proof.
"""

import argparse
import os
import statistics
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

os.environ.update(
    dict.fromkeys(["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"], "1")
)

import numpy as np
from cases import Case, frame, simulate, target_for
from constrained import constrained_cases
from lasso import lasso_rows
from measure import allocated, peak_megabytes, run_peer, solve, timed, verdict
from mixed import HEADER, mixed_rows
from proofs import proof_rows
from published import HEADER as PUBLISHED_HEADER
from published import published_rows
from publishing import coverage_rows, stability_row
from rivals import rival_rows
from tables import TABLES, estimator, table_rows

import subsetopt as so

warnings.simplefilter("ignore")
ROUTES = ["big_m/highs", "big_m/scip", "sos1/scip", "perspective/scip", "cutting_plane/highs", "cutting_plane/scip"]
contradictions = []


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells):
    print()
    row(*cells)
    print("|" + "---|" * len(cells))


def _alone(case, limit):
    X, y = case.load()
    return *solve(case, X, y, time_limit=limit), peak_megabytes()


def beside_peers(cases, peers, options, memory=False):
    header("problem", "subsetopt", *["peak memory"] * memory, *peers)
    ratios = []
    for case in cases:
        try:
            X, y = case.load()
        except FileNotFoundError:
            continue
        if memory:  # in a process of its own, so that the peak is this problem's
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                seconds, models, peak = pool.submit(_alone, case, options.limit).result()
        else:
            seconds, models = solve(case, X, y, time_limit=options.limit)
        cells, proofs = [], []
        for peer in peers:
            suits = {"leaps": not case.ridge, "el0ps": case.ridge > 0 or case.logistic}.get(peer, not case.path)
            cell, proof, beats = (
                run_peer(peer, case, X, y, models[-1], options.peer_limit)
                if suits and X.size < 5e7 and case.data != "sparse"
                else ("", None, False)
            )
            cells.append(cell)
            proofs += [proof] if proof else []
            contradictions.extend([f"{peer} beats the bound on {case}"] * int(beats))
        ratios += [min(proofs) / seconds] if proofs else []
        row(case, verdict(seconds, models), *[f"{peak:,.0f} MB"] if memory else [], *cells)
    if ratios:
        print(
            f"\nWhere a peer finished ({len(ratios)} problems): geometric mean "
            f"{statistics.geometric_mean(ratios):.0f} times faster."
        )


def tall(options):
    cases = [
        Case("hitters", 19, path=True),
        Case("innsbruck", 41, path=True),
        *(Case("diabetes64", k) for k in (6, 8, 10)),
    ]
    cases += [
        Case("meats", 5),
        Case((200, 50, 10, 0.7, 0.25), 8),
        Case((500, 100, 5, 0.35, 0.25), 8),
        Case((2000, 500, 10, 0.7, 1), 10),
    ]
    beside_peers(cases, ["leaps", "okridge", "abess"], options)


def wide(options):
    cases = [Case((100, 1000, 10, 0.35, 2), 4), Case("permeability", 5, 0.5), Case((500, 1000, 10, 0.35, 6), 10, 0.1)]
    cases += [
        Case((1000, 10_000, 10, 0.2, 5), 10, 0.05),
        Case((1000, 100_000, 10, 0.2, 5), 10, 0.1),
        Case("sparse", 10, 0.1),
    ]
    beside_peers(cases, ["okridge", "el0ps", "abess"], options, memory=True)


def hard(options):
    cases = [Case("diabetes64", 15), Case("ames", 6), Case((500, 100, 5, 0.35, 0.25), 50, path=True)]
    cases += [Case("diabetes64", 64, path=True), Case("ames", 10), Case((4000, 20_000, 100, 0.2, 6), 100, 0.1)]
    beside_peers(cases, [], options, memory=True)


def scaling(options):
    header("problem", "seconds", "allocated beyond the data")
    for case in [Case((n, 30, 5, 0.35, 1), 8) for n in (100_000, 1_000_000)]:
        X, y = case.load()
        row(
            case,
            verdict(*solve(case, X, y)),
            f"{allocated(lambda: so.BestSubset(case.k, case.ridge).fit(X, y)) / X.nbytes * 1e6:.2f} x",
        )
    header("problem", "one thread", "two threads", "ratio")
    for case in (Case("diabetes64", 20), Case("meats", 7)):
        one, two = (solve(case, *case.load(), n_jobs=jobs) for jobs in (1, 2))
        row(case, verdict(*one), verdict(*two), f"{one[0] / two[0]:.2f}")


def penalised(options):
    header("loss", "subsetopt", "error", "glmnet", "error")
    for cells in lasso_rows():
        row(*cells)
    X, y = simulate(1000, 20_000, 50, 0.2, 6)
    header("100 levels, n=1,000 p=20,000", "seconds")
    for method in (so.MCP(), so.SCAD()):
        row(f"{type(method).__name__}, down to 5%", f"{timed(lambda: method.path(X, y), 5)[0]:.2f}")
    print(
        f"\nThe lasso path allocates {allocated(lambda: so.Lasso().path(X, y)) / X.nbytes * 1e6:.2f} times the "
        "size of X."
    )
    header("problem", "seconds")
    few, fused = simulate(1000, 20_000, 10, 0.2, 6), simulate(300, 5000, 10, 0.5, 3)
    row("Lasso path, n=1,000 p=20,000 s=10", f"{timed(lambda: so.Lasso().path(*few))[0]:.2f}")
    row(
        "BooleanRelaxation on the same data, k=10, ridge 1",
        f"{timed(lambda: so.BooleanRelaxation(10, ridge=1).fit(*few))[0]:.2f}",
    )
    row("FusedLasso, n=300 p=5,000", f"{timed(lambda: so.FusedLasso(0.1).fit(*fused))[0]:.2f}")


def minima(options):
    header("problem", "native", "nodes", "on HiGHS", "coordinate descent's gap")
    hitters, diabetes = Case("hitters", 1).load(), Case("diabetes64", 1).load()
    for kind in (so.MCP, so.SCAD):
        alpha = so.Tuned(kind()).fit(*diabetes).alpha_
        problems = {
            f"Hitters, the {kind.__name__} path of 100 levels": (hitters, None),
            f"diabetes64, {kind.__name__} at the cross-validated alpha {alpha:.3g}": (diabetes, [alpha]),
        }
        for name, (table, alphas) in problems.items():
            seconds, exact = timed(lambda: list(kind(method="exact", time_limit=options.limit).path(*table, alphas)))
            program = kind(method="exact", backend="highs", time_limit=options.peer_limit)
            try:
                solver_seconds, solved = timed(lambda: list(program.path(*table, alphas)), 1)
                on_highs = verdict(solver_seconds, solved)
            except so.InputError:
                solved, on_highs = exact, "refused"
            pairs = list(zip(exact, solved, kind().path(*table, alphas), strict=True))
            refuted = any(other.certificate_.lower_bound > best.objective_ * (1 + 1e-6) for best, other, _ in pairs)
            contradictions.extend([f"the routes disagree on {name}"] * refuted)
            gap = max(1 - best.objective_ / local.objective_ for best, _, local in pairs)
            nodes = sum(model.certificate_.nodes for model in exact)
            row(name, verdict(seconds, exact), f"{nodes:,}", on_highs, f"{gap:.2%}")


def _on_route(case, X, y, route, limit, raw, exact):
    """The time or the gap, and who gave the bound if the solver did not."""
    solver, backend = route.split("/")
    model = so.BestSubset(case.k, case.ridge, solver=solver, backend=backend, time_limit=limit, raw=raw)
    try:
        seconds, models = timed(lambda: [model.fit(X, y)], 0.5)
    except so.InputError:
        return "refused"
    proof = model.certificate_
    contradictions.extend([f"{route} on {case}"] * (proof.lower_bound > exact * (1 + 1e-9)))
    if proof.lower_bound == 0 or proof.sources.solver == proof.lower_bound:
        return f"{verdict(seconds, models)}, {proof.nodes:,} nodes"
    return f"{verdict(seconds, models)}, by {'presolve' if proof.sources.presolve else 'the relaxation'}"


def solvers(options):
    header("problem", "run", "native", *ROUTES)
    also_raw = [Case("hitters", 9), Case("diabetes64", 4, 1), Case("diabetes64", 4, 0.01)]
    others = [
        Case("diabetes64", 4),
        Case((500, 1000, 10, 0.35, 6), 10, 0.1),
        Case((1000, 10_000, 10, 0.2, 5), 10, 1),
        Case((100, 200, 10, 0.35, 1), 6, 0.1),
    ]
    so.relaxations(*also_raw[0].load(), 2, which="big_m")  # so that no route is charged for loading CVXPY
    for case in [*also_raw, *others]:
        X, y = case.load()
        seconds, models = solve(case, X, y)
        exact = models[-1].certificate_.objective
        for raw in (False, True) if case in also_raw else (False,):
            cells = (_on_route(case, X, y, route, options.peer_limit, raw, exact) for route in ROUTES)
            row(case, "raw" if raw else "assisted", "" if raw else verdict(seconds, models), *cells)
    print(f"\nPeak memory of the process: {peak_megabytes():,.0f} MB.")


def relaxations(options):
    header("problem", "big-M", "perspective", "optimal perspective", "rank-one")
    for case in (Case("hitters", 9), Case("diabetes64", 4, 0.01), Case((200, 100, 10, 0.7, 1), 8, 0.01)):
        X, y = case.load()
        table = so.relaxations(X, y, case.k, case.ridge, time_limit=options.limit)
        exact = so.BestSubset(case.k, case.ridge).fit(X, y).certificate_.objective
        contradictions.extend(f"{name} on {case}" for name in table["relaxation"][table["bound"] > exact])
        cells = (
            f"{1 - r.bound / exact:.2%} in {r.seconds:.2f} s" if r.bound >= 0 else r.note for r in table.itertuples()
        )
        row(case, *cells)


def losses(options):
    beside_peers(
        [Case("cancer", 5, logistic=True), Case((1000, 1000, 10, 0.2, 5), 10, 0.1, logistic=True)],
        ["el0ps", "abess"],
        options,
    )
    header("problem", "subsetopt", "allocated, MB")
    X, signal = simulate(1000, 10_000, 10, 0.2, np.inf)
    for loss, spread in (("logistic", 1.0), ("poisson", 0.5), ("poisson", 1.0), ("poisson", 1.5)):
        y, model = target_for(loss, signal, spread), estimator(loss, k=10, ridge=0.1, time_limit=options.peer_limit)
        cells = verdict(*timed(lambda: [model.fit(X, y)])), allocated(lambda: model.set_params(time_limit=1).fit(X, y))
        row(f"n=1,000 p=10,000 k=10, ridge 0.1, {loss}, predictor's deviation {spread}", cells[0], f"{cells[1]:.0f}")
    row(
        "hitters, absolute loss, k=6",
        verdict(*timed(lambda: [so.BestSubset(6, loss="absolute").fit(*frame("hitters"))])),
    )


def constraints(options):
    header("problem", "native", "MIP route on SCIP")
    for name, (X, y), parameters in constrained_cases():
        native = timed(lambda: [so.BestSubset(**parameters, time_limit=options.limit).fit(X, y)])
        mip = timed(lambda: [so.BestSubset(**parameters, backend="scip", time_limit=options.peer_limit).fit(X, y)], 1)
        proofs = [models[0].certificate_ for _, models in (native, mip)]
        refuted = max(own.lower_bound for own in proofs) > min(own.objective for own in proofs) * (1 + 1e-7)
        contradictions.extend([f"the routes disagree on {name}"] if refuted else [])
        row(name, verdict(*native), verdict(*mip))


def tables(options):
    header(
        "table", "loss", "rows x features", "subsetopt", "step (no proof)", "lmSubsets", "BranchGLM", "abess (no proof)"
    )
    for cells in table_rows(options.limit, options.peer_limit, contradictions):
        row(*cells)


def published(options):
    header(*PUBLISHED_HEADER)
    for cells in published_rows(options.limit, options.peer_limit, contradictions):
        row(*cells)


def workflow(options):
    header("task", "seconds")
    ames = frame("ames")
    row(
        "Ames as saved, 73 features of which 40 are factors, k=5",
        verdict(*timed(lambda: [so.BestSubset(5).fit(*ames)])),
    )
    for name in ("hitters", "innsbruck", "wagepan"):
        try:
            X, y = TABLES[name].load() if name in TABLES else frame(name)
        except FileNotFoundError:
            continue
        seconds, tuned = timed(lambda: so.Tuned(so.BestSubset()).fit(X, y))
        row(f"ten-fold cross-validation of every size, {name}", f"{seconds:.2f} s" if tuned.proved_ else "not proved")


def stability(options):
    header("task", "CPU seconds", "runs proved")
    row(*stability_row())


def mixed(options):
    header(*HEADER)
    for cells in mixed_rows(options.limit):
        row(*cells)


def rivals(options):
    header("list", "models", "complete", "seconds", "peak memory")
    for cells in rival_rows():
        row(*cells)


def proofs(options):
    header("problem", "search", "with a proof", "file", "verify")
    for cells in proof_rows():
        row(*cells)


def cluster(options):
    import cluster as runs  # it loads Dask

    rows, durations, serial = runs.measured()
    header(runs.CASE, "seconds", "speed-up", "nodes", "proves the same model")
    for cells in rows:
        row(*cells)
        contradictions.extend([] if cells[-1] else [f"the run with {cells[0]} differs"])
    print(f"\n{len(durations)} tasks: {np.mean(durations):.4f} s before growth, {serial * 1e3:.1f} ms in series.")
    header("simulated search, on one core", *(f"{count:,} workers" for count in runs.WORKERS))
    for hours in runs.HOURS:
        row(f"{hours:g} h", *(f"{runs.simulated(durations, serial, count, hours):.0f}" for count in runs.WORKERS))


def coverage(options):
    header("outcome with no signal", "tables", "robust", "classical")
    for cells in coverage_rows():
        row(*cells)


SUITES = {
    suite.__name__: suite
    for suites in (
        (tables, tall, wide, hard, scaling, penalised, solvers, relaxations, constraints, losses, workflow),
        (published, minima, mixed, rivals, stability, coverage, proofs, cluster),
    )
    for suite in suites
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"of {', '.join(SUITES)}; tall by default")
    parser.add_argument("--limit", type=float, default=60, help="seconds for each native solve")
    parser.add_argument("--peer-limit", type=float, default=10, help="seconds for each peer and MIP solver")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"unknown suite: {', '.join(unknown)}")
    so.precompile(verbose=False)
    for suite in arguments.suites or ["tall"]:
        print(f"\n## {suite}")
        SUITES[suite](arguments)
    sys.exit("\n".join(contradictions) or None)
