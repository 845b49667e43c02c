"""A TDS learner for parities. `doubts` has the argument."""

import math
from dataclasses import dataclass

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
from pqverify.scenarios.classes import PARITIES


def _echelon(equations: Mask) -> dict[int, Mask]:
    """The reduced row echelon form modulo 2: each row, under its leading column."""
    rows, leaders = equations.copy(), dict[int, int]()
    unused = np.ones(len(rows), dtype=bool)
    for column in range(rows.shape[1]):
        if len(holders := np.flatnonzero(rows[:, column] & unused)):
            leaders[column], pivot = holders[0], rows[holders[0]].copy()
            rows[rows[:, column]] ^= pivot
            rows[holders[0]], unused[holders[0]] = pivot, False
    return {column: rows[row] for column, row in leaders.items()}


@dataclass(frozen=True, eq=False)
class _OutsideSpan:
    """One region: the rows that are no sum of training rows."""

    basis: dict[int, Mask]

    def counts(self, X: Floats) -> Integers:
        return np.array([self.cover(X, np.array([0])).sum()])

    def cover(self, X: Floats, which: Integers) -> Mask:
        residue = X >= 0.5
        for column, row in self.basis.items():
            residue[residue[:, column]] ^= row[:-1]
        return np.asarray(residue.any(axis=1) & (0 in which))


def parity_doubts(X: Floats, y: Integers) -> Doubts:
    X, positive = labelled(X, y)
    dim = X.shape[1]
    basis = _echelon(np.column_stack([X >= 0.5, positive]))
    if dim in basis:
        raise unrealisable("parity")
    hypothesis = PARITIES(coordinates=[column for column, row in basis.items() if row[dim]])
    return Doubts(hypothesis, _OutsideSpan(basis), dim)


@FitOnce
def parity_tds(
    X: Floats, y: Integers, rng: Rng, *, epsilon: float = 0.05, tolerance: float | None = None
) -> RegionJudge:
    """A TDS learner for parities on {0, 1}^d, at the sizes that `parity_sizes` gives.

    The training rows fix the label of every row in their span modulo 2. It rejects if over
    `tolerance` of the test rows lie outside that span: by default, epsilon/2.
    """
    return RegionJudge(parity_doubts(X, y), chosen_tolerance(epsilon, tolerance))


def parity_sizes(epsilon: float, delta: float, *, dim: int) -> Sizes:
    """Sizes at which `parity_tds` keeps its promise. At most d rows fix a span."""
    require_count("dim", dim)
    return region_sizes(epsilon, delta, lambda rows: dim * math.log(min(rows + 1, 2**dim)))
