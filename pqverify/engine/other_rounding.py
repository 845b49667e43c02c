"""Running a claim again with other rounding, to learn whether its verdict depends on that."""

import contextlib
import ctypes
import functools
import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any, TypeVar

import numpy as np

from pqverify.engine.exactness import as_decimal, decide, made_exact
from pqverify.engine.guard import stopwatch
from pqverify.engine.outcomes import Comparison, PremiseNotMet, comparisons_of

T = TypeVar("T")

# The C library's codes for rounding down and up, on x86 and on ARM. It refuses those of the other.
_ROUNDING_MODES = {0x400: -math.inf, 0x800: math.inf, 0x800000: -math.inf, 0x400000: math.inf}
# The C library rounds these to the nearest in every mode.
_TRIGONOMETRIC = (math.sin, math.cos, math.tan, math.atan, np.sin, np.cos, np.tan, np.arctan)
# In other modes it moves even the logarithm of a power of the base.
_LOGARITHMS = {math.log2: 2, math.log10: 10, np.log2: 2, np.log10: 10}
_TO_INTEGERS = (math.floor, math.ceil, math.trunc, np.floor, np.ceil, np.trunc)
_PRODUCTS = (np.prod, np.cumprod)
_CACHED: Any = type(functools.cache(int))
_MAX_EXACT = 2**53
_NEARLY_WHOLE = 1e-12


@contextlib.contextmanager
def _wrapped(originals: Sequence[Any], wrapper: Callable[..., Any], body: Any) -> Iterator[None]:
    """Make each a call of `wrapper(original, ...)`, wherever `body` may look it up.

    Its cached helpers get new caches meanwhile, so that no result passes between the two roundings.
    """
    own, known = getattr(getattr(body, "func", body), "__globals__", {}), set(map(id, originals))
    with contextlib.ExitStack() as stack:
        for names in (vars(math), vars(np), own):
            for name, each in [(name, each) for name, each in names.items() if id(each) in known]:
                stack.callback(names.__setitem__, name, each)
                names[name] = functools.partial(wrapper, each)
        for name, each in [(name, each) for name, each in own.items() if type(each) is _CACHED]:
            stack.callback(own.__setitem__, name, each)
            own[name] = functools.lru_cache(**each.cache_parameters())(each.__wrapped__)
        yield


def _moved(towards: float, original: Any, *arguments: Any) -> Any:
    """Its result, moved by one unit in the last place."""
    step = np.nextafter if isinstance(original, np.ufunc) else math.nextafter
    return step(original(*arguments), towards)


def _moved_if_long(towards: float, original: Any, value: Any) -> Any:
    """Python rounds a long integer to the nearest float in every mode."""
    is_rounded = type(value) is int and abs(value) > _MAX_EXACT
    return _moved(towards, original, value) if is_rounded else original(value)


def _exact_on_powers(original: Any, value: Any, **options: Any) -> Any:
    result = original(value, **options)
    if np.ndim(result) or not math.isfinite(result):
        return result
    is_power = _LOGARITHMS[original] ** round(result) == value
    return type(result)(round(result)) if is_power else result


def _snapped(original: Any, value: Any, **options: Any) -> Any:
    """A float that is all but a whole number is taken to be that number."""
    if np.asarray(value).dtype.kind != "f" or options:
        return original(value, **options)
    is_near = np.isclose(value, np.rint(value), rtol=_NEARLY_WHOLE, atol=0)
    return original(np.where(is_near, np.rint(value), value)[()])


def _without_overflow(original: Any, values: Any, *arguments: Any, **options: Any) -> Any:
    is_whole = (array := np.asarray(values)).dtype.kind in "iu"
    return original(array.astype(object) if is_whole else values, *arguments, **options)


@contextlib.contextmanager
def _whole_numbers_mended(body: Any) -> Iterator[None]:
    """Nearly whole floats count as whole, and numpy's products of integers do not overflow."""
    with _wrapped(_TO_INTEGERS, _snapped, body), _wrapped(_PRODUCTS, _without_overflow, body):
        yield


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


def with_other_rounding(
    rerun: Callable[..., Any], case: Mapping[str, Any], position: int
) -> list[Comparison]:
    return _under_other_rounding(rerun, lambda: comparisons_of(rerun(**case))[position])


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

    readings = ((Fraction, True), (as_decimal, True), (as_decimal, False))
    with warnings.catch_warnings(action="ignore"), _whole_numbers_mended(rerun):
        for arguments in (case, *(made_exact(case, *each) for each in readings)):
            # The function may need whole numbers, or floats.
            with contextlib.suppress(Exception):
                if holds(arguments):
                    return True
    return any(_under_other_rounding(rerun, holds_or_is_set_aside))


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

    with _whole_numbers_mended(rerun):
        snapped = first_broken()
    return snapped or next(filter(None, _under_other_rounding(rerun, first_broken)), None)
