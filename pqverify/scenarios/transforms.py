"""Test distributions that are made by changing the rows of a marginal. Each is saved as data.

A direction `w` need not have length 1. Positions along it are values of w.x, and lengths are
distances.
"""

import functools
import math
from collections.abc import Callable
from fractions import Fraction
from typing import Annotated, Literal, TypeAlias

import numpy as np
from msgspec import Meta, Struct

from pqverify.engine.arrays import Floats, Integers, Mask, Rng
from pqverify.engine.errors import InputError
from pqverify.scenarios.concepts import shown

Draw: TypeAlias = Callable[[int], Floats]
"""Gives that many independent rows of the marginal."""

Number: TypeAlias = Annotated[float, Meta(ge=-1e300, le=1e300)]
Length: TypeAlias = Annotated[float, Meta(ge=0, le=1e300)]
Probability: TypeAlias = Annotated[float, Meta(ge=0, le=1)]
Row: TypeAlias = tuple[Number, ...]

MAX_DEGREE, MAX_CODED_BITS = 8, 16
_MIN_KEPT_SHARE, _ROWS_BEFORE_GIVING_UP, _MAX_BATCH = 1e-3, 50_000, 100_000
# Mass that is meant for a boundary lies this far off it, where no learner's rounding matters.
_CLEARANCE = 1e-6
# A node farther out than this makes sample moments vary so much that every test notices.
_MAX_NODE = {"gaussian": 5.0, "uniform": 1.0}


def conditioned(draw: Draw, keep: Callable[[Floats], Mask], size: int) -> Floats:
    """Independent rows of `draw`, given that `keep` holds."""
    parts: list[Floats] = []
    kept = drawn = 0
    while kept < size or not parts:
        if drawn > _ROWS_BEFORE_GIVING_UP and kept < _MIN_KEPT_SHARE * drawn:
            raise InputError("the marginal has almost no rows that meet the scenario's conditions")
        rows = draw(min(int(1.2 * (size - kept) * (drawn + 1) / (kept + 1)) + 16, _MAX_BATCH))
        parts.append(rows[keep(rows)])
        kept, drawn = kept + len(parts[-1]), drawn + len(rows)
    return np.concatenate(parts)[:size]


class _Transform(Struct, frozen=True, kw_only=True, tag_field="kind", tag=str.lower):
    """It gives `share` of the test rows. The others come from the marginal as it is."""

    share: Probability = 1.0

    @property
    def mass(self) -> Fraction:
        """The share as a fraction whose terms are small enough to be weights."""
        return Fraction(self.share).limit_denominator(10**9)


class _Along(_Transform, frozen=True):
    w: Row

    def __post_init__(self) -> None:
        if not any(self.w):
            raise ValueError("a direction cannot be 0")

    @property
    def _norm(self) -> float:
        return math.hypot(*self.w)

    @property
    def _direction(self) -> str:
        return f"along w = {shown(self.w)}"

    def _heights(self, X: Floats, at: float = 0.0) -> Floats:
        return np.asarray((X @ np.array(self.w) - at) / self._norm)

    def _moved(self, X: Floats, steps: Floats) -> Floats:
        return np.asarray(X + steps[:, None] * (np.array(self.w) / self._norm))


class Moved(_Along, frozen=True):
    by: Number

    def draw(self, size: int, marginal: Draw, rng: Rng) -> Floats:
        return self._moved(marginal(size), np.array([self.by]))

    def __str__(self) -> str:
        return f"moved by {shown(self.by)} {self._direction}"


class Scaled(_Along, frozen=True):
    """Each distance from the plane w.x = `at` is multiplied by `factor`, and `gap` is added."""

    at: Number
    factor: Annotated[float, Meta(gt=0, le=1e6)]
    gap: Length = 0.0

    def draw(self, size: int, marginal: Draw, rng: Rng) -> Floats:
        heights = self._heights(X := marginal(size), self.at)
        return self._moved(X, heights * (self.factor - 1) + np.copysign(self.gap, heights))

    def __str__(self) -> str:
        how = f"squeezed {1 / self.factor:g}" if self.factor < 1 else f"stretched {self.factor:g}"
        gap = f", and moved {shown(self.gap)} away from it" * bool(self.gap)
        return f"{how} times {self._direction}, about the plane w.x = {shown(self.at)}{gap}"


