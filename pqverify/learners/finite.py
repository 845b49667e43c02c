"""A TDS learner for any finite class. `doubts` has the argument."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pqverify.boosting.oracles import FitOnce
from pqverify.engine.arrays import Classifier, Floats, Integers, Mask, Rng, signs
from pqverify.engine.errors import InputError, require_count
from pqverify.learners.doubts import (
    Doubts,
    RegionJudge,
    Sizes,
    chosen_tolerance,
    labelled,
    region_sizes,
    unrealisable,
)


@dataclass(frozen=True, eq=False)
class Disputes:
    """Regions: where each of `rivals` contradicts `hypothesis`."""

    hypothesis: Classifier
    rivals: Sequence[Classifier]

    def counts(self, X: Floats) -> Integers:
        labels = self.hypothesis(X)
        return np.array([np.count_nonzero(rival(X) != labels) for rival in self.rivals], dtype=int)

    def cover(self, X: Floats, which: Integers) -> Mask:
        labels, covered = self.hypothesis(X), np.zeros(len(X), dtype=bool)
        for index in which:
            covered |= self.rivals[index](X) != labels
        return covered


def training_mistakes(concepts: Sequence[Classifier], X: Floats, positive: Mask) -> Integers:
    if isinstance(concepts, str) or not len(concepts) or not all(map(callable, concepts)):
        raise InputError("concepts must be a list of one or more functions from rows to -1 or +1")
    return Disputes(lambda _: signs(positive), concepts).counts(X)


def finite_doubts(X: Floats, y: Integers, concepts: Sequence[Classifier]) -> Doubts:
    X, positive = labelled(X, y)
    fitting = list(itertools.compress(concepts, training_mistakes(concepts, X, positive) == 0))
    if not fitting:
        raise unrealisable("concept of the class")
    return Doubts(fitting[0], Disputes(fitting[0], fitting[1:]), X.shape[1])


@FitOnce
def finite_tds(
    X: Floats,
    y: Integers,
    rng: Rng,
    *,
    concepts: Sequence[Classifier],
    epsilon: float = 0.05,
    tolerance: float | None = None,
) -> RegionJudge:
    """A TDS learner for the class `concepts`, at the sizes that `finite_sizes` gives.

    It gives the first concept that fits the training rows, and rejects if another that fits
    contradicts it on over `tolerance` of the test rows: by default, epsilon/2. Bind the class
    with `functools.partial(finite_tds, concepts=...)`.
    """
    return RegionJudge(finite_doubts(X, y, concepts), chosen_tolerance(epsilon, tolerance))


def finite_sizes(epsilon: float, delta: float, *, count: int) -> Sizes:
    """Sizes at which `finite_tds` keeps its promise for `count` concepts. Two fix a region."""
    require_count("count", count)
    return region_sizes(epsilon, delta, lambda rows: 2 * math.log(count))
