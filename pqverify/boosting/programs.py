"""The branching program that TDSboost builds: its nodes, its routing and its predictions."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from pqverify.boosting.oracles import Distinguisher, HoldsClosures
from pqverify.engine.arrays import Classifier, Floats, Integers, Mask, as_rows, signs


@dataclass(frozen=True)
class Balance:
    """Algorithm 3 of arXiv:2605.07005, repaired. It makes a bit of known rate fair.

    It passes its input on with probability `keep`, and otherwise emits the rarer bit.
    """

    common_bit: int
    keep: Any

    @classmethod
    def for_rate(cls, rate: Any, common_bit: int | None = None) -> "Balance":
        """The Balance under which an input that is 1 with probability `rate` comes out fair."""
        common_bit = int(2 * rate >= 1) if common_bit is None else common_bit
        return cls(common_bit, 1 / (2 * (rate if common_bit else 1 - rate)))

    def __call__(self, rate: Any) -> Any:
        """The probability of emitting 1, when the input is 1 with probability `rate`."""
        return self.keep * rate + (1 - self.keep) * (1 - self.common_bit)


Bit: TypeAlias = Callable[[Floats], Any]
"""Gives each row a bit, or the probability that its bit is 1."""


class Kind(StrEnum):
    """Whether a node is a split and, if it is a leaf, why."""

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
    test_share
        Below 1 at a leaf that the oracle accepted only on diluted samples: the share of those
        that came from the leaf's test rows. Its error bound is the oracle's, divided by this.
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
    test_share: Any = 1

    @property
    def selects(self) -> bool:
        return self.hypothesis is not None


class Flow:
    """Weighted rows on one level. Weights are floats, or fractions in an array of objects.

    `reach[position]` is the weight of each row there. A distinguisher sees a row at most once.
    If `grouped`, its bits come from group testing. They may then depend on the other rows, so
    that is only for building a program, and never for its predictions or its rejection bound.
    """

    def __init__(self, rows: Floats, weights: Any, *, grouped: bool = False) -> None:
        self.rows, self.reach, self.calls, self._grouped = rows, {1: weights}, 0, grouped
        self.level, self._dtype = 1, weights.dtype
        self._bits: dict[int, tuple[Bit, Any]] = {}

    @classmethod
    def for_building(cls, rows: Floats) -> "Flow":
        return cls(rows, np.full(len(rows), 1 / len(rows)), grouped=True)

    @cached_property
    def _first_equal(self) -> Integers:
        packed = np.ascontiguousarray(self.rows).view(f"V{self.rows[0].nbytes}").ravel()
        _, first, groups = np.unique(packed, return_index=True, return_inverse=True)
        return first[groups]

    def bits(self, distinguisher: Bit, which: Integers) -> Any:
        """Its bits on the rows `which`. They are remembered, with -1 for those not yet known."""
        if id(distinguisher) not in self._bits:
            dtype = self._dtype if self._dtype.hasobject else np.float32
            self._bits[id(distinguisher)] = distinguisher, np.full(len(self.rows), -1, dtype)
        known, which = self._bits[id(distinguisher)][1], self._first_equal[which]
        if len(new := np.unique(which[known[which] < 0])):
            if self._grouped and isinstance(distinguisher, Distinguisher):
                bits, calls = distinguisher.in_groups(self.rows[new])
            else:
                bits, calls = distinguisher(self.rows[new]), len(new)
            known[new], self.calls = bits * 1, self.calls + calls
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


@dataclass(frozen=True, eq=False)
class Program(HoldsClosures):
    """A fitted TDSboost.

    The paper sends a row down one random path. Here a row is selected if that path would end in
    a selecting leaf with probability at least 1/2, and those leaves vote, weighted by their
    probabilities. That at most doubles the rejection and quadruples the error.

    Attributes
    ----------
    nodes
        Level by level. `str(program)` shows them as a table.
    fallback
        The hypothesis for rows on which no leaf votes.
    oracle_calls, oracle_fits
        The test samples judged while fitting, and the training samples that they came with. A
        black box runs once a call; a `FitOnce` learner is prepared once a fit. Each row that is
        put to `accepts_with` counts as a call.
    rejection_bound
        With probability 1 - `delta`, at most this share of the training distribution is not
        selected. It comes from `held_out` rows that the program was not built on.
    """

    nodes: tuple[Node, ...]
    fallback: Classifier = field(repr=False)
    dim: int
    oracle_calls: int = 0
    oracle_fits: int = 0
    rejection_bound: float = 1.0
    held_out: int = 0
    delta: float = 0.0

    @property
    def depth(self) -> int:
        return self.nodes[-1].level

    @property
    def leaves(self) -> tuple[Node, ...]:
        return tuple(node for node in self.nodes if node.kind is not Kind.SPLIT)

    @property
    def unvouched_mass(self) -> Any:
        """The measured test mass of the leaves that select though the oracle did not accept."""
        return sum(n.test_mass for n in self.leaves if n.selects and n.kind is not Kind.ACCEPTED)

    def walk(self, flow: Flow) -> Iterator[tuple[Node, Any]]:
        """Each node, with the weight of each row of `flow` that reaches it."""
        for _, level in itertools.groupby(self.nodes, lambda node: node.level):
            nodes = list(level)
            yield from ((node, flow.reach[node.position]) for node in nodes)
            flow.advance(nodes)

    def leaf_chances(self, X: ArrayLike) -> Iterator[tuple[Node, Floats]]:
        """Each leaf, with the probability that each row's random path ends there."""
        return (pair for pair in self.walk(self._flow(X)) if pair[0].kind is not Kind.SPLIT)

    def calls_to_route(self, X: ArrayLike) -> int:
        """The oracle calls that `select(X)` or `answer(X)` makes."""
        self.selected(flow := self._flow(X))
        return flow.calls

    def selected(self, flow: Flow) -> Mask:
        whole = flow.reach[1]
        return np.asarray(2 * sum(reach for n, reach in self.walk(flow) if n.selects) >= whole)

    def decided(self, flow: Flow) -> tuple[Integers, Mask]:
        """The label of each row of `flow`, and whether it is selected."""
        whole = flow.reach[1]
        chance, votes = np.zeros_like(whole), np.zeros_like(whole)
        for node, reach in self.walk(flow):
            if node.hypothesis and len(here := np.flatnonzero(reach)):
                chance += reach
                votes[here] += reach[here] * node.hypothesis(flow.rows[here])
        labels = signs(votes > 0)
        if (tied := votes == 0).any():
            labels[tied] = self.fallback(flow.rows[tied])
        return labels, np.asarray(2 * chance >= whole)

    def select(self, X: ArrayLike) -> Mask:
        """The selector.

        Returns
        -------
        ndarray of bool
            Whether to answer on each row.

        Raises
        ------
        InputError
            If `X` is not an array of rows like the training rows.
        """
        return self.selected(self._flow(X))

    def predict(self, X: ArrayLike) -> Integers:
        """The hypothesis. Nothing is promised of it on a row that is not selected.

        Returns
        -------
        ndarray of int
            -1 or +1 for each row.

        Raises
        ------
        InputError
            If `X` is not an array of rows like the training rows.
        """
        rows = as_rows("X", X, dim=self.dim, least=0)
        labels = self.fallback(rows)
        # Where every leaf agrees, the path cannot matter, and the oracle need not run.
        disputed = np.zeros(len(rows), dtype=bool)
        for hypothesis in {id(n.hypothesis): n.hypothesis for n in self.nodes}.values():
            if hypothesis and hypothesis is not self.fallback:
                disputed |= hypothesis(rows) != labels
        if disputed.any():
            labels[disputed] = self.decided(self._flow(rows[disputed]))[0]
        return labels

    def answer(self, X: ArrayLike) -> Integers:
        """The hypothesis and the selector, in one pass.

        Returns
        -------
        ndarray of int
            -1 or +1 for each row, or 0 where it abstains.

        Raises
        ------
        InputError
            If `X` is not an array of rows like the training rows.
        """
        labels, selected = self.decided(self._flow(X))
        return labels * selected

    def _flow(self, X: ArrayLike) -> Flow:
        rows = as_rows("X", X, dim=self.dim, least=0)
        return Flow(rows, np.ones(len(rows)))

    def __str__(self) -> str:
        lines = ["level position  train   test  kind"]
        for node in self.nodes:
            masses = f"{float(node.train_mass):6.4f} {float(node.test_mass):6.4f}"
            outcome = "selects" if node.selects else "abstains"
            if node.test_share < 1:
                outcome += f", on samples diluted to {float(node.test_share):.2f}"
            if node.kind is Kind.SPLIT:
                outcome = f"advantage {float(node.advantage):.3f}"
            lines.append(f"{node.level:5} {node.position:8} {masses}  {node.kind}, {outcome}")
        lines.append(
            f"{self.oracle_calls:,} oracle calls on {self.oracle_fits:,} training samples. "
            f"Training rejection is at most {self.rejection_bound:.4f} with probability "
            f"{1 - self.delta:g}, from {self.held_out:,} held-out rows."
        )
        return "\n".join(lines)
