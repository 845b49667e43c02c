"""Attacking a claim that returns comparisons: steer by slack, recheck exactly, shrink."""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass

import hypothesis

from pqverify.engine.claims import Case, Domain, Search
from pqverify.engine.drawing import find_simplest
from pqverify.engine.exactness import decide, made_exact, normalised
from pqverify.engine.ledger import Ledger
from pqverify.engine.outcomes import Comparison, Outcome, comparisons_of
from pqverify.engine.verdicts import Evidence, Witness
from pqverify.engine.witnesses import described, plain

# Rounding may hide a violation as easily as fake one, so near ties are rechecked too.
_NEAR_TIE = 1e-9


def _relative_slack(comparison: Comparison) -> float:
    size = abs(float(comparison.observed)) + abs(float(comparison.bound))
    slack = float(comparison.slack)
    return math.copysign(1, slack) if math.isinf(slack) else slack / (size or 1)


@dataclass
class _Attack:
    body: Callable[..., Outcome]
    steer: bool
    ledger: Ledger = dataclasses.field(default_factory=Ledger)
    witness: Witness | None = None
    tightest: Witness | None = None
    slack: float | None = None
    closest: tuple[bool, float] = (True, math.inf)

    def refuted_by(self, case: Case) -> bool:
        with self.ledger.attempt(case):
            found = [normalised(each) for each in comparisons_of(self.body(**case))]
            for position, comparison in enumerate(found):
                holds, comparison = self._settle(comparison, case, position)
                if not holds:
                    self.witness = Witness(plain(case), described(comparison))
                    return True
                self._record(comparison, case, position)
        return False

    def _settle(self, comparison: Comparison, case: Case, position: int) -> tuple[bool, Comparison]:
        """False only when exact arithmetic says so."""
        if (holds := decide(comparison)) is not None:
            return holds, comparison
        slack = _relative_slack(comparison)
        if slack > _NEAR_TIE:
            return True, comparison
        exact = self._rechecked(comparison, case, position)
        if exact and (holds := decide(exact)) is not None:
            return holds, exact
        if not (slack > 0 if comparison.strict else slack >= 0):
            self.ledger.doubt(
                f"in floating point {described(comparison)}, at {plain(case)}, and that could "
                "not be rechecked exactly; return fractions or sympy values, or pass `recheck`"
            )
        return True, comparison

    def _rechecked(self, comparison: Comparison, case: Case, position: int) -> Comparison | None:
        if comparison.recheck:
            observed, bound = comparison.recheck()
            return normalised(dataclasses.replace(comparison, observed=observed, bound=bound))
        try:
            return normalised(comparisons_of(self.body(**made_exact(case)))[position])
        except (TypeError, AttributeError, IndexError):  # It cannot compute with fractions.
            return None

    def _record(self, comparison: Comparison, case: Case, position: int) -> None:
        slack, identity = _relative_slack(comparison), comparison.relation == "=="
        if math.isnan(slack):
            return
        if self.steer and not identity:
            hypothesis.target(-slack, label=str(position))
        # An identity, or 0 against 0, has no slack to speak of, so any other is a better exhibit.
        empty = identity or comparison.observed == comparison.bound == 0
        if (empty, slack) < self.closest and math.isfinite(float(comparison.slack)):
            self.closest, self.slack = (empty, slack), float(comparison.slack) + 0.0
            self.tightest = Witness(plain(case), described(comparison))


def search_exactly(
    search: Search, body: Callable[..., Outcome], *, seed: int, examples: int
) -> Evidence:
    attack = _Attack(body, steer=not isinstance(search.given, Domain))
    if isinstance(search.given, Domain):
        method = f"enumerated {search.given.description}"
        any(map(attack.refuted_by, search.given.cases()))
    else:
        method = "Hypothesis, steered by slack; violations are decided exactly"
        find_simplest(search.strategy, attack.refuted_by, seed=seed, examples=examples)
    doubt = attack.ledger.reason(exhaustive=not attack.steer)
    return Evidence(method, attack.ledger.met, attack.witness, doubt, attack.slack, attack.tightest)
