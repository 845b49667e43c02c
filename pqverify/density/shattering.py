"""The growth function, the VC dimension, and why a weak estimator needs it to be finite."""

import itertools
import math
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

from pqverify.density.algorithms import WeakEstimator
from pqverify.density.families import all_subsets, make_family
from pqverify.density.matrices import as_class, distinct_rows, distinct_splits
from pqverify.engine.arrays import Mask, Rng, as_reals
from pqverify.engine.errors import InputError, LimitError, require_count, require_probability
from pqverify.engine.exactness import as_decimal

MAX_GROWTH_STEPS = 10**9
MAX_SHATTERING_STEPS = 3 * 10**7
_CODES_A_BATCH = 2**18
_BITS_A_STEP = 4096


def _without_repeats(hypotheses: ArrayLike) -> Mask:
    """Without repeated hypotheses, and without points that repeat another's split or make none."""
    matrix = as_class(hypotheses)
    matrix = matrix[distinct_rows(matrix)[0]]
    matrix = matrix[:, distinct_splits(matrix)]
    return np.asarray(matrix[:, matrix.any(axis=0) & ~matrix.all(axis=0)])


def _greedy_growth(matrix: Mask, size: int) -> int:
    """The labelings of points chosen in turn, each to split the most cells, and most evenly."""
    cells = np.zeros(len(matrix), dtype=np.int64)
    for _ in range(size):
        sizes = np.bincount(cells)
        if len(sizes) == len(matrix):
            break
        starts = sizes.cumsum() - sizes
        ones = np.add.reduceat(matrix[cells.argsort()], starts, dtype=np.int64)
        best = np.sqrt(np.minimum(ones, sizes[:, None] - ones)).sum(axis=0).argmax()
        cells = np.unique(2 * cells + matrix[:, best], return_inverse=True)[1]
    return int(cells.max()) + 1


def growth(hypotheses: ArrayLike, size: int) -> int:
    """The most labelings that the class gives any `size` points (Definition 2.4).

    Parameters
    ----------
    hypotheses
        The class: a 0/1 matrix with a row per hypothesis and a column per point.
    size
        The number of points to label.

    Returns
    -------
    int
        The number of labelings.

    Raises
    ------
    LimitError
        If no shortcut settles it, and subsets x hypotheses x size is past 10^9.

    Examples
    --------
    >>> growth(np.triu(np.ones((9, 8))), 3)
    4
    """
    require_count("size", size, least=0)
    matrix = _without_repeats(hypotheses)
    count, points = matrix.shape
    if size >= min(points, count - 1):  # Some count - 1 points tell all the hypotheses apart.
        return int(count)
    ceiling, most = min(count, 2**size), 1
    if size * matrix.size <= MAX_GROWTH_STEPS // 10:
        most = _greedy_growth(matrix, size)
    if most < ceiling and math.comb(points, size) * count * size > MAX_GROWTH_STEPS:
        raise LimitError(
            f"trying every {size} of {points:,} points on {count:,} hypotheses is past the limit "
            f"of {MAX_GROWTH_STEPS:,} steps; the growth is between {most:,} and {ceiling:,}"
        )
    columns = np.ascontiguousarray(matrix.T)
    subsets = itertools.combinations(range(points), size)
    while most < ceiling and (batch := [*itertools.islice(subsets, _CODES_A_BATCH // count + 1)]):
        codes = np.zeros((len(batch), count), dtype=np.int64 if size < 63 else object)
        for chosen in np.array(batch).T:
            codes = 2 * codes + columns[chosen]
        codes.sort(axis=1)
        most = max(most, 1 + int((codes[:, 1:] != codes[:, :-1]).sum(axis=1).max()))
    return int(most)


class _ShatteringSearch:
    """A depth-first search. A set of hypotheses is an integer, one bit each."""

    def __init__(self, count: int) -> None:
        self._steps, self._step = 0, 1 + count // _BITS_A_STEP

    def splits(self, cells: list[int], points: list[int], more: int) -> bool:
        """Whether `more` of `points` give every pattern in every cell."""
        least = 2 ** (more - 1)
        self._steps += self._step * len(cells) * len(points)
        if self._steps > MAX_SHATTERING_STEPS:
            raise LimitError(
                f"the search for shattered sets is past the limit of {MAX_SHATTERING_STEPS:,} "
                f"steps; the VC dimension is at least {len(cells).bit_length() + more - 2}"
            )
        for cell in cells:
            most = cell.bit_count() - least
            points = [point for point in points if least <= (cell & point).bit_count() <= most]
        if more == 1:
            return bool(points)
        for position, point in enumerate(points[: max(0, len(points) - more + 1)]):
            halves = [half for cell in cells for half in (cell & point, cell & ~point)]
            if self.splits(sorted(halves, key=int.bit_count), points[position + 1 :], more - 1):
                return True
        return False


def vc_dim(hypotheses: ArrayLike) -> int:
    """The most points to which the class gives every labeling (Definition 2.5).

    Parameters
    ----------
    hypotheses
        The class: a 0/1 matrix with a row per hypothesis and a column per point.

    Returns
    -------
    int
        0 for a class of one hypothesis.

    Raises
    ------
    LimitError
        After 30,000,000 steps of search, with the lower bound reached.

    Examples
    --------
    >>> vc_dim(np.triu(np.ones((9, 8))))
    1
    """
    matrix = _without_repeats(hypotheses)
    points = [int.from_bytes(row.tobytes()) for row in np.packbits(matrix.T, axis=1)]
    everyone = (2 ** len(matrix) - 1) << (-len(matrix) % 8)
    search = _ShatteringSearch(len(matrix))
    return next(
        size for size in itertools.count() if not search.splits([everyone], points, size + 1)
    )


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

    One world is uniform on the shattered points, and the other on a hidden random half of them. A
    weak estimator tells them apart, and nothing can before it has seen a point twice.

    It errs with probability at most 5 delta in each world, if `xs` is as long as `estimator`
    needs for epsilon = 0.24 on all subsets of the points.

    Parameters
    ----------
    estimator
        A weak estimator.
    points
        The even number of shattered points.
    xs
        The sampled points, as column indices.
    rng
        The source of randomness.
    delta
        The estimator's probability of failure.

    Returns
    -------
    bool
        True for a hidden half, and False for all the points.

    Raises
    ------
    InputError
        If `points` is odd, or over 12.
    """
    _require_even(points, MAX_SHATTERED)
    family = make_family(all_subsets(points), name="all subsets")
    return shows_hidden_half(estimator(family, xs, rng, epsilon=_ACCURACY, delta=delta)[0], points)


def hidden_half_tv(points: int, draws: int) -> Fraction:
    """The total variation between the two worlds' samples, for at most 2,000 draws.

    Parameters
    ----------
    points
        The even number of shattered points.
    draws
        The number of draws from each world.

    Returns
    -------
    Fraction
        The exact value, for the worlds of `vc_distinguisher`.

    Raises
    ------
    InputError
        If `points` is odd, or there are too many draws.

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

    Parameters
    ----------
    points
        The even number of shattered points.
    delta
        The probability of failure allowed.

    Returns
    -------
    int
        The bound, which is 0 from delta = 1/10 on.

    Raises
    ------
    InputError
        If `points` is odd, or `delta` is no probability.
    """
    _require_even(points)
    require_probability("delta", delta)
    needed = math.ceil((1 - 10 * as_decimal(delta)) * points)
    root = math.isqrt(max(0, needed))
    return next(draws for draws in itertools.count(root) if draws * (draws - 1) >= needed)
