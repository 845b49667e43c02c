"""Running one saved case again, until it is confirmed or shown to be fixed."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from pqverify.engine.candidates import Candidate
from pqverify.engine.faults import Faults
from pqverify.engine.findings import doubt_about, measurement_of, result_of
from pqverify.engine.guarantee import Case, Run
from pqverify.engine.options import DEFAULT_BUDGET
from pqverify.engine.outcomes import Bound
from pqverify.engine.proposals import Tilted, is_untilted, untilted
from pqverify.engine.results import (
    AuditResult,
    Ending,
    LearnerCalls,
)
from pqverify.engine.runs import Runs, Task
from pqverify.engine.seeds import derive_rng
from pqverify.engine.sequential import (
    DOUBT_LEVEL,
    Tally,
    mirrored,
)
from pqverify.engine.tilting import refitted

_BOUND_TRIES = 200
_OUTSIDE = "the saved case no longer meets the premises"
_ROUNDING = 1e-9


class _Replay:
    def __init__(self, runs: Runs, case: Case) -> None:
        self._runs, self._guarantee, self._options = runs, runs.guarantee, runs.guarantee.options
        self._case, self._faults, self._calls = case, Faults(), Counter[str]()
        self._candidates: list[Candidate] = []

    def run(self, fault_seed: str | None) -> AuditResult:
        try:
            first = self._searched(Task("first", self._case, "search", seed=fault_seed))
            for attempt in range(_BOUND_TRIES * (not self._guarantee.bound)):
                # Only a run that is sound, and meets the premises, shows the bound.
                if not (first.bound or self._faults.too_many or (first.fault and fault_seed)):
                    first = self._searched(Task(f"first/{attempt}", self._case, "search"))
            if (bound := first.bound or self._guarantee.bound) is None:
                if self._faults.examples:
                    return self._result("faults")
                return self._result("budget", inconclusive=_OUTSIDE)
            if first.seed:
                (proof := self._candidate(self._case, bound, 1)).record(first, as_evidence=True)
                return self._result("violation", proof, scenarios=1)
            # A saved proposal, a new one and plain runs each get a third of alpha.
            share = 1 / 3 if isinstance(self._case, Tilted) else 1
            for case in self._cases(first):
                if (ending := self._test(case, bound, share)) in ("violation", "faults"):
                    break
        except KeyboardInterrupt:
            return self._result("interrupted")
        last = self._candidates[-1]
        if last.confirmed:
            return self._result(ending, last, scenarios=1)
        worst = None if last.is_tilted else measurement_of(self._guarantee, last)
        return self._result(ending, scenarios=1, inconclusive=self._doubt(ending), worst=worst)

    def _cases(self, first: Run) -> Iterator[Case]:
        """Plain runs come last, since they alone can show that the promise is kept."""
        case, names = self._case, itertools.count()

        def run(cases: Sequence[Tilted]) -> list[Run]:
            return [self._searched(Task(f"search/{next(names)}", c, "search")) for c in cases]

        if isinstance(case, Tilted):
            if not is_untilted(first.ratio or 0):
                yield case
            rng = derive_rng(self._options["seed"], "replay")
            fit = refitted(run, case.case, self._guarantee.allowance, rng, case.events)
            if fit.calls < math.inf:
                yield fit.case
        yield untilted(case)

    def _searched(self, task: Task) -> Run:
        self._faults.record(task.case, run := self._runs.result(task))
        self._calls["search"] += 1
        return run

    def _candidate(self, case: Case, bound: Bound, share: float) -> Candidate:
        candidate = Candidate(case, bound, self._guarantee)
        candidate.level = self._options["alpha"] * self._guarantee.alpha_share * share
        return candidate

    def _test(self, case: Case, bound: Bound, share: float) -> Ending:
        """For a tilted case, "cleared" speaks only of the samples that its proposal draws."""
        options, top = self._options, case.max_ratio if isinstance(case, Tilted) else 1
        candidate, margin = self._candidate(case, bound, share), Tally(1 - bound.allowed / top)
        name = "replay" + f"/tilted{len(self._candidates)}" * candidate.is_tilted
        self._candidates.append(candidate)
        if candidate.is_tilted and top <= bound.allowed:
            return "cleared"
        for run in self._runs.repeated(Task(name, case, "confirm"), options["max_budget"]):
            candidate.record(run, as_evidence=True)
            self._faults.record(case, run)
            self._calls["confirm"] += bool(run.scores)
            scores = mirrored((min(1, score / top), count) for score, count in run.scores)
            margin.add(() if run.fault else ((0.0, 1),) if run.undecided else scores)
            if candidate.confirmed:
                return "violation"
            if self._faults.too_many:
                return "faults"
            if margin.refutes(DOUBT_LEVEL):
                return "cleared"
            spare = options["max_budget"] - candidate.calls
            nearest = min(candidate.calls_to_confirm, margin.trials_to_refute(DOUBT_LEVEL))
            if candidate.calls >= options["budget"] and nearest > 2 * spare:
                break
        return "budget"

    def _doubt(self, ending: Ending) -> str | None:
        for each in self._candidates:
            if each.doubts.mean > each.bound.allowed * (1 + _ROUNDING):
                return doubt_about(each, self._guarantee, each.calls)
        if ending == "budget" and min(each.calls, each.doubts.trials) < DEFAULT_BUDGET:
            return f"{each.doubts.trials} runs are too few to show that it is fixed"
        return None

    def _result(
        self, ending: Ending, confirmed: Candidate | None = None, **more: Any
    ) -> AuditResult:
        more |= {"learner_calls": LearnerCalls(**self._calls), "ending": ending, "replayed": True}
        return result_of(self._runs, confirmed, self._faults, **more)


def run_replay(runs: Runs, case: Case, fault_seed: str | None) -> AuditResult:
    """Run one case on fresh seeds, until it is confirmed or shown to be within its bound.

    A saved run is first tried with its own seed, since fresh ones might never meet it.
    """
    return _Replay(runs, case).run(fault_seed)
