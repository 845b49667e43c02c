"""The tightest value of a claim's parameter that is not refuted."""

import dataclasses
import math
import numbers
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any

from pqverify.engine.claims import Claim
from pqverify.engine.errors import InputError
from pqverify.engine.results import Evidence
from pqverify.engine.witnesses import case_in_words
from pqverify.measuring.results import CurveOutcome, CurvePoint, Need

MAX_CHECKS = 48
# The search ends when the refuted and the unrefuted value differ by this share.
_PRECISION = 0.002
# A closed form may lie this far on the safe side of the bound, since no search is perfect.
_CLOSED_FORM_REACH = 0.015
_MAX_CONSTANT = 1e290
_OUTWARD_STEPS = (1 / 2, 1, 3, 15, 255)
# These are tried only if the stated value is refuted, since a huge one can make a claim slow.
_FAR_STEPS = (2**16 - 1, 2**32 - 1)

Check = Callable[[Any, list[Any] | None], Evidence]
"""Attacks the claim with this value for the parameter: on a new seed, or only with given cases."""


def with_constant(claim: Claim, name: str, value: Any) -> Claim:
    """Its own proof and mutants are about the stated constant, so they are left out."""
    assert claim.checker is not None
    checker = claim.checker.changed(**{name: value})
    return dataclasses.replace(claim, checker=checker, proof=None, mutants=())


def stated_constant(claim: Claim, name: str) -> Any:
    if claim.checker is None or claim.checker.needs_subject:
        raise InputError(f"{claim.id} has no function that can be checked by itself")
    claim.checker.require_parameters([name])
    default = claim.checker.parameters[name].default
    if isinstance(default, bool) or not (
        isinstance(default, numbers.Real) or hasattr(default, "evalf")
    ):
        raise InputError(f"give the parameter {name} of {claim.id} a number as its default")
    if not abs(default) < _MAX_CONSTANT:
        raise InputError(f"the default of {name} in {claim.id} must be under {_MAX_CONSTANT:g}")
    return default


def _between(first: Fraction, second: Fraction) -> Fraction:
    return Fraction(f"{float(first + second) / 2:.5g}")


def _closed_forms(low: float, high: float) -> Iterator[Any]:
    """Simple expressions between two numbers, the simplest first."""
    import sympy

    units = [1, sympy.sqrt(2), sympy.pi, 1 / sympy.pi, sympy.E, 1 / sympy.E, sympy.log(2)]
    units += [sympy.sqrt(3), 1 / sympy.log(2), sympy.sqrt(2 / sympy.pi), sympy.sqrt(sympy.pi / 2)]
    forms = []
    for position, unit in enumerate(units):
        for denominator in range(1, 17 if unit == 1 else 5):
            numerator = math.ceil(low * denominator / float(unit))
            size = abs(numerator) * denominator * (1 + 2 * position) if unit != 1 else denominator
            if numerator * float(unit) <= high * denominator and size <= 40:
                forms.append((size, sympy.Rational(numerator, denominator) * unit))
    yield from (form for _, form in sorted(forms, key=lambda each: each[0]))


