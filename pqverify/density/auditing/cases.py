"""One experiment on a family, and the ways in which the adversary chooses it."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pqverify.density.families import Family
from pqverify.engine.arrays import Integers, Rng
from pqverify.engine.seeds import derive_rng

_MOST_CORNERS = 4096
_SCALE = 10_000


@dataclass(frozen=True)
class Case:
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
    origin: tuple[int, int] = field(default=(0, 0), compare=False)

    def but(self, **changes: Any) -> "Case":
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


def _mixed(family: Family, turn: int, epsilon: float, rng: Rng) -> Case:
    name = list(_SHARES)[turn % len(_SHARES)]
    most = min(family.corners, _MOST_CORNERS)
    count = int(math.exp(rng.uniform(0, math.log(most + 1))))
    count = most if turn == 0 or rng.random() < 1 / 4 else min(count, most)
    if rng.random() < 1 / 2:
        corners = rng.choice(family.corners, count, replace=False)
    else:  # Neighbours are alike in most ordered classes.
        corners = rng.integers(family.corners - count + 1) + rng.permutation(count)
    order, shares = corners.argsort(), _SHARES[name](count, epsilon, rng)
    shares //= np.gcd.reduce(shares)
    return Case(None, tuple(corners[order].tolist()), tuple(shares[order].tolist()), adversary=name)


def _shuffled_rounds(count: int, rng: Rng) -> Iterator[int]:
    while True:
        yield from rng.permutation(count).tolist()


def cases_on(family: Family, epsilon: float, supervised: bool, seed: int) -> Iterator[Case]:
    """Endless cases. Every listed distribution, and every target, comes up before any repeats."""
    rng = derive_rng(seed, "cases")
    corners, targets = _shuffled_rounds(family.corners, rng), _shuffled_rounds(family.size, rng)
    for turn in itertools.count():
        if family.is_list or (family.hull and turn % 4 == 3):
            case = Case(None, (next(corners),), (1,), adversary="listed distributions")
        else:
            case = _mixed(family, turn, epsilon, rng)
        yield case.but(target=next(targets)) if supervised else case
