"""Names for the array types that the contracts speak of."""

from collections.abc import Callable
from typing import ParamSpec, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

P = ParamSpec("P")
T = TypeVar("T")

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]
Rng: TypeAlias = np.random.Generator

Classifier: TypeAlias = Callable[[Floats], Integers]
"""Gives -1 or +1 a row: a hypothesis, a concept or a query oracle."""

Selector: TypeAlias = Callable[[Floats], Mask]


def signs(positive: Mask) -> Integers:
    return np.where(positive, 1, -1)


def usual_float_errors(function: Callable[P, T]) -> Callable[P, T]:
    """Run it with numpy's default reaction to overflow and underflow, whatever the user set."""
    return np.errstate(divide="warn", over="warn", invalid="warn", under="ignore")(function)
