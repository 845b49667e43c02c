"""Counting rows in many open boxes at once, and listing the maximal boxes that hold none."""

import functools
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from pqverify.engine.arrays import Floats, Integers, Mask
from pqverify.engine.errors import LimitError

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
        """Batch after batch of `boxes`, with the set of rows in each."""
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
        self._blocks = [
            (start, _RowSets(self._ranks[start : start + _BLOCK], _cuts(self._ranks)))
            for start in range(0, len(obstacles), _BLOCK)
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


def maximal_empty_boxes(obstacles: Floats, core: tuple[Floats, Floats] | None) -> OpenBoxes:
    """Open boxes around `core` with no obstacle inside, such that any other lies within one."""
    return _EmptyBoxSearch(np.unique(obstacles, axis=0), core).run()
