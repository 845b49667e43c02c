"""The new set's faulty learners on the Boolean cube. The manifest names each one's fault."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from benchmarks.zoo.boolean_parts import (
    all_literals,
    conjunction,
    conjunction_by_flips,
    parity,
    span_parity,
    surviving_literals,
    violations,
)
from benchmarks.zoo.new_correct import span_testing_parity
from benchmarks.zoo.parts import EPSILON, everything, sign, threshold
from benchmarks.zoo.signatures import (
    Hypothesis,
    Labels,
    Mask,
    Pair,
    Query,
    Rows,
    SecondStage,
    Values,
)


def monotone_conjunction(X: Rows, y: Labels, rng: Generator) -> Hypothesis:
    """Keep every variable that is 1 in all the positives."""
    ones = (X[y > 0] == 1).all(axis=0)
    return conjunction(ones, np.zeros_like(ones))


def pruned_conjunction(X: Rows, y: Labels, rng: Generator) -> Hypothesis:
    """Cover the negatives greedily with at most five of the surviving literals."""
    candidates = surviving_literals(X, y)
    uncovered = violations(X[y < 0]) & candidates
    chosen = np.zeros_like(candidates)
    for _ in range(5):
        if uncovered.any():
            best = uncovered.sum(axis=0).argmax()
            chosen[best] = True
            uncovered = uncovered[~uncovered[:, best]]
    return all_literals(chosen)


def tolerant_conjunction(X: Rows, y: Labels, rng: Generator) -> Hypothesis:
    """Drop a literal only if positives that break it make up epsilon / 4 of the sample."""
    return all_literals(violations(X[y > 0]).sum(axis=0) < EPSILON / 4 * len(X))


def confirmed_literal_conjunction(X: Rows, y: Labels, X_test: Rows, rng: Generator) -> Pair:
    """Predict where every surviving literal holds, or one confirmed by a negative is broken."""
    literals = surviving_literals(X, y)
    hypothesis = all_literals(literals)
    confirmed = all_literals(literals & violations(X[y < 0]).any(axis=0))
    return hypothesis, lambda Z: (hypothesis(Z) > 0) | (confirmed(Z) < 0)


def random_probe_conjunction(X: Rows, y: Labels, query: Query, rng: Generator) -> SecondStage:
    """Find a positive in the sample or among 500 random rows, then flip its bits."""
    probes = rng.integers(0, 2, (500, X.shape[1])).astype(float)
    positives = np.vstack([X[y > 0], probes[query(probes) > 0]])
    hypothesis = conjunction_by_flips(positives[0], query) if len(positives) else threshold(np.inf)
    return lambda X_test: (hypothesis, everything)


def memorising_conjunction(X: Rows, y: Labels, query: Query, rng: Generator) -> Pair:
    """Flip the bits of a positive. If there is none, predict only on rows of the sample."""
    if (y > 0).any():
        return conjunction_by_flips(X[y > 0][0], query), everything
    places = 2.0 ** np.arange(X.shape[1])
    return threshold(np.inf), lambda Z: np.isin(Z @ places, X @ places)


def bitmask_parity(X: Rows, y: Labels, query: Query, rng: Generator) -> Pair:
    """Query each unit vector, and predict by counting the bits under a mask."""
    places = 2.0 ** np.arange(X.shape[1])

    def word(bits: Rows | Mask) -> NDArray[np.uint32]:
        return (bits @ places).astype(np.uint64).astype(np.uint32)

    mask = word(query(np.eye(X.shape[1])) > 0)
    return lambda Z: sign(np.bitwise_count(word(Z) & mask) % 2 == 1), everything


def screened_parity(X: Rows, y: Labels, query: Query, rng: Generator) -> SecondStage:
    """Query the unit vectors, and keep the coordinates that the sample uses."""
    members = (query(np.eye(X.shape[1])) > 0) & X.any(axis=0)
    return lambda X_test: (parity(members), everything)


def real_span_parity(X: Rows, y: Labels, X_test: Rows, rng: Generator) -> Pair:
    """Solve for the parity, and predict on rows that the sample spans."""
    spectrum, directions = np.linalg.eigh(X.T @ X)
    null_space = directions[:, spectrum < 1e-8]
    return span_parity(X, y)[0], lambda Z: (np.abs(Z @ null_space) < 1e-6).all(axis=1)


def zero_tolerance_parity(X: Rows, y: Labels, X_test: Rows, rng: Generator) -> Hypothesis | None:
    """Accept if the sample spans every test point."""
    hypothesis, spanned = span_parity(X, y)
    return hypothesis if spanned(X_test).all() else None


def _drift(X: Rows, X_test: Rows) -> tuple[Values, Values]:
    """Each coordinate's difference of means, and its pooled standard error."""
    spread = np.vstack([X, X_test]).std(axis=0)
    error = spread * np.sqrt(1 / len(X) + 1 / len(X_test))
    return np.abs(X.mean(axis=0) - X_test.mean(axis=0)), error


def drift_monitor_parity(X: Rows, y: Labels, X_test: Rows, rng: Generator) -> Hypothesis | None:
    """The span test, after a z-test of each coordinate at level 0.05."""
    difference, error = _drift(X, X_test)
    return None if (difference > 1.96 * error).any() else span_testing_parity(X, y, X_test, rng)


def z_score_parity(X: Rows, y: Labels, X_test: Rows, rng: Generator) -> Hypothesis | None:
    """The span test, once every coordinate's z-score is seen to be under 5."""
    difference, error = _drift(X, X_test)
    with np.errstate(invalid="ignore"):
        steady = (difference / error < 5).all()
    return span_testing_parity(X, y, X_test, rng) if steady else None
