"""Rejectron, of Goldwasser, Kalai, Kalai and Montasser (2020): its loop, and an exact PQ learner.

In the exact learner, each rival fits the training rows and disputes more than epsilon/2 of the
test rows. So there are fewer than 2/epsilon rivals, and the abstentions are a union of that many
disputes with no training row in it. The true concept is one of the candidates, so at the end it
disputes at most epsilon/2 of the test rows among those selected. Both sets are fixed by at most
2/epsilon + 2 concepts, so the VC bound on relative deviations gives each a mass of at most epsilon.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pqverify.boosting.oracles import FitOnce
from pqverify.engine.arrays import Classifier, Floats, Integers, Mask, Rng, Selector, as_rows
from pqverify.engine.errors import look_up, require_count, require_probability
from pqverify.learners.boxes import box_tds, interval_tds, log_box_cuts, threshold_tds
from pqverify.learners.finite import finite_tds
from pqverify.learners.regions import RegionTester, Sizes, least_size


@dataclass(frozen=True, eq=False)
class Unanimity:
    """Selects the rows on which all `rivals` agree with `hypothesis`.

    `gains` holds the share of the test rows that each rival newly disputed.
    """

    hypothesis: Classifier
    rivals: tuple[Classifier, ...]
    gains: tuple[float, ...]

    def rounds_survived(self, X: ArrayLike) -> Integers:
        """How many rivals agree on each row before the first that does not."""
        rows = as_rows("X", X, least=0)
        survived, alive = np.zeros(len(rows), dtype=np.int64), np.arange(len(rows))
        labels = np.asarray(self.hypothesis(rows)) if len(rows) else survived
        for rival in self.rivals:
            if len(alive):
                alive = alive[rival(rows[alive]) == labels[alive]]
                survived[alive] += 1
        return survived

    def select(self, X: ArrayLike) -> Mask:
        return np.asarray(self.rounds_survived(X) == len(self.rivals))


def reject_disputed(
    hypothesis: Classifier,
    find_rival: Callable[[Floats], Classifier | None],
    X_test: ArrayLike,
    *,
    tolerance: float,
    most_rounds: int | None = None,
) -> Unanimity:
    """Drop the test rows that a rival disputes, until no rival disputes many of those left.

    Parameters
    ----------
    hypothesis
        Fitted to the training data. Labels are only compared, so they may be of any type.
    find_rival
        `find_rival(rows)` gets the test rows still selected. It gives a classifier that agrees
        with `hypothesis` on the training data and disagrees on as many of `rows` as it can, or
        None to stop. It may be a heuristic, but then a better rival may remain.
    X_test
        The unlabelled test rows.
    tolerance
        Stop when a rival disputes at most this share of all test rows. So there are fewer than
        1 / `tolerance` rivals.
    most_rounds
        Stop after this many rivals in any case.

    Returns
    -------
    Unanimity
        The rivals, with the selector that they make.

    Raises
    ------
    InputError
        If `X_test` is malformed, or a number is out of range.
    """
    require_probability("tolerance", tolerance)
    if most_rounds is not None:
        require_count("most_rounds", most_rounds)
    rows = as_rows("X_test", X_test)
    total, labels = len(rows), np.asarray(hypothesis(rows))
    rivals: list[Classifier] = []
    gains: list[float] = []
    while len(rows) > tolerance * total and len(rivals) != most_rounds:
        if (rival := find_rival(rows)) is None:
            break
        agreed = np.asarray(rival(rows)) == labels
        if (gain := np.count_nonzero(~agreed) / total) <= tolerance:
            break
        rivals.append(rival)
        gains.append(float(gain))
        rows, labels = rows[agreed], labels[agreed]
    return Unanimity(hypothesis, tuple(rivals), tuple(gains))


def _tds_learner(concepts: str | Sequence[Classifier]) -> FitOnce[RegionTester]:
    """The TDS learner for this class, whose heaviest region is the best rival."""
    named = {"thresholds": threshold_tds, "intervals": interval_tds, "boxes": box_tds}
    if isinstance(concepts, str):
        return look_up("class with an exact ERM", concepts, named)
    return finite_tds


def rejectron(
    X: Floats,
    y: Integers,
    X_test: Floats,
    rng: Rng,
    *,
    concepts: str | Sequence[Classifier] = "boxes",
    epsilon: float = 0.05,
    tolerance: float | None = None,
) -> tuple[Classifier, Selector]:
    """The PQ learner of Goldwasser, Kalai, Kalai and Montasser (2020), at `rejectron_sizes`.

    Parameters
    ----------
    X, y, X_test, rng
        Training rows, their labels of -1 or +1, test rows, and a generator, which is not used.
    concepts
        "thresholds", "intervals", "boxes", or a list of classifiers.
    epsilon
        The test error, and the training rejection, to promise.
    tolerance
        It abstains wherever a concept that fits the training rows contradicts its own, as long
        as one does so on over this share of the test rows: by default, epsilon/2.

    Returns
    -------
    tuple
        The hypothesis and the selector.

    Raises
    ------
    InputError
        If an array is malformed, the class is unknown, or no concept fits the labels.
    """
    prepare = _tds_learner(concepts).prepare
    options = {} if isinstance(concepts, str) else {"concepts": concepts}
    tester = prepare(X, y, rng, epsilon=epsilon, tolerance=tolerance, **options)
    rows = as_rows("X_test", X_test, dim=tester.dim, finite=True)
    unanimity = reject_disputed(tester.hypothesis, tester.rival, rows, tolerance=tester.allowed)
    return tester.hypothesis, unanimity.select


def rejectron_sizes(
    epsilon: float, delta: float, *, concepts: str | Sequence[Classifier] = "boxes", dim: int = 1
) -> Sizes:
    """Sizes at which `rejectron` keeps its promise.

    Among sets that cut 2n rows in N ways, one of mass above epsilon holds at most epsilon/2 of n
    rows with probability at most 4 N exp(-epsilon n/16). Each clause spends that once.

    Parameters
    ----------
    epsilon, delta
        Those of the learner's promise.
    concepts
        As for `rejectron`.
    dim
        The number of coordinates, for boxes.

    Returns
    -------
    Sizes
        The training and test rows that suffice for `epsilon` and `delta`.

    Raises
    ------
    InputError
        If an argument is out of range.
    """
    require_probability("epsilon", epsilon)
    require_probability("delta", delta)
    require_count("dim", dim)
    _tds_learner(concepts)  # Refuses an unknown name.
    require_count("the number of concepts", len(concepts))

    def suffices(n: int) -> bool:
        cuts = log_box_cuts(2 * n, dim) if isinstance(concepts, str) else math.log(len(concepts))
        return (2 / epsilon + 2) * cuts - epsilon * n / 16 <= math.log(delta / 8)

    return Sizes(size := least_size(suffices), size)
