"""Names for the array types that the contracts speak of, and the checks on arrays at the door."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pqverify.engine.errors import InputError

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


def lifted(X: Any) -> Any:
    """Each row x as (x, 1), so that w.x - theta becomes (w, -theta).(x, 1)."""
    return np.concatenate([X, np.ones((len(X), 1), dtype=X.dtype)], axis=1)


def usual_float_errors(function: Callable[P, T]) -> Callable[P, T]:
    """Run it with numpy's default reaction to overflow and underflow, whatever the user set."""
    return np.errstate(divide="warn", over="warn", invalid="warn", under="ignore")(function)


def as_array(name: str, values: Any, dtype: Any = None) -> Any:
    try:
        return np.asarray(values, dtype=dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be a regular array of numbers: {error}") from None


def require_shape(name: str, array: Any, shape: tuple[int, ...]) -> None:
    if array.shape != shape:
        raise InputError(f"{name} must have shape {shape}, not {array.shape}")


def as_bits(name: str, values: ArrayLike, shape: tuple[int, ...] | None = None) -> Mask:
    array = as_array(name, values)
    if shape is not None:
        require_shape(name, array, shape)
    if array.dtype != bool and not (valid := (array == 0) | (array == 1)).all():
        raise InputError(f"{name} must hold only 0 and 1, not {array[~valid].tolist()[0]!r}")
    bits: Mask = array.astype(bool, copy=False)
    return bits


def as_reals(name: str, values: Any, shape: tuple[int, ...] | None = None) -> Floats:
    given = as_array(name, values)
    if given.dtype.kind not in "biufO":
        raise InputError(f"{name} must be an array of numbers, not of {given.dtype} values")
    array: Floats = as_array(name, given, float)
    if shape is not None:
        require_shape(name, array, shape)
    return array


def require_finite(name: str, values: Floats) -> None:
    if not np.isfinite(values).all():
        raise InputError(f"{name} must be finite, not {values[~np.isfinite(values)][0]}")


def as_finite(name: str, values: Any, shape: tuple[int, ...] | None = None) -> Floats:
    require_finite(name, array := as_reals(name, values, shape))
    return array


def as_rows(
    name: str, X: ArrayLike, *, dim: int | None = None, least: int = 1, finite: bool = False
) -> Floats:
    """`X` in float64, with at least `least` rows and, if it is given, `dim` columns."""
    given = as_array(name, X)
    if given.dtype.kind == "f" and given.dtype.itemsize > 8:
        raise InputError(f"{name} must be rows of real numbers that fit float64")
    rows = as_reals(name, given)
    if rows.ndim != 2 or not rows.shape[1]:
        raise InputError(f"{name} must have shape (rows, columns), not {rows.shape}")
    if dim not in (None, rows.shape[1]):
        raise InputError(f"{name} has {rows.shape[1]} columns, and must have {dim}")
    if len(rows) < least:
        raise InputError(f"{name} has {len(rows)} rows, and needs at least {least}")
    if finite and not (is_finite := np.isfinite(rows)).all():
        raise InputError(f"row {is_finite.all(axis=1).argmin()} of {name} holds NaN or infinity")
    return rows


def one_a_row(y: ArrayLike, X: Floats, name: str = "y") -> Any:
    if (labels := np.asarray(y)).shape != (len(X),):
        raise InputError(f"{name} has shape {labels.shape}, and must hold one label a row of X")
    return labels


def as_signs(y: ArrayLike, X: Floats, name: str = "y", *, zero: bool = False) -> Integers:
    """Labels that are -1 or +1 or, if `zero` allows it, 0."""
    labels = one_a_row(y, X, name)
    if not (valid := (labels == 1) | (labels == -1) | ((labels == 0) & zero)).all():
        found = labels[~valid].tolist()[0]
        advice = "; map 0/1 labels with 2*y - 1" * (found == 0)
        raise InputError(f"{name} must be -1 or +1, not {found!r}{advice}")
    return np.asarray(labels, dtype=np.int64)
