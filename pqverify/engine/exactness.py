"""Deciding comparisons without trusting floating point."""

import dataclasses
import math
import numbers
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import numpy as np

from pqverify.engine.outcomes import Comparison


def as_decimal(value: float | Fraction) -> Fraction:
    """The decimal that the user typed: 0.1 is one tenth, not the float nearest to it."""
    return Fraction(str(value))


def made_exact(value: Any) -> Any:
    """`value` with each finite float in it replaced by the fraction that it equals."""
    if isinstance(value, float | np.floating):
        return Fraction(float(value)) if math.isfinite(value) else value
    if isinstance(value, np.ndarray) and value.dtype.kind == "f":
        return np.frompyfunc(made_exact, 1, 1)(value)
    if isinstance(value, Mapping):
        return {key: made_exact(each) for key, each in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(made_exact, value))
    return value


def _is_symbolic(value: object) -> bool:
    return hasattr(value, "free_symbols")


def _is_exact(value: Any) -> bool:
    if _is_symbolic(value):
        return not any(atom.is_Float for atom in value.atoms())
    return isinstance(value, numbers.Rational)


def normalised(comparison: Comparison) -> Comparison:
    """With numpy scalars made Python numbers, which neither overflow nor refuse to subtract."""
    observed, bound = (
        side.item() if isinstance(side, np.generic) else side
        for side in (comparison.observed, comparison.bound)
    )
    return dataclasses.replace(comparison, observed=observed, bound=bound)


def decide(comparison: Comparison) -> bool | None:
    """Whether it holds; None if a side is inexact or the sign of the slack cannot be settled."""
    comparison = normalised(comparison)
    if not (_is_exact(comparison.observed) and _is_exact(comparison.bound)):
        return None
    if _is_symbolic(comparison.observed) or _is_symbolic(comparison.bound):
        return _decide_symbolic(comparison)
    return bool(comparison.slack > 0 if comparison.strict else comparison.slack >= 0)


def _decide_symbolic(comparison: Comparison) -> bool | None:
    import sympy

    identity = comparison.relation == "=="
    gap = sympy.sympify(comparison.observed - comparison.bound if identity else comparison.slack)
    for rewrite in (sympy.sympify, sympy.factor, sympy.expand, sympy.simplify):
        form = rewrite(gap)
        nonnegative = form.is_positive if comparison.strict else form.is_nonnegative
        answer: bool | None = form.is_zero if identity else nonnegative
        if answer is not None:
            return answer
    return None
