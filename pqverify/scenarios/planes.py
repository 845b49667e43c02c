"""The directions at which shifts and noise are aimed: across a concept's boundary, and along it."""

from typing import NamedTuple

import numpy as np

from pqverify.engine.arrays import Floats, Rng
from pqverify.scenarios.concepts import Concept, rounded

# Enough to place mass within 1e-6 of a boundary, and few enough to drop the errors of rounding.
_DECIMALS = 12
_NEARBY = 1e-4


class Plane(NamedTuple):
    """The plane through `point` with the normal `w`, whose largest entry is 1 in size."""

    w: tuple[float, ...]
    point: Floats

    @property
    def at(self) -> float:
        return round(float(self.point @ np.array(self.w)), _DECIMALS) + 0.0


def _direction(vector: Floats) -> tuple[float, ...]:
    return tuple((np.round(vector / np.abs(vector).max(), _DECIMALS) + 0.0).tolist())


def deciding_coordinates(concept: Concept, corner: Floats) -> list[int]:
    """Those whose flip changes the label of this corner of the cube."""
    labels = concept(np.abs(corner - np.eye(len(corner) + 1, len(corner))))
    return np.flatnonzero(labels[:-1] != labels[-1]).tolist()


def boundary_plane(concept: Concept, points: Floats, rng: Rng) -> Plane:
    """A plane that touches the boundary near one of the points, with `w` towards the label +1.

    If the points show no boundary, it is any plane through one of them.
    """
    on, inward = concept.edge(points[:64], rng)
    point, normal = on[row := int(rng.integers(len(on)))], inward[row]
    if concept.concept_class.on_cube:
        normal, deciding = np.zeros_like(point), deciding_coordinates(concept, point)
        normal[deciding] = 2 * point[deciding] - 1
    elif not (concept.concept_class.edge or concept.concept_class.snap):
        # Bisection finds the boundary but not its slope, so fit a plane to more points of it.
        near = point + _NEARBY * rng.standard_normal((4 * len(point) + 16, len(point)))
        fitted = np.linalg.svd(concept.edge(near, rng)[0] - point, full_matrices=False)[2][-1]
        normal = np.round(fitted * np.sign(fitted @ normal) / np.abs(fitted).max(), 4)
    return Plane(_direction(normal if normal.any() else np.eye(len(point))[0]), point)


def across(w: tuple[float, ...], rng: Rng) -> tuple[float, ...]:
    """A direction at about a right angle to `w`, in two coordinates. On the line it is -`w`."""
    if len(w) == 1:
        return (-w[0],)
    first, vector = int(np.abs(w).argmax()), np.zeros(len(w))
    second = (first + int(rng.integers(1, len(w)))) % len(w)
    vector[first], vector[second] = -w[second], w[first]
    return _direction(rounded(vector, 4) * rng.choice([-1, 1]))
