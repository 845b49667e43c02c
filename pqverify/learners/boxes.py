"""TDS learners for thresholds, intervals and boxes. The module `regions` has their proof."""

import functools
import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from pqverify.engine.arrays import Floats, Integers, Mask
from pqverify.engine.errors import LimitError, require_count
from pqverify.learners.regions import RegionFit, Sizes, region_learner, region_sizes, unrealisable
from pqverify.scenarios.classes import BOXES, THRESHOLDS

MAX_BOXES = 1_000_000
_BLOCK = 4096
_WORDS_AT_ONCE = 2**21


def _prefix_sets(order: Integers) -> Any:
    """Row k is the set of the first k of `order`, one bit a member."""
    bits = np.zeros((len(order) + 1, -(-len(order) // 64)), dtype=np.uint64)
    bits[np.arange(1, len(order) + 1), order // 64] = np.uint64(1) << (order % 64).astype(np.uint64)
    return np.bitwise_or.accumulate(bits)


class _RowSets:
    """Which of some rows lie in a box, as the intersection of one set a face.

    Boxes share few coordinates, so face k of a box is an index into `cuts[k]`, lower faces first.
    """

    def __init__(self, X: Floats, cuts: list[Floats]) -> None:
        above, below, self._count = [], [], len(X)
        for axis, order in enumerate(np.argsort(X, axis=0).T):
            column, prefix = X[order, axis], _prefix_sets(order)
            above.append((~prefix, column.searchsorted(cuts[axis], side="right")))
            below.append((prefix, column.searchsorted(cuts[X.shape[1] + axis], side="left")))
        self._faces = above + below

    def inside(self, boxes: Integers) -> Iterator[tuple[slice, Any]]:
        """For each batch of `boxes`, its slice and the set of rows in each of its boxes."""
        step = _WORDS_AT_ONCE * 64 // max(self._count, 64)
        for batch in (slice(start, start + step) for start in range(0, len(boxes), step)):
            sets = (
                table.take(ranks.take(face), axis=0)
                for (table, ranks), face in zip(self._faces, boxes[batch].T, strict=True)
            )
            yield batch, functools.reduce(operator.iand, sets)


@dataclass(frozen=True, eq=False)
class OpenBoxes:
    """Regions: open boxes, one a row of `lows` and `highs`, each less the closed box `core`."""

    lows: Floats
    highs: Floats
    core: tuple[Floats, Floats] | None = None

    def counts(self, X: Floats) -> Integers:
        X = X[self._outside_core(X)]
        if X.shape[1] == 1:
            line = np.sort(X[:, 0])
            ends = line.searchsorted(self.highs[:, 0]), line.searchsorted(self.lows[:, 0], "right")
            return np.asarray(np.maximum(ends[0] - ends[1], 0))
        counts, (cuts, boxes) = np.zeros(len(self.lows), dtype=np.int64), self._indexed
        for start in range(0, len(X), _BLOCK):
            for batch, sets in _RowSets(X[start : start + _BLOCK], cuts).inside(boxes):
                counts[batch] += np.bitwise_count(sets).sum(axis=1, dtype=np.int64)
        return counts

    def cover(self, X: Floats, which: Integers) -> Mask:
        covered = np.zeros(len(X), dtype=bool)
        for low, high in zip(self.lows[which], self.highs[which], strict=True):
            covered |= ((low < X) & (high > X)).all(axis=1)
        return covered & self._outside_core(X)

    @functools.cached_property
    def _indexed(self) -> tuple[list[Floats], Integers]:
        faces = [np.unique(face, return_inverse=True) for face in (*self.lows.T, *self.highs.T)]
        return [cuts for cuts, _ in faces], np.array([index for _, index in faces]).T

    def _outside_core(self, X: Floats) -> Mask:
        if self.core is None:
            return np.ones(len(X), dtype=bool)
        return np.asarray(((self.core[0] > X) | (self.core[1] < X)).any(axis=1))


def _cuts(points: Floats) -> list[Floats]:
    """Where each face can be: at one of `points` or, last, at infinity."""
    return [np.append(column, end) for end in (-np.inf, np.inf) for column in points.T]


class _EmptyBoxSearch:
    """Lists the maximal open boxes around `core` that hold no obstacle.

    It splits each box at the first obstacle in it, and keeps the parts that are still maximal.
    A box is named by the obstacle that blocks each of its faces, lower faces first. A part is
    maximal exactly when the other faces' blockers still touch it, so none is made twice. Ranks
    stand in for coordinates, which breaks ties; index -1 is a face at infinity.
    """

    def __init__(self, obstacles: Floats, core: tuple[Floats, Floats] | None) -> None:
        # In a scrambled order, few boxes are made only to be split again.
        self._obstacles = np.random.default_rng(0).permutation(np.unique(obstacles, axis=0))
        self._dim, self._core = obstacles.shape[1], core
        self._ranks = self._obstacles.argsort(axis=0).argsort(axis=0).astype(float)
        self._blocks = [
            (start, _RowSets(self._ranks[start : start + _BLOCK], _cuts(self._ranks)))
            for start in range(0, len(self._ranks), _BLOCK)
        ]

    def run(self) -> OpenBoxes:
        boxes, done = np.full((1, 2 * self._dim), -1), []
        while len(boxes):
            first = self._first_inside(boxes)
            done.append(boxes[first < 0])
            boxes = self._parts(boxes[first >= 0], first[first >= 0])
            if len(boxes) + sum(map(len, done)) > MAX_BOXES:
                raise LimitError(
                    f"over {MAX_BOXES:,} maximal boxes fit these {self._dim}-dimensional rows; "
                    "the box learner is for a few dimensions"
                )
        faces = zip(_cuts(self._obstacles), np.vstack(done).T, strict=True)
        lows, highs = np.hsplit(np.column_stack([cuts[face] for cuts, face in faces]), 2)
        solid = (lows < highs).all(axis=1)
        return OpenBoxes(lows[solid], highs[solid], self._core)

    def _first_inside(self, boxes: Integers) -> Integers:
        first = np.full(len(boxes), -1)
        for start, block in reversed(self._blocks):
            for batch, sets in block.inside(boxes):
                word = (sets != 0).argmax(axis=1)
                bits = sets[np.arange(len(sets)), word]
                index = start + 64 * word + np.bitwise_count(~bits & (bits - np.uint64(1)))
                first[batch] = np.where(bits != 0, index, first[batch])
        return first

    def _parts(self, boxes: Integers, cutters: Integers) -> Integers:
        parts = []
        for face in range(2 * self._dim):
            upper, axis = divmod(face, self._dim)
            outward, ranks = (1 if upper else -1), self._ranks[:, axis]
            touching = (boxes < 0) | (outward * (ranks[cutters, None] - ranks[boxes]) > 0)
            touching[:, face] = True
            kept = touching.all(axis=1)
            if self._core:
                kept &= outward * self._obstacles[cutters, axis] > outward * self._core[upper][axis]
            parts.append(boxes[kept])
            parts[-1][:, face] = cutters[kept]
        return np.vstack(parts)


def _hull(X: Floats, positive: Mask, concepts: str) -> tuple[Floats, Floats]:
    """The least box around the positive rows. With none, its low ends are above its high ends."""
    low, high = X[positive].min(axis=0, initial=np.inf), X[positive].max(axis=0, initial=-np.inf)
    if (BOXES(low=low, high=high)(X[~positive]) > 0).any():
        raise unrealisable(concepts)
    return low, high


@region_learner(dim=1)
def threshold_tds(X: Floats, positive: Mask) -> RegionFit:
    """A TDS learner for thresholds, at the sizes that `threshold_sizes` gives.

    It cuts at the least positive row, so its mistakes lie in the gap between the classes. It
    rejects if that gap holds over `tolerance` of the test rows: by default, epsilon/2.
    """
    low, high = X[~positive].max(initial=-np.inf), X[positive].min(initial=np.inf)
    if low >= high:
        raise unrealisable("threshold")
    return THRESHOLDS(t=float(high)), OpenBoxes(np.array([[low]]), np.array([[high]]))


@region_learner(dim=1)
def interval_tds(X: Floats, positive: Mask) -> RegionFit:
    """A TDS learner for intervals, at the sizes that `interval_sizes` gives.

    It gives the least interval around the positive rows. The true one lies in a single gap
    between negative rows. It rejects if any gap that could be that one holds, outside its own
    interval, over `tolerance` of the test rows: by default, epsilon/2.
    """
    low, high = _hull(X, positive, "interval")
    ends = np.concatenate([[-np.inf], np.unique(X[~positive]), [np.inf]])
    if positive.any():
        ends = np.array([ends[ends < low].max(), ends[ends > high].min()])
    return BOXES(low=low, high=high), OpenBoxes(ends[:-1, None], ends[1:, None], (low, high))


@region_learner()
def box_tds(X: Floats, positive: Mask) -> RegionFit:
    """A TDS learner for axis-aligned boxes in a few dimensions, at the sizes of `box_sizes`.

    It gives the least box around the positive rows. The true one lies in a maximal box that holds
    that one and no negative row. It lists those, and rejects if any holds, outside its own box,
    over `tolerance` of the test rows: by default, epsilon/2. It raises `LimitError` if there are
    over a million of them.
    """
    low, high = _hull(X, positive, "box")
    search = _EmptyBoxSearch(X[~positive], (low, high) if positive.any() else None)
    return BOXES(low=low, high=high), search.run()


def log_box_cuts(rows: int, dim: int) -> float:
    """On each axis a box keeps a run of the sorted rows, or none of them."""
    return dim * math.log(math.comb(rows + 1, 2) + 1)


def threshold_sizes(epsilon: float, delta: float) -> Sizes:
    """Sizes at which `threshold_tds` keeps its promise. Its region is an interval.

    Parameters
    ----------
    epsilon, delta
        Those of the learner's promise.

    Returns
    -------
    Sizes
        The training and test rows that suffice for `epsilon` and `delta`.

    Raises
    ------
    InputError
        If an argument is out of range.
    """
    return region_sizes(epsilon, delta, functools.partial(log_box_cuts, dim=1))


def interval_sizes(epsilon: float, delta: float) -> Sizes:
    """Sizes at which `interval_tds` keeps its promise.

    Parameters
    ----------
    epsilon, delta
        Those of the learner's promise.

    Returns
    -------
    Sizes
        The training and test rows that suffice for `epsilon` and `delta`.

    Raises
    ------
    InputError
        If an argument is out of range.
    """
    return box_sizes(epsilon, delta, dim=1)


def box_sizes(epsilon: float, delta: float, *, dim: int) -> Sizes:
    """Sizes at which `box_tds` keeps its promise. A region is one box less another.

    Parameters
    ----------
    epsilon, delta
        Those of the learner's promise.
    dim
        The number of coordinates.

    Returns
    -------
    Sizes
        The training and test rows that suffice for `epsilon` and `delta`.

    Raises
    ------
    InputError
        If an argument is out of range.
    """
    require_count("dim", dim)
    return region_sizes(epsilon, delta, lambda rows: 2 * log_box_cuts(rows, dim))
