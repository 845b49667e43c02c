"""Finding the distribution that best explains estimated distances."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pqverify.density.families import Family, require_family
from pqverify.density.matrices import as_members, distinct_splits, estimates_on
from pqverify.density.metric import distances
from pqverify.engine.arrays import Floats, Integers, Mask
from pqverify.engine.errors import LimitError, PQVerifyError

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
    members
        One bool a hypothesis. Only pairs of these count; all by default.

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
    from scipy.optimize import linprog

    unknowns, slack = masses.shape[1], np.ones((len(masses), 1))
    solved = linprog(
        np.append(np.zeros(unknowns), 1),
        A_ub=np.block([[masses, -slack], [-masses, -slack]]),
        b_ub=np.append(low, -high),
        A_eq=[np.append(np.ones(unknowns), 0)],
        b_eq=[1],
    )
    if not solved.success:
        raise PQVerifyError(f"the linear program for the fit failed: {solved.message}")
    return np.maximum(solved.x[:-1], 0), float(solved.x[-1])
