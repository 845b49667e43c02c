"""Labelling the rows that lie on the boundary, or within rounding of it.

No interval for the weights can decide them, so we find the direction of the normal exactly.
Along it the halfspace is a threshold, which the training rows bracket. An oracle that may round
is believed only as far as it passes a test: to the last bit, or else on short numbers alone,
which is enough for integer data. Failing both, only rows that repeat in training are labelled.
"""

import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from pqverify.engine.arrays import Floats, Integers, Mask, Rng, signs
from pqverify.halfspaces.oracles import Oracle, Precision, disagreement
from pqverify.halfspaces.rows import blocks
from pqverify.halfspaces.rules import Rule

_MANTISSA_BITS = 53
_MIN_EXPONENT = -1073


class Normal:
    """Whole weights. A row's height is its dot product with them, in units that keep it whole."""

    def __init__(self, weights: list[int]) -> None:
        self.weights = np.array(weights, dtype=object)
        self.used = np.array([weight != 0 for weight in weights])
        self.pivot = int(np.abs(self.weights).argmax())

    def heights(self, X: Floats) -> Any:
        heights = np.empty(len(X), dtype=object)
        for block in blocks(*X.shape):
            mantissas, exponents = np.frexp(X[block][:, self.used])
            whole = np.ldexp(mantissas, _MANTISSA_BITS).astype(np.int64).astype(object)
            shifts = (exponents - _MIN_EXPONENT).astype(object)
            heights[block] = (whole * self.weights[self.used] << shifts).sum(axis=1)
        return heights

    def around(self, level: int, X: Floats, least_step: float) -> Floats:
        """Each row moved along the pivot to the three floats that are nearest to that height."""
        moved = X.copy()
        moved[:, self.pivot] = 0
        unit = self.weights[self.pivot] << (_MANTISSA_BITS - _MIN_EXPONENT)
        moved[:, self.pivot] = (level - self.heights(moved)) / unit
        steps = np.zeros_like(moved)
        steps[:, self.pivot] = np.spacing(np.maximum(np.abs(moved[:, self.pivot]), least_step))
        return np.vstack([moved - steps, moved, moved + steps])

    @cached_property
    def twos(self) -> Integers:
        """The exponent of the largest power of two in each weight, or 0 for a weight of 0."""
        return np.array([max(0, (each & -each).bit_length() - 1) for each in self.weights])

    @cached_property
    def odd_parts(self) -> Any:
        return self.weights >> self.twos.astype(object)

    def sums_exactly(self, X: Floats, bits: int) -> Mask:
        """The rows for which every partial sum of the dot product has at most so many bits."""
        with np.errstate(all="ignore"):
            terms = np.ldexp(X, self.twos) * self.used
            totals = np.abs(terms) @ np.abs(self.odd_parts.astype(float))
            grains = np.ldexp(1.0, np.frexp(totals)[1] - bits)
            return np.asarray((terms % grains[:, None] == 0).all(axis=1) & np.isfinite(totals))


Terms: TypeAlias = tuple[int, int]
RatioSearch: TypeAlias = Generator[tuple[float, float], int, Fraction | None]
"""Offers a numerator and a denominator, and is told the sign of the ratio less that fraction."""


def _descent(near: Terms, far: Terms, exponent: int, most: int) -> RatioSearch:
    """Find the ratio / 2^exponent between two neighbours in the tree, by steps that double."""
    side, short = 1, 0
    while max(near[0] + far[0], near[1] + far[1]) <= most:
        over = 0
        while over != short + 1:
            steps = (short + over) // 2 if over else max(1, 2 * short)
            top, bottom = near[0] + steps * far[0], near[1] + steps * far[1]
            answer = -side if max(top, bottom) > most else (yield top * 2.0**exponent, bottom)
            if not answer:
                return Fraction(top, bottom) * Fraction(2) ** exponent
            short, over = (steps, over) if answer == side else (short, steps)
        near, far = far, (near[0] + short * far[0], near[1] + short * far[1])
        side, short = -side, 1
    return None


def _ratio(precision: Precision) -> RatioSearch:
    """Find a positive ratio of two weights: first its power of two, then the fraction."""
    high = int(math.log2(precision.reach)) * 2 // 3
    low, most = -high, 2**precision.bits
    while high - low > 1:
        middle = (low + high) // 2
        if not (answer := (yield 2.0**middle, 1)):
            return Fraction(2) ** middle
        low, high = (middle, high) if answer > 0 else (low, middle)
    # Which of the two mantissas is the larger is not known.
    found = yield from _descent((1, 1), (2, 1), low, most)
    return found or (yield from _descent((1, 2), (1, 1), high, most))


