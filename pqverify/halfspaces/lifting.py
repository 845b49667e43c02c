"""From general halfspaces to homogeneous ones: arXiv:2605.07005, Lemma 15."""

from collections.abc import Callable
from typing import Any

import numpy as np


def lifted(X: Any) -> Any:
    """Each row x as (x, 1), so that w.x - theta becomes (w, -theta).(x, 1)."""
    return np.concatenate([X, np.ones((len(X), 1), dtype=X.dtype)], axis=1)


def lowered(queries: Any) -> Any:
    """The point x/c that stands for each row (x, c)."""
    return queries[:, :-1] / queries[:, -1:]


def lifted_answers(query: Callable[[Any], Any], queries: Any) -> Any:
    """f(x/c) sign(c) for each row (x, c): the sign of w.x - c theta, or of c if that is 0."""
    return query(lowered(queries)) * np.where(queries[:, -1] > 0, 1, -1)