class Truncated(_Along, frozen=True):
    low: Number
    high: Number

    def draw(self, size: int, marginal: Draw, rng: Rng) -> Floats:
        return conditioned(marginal, lambda X: in_slab(X, self.w, self.low, self.high), size)

    def __str__(self) -> str:
        return f"truncated to {slab_in_words(self.w, self.low, self.high)}"


class Tailed(_Along, frozen=True):
    """Rows between `low` and `high` stay, so the quantiles there do. The rest move outwards."""

    low: Number
    high: Number
    scale: Length
    index: Annotated[float, Meta(ge=1, le=100)]

    def draw(self, size: int, marginal: Draw, rng: Rng) -> Floats:
        along = (X := marginal(size)) @ np.array(self.w)
        outwards = 1.0 * (along > self.high) - (along < self.low)
        return self._moved(X, outwards * self.scale * rng.pareto(self.index, size))

    def __str__(self) -> str:
        return (
            f"given Pareto tails of index {shown(self.index)} and scale {shown(self.scale)} "
            f"outside {slab_in_words(self.w, self.low, self.high)}"
        )


class Matched(_Along, frozen=True):
    """The component along `w` is redrawn from a quadrature rule with a node on w.x = `at`.

    The other components stay independent of it, so every mixed moment is kept up to `degree`.
    That needs a Gaussian marginal, or a uniform one with `w` along an axis. Each node is spread
    over a width of `blur`: to one `side`, or to both for 0.
    """

    at: Number
    marginal: Literal["gaussian", "uniform"]
    degree: Annotated[int, Meta(ge=1, le=MAX_DEGREE)]
    blur: Length = 0.0
    side: Literal[-1, 0, 1] = 0

    def draw(self, size: int, marginal: Draw, rng: Rng) -> Floats:
        nodes, masses = quadrature(self.marginal, self.degree, self.at / self._norm)
        spread = rng.uniform(-1, 1, size)
        spread = self.side * np.abs(spread) if self.side else spread
        chosen = nodes[masses.cumsum()[:-1].searchsorted(rng.random(size))]
        heights = chosen + np.copysign(_CLEARANCE, spread) + self.blur * spread
        if len(self.w) == 1:  # Moving a row there would round its place, and blur the atoms.
            return np.asarray(heights[:, None] * math.copysign(1, self.w[0]))
        return self._moved(X := marginal(size), heights - self._heights(X))

    def __str__(self) -> str:
        nodes, masses = quadrature(self.marginal, self.degree, node := self.at / self._norm)
        side = ("just below", "just above or below", "just above")[self.side + 1]
        smoothed = f", smoothed by {shown(self.blur)}" * bool(self.blur)
        return (
            f"replaced {self._direction} by {len(nodes)} nodes that match its moments to degree "
            f"{self.degree}{smoothed}, with {masses[np.abs(nodes - node).argmin()]:.2g} of the "
            f"mass {side} w.x = {shown(self.at)}"
        )


class Concentrated(_Transform, frozen=True):
    centre: Row
    factor: Probability

    def draw(self, size: int, marginal: Draw, rng: Rng) -> Floats:
        return np.asarray(self.factor * marginal(size) + self.centre)

    def __str__(self) -> str:
        return f"scaled by {shown(self.factor)} and moved to x = {shown(self.centre)}"


class _OnBits(_Transform, frozen=True):
    coordinates: tuple[Annotated[int, Meta(ge=0)], ...]
    bits: tuple[Literal[0, 1], ...]

    def __post_init__(self) -> None:
        if not 0 < len(set(self.coordinates)) == len(self.coordinates) == len(self.bits):
            raise ValueError("there must be one bit for each of some distinct coordinates")

    @property
    def _pattern(self) -> str:
        return ", ".join(
            f"x{i + 1} = {b}" for i, b in zip(self.coordinates, self.bits, strict=True)
        )


class Biased(_OnBits, frozen=True):
    """Each of the coordinates is set to its bit with probability `chance`."""

    chance: Probability

    def draw(self, size: int, marginal: Draw, rng: Rng) -> Floats:
        X, chosen = marginal(size), rng.random((size, len(self.bits))) < self.chance
        X[:, self.coordinates] = np.where(chosen, self.bits, X[:, self.coordinates])
        return X

    def __str__(self) -> str:
        each = f", each with probability {shown(self.chance)}" * (self.chance < 1)
        return f"changed by setting {self._pattern}{each}"