def integer_normal(oracle: Oracle, columns: Mask) -> list[int] | None:
    """Whole numbers in proportion to the weights of `columns`, and 0 for the other columns.

    None if there are none to find. An oracle that rounds may suggest wrong ones.

    Two floats have a ratio p/q times a power of two, with p and q of 53 bits. The direction (q, -p)
    is then a float too, and the oracle tells whether it is parallel to the boundary. So a search of
    the Stern-Brocot tree ends on the ratio itself.
    """
    reach, sides = oracle.precision.reach, np.zeros(oracle.dim, dtype=int)
    sides[columns] = oracle.slope_signs(reach * np.eye(oracle.dim)[columns])
    if not sides.any():
        return [0] * oracle.dim
    pivot, *others = np.flatnonzero(sides).tolist()
    searches = {column: _ratio(oracle.precision) for column in others}
    offers = {column: next(search) for column, search in searches.items()}
    ratios = {pivot: Fraction(1)}
    while offers:
        directions = np.zeros((len(offers), oracle.dim))
        for row, (column, (top, bottom)) in enumerate(offers.items()):
            scale = math.ldexp(reach, -math.frexp(max(top, bottom))[1])
            directions[row, column], directions[row, pivot] = bottom * scale, -top * scale
        for column, answer in zip(
            list(offers), oracle.slope_signs(directions * sides), strict=True
        ):
            try:
                offers[column] = searches[column].send(int(answer))
            except StopIteration as finished:
                if finished.value is None:
                    return None
                ratios[column] = finished.value
                del offers[column]
    common = math.lcm(*(ratio.denominator for ratio in ratios.values()))
    return [int(ratios.get(j, 0) * common) * side for j, side in enumerate(sides.tolist())]


_PROBES, _TIE_ROUNDS = 48, 4
_LATTICE_REACH = 15
_MULTIPLE_BITS = 6


@dataclass(frozen=True)
class Prober:
    """Makes rows that test whether the oracle's boundary is parallel to a nonzero `normal`'s.

    Every such row is 0 outside `columns`.
    """

    oracle: Oracle
    normal: Normal
    columns: Mask
    rng: Rng

    @property
    def short_bits(self) -> int:
        """Sums this short stay exact when the true weights are a short multiple of the normal."""
        return self.oracle.precision.bits - _MULTIPLE_BITS

    def parallel_to_the_last_bit(self) -> bool:
        """Whether far rows, one float to either side of the normal's plane, are labelled so."""
        weights = np.abs(self.normal.weights[self.normal.used])
        if len(weights) == 1:
            return True
        lengths = (weights.min() / weights).astype(float) * self.oracle.precision.reach
        rows = np.zeros((_PROBES, self.oracle.dim))
        rows[:, self.normal.used] = self.rng.uniform(-1, 1, (_PROBES, len(weights))) * lengths
        probes = self.normal.around(0, rows / len(weights), 0)
        heights = self.normal.heights(probes)
        return bool((self.oracle(probes) == signs(heights > 0))[heights != 0].all())

    def parallel_on_short_numbers(self) -> bool:
        """Whether the weights are short, and long lattice steps across them change no label."""
        precision = self.oracle.precision
        if np.abs(self.normal.odd_parts).max() >> precision.bits // 3:
            return False
        scale = precision.reach / 2.0**precision.bits
        return not self.oracle.slope_signs(self._lattice_steps() * scale).any()

    def rows_around(self, levels: list[int], X: Floats) -> Floats:
        """Rows on the scale of `X`, with all their bits in use, at and beside those heights."""
        widths = np.where(X.any(axis=0), np.abs(X).max(axis=0), np.abs(X).max() or 1)
        rows = self._some(X)
        rows += self.rng.uniform(-1, 1, rows.shape) * widths * self.columns
        least_step = 1 / self.oracle.precision.reach
        return np.vstack([self.normal.around(level, rows, least_step) for level in levels])

    def short_rows_level_with(self, X: Floats) -> Floats:
        """Rows at the heights of `X`, near and far.

        Weights such as 0.1 and 0.3 pass for short ones nearby, but round on far rows.
        """
        rows = np.vstack([self._some(X) for _ in range(_TIE_ROUNDS)])
        steps = np.vstack([self._lattice_steps() for _ in range(_TIE_ROUNDS)])
        sizes = np.abs(np.ldexp(rows, self.normal.twos) * self.normal.used).max(axis=1)
        reach = 2 ** self.rng.uniform(0, self.short_bits * 2 / 3, (len(rows), 1))
        probes = rows + np.ldexp(steps * np.floor(reach), np.frexp(sizes)[1][:, None] - 4)
        return np.compress(self.normal.sums_exactly(probes, self.short_bits), probes, axis=0)

    def _some(self, X: Floats) -> Floats:
        return X.take(self.rng.integers(len(X), size=_PROBES), axis=0)

    def _lattice_steps(self) -> Floats:
        """Short rows of height 0.

        Each is a sum of steps between random pairs of columns. Steps against one fixed column
        would all be multiples of its weight, and 15 times 0.1 hides the rounding of 0.1.
        """
        odd, columns = self.normal.odd_parts.astype(float), np.flatnonzero(self.columns)
        steps, rows = np.zeros((_PROBES, self.oracle.dim)), np.arange(_PROBES)
        for column in columns:
            partners = self.rng.choice(np.flatnonzero(self.normal.used), _PROBES)
            counts = self.rng.integers(-_LATTICE_REACH, _LATTICE_REACH + 1, _PROBES)
            steps[:, column] += counts * odd[partners]
            steps[rows, partners] -= counts * odd[column]
        return np.asarray(np.ldexp(steps, -self.normal.twos))


