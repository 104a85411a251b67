"""The tolerances that decide rank, exactness, ties, feasibility and what a bound may claim.

The stopping rule of an iteration on which no certificate rests stays beside that iteration. The checker of proofs has
its own tolerances, since it must be independent.
"""

from subsetopt.numerics.arrays import EPS

# Numerical rank. Lengths are those of standardised columns.
RANK_TOLERANCE = 128 * EPS  # the least distance at which a refit can tell a column from the others
ARITHMETIC = 0.25  # the share of a column's resolution that bounds what arithmetic does to it
NEVER_ROUNDING = 1e-2  # a longer residual of a column is never rounding, whatever its shares
CLEAR_DIRECTION = 1e-9  # a larger singular value cannot be mistaken for a dependency in any subset
NEAR_DEPENDENT = 1e-5  # a column this close to the others is nearly dependent, provided that ...
NEAR_DEPENDENT_GAP = 1e-3  # ... it is this much closer than the one before, and so not part of a smooth decline
SLIGHT_SHARE = 1e-8  # a share in a dependency that explains less than this may be missing from a subset
DISTINCT_COLUMN = 1e-6  # with a column closer to the others, a subset could lean into a discarded direction
LEAST_NULL_ENTRY = 1e-4  # of a null vector's largest entry; dividing by less would magnify its rounding too much
REDUNDANT_DISTANCE = 1e-6  # a feature this close to a subset's span is refitted, to see whether it is redundant
SHARED_DIRECTION = 1e-6  # parts of null vectors in one factor that differ by less count as one direction
DUPLICATE_SHARE = 1 / 16  # of their resolution: duplicates this near are covered by every bound's margin
CLUSTER_DIRECTION = 1e-10  # of a cluster's largest eigenvalue: a smaller one of its random effects is 0
CLEAR_PIVOT = 1e-12  # a pivot of Newton's Hessian must be this share of the square of what went into it
HESSIAN_SHARES = (1e-9, 1e-12, 1e-15)  # in turn, the shares in a dependency there that are taken for rounding
HEURISTIC_PIVOT = 1e-11  # a heuristic on a Gram matrix passes over a column with less squared length left
SWEPT_PIVOT = 1e-10  # the same where whole features are swept in and out, which gathers more rounding
PROJECTED_PIVOT = 1e-9  # with less squared length left than this, a refit decides what a column adds
INFERENCE_RANK = 1e-7  # confidence intervals take a smaller singular value for 0, as R's lm does

# What weights may hide; see `core.rank_guard`.
SAFE_RISK = 0.5  # leaves room for the rounding in the risk itself
MILD_SHRINKAGE = 1e-2  # weights that leave every direction this share of its length are mild
DAMPING_RIDGE = 1e-9  # with this ridge, no difference within the resolution moves a value by 1e-9 of itself

# Exact fits and separation. Values are shares of the empty model's.
EXACT_LENGTH = 1e-6  # a longer residual of y is never rounding
ROUNDED_SQUARES = 1e-26  # a sum of squares that is rounding alone
NEGLIGIBLE_VALUE = 1e-13  # a Gram matrix cannot tell a smaller value from 0, and only such a fit can be exact
EXACT_RESIDUAL = 64 * EPS  # relative to the centred terms; a smaller residual is rounding, under every loss
WHOLE_LEVERAGE = 1e-9  # a leverage this close to 1 cannot be told from it by subtracting
IN_SPAN = 1e-11  # the most that rounding is taken to explain of the distance of a row's indicator from a model's span
VANISHED_RATE = 1e-7  # a row whose gradient and curvature are both below this may be separated

# Refits and bounds. These are relative.
SETTLED_REFIT = 1e-10  # the distance between value and lower bound at which an iterative refit ends
SETTLED_PROFILE = 5e-11  # the same for the search over a nuisance parameter
SETTLED_PROGRAM = 1e-9  # the same under constraints on coefficients
ROUGH_REFIT = 2e-10  # a refit whose error may exceed this is too rough to settle a close call
FEW_OPERATIONS = 16 * EPS  # the error allowed for a few operations on well-conditioned numbers
MINORANT_SLACK = 1e-13  # for the rounding in the terms of an interval's bound
MOST_NOISE_SLACK = 1e-6  # that one noisy column may take off every bound; the rest comes off its diagonal entry
LARGEST_SLACK = 1e-3  # with more noise than this off every value, the semidefinite bound is not tried
REFUTED = 1e-5  # a bound this far above an attained value is wrong, and not merely rounded

# Ties between scores. These are relative.
TIED_INCUMBENT = 1e-13  # of scores that differ by rounding alone, the one found first stays
TIED_RIVALS = 1e-9  # rivals whose scores differ by less share a place
RIVALS_PADDING = 1e-8  # a list's search looks this much further, so that rounding at its edge loses nothing
IMPROVEMENT = 1e-10  # a local search's move must lower the score by this much
TIED_CHANGE = 1e-11  # of moves whose changes of the score are this close, the first is made
TIED_SCORE = 4e-16  # the same for the scores themselves

# Feasibility, relative to the terms of a constraint.
SELECTION_TOLERANCE = 1e-12  # so that costs of 0.1 and 0.2 fit a budget of 0.3
PROPAGATION_ROUNDING = 1e-14  # it only ever keeps a feature free
COEFFICIENT_TOLERANCE = 1e-13  # by which a refit may miss a constraint on coefficients
BIG_M_ROUNDING = 1e-9  # allowed for where a big-M is derived from such a constraint

# MIP solvers, which work to about 1e-7.
MIP_FEASIBILITY = 1e-6  # of a user's row with continuous variables, which only a solver can satisfy
MIP_SLACK = 1e-5  # comes off a solver's bound, in the model's scale
MIP_LEAST_BOUND = 1e-7  # beside values of 1, a solver cannot tell a smaller one from 0
MIP_LEAST_VALUE = 1e-6  # the least value at which a solver still tells subsets apart in a written model
MIP_LEAST_WEIGHT = 1e-8  # beside a weight of 1, a solver may take a smaller one for 0
MIP_COEFFICIENT = 3e3  # standardised: with a larger one, a classifier's bound may be far off
MIP_DIRECTION = 3e-5  # a solver may miss the models that use a direction with a smaller singular value ...
MIP_LEAST_RIDGE = 1e-8  # ... unless every column has this ridge
BIG_M_DIRECTION = 1e-3  # the least singular value from which a usable big-M can be proved
BIG_M_RIDGE = 1e-7  # or else the least ridge
