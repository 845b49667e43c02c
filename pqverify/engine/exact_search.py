"""Attacking a claim that returns comparisons: steer by slack, recheck exactly, shrink."""

import dataclasses
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

import hypothesis

from pqverify.engine.claims import Case, Domain, Search
from pqverify.engine.drawing import find_simplest
from pqverify.engine.exactness import Decision, settle, slacks
from pqverify.engine.ledger import Ledger
from pqverify.engine.outcomes import Outcome, comparisons_of
from pqverify.engine.verdicts import Evidence, Witness
from pqverify.engine.witnesses import described, plain

_ADVICE = "could not be rechecked exactly; return fractions or sympy values, or pass `recheck`"


@dataclass
class _Attack:
    body: Callable[..., Outcome]
    enumerating: bool
    ledger: Ledger = dataclasses.field(default_factory=Ledger)
    met: list[Case] = dataclasses.field(default_factory=list)
    witness: Witness | None = None
    tightest: Witness | None = None
    least: tuple[bool, Fraction | float] = (True, math.inf)
    exact: bool = True
    only_float_ties: bool = True

    def refuted_by(self, case: Case) -> bool:
        with self.ledger.attempt(case):
            for position, comparison in enumerate(comparisons_of(self.body(**case))):
                decision = settle(comparison, self.body, case, position, thorough=self.enumerating)
                if decision.holds is False:
                    self.witness = Witness(plain(case), described(decision.comparison))
                    return True
                self._record(decision, case, position)
            self.met.append(case)
        return False

    def _record(self, decision: Decision, case: Case, position: int) -> None:
        comparison, (slack, share) = decision.comparison, slacks(decision.comparison)
        identity = comparison.relation == "=="
        self.exact &= decision.exact
        self.only_float_ties &= not (decision.exact or identity or slack)
        if decision.holds is None:
            finding = f"in floating point {described(comparison)}, at {plain(case)}"
            self.ledger.doubt(f"{finding}, and that {_ADVICE}")
        if math.isnan(share):
            return
        if not (self.enumerating or identity):
            hypothesis.target(-share, label=str(position))
        # An identity, or 0 against 0, has no slack to speak of, so any other is shown first.
        empty = identity or bool(comparison.observed == comparison.bound == 0)
        if (empty, slack) < self.least and abs(slack) < sys.float_info.max:
            self.least = (empty, 0 if decision.holds and slack < 0 else slack)
            self.tightest = Witness(plain(case), described(comparison))


def search_exactly(
    search: Search, body: Callable[..., Outcome], *, seed: int, examples: int
) -> tuple[Evidence, list[Case]]:
    """The evidence, and the cases that met the premises."""
    attack = _Attack(body, enumerating=isinstance(search.given, Domain))
    if isinstance(search.given, Domain):
        any(map(attack.refuted_by, search.given.cases()))
        method = f"enumerated {search.given.description}"
        method += ", partly in floats that could not be rechecked" * (not attack.exact)
    else:
        method = "Hypothesis, steered by slack; violations are decided exactly"
        find_simplest(search.strategy, attack.refuted_by, seed=seed, examples=examples)
    doubt = attack.ledger.reason(exhaustive=attack.enumerating)
    if attack.only_float_ties:
        doubt = doubt or f"every case was a tie in floating point, and {_ADVICE}"
    slack = float(attack.least[1]) if attack.tightest else None
    proves = attack.enumerating and attack.exact
    found = (attack.witness, doubt, slack, attack.tightest, proves)
    return Evidence(method, attack.ledger.met, *found), attack.met
