"""The peeling loop: arXiv:2605.07005, Algorithm 5, on lifted rows."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from pqverify.engine.arrays import Floats, Integers, Rng, lifted
from pqverify.engine.errors import LimitError
from pqverify.halfspaces.forster_transform import forster
from pqverify.halfspaces.margin_learners import MarginLearner, axis_rule
from pqverify.halfspaces.oracles import (
    FramedOracle,
    Oracle,
    TooNoisy,
    completed_frame,
    disagreement,
    max_condition,
    no_halfspace,
)
from pqverify.halfspaces.rules import DecisionList, LinearRule, Rule
from pqverify.halfspaces.ties import tie_rules

_SPOT_CHECKS = 32
_LEFTOVER_CHECKS = 1000


Stage = Literal["forster", "axes", "ties"]


@dataclass(frozen=True)
class Round:
    """One round of `learn_halfspace`.

    Attributes
    ----------
    stage
        `forster` for a round of Algorithm 5. `axes` and `ties` deal with what those leave.
    dim
        The dimension of its subspace of the lifted space, which has one more than `X`.
    remaining, removed
        How many training rows were unlabelled before it, and how many of them it labelled.
    queries
        How many rows it put to the oracle.
    """

    stage: Stage
    dim: int
    remaining: int
    removed: int
    queries: int


def round_limit(dim: int, epsilon: float) -> int:
    """Rounds that each remove 1/(4 dim) of the rows leave at most epsilon/2 after so many."""
    return math.ceil(4 * dim * math.log(2 / epsilon))


class Peeling:
    """The training rows that are still unlabelled, and the rules and rounds so far."""

    def __init__(self, X: Floats, y: Integers, oracle: Oracle, rng: Rng) -> None:
        self._points: Floats = lifted(X)
        self.y, self._oracle, self._rng = y, oracle, rng
        self.dim: int = X.shape[1] + 1
        self.rounds: list[Round] = []
        self._rules: list[Rule] = []
        self._guess, self._counted = np.zeros(self.dim), 0

    @property
    def X(self) -> Floats:
        return self._points[:, :-1]

    @property
    def decision_list(self) -> DecisionList:
        return DecisionList(tuple(self._rules), self._guess)

    def peel(
        self, learner: MarginLearner, epsilon: float, delta: float, spare: float, max_rounds: float
    ) -> None:
        """Run rounds until `spare` rows are left, or until the rounds left cannot get there."""
        limit = round_limit(self.dim, epsilon)
        for number in range(1, limit + 1):
            if len(self.X) <= spare or not self.forster_round(learner, delta / (6 * limit)):
                return
            if self.rounds[-1].removed * (max_rounds - number) < len(self.X) - spare:
                return

    def forster_round(self, learner: MarginLearner, delta: float) -> bool:
        """Whether it removed the share in Lemma 18's proof. Rounding or ties may not let it."""
        self._oracle.require_budget(learner.queries(self.dim, delta))
        try:
            transform = forster(self._points)
        except LimitError:
            return False
        noise = learner.tolerated_noise(self.dim, delta)
        cap = max_condition(self._oracle, noise, learner.query_length(self.dim))
        with np.errstate(all="ignore"):
            frame = completed_frame(transform, cap)
            oracle = FramedOracle(self._oracle, frame, noise)
        try:
            estimate = learner.estimate(oracle, delta, self._rng)
        except TooNoisy:
            self._record("forster", transform.dim, len(self.X))
            return False
        self._add_certified(
            "forster", transform.dim, LinearRule(estimate, self._oracle.slack, frame.matrix)
        )
        return 4 * self.dim * self.rounds[-1].removed >= self.rounds[-1].remaining

    def axis_round(self) -> None:
        if rule := axis_rule(self._oracle):
            self._add_certified("axes", self.dim, rule)
        else:
            self._record("axes", self.dim, len(self.X))

    def tie_round(self) -> None:
        remaining = len(self.X)
        for rule in tie_rules(self._oracle, self.X, self.y, self._rng):
            if len(self.X) and (answers := rule(self.X)).any():
                self._add(rule, answers)
        self._record("ties", self.dim, remaining)

    def disputed(self) -> bool:
        """Whether the oracle disagrees with `y` on a row left over, which may be mere rounding."""
        rows, labels = self.X[:_LEFTOVER_CHECKS], self.y[:_LEFTOVER_CHECKS]
        return bool((self._oracle(rows) != labels).any())

    def spot_check(self, X: Floats) -> None:
        """Ask about rows in and far around `X`, to expose an oracle that is no halfspace."""
        starts, ends = X[self._rng.integers(len(X), size=(2, _SPOT_CHECKS))]
        spans = np.geomspace(0.1, 1000, _SPOT_CHECKS)[:, None]
        with np.errstate(all="ignore"):
            probes = starts + spans * ends * self._rng.standard_normal(starts.shape)
        probes = probes[np.abs(probes).max(axis=1) < self._oracle.precision.reach]
        certified = tuple(rule for rule in self._rules if isinstance(rule, LinearRule))
        expected = DecisionList(certified, self._guess).answers(probes)
        probes, expected = probes[expected != 0], expected[expected != 0]
        if (wrong := np.flatnonzero(self._oracle(probes) != expected)).size:
            raise no_halfspace(probes[wrong[0]], -int(expected[wrong[0]]))

    def _add_certified(self, stage: Stage, dim: int, rule: LinearRule) -> None:
        answers = rule(self.X)
        if (wrong := np.flatnonzero(answers == -self.y)).size:
            row, label = self.X[wrong[0]], int(self.y[wrong[0]])
            agrees = self._oracle(row[None])[0] == label
            raise no_halfspace(row, label) if agrees else disagreement(row, label)
        if stage == "axes" or dim == self.dim or not self._rules:
            self._guess = rule.normal
        self._add(rule, answers)
        self._record(stage, dim, len(answers))

    def _add(self, rule: Rule, answers: Integers) -> None:
        self._rules.append(rule)
        self._points, self.y = self._points[answers == 0], self.y[answers == 0]

    def _record(self, stage: Stage, dim: int, remaining: int) -> None:
        queries, self._counted = self._oracle.queries - self._counted, self._oracle.queries
        self.rounds.append(Round(stage, dim, remaining, remaining - len(self.X), queries))
