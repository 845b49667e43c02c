"""The guarantee of a learner contract, whose cases are a concept and a pair of distributions."""

from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np

from pqverify.contracts.classifiers import CONTRACTS as CONTRACTS
from pqverify.contracts.classifiers import Clause, LearnerGuarantee
from pqverify.contracts.learners import configured
from pqverify.contracts.options import ShiftOptions
from pqverify.contracts.predictors import Oracle
from pqverify.contracts.shift.adversaries import Adversary, Builder, Plan, replanned
from pqverify.contracts.shift.simplifying import Simplifier
from pqverify.contracts.shift.trials import ScenarioTrial
from pqverify.engine.drawing import Drawn, batches, draw_neighbours, shrink_drawn
from pqverify.engine.errors import InputError, look_up
from pqverify.engine.exactness import as_decimal
from pqverify.engine.guarantee import Request, Run, Trial, TrialFunction
from pqverify.engine.loading import Subject
from pqverify.engine.options import required
from pqverify.engine.shrinking import Shrinker
from pqverify.engine.witnesses import plain
from pqverify.scenarios.classes import concept_class
from pqverify.scenarios.recipes import Recipe, recipes
from pqverify.scenarios.scenario import Scenario, make_scenario
from pqverify.scenarios.setting import MARGINALS, Setting, fair_bits
from pqverify.scenarios.wording import scenario_in_words

ShiftCase: TypeAlias = Plan | Drawn[Scenario] | Scenario
"""One of the auditor's own plans, a value of the user's strategy, or a scenario as it is saved."""

_RUNS_A_SCENARIO = 4
_RECIPE_SHARE = 0.25


