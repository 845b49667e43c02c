"""The user's oracle, counted and checked, and queries in the coordinates of one peeling round.

A frame is a matrix C. A lifted row x has the coordinates xC, and the halfspace w has the normal
v with Cv = w. The frame covers the whole space: it stretches whatever lies off the Forster
subspace as far as rounding allows, so that no test of membership is needed.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pqverify.engine.arrays import Classifier, Floats, Integers, as_signs, lifted, signs
from pqverify.engine.errors import InputError, LimitError
from pqverify.halfspaces.forster_transform import ForsterTransform
from pqverify.halfspaces.rows import (
    ROUNDOFF,
    SINGLE_ROUNDOFF,
    lifted_answers,
    lowered,
    product_rounding,
)


@dataclass(frozen=True)
class Precision:
    """Queries have `bits` significant bits, and are at most about `reach` in size.

    A query of that size makes theta negligible, and does not overflow under large weights.
    """

    roundoff: float
    bits: int
    reach: float


PRECISIONS = {
    "exact": Precision(0.0, 53, 2.0**380),
    "float64": Precision(ROUNDOFF, 53, 2.0**380),
    "float32": Precision(SINGLE_ROUNDOFF, 24, 2.0**70),
}


class Oracle:
    """Counts and checks `query`.

    It may give either label where |w.x - theta| <= `slack` (|w|.|x| + |theta|).
    """

    def __init__(
        self, query: Classifier, dim: int, precision: Precision, max_queries: float = np.inf
    ) -> None:
        self._query, self._max_queries = query, max_queries
        self.dim, self.precision = dim, precision
        self.slack = (dim + 4) * precision.roundoff
        self.queries, self._gives_negatives = 0, False

    def __call__(self, points: Floats) -> Integers:
        """With +1 for the 0 that `np.sign` gives on the boundary. Labels 0 and 1 are refused."""
        if not len(points):
            return np.empty(0, dtype=np.int64)
        self.require_budget(len(points))
        self.queries += len(points)
        labels = self._answers(points)
        self._gives_negatives |= bool((labels < 0).any())
        if not (self._gives_negatives or labels.all()):
            axes = self.precision.reach * np.eye(self.dim)
            self.queries += 2 * self.dim
            if not (self._answers(np.vstack([axes, -axes])) < 0).any():
                raise InputError("labels must be -1 or +1, not 0; map 0/1 labels with 2*y - 1")
            self._gives_negatives = True
        return signs(labels >= 0)

    def _answers(self, points: Floats) -> Integers:
        return as_signs(self._query(points.copy()), points, "the oracle's answer", zero=True)

    def require_budget(self, queries: int) -> None:
        if self.queries + queries > self._max_queries:
            raise LimitError(
                f"the next step needs {queries:,} queries, after {self.queries:,} so far, and "
                f"`max_queries` is {self._max_queries:,}"
            )

    def slope_signs(self, directions: Floats) -> Integers:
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


class Frame(NamedTuple):
    """`inverse` need not be exact: it only picks the queries, whose error is then measured."""

    matrix: Floats
    inverse: Floats


def completed_frame(transform: ForsterTransform, max_condition: float) -> Frame:
    """Along the map's principal axes, so that rounding in one does not leak into the others."""
    axes, values, _ = np.linalg.svd(transform.scaled_matrix)
    stretches = np.full(len(axes), max(1.0, max_condition))
    stretches[: transform.dim] = np.minimum(values / values[-1], stretches[0])
    exponents = transform.exponents[:, None]
    return Frame(np.ldexp(axes * stretches, -exponents), np.ldexp(axes / stretches, exponents).T)


def max_condition(oracle: Oracle, tolerated_noise: float, query_length: float) -> float:
    """The condition of a frame up to which queries of that length keep within that noise."""
    dim = oracle.dim + 1
    return tolerated_noise / (2 * dim * query_length * (oracle.slack + product_rounding(dim)))


class TooNoisy(Exception):
    """Rounding would move a query farther than the margin learner allows."""


class FramedOracle:
    """Answers the sign of v.u for rows u, rightly wherever |v.u| > `noise` max|v_j|."""

    def __init__(self, oracle: Oracle, frame: Frame, tolerated_noise: float) -> None:
        self._oracle, self._frame, self._tolerated_noise = oracle, frame, tolerated_noise
        self._row_sizes = np.abs(frame.matrix).sum(axis=1)
        self.dim, self.noise = len(frame.matrix), 0.0

    def __call__(self, directions: Floats) -> Integers:
        with np.errstate(all="ignore"):
            queries = self._aimed(directions)
            points, scales = lifted(lowered(queries)), queries[:, -1:]
            sizes = np.abs(points)
            misses = np.abs(points @ self._frame.matrix * scales - directions).sum(axis=1)
            magnitudes = sizes @ self._row_sizes * np.abs(scales[:, 0])
            noise = (misses + magnitudes * (self._oracle.slack + product_rounding(self.dim))).max()
        if not (noise <= self._tolerated_noise and sizes.max() <= self._oracle.precision.reach):
            raise TooNoisy
        self.noise = max(self.noise, float(noise))
        return np.asarray(lifted_answers(self._oracle, queries))

    def _aimed(self, directions: Floats) -> Floats:
        """Lifted queries whose last coordinate is never 0, as Definition 14 demands."""
        queries = directions @ self._frame.inverse
        least = 2.0**-self._oracle.precision.bits / self._row_sizes[-1]
        queries[np.abs(queries[:, -1]) < least, -1] = least
        return queries
