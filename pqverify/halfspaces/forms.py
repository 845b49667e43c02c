"""The halfspace learner under the `pq-queries` and TDS contracts."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import bdtr

from pqverify.engine.arrays import Classifier, Rng
from pqverify.engine.errors import InputError, require_probability
from pqverify.halfspaces.learner import LearnedHalfspace, learn_halfspace
from pqverify.halfspaces.rows import finite_matrix


def learn_halfspace_pq(
    X: ArrayLike, y: ArrayLike, query: Classifier, rng: Rng | int | None = None, **options: Any
) -> Callable[[ArrayLike], LearnedHalfspace]:
    """`learn_halfspace` as a `pq-queries` learner: arXiv:2605.07005, Definition 11.

    It makes all its queries at once, and returns a function of the test rows. Being never wrong,
    it has no use for them. The `options` are those of `learn_halfspace`.
    """
    learned = learn_halfspace(X, y, query, rng, **options)
    return lambda X_test: learned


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
    X_test
        At least ln(2/delta)/epsilon independent rows.
    **options
        As for `learn_halfspace`, but `thorough` is on by default.
    """
    require_probability("epsilon", epsilon)
    require_probability("delta", delta)
    rows = finite_matrix("X_test", X_test, finite_matrix("X", X).shape[1])
    if len(rows) < (least := math.ceil(math.log(delta / 2) / math.log1p(-epsilon))):
        raise InputError(
            f"X_test has {len(rows)} rows, and no fewer than {least} can vouch for epsilon "
            f"{epsilon:g} at delta {delta:g}"
        )
    options = {"thorough": True, "epsilon": epsilon / 4, "delta": delta / 2, **options}
    hypothesis, selector = learn_halfspace(X, y, query, rng, **options)
    left_out = np.count_nonzero(~selector(rows))
    return hypothesis if bdtr(left_out, len(rows), epsilon) <= delta / 2 else None
