"""What a reduction takes and gives: an algorithm, together with the sample size that it needs."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeAlias, TypeVar

from numpy.typing import ArrayLike

from pqverify.density.families import Family, require_family
from pqverify.density.matrices import as_indices
from pqverify.engine.arrays import Floats, Integers, Mask, Rng, as_bits
from pqverify.engine.errors import InputError, require_probability

T_co = TypeVar("T_co", covariant=True)

SampleSize: TypeAlias = Callable[[Family, float, float], int]
"""Of the family, epsilon and delta."""

Entropy: TypeAlias = Callable[[float], int]
"""For each radius, a bound on the covering number under every distribution of the family."""

Witness: TypeAlias = Callable[[Floats], Mask]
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

WeakEstimator: TypeAlias = Unsupervised[tuple[Floats, Witness]]
"""Gives distances, and a witness that may look at the true distribution (Definition 2.11)."""


def hoeffding_size(means: int, tolerance: float, delta: float) -> int:
    """Samples that put all `means` within `tolerance`, except with probability `delta`."""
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
