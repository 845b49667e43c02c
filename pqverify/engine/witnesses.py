"""Writing cases and comparisons so that a reader, and JSON, can take them."""

import dataclasses
import math
import re
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import numpy as np

from pqverify.engine.outcomes import Comparison

_LONGEST_NUMBER = 24


def plain(value: Any) -> Any:
    """`value` as JSON data, without loss: a fraction becomes text such as "3/8"."""
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, Fraction):
        return int(value) if value.denominator == 1 else str(value)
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


def _number(value: Any) -> str:
    huge = isinstance(value, Fraction) and value.denominator.bit_length() > 80
    formula = hasattr(value, "free_symbols") and not value.is_Rational
    if isinstance(value, float) or huge or formula or len(str(value)) > _LONGEST_NUMBER:
        return f"{float(value):.9g}"
    return str(value)


def described(comparison: Comparison) -> str:
    observed, bound = _number(comparison.observed), _number(comparison.bound)
    required = "" if comparison.relation == "==" else f"{comparison.relation} "
    return f"{comparison.name or 'the value'} is {observed}, and must be {required}{bound}"
