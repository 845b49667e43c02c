"""Telling a real violation from rounding, when a claim computes in floats that cannot be rechecked.

This is a heuristic, and a verdict that rests on it says so. A violation counts only if it is gross,
and stays about as large when the inputs are moved a little and when the processor rounds up or down
in place of to the nearest. Rounding errors do not.
"""

import contextlib
import math
import warnings
from collections.abc import Callable, Mapping
from fractions import Fraction
from random import Random
from typing import Any, Literal, TypeAlias

import numpy as np

from pqverify.engine.exactness import NEAR_TIE, Decision, slacks
from pqverify.engine.other_rounding import with_other_rounding
from pqverify.engine.outcomes import Comparison, comparisons_of

Cause: TypeAlias = Literal["rounding", "unclear", "real"]

# Each of these has a share of the two sides, and an amount.
_ROUNDING, _GROSS = (NEAR_TIE, 1e-12), (1e-6, 1e-9)
# A slight nudge changes only the rounding errors. A wide one also leaves the tiny values at which
# an expression such as (exp(x) - 1) / x loses all its digits.
_SLIGHT_NUDGE, _WIDE_NUDGE = (1e-12, 0.0), (1e-5, 1e-5)
_NUDGES, _MIN_RERUNS, _MAX_DRIFT = 8, 3, Fraction(1, 4)
_SIDES, _FEW_BITS, _MIN_REPEATS = ("observed", "bound"), 24, 30


def _exceeds(gap: Fraction | float, share: float, margin: tuple[float, float]) -> bool:
    return abs(share) > margin[0] and not -margin[1] <= gap <= margin[1]


def is_within_rounding(gap: Fraction | float, share: float) -> bool:
    """Whether floats that are this far apart might as well be equal."""
    return not (math.isnan(share) or _exceeds(gap, share, _ROUNDING))


def _nudged(value: Any, move: Callable[[Any], Any], integers: bool) -> Any:
    if isinstance(value, np.ndarray) and value.dtype.kind in ("fOiu" if integers else "fO"):
        entries = [_nudged(each, move, integers) for each in value.ravel().tolist()]
        return np.array(entries, object if value.dtype == object else float).reshape(value.shape)
    if isinstance(value, Mapping):
        return {key: _nudged(each, move, integers) for key, each in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_nudged(each, move, integers) for each in value)
    is_movable = isinstance(value, float | Fraction) or (integers and type(value) is int)
    return move(value) if is_movable else value


def _nearby(
    rerun: Callable[..., Any], case: Mapping[str, Any], position: int, nudge: tuple[float, float]
) -> list[Comparison]:
    """The comparison at inputs nearby. Integers move too, unless the function needs them whole."""
    moved: dict[Any, float] = {}
    rng = Random(0)

    def move(value: Any) -> Any:
        """Values of equal size stay so, and 0 stays 0, which keeps the structure of a case."""
        if not (size := abs(value)) or not math.isfinite(size):
            return value
        if size not in moved:
            moved[size] = size * (1 + nudge[0] * rng.uniform(-1, 1)) + nudge[1] * rng.random()
        result = math.copysign(moved[size], value)
        return Fraction(result) if isinstance(value, Fraction) else result

    sizes = {name for name, value in case.items() if type(value) is int}
    # A lone integer is mostly a size, so it is moved only if nothing else can be.
    for kept, integers in ((sizes, True), (sizes, False), (set(), True)):
        found = []
        for _ in range(_NUDGES):
            moved.clear()
            # The function may refuse the moved values, or a premise may no longer hold.
            with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
                near = {k: v if k in kept else _nudged(v, move, integers) for k, v in case.items()}
                if moved:
                    found.append(comparisons_of(rerun(**near))[position])
        finite = [each for each in found if isinstance(slacks(each)[0], Fraction)]
        if len(finite) >= _MIN_RERUNS:
            return finite
    return []


def is_forgiven(decision: Decision, comparison: Comparison) -> bool:
    """Whether it was grossly broken in floats, and holds only since it was rerun on fractions."""
    was_exact = decision.exact and decision.comparison is comparison
    if was_exact or comparison.recheck or not decision.holds:
        return False
    gap, share = slacks(comparison)
    return share < 0 and _exceeds(gap, share, _GROSS)


class ConstantSides:
    """The float sides of a claim's comparisons that have been the same in every case."""

    def __init__(self) -> None:
        self._seen: dict[tuple[int, str], tuple[float, int]] = {}

    def record(self, comparison: Comparison, position: int) -> None:
        for side in _SIDES:
            if type(value := getattr(comparison, side)) is float:
                first, count = self._seen.get((position, side), (value, 0))
                self._seen[position, side] = (first if first == value else math.nan, count + 1)

    def has(self, position: int, side: str) -> bool:
        value, count = self._seen[position, side]
        return count >= _MIN_REPEATS and not math.isnan(value)


def _has_few_digits(value: Any) -> bool:
    return type(value) is float and (math.frexp(value)[0] * 2**_FEW_BITS).is_integer()


def cause_of_violation(
    comparison: Comparison,
    rerun: Callable[..., Any],
    case: Mapping[str, Any],
    position: int,
    is_constant: Callable[[int, str], bool],
    *,
    must_move: bool = True,
) -> Cause:
    """Why the comparison that `rerun(**case)` gave at `position` is broken in floats.

    `is_constant` says whether a side, at a position, is meant to be the same for any input.
    Unless it `must_move`, a violation may be real even though no input can be nudged.
    """
    gap, share = slacks(comparison)
    if is_within_rounding(gap, share):
        return "rounding"

    def is_steady(others: list[Comparison]) -> bool:
        low, high = gap * (1 + _MAX_DRIFT), gap * (1 - _MAX_DRIFT)
        return bool(others) and all(low <= slacks(each)[0] <= high for each in others)

    # An infinity or a NaN may come from an overflow.
    if isinstance(gap, float):
        return "unclear"
    is_gross = _exceeds(gap, share, _GROSS)
    if not (near := _nearby(rerun, case, position, _SLIGHT_NUDGE)):
        if must_move or not is_gross:
            return "unclear"
        return "real" if is_steady(with_other_rounding(rerun, case, position)) else "unclear"
    if not is_steady(near + with_other_rounding(rerun, case, position)):
        return "unclear" if is_gross else "rounding"
    if not (is_gross and is_steady(further := _nearby(rerun, case, position, _WIDE_NUDGE))):
        return "unclear"
    for side in _SIDES:  # Cancellation leaves a number with few digits, which no nudge changes.
        value = getattr(comparison, side)
        is_stuck = _has_few_digits(value) and all(getattr(each, side) == value for each in further)
        if is_stuck and not is_constant(position, side):
            return "unclear"
    return "real"
