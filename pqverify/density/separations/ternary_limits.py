"""The best that any learner can do on the ternary class (Proposition 4.6).

Against k examples the adversary makes symbol i special, and the target, with probability in
proportion to rate(i)^k. Whatever the sample, all the symbols that match its labels are then
equally likely.
"""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from pqverify.density.separations.ternary import OFFSET, as_rates
from pqverify.engine.arrays import Floats, Rng
from pqverify.engine.errors import InputError, require_count, require_probability
from pqverify.engine.exactness import as_decimal

MAX_SAMPLES = 100
_SUMMED = 2**14
_MAX_SIMULATED = 10**7


def exact_proper_success(rates: Sequence[float | Fraction], samples: int) -> Fraction:
    """The best chance of naming the target, among symbols with these rates.

    Examples
    --------
    >>> exact_proper_success([Fraction(1, 8), Fraction(1, 9), Fraction(1, 10)], 2)
    Fraction(4860, 4921)
    """
    require_count("samples", samples, most=MAX_SAMPLES)
    matches = [rate ** int(samples) for rate in as_rates(rates)]
    return (1 - math.prod(1 - match for match in matches)) / sum(matches, Fraction(0))


def _match_chances(prefix: int, samples: int) -> Floats:
    require_count("samples", samples, most=MAX_SAMPLES)
    return np.log2(np.arange(1, prefix + 1) + OFFSET) ** -float(samples)


def _log_tail_sum(prefix: int, power: int) -> float:
    """The log of the sum of rate^power past the summed symbols, by the midpoint rule."""
    from scipy.integrate import quad

    low, high = (math.log(2 * (end + OFFSET) + 1) - math.log(2) for end in (_SUMMED, prefix))
    logs = [u - power * math.log(u / math.log(2)) for u in (low, high)]
    peak = max(logs)  # The integrand is log-convex, so it peaks at an end.
    area = quad(
        lambda u: math.exp(u - power * math.log(u / math.log(2)) - peak),
        low,
        high,
        points=np.clip([low + 50, high - 50], low, high),
    )[0]
    return peak + math.log(area) if area else -math.inf


def best_proper_success(prefix: int, samples: int) -> float:
    """`exact_proper_success` on the first `prefix` symbols, however many they are.

    Examples
    --------
    >>> round(best_proper_success(10**4, 2), 7)
    0.0139639
    """
    require_count("prefix", prefix)
    matches = _match_chances(min(prefix, _SUMMED), samples)
    log_total, log_hazard = math.log(matches.sum()), math.log(-np.log1p(-matches).sum())
    if prefix > _SUMMED:
        tail = _log_tail_sum(int(prefix), samples)
        # Where the squares add anything, higher powers leave exp(-hazard) at 0 all the same.
        squares = _log_tail_sum(int(prefix), 2 * samples) - math.log(2)
        log_total = np.logaddexp(log_total, tail)
        log_hazard = np.logaddexp.reduce([log_hazard, tail, squares])
    return min(1.0, -math.expm1(-math.exp(min(log_hazard, 700))) * math.exp(-log_total))


def sampled_proper_success(prefix: int, samples: int, rng: Rng, draws: int = 1000) -> Floats:
    """Independent, unbiased estimates of that rate, from the sets of matching symbols alone."""
    require_count("prefix", prefix, most=_MAX_SIMULATED)
    require_count("draws", draws, most=10**6)
    matches = _match_chances(prefix, samples)
    targets = rng.choice(prefix, size=draws, p=matches / matches.sum())
    rivals = []
    for target in targets:  # Few symbols match, so thin those that match at the highest rate.
        offered = rng.choice(prefix, rng.binomial(prefix, matches[0]), replace=False)
        kept = rng.random(len(offered)) * matches[0] < matches[offered]
        rivals.append((kept & (offered != target)).sum())
    successes: Floats = 1 / (1 + np.array(rivals))
    return successes


def most_targets_served(least_rate: Fraction, epsilon: float | Fraction) -> Fraction:
    """By Bessel's inequality, no predictor is within `epsilon` of more targets than this."""
    if not 0 <= epsilon < 1 / 2:
        raise InputError(f"epsilon must be at least 0 and below 1/2, not {epsilon!r}")
    return 1 / (2 * least_rate * (1 - 2 * as_decimal(epsilon)) ** 2)


def learner_success_bound(prefix: int, samples: int, epsilon: float | Fraction) -> Fraction:
    """No learner, proper or not, comes within `epsilon` more often on the first `prefix` symbols.

    The bound is not tight, and on short prefixes it is above 1.
    """
    require_count("prefix", prefix)
    require_count("samples", samples, most=MAX_SAMPLES)
    least_rate = Fraction(1, (int(prefix) + OFFSET - 1).bit_length())
    return most_targets_served(least_rate, epsilon) / (int(prefix) * least_rate ** int(samples))


def hard_prefix(samples: int, epsilon: float | Fraction, success: float | Fraction) -> int:
    """A number of symbols on which no learner succeeds with probability above `success`."""
    require_probability("success", success)
    prefix = OFFSET
    while learner_success_bound(prefix, samples, epsilon) > as_decimal(success):
        prefix = 2 * prefix + OFFSET
    return prefix
