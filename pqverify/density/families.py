"""Finite classes as matrices, with the distributions from which an adversary may choose."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pqverify.density.matrices import Weights, as_class, as_weights
from pqverify.engine.arrays import Floats, Integers, Mask, as_finite
from pqverify.engine.errors import InputError, require_count


@dataclass(frozen=True, eq=False)
class Family:
    """Made by `make_family`. Its arrays are read-only, so no estimator can change the question.

    `weights` has a row of whole numbers for each distribution, or is None for all distributions.
    """

    hypotheses: Mask
    weights: Integers | None
    hull: bool
    points: Floats = field(repr=False)
    name: str

    def __post_init__(self) -> None:
        for array in (self.hypotheses, self.weights, self.points):
            if array is not None:
                array.setflags(write=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Family, (self.hypotheses, self.weights, self.hull, self.points, self.name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Family) and self._digest == other._digest

    def __hash__(self) -> int:
        return hash(self._digest)

    def __repr__(self) -> str:
        return f"<Family {self._digest}: {self}>"

    def __str__(self) -> str:
        count, points = self.hypotheses.shape
        listed = f"{'the mixtures of ' * self.hull}{self.corners} listed"
        allowed = "every distribution" if self.weights is None else listed
        plural = "" if self.weights is None else " distribution" + "s" * (self.corners > 1)
        return f"{self.name} ({count} hypotheses on {points} points, {allowed}{plural})"

    @cached_property
    def _digest(self) -> str:
        digest = hashlib.blake2b(f"{self.hypotheses.shape}{self.hull}".encode(), digest_size=12)
        for array in (self.hypotheses, self.weights, self.points):
            digest.update(b"/" if array is None else array.tobytes())
        return digest.hexdigest()

    @property
    def size(self) -> int:
        """The number of hypotheses."""
        return len(self.hypotheses)

    @property
    def is_list(self) -> bool:
        return self.weights is not None and not self.hull

    @property
    def corners(self) -> int:
        """The listed distributions or, with no list, the point masses."""
        return len(self.points if self.weights is None else self.weights)

    @property
    def distributions(self) -> Floats | None:
        """The listed distributions, as rows of probabilities."""
        return None if self.weights is None else self.weights / self.weights.sum(1, keepdims=True)

    def mixture(self, corners: Integers, shares: Integers | Floats) -> Integers:
        """The weights of a mixture of distinct corners."""
        if self.weights is None:
            masses = np.zeros(len(self.points), dtype=shares.dtype)
            masses[corners] = shares
        else:
            rows = self.weights[corners]
            masses = rows[0] if len(rows) == 1 else (shares / rows.sum(axis=1)) @ rows
        return as_weights(masses, len(self.points))


def require_family(family: object) -> None:
    if not isinstance(family, Family):
        raise InputError(f"expected a Family, as make_family gives, not {type(family).__name__}")


def make_family(
    hypotheses: ArrayLike,
    distributions: Iterable[Weights] | None = None,
    *,
    hull: bool = False,
    points: ArrayLike | None = None,
    name: str = "your family",
) -> Family:
    """A class and a family of distributions on its points.

    Parameters
    ----------
    hypotheses
        A 0/1 matrix with a row per hypothesis and a column per point.
    distributions
        Rows of probabilities, fractions or counts. By default, every distribution.
    hull
        Whether every mixture of those rows belongs too.
    points
        Distinct rows of coordinates, which a `pac` learner sees as X. By default, their indices.
    name
        What results and messages call the family.

    Returns
    -------
    Family
        It holds read-only copies of the arrays.

    Raises
    ------
    InputError
        If the class, a distribution or the points are malformed.

    Examples
    --------
    >>> print(make_family([[0, 0], [0, 1]], [[0.9, 0.1], [0.5, 0.5]], hull=True))
    your family (2 hypotheses on 2 points, the mixtures of 2 listed distributions)
    """
    matrix = as_class(hypotheses).copy()
    count, weights = matrix.shape[1], None
    if distributions is not None:
        if not isinstance(distributions, Iterable) or not (rows := list(distributions)):
            raise InputError("a family needs a list of at least one distribution, or None for all")
        weights = np.array([as_weights(row, count) for row in rows])
    coordinates = np.arange(count, dtype=float)[:, None]
    if points is not None:
        coordinates = as_finite("the points", points).copy()
        coordinates = coordinates[:, None] if coordinates.ndim == 1 else coordinates
        distinct = len(np.unique(coordinates, axis=0)) if coordinates.ndim == 2 else 0
        if not distinct == len(np.atleast_1d(coordinates)) == count:
            raise InputError(
                f"the points must be {count} distinct rows, one per column of the class"
            )
    return Family(matrix, weights, bool(hull) and weights is not None, coordinates, str(name))


def thresholds(points: int) -> Mask:
    """Row t is 1 from point t on.

    Parameters
    ----------
    points
        The number of points.

    Returns
    -------
    ndarray
        A class of `points` + 1 hypotheses.

    Raises
    ------
    LimitError
        If there are more than 10,000 points.
    """
    require_count("points", points, most=10_000)
    return np.arange(points + 1)[:, None] <= np.arange(points)


def intervals(points: int) -> Mask:
    """The empty set, and every run of neighbouring points.

    Parameters
    ----------
    points
        The number of points.

    Returns
    -------
    ndarray
        A class whose first row is the empty set.

    Raises
    ------
    LimitError
        If there are more than 500 points.
    """
    require_count("points", points, most=500)
    starts, stops = np.triu_indices(points + 1, 1)
    steps = thresholds(points)
    return np.vstack([steps[-1], steps[starts] & ~steps[stops]])


def all_subsets(points: int) -> Mask:
    """Row h is 1 on point j if bit j of h is set.

    Parameters
    ----------
    points
        The number of points.

    Returns
    -------
    ndarray
        A class of 2^`points` hypotheses.

    Raises
    ------
    LimitError
        If there are more than 20 points.
    """
    require_count("points", points, most=20)
    return (np.arange(2**points)[:, None] >> np.arange(points) & 1).astype(bool)
