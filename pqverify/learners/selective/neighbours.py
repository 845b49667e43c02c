"""The nearest rows to a point, and what their distances say."""

from typing import NamedTuple

import numpy as np
from sklearn.neighbors import NearestNeighbors

from pqverify.engine.arrays import Floats, Integers

TOUCHING = 1e-4
"""Rounding leaves equal rows less than this far apart."""

# Past this, a k-d tree is slower than comparing with every row.
_MAX_TREE_COLUMNS = 6


class Neighbours(NamedTuple):
    """For each point, nearest first."""

    distances: Floats
    rows: Integers


def nearest_rows(points: Floats, count: int) -> NearestNeighbors:
    algorithm = "kd_tree" if points.shape[1] <= _MAX_TREE_COLUMNS else "brute"
    return NearestNeighbors(n_neighbors=min(count, len(points)), algorithm=algorithm).fit(points)


def intrinsic_dimension(own_distances: Floats, columns: int) -> float:
    """The maximum-likelihood estimate from how distances grow with rank, where none is 0."""
    apart = own_distances[own_distances[:, 0] > TOUCHING]
    growth = float(np.log(apart[:, -1:] / apart).mean()) if len(apart) else 0.0
    return float(np.clip(1 / max(growth, 1e-9), 1, columns))
