"""The algorithms that only count: the starting points of the reductions."""

import math

import numpy as np

from pqverify.density.algorithms import (
    DensityEstimator,
    Entropy,
    Learner,
    Supervised,
    UniformEstimator,
    Unsupervised,
    WeakEstimator,
    Witness,
    cover_bound,
    hoeffding_size,
)
from pqverify.density.covers import net, smallest_cover
from pqverify.density.families import Family
from pqverify.density.metric import distances, empirical_distance, empirical_errors, sample_counts
from pqverify.engine.arrays import Floats, Integers, Mask, Rng


def least_wrong(hypotheses: Mask, xs: Integers, ys: Mask) -> Mask:
    best: Mask = hypotheses[empirical_errors(hypotheses, xs, ys).argmin()]
    return best


def _risk_minimiser(family: Family, xs: Integers, ys: Mask, *_: object) -> Mask:
    return least_wrong(family.hypotheses, xs, ys)


def _empirical_uniform(family: Family, xs: Integers, ys: Mask, *_: object) -> Floats:
    return empirical_errors(family.hypotheses, xs, ys)


def _empirical_density(family: Family, xs: Integers, *_: object) -> Floats:
    return sample_counts(xs, len(family.points)) / len(xs)


risk_minimiser: Learner = Supervised(
    _risk_minimiser,
    lambda family, epsilon, delta: math.ceil(math.log(family.size / delta) / epsilon),
)
"""The first hypothesis with the fewest mistakes. It learns under every distribution."""

empirical_uniform: UniformEstimator = Supervised(
    _empirical_uniform, lambda family, epsilon, delta: hoeffding_size(family.size, epsilon, delta)
)
"""Each hypothesis's empirical error: uniform convergence (Definition 2.2)."""

empirical_density: DensityEstimator = Unsupervised(
    _empirical_density,
    lambda family, epsilon, delta: hoeffding_size(family.size**2, epsilon, delta),
)
"""The empirical distribution (Corollary 5.3)."""


def near_their_centres(apart: Floats, estimates: Floats, centres: Integers, epsilon: float) -> Mask:
    """The hypotheses that the sample puts within epsilon/4 of their truly nearest centre."""
    nearest = centres[apart[centres].argmin(axis=0)]
    near: Mask = estimates[nearest, np.arange(len(apart))] <= epsilon / 4
    return near


def membership_size(epsilon: float, delta: float) -> int:
    """Samples on which a mass of epsilon/8 looks like at most epsilon/4, by a Chernoff bound."""
    return math.ceil(24 * math.log(1 / delta) / epsilon)


def weak_from_entropy(entropy: Entropy | None = None) -> WeakEstimator:
    """Empirical distances are a weak estimator under bounded entropy (Proposition 5.5).

    Parameters
    ----------
    entropy
        Bounds the covering number at each radius. By default, the size of the class.
    """

    def weak_from_entropy(
        family: Family, xs: Integers, rng: Rng, epsilon: float, delta: float
    ) -> tuple[Floats, Witness]:
        estimates = empirical_distance(family.hypotheses, xs)

        def witness(distribution: Floats) -> Mask:
            apart = distances(family.hypotheses, distribution)
            centres = net(apart, epsilon / 8)
            if len(centres) > cover_bound(family, entropy, epsilon / 8):
                centres = smallest_cover(family.hypotheses, distribution, epsilon / 8)
            return near_their_centres(apart, estimates, centres, epsilon)

        return estimates, witness

    def size(family: Family, epsilon: float, delta: float) -> int:
        pairs = cover_bound(family, entropy, epsilon / 8) ** 2
        return max(hoeffding_size(pairs, epsilon / 4, delta), membership_size(epsilon, delta))

    return Unsupervised(weak_from_entropy, size)
