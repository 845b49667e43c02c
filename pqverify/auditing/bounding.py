"""Deciding that an expected loss is over its limit, when each measurement of it may be random.

No number of agreeing repeats proves that a predictor tosses no coins, so none is assumed not to.
"""

import math
from collections.abc import Callable

# The chance of wrongly calling a run a failure, as a share of delta.
LEEWAY_SHARE = 1 / 50
_MOST_REPEATS = 12_000
_STAKES, _FIRST_WEALTH = (1.0, 0.4, 0.1), (0.6, 0.2, 0.2)
_HOPELESS = 0.01


def within_reach(ratio: float, leeway: float) -> bool:
    """Whether `exceeds` can ever accept a loss of `ratio` times the limit."""
    return ratio > 1 and _MOST_REPEATS * math.log(ratio) > -math.log(leeway * _FIRST_WEALTH[0])


def exceeds(measure_ratio: Callable[[], float], leeway: float) -> bool:
    """True with probability at most `leeway` if each measurement has a mean of at most 1.

    Wealth from betting on the measurements is then a supermartingale (Ville's inequality).
    """
    wealth: tuple[float, ...] = _FIRST_WEALTH
    for _ in range(_MOST_REPEATS):
        gain = measure_ratio() - 1
        wealth = tuple([w * (1 + stake * gain) for w, stake in zip(wealth, _STAKES, strict=True)])
        if not _HOPELESS < sum(wealth) < 1 / leeway:
            break
    return sum(wealth) >= 1 / leeway
