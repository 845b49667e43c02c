"""Families of shifts of a marginal, aimed at a concept's boundary or at a learner's mistake."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from msgspec.structs import replace

from pqverify.engine.arrays import Floats, Rng
from pqverify.scenarios import transforms
from pqverify.scenarios.concepts import rounded
from pqverify.scenarios.noise import Choose
from pqverify.scenarios.planes import Plane, across, deciding_coordinates
from pqverify.scenarios.scenario import Scenario
from pqverify.scenarios.training import TrainingSide
from pqverify.scenarios.transforms import MAX_CODED_BITS, MAX_DEGREE, Row, Transform, code_size

_MIN_TRUNCATED_SHARE = 0.08


def _short(value: Any, digits: int = 2) -> float:
    """With few digits, so that a counterexample is easy to read."""
    return float(rounded(value, digits)) + 0.0


@dataclass(frozen=True)
class Aim:
    """What a family is told. `mistake` is a row that some predictor got wrong."""

    side: TrainingSide
    mistake: Floats | None
    choose: Choose
    rng: Rng

    @cached_property
    def plane(self) -> Plane:
        """The boundary, or the plane through the mistake that is parallel to it."""
        plane = self.side.plane
        return plane if self.mistake is None else Plane(plane.w, self.mistake)

    def direction(self) -> Row:
        return across(self.plane.w, self.rng) if self.choose([False, True]) else self.plane.w

    def positions(self, w: Row) -> Floats:
        """The marginal's values of w.x, in order."""
        return np.sort(self.side.points @ np.array(w))

    def spread(self, w: Row) -> float:
        """About the marginal's standard deviation along `w`."""
        positions = self.positions(w)
        middle = positions[len(positions) * 5 // 6] - positions[len(positions) // 6]
        return _short(middle / 2 / math.hypot(*w), 1) or 1.0

    def share(self, wrong: float) -> float:
        """The mass to move: all of it, or little more than is needed to break the limit.

        `wrong` is the share of the moved mass that a predictor is expected to get wrong.
        """
        times = self.choose([math.inf, math.inf, 1.3, 2.5])
        return min(1.0, _short(min(1, times * float(self.side.allowance) / wrong)))


def squeeze(aim: Aim) -> Transform:
    """Mistakes near the boundary change sides between runs, so both sides get mass."""
    setting, (w, _) = aim.side.setting, aim.plane
    factor = aim.choose([0.01, 1e-4, 1e-4, 1e-6, 0.1])
    # An angular margin is wider for rows that are far from the origin.
    gap = (setting.margin or 0) * aim.choose([1.01, 1.3 * math.sqrt(setting.dim)])
    gap = _short(gap, 3) if aim.mistake is None else 0.0
    return transforms.Scaled(w, aim.plane.at, factor, gap, share=aim.share(1 / 2))


def covariance(aim: Aim) -> Transform:
    centre = np.median(aim.positions(w := aim.direction()))
    at = 0.0 if aim.side.setting.marginal_name else _short(centre)
    factor = aim.choose([10.0, 100.0, 2.0, 0.5, 0.01])
    return transforms.Scaled(w, at, factor, share=aim.share(1 / 2))


def mean(aim: Aim) -> Transform:
    w = aim.direction()
    by = aim.choose([1, 3, 0.3, 10, 1000]) * aim.choose([1, -1]) * aim.spread(w)
    return transforms.Moved(w, _short(by), share=aim.share(1 / 2))


def truncation(aim: Aim) -> Transform | None:
    positions = aim.positions(w := aim.direction())
    count = int(aim.choose([0.5, 0.25, 0.12]) * len(positions))
    nearest = int(positions.searchsorted(aim.plane.point @ np.array(w)))
    start = aim.choose([nearest - count // 2, nearest, nearest - count, 0, len(positions)])
    start = min(max(start, 0), len(positions) - 1 - count)
    low, high = _short(positions[start]), _short(positions[start + count])
    if ((low <= positions) & (positions <= high)).mean() < _MIN_TRUNCATED_SHARE:
        return None
    return transforms.Truncated(w, low, high)


def heavy_tails(aim: Aim) -> Transform:
    positions = aim.positions(w := aim.direction())
    outer = int(min(aim.choose([1.5, 1, 2.2]) * float(aim.side.allowance), 0.22) * len(positions))
    low, high = _short(positions[outer]), _short(positions[-1 - outer])
    scale, index = aim.choose([5, 20, 1]) * aim.spread(w), aim.choose([1.0, 1.0, 3.0])
    return transforms.Tailed(w, low, high, _short(scale), index)


def matched_moments(aim: Aim) -> Transform | None:
    setting, (w, _), at = aim.side.setting, aim.plane, aim.plane.at
    name: Any = None if setting.is_conditioned else setting.marginal_name
    if not transforms.can_match(name, w, at):
        return None
    degree, blur = aim.choose([4, 8, 8, 6, 2]), aim.choose([0.0, 1e-4, 1e-4, 1e-5])
    return transforms.Matched(w, at, name, degree, blur, aim.choose([0, 0, 1, -1]))


def cluster(aim: Aim) -> Transform:
    """Like one atom, but no row repeats."""
    point, concept = aim.plane.point, aim.side.concept
    if aim.mistake is None:
        factor, wrong = aim.choose([1e-3, 1e-6]), 1 / 2
    else:
        depth = concept.distance(point[None], aim.rng)[0] / (8 * math.sqrt(len(point)))
        factor, wrong = min(0.1, _short(depth, 1)) or 1e-9, 1
    return transforms.Concentrated(tuple(point.tolist()), factor, share=aim.share(wrong))


def _pattern(aim: Aim) -> tuple[tuple[int, ...], tuple[Any, ...]]:
    """The bits of a corner that decide its label, or some of its bits if none does alone."""
    corner = aim.plane.point
    deciding = deciding_coordinates(aim.side.concept, corner)
    if len(deciding) < 2 or aim.choose([False] * 5 + [True]):
        others = aim.rng.permutation(len(corner))[: aim.choose([2, 3, 4, 8])]
        deciding = sorted({*deciding, *others.tolist()})
    return tuple(deciding), tuple(int(corner[each]) for each in deciding)


def k_wise(aim: Aim) -> Transform | None:
    """Mostly with the largest k at which the pattern has more mass than the error allowed."""
    coordinates, bits = _pattern(aim)
    coordinates, bits = coordinates[:MAX_CODED_BITS], bits[:MAX_CODED_BITS]
    if not (orders := range(1, min(len(bits), MAX_DEGREE + 1))):
        return None
    harmful = [k for k in orders if code_size(len(bits), k) * aim.side.allowance < 1]
    k = aim.choose([*harmful[-1:] * 2 * len(orders), *orders])
    return transforms.Independent(coordinates, bits, k)


def biased_bits(aim: Aim) -> Transform:
    chance = aim.choose([1.0, 0.5, 0.8, 0.2])
    return transforms.Biased(*_pattern(aim), chance, share=aim.share(1) if chance == 1 else 1.0)


ShiftFamily: TypeAlias = Callable[[Aim], Transform | None]
REAL_FAMILIES: dict[str, ShiftFamily] = {
    "squeeze": squeeze,
    "mean": mean,
    "covariance": covariance,
    "truncation": truncation,
    "heavy-tails": heavy_tails,
    "matched-moments": matched_moments,
    "cluster": cluster,
}
CUBE_FAMILIES: dict[str, ShiftFamily] = {"biased-bits": biased_bits, "k-wise": k_wise}
FAMILIES = REAL_FAMILIES | CUBE_FAMILIES


def transformed(family: str, aim: Aim, share: float | None = None) -> Scenario | None:
    """None if the family has no member here. With a `share`, only so much of the mass moves."""
    if (transform := FAMILIES[family](aim)) is None:
        return None
    return aim.side.unchanged(transform if share is None else replace(transform, share=share))
