"""A threshold on any score, with a finite-sample bound on rejection, or on the error below it.

The held-out rows are independent of the score. So if k of n are let above the threshold, the mass
above it is at most the k+1-th smallest of n uniform draws, which has a beta distribution.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from scipy import special

from pqverify.engine.arrays import Floats, Mask
from pqverify.engine.sequential import binomial_upper_bound

# A threshold is some row's score. This is added, so that rounding cannot reject that row's copies.
ROUNDING = 1e-9
# One row in so many is held out: usually, and at most.
_USUAL_ONE_IN, _AT_MOST_ONE_IN, _ENOUGH_ROWS = 5, 2, 4000
# Each threshold that is tested for its error takes a share of the confidence.
_THRESHOLDS, _ENOUGH_FOR_ERROR = 16, 20_000


class Calibration(NamedTuple):
    """Rows that score above `threshold` have training mass at most `bound`."""

    threshold: float
    bound: float


def min_held_out(rate: float, confidence: float) -> int:
    """The fewest rows of which one falls in a region of mass `rate`, with this confidence."""
    return math.ceil(math.log1p(-confidence) / math.log1p(-rate))


def rows_needed(rate: float, confidence: float) -> int:
    return _AT_MOST_ONE_IN * min_held_out(rate, confidence)


def held_out_count(rows: int, rate: float, confidence: float) -> int:
    """A fifth, up to a cap; up to a half if the bound needs it; none if that would be no use."""
    least = min_held_out(rate, confidence)
    usual = min(rows // _USUAL_ONE_IN, max(_ENOUGH_ROWS, 10 * least))
    count = min(max(usual, least), rows // _AT_MOST_ONE_IN)
    # A new row tops all of n others with probability 1/(n+1).
    return count if count >= least or (count + 1) * rate >= 1 else 0


@functools.lru_cache(8)
def _bounds(count: int, confidence: float) -> Floats:
    """The bound for each number of rows that may be let above the threshold, from 0."""
    above = np.arange(count)
    return np.asarray(special.betaincinv(above + 1, count - above, confidence))


def calibrate(scores: Floats, rate: float, confidence: float, min_threshold: float) -> Calibration:
    """The lowest threshold, down to `min_threshold`, whose bound is within `rate`.

    With too few scores for that, it is their largest, with the weaker bound that this has.
    """
    count = len(scores)
    if not count:
        return Calibration(math.inf, 0.0)
    bounds = _bounds(count, confidence)
    allowed = max(0, int(np.searchsorted(bounds, rate, side="right")) - 1)
    # A fixed floor has its own Clopper-Pearson bound, and only one of the two can be the looser.
    spent = min(allowed, int((scores > min_threshold).sum()))
    threshold = max(float(np.sort(scores)[count - 1 - allowed]), min_threshold)
    return Calibration(threshold, float(bounds[spent]))


def held_out_for_error(rows: int) -> int:
    """An error is bounded by the selected rows alone, so more are held out for it."""
    return min(2 * rows // 5, _ENOUGH_FOR_ERROR)


def calibrate_error(
    scores: Floats, wrong: Mask, max_error: float, ratio_bound: float, confidence: float
) -> Calibration:
    """The highest threshold that is shown to keep P_test[wrong | selected] within `max_error`.

    The rows come in random order. The first tenth propose thresholds, and the others test them from
    the lowest up. One that passes hands its level on (the fallback procedure of Wiens, 2003).

    With a density ratio of at most B, the worst test distribution weighs mistakes B times, then
    abstentions. Its error is within e if P[selected and wrong] + e P[not selected] <= e / B.
    """
    if (first := math.ceil(len(scores) / 10)) == len(scores):
        return Calibration(-math.inf, 1.0)
    shares = np.arange(1, _THRESHOLDS) / _THRESHOLDS
    proposed = np.quantile(scores[:first], shares[shares > 1 - 1 / ratio_bound]) + ROUNDING
    thresholds, scores, wrong = [*np.unique(proposed), math.inf], scores[first:], wrong[first:]
    share, level = (1 - confidence) / len(thresholds), 0.0
    best = Calibration(-math.inf, 1.0)
    for threshold in thresholds:
        selected, level = scores <= threshold, level + share
        mistakes, count = int((wrong & selected).sum()), int(selected.sum())
        if ratio_bound == 1 or threshold == math.inf:
            error, rejected = binomial_upper_bound(mistakes, count, level), 0.0
        else:
            error = binomial_upper_bound(mistakes, count, level / 2)
            rejected = binomial_upper_bound(len(scores) - count, len(scores), level / 2)
        loss = error * (1 - rejected) + max_error * rejected
        if rejected < 1 and loss <= max_error / ratio_bound:
            bound = binomial_upper_bound(len(scores) - count, len(scores), share)
            best = Calibration(float(threshold), bound * (threshold < math.inf))
        else:
            level = 0.0
    return best
