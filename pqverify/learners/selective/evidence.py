"""What a method may learn its score from. The rows held out for the bound are not in it."""

from dataclasses import dataclass
from typing import Any, Protocol

from pqverify.engine.arrays import Floats, Integers, Rng


@dataclass(frozen=True)
class Evidence:
    """Samples of the training and test rows, as given (`X`) and encoded (`points`).

    `model` was fitted to `model_rows` rows, of which the training sample is part, and
    `estimator` is what it was cloned from. `codes` are positions in `classes`.
    """

    estimator: Any
    model: Any
    model_rows: int
    classes: Any
    X: Any
    points: Floats
    codes: Integers
    X_test: Any
    test_points: Floats
    rejection_rate: float
    rng: Rng

    def seed(self) -> int:
        return int(self.rng.integers(2**31))


class Score(Protocol):
    harmless: float
    """A row that scores no more than this is selected, even with rejection left to spend."""

    budget_share: float
    """How much of the rejection rate is worth spending."""

    def __call__(self, X: Any, points: Floats) -> Floats:
        """Higher where there is more reason to abstain. It depends on each row alone."""
