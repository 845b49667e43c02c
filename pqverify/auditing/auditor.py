"""A whole audit: search, shrink, confirm what was shrunk, and say what was found."""

import dataclasses
import math
import time
from typing import Any

from pqverify.auditing.arena import Arena
from pqverify.auditing.findings import bounded_above, verdict_fields
from pqverify.auditing.racing import Race, least_budget
from pqverify.auditing.results import Ending, LearnerCalls
from pqverify.auditing.runs import OutOfTime, Runs
from pqverify.auditing.settings import AuditSettings
from pqverify.auditing.shrinking import Shrinker
from pqverify.auditing.suspects import Suspect
from pqverify.engine.errors import InputError
from pqverify.engine.sequential import DOUBT_LEVEL

# Confirmation stops at a bound barely over delta; a few more runs give one worth reading.
_RUNS_SHOWN = 24
_EXHIBIT_TRIES = 60
_SEARCH_TIME_SHARE = 0.95
_NOTABLE = math.log(20)
_MOST_SUSPECTS_SHOWN = 3


def require_enough_budget(arena: Arena, settings: AuditSettings) -> None:
    if settings.delta + arena.leeway >= 1:
        raise InputError(f"delta {settings.delta:g} is so near 1 that no learner can be refuted")
    least = least_budget(settings.delta + arena.leeway, settings.alpha)
    if settings.calls < least:
        raise InputError(
            f"a budget of {settings.calls} calls can never confirm a violation at delta "
            f"{settings.delta:g} and alpha {settings.alpha:g}; the least that can is {least}"
        )


class Audit:
    def __init__(self, arena: Arena, runs: Runs, settings: AuditSettings) -> None:
        self._arena, self._runs, self._settings = arena, runs, settings
        self._unchecked = arena.unchecked()
        self._race = Race(arena, runs, settings)
        budget = settings.calls if settings.shrink_budget is None else settings.shrink_budget
        self._shrinker = Shrinker(arena, runs, self._race.incidents, budget)
        self._culprit: Suspect | None = None
        self._exhibit: dict[str, Any] | None = None
        self._ending: Ending = "budget"

    def run(self) -> dict[str, Any]:
        """The fields of an `AuditResult` that the audit itself decides."""
        started, seconds = time.monotonic(), self._settings.time_limit or math.inf
        steps = (self._race.search, self._race.measure_worst, self._shrink)
        try:
            for step, share in zip(steps, (_SEARCH_TIME_SHARE, 1, 1), strict=True):
                self._runs.deadline = started + share * seconds
                try:
                    step()
                except OutOfTime:
                    self._ending = "time"
        except KeyboardInterrupt:
            self._ending = "interrupted"
        return self._fields()

    def _shrink(self) -> None:
        shrinker, incidents = self._shrinker, self._race.incidents
        if self._race.incidents.too_many:
            self._ending = "faults"
        if culprit := self._race.culprit:
            self._ending = "violation"
            reserve = 3 * culprit.evidence.runs + _RUNS_SHOWN + 3
            if shrinker.budget > culprit.evidence.runs:
                shrinker.shrink_violation(culprit, shrinker.budget - reserve)
                self._confirm_shrunk(culprit)
        for position, kind in enumerate(kinds := list(incidents.examples)):
            shrinker.shrink_fault(
                kind, (shrinker.budget - shrinker.calls) // (len(kinds) - position) // 2
            )

    def _confirm_shrunk(self, original: Suspect) -> None:
        """On the case as it will be saved, so that a replay meets exactly what was confirmed."""
        shrinker = self._shrinker
        case = self._arena.restored(self._arena.saved(shrinker.smallest))
        shrunk = Suspect(
            case, original.allowed, level=self._settings.alpha * self._arena.alpha_share / 2
        )
        left = shrinker.budget - shrinker.calls - 1
        most = min(left, 6 * original.evidence.runs + 10 * _RUNS_SHOWN)
        runs = self._runs.repeated(
            "shrunk", case, "confirm", most, likely=_RUNS_SHOWN, share=original.share
        )
        for run in shrinker.counted(case, runs):
            shrunk.record(run, as_evidence=True)
            if shrunk.confirmed:
                self._culprit = dataclasses.replace(shrunk)
            if self._culprit and shrunk.evidence.runs >= _RUNS_SHOWN:
                break
        case = case if self._culprit else self._arena.restored(self._arena.saved(original.case))
        most = min(_EXHIBIT_TRIES, shrinker.budget - shrinker.calls)
        for run in shrinker.counted(case, self._runs.repeated("exhibit", case, "exhibit", most)):
            if run.clause:
                self._exhibit, culprit = run.hint, self._culprit or original
                culprit.case = self._arena.with_exhibit(case, run.hint)
                return

    def _doubt(self, suspects: list[Suspect]) -> str | None:
        least = least_budget(self._settings.delta + self._arena.leeway, self._settings.alpha)
        if (calls := self._race.calls.total()) < least:
            return f"it stopped after {calls} calls, and confirming a violation takes {least}"
        if self._ending == "time" and 10 * calls < self._settings.calls:
            return f"time ran out after {calls} of its {self._settings.calls:,} calls"
        for each, share in [*((s, s.share) for s in suspects), (self._race.pooled, 1 / 4)]:
            if share and each.doubts.refutes(each.allowed, DOUBT_LEVEL * share):
                return each.doubt(calls)
        return None

    def _fields(self) -> dict[str, Any]:
        race, culprit = self._race, self._culprit or self._race.culprit
        fields = verdict_fields(self._arena, culprit, race.incidents) | {
            "learner_calls": LearnerCalls(
                race.calls["search"], race.calls["confirm"], self._shrinker.calls
            ),
            "speculative": self._runs.speculative,
            "ending": self._ending,
            "exhibit": self._exhibit,
            "unchecked": (
                *self._unchecked,
                *sorted(race.notes),
                *(
                    f"The {name} clause was not audited."
                    + f" Its loss was up to {race.losses.get(name, 0):.3g}." * (name in race.losses)
                    + f" So coverage fell to {1 - race.losses.get(name, 0):.0%}."
                    * (name == "rejection")
                    for name in self._arena.unaudited
                ),
            ),
            "scenarios": len(race.cases),
            "tried": dict(race.tried.most_common()),
        }
        if culprit:
            return fields
        suspects = sorted(
            {*race.suspects.values(), *filter(None, [race.worst])}, key=lambda each: -each.suspicion
        )
        notable = [
            each
            for each in suspects
            if each.level and each is not race.worst and each.suspicion > _NOTABLE
        ]
        measured = race.worst and race.worst.evidence.runs
        return fields | {
            "inconclusive": self._doubt(suspects),
            "nearest": race.nearest and race.nearest[0],
            "worst": bounded_above(self._arena, race.worst) if race.worst and measured else None,
            "suspects": tuple(
                bounded_above(self._arena, each) for each in notable[:_MOST_SUSPECTS_SHOWN]
            ),
        }
