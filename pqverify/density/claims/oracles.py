"""Oracles that err by their whole allowance, and fail as often as they may.

Each knows the truth, since it runs on a family of one distribution. Honest estimators have so much
slack that they would hide a wrong constant in a reduction.
"""

import math
from fractions import Fraction
from typing import Any

import numpy as np

from pqverify import density
from pqverify.density.algorithms import (
    DensityEstimator,
    IntermediateEstimator,
    Learner,
    Supervised,
    UniformEstimator,
    Unsupervised,
    least_wrong,
)
from pqverify.density.families import Family
from pqverify.engine.arrays import Floats, Integers, Mask, Rng

TOTAL = 128
"""Every mass is a multiple of 1/TOTAL, so with a dyadic epsilon floating point is exact."""

# Labels give the target away once the sample has met every point, as it does but for this chance.
_UNSEEN = 1e-9
_REVEALING_SIZE = math.ceil(TOTAL * math.log(TOTAL / _UNSEEN))


def true_weights(family: Family) -> Integers:
    return np.asarray(listed(family)[0] * (TOTAL // listed(family)[0].sum()))


def mass_apart(first: Mask, second: Mask, weights: Integers) -> Any:
    """As fractions, and straight from the definition, so that it does not rely on the toolkit."""
    return np.frompyfunc(Fraction, 2, 1)((first != second) @ weights, int(weights.sum()))


def listed(family: Family) -> Integers:
    assert family.weights is not None
    return family.weights


def skewed(truths: Floats, allowance: float, rng: Rng) -> Floats:
    """Every entry is off by `allowance`: all too low, all too high, or each as a coin falls."""
    signs = np.where(rng.random(truths.shape) < rng.choice([0, 1 / 2, 1]), 1, -1)
    return np.asarray(np.clip(truths + allowance * signs, 0, 1))


def moved(weights: Integers, mass: float, rng: Rng, onto: int | None = None) -> Integers:
    """With `mass` taken from some points, and heaped on another."""
    order = np.roll(np.arange(len(weights)), rng.integers(len(weights)))
    taken = np.diff(np.minimum(weights[order].cumsum(), int(mass * TOTAL)), prepend=0)
    shifted = weights.copy()
    shifted[order] -= taken
    shifted[rng.integers(len(weights)) if onto is None else onto] += taken.sum()
    return shifted


def sample_with(counts: Integers) -> Integers:
    return np.arange(len(counts)).repeat(counts)


def oracle_size(family: Family, epsilon: float, delta: float) -> int:
    """It depends on both, so a reduction that passes on the wrong one leaves its oracle short."""
    return math.ceil(math.log(1 / delta) / epsilon)


def _toss(family: Family, xs: Integers, rng: Rng, epsilon: float, delta: float) -> float:
    """Below delta is a failure, which is certain on too short a sample."""
    return rng.random() if len(xs) >= oracle_size(family, epsilon, delta) else 0


def _intermediate(
    family: Family, xs: Integers, rng: Rng, epsilon: float, delta: float
) -> tuple[Floats, Mask]:
    """Its two kinds of failure never coincide, which is the worst for a union bound."""
    toss = _toss(family, xs, rng, epsilon, delta)
    estimates = skewed(density.distances(family.hypotheses, true_weights(family)), epsilon, rng)
    return estimates * (toss >= delta), np.full(family.size, toss < 1 - delta)


def _density(family: Family, xs: Integers, rng: Rng, epsilon: float, delta: float) -> Floats:
    fails = _toss(family, xs, rng, epsilon, delta) < delta
    return moved(true_weights(family), 1 if fails else epsilon, rng) / TOTAL


def _learner(
    family: Family, xs: Integers, ys: Mask, rng: Rng, epsilon: float, delta: float
) -> Mask:
    weights, order = true_weights(family), rng.permutation(len(family.points))
    wrong = np.ones(len(order), dtype=bool)
    if rng.random() >= delta - _UNSEEN:
        wrong[order] = weights[order].cumsum() <= epsilon * TOTAL
    return least_wrong(family.hypotheses, xs, ys) ^ wrong


def _uniform(
    family: Family, xs: Integers, ys: Mask, rng: Rng, epsilon: float, delta: float
) -> Floats:
    """It overrates the errors of the best hypotheses and underrates the rest, to swap them."""
    errors = density.true_errors(
        family.hypotheses, least_wrong(family.hypotheses, xs, ys), true_weights(family)
    )
    if rng.random() < delta - _UNSEEN:
        return 1 - errors
    return errors + np.where(errors <= epsilon, epsilon, -epsilon)


worst_intermediate: IntermediateEstimator = Unsupervised(_intermediate, oracle_size)
worst_density: DensityEstimator = Unsupervised(_density, oracle_size)
worst_learner: Learner = Supervised(_learner, lambda *_: _REVEALING_SIZE)
worst_uniform: UniformEstimator = Supervised(_uniform, lambda *_: _REVEALING_SIZE)
