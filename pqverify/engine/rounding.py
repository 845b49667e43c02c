"""Telling a real violation from rounding, when a claim computes in floats that cannot be rechecked.

This is a heuristic, and a verdict that rests on it says so. A violation counts only if it is gross,
and stays about as large when the inputs are moved a little and when the processor rounds up or down
in place of to the nearest. Rounding errors do not.
"""

import contextlib
import ctypes
import functools
import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction
from random import Random
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np

from pqverify.engine.exactness import NEAR_TIE, Decision, as_decimal, decide, made_exact, slacks
from pqverify.engine.guard import stopwatch
from pqverify.engine.outcomes import Comparison, PremiseNotMet, comparisons_of

T = TypeVar("T")
Cause: TypeAlias = Literal["rounding", "unclear", "real"]

# Each of these has a share of the two sides, and an amount.
_ROUNDING, _GROSS = (NEAR_TIE, 1e-12), (1e-6, 1e-9)
# A slight nudge changes only the rounding errors. A wide one also leaves the tiny values at which
# an expression such as (exp(x) - 1) / x loses all its digits.
_SLIGHT_NUDGE, _WIDE_NUDGE = (1e-12, 0.0), (1e-5, 1e-5)
_NUDGES, _MIN_RERUNS, _MAX_DRIFT = 8, 3, Fraction(1, 4)
# The C library's codes for rounding down and up, on x86 and on ARM. It refuses those of the other.
_ROUNDING_MODES = {0x400: -math.inf, 0x800: math.inf, 0x800000: -math.inf, 0x400000: math.inf}
# The C library rounds these to the nearest in every mode.
_TRIGONOMETRIC = (math.sin, math.cos, math.tan, math.atan, np.sin, np.cos, np.tan, np.arctan)
# In other modes it moves even the logarithm of a power of the base.
_LOGARITHMS = {math.log2: 2, math.log10: 10, np.log2: 2, np.log10: 10}
_TO_INTEGERS = (math.floor, math.ceil, math.trunc, np.floor, np.ceil, np.trunc)
_MAX_EXACT = 2**53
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


@contextlib.contextmanager
def _wrapped(originals: Sequence[Any], wrapper: Callable[..., Any], body: Any) -> Iterator[None]:
    """Make each a call of `wrapper(original, ...)`, wherever `body` may look it up."""
    own, known = getattr(getattr(body, "func", body), "__globals__", {}), set(map(id, originals))
    with contextlib.ExitStack() as stack:
        for names in (vars(math), vars(np), own):
            for name, each in [(name, each) for name, each in names.items() if id(each) in known]:
                stack.callback(names.__setitem__, name, each)
                names[name] = functools.partial(wrapper, each)
        yield


def _moved(towards: float, original: Any, *arguments: Any) -> Any:
    """Its result, moved by one unit in the last place."""
    step = np.nextafter if isinstance(original, np.ufunc) else math.nextafter
    return step(original(*arguments), towards)


def _moved_if_long(towards: float, original: Any, value: Any) -> Any:
    """Python rounds a long integer to the nearest float in every mode."""
    is_rounded = type(value) is int and abs(value) > _MAX_EXACT
    return _moved(towards, original, value) if is_rounded else original(value)


def _exact_on_powers(original: Any, value: Any) -> Any:
    result = original(value)
    is_power = np.ndim(result) == 0 and _LOGARITHMS[original] ** round(result) == value
    return type(result)(round(result)) if is_power else result


def _snapped(original: Any, value: Any) -> Any:
    """A float that is all but a whole number is taken to be that number."""
    if np.asarray(value).dtype.kind != "f":
        return original(value)
    is_near = np.isclose(value, np.rint(value), rtol=_ROUNDING[1], atol=0)
    return original(np.where(is_near, np.rint(value), value)[()])


def _under_other_rounding(function: Any, compute: Callable[[], T]) -> list[T]:
    """What `compute` gives with every operation of `function` rounded down, and up.

    This shows lost digits that no nudge does, as in (1 + x / n) ** n for a huge n.
    """
    found, library = [], ctypes.CDLL(None)
    usual = library.fegetround()
    for mode, towards in _ROUNDING_MODES.items():
        with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
            try:
                if library.fesetround(mode) == 0:
                    with (
                        _wrapped(_TRIGONOMETRIC, functools.partial(_moved, towards), function),
                        _wrapped([math.sqrt], functools.partial(_moved_if_long, towards), function),
                        _wrapped(list(_LOGARITHMS), _exact_on_powers, function),
                    ):
                        found.append(compute())
            finally:
                library.fesetround(usual)
    return found


def _with_other_rounding(
    rerun: Callable[..., Any], case: Mapping[str, Any], position: int
) -> list[Comparison]:
    return _under_other_rounding(rerun, lambda: comparisons_of(rerun(**case))[position])


def _without_rounding(
    rerun: Callable[..., Any], case: Mapping[str, Any], test: Callable[[Any], bool]
) -> bool:
    """Whether `test` is true of the case as fractions, or once nearly whole floats are whole."""
    readings = ((Fraction, True), (as_decimal, True), (as_decimal, False))
    with warnings.catch_warnings(action="ignore"), _wrapped(_TO_INTEGERS, _snapped, rerun):
        for arguments in (case, *(made_exact(case, *each) for each in readings)):
            # The function may need whole numbers, or floats.
            with contextlib.suppress(Exception):
                if test(arguments):
                    return True
    return False


def may_be_rounding(rerun: Callable[..., Any], case: Mapping[str, Any], position: int) -> bool:
    """Whether a violation with exact sides goes away with other rounding, or on fractions.

    Exact sides can still come from floats, as ceil(0.07 * 100) = 8 does, or from an overflow.
    """

    def holds(arguments: Mapping[str, Any]) -> bool:
        return bool(decide(comparisons_of(rerun(**arguments))[position]))

    def holds_or_is_set_aside() -> bool:
        with contextlib.suppress(PremiseNotMet):
            return holds(case)
        return True

    return _without_rounding(rerun, case, holds) or any(
        _under_other_rounding(rerun, holds_or_is_set_aside)
    )


def broken_by_other_rounding(
    rerun: Callable[..., Any], cases: Sequence[Mapping[str, Any]]
) -> Mapping[str, Any] | None:
    """The first case that is broken once nearly whole floats are whole, or with other rounding."""

    def is_broken(case: Mapping[str, Any]) -> bool:
        with contextlib.suppress(Exception), stopwatch:
            return any(decide(each) is False for each in comparisons_of(rerun(**case)))
        return False

    def first_broken() -> Mapping[str, Any] | None:
        return next(filter(is_broken, cases), None)

    with _wrapped(_TO_INTEGERS, _snapped, rerun):
        snapped = first_broken()
    return snapped or next(filter(None, _under_other_rounding(rerun, first_broken)), None)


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
        return "real" if is_steady(_with_other_rounding(rerun, case, position)) else "unclear"
    if not is_steady(near + _with_other_rounding(rerun, case, position)):
        return "unclear" if is_gross else "rounding"
    if not (is_gross and is_steady(further := _nearby(rerun, case, position, _WIDE_NUDGE))):
        return "unclear"
    for side in _SIDES:  # Cancellation leaves a number with few digits, which no nudge changes.
        value = getattr(comparison, side)
        is_stuck = _has_few_digits(value) and all(getattr(each, side) == value for each in further)
        if is_stuck and not is_constant(position, side):
            return "unclear"
    return "real"
