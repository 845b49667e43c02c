"""The order of the runs. It depends on earlier results alone, never on which worker was quick."""

import bisect
import itertools
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from pqverify.auditing.arena import Case
from pqverify.auditing.runs import Task

_SURELY_DUE, _MOST_AHEAD = 64, 512


class _Entry(NamedTuple):
    due: float
    is_opening: bool
    order: int
    task: Task


class Agenda:
    """The n-th opening is due at time n. Other tasks fall between the openings, or are urgent."""

    def __init__(self, openings: Iterator[Case]) -> None:
        self._openings = enumerate(openings, 1)
        self._entries: list[_Entry] = []
        self._order = itertools.count()
        self._horizon, self._now = 0, 0.0
        self.urgent: deque[Task] = deque()

    def add(self, task: Task, wait: float) -> None:
        bisect.insort(self._entries, _Entry(self._now + wait, False, next(self._order), task))

    def pop(self) -> Task:
        if self.urgent:
            return self.urgent.popleft()
        self._settle(0)
        entry = self._entries.pop(0)
        self._now = entry.due
        return entry.task

    def upcoming(self, count: int) -> Iterator[Task]:
        """Likely ones among the next `count` tasks; those not yet added will take about half."""
        yield from self.urgent
        likely = min(count - len(self.urgent), max(_SURELY_DUE, count // 2), _MOST_AHEAD)
        for position in range(likely):
            self._settle(position)
            yield self._entries[position].task

    def _settle(self, position: int) -> None:
        """Draw openings until none that is still undrawn could come at `position`."""
        while position >= len(self._entries) or self._entries[position].due > self._horizon:
            self._horizon, case = next(self._openings)
            task = Task(f"search/{self._horizon}", case, "search")
            bisect.insort(self._entries, _Entry(self._horizon, True, 0, task))
