"""Why a weak estimator needs finite VC dimension (Proposition 4.1).

On v shattered points, one world is uniform on them all, and the other on a hidden random half.
A weak estimator tells the worlds apart, and nothing can before it has seen a point twice.
"""

import itertools
import math
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

from pqverify.density.algorithms import WeakEstimator
from pqverify.density.classes import all_subsets
from pqverify.density.families import make_family
from pqverify.engine.arrays import Rng, as_reals
from pqverify.engine.errors import InputError, require_count, require_probability
from pqverify.engine.exactness import as_decimal

MAX_SHATTERED = 12
MAX_DRAWS = 2000
_ACCURACY = 0.24


def _require_even(points: int, most: int | None = None) -> None:
    require_count("points", points, least=2, most=most)
    if points % 2:
        raise InputError(f"points must be even, so that it has a half, not {points}")


def shows_hidden_half(estimates: ArrayLike, points: int) -> bool:
    """Whether, for some half, most rows of `all_subsets` seem far from themselves flipped on it."""
    _require_even(points, MAX_SHATTERED)
    labelings = np.arange(2**points)
    far = as_reals("the estimated distances", estimates, (2**points, 2**points)) > 3 / 4
    halves = itertools.combinations([1 << point for point in range(points)], points // 2)
    return any(2 * far[labelings, labelings ^ sum(half)].sum() > 2**points for half in halves)


def vc_distinguisher(
    estimator: WeakEstimator, points: int, xs: ArrayLike, rng: Rng, *, delta: float
) -> bool:
    """Whether `xs` comes from a hidden half of the points, of which there are at most 12.

    It errs with probability at most 5 delta in each world, if `xs` is as long as `estimator`
    needs for epsilon = 0.24 on all subsets of the points.
    """
    _require_even(points, MAX_SHATTERED)
    family = make_family(all_subsets(points), name="all subsets")
    return shows_hidden_half(estimator(family, xs, rng, epsilon=_ACCURACY, delta=delta)[0], points)


def hidden_half_tv(points: int, draws: int) -> Fraction:
    """The total variation between the two worlds' samples, for at most 2,000 draws.

    Examples
    --------
    >>> hidden_half_tv(8, 4)
    Fraction(81, 256)
    """
    _require_even(points)
    require_count("draws", draws, least=0, most=MAX_DRAWS)
    points, draws, partitions = int(points), int(draws), [1]  # Stirling numbers of the second kind
    for _ in range(draws):
        neighbours = enumerate(zip([*partitions, 0], [0, *partitions], strict=True))
        partitions = [parts * same + fewer for parts, (same, fewer) in neighbours]
    excess = sum(
        ways * max(0, math.perm(points, seen) - 2**draws * math.perm(points // 2, seen))
        for seen, ways in enumerate(partitions)
    )
    return Fraction(excess, points**draws)


def least_weak_samples(points: int, delta: float) -> int:
    """A lower bound on any weak estimator's samples, at epsilon < 1/4, if `points` are shattered.

    It is the least k with k(k - 1)/points >= 1 - 10 delta.
    """
    _require_even(points)
    require_probability("delta", delta)
    needed = math.ceil((1 - 10 * as_decimal(delta)) * points)
    root = math.isqrt(max(0, needed))
    return next(draws for draws in itertools.count(root) if draws * (draws - 1) >= needed)
