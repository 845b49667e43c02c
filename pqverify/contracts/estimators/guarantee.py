"""The guarantee of an estimator, whose cases are a finite class, a distribution and a target."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from hypothesis import strategies as st

from pqverify.contracts.classifiers import Clause, LearnerGuarantee
from pqverify.contracts.estimators.cases import (
    NAMED_FAMILIES,
    FamilyCase,
    case_as_data,
    case_from_data,
    case_in_words,
    cases_on,
)
from pqverify.contracts.estimators.contracts import CONTRACTS as CONTRACTS
from pqverify.contracts.estimators.contracts import (
    PAC,
    Question,
    Truth,
    Untestable,
    classifier_trial,
    takes_family,
)
from pqverify.contracts.estimators.simplifying import simplest_family, simplest_mixture
from pqverify.contracts.learners import configured
from pqverify.contracts.options import FamilyOptions
from pqverify.density import metric, strategies
from pqverify.density.families import Family
from pqverify.engine import guard
from pqverify.engine.drawing import Drawn, batches, shrink_drawn
from pqverify.engine.errors import InputError, look_up, require_count
from pqverify.engine.guarantee import Request, Run, Trial, TrialFunction
from pqverify.engine.loading import Subject
from pqverify.engine.options import required
from pqverify.engine.proposals import listed
from pqverify.engine.seeds import derive_seed
from pqverify.engine.shrinking import Shrinker

_CASES_A_FAMILY = 3
_CACHED_TRUTHS = 4
_DRAWING_SHARE = 0.5
_CLAUSE_BY_FOCUS = ("accuracy", "membership", "pair")


class FamilyGuarantee(LearnerGuarantee):
    """The option `family` is a `Family`, its name, or a strategy of them; by default, any."""

    Options = FamilyOptions

    def __init__(self, subject: Subject, given: Mapping[str, Any]) -> None:
        required(given, "contract")
        super().__init__(subject, given, CONTRACTS)
        self.train_size = required(given, "train_size")
        self._supervised = "ys" in self.contract.arguments
        family = self.options.get("family")
        family = look_up("family", family, NAMED_FAMILIES)() if isinstance(family, str) else family
        self._any_family = family is None
        self.strategy = strategies.families() if family is None else family
        self._fixed = (
            None if isinstance(self.strategy, st.SearchStrategy) else self._checked(family)
        )
        # Only a classifier may toss coins. What an estimator returns is measured exactly.
        if self.contract.name != PAC.name:
            self.allowance = 0.0
        where = str(self._fixed or "every family of your strategy")
        if self._any_family:
            most = f"{strategies.MAX_HYPOTHESES} hypotheses on at most {strategies.MAX_POINTS}"
            where = f"every family of at most {most} points"
        self.promise = (
            f"For {where}, with {self.train_size} samples, on every distribution"
            f"{' and target' * self._supervised}, "
            f"{'each of these' if self.audited[1:] else 'this'} "
            f"has probability at most {self.delta:g}: "
            f"{'; '.join(f'{self.clauses[each]} ({each})' for each in self.audited)}."
        )

    def wording(
        self, clause: Clause, first: str = "a fixed hypothesis", second: str = "another"
    ) -> str:
        return clause.wording.format(f"{self.epsilon:g}", first=first, second=second)

    def failure(self, clause: str, case: FamilyCase) -> str:
        (broken,) = (each for each in self.contract.clauses if each.name == clause)
        return self.wording(broken, *(f"hypothesis {each}" for each in case.focus))

    def prepare(self) -> TrialFunction:
        classifies = self.contract.name == PAC.name and not takes_family(self.subject.loaded())
        arguments = (PAC if classifies else self.contract).arguments
        learner = configured(self.subject, arguments, epsilon=self.epsilon, delta=self.delta)
        if not (classifies or callable(learner)):
            raise InputError(f"{self.contract.name} needs a function of ({', '.join(arguments)})")
        truth_of = functools.lru_cache(_CACHED_TRUTHS)(
            lambda case: Truth(self._family(case), case.weights(self._family(case)))
        )

        def trial(case: FamilyCase, request: Request) -> Trial:
            truth = truth_of(case.but(target=0, focus=()))
            question = Question(self, truth, case, request)
            xs = request.draw("train", truth.distribution, self.train_size)
            if classifies:
                return classifier_trial(learner, xs, question)
            data = (xs, question.labels[xs].astype(np.int64)) if self._supervised else (xs,)
            returned = guard.call(learner, truth.family, *data, request.subject_rng)
            try:
                measured: Trial = self.contract.finish(returned, question)
            except Untestable:
                raise
            except InputError as error:  # A malformed answer is the learner's fault.
                raise guard.Misbehaved("result", str(error)) from None
            return measured

        return trial

    def cases(self, seed: int) -> Iterator[FamilyCase]:
        if self._fixed:
            yield from cases_on(self._fixed, self.epsilon, self._supervised, seed)
        families = itertools.chain.from_iterable(batches(self.strategy, seed))
        for position, family in enumerate(families):
            for turn in range(_CASES_A_FAMILY):
                yield self._case_on(family, derive_seed(seed, position), turn)

    def refined(self, case: FamilyCase, run: Run) -> Iterable[tuple[float, FamilyCase]]:
        aimed = case.but(adversary="the hypotheses that it missed")
        return [(0.5, aimed.but(focus=tuple(focus))) for focus in run.hint]

    def adversary(self, case: FamilyCase) -> str:
        return case.adversary

    def shrink(self, case: FamilyCase, shrinker: Shrinker) -> None:
        if self._any_family:
            case = simplest_family(case, shrinker)
        elif case.origin:  # Editing the matrix could leave the user's strategy.
            case = self._redrawn(case, shrinker)
        simplest_mixture(case, shrinker)

    def saved(self, case: FamilyCase) -> dict[str, Any]:
        return case_as_data(case, self._family(case))

    def restored(self, saved: dict[str, Any]) -> FamilyCase:
        self._checked(self._family(case := case_from_data(saved, self._fixed)))
        if case.focus and _CLAUSE_BY_FOCUS[len(case.focus)] not in self.audited:
            raise ValueError("it is about a clause that is not under audit")
        return case

    def described(self, case: FamilyCase) -> list[str]:
        return case_in_words(case, self._family(case), self._supervised)

    def atoms_in_words(self, case: FamilyCase, sample: str, atoms: tuple[int, ...]) -> str:
        return f"point {listed(map(str, atoms))}"

    def _family(self, case: FamilyCase) -> Family:
        family = case.drawn or self._fixed
        assert family is not None
        return family

    def _checked(self, family: Any) -> Family:
        if not isinstance(family, Family):
            raise InputError(
                "expected a Family, as pqverify.density.make_family gives, or a Hypothesis "
                f"strategy of them, not {type(family).__name__}"
            )
        if self._any_family:
            require_count("the class's size", family.size, most=strategies.MAX_HYPOTHESES)
            require_count("the number of points", len(family.points), most=strategies.MAX_POINTS)
        if not self._supervised:  # Those estimate the distance of every pair.
            require_count("the class's size", family.size, most=metric.MAX_HYPOTHESES)
        return family

    def _case_on(self, family: Drawn[Family], seed: int, turn: int) -> FamilyCase:
        cases = cases_on(self._checked(family.value), self.epsilon, self._supervised, seed)
        case = next(itertools.islice(cases, turn, None))
        return case.but(drawn=family.value, origin=(family, seed, turn))

    def _redrawn(self, case: FamilyCase, shrinker: Shrinker) -> FamilyCase:
        assert case.origin is not None
        simplest, (original, seed, turn) = [case], case.origin

        def fails(family: Drawn[Family]) -> bool:
            if shrinker.spent > _DRAWING_SHARE:
                return False
            redrawn = self._case_on(family, seed, turn)
            if case.focus:
                alike = [
                    each for each in shrinker.hint(redrawn) or () if len(each) == len(case.focus)
                ]
                if not alike:
                    return False
                redrawn = redrawn.but(focus=tuple(alike[0]))
            if failed := shrinker.fails(redrawn):
                simplest.append(redrawn)
            return failed

        shrink_drawn(self.strategy, original, fails)
        return simplest[-1]
