"""The arena of the family contracts: a finite class, one of its distributions, and a target."""

import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from hypothesis import strategies as st

from pqverify.auditing import guard
from pqverify.auditing.arena import Arena, Purpose, Referee, Run, Trier
from pqverify.auditing.bounding import LEEWAY_SHARE
from pqverify.auditing.entrants import Entrant, configured
from pqverify.auditing.settings import AuditSettings
from pqverify.auditing.shrinking import shrink_drawn
from pqverify.density import metric, strategies
from pqverify.density.auditing.cases import Case, cases_on
from pqverify.density.auditing.classifiers import PAC, play_classifier, takes_family
from pqverify.density.auditing.contracts import CONTRACTS, Match, Truth
from pqverify.density.auditing.named import NAMED_FAMILIES
from pqverify.density.auditing.records import case_as_data, case_from_data, case_in_words
from pqverify.density.auditing.simplifying import simplest_family, simplest_mixture
from pqverify.density.families import Family
from pqverify.engine.arrays import Rng
from pqverify.engine.errors import InputError, look_up, require_count
from pqverify.engine.seeds import derive_seed
from pqverify.scenarios.recipes import batches

_CASES_A_FAMILY = 3
_REMEMBERED = 4
_DRAWING_SHARE = 0.5
_CLAUSE_BY_FOCUS = ("accuracy", "membership", "pair")
_FOR_SHIFTS_ONLY = (
    "concepts", "dim", "test_size", "error_limit", "rejection_limit", "marginal", "margin",
    "radius", "assume", "scenarios", "factor",
)  # fmt: skip


