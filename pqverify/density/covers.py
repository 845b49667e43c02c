"""Nets, covers and metric entropy, and the distribution that best fits estimated distances."""

import math
import numbers
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pqverify.density.families import Family, require_family
from pqverify.density.matrices import (
    Weights,
    as_class,
    as_indices,
    as_members,
    distinct_rows,
    distinct_splits,
    estimates_on,
)
from pqverify.density.metric import distances, empirical_distance
from pqverify.engine.arrays import Floats, Integers, Mask, as_reals
from pqverify.engine.errors import InputError, LimitError, PQVerifyError

MAX_TO_COVER = 2000
MAX_SOLVER_SECONDS = 10


@dataclass(frozen=True, eq=False)
class Cover:
    """`centres` has a row of labels each, and hypothesis h is stood for by row `centre_of[h]`."""

    centres: Mask
    centre_of: Integers

    @classmethod
    def nearest(cls, hypotheses: Mask, chosen: Integers, estimates: Floats) -> "Cover":
        """`estimates[c, h]` is how far h seems to be from the hypothesis `chosen[c]`."""
        return cls(hypotheses[chosen], estimates.argmin(axis=0))

    @property
    def centre_labels(self) -> Mask:
        """The labels of each hypothesis's centre."""
        return self.centres[self.centre_of]

    def lifted_distances(self, xs: Integers) -> Floats:
        """For each pair of hypotheses, the empirical distance of their centres."""
        return empirical_distance(self.centres, xs)[np.ix_(self.centre_of, self.centre_of)]


def _as_radius(radius: float) -> float:
    if not (isinstance(radius, numbers.Real) and radius >= 0):
        raise InputError(f"the radius must be a number of at least 0, not {radius!r}")
    return float(radius)


def net(estimates: ArrayLike, radius: float, members: ArrayLike | None = None) -> Integers:
    """Greedily, the members that are more than `radius` from all those kept before them.

    Parameters
    ----------
    estimates
        Distances between hypotheses, true or estimated.
    radius
        The distance within which a kept member stands for another.
    members
        One bool per hypothesis; all of them by default.

    Returns
    -------
    ndarray
        Their indices in the class.

    Raises
    ------
    InputError
        If the radius is negative, or a member's distance is not finite.

    Examples
    --------
    >>> net(distances(np.triu(np.ones((5, 4)))), 0.25).tolist()
    [0, 2, 4]
    """
    matrix = np.atleast_1d(as_reals("the estimated distances", estimates))
    mask = as_members(members, len(matrix))
    far = estimates_on(matrix, mask) > _as_radius(radius)
    uncovered, kept = np.ones(len(far), dtype=bool), []
    for position in range(len(far)):
        if uncovered[position]:
            kept.append(position)
            uncovered &= far[position]
    return np.flatnonzero(mask)[kept]


def is_cover(
    hypotheses: ArrayLike, distribution: Weights, centres: ArrayLike, radius: float
) -> bool:
    """Whether each hypothesis is within `radius` of a centre (Definition 2.6).

    Parameters
    ----------
    hypotheses
        The class: a 0/1 matrix with a row per hypothesis and a column per point.
    distribution
        Probabilities, fractions or counts, one per point.
    centres
        A list of indices into the class, or a 0/1 matrix of labels outside it.
    radius
        The largest distance from a hypothesis to its centre.

    Returns
    -------
    bool
        A hypothesis exactly `radius` away counts as covered.

    Raises
    ------
    InputError
        If the class, the distribution or the centres are malformed.
    """
    matrix, radius = as_class(hypotheses), _as_radius(radius)
    if np.ndim(centres) == 2:
        outside = as_class(centres)
        if outside.shape[1] != matrix.shape[1]:
            raise InputError(f"each centre needs {matrix.shape[1]} labels, not {outside.shape[1]}")
        gaps = distances(np.vstack([matrix, outside]), distribution)[len(matrix) :, : len(matrix)]
    else:
        gaps = distances(matrix, distribution)[as_indices("the centres", centres, len(matrix))]
    return bool((gaps <= radius).any(axis=0).all())


