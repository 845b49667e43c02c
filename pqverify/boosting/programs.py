"""The branching program that TDSboost builds, and its deterministic hypothesis and selector."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pqverify.boosting.flows import Flow, Kind, Node
from pqverify.boosting.inputs import as_rows
from pqverify.boosting.oracles import HoldsClosures
from pqverify.engine.arrays import Classifier, Floats, Integers, Mask, signs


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
        black box runs once a call; a `FitOnce` learner is prepared once a fit.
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
        """The selector: whether to answer on each row."""
        return self.selected(self._flow(X))

    def predict(self, X: ArrayLike) -> Integers:
        """The hypothesis: -1 or +1 a row, promised nothing where the row is not selected."""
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
        """Both in one pass: -1 or +1 a row, or 0 where it abstains."""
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
            if node.kind is Kind.SPLIT:
                outcome = f"advantage {float(node.advantage):.3f}"
            lines.append(f"{node.level:5} {node.position:8} {masses}  {node.kind}, {outcome}")
        lines.append(
            f"{self.oracle_calls:,} oracle calls on {self.oracle_fits:,} training samples. "
            f"Training rejection is at most {self.rejection_bound:.4f} with probability "
            f"{1 - self.delta:g}, from {self.held_out:,} held-out rows."
        )
        return "\n".join(lines)
