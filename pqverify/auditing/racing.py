"""The search: open scenarios, answer what they reveal, and race the suspects to confirmation.

Suspects are admitted to confirmation in turn, and the k-th is tested at alpha/(2k(k+1)) on runs
made after its admission. The test is anytime-valid, so the race may pause and resume it freely.
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterator

from pqverify.auditing.agenda import Agenda
from pqverify.auditing.arena import Arena, Case, Purpose, Run
from pqverify.auditing.incidents import Incidents
from pqverify.auditing.prospects import Prospect, Prospects
from pqverify.auditing.runs import Runs, Task
from pqverify.auditing.settings import AuditSettings
from pqverify.auditing.suspects import Suspect
from pqverify.engine.errors import InputError
from pqverify.engine.sequential import DOUBT_LEVEL, runs_to_refute, suspect_level

# Each admission makes later confirmations dearer, so only the first few are free.
_FREE_ADMISSIONS, _ADMISSION_GUILT = 3, 0.25
# Searching on is taken to need this many times the calls that it has had.
_SEARCH_PESSIMISM = 6.0
# From this many runs for each call of the search, a suspect gets them all.
_SPRINT_PACE = 4.0
_NEAR_MISS, _NEAR_MISS_RUNS, _NEAR_MISS_WAIT = 0.6, 6, 3
_FORESIGHT_LAG = 12
_RESERVE_SHARE = 20
_MOST_EMPTY = 500


def least_budget(allowed: float, alpha: float) -> int:
    return 1 + runs_to_refute(allowed, suspect_level(alpha, 1))


class Race:
    def __init__(self, arena: Arena, runs: Runs, settings: AuditSettings) -> None:
        self._arena, self._runs, self._settings = arena, runs, settings
        self._agenda = Agenda(arena.openings(settings.seed))
        self._allowed = settings.delta + arena.leeway
        self._prospects = Prospects(self._allowed)
        self._favourite: Prospect | None = None
        self._sprinter: Suspect | None = None
        self._reruns = itertools.count()
        self._admitted = self._empty = self._explored = 0
        self._credit = 0.0
        self.calls: Counter[str] = Counter()
        self.tried: Counter[str] = Counter()
        self.cases: Counter[Case] = Counter()
        self.suspects: dict[Case, Suspect] = {}
        self.incidents = Incidents()
        self.nearest: tuple[float, Case] | None = None
        self.culprit: Suspect | None = None
        self.worst: Suspect | None = None
        self.pooled = Suspect(None, self._allowed, level=1e-6)
        self.losses: dict[str, float] = {}
        self.notes: set[str] = set()

    @property
    def _left(self) -> int:
        return self._settings.calls - self.calls.total()

    @property
    def _over(self) -> bool:
        return self._left <= 0 or self.culprit is not None or self.incidents.too_many

    @property
    def _lag(self) -> float:
        """Follow-ups wait this long, so that workers need not. Early on, calls matter more."""
        return min(max(0, self.calls.total() - 32) / 8, 24)

    @property
    def _next_level(self) -> float:
        return suspect_level(self._settings.alpha * self._arena.alpha_share, self._admitted + 1)

    def search(self) -> None:
        """Leaves a few calls for `measure_worst`, unless a suspect is about to be confirmed."""
        spare = self._settings.calls - least_budget(self._allowed, self._settings.alpha)
        reserve = min(self._settings.calls // _RESERVE_SHARE, spare)
        while not self._over and (self._left > reserve or self._sprinter):
            task = self._agenda.pop()
            run = self._runs.result(task, lambda: self._likely_next(self._left - reserve - 1))
            self._empty = 0 if run.called else self._empty + 1
            if self._empty > _MOST_EMPTY:
                raise InputError("no scenario that the auditor can build meets the assumptions")
            if run.called:
                self._take(task, run)

    def measure_worst(self) -> None:
        """Spend the last calls on the worst scenario seen, afresh, for an upper bound."""
        if self.culprit or self.incidents.too_many or self.nearest is None:
            return
        likeliest = max(self.suspects.values(), key=lambda each: each.suspicion, default=None)
        self.worst = worst = likeliest or Suspect(self.nearest[1], self._allowed)
        if worst.level is None:
            self._admit(worst)
        most = self._settings.max_calls - self.calls.total()
        runs = iter(
            self._runs.repeated("worst", worst.case, "confirm", most, self._left, worst.share)
        )
        while most and not (self.culprit or self.incidents.too_many):
            winning = worst.runs_needed <= 2 * most or worst.log_wealth > -math.log(DOUBT_LEVEL)
            if self._left <= 0 and not winning:
                return
            self._count(Task("", worst.case, "confirm"), next(runs), worst)
            most -= 1

    def _likely_next(self, count: int) -> Iterator[Task]:
        """While follow-ups hardly wait, they are started as soon as they can be foreseen."""
        for task in self._agenda.upcoming(count):
            yield from self._with_foreseen(task) if self._lag < _FORESIGHT_LAG else [task]

    def _with_foreseen(self, task: Task) -> Iterator[Task]:
        yield task
        if run := self._runs.finished_early(task):
            for _, follow_up in self._follow_ups(task, run):
                yield from self._with_foreseen(follow_up)

    def _follow_ups(self, task: Task, run: Run) -> Iterator[tuple[float, Task]]:
        responses = self._arena.responses(task.case, run) if run.hint is not None else ()
        for position, (wait, case) in enumerate(responses):
            yield wait, Task(f"{task.name}.{position}", case, "search")

    def _count(self, task: Task, run: Run, suspect: Suspect | None) -> None:
        self.calls[task.purpose] += 1
        self.tried[self._arena.adversary(task.case)] += 1
        self.cases[task.case] += 1
        self.incidents.record(task.case, run)
        if not run.fault and (self.nearest is None or run.nearness > self.nearest[0]):
            self.nearest = (run.nearness, task.case)
        for clause, loss in (run.losses or {}).items():
            self.losses[clause] = max(loss, self.losses.get(clause, 0))
        self.notes.update(filter(None, [run.note]))
        if task.purpose == "confirm":
            self.pooled.record(run, as_evidence=True)
        if suspect:
            suspect.record(run, as_evidence=task.purpose == "confirm")
            self.culprit = suspect if suspect.confirmed else None

    def _take(self, task: Task, run: Run) -> None:
        if newly_suspect := bool(run.clause and task.case not in self.suspects):
            self.suspects[task.case] = Suspect(task.case, self._allowed)
        self._count(task, run, suspect := self.suspects.get(task.case))
        if suspect:
            self._prospects.update(suspect)
            self._favourite = self._prospects.best(self._next_level, self._left)
        elif run.nearness > _NEAR_MISS and self.cases[task.case] < _NEAR_MISS_RUNS:
            self._agenda.add(task._replace(name=f"{task.name}.again"), _NEAR_MISS_WAIT + self._lag)
        if newly_suspect or self.cases[task.case] == 1:
            for wait, follow_up in self._follow_ups(task, run):
                self._agenda.add(follow_up, wait + self._lag)
        explored = task.name.startswith("search")
        self._explored += explored
        if self._favourite and not self._over:
            self._back(self._favourite, explored)

    def _back(self, favourite: Prospect, explored: bool) -> None:
        """Share the calls between it and the search, by which should finish sooner."""
        pace = (favourite.speed * _SEARCH_PESSIMISM * (self._explored + 4)) ** 2
        sprinter = favourite.suspect if pace >= _SPRINT_PACE else None
        if sprinter is not self._sprinter:
            self._agenda.urgent.clear()
            self._sprinter = sprinter
        if sprinter:
            ahead = min(1 + round(1 / favourite.speed), 4 + 2 * self._lag)
            while len(self._agenda.urgent) < ahead:
                self._agenda.urgent.append(self._rerun(favourite))
            return
        self._credit += pace * explored
        while self._credit >= 1:
            self._credit -= 1
            self._agenda.add(self._rerun(favourite), self._lag)

    def _rerun(self, prospect: Prospect) -> Task:
        suspect = prospect.suspect
        likely = suspect.seen.failures > 1 and prospect.guilt >= _ADMISSION_GUILT
        if suspect.level is None and (self._admitted < _FREE_ADMISSIONS or likely):
            self._agenda.urgent.clear()  # Those were planned as mere search.
            self._admit(suspect)
        purpose: Purpose = "confirm" if suspect.level else "search"
        return Task(f"suspect/{next(self._reruns)}", suspect.case, purpose, suspect.share)

    def _admit(self, suspect: Suspect) -> None:
        suspect.level, suspect.share = self._next_level, suspect_level(1, self._admitted + 1)
        self._admitted += 1
