"""Comparing a count that the code gives with the formula that is stated for it."""

import math
from typing import Any

from pqverify.engine.outcomes import Comparison, equal

_ROUNDING = 1e-12


def rounded_up(count: int, formula: Any, name: str) -> Comparison:
    """That `count` is `formula` rounded up, whichever way floating point has moved the formula."""
    least, most = (math.ceil(float(formula) * (1 + each)) for each in (-_ROUNDING, _ROUNDING))
    return equal(count, min(max(count, least), most), name)
