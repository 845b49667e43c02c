"""Learning a halfspace with queries, never wrongly: arXiv:2605.07005, Theorem 12 and Remark 13."""

import math
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from pqverify.engine.arrays import Classifier, Rng, Selector, usual_float_errors
from pqverify.engine.errors import InputError, look_up, require_count, require_probability
from pqverify.halfspaces.oracles import PRECISIONS, Oracle, as_labels
from pqverify.halfspaces.peeling import MARGIN_LEARNERS, Peeling, Round
from pqverify.halfspaces.rows import finite_matrix
from pqverify.halfspaces.rules import DecisionList


@dataclass(frozen=True, eq=False)
class LearnedHalfspace(tuple[Classifier, Selector]):
    """The pair (hypothesis, selector) that the `rpu` contract asks for, with its record.

    Attributes
    ----------
    rounds
        Each `Round`, in order.
    queries
        All rows put to the oracle: those of the rounds, and a few that check it at the end.
    rejection
        The share of the training rows that is not selected.
    epsilon_met
        Whether that share is at most epsilon/2, as the guarantee needs. If not, too many rows
        are within the oracle's rounding of the boundary. What is selected is still right.
    """

    rules: DecisionList = field(repr=False)
    rounds: tuple[Round, ...]
    queries: int
    rejection: float
    epsilon_met: bool

    def __new__(cls, rules: DecisionList, *record: Any, **named: Any) -> Self:
        return super().__new__(cls, (rules.predict, rules.select))

    def __getnewargs__(self) -> tuple[DecisionList]:
        return (self.rules,)

    @property
    def hypothesis(self) -> Classifier:
        """Gives -1 or +1 a row. On a row that is not selected, that is a guess."""
        return self[0]

    @property
    def selector(self) -> Selector:
        return self[1]


def _rows_to_spare(size: int, epsilon: float, delta: float) -> float:
    """Algorithm 5 leaves epsilon/2. Leave less where a mass of epsilon could show as that."""
    expected = epsilon * size
    return max(0, min(expected / 2, expected - math.sqrt(2 * expected * math.log(6 / delta))))


@usual_float_errors
def learn_halfspace(
    X: ArrayLike,
    y: ArrayLike,
    query: Classifier,
    rng: Rng | int | None = None,
    *,
    epsilon: float = 0.05,
    delta: float = 0.05,
    margin_learner: str = "bisection",
    precision: str = "float64",
    thorough: bool = False,
    max_queries: int = 50_000_000,
) -> LearnedHalfspace:
    """Learn the halfspace w.x >= theta, and select only the points whose label is certain.

    This is Algorithm 5 of arXiv:2605.07005 with the lift of Lemma 15, and an `rpu` learner.

    Parameters
    ----------
    X, y
        Training rows, and their labels, -1 or +1.
    query
        Gives the label of each row of a matrix; a 0, as `np.sign` gives on the boundary, means
        +1. It is asked about rows far from the data.
    rng
        A generator or a seed.
    epsilon, delta
        Given enough rows, at most `epsilon` of the training distribution is rejected, except
        with probability `delta`. This assumes that each point has a relative margin
        |w.x - theta| / (|w|.|x| + |theta|) of 1e-12, or is a tie that the oracle computes exactly.
    margin_learner
        `bisection`, which is never wrong, or Algorithm 4, which is wrong with probability at most
        `delta`: `gaussian` with a provable sample size, and `printed` with the paper's.
    precision
        The arithmetic of `query`: `float64`, `float32` or `exact`.
    thorough
        Find every weight to the last bit and leave no training row, even if `epsilon` allows it.
        Then hardly any point of any test distribution is rejected.
    max_queries
        The most rows to put to the oracle.

    Raises
    ------
    InputError
        If the oracle is plainly no halfspace, or disagrees with `y`.
    LimitError
        Before a round that would pass `max_queries`.

    Examples
    --------
    >>> X = np.random.default_rng(0).integers(-3, 4, (500, 2))
    >>> query = lambda rows: np.where(rows @ [1, 2] >= 1, 1, -1)
    >>> hypothesis, selector = learn_halfspace(X, query(X), query, 0)
    >>> hypothesis([[1, 0], [-9, 0]]).tolist(), selector([[1, 0], [-9, 0]]).tolist()
    ([1, -1], [True, True])
    """
    require_probability("epsilon", epsilon)
    require_probability("delta", delta)
    require_count("max_queries", max_queries)
    if not callable(query):
        raise InputError(f"query must be a function of rows, not a {type(query).__name__}")
    rows, learner = (
        finite_matrix("X", X),
        look_up("margin learner", margin_learner, MARGIN_LEARNERS),
    )
    oracle = Oracle(query, rows.shape[1], look_up("precision", precision, PRECISIONS), max_queries)
    labels = as_labels("y", y, len(rows))
    if (labels >= 0).all() and (oracle(rows[labels == 0]) < 0).any():
        raise InputError("y must be -1 or +1, not 0; map 0/1 labels with 2*y - 1")
    peeling = Peeling(rows, oracle.signed(labels), oracle, np.random.default_rng(rng))
    spare = 0 if thorough else _rows_to_spare(len(rows), epsilon, delta)
    peeling.peel(learner, epsilon, delta, spare)
    if thorough or len(peeling.X) > spare or peeling.disputed():
        peeling.axis_round()
    if len(peeling.X) > spare:
        peeling.tie_round()
    peeling.spot_check(rows)
    rejection = len(peeling.X) / len(rows)
    record = tuple(peeling.rounds), oracle.queries, rejection, rejection <= epsilon / 2
    return LearnedHalfspace(peeling.decision_list, *record)
