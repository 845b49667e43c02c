"""The loop of Rejectron: Goldwasser, Kalai, Kalai and Montasser (2020), for any rival finder."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pqverify.boosting.inputs import as_rows
from pqverify.engine.arrays import Classifier, Floats, Integers, Mask
from pqverify.engine.errors import require_count, require_probability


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
        None to stop. It may be a heuristic: the guarantee is then as good as it is.
    tolerance
        Stop when a rival disputes at most this share of all test rows. So there are fewer than
        1 / `tolerance` rivals.
    most_rounds
        Stop after this many rivals in any case.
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
