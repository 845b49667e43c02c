"""The arena of the learner contracts: concepts, and pairs of distributions."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from pqverify.auditing.adversaries import Adversary
from pqverify.auditing.arena import Arena, Purpose, Referee, Run, Trier
from pqverify.auditing.bounding import LEEWAY_SHARE
from pqverify.auditing.entrants import Entrant, configured
from pqverify.auditing.plans import Builder, Plan
from pqverify.auditing.promises import promise_in_words, promise_of
from pqverify.auditing.refereeing import Match
from pqverify.auditing.settings import AuditSettings
from pqverify.auditing.shrinking import shrink_drawn
from pqverify.auditing.simplifying import Simplifier
from pqverify.auditing.wording import scenario_in_words
from pqverify.engine.arrays import Rng
from pqverify.engine.errors import InputError
from pqverify.engine.witnesses import plain
from pqverify.scenarios.recipes import Recipe, batches, recipes
from pqverify.scenarios.scenario import Scenario, make_scenario

_RUNS_A_SCENARIO = 4
_RECIPE_SHARE = 0.25


@dataclass(frozen=True, eq=False)
class Drawn:
    """A scenario of the user's strategy, which Hypothesis drew under the seed `origin`."""

    scenario: Scenario
    origin: int


class ShiftArena(Arena):
    def __init__(self, entrant: Entrant, settings: AuditSettings) -> None:
        self._entrant, self._settings, self._promise = entrant, settings, promise_of(settings)
        self.promise = promise_in_words(self._promise, settings)
        self.unaudited = [
            c.name for c in self._promise.contract.clauses if c not in self._promise.clauses
        ]
        self.leeway = settings.delta * LEEWAY_SHARE

    def referee(self) -> Referee:
        promise, settings = self._promise, self._settings
        learner = configured(
            self._entrant,
            promise.contract.arguments,
            epsilon=settings.epsilon,
            delta=settings.delta,
        )
        builder = Builder(promise.setting)

        def referee(
            case: Plan | Drawn | Scenario, rng: Rng, purpose: Purpose, share: float | None
        ) -> Run:
            planned = isinstance(case, Plan)
            scenario, world = builder.build(case) if planned else (self._scenario(case), None)
            if scenario is None:
                return Run(called=False)
            probing = isinstance(case, Plan) and case.probing and purpose == "search"
            return Match(promise, self.leeway, scenario, world, rng).play(learner, purpose, probing)

        return referee

    def openings(self, seed: int) -> Iterator[Plan | Drawn]:
        if self._settings.scenarios is None:
            yield from Adversary(self._promise).openings(seed)
        for origin, batch in batches(self._settings.scenarios, seed):
            if not batch:
                raise InputError("your strategy gave no scenario")
            for scenario in batch:
                yield from [Drawn(self._admitted(scenario), origin)] * _RUNS_A_SCENARIO

    def responses(self, case: Plan | Drawn, run: Run) -> Iterator[tuple[float, Plan]]:
        if isinstance(case, Plan):
            adversary = Adversary(self._promise)
            yield from adversary.responses(case, *run.hint)
            yield from adversary.sharpened(case, run.clause) if run.clause else ()

    def adversary(self, case: Plan | Drawn | Scenario) -> str:
        if not isinstance(case, Plan):
            return "your scenarios"
        if case.targets:
            return f"{case.shift}, aimed at its mistakes"
        return "training mass where it was weak" if case.focus else case.shift

    def shrink(self, case: Plan | Drawn | Scenario, trier: Trier) -> None:
        if self._settings.scenarios is None:
            case = self._with_simplest_recipe(case, trier) if isinstance(case, Plan) else case
            Simplifier(self._scenario(case), self._promise.setting, trier).run()
        elif isinstance(case, Drawn):  # Editing atoms could leave the user's family.
            original = self.saved(case)
            shrink_drawn(
                self._settings.scenarios,
                case.origin,
                lambda scenario: self.saved(scenario) == original,
                lambda scenario: trier.fails(self._admitted(scenario)),
            )

    def _with_simplest_recipe(self, original: Plan, trier: Trier) -> Plan:
        simplest = [original]

        def fails(recipe: Recipe) -> bool:
            if trier.spent > _RECIPE_SHARE:
                return False
            plan = self._replanned(original, recipe, trier.hint)
            if failed := plan is not None and trier.fails(plan):
                simplest.append(plan)
            return failed

        strategy = recipes(noisy=self._promise.setting.noisy)
        shrink_drawn(strategy, original.origin, original.recipe.__eq__, fails)
        return simplest[-1]

    def saved(self, case: Plan | Drawn | Scenario) -> dict[str, Any]:
        scenario = self._scenario(case).merged()
        fields = ("points", "labels", "train_weights", "test_weights")
        saved = {name: getattr(scenario, name).tolist() for name in fields}
        saved["concept"] = plain(scenario.concept.parameters)
        if self._promise.setting.marginal:
            saved["marginal_weight"] = scenario.marginal_weight
        return saved

    def restored(self, saved: dict[str, Any]) -> Scenario:
        setting = self._promise.setting
        try:
            scenario = make_scenario(
                saved["points"] or np.empty((0, setting.dim)),
                setting.family(**saved["concept"]),
                saved["train_weights"],
                saved["test_weights"],
                labels=saved["labels"],
                marginal_weight=saved.get("marginal_weight"),
            )
            return self._admitted(scenario).merged()
        except (KeyError, TypeError, ValueError, IndexError, OverflowError) as error:
            raise InputError(f"the saved counterexample is damaged: {error}") from error

    def described(self, case: Plan | Drawn | Scenario) -> list[str]:
        return scenario_in_words(self._scenario(case).merged())

    def failure(self, clause: str, case: Plan | Drawn | Scenario) -> str:
        return next(
            self._promise.wording(each) for each in self._promise.clauses if each.name == clause
        )

    def _scenario(self, case: Plan | Drawn | Scenario) -> Scenario:
        if not isinstance(case, Plan):
            return case.scenario if isinstance(case, Drawn) else case
        scenario = Builder(self._promise.setting).build(case)[0]
        assert scenario is not None
        return scenario

    def _admitted(self, scenario: Any) -> Scenario:
        """A scenario that we did not build must be one that the promise covers."""
        setting = self._promise.setting
        if not isinstance(scenario, Scenario):
            raise InputError(f"expected a Scenario, as make_scenario gives, not {scenario!r}")
        if (
            scenario.points.shape[1] != setting.dim
            or scenario.concept.family.name != setting.family.name
        ):
            raise InputError(f"a scenario is not one of {setting.family.name} in dim {setting.dim}")
        if not setting.allows(scenario.points, scenario.concept).all():
            raise InputError("a scenario breaks an assumption of the promise")
        if bool(setting.marginal) == bool(scenario.train.total):
            raise InputError("a scenario has training weights exactly when no marginal is stated")
        if not setting.noisy and (scenario.concept(scenario.points) != scenario.labels).any():
            raise InputError("a scenario has noisy labels, which only agnostic contracts cover")
        return scenario

    @staticmethod
    def _replanned(plan: Plan, recipe: Recipe, hint: Callable[[Plan], Any]) -> Plan | None:
        """The same adversary on another recipe, where it must first probe again."""
        scout = Plan(recipe, plan.origin, probing=True)
        if plan.focus:
            wrong, abstained = hint(scout) or ("", "")
            scout = scout._replace(focus=abstained or wrong)
        targets = next(filter(None, hint(scout) or ()), "") if plan.targets else ""
        if bool(plan.focus) != bool(scout.focus) or bool(plan.targets) != bool(targets):
            return None
        return plan._replace(recipe=recipe, focus=scout.focus, targets=targets, probing=False)
