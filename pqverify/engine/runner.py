"""The one runner: a whole audit of a guarantee."""

import contextlib
import math
import time
from collections.abc import Callable
from typing import Any

from pqverify.engine.candidates import Candidate
from pqverify.engine.errors import InputError
from pqverify.engine.findings import doubt_about, measurement_of, result_of
from pqverify.engine.guarantee import Guarantee
from pqverify.engine.proposals import Tilted, untilted
from pqverify.engine.results import (
    AuditResult,
    Ending,
    LearnerCalls,
)
from pqverify.engine.runs import InlinePool, OutOfTime, Runs, RunSetup, Task
from pqverify.engine.search import Search
from pqverify.engine.sequential import (
    DOUBT_LEVEL,
    candidate_share,
    trials_to_confirm,
)
from pqverify.engine.shrinking import Shrinker
from pqverify.engine.tilted_search import RARE

# Confirmation stops at a bound barely over the limit. This many runs give one worth reading.
_RUNS_SHOWN = 24
_EXHIBIT_TRIES = 60
_MAX_CANDIDATES_SHOWN = 3
_MIN_RUNS_ALL_FAILED = 3


def require_enough_budget(guarantee: Guarantee) -> int:
    """The fewest calls that can confirm a violation. A smaller budget is refused."""
    if guarantee.bound is None:
        return 1
    allowed, options = guarantee.bound.allowed + guarantee.allowance, guarantee.options
    if allowed >= 1:
        raise InputError(
            f"a limit of {guarantee.bound.limit:g} is so high that nothing can break it"
        )
    level = options["alpha"] * guarantee.alpha_share * candidate_share(1)
    if options["budget"] < (least := 1 + int(trials_to_confirm(1, allowed, level))):
        raise InputError(
            f"a budget of {options['budget']} calls can never confirm a violation at a limit of "
            f"{guarantee.bound.limit:g} and alpha {options['alpha']:g}; "
            f"the least that can is {least}"
        )
    return least


def _always_failed(candidate: Candidate) -> bool:
    """With a high limit and a small budget, even that may be too little for the test of doubt."""
    is_rate = not (candidate.is_tilted or candidate.bound.within) and candidate.allowed < 1
    return is_rate and candidate.failures == candidate.evidence.trials >= _MIN_RUNS_ALL_FAILED


