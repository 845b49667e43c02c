"""TDS learners for thresholds, intervals and boxes. `doubts` has the argument that they share."""

import functools
import math

import numpy as np

from pqverify.boosting.oracles import FitOnce
from pqverify.engine.arrays import Floats, Integers, Mask, Rng
from pqverify.engine.errors import require_count
from pqverify.learners.doubts import (
    Doubts,
    RegionJudge,
    Sizes,
    chosen_tolerance,
    labelled,
    region_sizes,
    unrealisable,
)
from pqverify.learners.open_boxes import OpenBoxes, maximal_empty_boxes
from pqverify.scenarios.classes import BOXES, THRESHOLDS


def threshold_doubts(X: Floats, y: Integers) -> Doubts:
    X, positive = labelled(X, y, dim=1)
    low, high = X[~positive].max(initial=-np.inf), X[positive].min(initial=np.inf)
    if low >= high:
        raise unrealisable("threshold")
    return Doubts(THRESHOLDS(t=float(high)), OpenBoxes(np.array([[low]]), np.array([[high]])), 1)


def _hull(X: Floats, positive: Mask, concepts: str) -> tuple[Floats, Floats]:
    """The least box around the positive rows, which is inside out if there are none."""
    low, high = X[positive].min(axis=0, initial=np.inf), X[positive].max(axis=0, initial=-np.inf)
    if (BOXES(low=low, high=high)(X[~positive]) > 0).any():
        raise unrealisable(concepts)
    return low, high


def interval_doubts(X: Floats, y: Integers) -> Doubts:
    X, positive = labelled(X, y, dim=1)
    low, high = _hull(X, positive, "interval")
    ends = np.concatenate([[-np.inf], np.unique(X[~positive]), [np.inf]])
    if positive.any():
        ends = np.array([ends[ends < low].max(), ends[ends > high].min()])
    gaps = OpenBoxes(ends[:-1, None], ends[1:, None], (low, high))
    return Doubts(BOXES(low=low, high=high), gaps, 1)


def box_doubts(X: Floats, y: Integers) -> Doubts:
    X, positive = labelled(X, y)
    low, high = _hull(X, positive, "box")
    boxes = maximal_empty_boxes(X[~positive], (low, high) if positive.any() else None)
    return Doubts(BOXES(low=low, high=high), boxes, X.shape[1])


@FitOnce
def threshold_tds(
    X: Floats, y: Integers, rng: Rng, *, epsilon: float = 0.05, tolerance: float | None = None
) -> RegionJudge:
    """A TDS learner for thresholds, at the sizes that `threshold_sizes` gives.

    It cuts at the least positive row, so its mistakes lie in the gap between the classes. It
    rejects if that gap holds over `tolerance` of the test rows: by default, epsilon/2.
    """
    return RegionJudge(threshold_doubts(X, y), chosen_tolerance(epsilon, tolerance))


@FitOnce
def interval_tds(
    X: Floats, y: Integers, rng: Rng, *, epsilon: float = 0.05, tolerance: float | None = None
) -> RegionJudge:
    """A TDS learner for intervals, at the sizes that `interval_sizes` gives.

    It gives the least interval around the positive rows. The true one lies in a single gap
    between negative rows. It rejects if any gap that could be that one holds, outside its own
    interval, over `tolerance` of the test rows: by default, epsilon/2.
    """
    return RegionJudge(interval_doubts(X, y), chosen_tolerance(epsilon, tolerance))


@FitOnce
def box_tds(
    X: Floats, y: Integers, rng: Rng, *, epsilon: float = 0.05, tolerance: float | None = None
) -> RegionJudge:
    """A TDS learner for axis-aligned boxes in a few dimensions, at the sizes of `box_sizes`.

    It gives the least box around the positive rows. The true one lies in a maximal box that holds
    that one and no negative row. It lists those, and rejects if any holds, outside its own box,
    over `tolerance` of the test rows: by default, epsilon/2.
    """
    return RegionJudge(box_doubts(X, y), chosen_tolerance(epsilon, tolerance))


def log_box_cuts(rows: int, dim: int) -> float:
    """On each axis a box keeps a run of the sorted rows, or none of them."""
    return dim * math.log(math.comb(rows + 1, 2) + 1)


def threshold_sizes(epsilon: float, delta: float) -> Sizes:
    """Sizes at which `threshold_tds` keeps its promise. Its region is an interval."""
    return region_sizes(epsilon, delta, functools.partial(log_box_cuts, dim=1))


def interval_sizes(epsilon: float, delta: float) -> Sizes:
    """Sizes at which `interval_tds` keeps its promise."""
    return box_sizes(epsilon, delta, dim=1)


def box_sizes(epsilon: float, delta: float, *, dim: int) -> Sizes:
    """Sizes at which `box_tds` keeps its promise. A region is one box less another."""
    require_count("dim", dim)
    return region_sizes(epsilon, delta, lambda rows: 2 * log_box_cuts(rows, dim))
