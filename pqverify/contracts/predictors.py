"""What a learner returns, the checks on its answers, and the oracle that it may query."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from pqverify.contracts.repeats import without_repeats
from pqverify.engine.arrays import Classifier, Floats, Integers, Mask, Rng
from pqverify.engine.errors import InputError
from pqverify.engine.guard import Misbehaved, call

Ask: TypeAlias = Callable[[Integers, int], Integers]
"""Gives the answers on the rows at some positions. See `nudges` for the second argument."""

# A coin gives one answer 20 times and then another 20 times with probability at most 2^-40.
_REPEATS = 20
_NUDGES, _NUDGE_SIZE = 12, 1e-6
_MAX_PART = 32


def nudges(nudge: int, shape: tuple[int, ...]) -> Floats:
    """The share of its size by which to move each number. Opposite nudges move opposite ways."""
    shares: Floats = np.random.default_rng(abs(nudge)).uniform(-_NUDGE_SIZE, _NUDGE_SIZE, shape)
    return shares if nudge > 0 else -shares


def rows_are_independent(
    ask: Ask, rows: Integers, rng: Rng, answers: Integers | None = None
) -> bool:
    """Ask again about rows that got like answers: one that centres or ranks its batch will flip.

    That is a fault. False means that answers changed in a way that rounding could explain, which
    is no fault, but no evidence either. Given the `answers`, it makes only its quickest comparison.
    """
    quick, everyone = answers is not None, np.arange(len(rows))
    answers = ask(rows, 0) if answers is None else answers
    alike = answers == answers[0]
    parts = [everyone[alike], everyone[~alike], everyone[:1], everyone[1:3]][: 1 if quick else 4]
    agreed = [_agree(ask, rows, answers, each[_MAX_PART::-1], rng) for each in parts if len(each)]
    return all(agreed)


def _agree(ask: Ask, rows: Integers, answers: Integers, part: Integers, rng: Rng) -> bool:
    few, together = rows[part], answers[part]
    differs = (apart := ask(few, 0)) != together
    for _ in range(_REPEATS):
        if not differs.any():
            return True
        differs &= (ask(few, 0) == apart) & (ask(rows, 0)[part] == together)
    # Matrix products round differently in another batch, which flips rows on the boundary.
    for nudge in rng.integers(1, 2**62, _NUDGES).tolist():
        try:
            differs &= (ask(few, nudge) == apart) & (ask(few, -nudge) == apart)
        except Misbehaved:  # The nudged rows are outside its domain, so nothing rounds there.
            break
    if differs.any():
        raise Misbehaved(
            "batch-dependence",
            "its answer depends on the rest of the batch: one row always gets "
            f"{together[differs][0]:+d} among {len(rows)} rows, and {apart[differs][0]:+d} among "
            f"{len(few)} of them (0 is an abstention)",
        )
    return False


def require_callable(value: Any, role: str) -> None:
    if not callable(value):
        raise Misbehaved("result", f"the {role} must be a function, not {type(value).__name__}")


def one_a_row(function: Callable[..., Any], X: Any, role: str) -> Any:
    answers = call(function, X.copy())
    if type(answers) is not np.ndarray:
        answers = call(np.asarray, answers)
    if answers.shape != (len(X),):
        raise Misbehaved("shape", f"the {role} gave shape {answers.shape} for {len(X)} rows")
    return answers


def _require_among(answers: Any, other: int, role: str, expected: str) -> None:
    """Each answer must be 1 or `other`."""
    if (valid := (answers == 1) | (answers == other)).all():
        return
    if (found := answers[~valid].tolist()[0]) != found:
        raise Misbehaved("nan", f"the {role} gave NaN")
    advice = "; map 0/1 labels with 2*y - 1" * (found == 0)
    raise Misbehaved("labels", f"the {role} gave {found!r}, and must give {expected}{advice}")


def selection_from(selector: Callable[..., Any], X: Any) -> Mask:
    if (answers := one_a_row(selector, X, "selector")).dtype != bool:
        _require_among(answers, 0, "selector", "a bool")
    return np.asarray(answers, dtype=bool)


@dataclass(frozen=True)
class Predictor:
    """`note` says what was assumed about it. `model` is the estimator behind it, if any."""

    hypothesis: Callable[..., Any]
    selector: Callable[..., Any] | None = None
    note: str | None = None
    model: Any = None

    def __post_init__(self) -> None:
        require_callable(self.hypothesis, "hypothesis")

    def __call__(self, X: Floats) -> Integers:
        """-1 or +1 a row, or 0 where it abstains."""
        _require_among(
            answers := one_a_row(self.hypothesis, X, "hypothesis"), -1, "hypothesis", "-1 or +1"
        )
        labels: Integers = answers.astype(np.int64)
        return labels if self.selector is None else labels * selection_from(self.selector, X)

    def on(self, X: Floats) -> Ask:
        def ask(positions: Integers, nudge: int) -> Integers:
            rows = X.take(positions, 0)
            if nudge:
                rows += nudges(nudge, rows.shape) * np.abs(rows).max(axis=1)[:, None]
            return self(rows)

        return without_repeats(ask, self.model)

    @classmethod
    def from_pair(cls, returned: Any) -> "Predictor":
        if not isinstance(returned, tuple | list) or len(returned) != 2:
            found = "None" if returned is None else f"a {type(returned).__name__}"
            raise Misbehaved("result", f"expected (hypothesis, selector), but got {found}")
        require_callable(returned[1], "selector")
        return cls(*returned)


class ConceptOracle:
    """Exact labels until it is closed. An `error` is remembered, even if the learner catches it."""

    def __init__(self, concept: Classifier, dim: int) -> None:
        self._concept, self._dim = concept, dim
        self.closed = False
        self.error: Exception | None = None

    def __call__(self, X: Any) -> Integers:
        rows = np.asarray(X, dtype=float)
        try:
            if self.closed:
                raise Misbehaved("late-query", "it queried after the oracle was closed")
            if rows.ndim != 2 or rows.shape[1] != self._dim:
                message = (
                    f"it queried shape {rows.shape}, and must give rows of {self._dim} numbers"
                )
                raise Misbehaved("bad-query", message)
            if not np.isfinite(rows).all():
                raise Misbehaved("bad-query", "it queried a row with NaN or infinity")
            return self._concept(rows)
        except (Misbehaved, InputError) as error:  # The second is the concept class's own.
            self.error = error
            raise
