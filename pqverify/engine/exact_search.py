"""Attacking a claim that returns comparisons: steer by slack, recheck exactly, shrink."""

import math
import sys
from dataclasses import dataclass, field
from fractions import Fraction

from hypothesis.errors import UnsatisfiedAssumption

from pqverify.engine.claims import Arguments, Body, Checker, Domain, too_few_cases
from pqverify.engine.drawing import Climber, Drawn, find_simplest
from pqverify.engine.exactness import Decision, settle, slacks
from pqverify.engine.guard import stopwatch
from pqverify.engine.outcomes import PremiseNotMet, comparisons_of
from pqverify.engine.results import Evidence, Witness
from pqverify.engine.witnesses import described, plain, saved_arguments

_LARGEST = sys.float_info.max
_ADVICE = "could not be rechecked exactly; return fractions or sympy values, or pass `recheck`"


@dataclass
class _Attack:
    """With no `climber`, a whole domain is being enumerated."""

    body: Body
    climber: Climber | None
    tried: int = 0
    met: list[Arguments] = field(default_factory=list)
    witnesses: dict[Drawn[Arguments], Witness] = field(default_factory=dict)
    doubt: str | None = None
    tightest: Witness | None = None
    least: tuple[bool, Fraction | float] = (True, math.inf)
    exact: bool = True
    only_float_ties: bool = True

    def refuted_by(self, case: Drawn[Arguments]) -> bool:
        """A function that raises has refuted nothing, and passed nothing."""
        self.tried += 1
        try:
            with stopwatch:
                for position, each in enumerate(comparisons_of(self.body(**case.value))):
                    decision = settle(
                        each, self.body, case.value, position, thorough=not self.climber
                    )
                    if decision.holds is False:
                        finding = described(decision.comparison)
                        self.witnesses[case] = Witness(
                            plain(case.value), finding, saved_arguments(case)
                        )
                        break
                    self._record(decision, case, position)
            self.met.append(case.value)
        except (PremiseNotMet, UnsatisfiedAssumption):
            pass
        except (Exception, SystemExit) as error:
            self.doubt = self.doubt or f"the check raised {error!r} at {plain(case.value)}"
        return case in self.witnesses

    def _record(self, decision: Decision, case: Drawn[Arguments], position: int) -> None:
        comparison, (slack, share) = decision.comparison, slacks(decision.comparison)
        identity = comparison.relation == "=="
        self.exact &= decision.exact
        self.only_float_ties &= not (decision.exact or identity or slack)
        if decision.holds is None:
            finding = f"in floating point {described(comparison)}, at {plain(case.value)}"
            self.doubt = self.doubt or f"{finding}, and that {_ADVICE}"
        if math.isnan(share):
            return
        # An identity, or 0 against 0, has no slack to speak of, so it neither steers nor is shown.
        empty = identity or bool(comparison.observed == comparison.bound == 0)
        if self.climber and not empty:
            self.climber.score(case, -share, position)
        if (empty, slack) < self.least and -_LARGEST < slack < _LARGEST:
            self.least = (empty, 0 if decision.holds and share < 0 else slack)
            self.tightest = Witness(plain(case.value), described(comparison))


def search_exactly(checker: Checker, seed: int) -> tuple[Evidence, list[Arguments]]:
    """The evidence, and the cases that met the premises."""
    if isinstance(domain := checker.given, Domain):
        attack = _Attack(checker.body, None)
        cases = (Drawn(each, (position,)) for position, each in enumerate(domain.cases()))
        found = next(filter(attack.refuted_by, cases), None)
        method = f"enumerated {domain.description}"
        method += ", partly in floats that could not be rechecked" * (not attack.exact)
        doubt = too_few_cases(len(attack.met), attack.tried) if not attack.met else None
    else:
        attack = _Attack(checker.body, climber := Climber(seed))
        scripts = climber.scripts(blind=checker.examples // 2)
        found = find_simplest(checker.strategy, attack.refuted_by, scripts, checker.examples)
        method = "Hypothesis, steered by slack; violations are decided exactly"
        doubt = too_few_cases(len(attack.met), attack.tried)
    ties = f"every case was a tie in floating point, and {_ADVICE}" * attack.only_float_ties
    return Evidence(
        method,
        len(attack.met),
        attack.witnesses[found] if found else None,
        attack.doubt or doubt or ties or None,
        float(attack.least[1]) if attack.tightest else None,
        attack.tightest,
        proves=not attack.climber and attack.exact,
    ), attack.met
