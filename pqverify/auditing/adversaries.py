"""Which plans to try: openings that know nothing, and responses to what a predictor answered."""

from collections.abc import Iterator
from dataclasses import dataclass

from pqverify.auditing.plans import Plan, both
from pqverify.auditing.promises import Promise
from pqverify.engine.seeds import derive_rng
from pqverify.scenarios.recipes import batches, most_novel_first, recipes
from pqverify.scenarios.shifts import SHIFTS

# Each shift that exploits known mistakes, with how many openings it may wait.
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
# A linear program costs as much as twenty runs, so after the first worlds few get one.
_COSTLY_EVERY = 16
_FIRST_WORLDS = 24
_SHARPENED_RUNS = 10


@dataclass(frozen=True)
class Adversary:
    promise: Promise

    @property
    def _shifts_matter(self) -> bool:
        return any(clause.event and clause.side != "train" for clause in self.promise.clauses)

    @property
    def _may_reject(self) -> bool:
        return any(clause.event is None for clause in self.promise.contract.clauses)

    def openings(self, seed: int) -> Iterator[Plan]:
        """One run for each of the first worlds, to be quick; then several, to be thorough."""
        rng, worlds = derive_rng(seed, "openings"), 0
        for origin, batch in batches(recipes(noisy=self.promise.setting.noisy), seed):
            for recipe in most_novel_first(batch):
                worlds += 1
                early = worlds <= _FIRST_WORLDS
                costly = early or worlds % _COSTLY_EVERY == 0
                # A learner that sees no shift has no warning, and so shows all its mistakes.
                first = (
                    "disjoint" if self._shifts_matter and not self.promise.test_size else "equal"
                )
                yield Plan(recipe, origin, first, variant=int(not costly), probing=True)
                if early:
                    continue
                shifts = rng.choice(_BLIND, 3).tolist() if self._shifts_matter else []
                for shift in [*shifts, "equal"]:
                    yield from [Plan(recipe, origin, shift)] * 2

    def responses(self, plan: Plan, wrong: str, abstained: str) -> Iterator[tuple[float, Plan]]:
        if plan.targets:
            # A mistake made on two samples will likely be made on a third.
            if (lasting := both(plan.targets, wrong)) and lasting != plan.targets:
                yield 0, plan._replace(targets=lasting, probing=False)
            return
        if wrong and self._shifts_matter:
            yield from self._shifts_towards(plan, wrong)
        if plan.focus or self.promise.setting.marginal:
            return
        for clause in self.promise.contract.clauses:
            focus = abstained if clause.is_rejection else wrong
            if clause.side == "train" and focus:
                yield 1, plan._replace(shift="equal", focus=focus)
                yield 5, plan._replace(shift="dust-in-train", targets=focus, probing=False)

    def sharpened(self, plan: Plan, broken: str) -> Iterator[tuple[float, Plan]]:
        """A fault of sample size shows most with no heavy atoms, or with the least shift."""
        clause = next(each for each in self.promise.clauses if each.name == broken)
        if clause.side == "train" and not plan.focus:
            recipe = plan.recipe._replace(
                support="vast", shape="uniform", weights="even", frame="unit"
            )
            sharper = Plan(recipe, plan.origin)
        elif plan.targets and clause.side != "train":
            sharper = plan._replace(shift="deep-atom", variant=0, probing=False)
        else:
            return
        if (sharper.recipe, sharper.shift) != (plan.recipe, plan.shift):
            yield from ((1 + run / 2, sharper) for run in range(_SHARPENED_RUNS))

    def _shifts_towards(self, plan: Plan, wrong: str) -> Iterator[tuple[float, Plan]]:
        shifts = _AGAINST_TESTERS if self._may_reject else _AGAINST_SELECTORS
        for position, (shift, wait) in enumerate(shifts[: None if self.promise.test_size else 1]):
            if shift not in _COSTLY or plan.variant == 0:
                probing = position == 0
                yield (
                    wait,
                    plan._replace(shift=shift, targets=wrong, variant=position, probing=probing),
                )
