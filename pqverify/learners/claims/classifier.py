"""The bound that `PQClassifier` reports: its threshold is valid, and it sets it on unseen rows."""

import functools
from fractions import Fraction
from typing import Any

import numpy as np
from hypothesis import strategies as st

from pqverify.engine.arrays import Floats, Rng
from pqverify.engine.claims import Mutant, claim
from pqverify.engine.outcomes import Comparison, Trials, at_most, equal, trial
from pqverify.learners.selective.calibration import calibrate
from pqverify.probability.markov import binomial_tail

_ROUNDING = Fraction(1, 10**6)


@claim(
    "calibrated-threshold",
    source="pqverify, `PQClassifier.rejection_bound_`",
    statement="Set a threshold on any score from independent held-out rows, no lower than a fixed "
    "floor. With the stated confidence, the mass above it is at most the bound that is reported.",
    given={
        "rows": st.integers(5, 200),
        "rate": st.sampled_from([0.1, 0.05, 0.3]),
        "risk": st.sampled_from([0.2, 0.05, 0.5]),
        "floor": st.sampled_from([0, 0.7, 0.9, 0.97]),
        "levels": st.sampled_from([2**30, 20]),
    },
    guards=["learners.selective.calibration.calibrate"],
    mutants=[Mutant("it fails 0.7 times as often", share=0.7)],
    examples=30,
    trials=4000,
)
def calibrated_threshold(
    rows: int, rate: float, risk: float, floor: float, levels: int, rng: Rng, share: float = 1
) -> Trials:
    """The score is uniform on `levels` values in (0, 1], so with few levels there are ties."""
    scores = rng.integers(1, levels + 1, rows) / levels
    threshold, bound = calibrate(scores, rate, 1 - risk, floor)
    above = 1 - np.floor(threshold * levels + 1e-6) / levels
    return trial(above > bound, share * risk, "the rejection bound")


def _fitted(X: Floats, y: Any, X_test: Floats, **options: Any) -> tuple[Any, set[float]]:
    """The classifier, and the first column of every row that an estimator was fitted to."""
    # scikit-learn and pandas take a second to load, which the other claims need not wait for.
    from sklearn.naive_bayes import GaussianNB

    from pqverify.learners.pq_classifier import PQClassifier

    seen: set[float] = set()

    class Recording(GaussianNB):  # type: ignore[misc]
        def fit(self, X: Floats, y: Any, sample_weight: Any = None) -> Any:
            seen.update(X[:, 0])
            return super().fit(X, y, sample_weight)

    return PQClassifier(Recording(), **options).fit(X, y, X_test), seen


@functools.lru_cache(16)  # The mutant's search meets the claim's cases again.
def _measured(
    method: str,
    rows: int,
    columns: int,
    classes: int,
    shift: int,
    promise: tuple[float, float],
    seed: int,
) -> tuple[int, Fraction, Fraction]:
    """How many scores change with the held-out rows, the binomial tail, and the bound.

    The test rows are uniform ones raised to the power `shift`. The labels are noisy.
    """
    rng, (rate, confidence) = np.random.default_rng(seed), promise
    X, X_test = rng.random((rows, columns)), rng.random((40, columns)) ** shift
    y = (X.sum(axis=1) + rng.normal(0, 0.3, rows)).argsort().argsort() * classes // rows
    asked: Any = {"rejection_rate": rate, "confidence": confidence, "random_state": seed}
    model, seen = _fitted(X, y, X_test, method=method, **asked)
    held = ~np.isin(X[:, 0], list(seen))
    altered = np.where(held[:, None], 1 - X, X), (y + held) % classes, X_test
    other = _fitted(*altered, method=method, **asked)[0]
    moved = int((other.abstention_score(X) != model.abstention_score(X)).sum())
    bound, dropped = Fraction(model.rejection_bound_), int((~model.select(X[held])).sum())
    return moved, 1 - binomial_tail(int(held.sum()), bound, dropped + 1), bound


@claim(
    "classifier-bound",
    source="pqverify, `PQClassifier.rejection_bound_`",
    statement=r"With each method, the rows that `PQClassifier` holds out have no effect on its "
    r"score. If `select` drops $k$ of those $n$ rows, its bound $b$ is at most the rate asked for, "
    r"and $\Pr[\mathrm{Bin}(n, b) \le k]$ is at most 1 - confidence.",
    given={
        "rows": st.integers(40, 160),
        "columns": st.integers(2, 4),
        "classes": st.integers(2, 3),
        "shift": st.sampled_from([4, 1, 16]),
        "promise": st.sampled_from([(0.3, 0.8), (0.2, 0.9), (0.5, 0.99)]),
        "seed": st.integers(0, 999),
    },
    rests_on=["calibrated-threshold"],
    guards=["learners.pq_classifier.PQClassifier"],
    mutants=[Mutant("at most 0.99 of that", share=Fraction(99, 100))],
    caveat="A fit is too slow for thousands of trials, so this checks the premises of "
    "calibrated-threshold on a few random tables.",
    examples=3,
)
def classifier_bound(
    rows: int,
    columns: int,
    classes: int,
    shift: int,
    promise: tuple[float, float],
    seed: int,
    share: Any = 1,
) -> list[Comparison]:
    risk, found = share * (1 - Fraction(promise[1])), []
    for method in ("risk", "tdsboost", "rejectron"):
        moved, tail, bound = _measured(method, rows, columns, classes, shift, promise, seed)
        found += [
            equal(moved, 0, f"the scores of {method} that depend on held-out rows"),
            at_most(tail, risk + _ROUNDING, f"the binomial tail of {method}"),
            at_most(bound, Fraction(promise[0]), f"the bound of {method}"),
        ]
    return found
