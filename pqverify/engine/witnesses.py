"""Writing cases, comparisons and paths so that a reader, and JSON, can take them."""

import ast
import dataclasses
import decimal
import json
import math
import numbers
import re
from collections.abc import Mapping
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from pqverify.engine.drawing import Drawn
from pqverify.engine.exactness import approximation, slacks
from pqverify.engine.outcomes import Comparison

_LONGEST_NUMBER, _LONGEST_CASE = 24, 400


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
    note = ""
    for digits in (9, 17, 30):  # As few as show that the sides differ.
        observed, bound = _number(comparison.observed, digits), _number(comparison.bound, digits)
        if observed != bound or not slacks(comparison)[0]:
            break
    else:
        note = f" (they differ only after {digits} digits)"
    required = "" if comparison.relation == "==" else f"{comparison.relation} "
    return f"{comparison.name or 'the value'} is {observed}, and must be {required}{bound}{note}"


_ABSOLUTE = re.compile(r"""(?<=File ")/[^"\n]+|(?<![^\s'"(=])/(?:[^/\s'":]+/)+[^/\s'":,)]*""")


def _shortened(path: Path) -> str:
    _, installed, inside = str(path).rpartition("-packages/")
    if installed:
        return inside
    return str(path.relative_to(Path.cwd())) if path.is_relative_to(Path.cwd()) else path.name


def without_local_paths(text: str) -> str:
    """Each absolute path is made relative to the working folder, or else cut to its last name."""
    whole, colon, name = text.rpartition(":") if ".py:" in text else (text, "", "")
    if re.fullmatch(r"/[^\n]*\.\w+", whole):  # A lone path may have spaces in it.
        return _shortened(Path(whole)) + colon + name
    return _ABSOLUTE.sub(lambda found: _shortened(Path(found[0])), text)


def case_in_words(case: Mapping[str, Any]) -> str:
    """A claim's arguments, which `plain` has made JSON data."""
    shown = {
        name: json.dumps(value, ensure_ascii=False).replace('"', "") for name, value in case.items()
    }
    text = ", ".join(f"{name} = {value}" for name, value in shown.items())
    return text if len(text) <= _LONGEST_CASE else f"{text[:_LONGEST_CASE]}... (whole in the JSON)"


def saved_arguments(case: Drawn[Any]) -> dict[str, Any]:
    """With the choices that draw them again, unless JSON holds the arguments exactly."""
    arguments = plain(case.value)
    is_exact = all(
        type(each) in (bool, int, float, str) and arguments[name] == each
        for name, each in case.value.items()
    )
    return {"arguments": arguments} | (
        {} if is_exact else {"choices": list(map(repr, case.choices))}
    )


def read_choice(text: str) -> Any:
    return float(text) if text in ("nan", "inf", "-inf") else ast.literal_eval(text)
