"""Training points: their shapes and scales, how they lie against the boundary, their weights."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from pqverify.engine.arrays import Floats, Integers, Mask, Rng
from pqverify.scenarios.concepts import Concept, lengths
from pqverify.scenarios.setting import Setting

# On this grid a halfspace with short integer weights has boundary points that are exact floats.
_GRID = 2.0**20


def _lattice(size: int, dim: int, rng: Rng) -> Floats:
    reach = int(rng.choice([2, 4, 8] if dim > 1 else [4, 8, 32]))
    return rng.integers(-reach, reach, (size, dim), endpoint=True).astype(float)


def _clusters(size: int, dim: int, rng: Rng) -> Floats:
    centres = rng.uniform(-3, 3, (rng.integers(2, 7), dim))
    members = rng.integers(len(centres), size=size)
    widths = 2.0 ** rng.integers(-7, 0, (len(centres), 1))
    return np.asarray(centres[members] + widths[members] * rng.standard_normal((size, dim)))


def _sphere(size: int, dim: int, rng: Rng) -> Floats:
    rows = rng.standard_normal((size, max(dim, 2)))
    return (rows / lengths(rows)[:, None])[:, :dim]


def _one_hot(size: int, dim: int, rng: Rng) -> Floats:
    return np.eye(dim + 1, dim)[rng.integers(dim + 1, size=size)]


def _sparse(size: int, dim: int, rng: Rng) -> Floats:
    return _one_hot(size, dim, rng) * rng.uniform(-2, 2, (size, 1))


SHAPES: dict[str, Callable[[int, int, Rng], Floats]] = {
    "lattice": _lattice,
    "uniform": lambda size, dim, rng: rng.uniform(-2, 2, (size, dim)),
    "gaussian": lambda size, dim, rng: rng.standard_normal((size, dim)),
    "clusters": _clusters,
    "sphere": _sphere,
    "heavy-tails": lambda size, dim, rng: rng.standard_cauchy((size, dim)).clip(-1e4, 1e4),
    "one-hot": _one_hot,
    "sparse": _sparse,
}


def _low_rank(cloud: Floats, rng: Rng) -> Floats:
    dim = cloud.shape[1]
    rank = int(rng.integers(1, max(2, dim)))
    mixing = np.hstack([np.eye(rank), rng.integers(-1, 2, (rank, dim - rank))])
    return np.asarray(cloud[:, :rank] @ mixing[:, rng.permutation(dim)])


def _constant_column(cloud: Floats, rng: Rng) -> Floats:
    dim = cloud.shape[1]
    frozen = rng.permutation(dim) < rng.integers(min(1, dim - 1), dim)
    return np.where(frozen, rng.integers(2, size=dim), cloud)


def _offset(cloud: Floats, rng: Rng) -> Floats:
    centre = rng.choice([-1, 1, 1], cloud.shape[1]) * 2.0 ** rng.choice([7, 19, 19])
    return np.asarray(centre + cloud * 2.0 ** rng.choice([0, -6, -10]))


# A frame moves and scales a cloud, or takes some of its dimensions away.
FRAMES: dict[str, Callable[[Floats, Rng], Floats]] = {
    "unit": lambda cloud, rng: cloud,
    "low-rank": _low_rank,
    "tiny": lambda cloud, rng: cloud * 2.0 ** rng.choice([-14, -30, -45, -45]),
    "offset": _offset,
    "huge": lambda cloud, rng: cloud * 2.0 ** rng.choice([8, 16]),
    "stretched": lambda cloud, rng: cloud * 2.0 ** rng.integers(-16, 12, cloud.shape[1]),
    "constant-column": _constant_column,
}
_DISCRETE_FRAMES = ("low-rank", "constant-column")


def draw_cloud(shape: str, frame: str, size: int, dim: int, rng: Rng, *, discrete: bool) -> Floats:
    cloud = np.round(SHAPES[shape](size, dim, rng) * _GRID) / _GRID
    if discrete and shape != "one-hot":
        cloud += rng.choice([0.5, 0.5, -0.8, 1.8])  # Fair, sparse or dense bits, once snapped.
    return cloud if discrete and frame not in _DISCRETE_FRAMES else FRAMES[frame](cloud, rng)


@dataclass(frozen=True)
class Cloud:
    """The points from which a layout picks the training points, and the concept that cuts them."""

    points: Floats
    concept: Concept
    setting: Setting


Layout: TypeAlias = Callable[[Cloud, Rng], tuple[Floats, Mask]]
"""Gives points, and which of them training never sees."""


def clearance(setting: Setting, on: Floats, rng: Rng) -> Floats | float:
    """The least step off the boundary that a stated margin, absolute or angular, allows."""
    if not setting.margin:
        return 0.0
    angular = 1.2 * np.maximum(1, lengths(on))
    return setting.margin * np.where(rng.random(len(on)) < 0.5, 1 + 1e-6, angular)[:, None]


def _all_seen(points: Floats) -> tuple[Floats, Mask]:
    return points, np.zeros(len(points), dtype=bool)


def _near(cloud: Cloud, side: Mask, rng: Rng) -> Mask:
    """Half or more of the points of `side`: those nearest to the boundary."""
    if side.sum() < 2:
        return np.zeros_like(side)
    distance = cloud.concept.distance(cloud.points, rng)
    ranked = np.sort(distance[side])
    return np.asarray(side & (distance < ranked[int(rng.uniform(0.5, 0.85) * len(ranked))]))


def _gap(cloud: Cloud, rng: Rng) -> tuple[Floats, Mask]:
    """Empty on one side only, so that the middle of the gap is the wrong guess."""
    side = cloud.concept(cloud.points) == rng.choice([1, 1, -1])
    return cloud.points, _near(cloud, side, rng)


def _two_sided_gap(cloud: Cloud, rng: Rng) -> tuple[Floats, Mask]:
    positive = cloud.concept(cloud.points) > 0
    return cloud.points, _near(cloud, positive, rng) | _near(cloud, ~positive, rng)


def _one_class(cloud: Cloud, rng: Rng) -> tuple[Floats, Mask]:
    hidden = cloud.concept(cloud.points) == rng.choice([1, 1, -1])
    return cloud.points, hidden & ~hidden.all()


def _remote(cloud: Cloud, rng: Rng) -> tuple[Floats, Mask]:
    """A tiny cluster, which tells nothing of how far off the boundary is."""
    centre = cloud.points[cloud.concept.distance(cloud.points, rng).argmax()]
    hidden = np.arange(len(cloud.points)) % 2 == 1
    cluster = centre + (cloud.points - centre) * 2.0 ** rng.choice([-6, -12, -20])
    return np.where(hidden[:, None], cloud.points, cluster), hidden


def _boundary(cloud: Cloud, rng: Rng) -> tuple[Floats, Mask]:
    """Many points lie on the boundary, or as near as a margin allows."""
    on, inward = cloud.concept.edge(cloud.points, rng)
    moved = rng.random((len(on), 1)) < rng.choice([0.3, 0.5, 0.9])
    if rng.random() < 0.7:  # Only part of the boundary, so that the mass is not symmetric.
        along = on @ rng.standard_normal((on.shape[1], 1))
        moved &= along >= np.sort(along[:64, 0])[48]
    return _all_seen(np.where(moved, on + inward * clearance(cloud.setting, on, rng), cloud.points))


def _slab(cloud: Cloud, rng: Rng) -> tuple[Floats, Mask]:
    """Every point is very near to the boundary, on its own side."""
    on, inward = cloud.concept.edge(cloud.points, rng)
    sides = cloud.concept(cloud.points)[:, None]
    if cloud.setting.concept_class.snap:
        return _all_seen(on - inward * (sides < 0))
    thinned = on + (cloud.points - on) * 2.0 ** rng.choice([-7, -20, -36, -36])
    return _all_seen(thinned + inward * sides * clearance(cloud.setting, on, rng))


LAYOUTS: dict[str, Layout] = {
    "plain": lambda cloud, rng: _all_seen(cloud.points),
    "gap": _gap,
    "one-class": _one_class,
    "boundary": _boundary,
    "slab": _slab,
    "two-sided-gap": _two_sided_gap,
    "remote": _remote,
}
# These hide some points from training, so they need a larger cloud.
THINNING = ("gap", "one-class", "two-sided-gap", "remote")


def _giving(chosen: Mask, share: float) -> Integers:
    """Even weights, but for the `chosen` rows, which hold about `share` together."""
    inside, outside = int(chosen.sum()), int((~chosen).sum())
    if not inside or not outside:
        return np.ones(len(chosen), dtype=np.int64)
    ratio = share / (1 - share) * outside / inside
    grain = math.ceil(16 / ratio)
    return np.where(chosen, math.ceil(ratio * grain), grain)


def _heavy_atom(labels: Integers, setting: Setting, rng: Rng) -> Integers:
    return _giving(np.arange(len(labels)) == 0, rng.choice([0.3, 0.6, 0.95]))


def _rare_class(labels: Integers, setting: Setting, rng: Rng) -> Integers:
    share = rng.choice([0.3, 1, 1, 3]) / setting.train_size
    return _giving(labels == rng.choice([1, 1, -1]), min(share, 0.5))


def _borderline(labels: Integers, setting: Setting, rng: Rng) -> Integers:
    """A class, or one atom, holds a little more than may be got wrong."""
    chosen = labels == labels[0] if rng.random() < 0.6 else np.arange(len(labels)) == 0
    return _giving(chosen, min(float(setting.epsilon) * rng.choice([1.05, 1.5]), 0.95))


def _decaying(labels: Integers, setting: Setting, rng: Rng) -> Integers:
    ranks = np.arange(1.0, len(labels) + 1)
    weights = np.ceil(min(len(labels) ** 2, 2**16) / ranks ** rng.choice([1, 2]))
    return np.asarray(weights, dtype=np.int64)


WEIGHTS: dict[str, Callable[[Integers, Setting, Rng], Integers]] = {
    "even": lambda labels, setting, rng: np.ones(len(labels), dtype=np.int64),
    "heavy-atom": _heavy_atom,
    "rare-class": _rare_class,
    "decaying": _decaying,
    "borderline": _borderline,
}
