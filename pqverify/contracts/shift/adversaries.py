"""Which scenarios to try: blind ones first, and then ones aimed at what the learner answered."""

import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pqverify.contracts.classifiers import Clause, Contract
from pqverify.engine.arrays import Mask, Rng
from pqverify.engine.drawing import Drawn, batches
from pqverify.engine.seeds import derive_rng
from pqverify.scenarios.continuous import CUBE_FAMILIES, FAMILIES, REAL_FAMILIES, Aim, transformed
from pqverify.scenarios.noise import at_random
from pqverify.scenarios.recipes import Recipe, most_novel_first, recipes
from pqverify.scenarios.scenario import Scenario
from pqverify.scenarios.setting import Setting
from pqverify.scenarios.shifts import (
    SHIFTS,
    Shift,
    doubtful,
    likeliest,
    tolerated,
    tolerated_share,
    two_atoms,
)
from pqverify.scenarios.training import TrainingSide, expand

_CACHED = 64
_OF_ATOMS: dict[str, Shift] = SHIFTS | {"two-atoms": two_atoms, "tolerated": tolerated}


class Plan(NamedTuple):
    """`focus` marks the probes that replace the training points, and `targets` those that the
    shift aims at. A `probing` run also reports where its predictor errs and abstains.
    `salt` makes one recipe give other points in another batch. `marginal` names the one to train
    on, where the promise states none.
    """

    recipe: Drawn[Recipe]
    salt: int
    shift: str = "equal"
    focus: str = ""
    targets: str = ""
    variant: int = 0
    probing: bool = False
    marginal: str = ""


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

    def _build_side(
        self, recipe: Recipe, salt: int, marginal: str, focus: str
    ) -> TrainingSide | None:
        if not focus:
            return expand(recipe, self._setting.under(marginal), salt)
        side = self._side(recipe, salt, marginal, "")
        return side and side.trained_on(mask_of(focus, len(side.probes)))

    def _build(self, plan: Plan) -> tuple[Scenario | None, TrainingSide | None]:
        side = self._side(plan.recipe.value, plan.salt, plan.marginal, plan.focus)
        if side is None:
            return None, None
        scenario = side.unchanged() if plan.shift == "equal" else _shifted(plan, side)
        return scenario and side.completed(scenario), side


def _shifted(plan: Plan, side: TrainingSide) -> Scenario | None:
    rng = derive_rng(side.seed, plan.shift, plan.variant)
    choose, family, share = at_random(rng), plan.shift, None
    targets = mask_of(plan.targets, len(side.probes)) if plan.targets else None
    if family == "tolerated" and side.setting.marginal and rng.random() < 0.6:
        family = choose(list(CUBE_FAMILIES if side.setting.on_cube else REAL_FAMILIES))
        share = float(tolerated_share(side.setting))
    if family in FAMILIES:
        mistake = None if targets is None else side.probes[choose(likeliest(side, targets))]
        return transformed(family, Aim(side, mistake, choose, rng), share)
    if targets is None:  # Probes are dear to draw, and two atoms need none.
        targets = np.zeros(0, dtype=bool) if family == "two-atoms" else doubtful(side)
    return _OF_ATOMS[family](side, targets, rng)


# Each shift that exploits known mistakes, with how many fresh cases it may wait.
_AGAINST_TESTERS = (
    ("deep-atom", 0),
    ("any-atom", 0),
    ("any-atom", 1),
    ("light-atoms", 2),
    ("same-moments", 4),
    ("heavy-atom", 6),
    ("behind-heavier-atoms", 8),
    ("jittered-atom", 10),
    ("same-marginals", 12),
    ("rare-in-train", 14),
    ("among-new-atoms", 16),
)
_AGAINST_SELECTORS = (
    ("disjoint", 0),
    ("deep-atom", 0),
    ("behind-heavier-atoms", 0),
    ("heavy-atom", 2),
    ("jittered-atom", 4),
    ("light-atoms", 6),
    ("among-new-atoms", 8),
    ("rare-in-train", 10),
    ("same-moments", 12),
)
_COSTLY = ("same-moments", "same-marginals")
_BLIND = [name for name in SHIFTS if name != "equal" and name not in _COSTLY]
# A linear program costs as much as twenty runs, so after the first recipes few get one.
_COSTLY_EVERY = 16
_FIRST_RECIPES = 24
_SHARPENED_RUNS = 10

# Under a marginal: the shifts that are tried blind, in turn, and those that are aimed at mistakes.
# Those that repeat are the ones that pass most tests of a sample.
_BLIND_ON_REALS = (
    *("squeeze", "matched-moments", "two-atoms", "heavy-tails", "matched-moments", "covariance"),
    *("two-atoms", "squeeze", "truncation", "matched-moments", "two-atoms", "mean", "cluster"),
)
_BLIND_ON_CUBE = ("k-wise", "k-wise", "biased-bits", "k-wise", "k-wise", "two-atoms") * 2
_AIMED_ON_REALS = (("matched-moments", 3), ("cluster", 5), ("squeeze", 9))
_AIMED_ON_CUBE = (("k-wise", 0), ("k-wise", 3), ("biased-bits", 7))
# A new concept costs about as much as a run. On the cube most of them are too wide or too narrow
# for a given fault to show, and under noise each has flips of its own.
_PLANS_A_CONCEPT, _PLANS_A_VARIED_CONCEPT = 7, 2
# Once the gross faults would have shown, each plan is run again, which costs less than a new one.
_ROUNDS_A_REPEAT, _MAX_REPEATS = 5, 3
# With no marginal stated, one recipe in so many is followed by a few plans under a marginal.
_MARGINAL_EVERY, _PLANS_UNDER_A_MARGINAL = 6, 3


