"""The ternary class: an exact weak estimator and small covers, yet no learner (Theorem 4.3).

Points are endless strings over {0, 1, 2}, and hypothesis j, from 1, says whether symbol j is 1.
"""

import decimal
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from pqverify.density.families import Family, make_family
from pqverify.density.sampling import BLOCK, LazySample, Symbols
from pqverify.engine.arrays import Floats, Mask, Rng
from pqverify.engine.errors import InputError, LimitError, require_count, require_probability
from pqverify.engine.exactness import as_decimal

OFFSET = 256
FLAG_ABOVE = Fraction(5, 16)
MAX_TABULATED = 8
MIN_RADIUS = 0.001


def ternary_rate(index: int) -> float:
    """The chance that an ordinary symbol is 1, and also that it is 0. It is below 1/8.

    Parameters
    ----------
    index
        The position of the symbol, from 1.

    Returns
    -------
    float
        1/log2(`index` + 256).

    Raises
    ------
    InputError
        If `index` is not a positive whole number.
    """
    require_count("index", index)
    return 1 / math.log2(int(index) + OFFSET)


def ternary_distance(first_rate: Any, second_rate: Any) -> Any:
    """Between two different hypotheses that are 1 at these rates, independently."""
    return first_rate + second_rate - 2 * first_rate * second_rate


@dataclass(frozen=True)
class TernaryWorld:
    """Symbol `special` is a fair bit. Any other is 0 or 1 at its `ternary_rate` each, or else 2."""

    special: int

    def __post_init__(self) -> None:
        require_count("special", self.special)

    def sample(self, size: int, rng: Rng) -> LazySample:
        def draw(start: int, noise: Rng) -> Symbols:
            within = np.log1p(np.arange(BLOCK) * (1 / (start + OFFSET))) / math.log(2)
            rates = 1 / (math.log2(start + OFFSET) + within)
            if start <= self.special < start + BLOCK:
                rates[self.special - start] = 1 / 2
            tosses = noise.random((size, BLOCK))
            return np.asarray((tosses >= rates).astype(np.uint8) + (tosses >= 2 * rates))

        return LazySample(size, int(rng.integers(2**63)), draw, 1, None)

    def distance(self, first: int, second: int, rate: Callable[[int], Any] = ternary_rate) -> Any:
        if first == second or self.special in (first, second):
            return Fraction(first != second, 2)
        return ternary_distance(rate(first), rate(second))


@dataclass(frozen=True)
class TernaryEstimate:
    """The weak estimator of Proposition 4.4. It takes any symbol that is often 1 for special."""

    sample: LazySample

    def flagged(self, start: int, stop: int) -> Mask:
        ones = (self.sample.columns(start, stop) == 1).sum(axis=0)
        return np.asarray(ones > math.floor(FLAG_ABOVE * self.sample.size))

    def distance(self, first: int, second: int, rate: Callable[[int], Any] = ternary_rate) -> Any:
        if first == second or any(self.flagged(each, each + 1)[0] for each in (first, second)):
            return Fraction(first != second, 2)
        return ternary_distance(rate(first), rate(second))

    def witnessed(self, world: TernaryWorld, index: int) -> bool:
        """Whether `index` is among those whose distances to each other are exactly right."""
        return bool(self.flagged(index, index + 1)[0]) == (index == world.special)


def ternary_sample_size(delta: float) -> int:
    """Points after which any one index is witnessed, except with probability `delta`.

    Parameters
    ----------
    delta
        The probability of failure allowed.

    Returns
    -------
    int
        The size that Hoeffding's inequality gives.

    Raises
    ------
    InputError
        If `delta` is no probability.
    """
    require_probability("delta", delta)
    return math.ceil(128 / 9 * math.log(1 / delta))


@dataclass(frozen=True)
class TernaryCover:
    """The first `heavy` hypotheses, the `special` one, and one `light` one for all the others."""

    heavy: int
    special: int
    light: int

    @property
    def size(self) -> int:
        return self.heavy + 1 + (self.special > self.heavy)

    def centre(self, index: int) -> int:
        return index if index <= self.heavy or index == self.special else self.light


def ternary_cover(world: TernaryWorld, radius: float | Fraction) -> TernaryCover:
    """A cover of at most 2^(2/radius) hypotheses, for a radius from 0.001 (Proposition 4.5).

    Parameters
    ----------
    world
        The distribution under which distances are measured.
    radius
        The largest distance from a hypothesis to its centre.

    Returns
    -------
    TernaryCover
        It has a `size`, and gives the `centre` of any index.

    Raises
    ------
    InputError
        If the radius is not from 0.001 to below 1.
    """
    require_probability("radius", radius)
    if radius < MIN_RADIUS:
        raise LimitError(f"the radius {float(radius):g} is below the limit of {MIN_RADIUS}")
    exponent = 2 / as_decimal(radius)
    with decimal.localcontext(prec=math.ceil(exponent) + 50):
        first_light = math.ceil(2 ** (decimal.Decimal(exponent.numerator) / exponent.denominator))
    heavy = max(0, first_light - OFFSET - 1)
    return TernaryCover(heavy, world.special, heavy + 1 + (world.special == heavy + 1))


