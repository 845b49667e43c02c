"""Telling a real violation from rounding, when a claim computes in floats that cannot be rechecked.

This is a heuristic, and a verdict that rests on it says so. A violation counts only if it is gross,
and stays about as large when the inputs are moved a little: rounding errors do not.
"""

import contextlib
import math
import warnings
from collections.abc import Callable, Mapping
from fractions import Fraction
from random import Random
from typing import Any, Literal, TypeAlias

import numpy as np

from pqverify.engine.exactness import NEAR_TIE, slacks
from pqverify.engine.outcomes import Comparison, comparisons_of

Cause: TypeAlias = Literal["rounding", "unclear", "real"]

# Each of these has a share of the two sides, and an amount.
_ROUNDING, _GROSS = (NEAR_TIE, 1e-12), (1e-6, 1e-9)
# A slight nudge changes only the rounding errors. A wide one also leaves the tiny values at which
# an expression such as (exp(x) - 1) / x loses all its digits.
_SLIGHT_NUDGE, _WIDE_NUDGE = (1e-12, 0.0), (1e-5, 1e-5)
_NUDGES, _MIN_RERUNS, _MAX_DRIFT = 8, 3, 0.25


def _exceeds(gap: Fraction | float, share: float, margin: tuple[float, float]) -> bool:
    return abs(share) > margin[0] and abs(gap) > margin[1]


def is_within_rounding(gap: Fraction | float, share: float) -> bool:
    """Whether floats that are this far apart might as well be equal."""
    return not (math.isnan(share) or _exceeds(gap, share, _ROUNDING))


def _nudged(value: Any, move: Callable[[Any], Any], integers: bool) -> Any:
    if isinstance(value, np.ndarray) and value.dtype.kind in ("fiu" if integers else "f"):
        return np.vectorize(move, otypes=[float])(value)
    if isinstance(value, Mapping):
        return {key: _nudged(each, move, integers) for key, each in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_nudged(each, move, integers) for each in value)
    is_movable = isinstance(value, float | Fraction) or (integers and type(value) is int)
    return move(value) if is_movable else value


def _nudged_gaps(
    rerun: Callable[..., Any], case: Mapping[str, Any], position: int, nudge: tuple[float, float]
) -> list[Fraction | float]:
    """The slack at inputs nearby. Integers are moved too, unless the function needs them whole."""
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
        gaps = []
        for _ in range(_NUDGES):
            moved.clear()
            # The function may refuse the moved values, or a premise may no longer hold.
            with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
                near = {k: v if k in kept else _nudged(v, move, integers) for k, v in case.items()}
                if moved:
                    gaps.append(slacks(comparisons_of(rerun(**near))[position])[0])
        if len(gaps := [gap for gap in gaps if isinstance(gap, Fraction)]) >= _MIN_RERUNS:
            return gaps
    return []


def cause_of_violation(
    comparison: Comparison, rerun: Callable[..., Any], case: Mapping[str, Any], position: int
) -> Cause:
    """Why the comparison that `rerun(**case)` gave at `position` is broken in floats."""
    gap, share = slacks(comparison)
    if is_within_rounding(gap, share):
        return "rounding"

    def is_steady(gaps: list[Fraction | float]) -> bool:
        return bool(gaps) and all(abs(each - gap) <= _MAX_DRIFT * abs(gap) for each in gaps)

    # An infinity or a NaN may come from an overflow.
    if isinstance(gap, float) or not (near := _nudged_gaps(rerun, case, position, _SLIGHT_NUDGE)):
        return "unclear"
    is_gross = _exceeds(gap, share, _GROSS)
    if not is_steady(near):
        return "unclear" if is_gross else "rounding"
    # A computed side of exactly 0 may have lost all its digits.
    has_vanished = any(type(s) is float and s == 0 for s in (comparison.observed, comparison.bound))
    if is_gross and not has_vanished and is_steady(_nudged_gaps(rerun, case, position, _WIDE_NUDGE)):
        return "real"
    return "unclear"
