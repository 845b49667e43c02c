"""Pieces that the learners of conjunctions and parities share."""

import numpy as np

from benchmarks.zoo.parts import sign
from benchmarks.zoo.signatures import Hypothesis, Labels, Mask, Pair, Query, Rows, Values


def _pack(Z: Rows) -> Labels:
    """One integer a row, with bit 0 left free for a label. Exact up to 52 coordinates."""
    return (Z @ 2.0 ** np.arange(1, Z.shape[1] + 1)).astype(np.int64)


def span_parity(X: Rows, y: Labels) -> Pair:
    """A parity that fits the sample, and membership of the sample's span over GF(2)."""
    equations, pivots = _pack(X) | (y > 0), []
    while (pivot := equations.max()) > 1:
        pivots.append(pivot)
        equations = np.minimum(equations, equations ^ pivot)

    def remainder(Z: Rows) -> Labels:
        rows = _pack(Z)
        for pivot in pivots:
            rows = np.minimum(rows, rows ^ pivot)
        return rows

    return lambda Z: sign(remainder(Z) & 1 == 1), lambda Z: remainder(Z) <= 1


def parity(members: Mask) -> Hypothesis:
    return lambda Z: sign((Z @ members) % 2 == 1)


def conjunction(ones: Mask, zeros: Mask) -> Hypothesis:
    return lambda Z: sign(Z @ ones - Z @ zeros == ones.sum())


def violations(Z: Rows) -> Mask:
    """Which literals each row breaks: first the d plain ones, then the d negated ones."""
    return np.hstack([Z == 0, Z == 1])


def surviving_literals(X: Rows, y: Labels) -> Mask:
    """The literals that no positive row breaks."""
    return ~violations(X[y > 0]).any(axis=0)


def all_literals(literals: Mask) -> Hypothesis:
    return conjunction(*np.split(literals, 2))


def conjunction_by_flips(positive: Values, query: Query) -> Hypothesis:
    """The target itself: a coordinate matters iff flipping it spoils a positive row."""
    matters = query(np.abs(positive - np.eye(len(positive)))) < 0
    return conjunction(matters & (positive == 1), matters & (positive == 0))
