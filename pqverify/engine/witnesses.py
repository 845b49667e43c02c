"""Writing cases and comparisons so that a reader, and JSON, can take them."""

import dataclasses
import decimal
import math
import numbers
import re
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import numpy as np

from pqverify.engine.exactness import approximation, slacks
from pqverify.engine.outcomes import Comparison

_LONGEST_NUMBER = 24


def plain(value: Any) -> Any:
    """`value` as JSON data, without loss: a fraction becomes text such as "3/8"."""
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, Fraction):
        return plain(value.numerator) if value.denominator == 1 else _digits(value)
    if isinstance(value, int) and abs(value) >= 2**63:
        return _digits(Fraction(value))
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, Mapping):
        return {str(key): plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    if isinstance(value, set | frozenset):
        return sorted(map(plain, value), key=str)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        shown = (field.name for field in dataclasses.fields(value) if field.repr)
        return {name: plain(getattr(value, name)) for name in shown}
    return getattr(value, "__name__", None) or re.sub(r" at 0x[0-9a-f]+", "", str(value))


def _digits(value: Fraction) -> str:
    """Unlike `str`, this has no limit on the number of digits."""
    return "/".join(map(str, map(decimal.Decimal, value.as_integer_ratio()))).removesuffix("/1")


def _number(value: Any, digits: int) -> str:
    if isinstance(near := approximation(value), float):
        return str(near)
    if isinstance(value, numbers.Rational) and len(exact := _digits(near)) <= _LONGEST_NUMBER:
        return exact
    context = decimal.Context(digits, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX)
    rounded = context.divide(*near.as_integer_ratio()).normalize(context)
    return f"{rounded:f}" if -5 < rounded.adjusted() < digits else f"{rounded:e}"


def described(comparison: Comparison) -> str:
    for digits in (9, 17, 30):  # Enough to show that the sides differ.
        observed, bound = _number(comparison.observed, digits), _number(comparison.bound, digits)
        if observed != bound or not slacks(comparison)[0]:
            break
    required = "" if comparison.relation == "==" else f"{comparison.relation} "
    return f"{comparison.name or 'the value'} is {observed}, and must be {required}{bound}"
