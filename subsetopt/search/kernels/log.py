"""Logging the compiled search's steps for a proof. If the log's arrays are empty, these functions do nothing."""

from subsetopt.checker.format import Step
from subsetopt.numerics.compiled import inlined
from subsetopt.search.kernels.state import POINT, Log, Tree

BRANCH, CLOSE, DROP, SCAN, RULES = (int(step) for step in (Step.BRANCH, Step.CLOSE, Step.DROP, Step.SCAN, Step.RULES))
DEFER, DEFER_OLDEST, PERSPECTIVE = (int(step) for step in (Step.DEFER, Step.DEFER_OLDEST, Step.PERSPECTIVE))


@inlined
def note(log: Log, code: int) -> None:
    if len(log.codes):
        log.codes[log.used.codes] = code
        log.used.codes += 1


@inlined
def note_point(log: Log, tree: Tree, depth: int) -> None:
    """Log the nonzero entries of the perspective bound's point."""
    if len(log.codes):
        used = log.used
        point = tree.levels[depth, POINT]
        first = used.codes + 2
        log.codes[first - 2] = PERSPECTIVE
        used.codes = first
        for column in range(len(point)):
            if point[column] != 0:
                log.codes[used.codes], log.numbers[used.numbers] = column, point[column]
                used.codes, used.numbers = used.codes + 1, used.numbers + 1
        log.codes[first - 1] = used.codes - first


@inlined
def is_full(log: Log, tree: Tree) -> bool:
    """Is there room left only for one more point, and for handing every node back?"""
    return 0 < len(log.codes) < log.used.codes + tree.levels.shape[2] + 2 * len(tree.nodes) + 20
