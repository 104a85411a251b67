"""The one table of what each exact solver takes. Routing, refusals and the table in docs/solvers.md come from it."""

from __future__ import annotations

from collections.abc import Callable, Collection
from enum import Enum

from subsetopt.errors import InputError
from subsetopt.losses.base import PIECEWISE_LINEAR, QUADRATIC, SMOOTH, SQUARE_ROOT, Loss


class Trait(Enum):
    """Something that a problem has or a call asks for. Its value names it in messages."""

    SQUARED_LOSS = "the squared loss"
    SMOOTH_LOSS = "a smooth loss, such as the logistic"
    PIECEWISE_LOSS = "the hinge, absolute or quantile loss"
    SQUARE_ROOT_LOSS = "the square-root loss"
    SEVERAL_TARGETS = "several targets"
    CLUSTERS = "clusters"
    COEFFICIENT_CONSTRAINTS = "constraints on coefficients"
    SMOOTH_BOUNDS = "signs or bounds under a smooth loss"
    OWN_DISPERSIONS = "a dispersion for each subset"
    PENALTY = "a penalty's global minimum"
    CHECKPOINT = "a checkpoint"
    SCHEDULER = "a Dask scheduler"
    PROOF = "a proof file"
    MIP_CONTROLS = "raw, solver_options, solver_seed or node_limit"
    HIGHS = "the backend HiGHS"
    OTHER_BACKEND = "SCIP or another backend"


_LOSSES = {
    QUADRATIC: Trait.SQUARED_LOSS,
    SMOOTH: Trait.SMOOTH_LOSS,
    PIECEWISE_LINEAR: Trait.PIECEWISE_LOSS,
    SQUARE_ROOT: Trait.SQUARE_ROOT_LOSS,
}
_EVERY_SOLVER = {Trait.SQUARED_LOSS, Trait.PIECEWISE_LOSS, Trait.SEVERAL_TARGETS, Trait.COEFFICIENT_CONSTRAINTS}
_EVERY_MIP = _EVERY_SOLVER | {Trait.MIP_CONTROLS, Trait.OTHER_BACKEND}
_NATIVE_ONLY = {
    Trait.CLUSTERS,
    Trait.SMOOTH_BOUNDS,
    Trait.OWN_DISPERSIONS,
    Trait.CHECKPOINT,
    Trait.SCHEDULER,
    Trait.PROOF,
}

SOLVERS = {
    "native": _EVERY_SOLVER | _NATIVE_ONLY | {Trait.SMOOTH_LOSS, Trait.PENALTY},
    "big_m": _EVERY_MIP | {Trait.HIGHS, Trait.PENALTY},
    "sos1": _EVERY_MIP,  # HiGHS has no SOS constraints
    "perspective": _EVERY_MIP,  # nor cones
    "cutting_plane": _EVERY_MIP | {Trait.HIGHS, Trait.SMOOTH_LOSS},
}

# These are for least squares with one target, whichever method fits it. Each has the further traits that it excludes.
LEAST_SQUARES_ONLY: dict[Trait, set[Trait]] = {
    Trait.CLUSTERS: set(),  # the likelihood is profiled in closed form
    Trait.COEFFICIENT_CONSTRAINTS: set(),  # a refit is a quadratic program
    Trait.PROOF: {Trait.CLUSTERS, Trait.COEFFICIENT_CONSTRAINTS},  # the checker knows no bound for those
    Trait.PENALTY: {Trait.CLUSTERS, Trait.PROOF},  # its bound needs one fixed quadratic
}


# What only some losses take: the test of a loss, and the refusal.
OF_THE_LOSS: dict[str, tuple[Callable[[Loss], bool], str]] = {
    "offset": (lambda loss: loss.smooth or loss.in_units_of_y, "The {} loss takes no offset."),
    "strata": (
        lambda loss: loss.survival,
        "Strata are for the cox loss, not for the {} loss. Use the column as a factor.",
    ),
}


def check_loss(loss: Loss, **present: bool) -> None:
    """Refuse what this loss does not take. Each keyword is a key of `OF_THE_LOSS`."""
    for name, (takes, refusal) in OF_THE_LOSS.items():
        if present.get(name) and not takes(loss):
            raise InputError(refusal.format(loss.name))


def traits_of(loss: Loss, targets: int = 1, backend: str = "auto", **present: object) -> set[Trait]:
    """Return the traits of a call. Each keyword names one more in lower case, which counts if its value is true."""
    traits = {_LOSSES[loss.family], *(Trait[name.upper()] for name, value in present.items() if value)}
    if targets > 1 and loss.quadratic:
        traits.add(Trait.SEVERAL_TARGETS)
    if backend != "auto":
        traits.add(Trait.HIGHS if backend == "highs" else Trait.OTHER_BACKEND)
    return traits


def able_solvers(traits: Collection[Trait]) -> list[str]:
    return [solver for solver, taken in SOLVERS.items() if taken.issuperset(traits)]


def _named(trait: Trait, loss: Loss) -> str:
    return f"the {loss.name} loss" if trait in _LOSSES.values() else trait.value


def check_combination(traits: Collection[Trait], loss: Loss, *ways_out: str) -> None:
    """Refuse traits that no method takes together."""
    for trait, excluded in LEAST_SQUARES_ONLY.items():
        if trait not in traits:
            continue
        if Trait.SQUARED_LOSS not in traits:
            cause = f"With {trait.value} the loss must be the squared loss, not the {loss.name} loss."
            if trait is Trait.COEFFICIENT_CONSTRAINTS and Trait.SMOOTH_LOSS in traits:
                cause += " A smooth loss with one coefficient for each column takes signs and bounds."
            raise InputError(cause, *ways_out)
        if Trait.SEVERAL_TARGETS in traits:
            raise InputError(f"With {trait.value} there must be one target, but y has several columns.", *ways_out)
        for other in Trait:
            if other in excluded and other in traits:
                raise InputError(f"No solver takes {trait.value} together with {other.value}.", *ways_out)


def check_solver(solver: str, traits: Collection[Trait], loss: Loss) -> None:
    """Refuse a solver that lacks one of the traits, and name those that have them all."""
    lacking = [trait for trait in Trait if trait in traits and trait not in SOLVERS[solver]]
    if not lacking:
        return
    who = "The native search" if solver == "native" else solver
    cause = f"{who} does not take {_named(lacking[0], loss)}"
    if lacking == [Trait.HIGHS] and Trait.OTHER_BACKEND in SOLVERS[solver]:
        cause += ", but runs on backend='scip'"
    if able := able_solvers(traits):
        names = " or ".join("the native search, solver='native'" if name == "native" else repr(name) for name in able)
        raise InputError(f"{cause}. Use {'' if able[0] == 'native' else 'solver='}{names}.")
    rest = [trait for trait in Trait if trait in traits and not able_solvers({lacking[0], trait})]
    others = " or ".join(_named(trait, loss) for trait in rest)
    only = "the native search does" if able_solvers(lacking[:1]) == ["native"] else "other solvers do"
    raise InputError(f"{cause}; {only}, but not with {others}.")


def as_markdown() -> str:
    """Return the table for the docs."""
    lines = [f"| takes | {' | '.join(f'`{solver}`' for solver in SOLVERS)} |", "|---" * (len(SOLVERS) + 1) + "|"]
    for trait in filter(lambda trait: able_solvers({trait}), Trait):
        lines.append(f"| {trait.value} | {' | '.join('yes' if trait in row else 'no' for row in SOLVERS.values())} |")
    return "\n".join(lines)
