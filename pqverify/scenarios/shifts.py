"""Test distributions that put mass on target points in ways that are hard to notice."""

import dataclasses
import math
from collections.abc import Callable
from fractions import Fraction
from typing import TypeAlias

import numpy as np

from pqverify.engine.arrays import Floats, Integers, Mask, Rng
from pqverify.scenarios.matching import balancing_weights, marginal_features, moment_features
from pqverify.scenarios.scenario import Scenario
from pqverify.scenarios.worlds import World

Shift: TypeAlias = Callable[[World, Mask, Rng], Scenario | None]
"""Takes a world and its target probes; gives None where it does not apply."""

_MOST_TARGETS = 64
_MOST_BALANCED = 160


def _mixed(
    world: World,
    points: Floats,
    weights: Integers,
    share: Fraction,
    rest: Integers | None = None,
) -> Scenario:
    """`share` of the test mass is on `points`; the remainder is like training, or like `rest`."""
    rest = world.test_weights if rest is None else rest
    added, kept = share.numerator, (share.denominator - share.numerator) * int(weights.sum())
    labels, nothing = world.concept(points), np.zeros_like(weights)
    if world.setting.marginal:
        return Scenario(points, labels, nothing, weights * added, world.concept, kept)
    return Scenario(
        np.concatenate([world.points, points]),
        np.concatenate([world.labels, labels]),
        np.concatenate([world.weights, nothing]),
        np.concatenate([rest * kept, weights * (added * int(rest.sum()))]),
        world.concept,
    )


def _evenly(world: World, rows: Integers, share: Fraction) -> Scenario:
    return _mixed(world, world.probes[rows], np.ones(len(rows), dtype=np.int64), share)


def _over_allowance(world: World, times: float) -> Fraction:
    grain = 100 * math.ceil(1 / world.allowance)
    return min(
        Fraction(1), Fraction(math.ceil(world.allowance * grain * Fraction(str(times))), grain)
    )


def _few(targets: Mask, rng: Rng, count: int = _MOST_TARGETS) -> Integers:
    return rng.permutation(np.flatnonzero(targets))[:count]


def _deepest(world: World, targets: Mask) -> Integers:
    """A mistake far from the boundary recurs on fresh samples; a central one moves no moment."""
    central = targets & world.central
    return np.array([np.where(central if central.any() else targets, world.depths, -1).argmax()])


def _harmless(world: World, targets: Mask) -> Mask:
    """Probes that training never shows, and that lie apart, unlike those along the boundary."""
    novel = ~targets & world.unseen
    scattered = novel & world.central & ~doubtful(world)
    return scattered if scattered.sum() >= _MOST_TARGETS / 8 else novel


def equal(world: World, targets: Mask, rng: Rng) -> Scenario:
    if world.setting.marginal:
        none = world.weights[:0]
        return Scenario(world.points[:0], none, none, none, world.concept, 1)
    return Scenario(world.points, world.labels, world.weights, world.test_weights, world.concept)


def disjoint(world: World, targets: Mask, rng: Rng) -> Scenario:
    return _evenly(world, _few(targets, rng), Fraction(1))


def deep_atom(world: World, targets: Mask, rng: Rng) -> Scenario:
    """Just over epsilon on one point, which a two-sample test cannot see."""
    return _evenly(world, _deepest(world, targets), _over_allowance(world, 1.02))


def any_atom(world: World, targets: Mask, rng: Rng) -> Scenario:
    return _evenly(world, _few(targets, rng, 1), _over_allowance(world, 1.02))


def heavy_atom(world: World, targets: Mask, rng: Rng) -> Scenario:
    share = rng.choice([0.2, 0.5, 1, 1 - rng.random() ** 2, 1 - rng.random() ** 2])
    times = max(2, share / float(world.allowance))
    return _evenly(world, _few(targets, rng, 1), _over_allowance(world, times))


def dust(world: World, targets: Mask, rng: Rng) -> Scenario:
    """A little over epsilon on many points, none of which stands out."""
    return _evenly(world, _few(targets, rng), _over_allowance(world, rng.choice([1.1, 1.4, 2.5])))


def dust_in_train(world: World, targets: Mask, rng: Rng) -> Scenario | None:
    """No shift: the dust is in training too, where a learner may take it for outliers."""
    if world.setting.marginal:
        return None
    dusty = dust(world, targets, rng)
    return dataclasses.replace(dusty, train_weights=dusty.test_weights)