class ShiftGuarantee(LearnerGuarantee):
    Options = ShiftOptions

    def __init__(self, subject: Subject, given: Mapping[str, Any]) -> None:
        super().__init__(subject, given, CONTRACTS)
        options, agnostic = self.options, self.contract.agnostic
        family, marginal = concept_class(required(options, "concepts")), options.get("marginal")
        if options["factor"] != 1 and not agnostic:
            raise InputError(
                f"`factor` is for the agnostic contracts, not for {self.contract.name}"
            )
        if agnostic and marginal:
            raise InputError("an agnostic contract takes no `marginal`: no label would be flipped")
        if isinstance(marginal, str):
            on_cube = marginal == "uniform" and family.snap
            marginal = fair_bits if on_cube else look_up("marginal", marginal, MARGINALS)
        self.setting = Setting(
            family,
            options.get("dim", family.dim) or required(options, "dim"),
            self.error_limit,
            required(options, "train_size"),
            noisy=agnostic,
            factor=as_decimal(options["factor"]) if agnostic else Fraction(0),
            marginal=marginal,
            **{name: options.get(name) for name in ("margin", "radius", "assume")},
        )
        self.set_sizes(self.setting.train_size, self.setting.dim)
        audited = tuple(each for each in self.contract.clauses if each.name in self.audited)
        self._adversary = Adversary(self.contract, audited, self.setting, self.test_size)
        self.strategy = options.get("scenarios")
        self.promise = (
            f"For {family.name} in dimension {self.setting.dim}, with {self.sizes_in_words} rows, "
            f"{self._assumptions()}, {self.failures_in_words}"
        )

    def limit_on(self, clause: Clause, scenario: Scenario) -> Fraction:
        """With the allowance for noise that an agnostic contract makes."""
        is_error = self.contract.agnostic and clause.side != "anywhere" and not clause.is_rejection
        return self.limit(clause) + (self.setting.factor * scenario.joint_error if is_error else 0)

    def wording(self, clause: Clause) -> str:
        if clause.is_rejection or not self.contract.agnostic:
            return super().wording(clause)
        return clause.wording.format(
            f"{self.options['factor']:g} x lambda + {float(self.error_limit):g}"
        )

    def _assumptions(self) -> str:
        marginal = given if isinstance(given := self.options.get("marginal"), str) else "your own"
        words = {
            "marginal": f"the training marginal is {marginal}",
            "margin": f"every point is at least {self.setting.margin} from the boundary",
            "radius": f"every point is within {self.setting.radius} of the origin",
            "assume": "every point meets your assumption",
            "scenarios": "the scenario is one of your strategy's",
        }
        assumed = " and ".join(each for name, each in words.items() if name in self.options)
        return f"where {assumed}" if assumed else "on every scenario"

    def prepare(self) -> TrialFunction:
        learner = configured(
            self.subject, self.contract.arguments, epsilon=self.epsilon, delta=self.delta
        )
        builder = Builder(self.setting)

        def trial(case: ShiftCase, request: Request) -> Trial | None:
            scenario, side = (
                builder.build(case) if isinstance(case, Plan) else (self._scenario(case), None)
            )
            if scenario is None:
                return None
            query, probing = (
                Oracle(scenario.concept, self.setting.dim),
                isinstance(case, Plan) and case.probing,
            )
            try:
                found = ScenarioTrial(self, scenario, side, request).run(learner, query, probing)
            finally:
                if query.error:
                    raise query.error
            return found

        return trial

    def cases(self, seed: int) -> Iterator[Plan | Drawn[Scenario]]:
        if self.strategy is None:
            yield from self._adversary.first_plans(seed)
        for batch in batches(self.strategy, seed):
            yield from (self._checked(each) for each in batch for _ in range(_RUNS_A_SCENARIO))

    def refined(self, case: ShiftCase, run: Run) -> Iterator[tuple[float, Plan]]:
        if isinstance(case, Plan):
            yield from self._adversary.aimed(case, *run.hint)
            yield from self._adversary.sharpened(case, run.clause) if run.clause else ()

    def neighbours(self, case: ShiftCase, seed: int, count: int) -> list[Any]:
        if isinstance(case, Drawn):
            return list(
                map(self._checked, draw_neighbours(self.strategy, case, seed=seed, count=count))
            )
        if not isinstance(case, Plan) or case.targets or case.focus:
            return []  # Those were aimed at one predictor's mistakes, which others do not share.
        near = draw_neighbours(
            recipes(noisy=self.setting.noisy), case.recipe, seed=seed, count=count
        )
        return [case._replace(recipe=each) for each in near]

    def adversary(self, case: ShiftCase) -> str:
        if not isinstance(case, Plan):
            return "your scenarios"
        if case.targets:
            return f"{case.shift}, aimed at its mistakes"
        return "training mass where it was weak" if case.focus else case.shift

    def shrink(self, case: ShiftCase, shrinker: Shrinker) -> None:
        if isinstance(case, Drawn):  # Editing atoms could leave the user's family.
            shrink_drawn(self.strategy, case, lambda each: shrinker.fails(self._checked(each)))
        elif self.strategy is None:
            case = self._with_simplest_recipe(case, shrinker) if isinstance(case, Plan) else case
            Simplifier(self._with_probes(case, shrinker), self.setting, shrinker).run()

    def _with_simplest_recipe(self, original: Plan, shrinker: Shrinker) -> Plan:
        simplest = [original]

        def fails(recipe: Drawn[Recipe]) -> bool:
            plan = (
                replanned(original, recipe, shrinker.hint)
                if shrinker.spent < _RECIPE_SHARE
                else None
            )
            if failed := plan is not None and shrinker.fails(plan):
                simplest.append(plan)
            return failed

        shrink_drawn(recipes(noisy=self.setting.noisy), original.recipe, fails)
        return simplest[-1]

    def _with_probes(self, case: ShiftCase, shrinker: Shrinker) -> Scenario:
        """A predictor may crash only on a probe. Its saved input must then hold the probes."""
        scenario = self._scenario(case)
        if shrinker.clause or not isinstance(case, Plan) or shrinker.fails(scenario):
            return scenario
        side = Builder(self.setting).build(case)[1]
        assert side is not None
        probed = side.shifted(
            side.probes, np.ones(len(side.probes), dtype=np.int64), Fraction(1, 2)
        )
        return probed if shrinker.fails(probed) else scenario

    def saved(self, case: ShiftCase) -> dict[str, Any]:
        scenario = self._scenario(case).merged()
        fields = ("points", "labels", "train_weights", "test_weights")
        saved = {name: getattr(scenario, name).tolist() for name in fields}
        saved["concept"] = plain(scenario.concept.parameters)
        return saved | (
            {"marginal_weight": scenario.marginal_weight} if self.setting.marginal else {}
        )

    def restored(self, saved: dict[str, Any]) -> Scenario:
        scenario = make_scenario(
            saved["points"] or np.empty((0, self.setting.dim)),
            self.setting.family(**saved["concept"]),
            saved["train_weights"],
            saved["test_weights"],
            labels=saved["labels"],
            marginal_weight=saved.get("marginal_weight"),
        )
        return self._checked(Drawn(scenario, ())).value.merged()

    def described(self, case: ShiftCase) -> list[str]:
        return scenario_in_words(self._scenario(case).merged())

    def _scenario(self, case: ShiftCase) -> Scenario:
        if not isinstance(case, Plan):
            return case.value if isinstance(case, Drawn) else case
        scenario = Builder(self.setting).build(case)[0]
        assert scenario is not None
        return scenario

    def _checked(self, drawn: Drawn[Scenario]) -> Drawn[Scenario]:
        """A scenario that we did not build must be one that the promise covers."""
        setting, scenario = self.setting, drawn.value
        if not isinstance(scenario, Scenario):
            raise InputError(f"expected a Scenario, as make_scenario gives, not {scenario!r}")
        if (scenario.points.shape[1], scenario.concept.family.name) != (
            setting.dim,
            setting.family.name,
        ):
            raise InputError(f"a scenario is not one of {setting.family.name} in dim {setting.dim}")
        if not setting.allows(scenario.points, scenario.concept).all():
            raise InputError("a scenario breaks an assumption of the promise")
        if bool(setting.marginal) == bool(scenario.train.total):
            raise InputError("a scenario has training weights exactly when no marginal is stated")
        if not setting.noisy and (scenario.concept(scenario.points) != scenario.labels).any():
            raise InputError("a scenario has noisy labels, which only agnostic contracts cover")
        return drawn
