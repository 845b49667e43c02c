"""Dictators on noisy cubes: easy to learn, and hard to estimate (Section 3)."""

import itertools
import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from pqverify.density.families import Family, all_subsets, make_family
from pqverify.density.matrices import as_class, as_members, estimates_on
from pqverify.density.sampling import BLOCK, LazySample, Symbols
from pqverify.engine.arrays import Floats, Integers, Mask, Rng, as_bits
from pqverify.engine.errors import InputError, require_count, require_probability
from pqverify.engine.exactness import as_decimal
from pqverify.engine.seeds import derive_rng
from pqverify.probability.markov import binomial_tail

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
    """The whole construction as a matrix, in at most 10 dimensions. Row x is centred on point x.

    Parameters
    ----------
    dimension
        The number of coordinates of the cube.
    noise
        The chance that each bit of the centre is flipped.

    Returns
    -------
    Family
        One hypothesis per coordinate, and one distribution per centre.

    Raises
    ------
    InputError
        If the noise is not between 0 and 1/2, or the dimension is too high.
    """
    require_count("dimension", dimension, most=MAX_TABULATED)
    rate, corners, cube = as_noise(noise), np.arange(2**dimension), all_subsets(dimension)
    masses = np.array([rate**k * (1 - rate) ** (dimension - k) for k in range(dimension + 1)])
    at_origin = make_family(cube.T, [masses[cube.sum(axis=1)]]).weights
    assert at_origin is not None
    rows = at_origin[0][corners[:, None] ^ corners]
    return make_family(cube.T, rows, points=cube, name="the noisy cube")


def majority_label(ys: ArrayLike) -> int:
    """The constant that the learner of Lemma 3.3 answers everywhere. A tie gives 0.

    Parameters
    ----------
    ys
        The labels of the examples, each 0 or 1.

    Returns
    -------
    int
        0 or 1.

    Raises
    ------
    InputError
        If a label is not 0 or 1.
    """
    labels = as_bits("the labels", ys)
    return int(2 * labels.sum() > labels.size)


def majority_sample_size(noise: float | Fraction, delta: float) -> int:
    """Examples after which the majority label errs by `noise`, except with probability `delta`.

    Parameters
    ----------
    noise
        The chance that each bit of the centre is flipped.
    delta
        The probability of failure allowed.

    Returns
    -------
    int
        The size that Hoeffding's inequality gives.

    Raises
    ------
    InputError
        If `noise` or `delta` is out of range.
    """
    require_probability("delta", delta)
    return math.ceil(math.log(1 / delta) / (2 * (1 / 2 - as_noise(noise)) ** 2))


