"""The anytime-valid test of "fails with probability at most `rate`", and its bounds.

A bettor stakes a fixed share of their wealth on each run failing, at odds that are fair when
the failure probability is `rate`. Averaged over the stakes, wealth is a nonnegative
supermartingale under every probability up to `rate`, so by Ville's inequality it ever reaches
1/alpha with probability at most alpha, whenever one chooses to look.
"""

import bisect
import math
from dataclasses import dataclass

import numpy as np

# Staking everything is best against a learner that always fails, so it gets the most weight.
_ALL_IN_WEIGHT = 0.3
_STAKES = 0.85 * 2.0 ** (-np.arange(24) / 2)
_WEIGHTS = (1 - _ALL_IN_WEIGHT) * _STAKES**0.25 / (_STAKES**0.25).sum()
_LOG_WEIGHTS, _LOG_KEPT = np.log(_WEIGHTS), np.log1p(-_STAKES)
_BOUND_STEPS = 2**30

DOUBT_LEVEL = 1e-3
"""A promise that holds is left inconclusive with at most this probability."""


@dataclass(frozen=True)
class Tally:
    """Independent runs of one fixed experiment, and how many of them failed."""

    runs: int = 0
    failures: int = 0

    def plus(self, failures: int, runs: int = 1) -> "Tally":
        return Tally(self.runs + runs, self.failures + failures)

    def log_wealth(self, rate: float) -> float:
        """The log of the evidence that the failure probability is above `rate`."""
        if rate <= 0:
            return math.inf if self.failures else 0.0
        passes = self.runs - self.failures
        gains = self.failures * np.log1p(_STAKES * (1 - rate) / rate)
        mixed = np.logaddexp.reduce(_LOG_WEIGHTS + gains + passes * _LOG_KEPT)
        all_in = -math.inf if passes else math.log(_ALL_IN_WEIGHT) - self.runs * math.log(rate)
        return float(np.logaddexp(mixed, all_in))

    def refutes(self, rate: float, alpha: float) -> bool:
        return rate < 1 and self.log_wealth(rate) >= -math.log(alpha)

    def lower_bound(self, alpha: float) -> float:
        """The failure probability is at least this, except with probability `alpha`."""
        # Wealth falls as the rate rises, so the refuted rates are an interval from 0.
        refuted_steps = bisect.bisect_left(
            range(1, _BOUND_STEPS), True, key=lambda s: not self.refutes(s / _BOUND_STEPS, alpha)
        )
        return refuted_steps / _BOUND_STEPS

    def upper_bound(self, alpha: float) -> float:
        """The failure probability is at most this, except with probability `alpha`."""
        return 1 - Tally(self.runs, self.runs - self.failures).lower_bound(alpha)


def runs_to_refute(rate: float, alpha: float) -> int:
    """The fewest runs that can refute `rate`, which they do by all failing."""
    return bisect.bisect_left(range(2**40), True, key=lambda n: Tally(n, n).refutes(rate, alpha))


def suspect_level(alpha: float, position: int) -> float:
    """The level for the `position`-th suspect, from 1. All of them together spend alpha/2."""
    return alpha / (2 * position * (position + 1))


def runs_to_confirm(seen: float, rate: float, log_wealth: float) -> float:
    """About how many runs that fail at the rate `seen` gain so much evidence against `rate`."""
    if seen <= rate or rate <= 0:
        return math.inf if seen <= rate else 1
    passing = (1 - seen) * math.log((1 - seen) / (1 - rate)) if seen < 1 else 0
    return math.ceil((log_wealth + 2) / (seen * math.log(seen / rate) + passing))
