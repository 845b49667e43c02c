"""How far apart hypotheses are, under a distribution or on a sample."""

import numpy as np
from numpy.typing import ArrayLike

from pqverify.density.matrices import Weights, as_class, as_indices, as_weights
from pqverify.engine.arrays import Floats, Integers, Mask, as_bits
from pqverify.engine.errors import require_count

MAX_HYPOTHESES = 16_384
_EXACT_IN_FLOAT32 = 2**24
_POINTS_A_BLOCK, _ROWS_A_BLOCK = 4096, 384


def disagreements(hypotheses: Mask, weights: Integers) -> Floats:
    """The weight on which each pair differs. Every sum is of halves, and so is exact.

    With labels of -1/2 and 1/2, it is half of the total weight less twice a weighted dot product.
    """
    require_count("the number of hypotheses", count := len(hypotheses), most=MAX_HYPOTHESES)
    if not weights.all():
        hypotheses, weights = hypotheses.compress(weights > 0, axis=1), weights[weights > 0]
    precision: type[np.floating] = np.float32 if weights.sum() <= _EXACT_IN_FLOAT32 else np.float64
    differing = np.full((count, count), weights.sum() / 2)
    for start in range(0, len(weights), _POINTS_A_BLOCK):
        points = slice(start, start + _POINTS_A_BLOCK)
        block = np.subtract(hypotheses[:, points], 0.5, dtype=precision)
        scale = 2 * weights[points].astype(precision)
        for top in range(0, count, _ROWS_A_BLOCK):
            rows = slice(top, top + _ROWS_A_BLOCK)
            differing[rows, top:] -= (block[rows] * scale) @ block[top:].T
    for top in range(_ROWS_A_BLOCK, count, _ROWS_A_BLOCK):
        rows = slice(top, top + _ROWS_A_BLOCK)
        differing[rows, :top] = differing[:top, rows].T
    return differing


def distances(hypotheses: ArrayLike, distribution: Weights | None = None) -> Floats:
    """The probability that each pair of hypotheses disagrees, correctly rounded.

    Parameters
    ----------
    hypotheses
        A 0/1 matrix with a row per hypothesis, at most 16,384 of them, and a column per point.
    distribution
        Probabilities, fractions or counts, one per point. Uniform by default.

    Returns
    -------
    ndarray
        A symmetric matrix, with a row and a column per hypothesis.

    Raises
    ------
    InputError
        If the class, a distribution or a sample is malformed.
    LimitError
        If there are more than 16,384 hypotheses.

    Examples
    --------
    >>> distances([[0, 0, 1], [0, 1, 1]], [0.5, 0.3, 0.2]).tolist()
    [[0.0, 0.3], [0.3, 0.0]]
    """
    matrix = as_class(hypotheses)
    points = matrix.shape[1]
    weights = as_weights(np.ones(points, int) if distribution is None else distribution, points)
    differing = disagreements(matrix, weights)
    differing /= weights.sum()
    return differing


def sample_counts(xs: ArrayLike, points: int) -> Integers:
    return np.bincount(as_indices("the sample", xs, points, least=1), minlength=points)


def empirical_distance(hypotheses: ArrayLike, xs: ArrayLike) -> Floats:
    """The share of the sampled points `xs` on which each pair disagrees (Definition 2.12).

    Parameters
    ----------
    hypotheses
        The class: a 0/1 matrix with a row per hypothesis and a column per point.
    xs
        The sampled points, as column indices.

    Returns
    -------
    ndarray
        A matrix like that of `distances`.

    Raises
    ------
    InputError
        If the class, a distribution or a sample is malformed.
    LimitError
        If there are more than 16,384 hypotheses.
    """
    matrix = as_class(hypotheses)
    return distances(matrix, sample_counts(xs, matrix.shape[1]))


def class_tv(hypotheses: ArrayLike, first: Weights, second: Weights) -> float:
    """Total variation over the class: the most that any pair's distance differs between the two.

    Parameters
    ----------
    hypotheses
        The class: a 0/1 matrix with a row per hypothesis and a column per point.
    first, second
        Two distributions: probabilities, fractions or counts, one per point.

    Returns
    -------
    float
        A number from 0 to 1 (Definition 2.9).

    Raises
    ------
    InputError
        If the class, a distribution or a sample is malformed.
    LimitError
        If there are more than 16,384 hypotheses.

    Examples
    --------
    >>> round(class_tv(np.triu(np.ones((5, 4))), [1, 1, 1, 1], [0.4, 0.1, 0.4, 0.1]), 12)
    0.15
    """
    matrix = as_class(hypotheses)
    return float(np.abs(distances(matrix, first) - distances(matrix, second)).max())


def true_errors(hypotheses: ArrayLike, labels: ArrayLike, distribution: Weights) -> Floats:
    """The probability that each hypothesis disagrees with `labels`, one label per point.

    A matrix of labels, a row per hypothesis, is compared row by row.

    Parameters
    ----------
    hypotheses
        The class: a 0/1 matrix with a row per hypothesis and a column per point.
    labels
        The true label of each point, 0 or 1.
    distribution
        Probabilities, fractions or counts, one per point.

    Returns
    -------
    ndarray
        One error per hypothesis.

    Raises
    ------
    InputError
        If the class, the labels or the distribution are malformed.
    """
    matrix, truth = as_class(hypotheses), as_bits("the labels", labels)
    truth = as_bits("the labels", truth, matrix.shape if truth.ndim == 2 else matrix.shape[1:])
    weights = as_weights(distribution, matrix.shape[1])
    return np.asarray((matrix != truth) @ weights.astype(float) / weights.sum())


def empirical_errors(hypotheses: ArrayLike, xs: ArrayLike, ys: ArrayLike) -> Floats:
    """The share of the examples that each hypothesis gets wrong (Definition 2.2).

    Parameters
    ----------
    hypotheses
        The class: a 0/1 matrix with a row per hypothesis and a column per point.
    xs
        The sampled points, as column indices.
    ys
        The labels of the examples, each 0 or 1.

    Returns
    -------
    ndarray
        One error per hypothesis.

    Raises
    ------
    InputError
        If the class or the examples are malformed.
    """
    matrix = as_class(hypotheses)
    sample = as_indices("the sample", xs, matrix.shape[1], least=1)
    signs = np.where(as_bits("the labels", ys, sample.shape), 1.0, -1.0)
    votes = np.bincount(sample, signs, minlength=matrix.shape[1])
    seen = np.flatnonzero(votes)
    return np.asarray(((signs > 0).sum() - matrix[:, seen] @ votes[seen]) / len(sample))
