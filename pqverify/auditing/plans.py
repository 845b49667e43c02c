"""A scenario in a few bytes: a recipe, and what an adversary does with it."""

import functools
from typing import NamedTuple

import numpy as np

from pqverify.engine.arrays import Mask
from pqverify.engine.seeds import derive_rng
from pqverify.scenarios.recipes import Recipe
from pqverify.scenarios.scenario import Scenario
from pqverify.scenarios.setting import Setting
from pqverify.scenarios.shifts import SHIFTS, doubtful
from pqverify.scenarios.worlds import World, expand

_REMEMBERED = 64


class Plan(NamedTuple):
    """`focus` marks the probes that replace the training points, and `targets` those that the
    shift aims at. A `probing` run also reports where its predictor errs and abstains.
    `origin` is the seed under which Hypothesis drew the recipe.
    """

    recipe: Recipe
    origin: int
    shift: str = "equal"
    focus: str = ""
    targets: str = ""
    variant: int = 0
    probing: bool = False


def marks_of(mask: Mask) -> str:
    return np.packbits(mask).tobytes().hex() if mask.any() else ""


def mask_of(marks: str, count: int) -> Mask:
    packed = np.frombuffer(bytes.fromhex(marks), dtype=np.uint8)
    return np.unpackbits(packed, count=count).view(bool)


def both(first: str, second: str) -> str:
    common = int(first or "0", 16) & int(second or "0", 16)
    return f"{common:0{len(first)}x}" if common else ""


class Builder:
    """Expands plans, and remembers the last few, since most are run more than once."""

    def __init__(self, setting: Setting) -> None:
        self._setting = setting
        self._world = functools.lru_cache(_REMEMBERED)(self._build_world)
        self.build = functools.lru_cache(_REMEMBERED)(self._build)

    def _build_world(self, recipe: Recipe, origin: int, focus: str) -> World | None:
        if not focus:
            return expand(recipe, self._setting, origin)
        world = self._world(recipe, origin, "")
        return world and world.trained_on(mask_of(focus, len(world.probes)))

    def _build(self, plan: Plan) -> tuple[Scenario | None, World | None]:
        world = self._world(plan.recipe, plan.origin, plan.focus)
        if world is None:
            return None, None
        targets = mask_of(plan.targets, len(world.probes)) if plan.targets else doubtful(world)
        rng = derive_rng(world.seed, plan.shift, plan.variant)
        return SHIFTS[plan.shift](world, targets, rng), world
