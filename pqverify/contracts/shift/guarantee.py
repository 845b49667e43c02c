"""The guarantee of a learner contract, whose cases are a concept and a pair of distributions."""

import dataclasses
import functools
import re
from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import Any, TypeAlias

import msgspec
import numpy as np

from pqverify.contracts.classifiers import COMPLETENESS, Clause, LearnerGuarantee
from pqverify.contracts.classifiers import CONTRACTS as CONTRACTS
from pqverify.contracts.learners import configured
from pqverify.contracts.options import ShiftOptions
from pqverify.contracts.predictors import ConceptOracle
from pqverify.contracts.shift.adversaries import Adversary, Builder, Plan, replanned
from pqverify.contracts.shift.simplifying import simplify
from pqverify.contracts.shift.trials import ScenarioTrial
from pqverify.engine.drawing import Drawn, batches, draw_neighbours, shrink_drawn
from pqverify.engine.errors import InputError
from pqverify.engine.exactness import as_decimal
from pqverify.engine.guarantee import Request, Run, Trial, TrialFunction
from pqverify.engine.loading import Subject
from pqverify.engine.options import required
from pqverify.engine.outcomes import Bound, average
from pqverify.engine.proposals import untilted
from pqverify.engine.shrinking import Shrinker
from pqverify.engine.witnesses import plain
from pqverify.scenarios.classes import concept_class
from pqverify.scenarios.noise import Noise
from pqverify.scenarios.recipes import Recipe, recipes
from pqverify.scenarios.sampling import Rows
from pqverify.scenarios.scenario import Scenario, make_scenario
from pqverify.scenarios.setting import Setting, named_marginal
from pqverify.scenarios.transforms import Transform, fits
from pqverify.scenarios.wording import scenario_in_words

ShiftCase: TypeAlias = Plan | Drawn[Scenario] | Scenario
"""One of the auditor's own plans, a value of the user's strategy, or a scenario as it is saved."""

_RUNS_A_SCENARIO = 4
_RECIPE_SHARE = 0.25
# The fields of a scenario that are saved only if it has them, with their types.
_OPTIONAL: dict[str, Any] = {
    "marginal": str,
    "transform": Transform,
    "train_noise": Noise,
    "test_noise": Noise,
}


