"""A TDS learner for halfspaces in a few dimensions, exact on the boundary too.

Lift each row x to (x, 1). The normals that fit the training rows form a cone, and the hypothesis
is one from its interior. By Caratheodory's theorem the true normal is a positive sum of at most
d + 1 generators of that cone, so wherever the hypothesis errs, one of those d + 1 contradicts it.
No generator contradicts a training row. The argument in `regions` then applies, with d + 1 regions
to a concept.

The generators are found in exact arithmetic, by the double description method.
"""

import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from pqverify.engine.arrays import Floats, Integers, Mask, lifted, signs
from pqverify.engine.errors import LimitError, require_count
from pqverify.learners.regions import RegionFit, Sizes, region_learner, region_sizes, unrealisable

Vector: TypeAlias = tuple[int, ...]

MAX_RAYS = 5_000
_PRODUCTS_AT_ONCE = 2**21


def _whole(rows: Floats) -> Any:
    """Each row times a power of two of its own, as Python integers."""
    fractions, exponents = np.frexp(rows)
    shifts = (exponents - exponents.min(axis=1, keepdims=True)).astype(object)
    return (fractions * 2.0**53).astype(np.int64).astype(object) << shifts


def _rounded(vectors: Sequence[Vector]) -> Floats:
    """As columns, each scaled to be at most 1 in size."""
    scales = [1 << max(map(abs, vector)).bit_length() for vector in vectors]
    return np.array(
        [[v / scale for v in vec] for vec, scale in zip(vectors, scales, strict=True)]
    ).T


class _Normals:
    """Integer vectors, whose products with rows of floats have exactly known signs."""

    def __init__(self, vectors: Sequence[Vector]) -> None:
        self._exact, self._rounded = np.array(vectors, dtype=object), _rounded(vectors)

    def heights(self, rows: Floats, which: Any = slice(None)) -> Floats:
        """The products, with a column for each vector. They are rounded, but keep their signs."""
        rounded, sizes = self._rounded[:, which], np.abs(rows)
        with np.errstate(all="ignore"):
            heights = rows @ rounded
            error = (sizes + 1e-150) @ (np.abs(rounded) + 1e-150) * (rows.shape[1] + 3) * 2.0**-52
            row, column = np.nonzero(~(np.abs(heights) > error))
        if len(row):
            unsure, places = np.unique(row, return_inverse=True)
            exact = (_whole(rows[unsure])[places] * self._exact[which][column]).sum(axis=1)
            heights[row, column] = np.sign(exact).astype(float) * 1e-300
        return heights


def _dot(first: Iterable[int], second: Iterable[int]) -> int:
    return sum(map(operator.mul, first, second))


