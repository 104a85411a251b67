"""The solvers' own parameters: what they are called, and which of them a user may set without voiding the proof."""

from __future__ import annotations

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from subsetopt.errors import InputError
from subsetopt.search.settings import Settings


class Dialect(NamedTuple):
    seed: str
    nodes: str
    managed: dict[str, str]  # a parameter that is set from one of the estimator's, and that one
    harmless: str  # patterns of those that change the order or the effort of the search, but not what it may rule out


DIALECTS = {
    "highs": Dialect(
        seed="random_seed",
        nodes="mip_max_nodes",
        managed={"time_limit": "time_limit", "mip_rel_gap": "gap_tol", "mip_abs_gap": "gap_tol", "threads": "n_jobs"},
        harmless="mip_heuristic_* mip_pscost_minreliable mip_pool_* mip_lp_age_limit mip_allow_* mip_detect_symmetry "
        "mip_max_leaves mip_max_stall_nodes mip_report_level mip_min_logging_interval presolve log_* output_flag",
    ),
    "scip": Dialect(
        seed="randomization/randomseedshift",
        nodes="limits/totalnodes",
        managed={"limits/time": "time_limit", "limits/gap": "gap_tol", "limits/absgap": "gap_tol"},
        harmless="branching/*/priority nodeselection/* heuristics/*/freq heuristics/*/priority display/* "
        "separating/maxrounds* separating/maxcuts* separating/maxstallrounds* lp/pricing limits/memory "
        "limits/nodes limits/stallnodes",
    ),
    "gurobi": Dialect(
        seed="Seed",
        nodes="NodeLimit",
        managed={"timelimit": "time_limit", "mipgap": "gap_tol", "mipgapabs": "gap_tol", "threads": "n_jobs"},
        harmless="mipfocus heuristics cuts cutpasses varbranch branchdir presolve symmetry numericfocus miqcpmethod "
        "logfile logtoconsole outputflag displayinterval worklimit",
    ),
}
MOST_SEED = 2_000_000_000  # all three take this


def family(backend: str) -> str:
    """The solver behind a backend such as "gurobi_persistent"."""
    return backend.partition("_")[0]


def unsafe_options(settings: Settings) -> list[str]:
    """The user's options that are not known to leave the solver's bound sound."""
    dialect = DIALECTS.get(family(settings.backend))
    patterns = dialect.harmless.split() if dialect else []
    return [name for name in settings.solver_options if not any(fnmatchcase(name.lower(), p) for p in patterns)]


def own_parameters(backend: str, seed: int | None, nodes: int | None) -> dict[str, Any]:
    """A seed and a node limit under the solver's names for them."""
    given = {"seed": seed, "nodes": None if nodes is None else min(nodes, 2**31 - 1)}
    return {getattr(DIALECTS[family(backend)], name): value for name, value in given.items() if value is not None}


def without_heuristics(backend: str) -> dict[str, Any]:
    """Return the options that switch off the primal heuristics of a solver reached through Pyomo."""
    if family(backend) == "gurobi":
        return {"Heuristics": 0.0}
    import pyscipopt

    names = pyscipopt.Model().getParams()
    return {name: -1 for name in names if fnmatchcase(name, "heuristics/*/freq")}


def _check_accepted(backend: str, options: Mapping[str, Any]) -> None:
    """Try each option on an empty model, since a solver may pass over a wrong one in silence."""
    import highspy
    import pyscipopt

    highs, scip = highspy.Highs(), pyscipopt.Model()
    for name, value in options.items():
        highs.setOptionValue("output_flag", False)
        try:
            if backend == "scip":
                scip.setParam(name, value)
            elif highs.setOptionValue(name, value) != highspy.HighsStatus.kOk:
                raise ValueError(name)
        except Exception as error:
            raise InputError(f"solver_options: {backend} has no option {name!r} that takes {value!r}.") from error


def check_parameters(settings: Settings) -> None:
    """Reject settings that cannot be passed to the solver, and options that an estimator parameter controls."""
    name = family(settings.backend)
    if name not in DIALECTS:
        asked = {
            "solver_seed": settings.seed is not None,
            "node_limit": settings.node_limit is not None,
            "solver_heuristics=False": settings.cold,
        }
        for parameter, is_asked in asked.items():
            if is_asked:
                raise InputError(f"{parameter} cannot be passed to {settings.backend!r}. Use solver_options.")
        return
    if (settings.seed or 0) > MOST_SEED:
        raise InputError(f"solver_seed must be at most {MOST_SEED:,}; got {settings.seed}.")
    dialect = DIALECTS[name]
    managed = dialect.managed | {dialect.seed.lower(): "solver_seed", dialect.nodes.lower(): "node_limit"}
    for option in settings.solver_options:
        if option.lower() in managed:
            raise InputError(f"solver_options may not hold {option!r}. Use {managed[option.lower()]}.")
    if settings.solver_options and name != "gurobi":
        _check_accepted(name, settings.solver_options)
