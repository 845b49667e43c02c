"""Small strategies that the claims of every subject share.

Those with arguments are cached, since Hypothesis takes longer to build one than to draw from it.
"""

import functools
from fractions import Fraction
from typing import TypeVar

from hypothesis import strategies as st

T = TypeVar("T")

SEEDS = st.integers(0, 10**6)


@functools.cache
def fractions_of(denominator: int, least: int, most: int) -> st.SearchStrategy[Fraction]:
    """From `least` / `denominator` to `most` / `denominator`."""
    return st.integers(least, most).map(lambda steps: Fraction(steps, denominator))


def lists_of(elements: st.SearchStrategy[T], length: int) -> st.SearchStrategy[list[T]]:
    """Lists of just that length, which tuples give in half the time of `st.lists`."""
    return st.tuples(*[elements] * length).map(list)


@functools.cache
def nonzero_lists(least: int, most: int, length: int) -> st.SearchStrategy[list[int]]:
    """Whole numbers from `least` to `most`, which are not all 0."""
    return lists_of(st.integers(least, most), length).filter(any)
