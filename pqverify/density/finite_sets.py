"""Small sets and the all-ones function: estimable, without uniform convergence (Prop. 5.4)."""

import itertools
import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

from pqverify.density.families import Family, make_family
from pqverify.density.matrices import as_indices
from pqverify.density.metric import MAX_HYPOTHESES
from pqverify.engine.arrays import Integers, Rng
from pqverify.engine.errors import InputError, require_count


@dataclass(frozen=True)
class FiniteSets:
    """The uniform distribution on up to 2^62 `points`, with the sets of at most `largest` of them.

    Examples
    --------
    >>> float(FiniteSets(10, 3).mean_convergence_gap(3))
    0.729
    """

    points: int
    largest: int

    def __post_init__(self) -> None:
        require_count("points", self.points, most=2**62)
        require_count("largest", self.largest)
        if self.largest >= self.points:
            raise InputError(f"largest must be below the {self.points} points, not {self.largest}")

    def sample(self, size: int, rng: Rng) -> Integers:
        require_count("size", size, most=10**8)
        return rng.integers(self.points, size=size)

    def convergence_gap(self, xs: ArrayLike) -> Fraction:
        """With all-ones as the target, the true error of the set `xs`, which makes no mistake."""
        seen = len(np.unique(as_indices("the sample", xs, self.points)))
        if seen > self.largest:
            raise InputError(f"the sample has {seen} distinct points, so it is no hypothesis")
        return 1 - Fraction(seen, self.points)

    def mean_convergence_gap(self, size: int) -> Fraction:
        require_count("size", size, most=min(self.largest, 10**4))
        return (1 - Fraction(1, self.points)) ** int(size)

    @property
    def one_label_accuracy(self) -> Fraction:
        return Fraction(2 * self.largest, self.points)

    @property
    def one_label_success(self) -> Fraction:
        """The chance, on the worst target, that one label tells a small set from all-ones."""
        return 1 - Fraction(self.largest, self.points)

    def family(self) -> Family:
        """As a matrix whose last row is all-ones, if it has at most 16,384 rows."""
        require_count("points", self.points, most=MAX_HYPOTHESES)
        sizes = range(self.largest + 1)
        for count in itertools.accumulate(math.comb(self.points, size) for size in sizes):
            require_count("the number of sets", count + 1, most=MAX_HYPOTHESES)
        sets = [each for k in sizes for each in itertools.combinations(range(self.points), k)]
        rows = np.zeros((len(sets) + 1, self.points), dtype=bool)
        for row, members in zip(rows, [*sets, range(self.points)], strict=True):
            row[list(members)] = True
        return make_family(rows, [np.ones(self.points, dtype=int)], name="finite sets")


def one_label_estimate(label: int, all_ones: bool) -> int:
    """The estimated error of all-ones, or of any small set, after seeing a single label.

    Parameters
    ----------
    label
        The label that was seen, 0 or 1.
    all_ones
        Whether the estimate is for the hypothesis that is 1 everywhere.

    Returns
    -------
    int
        0 or 1.
    """
    return int(bool(label) != all_ones)
