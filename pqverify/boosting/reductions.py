"""From TDS to PQ learning (arXiv:2605.07005, section 3), and the easy way back."""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pqverify.boosting.constants import (
    ORACLE_DELTA,
    Constants,
    cost_of,
    paper_constants,
    practical_constants,
)
from pqverify.boosting.distinguishing import NodeSampler
from pqverify.boosting.growing import ProgramBuilder
from pqverify.boosting.oracles import TDSLearner
from pqverify.boosting.programs import Flow, Program
from pqverify.engine.arrays import (
    Classifier,
    Floats,
    Integers,
    Rng,
    Selector,
    as_rows,
    as_signs,
    one_a_row,
)
from pqverify.engine.errors import InputError, LimitError, require_count, require_probability
from pqverify.engine.exactness import as_decimal
from pqverify.engine.loading import Subject
from pqverify.engine.sequential import binomial_upper_bound

PQLearner = Callable[..., tuple[Classifier, Selector]]

# The first look at the held-out rows takes this share of delta, which leaves most for the second.
_FIRST_LOOK_SHARE = 0.2


def _with_parameters(learner: Callable[..., object], **offered: float) -> Any:
    """`learner`, given each `offered` value that it names and that is not yet bound."""
    if not callable(learner):
        raise InputError(f"a learner is a function of (X, y, X_test, rng), not {learner!r:.80}")
    return Subject.of(learner).function(("X", "y", "X_test", "rng"), **offered)


class _Look(NamedTuple):
    """A count over the first `size` held-out rows, whose bound may be wrong with chance `delta`."""

    size: int
    delta: float

    def bound(self, kept: int) -> float:
        """The Clopper-Pearson upper bound on the rejection, if `kept` of the rows are selected."""
        return binomial_upper_bound(self.size - kept, self.size, self.delta)


@dataclass(frozen=True)
class BoostedLearner:
    """The `pq` learner that `tdsboost` gives. `fit` gives the whole program, not just the pair."""

    tds_learner: TDSLearner
    train_size: int
    test_size: int
    delta: float
    constants: Constants

    def __call__(
        self, X: ArrayLike, y: ArrayLike, X_test: ArrayLike, rng: Rng
    ) -> tuple[Classifier, Selector]:
        program = self.fit(X, as_signs(y, as_rows("X", X)), X_test, rng)
        return program.predict, program.select

    def fit(self, X: ArrayLike, y: ArrayLike, X_test: ArrayLike, rng: Rng | int) -> Program:
        """Build the program. Only the oracle reads `y`, so its selector works for any labels.

        Returns
        -------
        Program
            With its bound on the training rejection.

        Raises
        ------
        InputError
            If an array is malformed, or the oracle gives neither a hypothesis nor None.
        """
        rows, rng = as_rows("X", X, least=2), np.random.default_rng(rng)
        labels, test = one_a_row(y, rows), as_rows("X_test", X_test, dim=rows.shape[1])
        holdout, probe, pool = self.split(len(rows), rng)
        root = NodeSampler(
            self.tds_learner,
            self.train_size,
            self.test_size,
            self.constants,
            pool=Flow.for_building(rows[pool]),
            labels=labels[pool],
            train=Flow.for_building(rows[probe]),
            test=Flow.for_building(test),
            rng=rng,
        )
        return self._bounded(ProgramBuilder(root).build(), rows[holdout])

    def split(self, count: int, rng: Rng) -> list[Integers]:
        """Which of `count` training rows are held out, measure masses, and train the oracle."""
        probed = max(1, int(count * self.constants.probe_share))
        held = min(int(count * self.constants.holdout_share), count - probed - 1)
        return np.split(rng.permutation(count), [held, held + probed])

    def _looks(self, held_out: int) -> list[_Look]:
        """They share `delta`, so the bound holds at whichever of them it stops."""
        first, early = self.constants.first_look, _FIRST_LOOK_SHARE * self.delta
        if not self.constants.enough_rejection or held_out < 2 * first:
            return [_Look(held_out, self.delta)]
        return [_Look(first, early), _Look(held_out, self.delta - early)]

    def _bounded(self, program: Program, holdout: Floats) -> Program:
        """The program, with a bound on its training rejection."""
        routed, kept, calls = 0, 0, program.oracle_calls
        for look in self._looks(len(holdout)):
            flow = Flow(holdout[routed : look.size], np.ones(look.size - routed))
            kept += int(program.selected(flow).sum())
            routed, calls = look.size, calls + flow.calls
            if (bound := look.bound(kept)) <= self.constants.enough_rejection:
                break
        return dataclasses.replace(
            program,
            oracle_calls=calls,
            rejection_bound=0.0 if all(leaf.selects for leaf in program.leaves) else bound,
            held_out=routed,
            delta=self.delta,
        )


