"""Checking the arrays that a learner is given."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pqverify.engine.arrays import Floats, Integers
from pqverify.engine.errors import InputError


def as_rows(name: str, X: ArrayLike, *, dim: int | None = None, least: int = 1) -> Floats:
    try:
        rows = np.asarray(X, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be rows of numbers: {error}") from None
    if rows.ndim != 2 or not rows.shape[1]:
        raise InputError(f"{name} must have shape (rows, columns), not {rows.shape}")
    if dim not in (None, rows.shape[1]):
        raise InputError(f"{name} has {rows.shape[1]} columns, and must have {dim}")
    if len(rows) < least:
        raise InputError(f"{name} has {len(rows)} rows, and needs at least {least}")
    return rows


def one_a_row(y: ArrayLike, X: Floats) -> Any:
    if (labels := np.asarray(y)).shape != (len(X),):
        raise InputError(f"y has shape {labels.shape}, and must hold one label a row of X")
    return labels


def as_signs(y: ArrayLike, X: Floats) -> Integers:
    labels = one_a_row(y, X)
    if not ((labels == 1) | (labels == -1)).all():
        raise InputError("y must hold -1 or +1; map 0/1 labels with 2*y - 1")
    return np.asarray(labels, dtype=np.int64)
