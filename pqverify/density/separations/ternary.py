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
from pqverify.density.separations.lazy import BLOCK, LazySample, Symbols
from pqverify.engine.arrays import Mask, Rng
from pqverify.engine.errors import InputError, LimitError, require_count, require_probability
from pqverify.engine.exactness import as_decimal

OFFSET = 256
FLAG_ABOVE = Fraction(5, 16)
MAX_TABULATED = 8
MIN_RADIUS = 0.001


def ternary_rate(index: int) -> float:
    """The chance that an ordinary symbol is 1, and also that it is 0. It is below 1/8."""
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
            symbols: Symbols = (tosses >= rates).astype(np.uint8) + (tosses >= 2 * rates)
            return symbols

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
        often: Mask = ones > math.floor(FLAG_ABOVE * self.sample.size)
        return often

    def distance(self, first: int, second: int, rate: Callable[[int], Any] = ternary_rate) -> Any:
        if first == second or any(self.flagged(each, each + 1)[0] for each in (first, second)):
            return Fraction(first != second, 2)
        return ternary_distance(rate(first), rate(second))

    def witnessed(self, world: TernaryWorld, index: int) -> bool:
        """Whether `index` is among those whose distances to each other are exactly right."""
        return bool(self.flagged(index, index + 1)[0]) == (index == world.special)


def ternary_sample_size(delta: float) -> int:
    """Points after which any one index is witnessed, except with probability `delta`."""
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
    """A cover of at most 2^(2/radius) hypotheses, for a radius from 0.001 (Proposition 4.5)."""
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
    """The construction on at most 8 symbols with these rates. In row i, symbol i is special."""
    require_count("the number of rates", len(rates), most=MAX_TABULATED)
    laws = [np.array([rate, rate, 1 - 2 * rate]) for rate in as_rates(rates)]
    fair = np.array([Fraction(1, 2), Fraction(1, 2), Fraction(0)])
    strings = np.array(list(itertools.product(range(3), repeat=len(laws))))
    rows = [
        math.prod((fair if j == special else law)[strings[:, j]] for j, law in enumerate(laws))
        for special in range(len(laws))
    ]
    return make_family(strings.T == 1, rows, points=strings, name="the ternary class")
