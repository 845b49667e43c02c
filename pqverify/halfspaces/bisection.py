"""Estimating a normal by bisection: a margin learner that cannot fail, in O(n log n) queries."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pqverify.engine.arrays import Floats, Integers, Rng
from pqverify.engine.errors import require_count
from pqverify.halfspaces.frames import FramedOracle
from pqverify.halfspaces.rules import Estimate

# Each halves what a round leaves, and costs far less than another round.
_SPARE_BITS = 4


def _bits(dim: int) -> int:
    """Ratios within 1/(4 dim) certify every point of margin 1/(2 sqrt(dim))."""
    return (4 * dim - 1).bit_length() + _SPARE_BITS


def _depth(dim: int) -> int:
    """How many noisy answers stand between two coordinates: a sign, and the tournament."""
    return 1 + (dim - 1).bit_length()


def bisection_queries(dim: int) -> int:
    """The queries of one round of bisection, for a homogeneous halfspace in `dim` dimensions.

    They find each weight's sign, then the largest weight, then each ratio to it.
    """
    require_count("dim", dim)
    return dim + (dim - 1) * (1 + _bits(dim))


def heaviest(axes: Floats, query: Callable[[Floats], Integers]) -> int:
    """The row of `axes` with the largest score, by a knockout tournament."""
    players = np.arange(len(axes))
    while (pairs := len(players) // 2) > 0:
        first, second, byes = np.split(players, [pairs, 2 * pairs])
        players = np.append(np.where(query(axes[first] - axes[second]) > 0, first, second), byes)
    return int(players[0])


@dataclass(frozen=True)
class BisectionLearner:
    """Rounds beyond `most_rounds` would cost more than bisecting once to the last bit."""

    most_rounds: float = 3

    def queries(self, dim: int, delta: float) -> int:
        return bisection_queries(dim)

    def query_length(self, dim: int) -> float:
        return 2**0.5

    def tolerated_noise(self, dim: int, delta: float) -> float:
        return 1 / (16 * dim * _depth(dim))

    def estimate(self, oracle: FramedOracle, delta: float, rng: Rng) -> Estimate:
        dim = oracle.dim
        sides = oracle(np.eye(dim))
        axes = np.diag(sides.astype(float))
        pivot = heaviest(axes, oracle)
        others = np.arange(dim) != pivot
        ratios, width = np.where(others, 0.5, 1.0), 0.5
        for _ in range(_bits(dim)):
            width /= 2
            ratios[others] += width * oracle(axes[others] - np.outer(ratios[others], axes[pivot]))
        # A ratio's interval ends at a query, or at 1, which the whole tournament stands behind.
        noise = oracle.noise / (1 - _depth(dim) * oracle.noise)
        spread = width + noise * np.where(ratios + width < 1, 1, _depth(dim))
        return Estimate(ratios @ axes, spread * others)