def _onto_plane(vector: Vector, inside: Vector, normal: Vector) -> Vector:
    """`vector` moved along `inside`, which is on the positive side, until it meets the plane."""
    up, across = _dot(inside, normal), _dot(vector, normal)
    moved = [up * a - across * b for a, b in zip(vector, inside, strict=True)]
    divisor = math.gcd(*moved)
    return tuple(each // divisor for each in moved)


def _negated(vector: Vector) -> Vector:
    return tuple(-each for each in vector)


@dataclass
class _Ray:
    """An extreme ray. `tight` has a bit for each added constraint that it meets with equality.

    `broken` marks the constraints that it breaks, and `worst` is the one that it breaks most.
    """

    vector: Vector
    tight: int
    worst: int = -1
    broken: Mask | None = None


class _Cone:
    """The cone {v: constraints @ v >= 0}.

    It starts as the whole space, and only a constraint that some generator breaks is added.
    """

    def __init__(self, constraints: Floats) -> None:
        self._constraints, size = constraints, constraints.shape[1]
        self.lines = [tuple(int(i == j) for j in range(size)) for i in range(size)]
        self.rays: list[_Ray] = []
        self._added = 0

    def generators(self) -> tuple[list[Vector], list[Vector]]:
        """The extreme rays, and a basis of the lines within the cone."""
        while self.lines:
            heights = np.abs(_Normals(self.lines).heights(self._constraints))
            if not heights.any():
                break
            row, line = np.unravel_index(heights.argmax(), heights.shape)
            self._cut_line(int(line), self._normal(int(row)))
        self._scan(self.rays)
        while worst := [ray.worst for ray in self.rays if ray.worst >= 0]:
            self._cut_rays(worst[0])
        return [ray.vector for ray in self.rays], self.lines

    def _normal(self, row: int) -> Vector:
        return tuple(_whole(self._constraints[row : row + 1])[0])

    def _scan(self, rays: list[_Ray]) -> None:
        if rays:
            heights = _Normals([ray.vector for ray in rays]).heights(self._constraints).T
            for ray, each in zip(rays, heights, strict=True):
                if each[worst := int(each.argmin())] < 0:
                    ray.worst, ray.broken = worst, each < 0

    def _cut_line(self, index: int, normal: Vector) -> None:
        line, bit = self.lines.pop(index), 1 << self._added
        inside = line if _dot(line, normal) > 0 else _negated(line)
        self.lines = [_onto_plane(each, inside, normal) for each in self.lines]
        self.rays = [_Ray(_onto_plane(r.vector, inside, normal), r.tight | bit) for r in self.rays]
        self.rays.append(_Ray(inside, bit - 1))
        self._added += 1

    def _cut_rays(self, row: int) -> None:
        normal, bit = self._normal(row), 1 << self._added
        lost = [ray for ray in self.rays if ray.broken is not None and ray.broken[row]]
        kept = [ray for ray in self.rays if ray.broken is None or not ray.broken[row]]
        edge = len(normal) - len(self.lines) - 2
        heights = {id(ray): _dot(ray.vector, normal) for ray in kept}
        new = []
        for outside in lost:
            near = [r for r in self.rays if (r.tight & outside.tight).bit_count() >= edge]
            for ray in near:
                shared, above = ray.tight & outside.tight, heights.get(id(ray), -1) > 0
                # Two rays span an edge exactly when no third meets all that both meet.
                if above and sum(other.tight & shared == shared for other in near) == 2:
                    new.append(_Ray(_onto_plane(outside.vector, ray.vector, normal), shared | bit))
        for ray in kept:
            ray.tight |= 0 if heights[id(ray)] else bit
        self._scan(new)
        self.rays, self._added = kept + new, self._added + 1
        if len(self.rays) > MAX_RAYS:
            raise LimitError(
                f"over {MAX_RAYS:,} extreme halfspaces fit these rows; the halfspace learner is "
                "for a few dimensions"
            )


def _central(rays: Sequence[Vector]) -> Vector:
    """A sum of all `rays` at about equal lengths, so in the relative interior of their cone."""
    lengths = [max(map(abs, ray)).bit_length() for ray in rays]
    shifts = [max(lengths) - length for length in lengths]
    return tuple(sum(map(operator.lshift, column, shifts)) for column in zip(*rays, strict=True))


@dataclass(frozen=True, eq=False)
class _Wedges:
    """Regions: where a generator is strictly on the other side from the hypothesis."""

    centre: _Normals
    generators: _Normals
    count: int

    def hypothesis(self, X: Floats) -> Integers:
        return signs(self.centre.heights(lifted(X))[:, 0] >= 0)

    def counts(self, X: Floats) -> Integers:
        return np.asarray(sum(m.sum(axis=0) for m in self._members(X, np.arange(self.count))))

    def cover(self, X: Floats, which: Integers) -> Mask:
        return np.concatenate([members.any(axis=1) for members in self._members(X, which)])

    def _members(self, X: Floats, which: Integers) -> Iterator[Mask]:
        for rows in np.array_split(X, 1 + len(X) * len(which) // _PRODUCTS_AT_ONCE):
            oriented = lifted(rows) * self.hypothesis(rows)[:, None]
            yield self.generators.heights(oriented, which) < 0


@region_learner(per_concept=lambda dim: dim + 1)
def halfspace_tds(X: Floats, positive: Mask) -> RegionFit:
    """A TDS learner for halfspaces in a few dimensions, at the sizes of `halfspace_sizes`.

    It rejects if one extreme halfspace that fits the training rows contradicts its own on over
    `tolerance` of the test rows: by default, epsilon / (2 (d + 1)). Its time grows exponentially
    with d, and arXiv:2605.07005, section 4, argues that polynomial time is unlikely. It raises
    `LimitError` if there are over 5,000 extreme halfspaces.
    """
    constraints = np.unique(lifted(X) * signs(positive)[:, None], axis=0)
    rays, lines = _Cone(constraints).generators()
    if not rays or not ((centre := _Normals([_central(rays)])).heights(constraints) > 0).all():
        raise unrealisable("halfspace")
    spanning = [*rays, *lines, *map(_negated, lines)]
    wedges = _Wedges(centre, _Normals(spanning), len(spanning))
    return wedges.hypothesis, wedges


def halfspace_sizes(epsilon: float, delta: float, *, dim: int) -> Sizes:
    """Sizes at which `halfspace_tds` keeps its promise.

    A region is fixed by the hypothesis and by a generator's strictly positive and strictly
    negative sides: three halfspaces, each of which cuts N rows in at most (N + 1)^(d + 1) ways.

    Parameters
    ----------
    epsilon, delta
        Those of the learner's promise.
    dim
        The number of coordinates.

    Returns
    -------
    Sizes
        The training and test rows that suffice for `epsilon` and `delta`.

    Raises
    ------
    InputError
        If an argument is out of range.
    """
    require_count("dim", dim)
    return region_sizes(epsilon, delta, lambda rows: 3 * (dim + 1) * math.log(rows + 1), dim + 1)
