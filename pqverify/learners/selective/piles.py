"""Piles of near copies among the test rows, and whether there is reason to distrust them.

An adversary piles test rows on the model's mistakes. But repeated records, grids and time series
pile up too, and dropping those costs good answers. So piles are distrusted only if they seem to sit
on mistakes, or if the table does not explain them and they are unlike random rows.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import special
from sklearn.metrics import euclidean_distances, pairwise_distances_argmin_min

from pqverify.engine.arrays import Floats, Integers, Mask
from pqverify.learners.selective.shift import spaced, to_training

# The radii that are tried, as shares of the spread of the training rows. The last is for exact
# copies. Each is at most half of the one two places before it.
_RADII = np.append(0.4 * 2 ** (-np.arange(15) / 2), [2e-4, 1e-4])
_MAX_CENTRES, _MAX_TRAINING_CENTRES = 1000, 300
# A ball stands apart if doubling its radius multiplies its rows by at most `_MAX_GROWTH`.
_MIN_ROWS, _MAX_GROWTH = 6, 1.6
# It is a pile if its density ratio is at least this, and a binomial test finds it over 1.
_MIN_RATIO, _LEVEL = 2.5, 1e-3
# A pile is sharp from this density ratio, if half of its rows are within this radius.
_SHARP_RATIO, _SHARP_RADIUS = 8.0, 0.1
# Sharp piles may hold this share of the test rows, plus twice the share of the training rows that
# lie in clusters, up to the second number. Natural shifts reached 0.2 on tables with clusters.
_USUAL_SHARE, _MAX_EXPLAINED_SHARE = 0.03, 0.25
# Piles are taken for mistakes from the first log likelihood ratio, and random up to the second.
_HARMFUL, _HARMLESS = math.log(100), -math.log(20)
# This share of the mistakes is assumed to fall anywhere, since a shift can make the model wrong
# where it is sure.
_UNFORESEEN_SHARE = 0.15
# An adversary may use only the mistakes among some such share of the rows, those that look safest.
_SAFEST_SHARES = (0.15, 0.3, 0.45, 0.6, 0.8, 1.0)
_MIN_OTHER_ROWS = 30


class _Pile(NamedTuple):
    """`rows` are positions in the test sample, and `ratio` is of test to training density."""

    centre: Floats
    radius: float
    rows: Integers
    ratio: float


def _counts(distances: Floats, radii: Floats) -> Integers:
    """For each centre, the rows within each radius."""
    return np.stack([np.count_nonzero(distances <= each, axis=1) for each in radii], axis=1)


def _clusters(centres: Floats, rows: Floats, radii: Floats) -> tuple[Integers, Mask]:
    """For each centre and each of `radii[2:]`, the rows in the ball and whether it stands apart."""
    counts = _counts(euclidean_distances(centres, rows), radii)
    inside, doubled = counts[:, 2:], counts[:, :-2]
    return inside, (inside >= _MIN_ROWS) & (doubled <= _MAX_GROWTH * inside)


def _find_piles(train: Floats, test: Floats, radii: Floats) -> list[_Pile]:
    """The most significant ball first, and then each next one that is centred outside those."""
    in_test, apart = _clusters(centres := spaced(test, _MAX_CENTRES), test, radii)
    if not (useful := apart.any(axis=1)).any():
        return []
    centres, in_test, apart, radii = centres[useful], in_test[useful], apart[useful], radii[2:]
    in_train, nearby = (_counts(each, radii) for each in to_training(centres, train))
    # A cluster that has only moved is no pile. Nor is a new one with as many rows as its neighbour,
    # such as a new person in a panel, though it is a larger share of a smaller table.
    scale = np.where(in_train, 1, max(1, len(train) / len(test)))
    in_train = np.maximum(in_train, (scale * (nearby - 1)).astype(np.int64))
    chances = special.bdtrc(in_test - 1, in_test + in_train, len(test) / (len(test) + len(train)))
    dense = in_test * len(train) >= _MIN_RATIO * in_train * len(test)
    chances[~(apart & dense)] = 1
    piles, free, left = [], np.ones(len(test), dtype=bool), chances.min(axis=1)
    while left[at := int(left.argmin())] < _LEVEL:
        radius = float(radii[size := chances[at].argmin()])
        centre = test[np.linalg.norm(test - centres[at], axis=1) <= radius].mean(axis=0)
        rows = np.flatnonzero(free & (np.linalg.norm(test - centre, axis=1) <= radius))
        left[np.linalg.norm(centres - centre, axis=1) <= radius] = left[at] = 1
        if len(rows) >= _MIN_ROWS:
            ratio = in_test[at, size] / len(test) * len(train) / (in_train[at, size] + 1)
            piles.append(_Pile(centre, radius, rows, float(ratio)))
            free[rows] = False
    return piles


def _evidence_of_harm(of_piles: Floats, of_others: Floats, safest_share: float = 1) -> float:
    """The log likelihood ratio that the piles sit on random mistakes, and not on random rows.

    The arguments are estimated chances of a mistake. A row is drawn as a mistake in proportion to
    its chance, so each pile multiplies the ratio by its own chance over the mean.
    """
    most = np.quantile(of_others, safest_share) if safest_share < 1 else np.inf
    relative = of_piles * (of_piles <= most) / np.mean(of_others * (of_others <= most))
    return float(np.log((1 - _UNFORESEEN_SHARE) * relative + _UNFORESEEN_SHARE).sum())


class Piles:
    """Balls that hold many near copies among the test rows, and far fewer training rows.

    `inside` marks the test rows in them. They are `unexplained` if more rows are in sharp piles
    than the clusters among the training rows would lead one to expect.
    """

    def __init__(self, train: Floats, test: Floats) -> None:
        spread = float(np.sqrt(train.var(axis=0).sum())) or 1.0
        self._piles = _find_piles(train, test, radii := spread * _RADII)
        self.inside, sharp = np.zeros(len(test), dtype=bool), 0.0
        for centre, _, rows, ratio in self._piles:
            self.inside[rows] = True
            width = np.median(np.linalg.norm(test[rows] - centre, axis=1))
            if ratio >= _SHARP_RATIO and width <= _SHARP_RADIUS * spread:
                sharp += len(rows) / len(test)
        self.unexplained = sharp > _USUAL_SHARE
        if self.unexplained:
            apart = _clusters(spaced(train, _MAX_TRAINING_CENTRES), train, radii)[1]
            clustered = float(apart.any(axis=1).mean())
            self.unexplained = sharp > _USUAL_SHARE + min(2 * clustered, _MAX_EXPLAINED_SHARE)

    def are_suspect(self, errors: Floats) -> bool:
        """Given the estimated chance of a mistake on each test row."""
        if not self._piles or len(of_others := errors[~self.inside]) < _MIN_OTHER_ROWS:
            return self.unexplained
        of_piles = np.array([errors[each.rows].mean() for each in self._piles])
        if not self.unexplained:
            return _evidence_of_harm(of_piles, of_others) > _HARMFUL
        return any(_evidence_of_harm(of_piles, of_others, e) > _HARMLESS for e in _SAFEST_SHARES)

    def hold(self, points: Floats) -> Mask:
        """Whether each point is in the pile whose centre is nearest to it."""
        centres, radii, _, _ = zip(*self._piles, strict=True)
        nearest, distances = pairwise_distances_argmin_min(points, np.array(centres))
        return np.asarray(distances <= np.take(radii, nearest))
