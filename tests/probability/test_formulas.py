"""The formula that the VC claims are checked against."""

import itertools
from fractions import Fraction

import pytest

from pqverify.probability.claims.inequalities import deviation_chance


@pytest.mark.parametrize(("points", "size"), [(1, 1), (2, 1), (2, 9), (3, 3), (5, 2), (5, 5)])
def test_the_chance_of_a_deviation_agrees_with_enumeration(points, size):
    samples = list(itertools.product(range(points), repeat=size))
    deviations = [
        sum(abs(Fraction(sample.count(x), size) - Fraction(1, points)) for x in range(points)) / 2
        for sample in samples
    ]
    for epsilon in (Fraction(1, 10), Fraction(1, 3), Fraction(1, 2), Fraction(3, 5)):
        chance = Fraction(sum(each >= epsilon for each in deviations), len(samples))
        assert 0 <= chance - deviation_chance(points, size, epsilon) < Fraction(1, 10**30)
