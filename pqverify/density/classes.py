"""Classes that come up again and again, as matrices."""

import numpy as np

from pqverify.engine.arrays import Mask
from pqverify.engine.errors import require_count


def thresholds(points: int) -> Mask:
    """Row t is 1 from point t on."""
    require_count("points", points, most=10_000)
    return np.arange(points + 1)[:, None] <= np.arange(points)


def intervals(points: int) -> Mask:
    """The empty set, and every run of neighbouring points."""
    require_count("points", points, most=500)
    starts, stops = np.triu_indices(points + 1, 1)
    steps = thresholds(points)
    return np.vstack([steps[-1], steps[starts] & ~steps[stops]])


def all_subsets(points: int) -> Mask:
    """Row h is 1 on point j if bit j of h is set."""
    require_count("points", points, most=20)
    return (np.arange(2**points)[:, None] >> np.arange(points) & 1).astype(bool)