@dataclass(frozen=True)
class Adversary:
    """`clauses` are those under audit."""

    contract: Contract
    clauses: tuple[Clause, ...]
    setting: Setting
    test_size: int

    @property
    def shifts_matter(self) -> bool:
        return any(clause.event and clause.side != "train" for clause in self.clauses)

    @property
    def _may_reject(self) -> bool:
        return any(clause.event is None for clause in self.contract.clauses)

    @property
    def _probing_shift(self) -> str:
        """A learner that sees no shift has no warning, and so shows all its mistakes."""
        return "disjoint" if self.shifts_matter and not self.test_size else "equal"

    @property
    def _tolerated(self) -> list[str]:
        must_accept = any(clause.event is None for clause in self.clauses)
        return ["tolerated"] * bool(must_accept and self.setting.tolerance)

    def has_marginal(self, plan: Plan) -> bool:
        return bool(self.setting.marginal or plan.marginal)

    def first_plans(self, seed: int) -> Iterator[Plan]:
        """One run for each of the first recipes, to be quick; then several, to be thorough."""
        rng, recipes_tried = derive_rng(seed, "plans"), 0
        continuous = self._under_marginals(derive_rng(seed, "marginals"))
        if self.setting.marginal:
            yield from continuous
        for batch in batches(recipes(noisy=self.setting.noisy), seed):
            salt = int(rng.integers(2**62))
            for recipe in most_novel_first(batch):
                recipes_tried += 1
                early = recipes_tried <= _FIRST_RECIPES
                costly = early or recipes_tried % _COSTLY_EVERY == 0
                yield Plan(recipe, salt, self._probing_shift, variant=int(not costly), probing=True)
                yield from (Plan(recipe, salt, each) for each in self._tolerated)
                if early:
                    continue
                shifts = rng.choice(_BLIND, 3).tolist() if self.shifts_matter else []
                for shift in [*shifts, "equal"]:
                    yield from [Plan(recipe, salt, shift)] * 2
                if recipes_tried % _MARGINAL_EVERY == 0:
                    yield from itertools.islice(continuous, _PLANS_UNDER_A_MARGINAL)

    def _under_marginals(self, rng: Rng) -> Iterator[Plan]:
        """Rounds of one probing run and some blind ones. Hypothesis has little to choose here."""
        setting, choose = self.setting, at_random(rng)
        own = ["uniform"] if setting.on_cube else ["gaussian", "gaussian", "uniform"]
        if not setting.marginal and setting.concept_class.snap and not setting.on_cube:
            return
        blind = [*(_BLIND_ON_CUBE if setting.on_cube else _BLIND_ON_REALS)] * self.shifts_matter
        # Noise is an adversary even with no shift, where a learner has to accept.
        extra = [*self._tolerated, *["equal"] * (setting.noisy and setting.noise != "random")]
        shifts = [
            each
            for i, name in enumerate(blind or ["equal"])
            for each in [name, *extra * (i % 2 == 0)]
        ]
        varied = setting.on_cube or setting.noisy
        for turn in itertools.count():
            marginal = "" if setting.marginal else choose(own)
            for position, shift in enumerate([self._probing_shift, *shifts, "equal"]):
                if position % (_PLANS_A_VARIED_CONCEPT if varied else _PLANS_A_CONCEPT) == 0:
                    layout = choose(["plain"] * 6 + ["one-class"]) if turn else "plain"
                    noise = choose(["none"] + ["both"] * 6) if setting.noisy else "none"
                    recipe = Drawn(Recipe(layout, noise=noise), (layout, noise))
                    salt = int(rng.integers(2**62))
                variant = position or int(turn % _COSTLY_EVERY != _COSTLY_EVERY // 4)
                plan = Plan(recipe, salt, shift, variant=variant, marginal=marginal)
                yield plan._replace(probing=not position)
                yield from [plan] * min(turn // _ROUNDS_A_REPEAT, _MAX_REPEATS)

    def aimed(self, plan: Plan, wrong: str, abstained: str) -> Iterator[tuple[float, Plan]]:
        if plan.targets:
            # A mistake made on two samples will likely be made on a third.
            if (lasting := both(plan.targets, wrong)) and lasting != plan.targets:
                yield 0, plan._replace(targets=lasting, probing=False)
            return
        if wrong and self.shifts_matter:
            yield from self._shifts_towards(plan, wrong)
        if plan.focus or self.has_marginal(plan):
            return
        for clause in self.contract.clauses:
            focus = abstained if clause.is_rejection else wrong
            if clause.side == "train" and focus:
                yield 1, plan._replace(shift="equal", focus=focus)
                yield 5, plan._replace(shift="light-atoms-in-train", targets=focus, probing=False)

    def sharpened(self, plan: Plan, broken: str) -> Iterator[tuple[float, Plan]]:
        """A fault of sample size shows most with no heavy atoms, or with the least shift."""
        clause = next(each for each in self.clauses if each.name == broken)
        if clause.side == "train" and not (plan.focus or self.setting.marginal):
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
        shifts: tuple[tuple[str, int], ...] = (
            _AGAINST_TESTERS if self._may_reject else _AGAINST_SELECTORS
        )
        if self.has_marginal(plan):
            shifts += _AIMED_ON_CUBE if self.setting.on_cube else _AIMED_ON_REALS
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
