"""How each kind of learner is called, and what it promises."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from pqverify.auditing import guard
from pqverify.auditing.entrants import (
    NO_SELECTOR,
    fitted_clone,
    is_estimator,
    labels_of,
    selector_of,
)
from pqverify.auditing.predictors import Oracle, Predictor
from pqverify.engine.arrays import Floats, Integers, Mask, Rng
from pqverify.engine.errors import look_up
from pqverify.scenarios.scenario import Scenario


class Inputs(NamedTuple):
    X: Floats
    y: Integers
    X_test: Floats
    query: Oracle
    rng: Rng


def mistakes(answers: Integers, labels: Integers) -> Mask:
    wrong: Mask = answers == -labels
    return wrong


def abstentions(answers: Integers, labels: Integers) -> Mask:
    unanswered: Mask = answers == 0
    return unanswered


@dataclass(frozen=True)
class Clause:
    """Broken when the mass of `event` on `side` passes the limit, which `wording` shows as {}.

    On the side `anywhere` one point is too many. With no event, it is broken by rejecting
    where there is no shift.
    """

    name: str
    wording: str
    event: Callable[[Integers, Integers], Mask] | None = None
    side: Literal["train", "test", "anywhere"] = "test"

    @cached_property
    def is_rejection(self) -> bool:
        """Whether it counts abstentions, and so has the rejection limit."""
        return (
            self.event is not None
            and bool(self.event(*np.array([[0, 0], [1, -1]])).all())
            and not self.event(*np.array([[-1, 1], [1, -1]])).any()
        )

    def loss(self, scenario: Scenario, event: Mask) -> Fraction:
        return (scenario.train if self.side == "train" else scenario.test).mass(event)

    def weighted(self, scenario: Scenario) -> Mask:
        if self.side == "anywhere":
            return (scenario.train_weights > 0) | (scenario.test_weights > 0)
        return (scenario.train_weights if self.side == "train" else scenario.test_weights) > 0


SOUNDNESS = Clause("soundness", "it accepts, and P_test[wrong] > {}", mistakes)
COMPLETENESS = Clause("completeness", "it rejects, though train and test are the same distribution")
ACCURACY = Clause("accuracy", "P_test[selected and wrong] > {}", mistakes)
RELIABILITY = Clause("accuracy", "some point is selected and wrong", mistakes, "anywhere")
PAC_ACCURACY = Clause("accuracy", "P_train[wrong] > {}", mistakes, "train")
REJECTION = Clause("rejection", "P_train[not selected] > {}", abstentions, "train")


@dataclass(frozen=True)
class Contract:
    """`finish(returned, inputs)` reads what `learner(*arguments)` gave; None is a rejection."""

    name: str
    arguments: tuple[str, ...]
    finish: Callable[[Any, Inputs], Predictor | None]
    clauses: tuple[Clause, ...]
    sees_test: bool = True
    agnostic: bool = False

    @property
    def may_abstain(self) -> bool:
        return any(clause.is_rejection for clause in self.clauses)

    def audited(self, clause: str | None) -> tuple[Clause, ...]:
        """The named clause, or all of them."""
        if clause is None:
            return self.clauses
        return (look_up(f"clause of {self.name}", clause, {c.name: c for c in self.clauses}),)

    def learn(self, learner: Any, inputs: Inputs) -> Predictor | None:
        if is_estimator(learner):
            X_test = inputs.X_test if self.sees_test else None
            model = guard.call(fitted_clone, learner, inputs.X, inputs.y, X_test, inputs.rng)
            if not (self.may_abstain and (selector := selector_of(model))):
                return Predictor(model.predict, note=NO_SELECTOR if self.may_abstain else None)
            return Predictor(lambda X: labels_of(model, X), selector)
        returned = guard.call(learner, *(getattr(inputs, name) for name in self.arguments))
        inputs.query.closed = True
        return self.finish(returned, inputs)


def _hypothesis(returned: Any, inputs: Inputs) -> Predictor:
    return Predictor(returned)


def _hypothesis_or_none(returned: Any, inputs: Inputs) -> Predictor | None:
    return None if returned is None else Predictor(returned)


def _pair(returned: Any, inputs: Inputs) -> Predictor:
    return Predictor.from_pair(returned)


def _pair_for_test(returned: Any, inputs: Inputs) -> Predictor:
    guard.require_callable(returned, "learner's result")
    return Predictor.from_pair(guard.call(returned, inputs.X_test))


_WITH_TEST, _WITH_QUERIES = ("X", "y", "X_test", "rng"), ("X", "y", "query", "rng")
_TDS, _PQ = (SOUNDNESS, COMPLETENESS), (ACCURACY, REJECTION)
CONTRACTS = {
    contract.name: contract
    for contract in (
        Contract("tds", _WITH_TEST, _hypothesis_or_none, _TDS),
        Contract("agnostic-tds", _WITH_TEST, _hypothesis_or_none, _TDS, agnostic=True),
        Contract("tds-queries", (*_WITH_TEST, "query"), _hypothesis_or_none, _TDS),
        Contract("pq", _WITH_TEST, _pair, _PQ),
        Contract("agnostic-pq", _WITH_TEST, _pair, _PQ, agnostic=True),
        Contract("rpu", _WITH_QUERIES, _pair, (RELIABILITY, REJECTION), sees_test=False),
        Contract("pq-queries", _WITH_QUERIES, _pair_for_test, _PQ),
        Contract("pac", ("X", "y", "rng"), _hypothesis, (PAC_ACCURACY,), sees_test=False),
    )
}
