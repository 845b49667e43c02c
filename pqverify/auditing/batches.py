"""Catching a predictor whose answer for a row depends on the other rows of the batch."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from pqverify.auditing.guard import Misbehaved
from pqverify.engine.arrays import Floats, Integers, Rng

Ask: TypeAlias = Callable[[Integers, Floats | float], Integers]
"""Gives the answers on the rows at some positions, each number nudged by a share of its size."""

# A coin gives one answer 20 times and then another 20 times with probability at most 2^-40.
_REPEATS = 20
_NUDGES, _NUDGE = 12, 1e-6
_MAX_PART = 32


def require_independent_rows(
    ask: Ask, shape: tuple[int, ...], rng: Rng, answers: Integers | None = None
) -> bool:
    """Ask again about rows that got like answers: one that centres or ranks its batch will flip.

    False if answers changed in a way that rounding could explain: no fault, but no evidence.
    Given the `answers` on all the rows, it makes only the quickest of its comparisons.
    """
    quick, everyone = answers is not None, np.arange(shape[0])
    answers = ask(everyone, 0) if answers is None else answers
    alike = answers == answers[0]
    parts = [everyone[alike], everyone[~alike], everyone[:1], everyone[1:3]][: 1 if quick else 4]
    agreed = [_agree(ask, answers, each[_MAX_PART::-1], shape, rng) for each in parts if len(each)]
    return all(agreed)


def _agree(ask: Ask, answers: Integers, part: Integers, shape: tuple[int, ...], rng: Rng) -> bool:
    apart, together = ask(part, 0), answers[part]
    differs = apart != together
    for _ in range(_REPEATS):
        if not differs.any():
            return True
        differs &= (ask(part, 0) == apart) & (ask(np.arange(shape[0]), 0)[part] == together)
    # Matrix products round differently in another batch, which flips rows on the boundary.
    for _ in range(_NUDGES):
        nudge = rng.uniform(-_NUDGE, _NUDGE, (len(part), shape[1]))
        try:
            differs &= (ask(part, nudge) == apart) & (ask(part, -nudge) == apart)
        except Misbehaved:  # The nudged rows are outside its domain, so nothing rounds there.
            break
    if differs.any():
        raise Misbehaved(
            "batch-dependence",
            "its answer depends on the rest of the batch: one row always gets "
            f"{together[differs][0]:+d} among {shape[0]} rows, and {apart[differs][0]:+d} among "
            f"{len(part)} of them (0 is an abstention)",
        )
    return False
