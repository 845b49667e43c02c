"""Algorithms with their sample sizes, and the simple ones from which the reductions start."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from pqverify.density.covers import net, smallest_cover
from pqverify.density.families import Family, require_family
from pqverify.density.matrices import as_indices
from pqverify.density.metric import distances, empirical_distance, empirical_errors, sample_counts
from pqverify.engine.arrays import Floats, Integers, Mask, Rng, as_bits
from pqverify.engine.errors import InputError, require_probability

T_co = TypeVar("T_co", covariant=True)

SampleSize: TypeAlias = Callable[[Family, float, float], int]
"""Of the family, epsilon and delta."""

Entropy: TypeAlias = Callable[[float], int]
"""For each radius, a bound on the covering number under every distribution of the family."""

AccurateSet: TypeAlias = Callable[[Floats], Mask]
"""Given the true distribution, the hypotheses among which a weak estimate is accurate."""


@dataclass(frozen=True)
class _Algorithm(Generic[T_co]):
    run: Callable[..., T_co]
    size: SampleSize

    @property
    def __name__(self) -> str:
        return str(getattr(self.run, "__name__", "your algorithm")).lstrip("_")

    def sample_size(self, family: Family, epsilon: float, delta: float) -> int:
        """How many points it needs to be within `epsilon`, except with probability `delta`."""
        return self.size(family, *_checked(family, epsilon, delta))


def _checked(family: Family, epsilon: float, delta: float) -> tuple[float, float]:
    require_family(family)
    require_probability("epsilon", epsilon)
    require_probability("delta", delta)
    return float(epsilon), float(delta)


class Unsupervised(_Algorithm[T_co]):
    """`run(family, xs, rng, epsilon, delta)` on `size(family, epsilon, delta)` point indices."""

    def __call__(
        self, family: Family, xs: ArrayLike, rng: Rng, *, epsilon: float, delta: float
    ) -> T_co:
        limits = _checked(family, epsilon, delta)
        return self.run(family, as_indices("the sample", xs, len(family.points)), rng, *limits)


class Supervised(_Algorithm[T_co]):
    """Like `Unsupervised`, with 0/1 labels: `run(family, xs, ys, rng, epsilon, delta)`."""

    def __call__(
        self,
        family: Family,
        xs: ArrayLike,
        ys: ArrayLike,
        rng: Rng,
        *,
        epsilon: float,
        delta: float,
    ) -> T_co:
        limits = _checked(family, epsilon, delta)
        sample = as_indices("the sample", xs, len(family.points))
        return self.run(family, sample, as_bits("the labels", ys, sample.shape), rng, *limits)


Learner: TypeAlias = Supervised[Mask]
"""Gives a label for every point, which need not be a row of the class (Definition 2.1)."""

UniformEstimator: TypeAlias = Supervised[Floats]
"""Gives the error of every hypothesis (Definition 2.3)."""

DensityEstimator: TypeAlias = Unsupervised[Floats]
"""Gives a probability for every point (Definition 2.9)."""

IntermediateEstimator: TypeAlias = Unsupervised[tuple[Floats, Mask]]
"""Gives distances, and the hypotheses among which it declares them accurate (Definition 2.10)."""

WeakEstimator: TypeAlias = Unsupervised[tuple[Floats, AccurateSet]]
"""Gives distances, and a witness that may look at the true distribution (Definition 2.11)."""


def hoeffding_size(means: int, tolerance: float, delta: float) -> int:
    """Samples that put all `means` within `tolerance`, except with probability `delta`.

    Parameters
    ----------
    means
        The number of means, each of a variable from 0 to 1.
    tolerance
        How far each estimate may be from its mean.
    delta
        The probability of failure allowed.

    Returns
    -------
    int
        ln(2 means / delta) / (2 tolerance^2), rounded up.
    """
    return math.ceil((math.log(2 * means) - math.log(delta)) / (2 * tolerance**2))


def cover_bound(family: Family, entropy: Entropy | None, radius: float) -> int:
    return family.size if entropy is None else min(family.size, entropy(radius))


def after_oracle(xs: Integers, used: int) -> Integers:
    """The fresh points that are left once an oracle has had the first `used`."""
    if len(xs) <= used:
        raise InputError(
            f"the sample has {len(xs):,} points, and the oracle alone takes {used:,}; "
            "`sample_size` says how many the whole reduction needs"
        )
    return xs[used:]


def least_wrong(hypotheses: Mask, xs: Integers, ys: Mask) -> Mask:
    return np.asarray(hypotheses[empirical_errors(hypotheses, xs, ys).argmin()])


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
"""The empirical distribution (the remark after Corollary 5.3)."""


def near_their_centres(apart: Floats, estimates: Floats, centres: Integers, epsilon: float) -> Mask:
    """The hypotheses that the sample puts within epsilon/4 of their truly nearest centre."""
    nearest = centres[apart[centres].argmin(axis=0)]
    return np.asarray(estimates[nearest, np.arange(len(apart))] <= epsilon / 4)


def membership_size(epsilon: float, delta: float) -> int:
    """Samples on which a mass of epsilon/8 looks like at most epsilon/4, by a Chernoff bound."""
    return math.ceil(24 * math.log(1 / delta) / epsilon)


def weak_from_entropy(entropy: Entropy | None = None) -> WeakEstimator:
    """Empirical distances are a weak estimator under bounded entropy (Proposition 5.5).

    Parameters
    ----------
    entropy
        Bounds the covering number at each radius. By default, the size of the class.

    Returns
    -------
    Unsupervised
        It gives the distances, and a witness.
    """

    def weak_from_entropy(
        family: Family, xs: Integers, rng: Rng, epsilon: float, delta: float
    ) -> tuple[Floats, AccurateSet]:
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
