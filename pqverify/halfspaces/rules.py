"""Rules that label a row only where its sign is certain, and lists of them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from pqverify.engine.arrays import Floats, Integers, Mask, as_rows, lifted, signs
from pqverify.halfspaces.rows import blocks, product_rounding

Rule: TypeAlias = Callable[[Floats], Integers]
"""Gives -1 or +1 a row, or 0 where it abstains."""

_UNDERFLOW = 1e-300


class Estimate(NamedTuple):
    """The normal points along `centre`, give or take `spread` by coordinate and then `radius`."""

    centre: Floats
    spread: Floats
    radius: float = 0.0


def _ordered_product(rows: Floats, factor: Floats) -> Any:
    """`rows @ factor`, rounded alike for a row whatever batch it comes in. BLAS does not."""
    return sum(np.multiply.outer(*pair) for pair in zip(rows.T, factor, strict=True))


class LinearRule:
    """Labels the rows on which every normal within `estimate`, in the frame's coordinates, agrees.

    It leaves room for its own rounding, and for `slack` more: that of the oracle.
    """

    def __init__(self, estimate: Estimate, slack: float, frame: Floats | None = None) -> None:
        self._estimate, self._frame = estimate, frame
        largest = np.abs(estimate.centre) + estimate.spread + estimate.radius
        weights = largest if frame is None else np.abs(frame) @ largest
        self._rounding = (2 * product_rounding(len(weights)) + slack) * weights
        self.normal = estimate.centre if frame is None else frame @ estimate.centre

    def __call__(self, X: Floats) -> Integers:
        answers = np.empty(len(X), dtype=np.int64)
        with np.errstate(all="ignore"):
            for block in blocks(*X.shape):
                points = lifted(X[block])
                answers[block], close = self._decided(points, np.matmul)
                if close.any():
                    answers[block][close] = self._decided(points[close], _ordered_product)[0]
        return answers

    def _decided(self, points: Floats, product: Callable[..., Any]) -> tuple[Integers, Mask]:
        """The answers, and the rows whose answer may depend on the order of summation."""
        centre, spread, radius = self._estimate
        coordinates = points if self._frame is None else product(points, self._frame)
        scores, rounding = product(coordinates, centre), product(np.abs(points), self._rounding)
        error = product(np.abs(coordinates), spread) + rounding + _UNDERFLOW
        if radius:
            error += radius * np.hypot.reduce(coordinates, axis=1)
        room = np.abs(scores) - error
        certain = (room > 0) & np.isfinite(room)
        return signs(scores > 0) * certain, ~(np.abs(room) > 2 * rounding)


@dataclass(frozen=True, eq=False)
class DecisionList:
    """The first rule that answers decides. Where none does, `guess` is a lifted normal."""

    rules: tuple[Rule, ...]
    guess: Floats

    def answers(self, X: Floats) -> Integers:
        answers, open_rows = np.zeros(len(X), dtype=np.int64), np.arange(len(X))
        for rule in self.rules:
            if len(open_rows):
                answers[open_rows] = found = rule(X)
                X, open_rows = X[found == 0], open_rows[found == 0]
        return answers

    def _rows(self, X: ArrayLike) -> Floats:
        return as_rows("X", X, dim=len(self.guess) - 1, least=0, finite=True)

    def select(self, X: ArrayLike) -> Mask:
        return np.asarray(self.answers(self._rows(X)) != 0)

    def predict(self, X: ArrayLike) -> Integers:
        rows = self._rows(X)
        answers = self.answers(rows)
        with np.errstate(all="ignore"):
            guesses = signs(_ordered_product(lifted(rows[answers == 0]), self.guess) >= 0)
        answers[answers == 0] = guesses
        return answers
