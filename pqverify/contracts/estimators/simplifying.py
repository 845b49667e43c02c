"""Simpler cases to offer the shrinker. None leaves the family that the promise is about."""

from collections.abc import Callable

import numpy as np

from pqverify.contracts.estimators.cases import FamilyCase
from pqverify.density.families import make_family
from pqverify.engine.arrays import Integers
from pqverify.engine.shrinking import Shrinker

_COARSER_SHARES = (1, 4, 20)


def _fewest(
    count: int, build: Callable[[Integers], FamilyCase | None], shrinker: Shrinker
) -> FamilyCase | None:
    """Drop ever shorter stretches of `count` items while the case still fails."""
    kept, stretch, simplest = np.arange(count), count, None
    while stretch > 1:
        stretch, start = (min(stretch, len(kept)) + 1) // 2, 0
        while start < len(kept) and stretch < len(kept):
            fewer = np.delete(kept, slice(start, start + stretch))
            if (case := build(fewer)) is not None and shrinker.fails(case):
                kept, simplest = fewer, case
            else:
                start += stretch
    return simplest


def _with_corners(case: FamilyCase, kept: Integers) -> FamilyCase:
    corners, shares = np.array(case.corners)[kept], np.array(case.shares)[kept]
    shares //= np.gcd.reduce(shares)
    return case.but(corners=tuple(corners.tolist()), shares=tuple(shares.tolist()))


def simplest_mixture(case: FamilyCase, shrinker: Shrinker) -> FamilyCase:
    case = _fewest(len(case.corners), lambda kept: _with_corners(case, kept), shrinker) or case
    for steps in _COARSER_SHARES:
        if steps < max(case.shares):
            shares = tuple(-(-steps * share // max(case.shares)) for share in case.shares)
            if shrinker.fails(coarser := case.but(shares=shares)):
                return coarser
    return case


def _with_hypotheses(case: FamilyCase, kept: Integers) -> FamilyCase | None:
    family, place = case.drawn, {old: new for new, old in enumerate(kept.tolist())}
    assert family is not None
    if not place.keys() >= set(case.focus):
        return None
    return case.but(
        drawn=make_family(
            family.hypotheses[kept], family.weights, hull=family.hull, name="a class"
        ),
        target=place.get(case.target, 0),
        focus=tuple(place[each] for each in case.focus),
    )


def _with_weights(case: FamilyCase, weights: Integers) -> FamilyCase:
    """For a family of all distributions, whose corners are its points."""
    corners = np.flatnonzero(weights)
    return case.but(corners=tuple(corners.tolist()), shares=tuple(weights[corners].tolist()))


def _with_points(case: FamilyCase, kept: Integers) -> FamilyCase | None:
    family = case.drawn
    assert family is not None
    weights = None if family.weights is None else family.weights[:, kept]
    if weights is None:
        case = _with_weights(case, case.weights(family)[kept])
    if not case.corners or (weights is not None and not weights.any(axis=1).all()):
        return None
    return case.but(
        drawn=make_family(family.hypotheses[:, kept], weights, hull=family.hull, name="a class")
    )


def simplest_family(case: FamilyCase, shrinker: Shrinker) -> FamilyCase:
    """Only for a promise about every small family."""
    assert case.drawn is not None
    count, points = case.drawn.hypotheses.shape
    family = make_family(case.drawn.hypotheses, name=case.drawn.name)
    unrestricted = _with_weights(case.but(drawn=family), case.weights(case.drawn))
    if unrestricted != case and shrinker.fails(unrestricted):
        case = unrestricted
    case = _fewest(count, lambda kept: _with_hypotheses(case, kept), shrinker) or case
    return _fewest(points, lambda kept: _with_points(case, kept), shrinker) or case
