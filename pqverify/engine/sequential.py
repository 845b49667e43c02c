"""The anytime-valid test that a mean of nonnegative scores is at most `allowed`, and its bounds.

A failure rate is the mean of scores that are 0 or 1, so one test serves rates and means. A bettor
stakes a fixed share of their wealth on each score, at odds that are fair when the mean is
`allowed`. Averaged over the stakes, wealth is a nonnegative supermartingale under every mean up to
`allowed`, so by Ville's inequality it ever reaches 1/alpha with probability at most alpha,
whenever one chooses to look. The less the scores vary, the larger the stake that wins, which is
how the test adapts to their variance.
"""

import bisect
import math
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import TypeAlias

import numpy as np

from pqverify.engine.arrays import Floats

Scores: TypeAlias = tuple[tuple[float, int], ...]
"""Each score, and how many independent trials had it."""

DOUBT_LEVEL = 1e-3
"""A promise that holds is left inconclusive with at most this probability."""

# Staking everything is best against a learner that always fails, so it gets the most weight.
_ALL_IN_WEIGHT = 0.3
_PARTIAL = 0.85 * 2.0 ** (-np.arange(24) / 2)
_STAKES = np.append(_PARTIAL, 1)
_LOG_WEIGHTS = np.log(
    np.append((1 - _ALL_IN_WEIGHT) * _PARTIAL**0.25 / (_PARTIAL**0.25).sum(), _ALL_IN_WEIGHT)
)
_BOUND_STEPS = 2**40
# Stand in for 0, so that no logarithm is infinite. One score over a bound of 0 still refutes it.
_TINY, _MAX_RATIO = 1e-300, 1e300


def _log_gains(counts: Mapping[float, int], allowed: float) -> Floats:
    """The log of the factor by which these scores multiply the wealth of each stake."""
    ratios = [
        min(score / max(allowed, _TINY), _MAX_RATIO) if score or allowed else 1 for score in counts
    ]
    factors = 1 - _STAKES + _STAKES * np.array(ratios)[:, None]
    return np.asarray(np.array(list(counts.values())) @ np.log(np.maximum(factors, _TINY)))


def _mixed(log_gains: Floats) -> float:
    return float(np.logaddexp.reduce(_LOG_WEIGHTS + log_gains))


def _refuted_below(counts: Mapping[float, int], level: float) -> float:
    """Wealth falls as the bound rises, so the bounds that are refuted are an interval from 0."""

    unit = max(counts) / _BOUND_STEPS

    def stands(step: int) -> bool:
        return _mixed(_log_gains(counts, step * unit)) < -math.log(level)

    return bisect.bisect_left(range(1, _BOUND_STEPS), True, key=stands) * unit


class Tally:
    """The scores of independent trials, each with a mean of at most `allowed` if all is well."""

    def __init__(self, allowed: float, scores: Iterable[tuple[float, int]] = ()) -> None:
        self.allowed, self.trials, self.total, self.squares = allowed, 0, 0.0, 0.0
        self.counts: Counter[float] = Counter()
        self._unbet: Counter[float] = Counter()
        self._gains, self._log_wealth = np.zeros(len(_STAKES)), 0.0
        self.add(scores)

    def add(self, scores: Iterable[tuple[float, int]]) -> None:
        for score, count in scores:
            self.counts[score] += count
            self._unbet[score] += count
            self.trials += count
            self.total += score * count
            self.squares += score * score * count

    @property
    def mean(self) -> float:
        return self.total / max(1, self.trials)

    @property
    def log_wealth(self) -> float:
        """The log of the evidence that the mean is over `allowed`."""
        if self._unbet:
            self._gains += _log_gains(self._unbet, self.allowed)
            self._log_wealth = _mixed(self._gains)
            self._unbet.clear()
        return self._log_wealth

    def refutes(self, level: float) -> bool:
        return self.log_wealth >= -math.log(level)

    def trials_to_refute(self, level: float) -> float:
        """About how many more trials would refute the bound, if they were like those so far."""
        missing = 2 - math.log(level) - self.log_wealth
        if self.mean <= self.allowed:
            return math.inf
        growth = float(self._gains.max()) / self.trials
        return max(1, missing) / growth if growth > 0 else math.inf

    def lower_bound(self, level: float) -> float:
        """The mean is at least this, except with probability `level`."""
        return _refuted_below(self.counts, level) if self.trials else 0.0

    def upper_bound(self, level: float) -> float:
        """The mean of scores up to 1 is at most this, except with probability `level`."""
        return 1 - Tally(0, mirrored(self.counts.items())).lower_bound(level)


def mirrored(scores: Iterable[tuple[float, int]]) -> Scores:
    """Scores that are high where these are low, for showing that a mean is within its bound."""
    return tuple((1 - score, count) for score, count in scores)


def trials_to_confirm(rate: float, allowed: float, level: float) -> float:
    """About how many trials that fail at `rate` refute `allowed`. It is exact for a rate of 1."""
    if rate <= allowed:
        return math.inf

    def refutes(trials: int) -> bool:
        counts = {1.0: rate * trials, **({0.0: (1 - rate) * trials} if rate < 1 else {})}
        return _mixed(_log_gains(counts, allowed)) >= -math.log(level)  # type: ignore[arg-type]

    return bisect.bisect_left(range(2**40), True, key=refutes)


def candidate_share(position: int) -> float:
    """The share of alpha for the candidate at this position, from 1. Together they take half."""
    return 1 / (2 * position * (position + 1))


def binomial_upper_bound(count: int, total: int, level: float) -> float:
    """Clopper and Pearson's bound on a rate. It holds only if `total` was fixed beforehand."""
    from scipy.special import betaincinv  # Most audits never need scipy.

    return float(betaincinv(count + 1, total - count, 1 - level)) if count < total else 1.0


def binomial_lower_bound(count: int, total: int, level: float) -> float:
    """Likewise, from below."""
    from scipy.special import betaincinv

    return float(betaincinv(count, total - count + 1, level)) if count else 0.0
