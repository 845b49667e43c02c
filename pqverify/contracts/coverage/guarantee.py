"""The guarantees of prediction sets, prediction intervals and selective risk."""

import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from operator import methodcaller
from typing import Any

import numpy as np

from pqverify.contracts.coverage.adapters import LIBRARY_REFUSAL, Adapted, adapt, is_conformal
from pqverify.contracts.coverage.answers import Answers, Intervals, Selections, Sets
from pqverify.contracts.coverage.base import PopulationCase, PopulationGuarantee
from pqverify.contracts.coverage.populations import SURVEY, Population, PopulationSetting
from pqverify.contracts.coverage.synthetic import SyntheticSource
from pqverify.contracts.learners import configured, fitted_clone, is_estimator, selector_of
from pqverify.contracts.options import CoverageOptions
from pqverify.engine import guard
from pqverify.engine.arrays import Integers, Rng
from pqverify.engine.errors import InputError, look_up
from pqverify.engine.exactness import as_decimal
from pqverify.engine.guarantee import Request, Run, Trial
from pqverify.engine.loading import Subject
from pqverify.engine.losses import BETA_SHARE
from pqverify.engine.options import required
from pqverify.engine.outcomes import Bound, average
from pqverify.engine.proposals import Sample
from pqverify.engine.seeds import derive_rng
from pqverify.engine.tilted_search import TiltedSearch
from pqverify.engine.tilting import Direction, Tilt

CONTRACTS: dict[str, type[Answers]] = {
    "prediction-set": Sets,
    "prediction-interval": Intervals,
    "selective-risk": Selections,
}

_ARGUMENTS = ("X", "y", "rng")
_SHIFTS = {
    "none": "no shift",
    "known": "any covariate shift within the training support, whose density ratio it is given",
    "bounded": "any shift of (x, y) with a density ratio of at most {:g}",
}
# Misses by rounding are easy to find, and would hide a worse fault. So they wait this many cases.
_ROUNDING_WAIT = 60
_AIMED_WAIT = 2
_SINGLE_ROW_SHARE = 1 / 20
# The rows that a learner may calibrate on: all, or a share at the start or, if negative, the end.
_CALIBRATION_SHARES = (-1 / 2, 1 / 2, -1 / 4, 0)
_SELECTIVE_TILTED_SHARE = 0.4


