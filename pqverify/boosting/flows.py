"""Sending rows down a branching program, with the exact chance that each reaches each node."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from pqverify.boosting.balance import Balance
from pqverify.engine.arrays import Classifier, Floats, Integers

Bit: TypeAlias = Callable[[Floats], Any]
"""Gives each row a bit, or the probability that its bit is 1."""


class Kind(StrEnum):
    SPLIT = "split"
    ACCEPTED = "accepted"
    TRAIN_RARE = "train-rare"
    TEST_RARE = "test-rare"
    RATIO = "ratio"
    LAST_LEVEL = "last-level"
    STUCK = "stuck"


@dataclass(frozen=True)
class Edge:
    """The masses that go from a split to `position` on the next level."""

    position: int
    train_mass: Any
    test_mass: Any


@dataclass(frozen=True, eq=False)
class Node:
    """One node, with its masses as they were measured when it was built.

    Attributes
    ----------
    level, position
        The paper's t and i, both from 1. Training mass drifts to high positions.
    advantage
        At a split, how much more often its distinguisher accepts training rows than test rows.
    edges
        At a split: to the same position on a 0, and to the next on a 1.
    hypothesis
        None unless it is a leaf that selects.
    """

    level: int
    position: int
    kind: Kind
    train_mass: Any
    test_mass: Any
    advantage: Any = None
    edges: tuple[Edge, ...] = ()
    hypothesis: Classifier | None = field(default=None, repr=False)
    distinguisher: Bit | None = field(default=None, repr=False)
    balance: Balance | None = None

    @property
    def selects(self) -> bool:
        return self.hypothesis is not None


class Flow:
    """Weighted rows on one level. Weights are floats, or fractions in an array of objects.

    `reach[position]` is the weight of each row there. A distinguisher sees a row at most once.
    """

    def __init__(self, rows: Floats, weights: Any) -> None:
        self.rows, self.reach, self.calls = rows, {1: weights}, 0
        self.level, self._dtype = 1, weights.dtype
        self._bits: dict[int, tuple[Bit, Any]] = {}

    @classmethod
    def even(cls, rows: Floats) -> "Flow":
        return cls(rows, np.full(len(rows), 1 / len(rows)))

    @cached_property
    def _first_equal(self) -> Integers:
        packed = np.ascontiguousarray(self.rows).view(f"V{self.rows[0].nbytes}").ravel()
        _, first, groups = np.unique(packed, return_index=True, return_inverse=True)
        return first[groups]

    def bits(self, distinguisher: Bit, which: Integers) -> Any:
        if id(distinguisher) not in self._bits:
            dtype = self._dtype if self._dtype.hasobject else np.float32
            self._bits[id(distinguisher)] = distinguisher, np.full(len(self.rows), -1, dtype)
        known, which = self._bits[id(distinguisher)][1], self._first_equal[which]
        if len(new := np.unique(which[known[which] < 0])):
            known[new] = distinguisher(self.rows[new]) * 1
            self.calls += len(new)
        return known[which].astype(self._dtype)

    def rate(self, distinguisher: Bit, position: int) -> Any:
        """The probability of a 1, given that a row is at `position`."""
        weights = self.reach[position]
        here = np.flatnonzero(weights)
        return weights[here] @ self.bits(distinguisher, here) / weights[here].sum()

    def advance(self, nodes: Iterable[Node]) -> None:
        """Pass through this level's `nodes`. What reaches a leaf goes no further."""
        below: dict[int, Any] = {}
        for node in nodes:
            if node.distinguisher is None or node.balance is None:
                continue
            weights = self.reach[node.position]
            here, ones = np.flatnonzero(weights), np.zeros_like(weights)
            if len(here):
                ones[here] = weights[here] * node.balance(self.bits(node.distinguisher, here))
            for position, part in ((node.position, weights - ones), (node.position + 1, ones)):
                below[position] = below.get(position, 0) + part
        self.level, self.reach = self.level + 1, below