class ConstantSearch:
    """Bisection between a value that is refuted and one that is not.

    Each search leaves its tightest case. Trying those alone costs almost nothing, and often gives
    the best constant at once, so that one more search only has to confirm it.
    """

    def __init__(self, claim: Claim, name: str, check: Check) -> None:
        self._claim, self._check, self._stated = claim, check, stated_constant(claim, name)
        self._evidence: dict[Fraction, Evidence] = {}
        self._cases: list[Any] = []
        self._checks = 0
        self._refuted: Fraction | None = None
        self._standing: Fraction | None = None
        self._closed_form: tuple[str, float, bool] | None = None

    def _is_close(self, refuted: Fraction, standing: Fraction) -> bool:
        least = 1e-6 * min(1, abs(float(self._stated)) or 1)  # The best constant may be 0.
        return abs(refuted - standing) <= _PRECISION * max(abs(float(refuted)), least)

    def _given(self, value: Fraction, exact: Any) -> Any:
        """What the claim gets: the `exact` form if there is one, and else the value in its type."""
        if exact is not None:
            return exact
        return float(value) if isinstance(self._stated, float) else value

    def _is_known_refuted(self, value: Fraction, exact: Any = None) -> bool:
        """By the tightest cases so far."""
        given = self._given(value, exact)
        if self._cases and (found := self._check(given, self._cases[::-1])).witness:
            self._evidence[value] = found
            return True
        return False

    def _is_refuted(self, value: Fraction, exact: Any = None) -> bool:
        if self._is_known_refuted(value, exact):
            return True
        self._checks += 1
        found = self._check(self._given(value, exact), None)
        self._evidence[value] = found
        self._cases += [] if found.closest is None else [found.closest]
        return found.witness is not None

    def run(self) -> None:
        stated = Fraction(f"{float(self._stated):.12g}")
        is_refuted, size = self._is_refuted(stated), abs(stated) or Fraction(1)
        # Values on both sides, ever farther out, that keep the sign of the constant.
        others = [
            value
            for step in map(Fraction, _OUTWARD_STEPS + _FAR_STEPS * is_refuted)
            for value in (
                stated + size * step,
                stated / (1 + step) if stated > 0 else stated - size * step,
            )
        ]
        others += [-size, -256 * size] if stated > 0 else []  # Last, the other sign.
        other = None if is_refuted else next(filter(self._is_known_refuted, others), None)
        if other is None:
            other = next((each for each in others if self._is_refuted(each) != is_refuted), None)
        self._refuted, self._standing = (stated, other) if is_refuted else (other, stated)
        if self._refuted is not None and self._standing is not None:
            # Each pair is kept as it comes, so that an interruption loses nothing.
            for ends in self._narrowed(self._refuted, self._standing):
                self._refuted, self._standing = ends
            self._find_closed_form(float(self._refuted), float(self._standing))

    def _narrowed(
        self, refuted: Fraction, standing: Fraction
    ) -> Iterator[tuple[Fraction, Fraction]]:
        """Ever closer pairs of a refuted and an unrefuted value.

        Only a refutation is certain, so with no cases to carry the last value is tried twice.
        """
        may_guess = True
        while self._checks < MAX_CHECKS - 4:
            earlier, was_close = refuted, self._is_close(refuted, standing)
            refuted, beside = self._tightened(refuted, standing)
            yield refuted, standing
            # A guess that was refuted is not followed by another, or they might only creep on.
            is_guess = may_guess and refuted != earlier
            value = beside if is_guess or was_close else _between(refuted, standing)
            if is_refuted := self._is_refuted(value):
                if value == standing:
                    standing = self._standing_beyond(value, value + 8 * (value - earlier))
                refuted, may_guess = value, not is_guess
            else:
                standing = value
            yield refuted, standing
            if not is_refuted and (
                was_close or (self._cases and self._is_close(refuted, standing))
            ):
                return

    def _tightened(self, refuted: Fraction, standing: Fraction) -> tuple[Fraction, Fraction]:
        """The two close values between which the tightest cases so far stop refuting."""
        while self._cases and not self._is_close(refuted, standing):
            if self._is_known_refuted(value := _between(refuted, standing)):
                refuted = value
            else:
                standing = value
        return refuted, standing

    def _standing_beyond(self, value: Fraction, guess: Fraction) -> Fraction:
        """The nearest unrefuted value on the side of `guess`, or else that."""
        beyond = (v for v, found in self._evidence.items() if not found.witness)
        beyond = (v for v in beyond if (v - value) * (guess - value) > 0)
        return min(beyond, key=lambda each: abs(each - value), default=guess)

    def _find_closed_form(self, bound: float, standing: float) -> None:
        far = standing + math.copysign(
            _CLOSED_FORM_REACH * (abs(standing) or 1e-3), standing - bound
        )
        for form in [f for f in _closed_forms(*sorted((bound, far))) if float(f) != bound][:2]:
            value = Fraction(str(form)) if form.is_Rational else Fraction(float(form))
            if self._is_refuted(value, None if form.is_Rational else form):
                self._refuted = value
            else:
                self._closed_form = (str(form), float(form), self._evidence[value].proves)
                return

    def need(self) -> Need:
        witness = self._evidence[self._refuted].witness if self._refuted is not None else None
        # With no refuted value to stand beside, an unrefuted one says nothing of the best.
        standing = self._standing if witness else None
        estimate = None if standing is None else float(standing)
        form, value, proved = self._closed_form or (None, estimate, False)
        bound = None if self._refuted is None else float(self._refuted)
        if value is not None and estimate is not None and bound is not None:
            estimate = min(value, estimate, key=lambda each: abs(each - bound))
        doubts = [found.doubt for found in self._evidence.values() if not found.witness]
        return Need(
            learner=self._claim.id,
            bound=bound,
            estimate=estimate,
            counterexample=witness.counterexample if witness else None,
            scenario=(case_in_words(witness.case), witness.finding) if witness else (),
            curve=tuple(
                CurvePoint(float(value), _outcome(found), found.cases)
                for value, found in sorted(self._evidence.items())
            ),
            closed_form=form,
            proved=proved,
            trouble=next(filter(None, doubts), None) if all(doubts) or not witness else None,
        )


def _outcome(found: Evidence) -> CurveOutcome:
    return "violated" if found.witness else "inconclusive" if found.doubt else "passed"