class CoverageGuarantee(PopulationGuarantee):
    """With no `delta` the bound is on the mean loss, and with one on how often it is too high."""

    Options = CoverageOptions

    def __init__(self, subject: Subject, given: Mapping[str, Any]) -> None:
        self.kind = kind = look_up("contract", given["contract"], CONTRACTS)
        unused = ["test_size", "classes"] if kind is Intervals else ["test_size"]
        super().__init__(subject, given, unused)
        options, selective = self.options, kind is Selections
        self.epsilon: float = required(options, "epsilon")
        self.delta = required(options, "delta") if selective else options.get("delta")
        shift = options.get("shift", "none")
        shift_words = look_up("shift", shift, _SHIFTS)
        if (shift == "bounded") != ("ratio_bound" in options):
            raise InputError("`ratio_bound` goes with a `shift` that is bounded, which needs it")
        if (ratio_bound := options.get("ratio_bound", 1)) < 1:
            raise InputError(f"`ratio_bound` must be at least 1, not {ratio_bound}")
        if kind is Sets and "data" not in options:
            required(options, "classes")
        classes = options.get("classes", 2)
        setting = PopulationSetting(
            "reals" if kind is Intervals else "classes",
            train_size=0,
            classes=classes,
            shift=shift,
            ratio_bound=as_decimal(ratio_bound),
            risk=self.epsilon if selective else None,
        )
        self.set_source(setting, self._names(classes))
        self.alpha_share = 1 / 2 if self.table else 1  # The other half is for the survey.
        self.bound = Bound(self.delta) if self.delta else Bound(self.epsilon, (0.0, 1.0))
        self.beta = self.allowance = (self.delta or 0) * BETA_SHARE
        wording = "{} > {:g}" if self.delta else "E[{}] > {:g}"
        self.set_clauses({k: wording.format(v, self.epsilon) for k, v in kind.losses.items()})
        loss = kind.losses[self.audited[-1]]
        self.promise = (
            f"For {self.source.scope}"
            + f" with {self.setting.classes} classes" * (kind is not Intervals)
            + f", under {shift_words.format(ratio_bound)}, with {self.setting.train_size} "
            + (
                f"training rows, P[{loss} > {self.epsilon:g}] <= {self.delta:g}."
                if self.delta
                else f"training rows, E[{loss}] <= {self.epsilon:g}."
            )
            + self.source.notes
        )

    def _names(self, classes: int) -> Any:
        """The labels that a function gets."""
        if self.kind is Selections and classes == 2:
            return np.array([-1, 1])
        return None if self.kind is Intervals else np.arange(classes)

    def _learner(self) -> tuple[Callable[..., Any], Any, bool]:
        """A function of (X, y, rng), the labels that it gets, and whether it takes DataFrames."""
        model, names = self.subject.loaded(), self.source.names
        conformal = isinstance(model, Adapted) or is_conformal(model)
        if not (conformal or is_estimator(model)):
            return self._function(), self._names(self.setting.classes), False
        if self.setting.shift == "known":
            raise InputError("under a known `shift` the learner is a function that takes `ratio`")
        if conformal == (self.kind is Selections):
            raise InputError(
                f"{self.subject.name} gives no answer of the kind that {self.options['contract']} "
                "is about; audit a function of (X, y, rng) that calls it"
            )
        if not conformal:
            offered = {"epsilon": self.epsilon, "delta": self.delta}
            return _selective(configured(self.subject, _ARGUMENTS, **offered)), names, True
        if self.subject.params:
            raise InputError(f"{self.subject.name} takes no `params`; use pqverify.adapt")
        self.refusals = self.options.get("refusal", [LIBRARY_REFUSAL])
        adapted = model if isinstance(model, Adapted) else adapt(model)
        return adapted.learner(self.epsilon, names), names, True

    def _function(self) -> Callable[..., Any]:
        offered = {"epsilon": self.epsilon, "delta": self.delta}
        offered |= {"ratio_bound": self.options.get("ratio_bound")}
        offered |= {"classes": None if self.kind is Intervals else self.setting.classes}
        subject = self.subject
        if self.setting.shift == "known":  # This checks that it is taken. Each run gives its own.
            subject = replace(subject, params={**subject.params, "ratio": None})
        return subject.function(_ARGUMENTS, **{k: v for k, v in offered.items() if v is not None})

    def measurer(self) -> Callable[[PopulationCase, Population, Request], Trial]:
        learner, names, framed = self._learner()
        learner, table = self.refusing(learner), self.table
        if table:
            table.framed |= framed

        def learn(population: Population, clause: str, rng: Rng, atoms: Integers) -> Answers:
            labels = population.labels if names is None else names[population.labels]
            keywords = {"ratio": population.ratio} if self.setting.shift == "known" else {}
            returned = guard.call(learner, population.rows(atoms), labels[atoms], rng, **keywords)
            return self.kind(returned, population, names, clause, self.refusing)

        def measure(case: PopulationCase, population: Population, request: Request) -> Trial:
            answers = functools.partial(learn, population, case.clause, request.subject_rng)
            if table and case.design == SURVEY:
                level = self.options["alpha"] * (1 - self.alpha_share)
                return Trial(None, note=table.survey(answers, self.epsilon, level))
            atoms = request.draw("train", population.training, self.setting.train_size)
            return self._trial(answers(atoms), request)

        return measure

    def _trial(self, answers: Answers, request: Request) -> Trial:
        limit, rng = as_decimal(self.epsilon), request.rng
        is_over, hint = answers.value > limit, None
        if request.purpose == "exhibit":
            hint = {"loss": float(answers.value), "remark": answers.remark(not self.table)}
        elif request.purpose == "search":
            hint = {"score": float(is_over if self.delta else answers.value)}
            hint |= answers.hints(limit, self.setting)
            if rng.random() < _SINGLE_ROW_SHARE:
                answers.are_independent(rng)
        if self.delta:
            return Trial([answers.loss(limit, rng)], hint)
        # A loss within the limit cannot count against the learner, so it needs no check.
        doubtful = is_over and request.purpose == "confirm" and not answers.are_independent(rng)
        value = float(limit if doubtful else answers.value)
        return Trial(average(value, self.epsilon, name=answers.clause), hint)

    def cases(self, seed: int) -> Iterator[PopulationCase]:
        if self.table:
            yield PopulationCase(SURVEY, self.audited[0])
        for design in self.source.designs(derive_rng(seed, "populations")):
            yield PopulationCase(design, self.audited[0])

    def refined(self, case: PopulationCase, run: Run) -> Iterator[tuple[float, PopulationCase]]:
        if run.hint.get("rounding") and "rounding" in self.audited:
            yield _ROUNDING_WAIT, replace(case, clause="rounding")
        if atoms := run.hint.get("aim"):
            for design in self.source.aimed(case.design, atoms):
                yield _AIMED_WAIT, replace(case, design=design)

    @property
    def tilted_share(self) -> float:
        return _SELECTIVE_TILTED_SHARE if self.kind is Selections else super().tilted_share

    def search_tilted(self, search: TiltedSearch) -> None:
        """A selector is misled by a calibration sample with too few noisy labels."""
        if self.kind is Selections and isinstance(self.source, SyntheticSource):
            size = self.setting.train_size
            windows = dict.fromkeys(int(size * each) for each in _CALIBRATION_SHARES)
            functions = []
            for population, noisy in self.source.barely_too_noisy():
                samples = {"train": Sample(size, population.train.tolist())}
                case = PopulationCase(population, self.audited[0])
                for window in windows if noisy else ():
                    directions = [Direction((Tilt("train", noisy, window=window),))]
                    functions.append(methodcaller("examine", case, samples, directions))
            search.make_all("noisy", functions)
        super().search_tilted(search)

    def unchecked(self, losses: Mapping[str, float]) -> list[str]:
        return [self.kind.unchecked]


def _selective(estimator: Any) -> Callable[..., Any]:
    """An estimator with no selector answers every row."""

    def learn(X: Any, y: Any, rng: Rng) -> Any:
        model = fitted_clone(estimator, X, y, None, rng)
        return model.predict, selector_of(model) or (lambda Z: np.ones(len(Z), dtype=bool))

    return learn
