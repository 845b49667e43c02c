"""Conjunctions and parities on {0, 1}^d. Off the cube, a coordinate of at least 1/2 reads as 1."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pqverify.engine.arrays import Floats, Mask, Rng
from pqverify.scenarios.concepts import ConceptClass, Parameters


def _bits(X: Floats) -> Floats:
    return (X >= 0.5).astype(float)


def _on_cube(X: Floats) -> Mask:
    return np.asarray(((X == 0) | (X == 1)).all(axis=1))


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
    on = _bits(X)
    on[:, ones], on[:, zeros] = 1, 0
    return on, _inward(on, ones + zeros, rng)


def _conjunction_wording(ones: list[int], zeros: list[int]) -> str:
    return " and ".join(f"x{i + 1} = {int(i in ones)}" for i in sorted(ones + zeros))


def _odd(X: Floats, coordinates: list[int]) -> Mask:
    return np.asarray((X[:, coordinates] >= 0.5).sum(axis=1) % 2 == 1)


def _parity_edge(X: Floats, rng: Rng, coordinates: list[int]) -> tuple[Floats, Floats]:
    on = _bits(X)
    on -= _inward(on, coordinates, rng) * ~_odd(on, coordinates)[:, None]
    return on, _inward(on, coordinates, rng)


def _with_one_fewer(**lists: list[int]) -> Iterator[Parameters]:
    used = [index for indices in lists.values() for index in indices]
    for dropped in used if len(used) > 1 else ():
        yield {name: [i for i in indices if i != dropped] for name, indices in lists.items()}


def _boolean_class(name: str, **particulars: Any) -> ConceptClass:
    return ConceptClass(name, allows=_on_cube, snap=_bits, simpler=_with_one_fewer, **particulars)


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
