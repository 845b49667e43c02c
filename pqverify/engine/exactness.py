"""Deciding comparisons without trusting floating point."""

import dataclasses
import functools
import math
import numbers
from collections.abc import Callable, Iterator, Mapping
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from pqverify.engine.outcomes import Comparison, comparisons_of

# Rounding can hide a violation as easily as fake one, so comparisons this close are rechecked.
NEAR_TIE = 1e-9
# An input float may itself be rounded. A violation must survive moving it by this share.
_NUDGE = Fraction(1, 2**48)
_RANDOM_NUDGES = 6


def as_decimal(value: float | Fraction) -> Fraction:
    """The decimal that the user typed: 0.1 is one tenth, not the float nearest to it."""
    return Fraction(str(value))


def made_exact(value: Any, read: Callable[[float], Any] = Fraction, integers: bool = False) -> Any:
    """`value` with each finite float, and optionally each integer, replaced by a fraction."""
    if isinstance(value, float | np.floating):
        return read(float(value)) if math.isfinite(value) else value
    if isinstance(value, np.ndarray) and value.dtype.kind == "f":
        return np.frompyfunc(lambda each: made_exact(each, read), 1, 1)(value)
    if isinstance(value, Mapping):
        return {key: made_exact(each, read, integers) for key, each in value.items()}
    if type(value) in (list, tuple):
        return type(value)(made_exact(each, read, integers) for each in value)
    return Fraction(value) if integers and type(value) is int else value


def _copied(value: Any) -> Any:
    if isinstance(value, np.ndarray) or type(value) is set:
        return value.copy()
    if type(value) is dict:
        return {key: _copied(each) for key, each in value.items()}
    return type(value)(map(_copied, value)) if type(value) in (list, tuple) else value


class OnCopies:
    """Calls a claim's function on copies, so that sorting an argument cannot change its case."""

    def __init__(self, body: Callable[..., Any]) -> None:
        self._body, self.func = body, getattr(body, "func", body)

    def __call__(self, **arguments: Any) -> Any:
        return self._body(**_copied(arguments))


def is_symbolic(value: object) -> bool:
    return hasattr(value, "free_symbols")


def is_exact(value: Any) -> bool:
    if is_symbolic(value):
        return not any(atom.is_Float for atom in value.atoms())
    return isinstance(value, numbers.Rational)


def approximation(value: Any) -> Fraction | float:
    """A fraction of any size that is close to `value`, or a float if it is infinite or NaN."""
    if type(value) is Fraction:
        return value
    if isinstance(value, numbers.Rational):
        return Fraction(int(value.numerator), int(value.denominator))
    if not is_symbolic(value):
        return Fraction(float(value)) if math.isfinite(value) else float(value)
    return _evaluated(value)


@functools.lru_cache(16)
def _evaluated(value: Any) -> Fraction | float:
    import sympy

    if (number := value.evalf(30)).is_real and number.is_Number:
        return approximation(sympy.Rational(number))
    return float(number) if number.is_extended_real else math.nan


def slacks(comparison: Comparison) -> tuple[Fraction | float, float]:
    """How far it is from breaking, and that as a share of the two sides, from -1 to 1."""
    observed, bound = approximation(comparison.observed), approximation(comparison.bound)
    if isinstance(observed, float) or isinstance(bound, float):
        # Beside an infinity, any finite number is as good as 0.
        observed, bound = (side if isinstance(side, float) else 0.0 for side in (observed, bound))
        gap = Comparison(observed, comparison.relation, bound).slack
        return (0.0, 0.0) if observed == bound else (gap, float(np.sign(gap)))
    gap = Comparison(observed, comparison.relation, bound).slack
    return gap, float(gap / ((abs(observed) + abs(bound)) or 1))


