"""Reading classes, distributions and samples, and refusing those that are malformed."""

import math
import numbers
from collections.abc import Iterable
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from pqverify.engine.arrays import (
    Floats,
    Integers,
    Mask,
    as_array,
    as_bits,
    as_finite,
    as_reals,
    require_shape,
)
from pqverify.engine.errors import InputError

Weights: TypeAlias = ArrayLike | Iterable[Fraction]
"""A distribution: probabilities, fractions or counts, one per point."""

# Sums of weights up to this total are exact in float64.
_MAX_TOTAL = 2**52
_MAX_DENOMINATOR = 10**7
_FEW_ROUNDINGS = 2.0**-50


def as_class(hypotheses: ArrayLike, name: str = "the class", row: str = "hypothesis") -> Mask:
    matrix = as_bits(name, hypotheses)
    if matrix.ndim != 2 or not matrix.size:
        raise InputError(f"{name} must be a matrix with a row per {row}, not shape {matrix.shape}")
    return matrix


def as_indices(name: str, values: ArrayLike, count: int, *, least: int = 0) -> Integers:
    array = as_array(name, values)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise InputError(f"{name} must be a list of whole numbers, each below {count}")
    if len(array) < least:
        raise InputError(f"{name} has {len(array):,} entries, and needs at least {least:,}")
    if array.size and not 0 <= array.min() <= array.max() < count:
        outside = array[(array < 0) | (array >= count)][0]
        raise InputError(f"{name} holds {outside}, which is outside 0 to {count - 1}")
    return np.asarray(array.astype(np.int64, copy=False))


def as_members(members: ArrayLike | None, count: int) -> Mask:
    """A subset of the class. Only bools will do, since [0, 1] could be a mask or two indices."""
    mask: Mask = np.ones(count, dtype=bool) if members is None else as_array("the subset", members)
    if mask.dtype != bool:
        raise InputError(f"the subset must be one bool per hypothesis, not {mask.dtype} values")
    require_shape("the subset", mask, (count,))
    return mask


def estimates_on(estimates: ArrayLike, members: Mask) -> Floats:
    """The estimated distances among `members`. The rest may be anything, NaN included."""
    matrix = as_reals("the estimated distances", estimates, (len(members), len(members)))
    within = matrix if members.all() else matrix[np.ix_(members, members)]
    return as_finite("the estimated distances", within)


def as_weights(distribution: Weights, points: int) -> Integers:
    """Whole numbers in the distribution's proportions, so that every mass is a ratio of integers.

    Counts and fractions are kept exactly, and so are floats such as 0.1 or 1/3. Anything that
    needs a total above 2^52 is rounded, by about 2^-52 per point.
    """
    given = as_array("a distribution", distribution)
    masses = as_finite("a distribution", given, (points,))
    if masses.min() < 0 or not masses.any():
        raise InputError("a distribution's weights must be at least 0, and not all 0")
    if given.dtype.kind in "biu" and masses.sum() <= _MAX_TOTAL:
        weights = given.astype(np.int64)
    else:
        values, places = np.unique(given, return_inverse=True)
        if whole := _in_proportion(values.tolist(), np.bincount(places).tolist()):
            weights = np.array(whole, dtype=np.int64)[places]
        else:
            scaled = masses / masses.max()
            weights = np.rint(scaled / scaled.sum() * (_MAX_TOTAL // 2)).astype(np.int64)
    return np.asarray(weights // np.gcd.reduce(weights))


def _in_proportion(values: list[Any], counts: list[int]) -> list[int] | None:
    fractions, denominator = [], 1
    for value in values:
        fraction = Fraction(value)
        if not isinstance(value, numbers.Rational):
            fraction = fraction.limit_denominator(_MAX_DENOMINATOR)
        denominator = math.lcm(denominator, fraction.denominator)
        if abs(fraction - value) > _FEW_ROUNDINGS * value or denominator > _MAX_TOTAL**2:
            return None
        fractions.append(fraction)
    whole = [int(fraction * denominator) for fraction in fractions]
    common = math.gcd(*whole)
    whole = [weight // common for weight in whole]
    total = sum(weight * count for weight, count in zip(whole, counts, strict=True))
    return whole if total <= _MAX_TOTAL else None


def distinct_rows(matrix: Mask) -> tuple[Integers, Integers]:
    """The first row of each kind, in order, and each row's position in that list."""
    kinds: dict[bytes, int] = {}
    packed = np.packbits(matrix, axis=1)
    places = np.array([kinds.setdefault(row.tobytes(), len(kinds)) for row in packed], np.int64)
    return np.unique(places, return_index=True)[1], places


def distinct_splits(hypotheses: Mask) -> Integers:
    """One point for each way in which a point splits the class in two, or fails to."""
    return distinct_rows((hypotheses ^ hypotheses[0]).T)[0]
