"""The search: open scenarios, answer what they reveal, and race the suspects to confirmation.

Suspects are admitted to confirmation in turn, and the k-th is tested at alpha/(2k(k+1)) on runs
made after its admission. The test is anytime-valid, so the race may pause and resume it freely.
"""

import math
from collections import Counter

from pqverify.auditing.agenda import Agenda
from pqverify.auditing.arena import Arena, Case, Run
from pqverify.auditing.incidents import Incidents
from pqverify.auditing.runs import Runs, Task
from pqverify.auditing.settings import AuditSettings
from pqverify.auditing.suspects import Suspect
from pqverify.engine.errors import InputError
from pqverify.engine.sequential import runs_to_refute, suspect_level

# Each admission makes later confirmations dearer, so only the first few are free.
_FREE_ADMISSIONS = 4
_ADMISSION = math.log(30)
# A pace is the runs that a suspect gets for each opening.
_HOT_PACE, _LEAST_PACE, _EAGERNESS = 4.0, 0.02, 8.0
_RESERVE_SHARE = 20
_MOST_EMPTY = 500


def least_budget(allowed: float, alpha: float) -> int:
    return 1 + runs_to_refute(allowed, suspect_level(alpha, 1))


class Race:
    def __init__(self, arena: Arena, runs: Runs, settings: AuditSettings) -> None:
        self._arena, self._runs, self._settings = arena, runs, settings
        self._agenda = Agenda(arena.openings(settings.seed))
        self._allowed = settings.delta + arena.leeway
        self._owners: dict[str, Suspect] = {}
        self._racing: set[Suspect] = set()
        self._admitted = self._empty = 0
        self.calls: Counter[str] = Counter()
        self.tried: Counter[str] = Counter()
        self.cases: set[Case] = set()
        self.suspects: dict[Case, Suspect] = {}
        self.incidents = Incidents()
        self.nearest: tuple[float, Case] | None = None
        self.culprit: Suspect | None = None
        self.worst: Suspect | None = None

    @property
    def _left(self) -> int:
        return self._settings.budget - self.calls.total()

    @property
    def _over(self) -> bool:
        return self._left <= 0 or self.culprit is not None or self.incidents.too_many

    @property
    def _lag(self) -> float:
        """Follow-ups wait this long, so that workers need not. Early on, calls matter more."""
        return min(max(0, self.calls.total() - 32) / 6, 32)

    def search(self) -> None:
        """Leaves a few calls for `measure_worst`, unless a suspect is about to be confirmed."""
        spare = self._settings.budget - least_budget(self._allowed, self._settings.alpha)
        reserve = min(self._settings.budget // _RESERVE_SHARE, spare)
        while not self._over:
            task = self._agenda.pop()
            owner = self._owners.pop(task.name, None)
            if self._left <= reserve and not (owner and owner.pace >= _HOT_PACE):
                return
            ahead = self._left - reserve - 1
            run = self._runs.result(task, lambda: self._agenda.upcoming(ahead))  # noqa: B023
            self._empty = 0 if run.called else self._empty + 1
            if self._empty > _MOST_EMPTY:
                raise InputError("no scenario that the auditor can build meets the assumptions")
            if run.called:
                self._take(task, run, owner)

    def measure_worst(self) -> None:
        """Spend the last calls on the worst scenario seen, afresh, for an upper bound."""
        if self._over or self.nearest is None:
            return
        likeliest = max(self.suspects.values(), key=lambda each: each.suspicion, default=None)
        self.worst = Suspect(likeliest.case if likeliest else self.nearest[1], 0, self._allowed)
        self._admit(self.worst)
        most = min(self._left, self._settings.budget // _RESERVE_SHARE + 1)
        for run in self._runs.repeated("worst", self.worst.case, "confirm", most):
            self._count(Task("", self.worst.case, "confirm"), run, self.worst)
            if self._over:
                return

    def _count(self, task: Task, run: Run, suspect: Suspect | None) -> None:
        self.calls[task.purpose] += 1
        self.tried[self._arena.adversary(task.case)] += 1
        self.cases.add(task.case)
        self.incidents.record(task.case, run)
        if not run.fault and (self.nearest is None or run.nearness > self.nearest[0]):
            self.nearest = (run.nearness, task.case)
        if suspect:
            suspect.record(run, as_evidence=task.purpose == "confirm")
            if run.clause and suspect.confirmed:
                self.culprit = suspect

    def _take(self, task: Task, run: Run, owner: Suspect | None) -> None:
        if run.clause and task.case not in self.suspects:
            self.suspects[task.case] = Suspect(task.case, len(self.suspects) + 1, self._allowed)
        suspect = self.suspects.get(task.case)
        self._count(task, run, suspect)
        if suspect:
            suspect.planned.discard(task.name)
            self._reconsider(suspect)
        if run.hint is not None and owner is None:
            for position, (wait, case) in enumerate(self._arena.responses(task.case, run)):
                self._agenda.add(Task(f"{task.name}.{position}", case, "search"), wait + self._lag)

    def _admit(self, suspect: Suspect) -> None:
        self._admitted += 1
        suspect.level = suspect_level(self._settings.alpha, self._admitted)

    def _pace(self, suspect: Suspect, to_go: float) -> float:
        """High if it is likely guilty and quick to confirm, compared with the search so far."""
        if to_go > 4 * self._left:
            return 0.0
        rivals = sum(other.suspicion > suspect.suspicion for other in self._racing)
        odds = math.exp(min(suspect.suspicion, 5))
        worth = _EAGERNESS * (self.calls["search"] + 4) / to_go
        return min(odds * min(odds, 1), worth * max(1, worth)) / (1 + rivals) ** 2

    def _reconsider(self, suspect: Suspect) -> None:
        to_go = suspect.runs_to_go(suspect_level(self._settings.alpha, self._admitted + 1))
        pace = self._pace(suspect, to_go)
        if suspect.planned and suspect.pace / 4 < pace < suspect.pace * 4:
            return
        if suspect.planned:
            self._agenda.cancel(suspect.planned)
            suspect.planned.clear()
        suspect.pace = pace
        if pace < _LEAST_PACE:
            self._racing.discard(suspect)
            return
        self._racing.add(suspect)
        free = self._admitted < _FREE_ADMISSIONS
        if suspect.level is None and (free or suspect.suspicion >= _ADMISSION):
            self._admit(suspect)
        self._plan(suspect, to_go)

    def _plan(self, suspect: Suspect, to_go: float) -> None:
        hot = suspect.pace >= _HOT_PACE
        count = max(1, round(suspect.pace * self._lag))
        count = min(count + 3 * hot, math.ceil(to_go) + 1, 32) if suspect.level or not hot else 1
        for position in range(count):
            suspect.issued += 1
            name = f"suspect/{suspect.number}/{suspect.issued}"
            suspect.planned.add(name)
            self._owners[name] = suspect
            wait = (position + 1) / suspect.pace
            wait = wait if hot else max(wait, min(self._lag, count / suspect.pace))
            self._agenda.add(
                Task(name, suspect.case, "confirm" if suspect.level else "search"), wait
            )
