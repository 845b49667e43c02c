"""Tails: the reverse Markov inequality (arXiv:2605.07005, Lemma 20), and exact binomial ones."""

import math
from fractions import Fraction
from typing import Any


def mass_above_half_mean(mean: Any, top: Any) -> Any:
    """The least Pr[X >= mean/2] for X <= top with that mean, where top > 0 and mean >= 0."""
    return mean / (2 * top - mean)


def binomial_tail(draws: int, rate: Fraction, least: int) -> Fraction:
    """Pr[Bin(draws, rate) >= least], exactly."""
    hit, miss = rate.numerator, rate.denominator - rate.numerator
    counts = range(max(0, least), draws + 1)
    ways = sum(math.comb(draws, count) * hit**count * miss ** (draws - count) for count in counts)
    return Fraction(ways, rate.denominator**draws)
