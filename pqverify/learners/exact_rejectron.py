"""Rejectron over an exact ERM: a PQ learner for thresholds, intervals, boxes or a finite class.

Each rival fits the training rows and disputes more than epsilon/2 of the test rows, so there are
fewer than 2/epsilon of them, and the abstentions are a union of that many disputes with no
training row in it. The true concept is one of the candidates, so at the end it disputes at most
epsilon/2 of the test rows among those selected. Both sets are fixed by at most 2/epsilon + 2
concepts, so the VC bound on relative deviations gives each a mass of at most epsilon.
"""

import math
from collections.abc import Sequence

from pqverify.engine.arrays import Classifier, Floats, Integers, Rng, Selector
from pqverify.engine.errors import look_up, require_count, require_probability
from pqverify.learners.boxes import box_doubts, interval_doubts, log_box_cuts, threshold_doubts
from pqverify.learners.doubts import Sizes, chosen_tolerance, finite_rows, least_size
from pqverify.learners.finite import finite_doubts
from pqverify.learners.rejecting import reject_disputed

_DOUBTS = {"thresholds": threshold_doubts, "intervals": interval_doubts, "boxes": box_doubts}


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
    concepts
        "thresholds", "intervals", "boxes", or a list of classifiers.
    tolerance
        It abstains wherever a concept that fits the training rows contradicts its own, as long
        as one does so on over this share of the test rows: by default, epsilon/2.
    """
    if isinstance(concepts, str):
        doubts = look_up("class with an exact ERM", concepts, _DOUBTS)(X, y)
    else:
        doubts = finite_doubts(X, y, concepts)
    rows, tolerance = (
        finite_rows("X_test", X_test, doubts.dim),
        chosen_tolerance(epsilon, tolerance),
    )
    unanimity = reject_disputed(doubts.hypothesis, doubts.rival, rows, tolerance=tolerance)
    return doubts.hypothesis, unanimity.select


def rejectron_sizes(
    epsilon: float, delta: float, *, concepts: str | Sequence[Classifier] = "boxes", dim: int = 1
) -> Sizes:
    """Sizes at which `rejectron` keeps its promise.

    Among sets that cut 2n rows in N ways, one of mass above epsilon holds at most epsilon/2 of n
    rows with probability at most 4 N exp(-epsilon n/16). Each clause spends that once.
    """
    require_probability("epsilon", epsilon)
    require_probability("delta", delta)
    require_count("dim", dim)
    if isinstance(concepts, str):
        look_up("class with an exact ERM", concepts, _DOUBTS)

    def suffices(n: int) -> bool:
        cuts = log_box_cuts(2 * n, dim) if isinstance(concepts, str) else math.log(len(concepts))
        return (2 / epsilon + 2) * cuts - epsilon * n / 16 <= math.log(delta / 8)

    return Sizes(size := least_size(suffices), size)
