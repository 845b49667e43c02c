"""Which scenarios to try: blind ones first, and then ones aimed at what the learner answered."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pqverify.contracts.classifiers import Clause, Contract
from pqverify.engine.arrays import Mask
from pqverify.engine.drawing import Drawn, batches
from pqverify.engine.seeds import derive_rng
from pqverify.scenarios.recipes import Recipe, most_novel_first, recipes
from pqverify.scenarios.scenario import Scenario
from pqverify.scenarios.setting import Setting
from pqverify.scenarios.shifts import SHIFTS, doubtful
from pqverify.scenarios.training import TrainingSide, expand

_CACHED = 64


class Plan(NamedTuple):
    """`focus` marks the probes that replace the training points, and `targets` those that the
    shift aims at. A `probing` run also reports where its predictor errs and abstains.
    `salt` makes one recipe give other points in another batch.
    """

    recipe: Drawn[Recipe]
    salt: int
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
        self._side = functools.lru_cache(_CACHED)(self._build_side)
        self.build = functools.lru_cache(_CACHED)(self._build)

    def _build_side(self, recipe: Recipe, salt: int, focus: str) -> TrainingSide | None:
        if not focus:
            return expand(recipe, self._setting, salt)
        side = self._side(recipe, salt, "")
        return side and side.trained_on(mask_of(focus, len(side.probes)))

    def _build(self, plan: Plan) -> tuple[Scenario | None, TrainingSide | None]:
        side = self._side(plan.recipe.value, plan.salt, plan.focus)
        if side is None:
            return None, None
        targets = mask_of(plan.targets, len(side.probes)) if plan.targets else doubtful(side)
        rng = derive_rng(side.seed, plan.shift, plan.variant)
        return SHIFTS[plan.shift](side, targets, rng), side


# Each shift that exploits known mistakes, with how many fresh cases it may wait.
_AGAINST_TESTERS = (
    ("deep-atom", 0),
    ("any-atom", 0),
    ("any-atom", 1),
    ("dust", 2),
    ("same-moments", 4),
    ("heavy-atom", 6),
    ("decoys", 8),
    ("spray", 10),
    ("same-marginals", 12),
    ("rare-in-train", 14),
    ("camouflage", 16),
)
_AGAINST_SELECTORS = (
    ("disjoint", 0),
    ("deep-atom", 0),
    ("decoys", 0),
    ("heavy-atom", 2),
    ("spray", 4),
    ("dust", 6),
    ("camouflage", 8),
    ("rare-in-train", 10),
    ("same-moments", 12),
)
_COSTLY = ("same-moments", "same-marginals")
_BLIND = [name for name in SHIFTS if name != "equal" and name not in _COSTLY]
# A linear program costs as much as twenty runs, so after the first recipes few get one.
_COSTLY_EVERY = 16
_FIRST_RECIPES = 24
_SHARPENED_RUNS = 10


@dataclass(frozen=True)
class Adversary:
    """`clauses` are those under audit."""

    contract: Contract
    clauses: tuple[Clause, ...]
    setting: Setting
    test_size: int

    @property
    def _shifts_matter(self) -> bool:
        return any(clause.event and clause.side != "train" for clause in self.clauses)

    @property
    def _may_reject(self) -> bool:
        return any(clause.event is None for clause in self.contract.clauses)

    def first_plans(self, seed: int) -> Iterator[Plan]:
        """One run for each of the first recipes, to be quick; then several, to be thorough."""
        rng, recipes_tried = derive_rng(seed, "plans"), 0
        for batch in batches(recipes(noisy=self.setting.noisy), seed):
            salt = int(rng.integers(2**62))
            for recipe in most_novel_first(batch):
                recipes_tried += 1
                early = recipes_tried <= _FIRST_RECIPES
                costly = early or recipes_tried % _COSTLY_EVERY == 0
                # A learner that sees no shift has no warning, and so shows all its mistakes.
                first = "disjoint" if self._shifts_matter and not self.test_size else "equal"
                yield Plan(recipe, salt, first, variant=int(not costly), probing=True)
                if early:
                    continue
                shifts = rng.choice(_BLIND, 3).tolist() if self._shifts_matter else []
                for shift in [*shifts, "equal"]:
                    yield from [Plan(recipe, salt, shift)] * 2

    def aimed(self, plan: Plan, wrong: str, abstained: str) -> Iterator[tuple[float, Plan]]:
        if plan.targets:
            # A mistake made on two samples will likely be made on a third.
            if (lasting := both(plan.targets, wrong)) and lasting != plan.targets:
                yield 0, plan._replace(targets=lasting, probing=False)
            return
        if wrong and self._shifts_matter:
            yield from self._shifts_towards(plan, wrong)
        if plan.focus or self.setting.marginal:
            return
        for clause in self.contract.clauses:
            focus = abstained if clause.is_rejection else wrong
            if clause.side == "train" and focus:
                yield 1, plan._replace(shift="equal", focus=focus)
                yield 5, plan._replace(shift="dust-in-train", targets=focus, probing=False)

    def sharpened(self, plan: Plan, broken: str) -> Iterator[tuple[float, Plan]]:
        """A fault of sample size shows most with no heavy atoms, or with the least shift."""
        clause = next(each for each in self.clauses if each.name == broken)
        if clause.side == "train" and not plan.focus:
            recipe = plan.recipe.value._replace(
                support="vast", shape="uniform", weights="even", frame="unit"
            )
            sharper = Plan(Drawn(recipe, ("sharpened", *recipe)), plan.salt)
        elif plan.targets and clause.side != "train":
            sharper = plan._replace(shift="deep-atom", variant=0, probing=False)
        else:
            return
        if (sharper.recipe, sharper.shift) != (plan.recipe, plan.shift):
            yield from ((1 + run / 2, sharper) for run in range(_SHARPENED_RUNS))

    def _shifts_towards(self, plan: Plan, wrong: str) -> Iterator[tuple[float, Plan]]:
        shifts = _AGAINST_TESTERS if self._may_reject else _AGAINST_SELECTORS
        for position, (shift, wait) in enumerate(shifts[: None if self.test_size else 1]):
            if shift not in _COSTLY or plan.variant == 0:
                probing = position == 0
                yield (
                    wait,
                    plan._replace(shift=shift, targets=wrong, variant=position, probing=probing),
                )


def replanned(plan: Plan, recipe: Drawn[Recipe], hint: Callable[[Plan], Any]) -> Plan | None:
    """The same adversary on another recipe, where it must first probe again."""
    probing = Plan(recipe, plan.salt, probing=True)
    if plan.focus:
        wrong, abstained = hint(probing) or ("", "")
        probing = probing._replace(focus=abstained or wrong)
    targets = next(filter(None, hint(probing) or ()), "") if plan.targets else ""
    if bool(plan.focus) != bool(probing.focus) or bool(plan.targets) != bool(targets):
        return None
    return plan._replace(recipe=recipe, focus=probing.focus, targets=targets, probing=False)
