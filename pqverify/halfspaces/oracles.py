"""The user's oracle, counted and checked, with what we may assume of its arithmetic."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pqverify.engine.arrays import Classifier, Floats, Integers
from pqverify.engine.errors import InputError, LimitError
from pqverify.halfspaces.rows import ROUNDOFF


@dataclass(frozen=True)
class Precision:
    """Queries have `bits` significant bits, and are at most about `reach` in size.

    A query at the reach makes theta negligible, and leaves room for large weights.
    """

    roundoff: float
    bits: int
    reach: float


PRECISIONS = {
    "exact": Precision(0.0, 53, 2.0**380),
    "float64": Precision(ROUNDOFF, 53, 2.0**380),
    "float32": Precision(2.0**-24, 24, 2.0**70),
}


def as_labels(name: str, values: Any, count: int) -> Integers:
    labels = np.asarray(values)
    if labels.shape != (count,):
        raise InputError(f"{name} must hold one label for each of {count} rows, not {labels.shape}")
    if labels.dtype.kind not in "iuf":
        raise InputError(f"{name} must be the numbers -1 and +1, not of type {labels.dtype}")
    if not (valid := (np.abs(labels) == 1) | (labels == 0)).all():
        raise InputError(f"{name} must be -1 or +1, not {labels[valid.argmin()]}")
    return labels.astype(np.int64)


class Oracle:
    """It may give either label where |w.x - theta| <= `slack` (|w|.|x| + |theta|)."""

    def __init__(
        self, query: Classifier, dim: int, precision: Precision, max_queries: float = np.inf
    ) -> None:
        self._query, self._max_queries = query, max_queries
        self.dim, self.precision = dim, precision
        self.slack = (dim + 4) * precision.roundoff
        self.queries, self._gives_negatives = 0, False

    def __call__(self, points: Floats) -> Integers:
        if not len(points):
            return np.empty(0, dtype=np.int64)
        self.require_budget(len(points))
        self.queries += len(points)
        return self.signed(self._answers(points))

    def _answers(self, points: Floats) -> Integers:
        return as_labels("the oracle's answers", self._query(points.copy()), len(points))

    def signed(self, labels: Integers) -> Integers:
        """With +1 for the 0 that `np.sign` gives on the boundary. Labels 0 and 1 are refused."""
        self._gives_negatives |= bool((labels < 0).any())
        if not (self._gives_negatives or labels.all()):
            axes = self.precision.reach * np.eye(self.dim)
            self.queries += 2 * self.dim
            if not (self._answers(np.vstack([axes, -axes])) < 0).any():
                raise InputError("labels must be -1 or +1, not 0; map 0/1 labels with 2*y - 1")
            self._gives_negatives = True
        return np.where(labels == 0, 1, labels)

    def require_budget(self, queries: int) -> None:
        if self.queries + queries > self._max_queries:
            raise LimitError(
                f"the next step needs {queries:,} queries, after {self.queries:,} so far, and "
                f"max_queries is {self._max_queries:,}"
            )

    def leanings(self, directions: Floats) -> Integers:
        """The sign of w.d for each row d, which must be so long that theta is negligible."""
        answers = self(np.vstack([directions, -directions]))
        return (answers[: len(directions)] - answers[len(directions) :]) // 2


def disagreement(row: Floats, label: int) -> InputError:
    return InputError(
        f"the oracle disagrees with y: it labels the training row {row.tolist()} {-label:+}, "
        f"and y says {label:+}"
    )


def no_halfspace(row: Floats, answer: int) -> InputError:
    return InputError(
        f"the oracle is no halfspace: it labels {row.tolist()} {answer:+}, and its other answers "
        f"imply {-answer:+}. If it rounds more coarsely than `precision` says, set that"
    )
