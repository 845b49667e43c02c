"""Looking for a simpler case that still fails. This is heuristic, and yields no evidence."""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeVar

from pqverify.auditing.arena import Arena, Case, Fault, Run
from pqverify.auditing.incidents import Incidents, cost_of
from pqverify.auditing.runs import Runs
from pqverify.auditing.suspects import Suspect
from pqverify.engine.drawing import StopSearch, find_simplest
from pqverify.scenarios.recipes import BATCH

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

T = TypeVar("T")

_ACCEPT, _REJECT = 4.5, -1.9
_MOST_DRAWN_CANDIDATES = 24
_FAULT_TRIES = 2


def shrink_drawn(
    strategy: "SearchStrategy[T]",
    origin: int,
    is_original: Callable[[T], bool],
    fails: Callable[[T], bool],
) -> None:
    """Have Hypothesis draw the batch of `origin` again, and shrink the value that failed."""
    answers: dict[str, bool] = {}
    found = False

    def wanted(value: T) -> bool:
        nonlocal found
        if is_original(value):
            found = True
            return True
        if found and repr(value) not in answers:
            if len(answers) == _MOST_DRAWN_CANDIDATES:
                raise StopSearch
            answers[repr(value)] = fails(value)
        return answers.get(repr(value), False)

    find_simplest(strategy, wanted, seed=origin, examples=BATCH)


class Shrinker:
    """The calls that shrinking may make, and the `Trier` that spends them."""

    def __init__(self, arena: Arena, runs: Runs, incidents: Incidents, budget: int) -> None:
        self._arena, self._runs, self._incidents = arena, runs, incidents
        self._names = itertools.count()
        self._judge: Callable[[Iterable[Run]], bool] = any
        self._cost, self._cap = 0, 0
        self.budget, self.calls = budget, 0
        self.clause: str | None = None
        self.smallest: Case = None

    @property
    def spent(self) -> float:
        return self._cost / max(1, self._cap)

    def fails(self, case: Case) -> bool:
        if failed := self._judge(self._searched(case, self._cap)):
            self.smallest = case
        return failed

    def hint(self, case: Case) -> Any:
        return next(iter(self._searched(case, 1))).hint

    def counted(self, case: Case, runs: Iterable[Run]) -> Iterable[Run]:
        for run in runs:
            if run.called:
                self.calls += 1
                self._incidents.record(case, run)
            yield run

    def _searched(self, case: Case, most: int) -> Iterable[Run]:
        if self._cost >= self._cap:
            raise StopSearch
        name, most = f"shrink/{next(self._names)}", min(most, self._cap - self._cost)
        for run in self.counted(case, self._runs.repeated(name, case, "search", most)):
            self._cost += cost_of(run)
            yield run
            if not run.called or self._cost >= self._cap:
                return

    def _shrink(self, case: Case, cap: int) -> None:
        self.smallest, self._cost, self._cap = case, 0, cap
        with contextlib.suppress(StopSearch):
            self._arena.shrink(case, self)

    def shrink_violation(self, culprit: Suspect, cap: int) -> None:
        """Leaves in `smallest` a case that seems to fail about as often as the culprit."""
        usual = min(0.9, 0.9 * culprit.evidence.failures / culprit.evidence.runs)
        usual = max(
            usual, (culprit.allowed + culprit.evidence.failures / culprit.evidence.runs) / 2
        )
        rare = max(culprit.allowed, usual / 3)
        for_failure, for_pass = math.log(usual / rare), math.log((1 - usual) / (1 - rare))

        def judge(runs: Iterable[Run]) -> bool:
            steps = (for_failure if run.clause == self.clause else for_pass for run in runs)
            odds = itertools.accumulate(steps)
            return next((each for each in odds if not _REJECT < each < _ACCEPT), 0) > 0

        self.clause, self._judge = culprit.clause, judge
        self._shrink(culprit.case, cap)

    def shrink_fault(self, kind: str, cap: int) -> None:
        """Replaces the example of this kind of fault with a smaller one."""
        case, fault = self._incidents.examples[kind]
        faults: list[Fault] = [fault]

        def judge(runs: Iterable[Run]) -> bool:
            for run in itertools.islice(runs, _FAULT_TRIES):
                if run.fault and run.fault.kind == kind:
                    faults.append(run.fault)
                    return True
            return False

        self.clause, self._judge = None, judge
        try:
            self._shrink(case, cap)
        finally:
            self._incidents.examples[kind] = (self.smallest, faults[-1])