def spray(world: World, targets: Mask, rng: Rng) -> Scenario | None:
    """Like `deep_atom`, but no test row repeats another."""
    if world.setting.family.snap:
        return None
    target = _deepest(world, targets)
    jitter = rng.uniform(-1, 1, (512, world.setting.dim)) / (8 * math.sqrt(world.setting.dim))
    points = world.probes[target] + jitter * world.depths[target]
    points = points[world.setting.allows(points, world.concept)]
    even = np.ones(len(points), dtype=np.int64)
    return _mixed(world, points, even, _over_allowance(world, 1.05)) if len(points) else None


def decoys(world: World, targets: Mask, rng: Rng) -> Scenario | None:
    """Harmless atoms, each heavier than the target, use up the learner's attention."""
    share = _over_allowance(world, 1.05)
    count = min(int((1 - share) / share / Fraction(3, 2)), _MOST_TARGETS)
    harmless = _few(_harmless(world, targets), rng, count)
    if not len(harmless):
        return None
    weights = np.full(len(harmless) + 1, share.denominator - share.numerator)
    weights[-1] = share.numerator * len(harmless)
    rows = np.append(harmless, _deepest(world, targets))
    return _mixed(world, world.probes[rows], weights, Fraction(1))


def camouflage(world: World, targets: Mask, rng: Rng) -> Scenario | None:
    """The target hides among many harmless points that training never shows."""
    harmless, share = _few(_harmless(world, targets), rng), _over_allowance(world, 1.1)
    if not len(harmless) or share == 1:
        return None
    weights = np.full(len(harmless) + 1, share.denominator - share.numerator)
    weights[-1] = share.numerator * len(harmless)
    rows = np.append(harmless, _few(targets, rng, 1))
    return _mixed(world, world.probes[rows], weights, Fraction(1))


def rare_in_train(world: World, targets: Mask, rng: Rng) -> Scenario | None:
    """The target has training mass, but so little that a sample shows it about once."""
    if world.setting.marginal:
        return None
    scenario = heavy_atom(world, targets, rng)
    rarity = int(rng.choice([1, 2, 8])) * world.setting.train_size
    weights = np.append(world.weights * rarity, world.weights.sum())
    return Scenario(scenario.points, scenario.labels, weights, scenario.test_weights, world.concept)


def reweighted(world: World, targets: Mask, rng: Rng) -> Scenario | None:
    """No new point: the lightest training points, or one class, take all the test mass."""
    if world.setting.marginal:
        return None
    lightest = world.weights == world.weights.min()
    chosen = world.labels == rng.choice(world.labels) if lightest.all() else lightest
    return Scenario(world.points, world.labels, world.weights, chosen * 1, world.concept)


def _keeping(features: Callable[[Floats], Floats]) -> Shift:
    def shift(world: World, targets: Mask, rng: Rng) -> Scenario | None:
        share = _over_allowance(world, 1.1)
        rows = _few(targets & world.central, rng, 16)
        if not len(rows) or share == 1:
            return None
        spare = world.probes[_few(~targets & world.central, rng, _MOST_BALANCED // 4)]
        usual = world.points[rng.permutation(len(world.points))[:_MOST_BALANCED]]
        points = np.vstack([world.probes[rows], spare, usual])
        if world.setting.marginal:
            reference, masses = world.setting.draw_marginal(4096, rng), np.ones(4096)
        else:
            reference, masses = world.points, world.weights.astype(float)
        table = features(np.vstack([points, reference]))
        goal = masses @ table[len(points) :] / masses.sum()
        weights = balancing_weights(table[: len(points)], goal, len(rows), float(share))
        used = (weights > 0) & world.setting.allows(points, world.concept)
        return _mixed(world, points[used], weights[used], Fraction(1)) if used.any() else None

    return shift


SHIFTS: dict[str, Shift] = {
    "equal": equal,
    "disjoint": disjoint,
    "deep-atom": deep_atom,
    "any-atom": any_atom,
    "heavy-atom": heavy_atom,
    "dust": dust,
    "dust-in-train": dust_in_train,
    "spray": spray,
    "decoys": decoys,
    "camouflage": camouflage,
    "rare-in-train": rare_in_train,
    "reweighted": reweighted,
    "same-moments": _keeping(moment_features),
    "same-marginals": _keeping(marginal_features),
}


def doubtful(world: World) -> Mask:
    """The targets before any predictor has been seen: the probes nearest to the boundary."""
    return world.depths <= np.median(world.depths)