def majority_failure(samples: int, noise: float | Fraction) -> Fraction:
    """The exact chance of the wrong constant, on the target for which a tie is wrong.

    Parameters
    ----------
    samples
        The number of examples.
    noise
        The chance that each bit of the centre is flipped.

    Returns
    -------
    Fraction
        The chance that at least half the labels are flipped.

    Raises
    ------
    InputError
        If the noise is out of range, or there are over 5,000 samples.

    Examples
    --------
    >>> majority_failure(5, 1 / 8)
    Fraction(263, 16384)
    """
    require_count("samples", samples, most=MAX_VOTES)
    return binomial_tail(int(samples), as_noise(noise), (int(samples) + 1) // 2)


FIRST_BLOCK, LAST_BLOCK = 3, 1000
LAST_SCANNED_BLOCK = 4


@dataclass(frozen=True)
class CubeRule:
    """Answer with this `coordinate` of the example or, if there is none, with `constant`."""

    coordinate: int | None = None
    constant: int = 0


def union_block(block: int, seed: int = 0) -> NoisyCube:
    """Block j, from 3 to 1,000, has noise 2^-j in 2^(j^2) dimensions.

    Every example names its block. A hypothesis is one coordinate of one block, and 0 on the others.

    Parameters
    ----------
    block
        The number j of the block.
    seed
        It fixes the hidden centre.

    Returns
    -------
    NoisyCube
        With the centre that `seed` fixes.

    Raises
    ------
    InputError
        If there is no such block.
    """
    require_count("block", block, least=FIRST_BLOCK, most=LAST_BLOCK)
    return NoisyCube(2 ** (int(block) ** 2), Fraction(1, 2 ** int(block)), seed)


def union_sample_size(epsilon: float, delta: float) -> int:
    """Examples that are enough on every block.

    Parameters
    ----------
    epsilon
        The error allowed.
    delta
        The probability of failure allowed.

    Returns
    -------
    int
        The size that `learn_union` needs.

    Raises
    ------
    InputError
        If `epsilon` or `delta` is no probability.
    """
    require_probability("epsilon", epsilon)
    size = majority_sample_size(union_block(FIRST_BLOCK).noise, delta)
    cubes = map(union_block, itertools.count(FIRST_BLOCK))
    for cube in itertools.takewhile(lambda each: each.noise > epsilon, cubes):
        size = max(size, math.ceil((math.log(cube.dimension + 1) - math.log(delta)) / epsilon))
    return size


def learn_union(block: int, sample: LazySample, ys: ArrayLike, epsilon: float) -> CubeRule:
    """The majority label if the block's noise is at most `epsilon`; else a consistent hypothesis.

    Parameters
    ----------
    block
        The number j of the block.
    sample
        The examples, from the `sample` method of that block's cube.
    ys
        The labels of the examples, each 0 or 1.
    epsilon
        The error allowed.

    Returns
    -------
    CubeRule
        A constant, or a coordinate.

    Raises
    ------
    LimitError
        If it has to scan a block after the fourth, which has 2^16 coordinates.
    """
    require_probability("epsilon", epsilon)
    cube, labels = union_block(block), as_bits("the labels", ys, (sample.size,))
    if cube.noise <= epsilon or not labels.any():
        return CubeRule(constant=majority_label(labels))
    require_count("a block whose coordinates must be scanned", block, most=LAST_SCANNED_BLOCK)
    for start, bits in sample.blocks(0, cube.dimension):
        if (consistent := (bits == labels[:, None]).all(axis=0)).any():
            return CubeRule(coordinate=start + int(consistent.argmax()))
    raise InputError(f"no hypothesis of block {block} gives these labels")


UNSURE = -1

CubeEstimator: TypeAlias = Callable[[Mask, Rng], tuple[Floats, Mask]]
"""From a row of bits per example, distances between coordinates and those that it declares."""


def is_confident(answer: Integers, centre: ArrayLike) -> bool:
    """Whether at most half of `answer` is `UNSURE`, and the rest equals `centre`.

    Parameters
    ----------
    answer
        0, 1 or `UNSURE` for each coordinate.
    centre
        The true bits.

    Returns
    -------
    bool
        Whether a confident learner succeeded with this answer.

    Raises
    ------
    InputError
        If `centre` is not one bit for each entry of `answer`.
    """
    named = answer != UNSURE
    right = (answer == as_bits("the centre", centre, answer.shape))[named].all()
    return bool(2 * named.sum() >= len(answer) and right)


def confident_from_intermediate(estimator: CubeEstimator) -> Callable[[ArrayLike, Rng], Integers]:
    """Guess one declared bit, and read the others off their distances to it (Lemma 3.5).

    With an estimator within less than (1 - 2 noise)^2 / 2, it succeeds with probability at least
    (1 - 3 delta)/2.

    Parameters
    ----------
    estimator
        `estimator(examples, rng)` gives the distances between coordinates, and its declared subset.

    Returns
    -------
    Callable
        It takes the examples and `rng`, and gives 0, 1 or `UNSURE` a coordinate.
    """

    def confident(examples: ArrayLike, rng: Rng) -> Integers:
        bits = as_class(examples, "the examples", "example")
        estimates, subset = estimator(bits, rng)
        declared = as_members(subset, bits.shape[1])
        answer = np.full(len(declared), UNSURE, dtype=np.int64)
        if declared.any():
            differs = np.append(False, estimates_on(estimates, declared)[0, 1:] >= 1 / 2)
            answer[declared] = differs ^ rng.integers(2)
        return answer

    return confident


def noisy_majority(examples: ArrayLike) -> Integers:
    """The best confident learner: majority bits on the clearer half, and `UNSURE` on the rest.

    Parameters
    ----------
    examples
        A row of bits for each example.

    Returns
    -------
    ndarray
        0, 1 or `UNSURE` a coordinate.

    Raises
    ------
    InputError
        If the examples are not rows of bits.

    Examples
    --------
    >>> noisy_majority([[1, 0, 0, 1], [1, 1, 0, 0]]).tolist()
    [1, -1, 0, -1]
    """
    bits = as_class(examples, "the examples", "example")
    leads = 2 * bits.sum(axis=0) - len(bits)
    answer: Integers = (leads > 0).astype(np.int64)
    answer[np.argsort(-np.abs(leads), kind="stable")[(len(leads) + 1) // 2 :]] = UNSURE
    return answer