def tdsboost(
    tds_learner: TDSLearner,
    *,
    epsilon: float,
    delta: float,
    train_size: int,
    test_size: int,
    eta: float | None = None,
    constants: Constants | Literal["practical", "paper"] = "practical",
    budget: int = 10**9,
) -> BoostedLearner:
    """Turn a TDS learner into a PQ learner: arXiv:2605.07005, Theorems 7 and 32.

    Where the oracle rejects, one row of its test sample decides; that verdict splits the rows,
    and each part is put to the oracle again. A part that can be neither accepted nor split is
    abstained on. With the practical constants the program's `rejection_bound` is proved, and its
    accuracy is only measured.

    Parameters
    ----------
    tds_learner
        `tds_learner(X, y, X_test, rng)` gives a hypothesis, or None to reject. Wrap it in
        `FitOnce` if it can train once and judge many samples. If it names `epsilon` or `delta`,
        and `functools.partial` has not bound them, it gets this `epsilon` and 0.01.
    epsilon
        The selected test error, and the training rejection, to aim for.
    delta
        The probability with which the rejection bound may be wrong.
    train_size, test_size
        The rows that one call of `tds_learner` needs. Rows repeat where a node has fewer.
    eta
        For noisy labels: abstain where training mass is at most `eta` times test mass. That adds
        at most `eta` of rejection, and keeps the error near lambda / `eta`.
    constants
        "practical", "paper", or your own, such as `practical_constants(0.05).but(depth=12)`.
    budget
        Constants whose worst case takes more oracle calls, routing aside, are refused at once.

    Returns
    -------
    BoostedLearner
        `learner(X, y, X_test, rng)` gives (hypothesis, selector), and `learner.fit` with the
        same arguments gives the `Program` behind them.

    Raises
    ------
    InputError
        If an argument is out of range, or `tds_learner` cannot be called as above.
    LimitError
        If the constants may take more than `budget` oracle calls.
    """
    require_probability("epsilon", epsilon)
    require_probability("delta", delta)
    for name, count in (("train_size", train_size), ("test_size", test_size), ("budget", budget)):
        require_count(name, count)
    if eta is not None:
        require_probability("eta", eta)
    if constants == "practical":
        constants = practical_constants(epsilon, eta)
    elif constants == "paper":
        constants = paper_constants(epsilon, delta, test_size, eta)
    elif not isinstance(constants, Constants):
        raise InputError(f"constants must be 'practical', 'paper' or Constants, not {constants!r}")
    elif eta is not None:
        constants = constants.but(eta=eta)
    if (cost := cost_of(constants, delta, int(test_size))).calls > budget:
        raise LimitError(
            f"these constants may take {cost.calls:.1e} oracle calls, on {cost.depth:.1e} levels, "
            f"and the budget is {budget:.1e}; use the practical constants"
        )
    oracle = _with_parameters(tds_learner, epsilon=epsilon, delta=ORACLE_DELTA)
    return BoostedLearner(oracle, train_size, test_size, delta, constants)


@dataclass(frozen=True)
class CheckedLearner:
    """The `tds` learner that `pq_to_tds` gives. Its last `check_size` test rows decide."""

    pq_learner: PQLearner
    check_size: int
    most_dropped: int

    def __call__(self, X: Floats, y: Integers, X_test: Floats, rng: Rng) -> Classifier | None:
        rows = as_rows("X_test", X_test, least=self.check_size + 1)
        hypothesis, selector = self.pq_learner(X, y, rows[: -self.check_size], rng)
        dropped = self.check_size - np.count_nonzero(selector(rows[-self.check_size :]))
        return hypothesis if dropped <= self.most_dropped else None


def pq_to_tds(pq_learner: PQLearner, *, epsilon: float, delta: float) -> CheckedLearner:
    """Turn a PQ learner at (epsilon/4, delta/2) into a TDS learner at (epsilon, delta).

    It accepts if the selector drops at most epsilon/2 of 8 ln(2/delta)/epsilon^2 test rows that
    the PQ learner did not see, so it needs `check_size` more test rows than that learner does.
    A `pq_learner` that names `epsilon` or `delta` is given the values that it must meet.

    Parameters
    ----------
    pq_learner
        `pq_learner(X, y, X_test, rng)` gives a hypothesis and a selector.
    epsilon
        The error allowed.
    delta
        The probability of failure allowed.

    Returns
    -------
    CheckedLearner
        `learner(X, y, X_test, rng)` gives a hypothesis, or None to reject.

    Raises
    ------
    InputError
        If an argument is out of range.
    """
    require_probability("epsilon", epsilon)
    require_probability("delta", delta)
    size = math.ceil(8 * math.log(2 / delta) / epsilon**2)
    learner = _with_parameters(pq_learner, epsilon=epsilon / 4, delta=delta / 2)
    return CheckedLearner(learner, size, math.floor(as_decimal(epsilon) * size / 2))
