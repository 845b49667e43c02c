"""Counting rows in many open boxes at once, and listing the maximal boxes that hold none."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pqverify.engine.arrays import Floats, Integers, Mask
from pqverify.engine.errors import LimitError

MOST_BOXES = 1_000_000
_BLOCK = 4096
_WORDS_AT_ONCE = 2**21


def _prefix_sets(order: Integers) -> Any:
    """Row k is the set of the first k of `order`, one bit a member."""
    bits = np.zeros((len(order) + 1, -(-len(order) // 64)), dtype=np.uint64)
    bits[np.arange(1, len(order) + 1), order // 64] = np.uint64(1) << (order % 64).astype(np.uint64)
    return np.bitwise_or.accumulate(bits)


class _RowSets:
    """Which of some rows lie in a box, as the intersection of one range of ranks an axis."""

    def __init__(self, X: Floats) -> None:
        orders = np.argsort(X, axis=0).T
        self._columns = [X[order, axis] for axis, order in enumerate(orders)]
        self._prefixes = [_prefix_sets(order) for order in orders]

    def inside(self, lows: Floats, highs: Floats) -> Any:
        sets = ~np.uint64(0)
        for column, prefix, low, high in zip(
            self._columns, self._prefixes, lows.T, highs.T, strict=True
        ):
            below_high = prefix.take(column.searchsorted(high, side="left"), axis=0)
            sets = sets & below_high & ~prefix.take(column.searchsorted(low, side="right"), axis=0)
        return sets


def _batches(count: int, rows: int) -> list[slice]:
    step = _WORDS_AT_ONCE * 64 // max(rows, 64)
    return [slice(start, start + step) for start in range(0, count, step)]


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
        counts = np.zeros(len(self.lows), dtype=np.int64)
        for start in range(0, len(X), _BLOCK):
            rows = _RowSets(block := X[start : start + _BLOCK])
            for batch in _batches(len(counts), len(block)):
                sets = rows.inside(self.lows[batch], self.highs[batch])
                counts[batch] += np.bitwise_count(sets).sum(axis=1, dtype=np.int64)
        return counts

    def cover(self, X: Floats, which: Integers) -> Mask:
        covered = np.zeros(len(X), dtype=bool)
        for low, high in zip(self.lows[which], self.highs[which], strict=True):
            covered |= ((low < X) & (high > X)).all(axis=1)
        return covered & self._outside_core(X)

    def _outside_core(self, X: Floats) -> Mask:
        if self.core is None:
            return np.ones(len(X), dtype=bool)
        return np.asarray(((self.core[0] > X) | (self.core[1] < X)).any(axis=1))


class _EmptyBoxSearch:
    """Splits each box at the first obstacle in it, keeping the parts that stay maximal.

    A box is named by the obstacle that blocks each of its faces, lower faces first. A part is
    maximal exactly when the other faces' blockers still touch it, so none is made twice. Ranks
    stand in for coordinates, which breaks ties; index -1 is a face at infinity.
    """

    def __init__(self, obstacles: Floats, core: tuple[Floats, Floats] | None) -> None:
        # In a scrambled order, few boxes are made only to be split again.
        self._obstacles = np.random.default_rng(0).permutation(obstacles)
        self._dim, self._core = obstacles.shape[1], core
        self._ranks = self._obstacles.argsort(axis=0).argsort(axis=0).astype(float)

    @cached_property
    def _blocks(self) -> list[tuple[int, _RowSets]]:
        starts = range(0, len(self._ranks), _BLOCK)
        return [(start, _RowSets(self._ranks[start : start + _BLOCK])) for start in starts]

    def run(self) -> OpenBoxes:
        boxes, done = np.full((1, 2 * self._dim), -1), []
        while len(boxes):
            first = self._first_inside(boxes)
            done.append(boxes[first < 0])
            boxes = self._parts(boxes[first >= 0], first[first >= 0])
            if len(boxes) + sum(map(len, done)) > MOST_BOXES:
                raise LimitError(
                    f"over {MOST_BOXES:,} maximal boxes fit these {self._dim}-dimensional rows; "
                    "the box learner is for a few dimensions"
                )
        lows, highs = self._bounds(self._obstacles, np.vstack(done))
        solid = (lows < highs).all(axis=1)
        return OpenBoxes(lows[solid], highs[solid], self._core)

    def _bounds(self, coordinates: Floats, boxes: Integers) -> tuple[Floats, Floats]:
        axes, far = np.arange(self._dim), np.full((1, self._dim), np.inf)
        lows = np.vstack([coordinates, -far])[boxes[:, : self._dim], axes]
        return lows, np.vstack([coordinates, far])[boxes[:, self._dim :], axes]

    def _first_inside(self, boxes: Integers) -> Integers:
        first, (lows, highs) = np.full(len(boxes), -1), self._bounds(self._ranks, boxes)
        for start, block in reversed(self._blocks):
            for batch in _batches(len(boxes), min(_BLOCK, len(self._ranks))):
                sets = block.inside(lows[batch], highs[batch])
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


def maximal_empty_boxes(obstacles: Floats, core: tuple[Floats, Floats] | None) -> OpenBoxes:
    """Open boxes around `core` with no obstacle inside, such that any other lies within one."""
    return _EmptyBoxSearch(np.unique(obstacles, axis=0), core).run()
