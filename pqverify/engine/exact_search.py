"""Attacking a claim that returns comparisons: steer by slack, recheck exactly, shrink."""

import itertools
import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from random import Random
from typing import Any

from hypothesis.errors import UnsatisfiedAssumption

from pqverify.engine.choices import Script
from pqverify.engine.claims import Arguments, Checker, Domain, too_few_cases
from pqverify.engine.climbing import Climber
from pqverify.engine.drawing import Drawn, StopSearch, find_simplest, redrawn
from pqverify.engine.exactness import Decision, OnCopies, is_symbolic, settle, slacks
from pqverify.engine.guard import stopwatch
from pqverify.engine.other_rounding import broken_by_other_rounding, may_be_rounding
from pqverify.engine.outcomes import PremiseNotMet, comparisons_of
from pqverify.engine.results import Evidence, Witness
from pqverify.engine.rounding import (
    ConstantSides,
    cause_of_violation,
    is_forgiven,
    is_within_rounding,
)
from pqverify.engine.witnesses import described, plain, saved_arguments

_LARGEST = sys.float_info.max
_ADVICE = "could not be rechecked exactly; return fractions or sympy values, or pass `recheck`"
_IN_FLOATS = " (in floating point, by a wide margin, at nearby inputs and with any rounding)"
_ALL_TIES = f"in every case the floats were too close or too small to judge, and {_ADVICE}"
_MAYBE_ROUNDING = (
    "Rounding or an overflow may be the cause, since it holds on fractions or with other rounding. "
    "Compute with `Fraction` or sympy; or, if the claim is about code in floats, name that code in "
    "`guards`"
)
_MAX_SHRINK_CALLS = 200
# A search that sizes itself counts its work, so that its verdict is the same on any machine. For
# each of its `examples` it has this much. A draw costs 1, and more for its choices and for sympy.
_WORK_AN_EXAMPLE, _WORK_A_CHOICE, _WORK_IN_SYMPY = 12, 0.02, 3


@dataclass
class _Attack:
    """With no `climber`, a whole domain is being enumerated."""

    checker: Checker
    climber: Climber | None
    shrinks: bool = True
    tried: int = 0
    work: float = 0
    met: list[Arguments] = field(default_factory=list)
    witnesses: dict[Drawn[Arguments], Witness] = field(default_factory=dict)
    in_floats: set[Drawn[Arguments]] = field(default_factory=set)
    constants: ConstantSides = field(default_factory=ConstantSides)
    doubt: str | None = None
    tightest: Witness | None = None
    least: tuple[bool, Fraction | float] = (True, math.inf)
    closest: tuple[float, Drawn[Arguments] | None] = (math.inf, None)
    exact: bool = True
    only_float_ties: bool = True
    rounded: int = 0
    shrink_calls: int = 0

    def refuted_by(self, case: Drawn[Arguments]) -> bool:
        """A function that raises has refuted nothing, and passed nothing."""
        self.tried += 1
        self.shrink_calls += bool(self.witnesses)
        if self.shrink_calls > _MAX_SHRINK_CALLS * self.shrinks:
            raise StopSearch
        try:
            with stopwatch:
                self._run(case)
            self.met.append(case.value)
        except (PremiseNotMet, UnsatisfiedAssumption):
            pass
        except (Exception, SystemExit) as error:
            self.doubt = self.doubt or f"the check raised {error!r} at {plain(case.value)}"
        return case in self.witnesses

    def _run(self, case: Drawn[Arguments]) -> None:
        body = OnCopies(self.checker.body)
        for position, each in enumerate(comparisons_of(body(**case.value))):
            self.work += _WORK_IN_SYMPY * (is_symbolic(each.observed) or is_symbolic(each.bound))
            decision = settle(each, body, case.value, position, thorough=not self.climber)
            self.constants.record(each, position)
            if self.checker.guards_code and is_forgiven(decision, each):
                self.doubt = self.doubt or (
                    f"at {plain(case.value)} {described(each)}. It holds on fractions, so the code "
                    "that it guards, or its own formula, loses its digits in floats"
                )
            if decision.holds is None:
                cause = cause_of_violation(each, body, case.value, position, self.constants.has)
                self.rounded += cause == "rounding"
                if cause == "real":
                    self.in_floats.add(case)
                elif cause == "unclear":
                    finding = f"in floating point {described(each)}, at {plain(case.value)}"
                    self.doubt = self.doubt or f"{finding}, and that {_ADVICE}"
            # Sides that were rechecked no longer come from floats.
            is_suspect = decision.comparison is each and not self.checker.guards_code
            is_suspect &= decision.holds is False
            if is_suspect and may_be_rounding(body, self.checker.with_floats(case.value), position):
                finding = f"at {plain(case.value)} {described(each)}"
                self.doubt = self.doubt or f"{finding}. {_MAYBE_ROUNDING}"
                continue
            if decision.holds is False or case in self.in_floats:
                finding = described(decision.comparison) + _IN_FLOATS * (case in self.in_floats)
                self.witnesses[case] = Witness(plain(case.value), finding, saved_arguments(case))
                return
            self._record(decision, case, position)

    def _record(self, decision: Decision, case: Drawn[Arguments], position: int) -> None:
        comparison, (slack, share) = decision.comparison, slacks(decision.comparison)
        identity = comparison.relation == "=="
        is_tie = share <= 0 or (not decision.exact and is_within_rounding(slack, share))
        self.exact &= decision.exact
        # Two sides that both underflow, or both overflow, confirm no identity.
        is_extreme = comparison.observed == comparison.bound in (0, math.inf, -math.inf)
        is_confirmed = identity and decision.holds and not is_extreme
        self.only_float_ties &= is_tie and not (decision.exact or is_confirmed)
        if math.isnan(share):
            return
        # An identity, or 0 against 0, has no slack to speak of, so it neither steers nor is shown.
        empty = identity or bool(comparison.observed == comparison.bound == 0)
        if self.climber and not empty:
            # Against a bound of 0 the share is always 1, and only the slack itself can steer.
            steering = share if share < 1 else 1 + math.log1p(min(slack, _LARGEST))
            self.climber.score(0 if is_tie else steering, position)
            if not is_tie and steering < self.closest[0]:
                self.closest = (steering, case)
        if (empty, slack := max(slack, 0)) < self.least and slack < _LARGEST and decision.holds:
            self.least = (empty, slack)
            self.tightest = Witness(plain(case.value), described(comparison))

    def within_budget(self, scripts: Iterator[Script], examples: int) -> Iterator[Script]:
        """At least `examples` draws, and more while work is left and there is slack to follow."""
        assert self.climber is not None
        for count, script in enumerate(scripts):
            has_work_left = self.work < _WORK_AN_EXAMPLE * examples
            has_enough = self.tried >= examples or count >= 4 * examples
            if has_enough and not (has_work_left and self.climber.has_slack_to_follow):
                raise StopSearch
            yield script
            self.work += 1 + _WORK_A_CHOICE * len(script.made)


