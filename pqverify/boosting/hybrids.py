"""The hybrid argument, exactly: arXiv:2605.07005, Equation 1.

Hybrid i draws its first i slots from the test distribution, and the rest from training.
"""

import functools
from typing import Any

import numpy as np


def slot_contexts(acceptance: Any, train: Any, test: Any, slot: int) -> tuple[Any, Any]:
    """For each way to fill the other slots: its probability, and the acceptance gap in `slot`.

    `acceptance` has one axis a slot; `train` and `test` are the probabilities of the atoms.
    """
    others = [test] * slot + [train] * (acceptance.ndim - slot - 1)
    chances = functools.reduce(np.multiply.outer, others, np.ones((), dtype=object))
    return np.ravel(chances), np.ravel(np.tensordot(acceptance, train - test, ([slot], [0])))
