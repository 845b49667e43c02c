"""A threshold on any score, with a finite-sample bound on the training mass above it.

The held-out rows are independent of the score. So if k of n are let above the threshold, the mass
above it is at most the k+1-th smallest of n uniform draws, which has a beta distribution.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from pqverify.engine.arrays import Floats

_USUAL_SHARE, _MAX_SHARE, _ENOUGH_ROWS = 5, 2, 4000


class Calibration(NamedTuple):
    """Rows that score above `threshold` have training mass at most `bound`."""

    threshold: float
    bound: float


def min_held_out(rate: float, confidence: float) -> int:
    """The fewest rows of which one falls in a region of mass `rate`, with this confidence."""
    return math.ceil(math.log1p(-confidence) / math.log1p(-rate))


def rows_needed(rate: float, confidence: float) -> int:
    return _MAX_SHARE * min_held_out(rate, confidence)


def held_out_count(rows: int, rate: float, confidence: float) -> int:
    """A fifth, up to a cap; up to a half if the bound needs it; none if that would be no use."""
    least = min_held_out(rate, confidence)
    usual = min(rows // _USUAL_SHARE, max(_ENOUGH_ROWS, 10 * least))
    count = min(max(usual, least), rows // _MAX_SHARE)
    # A new row tops all of n others with probability 1/(n+1).
    return count if count >= least or (count + 1) * rate >= 1 else 0


def calibrate(scores: Floats, rate: float, confidence: float, min_threshold: float) -> Calibration:
    """The lowest threshold, down to `min_threshold`, whose bound is within `rate`.

    With too few scores for that, it is their largest, with the weaker bound that this has.
    """
    count = len(scores)
    if not count:
        return Calibration(math.inf, 0.0)
    above = np.arange(count)
    bounds = special.betaincinv(above + 1, count - above, confidence)
    allowed = max(0, int(np.searchsorted(bounds, rate, side="right")) - 1)
    # A fixed floor has its own Clopper-Pearson bound, and only one of the two can be the looser.
    spent = min(allowed, int((scores > min_threshold).sum()))
    threshold = max(float(np.sort(scores)[count - 1 - allowed]), min_threshold)
    return Calibration(threshold, float(bounds[spent]))