def smallest_cover(hypotheses: ArrayLike, distribution: Weights, radius: float) -> Integers:
    """The indices of a least cover from within the class, by integer programming.

    Parameters
    ----------
    hypotheses
        The class: a 0/1 matrix with a row per hypothesis and a column per point.
    distribution
        Probabilities, fractions or counts, one per point.
    radius
        The largest distance from a hypothesis to its centre.

    Returns
    -------
    ndarray
        The indices, in increasing order.

    Raises
    ------
    LimitError
        If it takes a solver more than 2,000 hypotheses or 10 seconds. The message bounds the size.
    """
    apart, radius = distances(hypotheses, distribution), _as_radius(radius)
    distinct = distinct_rows(apart <= radius)[0]
    near = apart[np.ix_(distinct, distinct)] <= radius
    alone = near.sum(axis=1) == 1
    rest = distinct[~alone]
    apart = apart[np.ix_(rest, rest)]
    chosen, least = net(apart, radius), len(net(apart, 2 * radius))
    if least < len(chosen):
        bounds = f"the covering number is from {alone.sum() + least} to {alone.sum() + len(chosen)}"
        chosen = _solve_set_cover(apart <= radius, bounds)
    return np.sort(np.append(distinct[alone], rest[chosen]))


def _solve_set_cover(near: Mask, bounds: str) -> Integers:
    from scipy import optimize, sparse

    if len(near) > MAX_TO_COVER:
        raise LimitError(
            f"{len(near):,} hypotheses are past the limit of {MAX_TO_COVER:,} for a least cover; "
            f"{bounds}"
        )
    solved = optimize.milp(
        np.ones(len(near)),
        integrality=1,
        bounds=(0, 1),
        constraints=(sparse.csc_array(near, dtype=float), 1, math.inf),
        options={"time_limit": MAX_SOLVER_SECONDS, "mip_rel_gap": 0},
    )
    if not solved.success:
        raise LimitError(f"no least cover within the limit of {MAX_SOLVER_SECONDS} s; {bounds}")
    return np.flatnonzero(solved.x > 0.5)


def covering_number(hypotheses: ArrayLike, distribution: Weights, radius: float) -> int:
    """The size of `smallest_cover`, and not its logarithm (Definition 2.7).

    Parameters
    ----------
    hypotheses
        The class: a 0/1 matrix with a row per hypothesis and a column per point.
    distribution
        Probabilities, fractions or counts, one per point.
    radius
        The largest distance from a hypothesis to its centre.

    Returns
    -------
    int
        The fewest hypotheses that cover the class within `radius`.

    Raises
    ------
    LimitError
        As `smallest_cover` does.

    Examples
    --------
    >>> covering_number(np.triu(np.ones((5, 4))), [1, 1, 1, 1], 0.25)
    2
    """
    return len(smallest_cover(hypotheses, distribution, radius))


def metric_entropy(family: Family, radius: float) -> int:
    """The largest covering number over a family that lists its distributions (Definition 2.8).

    Parameters
    ----------
    family
        A class with its distributions, as `make_family` gives.
    radius
        The largest distance from a hypothesis to its centre.

    Returns
    -------
    int
        The number itself, and not its logarithm.

    Raises
    ------
    InputError
        If the family holds mixtures, or every distribution.
    """
    require_family(family)
    if not family.is_list:
        raise InputError(
            "metric entropy is exact only for a list of distributions: a mixture can need a "
            "larger cover than any of its parts"
        )
    assert family.weights is not None
    return max(covering_number(family.hypotheses, row, radius) for row in family.weights)


MAX_UNKNOWNS = 2000
_PAIRS_A_ROUND = 256
_TOLERANCE = 1e-7


