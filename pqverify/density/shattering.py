"""The growth function and the VC dimension. Both are exponential jobs, with stated limits."""

import itertools
import math

import numpy as np
from numpy.typing import ArrayLike

from pqverify.density.matrices import as_class, distinct_rows, distinct_splits
from pqverify.engine.arrays import Mask
from pqverify.engine.errors import LimitError, require_count

MAX_GROWTH_STEPS = 10**9
MAX_SHATTERING_STEPS = 3 * 10**7
_CODES_A_BATCH = 2**18
_BITS_A_STEP = 4096


def _essentials(hypotheses: ArrayLike) -> Mask:
    """Without repeated hypotheses, and without points that repeat another's split or make none."""
    matrix = as_class(hypotheses)
    matrix = matrix[distinct_rows(matrix)[0]]
    matrix = matrix[:, distinct_splits(matrix)]
    essential: Mask = matrix[:, matrix.any(axis=0) & ~matrix.all(axis=0)]
    return essential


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
    matrix = _essentials(hypotheses)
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


class _Shatterer:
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

    Raises
    ------
    LimitError
        After 30,000,000 steps of search, with the lower bound reached.

    Examples
    --------
    >>> vc_dim(np.triu(np.ones((9, 8))))
    1
    """
    matrix = _essentials(hypotheses)
    points = [int.from_bytes(row.tobytes()) for row in np.packbits(matrix.T, axis=1)]
    everyone = (2 ** len(matrix) - 1) << (-len(matrix) % 8)
    search = _Shatterer(len(matrix))
    return next(
        size for size in itertools.count() if not search.splits([everyone], points, size + 1)
    )
