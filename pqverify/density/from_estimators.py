"""Reductions that start from estimated distances: to a learner, and to a uniform estimator."""

import math

import numpy as np

from pqverify.density.algorithms import (
    DensityEstimator,
    Entropy,
    IntermediateEstimator,
    Learner,
    Supervised,
    UniformEstimator,
    Unsupervised,
    after_oracle,
    cover_bound,
    hoeffding_size,
)
from pqverify.density.covers import Cover, net
from pqverify.density.estimators import least_wrong
from pqverify.density.families import Family
from pqverify.density.fitting import fit
from pqverify.density.matrices import as_members
from pqverify.density.metric import distances, empirical_errors
from pqverify.engine.arrays import Floats, Integers, Mask, Rng


def candidates(
    family: Family, estimates: Floats, declared: Mask, epsilon: float, *, fitted: bool = False
) -> Integers:
    """From distances within epsilon/8, at most m(epsilon/8) hypotheses that cover within epsilon/2.

    With `fitted` they are a net under the nearest distribution of the family, as in the paper.
    """
    if not fitted:
        return net(estimates, 3 * epsilon / 8, declared)
    nearest = fit(family, estimates, declared).distribution
    return net(distances(family.hypotheses, nearest), epsilon / 4, declared)


def cover_from_density(family: Family, distribution: Floats, epsilon: float) -> Cover:
    """`distribution` need not belong to the family."""
    apart = distances(family.hypotheses, distribution)
    chosen = candidates(family, apart, np.ones(family.size, dtype=bool), epsilon)
    return Cover.nearest(family.hypotheses, chosen, apart[chosen])


def intermediate_from_density(estimator: DensityEstimator) -> IntermediateEstimator:
    """The distances under the estimated distribution, declared for the whole class."""

    def intermediate_from_density(
        family: Family, xs: Integers, rng: Rng, epsilon: float, delta: float
    ) -> tuple[Floats, Mask]:
        estimate = estimator(family, xs, rng, epsilon=epsilon, delta=delta)
        return distances(family.hypotheses, estimate), np.ones(family.size, dtype=bool)

    return Unsupervised(intermediate_from_density, estimator.sample_size)


def learner_from_intermediate(
    estimator: IntermediateEstimator, entropy: Entropy | None = None, *, fitted: bool = False
) -> Learner:
    """Minimise empirical risk over a net of what the estimator declares (Proposition 3.1).

    Parameters
    ----------
    entropy
        Bounds the covering number at each radius. By default, the size of the class.
    fitted
        Build the net under a distribution fitted to the estimates. It is slower, and no better.
    """

    def oracle_size(family: Family, epsilon: float, delta: float) -> int:
        return estimator.sample_size(family, epsilon / 8, delta / 3)

    def learner_from_intermediate(
        family: Family, xs: Integers, ys: Mask, rng: Rng, epsilon: float, delta: float
    ) -> Mask:
        fresh = after_oracle(xs, used := oracle_size(family, epsilon, delta))
        estimates, subset = estimator(family, xs[:used], rng, epsilon=epsilon / 8, delta=delta / 3)
        declared = as_members(subset, family.size)
        chosen = candidates(family, estimates, declared, epsilon, fitted=fitted)
        # Declaring nothing is one of the failures that the estimator is allowed.
        return least_wrong(family.hypotheses[chosen if len(chosen) else [0]], fresh, ys[used:])

    def size(family: Family, epsilon: float, delta: float) -> int:
        labels = 32 / epsilon * math.log(3 * cover_bound(family, entropy, epsilon / 8) / delta)
        return oracle_size(family, epsilon, delta) + math.ceil(labels)

    return Supervised(learner_from_intermediate, size)


def uniform_from_density(
    estimator: DensityEstimator, entropy: Entropy | None = None
) -> UniformEstimator:
    """Give each hypothesis the empirical error of its centre in a cover (Theorem 5.1).

    `entropy` is as for `learner_from_intermediate`.
    """

    def oracle_size(family: Family, epsilon: float, delta: float) -> int:
        return estimator.sample_size(family, epsilon / 8, delta / 2)

    def uniform_from_density(
        family: Family, xs: Integers, ys: Mask, rng: Rng, epsilon: float, delta: float
    ) -> Floats:
        fresh = after_oracle(xs, used := oracle_size(family, epsilon, delta))
        estimate = estimator(family, xs[:used], rng, epsilon=epsilon / 8, delta=delta / 2)
        cover = cover_from_density(family, estimate, epsilon)
        return empirical_errors(cover.centres, fresh, ys[used:])[cover.centre_of]

    def size(family: Family, epsilon: float, delta: float) -> int:
        labels = hoeffding_size(cover_bound(family, entropy, epsilon / 8), epsilon / 2, delta / 2)
        return oracle_size(family, epsilon, delta) + labels

    return Supervised(uniform_from_density, size)
