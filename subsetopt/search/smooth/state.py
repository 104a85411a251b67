"""The arrays and records that the search for a smooth loss works in. Features are numbered as in its block."""

from typing import NamedTuple

from subsetopt.constraints.callbacks import SideConstraints
from subsetopt.constraints.propagation import IN, OUT
from subsetopt.core.newton.state import Fitting
from subsetopt.numerics.arrays import Bools, Floats, Ints
from subsetopt.numerics.compiled import kernel
from subsetopt.numerics.jit.structs import by_reference
from subsetopt.numerics.records import record_type
from subsetopt.search.kernels.state import Record, Records

# Rows of `Tree.levels[depth]`.
STATE = 0  # IN, OUT or FREE
WITHOUT = 1  # a bound on the node's subsets that lack the feature
RANK = 2  # the least rank that the feature adds to a subset that needs it
GAIN = 3  # about what it would take off the value of the included features
ALONE = 4  # a bound on the included features with it
LEVEL_ROWS = 5

# Rows of `Tree.estimates`, which hold for the fit of the full model that is in place.
COST = 0  # about what dropping the feature would add
GUIDE = 1  # the same for branching, as if no column were dependent or left out
TRIED = 2  # the rise that its drop was last asked to prove

# The two rows of `Tree.points[depth]`, from which the next fits start.
WHOLE, PART = 0, 1

NODE = record_type(
    [
        ("bound", "f8"),  # on the value of every subset below
        ("included_bound", "f8"),  # a bound on the included features alone, or -1 until GAIN and ALONE are filled
        ("size", "i8"),  # included features
        ("rank", "i8"),  # at least theirs, in a subset that needs them all
        ("fewest", "i8"),  # subsets that add fewer features than this are settled
        ("picks", "i8"),  # and so are those that add more than this
        ("free", "i8"),
        ("branch", "i8"),  # the feature that the next level has included
    ]
)

RUN = record_type(
    [
        ("budget", "f8"),
        ("tolerance", "f8"),  # a Newton step that would gain less is not taken
        ("empty", "f8"),  # the value with no feature
        ("suspect_bound", "f8"),  # on the value of `Tree.suspect`
        ("nodes", "i8"),
        ("depth", "i8"),
        ("shallowest", "i8"),  # shallower nodes have been handed back
        ("intercepts", "i8"),
        ("extras", "i8"),  # the last directions, which only the full model holds
        ("penalized", "?"),
        ("fresh", "?"),  # the full model that is in place is that of the deepest node
        ("measured", "?"),  # and so is its Newton system
        ("suspect", "?"),  # `Tree.suspect` waits for a refit
    ]
)


@by_reference
class Tree(NamedTuple):
    run: Record
    whole: Fitting  # of the included and the free features
    part: Fitting  # of the included ones, and perhaps one more
    spans: Ints  # each feature's first direction, and how many it has
    places: Ints  # where its directions are listed in `whole`
    limits: Floats  # by size and rank: the value that a subset must be below to be of interest
    nodes: Records
    levels: Floats
    points: Floats
    estimates: Floats
    spreads: Floats  # of each direction: the share of the rows that it moves
    small: Floats  # scratch for one feature's block
    suspect: Bools  # a subset that no bound rules out
    side: SideConstraints


@kernel
def limit_with(tree: Tree, depth: int, picks: int, rank: int) -> float:
    """Return the value that a subset must be below if it adds `picks` features, and at least this rank."""
    node = tree.nodes[depth]
    return tree.limits[node.size + picks, min(node.rank + rank, tree.limits.shape[1] - 1)]


@kernel
def include(tree: Tree, depth: int, feature: int) -> None:
    node = tree.nodes[depth]
    tree.levels[depth, STATE, feature] = IN
    node.size, node.rank = node.size + 1, node.rank + int(tree.levels[depth, RANK, feature])
    node.fewest, node.picks, node.free, node.included_bound = (
        max(node.fewest - 1, 0),
        node.picks - 1,
        node.free - 1,
        -1.0,
    )


@kernel
def exclude(tree: Tree, depth: int, feature: int) -> None:
    node = tree.nodes[depth]
    tree.levels[depth, STATE, feature] = OUT
    node.free, node.bound = node.free - 1, max(node.bound, tree.levels[depth, WITHOUT, feature])
    tree.run.fresh = tree.run.measured = False
