"""The concept classes that have a name, on real coordinates and on the Boolean cube.

Off the cube, a coordinate of at least 1/2 reads as 1.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pqverify.engine.arrays import Floats, Mask, Rng
from pqverify.engine.errors import InputError, look_up, require_count
from pqverify.scenarios import compound
from pqverify.scenarios.concepts import ConceptClass, Parameters, bits, lengths, rounded, shown
from pqverify.scenarios.halfspaces import HALFSPACES, HOMOGENEOUS_HALFSPACES

_DIGITS = (0, 1, 2, 4)
_MAX_BINDING_COORDINATES = 4


def _running_costs(X: Floats, costs: Any) -> Any:
    """The total cost of the rows left of each place where the line can be cut."""
    order = np.argsort(X[:, 0])
    cuts = np.append(np.flatnonzero(np.diff(X[order, 0])), len(X) - 1)
    return np.append(0, np.cumsum(costs[order])[cuts])


def _least_threshold_cost(X: Floats, costs: Any) -> int:
    running = _running_costs(X, costs)
    return int(running[-1] - running.max())


def _least_interval_cost(X: Floats, costs: Any) -> int | None:
    if X.shape[1] > 1:
        return None
    running = _running_costs(X, costs)
    return int((running - np.maximum.accumulate(running)).min())


def _draw_threshold(points: Floats, rng: Rng) -> Parameters:
    line = np.sort(points[:64, 0])
    return {"t": float(line[int(rng.uniform(0.25, 0.75) * len(line))])}


def inside(X: Floats, low: ArrayLike, high: ArrayLike) -> Mask:
    return np.asarray(((np.asarray(low) <= X) & (np.asarray(high) >= X)).all(axis=1))


def _draw_box(points: Floats, rng: Rng) -> Parameters:
    """Only a few sides cut the cloud, or in high dimension the box would hold no point."""
    columns, dim = np.sort(points[:128], axis=0), points.shape[1]
    binding = rng.permutation(dim)[:_MAX_BINDING_COORDINATES]
    share = rng.uniform(0.2, 0.6) ** (1 / len(binding))
    starts = rng.uniform(0.2, 0.8, len(binding)) * (1 - share)
    low, high = points.min(axis=0), points.max(axis=0)
    low[binding] = columns[(starts * len(columns)).astype(int), binding]
    high[binding] = columns[((starts + share) * len(columns)).astype(int), binding]
    return {"low": low.tolist(), "high": high.tolist()}


def _draw_interval(points: Floats, rng: Rng) -> Parameters:
    return {end: values[0] for end, values in _draw_box(points, rng).items()}


def _box_edge(X: Floats, rng: Rng, low: ArrayLike, high: ArrayLike) -> tuple[Floats, Floats]:
    dim, rows = X.shape[1], np.arange(len(X))
    on, inward = np.clip(X, low, high), np.zeros_like(X)
    faces = np.hstack([X - np.asarray(low), np.asarray(high) - X]).argmin(axis=1)
    on[rows, faces % dim] = np.append(low, high)[faces]
    inward[rows, faces % dim] = np.where(faces < dim, 1, -1)
    return on, inward


def _box_distance(X: Floats, low: ArrayLike, high: ArrayLike) -> Floats:
    depth = np.minimum(X - np.asarray(low), np.asarray(high) - X)
    return np.asarray(np.maximum(depth.min(axis=1), lengths(np.minimum(depth, 0))))


def _shorter(**parameters: Any) -> Iterator[Parameters]:
    for digits in _DIGITS:
        yield {name: rounded(value, digits).tolist() for name, value in parameters.items()}


def _box_class(name: str, **particulars: Any) -> ConceptClass:
    return ConceptClass(
        name,
        inside,
        edge=_box_edge,
        distance=_box_distance,
        least_cost=_least_interval_cost,
        simpler=_shorter,
        wording=lambda low, high: f"{shown(low)} <= x <= {shown(high)}",
        **particulars,
    )


THRESHOLDS = ConceptClass(
    "thresholds",
    positive=lambda X, t: X[:, 0] >= t,
    draw=_draw_threshold,
    edge=lambda X, rng, t: (np.full_like(X, t), np.ones_like(X)),
    distance=lambda X, t: np.abs(X[:, 0] - t),
    least_cost=_least_threshold_cost,
    simpler=_shorter,
    wording=lambda t: f"x >= {shown(t)}",
    dim=1,
)
INTERVALS = _box_class("intervals", draw=_draw_interval, dim=1)
BOXES = _box_class("boxes", draw=_draw_box)


def _some_coordinates(dim: int, rng: Rng) -> list[int]:
    count = dim if rng.random() < 0.25 else int((dim + 1) ** rng.random())
    return sorted(rng.permutation(dim)[:count].tolist())


def _satisfies(X: Floats, ones: list[int], zeros: list[int]) -> Mask:
    return np.asarray((X[:, ones] >= 0.5).all(axis=1) & (X[:, zeros] < 0.5).all(axis=1))


def _draw_conjunction(points: Floats, rng: Rng) -> Parameters:
    used, anchor = _some_coordinates(points.shape[1], rng), points[0]
    return {"ones": [i for i in used if anchor[i]], "zeros": [i for i in used if not anchor[i]]}


def _inward(on: Floats, used: list[int], rng: Rng) -> Floats:
    """The step that undoes a flip of one coordinate in use."""
    return np.asarray((2 * on - 1) * np.eye(on.shape[1])[rng.choice(used, len(on))])


def _conjunction_edge(
    X: Floats, rng: Rng, ones: list[int], zeros: list[int]
) -> tuple[Floats, Floats]:
    on = bits(X)
    on[:, ones], on[:, zeros] = 1, 0
    return on, _inward(on, ones + zeros, rng)


def _conjunction_wording(ones: list[int], zeros: list[int]) -> str:
    return " and ".join(f"x{i + 1} = {int(i in ones)}" for i in sorted(ones + zeros))


def _odd(X: Floats, coordinates: list[int]) -> Mask:
    return np.asarray((X[:, coordinates] >= 0.5).sum(axis=1) % 2 == 1)


def _parity_edge(X: Floats, rng: Rng, coordinates: list[int]) -> tuple[Floats, Floats]:
    on = bits(X)
    on -= _inward(on, coordinates, rng) * ~_odd(on, coordinates)[:, None]
    return on, _inward(on, coordinates, rng)


def _with_one_fewer(**lists: list[int]) -> Iterator[Parameters]:
    used = [index for indices in lists.values() for index in indices]
    for dropped in used if len(used) > 1 else ():
        yield {name: [i for i in indices if i != dropped] for name, indices in lists.items()}


def _boolean_class(name: str, **particulars: Any) -> ConceptClass:
    return ConceptClass(name, simpler=_with_one_fewer, on_cube=True, **particulars)


CONJUNCTIONS = _boolean_class(
    "conjunctions",
    positive=_satisfies,
    draw=_draw_conjunction,
    edge=_conjunction_edge,
    wording=_conjunction_wording,
)
PARITIES = _boolean_class(
    "parities",
    positive=_odd,
    draw=lambda points, rng: {"coordinates": _some_coordinates(points.shape[1], rng)},
    edge=_parity_edge,
    wording=lambda coordinates: f"{' + '.join(f'x{i + 1}' for i in coordinates)} is odd",
)


# The classes that have a size, and the size that they have by default.
_SIZED: dict[str, tuple[Callable[[int], ConceptClass], int]] = {
    "intersections": (functools.partial(compound.intersections, HALFSPACES), 2),
    "decision-trees": (compound.decision_trees, 8),
    "dnf": (functools.partial(compound.dnf, CONJUNCTIONS), 3),
}
CONCEPT_CLASSES = {
    each.name: each
    for each in (
        THRESHOLDS,
        INTERVALS,
        BOXES,
        HALFSPACES,
        HOMOGENEOUS_HALFSPACES,
        CONJUNCTIONS,
        PARITIES,
    )
} | {name: of_size(size) for name, (of_size, size) in _SIZED.items()}


def concept_class(concepts: str | ConceptClass, size: int | None = None) -> ConceptClass:
    if not isinstance(concepts, str | ConceptClass):
        raise InputError(f"concepts must be a name or a ConceptClass, not {concepts!r}")
    found = (
        look_up("concept class", concepts, CONCEPT_CLASSES)
        if isinstance(concepts, str)
        else concepts
    )
    if size is None:
        return found
    if not isinstance(concepts, str) or concepts not in _SIZED:
        raise InputError(f"`concept_size` is for {', '.join(_SIZED)}, not for {found.name}")
    require_count("concept_size", size, least=2)
    return _SIZED[concepts][0](size)
