"""Unlabelled clouds of points: their shapes, and the frames that scale and move them."""

from collections.abc import Callable

import numpy as np

from pqverify.engine.arrays import Floats, Rng
from pqverify.scenarios.concepts import lengths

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
