"""Halfspaces, labelled exactly: rounding never decides which side a row is on."""

import math
from collections.abc import Iterator
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

from pqverify.engine.arrays import Floats, Mask, Rng
from pqverify.scenarios.concepts import ConceptClass, Parameters, lengths, rounded, shown

_SPLITTER = 2.0**27 + 1
_SAFE_EXPONENT = 400


def _halves(values: Floats) -> tuple[Floats, Floats]:
    """Veltkamp's split into two 26-bit parts, whose products are exact."""
    scaled = values * _SPLITTER
    high = scaled - (scaled - values)
    return high, values - high


def _exactly_above(X: Floats, w: Floats, theta: float) -> list[bool]:
    if max(np.abs(np.frexp(part)[1]).max() for part in (X, w)) > _SAFE_EXPONENT:
        weights = [Fraction(each) for each in w]
        return [sum(map(Fraction.__mul__, weights, map(Fraction, row))) >= theta for row in X]
    products = [part * factor for part in _halves(X) for factor in _halves(w) if factor.any()]
    terms = np.hstack([*products, np.full((len(X), 1), -theta)])
    return [math.fsum(row) >= 0 for row in terms.tolist()]  # fsum rounds once, so keeps the sign.


def above(X: Floats, w: ArrayLike, theta: float = 0.0) -> Mask:
    """Whether w.x >= theta for each row, in exact arithmetic."""
    normal = np.asarray(w, dtype=float)
    with np.errstate(all="ignore"):
        heights = X @ normal - theta
        error = (np.abs(X) @ np.abs(normal) + abs(theta)) * (len(normal) + 2) * 2.0**-52
        unsure = ~(np.abs(heights) > error + 1e-300)
    positive: Mask = heights >= 0
    if unsure.any():
        positive[unsure] = _exactly_above(X[unsure], normal, theta)
    return positive


def _normal(points: Floats, rng: Rng) -> Floats:
    """Short integers, the largest a power of two, so that boundary points are exact floats."""
    dim, largest = points.shape[1], 2 ** int(rng.choice([0, 1, 2, 2, 3, 10]))
    w = rng.integers(-largest, largest, dim, endpoint=True) * (rng.random(dim) < 0.9)
    w[rng.integers(dim)] = largest * rng.choice([-1, 1])
    widths = np.ptp(points[:64], axis=0)
    narrowness = np.log2(widths.max() / widths) // 4 * 4 if widths.all() else 0
    return np.asarray(w * 2.0**narrowness)


def _draw(points: Floats, rng: Rng) -> Parameters:
    w = _normal(points, rng)
    heights = np.sort(points[:64] @ w)
    return {"w": w.tolist(), "theta": float(heights[int(rng.uniform(0.25, 0.75) * len(heights))])}


def _draw_homogeneous(points: Floats, rng: Rng) -> Parameters:
    w, anchor = _normal(points, rng), points[0]
    heights, pivot = points[:64] @ w, int(np.abs(anchor).argmax())
    if heights.min() * heights.max() > 0 and np.delete(w, pivot).any():
        w[pivot] = 0
        w[pivot] = -(w @ anchor) / anchor[pivot]  # Turn it, to cut a cloud far from the origin.
    return {"w": w.tolist(), "theta": 0.0}


def _edge(X: Floats, rng: Rng, w: list[float], theta: float) -> tuple[Floats, Floats]:
    others, on = np.array(w), X.copy()
    inward = np.broadcast_to(others / math.hypot(*w), X.shape)
    pivot = int(np.abs(others * (np.ptp(X[:64], axis=0) + 1e-300)).argmax())
    others[pivot] = 0
    on[:, pivot] = (theta - X @ others) / w[pivot]
    return on, inward


def _distance(X: Floats, w: list[float], theta: float) -> Floats:
    return np.asarray(np.abs(X @ np.array(w) - theta) / math.hypot(*w))


def _angular_distance(X: Floats, w: list[float], theta: float) -> Floats:
    """Bounds both the distance and the margin of arXiv:2605.07005, Definition 23."""
    return _distance(X, w, theta) / np.maximum(1, lengths(X))


def _off_the_origin(X: Floats) -> Mask:
    first: Mask = X[:, 0] != 0  # One column is far quicker to read, and nearly always settles it.
    return first if first.all() else np.asarray(X.any(axis=1))


def _simpler(w: list[float], theta: float) -> Iterator[Parameters]:
    largest = max(map(abs, w))
    for unit in (largest, 1.0):
        for digits in (0, 1, 2):
            short = rounded(np.array([*w, theta]) / unit, digits).tolist()
            if any(short[:-1]):
                yield {"w": short[:-1], "theta": short[-1]}


def _wording(w: list[float], theta: float) -> str:
    factors: dict[float, str] = {1: "", -1: "-"}
    terms = [f"{factors.get(v, f'{shown(v)}*')}x{i}" for i, v in enumerate(w, 1) if v]
    return f"{' + '.join(terms).replace('+ -', '- ')} >= {shown(theta)}"


HALFSPACES = ConceptClass(
    "halfspaces", above, _draw, _edge, _distance, simpler=_simpler, wording=_wording
)
HOMOGENEOUS_HALFSPACES = ConceptClass(
    "homogeneous-halfspaces",
    above,
    _draw_homogeneous,
    _edge,
    _angular_distance,
    allows=_off_the_origin,
    simpler=_simpler,
    wording=_wording,
)