class ShiftGuarantee(LearnerGuarantee):
    Options = ShiftOptions

    def __init__(self, subject: Subject, given: Mapping[str, Any]) -> None:
        super().__init__(subject, given, CONTRACTS)
        options, agnostic = self.options, self.contract.agnostic
        self.is_transductive = bool(options.get("transductive"))
        self._refuse_what_has_no_meaning()
        concepts = concept_class(required(options, "concepts"), options.get("concept_size"))
        marginal = options.get("marginal")
        self.setting = Setting(
            concepts,
            options.get("dim", concepts.dim) or required(options, "dim"),
            self.error_limit,
            required(options, "train_size"),
            noisy=agnostic,
            factor=as_decimal(options["factor"]) if agnostic else Fraction(0),
            marginal=named_marginal(marginal, concepts) if isinstance(marginal, str) else marginal,
            noise=options.get("noise", "adversarial"),
            tolerance=as_decimal(options.get("tolerance", 0)),
            **{name: options.get(name) for name in ("margin", "radius", "assume", "noise_rate")},
        )
        self.set_sizes(self.setting.train_size, self.setting.dim)
        if self.is_expected:
            self._bound_the_mean()
        audited = tuple(each for each in self.contract.clauses if each.name in self.audited)
        if len(unbreakable := self._unbreakable()) == len(audited):
            raise InputError(f"{unbreakable[0]} Lower `factor` or `noise_rate`.")
        # Each random loss, and each bound on lambda, may be wrong in the same run.
        self.beta /= sum(1 + self.counts_lambda(each) for each in audited if each.event) or 1
        self._adversary = Adversary(self.contract, audited, self.setting, self.test_size)
        self.strategy = options.get("scenarios")
        self.promise = (
            f"For {concepts.name} in dimension {self.setting.dim}, with {self.sizes_in_words} "
            f"rows, {self._assumptions()}, {self.failures_in_words}"
        )

    @property
    def is_expected(self) -> bool:
        return bool(self.options.get("expected"))

    def _refuse_what_has_no_meaning(self) -> None:
        options, contract = self.options, self.contract
        for name in ("factor", "noise", "noise_rate") * (not contract.agnostic):
            if options.get(name) != self.declared[name].default:
                raise InputError(f"`{name}` is for the agnostic contracts, not for {contract.name}")
        if "tolerance" in options and all(each.event for each in contract.clauses):
            raise InputError(
                f"`tolerance` is for a learner that may reject, not for {contract.name}"
            )
        if self.is_transductive and not contract.sees_test:
            raise InputError(f"`transductive` needs a test sample, and {contract.name} has none")
        if self.is_transductive and options.get("test_size") == 0:
            raise InputError("`transductive` needs a `test_size` of at least 1")
        if self.is_expected and "tolerance" in options:
            raise InputError("`tolerance` is about the rate of rejections; leave out `expected`")

    def stated_delta(self) -> float:
        """Under an expected loss, epsilon is what bounds the score of a run."""
        if not self.is_expected:
            return super().stated_delta()
        if "delta" in self.options:
            raise InputError("a promise about an `expected` loss has no `delta`")
        return self.epsilon

    def _bound_the_mean(self) -> None:
        clauses = {c.name: c for c in self.contract.clauses if c.event and c.side != "anywhere"}
        if len(named := [name for name in self.audited if name in clauses]) != 1:
            raise InputError(
                f"an `expected` loss is audited for one `clause` at a time: {' or '.join(clauses)}"
            )
        self.audited, self._averaged, self.allowance = tuple(named), clauses[named[0]], 0.0
        self.bound = Bound(float(self.limit(self._averaged)), (0, 1))
        if self.counts_lambda(self._averaged):
            self.bound = None

    def counts_lambda(self, clause: Clause) -> bool:
        is_error = bool(clause.event) and clause.side != "anywhere" and not clause.is_rejection
        return self.contract.agnostic and is_error

    def limit_on(self, clause: Clause, scenario: Scenario) -> Fraction:
        """With the allowance for noise that an agnostic contract makes."""
        if not self.counts_lambda(clause):
            return self.limit(clause)
        return self.limit(clause) + self.setting.factor * scenario.joint_error

    def _unbreakable(self) -> list[str]:
        """Under random noise, even a learner that inverts the concept is right on the flips."""
        if self.setting.noise != "random":
            return []
        rate = as_decimal(self.options["noise_rate"])
        limit = self.error_limit + self.setting.factor * 2 * rate
        most = 1 if self.is_transductive else 1 - rate
        return [
            f"No learner can break the {each.name} clause: with this noise its limit is "
            f"{float(limit):g}, and no error is over {float(most):g}."
            for each in self.contract.clauses
            if each.name in self.audited and self.counts_lambda(each) and limit >= most
        ]

    def must_accept(self, scenario: Scenario) -> bool:
        tolerance = self.setting.tolerance
        return scenario.unshifted or bool(tolerance and scenario.moved_mass <= tolerance)

    def wording(self, clause: Clause) -> str:
        options = self.options
        if clause is COMPLETENESS and (tolerance := options.get("tolerance")):
            return f"it rejects, though train and test are within {tolerance:g} in total variation"
        joint = f"{options['factor']:g} x lambda + " * self.counts_lambda(clause)
        words = clause.wording.format(f"{joint}{float(self.limit(clause)):g}")
        on_sample = options.get("transductive") and clause.event and clause.side == "test"
        words += " on the rows of X_test" * bool(on_sample)
        if not self.is_expected:
            return words
        words = words.replace("it accepts, and P_test[wrong]", "P_test[accepted and wrong]")
        return re.sub(r"P_\w+\[.*?]", r"E[\g<0>]", words)

    @property
    def failures_in_words(self) -> str:
        if not self.is_expected:
            return super().failures_in_words
        return f"it is never the case that {self.clauses[self.audited[0]]} ({self.audited[0]})."

    def _assumptions(self) -> str:
        setting = self.setting
        marginal = given if isinstance(given := self.options.get("marginal"), str) else "your own"
        given_that = ", conditioned so that the rest holds," * setting.is_conditioned
        noises = {
            "adversarial": "labels may be anything",
            "random": f"each label is flipped with probability {setting.noise_rate}",
            "massart": f"each label is flipped with probability at most {setting.noise_rate}",
        }
        words = {
            "marginal": f"the training marginal is {marginal}{given_that}",
            "margin": f"every point is at least {setting.margin} from the boundary",
            "radius": f"every point is within {setting.radius} of the origin",
            "assume": "every point meets your assumption",
            "noise": noises[setting.noise],
            "scenarios": "the scenario is one of your strategy's",
        }
        assumed = " and ".join(each for name, each in words.items() if name in self.options)
        return f"where {assumed}" if assumed else "on every scenario"

    def unchecked(self, losses: Mapping[str, float]) -> list[str]:
        setting, lines = self.setting, super().unchecked(losses) + self._unbreakable()
        if setting.marginal and self.strategy is None and self._adversary.shifts_matter:
            is_exact = setting.marginal_name and not setting.is_conditioned
            if not (is_exact or setting.on_cube):
                lines.append("Moments were matched only to degree 2, since yours are not known.")
            elif setting.marginal_name == "uniform" and setting.dim > 1 and not setting.on_cube:
                lines.append("Moments were matched past degree 2 only along the axes.")
        if self.strategy is not None and list(losses) == [COMPLETENESS.name]:
            lines.append("Its answers: it rejected in every run, as it may under any shift.")
        if self.is_expected and self.bound is None and setting.noise != "random":
            lines.append("Lambda counted flips in a part of a marginal as if they were everywhere.")
        return lines

    def doubt(self, bounds: Mapping[Any, Bound | None]) -> str | None:
        if self.strategy is None or self.audited != (COMPLETENESS.name,):
            return None
        if any(self.must_accept(self._scenario(untilted(case))) for case in bounds):
            return None
        return "each of your scenarios has a shift, under which it may reject"

    def prepare(self) -> TrialFunction:
        offered = {"epsilon": self.epsilon} | ({} if self.is_expected else {"delta": self.delta})
        learner = configured(self.subject, self.contract.arguments, **offered)
        builder, under = Builder(self.setting), functools.cache(self.setting.under)

        def trial(case: ShiftCase, request: Request) -> Trial | None:
            scenario, side = (
                builder.build(case) if isinstance(case, Plan) else (self._scenario(case), None)
            )
            if scenario is None:
                return None
            if self.is_expected and self.limit_on(self._averaged, scenario) >= 1:
                return None
            query, probing = (
                ConceptOracle(scenario.concept, self.setting.dim),
                isinstance(case, Plan) and case.probing,
            )
            rows = Rows(scenario, under(scenario.marginal), request.rng)
            try:
                found = ScenarioTrial(self, rows, side, request).run(learner, query, probing)
            finally:
                if query.error:
                    raise query.error
            return self._as_mean(found, scenario) if self.is_expected else found

        return trial

    def _as_mean(self, trial: Trial, scenario: Scenario) -> Trial:
        """A loss measured on fresh rows has the true one as its mean, so it needs no margin."""
        assert isinstance(trial.losses, list)
        name, limit = self._averaged.name, self.limit_on(self._averaged, scenario)
        losses = (each for each in trial.losses if each.clause == name and each.value)
        value = sum(each.value for each in losses if not each.is_valid or each.is_valid())
        return trial._replace(losses=average(float(value), float(limit), name=name))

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
        if self._adversary.has_marginal(case):  # The same concept, with other parameters.
            variants = range(seed % 2**32, seed % 2**32 + count * (case.shift != "equal"))
            return [case._replace(variant=each, probing=False) for each in variants]
        near = draw_neighbours(
            recipes(noisy=self.setting.noisy), case.recipe, seed=seed, count=count
        )
        return [case._replace(recipe=each) for each in near]

    def adversary(self, case: ShiftCase) -> str:
        if not isinstance(case, Plan):
            return "equal" if self.strategy is None else "your scenarios"
        if case.targets:
            return f"{case.shift}, aimed at its mistakes"
        return "training mass where it was weak" if case.focus else case.shift

    def shrink(self, case: ShiftCase, shrinker: Shrinker) -> None:
        if isinstance(case, Drawn):  # Editing atoms could leave the user's family.
            shrink_drawn(self.strategy, case, lambda each: shrinker.fails(self._checked(each)))
        elif self.strategy is None:
            if isinstance(case, Plan) and not self._adversary.has_marginal(case):
                case = self._with_simplest_recipe(case, shrinker)
            simplify(self._with_probes(case, shrinker), self.setting, shrinker)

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
        return probed if shrinker.fails(probed := side.completed(probed)) else scenario

    def saved(self, case: ShiftCase) -> dict[str, Any]:
        scenario = self._scenario(case).merged()
        fields = ("points", "labels", "train_weights", "test_weights")
        saved = {name: getattr(scenario, name).tolist() for name in fields}
        saved["concept"] = plain(scenario.concept.parameters)
        saved |= {} if scenario.train.total else {"marginal_weight": scenario.marginal_weight}
        optional = {name: value for name in _OPTIONAL if (value := getattr(scenario, name))}
        return saved | dict(msgspec.json.decode(msgspec.json.encode(optional)))

    def restored(self, saved: dict[str, Any]) -> Scenario:
        scenario = make_scenario(
            saved["points"] or np.empty((0, self.setting.dim)),
            self.setting.concept_class(**saved["concept"]),
            saved["train_weights"],
            saved["test_weights"],
            labels=saved["labels"],
            marginal_weight=saved.get("marginal_weight"),
        )
        optional = {
            n: msgspec.convert(saved[n], kind) for n, kind in _OPTIONAL.items() if n in saved
        }
        return self._checked(Drawn(dataclasses.replace(scenario, **optional), ())).value.merged()

    def described(self, case: ShiftCase) -> list[str]:
        return scenario_in_words(self._scenario(case).merged(), self.setting)

    def _scenario(self, case: ShiftCase) -> Scenario:
        if not isinstance(case, Plan):
            return self._with_stated_noise(case.value if isinstance(case, Drawn) else case)
        scenario = Builder(self.setting).build(case)[0]
        assert scenario is not None
        return scenario

    def _with_stated_noise(self, scenario: Scenario) -> Scenario:
        """Random noise is not the scenario's to choose, so one that has none is given it."""
        if self.setting.noise != "random" or scenario.train_noise or scenario.test_noise:
            return scenario
        noise = Noise(float(self.options["noise_rate"]))
        return dataclasses.replace(scenario, train_noise=noise, test_noise=noise)

    def _checked(self, drawn: Drawn[Scenario]) -> Drawn[Scenario]:
        """A scenario that we did not build must be one that the promise covers."""
        setting, scenario = self.setting, drawn.value
        if not isinstance(scenario, Scenario):
            raise InputError(f"expected a Scenario, as make_scenario gives, not {scenario!r}")
        name, dim = setting.concept_class.name, setting.dim
        if (scenario.concept.concept_class.name, scenario.points.shape[1]) != (name, dim):
            raise InputError(f"a scenario is not one of {name} in dim {dim}")
        if not setting.allows(scenario.points, scenario.concept).all():
            raise InputError("a scenario breaks an assumption of the promise")
        if bool(setting.under(scenario.marginal).marginal) == bool(scenario.train.total):
            raise InputError("a scenario has training weights exactly when no marginal is stated")
        if (transform := scenario.transform) and (
            len(scenario.points) or not fits(transform, setting.dim)
        ):
            raise InputError(f"a scenario with a transform needs no points, and dim {setting.dim}")
        self._check_noise(self._with_stated_noise(scenario))
        return drawn

    def _check_noise(self, scenario: Scenario) -> None:
        setting, noises = self.setting, (scenario.train_noise, scenario.test_noise)
        relabelled = (scenario.concept(scenario.points) != scenario.labels).any()
        if not setting.noisy and (relabelled or any(noises)):
            raise InputError("a scenario has noisy labels, which only agnostic contracts cover")
        if any(each and each.w and len(each.w) != setting.dim for each in noises):
            raise InputError(f"a scenario's noise is not for dim {setting.dim}")
        if (rate := setting.noise_rate) is None:
            return
        if setting.noise == "random":
            covered = all(each == Noise(float(rate)) for each in noises)
        else:
            covered = all(each.rate <= rate for each in noises if each)
        if relabelled or not covered:
            raise InputError(
                f"a scenario's labels do not have {setting.noise} noise of rate {rate:g}"
            )
