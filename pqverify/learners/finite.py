"""TDS learners for finite classes and for parities. The module `regions` has their proof."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pqverify.engine.arrays import Classifier, Floats, Integers, Mask, signs
from pqverify.engine.errors import InputError, require_count
from pqverify.learners.regions import RegionFit, Sizes, region_learner, region_sizes, unrealisable
from pqverify.scenarios.classes import PARITIES


@dataclass(frozen=True, eq=False)
class Disagreements:
    """Regions: where each of `rivals` contradicts `hypothesis`."""

    hypothesis: Classifier
    rivals: Sequence[Classifier]

    def counts(self, X: Floats) -> Integers:
        labels = self.hypothesis(X)
        return np.array([np.count_nonzero(rival(X) != labels) for rival in self.rivals], dtype=int)

    def cover(self, X: Floats, which: Integers) -> Mask:
        labels, covered = self.hypothesis(X), np.zeros(len(X), dtype=bool)
        for index in which:
            covered |= self.rivals[index](X) != labels
        return covered


def training_mistakes(concepts: Sequence[Classifier], X: Floats, positive: Mask) -> Integers:
    if isinstance(concepts, str) or not len(concepts) or not all(map(callable, concepts)):
        raise InputError("concepts must be a list of one or more functions from rows to -1 or +1")
    return Disagreements(lambda _: signs(positive), concepts).counts(X)


@region_learner()
def finite_tds(X: Floats, positive: Mask, *, concepts: Sequence[Classifier]) -> RegionFit:
    """A TDS learner for the class `concepts`, at the sizes that `finite_sizes` gives.

    It gives the first concept that fits the training rows, and rejects if another that fits
    contradicts it on over `tolerance` of the test rows: by default, epsilon/2. Bind the class
    with `functools.partial(finite_tds, concepts=...)`.
    """
    fitting = list(itertools.compress(concepts, training_mistakes(concepts, X, positive) == 0))
    if not fitting:
        raise unrealisable("concept of the class")
    return fitting[0], Disagreements(fitting[0], fitting[1:])


def finite_sizes(epsilon: float, delta: float, *, count: int) -> Sizes:
    """Sizes at which `finite_tds` keeps its promise for `count` concepts. Two fix a region.

    Parameters
    ----------
    epsilon, delta
        Those of the learner's promise.
    count
        The number of concepts in the class.

    Returns
    -------
    Sizes
        The training and test rows that suffice for `epsilon` and `delta`.

    Raises
    ------
    InputError
        If an argument is out of range.
    """
    require_count("count", count)
    return region_sizes(epsilon, delta, lambda rows: 2 * math.log(count))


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


@region_learner()
def parity_tds(X: Floats, positive: Mask) -> RegionFit:
    """A TDS learner for parities on {0, 1}^d, at the sizes that `parity_sizes` gives.

    The training rows fix the label of every row in their span modulo 2. It rejects if over
    `tolerance` of the test rows lie outside that span: by default, epsilon/2.
    """
    basis = _echelon(np.column_stack([X >= 0.5, positive]))
    if X.shape[1] in basis:
        raise unrealisable("parity")
    coordinates = [column for column, row in basis.items() if row[-1]]
    return PARITIES(coordinates=coordinates), _OutsideSpan(basis)


def parity_sizes(epsilon: float, delta: float, *, dim: int) -> Sizes:
    """Sizes at which `parity_tds` keeps its promise. At most d rows fix a span.

    Parameters
    ----------
    epsilon, delta
        Those of the learner's promise.
    dim
        The number of coordinates.

    Returns
    -------
    Sizes
        The training and test rows that suffice for `epsilon` and `delta`.

    Raises
    ------
    InputError
        If an argument is out of range.
    """
    require_count("dim", dim)
    return region_sizes(epsilon, delta, lambda rows: dim * math.log(min(rows + 1, 2**dim)))
