"""How often the best confident learner succeeds on a noisy cube (Proposition 3.4)."""

import math
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from pqverify.density.cube import as_noise
from pqverify.engine.arrays import Floats, Rng
from pqverify.engine.errors import require_count
from pqverify.probability.markov import binomial_tail

MAX_EXACT, MAX_SUMMED, MAX_SIMULATED = 100, 10**7, 2**62
MAX_EXACT_SAMPLES, MAX_CUBE_SAMPLES = 16, 200
_UNDERFLOW = -760


def _levels(samples: int, noise: float | Fraction) -> Iterator[tuple[Fraction, Fraction]]:
    """For each level its probability, and the chance that the majority there is right.

    A coordinate's level is the number of examples in its minority. Noisy majority names the lowest
    levels first, and each bit that it names is right independently, with a chance set by the level.
    """
    require_count("samples", samples, most=MAX_CUBE_SAMPLES)
    rate, samples = as_noise(noise), int(samples)
    for level in range(samples // 2 + 1):
        right = rate**level * (1 - rate) ** (samples - level)
        wrong = rate ** (samples - level) * (1 - rate) ** level
        sides = 1 if 2 * level == samples else 2
        yield math.comb(samples, level) * (right + wrong) * sides / 2, right / (right + wrong)


def _cutoffs(samples: int, noise: float | Fraction) -> Iterator[tuple[Fraction, ...]]:
    """For each level: Pr[lower and right], Pr[right | it], Pr[it or higher], Pr[it | those]."""
    settled, rest = Fraction(0), Fraction(1)
    for chance, right in _levels(samples, noise):
        yield settled, right, rest, chance / rest
        settled, rest = settled + chance * right, rest - chance


def _log(chance: Fraction) -> float:
    if chance > 1 / 2:
        return math.log1p(chance - 1)
    return math.log(chance.numerator) - math.log(chance.denominator)


def exact_confident_success(dimension: int, samples: int, noise: float | Fraction) -> Fraction:
    """The Bayes-optimal success rate, in at most 100 dimensions and on at most 16 samples.

    Parameters
    ----------
    dimension
        The number of coordinates of the cube.
    samples
        The number of examples.
    noise
        The chance that each bit of the centre is flipped.

    Returns
    -------
    Fraction
        The success rate of `noisy_majority`, on a uniformly random centre.

    Raises
    ------
    InputError
        If the noise is out of range, or a size is past its limit.

    Examples
    --------
    >>> exact_confident_success(3, 2, 1 / 4)
    Fraction(351, 512)
    """
    require_count("dimension", dimension, most=MAX_EXACT)
    require_count("samples", samples, most=MAX_EXACT_SAMPLES)
    dimension = int(dimension)
    named = (dimension + 1) // 2
    terms = (
        math.comb(dimension, lower)
        * settled**lower
        * right ** (named - lower)
        * rest ** (dimension - lower)
        * binomial_tail(dimension - lower, share, named - lower)
        for settled, right, rest, share in _cutoffs(samples, noise)
        for lower in range(named)
    )
    return sum(terms, Fraction(0))


def best_confident_success(dimension: int, samples: int, noise: float | Fraction) -> float:
    """The Bayes-optimal success rate, summed in log space, in at most 10^7 dimensions.

    Parameters
    ----------
    dimension
        The number of coordinates of the cube.
    samples
        The number of examples.
    noise
        The chance that each bit of the centre is flipped.

    Returns
    -------
    float
        The value of `exact_confident_success`, rounded.

    Raises
    ------
    InputError
        If the noise is out of range, or a size is past its limit.

    Examples
    --------
    >>> round(best_confident_success(10**6, 8, 1 / 8), 5)
    0.24935
    """
    from scipy import special

    require_count("dimension", dimension, most=MAX_SUMMED)
    named, total = (dimension + 1) // 2, 0.0
    lower = np.arange(named)
    ways = -math.log(dimension + 1) - special.betaln(lower + 1, dimension - lower + 1)
    for settled, right, rest, share in _cutoffs(samples, noise):
        logs = ways + (named - lower) * _log(right) + (dimension - lower) * _log(rest)
        logs = logs + lower * _log(settled) if settled else logs[:1]
        kept = np.flatnonzero(logs > _UNDERFLOW)
        enough = special.betainc(named - kept, dimension - named + 1, float(share))
        total += float(np.exp(logs[kept]) @ enough)
    return min(total, 1.0)


def sampled_confident_success(
    dimension: int, samples: int, noise: float | Fraction, rng: Rng, draws: int = 10_000
) -> Floats:
    """Independent, unbiased estimates of that rate, from histograms of levels, up to 2^62.

    Parameters
    ----------
    dimension
        The number of coordinates of the cube.
    samples
        The number of examples.
    noise
        The chance that each bit of the centre is flipped.
    rng
        The source of randomness.
    draws
        The number of estimates to make.

    Returns
    -------
    ndarray
        `draws` estimates of `best_confident_success`.

    Raises
    ------
    InputError
        If the noise is out of range, or a size is past its limit.
    """
    require_count("dimension", dimension, most=MAX_SIMULATED)
    require_count("draws", draws, most=10**6)
    chances, rights = zip(*_levels(samples, noise), strict=True)
    histograms = rng.multinomial(dimension, np.array(chances, dtype=float), size=draws)
    named = np.diff(np.minimum(histograms.cumsum(axis=1), (dimension + 1) // 2), prepend=0)
    return np.asarray(np.exp(named @ np.array([_log(right) for right in rights])))


def least_intermediate_samples(dimension: int, noise: float | Fraction) -> int:
    """A lower bound, in any dimension, on the samples of every intermediate estimator.

    It holds for delta = 1/9 and any accuracy below (1 - 2 noise)^2 / 2.

    Parameters
    ----------
    dimension
        The number of coordinates of the cube.
    noise
        The chance that each bit of the centre is flipped.

    Returns
    -------
    int
        ln(dimension / (2 ln 3)) / ln(1/noise), rounded up.

    Raises
    ------
    InputError
        If `dimension` or `noise` is out of range.
    """
    require_count("dimension", dimension)
    excess = math.log(dimension) - math.log(2 * math.log(3))
    return max(0, math.ceil(excess / -_log(as_noise(noise))))
