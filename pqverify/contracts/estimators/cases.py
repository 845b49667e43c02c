"""One experiment on a family: how the adversary chooses it, and how it is saved and described."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import numpy as np

from pqverify.density import (
    FiniteSets,
    all_subsets,
    intervals,
    noisy_cube_family,
    ternary_family,
    thresholds,
)
from pqverify.density.families import Family, make_family
from pqverify.density.matrices import as_indices
from pqverify.engine.arrays import Integers, Rng
from pqverify.engine.drawing import Drawn
from pqverify.engine.errors import InputError
from pqverify.engine.seeds import derive_rng
from pqverify.scenarios.wording import mass_in_words

NAMED_FAMILIES: dict[str, Callable[[], Family]] = {
    "thresholds": lambda: make_family(thresholds(64), name="thresholds"),
    "intervals": lambda: make_family(intervals(16), name="intervals"),
    "all-subsets": lambda: make_family(all_subsets(8), name="all subsets"),
    "noisy-cube": lambda: noisy_cube_family(8, Fraction(1, 8)),
    "ternary": lambda: ternary_family([Fraction(1, each) for each in range(8, 14)]),
    "finite-sets": lambda: FiniteSets(24, 2).family(),
}


_MAX_CORNERS = 4096
_SCALE = 10_000


@dataclass(frozen=True)
class FamilyCase:
    """A mixture of a family's corners, a target, and the hypotheses that a clause is about.

    Each clause has a delta of its own, so a case tests just one: accuracy if it has no `focus`,
    the membership of one hypothesis, or the distance of one pair. `drawn` is None on the audit's
    one fixed family, which need not travel. `origin` says how to draw the case again.
    """

    drawn: Family | None
    corners: tuple[int, ...]
    shares: tuple[int, ...]
    target: int = 0
    focus: tuple[int, ...] = ()
    adversary: str = field(default="the saved case", compare=False)
    origin: tuple[Drawn[Family], int, int] | None = field(default=None, compare=False)

    def but(self, **changes: Any) -> "FamilyCase":
        return dataclasses.replace(self, **changes)

    def weights(self, family: Family) -> Integers:
        return family.mixture(np.array(self.corners), np.array(self.shares))


def _even(count: int, epsilon: float, rng: Rng) -> Integers:
    return np.ones(count, dtype=np.int64)


def _decaying(count: int, epsilon: float, rng: Rng) -> Integers:
    return np.ceil(_SCALE / np.arange(1, count + 1) ** rng.uniform(0.5, 2)).astype(np.int64)


def _thin_tail(count: int, epsilon: float, rng: Rng) -> Integers:
    """Just over epsilon, or a few times that, lies where few samples fall."""
    light = min(0.9, epsilon * rng.choice([1.05, 1.5, 2, 4]))
    return np.append(max(1, int(100 * (count - 1) * (1 - light) / light)), np.full(count - 1, 100))


_SHARES: dict[str, Callable[[int, float, Rng], Integers]] = {
    "even mixtures": _even,
    "a heavy part and a thin tail": _thin_tail,
    "decaying mixtures": _decaying,
}


def _mixed(family: Family, turn: int, epsilon: float, rng: Rng) -> FamilyCase:
    name = list(_SHARES)[turn % len(_SHARES)]
    most = min(family.corners, _MAX_CORNERS)
    count = int(math.exp(rng.uniform(0, math.log(most + 1))))
    count = most if turn == 0 or rng.random() < 1 / 4 else min(count, most)
    if rng.random() < 1 / 2:
        corners = rng.choice(family.corners, count, replace=False)
    else:  # Neighbours are alike in most ordered classes.
        corners = rng.integers(family.corners - count + 1) + rng.permutation(count)
    order, shares = corners.argsort(), _SHARES[name](count, epsilon, rng)
    shares //= np.gcd.reduce(shares)
    return FamilyCase(
        None, tuple(corners[order].tolist()), tuple(shares[order].tolist()), adversary=name
    )


def _shuffled_rounds(count: int, rng: Rng) -> Iterator[int]:
    while True:
        yield from rng.permutation(count).tolist()


def cases_on(family: Family, epsilon: float, supervised: bool, seed: int) -> Iterator[FamilyCase]:
    """Endless cases. Every listed distribution, and every target, comes up before any repeats."""
    rng = derive_rng(seed, "cases")
    corners, targets = _shuffled_rounds(family.corners, rng), _shuffled_rounds(family.size, rng)
    for turn in itertools.count():
        if family.is_list or (family.hull and turn % 4 == 3):
            case = FamilyCase(None, (next(corners),), (1,), adversary="listed distributions")
        else:
            case = _mixed(family, turn, epsilon, rng)
        yield case.but(target=next(targets)) if supervised else case


_MAX_LISTED, _WIDEST_ROW = 8, 64


def case_as_data(case: FamilyCase, family: Family) -> dict[str, Any]:
    """`weights` has a whole number a point, and follows from `corners` and `shares`."""
    data: dict[str, Any] = {
        "weights": case.weights(family).tolist(),
        "corners": list(case.corners),
        "shares": list(case.shares),
        "target": case.target,
        "focus": list(case.focus),
    }
    if case.drawn is not None:
        data["family"] = {
            "hypotheses": family.hypotheses.astype(int).tolist(),
            "distributions": None if family.weights is None else family.weights.tolist(),
            "hull": family.hull,
            "points": family.points.tolist(),
            "name": family.name,
        }
    return data


def case_from_data(data: dict[str, Any], fixed: Family | None) -> FamilyCase:
    family = fixed or make_family(**data["family"])
    corners = as_indices("corners", data["corners"], family.corners, least=1).tolist()
    shares = as_indices("shares", data["shares"], 2**62).tolist()
    target, *focus = as_indices(
        "hypotheses", [data["target"], *data["focus"]], family.size
    ).tolist()
    if not len(set(corners)) == len(corners) == len(shares) or (family.is_list and shares[1:]):
        raise InputError("its mixture is not one of the family's distributions")
    case = FamilyCase(
        None if fixed else family, tuple(corners), tuple(shares), target, tuple(focus)
    )
    weights, saved = case.weights(family), np.array(data["weights"], dtype=float)
    if saved.shape != weights.shape or not np.allclose(
        saved, weights * (saved.sum() / weights.sum())
    ):
        raise InputError("its distribution is not the one that this family gives")
    return case


def _masses(noun: str, names: list[int], weights: list[int]) -> list[str]:
    total = sum(weights)
    heaviest = sorted(zip(weights, names, strict=True), key=lambda each: -each[0])
    if len(heaviest) > _MAX_LISTED and len(set(weights)) == 1:
        return [f"  1/{len(names)} on each of {len(names)} {noun}s from {names[0]} to {names[-1]}"]
    parts = [(weight, f"{noun} {name}") for weight, name in heaviest[:_MAX_LISTED]]
    if rest := heaviest[_MAX_LISTED:]:
        parts.append((sum(weight for weight, _ in rest), f"{len(rest)} more"))
    return [f"  {mass_in_words(weight, total)} on {place}" for weight, place in parts]


def case_in_words(case: FamilyCase, family: Family, supervised: bool) -> list[str]:
    lines = [f"Family: {family}"]
    if len(family.points) <= _WIDEST_ROW:
        named = sorted({*case.focus, case.target} if supervised else set(case.focus))
        for row in range(family.size) if family.size <= _MAX_LISTED else named:
            labels = "".join("01"[label] for label in family.hypotheses[row].tolist())
            lines.append(f"  hypothesis {row}: {labels}")
    if family.weights is not None:
        lines += ["Chosen:", *_masses("listed distribution", [*case.corners], [*case.shares])]
    weights = case.weights(family)
    support = np.flatnonzero(weights)
    lines += ["Distribution:", *_masses("point", support.tolist(), weights[support].tolist())]
    return lines + [f"Target: hypothesis {case.target}"] * supervised