def as_rates(rates: Sequence[float | Fraction]) -> list[Fraction]:
    if not len(rates) or not all(0 < rate <= 1 / 2 for rate in rates):
        raise InputError(f"there must be rates, each above 0 and at most 1/2, not {rates!r}")
    return [as_decimal(rate) for rate in rates]


def ternary_family(rates: Sequence[float | Fraction]) -> Family:
    """The construction on at most 8 symbols with these rates. In row i, symbol i is special.

    Parameters
    ----------
    rates
        For each symbol, its chance of being 1, which is also its chance of being 0.

    Returns
    -------
    Family
        One hypothesis, and one distribution, per symbol.

    Raises
    ------
    InputError
        If a rate is not in (0, 1/2], or there are too many.
    """
    require_count("the number of rates", len(rates), most=MAX_TABULATED)
    laws = [np.array([rate, rate, 1 - 2 * rate]) for rate in as_rates(rates)]
    fair = np.array([Fraction(1, 2), Fraction(1, 2), Fraction(0)])
    strings = np.array(list(itertools.product(range(3), repeat=len(laws))))
    rows = [
        math.prod((fair if j == special else law)[strings[:, j]] for j, law in enumerate(laws))
        for special in range(len(laws))
    ]
    return make_family(strings.T == 1, rows, points=strings, name="the ternary class")


MAX_SAMPLES = 100
_SUMMED = 2**14


def exact_proper_success(rates: Sequence[float | Fraction], samples: int) -> Fraction:
    """The best chance of naming the target, among symbols with these rates.

    Against k examples the adversary makes symbol i special, and the target, with probability in
    proportion to rate(i)^k. All the symbols that match the labels are then equally likely.

    Parameters
    ----------
    rates
        For each symbol, its chance of being 1, which is also its chance of being 0.
    samples
        The number of examples.

    Returns
    -------
    Fraction
        The Bayes-optimal success rate.

    Raises
    ------
    InputError
        If a rate is not in (0, 1/2], or there are over 100 samples.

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

    Parameters
    ----------
    prefix
        How many symbols, from the first, may be the target.
    samples
        The number of examples.

    Returns
    -------
    float
        The success rate, to about seven digits.

    Raises
    ------
    InputError
        If `prefix` is not positive, or there are over 100 samples.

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


def max_targets_served(least_rate: Fraction, epsilon: float | Fraction) -> Fraction:
    """By Bessel's inequality, no predictor is within `epsilon` of more targets than this."""
    if not 0 <= epsilon < 1 / 2:
        raise InputError(f"epsilon must be at least 0 and below 1/2, not {epsilon!r}")
    return 1 / (2 * least_rate * (1 - 2 * as_decimal(epsilon)) ** 2)


def learner_success_bound(prefix: int, samples: int, epsilon: float | Fraction) -> Fraction:
    """No learner, proper or not, comes within `epsilon` more often on the first `prefix` symbols.

    The bound is not tight, and on short prefixes it is above 1.

    Parameters
    ----------
    prefix
        How many symbols, from the first, may be the target.
    samples
        The number of examples.
    epsilon
        The error allowed.

    Returns
    -------
    Fraction
        The bound, exactly.

    Raises
    ------
    InputError
        If `epsilon` is not below 1/2, or there are over 100 samples.
    """
    require_count("prefix", prefix)
    require_count("samples", samples, most=MAX_SAMPLES)
    least_rate = Fraction(1, (int(prefix) + OFFSET - 1).bit_length())
    return max_targets_served(least_rate, epsilon) / (int(prefix) * least_rate ** int(samples))


def hard_prefix(samples: int, epsilon: float | Fraction, success: float | Fraction) -> int:
    """A number of symbols on which no learner succeeds with probability above `success`.

    Parameters
    ----------
    samples
        The number of examples.
    epsilon
        The error allowed.
    success
        The probability of success to rule out.

    Returns
    -------
    int
        The least one of the form 2^k - 256.

    Raises
    ------
    InputError
        If `epsilon` is not below 1/2, or `success` is no probability.
    """
    require_probability("success", success)
    prefix = OFFSET
    while learner_success_bound(prefix, samples, epsilon) > as_decimal(success):
        prefix = 2 * prefix + OFFSET
    return prefix
