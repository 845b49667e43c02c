"""What a learner returns, and the oracle that it may query."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pqverify.auditing import guard
from pqverify.auditing.batches import Ask
from pqverify.engine.arrays import Classifier, Floats, Integers
from pqverify.engine.errors import InputError


@dataclass(frozen=True)
class Predictor:
    hypothesis: Callable[..., Any]
    selector: Callable[..., Any] | None = None
    note: str | None = None

    def __post_init__(self) -> None:
        guard.require_callable(self.hypothesis, "hypothesis")

    def __call__(self, X: Floats) -> Integers:
        """-1 or +1 a row, or 0 where it abstains."""
        labels = guard.labels_from(self.hypothesis, X)
        return labels if self.selector is None else labels * guard.selection_from(self.selector, X)

    def on(self, X: Floats) -> Ask:
        def ask(positions: Integers, nudge: Floats | float) -> Integers:
            rows = X[positions]
            return self(rows + nudge * np.abs(rows).max(axis=1)[:, None] if np.any(nudge) else rows)

        return ask

    @classmethod
    def from_pair(cls, returned: Any) -> "Predictor":
        if not isinstance(returned, tuple | list) or len(returned) != 2:
            found = "None" if returned is None else f"a {type(returned).__name__}"
            raise guard.Misbehaved("result", f"expected (hypothesis, selector), but got {found}")
        guard.require_callable(returned[1], "selector")
        return cls(*returned)


class Oracle:
    """Exact labels until it is closed. A misuse is remembered, even if the learner catches it."""

    def __init__(self, concept: Classifier, dim: int) -> None:
        self._concept, self._dim = concept, dim
        self.closed = False
        self.misuse: Exception | None = None

    def __call__(self, X: Any) -> Integers:
        rows = np.asarray(X, dtype=float)
        if self.closed:
            self.misuse = guard.Misbehaved("late-query", "it queried after the oracle was closed")
        elif rows.ndim != 2 or rows.shape[1] != self._dim:
            message = f"it queried shape {rows.shape}, and must give rows of {self._dim} numbers"
            self.misuse = guard.Misbehaved("bad-query", message)
        elif not np.isfinite(rows).all():
            self.misuse = guard.Misbehaved("bad-query", "it queried a row with NaN or infinity")
        if self.misuse:
            raise self.misuse
        try:
            return self._concept(rows)
        except InputError as error:  # The concept class is at fault, and not the learner.
            self.misuse = error
            raise
