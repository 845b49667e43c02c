"""Bisecting every weight to the last bit, for the rows that peeling leaves.

The queries have two nonzero coordinates and are never rounded, so each weight is found to a
small share of its own size. That certifies every row of relative margin about 10 (n + 4) u, for
an oracle with roundoff u, whatever the scales of the columns.
"""

import numpy as np

from pqverify.engine.arrays import Floats, Integers, Mask
from pqverify.halfspaces.bisection import heaviest
from pqverify.halfspaces.oracles import Oracle
from pqverify.halfspaces.rows import ROUNDOFF
from pqverify.halfspaces.rules import Estimate, LinearRule

_BRACKET = 4


def _crossings(oracle: Oracle, anchors: Floats, step: Floats) -> tuple[Floats, Floats] | None:
    """For each anchor, a t at which anchor + t step is negative, and one just above, positive."""
    reach = oracle.precision.reach
    smallest, largest = np.array([1 / reach, _BRACKET * reach]).view(np.int64)

    def floats(ranks: Integers) -> Floats:
        return np.asarray(np.sign(ranks) * (np.abs(ranks) + smallest).view(np.float64))

    def positive(ranks: Integers) -> Mask:
        return oracle(anchors + np.outer(floats(ranks), step)) > 0

    high = np.full(len(anchors), largest - smallest)
    low = -high
    if positive(low).any() or not positive(high).all():
        return None
    while (high - low).max() > max(1, oracle.slack / ROUNDOFF / 8):
        middle = low + (high - low + 1) // 2
        above = positive(middle)
        low, high = np.where(above, low, middle), np.where(above, middle, high)
    return floats(low), floats(high)


def _constant(oracle: Oracle) -> Estimate:
    """No weight outweighs theta even at the reach, so theta decides all nearer rows."""
    origin = np.zeros((1, oracle.dim))
    spread = np.append(origin + 2 / oracle.precision.reach, 0)
    return Estimate(np.append(origin, oracle(origin)), spread)


def axis_rule(oracle: Oracle) -> LinearRule | None:
    """None if the oracle's answers fit no halfspace within its reach."""
    reach = oracle.precision.reach
    anchors = reach * np.eye(oracle.dim)
    sides = oracle.leanings(anchors)
    if not (weighted := np.flatnonzero(sides)).size:
        return LinearRule(_constant(oracle), oracle.slack)
    pivot = weighted[heaviest((sides[:, None] * anchors)[weighted], oracle)]
    step = sides[pivot] * anchors[pivot] / reach
    anchors[pivot] = 0
    if not (crossings := _crossings(oracle, anchors, step)):
        return None
    low, high = crossings
    sizes = np.maximum(np.abs(low), np.abs(high))
    errors = 1.1 * (high - low) + 3 * oracle.slack * (sizes + 2 * sizes[pivot])
    centre = np.append((high[pivot] - high) / reach, -high[pivot])
    spread = np.append((errors + errors[pivot]) / reach, errors[pivot])
    centre[pivot], spread[pivot] = sides[pivot], 0
    return LinearRule(Estimate(centre, spread), oracle.slack)
