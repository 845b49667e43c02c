"""A TDS learner for halfspaces in a few dimensions, exact on the boundary too.

Lift each row x to (x, 1). The normals that fit the training rows form a cone, and the hypothesis
is one from its interior. By Caratheodory's theorem the true normal is a positive sum of at most
d + 1 generators of that cone, so wherever the hypothesis errs, one of those d + 1 contradicts it.
No generator contradicts a training row. The argument in `doubts` then applies, with d + 1 regions
to a concept.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pqverify.boosting.oracles import FitOnce
from pqverify.engine.arrays import Floats, Integers, Mask, Rng, signs
from pqverify.engine.errors import require_count
from pqverify.learners.cones import Normals, central, generators, negated
from pqverify.learners.doubts import (
    Doubts,
    RegionJudge,
    Sizes,
    chosen_tolerance,
    labelled,
    region_sizes,
    unrealisable,
)

_PRODUCTS_AT_ONCE = 2**21


def _lifted(X: Floats) -> Floats:
    return np.column_stack([X, np.ones(len(X))])


@dataclass(frozen=True, eq=False)
class _Wedges:
    """Regions: where a generator is strictly on the other side from the hypothesis."""

    centre: Normals
    generators: Normals
    count: int

    def hypothesis(self, X: Floats) -> Integers:
        return signs(self.centre.heights(_lifted(X))[:, 0] >= 0)

    def counts(self, X: Floats) -> Integers:
        return np.asarray(sum(m.sum(axis=0) for m in self._members(X, np.arange(self.count))))

    def cover(self, X: Floats, which: Integers) -> Mask:
        return np.concatenate([members.any(axis=1) for members in self._members(X, which)])

    def _members(self, X: Floats, which: Integers) -> Iterator[Mask]:
        for rows in np.array_split(X, 1 + len(X) * len(which) // _PRODUCTS_AT_ONCE):
            oriented = _lifted(rows) * self.hypothesis(rows)[:, None]
            yield self.generators.heights(oriented, which) < 0


def halfspace_doubts(X: Floats, y: Integers) -> Doubts:
    X, positive = labelled(X, y)
    constraints = np.unique(_lifted(X) * signs(positive)[:, None], axis=0)
    rays, lines = generators(constraints)
    if not rays or not ((centre := Normals([central(rays)])).heights(constraints) > 0).all():
        raise unrealisable("halfspace")
    spanning = [*rays, *lines, *map(negated, lines)]
    wedges = _Wedges(centre, Normals(spanning), len(spanning))
    return Doubts(wedges.hypothesis, wedges, X.shape[1])


@FitOnce
def halfspace_tds(
    X: Floats, y: Integers, rng: Rng, *, epsilon: float = 0.05, tolerance: float | None = None
) -> RegionJudge:
    """A TDS learner for halfspaces in a few dimensions, at the sizes of `halfspace_sizes`.

    It rejects if one extreme halfspace that fits the training rows contradicts its own on over
    `tolerance` of the test rows: by default, epsilon / (2 (d + 1)). Its time grows exponentially
    with d, as arXiv:2605.07005, section 4, suggests that it must.
    """
    doubts = halfspace_doubts(X, y)
    return RegionJudge(doubts, chosen_tolerance(epsilon, tolerance, doubts.dim + 1))


def halfspace_sizes(epsilon: float, delta: float, *, dim: int) -> Sizes:
    """Sizes at which `halfspace_tds` keeps its promise.

    A region is fixed by the hypothesis and by a generator's strictly positive and strictly
    negative sides: three halfspaces, each of which cuts N rows in at most (N + 1)^(d + 1) ways.
    """
    require_count("dim", dim)
    return region_sizes(epsilon, delta, lambda rows: 3 * (dim + 1) * math.log(rows + 1), dim + 1)
