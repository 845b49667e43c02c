"""Estimating the normal with queries: arXiv:2605.07005, Lemma 16, Claim 17 and Algorithm 4.

Beside the paper's Gaussian queries there is bisection, which cannot fail and takes O(n log n)
queries. `axis_rule` bisects to the last bit, for the rows that peeling leaves.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from pqverify.engine.arrays import Classifier, Floats, Integers, Mask, Rng
from pqverify.engine.errors import require_count, require_positive, require_probability
from pqverify.halfspaces.oracles import FramedOracle, Oracle
from pqverify.halfspaces.rows import ROUNDOFF
from pqverify.halfspaces.rules import Estimate, LinearRule


def estimate_radius(margin: Any) -> Any:
    """How near to the unit normal an estimate must be."""
    return margin / 3


def selection_cut(margin: Any) -> Any:
    """A unit point is selected if its score under the estimate is at least this, in size."""
    return 2 * margin / 3


def margin_estimate(centre: Floats, margin: float, flipped: float = 0.0) -> Estimate:
    """Selects as Algorithm 4 does, unless answers that rounding `flipped` could mislead it."""
    radius = max(selection_cut(margin), estimate_radius(margin) + flipped)
    return Estimate(centre, np.zeros(len(centre)), radius)


def forster_margin(dim: int) -> float:
    """The margin that Lemma 25 promises to a share of isotropic points."""
    return 1 / (2 * math.sqrt(dim))


# Each extra bit halves the rows that a round leaves, and costs far less than another round.
_SPARE_BITS = 4


def _bits(dim: int) -> int:
    """Ratios within 1/(4 dim) certify every point of margin 1/(2 sqrt(dim))."""
    return (4 * dim - 1).bit_length() + _SPARE_BITS


def _depth(dim: int) -> int:
    """The most noisy answers that a comparison of two weights rests on: a sign, and the rounds."""
    return 1 + (dim - 1).bit_length()


def bisection_queries(dim: int) -> int:
    """The queries of one round of bisection, for a homogeneous halfspace in `dim` dimensions.

    They find each weight's sign, then the largest weight, then each ratio to it.

    Parameters
    ----------
    dim
        The number of coordinates.

    Returns
    -------
    int
        n + (n - 1)(ceil(log2(4n)) + 5), for n = `dim`.

    Raises
    ------
    InputError
        If `dim` is not a positive whole number.
    """
    require_count("dim", dim)
    return dim + (dim - 1) * (1 + _bits(dim))


def largest_axis(axes: Floats, query: Callable[[Floats], Integers]) -> int:
    """The row of `axes` with the largest score, by a knockout tournament."""
    left = np.arange(len(axes))
    while (pairs := len(left) // 2) > 0:
        first, second, unpaired = np.split(left, [pairs, 2 * pairs])
        left = np.append(np.where(query(axes[first] - axes[second]) > 0, first, second), unpaired)
    return int(left[0])


@dataclass(frozen=True)
class BisectionLearner:
    """Bisects each ratio of weights. More than `max_rounds` would cost more than `axis_rule`."""

    max_rounds: float = 3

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
        pivot = largest_axis(axes, oracle)
        others = np.arange(dim) != pivot
        ratios, width = np.where(others, 0.5, 1.0), 0.5
        for _ in range(_bits(dim)):
            width /= 2
            ratios[others] += width * oracle(axes[others] - np.outer(ratios[others], axes[pivot]))
        # An interval ends at one noisy query or else at 1, which rests on the whole tournament.
        noise = oracle.noise / (1 - _depth(dim) * oracle.noise)
        spread = width + noise * np.where(ratios + width < 1, 1, _depth(dim))
        return Estimate(ratios @ axes, spread * others)


DEVIATION = math.sqrt(math.pi / 2)
_BATCH_ENTRIES = 2**17
_LENGTH_DEVIATIONS = 12


def _squared_margin(dim: int, delta: float, margin: float | None) -> float:
    require_count("dim", dim)
    require_probability("delta", delta)
    margin = forster_margin(dim) if margin is None else margin
    require_positive("margin", margin)
    return margin**2


def printed_queries(dim: int, delta: float, margin: float | None = None) -> int:
    """The queries of one call of Algorithm 4 as printed: 2000 n ln(n/delta) / margin^2.

    Parameters
    ----------
    dim
        The n of a homogeneous halfspace. A general one in d columns has n = d + 1.
    delta
        The probability with which this one call may fail.
    margin
        By default 1/(2 sqrt(n)), as in a peeling round.

    Returns
    -------
    int
        The count, rounded up.

    Raises
    ------
    InputError
        If `dim`, `delta` or `margin` is out of range.
    """
    square = _squared_margin(dim, delta, margin)
    return math.ceil(2000 * dim * math.log(dim / delta) / square)


def provable_queries(dim: int, delta: float, margin: float | None = None) -> int:
    """The queries that Gaussian concentration shows to suffice; see `printed_queries`.

    They are 9 pi (sqrt(n) + sqrt(2 ln(1/delta)))^2 / (2 margin^2).

    Parameters
    ----------
    dim, delta, margin
        As for `printed_queries`.

    Returns
    -------
    int
        The count, rounded up.

    Raises
    ------
    InputError
        If `dim`, `delta` or `margin` is out of range.
    """
    square = _squared_margin(dim, delta, margin)
    deviations = math.sqrt(dim) + math.sqrt(-2 * math.log(delta))
    return math.ceil(4.5 * math.pi * deviations**2 / square)


def gaussian_queries(size: int, dim: int, rng: Rng) -> Floats:
    return rng.normal(0, DEVIATION, (size, dim))


def chow_estimate(query: Classifier, dim: int, size: int, rng: Rng) -> Floats:
    """The mean of f(z) z over `size` Gaussian queries. Its expectation is the unit normal."""
    total, batch = np.zeros(dim), max(1, _BATCH_ENTRIES // dim)
    for start in range(0, size, batch):
        points = gaussian_queries(min(batch, size - start), dim, rng)
        total += query(points) @ points
    return total / size


@dataclass(frozen=True)
class GaussianLearner:
    """Algorithm 4. Half of `delta` goes to Claim 17, and half to answers that rounding flips."""

    size: Callable[[int, float], int]
    max_rounds: float = math.inf

    def queries(self, dim: int, delta: float) -> int:
        return self.size(dim, delta / 2)

    def query_length(self, dim: int) -> float:
        return DEVIATION * (math.sqrt(dim) + _LENGTH_DEVIATIONS)

    def tolerated_noise(self, dim: int, delta: float) -> float:
        """An answer flips with probability under 2 noise/pi, so k flip with at most e^-k."""
        return math.pi * _max_flips(delta) / (2 * math.e**2 * self.queries(dim, delta))

    def estimate(self, oracle: FramedOracle, delta: float, rng: Rng) -> Estimate:
        dim, size, longest = oracle.dim, self.queries(oracle.dim, delta), 0.0

        def measured(points: Floats) -> Integers:
            nonlocal longest
            longest = max(longest, float(np.linalg.norm(points, axis=1).max()))
            return oracle(points)

        centre = chow_estimate(measured, dim, size, rng)
        return margin_estimate(centre, forster_margin(dim), 2 * _max_flips(delta) * longest / size)


def _max_flips(delta: float) -> int:
    return math.ceil(math.log(2 / delta))


MarginLearner: TypeAlias = BisectionLearner | GaussianLearner
"""Estimates the normal well enough to label all unit points of margin 1/(2 sqrt(dim))."""

MARGIN_LEARNERS: dict[str, MarginLearner] = {
    "bisection": BisectionLearner(),
    "gaussian": GaussianLearner(provable_queries),
    "printed": GaussianLearner(printed_queries),
}


# No weight is larger than the pivot's, so every crossing lies within this many times the reach.
_BRACKET = 4


def _crossings(oracle: Oracle, anchors: Floats, step: Floats) -> tuple[Floats, Floats] | None:
    """For each anchor, two nearly equal t: anchor + t step is negative at one, and then positive.

    It bisects the floats by their rank, so it takes at most 64 steps whatever the size of t.
    """
    reach = oracle.precision.reach
    smallest, largest = np.array([1 / reach, _BRACKET * reach]).view(np.int64)

    def floats(ranks: Integers) -> Floats:
        return np.asarray(np.sign(ranks) * (np.abs(ranks) + smallest).view(np.float64))

    def positive(ranks: Integers) -> Mask:
        return oracle(anchors + np.outer(floats(ranks), step)) > 0

    high = np.full(len(anchors), largest - smallest)
    low = -high
    if positive(low).any() or not positive(high).all():
        return None
    while (high - low).max() > max(1, oracle.slack / ROUNDOFF / 8):
        middle = low + (high - low + 1) // 2
        above = positive(middle)
        low, high = np.where(above, low, middle), np.where(above, middle, high)
    return floats(low), floats(high)


def _constant(oracle: Oracle) -> Estimate:
    """Even the longest queries all got one label, so theta decides every shorter row."""
    origin = np.zeros((1, oracle.dim))
    spread = np.append(origin + 2 / oracle.precision.reach, 0)
    return Estimate(np.append(origin, oracle(origin)), spread)


def axis_rule(oracle: Oracle) -> LinearRule | None:
    """Bisect every weight to the last bit, or give None if the answers fit no halfspace in reach.

    The queries have two nonzero coordinates and are never rounded, so each weight is found to a
    small share of its own size. That certifies every row of relative margin about 10 (n + 4) u,
    for an oracle with roundoff u, whatever the scales of the columns.
    """
    reach = oracle.precision.reach
    anchors = reach * np.eye(oracle.dim)
    sides = oracle.slope_signs(anchors)
    if not (weighted := np.flatnonzero(sides)).size:
        return LinearRule(_constant(oracle), oracle.slack)
    pivot = weighted[largest_axis((sides[:, None] * anchors)[weighted], oracle)]
    step = sides[pivot] * anchors[pivot] / reach
    anchors[pivot] = 0
    if not (crossings := _crossings(oracle, anchors, step)):
        return None
    low, high = crossings
    sizes = np.maximum(np.abs(low), np.abs(high))
    errors = 1.1 * (high - low) + 3 * oracle.slack * (sizes + 2 * sizes[pivot])
    centre = np.append((high[pivot] - high) / reach, -high[pivot])
    spread = np.append((errors + errors[pivot]) / reach, errors[pivot])
    centre[pivot], spread[pivot] = sides[pivot], 0
    return LinearRule(Estimate(centre, spread), oracle.slack)
