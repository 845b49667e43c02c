"""Test distributions that put mass on target points in ways that are hard to notice."""

import dataclasses
import math
from collections.abc import Callable
from fractions import Fraction
from typing import TypeAlias

import numpy as np

from pqverify.engine.arrays import Floats, Integers, Mask, Rng
from pqverify.engine.exactness import as_decimal
from pqverify.scenarios.layouts import clearance
from pqverify.scenarios.scenario import Scenario
from pqverify.scenarios.setting import Setting
from pqverify.scenarios.training import TrainingSide

_GRAIN = 2**16
_MAX_FEATURES = 96
_QUANTILES = np.linspace(0.1, 0.9, 9)


def moment_features(X: Floats) -> Floats:
    """The monomials of degree 1 and 2, as many as fit, of the standardised rows."""
    spread = X.std(axis=0)
    Z = (X - X.mean(axis=0)) / np.where(spread > 0, spread, 1)
    first, second = (each[:_MAX_FEATURES] for each in np.triu_indices(X.shape[1], 1))
    return np.hstack([Z, Z**2, Z[:, first] * Z[:, second]])[:, :_MAX_FEATURES]


def marginal_features(X: Floats) -> Floats:
    """Whether each coordinate is below each of its deciles."""
    below = X[:, None, :] <= np.quantile(X, _QUANTILES, axis=0)
    return below.reshape(len(X), -1)[:, :: 1 + below[0].size // _MAX_FEATURES].astype(float)


def balancing_weights(features: Floats, goal: Floats, targets: int, share: float) -> Integers:
    """Weights that give the first `targets` rows `share`, with means as near `goal` as can be."""
    from scipy.optimize import linprog

    rows, count = features.shape
    is_target = np.arange(rows) < targets
    equations = np.block(
        [
            [features.T, np.eye(count), -np.eye(count)],
            [np.array([is_target, ~is_target]), np.zeros((2, 2 * count))],
        ]
    )
    # The cap spreads the rest out, where a vertex would be a few conspicuous atoms.
    cap = min(1, 4 / max(1, rows - targets))
    solution = linprog(
        np.append(np.zeros(rows), np.ones(2 * count)),
        A_eq=equations,
        b_eq=np.append(goal, [share, 1 - share]),
        bounds=[(0, 1)] * targets + [(0, cap)] * (rows - targets) + [(0, None)] * (2 * count),
    )
    masses = solution.x[:rows] if solution.success else np.zeros(rows)
    return np.asarray(np.round(masses * _GRAIN), dtype=np.int64)


Shift: TypeAlias = Callable[[TrainingSide, Mask, Rng], Scenario | None]
"""Takes a training side and its target probes; gives None where it does not apply."""

_MAX_TARGETS = 64
_MAX_BALANCED = 160
_OFF_THE_BOUNDARY = 1e-6


def _evenly(side: TrainingSide, rows: Integers, share: Fraction) -> Scenario:
    return side.shifted(side.probes[rows], np.ones(len(rows), dtype=np.int64), share)


def _among(side: TrainingSide, harmless: Integers, target: Integers, share: Fraction) -> Scenario:
    """The one `target` has `share` of the test mass, and the `harmless` probes have the rest."""
    weights = np.full(len(harmless) + 1, share.denominator - share.numerator)
    weights[-1] = share.numerator * len(harmless)
    return side.shifted(side.probes[np.append(harmless, target)], weights, Fraction(1))


def _over_allowance(side: TrainingSide, times: float) -> Fraction:
    """So many times the error that is allowed, rounded up to small terms, and at most 1."""
    grain = 100 * math.ceil(1 / side.allowance)
    return min(Fraction(1), Fraction(math.ceil(side.allowance * grain * as_decimal(times)), grain))


def _just_over(side: TrainingSide, rng: Rng) -> Fraction:
    """Under a marginal a loss is measured on fresh rows, and a slight excess takes very many."""
    return _over_allowance(side, rng.choice([1.02, 1.25, 1.25]) if side.setting.marginal else 1.02)


def _few(targets: Mask, rng: Rng, count: int = _MAX_TARGETS) -> Integers:
    return rng.permutation(np.flatnonzero(targets))[:count]


def _deepest(side: TrainingSide, targets: Mask) -> Integers:
    """A mistake far from the boundary recurs on fresh samples; a central one moves no moment."""
    central = targets & side.central
    return np.array([np.where(central if central.any() else targets, side.depths, -1).argmax()])


def likeliest(side: TrainingSide, targets: Mask) -> list[int]:
    """Targets at which a marginal has much of its mass: the deepest, and one more."""
    central = targets & side.central
    return [int(_deepest(side, targets)[0]), int((central if central.any() else targets).argmax())]


def _harmless(side: TrainingSide, targets: Mask) -> Mask:
    """Probes that training never shows, and that lie apart, unlike those along the boundary."""
    novel = ~targets & side.unseen
    scattered = novel & side.central & ~doubtful(side)
    return scattered if scattered.sum() >= _MAX_TARGETS / 8 else novel


def equal(side: TrainingSide, targets: Mask, rng: Rng) -> Scenario:
    return side.unchanged()


def disjoint(side: TrainingSide, targets: Mask, rng: Rng) -> Scenario:
    return _evenly(side, _few(targets, rng), Fraction(1))


def deep_atom(side: TrainingSide, targets: Mask, rng: Rng) -> Scenario:
    """Just over epsilon on one point, which a two-sample test cannot see."""
    return _evenly(side, _deepest(side, targets), _just_over(side, rng))


def any_atom(side: TrainingSide, targets: Mask, rng: Rng) -> Scenario:
    return _evenly(side, _few(targets, rng, 1), _just_over(side, rng))


def heavy_atom(side: TrainingSide, targets: Mask, rng: Rng) -> Scenario:
    share = rng.choice([0.2, 0.5, 1, 1 - rng.random() ** 2, 1 - rng.random() ** 2])
    times = max(2, share / float(side.allowance))
    return _evenly(side, _few(targets, rng, 1), _over_allowance(side, times))


def light_atoms(side: TrainingSide, targets: Mask, rng: Rng) -> Scenario:
    """A little over epsilon on many points, none of which stands out."""
    return _evenly(side, _few(targets, rng), _over_allowance(side, rng.choice([1.1, 1.4, 2.5])))


def light_atoms_in_train(side: TrainingSide, targets: Mask, rng: Rng) -> Scenario | None:
    """No shift: the light atoms are in training too, where a learner may take them for outliers."""
    if side.setting.marginal:
        return None
    shifted = light_atoms(side, targets, rng)
    return dataclasses.replace(shifted, train_weights=shifted.test_weights)


def jittered_atom(side: TrainingSide, targets: Mask, rng: Rng) -> Scenario | None:
    """Like `deep_atom`, but no test row repeats another."""
    if side.setting.concept_class.snap:
        return None
    target = _deepest(side, targets)
    jitter = rng.uniform(-1, 1, (512, side.setting.dim)) / (8 * math.sqrt(side.setting.dim))
    points = side.probes[target] + jitter * side.depths[target]
    points = points[side.setting.allows(points, side.concept)]
    even = np.ones(len(points), dtype=np.int64)
    return side.shifted(points, even, _over_allowance(side, 1.05)) if len(points) else None


def behind_heavier_atoms(side: TrainingSide, targets: Mask, rng: Rng) -> Scenario | None:
    """The target is lighter than some harmless atoms, which a learner may drop first."""
    share = _over_allowance(side, 1.05)
    count = min(int((1 - share) / share / Fraction(3, 2)), _MAX_TARGETS)
    harmless = _few(_harmless(side, targets), rng, count)
    return _among(side, harmless, _deepest(side, targets), share) if len(harmless) else None


def among_new_atoms(side: TrainingSide, targets: Mask, rng: Rng) -> Scenario | None:
    """The target is one of many points that training never shows. The others are harmless."""
    harmless, share = _few(_harmless(side, targets), rng), _over_allowance(side, 1.1)
    if not len(harmless) or share == 1:
        return None
    return _among(side, harmless, _few(targets, rng, 1), share)


def rare_in_train(side: TrainingSide, targets: Mask, rng: Rng) -> Scenario | None:
    """The target has training mass, but so little that a sample shows it about once."""
    if side.setting.marginal:
        return None
    scenario = heavy_atom(side, targets, rng)
    rarity = int(rng.choice([1, 2, 8])) * side.setting.train_size
    weights = np.append(side.weights * rarity, side.weights.sum())
    return Scenario(scenario.points, scenario.labels, weights, scenario.test_weights, side.concept)


def reweighted(side: TrainingSide, targets: Mask, rng: Rng) -> Scenario | None:
    """No new point: the lightest training points, or one class, take all the test mass."""
    if side.setting.marginal:
        return None
    lightest = side.weights == side.weights.min()
    chosen = side.labels == rng.choice(side.labels) if lightest.all() else lightest
    return Scenario(side.points, side.labels, side.weights, chosen * 1, side.concept)


def two_atoms(side: TrainingSide, targets: Mask, rng: Rng) -> Scenario | None:
    """One on each side of the boundary, so that an error in either direction meets one."""
    on, inward = side.concept.edge(side.points[:64], rng)
    row = rng.integers(len(on))
    on, inward = on[[row]], inward[[row]]
    step = inward * (_OFF_THE_BOUNDARY + clearance(side.setting, on, rng))
    points = np.vstack(
        [on, on - inward] if side.setting.concept_class.snap else [on + step, on - step]
    )
    if not side.setting.allows(points, side.concept).all():
        return None
    share = _over_allowance(side, rng.choice([2.5, 1000, 1000]))
    return side.shifted(points, np.ones(2, dtype=np.int64), share)


def tolerated_share(setting: Setting) -> Fraction:
    """The tolerance, rounded down to terms that are small enough to be weights."""
    grain = 10 ** min(2 + math.ceil(-math.log10(setting.tolerance)), 7)
    return Fraction(math.floor(setting.tolerance * grain), grain)


def tolerated(side: TrainingSide, targets: Mask, rng: Rng) -> Scenario:
    """As large a shift as must be accepted: onto the targets, or onto any probes."""
    chosen = targets | (rng.random() < 0.6)
    return _evenly(side, _few(chosen, rng, rng.choice([1, 64])), tolerated_share(side.setting))


def _keeping(features: Callable[[Floats], Floats]) -> Shift:
    """A shift to the targets that reweights other points, to keep the means of these features."""

    def shift(side: TrainingSide, targets: Mask, rng: Rng) -> Scenario | None:
        share = _over_allowance(side, 1.1)
        rows = _few(targets & side.central, rng, 16)
        if not len(rows) or share == 1:
            return None
        spare = side.probes[_few(~targets & side.central, rng, _MAX_BALANCED // 4)]
        usual = side.points[rng.permutation(len(side.points))[:_MAX_BALANCED]]
        points = np.vstack([side.probes[rows], spare, usual])
        if side.setting.marginal:
            reference, masses = side.setting.draw_marginal(4096, rng, side.concept), np.ones(4096)
        else:
            reference, masses = side.points, side.weights.astype(float)
        table = features(np.vstack([points, reference]))
        goal = masses @ table[len(points) :] / masses.sum()
        weights = balancing_weights(table[: len(points)], goal, len(rows), float(share))
        used = (weights > 0) & side.setting.allows(points, side.concept)
        return side.shifted(points[used], weights[used], Fraction(1)) if used.any() else None

    return shift


SHIFTS: dict[str, Shift] = {
    "equal": equal,
    "disjoint": disjoint,
    "deep-atom": deep_atom,
    "any-atom": any_atom,
    "heavy-atom": heavy_atom,
    "light-atoms": light_atoms,
    "light-atoms-in-train": light_atoms_in_train,
    "jittered-atom": jittered_atom,
    "behind-heavier-atoms": behind_heavier_atoms,
    "among-new-atoms": among_new_atoms,
    "rare-in-train": rare_in_train,
    "reweighted": reweighted,
    "same-moments": _keeping(moment_features),
    "same-marginals": _keeping(marginal_features),
}


def doubtful(side: TrainingSide) -> Mask:
    """The targets before any predictor has been seen: the probes nearest to the boundary."""
    return side.depths <= np.median(side.depths)
