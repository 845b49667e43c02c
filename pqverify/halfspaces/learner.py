"""Learning a halfspace with queries, never wrongly: arXiv:2605.07005, Theorem 12 and Remark 13."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import bdtr, bdtrc

from pqverify.engine.arrays import Classifier, Rng, Selector, as_rows, as_signs, usual_float_errors
from pqverify.engine.errors import InputError, look_up, require_count, require_probability
from pqverify.halfspaces.margin_learners import MARGIN_LEARNERS
from pqverify.halfspaces.oracles import PRECISIONS, Oracle
from pqverify.halfspaces.peeling import Peeling, Round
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
    """The rows that may stay unlabelled: epsilon/2 of them, or fewer in a small sample.

    By a Chernoff bound, a mass of epsilon shows more rows than this, except with delta/6.
    """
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
    fallback: bool = True,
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
        `|w.x - theta| / (|w|.|x| + |theta|)` of 1e-12, or is a tie that the oracle computes
        exactly.
    margin_learner
        `bisection`, which is never wrong, or Algorithm 4, which is wrong with probability at most
        `delta`: `gaussian` with a provable sample size, and `printed` with the paper's.
    precision
        The arithmetic of `query`: `float64`, `float32` or `exact`.
    thorough
        Find every weight to the last bit and leave no training row, even if `epsilon` allows it.
        Then hardly any point of any test distribution is rejected.
    fallback
        Whether our own two stages label what the rounds of Algorithm 5 leave. Without them, points
        whose lift (x, 1) has a margin below about 1e-6 may be rejected, and ties with them.
    max_queries
        The most rows to put to the oracle.

    Returns
    -------
    LearnedHalfspace
        The pair (hypothesis, selector), with a record of the rounds.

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
    if thorough and not fallback:
        raise InputError("`thorough` needs the stages that `fallback` turns off")
    rows = as_rows("X", X, finite=True)
    learner = look_up("margin learner", margin_learner, MARGIN_LEARNERS)
    oracle = Oracle(query, rows.shape[1], look_up("precision", precision, PRECISIONS), max_queries)
    labels = as_signs(y, rows, zero=True)
    if (labels >= 0).all() and (oracle(rows[labels == 0]) < 0).any():
        raise InputError("y must be -1 or +1, not 0; map 0/1 labels with 2*y - 1")
    peeling = Peeling(rows, np.where(labels, labels, 1), oracle, np.random.default_rng(rng))
    spare = 0 if thorough else _rows_to_spare(len(rows), epsilon, delta)
    peeling.peel(learner, epsilon, delta, spare, learner.max_rounds if fallback else math.inf)
    if fallback and (thorough or len(peeling.X) > spare or peeling.disputed()):
        peeling.axis_round()
    if fallback and len(peeling.X) > spare:
        peeling.tie_round()
    peeling.spot_check(rows)
    rejection = len(peeling.X) / len(rows)
    record = tuple(peeling.rounds), oracle.queries, rejection, rejection <= epsilon / 2
    return LearnedHalfspace(peeling.decision_list, *record)


def learn_halfspace_pq(
    X: ArrayLike, y: ArrayLike, query: Classifier, rng: Rng | int | None = None, **options: Any
) -> Callable[[ArrayLike], LearnedHalfspace]:
    """`learn_halfspace` as a `pq-queries` learner: arXiv:2605.07005, Definition 11.

    It makes all its queries at once, and returns a function of the test rows. Being never wrong,
    it has no use for them.

    Parameters
    ----------
    X, y, query, rng, **options
        As for `learn_halfspace`.

    Returns
    -------
    Callable
        It takes the test rows, and gives the `LearnedHalfspace`.

    Raises
    ------
    InputError, LimitError
        As `learn_halfspace` does.
    """
    learned = learn_halfspace(X, y, query, rng, **options)
    return lambda X_test: learned


def _tolerated_rows(train_size: int, test_size: int, epsilon: float, delta: float) -> int:
    """How many test rows may be unselected, if a mass of `epsilon` is to show more than that."""
    if test_size < (least := math.ceil(math.log(delta / 2) / math.log1p(-epsilon))):
        raise InputError(
            f"X_test has {test_size} rows, and no fewer than {least} can establish epsilon "
            f"{epsilon:g} at delta {delta:g}"
        )
    counts = np.arange(1, math.ceil(epsilon * test_size))
    tolerated = int(np.count_nonzero(bdtr(counts, test_size, epsilon) <= delta / 2))
    # Points on the boundary are selected only if training shows one, which a small mass may not.
    masses = np.geomspace(0.01 / (train_size + test_size), 1, 2000)
    false_alarm = ((1 - masses) ** train_size * bdtrc(tolerated, test_size, masses)).max()
    if false_alarm > delta:
        raise InputError(
            f"with {train_size} rows in X and {test_size} in X_test, rare points on the boundary "
            f"could cause a false alarm with probability {false_alarm:.2g}, and delta is "
            f"{delta:g}; give more rows"
        )
    return tolerated


def learn_halfspace_tds(
    X: ArrayLike,
    y: ArrayLike,
    X_test: ArrayLike,
    rng: Rng | int | None,
    query: Classifier,
    *,
    epsilon: float = 0.05,
    delta: float = 0.05,
    **options: Any,
) -> Classifier | None:
    """A hypothesis with test error at most `epsilon`, or None to reject the test distribution.

    This is a `tds-queries` learner, and with `query` bound a `tds` one. It can err only where
    `learn_halfspace` does not select, so it accepts if so few test rows are left out that their
    mass is below `epsilon`. All queries come before the test rows are used.

    Parameters
    ----------
    X, y, rng, query
        As for `learn_halfspace`.
    X_test
        Independent rows: at least ln(2/delta)/epsilon, and more if `X` has few.
    epsilon, delta
        The test error, and the probability of failure, to promise.
    **options
        As for `learn_halfspace`, but `thorough` is on by default.

    Returns
    -------
    Callable or None
        The hypothesis, if it accepts.

    Raises
    ------
    InputError
        If there are too few rows to keep both errors within `delta`, or as `learn_halfspace` does.
    """
    require_probability("epsilon", epsilon)
    require_probability("delta", delta)
    train = as_rows("X", X)
    rows = as_rows("X_test", X_test, dim=train.shape[1], least=0, finite=True)
    tolerated = _tolerated_rows(len(train), len(rows), epsilon, delta)
    options = {"thorough": True, "epsilon": epsilon / 4, "delta": delta / 2, **options}
    hypothesis, selector = learn_halfspace(train, y, query, rng, **options)
    return hypothesis if np.count_nonzero(~selector(rows)) <= tolerated else None