class Independent(_OnBits, frozen=True):
    """The coordinates are `bits` plus a random word of a linear code, and `k`-wise independent."""

    k: Annotated[int, Meta(ge=1, le=MAX_DEGREE)]

    def draw(self, size: int, marginal: Draw, rng: Rng) -> Floats:
        X, columns = marginal(size), code_columns(len(self.bits), self.k)
        messages = rng.integers(code_size(len(self.bits), self.k), size=(size, 1))
        X[:, self.coordinates] = np.bitwise_count(messages & columns) & 1 ^ np.array(self.bits)
        return X

    def __str__(self) -> str:
        return (
            f"made only {self.k}-wise independent, so that {self._pattern} has probability "
            f"1/{code_size(len(self.bits), self.k)}"
        )


Transform: TypeAlias = (
    Moved | Scaled | Truncated | Tailed | Matched | Concentrated | Biased | Independent
)


def fits(transform: Transform, dim: int) -> bool:
    """Whether it is for rows of `dim` numbers."""
    if isinstance(transform, _OnBits):
        return max(transform.coordinates) < dim
    return len(transform.centre if isinstance(transform, Concentrated) else transform.w) == dim


def in_slab(X: Floats, w: Row, low: float | None, high: float | None) -> Mask:
    along: Floats = X @ np.array(w)
    above = along >= (-np.inf if low is None else low)
    return above if high is None else above & (along <= high)


def slab_in_words(w: Row, low: float | None, high: float | None) -> str:
    above = "" if low is None else f"{shown(low)} <= "
    below = "" if high is None else f" <= {shown(high)}"
    return f"{above}w.x{below}, for w = {shown(w)}"


def can_match(marginal: str | None, w: Row, at: float) -> bool:
    """Whether `Matched` keeps the moments of this marginal, with a node on the plane w.x = `at`."""
    if marginal is None or (marginal == "uniform" and np.count_nonzero(w) > 1):
        return False
    return abs(at) / math.hypot(*w) < _MAX_NODE[marginal]


@functools.lru_cache(256)
def quadrature(marginal: str, degree: int, node: float) -> tuple[Floats, Floats]:
    """The nodes and masses of a Gauss-Radau rule that has `node`, and is exact to `degree`.

    With n nodes it is exact to degree 2n - 2. As `node` nears one of the Gauss rule with n - 1,
    another node flies off. Those of successive rules interlace, so one more node cures that.
    """
    least = (degree + 1) // 2 + 1
    rules = [_radau(marginal, count, node) for count in (least, least + 1)]
    reaches = [np.abs(nodes).max() for nodes, _ in rules]
    return rules[int(reaches[0] > max(_MAX_NODE[marginal], reaches[1]))]


def _radau(marginal: str, count: int, node: float) -> tuple[Floats, Floats]:
    """The eigenvalues of the Jacobi matrix, whose last entry is chosen to make `node` one."""
    k = np.arange(1.0, count)
    steps = np.sqrt(k) if marginal == "gaussian" else k / np.sqrt(4 * k**2 - 1)
    before, value = 0.0, 1.0  # Successive orthonormal polynomials, at the node.
    for previous, step in zip([0, *steps], steps, strict=False):
        before, value = value, (node * value - previous * before) / step
    if abs(value) < 1e-6 * abs(before):
        return np.array([np.inf]), np.ones(1)
    jacobi = np.diag(steps, 1) + np.diag(steps, -1)
    jacobi[-1, -1] = node - steps[-1] * before / value
    nodes, vectors = np.linalg.eigh(jacobi)
    return nodes, vectors[0] ** 2


@functools.cache
def code_columns(width: int, k: int) -> Integers:
    """Vectors of bits, as small as a greedy choice gives, of which any `k` are independent."""
    if width > MAX_CODED_BITS:
        raise InputError(f"at most {MAX_CODED_BITS} coordinates can be made k-wise independent")
    columns, fewest = [], np.zeros(1, dtype=np.int64)  # How few columns sum to each vector.
    for _ in range(width):
        if fewest.max() < k:
            fewest = np.append(fewest, np.full(len(fewest), k))
        columns.append(int((fewest >= k).argmax()))
        fewest = np.minimum(fewest, fewest[np.arange(len(fewest)) ^ columns[-1]] + 1)
    return np.array(columns)


@functools.cache
def code_size(width: int, k: int) -> int:
    return 1 << int(code_columns(width, k).max()).bit_length()
