"""Confident learners, which name half the bits of the cube's centre and get none wrong."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from pqverify.density.matrices import as_members, estimates_on
from pqverify.engine.arrays import Floats, Integers, Mask, Rng, as_bits
from pqverify.engine.errors import InputError

UNSURE = -1

CubeEstimator: TypeAlias = Callable[[Mask, Rng], tuple[Floats, Mask]]
"""From a row of bits an example, distances between coordinates and those that it declares."""


def _as_examples(examples: ArrayLike) -> Mask:
    bits = as_bits("the examples", examples)
    if bits.ndim != 2 or not bits.size:
        raise InputError(f"the examples must be rows of bits, not shape {bits.shape}")
    return bits


def is_confident(answer: Integers, centre: ArrayLike) -> bool:
    """Whether at most half of `answer` is `UNSURE`, and the rest equals `centre`."""
    named = answer != UNSURE
    right = (answer == as_bits("the centre", centre, answer.shape))[named].all()
    return bool(2 * named.sum() >= len(answer) and right)


def confident_from_intermediate(estimator: CubeEstimator) -> Callable[[ArrayLike, Rng], Integers]:
    """Guess one declared bit, and read the others off their distances to it (Lemma 3.5).

    With an estimator within less than (1 - 2 noise)^2 / 2, it succeeds with probability at least
    (1 - 3 delta)/2.
    """

    def confident(examples: ArrayLike, rng: Rng) -> Integers:
        bits = _as_examples(examples)
        estimates, subset = estimator(bits, rng)
        declared = as_members(subset, bits.shape[1])
        answer = np.full(len(declared), UNSURE, dtype=np.int64)
        if declared.any():
            differs = np.append(False, estimates_on(estimates, declared)[0, 1:] >= 1 / 2)
            answer[declared] = differs ^ rng.integers(2)
        return answer

    return confident


def noisy_majority(examples: ArrayLike) -> Integers:
    """The best confident learner: majority bits on the clearer half, and `UNSURE` on the rest.

    Examples
    --------
    >>> noisy_majority([[1, 0, 0, 1], [1, 1, 0, 0]]).tolist()
    [1, -1, 0, -1]
    """
    bits = _as_examples(examples)
    leads = 2 * bits.sum(axis=0) - len(bits)
    answer: Integers = (leads > 0).astype(np.int64)
    answer[np.argsort(-np.abs(leads), kind="stable")[(len(leads) + 1) // 2 :]] = UNSURE
    return answer
