"""Dictators on the noisy cube: easy to learn, and hard to estimate (Section 3)."""

import math
import numbers
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pqverify.density.classes import all_subsets
from pqverify.density.families import Family, make_family
from pqverify.density.separations.lazy import BLOCK, LazySample, Symbols
from pqverify.density.separations.tails import binomial_tail
from pqverify.engine.arrays import Rng, as_bits
from pqverify.engine.errors import InputError, require_count, require_probability
from pqverify.engine.exactness import as_decimal
from pqverify.engine.seeds import derive_rng

MAX_TABULATED = 10
MAX_VOTES = 5000


def as_noise(noise: float | Fraction) -> Fraction:
    if not (isinstance(noise, numbers.Real) and 0 < float(noise) < 1 / 2):
        raise InputError(f"noise must lie strictly between 0 and 1/2, not {noise!r}")
    return as_decimal(noise)


def dictator_distance(noise: Any, same_bit: bool) -> Any:
    """How often two different coordinates disagree, given whether they do at the centre."""
    one_flip = 2 * noise * (1 - noise)
    return one_flip if same_bit else 1 - one_flip


@dataclass(frozen=True)
class NoisyCube:
    """Each bit of a random centre, which `seed` fixes, is flipped with probability `noise`.

    Hypothesis i is coordinate i, from 0. Nothing costs more in a higher dimension.

    Examples
    --------
    >>> cube = NoisyCube(2**400, 1 / 8)
    >>> cube.sample(5, np.random.default_rng(0)).column(2**399).shape
    (5,)
    """

    dimension: int
    noise: float | Fraction
    seed: int = 0

    def __post_init__(self) -> None:
        require_count("dimension", self.dimension)
        as_noise(self.noise)

    def _centre_block(self, start: int, *_: object) -> Symbols:
        return derive_rng(self.seed, "centre", hex(start)).integers(2, size=(1, BLOCK), dtype="u1")

    def centre(self, start: int, stop: int) -> Symbols:
        """The centre's bits, from coordinate `start` up to `stop`."""
        bits: Symbols = LazySample(1, 0, self._centre_block, 0, self.dimension).columns(start, stop)
        return bits.ravel()

    def sample(self, size: int, rng: Rng) -> LazySample:
        def draw(start: int, flips: Rng) -> Symbols:
            return self._centre_block(start) ^ (flips.random((size, BLOCK)) < float(self.noise))

        return LazySample(size, int(rng.integers(2**63)), draw, 0, self.dimension)

    def constant_error(self, label: int, target: int) -> Fraction:
        """The error of always answering `label`, when the labels are coordinate `target`."""
        noise = as_noise(self.noise)
        return noise if label == self.centre(target, target + 1)[0] else 1 - noise

    def distance(self, first: int, second: int) -> Fraction:
        same_bit = self.centre(first, first + 1)[0] == self.centre(second, second + 1)[0]
        return Fraction(0 if first == second else dictator_distance(as_noise(self.noise), same_bit))


def noisy_cube_family(dimension: int, noise: float | Fraction) -> Family:
    """The whole construction as a matrix, in at most 10 dimensions. Row x is centred on point x."""
    require_count("dimension", dimension, most=MAX_TABULATED)
    rate, corners, cube = as_noise(noise), np.arange(2**dimension), all_subsets(dimension)
    masses = np.array([rate**k * (1 - rate) ** (dimension - k) for k in range(dimension + 1)])
    at_origin = make_family(cube.T, [masses[cube.sum(axis=1)]]).weights
    assert at_origin is not None
    rows = at_origin[0][corners[:, None] ^ corners]
    return make_family(cube.T, rows, points=cube, name="the noisy cube")


def majority_label(ys: ArrayLike) -> int:
    """The constant that the learner of Lemma 3.3 answers everywhere. A tie gives 0."""
    labels = as_bits("the labels", ys)
    return int(2 * labels.sum() > labels.size)


def majority_sample_size(noise: float | Fraction, delta: float) -> int:
    """Examples after which the majority label errs by `noise`, except with probability `delta`."""
    require_probability("delta", delta)
    return math.ceil(math.log(1 / delta) / (2 * (1 / 2 - as_noise(noise)) ** 2))


def majority_failure(samples: int, noise: float | Fraction) -> Fraction:
    """The exact chance of the wrong constant, on the target for which a tie is wrong.

    Examples
    --------
    >>> majority_failure(5, 1 / 8)
    Fraction(263, 16384)
    """
    require_count("samples", samples, most=MAX_VOTES)
    return binomial_tail(int(samples), as_noise(noise), (int(samples) + 1) // 2)