def search_exactly(
    checker: Checker, seed: int, hints: Sequence[Sequence[Any]] = (), *, shrinks: bool = True
) -> tuple[Evidence, list[Arguments]]:
    """The evidence, and the cases that met the premises. `hints` are choices to try first."""
    note = None
    if isinstance(domain := checker.given, Domain):
        attack = _Attack(checker, None)
        cases = (Drawn(each, (position,)) for position, each in enumerate(domain.cases()))
        found = next(filter(attack.refuted_by, cases), None)
        would_prove = attack.exact and not (found or attack.doubt or checker.guards_code)
        again = [checker.with_floats(each) for each in domain.cases()] if would_prove else []
        if again and (case := broken_by_other_rounding(OnCopies(checker.body), again)):
            attack.exact = False
            note = f"it rests on rounding or an overflow, without which it fails at {plain(case)}"
        method = f"enumerated {domain.description}"
        method += ", partly in floats that could not be rechecked" * (not attack.exact)
        doubt = too_few_cases(len(attack.met), attack.tried) if not attack.met else None
    else:
        attack = _Attack(checker, climber := Climber(Random(seed)), shrinks)
        examples, blind = checker.examples, checker.examples // (1 if checker.sizes_itself else 2)
        scripts = itertools.chain((Script(None, each) for each in hints), climber.scripts(blind))
        if checker.sizes_itself:
            scripts = itertools.chain(attack.within_budget(scripts, examples))
            examples *= _WORK_AN_EXAMPLE
        found = find_simplest(checker.strategy, attack.refuted_by, scripts, examples)
        how = "in floating point" if found in attack.in_floats else "exactly"
        method = f"Hypothesis, steered by slack; violations are decided {how}"
        doubt = too_few_cases(len(attack.met), attack.tried)
    if attack.rounded and not found:
        method += f"; {attack.rounded:,} in floats were put down to rounding"
    ties = _ALL_TIES * attack.only_float_ties
    closest = found or attack.closest[1]
    return Evidence(
        method,
        len(attack.met),
        attack.witnesses[found] if found else None,
        attack.doubt or doubt or ties or None,
        float(attack.least[1]) if attack.tightest else None,
        attack.tightest,
        proves=not attack.climber and attack.exact,
        note=note,
        closest=closest.choices if attack.climber and closest else None,
    ), attack.met


def try_cases(checker: Checker, cases: Sequence[Sequence[Any]]) -> Evidence:
    """The first of these, each given by its choices, that refutes the claim. Nothing is shrunk."""
    attack = _Attack(checker, Climber(Random(0)))
    drawn = filter(None, (redrawn(checker.strategy, choices) for choices in cases))
    found = next(filter(attack.refuted_by, drawn), None)
    return Evidence("earlier cases", len(attack.met), attack.witnesses[found] if found else None)
