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
import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np

from pqverify.boosting.oracles import FitOnce
from pqverify.engine.arrays import Classifier, Floats, Integers, Mask, Rng, as_rows, as_signs
from pqverify.engine.errors import InputError, require_probability

_TRAIN_ROWS_A_TEST_ROW = 8

_INTERFACE = """
Parameters
----------
X, y, X_test, rng
    Training rows, their labels of -1 or +1, test rows, and a generator, which is not used.
epsilon
    The test error to promise.
tolerance
    The share of the test rows that one region may hold. By default it is the proved value.

Returns
-------
callable or None
    The hypothesis, or None to reject.

Raises
------
InputError
    If an array is malformed, or if the learner is not agnostic and no concept fits the labels.
"""


class Regions(Protocol):
    def counts(self, X: Floats) -> Integers:
        """How many rows each region holds."""

    def cover(self, X: Floats, which: Integers) -> Mask:
        """Which rows lie in any of the regions `which`."""


RegionFit: TypeAlias = tuple[Classifier, Regions]
"""A hypothesis, and the regions in which it may be wrong."""


@dataclass(frozen=True, eq=False)
class RegionTester:
    """Gives `hypothesis` unless a region holds more than its `allowed` share of the test sample."""

    hypothesis: Classifier
    regions: Regions
    dim: int
    allowed: Any

    def __call__(self, X_test: Floats) -> Classifier | None:
        rows = as_rows("X_test", X_test, dim=self.dim, finite=True)
        return None if (self._room(rows, len(rows)) < 0).any() else self.hypothesis

    def accepts_with(self, X_test: Floats, slot: int, rows: Floats) -> Mask:
        """For each of `rows`, whether it accepts `X_test` with that row at position `slot`."""
        room = self._room(np.delete(X_test, slot, axis=0), len(X_test))
        if (room < 0).any():
            return np.zeros(len(rows), dtype=bool)
        return ~self.regions.cover(as_rows("X", rows, finite=True), np.flatnonzero(room == 0))

    def rival(self, rows: Floats) -> Classifier | None:
        """The hypothesis, reversed on the region that holds most of `rows`."""
        if not len(counts := self.regions.counts(rows)):
            return None
        worst = np.array([counts.argmax()])
        return lambda X: self.hypothesis(X) * np.where(self.regions.cover(X, worst), -1, 1)

    def _room(self, rows: Floats, size: int) -> Integers:
        """How many more rows each region may hold, in a sample of `size` rows."""
        # Without the 1e-9, 0.29 x 100 would round down to 28.
        limits = np.floor(self.allowed * size + 1e-9).astype(np.int64)
        return np.asarray(limits - self.regions.counts(rows))


def region_learner(
    *, dim: int | None = None, agnostic: bool = False, per_concept: Any = lambda dim: 1
) -> Callable[[Callable[..., RegionFit]], FitOnce[RegionTester]]:
    """Make a TDS learner of `fit(X, positive)`, which is given checked rows of `dim` columns.

    The mistakes lie in `per_concept(dim)` of the regions. The regions of an `agnostic` learner
    may hold training rows, and each one's share of those is added to its tolerance.
    """

    def decorate(fit: Callable[..., RegionFit]) -> FitOnce[RegionTester]:
        def prepare(
            X: Floats,
            y: Integers,
            rng: Rng,
            *,
            epsilon: float = 0.05,
            tolerance: float | None = None,
            **options: Any,
        ) -> RegionTester:
            X = as_rows("X", X, dim=dim, finite=True)
            allowed = _tolerance(epsilon, tolerance, per_concept(X.shape[1]))
            hypothesis, regions = fit(X, as_signs(y, X) > 0, **options)
            seen = regions.counts(X) / len(X) if agnostic else 0
            return RegionTester(hypothesis, regions, X.shape[1], seen + allowed)

        # The signature names `fit`'s own keywords, so that the auditor refuses a misspelt one.
        shared, own = (list(inspect.signature(f).parameters.values()) for f in (prepare, fit))
        vars(prepare)["__signature__"] = inspect.Signature(shared[:-1] + own[2:])
        prepare.__name__, prepare.__doc__ = fit.__name__, f"{inspect.getdoc(fit)}\n{_INTERFACE}"
        return FitOnce(prepare)

    return decorate


def unrealisable(concepts: str) -> InputError:
    return InputError(
        f"no {concepts} fits the training labels exactly; noisy labels need an agnostic learner"
    )


def _tolerance(epsilon: float, tolerance: float | None, per_concept: int) -> float:
    require_probability("epsilon", epsilon)
    if tolerance is None:
        return epsilon / (2 * per_concept)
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
    epsilon: float, delta: float, log_cuts: Callable[[int], float], per_concept: int = 1
) -> Sizes:
    """Sizes for regions that cut N rows in at most exp(`log_cuts(N)`) ways.

    Soundness and completeness get half of `delta` each.
    """
    tolerance = _tolerance(epsilon, None, per_concept)
    require_probability("delta", delta)

    def suffices(n: int) -> bool:
        rows = (_TRAIN_ROWS_A_TEST_ROW + 1) * n
        rejects = log_cuts(rows) + tolerance * n * math.log(n / rows)
        return max(rejects, -epsilon * n / 8) <= math.log(delta / 2)

    test_size = least_size(suffices)
    return Sizes(_TRAIN_ROWS_A_TEST_ROW * test_size, test_size)