def decide(comparison: Comparison, *, simplify: bool = True) -> bool | None:
    """Whether it holds; None if a side is inexact or the sign of the slack cannot be settled.

    Without `simplify`, sympy is not asked for the one rewriting that can be slow.
    """
    sides = (comparison.observed, comparison.bound)
    if not all(map(is_exact, sides)):
        return None
    if not any(map(is_symbolic, sides)):
        return comparison.allows(comparison.slack)
    import sympy

    if any(side in (sympy.oo, -sympy.oo) for side in sides):
        free = any(getattr(side, "free_symbols", None) for side in sides)
        return None if free or math.isnan(gap := slacks(comparison)[0]) else comparison.allows(gap)
    identity = comparison.relation == "=="
    difference = sympy.sympify(sides[0] - sides[1] if identity else comparison.slack)
    if difference.has(sympy.nan, sympy.zoo):
        return None
    for rewrite in (sympy.sympify, sympy.factor, sympy.expand, *[sympy.simplify] * simplify):
        form = rewrite(difference)
        nonnegative = form.is_positive if comparison.strict else form.is_nonnegative
        answer: bool | None = form.is_zero if identity else nonnegative
        if answer is not None:
            return answer
    return None


class Decision(NamedTuple):
    """`holds` is False only by exact arithmetic, and None if only floats say that it is broken."""

    holds: bool | None
    exact: bool
    comparison: Comparison


def _nudged(pattern: int) -> Callable[[float], Fraction]:
    """Patterns 0 and 1 move all floats up or down. Equal floats always stay equal."""

    def read(value: float) -> Fraction:
        if Fraction(value) == as_decimal(value):  # Such as 1.0 or 0.25, which were not rounded.
            return Fraction(value)
        sign: int = (-1) ** (pattern if pattern < 2 else hash((value, pattern)) >> 7 & 1)
        return Fraction(value) * (1 + sign * _NUDGE)

    return read


def _exact_reruns(
    rerun: Callable[..., Any], case: Mapping[str, Any], position: int
) -> Iterator[Comparison]:
    """The comparison in fractions: as the floats stand, as decimals, and slightly moved."""
    for integers in (False, True):  # As fractions, integers also make 1 / n exact.
        for read in (Fraction, as_decimal, *map(_nudged, range(2 + _RANDOM_NUDGES))):
            try:
                found = comparisons_of(rerun(**made_exact(case, read, integers)))[position]
            except Exception:  # It cannot compute with fractions, or a premise no longer holds.
                if read is Fraction:
                    break
                continue
            if decide(found) is None:
                break
            yield found
        else:
            return


def settle(
    comparison: Comparison,
    rerun: Callable[..., Any],
    case: Mapping[str, Any],
    position: int,
    *,
    thorough: bool = False,
) -> Decision:
    """Decide the comparison that `rerun(**case)` gave at `position`.

    Floats are rechecked exactly near or past a tie, and everywhere if `thorough`.
    """
    sides = (comparison.observed, comparison.bound)
    is_slow = any(map(is_symbolic, sides)) and all(getattr(s, "is_number", True) for s in sides)
    if is_slow and not thorough and slacks(comparison)[1] > NEAR_TIE:
        return Decision(True, all(map(is_exact, sides)), comparison)
    if (holds := decide(comparison)) is not None:
        return Decision(holds, True, comparison)
    gap, share = slacks(comparison)
    in_floats = Decision(comparison.allows(gap) or None, False, comparison)
    if share > NEAR_TIE and not thorough:
        return in_floats
    if comparison.recheck:
        observed, bound = comparison.recheck()
        exact = dataclasses.replace(comparison, observed=observed, bound=bound)
        return in_floats if (holds := decide(exact)) is None else Decision(holds, True, exact)
    reruns = _exact_reruns(rerun, case, position)
    if (first := next(reruns, None)) is None:
        return in_floats
    if decide(first):
        return Decision(True, True, first)
    above = bool(first.observed > first.bound)
    if all(not decide(each) and bool(each.observed > each.bound) == above for each in reruns):
        return Decision(False, True, first)
    return Decision(True, False, comparison)  # Only the rounding of the inputs breaks it.