@dataclass(frozen=True, eq=False)
class Fit:
    """A distribution, and the most by which its distances miss the estimates."""

    distribution: Floats
    error: float


def fit(family: Family, estimates: ArrayLike, members: ArrayLike | None = None) -> Fit:
    """The family's distribution whose distances are nearest to `estimates`, in the worst pair.

    A list is enumerated. Mixtures take a linear program, which is optimal to about 1e-7.

    Parameters
    ----------
    family
        A class with its distributions, as `make_family` gives.
    estimates
        An estimate of the distance between each pair of hypotheses.
    members
        One bool per hypothesis. Only pairs of these count; all by default.

    Returns
    -------
    Fit
        The distribution, and its worst miss.

    Raises
    ------
    LimitError
        Past 2,000 unknowns: listed distributions, or points that split the class differently.

    Examples
    --------
    >>> from pqverify.density import make_family
    >>> fit(make_family([[0, 0], [0, 1]]), [[0, 0.25], [0.25, 0]]).distribution.tolist()
    [0.75, 0.25]
    """
    require_family(family)
    mask = as_members(members, family.size)
    hypotheses, wanted = family.hypotheses[mask], estimates_on(estimates, mask)

    def scored(weights: Integers) -> Fit:
        error = np.abs(distances(hypotheses, weights) - wanted).max() if mask.any() else 0
        return Fit(weights / weights.sum(), float(error))

    if not mask.any():
        return scored(family.mixture(np.array([0]), np.array([1])))
    if family.weights is not None and family.is_list:
        return min(map(scored, family.weights), key=lambda each: each.error)
    return scored(_best_mixture(family, hypotheses, wanted))


def _best_mixture(family: Family, hypotheses: Mask, wanted: Floats) -> Integers:
    """Few pairs bind at the optimum, so the program takes on only those that it misses most."""
    listed = family.distributions
    corners = distinct_splits(hypotheses) if listed is None else np.arange(len(listed))
    if len(corners) > MAX_UNKNOWNS:
        raise LimitError(
            f"the fit has {len(corners):,} unknowns, past the limit of {MAX_UNKNOWNS:,}"
        )
    first, second = np.triu_indices(len(hypotheses), 1)
    low = np.minimum(wanted, wanted.T)[first, second]
    high = np.maximum(wanted, wanted.T)[first, second]
    shares, error = np.ones(len(corners)), -np.inf
    taken = np.zeros(len(first), dtype=bool)
    while True:
        weights = family.mixture(corners, shares)
        fitted = distances(hypotheses, weights)[first, second]
        misses = np.maximum(fitted - low, high - fitted)
        missed = np.flatnonzero((misses > error + _TOLERANCE) & ~taken)
        if not len(missed):
            return weights
        taken[missed[np.argsort(-misses[missed])[:_PAIRS_A_ROUND]]] = True
        differing = hypotheses[first[taken]] != hypotheses[second[taken]]
        masses = differing[:, corners].astype(float) if listed is None else differing @ listed.T
        shares, error = _minimax(masses, low[taken], high[taken])


def _minimax(masses: Floats, low: Floats, high: Floats) -> tuple[Floats, float]:
    """The shares, summing to 1, and the least u with high - u <= masses @ shares <= low + u."""
    from scipy.optimize import milp

    unknowns, slack = masses.shape[1], np.ones((len(masses), 1))
    constraints = [
        (np.block([[masses, -slack], [-masses, -slack]]), -math.inf, np.append(low, -high)),
        (np.append(np.ones(unknowns), 0), 1, 1),
    ]
    # With no integer unknowns this is `linprog`, in half the time on a small program.
    solved = milp(np.append(np.zeros(unknowns), 1), constraints=constraints)
    if not solved.success:
        raise PQVerifyError(f"the linear program for the fit failed: {solved.message}")
    return np.maximum(solved.x[:-1], 0), float(solved.x[-1])
