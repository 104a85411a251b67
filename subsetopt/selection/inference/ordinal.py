"""What each row adds to the gradient of the proportional odds model, once the thresholds have followed."""

from __future__ import annotations

import numpy as np
from scipy.special import expit

from subsetopt.numerics.arrays import Floats


def efficient_scores(columns: Floats, grades: Floats, weights: Floats, linear: Floats, thresholds: Floats) -> Floats:
    """Return each row's score for the coefficients, less its regression on the scores for the thresholds."""
    codes = grades.astype(int)
    count = len(thresholds)
    ends = np.concatenate([[-np.inf], thresholds, [np.inf]])
    upper, lower = np.eye(count + 1, count)[codes], np.eye(count + 1, count, -1)[codes]
    rates = 1 / np.expm1(np.minimum(np.diff(ends), 700.0))[codes]
    above, below = expit(linear - ends[codes + 1]), expit(ends[codes] - linear)
    terms = [  # how the parameters move each term's argument, with minus its slope and its curvature there
        (np.hstack([-columns, upper]), above, above * (1 - above)),
        (np.hstack([columns, -lower]), below, below * (1 - below)),
        (np.hstack([0 * columns, upper - lower]), rates, rates * (1 + rates)),
    ]
    scores = np.sum([moves * pull[:, None] for moves, pull, _ in terms], axis=0)
    hessian = np.sum([moves.T * (weights * curvature) @ moves for moves, _, curvature in terms], axis=0)
    following = np.linalg.lstsq(hessian[-count:, -count:], hessian[-count:, :-count])[0]
    return np.asarray(scores[:, :-count] - scores[:, -count:] @ following)
