"""Uniform convergence: arXiv:2605.07005, Theorem 21 and Corollary 22.

Both take a `log`, so that they work on floats and on symbols alike.
"""

import math
from collections.abc import Callable
from typing import Any


def log_deviation_bound(
    vc_dim: Any, size: Any, epsilon: Any, log: Callable[[Any], Any] = math.log
) -> Any:
    """The log of 8 (em/d)^d exp(-m epsilon^2/32), for m = `size` draws and d = `vc_dim` <= m.

    That bounds the chance that some concept's share of the sample is `epsilon` from its mass.
    """
    return log(8) + vc_dim * (1 + log(size / vc_dim)) - size * epsilon**2 / 32


def sufficient_size(
    vc_dim: Any, epsilon: Any, delta: Any, log: Callable[[Any], Any] = math.log
) -> Any:
    """From this many draws on, the deviation bound is at most `delta`."""
    scale = 64 / epsilon**2
    return scale * (vc_dim * log(scale) + log(8 / delta))
