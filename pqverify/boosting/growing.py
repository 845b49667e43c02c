"""Growing the branching program, level by level: arXiv:2605.07005, Algorithm 2, repaired."""

import copy
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from pqverify.boosting.distinguishing import NodeSampler, by_bisection, by_random_contexts
from pqverify.boosting.oracles import Majority
from pqverify.boosting.programs import Balance, Bit, Edge, Kind, Node, Program
from pqverify.engine.arrays import Classifier

DistinguisherSearch: TypeAlias = Callable[[NodeSampler, Sequence[Bit]], Bit | None]

_SEARCHES = {"bisection": by_bisection, "random": by_random_contexts}
_IDENTITY = Balance(common_bit=1, keep=1)


class ProgramBuilder:
    """Builds one program from the rows of `root`, which it sends down as it goes.

    `fallback` labels the leaves that select without the oracle's acceptance. By default it is
    what the oracle learns when it is shown no shift; the paper's is the constant +1.
    """

    def __init__(
        self,
        root: NodeSampler,
        *,
        fallback: Classifier | None = None,
        search: DistinguisherSearch | None = None,
        balancer: Callable[[Any], Balance] = Balance.for_rate,
    ) -> None:
        self._root, self._constants, self._fallback = root, root.constants, fallback
        self._search = search or _SEARCHES[root.constants.search]
        self._balancer = balancer
        self._unvouched: Any = 0
        self._stuck: dict[Node, NodeSampler] = {}

    def build(self) -> Program:
        root, nodes, level = self._root, list[Node](), list[Node]()
        while root.train.reach:
            level = self._level(level)
            nodes += level
            for flow in root.flows:
                flow.advance(level)
        nodes = self._with_diluted_leaves(nodes)
        assert self._fallback is not None
        calls = root.spent["calls"] + sum(flow.calls for flow in root.flows)
        dim = root.train.rows.shape[1]
        return Program(tuple(nodes), self._fallback, dim, calls, root.spent["fits"])

    def _level(self, parents: list[Node]) -> list[Node]:
        number = self._root.train.level
        nodes = [
            Node(number, position, Kind.STUCK, *self._root.at(position).masses())
            for position in sorted(self._root.train.reach)
        ]
        if not parents:
            return [self._first(nodes[0])]
        if number == self._constants.depth:
            return [self._last(node) for node in nodes]
        nodes = [self._by_mass(node) for node in nodes]
        finish = self._last if self._settled(nodes) else lambda node: self._examined(node, parents)
        return [finish(node) if node.kind is Kind.STUCK else node for node in nodes]

    def _first(self, node: Node) -> Node:
        node = self._examined(node, [])
        if self._fallback is None:
            root = self._root
            self._fallback = node.hypothesis or self._majority(root.acceptance(root.train, 0)[1])
        return node

    def _by_mass(self, node: Node) -> Node:
        """The node as a leaf if its masses alone decide it, and otherwise unchanged."""
        constants = self._constants
        if node.train_mass < constants.rare_mass:
            return dataclasses.replace(node, kind=Kind.TRAIN_RARE)
        if node.test_mass < constants.rare_mass and self._affords(node.test_mass):
            return self._unvouched_leaf(node, Kind.TEST_RARE)
        if node.train_mass <= constants.eta * node.test_mass:
            return dataclasses.replace(node, kind=Kind.RATIO)
        return node

    def _settled(self, nodes: list[Node]) -> bool:
        """Whether labelling each open node for its heavier side would already lose little."""
        masses = [(n.train_mass, n.test_mass) for n in nodes if n.kind is Kind.STUCK]
        return sum(map(min, masses)) <= self._constants.settled_mass and self._affords(
            sum(test for train, test in masses if train > test)
        )

    def _last(self, node: Node) -> Node:
        if self._constants.unvouched_mass is None:
            selects = 2 * node.position >= node.level
        else:
            selects = node.train_mass > node.test_mass and self._affords(node.test_mass)
        if selects:
            return self._unvouched_leaf(node, Kind.LAST_LEVEL)
        return dataclasses.replace(node, kind=Kind.LAST_LEVEL)

    def _affords(self, test_mass: Any) -> bool:
        """Whether this much more test mass may be selected without the oracle's acceptance."""
        cap = self._constants.unvouched_mass
        return cap is None or not test_mass or self._unvouched + test_mass <= cap

    def _unvouched_leaf(self, node: Node, kind: Kind) -> Node:
        self._unvouched += node.test_mass
        return dataclasses.replace(node, kind=kind, hypothesis=self._fallback)

    def _majority(self, voters: list[Classifier]) -> Classifier:
        return Majority(tuple(voters[: self._constants.voters]))

    def _examined(self, node: Node, parents: list[Node]) -> Node:
        """The node as an accepted leaf or, failing that, as a split or, failing that, stuck."""
        sampler = self._root.at(node.position)
        if not sampler.can_train:
            return node
        if accepted := self._accepted(node, sampler, self._constants.accept_at):
            return accepted
        inherited = [
            parent.distinguisher
            for parent in parents
            if parent.distinguisher and 0 <= node.position - parent.position <= 1
        ]
        if (distinguisher := self._search(sampler, inherited)) is not None:
            return self._split(node, distinguisher, *sampler.rates(distinguisher))
        bar = self._constants.accept_unsplit_at
        if bar and (accepted := self._accepted(node, sampler, bar)):
            return accepted
        if 2 * node.train_mass >= node.test_mass:
            # It is worth another try at the end. By then the flows will have left this level.
            flows = {side: copy.copy(getattr(sampler, side)) for side in ("pool", "test")}
            self._stuck[node] = dataclasses.replace(sampler, **flows)
        return node

    def _with_diluted_leaves(self, nodes: list[Node]) -> list[Node]:
        """Put the stuck leaves to the oracle again, on diluted samples, if they hold much mass.

        An oracle that accepts a mixture errs by at most its epsilon on the mixture, and so by at
        most epsilon / `share` on the leaf. The `share` is the least that keeps the sum of all the
        leaves' bounds within epsilon + `unvouched_mass`, as it would be with no dilution.
        """
        constants, stuck = self._constants, self._stuck
        epsilon, bar = constants.oracle_epsilon, constants.accept_unsplit_at
        if not (epsilon and bar) or sum(n.train_mass for n in stuck) <= constants.settled_mass:
            return nodes
        accepted = sum(node.test_mass for node in nodes if node.kind is Kind.ACCEPTED)
        spare = epsilon * (1 - accepted) + max(0, (constants.unvouched_mass or 0) - self._unvouched)
        needed = epsilon * sum(node.test_mass for node in stuck)
        if spare <= needed:
            return nodes
        share = max(epsilon, needed / spare)
        return [(n in stuck and self._accepted(n, stuck[n], bar, share)) or n for n in nodes]

    def _accepted(self, node: Node, sampler: NodeSampler, bar: Any, share: Any = 1) -> Node | None:
        acceptance, voters = sampler.acceptance(sampler.test, bar, share)
        if acceptance < bar:
            return None
        hypothesis = self._majority(voters)
        return dataclasses.replace(
            node, kind=Kind.ACCEPTED, hypothesis=hypothesis, test_share=share
        )

    def _split(self, node: Node, distinguisher: Bit, train_rate: Any, test_rate: Any) -> Node:
        lopsided = max(1 - train_rate, 0) < self._constants.lopsided
        balance = _IDENTITY if lopsided else self._balancer((train_rate + test_rate) / 2)
        train, test = node.train_mass * balance(train_rate), node.test_mass * balance(test_rate)
        edges = (
            Edge(node.position, node.train_mass - train, node.test_mass - test),
            Edge(node.position + 1, train, test),
        )
        return dataclasses.replace(
            node,
            kind=Kind.SPLIT,
            advantage=train_rate - test_rate,
            edges=edges,
            distinguisher=distinguisher,
            balance=balance,
        )