@dataclass(frozen=True, eq=False)
class HeightRule:
    """+1 from the height `positive` up, and -1 from `negative` down.

    It speaks only of rows that are 0 outside `columns`, and whose sums have at most `bits` bits.
    """

    normal: Normal
    columns: Mask
    negative: Any
    positive: Any
    bits: int | None

    @property
    def levels(self) -> list[int]:
        return [level for level in (self.negative, self.positive) if isinstance(level, int)]

    def __call__(self, X: Floats) -> Integers:
        heights = self.normal.heights(X)
        answers = (heights >= self.positive).astype(np.int64) - (heights <= self.negative)
        if self.bits:
            answers *= self.normal.sums_exactly(X, self.bits)
        return np.asarray(answers * ~X[:, ~self.columns].any(axis=1))


@dataclass(frozen=True)
class AtomRule:
    """Labels only the rows that it has seen, which it looks up by their bytes."""

    labels: dict[bytes, int]

    def __call__(self, X: Floats) -> Integers:
        return np.array([self.labels.get(row.tobytes(), 0) for row in X + 0.0], dtype=np.int64)


def _bracketed(
    normal: Normal, columns: Mask, X: Floats, y: Integers, bits: int | None = None
) -> HeightRule | None:
    """The rule that the highest negative and the lowest positive row give, unless they cross."""
    heights = normal.heights(X)
    negative, positive = max(heights[y < 0], default=-np.inf), min(heights[y > 0], default=np.inf)
    if not len(X) or negative >= positive:
        return None
    return HeightRule(normal, columns, negative, positive, bits)


def _agrees(rule: Rule, oracle: Oracle, probes: Floats) -> bool:
    answers = rule(probes)
    return bool((oracle(probes[answers != 0]) == answers[answers != 0]).all())


def _height_rule(
    oracle: Oracle, columns: Mask, X: Floats, y: Integers, agreed: Mask, rng: Rng
) -> HeightRule | None:
    """The widest rule that the oracle bears out. `agreed` marks where its answer matches `y`."""
    if (weights := integer_normal(oracle, columns)) is None:
        return None
    normal = Normal(weights)
    if not normal.used.any():
        return _bracketed(normal, columns, X[agreed], y[agreed])
    prober, answered = Prober(oracle, normal, columns, rng), np.where(agreed, y, -y)
    short = normal.sums_exactly(X, prober.short_bits)
    level_rows = prober.short_rows_level_with(X[short]) if short.any() else X[:0]
    short &= prober.parallel_on_short_numbers()
    rule = _bracketed(normal, columns, X, answered) if prober.parallel_to_the_last_bit() else None
    near_rows = prober.rows_around(rule.levels, X) if rule else X[:0]
    if not (rule and _agrees(rule, oracle, np.vstack([near_rows, level_rows]))):
        rule = _bracketed(normal, columns, X[short], answered[short], prober.short_bits)
        if not (rule and _agrees(rule, oracle, level_rows)):
            return None
    # The oracle has shown that it does not round on short rows, so `y` must agree with it there.
    _require_agreement(X[short], y[short], agreed[short])
    return rule if rule.bits else _bracketed(normal, columns, X[agreed], y[agreed])


def _require_agreement(X: Floats, y: Integers, agreed: Mask) -> None:
    if not agreed.all():
        raise disagreement(X[agreed.argmin()], int(y[agreed.argmin()]))


def tie_rules(oracle: Oracle, X: Floats, y: Integers, rng: Rng) -> Iterator[Rule]:
    """Rules for the training rows `X` that no certified round could label, the best first."""
    within_reach = np.abs(X).max(axis=1) < oracle.precision.reach
    table, counts = np.unique(
        np.column_stack([X + 0.0, y])[within_reach], axis=0, return_counts=True
    )
    X, y = table[:, :-1], table[:, -1].astype(np.int64)
    agreed = oracle(X) == y
    if not oracle.slack:
        _require_agreement(X, y, agreed)
    everything, used = np.ones(oracle.dim, dtype=bool), np.asarray(X.any(axis=0))
    rule = _height_rule(oracle, everything, X, y, agreed, rng)
    if not rule and not used.all():  # Weights that cannot be found may not matter to these rows.
        rule = _height_rule(oracle, used, X, y, agreed, rng)
    if rule:
        yield rule
    atoms = agreed & (counts > 1)
    yield AtomRule(dict(zip(map(np.ndarray.tobytes, X[atoms]), y[atoms].tolist(), strict=True)))
