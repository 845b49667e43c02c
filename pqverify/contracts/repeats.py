"""Sparing a model the repeats that bound a predictor's coins, where it can be shown to toss none.

Agreeing answers cannot show that. But the code of the libraries below takes randomness only from a
generator: one in the model, or a global one. If a model holds nothing but their objects, and a call
moves none of those generators, then the same call gives the same answers again.
"""

import contextlib
import io
import pickle
import random
from collections.abc import Callable
from typing import Any

import numpy as np

from pqverify.engine.arrays import Integers

_LIBRARIES = {"sklearn", "_loss", "scipy", "numpy", "pandas", "pyarrow", "pqverify"}
_PLAIN_MODULES = {"builtins", "collections", "copyreg", "datetime"}


class _Inspector(pickle.Pickler):
    """Visits all that a model holds, gathers its generators, and refuses any other code."""

    def __init__(self) -> None:
        super().__init__(io.BytesIO())
        self.generators: list[Any] = []

    def persistent_id(self, part: Any) -> str | None:
        """Text, for a part that need not be looked into."""
        code = part if hasattr(part, "__qualname__") else type(part)
        module = getattr(code, "__module__", None) or "builtins"
        if module.partition(".")[0] not in _LIBRARIES | _PLAIN_MODULES:
            raise pickle.PicklingError(module)
        if isinstance(part, np.random.RandomState | np.random.Generator):
            self.generators.append(part)
            return "generator"
        return "numbers" if type(part) is np.ndarray and not part.dtype.hasobject else None


def _state_of_coins(model: Any) -> bytes | None:
    """That of every generator that the model can reach, or None if it holds unknown code."""
    inspector = _Inspector()
    with contextlib.suppress(Exception):  # Whatever cannot be inspected gets its repeats.
        inspector.dump(model)
        return pickle.dumps((inspector.generators, np.random.get_state(), random.getstate()))
    return None


def without_repeats(
    ask: Callable[[Integers, int], Integers], model: Any
) -> Callable[[Integers, int], Integers]:
    """`ask`, which gives `model`'s answers. A repeated call that tosses no coins is the last."""
    last, known, may_be_fixed = None, None, model is not None

    def remembering(rows: Integers, nudge: int) -> Integers:
        nonlocal last, known, may_be_fixed
        if (question := (rows.tobytes(), nudge)) != last or not may_be_fixed:
            last, known = question, None
            return ask(rows, nudge)
        if known is None:
            before, known = _state_of_coins(model), ask(rows, nudge)
            may_be_fixed = before is not None and before == _state_of_coins(model)
        return known

    return remembering
