"""The types that the learners take and return."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.float64]
Values = NDArray[np.float64]
Labels = NDArray[np.int64]
Mask = NDArray[np.bool_]

Hypothesis = Callable[[Rows], Labels]
Query = Callable[[Rows], Labels]
Selector = Callable[[Rows], Mask]
Pair = tuple[Hypothesis, Selector]
SecondStage = Callable[[Rows], Pair]
