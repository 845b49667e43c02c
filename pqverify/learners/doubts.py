"""What the reference TDS learners share: a hypothesis, and the regions where it may be wrong.

Each learner finds regions that hold no training row, such that the hypothesis' mistakes lie in
one of them (or, for halfspaces, in a few). It rejects when a single region holds more than
`tolerance` of the test sample. Testing their union, the disagreement region, would not do: after
a sample of one class it can be nearly everything, so the learner would reject with no shift.

Soundness. The hypothesis' mistakes are fixed before the test sample is drawn. If they have mass
above epsilon, they hold at most epsilon/2 of n rows with probability at most exp(-epsilon n/8).

Completeness. With no shift the m + n rows are exchangeable, so a fixed set of more than k of them
lies wholly in the test sample with probability at most (n/(m+n))^(k+1). A union bound over the
ways in which a region can cut m + n rows finishes the argument.
"""

import bisect
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from pqverify.boosting.inputs import as_rows, as_signs
from pqverify.engine.arrays import Classifier, Floats, Integers, Mask
from pqverify.engine.errors import InputError, require_probability

_TRAIN_ROWS_A_TEST_ROW = 8


class Regions(Protocol):
    def counts(self, X: Floats) -> Integers:
        """How many rows each region holds."""

    def cover(self, X: Floats, which: Integers) -> Mask:
        """Which rows lie in any of the regions `which`."""


@dataclass(frozen=True, eq=False)
class Doubts:
    """A hypothesis on rows of `dim` numbers, and the regions in which it may be wrong."""

    hypothesis: Classifier
    regions: Regions
    dim: int

    def rival(self, rows: Floats) -> Classifier | None:
        """The hypothesis, reversed on the region that holds most of `rows`."""
        if not len(counts := self.regions.counts(rows)):
            return None
        worst = np.array([counts.argmax()])
        return lambda X: self.hypothesis(X) * np.where(self.regions.cover(X, worst), -1, 1)


@dataclass(frozen=True, eq=False)
class RegionJudge:
    """Accepts unless a region holds more than its `allowed` share of the test sample."""

    doubts: Doubts
    allowed: Any

    def __call__(self, X_test: Floats) -> Classifier | None:
        rows = finite_rows("X_test", X_test, self.doubts.dim)
        return None if (self._room(rows, len(rows)) < 0).any() else self.doubts.hypothesis

    def accepts_with(self, X_test: Floats, slot: int, rows: Floats) -> Mask:
        room = self._room(np.delete(X_test, slot, axis=0), len(X_test))
        if (room < 0).any():
            return np.zeros(len(rows), dtype=bool)
        return ~self.doubts.regions.cover(finite_rows("X", rows), np.flatnonzero(room == 0))

    def _room(self, rows: Floats, size: int) -> Integers:
        # The nudge keeps 0.29 x 100 from rounding down to 28.
        limits = np.floor(self.allowed * size + 1e-9).astype(np.int64)
        return np.asarray(limits - self.doubts.regions.counts(rows))


def finite_rows(name: str, X: ArrayLike, dim: int | None = None) -> Floats:
    rows = as_rows(name, X, dim=dim)
    if not np.isfinite(rows).all():
        raise InputError(f"{name} holds NaN or infinity")
    return rows


def labelled(X: ArrayLike, y: ArrayLike, dim: int | None = None) -> tuple[Floats, Mask]:
    """The checked rows, and which of them are positive."""
    rows = finite_rows("X", X, dim)
    return rows, as_signs(y, rows) > 0


def unrealisable(concepts: str) -> InputError:
    return InputError(
        f"no {concepts} fits the training labels exactly; noisy labels need an agnostic learner"
    )


def chosen_tolerance(epsilon: float, tolerance: float | None, regions_a_concept: int = 1) -> float:
    require_probability("epsilon", epsilon)
    if tolerance is None:
        return epsilon / (2 * regions_a_concept)
    require_probability("tolerance", tolerance)
    return tolerance


@dataclass(frozen=True)
class Sizes:
    """Sample sizes at which a learner's promise is proved: sufficient, and seldom necessary."""

    train_size: int
    test_size: int


def least_size(suffices: Callable[[int], bool]) -> int:
    """For a condition that, once it holds, holds for every larger size."""
    return bisect.bisect_left(range(2**60), True, lo=1, key=suffices)


def region_sizes(
    epsilon: float, delta: float, log_cuts: Callable[[int], float], regions_a_concept: int = 1
) -> Sizes:
    """Sizes for regions that cut N rows in at most exp(`log_cuts(N)`) ways.

    Soundness and completeness get half of `delta` each.
    """
    tolerance = chosen_tolerance(epsilon, None, regions_a_concept)
    require_probability("delta", delta)

    def suffices(n: int) -> bool:
        rows = (_TRAIN_ROWS_A_TEST_ROW + 1) * n
        rejects = log_cuts(rows) + tolerance * n * math.log(n / rows)
        return max(rejects, -epsilon * n / 8) <= math.log(delta / 2)

    test_size = least_size(suffices)
    return Sizes(_TRAIN_ROWS_A_TEST_ROW * test_size, test_size)
