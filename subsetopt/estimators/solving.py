"""The parameters of every exact solve."""

from typing import ClassVar

from subsetopt.estimators.base import LinearModel
from subsetopt.estimators.declaring import parameters


@parameters
class Certifying(LinearModel):
    """A method whose fits come with a certificate.

    Parameters
    ----------
    time_limit : float or None
        Seconds for the whole call.
    """

    time_limit: float | None = 60.0

    certifies: ClassVar[bool] = True


@parameters
class Searching(Certifying):
    """One that may run the native search.

    Parameters
    ----------
    n_jobs : int or None
        Threads for the native search, whose answer does not depend on them, or for a solver that is reached through
        Pyomo; -1 is every core.
    verbose : bool, int or None
        None shows progress on a terminal only; 2 adds a MIP solver's log.
    """

    n_jobs: int | None = None
    verbose: bool | int | None = None
