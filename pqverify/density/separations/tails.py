"""Binomial tails as fractions."""

import math
from fractions import Fraction


def binomial_tail(draws: int, rate: Fraction, least: int) -> Fraction:
    """Pr[Bin(draws, rate) >= least], exactly."""
    hit, miss = rate.numerator, rate.denominator - rate.numerator
    counts = range(max(0, least), draws + 1)
    ways = sum(math.comb(draws, count) * hit**count * miss ** (draws - count) for count in counts)
    return Fraction(ways, rate.denominator**draws)
