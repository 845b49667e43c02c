"""How each kind of learner is called, what it promises, and the losses of what it returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from pqverify.contracts.learners import (
    NO_SELECTOR,
    fitted_clone,
    is_estimator,
    labels_of,
    selector_of,
)
from pqverify.contracts.predictors import (
    Ask,
    ConceptOracle,
    Predictor,
    require_callable,
    rows_are_independent,
)
from pqverify.engine import guard
from pqverify.engine.arrays import Floats, Integers, Mask, Rng
from pqverify.engine.errors import InputError, look_up, require_count
from pqverify.engine.exactness import as_decimal
from pqverify.engine.guarantee import Guarantee, Loss
from pqverify.engine.loading import Subject
from pqverify.engine.losses import BETA_SHARE
from pqverify.engine.options import declared, required
from pqverify.engine.outcomes import Bound

MAX_NUMBERS = 100_000_000
_CHECKED_ROWS = 64


class Inputs(NamedTuple):
    X: Floats
    y: Integers
    X_test: Floats
    query: ConceptOracle | None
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

    `event(answers, labels)` marks rows, and an answer of 0 is an abstention. On the side
    `anywhere` one row is too many. With no event, it is broken by rejecting where there is no
    shift.
    """

    name: str
    wording: str
    event: Callable[[Integers, Integers], Mask] | None = None
    side: Literal["train", "test", "anywhere"] = "test"

    @cached_property
    def is_rejection(self) -> bool:
        """Whether it counts abstentions and nothing else, and so has the rejection limit."""
        answers, labels = np.array([[0, 0, 1, 1, -1, -1], [1, -1, 1, -1, 1, -1]])
        return self.event is not None and np.array_equal(self.event(answers, labels), answers == 0)

    def loss(
        self,
        limit: Fraction,
        ask: Ask,
        answers: Integers,
        labels: Integers,
        weights: Integers,
        rng: Rng,
    ) -> Loss:
        """Its loss on rows with these weights, for which `ask` gave `answers`."""
        event = self.event
        assert event is not None
        lost, total = np.flatnonzero(event(answers, labels) & (weights > 0)), int(weights.sum())
        value, asked = Fraction(int(weights[lost].sum()), total or 1), lost

        def again() -> float:
            """Only the rows that lost are asked about, until one of them changes its answer."""
            nonlocal asked
            rows, lost_again = asked, event(ask(asked, 0), labels[asked])
            asked = asked if lost_again.all() else np.flatnonzero(weights)
            return int(weights[rows] @ lost_again) / total

        def is_valid() -> bool:
            others = np.arange(len(answers))[:: 1 + len(answers) // (3 * _CHECKED_ROWS)]
            return rows_are_independent(ask, np.append(lost[:_CHECKED_ROWS], others), rng)

        return Loss(self.name, value, limit, again, is_valid)


SOUNDNESS = Clause("soundness", "it accepts, and P_test[wrong] > {}", mistakes)
COMPLETENESS = Clause("completeness", "it rejects, though train and test are the same distribution")
ACCURACY = Clause("accuracy", "P_test[selected and wrong] > {}", mistakes)
RELIABILITY = Clause("accuracy", "some point is selected and wrong", mistakes, "anywhere")
PAC_ACCURACY = Clause("accuracy", "P_train[wrong] > {}", mistakes, "train")
REJECTION = Clause("rejection", "P_train[not selected] > {}", abstentions, "train")


@dataclass(frozen=True)
class Contract:
    """`finish(returned, inputs)` reads what `learner(*arguments)` gave.

    For a classifier it gives a `Predictor`, or None for a rejection.
    """

    name: str
    arguments: tuple[str, ...]
    finish: Callable[[Any, Any], Any]
    clauses: tuple[Clause, ...]
    sees_test: bool = True
    agnostic: bool = False

    @property
    def may_abstain(self) -> bool:
        return any(clause.is_rejection for clause in self.clauses)

    def learn(self, learner: Any, inputs: Inputs) -> Predictor | None:
        if is_estimator(learner):
            X_test = inputs.X_test if self.sees_test else None
            model = guard.call(fitted_clone, learner, inputs.X, inputs.y, X_test, inputs.rng)
            if self.may_abstain and (selector := selector_of(model)):
                return Predictor(lambda X: labels_of(model, X), selector, model=model)
            note = NO_SELECTOR if self.may_abstain else None
            return Predictor(model.predict, note=note, model=model)
        returned = guard.call(learner, *(getattr(inputs, name) for name in self.arguments))
        if inputs.query:
            inputs.query.closed = True
        predictor: Predictor | None = self.finish(returned, inputs)
        return predictor

    def rejected(self, unshifted: bool) -> list[Loss]:
        """The losses of a run that rejects its test set. It had to accept if `unshifted`."""
        return [Loss(each.name, float(unshifted)) for each in self.clauses if each.event is None]


def _hypothesis(returned: Any, inputs: Inputs) -> Predictor:
    return Predictor(returned)


def _hypothesis_or_none(returned: Any, inputs: Inputs) -> Predictor | None:
    return None if returned is None else Predictor(returned)


def _pair(returned: Any, inputs: Inputs) -> Predictor:
    return Predictor.from_pair(returned)


def _pair_for_test(returned: Any, inputs: Inputs) -> Predictor:
    require_callable(returned, "learner's result")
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


class LearnerGuarantee(Guarantee):
    """A `Contract` whose runs may fail with probability delta. Each family adds its own cases."""

    Options: ClassVar[type]

    def __init__(
        self, subject: Subject, given: Mapping[str, Any], contracts: Mapping[str, Contract]
    ) -> None:
        super().__init__(subject, given, declared(self.Options))
        self.epsilon: float = required(self.options, "epsilon")
        self.delta = self.stated_delta()
        contract = self.options.get("contract", "pq")
        self.contract: Contract = (
            contract if isinstance(contract, Contract) else look_up("contract", contract, contracts)
        )
        self.error_limit = as_decimal(self.options.get("error_limit", self.epsilon))
        self.rejection_limit = as_decimal(self.options.get("rejection_limit", self.epsilon))
        self.bound, self.beta = Bound(self.delta), self.delta * BETA_SHARE
        self.allowance = self.beta
        self.set_clauses({each.name: self.wording(each) for each in self.contract.clauses})

    def stated_delta(self) -> float:
        delta: float = required(self.options, "delta")
        return delta

    def limit(self, clause: Clause) -> Fraction:
        if clause.side == "anywhere":
            return Fraction(0)
        return self.rejection_limit if clause.is_rejection else self.error_limit

    def wording(self, clause: Clause) -> str:
        return clause.wording.format(f"{float(self.limit(clause)):g}")

    def set_sizes(self, train_size: int, dim: int) -> None:
        self.train_size, self.test_size = train_size, self.options.get("test_size", train_size)
        if "X_test" in self.contract.arguments and not self.test_size:
            raise InputError(f"the {self.contract.name} contract needs a `test_size` of at least 1")
        self.test_size *= self.contract.sees_test
        numbers = (train_size + self.test_size) * dim
        require_count("the count of numbers that one run draws", numbers, most=MAX_NUMBERS)

    @property
    def sizes_in_words(self) -> str:
        return f"{self.train_size} training" + f" and {self.test_size} test" * bool(self.test_size)

    @property
    def failures_in_words(self) -> str:
        failures = ", or if ".join(f"{self.clauses[name]} ({name})" for name in self.audited)
        return f"a run fails with probability at most {self.delta:g}. It fails if {failures}."

    def unchecked(self, losses: Mapping[str, float]) -> list[str]:
        left_out = (each for each in self.contract.clauses if each.name not in self.audited)
        return [
            f"Its coverage fell to {1 - losses[each.name]:.0%} of the training distribution."
            for each in left_out
            if each.is_rejection and each.name in losses
        ]
