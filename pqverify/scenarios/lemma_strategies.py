"""Strategies for the objects that lemmas speak of; `pqverify.strategies` is where users find them.

Each is built from small integers, so that the search can climb on them, and its values are exact.
"""

import functools
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, TypeAlias, TypeVar

import numpy as np
from hypothesis import strategies as st
from numpy.typing import NDArray

from pqverify.engine.errors import require_count

T = TypeVar("T")
Array: TypeAlias = NDArray[Any]

_MAX_WEIGHT = 100
# An entry of a matrix is a multiple of `_UNIT`, from -2 to 2.
_ENTRIES, _UNIT = st.integers(-50, 50), Fraction(1, 25)


def _exactly(count: int, elements: st.SearchStrategy[T]) -> st.SearchStrategy[tuple[T, ...]]:
    return st.tuples(*[elements] * count)


def _of_any_size(
    name: str, least: int, most: int, of_size: Callable[[int], st.SearchStrategy[T]]
) -> st.SearchStrategy[T]:
    require_count(f"min_{name}", least)
    require_count(f"max_{name}", most, least=least)
    return st.integers(least, most).flatmap(functools.cache(of_size))


def _array(entries: Any, exact: bool) -> Array:
    return np.array(entries, dtype=object if exact else float)


def _probabilities(size: int, positive: bool, exact: bool) -> st.SearchStrategy[Array]:
    weights = _exactly(size, st.integers(int(positive), _MAX_WEIGHT)).filter(any)
    return weights.map(lambda drawn: _array([Fraction(each, sum(drawn)) for each in drawn], exact))


def probability_vectors(
    *, min_size: int = 1, max_size: int = 5, positive: bool = False, exact: bool = True
) -> st.SearchStrategy[Array]:
    """Distributions on a few points.

    Parameters
    ----------
    min_size, max_size
        The number of points.
    positive
        Whether every point has some mass.
    exact
        Whether the entries are fractions, or else floats.

    Returns
    -------
    SearchStrategy
        Of arrays of nonnegative numbers that sum to 1.

    Raises
    ------
    InputError
        If `min_size` is under 1 or over `max_size`.
    """
    return _of_any_size("size", min_size, max_size, lambda n: _probabilities(n, positive, exact))


def distribution_pairs(
    *, min_size: int = 2, max_size: int = 5, positive: bool = False, exact: bool = True
) -> st.SearchStrategy[tuple[Array, ...]]:
    """Two distributions on the same points.

    Parameters
    ----------
    min_size, max_size, positive, exact
        As for `probability_vectors`.

    Returns
    -------
    SearchStrategy
        Of pairs of arrays.

    Raises
    ------
    InputError
        If `min_size` is under 1 or over `max_size`.
    """
    return _of_any_size(
        "size", min_size, max_size, lambda n: _exactly(2, _probabilities(n, positive, exact))
    )


def unit_vectors(
    *, min_dim: int = 1, max_dim: int = 5, exact: bool = True
) -> st.SearchStrategy[Array]:
    """Vectors of Euclidean length 1.

    Parameters
    ----------
    min_dim, max_dim
        The number of coordinates.
    exact
        Whether the entries are fractions, whose squares sum to exactly 1, or else floats.

    Returns
    -------
    SearchStrategy
        Of arrays.

    Raises
    ------
    InputError
        If `min_dim` is under 1 or over `max_dim`.
    """

    def projected(point: Sequence[int], flip: bool) -> Array:
        """The inverse of the stereographic projection takes rational points to rational ones."""
        square = sum(each * each for each in point) * _UNIT**2
        entries = [1 - square, *(2 * each * _UNIT for each in point)]
        return _array([(-each if flip else each) / (1 + square) for each in entries], exact)

    def of_dim(dim: int) -> st.SearchStrategy[Array]:
        return st.builds(projected, _exactly(dim - 1, _ENTRIES), st.booleans())

    return _of_any_size("dim", min_dim, max_dim, of_dim)


def _triangles(dim: int, diagonal: st.SearchStrategy[int]) -> st.SearchStrategy[Array]:
    """Lower triangular matrices of fractions."""

    def filled(rows: Sequence[Sequence[int]]) -> Array:
        padded = [[*row, *[0] * (dim - len(row))] for row in rows]
        return _array([[each * _UNIT for each in row] for row in padded], exact=True)

    return st.tuples(*(st.tuples(*[_ENTRIES] * row, diagonal) for row in range(dim))).map(filled)


def symmetric_matrices(
    *, min_dim: int = 1, max_dim: int = 4, exact: bool = True
) -> st.SearchStrategy[Array]:
    """Symmetric matrices with entries from -2 to 2.

    Parameters
    ----------
    min_dim, max_dim
        The number of rows.
    exact
        Whether the entries are fractions, or else floats, which `numpy.linalg` needs.

    Returns
    -------
    SearchStrategy
        Of square arrays.

    Raises
    ------
    InputError
        If `min_dim` is under 1 or over `max_dim`.
    """
    triangles = _of_any_size("dim", min_dim, max_dim, lambda dim: _triangles(dim, _ENTRIES))
    return triangles.map(lambda lower: _array(lower + np.tril(lower, -1).T, exact))


def positive_definite_matrices(
    *, min_dim: int = 1, max_dim: int = 4, exact: bool = True
) -> st.SearchStrategy[Array]:
    """Symmetric matrices whose eigenvalues are all positive, some of them nearly singular.

    Parameters
    ----------
    min_dim, max_dim, exact
        As for `symmetric_matrices`.

    Returns
    -------
    SearchStrategy
        Of square arrays.

    Raises
    ------
    InputError
        If `min_dim` is under 1 or over `max_dim`.
    """

    def squared(lower: Array) -> Array:
        # The ridge keeps the least eigenvalue far above the rounding of floats.
        return _array(lower @ lower.T + np.eye(len(lower), dtype=object) * _UNIT**2, exact)

    diagonal = st.integers(0, 50)
    return _of_any_size("dim", min_dim, max_dim, lambda dim: _triangles(dim, diagonal)).map(squared)


def hypothesis_classes(
    *, min_points: int = 1, max_points: int = 5, max_size: int = 8
) -> st.SearchStrategy[Array]:
    """Finite classes of hypotheses on a few points.

    Parameters
    ----------
    min_points, max_points
        The number of points.
    max_size
        The most hypotheses that a class has. It has at least one.

    Returns
    -------
    SearchStrategy
        Of arrays of labels -1 and 1, with a column for each point, and distinct rows.

    Raises
    ------
    InputError
        If `min_points` is under 1 or over `max_points`, or `max_size` is under 1.
    """
    require_count("max_size", max_size)

    def on_points(count: int) -> st.SearchStrategy[Array]:
        rows = st.lists(_exactly(count, st.booleans()), min_size=1, max_size=max_size)
        return rows.map(lambda drawn: np.where(list(dict.fromkeys(drawn)), 1, -1))

    return _of_any_size("points", min_points, max_points, on_points)
