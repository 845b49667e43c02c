"""Catching a predictor whose answer for a row depends on the other rows of the batch."""

from collections.abc import Callable

import numpy as np

from pqverify.auditing.guard import Misbehaved
from pqverify.engine.arrays import Floats, Integers, Rng
from pqverify.scenarios.concepts import shown

# A coin gives one answer 20 times and then another 20 times with probability at most 2^-40.
_REPEATS = 20
_NUDGES, _NUDGE = 12, 1e-6
_PART = 32


def require_independent_rows(
    predictor: Callable[[Floats], Integers], rows: Floats, answers: Integers, rng: Rng, parts: int
) -> bool:
    """Ask again about rows that got like answers: one that centres or ranks its batch will flip.

    False if answers changed in a way that rounding could explain: no fault, but no evidence.
    """
    alike = answers == answers[0]
    candidates = (np.flatnonzero(alike), np.flatnonzero(~alike), np.arange(1), np.arange(1, 3))
    chosen = [each[each < len(rows)][_PART::-1] for each in candidates[:parts]]
    agreed = [_compare(predictor, rows, answers, part, rng) for part in chosen if len(part)]
    return all(agreed)


def _compare(
    predictor: Callable[[Floats], Integers],
    rows: Floats,
    answers: Integers,
    part: Integers,
    rng: Rng,
) -> bool:
    few = rows[part]
    apart = predictor(few)
    differs = apart != answers[part]
    for _ in range(_REPEATS):
        if not differs.any():
            return True
        differs &= (predictor(few) == apart) & (predictor(rows)[part] == answers[part])
    # Matrix products round differently in another batch, which flips rows on the boundary.
    for _ in range(_NUDGES):
        nudge = rng.uniform(-_NUDGE, _NUDGE, few.shape) * np.abs(rows[part]).max(axis=1)[:, None]
        try:
            differs &= (predictor(few + nudge) == apart) & (predictor(few - nudge) == apart)
        except Misbehaved:  # The nudged rows are outside its domain, so nothing rounds there.
            break
    if differs.any():
        row = int(differs.argmax())
        raise Misbehaved(
            "batch-dependence",
            f"its answer depends on the rest of the batch: x = {shown(few[row])} always gets "
            f"{answers[part][row]:+d} among {len(rows)} rows, and {apart[row]:+d} among "
            f"{len(few)} of them (0 is an abstention)",
        )
    return False