class FamilyArena(Arena):
    """`settings.family` is a `Family`, the name of one, a strategy of them, or None for any."""

    def __init__(self, entrant: Entrant, settings: AuditSettings) -> None:
        self._entrant, self._settings = entrant, settings
        self._contract = contract = look_up(
            "contract for a family", str(settings.required("contract")), CONTRACTS
        )
        for name in _FOR_SHIFTS_ONLY:
            if getattr(settings, name) != getattr(AuditSettings, name):
                flag = name.replace("_", "-")
                raise InputError(f"--{flag} has no meaning for {contract.name} over a family")
        self._size: int = settings.required("train_size")
        self._clauses = tuple(contract.clauses)
        if settings.clause is not None:
            look_up(f"clause of {contract.name}", settings.clause, contract.clauses)
            self._clauses = (settings.clause,)
        family = settings.family
        if isinstance(family, str):
            family = look_up("family", family, NAMED_FAMILIES)()
        drawn = family is None or isinstance(family, st.SearchStrategy)
        self._fixed = None if drawn else self._admitted(family)
        self.leeway = settings.delta * LEEWAY_SHARE if contract.name == "pac" else 0.0
        self.unaudited = [each for each in contract.clauses if each not in self._clauses]
        self.promise = self._promise()

    def referee(self) -> Referee:
        contract, settings = self._contract, self._settings
        classifies = contract.name == "pac" and not takes_family(self._entrant.load())
        learner = configured(
            self._entrant,
            PAC.arguments if classifies else contract.arguments,
            epsilon=settings.epsilon,
            delta=settings.delta,
        )
        if not (classifies or callable(learner)):
            arguments = ", ".join(contract.arguments)
            raise InputError(f"{contract.name} needs a function of ({arguments})")
        truth_of = functools.lru_cache(_REMEMBERED)(
            lambda case: Truth(self._family(case), case.weights(self._family(case)))
        )

        def referee(case: Case, rng: Rng, purpose: Purpose, share: float | None = None) -> Run:
            truth = truth_of(case.but(target=0, focus=()))
            limits = (settings.epsilon, settings.delta)
            match = Match(truth, case.target, case.focus, self._clauses, *limits, purpose, rng)
            # The learner gets a stream of its own, so it cannot foresee or steer the judging.
            own_rng = np.random.default_rng(rng.integers(2**63))
            xs = truth.distribution.draw(self._size, rng)
            if classifies:
                return play_classifier(match, learner, xs, own_rng, self.leeway)
            data = (xs, match.labels[xs].astype(np.int64)) if contract.supervised else (xs,)
            return contract.judge(match, guard.call(learner, truth.family, *data, own_rng))

        return referee

    def openings(self, seed: int) -> Iterator[Case]:
        if self._fixed:
            yield from cases_on(self._fixed, self._settings.epsilon, self._supervised, seed)
        for origin, batch in batches(self._strategy, seed):
            if not batch:
                raise InputError("your strategy gave no family")
            for position, family in enumerate(batch):
                for turn in range(_CASES_A_FAMILY):
                    yield self._case_on(family, (origin, position * _CASES_A_FAMILY + turn))

    def responses(self, case: Case, run: Run) -> Iterable[tuple[float, Case]]:
        aimed = case.but(adversary="the hypotheses that it missed")
        return [(0.5, aimed.but(focus=tuple(focus))) for focus in run.hint]

    def adversary(self, case: Case) -> str:
        return case.adversary

    def shrink(self, case: Case, trier: Trier) -> None:
        if self._settings.family is None:
            case = simplest_family(case, trier)
        elif case.drawn:  # Editing the matrix could leave the user's strategy.
            case = self._redrawn(case, trier)
        simplest_mixture(case, trier)

    def saved(self, case: Case) -> dict[str, Any]:
        return case_as_data(case, self._family(case))

    def restored(self, saved: dict[str, Any]) -> Case:
        try:
            case = case_from_data(saved, self._fixed)
            self._admitted(self._family(case))
            if case.focus and _CLAUSE_BY_FOCUS[len(case.focus)] not in self._clauses:
                raise InputError("it is about a clause that is not under audit")
        except (KeyError, TypeError, ValueError, IndexError) as error:
            raise InputError(f"the saved counterexample cannot be used: {error}") from error
        return case

    def described(self, case: Case) -> list[str]:
        return case_in_words(case, self._family(case), self._supervised)

    def failure(self, clause: str, case: Case) -> str:
        return self._wording(clause, *(f"hypothesis {each}" for each in case.focus))

    @property
    def _supervised(self) -> bool:
        return self._contract.supervised

    @property
    def _strategy(self) -> st.SearchStrategy[Family]:
        family = self._settings.family
        return strategies.families() if family is None else family

    def _family(self, case: Case) -> Family:
        family = case.drawn or self._fixed
        assert family is not None
        return family

    def _admitted(self, family: Any) -> Family:
        if not isinstance(family, Family):
            raise InputError(
                "expected a Family, as pqverify.density.make_family gives, or a Hypothesis "
                f"strategy of them, not {type(family).__name__}"
            )
        if self._settings.family is None:
            require_count("the class's size", family.size, most=strategies.MOST_HYPOTHESES)
            require_count("the number of points", len(family.points), most=strategies.MOST_POINTS)
        if self._contract.measures_pairs:
            require_count("the class's size", family.size, most=metric.MOST_HYPOTHESES)
        return family

    def _case_on(self, family: Any, origin: tuple[int, int]) -> Case:
        cases = cases_on(
            self._admitted(family), self._settings.epsilon, self._supervised, derive_seed(*origin)
        )
        case = next(itertools.islice(cases, origin[1] % _CASES_A_FAMILY, None))
        return case.but(drawn=family, origin=origin)

    def _redrawn(self, case: Case, trier: Trier) -> Case:
        simplest = [case]

        def fails(family: Family) -> bool:
            if trier.spent > _DRAWING_SHARE:
                return False
            redrawn = self._case_on(family, case.origin)
            if case.focus:
                alike = [each for each in trier.hint(redrawn) or () if len(each) == len(case.focus)]
                if not alike:
                    return False
                redrawn = redrawn.but(focus=tuple(alike[0]))
            if failed := trier.fails(redrawn):
                simplest.append(redrawn)
            return failed

        shrink_drawn(self._strategy, case.origin[0], lambda family: family == case.drawn, fails)
        return simplest[-1]

    def _wording(
        self, clause: str, first: str = "a fixed hypothesis", second: str = "another"
    ) -> str:
        epsilon = f"{self._settings.epsilon:g}"
        return self._contract.clauses[clause].format(epsilon=epsilon, first=first, second=second)

    def _promise(self) -> str:
        where = str(self._fixed or "every family of your strategy")
        if self._settings.family is None:
            most = f"{strategies.MOST_HYPOTHESES} hypotheses on at most {strategies.MOST_POINTS}"
            where = f"every family of at most {most} points"
        failures = "; ".join(f"{self._wording(each)} ({each})" for each in self._clauses)
        subject = "each of these" if self._clauses[1:] else "this"
        return (
            f"For {where}, with {self._size} samples, on every distribution"
            f"{' and target' * self._supervised}, {subject}"
            f" has probability at most {self._settings.delta:g}: {failures}."
        )