class _Audit:
    def __init__(self, runs: Runs) -> None:
        self._runs, self._guarantee, self._options = runs, runs.guarantee, runs.guarantee.options
        self._min_budget = require_enough_budget(self._guarantee)
        self._search = Search(runs, self._min_budget)
        budget = self._options.get("shrink_budget", self._options["budget"])
        self._shrinker = Shrinker(runs, self._search.faults, budget)
        self._shrunk: Candidate | None = None
        self._exhibit: Any = None
        self._ending: Ending = "budget"

    def run(self) -> AuditResult:
        search, started = self._search, time.monotonic()
        # Each phase, and the share of the time limit by which it must end.
        phases = {
            search.explore: 0.9,
            search.compare: 0.95,
            search.measure_worst: 1,
            self._shrink: 1,
        }
        try:
            for phase, share in phases.items():
                self._runs.deadline = started + share * self._options.get("time_limit", math.inf)
                try:
                    phase()
                except OutOfTime:
                    self._ending = "time"
        except KeyboardInterrupt:
            self._ending = "interrupted"
        return result_of(
            self._runs,
            self._shrunk or search.confirmed,
            search.faults,
            learner_calls=LearnerCalls(
                search.calls["search"], search.calls["confirm"], self._shrinker.calls
            ),
            ending=self._ending,
            exhibit=self._exhibit,
            scenarios=sum(map(bool, search.bounds.values())),
            tried=dict(search.tried.most_common()),
            losses=search.losses,
            unchecked=self._unchecked(),
            **({} if search.confirmed else self._without_violation()),
        )

    def _shrink(self) -> None:
        shrinker, faults = self._shrinker, self._search.faults
        if faults.too_many:
            self._ending = "faults"
        if original := self._search.confirmed:
            self._ending = "violation"
            if shrinker.left > original.calls:
                shrinker.shrink_violation(
                    original, shrinker.left - 3 * original.calls - _RUNS_SHOWN - 3
                )
                self._confirm_shrunk(original)
            self._find_exhibit(self._shrunk or original)
        for position, kind in enumerate(kinds := list(faults.examples)):
            shrinker.shrink_fault(kind, shrinker.left // (len(kinds) - position) // 2)

    def _confirm_shrunk(self, original: Candidate) -> None:
        """On the case as it will be saved, so that a replay meets exactly what was confirmed."""
        guarantee, shrunk = self._guarantee, None
        case = guarantee.loaded(guarantee.dumped(self._shrinker.smallest))
        most = min(self._shrinker.left - 1, 6 * original.calls + 10 * _RUNS_SHOWN)
        shown = min(most, max(_RUNS_SHOWN, 2 * original.calls * original.is_tilted))
        task = Task("shrunk", case, "confirm", original.share)
        for run in self._shrinker.counted(task, most, likely=shown):
            # A case may have a bound of its own, which its first sound run shows.
            if bound := run.bound or guarantee.bound or (shrunk and shrunk.bound):
                shrunk = shrunk or Candidate(case, bound, guarantee)
                shrunk.level = self._options["alpha"] * guarantee.alpha_share / 2
                shrunk.record(run, as_evidence=True)
                if shrunk.confirmed and shrunk.evidence.trials >= shown:
                    self._shrunk = shrunk
                    return

    def _find_exhibit(self, confirmed: Candidate) -> None:
        case = self._guarantee.loaded(self._guarantee.dumped(confirmed.case))
        for run in self._shrinker.counted(Task("exhibit", case, "exhibit"), _EXHIBIT_TRIES):
            if run.clause:
                self._exhibit = run.hint
                shown = self._guarantee.with_exhibit(untilted(case), run.hint)
                confirmed.case = Tilted(shown, case.events) if isinstance(case, Tilted) else shown
                return

    def _unchecked(self) -> tuple[str, ...]:
        guarantee, losses = self._guarantee, self._search.losses
        clauses = [
            f"The {name} clause ({failure}) was not audited."
            + (f" Its loss was up to {losses[name]:.3g}." if name in losses else "")
            for name, failure in guarantee.clauses.items()
            if name not in guarantee.audited
        ]
        notes = [*sorted(self._search.notes), *self._out_of_reach()]
        return (*clauses, *notes, *guarantee.unchecked(losses))

    def _out_of_reach(self) -> list[str]:
        search, bound = self._search, self._guarantee.bound
        if search.confirmed:
            return []
        if search.tilted and search.tilted.examined:
            return [
                "Rare bad luck in the learner's own coins, or in a pattern of rows other than how "
                "many fall on some atoms. Unlucky counts were made common on "
                f"{search.tilted.examined} cases."
            ]
        if bound and 0 < bound.allowed < RARE:
            return [
                f"Failures nearly as rare as {bound.limit:g}. No sample was tilted, so only a far "
                "higher rate could have been found."
            ]
        return []

    def _without_violation(self) -> dict[str, Any]:
        search, guarantee = self._search, self._guarantee
        admitted = [each for each in search.candidates.values() if each.calls]
        admitted.sort(key=lambda each: -each.doubts.log_wealth)
        notable = [
            each for each in admitted if each is not search.worst and each.doubts.refutes(0.05)
        ]
        return {
            "inconclusive": self._doubt(admitted),
            "nearest": search.nearest and search.nearest[0],
            "worst": measurement_of(guarantee, search.worst) if search.worst in admitted else None,
            "suspects": tuple(
                measurement_of(guarantee, c) for c in notable[:_MAX_CANDIDATES_SHOWN]
            ),
        }

    def _doubt(self, admitted: list[Candidate]) -> str | None:
        """Half of the level of doubt is shared among the candidates; half is for them pooled."""
        search, calls, budget = self._search, self._search.calls.total(), self._options["budget"]
        for each in admitted:
            own_level = DOUBT_LEVEL * (each.share or 0)
            if each.doubts.refutes(own_level) or search.pooled.refutes(DOUBT_LEVEL / 2):
                return doubt_about(each, self._guarantee, calls)
        if (worst := search.worst) and _always_failed(worst):
            return doubt_about(worst, self._guarantee, calls)
        if self._ending == "time" and calls < max(budget / 10, self._min_budget):
            return f"time ran out after {calls} of its {budget:,} calls"
        if self._ending == "budget" and not calls and self._guarantee.bound:
            raise InputError("no case that the auditor can build meets the assumptions")
        return self._guarantee.doubt(search.bounds_as_tested())


def run_audit(runs: Runs) -> AuditResult:
    """Search for a counterexample, shrink it, confirm what was shrunk, and say what was found."""
    return _Audit(runs).run()


def audit_in_process(
    guarantee: Guarantee, on_run: Callable[[str], None] | None = None
) -> AuditResult:
    """Without workers, which is safe only for code that cannot hang or crash this process."""
    with contextlib.closing(InlinePool(RunSetup(guarantee))) as pool:
        result = run_audit(Runs(guarantee, pool, on_run))
    if result.ending == "interrupted":
        raise KeyboardInterrupt
    return result
